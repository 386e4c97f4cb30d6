//! The values that one statistic has taken, as a few intervals.
//!
//! An outlier gets an interval of its own, so it does not hide a later, smaller one.

use super::histogram::remove_at;
use crate::Real;
use serde::{Deserialize, Serialize};

const INTERVAL_COUNT: usize = 3;
/// After the baseline, intervals are not merged across a gap of more than this many baseline ranges.
const MAX_GAP_RANGES: f32 = 16.0;
/// Intervals are merged if their gap is less than this fraction of their span.
const MIN_GAP_FRACTION: f32 = 0.2;

/// The lower and the upper bound, inclusive.
pub(super) type Interval<X> = [X; 2];

/// Returns the distance from `x` to `interval`; negative inside it.
#[inline(always)]
fn compute_distance<X: Real>([low, high]: Interval<X>, x: X) -> X {
    (low - x).select_max(x - high)
}

/// Returns the point of `interval` that is nearest to `x`; its lower bound for NaN.
#[inline(always)]
pub(super) fn clamp_to<X: Real>([low, high]: Interval<X>, x: X) -> X {
    low.select_max(x).select_min(high)
}

/// Disjoint and ascending. Unused intervals are at infinity.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct IntervalSet<X>([Interval<X>; INTERVAL_COUNT]);

impl<X: Real> IntervalSet<X> {
    const EMPTY: Self = Self([[X::INFINITY; 2]; _]);

    #[inline(never)]
    fn find_nearest(&self, x: X) -> Interval<X> {
        let select_nearer = |best, &other| {
            if compute_distance(other, x) < compute_distance(best, x) {
                other
            } else {
                best
            }
        };
        self.0[1..].iter().fold(self.0[0], select_nearer)
    }

    /// Adds `x`, and closes the smallest gap if the set was full. Does nothing if that gap exceeds `max_gap`.
    fn insert(&mut self, x: X, max_gap: X) {
        if compute_distance(self.find_nearest(x), x) <= X::ZERO {
            return;
        }
        let mut all = [[x; 2]; INTERVAL_COUNT + 1];
        for (index, interval) in self.0.into_iter().enumerate() {
            all[index + usize::from(x < interval[0])] = interval;
        }
        let mut merged_index = INTERVAL_COUNT;
        if all[INTERVAL_COUNT][0].is_finite() {
            let compute_gap = |index: usize| all[index + 1][0] - all[index][1];
            merged_index = (1..INTERVAL_COUNT).fold(0, |best, index| {
                if compute_gap(index) < compute_gap(best) {
                    index
                } else {
                    best
                }
            });
            if compute_gap(merged_index) > max_gap {
                return;
            }
            all[merged_index + 1][0] = all[merged_index][0];
        }
        self.0 = core::array::from_fn(|index| all[index + usize::from(index >= merged_index)]);
    }

    /// Merges two adjacent intervals if the gap between them is a small part of their span.
    fn close_narrow_gap(&mut self) {
        let is_narrow = |pair: &[Interval<X>]| {
            pair[1][0] - pair[0][1] < (pair[1][1] - pair[0][0]) * X::from(MIN_GAP_FRACTION)
        };
        if let Some(index) = self.0.windows(2).position(is_narrow) {
            self.0[index + 1][0] = self.0[index][0];
            remove_at(&mut self.0, index, [X::INFINITY; 2]);
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Envelope<X> {
    /// The values before the current block. A ramp is thus compared with its start.
    committed: IntervalSet<X>,
    /// Those and the values of the current block.
    pending: IntervalSet<X>,
    /// A committed interval near the latest value, for the fast path.
    cached: Interval<X>,
    /// The range of the baseline.
    baseline: Interval<X>,
    /// Whether `pending` may differ from `committed`.
    has_new_values: bool,
}

impl<X: Real> Envelope<X> {
    pub(super) const EMPTY: Self = Self {
        committed: IntervalSet::EMPTY,
        pending: IntervalSet::EMPTY,
        cached: [X::INFINITY; 2],
        baseline: [X::NEG_INFINITY, X::INFINITY],
        has_new_values: false,
    };

    /// Whether `x` is in the cached interval. False for NaN.
    #[inline(always)]
    pub(super) fn is_cached(&self, x: X) -> bool {
        self.cached[0] <= x && x <= self.cached[1]
    }

    pub(super) fn find_nearest(&self, x: X) -> Interval<X> {
        self.committed.find_nearest(x)
    }

    /// Returns the gap above the interval that is nearest to `x`, if it is wider than that interval.
    pub(super) fn find_gap_above(&self, x: X) -> Option<Interval<X>> {
        let [low, high] = self.find_nearest(x);
        let [next_low, _] = self.committed.0.into_iter().find(|next| next[0] > high)?;
        (next_low.is_finite() && next_low - high > high - low).then_some([high, next_low])
    }

    /// Returns the span of the intervals that start or end within `bounds`.
    pub(super) fn compute_span_within(&self, bounds: Interval<X>) -> X {
        let inside = self
            .committed
            .0
            .into_iter()
            .filter(|interval| interval[0] <= bounds[1] && interval[1] >= bounds[0]);
        inside
            .reduce(|first, last| [first[0], last[1]])
            .map_or(X::ZERO, |[low, high]| high - low)
    }

    pub(super) fn get_baseline(&self) -> Interval<X> {
        self.baseline
    }

    /// Adds `x`, and returns whether it is outside the committed intervals.
    #[inline(never)]
    pub(super) fn insert(&mut self, x: X) -> bool {
        self.cached = self.find_nearest(x);
        let is_new = !self.is_cached(x);
        if is_new {
            self.has_new_values = true;
            let [low, high] = self.baseline;
            self.pending
                .insert(x, X::from(MAX_GAP_RANGES) * (high - low));
        }
        is_new
    }

    /// Commits the block, after moving each bound outside the baseline towards it by the fraction `decay`.
    #[inline(always)]
    pub(super) fn commit_block(&mut self, decay: f32, latest: X) {
        if core::mem::take(&mut self.has_new_values) || decay > 0.0 {
            self.commit_pending(decay, latest);
        }
    }

    #[inline(never)]
    fn commit_pending(&mut self, decay: f32, latest: X) {
        for bound in self.pending.0.as_flattened_mut() {
            let excess = *bound - clamp_to(self.baseline, *bound);
            if excess.is_finite() {
                *bound = *bound - excess * X::from(decay);
            }
        }
        self.pending.close_narrow_gap();
        self.committed = self.pending;
        self.cached = self.find_nearest(latest);
    }

    /// Ends the baseline, and adds `offset` to its values.
    #[inline(never)]
    pub(super) fn finish_baseline(&mut self, offset: X) {
        let mut maximum = X::NEG_INFINITY;
        for bound in self
            .pending
            .0
            .as_flattened_mut()
            .iter_mut()
            .filter(|bound| bound.is_finite())
        {
            *bound = *bound + offset;
            maximum = *bound;
        }
        (self.committed, self.cached) = (self.pending, self.pending.0[0]);
        self.baseline = [self.cached[0], maximum];
    }
}
