//! From pairs in memory to a local linear curve of 401 points, compared with R's `locpoly`.

use densight_bench::{REPEATS, measure_min_seconds, run_peer};
use densight_core::density::Kernel;
use densight_core::regression::{Cluster, Degree, PairSketch, Regression};
use densight_core::sketch::{Binned, HOST_CELLS};
use rand::{Rng, SeedableRng};
use rand_distr::{Beta, StandardNormal};
use rand_pcg::Pcg64;

/// About the number of bins that `locpoly` uses for 401 points.
const SMALL_CELLS: usize = 400;

/// Returns the milliseconds from the pairs to the curve, through a sketch of `N` cells.
fn measure_curve<const N: usize>(
    x: &[f64],
    y: &[f64],
    bandwidth: Option<f64>,
    has_band: bool,
) -> f64 {
    let points: Vec<f64> = (0..=400).map(|i| f64::from(i) / 400.0).collect();
    1e3 * measure_min_seconds(REPEATS, || {
        let mut sketch = PairSketch::<f64, N>::new();
        sketch.extend_pairs(x, y);
        let view = sketch.view();
        let mut scratch = vec![Cluster::default(); 2 * view.cell_count()];
        let smoother = Regression::new(&view, &mut scratch).unwrap().smoother(
            Degree::Linear,
            Kernel::Gaussian,
            bandwidth,
        );
        let mut fits = vec![None; points.len()];
        if has_band {
            smoother.curve(&points, &mut fits);
        } else {
            smoother.fit_without_band(&points, &mut fits);
        }
        fits
    })
}

fn print_row<const N: usize>(x: &[f64], y: &[f64], peer: f64) {
    let [plain, banded, selected] = [(Some(0.02), false), (Some(0.02), true), (None, true)]
        .map(|(bandwidth, has_band)| measure_curve::<N>(x, y, bandwidth, has_band));
    println!(
        "| {} | {N} | {peer:.2} | {plain:.2} ({:.1}x) | {banded:.2} ({:.1}x) | {selected:.2} |",
        x.len(),
        peer / plain,
        peer / banded
    );
}

fn main() {
    println!(
        "| pairs | cells | locpoly, ms | densight, ms | with its band | choosing the bandwidth too |"
    );
    println!("|---|---|---|---|---|---|");
    for count in [40_000, 4_000_000] {
        let mut rng = Pcg64::seed_from_u64(1);
        let x: Vec<f64> = (&mut rng)
            .sample_iter(Beta::new(2.0, 3.0).unwrap())
            .take(count)
            .collect();
        let y: Vec<f64> = x
            .iter()
            .map(|x| (6.0 * x).sin() + 2.0 * x + 0.3 * rng.sample::<f64, _>(StandardNormal))
            .collect();
        let peer = 1e3 * run_peer("locpoly.R", &[&x[..], &y].concat())[0];
        print_row::<SMALL_CELLS>(&x, &y, peer);
        print_row::<HOST_CELLS>(&x, &y, peer);
    }
}
