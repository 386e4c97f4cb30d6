//! Standardisation: each feature's weight in the distance is its inverse variance in the window.

use super::settings::MAX_FEATURES;
use super::store::Store;
use crate::Real;
use heapless::Vec;
use serde::{Deserialize, Serialize};

/// Approximate number of rows sampled to estimate a feature's trimmed range.
const SUBSAMPLE_ROWS: usize = 64;
/// The trimmed range spans the values of this rank from each end.
const TRIM_RANK: usize = 4;
/// A value this many trimmed ranges outside the trimmed range is an outlier (over 30σ for Gaussian data).
const OUTLIER_RANGE_FACTOR: f32 = 10.0;
/// Weights are recomputed this many times per window turnover.
const UPDATES_PER_WINDOW: usize = 4;
/// An outlier advances the next recomputation by this many rows.
const OUTLIER_ROW_INCREMENT: u32 = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Scales<X> {
    pub weights: Vec<X, MAX_FEATURES>,
    /// For each feature, the range of values that are not outliers.
    inlier_ranges: Vec<(X, X), MAX_FEATURES>,
    rows_until_update: u32,
}

impl Scales<f32> {
    /// Like [`Scales::new`], for a constant.
    pub const fn new_fixed<const D: usize>() -> Self {
        Self {
            weights: Vec::from_array([1.0; D]),
            inlier_ranges: Vec::from_array([(0.0, 0.0); D]),
            rows_until_update: 0,
        }
    }
}

impl<X: Real> Scales<X> {
    /// Creates unit weights. `feature_count` is at most [`MAX_FEATURES`].
    pub fn new(feature_count: usize) -> Self {
        Self {
            weights: (0..feature_count).map(|_| X::from(1.0)).collect(),
            inlier_ranges: (0..feature_count).map(|_| (X::ZERO, X::ZERO)).collect(),
            rows_until_update: 0,
        }
    }

    pub fn is_valid(&self) -> bool {
        self.inlier_ranges.len() == self.weights.len()
            && self.weights.iter().all(|&w| w.is_finite() && w >= X::ZERO)
    }

    /// Records the row just pushed to `store`, and recomputes the weights if due.
    #[inline]
    pub fn record_insertion(&mut self, features: &[X], store: &impl Store<X = X>) {
        let mut step = 1;
        for ((&x, &(low, high)), &weight) in
            features.iter().zip(&self.inlier_ranges).zip(&self.weights)
        {
            if x < low || x > high {
                // A previously constant feature has weight 0, so recompute immediately.
                step = step.max(if weight == X::ZERO && low == high {
                    u32::MAX
                } else {
                    OUTLIER_ROW_INCREMENT
                });
            }
        }
        self.rows_until_update = self.rows_until_update.saturating_sub(step);
        self.recompute_if_due(store);
    }

    /// Records that `row_count` rows expired, because the remaining rows may have another variance.
    pub fn record_expiry(&mut self, row_count: usize, store: &impl Store<X = X>) {
        self.rows_until_update = self.rows_until_update.saturating_sub(row_count as u32);
        self.recompute_if_due(store);
    }

    #[inline]
    fn recompute_if_due(&mut self, store: &impl Store<X = X>) {
        if self.rows_until_update == 0 {
            self.recompute_weights(store);
        }
    }

    pub fn recompute_weights(&mut self, store: &impl Store<X = X>) {
        let row_count = store.get_row_count();
        if row_count == 0 {
            return;
        }
        self.rows_until_update = (row_count / UPDATES_PER_WINDOW) as u32;
        for (j, (weight, inlier_ranges)) in self
            .weights
            .iter_mut()
            .zip(&mut self.inlier_ranges)
            .enumerate()
        {
            (*weight, *inlier_ranges) =
                compute_feature_weight(row_count, |age| store.get_feature(age, j));
        }
    }
}

/// Returns the inverse variance of the inliers (0 if they are constant) and the inlier range.
fn compute_feature_weight<X: Real>(row_count: usize, value: impl Fn(usize) -> X) -> (X, (X, X)) {
    let (low, high) = compute_trimmed_range(row_count, &value);
    let outlier_margin = if low < high {
        (high - low) * X::from(OUTLIER_RANGE_FACTOR)
    } else {
        X::INFINITY
    };
    let (floor, ceiling) = (low - outlier_margin, high + outlier_margin);
    let (mut inlier_count, mut sum, mut squared_sum) = (0_u32, X::ZERO, X::ZERO);
    for x in (0..row_count)
        .map(value)
        .filter(|&x| floor <= x && x <= ceiling)
    {
        inlier_count += 1;
        sum = sum + (x - low);
        squared_sum = squared_sum + (x - low) * (x - low);
    }
    let inlier_count = X::from(inlier_count as f32);
    let weight = inlier_count / (squared_sum - sum * sum / inlier_count);
    if squared_sum == X::ZERO {
        (X::ZERO, (low, low))
    } else if weight.is_finite() && weight > X::ZERO {
        (weight, (floor, ceiling))
    } else {
        (X::ZERO, (floor, ceiling))
    }
}

/// Returns the range of a subsample of the values, excluding up to `TRIM_RANK - 1` at each end.
fn compute_trimmed_range<X: Real>(row_count: usize, value: impl Fn(usize) -> X) -> (X, X) {
    let (mut lowest, mut highest) = ([X::INFINITY; TRIM_RANK], [-X::INFINITY; TRIM_RANK]);
    // An odd stride does not alias with a signal of even period.
    for x in (0..row_count)
        .step_by((row_count / SUBSAMPLE_ROWS) | 1)
        .map(value)
    {
        let (mut low, mut high) = (x, x);
        for (lowest, highest) in lowest.iter_mut().zip(&mut highest) {
            (*lowest, low) = (lowest.select_min(low), lowest.select_max(low));
            (*highest, high) = (highest.select_max(high), highest.select_min(high));
        }
    }
    let rank = (row_count / 5).min(TRIM_RANK - 1);
    (lowest[rank], highest[rank])
}
