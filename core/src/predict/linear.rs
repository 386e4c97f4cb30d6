//! Robust online least squares with exponential forgetting.

use super::lanes::{compute_mean_rate, trimmed_array, update_vector};
use heapless::Vec;
use serde::{Deserialize, Serialize};

pub(super) const FORGETTING_FACTOR: f32 = 0.999;
const MIN_MEAN_RATE: f32 = 0.01;
/// An input whose square exceeds this multiple of its sum of squares so far is an extrapolation. Its
/// coefficient may have been fitted to rounding errors, as when the input was constant.
const MAX_LEVERAGE: f32 = 32.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Row<const C: usize>(#[serde(with = "trimmed_array")] [f32; C]);

/// The normal equations Aβ = b, solved by one Gauss–Seidel sweep for each row. That is invariant
/// to the inputs' scales, and unlike recursive least squares it is stable in `f32`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LinearModel<const C: usize> {
    gram: Vec<Row<C>, C>,
    /// b − Aβ.
    #[serde(with = "trimmed_array")]
    residuals: [f32; C],
    #[serde(with = "trimmed_array")]
    coefficients: [f32; C],
    mean_error: f32,
    row_count: u32,
}

impl<const C: usize> LinearModel<C> {
    pub const EMPTY: Self = Self {
        gram: Vec::new(),
        residuals: [0.0; C],
        coefficients: [0.0; C],
        mean_error: 0.0,
        row_count: 0,
    };

    /// Omits the inputs that are past [`MAX_LEVERAGE`].
    #[inline(always)]
    pub fn predict_target(&self, inputs: &[f32]) -> f32 {
        let terms = inputs
            .iter()
            .zip(&self.coefficients)
            .zip(&self.gram)
            .enumerate();
        terms
            .map(|(j, ((&x, coefficient), Row(row)))| {
                if is_extrapolation(x, row[j]) {
                    0.0
                } else {
                    x * coefficient
                }
            })
            .sum()
    }

    /// Learns a row whose first `length` inputs are used. The others are 0.
    #[inline(always)]
    pub fn learn_row(&mut self, inputs: &[f32; C], length: usize, target: f32) {
        if self.gram.len() != length {
            self.gram = (0..length).map(|_| Row([0.0; C])).collect();
        }
        for (j, Row(row)) in self.gram.iter().enumerate() {
            if is_extrapolation(inputs[j], row[j]) {
                let coefficient = core::mem::take(&mut self.coefficients[j]);
                update_vector(&mut self.residuals, 1.0, coefficient, row, length);
            }
        }
        let error = target - self.predict_target(&inputs[..length]);
        self.row_count = self.row_count.saturating_add(1);
        self.mean_error +=
            compute_mean_rate(self.row_count, MIN_MEAN_RATE) * (error.abs() - self.mean_error);
        // Huber weights, so that the fit approximates least absolute error.
        let weight = (self.mean_error / error.abs()).min(1.0);
        update_vector(
            &mut self.residuals,
            FORGETTING_FACTOR,
            weight * error,
            inputs,
            length,
        );
        // The diagonal is multiplied by 1 + `loading`, which regularises the first rows.
        let loading = compute_mean_rate(self.row_count, 1.0 - FORGETTING_FACTOR);
        for (j, Row(row)) in self.gram.iter_mut().enumerate() {
            update_vector(row, FORGETTING_FACTOR, weight * inputs[j], inputs, length);
            // The guard also keeps an input that has become constant from decaying to subnormals.
            if row[j] > 1e-30 {
                let step =
                    (self.residuals[j] / row[j] - loading * self.coefficients[j]) / (1.0 + loading);
                self.coefficients[j] += step;
                update_vector(&mut self.residuals, 1.0, -step, row, length);
            } else {
                (*row, self.residuals[j]) = ([0.0; C], 0.0);
            }
        }
        if !self.mean_error.is_finite() {
            *self = Self::EMPTY;
        }
    }
}

#[inline(always)]
fn is_extrapolation(input: f32, sum_of_squares: f32) -> bool {
    input * input > MAX_LEVERAGE * sum_of_squares
}
