//! The default density, by seeded simulation against known distributions.

use densight_core::auto::{AutoDensity, BasisMoments};
use densight_core::density::{Bounds, EstimateError, Kernel, KernelDensity};
use densight_core::dependence::Dependence;
use densight_core::logspline;
use densight_core::sketch::{HOST_CELLS, Sketch};
use rand::{Rng, SeedableRng};
use rand_distr::{Exp1, StandardNormal};
use rand_pcg::Pcg64;

type HostSketch = Sketch<f64, HOST_CELLS>;

fn draw_samples(count: usize, seed: u64, mut sampler: impl FnMut(&mut Pcg64) -> f64) -> Vec<f64> {
    let mut rng = Pcg64::seed_from_u64(seed);
    (0..count).map(|_| sampler(&mut rng)).collect()
}

fn build_sketch(sample: &[f64]) -> Box<HostSketch> {
    let mut sketch = Box::new(HostSketch::new());
    sketch.extend(sample);
    sketch
}

fn fit_density(sample: &[f64]) -> AutoDensity<f64> {
    AutoDensity::fit(&build_sketch(sample).view(), Bounds::NONE).unwrap()
}

fn sample_normal(rng: &mut Pcg64) -> f64 {
    rng.sample(StandardNormal)
}

fn compute_normal_pdf(x: f64, mean: f64, sd: f64) -> f64 {
    (-0.5 * ((x - mean) / sd).powi(2)).exp() / (sd * std::f64::consts::TAU.sqrt())
}

fn sample_bimodal(rng: &mut Pcg64) -> f64 {
    sample_normal(rng) * 2.0 / 3.0 + if rng.random() { 1.0 } else { -1.0 }
}

fn compute_bimodal_pdf(x: f64) -> f64 {
    0.5 * (compute_normal_pdf(x, -1.0, 2.0 / 3.0) + compute_normal_pdf(x, 1.0, 2.0 / 3.0))
}

fn generate_midpoints(low: f64, high: f64, count: u32) -> impl Iterator<Item = f64> {
    (0..count).map(move |i| low + (high - low) * (f64::from(i) + 0.5) / f64::from(count))
}

/// Asserts that the fit is `mass` times a normal density, within `tolerance` of its peak.
#[track_caller]
fn assert_normal_density(fit: &AutoDensity<f64>, mass: f64, mean: f64, sd: f64, tolerance: f64) {
    for x in generate_midpoints(mean - 3.0 * sd, mean + 3.0 * sd, 61) {
        let error = (f64::from(fit.pdf(x)) / mass - compute_normal_pdf(x, mean, sd))
            / compute_normal_pdf(mean, mean, sd);
        assert!(
            error.abs() < tolerance,
            "error relative to the peak is {error} at x = {x}"
        );
    }
}

/// The mass on the default grid, by the trapezoidal rule, plus the atoms.
fn integrate_grid_mass(fit: &AutoDensity<f64>) -> f64 {
    let mut points = [0.0; 1024];
    let grid = fit.grid(&mut points);
    assert!(!grid.is_empty() && grid.is_sorted_by(|a, b| a < b));
    let trapezoid = |x: &[f64]| 0.5 * (x[1] - x[0]) * f64::from(fit.pdf(x[0]) + fit.pdf(x[1]));
    grid.windows(2)
        .map(trapezoid)
        .chain(fit.atoms().iter().map(|atom| atom.mass.into()))
        .sum()
}

#[test]
fn integrated_squared_error_is_below_kernel_density_error() {
    type Shape = (fn(&mut Pcg64) -> f64, fn(f64) -> f64, f64, f64);
    let shapes: [Shape; 4] = [
        (
            sample_normal,
            |x| compute_normal_pdf(x, 0.0, 1.0),
            4.0,
            0.45,
        ),
        (sample_bimodal, compute_bimodal_pdf, 4.0, 0.9),
        (
            |rng| rng.sample(Exp1),
            |x| if x < 0.0 { 0.0 } else { (-x).exp() },
            6.0,
            0.15,
        ),
        (
            |rng| rng.random(),
            |x| (0.0..1.0).contains(&x).into(),
            1.2,
            0.25,
        ),
    ];
    for (sampler, true_density, half_range, max_error_ratio) in shapes {
        let points: Vec<f64> = generate_midpoints(-half_range, half_range, 600).collect();
        let (mut auto_error, mut kernel_error, mut pdf) = (0.0, 0.0, vec![0.0; points.len()]);
        for seed in 0..30 {
            let sketch = build_sketch(&draw_samples(1000, seed, sampler));
            let fit = AutoDensity::fit(&sketch.view(), Bounds::NONE).unwrap();
            KernelDensity::automatic(&sketch.view(), Kernel::Gaussian)
                .unwrap()
                .pdf(&points, &mut pdf);
            for (&x, &pdf) in points.iter().zip(&pdf) {
                auto_error += (f64::from(fit.pdf(x)) - true_density(x)).powi(2);
                kernel_error += (f64::from(pdf) - true_density(x)).powi(2);
            }
        }
        assert!(
            auto_error < max_error_ratio * kernel_error,
            "error ratio to the kernel density is {}, expected below {max_error_ratio}",
            auto_error / kernel_error
        );
    }
}

#[test]
fn band_has_nominal_coverage() {
    let covered = (0..40).map(|seed| {
        let fit = fit_density(&draw_samples(2000, seed, sample_bimodal));
        let covers =
            |&x: &f64| (fit.band(x).0..fit.band(x).1).contains(&(compute_bimodal_pdf(x) as f32));
        generate_midpoints(-2.0, 2.0, 25).filter(covers).count()
    });
    let covered: usize = covered.sum();
    assert!((910..990).contains(&covered), "{covered} of 1000");
}

#[test]
fn fit_is_equivariant_under_offset_and_scale() {
    let sample = draw_samples(2000, 1, sample_bimodal);
    let reference = fit_density(&sample);
    for (offset, scale) in [(47.3977419, 1e-5), (1.7e9, 60.0), (0.0, 1e-25), (0.0, 1e25)] {
        let transformed = fit_density(
            &sample
                .iter()
                .map(|x| offset + scale * x)
                .collect::<Vec<_>>(),
        );
        for x in generate_midpoints(-3.0, 3.0, 30) {
            assert!(
                (transformed.pdf(offset + scale * x) * scale as f32 - reference.pdf(x)).abs()
                    < 1e-3
            );
        }
    }
}

#[test]
fn rounded_readings_give_the_unrounded_density() {
    for (sd, tolerance) in [(0.5, 0.06), (1.0, 0.02), (4.0, 0.02), (900.0, 0.02)] {
        let fit = fit_density(&draw_samples(100_000, 2, |rng| {
            (8000.3 + sd * sample_normal(rng)).round()
        }));
        assert_normal_density(&fit, 1.0, 8000.3, sd, tolerance);
        assert_eq!((fit.atoms().len(), fit.modes().len()), (0, 1));
    }
}

#[test]
fn quantization_peaks_are_not_modes() {
    let fit = fit_density(&draw_samples(20_000, 3, |rng| {
        0.061 * (3.0 * sample_normal(rng)).round() + 0.001 * sample_normal(rng)
    }));
    assert_normal_density(&fit, 1.0, 0.0, 0.183, 0.05);
}

#[test]
fn evenly_spaced_set_points_are_modes() {
    for points in [5u8, 8, 12] {
        let fit = fit_density(&draw_samples(100_000, 9, |rng| {
            f64::from(rng.random_range(0..points)) + 0.05 * sample_normal(rng)
        }));
        assert_normal_density(&fit, 1.0 / f64::from(points), 2.0, 0.05, 0.1);
    }
}

#[test]
fn evenly_spaced_retries_are_modes() {
    // The first two have their highest peak at one end, and the third starts one step from zero.
    let retry_counts: [fn(&mut Pcg64) -> f64; 3] = [
        |rng| (rng.sample::<f64, _>(Exp1) / 0.75_f64.recip().ln()).floor() + 5.0,
        |rng| rng.random_range(10..28).into(),
        |rng| (rng.sample::<f64, _>(Exp1) * 2.0 + rng.sample::<f64, _>(Exp1) * 2.0).ceil(),
    ];
    for (draw_retry_count, (peak, share)) in
        retry_counts
            .into_iter()
            .zip([(1000.0, 0.25), (3000.0, 1.0 / 18.0), (400.0, 0.174)])
    {
        let fit = fit_density(&draw_samples(100_000, 16, |rng| {
            200.0 * draw_retry_count(rng) + 8.0 * sample_normal(rng)
        }));
        assert_normal_density(&fit, share, peak, 8.0, 0.1);
        assert!(fit.pdf(peak + 100.0) < 1e-5);
    }
}

#[test]
fn coarse_sketch_has_no_more_modes_than_the_data_and_a_band_that_covers() {
    // Half of the samples are in a peak 10⁻³ wide, on a plateau that is visited in slow sweeps.
    let (mut covered_count, mut sketch) = (0, Sketch::<f32, 16>::new());
    let mut index = 0.0_f64;
    let sample = draw_samples(40_000, 17, |rng| {
        index += 1.0;
        if rng.random() {
            0.3 + 1e-3 * sample_normal(rng)
        } else {
            (index / 10_000.0).fract()
        }
    });
    sample
        .iter()
        .for_each(|&x| sketch.insert(x as f32).unwrap());
    let fit = AutoDensity::fit(&sketch.view(), Bounds::NONE).unwrap();
    for x in generate_midpoints(0.0, 1.0, 100) {
        let (lower, upper) = fit.band(x as f32);
        covered_count += usize::from(
            (lower..upper).contains(&((0.5 + 0.5 * compute_normal_pdf(x, 0.3, 1e-3)) as f32)),
        );
    }
    assert!(
        fit.modes().len() == 1 && covered_count >= 85,
        "{:?}, {covered_count} of 100 covered",
        fit.modes()
    );
}

#[test]
fn repeated_readings_are_not_atoms_or_modes() {
    let held: Vec<f64> = draw_samples(1000, 4, sample_normal)
        .into_iter()
        .flat_map(|x| [x; 10])
        .collect();
    let fit = fit_density(&held);
    assert_normal_density(&fit, 1.0, 0.0, 1.0, 0.12);
    assert!(fit.atoms().is_empty());
}

#[test]
fn stuck_value_is_an_atom_in_rounded_and_continuous_data() {
    for round in [f64::round, f64::from] {
        let fit = fit_density(&draw_samples(50_000, 5, |rng| {
            if rng.random_bool(0.2) {
                515.0
            } else {
                round(512.0 + 4.0 * sample_normal(rng))
            }
        }));
        let [atom] = fit.atoms() else {
            panic!("{:?}", fit.atoms())
        };
        assert!(atom.x == 515.0 && (atom.mass - 0.2).abs() < 0.01);
        assert_normal_density(&fit, 0.8, 512.0, 4.0, 0.03);
        assert_eq!(fit.quantile(fit.cdf(515.0) - 0.1), Some(515.0));
    }
}

#[test]
fn discrete_levels_have_no_continuous_part() {
    let codes = [[200.0; 90].as_slice(), &[301.0, 302.0, 302.0], &[404.0; 7]].concat();
    for (sample, atoms) in [
        (&[6.5][..], 1),
        (&[7340.1; 25], 1),
        (&[0.0, 0.0, 1.0, 1.0], 2),
        (&codes, 4),
    ] {
        let fit = fit_density(sample);
        assert!(
            fit.continuous_part().is_none() && fit.atoms().len() == atoms,
            "{sample:?}"
        );
        assert_eq!(
            [0.0, 1.0].map(|p| fit.quantile(p)),
            [sample.first(), sample.last()].map(Option::<&f64>::copied)
        );
    }
}

#[test]
fn two_close_levels_among_scattered_values_are_atoms() {
    let scattered = draw_samples(40, 15, |rng| rng.random_range(0.0..30_000.0));
    let fit = fit_density(&[scattered.as_slice(), &[10_427.0; 600], &[10_446.0; 130]].concat());
    assert!(
        fit.atoms()
            .iter()
            .map(|atom| atom.x)
            .eq([10_427.0, 10_446.0])
    );
}

#[test]
fn support_boundaries_are_detected() {
    let shifted = fit_density(&draw_samples(5000, 6, |rng| {
        10.0 + rng.sample::<f64, _>(Exp1)
    }));
    assert!(shifted.pdf(9.995) == 0.0 && (shifted.pdf(10.005) - 1.0).abs() < 0.07);
    let counts = fit_density(&draw_samples(5000, 6, |rng| {
        (3.0 * rng.sample::<f64, _>(Exp1)).round()
    }));
    assert!(counts.cdf(-1e-9) == 0.0 && (counts.pdf(0.0) - 1.0 / 3.0).abs() < 0.03);
}

#[test]
fn distant_modes_keep_their_scales_and_masses() {
    let sampler = |rng: &mut Pcg64| {
        if rng.random_bool(0.3) {
            10.0 + 1e-3 * sample_normal(rng)
        } else {
            1e6 + sample_normal(rng)
        }
    };
    let fit = fit_density(&draw_samples(30_000, 7, sampler));
    assert_normal_density(&fit, 0.3, 10.0, 1e-3, 0.05);
    assert_normal_density(&fit, 0.7, 1e6, 1.0, 0.05);
    let [near, far] = fit.modes()[..] else {
        panic!("{:?}", fit.modes())
    };
    assert!((near.x - 10.0).abs() < 1e-4 && (far.x - 1e6).abs() < 0.1);
    assert!((near.share - 0.3).abs() < 0.01 && (near.share + far.share - 1.0).abs() < 1e-5);
    assert!((integrate_grid_mass(&fit) - 1.0).abs() < 2e-3);
}

#[test]
fn narrow_peak_triggers_knot_refinement() {
    let fit = fit_density(&draw_samples(50_000, 8, |rng| {
        if rng.random_bool(0.02) {
            1.0 + 1e-3 * sample_normal(rng)
        } else {
            sample_normal(rng)
        }
    }));
    assert!(
        (f64::from(fit.pdf(1.0)) / (0.02 * compute_normal_pdf(0.0, 0.0, 1e-3) + 0.24) - 1.0).abs()
            < 0.2
    );
    assert_eq!(fit.modes().len(), 2);
}

#[test]
fn heavy_tail_log_density_is_accurate() {
    let fit = fit_density(&draw_samples(200_000, 9, |rng| {
        sample_normal(rng) / sample_normal(rng)
    }));
    for x in [-1000.0, -30.0, 0.0, 3.0, 100.0f64] {
        let true_density = -(std::f64::consts::PI * (1.0 + x * x)).ln();
        assert!(
            (f64::from(fit.log_pdf(x)) - true_density).abs() < 0.3,
            "at {x}"
        );
    }
}

#[test]
fn outliers_do_not_affect_the_main_component() {
    let kinds: [fn(&mut Pcg64) -> f64; 3] = [
        |rng| [-127.0, 65535.0, 1e30][rng.random_range(0..3)],
        |rng| rng.random_range(0.0..110_000.0),
        |rng| 10f64.powf(rng.random_range(-30.0..30.0)),
    ];
    for outlier_sampler in kinds {
        let fit = fit_density(&draw_samples(50_000, 10, |rng| {
            if rng.random_bool(0.003) {
                outlier_sampler(rng)
            } else {
                101_325.0 + 20.0 * sample_normal(rng)
            }
        }));
        assert_normal_density(&fit, 0.997, 101_325.0, 20.0, 0.03);
        assert!((integrate_grid_mass(&fit) - 1.0).abs() < 0.01);
    }
}

#[test]
fn device_and_decayed_sketches_give_the_same_shape() {
    let sample = draw_samples(50_000, 11, sample_normal);
    let (mut device, mut decayed) = (
        Sketch::<f64, 32>::new(),
        build_sketch(&draw_samples(5000, 12, |rng| 3.0 + sample_normal(rng))),
    );
    for chunk in sample.chunks(500) {
        chunk.iter().for_each(|&x| device.insert(x).unwrap());
        decayed.scale(0.9).unwrap();
        decayed.extend(chunk);
    }
    for view in [device.view(), decayed.view()] {
        assert_normal_density(
            &AutoDensity::fit(&view, Bounds::NONE).unwrap(),
            1.0,
            0.0,
            1.0,
            0.06,
        );
    }
}

#[test]
fn curve_is_stable_between_consecutive_reports() {
    let sample = draw_samples(4000, 13, sample_bimodal);
    let mut last = fit_density(&sample[..1000]);
    for count in (1010..sample.len()).step_by(10) {
        let next = fit_density(&sample[..count]);
        let jump = generate_midpoints(-3.0, 3.0, 60)
            .map(|x| (next.pdf(x) - last.pdf(x)).abs())
            .fold(0.0, f32::max);
        assert!(jump < 0.03 * 0.3, "{jump} at {count}");
        last = next;
    }
}

#[test]
fn any_mixture_gives_a_consistent_density() {
    for seed in 0..300 {
        let mut rng = Pcg64::seed_from_u64(seed);
        let mut magnitude = |max_exponent: f64| 10f64.powf(rng.random_range(0.0..max_exponent));
        let parts = [(); 3].map(|()| {
            (
                magnitude(4.0),
                magnitude(4.0) / 100.0,
                magnitude(6.0).log10() as u8,
            )
        });
        let (count, step) = (
            magnitude(3.7) as usize,
            [1e-9, 0.01, 1.0][seed as usize % 3],
        );
        let sample = draw_samples(count, seed, |rng| {
            let (centre, scale, kind) = parts[rng.random_range(0..=seed as usize / 3 % 3)];
            let shapes = [
                0.0,
                sample_normal(rng),
                rng.random(),
                rng.sample(Exp1),
                sample_normal(rng) / sample_normal(rng),
                sample_normal(rng).exp(),
            ];
            ((centre + scale * shapes[usize::from(kind)]) / step).round() * step
        });
        let fit = fit_density(&sample);
        assert!(
            (integrate_grid_mass(&fit) - 1.0).abs() < 0.02,
            "seed {seed}"
        );
        for p in [0.1, 0.5, 0.9] {
            let x = fit.quantile(p).unwrap();
            let (pdf, (lower, upper)) = (fit.pdf(x), fit.band(x));
            assert!(
                lower <= pdf && pdf <= upper && upper.is_finite(),
                "seed {seed}"
            );
            let atom = fit
                .atoms()
                .iter()
                .find(|atom| atom.x == x)
                .map_or(0.0, |atom| atom.mass);
            assert!(
                (p - 1e-3..p + atom + 1e-3).contains(&fit.cdf(x)),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn extreme_values_never_panic() {
    let values = [
        0.0,
        -0.0,
        1.0,
        1.0 + f64::EPSILON,
        -1.0,
        5e-324,
        1e-40,
        1e38,
        3.4e38,
        -1e300,
        f64::MAX,
        f64::MIN,
    ];
    let mut fitted_count = 0;
    for seed in 0..2000 {
        let kinds = draw_samples(1 + seed as usize % 5, seed, |rng| {
            values[rng.random_range(0..values.len())]
        });
        let sample = draw_samples(1 + seed as usize % 37, seed, |rng| {
            kinds[rng.random_range(0..kinds.len())]
        });
        let (wide, mut narrow) = (build_sketch(&sample), Sketch::<f32, 16>::new());
        narrow.extend(&sample.iter().map(|&x| x as f32).collect::<Vec<_>>());
        if let Ok(fit) = AutoDensity::fit(&narrow.view(), Bounds::NONE) {
            assert!(
                fit.grid(&mut [0.0; 64])
                    .iter()
                    .all(|&x| fit.pdf(x).is_finite()),
                "{sample:?}"
            );
        }
        if let Ok(fit) = AutoDensity::fit(&wide.view(), Bounds::NONE) {
            let is_valid = |&x: &f64| fit.pdf(x).is_finite() && (0.0..=1.0).contains(&fit.cdf(x));
            assert!(
                fit.grid(&mut [0.0; 1024]).iter().all(is_valid),
                "{sample:?}"
            );
            assert!(fit.modes().iter().all(|mode| mode.x.is_finite()));
            fitted_count += 1;
        }
        if seed % 10 == 0 {
            let selected = [
                BasisMoments::select_for_log_spline,
                BasisMoments::select_for_moments,
            ]
            .map(|select| select(&wide.view(), Bounds::NONE, &Dependence::NONE));
            let given = BasisMoments::from_knots(&wide.view(), Bounds::NONE, &[0.5]);
            assert!(
                selected
                    .into_iter()
                    .flatten()
                    .map(|(basis_moments, _)| basis_moments)
                    .chain(given)
                    .all(|basis_moments| basis_moments.count > 0.0)
            );
        }
    }
    assert!(fitted_count > 1000, "{fitted_count}");
    assert_eq!(
        AutoDensity::fit(&HostSketch::new().view(), Bounds::NONE).err(),
        Some(EstimateError::NoSamples)
    );
}

#[test]
fn cross_validation_selects_more_functions_for_multimodal_data() {
    let functions = |sampler: fn(&mut Pcg64) -> f64| {
        let sample = draw_samples(500, 14, sampler);
        let (basis_moments, candidates) = BasisMoments::select_for_log_spline(
            &build_sketch(&sample).view(),
            Bounds::NONE,
            &Dependence::NONE,
        )
        .unwrap();
        let best = candidates
            .iter()
            .max_by(|a, b| a.score.total_cmp(&b.score))
            .unwrap();
        assert_eq!(
            best.function_count,
            basis_moments.basis.get_function_count()
        );
        let exact = logspline::leave_one_out(&basis_moments.basis, &sample).unwrap();
        assert!(
            (best.score - exact).abs() < 1.0,
            "{} against {exact}",
            best.score
        );
        best.function_count
    };
    assert!(functions(sample_normal) <= 6);
    assert!(functions(|rng| 0.25 * sample_normal(rng) + f64::from(rng.random_range(0..3))) > 7);
}
