//! The separation of isolated outlying labels from level shifts.

use crate::Real;
use serde::{Deserialize, Serialize};

/// A label is an outlier if it is more than this many ranges outside the accepted labels' range.
const OUTLIER_RANGES: f32 = 3.0;
/// This many consecutive outliers are a level shift.
const LEVEL_SHIFT_LABELS: u8 = 4;
/// The rate at which the range contracts, so that an old extreme is forgotten.
const CONTRACTION_RATE: f32 = 1e-4;
/// A residual of this many times the accepted labels' magnitude comes from a corrupt value.
const MAX_RELATIVE_RESIDUAL: f32 = 1e4;

/// How a label is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LabelClass {
    /// It trains the model.
    Inlier,
    /// It follows another outlier, so it serves as the last value but trains nothing.
    RepeatedOutlier,
    /// It does neither.
    IsolatedOutlier,
}

/// The range of the accepted labels.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct OutlierGate<X> {
    low: X,
    high: X,
    consecutive_outliers: u8,
}

impl<X: Real> OutlierGate<X> {
    pub fn new(median: X, bulk_range: f32) -> Self {
        Self {
            low: median - X::from(bulk_range),
            high: median + X::from(bulk_range),
            consecutive_outliers: 0,
        }
    }

    /// Returns the limits beyond which a label is an outlier.
    #[inline(always)]
    pub fn compute_limits(&self) -> [X; 2] {
        let margin = (self.high - self.low) * X::from(OUTLIER_RANGES);
        [self.low - margin, self.high + margin]
    }

    #[inline(always)]
    pub fn is_inlier(&self, label: X) -> bool {
        let [low, high] = self.compute_limits();
        low <= label && label <= high
    }

    /// Returns whether `residual` is so large that it would make every later mean error useless.
    #[inline(always)]
    pub fn is_corrupt_residual(&self, residual: f32) -> bool {
        let magnitude = self.low.abs().select_max(self.high.abs()).to_f32();
        magnitude > 0.0 && residual.abs() > MAX_RELATIVE_RESIDUAL * magnitude
    }

    /// Classifies `label`, and widens the range for an inlier. An outlier that `was_predictable`
    /// from its neighbours is an inlier.
    #[inline(always)]
    pub fn classify_label(&mut self, label: X, was_predictable: bool) -> LabelClass {
        self.consecutive_outliers = self.consecutive_outliers.saturating_add(1);
        if !(self.is_inlier(label) || was_predictable) {
            match self.consecutive_outliers {
                1 => return LabelClass::IsolatedOutlier,
                ..LEVEL_SHIFT_LABELS => return LabelClass::RepeatedOutlier,
                _ => {}
            }
        }
        let contract = |limit: X| limit + (label - limit) * X::from(CONTRACTION_RATE);
        *self = Self {
            low: contract(self.low).select_min(label),
            high: contract(self.high).select_max(label),
            consecutive_outliers: 0,
        };
        LabelClass::Inlier
    }
}
