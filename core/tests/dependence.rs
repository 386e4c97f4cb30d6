//! Bands, smoothing and comparisons on autocorrelated streams, by seeded simulation.

use densight_core::auto::AutoDensity;
use densight_core::compare::{Sample, Verdict};
use densight_core::density::{Bounds, Kernel};
use densight_core::dependence::{BlockContrasts, Dependence, RowPairs, Spectrum};
use densight_core::regression::{Cluster, Degree, PairSketch, Regression, Smoother};
use densight_core::sketch::{HOST_CELLS, Sketch};
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use std::ops::Range;

/// A stationary AR(1) series whose marginal distribution is N(0, 1).
fn generate_ar1(seed: u64, count: usize, correlation: f64) -> Vec<f64> {
    let mut rng = Pcg64::seed_from_u64(seed);
    let mut state: f64 = rng.sample(StandardNormal);
    let innovation_sd = (1.0 - correlation * correlation).sqrt();
    let advance_state = |_| {
        state = correlation * state + innovation_sd * rng.sample::<f64, _>(StandardNormal);
        state
    };
    (0..count).map(advance_state).collect()
}

#[derive(Default)]
struct Stream {
    sketch: Box<Sketch<f64, HOST_CELLS>>,
    contrasts: BlockContrasts<f64>,
}

impl Stream {
    fn from_values(values: &[f64]) -> Self {
        let mut stream = Self::default();
        stream.contrasts.extend(&mut stream.sketch, values);
        stream
    }

    /// Merges serialised panes of `pane_length` values.
    fn from_panes(values: &[f64], pane_length: usize) -> Self {
        let mut stream = Self::default();
        for pane in values.chunks(pane_length).map(Self::from_values) {
            let bytes = postcard::to_extend(&pane.compute_spectrum(), Vec::new()).unwrap();
            let spectrum = postcard::from_bytes(&bytes).unwrap();
            stream
                .contrasts
                .merge(&mut stream.sketch, (&pane.sketch.view(), &spectrum), 1.0)
                .unwrap();
        }
        stream
    }

    fn compute_spectrum(&self) -> Spectrum {
        self.contrasts.compute_spectrum(&self.sketch.view())
    }

    fn estimate_dependence(&self) -> Dependence {
        self.compute_spectrum().estimate_dependence()
    }

    fn fit_density(&self) -> AutoDensity<f64> {
        let dependence = self.estimate_dependence();
        AutoDensity::fit_dependent(&self.sketch.view(), Bounds::NONE, &dependence).unwrap()
    }
}

fn compute_mean(seed_count: u64, measure: impl FnMut(u64) -> f64) -> f64 {
    (0..seed_count).map(measure).sum::<f64>() / seed_count as f64
}

#[track_caller]
fn assert_within(actual: f64, expected: Range<f64>, name: &str) {
    assert!(
        expected.contains(&actual),
        "{name} is {actual}, expected {expected:?}"
    );
}

#[test]
fn inflation_matches_the_long_run_variance_through_merges() {
    for correlation in [0.5, 0.9, 0.99] {
        for pane_length in [20_000, 1300, 60] {
            let inflation = compute_mean(8, |seed| {
                let stream =
                    Stream::from_panes(&generate_ar1(seed, 20_000, correlation), pane_length);
                stream.estimate_dependence().compute_inflation().into()
            });
            let expected = (1.0 + correlation) / (1.0 - correlation);
            assert_within(
                inflation / expected,
                0.7..1.35,
                &format!("ratio at {correlation} in panes of {pane_length}"),
            );
        }
    }
}

#[test]
fn independent_samples_are_not_inflated() {
    let builders: [fn(&[f64]) -> Stream; 4] = [
        Stream::from_values,
        |values| Stream::from_panes(values, 170),
        |values| {
            Stream::from_values(
                &values
                    .iter()
                    .map(|&x| f64::from(x > 2.0))
                    .collect::<Vec<_>>(),
            )
        },
        |values| {
            let mut stream = Stream::default();
            for step in values.chunks(20) {
                stream.contrasts.scale(&mut stream.sketch, 0.96).unwrap();
                stream.contrasts.extend(&mut stream.sketch, step);
            }
            stream
        },
    ];
    for build_stream in builders {
        let is_inflated = |seed| {
            build_stream(&generate_ar1(seed, 2000, 0.0)).estimate_dependence() != Dependence::NONE
        };
        assert_within(
            compute_mean(100, |seed| is_inflated(seed).into()),
            0.0..0.04,
            "inflated share",
        );
    }
}

#[test]
fn sorted_samples_are_independent() {
    let mut values = generate_ar1(1, 5000, 0.0);
    values.sort_by(f64::total_cmp);
    assert_eq!(
        Stream::from_panes(&values, 700).estimate_dependence(),
        Dependence::NONE
    );
    values.reverse();
    assert_eq!(
        Stream::from_values(&values).estimate_dependence(),
        Dependence::NONE
    );
}

#[test]
fn weak_drift_is_found_under_noise_and_outliers() {
    // The drift has a tenth of the variance, so the inflation is about 1 + 0.1 · 198.
    let inflation = compute_mean(8, |seed| {
        let (drift, noise) = (
            generate_ar1(seed, 50_000, 0.99),
            generate_ar1(100 + seed, 50_000, 0.0),
        );
        let generate_value = |i: usize| {
            if i.is_multiple_of(211) {
                1e30
            } else {
                (drift[i] + 3.0 * noise[i]).exp()
            }
        };
        let values: Vec<f64> = (0..drift.len()).map(generate_value).collect();
        Stream::from_values(&values)
            .estimate_dependence()
            .compute_inflation()
            .into()
    });
    assert_within(inflation, 14.0..26.0, "inflation");
}

#[test]
fn records_do_not_depend_on_slice_boundaries() {
    let values = generate_ar1(2, 9000, 0.9);
    let (mut sliced, mut sliced_pairs, mut pairs) =
        (Stream::default(), RowPairs::new(), RowPairs::new());
    for slice in values.chunks(37) {
        sliced.contrasts.extend(&mut sliced.sketch, slice);
        sliced_pairs.extend(slice, slice);
    }
    pairs.extend(&values, &values);
    assert_eq!(
        sliced.compute_spectrum(),
        Stream::from_values(&values).compute_spectrum()
    );
    assert_eq!(
        postcard::to_extend(&sliced_pairs, Vec::new()),
        postcard::to_extend(&pairs, Vec::new())
    );
}

#[test]
fn density_band_covers_autocorrelated_samples() {
    for correlation in [0.9, 0.99] {
        let coverage = compute_mean(50, |seed| {
            let fit = Stream::from_values(&generate_ar1(seed, 20_000, correlation)).fit_density();
            compute_mean(21, |index| {
                let x = 0.2 * index as f64 - 2.0;
                let (lower, upper) = fit.band(x);
                (lower..upper)
                    .contains(&(((-0.5 * x * x).exp() / std::f64::consts::TAU.sqrt()) as f32))
                    .into()
            })
        });
        assert_within(coverage, 0.91..0.99, &format!("coverage at {correlation}"));
    }
}

#[test]
fn drift_adds_no_modes_and_a_level_shift_keeps_both() {
    let has_spurious_mode = |seed| {
        Stream::from_values(&generate_ar1(seed, 20_000, 0.998))
            .fit_density()
            .modes()
            .len()
            > 1
    };
    assert_within(
        compute_mean(40, |seed| has_spurious_mode(seed).into()),
        0.0..0.06,
        "share with a spurious mode",
    );
    let mut values = generate_ar1(3, 20_000, 0.0);
    values[10_000..].iter_mut().for_each(|x| *x += 6.0);
    let fit = Stream::from_values(&values).fit_density();
    assert_eq!(fit.modes().len(), 2);
    assert_within(fit.pdf(6.0).into(), 0.19..0.21, "peak density");
}

/// Fits y = sin x + noise, in panes of `pane_length` rows.
fn with_smoother<R>(
    x: &[f64],
    noise: &[f64],
    pane_length: usize,
    callback: impl FnOnce(Smoother<f64>) -> R,
) -> R {
    let y: Vec<f64> = x
        .iter()
        .zip(noise)
        .map(|(x, noise)| x.sin() + 0.3 * noise)
        .collect();
    let (mut sketch, mut pairs) = (
        Box::<PairSketch<f64, HOST_CELLS>>::default(),
        RowPairs::new(),
    );
    sketch.extend_pairs(x, &y);
    for (x, y) in x.chunks(pane_length).zip(y.chunks(pane_length)) {
        let mut pane = RowPairs::new();
        pane.extend(x, y);
        pairs.merge(
            &postcard::from_bytes(&postcard::to_extend(&pane, Vec::new()).unwrap()).unwrap(),
            1.0,
        );
    }
    let (view, mut scratch) = (sketch.view(), vec![Cluster::default(); 2 * HOST_CELLS]);
    callback(
        Regression::new(&view, &mut scratch)
            .unwrap()
            .with_row_pairs(&pairs)
            .smoother(Degree::Linear, Kernel::Gaussian, None),
    )
}

#[test]
fn regression_band_covers_autocorrelated_rows() {
    for (x_correlation, noise_correlation, pane_length) in [
        (0.9, 0.9, 20_000),
        (0.99, 0.99, 20_000),
        (0.99, 0.99, 300),
        (0.0, 0.99, 20_000),
        (0.99, 0.0, 20_000),
    ] {
        let coverage = compute_mean(30, |seed| {
            let (x, noise) = (
                generate_ar1(seed, 20_000, x_correlation),
                generate_ar1(100 + seed, 20_000, noise_correlation),
            );
            with_smoother(&x, &noise, pane_length, |smoother| {
                compute_mean(13, |index| {
                    let x = 0.25 * index as f64 - 1.5;
                    let (lower, upper) = smoother.at(x).unwrap().band.unwrap();
                    (lower..upper).contains(&x.sin()).into()
                })
            })
        });
        assert_within(
            coverage,
            0.89..0.995,
            &format!("coverage at {x_correlation}, {noise_correlation}"),
        );
    }
}

#[test]
fn regression_on_slow_x_keeps_its_bandwidth_and_widens_its_standard_error() {
    let measure_mean = |correlation: f64, measure: fn(Smoother<f64>) -> f64| {
        compute_mean(10, |seed| {
            with_smoother(
                &generate_ar1(seed, 20_000, correlation),
                &generate_ar1(100 + seed, 20_000, correlation),
                20_000,
                measure,
            )
        })
    };
    let get_bandwidth = |smoother: Smoother<f64>| smoother.bandwidth();
    assert_within(
        measure_mean(0.99, get_bandwidth) / measure_mean(0.0, get_bandwidth),
        0.6..2.5,
        "bandwidth ratio",
    );
    // The variance of y is 0.52, and its inflation is about 190.
    let error = measure_mean(0.99, |smoother| {
        smoother.averages().standard_error.unwrap().into()
    });
    assert_within(
        error / (0.52_f64 * 190.0 / 20_000.0).sqrt(),
        0.8..1.25,
        "standard error ratio",
    );
}

#[test]
fn rows_sorted_by_x_are_independent() {
    let (mut x, noise) = (generate_ar1(4, 10_000, 0.0), generate_ar1(5, 10_000, 0.0));
    x.sort_by(f64::total_cmp);
    assert_eq!(
        with_smoother(&x, &noise, 10_000, |smoother| smoother.averages().inflation),
        1.0
    );
}

/// Returns the verdict, and the interval of the change of the median.
fn compare_values(before: &[f64], after: &[f64]) -> (Verdict, Option<(f64, f64)>) {
    let streams = [before, after].map(Stream::from_values);
    let spectra = streams.each_ref().map(Stream::compute_spectrum);
    let views = streams.each_ref().map(|stream| stream.sketch.view());
    let [mut before, mut after] =
        [0, 1].map(|side| Sample::new(&views[side], &spectra[side]).unwrap());
    (
        before.compare_with(&mut after).verdict,
        before.bound_quantile_change(&mut after, 0.5),
    )
}

#[test]
fn at_most_one_percent_of_unchanged_series_are_flagged() {
    for (count, correlation) in [
        (1000, 0.0),
        (60, 0.5),
        (1000, 0.9),
        (200, 0.95),
        (200, 0.99),
        (1000, 0.99),
        (1000, 0.999),
    ] {
        let mut missed_count = 0.0;
        let flagged_share = compute_mean(1000, |seed| {
            let values = generate_ar1(seed, 2 * count, correlation);
            let (verdict, interval) = compare_values(&values[..count], &values[count..]);
            missed_count +=
                f64::from(interval.is_some_and(|(lower, upper)| lower > 0.0 || upper < 0.0));
            (verdict == Verdict::Changed).into()
        });
        assert_within(
            flagged_share,
            0.0..0.0101,
            &format!("flagged share of {count} rows at {correlation}"),
        );
        assert_within(
            missed_count / 1000.0,
            0.0..0.11,
            "share of intervals that miss",
        );
    }
}

#[test]
fn changes_of_level_tail_and_rate_are_flagged() {
    let (before, after) = (generate_ar1(6, 10_000, 0.8), generate_ar1(7, 10_000, 0.8));
    let transform = |values: &[f64], function: fn(f64) -> f64| {
        values.iter().copied().map(function).collect::<Vec<_>>()
    };
    let (verdict, interval) = compare_values(&before, &transform(&after, |x| x + 0.5));
    let (lower, upper) = interval.unwrap();
    assert!(
        verdict == Verdict::Changed && 0.3 < lower && lower < 0.5 && 0.5 < upper && upper < 0.7,
        "{lower} to {upper}"
    );
    assert_eq!(
        compare_values(
            &before,
            &transform(&after, |x| if x > 1.65 { x + 9.0 } else { x })
        )
        .0,
        Verdict::Changed
    );
    assert_eq!(
        compare_values(
            &transform(&before, |x| (x > 1.28).into()),
            &transform(&after, |x| (x > 0.84).into())
        )
        .0,
        Verdict::Changed
    );
    assert_eq!(
        compare_values(&before[..20], &transform(&after[..20], |x| x + 20.0)).0,
        Verdict::Changed
    );
    assert_eq!(compare_values(&before, &after).0, Verdict::Unchanged);
    assert_eq!(
        compare_values(&before, &after[..5]).0,
        Verdict::Inconclusive
    );
    assert_eq!(
        compare_values(&[1.0; 50], &[1.0; 50]),
        (Verdict::Unchanged, Some((0.0, 0.0)))
    );
}
