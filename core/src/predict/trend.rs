//! The two linear experts: one on the changes since the last label, and one on the levels.

use super::lanes::{compute_mean_rate, saturate, trimmed_array};
use super::linear::{FORGETTING_FACTOR, LinearModel};
use super::window::{ColumnScale, MAX_OFFSET};
use crate::Real;
use heapless::Vec;
use serde::{Deserialize, Serialize};

/// Inputs saturate at this many standard deviations.
const MAX_INPUT: f32 = 100.0;

/// What is known of one input: a feature, or the last label.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct InputHistory<X> {
    mean: X,
    /// Its value at the latest label that had it.
    previous: X,
}

/// The inputs of both models for one row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct TrendInputs<const C: usize> {
    #[serde(with = "trimmed_array")]
    changes: [f32; C],
    #[serde(with = "trimmed_array")]
    levels: [f32; C],
}

impl<const C: usize> TrendInputs<C> {
    pub const ZERO: Self = Self {
        changes: [0.0; C],
        levels: [0.0; C],
    };
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "X: Real")]
pub(super) struct TrendExperts<X, const C: usize> {
    /// The features, then the last label. Empty until the first update.
    inputs: Vec<InputHistory<X>, C>,
    /// Predicts the step in the label from the features' changes and the previous step.
    change_model: LinearModel<C>,
    /// Predicts the centred label from the centred features and last label.
    level_model: LinearModel<C>,
    /// The previous step in the label, per row.
    last_slope: f32,
    update_count: u32,
}

impl<X: Real, const C: usize> TrendExperts<X, C> {
    pub const EMPTY: Self = Self {
        inputs: Vec::new(),
        change_model: LinearModel::EMPTY,
        level_model: LinearModel::EMPTY,
        last_slope: 0.0,
        update_count: 0,
    };

    /// Returns both predictions of the step from the last label, which is `label_age` rows old and
    /// ends `row`. It writes the models' inputs to `inputs`.
    #[inline(always)]
    pub fn predict_steps(
        &self,
        row: &[X],
        scales: &[ColumnScale<X>],
        label_age: u32,
        inputs: &mut TrendInputs<C>,
    ) -> [f32; 2] {
        for (j, ((&value, history), scale)) in row.iter().zip(&self.inputs).zip(scales).enumerate()
        {
            let limit = if scale.is_categorical {
                0.0
            } else {
                MAX_INPUT * scale.deviation
            };
            inputs.changes[j] = saturate((value - history.previous).to_f32(), limit);
            inputs.levels[j] = saturate((value - history.mean).to_f32(), limit);
        }
        let last = row.len() - 1;
        inputs.changes[last] = self.last_slope * label_age as f32;
        [
            self.change_model.predict_target(&inputs.changes[..=last]),
            self.level_model.predict_target(&inputs.levels[..=last]) - inputs.levels[last],
        ]
        .map(|step| saturate(step, MAX_OFFSET))
    }

    /// Learns the `step` in the label of `row`, for which `inputs` were computed.
    #[inline(always)]
    pub fn learn_step(
        &mut self,
        row: &[X],
        scales: &[ColumnScale<X>],
        label_age: u32,
        inputs: &TrendInputs<C>,
        step: f32,
    ) {
        if self.inputs.is_empty() {
            // The origins are medians, so an early outlier does not bias the means.
            self.inputs
                .extend(scales[..row.len()].iter().map(|scale| InputHistory {
                    mean: scale.origin,
                    previous: X::from(f32::NAN),
                }));
        } else {
            self.change_model
                .learn_row(&inputs.changes, row.len(), step);
            self.level_model.learn_row(
                &inputs.levels,
                row.len(),
                step + inputs.levels[row.len() - 1],
            );
        }
        self.last_slope = step / label_age as f32;
        self.update_count = self.update_count.saturating_add(1);
        let rate = compute_mean_rate(self.update_count, 1.0 - FORGETTING_FACTOR);
        for ((history, &value), scale) in self.inputs.iter_mut().zip(row).zip(scales) {
            if value.is_finite() {
                let offset = saturate((value - history.mean).to_f32(), MAX_INPUT * scale.deviation);
                (history.mean, history.previous) = (history.mean + X::from(rate * offset), value);
            }
        }
    }
}
