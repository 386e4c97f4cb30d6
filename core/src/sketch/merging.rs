//! The cost and the result of merging two cells.

use super::storage::Storage;
use super::{Cell, DyadicInterval, Sketch, Sums};
use crate::Real;

/// Each level by which a cell widens, after the first, adds this fraction of its weight to the
/// cost. This keeps point masses and narrow peaks.
const WIDENING_PENALTY: f32 = 0.1;
const MAX_PENALISED_LEVELS: i16 = 8;

/// The level of a merge's result, and the index at which it belongs.
#[derive(Clone, Copy, Debug)]
pub(super) struct MergePlan {
    level: i16,
    pub(super) target_index: u16,
    /// Whether the cell at `target_index` already has the interval.
    pub(super) is_existing: bool,
}

impl<X: Real, const N: usize, T: Sums> Sketch<X, N, T> {
    /// Plans the merge of the cell at `index` with the next one, if the cost is within `limit`.
    #[inline(always)]
    pub(super) fn plan_merge(&self, index: usize, limit: f32) -> Option<MergePlan> {
        let [first, second] = [
            self.storage.get_span(index),
            self.storage.get_span(index + 1),
        ];
        let span = first.compute_union(second)?;
        let mut cost = self.compute_widening_cost(index, span.level)
            + self.compute_widening_cost(index + 1, span.level);
        if cost > limit {
            return None;
        }
        let plan = self.locate_target(index, span);
        let target_index = usize::from(plan.target_index);
        if target_index + usize::from(plan.is_existing) < index
            || self.is_next_inside(index + 1, span)
        {
            // A host has enough slots for disjoint cells, unless its merge limit had to rise.
            if !Self::IS_INCREMENTAL && self.state.merge_fraction <= Self::TUNING.min_fraction {
                return None;
            }
            cost *= Self::TUNING.nesting_penalty;
        }
        if plan.is_existing {
            cost += self.storage.get_weight(target_index);
        }
        (cost <= limit).then_some(plan)
    }

    /// Frees the slot of the cell after `index`.
    #[inline(always)]
    pub(super) fn apply_merge(&mut self, index: usize, plan: MergePlan) {
        let second = self.storage.get_cell(index + 1);
        self.storage.remove_cell(index + 1);
        let span = DyadicInterval::from_position(second.span.start, plan.level);
        self.absorb_cell(index, &mut second.widen_to(span), plan);
    }

    /// Merges `point` into the cell at `index`, widened to `span`, if that encloses no other cell and the
    /// cost is within the limit.
    #[inline(always)]
    pub(super) fn try_widen_cell(
        &mut self,
        index: usize,
        point: &Cell<X, T>,
        span: DyadicInterval<X>,
    ) -> bool {
        let is_allowed = self.compute_widening_cost(index, span.level) + point.weight()
            <= self.compute_widening_limit(index, span)
            && !self.is_previous_inside(index, span)
            && !self.is_next_inside(index, span);
        if is_allowed {
            self.absorb_cell(
                index,
                &mut point.widen_to(span),
                MergePlan {
                    level: span.level,
                    target_index: index as u16,
                    is_existing: false,
                },
            );
        }
        is_allowed
    }

    /// Stores `wider` as planned. Unless its interval exists, it absorbs the cell at `index`.
    #[inline]
    pub(super) fn absorb_cell(&mut self, index: usize, wider: &mut Cell<X, T>, plan: MergePlan) {
        let target_index = usize::from(plan.target_index);
        if plan.is_existing {
            return self.storage.add_nested(target_index, wider);
        }
        wider.merge_nested(&self.storage.get_cell(index));
        if target_index < index {
            self.storage.move_cell_down(index, target_index);
        }
        self.storage.set_cell(target_index, wider);
    }

    /// Where the cell at `index` belongs once it is widened to `span`.
    #[inline]
    pub(super) fn locate_target(&self, index: usize, span: DyadicInterval<X>) -> MergePlan {
        let target_index = if self.is_previous_inside(index, span) {
            self.storage.find_index(span)
        } else {
            index
        };
        let is_existing = target_index < index && self.storage.get_span(target_index) == span;
        MergePlan {
            level: span.level,
            target_index: target_index as u16,
            is_existing,
        }
    }

    /// Whether `span`, which contains the cell at `index`, contains the previous one too.
    #[inline(always)]
    fn is_previous_inside(&self, index: usize, span: DyadicInterval<X>) -> bool {
        index > 0 && self.storage.get_span(index - 1) >= span
    }

    /// Whether `span`, which contains the cell at `index`, contains the next one too.
    #[inline(always)]
    fn is_next_inside(&self, index: usize, span: DyadicInterval<X>) -> bool {
        index + 1 < self.storage.cell_count() && self.storage.get_span(index + 1).start < span.end()
    }

    /// The weight of the cell at `index`, plus a penalty for the resolution that it loses at `level`.
    #[inline]
    pub(super) fn compute_widening_cost(&self, index: usize, level: i16) -> f32 {
        let level_count =
            (level - self.storage.get_span(index).level - 1).min(MAX_PENALISED_LEVELS);
        let weight = self.storage.get_weight(index);
        // A single sample has no shape to lose.
        if level_count <= 0 || weight <= self.state.sample_weight {
            return weight;
        }
        weight + WIDENING_PENALTY * f32::from(level_count) * (weight - self.state.sample_weight)
    }
}
