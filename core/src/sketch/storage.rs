//! The interface between a sketch's algorithms and the memory layout of its cells.

use super::state::State;
use super::{Cell, DyadicInterval, Sums};
use crate::Real;
use core::fmt::Debug;

/// A sorted list of cells. An index is a position in that order; a cell's sums stay in one *slot*.
pub trait Storage<X: Real, T: Sums>: Clone + Debug + Send + Sync {
    /// No cells.
    const EMPTY: Self;
    /// Whether compaction is spread over inserts, to bound the time of each.
    const IS_INCREMENTAL: bool;

    fn cell_count(&self) -> usize;
    fn get_span(&self, index: usize) -> DyadicInterval<X>;
    fn get_sums(&self, index: usize) -> T;
    fn get_weight(&self, index: usize) -> f32;
    /// The number of cells that start at or below `x`, which must not be −0.
    fn count_starts_at_most(&self, x: X) -> usize;
    /// The index of the first cell that does not sort before `span`.
    fn find_index(&self, span: DyadicInterval<X>) -> usize;

    fn set_cell(&mut self, index: usize, cell: &Cell<X, T>);
    /// There must be a free slot.
    fn insert_cell(&mut self, index: usize, cell: &Cell<X, T>);
    fn remove_cell(&mut self, index: usize);
    /// Keeps the first `count` cells.
    fn truncate_cells(&mut self, count: usize) {
        (count..self.cell_count())
            .rev()
            .for_each(|index| self.remove_cell(index));
    }
    /// Moves the cell at `from` to the lower index `to`. [`Self::set_cell`] on `to` must follow.
    fn move_cell_down(&mut self, from: usize, to: usize);
    /// Adds `inner` to the cell at `index`, which contains it.
    fn add_nested(&mut self, index: usize, inner: &Cell<X, T>);
    fn scale_weights(&mut self, factor: f32);
    fn clear(&mut self);

    /// Adds a valid, counted sample, not −0, to the unsaturated cell that contains it. If there is none, returns
    /// [`Self::count_starts_at_most`].
    fn try_add_sample(&mut self, x: X, extra: T::Extra, state: &mut State<X>) -> Result<(), usize>;

    /// Counts and adds a prefix of `xs`, as [`Self::try_add_sample`] would, and returns its length.
    #[inline(always)]
    fn try_add_prefix(
        &mut self,
        _xs: &[X],
        _extra: impl Fn(usize) -> T::Extra,
        _state: &mut State<X>,
    ) -> usize {
        0
    }

    /// Like [`Self::try_add_prefix`], before the first compaction. It also creates points, and updates the extremes.
    #[inline(always)]
    fn try_add_points(
        &mut self,
        _xs: &[X],
        _extra: impl Fn(usize) -> T::Extra + Copy,
        _state: &mut State<X>,
    ) -> usize {
        0
    }

    #[inline(always)]
    fn get_cell(&self, index: usize) -> Cell<X, T> {
        Cell {
            span: self.get_span(index),
            sums: self.get_sums(index),
        }
    }

    /// Whether no cell lies inside the one at `index`.
    #[inline]
    fn is_leaf(&self, index: usize) -> bool {
        index + 1 >= self.cell_count()
            || self.get_span(index + 1).start >= self.get_span(index).end()
    }
}
