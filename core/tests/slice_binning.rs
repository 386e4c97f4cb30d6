//! One-pass binning, against the sorted samples.

use densight_core::density::{Summary, quantile};
use densight_core::sketch::{Binned, Cell, DyadicInterval, Moments, Sketch, bin_samples};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

fn create_cells() -> [Cell<f64, Moments>; 256] {
    [Cell::empty(DyadicInterval::point(0.0)); 256]
}

#[test]
fn cells_are_valid_and_give_accurate_quantiles() {
    let shapes: [fn(f64) -> f64; 5] = [
        |z| z,
        f64::exp,
        |z| 101_325.0 + z * 1e-3,
        |z| -1e20 * (z + 20.0),
        |z| 1e-20 * (3.0 * z).exp(),
    ];
    for (seed, shape) in (0..40).zip(shapes.into_iter().cycle()) {
        let mut rng = Pcg64::seed_from_u64(seed);
        let mut samples: Vec<f64> = (0..rng.random_range(3000..30_000))
            .map(|_| shape((0..12).map(|_| rng.random::<f64>() - 0.5).sum()))
            .collect();
        let cells = &mut create_cells();
        let binned: &dyn Binned<f64> = &bin_samples(&samples, |_| (), cells).unwrap();
        let restored: Sketch<f64, 512> =
            postcard::from_bytes(postcard::to_slice(binned, &mut [0; 8192]).unwrap()).unwrap();
        assert_eq!(restored.totals().count, samples.len() as u64);

        samples.sort_by(f64::total_cmp);
        let count = samples.len() as f64;
        let mean_error = Summary::of(binned).unwrap().mean - samples.iter().sum::<f64>() / count;
        assert!(
            mean_error.abs() < 1e-5 * (samples[samples.len() - 1] - samples[0]),
            "seed {seed}"
        );
        for probability in [0.001, 0.01, 0.25, 0.5, 0.9, 0.99, 0.999] {
            let value = quantile(binned, probability).unwrap();
            let rank = samples.partition_point(|&sample| sample <= value) as f64;
            assert!(
                (rank / count - probability).abs() < 2e-3,
                "seed {seed}, probability {probability}"
            );
        }
    }
}

#[test]
fn rounded_concentrated_and_invalid_samples_are_declined() {
    let smooth = || (0..5000).map(|index| f64::from(index * 7919 % 5000) / 7.0 - 1.0);
    let inputs: [Vec<f64>; 5] = [
        smooth().map(|x| (x / 20.0).round()).collect(),
        smooth().chain([1e12]).collect(),
        smooth().chain([f64::NAN]).collect(),
        vec![f64::MIN, f64::MAX],
        Vec::new(),
    ];
    for samples in inputs {
        assert!(bin_samples(&samples, |_| (), &mut create_cells()).is_none());
    }
}
