//! Compaction: frees slots by merging pairs of low-weight cells into wider ones.
//!
//! A sweep visits the cells in order, and merges each pair whose cost is within a limit. The limit
//! rises after a sweep that merges too little, and falls after one that merges more than needed.
//! A host runs whole sweeps when its table is full. A device runs one bounded step per insert.

use super::device_storage::compute_idle_capacity;
use super::merging::MergePlan;
use super::storage::Storage;
use super::{Cell, DyadicInterval, Sketch, Sums};
use crate::Real;

/// The factor by which the merge limit changes after a sweep.
const LIMIT_STEP: f32 = 1.2;

/// Above this merge limit, in total weights, no pair of cells has a common interval.
const MAX_MERGE_FRACTION: f32 = 1e3;

/// The number of pairs that an incremental step may reject by their weight.
const MAX_PAIRS_PER_STEP: usize = 5;

/// This many new points in succession, each within `MAX_TREND_STEP` cells of the last, are a trend.
/// Its samples are all near an extreme, and too many to keep exact.
const MIN_TREND_LENGTH: u8 = 4;
const MAX_TREND_STEP: usize = 16;

/// Cells of at most this width, relative to their position, bound the relative error of quantiles.
const MAX_NARROW_WIDTH: f32 = 1.0 / 256.0;

/// The progress of compaction.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sweep {
    /// The index of the first cell of the next pair.
    cursor: u16,
    merge_count: u16,
    /// On a host, the index of the last new point. On a device, that of a wide cell which takes
    /// samples until a slot is free, or `u16::MAX`.
    pub(super) miss_index: u16,
    /// The merge at `cursor` that a device's next step applies. Any change of cells cancels it.
    pub(super) plan: Option<MergePlan>,
    /// The free slots that a host leaves unused, so that estimators read fewer cells.
    unused_slot_count: u16,
    /// How many of a host's new points in succession were near the one before.
    trend_length: u8,
}

impl Sweep {
    /// Records the index of a sample that no cell accepted.
    #[inline]
    pub(super) fn record_point(&mut self, index: usize) {
        let is_nearby = index.abs_diff(self.miss_index.into()) <= MAX_TREND_STEP;
        self.trend_length = if is_nearby {
            self.trend_length.saturating_add(1)
        } else {
            0
        };
        self.miss_index = index as u16;
    }

    pub(super) const EMPTY: Self = Self {
        cursor: 0,
        merge_count: 0,
        miss_index: u16::MAX,
        plan: None,
        unused_slot_count: 0,
        trend_length: 0,
    };
}

impl<X: Real, const N: usize, T: Sums> Sketch<X, N, T> {
    /// The cell count at which a compaction ends.
    const COMPACTED_COUNT: usize = if Self::IS_INCREMENTAL {
        compute_idle_capacity(N)
    } else {
        N - N / 8
    };

    /// Runs one step of a device's compaction, if one is in progress.
    #[inline(always)]
    pub(super) fn continue_compaction(&mut self) {
        if Self::IS_INCREMENTAL && self.storage.cell_count() > Self::COMPACTED_COUNT {
            self.run_compaction_step();
        }
    }

    /// Compacts a host's table if it has no usable slot.
    #[inline(always)]
    pub(super) fn compact_if_full(&mut self) {
        if !Self::IS_INCREMENTAL
            && self.storage.cell_count() + usize::from(self.sweep.unused_slot_count) >= N
        {
            self.compact_table();
        }
    }

    /// Leaves a usable slot, in unbounded time.
    #[inline]
    pub(super) fn finish_compaction(&mut self) {
        self.compact_if_full();
        self.sweep.plan = None;
        while Self::IS_INCREMENTAL && self.storage.cell_count() > Self::COMPACTED_COUNT {
            self.run_compaction_step();
        }
    }

    /// Plans one merge, or applies one. Cells near the ends have lower limits, for accurate extreme quantiles.
    #[inline(never)]
    fn run_compaction_step(&mut self) {
        let (count, first) = (self.storage.cell_count(), usize::from(self.sweep.cursor));
        if let Some(plan) = self.sweep.plan.take() {
            (self.sweep.merge_count, self.sweep.miss_index) =
                (self.sweep.merge_count + 1, u16::MAX);
            return self.apply_merge(first, plan);
        } else if first + 1 >= count || self.state.merge_fraction == 0.0 {
            return self.finish_sweep();
        }
        let mut weight = self.storage.get_weight(first);
        for index in first..(first + MAX_PAIRS_PER_STEP).min(count - 1) {
            let next_weight = self.storage.get_weight(index + 1);
            self.sweep.cursor += 1;
            if weight + next_weight <= self.state.merge_limit {
                let limit = self.compute_end_limit(index.min(count - 2 - index));
                self.sweep.plan = self.plan_merge(index, limit);
                self.sweep.cursor -= u16::from(self.sweep.plan.is_some());
                return;
            }
            weight = next_weight;
        }
    }

    #[inline(never)]
    fn compact_table(&mut self) {
        let is_exact = self.state.merge_fraction == 0.0
            && (0..self.storage.cell_count()).all(|index| self.storage.get_span(index).is_point());
        self.state.merge_fraction = self.state.merge_fraction.max(Self::TUNING.min_fraction);
        self.state.refresh_limits(&Self::TUNING);
        if is_exact {
            self.tile_points();
        }
        let mut is_done = is_exact && self.storage.cell_count() <= Self::COMPACTED_COUNT;
        while !is_done {
            self.sweep_table();
            self.finish_sweep();
            is_done = self.storage.cell_count() <= Self::COMPACTED_COUNT;
        }
        self.sweep.unused_slot_count =
            Self::COMPACTED_COUNT.saturating_sub(self.storage.cell_count() + N / 8) as u16;
    }

    pub(super) fn sum_cell_weights(&self) -> f64 {
        (0..self.storage.cell_count())
            .map(|index| f64::from(self.storage.get_weight(index)))
            .sum()
    }

    fn sweep_table(&mut self) {
        let get_weight = |sketch: &Self, index| f64::from(sketch.storage.get_weight(index));
        let total_weight = self.sum_cell_weights();
        let (mut index, mut weight_below) = (0, 0.0);
        while index + 1 < self.storage.cell_count() {
            let (count, weight) = (self.storage.cell_count(), get_weight(self, index));
            let pair_weight = weight + get_weight(self, index + 1);
            let plan = (pair_weight as f32 <= self.state.merge_limit).then(|| {
                let tail_weights = [weight_below, total_weight - weight_below - pair_weight];
                let limit = self.compute_tail_limit(
                    index,
                    [index, count - 2 - index],
                    tail_weights.map(|weight| weight as f32),
                );
                (pair_weight as f32 <= limit).then(|| self.plan_merge(index, limit))?
            });
            let Some(plan) = plan.flatten() else {
                (index, weight_below) = (index + 1, weight_below + weight);
                continue;
            };
            self.apply_merge(index, plan);
            self.sweep.merge_count += 1;
            // Steps back, so that the result can merge with either neighbour.
            (index, weight_below) = (
                index + 2 + self.storage.cell_count() - count,
                weight_below + pair_weight,
            );
            for _ in 0..index.min(2) {
                index -= 1;
                weight_below -= get_weight(self, index);
            }
        }
    }

    /// Adapts the merge limit to the result of the sweep, and starts the next one.
    fn finish_sweep(&mut self) {
        let needed_count = if Self::IS_INCREMENTAL { 1 } else { N / 16 };
        let (merge_count, count) = (
            usize::from(self.sweep.merge_count),
            self.storage.cell_count(),
        );
        let fraction = &mut self.state.merge_fraction;
        if merge_count < needed_count && count > Self::COMPACTED_COUNT {
            *fraction *= LIMIT_STEP;
        } else if count <= Self::COMPACTED_COUNT - needed_count || merge_count >= 2 * needed_count {
            *fraction *= 1.0 / LIMIT_STEP;
        }
        *fraction = fraction.select_max(Self::TUNING.min_fraction);
        if *fraction > MAX_MERGE_FRACTION {
            // Only cells near the limits of the type remain. The lowest counts as the next one's start.
            *fraction = MAX_MERGE_FRACTION;
            let span = DyadicInterval {
                level: DyadicInterval::<X>::POINT_LEVEL,
                ..self.storage.get_span(1)
            };
            self.storage.add_nested(
                1,
                &Cell {
                    span,
                    sums: self.storage.get_sums(0),
                },
            );
            self.storage.remove_cell(0);
        }
        (self.sweep.cursor, self.sweep.merge_count) = (0, 0);
        self.state.refresh_limits(&Self::TUNING);
    }

    /// The limit for merging a new point into the cell at `index`, widened to `span`.
    #[inline(always)]
    pub(super) fn compute_widening_limit(&self, index: usize, span: DyadicInterval<X>) -> f32 {
        let outer_counts = [index, self.storage.cell_count() - 1 - index];
        let outer_count = outer_counts[0].min(outer_counts[1]);
        if Self::IS_INCREMENTAL {
            self.compute_end_limit(outer_count)
        } else if outer_count > N / 4
            || self.sweep.trend_length >= MIN_TREND_LENGTH && is_narrow(span.start, span.end())
        {
            self.state.merge_limit
        } else {
            self.compute_tail_limit(index, outer_counts, [0.0; 2])
        }
    }

    /// A device's merge limit for a cell with `outer_count` cells between it and the nearer end.
    #[inline]
    fn compute_end_limit(&self, outer_count: usize) -> f32 {
        let tail_count = N / 12 + 1;
        if outer_count + 1 >= tail_count {
            return self.state.merge_limit;
        }
        self.state.merge_limit * (outer_count + 1) as f32 * (1.0 / tail_count as f32)
    }

    /// A host's merge limit at `index`, given the cell counts and weights below and above.
    ///
    /// The outermost samples stay exact, and then cells grow in proportion to their rank. A tail has
    /// more of both while it needs them for a small relative error.
    #[inline(always)]
    pub(super) fn compute_tail_limit(
        &self,
        index: usize,
        tail_counts: [usize; 2],
        tail_weights: [f32; 2],
    ) -> f32 {
        let sample_weight = self.state.sample_weight;
        let [below, above] = [0, 1]
            .map(|side| tail_weights[side].select_max(tail_counts[side] as f32 * sample_weight));
        let is_outward = (self.storage.get_span(index).start > X::ZERO) == (above < below);
        let resolution = N as f32
            * if is_outward && !self.has_narrow_spacing(index) {
                1.0
            } else {
                0.25
            };
        let (exact_count, cells_per_doubling) = (resolution / 12.0, resolution / 128.0);
        let pressure = self.state.merge_fraction / Self::TUNING.min_fraction;
        let limit = (below.select_min(above) - exact_count * sample_weight)
            * (0.7 / cells_per_doubling)
            * pressure;
        limit.select_min(self.state.merge_limit)
    }

    /// Whether the cell at `index` and the next one are narrow together.
    #[inline(always)]
    fn has_narrow_spacing(&self, index: usize) -> bool {
        let low = self.storage.get_span(index).start;
        let high = self
            .storage
            .get_span((index + 1).min(self.storage.cell_count() - 1))
            .end();
        is_narrow(low, high)
    }
}

#[inline(always)]
fn is_narrow<X: Real>(low: X, high: X) -> bool {
    high - low <= low.abs() * X::from(MAX_NARROW_WIDTH)
}
