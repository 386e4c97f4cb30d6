//! No input makes the sketches or the kernel density panic, hang or violate their invariants.

use densight_core::Real;
use densight_core::density::{Bounds, Kernel, KernelDensity, Ranks, Summary};
use densight_core::sketch::{Binned, RangeSketch, Sketch};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

const KERNELS: [Kernel; 4] = [
    Kernel::Gaussian,
    Kernel::Laplace,
    Kernel::Box,
    Kernel::Epanechnikov,
];

/// Any bit pattern, a limit of the type, or a neighbour of `previous`.
fn generate_edge_value(rng: &mut Pcg64, previous: f32) -> f32 {
    match rng.random_range(0..8) {
        0 | 1 => f32::from_bits(rng.random()),
        2 => [
            0.0,
            -0.0,
            f32::MAX,
            f32::MIN,
            f32::MIN_POSITIVE,
            1e-45,
            -1e-45,
            f32::INFINITY,
        ][rng.random_range(0..8)],
        3 => -previous,
        4 => previous,
        5 => previous.next_up(),
        _ => previous * rng.random_range(0.5..1.5),
    }
}

fn assert_estimates_are_consistent<X: Real>(samples: &dyn Binned<X>, rng: &mut Pcg64) {
    let totals = samples.totals();
    let Some(mut ranks) = Ranks::new(samples) else {
        return;
    };
    let quantiles = [0.0, 0.01, 0.3, 0.5, 0.99, 1.0].map(|p| ranks.quantile(X::from(p)).unwrap());
    assert!(quantiles.is_sorted(), "{quantiles:?}");
    let mean = Summary::of(samples).unwrap().mean;
    assert!(totals.min <= mean && mean <= totals.max);

    let kernel = KERNELS[rng.random_range(0..4)];
    let automatic = KernelDensity::automatic(samples, kernel).unwrap();
    let given = KernelDensity::new(samples, kernel, X::from(generate_edge_value(rng, 1.0)));
    let bounded = automatic.within(Bounds {
        low: totals.min,
        high: totals.max,
    });
    for density in [Ok(automatic), given, Ok(bounded)].into_iter().flatten() {
        let mut points = [X::ZERO; 24];
        let points = density.grid(&mut points);
        let [mut pdf, mut cdf, mut lower, mut upper] = [[0.0; 24]; 4];
        density.pdf(points, &mut pdf);
        density.cdf(points, &mut cdf);
        density.band(points, &pdf, &mut lower, &mut upper);
        assert!(
            !points.is_empty() && points.is_sorted() && cdf[..points.len()].is_sorted(),
            "{totals:?} {points:?} {cdf:?}"
        );
        assert!(
            (0..points.len()).all(|i| 0.0 <= lower[i] && lower[i] <= pdf[i] && pdf[i] <= upper[i]),
            "{pdf:?}"
        );
    }
}

fn apply_random_operations<X: Real>(seed: u64, widen: impl Fn(f32) -> X) {
    let rng = &mut Pcg64::seed_from_u64(seed);
    let (mut sketch, mut previous) = (Sketch::<X, 16>::new(), generate_edge_value(rng, 1.0));
    let mut range =
        RangeSketch::<X, 8>::new(widen(previous), widen(generate_edge_value(rng, previous))).ok();
    for _ in 0..rng.random_range(1..300) {
        previous = generate_edge_value(rng, if previous.is_finite() { previous } else { 1.0 });
        let (x, weight) = (widen(previous), rng.random_range(-8.0f32..8.0).exp2());
        let _ = range.as_mut().map(|range| range.insert(x));
        let _ = match rng.random_range(0..40) {
            0 => sketch.merge(&sketch.clone().view(), weight),
            1 => sketch.scale(weight),
            2 => range
                .as_ref()
                .map_or(Ok(()), |range| sketch.merge(range, 1.0)),
            3..10 => sketch.insert_weighted(x, weight),
            _ => sketch.insert(x),
        };
    }
    assert!(
        <dyn Binned<X>>::is_consistent(&sketch.view()),
        "seed {seed}"
    );
    assert_estimates_are_consistent(&sketch.view(), rng);
    range.inspect(|range| assert_estimates_are_consistent(range, rng));
}

#[test]
fn edge_values_give_consistent_estimates() {
    for seed in 0..400 {
        apply_random_operations(seed, |x| x);
        apply_random_operations(seed, f64::from);
        apply_random_operations(seed, |x| f64::from(x).powi(7) * 5e38);
    }
}

#[test]
fn corrupted_bytes_are_rejected_or_decode_consistently() {
    let rng = &mut Pcg64::seed_from_u64(1);
    let mut sketch = Sketch::<f32, 16>::new();
    (0..500).for_each(|_| sketch.insert(rng.random_range(-1.0..9.0)).unwrap());
    let mut buffer = [0; 512];
    let valid_bytes = postcard::to_slice(&sketch.view(), &mut buffer).unwrap();
    let mut rejected_count = 0;
    for _ in 0..2000 {
        let mut bytes = valid_bytes.to_vec();
        bytes[rng.random_range(0..valid_bytes.len())] = rng.random();
        match postcard::from_bytes::<Sketch<f32, 16>>(&bytes) {
            Ok(sketch) => assert_estimates_are_consistent(&sketch.view(), rng),
            Err(_) => rejected_count += 1,
        }
    }
    assert!(rejected_count > 500);
}
