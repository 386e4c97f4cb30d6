//! The time of a default report, compared with R's logspline and for increasing sample counts.

use densight_bench::{REPEATS, measure_min_seconds, run_peer};
use densight_core::auto::AutoDensity;
use densight_core::density::{Bounds, Ranks, Summary};
use densight_core::sketch::{HOST_CELLS, Sketch};
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use std::hint::black_box;

type HostSketch = Sketch<f64, HOST_CELLS>;
type Shape = fn(f64, &mut Pcg64) -> f64;

fn generate_samples(shape: Shape, count: usize) -> Vec<f64> {
    let mut rng = Pcg64::seed_from_u64(1);
    (0..count)
        .map(|_| shape(rng.sample(StandardNormal), &mut rng))
        .collect()
}

fn build_sketch(values: &[f64]) -> Box<HostSketch> {
    let mut sketch = Box::new(HostSketch::new());
    sketch.extend(values);
    sketch
}

/// Computes a default report: statistics, quantiles, modes and four curves on the default grid.
fn compute_report(sketch: &HostSketch) {
    let samples = &sketch.view();
    let mut ranks = Ranks::new(samples).unwrap();
    black_box([0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99].map(|p| ranks.quantile(p)));
    let fit = AutoDensity::fit(samples, Bounds::NONE).unwrap();
    black_box((Summary::of(samples), fit.modes()));
    for &x in fit.grid(&mut [0.0; 1024]) {
        black_box((fit.pdf(x), fit.cdf(x), fit.band(x)));
    }
}

fn main() {
    let shapes: [(&str, Shape); 3] = [
        ("normal", |z, _| z),
        ("two modes", |z, rng| {
            z + if rng.random() { 1.5 } else { -1.5 }
        }),
        ("log-normal", |z, _| z.exp()),
    ];
    println!("| 10,000 samples to a report | densight, ms | R logspline, ms | ratio |");
    println!("|---|---|---|---|");
    for (name, shape) in shapes {
        let values = generate_samples(shape, 10_000);
        let densight_seconds =
            measure_min_seconds(REPEATS, || compute_report(&build_sketch(&values)));
        let peer_seconds = run_peer("logspline.R", &values)[0];
        println!(
            "| {name} | {:.2} | {:.1} | {:.0}x |",
            1e3 * densight_seconds,
            1e3 * peer_seconds,
            peer_seconds / densight_seconds
        );
    }
    println!("\n| a report after, µs | 100 | 10,000 | 1,000,000 | 10,000,000 |");
    println!("|---|---|---|---|---|");
    for (name, shape) in shapes {
        let values = generate_samples(shape, 10_000_000);
        let times = [100, 10_000, 1_000_000, 10_000_000].map(|count| {
            let sketch = build_sketch(&values[..count]);
            format!(
                "{:.0}",
                1e6 * measure_min_seconds(REPEATS, || compute_report(&sketch))
            )
        });
        println!("| {name} | {} |", times.join(" | "));
    }
}
