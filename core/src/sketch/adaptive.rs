//! The adaptive sketch, which needs no declared range.

use super::compaction::Sweep;
use super::state::{MAX_WEIGHT, State, Tuning};
use super::storage::Storage;
use super::{Binned, Cell, DyadicInterval, InsertError, Moments, Sums, Totals, View};
use crate::Real;

/// A capacity for hosts: 2,240 distinct values stay exact, and rank errors are about 10⁻⁴ beyond.
pub const HOST_CELLS: usize = 2560;

/// The distribution of a stream of any range, in at most `N` cells.
///
/// With `f64` positions and [`HOST_CELLS`] it takes 160 KiB, of stack too unless it is boxed. With
/// `f32` it takes 24 bytes a cell and 80 besides.
///
/// Samples are stored exactly up to 7N/8 distinct values. Beyond that, low-weight neighbours merge,
/// so cells are narrow where the data is dense and an outlier costs one cell. A point mass stays an
/// exact point, which also takes values that exceed it by a subnormal number. A saturated cell is halved if its density is smooth; otherwise it stops accepting
/// samples, and narrower cells form inside it.
///
/// The count, minimum and maximum are exact, and sums never stall. The result depends on the order
/// of the samples, but not on how they were divided among calls, nor on reads.
///
/// | positions | an insert | compaction |
/// |---|---|---|
/// | `f64` | indexes its cell directly | O(N), when the table is full |
/// | `f32` | searches, in a time bounded for interrupt handlers | one step per insert |
///
/// ```
/// use densight_core::sketch::Sketch;
///
/// let mut sketch = Sketch::<f32, 32>::new();
/// for i in 0..10_000 {
///     sketch.insert(101_300.0 + (i * 7919 % 5000) as f32 / 100.0)?;
/// }
/// sketch.insert(-127.0)?; // an outlier does not affect the median
/// assert!((sketch.quantile(0.5).unwrap() - 101_325.0).abs() < 0.1);
/// # Ok::<(), densight_core::sketch::InsertError>(())
/// ```
#[derive(Clone, Debug)]
// The state is first, where a Cortex-M0 reaches it with short offsets.
#[repr(C)]
pub struct Sketch<X: Real, const N: usize, T: Sums = Moments> {
    pub(super) state: State<X>,
    pub(super) sweep: Sweep,
    pub(super) storage: X::Storage<T, N>,
}

impl<X: Real, const N: usize, T: Sums> Sketch<X, N, T> {
    pub(super) const IS_INCREMENTAL: bool = X::Storage::<T, N>::IS_INCREMENTAL;
    pub(super) const TUNING: Tuning = Tuning::new(Self::IS_INCREMENTAL, N);

    /// An empty sketch. `N` must be from 16 to 32,767.
    pub const fn new() -> Self {
        const {
            assert!(
                N >= 16 && N <= i16::MAX as usize,
                "Sketch: the cell count N must be from 16 to 32,767"
            )
        };
        Self {
            state: State::EMPTY,
            sweep: Sweep::EMPTY,
            storage: X::Storage::<T, N>::EMPTY,
        }
    }

    /// Removes every sample. O(N).
    pub fn clear(&mut self) {
        (self.state, self.sweep) = (State::EMPTY, Sweep::EMPTY);
        self.storage.clear();
    }

    /// Adds a sample that carries `extra`, such as the y of a regression.
    ///
    /// # Errors
    /// [`InsertError::NotFinite`].
    #[inline]
    pub fn insert_with(&mut self, x: X, extra: T::Extra) -> Result<(), InsertError> {
        // A sample within the extremes is finite.
        if !(x.is_between(self.state.min, self.state.max) && T::accepts(extra)) {
            core::hint::cold_path();
            Self::validate_sample(x, extra)?;
            self.state.update_extremes(x, x);
        }
        self.insert_valid_sample(x, extra);
        Ok(())
    }

    /// Adds a sample that carries `extra` and counts `weight` times. Its time is not bounded.
    ///
    /// # Errors
    /// [`InsertError::NotFinite`] or [`InsertError::InvalidWeight`].
    pub fn insert_weighted_with(
        &mut self,
        x: X,
        extra: T::Extra,
        weight: f32,
    ) -> Result<(), InsertError> {
        Self::validate_sample(x, extra)?;
        let x = x.normalize_zero();
        self.state.add_totals(&Totals::from_sample(x), weight)?;
        self.finish_compaction();
        self.insert_point(self.storage.count_starts_at_most(x), x, extra, weight);
        Ok(())
    }

    #[inline(always)]
    fn validate_sample(x: X, extra: T::Extra) -> Result<(), InsertError> {
        (x.is_finite() && T::accepts(extra))
            .then_some(())
            .ok_or(InsertError::NotFinite)
    }

    /// Adds every valid sample of `xs`, with `extra(i)` for the one at index i.
    ///
    /// The result is identical to that of [`insert_with`](Self::insert_with).
    pub fn extend_with(&mut self, xs: &[X], extra: impl Fn(usize) -> T::Extra + Copy) {
        if Self::IS_INCREMENTAL {
            xs.iter()
                .enumerate()
                .for_each(|(index, &x)| self.insert_unpredicted(x, extra(index)));
        } else {
            self.insert_blocks(xs, extra);
        }
    }

    /// Adds the samples of `other`, of any kind and capacity, with their weights times `factor`.
    ///
    /// # Errors
    /// [`InsertError::InvalidWeight`].
    pub fn merge(&mut self, other: &dyn Binned<X, T>, factor: f32) -> Result<(), InsertError> {
        self.state.add_totals(&other.totals(), factor)?;
        self.state.refresh_limits(&Self::TUNING);
        self.finish_compaction();
        let mut index = 0;
        for mut cell in other.cells() {
            cell.sums.scale(factor);
            while index > 0 && self.storage.get_span(index - 1) > cell.span {
                index -= 1;
            }
            while index < self.storage.cell_count() && self.storage.get_span(index) <= cell.span {
                index += 1;
            }
            self.insert_merged_cell(index, &cell);
            self.finish_compaction();
            index = index.min(self.storage.cell_count());
        }
        Ok(())
    }

    /// Multiplies every sample's weight by `factor`, for exponential decay. O(N).
    ///
    /// The count and extremes still cover every sample. Scale periodically by a factor well below 1:
    /// in `f32`, 1 − 10⁻⁸ is 1.
    ///
    /// # Errors
    /// [`InsertError::InvalidWeight`].
    pub fn scale(&mut self, factor: f32) -> Result<(), InsertError> {
        self.state.counter.scale(factor, MAX_WEIGHT)?;
        self.storage.scale_weights(factor);
        self.state.refresh_limits(&Self::TUNING);
        Ok(())
    }

    /// The count, weight and extremes.
    pub fn totals(&self) -> Totals<X> {
        self.state.counter.to_totals(self.state.min, self.state.max)
    }

    /// The quantile at probability `p`; see [`quantile`](crate::density::quantile).
    pub fn quantile(&self, p: X) -> Option<X> {
        crate::density::quantile(self, p)
    }

    /// The cells in order, as a type that does not depend on `N`.
    pub fn view(&self) -> View<'_, X, T> {
        View(self)
    }
}

impl<X: Real, const N: usize> Sketch<X, N> {
    /// Adds a sample.
    ///
    /// # Errors
    /// [`InsertError::NotFinite`].
    #[inline]
    pub fn insert(&mut self, x: X) -> Result<(), InsertError> {
        self.insert_with(x, ())
    }

    /// Adds an integer sample, such as an ADC code. With `f32` positions it is exact up to ±2²⁴.
    #[inline]
    pub fn insert_integer(&mut self, sample: i32) {
        _ = self.insert(X::from_i32(sample));
    }

    /// Adds a sample that counts `weight` times.
    ///
    /// # Errors
    /// [`InsertError::NotFinite`] or [`InsertError::InvalidWeight`].
    pub fn insert_weighted(&mut self, x: X, weight: f32) -> Result<(), InsertError> {
        self.insert_weighted_with(x, (), weight)
    }

    /// Adds every finite sample of `xs`: faster than [`insert`](Self::insert), with the same result.
    pub fn extend(&mut self, xs: &[X]) {
        self.extend_with(xs, |_| ());
    }
}

impl<X: Real, const N: usize, T: Sums> Binned<X, T> for Sketch<X, N, T> {
    fn cell_count(&self) -> usize {
        self.storage.cell_count()
    }

    #[inline]
    fn cell(&self, index: usize) -> Cell<X, T> {
        if index < self.storage.cell_count() {
            self.storage.get_cell(index)
        } else {
            Cell::empty(DyadicInterval::point(X::ZERO))
        }
    }

    fn totals(&self) -> Totals<X> {
        self.totals()
    }
}

impl<X: Real, const N: usize, T: Sums> Default for Sketch<X, N, T> {
    fn default() -> Self {
        Self::new()
    }
}
