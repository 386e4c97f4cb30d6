//! The read-only interface between sketches and estimators.

use super::{Cell, DyadicInterval, Moments, Sums, Totals};
use crate::Real;
use core::fmt;

/// Samples summarised as cells, independent of the storage type.
///
/// Cells are sorted by [`DyadicInterval`]. Some may be empty, and a cell may have others inside
/// it: each sample is in exactly one, so any sum over the samples is a sum over the cells.
/// Estimators take `&dyn Binned`, so each capacity does not repeat their code in flash.
pub trait Binned<X, T = Moments> {
    /// The number of cells.
    fn cell_count(&self) -> usize;
    /// The cell at `index`, or an empty cell if `index` is out of range.
    fn cell(&self, index: usize) -> Cell<X, T>;
    /// The count, weight and extremes.
    fn totals(&self) -> Totals<X>;
}

impl<X: Real, T: Sums> dyn Binned<X, T> + '_ {
    /// The cells with a positive weight, in sorted order.
    pub fn cells(&self) -> impl DoubleEndedIterator<Item = Cell<X, T>> + Clone {
        (0..self.cell_count())
            .map(|index| self.cell(index))
            .filter(|cell| cell.weight() > 0.0)
    }

    /// Whether every cell is a point, so that no sample was approximated.
    pub fn is_exact(&self) -> bool {
        self.cells().all(|cell| cell.span.is_point())
    }
}

/// A read-only view of a [`Sketch`](super::Sketch) of any capacity.
#[derive(Clone, Copy)]
pub struct View<'a, X, T = Moments>(pub(super) &'a (dyn Binned<X, T> + Sync));

impl<X: Real, T: Sums> Binned<X, T> for View<'_, X, T> {
    fn cell_count(&self) -> usize {
        self.0.cell_count()
    }

    fn cell(&self, index: usize) -> Cell<X, T> {
        self.0.cell(index)
    }

    fn totals(&self) -> Totals<X> {
        self.0.totals()
    }
}

impl<X: Real, T: Sums> fmt::Debug for View<'_, X, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(<dyn Binned<X, T>>::cells(self))
            .finish()
    }
}

/// Totals with sorted cells: the compact, immutable form of a sketch.
impl<X: Real, T: Sums, Cells: AsRef<[Cell<X, T>]>> Binned<X, T> for (Totals<X>, Cells) {
    fn cell_count(&self) -> usize {
        self.1.as_ref().len()
    }

    fn cell(&self, index: usize) -> Cell<X, T> {
        self.1
            .as_ref()
            .get(index)
            .copied()
            .unwrap_or(Cell::empty(DyadicInterval::point(X::ZERO)))
    }

    fn totals(&self) -> Totals<X> {
        self.0
    }
}
