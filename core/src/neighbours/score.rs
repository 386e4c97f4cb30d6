//! Prediction errors of k-NN and of the last-value predictor.

use super::store::Row;
use crate::math::Compensated;
use serde::{Deserialize, Serialize};

/// Error metrics of a predictor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ErrorMetrics {
    /// The mean absolute error.
    pub mae: f32,
    /// The root mean squared error.
    pub rmse: f32,
}

impl ErrorMetrics {
    fn from_sums(weight: f32, absolute: f32, squared: f32) -> Option<Self> {
        (weight > 0.0).then(|| Self {
            mae: absolute / weight,
            rmse: libm::sqrtf(squared / weight),
        })
    }
}

/// Running means of the errors of k-NN and of the last value, over the same rows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "[f32; 5]", into = "[f32; 5]")]
pub struct Score {
    /// Weight, then absolute and squared residuals, then absolute and squared steps.
    sums: Compensated<5>,
}

impl From<[f32; 5]> for Score {
    fn from(sums: [f32; 5]) -> Self {
        Self {
            sums: Compensated::new(sums),
        }
    }
}

impl From<Score> for [f32; 5] {
    fn from(score: Score) -> Self {
        score.sums.get_sums()
    }
}

impl Default for Score {
    fn default() -> Self {
        Self::ZERO
    }
}

impl Score {
    pub(crate) const ZERO: Self = Self {
        sums: Compensated::ZERO,
    };

    #[inline]
    pub(super) fn add_row<X>(&mut self, row: &Row<X>, weight: f32) {
        self.add_errors(row.residual, row.step, weight);
    }

    #[inline]
    pub(crate) fn add_errors(&mut self, residual: f32, step: f32, weight: f32) {
        if !residual.is_nan() {
            let terms = [
                1.0,
                residual.abs(),
                residual * residual,
                step.abs(),
                step * step,
            ];
            self.sums.add_and_carry(terms.map(|term| term * weight));
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.sums.add_and_carry(other.sums.get_sums());
    }

    /// Returns the errors of k-NN, or `None` before the first prediction.
    pub fn get_model_errors(&self) -> Option<ErrorMetrics> {
        let [weight, absolute, squared, ..] = self.sums.get_sums();
        ErrorMetrics::from_sums(weight, absolute, squared)
    }

    /// Returns the errors of the last-value predictor on the same rows.
    pub fn get_last_value_errors(&self) -> Option<ErrorMetrics> {
        let [weight, .., absolute, squared] = self.sums.get_sums();
        ErrorMetrics::from_sums(weight, absolute, squared)
    }
}
