//! Regression from a sketch, against R's locpoly and FNN, brute force and simulation.

use densight_core::density::Kernel;
use densight_core::regression::{Cluster, Degree, Fit, PairSketch, Regression};
use densight_core::sketch::{Binned, HOST_CELLS};
use rand::{Rng, SeedableRng};
use rand_distr::{Beta, StandardNormal};
use rand_pcg::Pcg64;

type Rows = Vec<(f64, f64)>;
type HostSketch = PairSketch<f64, HOST_CELLS>;

const KERNELS: [Kernel; 4] = [
    Kernel::Gaussian,
    Kernel::Laplace,
    Kernel::Box,
    Kernel::Epanechnikov,
];

fn compute_true_mean(x: f64) -> f64 {
    (6.0 * x).sin() + 2.0 * x
}

fn simulate_rows(seed: u64, count: usize, noise: fn(f64) -> f64) -> Rows {
    let (mut rng, beta) = (Pcg64::seed_from_u64(seed), Beta::new(2.0, 3.0).unwrap());
    let row = |_| {
        let x = rng.sample(beta);
        (
            x,
            compute_true_mean(x) + noise(x) * rng.sample::<f64, _>(StandardNormal),
        )
    };
    (0..count).map(row).collect()
}

fn build_grid() -> Vec<f64> {
    (0..29).map(|i| 0.1 + 0.025 * f64::from(i)).collect()
}

fn build_sketch(rows: &[(f64, f64)]) -> Box<HostSketch> {
    let mut sketch = Box::new(HostSketch::new());
    rows.iter()
        .for_each(|&(x, y)| sketch.insert_with(x, y).unwrap());
    sketch
}

fn with_regression<R>(sketch: &mut HostSketch, callback: impl FnOnce(Regression<f64>) -> R) -> R {
    callback(
        Regression::new(
            &sketch.view(),
            &mut vec![Cluster::default(); 2 * HOST_CELLS],
        )
        .unwrap(),
    )
}

/// A kernel curve, or the k-NN curve if `degree` is `None`. `smoothing` defaults to automatic.
fn fit_curve(
    regression: Regression<f64>,
    degree: Option<Degree>,
    kernel: Kernel,
    smoothing: Option<f64>,
    points: &[f64],
) -> Vec<Option<Fit<f64>>> {
    let mut fits = vec![None; points.len()];
    if let Some(degree) = degree {
        regression
            .smoother(degree, kernel, smoothing)
            .curve(points, &mut fits);
    } else {
        let k = smoothing.map_or_else(|| regression.select_k(), |k| k as u64);
        regression.nearest_curve(k, points, &mut fits);
    }
    fits
}

fn fit_default_curve(
    rows: &[(f64, f64)],
    degree: Option<Degree>,
    points: &[f64],
) -> Vec<Option<Fit<f64>>> {
    with_regression(&mut build_sketch(rows), |regression| {
        fit_curve(regression, degree, Kernel::Gaussian, None, points)
    })
}

#[track_caller]
fn assert_fits(fits: &[Option<Fit<f64>>], expected: impl IntoIterator<Item = f64>, tolerance: f64) {
    for (fit, expected_value) in fits.iter().zip(expected) {
        assert!(
            (fit.unwrap().value - expected_value).abs() <= tolerance,
            "{fit:?} is not {expected_value}"
        );
    }
}

#[track_caller]
fn assert_same_curves(actual: &mut HostSketch, expected_value: &mut HostSketch, points: &[f64]) {
    let linear = |regression: Regression<f64>| {
        fit_curve(
            regression,
            Some(Degree::Linear),
            Kernel::Gaussian,
            Some(0.03),
            points,
        )
    };
    for (actual, expected_value) in with_regression(actual, linear)
        .iter()
        .zip(with_regression(expected_value, linear))
    {
        let (actual, expected_value) = (actual.unwrap(), expected_value.unwrap());
        assert!((actual.value - expected_value.value).abs() < 2e-4);
        assert!((actual.band.unwrap().1 - expected_value.band.unwrap().1).abs() < 1e-3);
    }
}

fn compute_kernel_weight(kernel: Kernel, z: f64) -> f64 {
    match kernel {
        Kernel::Gaussian => (-0.5 * z * z).exp(),
        Kernel::Laplace => (-z.abs()).exp(),
        Kernel::Box => f64::from(z.abs() <= 1.0),
        Kernel::Epanechnikov => (1.0 - z * z).max(0.0),
    }
}

/// The sum of the weights, the Nadaraya–Watson fit and the local linear fit.
fn fit_by_brute_force(rows: &[(f64, f64)], kernel: Kernel, bandwidth: f64, at: f64) -> [f64; 3] {
    let [mut s0, mut s1, mut s2, mut t0, mut t1] = [0.0; 5];
    for &(x, y) in rows {
        let (d, w) = (x - at, compute_kernel_weight(kernel, (x - at) / bandwidth));
        [s0, s1, s2, t0, t1] = [
            s0 + w,
            s1 + w * d,
            s2 + w * d * d,
            t0 + w * y,
            t1 + w * d * y,
        ];
    }
    [s0, t0 / s0, (s2 * t0 - s1 * t1) / (s0 * s2 - s1 * s1)]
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
fn curves_match_locpoly_and_fnn() {
    let rows: Rows = parse_table(include_str!("../../tests/fixtures/pairs_400.txt"))
        .iter()
        .map(|row| (row[0], row[1]))
        .collect();
    let curves = parse_table(include_str!("../../tests/fixtures/curves_400.txt"));
    let points: Vec<f64> = curves.iter().map(|row| row[0]).collect();
    // locpoly truncates the kernel at four bandwidths.
    for (column, degree, smoothing, tolerance) in [
        (1, Some(Degree::Constant), 0.05, 1e-3),
        (2, Some(Degree::Linear), 0.05, 1e-3),
        (3, None, 15.0, 1e-6),
    ] {
        let fits = with_regression(&mut build_sketch(&rows), |regression| {
            fit_curve(
                regression,
                degree,
                Kernel::Gaussian,
                Some(smoothing),
                &points,
            )
        });
        assert_fits(&fits, curves.iter().map(|row| row[column]), tolerance);
    }
}

#[test]
fn every_kernel_matches_brute_force_at_any_offset() {
    for (count, tolerance) in [(300, 3e-5), (50_000, 1e-3)] {
        let rows = simulate_rows(1, count, |_| 0.3);
        let moved: Rows = rows.iter().map(|&(x, y)| (x + 1e6, y + 1.7e9)).collect();
        let (mut sketch, points) = (
            build_sketch(&moved),
            build_grid().iter().map(|x| x + 1e6).collect::<Vec<_>>(),
        );
        for kernel in KERNELS {
            let expected: Vec<_> = build_grid()
                .iter()
                .map(|&x| fit_by_brute_force(&rows, kernel, 0.05, x))
                .collect();
            for (column, degree) in [(1, Degree::Constant), (2, Degree::Linear)] {
                let fits = with_regression(&mut sketch, |regression| {
                    fit_curve(regression, Some(degree), kernel, Some(0.05), &points)
                });
                assert_fits(
                    &fits,
                    expected
                        .iter()
                        .map(|expected_value| expected_value[column] + 1.7e9),
                    tolerance,
                );
            }
        }
    }
}

#[test]
fn knn_curve_weights_ties_equally_and_is_accurate_after_compaction() {
    let nearest = |rows: &[(f64, f64)], k, points: &[f64]| {
        with_regression(&mut build_sketch(rows), |regression| {
            fit_curve(regression, None, Kernel::Box, Some(k), points)
        })
    };
    let textbook = [(1.0, 5.0), (7.0, 12.0), (3.0, 1.0), (2.0, 0.0), (5.0, 4.0)];
    for (k, expected_value) in [(3.0, 5.0 / 3.0), (1.0, 2.5), (99.0, 4.4)] {
        assert_fits(&nearest(&textbook, k, &[4.0]), [expected_value], 1e-6);
    }
    assert_eq!(nearest(&textbook, 3.0, &[400.0]), [None]);

    let mut rows = simulate_rows(2, 20_000, |_| 0.3);
    let fits = nearest(&rows, 1000.0, &build_grid());
    let expected = build_grid().into_iter().map(|at| {
        rows.select_nth_unstable_by(1000, |a, b| (a.0 - at).abs().total_cmp(&(b.0 - at).abs()));
        rows[..1000].iter().map(|row| row.1).sum::<f64>() / 1000.0
    });
    assert_fits(&fits, expected, 3e-3);
}

#[test]
fn averages_match_their_definitions() {
    for (count, tolerance) in [(500, 1e-5), (2600, 1e-4)] {
        let rows = simulate_rows(3, count, |_| 0.3);
        let actual = with_regression(&mut build_sketch(&rows), |regression| {
            regression
                .smoother(Degree::Linear, Kernel::Gaussian, Some(0.02))
                .averages()
        });
        let fits: Vec<_> = rows
            .iter()
            .map(|row| fit_by_brute_force(&rows, Kernel::Gaussian, 0.02, row.0))
            .collect();
        let mean = |of: &dyn Fn(usize) -> f64| (0..count).map(of).sum::<f64>() / count as f64;
        assert!((actual.average - mean(&|i| fits[i][1])).abs() < tolerance);
        assert!(
            (actual.density_weighted - mean(&|i| fits[i][0] * fits[i][1]) / mean(&|i| fits[i][0]))
                .abs()
                < tolerance
        );
        let centre = mean(&|i| rows[i].1);
        let error = (mean(&|i| (rows[i].1 - centre).powi(2)) / (count - 1) as f64).sqrt();
        assert!((f64::from(actual.standard_error.unwrap()) / error - 1.0).abs() < 1e-3);
    }
}

#[test]
fn bands_cover_under_heteroscedastic_noise() {
    let points = build_grid();
    for (degree, count) in [
        (Some(Degree::Linear), 200),
        (Some(Degree::Linear), 4000),
        (Some(Degree::Constant), 1000),
        (None, 1000),
    ] {
        let mut covered = [0.0; 29];
        for seed in 0..100 {
            let fits = fit_default_curve(
                &simulate_rows(seed, count, |x| 0.05 + 0.8 * x),
                degree,
                &points,
            );
            for ((fit, &x), covered) in fits.iter().zip(&points).zip(&mut covered) {
                let band = fit.and_then(|fit| fit.band);
                *covered += f64::from(
                    band.is_some_and(|(low, high)| (low..=high).contains(&compute_true_mean(x))),
                ) / 100.0;
            }
        }
        for third in covered.chunks(10) {
            let share = third.iter().sum::<f64>() / third.len() as f64;
            assert!(
                (0.92..0.985).contains(&share),
                "{degree:?} on {count} rows covers {share}"
            );
        }
    }
}

#[test]
fn band_at_a_repeated_x_is_the_t_interval() {
    let rows = [(1.0, 4.0), (1.0, 6.0), (1.0, 11.0), (99.0, 40.0)];
    let fits = with_regression(&mut build_sketch(&rows), |regression| {
        fit_curve(
            regression,
            Some(Degree::Linear),
            Kernel::Gaussian,
            Some(1.0),
            &[1.0, 1.7, 50.0, 99.0],
        )
    });
    assert_fits(&fits, [7.0, 7.0], 1e-5);
    // R: t.test(c(4, 6, 11))
    assert!((fits[0].unwrap().band.unwrap().1 - 15.9567).abs() < 0.1);
    assert_eq!(
        fits[2..],
        [
            None,
            Some(Fit {
                value: 40.0,
                band: None
            })
        ]
    );
}

#[test]
fn outliers_do_not_affect_the_curve_or_its_grid() {
    for count in [1500, 30_000] {
        let mut rows = vec![(0.95, -1e9), (-9999.0, 3.0), (4e9, 0.0), (1e300, 1e300)];
        rows.extend(simulate_rows(4, count, |_| 0.1));
        for degree in [Some(Degree::Linear), Some(Degree::Constant), None] {
            assert_fits(
                &fit_default_curve(&rows, degree, &build_grid()[..22]),
                build_grid().into_iter().map(compute_true_mean),
                0.06,
            );
        }
        let points = with_regression(&mut build_sketch(&rows), |regression| {
            regression
                .smoother(Degree::Linear, Kernel::Gaussian, None)
                .grid(&mut [0.0; 1024])
                .to_vec()
        });
        assert!(
            points.is_sorted()
                && points.len() > 100
                && points[0] > 0.0
                && points[points.len() - 1] < 1.0
        );
    }
}

#[test]
fn linear_fit_is_undefined_in_gaps_and_outside_the_data() {
    let position = |i: u32| f64::from(i) / 1000.0 + if i < 1000 { 0.0 } else { 2.0 };
    let rows: Rows = (0..2000)
        .map(|i| (position(i), position(i) + f64::from(i % 2) - 0.5))
        .collect();
    for degree in [Some(Degree::Linear), None] {
        assert_fits(
            &fit_default_curve(&rows, degree, &[0.5, 3.5]),
            [0.5, 3.5],
            0.02,
        );
        assert_eq!(
            fit_default_curve(&rows, degree, &[-1.0, 2.0, 5.0]),
            [None; 3]
        );
    }
}

#[test]
fn a_sparse_tail_gets_a_curve_and_a_band() {
    let mut rng = Pcg64::seed_from_u64(7);
    let mut normal = || rng.sample::<f64, _>(StandardNormal);
    let row = |_| {
        let x = normal().exp();
        (x, (5.0 * x).min(7.0).sin() + 0.2 * normal())
    };
    let rows: Rows = (0..5000).map(row).collect();
    let fits = fit_default_curve(&rows, Some(Degree::Linear), &[8.0, 9.0, 10.0, 11.0, 12.0]);
    assert_fits(&fits, [7.0_f64.sin(); 5], 0.15);
    assert!(fits.iter().all(|fit| fit.unwrap().band.is_some()));
}

#[test]
fn many_rows_resolve_fine_detail() {
    let mut rng = Pcg64::seed_from_u64(8);
    let row = |_| {
        let x: f64 = rng.random();
        (
            x,
            (300.0 * x).sin() + 0.3 * rng.sample::<f64, _>(StandardNormal),
        )
    };
    let rows: Rows = (0..100_000).map(row).collect();
    // The k-NN mean has an error of the slope times half a cell; the local linear fit does not.
    for (degree, tolerance) in [(Some(Degree::Linear), 0.08), (None, 0.2)] {
        assert_fits(
            &fit_default_curve(&rows, degree, &build_grid()),
            build_grid().iter().map(|x| (300.0 * x).sin()),
            tolerance,
        );
    }
}

#[test]
fn pooled_clusters_give_the_fits_of_single_rows() {
    let mut rows = simulate_rows(10, 2000, |_| 0.3);
    let (points, mut fits) = (build_grid(), [None; 29]);
    let bandwidth = with_regression(&mut build_sketch(&rows), |regression| {
        let smoother = regression.smoother(Degree::Linear, Kernel::Gaussian, None);
        smoother.fit_without_band(&points, &mut fits);
        smoother.bandwidth()
    });
    assert_fits(
        &fits[..22],
        points
            .iter()
            .map(|&x| fit_by_brute_force(&rows, Kernel::Gaussian, bandwidth, x)[2]),
        2e-3,
    );

    // The k-NN mean is exact, in any order of the points.
    let points: Vec<f64> = (0..29).map(|i| points[i * 12 % 29]).collect();
    let fits = with_regression(&mut build_sketch(&rows), |regression| {
        fit_curve(regression, None, Kernel::Box, Some(300.0), &points)
    });
    let expected = points.iter().map(|at| {
        rows.select_nth_unstable_by(300, |a, b| (a.0 - at).abs().total_cmp(&(b.0 - at).abs()));
        rows[..300].iter().map(|row| row.1).sum::<f64>() / 300.0
    });
    assert_fits(&fits, expected, 1e-6);
}

#[test]
fn levels_of_x_get_their_own_means() {
    let means = [3.0, -1.0, 8.0, 2.0, 2.5];
    let rows: Rows = (0..5000)
        .map(|i| ((i % 5) as f64, means[i % 5] + (i / 5 % 2) as f64 - 0.5))
        .collect();
    for degree in [Some(Degree::Linear), Some(Degree::Constant), None] {
        assert_fits(
            &fit_default_curve(&rows, degree, &[0.0, 1.0, 2.0, 3.0, 4.0]),
            means,
            0.01,
        );
    }
}

#[test]
fn bulk_insert_matches_single_inserts() {
    let mut rows: Rows = simulate_rows(9, 150_000, |_| 0.3)
        .iter()
        .map(|&(x, y)| (x - 1e3, y + 1.7e9))
        .collect();
    rows.insert(70_000, (1e9, 0.0));
    let (mut x, mut y): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
    x.splice(80_000..80_000, [f64::NAN, -999.5]);
    y.splice(80_000..80_000, [0.0, f64::INFINITY]);
    let (mut bulk, mut single) = (Box::new(HostSketch::new()), build_sketch(&rows));
    bulk.extend_pairs(&x, &y);
    assert_eq!(bulk.totals(), single.totals());
    assert!(<dyn Binned<_, _>>::is_consistent(&bulk.view()));
    let points: Vec<_> = build_grid().iter().map(|x| x - 1e3).collect();
    assert_same_curves(&mut bulk, &mut single, &points);
}

#[test]
fn saved_parts_merge_to_the_curve_of_one_pass() {
    let rows = simulate_rows(5, 30_000, |_| 0.3);
    let mut merged = Box::new(HostSketch::new());
    for part in rows.chunks(7000) {
        let bytes = postcard::to_extend(&build_sketch(part).view(), Vec::new()).unwrap();
        let part: (_, Vec<_>) = postcard::from_bytes(&bytes).unwrap();
        merged.merge(&part, 0.25).unwrap();
    }
    assert_same_curves(&mut merged, &mut build_sketch(&rows), &build_grid());
}

#[test]
fn a_device_keeps_its_precision_over_millions_of_rows() {
    let mut sketch = PairSketch::<f32, 16>::new();
    sketch.insert_with(1.0, 0.0).unwrap();
    sketch.scale(1e-12).unwrap();
    (0..3_000_000).for_each(|i| {
        sketch
            .insert_with(1.0, if i % 2 == 0 { 101_325.0 } else { 101_326.0 })
            .unwrap()
    });
    let (view, mut scratch) = (sketch.view(), [Cluster::default(); 2]);
    let smoother = Regression::new(&view, &mut scratch).unwrap().smoother(
        Degree::Linear,
        Kernel::Gaussian,
        None,
    );
    assert!((smoother.at(1.0).unwrap().value - 101_325.5).abs() < 0.01);
    assert!((smoother.averages().standard_error.unwrap() * 3e6_f32.sqrt() - 0.5).abs() < 0.01);
}

#[test]
fn extreme_rows_cause_no_panic_or_nan() {
    let values = [0.0, 1.0, -1.0, 1e-320, 1e-30, 1e30, f64::MAX, f64::MIN];
    let mut rng = Pcg64::seed_from_u64(6);
    for count in (1..40).chain([3000]) {
        let mut draw = || {
            values[rng.random_range(0..values.len())]
                * if count % 2 == 0 { rng.random() } else { 1.0 }
        };
        let rows: Rows = (0..count).map(|_| (draw(), draw())).collect();
        with_regression(&mut build_sketch(&rows), |regression| {
            let kernel = KERNELS[count % 4];
            let smoother = regression.smoother(Degree::Linear, kernel, None);
            let points = [smoother.grid(&mut [0.0; 64]), &values].concat();
            smoother.undersmoothed().averages();
            for degree in [Some(Degree::Linear), None] {
                for Fit { value, band } in fit_curve(regression, degree, kernel, None, &points)
                    .into_iter()
                    .flatten()
                {
                    assert!(
                        value.is_finite()
                            && band.is_none_or(|(low, high)| low <= value && value <= high)
                    );
                }
            }
        });
    }
}
