//! B-splines, their moment sums and the method of moments, against R and brute force.

mod example;

use densight_core::spline::{
    Basis, Gram, GramInverse, KnotError, Spline, SplineDensity, SplineMoments,
};
use example::{BASIS, assert_near, evaluate_true_pdf, moments, sample};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

static GRAM: GramInverse<8> = GramInverse::new(&BASIS);

#[test]
fn basis_matches_r_at_any_offset() {
    for offset in [0.0, 1.7e9] {
        let knots = [-3.0, -1.0, 0.0, 0.01, 2.0, 10.0, 40.0].map(|knot| knot + offset);
        let basis = Basis::<f64, 12>::new(&knots).unwrap();
        for line in include_str!("../../tests/fixtures/bsplines.txt").lines() {
            let row: Vec<f64> = line.split(' ').map(|word| word.parse().unwrap()).collect();
            let (first, values) = basis.evaluate_at(row[0] + offset).unwrap();
            for (j, &expected) in row[1..].iter().enumerate() {
                assert_near(
                    *values.get(j.wrapping_sub(first)).unwrap_or(&0.0),
                    expected,
                    1e-6,
                );
            }
        }
    }
}

#[test]
fn invalid_knots_are_rejected() {
    let error = |knots: &[f32]| Basis::<f32, 5>::new(knots).unwrap_err();
    assert_eq!(error(&[1.0]), KnotError::TooFew);
    assert_eq!(error(&[1.0, 2.0, 3.0, 4.0]), KnotError::TooMany);
    for knots in [
        [1.0, 1.0],
        [2.0, 1.0],
        [0.0, f32::NAN],
        [0.0, f32::INFINITY],
    ] {
        assert_eq!(error(&knots), KnotError::NotIncreasing);
    }
}

#[test]
fn method_of_moments_matches_reference_error() {
    let means = moments(&sample()).means().unwrap();
    for fit in [GRAM.solve(&BASIS, &means), Gram::new(&BASIS).solve(&means)] {
        assert_near(BASIS.integrate(|x| fit.evaluate(x)), 1.0, 1e-5);
        assert_near(
            BASIS.integrate_squared_error(|x| fit.evaluate(x), evaluate_true_pdf),
            0.006720843,
            2e-7,
        );
    }
}

#[test]
fn projection_matches_reference_error() {
    let error =
        |fit: Spline<f32, 8>| BASIS.integrate_squared_error(|x| fit.evaluate(x), evaluate_true_pdf);
    let points = (1..=1000)
        .map(|i| i as f32 / 1001.0)
        .map(|x| (x, evaluate_true_pdf(x)));
    let sampled = error(Spline::fit_least_squares(&BASIS, points).unwrap());
    assert_near(sampled, 0.001820952, 1e-7);
    let exact = error(Gram::new(&BASIS).project(evaluate_true_pdf));
    assert!(exact <= sampled && exact > 0.99 * sampled, "{exact}");
    assert!(Spline::fit_least_squares(&BASIS, [(0.1, 1.0), (0.9, 1.0)]).is_err());
}

#[test]
fn a_cubic_is_its_own_projection_on_any_knots() {
    let mut rng = Pcg64::seed_from_u64(1);
    let cubic = |x: f32| 1.0 + x * (2.0 - x * (3.0 - x));
    for _ in 0..100 {
        let mut knots: Vec<f32> = (0..rng.random_range(0..30)).map(|_| rng.random()).collect();
        knots.extend([0.0, 1.0]);
        knots.sort_by(f32::total_cmp);
        let basis = Basis::<f32, 40>::new(&knots).unwrap();
        let (fit, x) = (Gram::new(&basis).project(cubic), rng.random());
        assert_near(fit.evaluate(x), cubic(x).into(), 1e-4);
    }
}

#[test]
fn clipped_fit_is_normalised_and_cdf_integrates_pdf() {
    let raw = GRAM.solve(&BASIS, &moments(&[0.31, 0.33, 0.9]).means().unwrap());
    assert!((0..100).any(|i| raw.evaluate(i as f32 / 100.0) < -0.1));
    let density = SplineDensity::new(raw).unwrap();
    let mut area = 0.0;
    for i in 0..10_000 {
        area += f64::from(density.pdf((i as f32 + 0.5) / 1e4)) / 1e4;
        assert_near(density.cdf((i + 1) as f32 / 1e4), area, 1e-5);
    }
    assert_eq!([-1.0, 1.0, 2.0].map(|x| density.cdf(x)), [0.0, 1.0, 1.0]);
}

#[test]
fn standard_error_matches_variance_of_repeated_fits() {
    let mut rng = Pcg64::seed_from_u64(2);
    let gram = Gram::new(&BASIS);
    let (mut squares, mut estimated_variance) = (0.0, 0.0);
    for _ in 0..1000 {
        let sample: Vec<f32> = (0..200).map(|_| rng.random()).collect();
        let fit = SplineDensity::new(gram.solve(&moments(&sample).means().unwrap())).unwrap();
        squares += (fit.pdf(0.45) - 1.0).powi(2);
        estimated_variance += fit.compute_standard_error(&gram, 0.45, 200.0).powi(2);
    }
    assert_near(estimated_variance / squares, 1.0, 0.12);
}

#[test]
fn sums_do_not_stall_after_ten_billion_samples() {
    let mut sums = moments(&[0.3; 10_000]);
    let means = sums.means().unwrap();
    for _ in 0..20 {
        sums.merge(&sums.clone());
    }
    assert_eq!(sums.count(), 10_000 << 20);
    assert_eq!(sums.means().unwrap(), means);
    let before = sums.weight();
    (0..1_000_000).for_each(|_| sums.insert(&BASIS, 0.3));
    assert_near(sums.weight() - before, 1e6, 4096.0);
}

#[test]
fn merging_scaling_and_weights_agree() {
    let sample = sample();
    let (old, new) = sample.split_at(400);
    let mut merged = moments(old);
    merged.merge(&moments(new));
    assert_eq!(merged, moments(&sample));

    let (mut scaled, mut weighted) = (moments(old), SplineMoments::new());
    scaled.scale(0.3);
    old.iter()
        .for_each(|&x| weighted.insert_weighted(&BASIS, x, 0.3));
    for (actual, expected) in scaled.sums().into_iter().zip(weighted.sums()) {
        assert_near(actual, expected.into(), 1e-4);
    }
    assert_near(scaled.weight(), 120.0, 1e-3);
}

#[test]
fn samples_outside_are_counted_and_not_clamped() {
    let sums = moments(&[-0.1, 1.1, f32::NAN, f32::INFINITY]);
    assert_eq!((sums.count(), sums.outside(), sums.means()), (0, 4, None));
}

#[test]
fn serialized_bytes_are_stable() {
    let sums = moments(&[0.0, 2.0]);
    let bytes = [1, 1, 8, 0x80, 0x80, 0x80, 8, 0, 0, 0, 0, 0, 0, 0];
    assert_eq!(postcard::to_slice(&sums, &mut [0; 32]).unwrap(), bytes);
    assert_eq!(postcard::from_bytes(&bytes), Ok(sums));
    assert!(postcard::from_bytes::<SplineMoments<9>>(&bytes).is_err());
}
