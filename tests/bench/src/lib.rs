//! Timing shared by the benchmarks.

mod command;
mod peer;
mod rank_error;

pub use command::CsvFixture;
pub use peer::run_peer;
pub use rank_error::{compute_max_rank_error, iter_probabilities};

use std::hint::black_box;
use std::time::Instant;

/// The number of timed runs of a library, for densight and its peers alike.
pub const REPEATS: usize = 7;

/// Formats speed ratios as their geometric mean, with the worst one and its name.
pub fn summarize_ratios(ratios: &[(&str, f64)]) -> String {
    let log_sum: f64 = ratios.iter().map(|(_, ratio)| ratio.ln()).sum();
    let (name, worst) = ratios
        .iter()
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .expect("at least one ratio");
    format!(
        "{:.1}x; worst {worst:.1}x ({name})",
        (log_sum / ratios.len() as f64).exp()
    )
}

/// The minimum time of `repeats` runs of `operation`, in seconds.
pub fn measure_min_seconds<R>(repeats: usize, mut operation: impl FnMut() -> R) -> f64 {
    (0..repeats)
        .map(|_| {
            let start = Instant::now();
            black_box(operation());
            start.elapsed().as_secs_f64()
        })
        .fold(f64::INFINITY, f64::min)
}
