//! The estimators for small devices, against f64 brute force.

use densight_core::density::{Kernel, kernel_density_at, rule_of_thumb_bandwidth};
use densight_core::sketch::Sketch;
use rand::SeedableRng;
use rand_distr::{Distribution, Normal};

fn generate_sketch(sample_count: usize) -> (Vec<f32>, Sketch<f32, 64>) {
    let rng = rand_pcg::Pcg64::seed_from_u64(3);
    let samples: Vec<f32> = Normal::new(500.0, 20.0)
        .unwrap()
        .sample_iter(rng)
        .take(sample_count)
        .collect();
    let mut sketch = Sketch::new();
    sketch.extend(&samples);
    (samples, sketch)
}

type KernelFunction = fn(f64) -> f64;

#[test]
fn point_density_equals_the_kernel_sum() {
    let kernels: [(Kernel, KernelFunction); 4] = [
        (Kernel::Gaussian, |z| {
            (-0.5 * z * z).exp() / std::f64::consts::TAU.sqrt()
        }),
        (Kernel::Laplace, |z| 0.5 * (-z.abs()).exp()),
        (Kernel::Box, |z| if z.abs() <= 1.0 { 0.5 } else { 0.0 }),
        (Kernel::Epanechnikov, |z| 0.75 * (1.0 - z * z).max(0.0)),
    ];
    // The peak density is 0.02. 40 samples are stored exactly; 20,000 are compacted.
    for (sample_count, tolerance) in [(40, 1e-6), (20_000, 3e-4)] {
        let (samples, sketch) = generate_sketch(sample_count);
        for ((kernel, w), t) in kernels
            .iter()
            .flat_map(|&k| (44..57).map(move |t| (k, 10.0 * t as f32)))
        {
            let sum: f64 = samples.iter().map(|&x| w(f64::from(t - x) / 6.0)).sum();
            let actual = kernel_density_at(&sketch.view(), kernel, 6.0, t).unwrap();
            let error = f64::from(actual) - sum / sample_count as f64 / 6.0;
            assert!(
                error.abs() < tolerance,
                "{kernel:?} at {t} of {sample_count}: {error}"
            );
        }
    }
}

#[test]
fn rule_of_thumb_matches_silvermans_formula() {
    let (mut samples, sketch) = generate_sketch(20_000);
    samples.sort_by(f32::total_cmp);
    let expected = 0.9 * (samples[15_000] - samples[5000]) / 1.349 * 20_000f32.powf(-0.2);
    let actual = rule_of_thumb_bandwidth(&sketch.view(), Kernel::Gaussian).unwrap();
    assert!(
        (actual / expected - 1.0).abs() < 0.01,
        "{actual} for {expected}"
    );
}

#[test]
fn point_density_requires_samples_and_a_valid_bandwidth() {
    let (_, mut sketch) = generate_sketch(0);
    assert_eq!(
        kernel_density_at(&sketch.view(), Kernel::Box, 1.0, 0.0),
        None
    );
    sketch.extend(&[3.0, 3.0]);
    assert_eq!(rule_of_thumb_bandwidth(&sketch.view(), Kernel::Box), None);
    for bandwidth in [0.0, -1.0, f32::NAN, f32::INFINITY] {
        assert_eq!(
            kernel_density_at(&sketch.view(), Kernel::Box, bandwidth, 3.0),
            None
        );
    }
}
