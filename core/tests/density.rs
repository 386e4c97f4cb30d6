//! The kernel density against R, direct sums in `f64`, and known distributions.

use densight_core::density::{Bounds, Kernel, KernelDensity, automatic_bandwidth, quantile};
use densight_core::math::exp;
use densight_core::sketch::{HOST_CELLS, Sketch};
use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, StandardNormal};
use rand_pcg::Pcg64;
use std::f64::consts::TAU;

const KERNELS: [Kernel; 4] = [
    Kernel::Gaussian,
    Kernel::Laplace,
    Kernel::Box,
    Kernel::Epanechnikov,
];

fn build_sketch(values: &[f64]) -> Sketch<f64, HOST_CELLS> {
    let mut sketch = Sketch::new();
    sketch.extend(values);
    sketch
}

fn draw_normal_samples(count: usize, rng: &mut Pcg64) -> Vec<f64> {
    StandardNormal.sample_iter(rng).take(count).collect()
}

fn build_grid(from: f64, to: f64, count: u32) -> Vec<f64> {
    (0..count)
        .map(|i| from + (to - from) * f64::from(i) / f64::from(count - 1))
        .collect()
}

fn evaluate_pdf(density: &KernelDensity<f64>, points: &[f64]) -> Vec<f64> {
    let mut pdf = vec![0.0; points.len()];
    density.pdf(points, &mut pdf);
    pdf.into_iter().map(f64::from).collect()
}

fn evaluate_exact_kernel(kernel: Kernel, z: f64) -> f64 {
    match kernel {
        Kernel::Gaussian => (-0.5 * z * z).exp() / TAU.sqrt(),
        Kernel::Laplace => 0.5 * (-z.abs()).exp(),
        Kernel::Box => 0.5 * f64::from(z.abs() <= 1.0),
        Kernel::Epanechnikov => 0.75 * (1.0 - z * z).max(0.0),
    }
}

/// The maximum difference from the direct sum, as a fraction of its peak.
fn compute_max_relative_error(
    density: &KernelDensity<f64>,
    kernel: Kernel,
    values: &[f64],
    points: &[f64],
) -> f64 {
    let bandwidth = density.bandwidth();
    let direct = |t: f64| {
        values
            .iter()
            .map(|x| evaluate_exact_kernel(kernel, (t - x) / bandwidth))
            .sum::<f64>()
    };
    let expected: Vec<f64> = points
        .iter()
        .map(|&t| direct(t) / values.len() as f64 / bandwidth)
        .collect();
    let errors = evaluate_pdf(density, points)
        .into_iter()
        .zip(&expected)
        .map(|(actual, expected)| (actual - expected).abs());
    errors.fold(0.0, f64::max) / expected.iter().copied().fold(0.0, f64::max)
}

fn parse_table(text: &str) -> Vec<Vec<f64>> {
    text.lines()
        .map(|line| {
            line.split(' ')
                .map(|token| token.parse().unwrap())
                .collect()
        })
        .collect()
}

#[test]
fn exp_relative_error_is_bounded() {
    for x in build_grid(-87.0, 88.0, 100_001)
        .into_iter()
        .map(|x| x as f32)
    {
        assert!(
            (f64::from(exp(x)) / f64::from(x).exp() - 1.0).abs() < 3e-7,
            "{x}"
        );
    }
    assert_eq!(exp(f32::NEG_INFINITY), 0.0);
}

#[test]
fn bandwidth_quantiles_and_density_match_r() {
    let samples = parse_table(include_str!("../../tests/fixtures/density_samples.txt"));
    for (column, reference_values) in
        parse_table(include_str!("../../tests/fixtures/density_answers.txt"))
            .iter()
            .enumerate()
    {
        let sketch = build_sketch(&samples.iter().map(|row| row[column]).collect::<Vec<_>>());
        let samples = sketch.view();
        let bandwidth = automatic_bandwidth(&samples, Kernel::Gaussian).unwrap();
        assert!(
            (bandwidth / reference_values[0] - 1.0).abs() < 0.03,
            "{column}: {bandwidth} against {}",
            reference_values[0]
        );
        for (p, expected) in [0.01, 0.5, 0.9].into_iter().zip(&reference_values[1..4]) {
            assert!((quantile(&samples, p).unwrap() - expected).abs() < 1e-9);
        }
        let density = KernelDensity::new(&samples, Kernel::Gaussian, reference_values[0]).unwrap();
        for (actual, expected) in evaluate_pdf(&density, &[-1.0, 0.0, 1.0, 2.0])
            .iter()
            .zip(&reference_values[4..])
        {
            assert!(
                (actual - expected).abs() < 3e-5,
                "{column}: {actual} against {expected}"
            );
        }
    }
}

#[test]
fn every_kernel_matches_the_direct_sum() {
    let rng = &mut Pcg64::seed_from_u64(1);
    let mut points = build_grid(-3.0, 3.0, 41);
    points.extend([0.5, -0.25, 40.0]);
    for (count, bandwidth, limit) in [(200, 0.4, 3e-5), (50_000, 0.2, 1e-3), (50_000, 0.01, 3e-2)] {
        let values = draw_normal_samples(count, rng);
        let sketch = build_sketch(&values);
        let samples = sketch.view();
        for kernel in KERNELS {
            let error = compute_max_relative_error(
                &KernelDensity::new(&samples, kernel, bandwidth).unwrap(),
                kernel,
                &values,
                &points,
            );
            assert!(
                error < limit,
                "{kernel:?} on {count} at {bandwidth}: {error}"
            );
        }
    }
}

#[test]
fn box_kernel_includes_boundary_samples() {
    let sketch = build_sketch(&[1.0, 2.0, 2.0, 4.0]);
    let samples = sketch.view();
    let density = KernelDensity::difference_quotient(&samples, 1.0).unwrap();
    assert_eq!(
        evaluate_pdf(&density, &[0.0, 1.0, 3.0, 5.5]),
        [0.125, 0.375, 0.375, 0.0]
    );
}

#[test]
fn cells_wider_than_the_bandwidth_show_no_spikes() {
    let values = draw_normal_samples(100_000, &mut Pcg64::seed_from_u64(2));
    let mut sketch = Sketch::<f64, 32>::new();
    sketch.extend(&values);
    let samples = sketch.view();
    for kernel in KERNELS {
        let density = KernelDensity::new(&samples, kernel, 0.1).unwrap();
        assert!(
            compute_max_relative_error(&density, kernel, &values, &build_grid(-3.0, 3.0, 37))
                < 0.05,
            "{kernel:?}"
        );
    }
}

#[test]
fn cdf_integrates_pdf_and_bounds_preserve_mass() {
    let rng = &mut Pcg64::seed_from_u64(3);
    let sketch = build_sketch(
        &(0..200_000)
            .map(|_| rng.random_range(2.0..3.0))
            .collect::<Vec<_>>(),
    );
    let samples = sketch.view();
    let points = build_grid(2.0, 3.0, 1001);
    for (kernel, bandwidth) in KERNELS
        .into_iter()
        .flat_map(|kernel| [(kernel, 0.08), (kernel, 0.7)])
    {
        let density = KernelDensity::new(&samples, kernel, bandwidth)
            .unwrap()
            .within(Bounds {
                low: 2.0,
                high: 3.0,
            });
        let (heights, mut cdf) = (evaluate_pdf(&density, &points), vec![0.0; points.len()]);
        density.cdf(&points, &mut cdf);
        assert!(
            heights.iter().all(|height| (height - 1.0).abs() < 0.03),
            "{kernel:?}"
        );
        assert_eq!(evaluate_pdf(&density, &[1.999, 3.001]), [0.0; 2]);
        let mut area = 0.0;
        for (pair, &share) in heights.windows(2).zip(&cdf[1..]) {
            area += 0.0005 * (pair[0] + pair[1]);
            assert!(
                (area - f64::from(share)).abs() < 1e-4,
                "{kernel:?} at {bandwidth}: {area} against {share}"
            );
        }
    }
}

#[test]
fn bandwidth_is_scale_equivariant_and_defined_for_degenerate_data() {
    let rng = &mut Pcg64::seed_from_u64(4);
    let values = draw_normal_samples(20_000, rng);
    let bandwidth_after = |change: &dyn Fn(usize, f64) -> f64| {
        let changed: Vec<f64> = values
            .iter()
            .enumerate()
            .map(|(i, &x)| change(i, x))
            .collect();
        automatic_bandwidth(&build_sketch(&changed).view(), Kernel::Gaussian).unwrap()
    };
    let reference = bandwidth_after(&|_, x| x);
    assert!((bandwidth_after(&|_, x| 47.0 + 3e-9 * x) / 3e-9 / reference - 1.0).abs() < 0.01);
    assert!(
        (bandwidth_after(&|i, x| if i % 500 == 0 { 1e30 } else { x }) / reference - 1.0).abs()
            < 0.05
    );
    assert!(
        (0.7..1.6).contains(&(bandwidth_after(&|i, x| x + 1e5 * (i % 2) as f64) / reference)),
        "far modes"
    );
    assert!(
        (0.5..1.0).contains(&bandwidth_after(&|_, x| (4.0 * x).round())),
        "rounded"
    );
    assert!(
        (bandwidth_after(&|_, _| 7000.0) - 7.0).abs() < 1e-3,
        "constant"
    );
}

#[test]
fn default_grid_covers_the_total_mass() {
    let values = draw_normal_samples(50_000, &mut Pcg64::seed_from_u64(5));
    let shapes: [&dyn Fn(usize, f64) -> f64; 4] = [
        &|_, x| x,
        &|_, x| (1.5 * x).exp(),
        &|i, x| x + 1e4 * (i % 2) as f64,
        &|i, x| {
            if i % 1000 == 0 {
                [-127.0, 65_535.0, 1e30][i % 3]
            } else {
                x
            }
        },
    ];
    for (number, shape) in shapes.iter().enumerate() {
        let sketch = build_sketch(
            &values
                .iter()
                .enumerate()
                .map(|(i, &x)| shape(i, x))
                .collect::<Vec<_>>(),
        );
        let (samples, mut points) = (sketch.view(), [0.0; 1024]);
        let density = KernelDensity::automatic(&samples, Kernel::Gaussian).unwrap();
        let points = density.grid(&mut points);
        let heights = evaluate_pdf(&density, points);
        let area: f64 = points
            .windows(2)
            .zip(heights.windows(2))
            .map(|(x, y)| 0.5 * (x[1] - x[0]) * (y[0] + y[1]))
            .sum();
        assert!((area - 1.0).abs() < 0.05, "shape {number}: {area}");
    }
}

#[test]
fn the_error_falls_as_n_to_the_minus_four_fifths_and_the_band_covers() {
    let rng = &mut Pcg64::seed_from_u64(6);
    let points = build_grid(-2.5, 2.5, 51);
    let (mut covered, mut trial_count) = (0, 0);
    let mut mean_squared_error = |count: usize, repeats: u32| {
        let mut total = 0.0;
        for _ in 0..repeats {
            let sketch = build_sketch(&draw_normal_samples(count, rng));
            let samples = sketch.view();
            let density = KernelDensity::automatic(&samples, Kernel::Gaussian).unwrap();
            let [mut pdf, mut lower, mut upper] = [[0.0; 51]; 3];
            density.pdf(&points, &mut pdf);
            density.band(&points, &pdf, &mut lower, &mut upper);
            for (i, &t) in points.iter().enumerate() {
                let true_density = evaluate_exact_kernel(Kernel::Gaussian, t) as f32;
                total += f64::from(pdf[i] - true_density).powi(2);
                (covered, trial_count) = (
                    covered + u32::from(lower[i] <= true_density && true_density <= upper[i]),
                    trial_count + 1,
                );
            }
        }
        total / f64::from(repeats)
    };
    let rate = (mean_squared_error(50_000, 30) / mean_squared_error(500, 60)).log(100.0);
    assert!((rate + 0.8).abs() < 0.07, "{rate}");
    assert!(
        (0.93..0.98).contains(&(f64::from(covered) / f64::from(trial_count))),
        "{covered} of {trial_count}"
    );
}
