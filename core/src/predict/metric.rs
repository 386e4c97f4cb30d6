//! The learned distance d² = Σ exp(θⱼ) Δzⱼ² between standardised rows.

use super::lanes::{compute_mean_rate, trimmed_array};
use crate::math::{exp, sqrt};
use serde::{Deserialize, Serialize};

/// The length of a typical step in θ.
const LEARNING_RATE: f32 = 0.15;
/// The extra length of the first steps, and the number of steps after which it has halved.
const INITIAL_RATE: f32 = 0.3;
const INITIAL_STEP_COUNT: f32 = 200.0;
/// The lower limit of θ, so that a feature can become relevant again.
const MIN_LOG_WEIGHT: f32 = -14.0;
const MIN_MEAN_RATE: f32 = 0.01;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Metric<const C: usize> {
    /// θ, with a maximum of 0.
    #[serde(with = "trimmed_array")]
    log_weights: [f32; C],
    mean_squared_gradient: f32,
    step_count: u32,
}

impl<const C: usize> Metric<C> {
    pub const UNIFORM: Self = Self {
        log_weights: [0.0; C],
        mean_squared_gradient: 0.0,
        step_count: 0,
    };

    /// Returns exp(θⱼ / 2), the factor on a standardised difference.
    #[inline(always)]
    pub fn compute_factors(&self) -> [f32; C] {
        let mut factors = self.log_weights;
        for factor in &mut factors {
            *factor = exp(0.5 * *factor);
        }
        factors
    }

    /// Takes a normalised step that moves the neighbours' mean towards the label. `gradient` is the
    /// derivative of that mean by θ, and `residual` is the label minus the mean.
    #[inline(always)]
    pub fn update_weights(&mut self, gradient: &[f32], residual: f32) {
        let squared_norm: f32 = gradient.iter().map(|g| g * g).sum();
        if residual == 0.0 || !squared_norm.is_normal() {
            return;
        }
        self.step_count = self.step_count.saturating_add(1);
        let rate = compute_mean_rate(self.step_count, MIN_MEAN_RATE);
        self.mean_squared_gradient += rate * (squared_norm - self.mean_squared_gradient);
        let learning_rate =
            LEARNING_RATE + INITIAL_RATE / (1.0 + self.step_count as f32 / INITIAL_STEP_COUNT);
        let step = (learning_rate / sqrt(self.mean_squared_gradient)).copysign(residual);
        let mut maximum = f32::MIN;
        for (log_weight, g) in self.log_weights.iter_mut().zip(gradient) {
            *log_weight += step * g;
            maximum = maximum.max(*log_weight);
        }
        for log_weight in &mut self.log_weights[..gradient.len()] {
            *log_weight = (*log_weight - maximum).max(MIN_LOG_WEIGHT);
        }
    }
}
