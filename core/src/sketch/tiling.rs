//! A host's first compaction, which turns a table of exact points into intervals in one pass.
//!
//! Each interval is as wide as its neighbours allow, so later samples rarely fall between cells.

use super::storage::Storage;
use super::{DyadicInterval, Sketch, Sums};
use crate::Real;

impl<X: Real, const N: usize, T: Sums> Sketch<X, N, T> {
    /// Merges the cells, which must all be points, within the limits of a sweep.
    pub(super) fn tile_points(&mut self) {
        let (point_count, total_weight) = (self.storage.cell_count(), self.sum_cell_weights());
        // The extremes stay points.
        let (mut index, mut cell_count) = (1, 1);
        let mut previous_point = self.storage.get_span(0).start;
        let mut weight_below = f64::from(self.storage.get_weight(0));
        while index < point_count {
            let limit = self.compute_tail_limit(
                index,
                [index, point_count - 1 - index],
                [weight_below, total_weight - weight_below].map(|weight| weight as f32),
            );
            let mut cell = self.storage.get_cell(index);
            let tile = self.find_tile(index, previous_point, limit);
            (index, previous_point) = (index + 1, cell.span.start);
            if let Some(tile) = tile {
                cell = cell.widen_to(tile);
                while self.storage.get_span(index).start < tile.end() {
                    let point = self.storage.get_cell(index);
                    cell.merge_nested(&point);
                    (index, previous_point) = (index + 1, point.span.start);
                }
            }
            self.storage.set_cell(cell_count, &cell);
            (cell_count, weight_below) = (cell_count + 1, weight_below + f64::from(cell.weight()));
        }
        self.storage.truncate_cells(cell_count);
    }

    /// The widest interval whose first point is at `index`, and whose points cost at most `limit`.
    /// `None` if that point must stay exact.
    #[inline(always)]
    fn find_tile(&self, index: usize, previous_point: X, limit: f32) -> Option<DyadicInterval<X>> {
        let get_point = |index| self.storage.get_span(index).start;
        let (mut end_index, mut cost) = (index, self.compute_point_cost(index));
        while cost <= limit && end_index + 1 < self.storage.cell_count() {
            end_index += 1;
            cost += self.compute_point_cost(end_index);
        }
        // Where no pair may merge, a wider cell would take samples that must stay exact.
        if end_index < index + 2 {
            return None;
        }
        let x = get_point(index);
        let level = [previous_point, get_point(end_index)]
            .into_iter()
            .filter_map(|excluded| x.find_common_level(excluded))
            .min()?
            - 1;
        let tile = DyadicInterval::from_position(x, level);
        let is_repeated_value = self.storage.get_weight(index) > self.state.sample_weight
            && get_point(index + 1) >= tile.end();
        (tile.level == level && tile.start.is_finite() && !is_repeated_value).then_some(tile)
    }

    #[inline(always)]
    fn compute_point_cost(&self, index: usize) -> f32 {
        self.compute_widening_cost(index, DyadicInterval::<X>::MAX_LEVEL)
    }
}
