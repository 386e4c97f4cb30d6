//! The log-spline on given knots, against answers from R and against itself.

mod example;

use densight_core::logspline::{self, Fit};
use densight_core::spline::{Basis, SplineMoments};
use example::{BASIS, assert_near, evaluate_true_pdf, moments, sample};
use rand::{Rng, SeedableRng};
use rand_distr::Exp1;
use rand_pcg::Pcg64;

fn fit(sample: &[f32]) -> Fit<f32, 8> {
    logspline::fit(
        &BASIS,
        &moments(sample).means().unwrap(),
        sample.len() as f32,
    )
    .unwrap()
}

#[test]
fn fit_matches_reference_error() {
    let Fit { density, penalised } = fit(&sample());
    assert!(!penalised);
    assert_near(
        BASIS.integrate_squared_error(|x| density.pdf(x), evaluate_true_pdf),
        0.0055939,
        3e-7,
    );
}

#[test]
fn leave_one_out_matches_reference_score() {
    assert_near(
        logspline::leave_one_out(&BASIS, &sample()).unwrap(),
        74.9116,
        5e-3,
    );
    assert_eq!(
        logspline::leave_one_out(&BASIS, &[0.5]),
        Err(densight_core::spline::FitError::Underdetermined)
    );
}

#[test]
fn approximate_cross_validation_is_near_exact_score() {
    let sample = sample();
    for (count, tolerance) in [(1000, 0.04), (300, 0.2)] {
        let sample = &sample[..count];
        let fast = fit(sample)
            .density
            .likelihood_cross_validation(sample.iter().map(|&x| (x, 1.0)));
        assert_near(
            fast,
            logspline::leave_one_out(&BASIS, sample).unwrap().into(),
            tolerance,
        );
    }
}

#[test]
fn pdf_cdf_quantiles_and_band_agree() {
    let density = fit(&sample()).density;
    let mut area = 0.0;
    for i in 0..1000 {
        let (middle, end) = ((i as f32 + 0.5) / 1e3, (i + 1) as f32 / 1e3);
        let (pdf, (lower, upper)) = (density.pdf(middle), density.band(middle));
        area += f64::from(pdf) / 1e3;
        assert_near(density.cdf(end), area, 1e-5);
        assert_near(density.log_pdf(middle), pdf.ln().into(), 1e-5);
        assert_near(
            density.quantile(density.cdf(middle)).unwrap(),
            middle.into(),
            1e-5,
        );
        assert!(0.0 < lower && lower < pdf && pdf < upper);
    }
    assert_eq!(
        (density.pdf(1.5), density.log_pdf(-1.0)),
        (0.0, f32::NEG_INFINITY)
    );
    let quantiles = [-0.1, 0.0, 1.0, 1.1, f32::NAN].map(|p| density.quantile(p));
    assert_eq!(quantiles, [None, Some(0.0), Some(1.0), None, None]);
}

#[test]
fn a_basis_function_without_data_is_penalised() {
    let lower_half: Vec<f32> = sample().into_iter().filter(|&x| x < 0.5).collect();
    for sample in [&lower_half[..], &[0.3], &[0.1, 0.9]] {
        let Fit { density, penalised } = fit(sample);
        assert!(penalised);
        assert_near(BASIS.integrate(|x| density.pdf(x)), 1.0, 1e-3);
    }
    assert!(fit(&lower_half).density.cdf(0.52) > 0.99);
}

#[test]
fn the_band_covers_at_any_offset_and_scale() {
    let mut rng = Pcg64::seed_from_u64(1);
    for (offset, scale) in [(0.0, 1.0), (47.3977419, 1e-5), (0.0, 1e-25), (-1e25, 1e24)] {
        let at = |x: f64| offset + scale * x;
        let basis = Basis::<f64, 6>::new(&[0.0, 0.5, 2.0, 15.0].map(at)).unwrap();
        let mut covered = 0;
        for _ in 0..200 {
            let mut moments = SplineMoments::new();
            (0..500).for_each(|_| moments.insert(&basis, at(rng.sample(Exp1))));
            let fit = logspline::fit(&basis, &moments.means().unwrap(), 500.0).unwrap();
            let (lower, upper) = fit.density.band(at(1.0));
            covered += usize::from((lower..upper).contains(&(((-1f64).exp() / scale) as f32)));
        }
        assert!(
            (180..=198).contains(&covered),
            "{covered} of 200 at scale {scale}"
        );
    }
}
