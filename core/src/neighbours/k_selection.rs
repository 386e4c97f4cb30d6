//! Selects k by the running error of every candidate.

use crate::Real;
use serde::{Deserialize, Serialize};

/// The largest candidate k. On pure noise its RMSE is within 2% of the optimum.
pub(super) const CANDIDATE_COUNT: usize = 32;
/// Time constant of the running errors, in rows.
const ERROR_TIME_CONSTANT_ROWS: u16 = 512;
/// Errors are clipped to this multiple of the best running error, which limits an outlier's influence.
const ERROR_CLIP_FACTOR: f32 = 8.0;

/// For k = 1, 2, …, the running mean of its absolute error minus the row's minimum absolute error.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct KSelector {
    errors: [f32; CANDIDATE_COUNT],
    row_count: u16,
    best_index: u8,
}

impl KSelector {
    pub const EMPTY: Self = Self {
        errors: [0.0; CANDIDATE_COUNT],
        row_count: 0,
        best_index: 0,
    };

    pub fn get_k(&self) -> usize {
        usize::from(self.best_index) + 1
    }

    pub fn is_valid(&self) -> bool {
        self.get_k() <= CANDIDATE_COUNT
            && self.row_count <= ERROR_TIME_CONSTANT_ROWS
            && self.errors.iter().all(|e| e.is_finite() && *e >= 0.0)
    }

    /// Updates the running errors from one row's `residuals`. Ties select the smallest k.
    pub fn update_errors(&mut self, residuals: &[f32; CANDIDATE_COUNT]) {
        self.row_count = (self.row_count + 1).min(ERROR_TIME_CONSTANT_ROWS);
        let rate = 1.0 / f32::from(self.row_count);
        let best_error = self.errors[self.get_k() - 1];
        let max_error = if best_error > 0.0 {
            f32::MAX.select_min(ERROR_CLIP_FACTOR * best_error)
        } else {
            f32::MAX
        };
        // The error common to all candidates carries no information about k, and may be very large.
        let common_error = f32::from_bits(find_min_magnitude_bits(residuals));
        for (error, residual) in self.errors.iter_mut().zip(residuals) {
            *error += rate * (max_error.select_min(residual.abs() - common_error) - *error);
        }
        let min_error_bits = find_min_magnitude_bits(&self.errors);
        self.best_index = self
            .errors
            .iter()
            .position(|e| e.to_bits() == min_error_bits)
            .unwrap_or(0) as u8;
    }
}

/// Returns the bits of the minimum absolute value. Integer comparison lets the compiler vectorise.
fn find_min_magnitude_bits(values: &[f32; CANDIDATE_COUNT]) -> u32 {
    values
        .iter()
        .map(|value| value.abs().to_bits())
        .fold(f32::MAX.to_bits(), u32::min)
}
