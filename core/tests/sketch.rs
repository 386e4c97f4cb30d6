//! The sketches against sorted copies of their samples.

use densight_core::Real;
use densight_core::density::{Ranks, Summary, quantile};
use densight_core::regression::PairSketch;
use densight_core::sketch::{Binned, Cell, HOST_CELLS, InsertError, RangeSketch, Sketch, Totals};
use rand::{Rng, SeedableRng};
use rand_distr::{Cauchy, Distribution, StandardNormal};
use rand_pcg::Pcg64;

type HostSketch = Sketch<f64, HOST_CELLS>;

fn sample_normal(rng: &mut Pcg64) -> f64 {
    StandardNormal.sample(rng)
}

/// Streams that are worst cases for at least one kind of sketch.
fn generate_difficult_streams(count: usize, seed: u64) -> Vec<(&'static str, Vec<f64>)> {
    let rng = &mut Pcg64::seed_from_u64(seed);
    let late = |i: usize| i > count / 2;
    let mut stream = |name, draw: &dyn Fn(&mut Pcg64, usize) -> f64| {
        (name, (0..count).map(|i| draw(rng, i)).collect())
    };
    vec![
        stream("normal", &|rng, _| sample_normal(rng)),
        stream("log-normal", &|rng, _| {
            (3.0 + 1.5 * sample_normal(rng)).exp()
        }),
        stream("Cauchy", &|rng, _| {
            Cauchy::new(0.0, 1.0).unwrap().sample(rng)
        }),
        stream("offset", &|rng, _| 101_325.0 + 20.0 * sample_normal(rng)),
        stream("tiny", &|rng, _| 1e-12 * sample_normal(rng)),
        stream("far modes", &|rng, i| {
            if i % 2 == 0 {
                10.0 + 0.1 * sample_normal(rng)
            } else {
                1000.0 + sample_normal(rng)
            }
        }),
        stream("sentinels", &|rng, i| {
            if i % 1000 == 0 {
                [-127.0, 65_535.0, 1e30][i % 3]
            } else {
                21.0 + sample_normal(rng)
            }
        }),
        stream("random bits", &|rng, i| {
            let bits = f32::from_bits(rng.random::<u32>() & !(1 << 23));
            if i % 300 == 0 {
                bits.into()
            } else {
                101_325.0 + 20.0 * sample_normal(rng)
            }
        }),
        stream("rising", &|rng, i| i as f64 + rng.random::<f64>()),
        stream("falling", &|rng, i| -(i as f64) + rng.random::<f64>()),
        stream("narrowing", &|rng, i| {
            5.0 + sample_normal(rng) * if late(i) { 1e-3 } else { 100.0 }
        }),
        stream("rounded", &|rng, _| {
            (2000.0 * sample_normal(rng)).round() / 100.0
        }),
        stream("stuck", &|rng, i| {
            if late(i) { 0.3 } else { sample_normal(rng) }
        }),
    ]
}

/// Whether the stream narrows into one cell, which loses resolution until that cell is saturated.
fn is_collapsing(name: &str) -> bool {
    matches!(name, "stuck" | "narrowing")
}

fn get_host_rank_tolerance(name: &str) -> f64 {
    match name {
        _ if is_collapsing(name) => 2e-3,
        // Each value alone is up to 2e-4 of the stream.
        "rounded" => 5e-4,
        _ => 2e-4,
    }
}

fn compute_max_rank_error<X: Real>(samples: &dyn Binned<X>, values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let mut ranks = Ranks::new(samples).unwrap();
    let share = |count: usize| count as f64 / sorted.len() as f64;
    let errors = (1..200u8).map(|percent| {
        let p = f32::from(percent) / 200.0;
        let x: f64 = ranks.quantile(X::from(p)).unwrap().into();
        let (below, through) = (
            sorted.partition_point(|&v| v < x),
            sorted.partition_point(|&v| v <= x),
        );
        (share(below) - f64::from(p)).max(f64::from(p) - share(through))
    });
    errors.fold(0.0, f64::max)
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn collect_cells<X: Real>(samples: &dyn Binned<X>) -> Vec<Cell<X>> {
    samples.cells().collect()
}

#[test]
fn distinct_values_within_capacity_are_stored_exactly() {
    let rng = &mut Pcg64::seed_from_u64(1);
    let mut values: Vec<f64> = (0..2240)
        .map(|_| 47.397_741_9 + 1e-5 * sample_normal(rng))
        .collect();
    let mut sketch = HostSketch::new();
    sketch.extend(&values);
    sketch.extend(&values);
    values.sort_by(f64::total_cmp);
    let stored_points: Vec<_> = collect_cells(&sketch.view())
        .iter()
        .map(|cell| (cell.span.start(), cell.weight()))
        .collect();
    assert_eq!(
        stored_points,
        values.iter().map(|&x| (x, 2.0)).collect::<Vec<_>>()
    );
}

#[test]
fn small_samples_have_exact_mean_sd_and_quantiles() {
    let mut sketch = HostSketch::new();
    assert_eq!(quantile(&sketch.view(), 0.5), None);
    sketch.extend(&[23.5, f64::NAN, 25.5, 24.5, f64::INFINITY]);
    let samples = sketch.view();
    assert_eq!(
        Summary::of(&samples),
        Some(Summary {
            mean: 24.5,
            sd: Some(1.0)
        })
    );
    let quantiles = [0.75, 0.0, 0.5, 1.0, 1.5].map(|p| quantile(&samples, p));
    assert_eq!(
        quantiles,
        [Some(25.0), Some(23.5), Some(24.5), Some(25.5), None]
    );
    let mut ranks = Ranks::new(&samples).unwrap();
    assert_eq!(
        [24.5, 0.0, 23.5, 24.4, 30.0].map(|x| ranks.cdf(x) * 3.0),
        [2.0, 0.0, 1.0, 1.0, 3.0]
    );
}

#[test]
fn host_sketch_preserves_ranks_and_moments() {
    for (name, values) in generate_difficult_streams(200_000, 2) {
        let mut sketch = HostSketch::new();
        sketch.extend(&values);
        assert_eq!(sketch.totals().count, 200_000);
        let samples = sketch.view();
        assert!(<dyn Binned<_>>::is_consistent(&samples), "{name}");
        let error = compute_max_rank_error(&samples, &values);
        assert!(error < get_host_rank_tolerance(name), "{name}: {error}");
        let (summary, mean) = (Summary::of(&samples).unwrap(), mean(&values));
        let sd = (values.iter().map(|x| (x - mean).powi(2)).sum::<f64>()
            / (values.len() - 1) as f64)
            .sqrt();
        assert!(
            (summary.mean - mean).abs() < 1e-6 * sd
                && (summary.sd.unwrap() / sd - 1.0).abs() < 1e-5,
            "{name}"
        );
    }
}

#[test]
fn device_sketch_preserves_ranks() {
    assert!(size_of::<Sketch<f32, 50>>() <= 1280 && size_of::<RangeSketch<f32, 32>>() <= 1280);
    for (name, values) in generate_difficult_streams(50_000, 3) {
        let values: Vec<f64> = values.iter().map(|&x| f64::from(x as f32)).collect();
        let mut sketch = Sketch::<f32, 32>::new();
        values
            .iter()
            .for_each(|&x| sketch.insert(x as f32).unwrap());
        assert!(<dyn Binned<_>>::is_consistent(&sketch.view()), "{name}");
        let error = compute_max_rank_error(&sketch.view(), &values);

        assert!(
            error < if is_collapsing(name) { 0.15 } else { 0.015 },
            "{name}: {error}"
        );
    }
}

#[test]
fn constant_run_is_stored_as_a_point() {
    let (_, values) = generate_difficult_streams(200_000, 4).pop().unwrap();
    let mut sketch = HostSketch::new();
    sketch.extend(&values);
    let stuck = collect_cells(&sketch.view())
        .into_iter()
        .find(|cell| cell.span.is_point() && cell.span.start() == 0.3);
    assert!(stuck.unwrap().weight() > 99_000.0);
}

#[test]
fn result_is_independent_of_slice_boundaries() {
    let rng = &mut Pcg64::seed_from_u64(5);
    for (name, values) in generate_difficult_streams(100_000, 5) {
        let (mut single, mut bulk) = (HostSketch::new(), HostSketch::new());
        let (mut range_single, mut range_bulk) = [(); 2]
            .map(|()| RangeSketch::<f64, 64>::new(-5.0, 30.0).unwrap())
            .into();
        for &x in &values {
            single.insert(x).unwrap();
            let _ = range_single.insert(x);
        }
        for part in values.chunks(rng.random_range(30..4000)) {
            bulk.extend(part);
            range_bulk.extend(part);
        }
        assert!(
            collect_cells(&single.view()) == collect_cells(&bulk.view())
                && single.totals() == bulk.totals(),
            "{name}"
        );
        assert!(
            collect_cells(&range_single) == collect_cells(&range_bulk)
                && range_single.totals() == range_bulk.totals(),
            "{name}"
        );
        assert_eq!(range_single.outside(), range_bulk.outside());
    }
}

#[test]
fn pair_sketch_is_independent_of_slice_boundaries() {
    const SPECIAL_VALUES: [f64; 8] = [
        0.0,
        -0.0,
        2.3e-308,
        -2.3e-308,
        f64::MAX,
        f64::MIN,
        f64::NAN,
        f64::INFINITY,
    ];
    let rng = &mut Pcg64::seed_from_u64(9);
    for _ in 0..200 {
        // Ties, neighbouring floats, both signs, and rare values at the limits of the type.
        let distinct_count = rng.random_range(2..1000);
        let (origin, step) = [
            (0.0, 0.1),
            (1.0, f64::EPSILON),
            (-1e300, 1e298),
            (0.0, 1e-300),
        ][rng.random_range(0..4)];
        let draw_sample = |_| match rng.random_range(0..2000) {
            index @ ..8 => SPECIAL_VALUES[index],
            _ => origin + step * f64::from(rng.random_range(-distinct_count..distinct_count)),
        };
        let x: Vec<f64> = (0..1500).map(draw_sample).collect();
        let y: Vec<f64> = x.iter().map(|_| sample_normal(rng)).collect();
        let [mut single, mut bulk] = [(); 2].map(|()| PairSketch::<f64, 256>::new());
        for (&x, &y) in x.iter().zip(&y) {
            assert_eq!(single.insert_with(x, y).is_ok(), x.is_finite());
        }
        let slice_length = rng.random_range(20..600);
        for (x, y) in x.chunks(slice_length).zip(y.chunks(slice_length)) {
            bulk.extend_pairs(x, y);
        }
        let samples: &dyn Binned<f64, _> = &bulk;
        assert!(samples.is_consistent(), "{origin} by {step}");
        assert_eq!(single.totals(), bulk.totals());
        assert_eq!(
            format!("{:?}", single.view()),
            format!("{:?}", bulk.view()),
            "{origin} by {step}"
        );
    }
}

#[test]
fn first_compaction_leaves_few_gaps_between_cells() {
    let rng = &mut Pcg64::seed_from_u64(10);
    let mut sketch = HostSketch::new();
    sketch.extend(&Vec::from_iter(
        (0..HOST_CELLS).map(|_| rng.random::<f64>()),
    ));
    let cells = collect_cells(&sketch.view());
    let inner_cells = cells
        .iter()
        .filter(|cell| (0.25..0.75).contains(&cell.span.start()));
    let covered_width: f64 = inner_cells.map(|cell| cell.span.width()).sum();
    assert!((0.48..0.51).contains(&covered_width), "{covered_width}");
}

#[test]
fn merging_in_any_order_agrees_with_one_pass() {
    let streams = generate_difficult_streams(20_000, 6);
    let whole: Vec<f64> = streams
        .iter()
        .flat_map(|(_, values)| values.clone())
        .collect();
    let mut parts: Vec<HostSketch> = vec![HostSketch::new(); streams.len()];
    parts
        .iter_mut()
        .zip(&streams)
        .for_each(|(part, (_, values))| part.extend(values));
    for _ in 0..2 {
        let mut merged = HostSketch::new();
        parts
            .iter_mut()
            .for_each(|part| merged.merge(&part.view(), 1.0).unwrap());
        let Totals {
            count, min, max, ..
        } = merged.totals();
        let extremes = whole.iter().fold((f64::MAX, f64::MIN), |(min, max), &x| {
            (x.min(min), x.max(max))
        });
        assert_eq!((count, (min, max)), (whole.len() as u64, extremes));
        assert!((Summary::of(&merged.view()).unwrap().mean / mean(&whole) - 1.0).abs() < 1e-5);
        assert!(compute_max_rank_error(&merged.view(), &whole) < 1e-3);
        parts.reverse();
    }
}

#[test]
fn weights_and_scaling_count_as_repeats() {
    let (mut sketch, mut range) = (
        Sketch::<f64, 16>::new(),
        RangeSketch::<f64, 16>::new(0.0, 10.0).unwrap(),
    );
    sketch.extend(&[1.0; 8]);
    range.extend(&[1.0; 8]);
    assert_eq!([sketch.scale(0.25), range.scale(0.25)], [Ok(()); 2]);
    assert_eq!(
        [
            sketch.insert_weighted(5.0, 6.0),
            range.insert_weighted(5.0, 6.0)
        ],
        [Ok(()); 2]
    );
    for invalid_weight in [0.0, -1.0, f32::NAN, f32::MAX] {
        assert_eq!(
            [
                sketch.scale(invalid_weight),
                range.insert_weighted(1.0, invalid_weight)
            ],
            [Err(InsertError::InvalidWeight); 2]
        );
    }
    for samples in [&sketch.view() as &dyn Binned<f64>, &range] {
        assert_eq!(
            samples.totals(),
            Totals {
                count: 9,
                weight: 8.0,
                squared_weight: 36.5,
                min: 1.0,
                max: 5.0
            }
        );
        assert_eq!(Summary::of(samples).unwrap().mean, 4.0);
    }
}

#[test]
fn range_sketch_includes_bounds_and_counts_out_of_range_samples() {
    let rng = &mut Pcg64::seed_from_u64(7);
    for (low, high) in [
        (-3.0, 3.0),
        (0.0, 1e-30),
        (-101_400.0, -101_300.0),
        (1.7e9, 1.7e9 + 1.0),
    ] {
        let mut values: Vec<f64> = (0..50_000)
            .map(|_| low + (high - low) * rng.random::<f64>().sqrt())
            .collect();
        values.extend([low, high]);
        let mut sketch = RangeSketch::<f64, 256>::new(low, high).unwrap();
        sketch.extend(&values);
        sketch.extend(&[low.next_down(), high.next_up(), 1e300, f64::NAN]);
        assert_eq!((sketch.totals().count, sketch.outside()), (50_002, [1, 2]));
        assert!(compute_max_rank_error(&sketch, &values) < 5e-4);
        let offsets: Vec<f64> = values.iter().map(|x| x - low).collect();
        assert!(
            (Summary::of(&sketch).unwrap().mean - low - mean(&offsets)).abs() < 1e-6 * (high - low)
        );
    }
    assert!(
        [
            (1.0, 1.0),
            (2.0, 1.0),
            (f32::NAN, 1.0),
            (f32::MIN, f32::MAX)
        ]
        .iter()
        .all(|&(low, high)| RangeSketch::<f32, 8>::new(low, high).is_err())
    );
}

/// Repeated self-merges raise the sums to where plain `f32` additions would be lost to rounding.
#[test]
fn sums_do_not_stall_at_ten_billion_samples() {
    let rng = &mut Pcg64::seed_from_u64(8);
    let block = |centre: f64, rng: &mut Pcg64| -> Vec<f64> {
        (0..1 << 16)
            .map(|i| {
                if i % 2 == 0 {
                    0.3
                } else {
                    centre + 0.1 * sample_normal(rng)
                }
            })
            .collect()
    };
    let (early, late) = (block(0.3, rng), block(0.6, rng));
    let (mut sketch, mut range) = (
        HostSketch::new(),
        RangeSketch::<f64, 64>::new(-1.0, 2.0).unwrap(),
    );
    sketch.extend(&early);
    range.extend(&early);
    for _ in 0..18 {
        sketch.merge(&sketch.clone().view(), 1.0).unwrap();
        range.merge(&range.clone(), 1.0).unwrap();
    }
    for _ in 0..256 {
        sketch.extend(&late);
        range.extend(&late);
    }
    let expected = (mean(&early) * 1024.0 + mean(&late)) / 1025.0;
    for samples in [&sketch.view() as &dyn Binned<f64>, &range] {
        assert_eq!(samples.totals().count, 1025 << 24);
        assert!((Summary::of(samples).unwrap().mean - expected).abs() < 1e-6);
    }
}

#[test]
fn serialized_sketch_round_trips_and_converts_to_f64() {
    let (_, values) = &generate_difficult_streams(5000, 9)[2];
    let mut sketch = Sketch::<f32, 64>::new();
    values
        .iter()
        .for_each(|&x| sketch.insert(x as f32).unwrap());
    let mut buffer = [0; 2048];
    let bytes = postcard::to_slice(&sketch.view(), &mut buffer).unwrap();
    let restored: Sketch<f32, 64> = postcard::from_bytes(bytes).unwrap();
    assert_eq!(restored.totals(), sketch.totals());
    assert_eq!(
        quantile(&restored.view(), 0.9),
        quantile(&sketch.view(), 0.9)
    );
    assert!(postcard::from_bytes::<Sketch<f32, 16>>(bytes).is_err());

    let wide = (
        restored.totals().to_f64(),
        collect_cells(&restored.view())
            .into_iter()
            .map(Cell::to_f64)
            .collect::<Vec<_>>(),
    );
    let mut host = HostSketch::new();
    host.merge(&wide, 1.0).unwrap();
    assert!(
        (quantile(&host.view(), 0.9).unwrap() as f32 - quantile(&restored.view(), 0.9).unwrap())
            .abs()
            < 1e-4
    );
}
