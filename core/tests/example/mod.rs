//! The worked example: 1,000 draws from two truncated normals, on four inner knots.

use densight_core::spline::{Basis, SplineMoments};

pub static BASIS: Basis<f32, 8> = Basis::fixed(&[0.0, 0.2, 0.4, 0.6, 0.8, 1.0]);

pub fn sample() -> Vec<f32> {
    let text = include_str!("../../../tests/fixtures/mixture_1000.txt");
    text.lines().map(|line| line.parse().unwrap()).collect()
}

pub fn moments(sample: &[f32]) -> SplineMoments<8> {
    let mut moments = SplineMoments::new();
    sample.iter().for_each(|&x| moments.insert(&BASIS, x));
    moments
}

pub fn evaluate_true_pdf(x: f32) -> f32 {
    let truncated = |mean: f64, sd: f64| {
        let erf = |x: f64| libm::erf((x - mean) / sd / 2f64.sqrt());
        let z = (f64::from(x) - mean) / sd;
        (-0.5 * z * z).exp() / (sd * std::f64::consts::TAU.sqrt()) / (0.5 * (erf(1.0) - erf(0.0)))
    };
    (0.5 * (truncated(0.2, 0.1) + truncated(0.7, 0.2))) as f32
}

#[track_caller]
pub fn assert_near(actual: f32, expected: f64, tolerance: f64) {
    assert!(
        (f64::from(actual) - expected).abs() <= tolerance,
        "{actual} is not {expected} ± {tolerance}"
    );
}
