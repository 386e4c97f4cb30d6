//! Adaptive conformal calibration of a 95% prediction interval.

use super::lanes::compute_mean_rate;
use crate::math::{exp, sqrt};
use serde::{Deserialize, Serialize};

const MISS_RATE: f32 = 0.05;
/// The step in the logarithm of the multiplier.
const LEARNING_RATE: f32 = 0.1;
const ERROR_MEAN_RATE: f32 = 0.1;
const MULTIPLIER_RANGE: (f32, f32) = (0.01, 1000.0);

/// The half-width q (r + s) / 2, where r is the recent absolute error and s is the deviation of the
/// neighbours' labels. q grows after a miss and shrinks otherwise, so that the long-run coverage
/// is 95% whatever the distribution of the errors.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct IntervalCalibrator {
    multiplier: f32,
    mean_error: f32,
    row_count: u32,
}

impl Default for IntervalCalibrator {
    fn default() -> Self {
        Self::new()
    }
}

impl IntervalCalibrator {
    /// Returns a calibrator that has seen no error.
    pub const fn new() -> Self {
        Self {
            multiplier: 3.0,
            mean_error: 0.0,
            row_count: 0,
        }
    }

    /// Returns the half-width for neighbours of this `deviation`, or `None` before the first error.
    #[inline(always)]
    pub fn compute_half_width(&self, deviation: f32) -> Option<f32> {
        (self.row_count > 0).then_some(self.multiplier * 0.5 * (self.mean_error + deviation))
    }

    /// Records the `residual` of a prediction that was given `half_width`, `horizon` rows earlier.
    #[inline(always)]
    pub fn record_residual(&mut self, residual: f32, half_width: Option<f32>, horizon: u32) {
        // Overlapping forecasts miss together, so each carries less information.
        let share = 1.0 / sqrt(horizon as f32);
        let mut error = residual.abs().min(1e30);
        // An exact prediction is inside any interval, so a constant stream must not shrink them.
        if let Some(half_width) = half_width.filter(|_| error > 0.0) {
            let miss = f32::from(error > half_width);
            let multiplier = self.multiplier * exp(share * LEARNING_RATE * (miss - MISS_RATE));
            self.multiplier = multiplier.clamp(MULTIPLIER_RANGE.0, MULTIPLIER_RANGE.1);
            if half_width > 0.0 {
                error = error.min(100.0 * half_width);
            }
        }
        self.row_count = self.row_count.saturating_add(1);
        let rate = compute_mean_rate(self.row_count, share * ERROR_MEAN_RATE);
        self.mean_error += rate * (error - self.mean_error);
    }
}
