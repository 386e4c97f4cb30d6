//! Insertion of what no cell accepts: by splitting a saturated cell, widening a neighbour, or
//! adding a cell.

use super::storage::Storage;
use super::{Cell, DyadicInterval, Sketch, Sums};
use crate::{Real, simd};

/// This many samples update the extremes together, by vector instructions.
const BLOCK_LENGTH: usize = 256;

/// A host does not split a cell in which a point mass may have a third of the weight.
const MAX_SPLIT_ROUGHNESS: f32 = 0.1;

impl<X: Real, const N: usize, T: Sums> Sketch<X, N, T> {
    /// Inserts a valid sample that is within the extremes.
    #[inline(always)]
    pub(super) fn insert_valid_sample(&mut self, x: X, extra: T::Extra) {
        let x = x.normalize_zero();
        self.state.counter.unweighted_count += 1;
        match self.storage.try_add_sample(x, extra, &mut self.state) {
            Ok(()) => self.continue_compaction(),
            // The last slot is for a sample that has no neighbour of its sign.
            Err(index) if Self::IS_INCREMENTAL && self.storage.cell_count() >= N - 1 => {
                self.insert_without_slot(index, x, extra)
            }
            Err(index) => self.insert_point(index, x, extra, 1.0),
        }
    }

    /// Has the effect of [`Sketch::insert_with`] on each sample.
    #[inline(always)]
    pub(super) fn insert_blocks(&mut self, xs: &[X], extra: impl Fn(usize) -> T::Extra + Copy) {
        simd::dispatch_closure(
            #[inline(always)]
            || {
                let mut first = 0;
                while first < xs.len() {
                    let (rest, extra) = (&xs[first..], move |lane| extra(first + lane));
                    let mut length = 0;
                    if self.state.merge_fraction == 0.0 {
                        length = self.storage.try_add_points(rest, extra, &mut self.state);
                        self.compact_if_full();
                    }
                    if length == 0 {
                        length = rest.len().min(BLOCK_LENGTH);
                        self.insert_block(&rest[..length], extra);
                    }
                    first += length;
                }
            },
        );
    }

    #[inline(always)]
    fn insert_block(&mut self, block: &[X], extra: impl Fn(usize) -> T::Extra + Copy) {
        let mut first = 0;
        while first < block.len() {
            first += self.storage.try_add_prefix(
                &block[first..],
                move |lane| extra(first + lane),
                &mut self.state,
            );
            if let Some(&x) = block.get(first) {
                self.insert_unpredicted(x, extra(first));
                first += 1;
            }
        }
        // By now the block is in the cache. A count vectorises better than a boolean.
        if block
            .iter()
            .filter(|&&x| (x < self.state.min) | (x > self.state.max))
            .count()
            > 0
        {
            let keys = block.iter().enumerate().map(|(lane, &x)| {
                if x.is_finite() & T::accepts(extra(lane)) {
                    [x; 2]
                } else {
                    [X::INFINITY, X::NEG_INFINITY]
                }
            });
            let [min, max] = keys.fold(
                [self.state.min, self.state.max].map(X::to_key),
                |[min, max], [low, high]| [min.min(low.to_key()), max.max(high.to_key())],
            );
            (self.state.min, self.state.max) = (X::from_key(min), X::from_key(max));
        }
    }

    #[inline(never)]
    pub(super) fn insert_unpredicted(&mut self, x: X, extra: T::Extra) {
        _ = self.insert_with(x, extra);
    }

    /// Inserts a counted sample. `index` cells start at or below it.
    #[inline(never)]
    pub(super) fn insert_point(&mut self, index: usize, x: X, extra: T::Extra, weight: f32) {
        let point = Cell {
            span: DyadicInterval::point(x),
            sums: T::from_point(extra, weight),
        };
        self.sweep.plan = None;
        if !Self::IS_INCREMENTAL && self.state.merge_fraction > 0.0 {
            self.sweep.record_point(index);
        }
        let enclosing_index = self.find_enclosing_cell(index, point.span);
        // A device has time for widening or for this, and its sweeps refresh the limits too.
        if !Self::IS_INCREMENTAL || enclosing_index.is_some() {
            self.state.refresh_limits(&Self::TUNING);
        }
        if let Some(previous) = enclosing_index {
            // A host indexes only leaves, so it fills any other cell with narrower ones.
            let is_open = self.storage.get_weight(previous) < self.state.saturation_weight
                && (Self::IS_INCREMENTAL || self.storage.is_leaf(previous));
            if is_open || self.storage.get_span(previous).is_point() {
                return self.storage.add_nested(previous, &point);
            }
            if self.try_split_cell(previous, &point) {
                return self.compact_if_full();
            }
        } else if self.state.merge_limit > 0.0
            && let Some((neighbour, span)) = self.find_nearer_neighbour(index, x)
            && self.try_widen_cell(neighbour, &point, span)
        {
            return;
        }
        self.storage.insert_cell(index, &point);
        self.compact_if_full();
    }

    /// Merges a counted sample into its nearer neighbour at any cost, while compaction is behind.
    #[inline(never)]
    fn insert_without_slot(&mut self, index: usize, x: X, extra: T::Extra) {
        let overflow_index = usize::from(self.sweep.miss_index);
        if overflow_index < N - 1
            && self
                .storage
                .get_span(overflow_index)
                .to_local_coordinate(x)
                .is_fraction()
        {
            // This is quick enough to leave time for compaction.
            let mut cell = self.storage.get_cell(overflow_index);
            cell.sums
                .add(cell.span.to_local_coordinate(x).to_f32(), extra);
            self.storage.set_cell(overflow_index, &cell);
            return self.continue_compaction();
        }
        let Some((neighbour, span)) = self.find_nearer_neighbour(index, x) else {
            // Only samples near the limits of the type can exhaust the slots.
            if self.storage.cell_count() == N {
                self.finish_compaction();
            }
            return self.insert_point(self.storage.count_starts_at_most(x), x, extra, 1.0);
        };
        let (mut cell, target) = (
            Cell::<X, T>::empty(span),
            self.locate_target(neighbour, span),
        );
        cell.sums.add(span.to_local_coordinate(x).to_f32(), extra);
        if target.is_existing {
            self.sweep.miss_index = target.target_index;
        } else {
            self.sweep.plan = None;
        }
        self.absorb_cell(neighbour, &mut cell, target);
    }

    /// Inserts a counted cell of another sketch. `index` cells sort at or before it.
    #[inline]
    pub(super) fn insert_merged_cell(&mut self, index: usize, cell: &Cell<X, T>) {
        match self.find_enclosing_cell(index, cell.span) {
            Some(previous)
                if self.storage.get_span(previous) == cell.span
                    || self.storage.get_weight(previous) + cell.weight()
                        <= self.state.merge_limit =>
            {
                self.storage.add_nested(previous, cell);
            }
            _ => self.storage.insert_cell(index, cell),
        }
    }

    /// Returns `index - 1` if that cell contains `span`.
    #[inline]
    fn find_enclosing_cell(&self, index: usize, span: DyadicInterval<X>) -> Option<usize> {
        index
            .checked_sub(1)
            .filter(|&previous| self.storage.get_span(previous).contains(span))
    }

    /// Replaces a leaf of smooth density with its halves, and adds `point` to one of them.
    ///
    /// Any other saturated cell stays as it is, and exact cells form inside it.
    fn try_split_cell(&mut self, index: usize, point: &Cell<X, T>) -> bool {
        if !self.storage.is_leaf(index) {
            return false;
        }
        // A device cannot spare a slot for every rough cell.
        let cell = self.storage.get_cell(index);
        if !Self::IS_INCREMENTAL
            && cell.sums.get_moments().compute_roughness() > MAX_SPLIT_ROUGHNESS
        {
            return false;
        }
        let Some([mut lower, mut upper]) = cell.split() else {
            return false;
        };
        if point.span.start < upper.span.start {
            &mut lower
        } else {
            &mut upper
        }
        .merge_nested(point);
        self.storage.set_cell(index, &lower);
        self.storage.insert_cell(index + 1, &upper);
        true
    }

    /// Of the cells at `index - 1` and `index`, the one nearer to the point `x`, and their union.
    #[inline(always)]
    fn find_nearer_neighbour(&self, index: usize, x: X) -> Option<(usize, DyadicInterval<X>)> {
        let measure_distance = |index| self.storage.get_span(index).start.measure_grid_distance(x);
        let is_previous = index > 0
            && (index == self.storage.cell_count()
                || measure_distance(index - 1) <= measure_distance(index));
        let neighbour = index - usize::from(is_previous);
        let point = DyadicInterval {
            start: x,
            level: DyadicInterval::<X>::POINT_LEVEL,
        };
        Some((
            neighbour,
            point.compute_union(self.storage.get_span(neighbour))?,
        ))
    }
}
