//! The blend of experts by their recent absolute errors.

use serde::{Deserialize, Serialize};

/// The neighbours' mean, their ridge fit, the last value, and the two linear models.
pub(super) const EXPERT_COUNT: usize = 5;
/// A value for each expert.
pub(super) type ExpertValues = [f32; EXPERT_COUNT];

/// The share of a loss that is forgotten with each label.
const FORGETTING_RATE: f32 = 0.05;

/// An expert with the discounted loss L has the weight (min L / L)⁸.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Ensemble {
    losses: ExpertValues,
}

impl Ensemble {
    pub const UNIFORM: Self = Self {
        losses: [f32::MIN_POSITIVE; EXPERT_COUNT],
    };

    #[inline(always)]
    pub fn blend_predictions(&self, predictions: &ExpertValues) -> f32 {
        let min_loss = self.losses.into_iter().fold(f32::MAX, f32::min);
        let (mut sum, mut total_weight) = (0.0, 0.0);
        for (loss, prediction) in self.losses.iter().zip(predictions) {
            let square = (min_loss / loss) * (min_loss / loss);
            let weight = (square * square) * (square * square);
            sum += weight * prediction;
            total_weight += weight;
        }
        sum / total_weight
    }

    /// The errors of forecasts overlap for `horizon` rows, so they are forgotten that much slower.
    #[inline(always)]
    pub fn update_losses(&mut self, predictions: &ExpertValues, label: f32, horizon: u32) {
        let decay = 1.0 - FORGETTING_RATE / horizon as f32;
        for (loss, prediction) in self.losses.iter_mut().zip(predictions) {
            *loss = decay * *loss + (label - prediction).abs() + 1e-30;
        }
    }
}
