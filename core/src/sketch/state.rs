//! The totals of a sketch, and the weight limits that shape its cells.

use super::totals::WeightCounter;
use super::{InsertError, Totals};
use crate::Real;

/// Beyond this total weight its square overflows.
pub(super) const MAX_WEIGHT: f32 = 1e19;

/// The constants of a compaction strategy.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tuning {
    /// The minimum merge limit, as a fraction of the total weight.
    pub(super) min_fraction: f32,
    /// The minimum merge limit, in samples.
    pub(super) min_merge_samples: f32,
    /// A cell is saturated at this multiple of the merge limit.
    pub(super) saturation_factor: f32,
    /// The cost factor of a merge whose result has other cells inside it.
    pub(super) nesting_penalty: f32,
}

impl Tuning {
    pub(super) const fn new(is_incremental: bool, capacity: usize) -> Self {
        if is_incremental {
            Self {
                min_fraction: 1.0 / capacity as f32,
                min_merge_samples: 8.0,
                saturation_factor: 1.4,
                nesting_penalty: 3.0,
            }
        } else {
            // Smooth data fills about half of the table, and rarely saturates a cell.
            Self {
                min_fraction: 3.0 / capacity as f32,
                min_merge_samples: 6.0,
                saturation_factor: 2.5,
                nesting_penalty: 16.0,
            }
        }
    }
}

/// The moments of fewer samples do not show whether a cell's density is smooth.
const MIN_SATURATION_SAMPLES: f32 = 24.0;

#[derive(Clone, Copy, Debug)]
pub struct State<X: Real> {
    pub(super) counter: WeightCounter,
    pub(super) min: X,
    pub(super) max: X,
    /// The merge limit as a fraction of the total weight; 0 before the first compaction.
    pub(super) merge_fraction: f32,
    /// The maximum cost of a merge, which is at least the weight of its result.
    pub(super) merge_limit: f32,
    /// The weight at which an interval stops accepting samples.
    pub(super) saturation_weight: f32,
    /// The mean weight of a sample.
    pub(super) sample_weight: f32,
}

impl<X: Real> State<X> {
    pub(super) const EMPTY: Self = Self {
        counter: WeightCounter::EMPTY,
        min: X::INFINITY,
        max: X::NEG_INFINITY,
        merge_fraction: 0.0,
        merge_limit: 0.0,
        saturation_weight: 0.0,
        sample_weight: 0.0,
    };

    #[inline(always)]
    pub(super) fn update_extremes(&mut self, min: X, max: X) {
        self.min = self.min.select_min(min.normalize_zero());
        self.max = self.max.select_max(max.normalize_zero());
    }

    /// Counts the samples of `other`, with their weights times `factor`.
    pub(super) fn add_totals(&mut self, other: &Totals<X>, factor: f32) -> Result<(), InsertError> {
        self.counter.add(other, factor, MAX_WEIGHT)?;
        self.update_extremes(other.min, other.max);
        Ok(())
    }

    /// Recomputes the limits from the total weight, and returns that weight.
    pub(super) fn refresh_limits(&mut self, tuning: &Tuning) -> f32 {
        let total_weight;
        (total_weight, self.sample_weight) = self.counter.compute_total_and_mean();
        let limit = self.merge_fraction.select_max(tuning.min_fraction) * total_weight;
        self.saturation_weight = (tuning.saturation_factor * limit)
            .select_max(MIN_SATURATION_SAMPLES * self.sample_weight);
        if self.merge_fraction > 0.0 {
            self.merge_limit = limit.select_max(tuning.min_merge_samples * self.sample_weight);
        }
        total_weight
    }
}
