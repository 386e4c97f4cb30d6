//! Distances against brute force.

use densight_core::change::Distances;
use densight_core::sketch::Sketch;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;

fn generate_noise(seed: u64, count: usize) -> Vec<f64> {
    Pcg64::seed_from_u64(seed)
        .sample_iter(StandardNormal)
        .take(count)
        .collect()
}

fn map_samples(xs: &[f64], f: impl Fn(f64) -> f64) -> Vec<f64> {
    xs.iter().copied().map(f).collect()
}

fn compute_sketch_distances<const N: usize>(a: &[f64], b: &[f64]) -> Distances<f64> {
    let [a, b] = [a, b].map(|xs| {
        let mut sketch = Sketch::<f64, N>::new();
        sketch.extend(xs);
        sketch
    });
    Distances::between(&a.view(), &b.view()).unwrap()
}

/// Wasserstein and Kolmogorov–Smirnov from the sorted samples.
fn compute_exact_distances(a: &[f64], b: &[f64]) -> (f64, f64) {
    let steps = |xs: &[f64], sign: f64| {
        xs.iter()
            .map(|&x| (x, sign / xs.len() as f64))
            .collect::<Vec<_>>()
    };
    let mut steps = [steps(a, 1.0), steps(b, -1.0)].concat();
    steps.sort_by(|p, q| p.0.total_cmp(&q.0));
    let (mut gap, mut area, mut max_difference) = (0.0, 0.0, 0.0f64);
    for &[(x, step), (next, _)] in steps.array_windows() {
        gap += step;
        if next > x {
            (area, max_difference) = (area + gap.abs() * (next - x), max_difference.max(gap.abs()));
        }
    }
    (area, max_difference)
}

#[test]
fn distances_match_brute_force() {
    let shapes: [fn(f64) -> f64; 5] = [
        |z| z,
        |z| 0.5 * z + 0.3,
        f64::exp,
        f64::round,
        |z| z.max(0.0),
    ];
    for (count, tolerance) in [(90, 1e-5), (20_000, 5e-3)] {
        for (seed, first) in (0..).zip(shapes) {
            for second in shapes {
                let offset = |shape: fn(f64) -> f64| move |z| 1e6 + shape(z);
                let a = map_samples(&generate_noise(seed, count), offset(first));
                let b = map_samples(&generate_noise(seed + 9, count / 2), offset(second));
                let (actual, (area, max_difference)) = (
                    compute_sketch_distances::<256>(&a, &b),
                    compute_exact_distances(&a, &b),
                );
                assert!(
                    (actual.wasserstein - area).abs() < tolerance,
                    "{actual:?} {area}"
                );
                assert!(
                    (f64::from(actual.kolmogorov_smirnov) - max_difference).abs() < tolerance,
                    "{actual:?} {max_difference}"
                );
                assert_eq!(actual, compute_sketch_distances::<256>(&b, &a));
            }
        }
    }
}

#[test]
fn hellinger_matches_the_closed_form_for_normals() {
    for (mean, sd) in [(0.0, 1.0), (1.0, 1.0), (0.0, 0.5), (2.0, 1.5f64)] {
        let variances = 1.0 + sd * sd;
        let expected =
            (1.0 - (2.0 * sd / variances).sqrt() * (-0.25 * mean * mean / variances).exp()).sqrt();
        let actual = compute_sketch_distances::<512>(
            &generate_noise(1, 100_000),
            &map_samples(&generate_noise(2, 100_000), |z| mean + sd * z),
        );
        assert!(
            (f64::from(actual.hellinger) - expected).abs() < 0.02,
            "{actual:?} {expected}"
        );
    }
}

#[test]
fn distances_at_their_extremes() {
    let z = generate_noise(3, 5000);
    let zero = Distances {
        wasserstein: 0.0,
        kolmogorov_smirnov: 0.0,
        hellinger: 0.0,
    };
    assert_eq!(compute_sketch_distances::<64>(&z, &z), zero);
    assert_eq!(compute_sketch_distances::<64>(&[7.0], &[7.0, 7.0]), zero);
    let apart = compute_sketch_distances::<64>(&z, &map_samples(&z, |z| z + 100.0));
    assert!(
        apart.kolmogorov_smirnov == 1.0 && apart.hellinger > 0.999,
        "{apart:?}"
    );
    assert!(compute_sketch_distances::<64>(&z, &[0.0; 5000]).hellinger > 0.95);
    let (empty, mut other) = (Sketch::<f64, 16>::new(), Sketch::<f64, 16>::new());
    other.extend(&z);
    assert_eq!(Distances::between(&empty.view(), &other.view()), None);
}
