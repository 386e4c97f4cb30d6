//! The empirical distribution function and sample quantiles.

use crate::Real;
use crate::math::interpolate_position;
use crate::sketch::{Binned, CellDensity, Sums, Totals};
use heapless::Vec;

/// Cells nested deeper than this are treated as point masses at their start.
const MAX_NESTING_DEPTH: usize = 24;

/// The sample quantile at probability `p`, or `None` for an empty sketch or a `p` outside [0, 1].
///
/// For several quantiles, use [`Ranks`], which traverses the cells once.
pub fn quantile<X: Real, T: Sums>(samples: &dyn Binned<X, T>, p: X) -> Option<X> {
    Ranks::new(samples)?.quantile(p)
}

/// A cursor over the cells that answers rank and quantile queries.
///
/// Queries in ascending order cost O(cells) in total; a descending query restarts the traversal.
/// It takes about 1 KiB of stack.
pub struct Ranks<'a, X, T> {
    samples: &'a dyn Binned<X, T>,
    totals: Totals<X>,
    /// The sum of the cells' weights, with the same rounding as the traversal.
    weight: f32,
    /// Every cell that starts before this position has been visited; `next` is the first that has not.
    position: X,
    next: usize,
    /// The weight of the cells that end before the position.
    closed_weight: f32,
    /// The cells that extend past the position, the narrowest last.
    open_cells: Vec<CellDensity<X>, MAX_NESTING_DEPTH>,
}

impl<'a, X: Real, T: Sums> Ranks<'a, X, T> {
    /// Creates a cursor, or returns `None` for an empty sketch.
    pub fn new(samples: &'a dyn Binned<X, T>) -> Option<Self> {
        let totals = samples.totals();
        let weight = samples.cells().map(|cell| cell.weight()).sum();
        let cursor = Self {
            samples,
            totals,
            weight,
            position: X::NEG_INFINITY,
            next: 0,
            closed_weight: 0.0,
            open_cells: Vec::new(),
        };
        (!totals.is_empty() && weight > 0.0).then_some(cursor)
    }

    /// The fraction of the weight at or below `x`: the empirical distribution function.
    pub fn cdf(&mut self, x: X) -> f32 {
        if x < self.totals.min || x >= self.totals.max {
            return if x < self.totals.min { 0.0 } else { 1.0 };
        }
        if x < self.position {
            self.restart();
        }
        while self.find_next_edge().is_some_and(|edge| edge <= x) {
            self.cross_edge();
            self.skip_leaves(|end, _| end <= x);
        }
        (self.sum_weight_below(x) / self.weight).min(1.0)
    }

    /// The quantile at probability `p`, or `None` for a `p` outside [0, 1].
    ///
    /// It interpolates between order statistics as R and NumPy do by default (Hyndman and Fan's
    /// type 7), and is exact while the sketch is.
    pub fn quantile(&mut self, p: X) -> Option<X> {
        let one = X::from(1.0);
        if !(X::ZERO <= p && p <= one) {
            return None;
        }
        if p == X::ZERO || p == one {
            return Some(if p == one {
                self.totals.max
            } else {
                self.totals.min
            });
        }
        let count = self.totals.count as f32;
        let rank = p * X::from(count - 1.0);
        let whole = rank.floor_to(0);
        let per_sample = self.weight / count;
        let lower = self.find_weight_position((whole.to_f32() + 0.5) * per_sample);
        if rank == whole {
            return Some(lower);
        }
        let upper = self.find_weight_position((whole.to_f32() + 1.5) * per_sample);
        Some(interpolate_position(lower, upper, rank - whole))
    }

    /// The smallest x with at least `share` of the weight at or below it: the inverse of [`cdf`](Self::cdf).
    pub fn inverse_cdf(&mut self, share: f32) -> X {
        self.find_weight_position(share * self.weight)
    }

    /// The first breakpoint of the cdf after `x`. Call [`cdf`](Self::cdf) at `x` first.
    pub(crate) fn find_edge_after(&self, x: X) -> Option<X> {
        let Totals { min, max, .. } = self.totals;
        let inner = self.find_next_edge().filter(|&edge| x < edge && edge < max);
        (x < max).then(|| if x < min { min } else { inner.unwrap_or(max) })
    }

    fn find_weight_position(&mut self, weight: f32) -> X {
        if self.closed_weight >= weight && self.next > 0 {
            self.restart();
        }
        self.advance_to_weight(weight)
            .select_max(self.totals.min)
            .select_min(self.totals.max)
    }

    fn advance_to_weight(&mut self, weight: f32) -> X {
        if !self.open_cells.is_empty() && self.sum_weight_below(self.position) >= weight {
            self.restart();
        }
        while let Some(edge) = self.find_next_edge() {
            if !self.open_cells.is_empty() && self.sum_weight_below(edge) >= weight {
                return self.bisect_weight(edge, weight);
            }
            // Stops before a point mass that reaches `weight`, so that the next query can return it too.
            let cell = self.samples.cell(self.next);
            if cell.span.is_point()
                && cell.span.start() == edge
                && self.sum_weight_below(edge) + cell.weight() >= weight
            {
                return edge;
            }
            self.cross_edge();
            self.skip_leaves(|_, weight_at_end| weight_at_end < weight);
        }
        self.totals.max
    }

    /// The x between the current position and `edge` at which the cumulative weight reaches `weight`.
    fn bisect_weight(&self, edge: X, weight: f32) -> X {
        let (mut reached, mut step) = (1.0f32, 0.5);
        while step > 1e-6 {
            if self.sum_weight_below(interpolate_position(self.position, edge, reached - step))
                >= weight
            {
                reached -= step;
            }
            step *= 0.5;
        }
        interpolate_position(self.position, edge, reached)
    }

    fn sum_weight_below(&self, x: X) -> f32 {
        self.open_cells
            .iter()
            .fold(self.closed_weight, |sum, cell| sum + cell.below(x))
    }

    /// The next position at which a cell starts or ends.
    fn find_next_edge(&self) -> Option<X> {
        let start = (self.next < self.samples.cell_count())
            .then(|| self.samples.cell(self.next).span.start());
        match (self.open_cells.last().map(|cell| cell.span().end()), start) {
            (Some(end), Some(start)) => Some(end.select_min(start)),
            (end, start) => end.or(start),
        }
    }

    fn cross_edge(&mut self) {
        let cell = self.samples.cell(self.next);
        let all_started = self.next >= self.samples.cell_count();
        if let Some(last) = self
            .open_cells
            .last()
            .filter(|last| all_started || last.span().end() <= cell.span.start())
        {
            (self.position, self.closed_weight) =
                (last.span().end(), self.closed_weight + last.weight());
            self.open_cells.pop();
            return;
        }
        (self.position, self.next) = (cell.span.start(), self.next + 1);
        if cell.span.is_point()
            || self
                .open_cells
                .push(cell.fit_density_within(self.totals.min, self.totals.max))
                .is_err()
        {
            self.closed_weight += cell.weight();
        }
    }

    /// Passes whole cells without fitting their densities, while `is_passed(end, weight at the end)`.
    /// A device has few cells and no flash to spare for it; the results are the same.
    #[inline(always)]
    fn skip_leaves(&mut self, is_passed: impl Fn(X, f32) -> bool) {
        if cfg!(target_os = "none") || !self.open_cells.is_empty() {
            return;
        }
        let (last_index, mut cell) = (self.samples.cell_count() - 1, self.samples.cell(self.next));
        while self.next < last_index {
            let following = self.samples.cell(self.next + 1);
            let end = if cell.span.is_point() {
                cell.span.start()
            } else {
                cell.span.end()
            };
            let weight_at_end = self.closed_weight + cell.weight();
            if following.span.start() < end || !is_passed(end, weight_at_end) {
                return;
            }
            (self.position, self.closed_weight, self.next) = (end, weight_at_end, self.next + 1);
            cell = following;
        }
    }

    fn restart(&mut self) {
        (self.position, self.next, self.closed_weight) = (X::NEG_INFINITY, 0, 0.0);
        self.open_cells.clear();
    }
}
