//! Tails, narrow data and random operations on the sketches, against sorted copies of the samples.

use densight_core::Real;
use densight_core::density::{Ranks, Summary};
use densight_core::sketch::{Binned, HOST_CELLS, RangeSketch, Sketch};
use postcard::Deserializer;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;

fn sample_normal(rng: &mut Pcg64) -> f64 {
    rng.sample(StandardNormal)
}

fn serialize_value(value: &impl serde::Serialize) -> Vec<u8> {
    postcard::to_extend(value, Vec::new()).unwrap()
}

#[test]
fn heavy_tails_have_a_relative_error_under_half_a_percent() {
    let rng = &mut Pcg64::seed_from_u64(1);
    for is_pareto in [true, false] {
        let mut values: Vec<f64> = (0..500_000)
            .map(|_| {
                if is_pareto {
                    rng.random::<f64>().powf(-1.0 / 1.2)
                } else {
                    (1.5 * sample_normal(rng)).exp()
                }
            })
            .collect();
        let mut sketch = Sketch::<f64, HOST_CELLS>::new();
        sketch.extend(&values);
        values.sort_unstable_by(f64::total_cmp);
        let mut ranks = Ranks::new(&sketch).unwrap();
        for p in (0..=300).map(|step| 1.0 - 0.01 * 10f64.powf(-f64::from(step) / 100.0)) {
            let (quantile, index) = (
                ranks.quantile(p).unwrap(),
                (p * (values.len() - 1) as f64) as usize,
            );
            let ratio = quantile / quantile.clamp(values[index], values[index + 1]);
            assert!((ratio - 1.0).abs() < 0.005, "p = {p}: {ratio}");
        }
    }
}

#[test]
fn device_tail_does_not_collapse_after_a_long_rest() {
    // An accelerometer at rest, then in motion, then at rest again.
    let rng = &mut Pcg64::seed_from_u64(2);
    let mut values: Vec<f32> = (0..14_000)
        .map(|index| match index {
            2000..6000 => 0.9 * (f64::from(index) / 200.0).sin() + 0.02 * sample_normal(rng),
            _ => 0.003 * sample_normal(rng),
        } as f32)
        .collect();
    let mut sketch = Sketch::<f32, 32>::new();
    sketch.extend(&values);
    values.sort_unstable_by(f32::total_cmp);
    assert!(sketch.cell_count() >= 28, "{} cells", sketch.cell_count());
    let probabilities = [0.97, 0.99, 0.999];
    let quantiles = probabilities.map(|p| sketch.quantile(p).unwrap());
    assert!(quantiles.is_sorted_by(|a, b| a < b), "{quantiles:?}");
    for (p, quantile) in probabilities.into_iter().zip(quantiles) {
        let rank = values.partition_point(|&x| x <= quantile) as f32 / 14_000.0;
        assert!((rank - p).abs() < 0.007, "p = {p}: rank {rank}");
    }
}

#[test]
fn range_sketch_resolves_codes_that_fill_a_small_part_of_a_cell() {
    let rng = &mut Pcg64::seed_from_u64(3);
    let mut sketch = RangeSketch::<f32, 32>::new(0.0, 4095.0).unwrap();
    (0..20_000).for_each(|_| {
        sketch
            .insert_integer((2048.0 + 3.0 * sample_normal(rng)).round() as i32)
            .unwrap()
    });
    for (p, expected) in [
        (0.01, 2041.0),
        (0.05, 2043.0),
        (0.25, 2046.0),
        (0.75, 2050.0),
        (0.99, 2055.0),
    ] {
        let quantile = sketch.quantile(p).unwrap();
        assert!((quantile - expected).abs() < 0.8, "p = {p}: {quantile}");
    }
}

#[test]
fn samples_near_the_limits_of_the_type_are_kept() {
    let mut sketch = Sketch::<f64, 16>::new();
    sketch.extend(&[1.0, -1e308]);
    assert_eq!(
        (sketch.totals().min, sketch.quantile(0.0)),
        (-1e308, Some(-1e308))
    );
    assert!((Summary::of(&sketch).unwrap().mean / -5e307 - 1.0).abs() < 1e-6);

    // No two of these have a common interval that starts at a finite number.
    let mut device = Sketch::<f32, 16>::new();
    for step in (0..23).cycle().take(200) {
        device
            .insert(f32::from_bits(f32::MIN.to_bits() - (1 << step)))
            .unwrap();
        sketch
            .insert(f64::from_bits(f64::MIN.to_bits() - (1 << (2 * step))))
            .unwrap();
    }
    assert!(<dyn Binned<_>>::is_consistent(&device) && <dyn Binned<_>>::is_consistent(&sketch));
}

#[test]
fn device_sums_do_not_stall() {
    let mut sketch = Sketch::<f32, 16>::new();
    sketch.insert_weighted(1.0, 1e8).unwrap();
    for _ in 0..1_000_000 {
        sketch.insert_integer(1);
        sketch.insert_weighted(1.0, 0.5).unwrap();
    }
    assert!(
        (sketch.cell(0).weight() - 1.015e8).abs() < 1e4,
        "{}",
        sketch.cell(0).weight()
    );
}

/// Applies random operations, and compares the sketch's weight and mean with exact sums.
fn check_random_operations<X: Real, const N: usize>(seed: u64) {
    let rng = &mut Pcg64::seed_from_u64(seed);
    let (mut sketch, mut other) = (Sketch::<X, N>::new(), Sketch::<X, 20>::new());
    let ([mut weight, mut sum], mut other_sums) = ([0.0f64; 2], [0.0f64; 2]);
    for _ in 0..60 {
        let (centre, spread) = (
            rng.random_range(-8.0..8.0),
            10f64.powf(rng.random_range(-4.0..0.5)),
        );
        let step = [1e-9, 0.25][rng.random_range(0..2)];
        let values: Vec<X> = (0..rng.random_range(1..500))
            .map(|_| {
                X::from((((centre + spread * sample_normal(rng)) / step).round() * step) as f32)
            })
            .collect();
        let (count, total) = (
            values.len() as f64,
            values.iter().map(|&x| x.into()).sum::<f64>(),
        );
        match rng.random_range(0..6) {
            0 => {
                other.extend(&values);
                other_sums = [other_sums[0] + count, other_sums[1] + total];
                sketch.merge(&other, 0.5).unwrap();
                (weight, sum) = (weight + 0.5 * other_sums[0], sum + 0.5 * other_sums[1]);
            }
            1 => {
                sketch.scale(0.25).unwrap();
                values
                    .iter()
                    .for_each(|&x| sketch.insert_weighted(x, 3.0).unwrap());
                (weight, sum) = (0.25 * weight + 3.0 * count, 0.25 * sum + 3.0 * total);
            }
            operation => {
                if operation == 2 {
                    let bytes = serialize_value(&sketch);
                    sketch
                        .restore_from(&mut Deserializer::from_bytes(&bytes))
                        .unwrap();
                }
                sketch.extend(&values);
                (weight, sum) = (weight + count, sum + total);
            }
        }
        let samples: &dyn Binned<X> = &sketch;
        let cell_weight: f64 = samples.cells().map(|cell| f64::from(cell.weight())).sum();
        let mean: f64 = Summary::of(samples).unwrap().mean.into();
        assert!(
            samples.is_consistent() && (cell_weight / weight - 1.0).abs() < 1e-4,
            "seed {seed}"
        );
        assert!(
            (mean - sum / weight).abs() < 1e-3,
            "seed {seed}: {mean} for {}",
            sum / weight
        );
    }
}

#[test]
fn random_operations_conserve_weight_and_mean() {
    for seed in 0..10 {
        check_random_operations::<f32, 32>(seed);
        check_random_operations::<f64, 16>(seed);
        check_random_operations::<f64, 256>(seed);
    }
}

#[test]
fn reads_and_clearing_do_not_affect_later_results() {
    let rng = &mut Pcg64::seed_from_u64(4);
    let values: Vec<f64> = (0..20_000).map(|_| sample_normal(rng)).collect();
    let [mut fresh, mut reused] = [const { Sketch::<f64, 256>::new() }; 2];
    fresh.extend(&values);
    reused.extend(&values[10_000..]);
    reused.clear();
    assert_eq!(reused.quantile(0.5), None);
    for part in values.chunks(777) {
        reused.extend(part);
        assert!(reused.quantile(0.5).is_some());
    }
    assert_eq!(serialize_value(&fresh), serialize_value(&reused));
}

#[test]
fn fixed_range_sketch_equals_the_constructed_one() {
    for (low, high) in [
        (0.0, 4095.0),
        (-2.0, 2.0),
        (-0.3, 0.0),
        (0.0, 1e-35),
        (1e7, 1e7 + 1.0),
        (-1e38, 3.7),
        (101_300.0, 101_400.0),
    ] {
        let (fixed, constructed) = (
            RangeSketch::<f32, 24>::fixed(low, high),
            RangeSketch::<f32, 24>::new(low, high).unwrap(),
        );
        assert_eq!(
            format!("{fixed:?}"),
            format!("{constructed:?}"),
            "{low} to {high}"
        );
    }
}

#[test]
fn range_sketch_restores_only_its_own_range() {
    const EMPTY: RangeSketch<f32, 32> = RangeSketch::fixed(0.0, 4095.0);
    let (mut saved, mut restored, mut other_range) =
        (EMPTY, EMPTY, RangeSketch::<f32, 32>::fixed(0.0, 4000.0));
    saved.extend(&[-1.0, 3.5, 2048.0, 4095.0, 5000.0]);
    let bytes = serialize_value(&saved);
    restored
        .restore_from(&mut Deserializer::from_bytes(&bytes))
        .unwrap();
    assert_eq!(
        (serialize_value(&restored), restored.outside()),
        (bytes.clone(), [1, 1])
    );
    assert!(
        other_range
            .restore_from(&mut Deserializer::from_bytes(&bytes))
            .is_err()
    );
    assert!(
        restored
            .restore_from(&mut Deserializer::from_bytes(&bytes[..40]))
            .is_err()
    );
    assert_eq!(serialize_value(&restored), serialize_value(&EMPTY));
    assert!(other_range.totals().is_empty());
}
