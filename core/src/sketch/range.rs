//! The sketch with a declared range.

use super::stored::{CAPACITY_ERROR, CONSISTENCY_ERROR, deserialize_streamed};
use super::sums::compute_fixed_powers;
use super::totals::WeightCounter;
use super::{Binned, Cell, DyadicInterval, InsertError, Moments, Totals};
use crate::Real;
use core::array::from_fn;
use core::fmt;
use serde::{Deserializer, Serialize, Serializer, de::Error};

/// Sums are fixed-point numbers with this many bits after the point.
const FRACTION_BITS: i16 = 20;
pub(super) const ONE: u32 = 1 << FRACTION_BITS;

/// The maximum total weight of the 64-bit sums, with a margin: 8.8·10¹².
pub(super) const MAX_WEIGHT: u64 = 1 << (63 - FRACTION_BITS);

/// The range is empty, not finite, or narrower than the resolution of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct RangeError;

impl fmt::Display for RangeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("range bounds must be finite, with low < high")
    }
}

impl core::error::Error for RangeError {}

/// The distribution of a stream within a known range, in at most `N` cells of one width.
///
/// Every update takes a few dozen instructions and needs only integers, so it suits an interrupt
/// handler or a chip without floating point. The sums are integers: they never stall, and the order of the samples
/// does not matter. Samples outside the range are counted separately, never clamped.
///
/// The width is the least power of two at which `N` cells cover the range. Coordinates are kept to
/// 2⁻¹⁶ of it and weights to 2⁻²⁰, up to a total weight of 8.8·10¹². A cell is 32 bytes.
///
/// ```
/// use densight_core::density::quantile;
/// use densight_core::sketch::{InsertError, RangeSketch};
///
/// let mut adc = RangeSketch::<f32, 32>::new(0.0, 4095.0)?;
/// (1000..3000).try_for_each(|code| adc.insert(code as f32))?;
/// assert_eq!(adc.insert(65_535.0), Err(InsertError::OutOfRange));
/// assert_eq!(adc.outside(), [0, 1]);
/// assert!((quantile(&adc, 0.25).unwrap() - 1500.0).abs() < 1.0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[repr(C)]
#[cfg_attr(feature = "dispatch", repr(align(32)))]
pub struct RangeSketch<X: Real, const N: usize> {
    pub(super) sums: [[u64; 4]; N],
    pub(super) grid: Grid<X>,
    pub(super) counter: WeightCounter,
    pub(super) min: X::Key,
    pub(super) max: X::Key,
    outside: [u64; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Grid<X: Real> {
    pub(super) low: X::Key,
    pub(super) high: X::Key,
    first: DyadicInterval<X>,
    /// The start of the first cell, in fixed point.
    origin: u32,
    /// The number of fixed-point units per unit of the axis.
    resolution: X,
}

impl<X: Real> Grid<X> {
    /// The position in cell widths from the first cell's start, in fixed point.
    #[inline(always)]
    pub(super) fn compute_position(&self, x: X) -> u32 {
        if size_of::<X>() > size_of::<f32>() {
            // A host has vector floats. Adding 2³² leaves a number's top 20 fraction bits in the low ones.
            let cells: f64 = self.first.to_local_coordinate(x).into();
            (cells + (1u64 << (52 - FRACTION_BITS)) as f64).to_bits() as u32
        } else if cfg!(target_abi = "eabihf") {
            // A third of the instructions, and the same bits unless the range reaches below zero.
            ((x - self.first.start) * self.resolution).to_f32() as u32
        } else {
            x.to_fixed(self.first.level - FRACTION_BITS)
                .wrapping_sub(self.origin)
        }
    }
}

/// 1, u, u² and u³ in fixed point. All are of one rounded u, so that narrow data keeps its variance.
#[inline(always)]
pub(super) fn compute_powers(position: u32) -> [u32; 4] {
    const DROPPED_BITS: i16 = 32 - FRACTION_BITS;
    let [u, square, cube] = compute_fixed_powers(position << DROPPED_BITS >> 16);
    // Rounding to nearest cannot overflow, because u is at most 1 − 2⁻¹⁶.
    let round = |power: u32| (power + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS;
    [ONE, u >> DROPPED_BITS, round(square), round(cube)]
}

#[inline(always)]
pub(super) fn widen_terms([a, b, c, d]: [u32; 4]) -> [u64; 4] {
    [a.into(), b.into(), c.into(), d.into()]
}

impl<X: Real, const N: usize> RangeSketch<X, N> {
    /// An empty sketch for samples from `low` to `high`, both included. `N` must be from 2 to 4,096.
    ///
    /// # Errors
    /// [`RangeError`].
    pub fn new(low: X, high: X) -> Result<Self, RangeError> {
        if !(-X::pow2(X::BIAS) <= low && low < high && (high - low).is_finite()) {
            return Err(RangeError);
        }
        let too_fine =
            X::ZERO.find_common_level(high - low).ok_or(RangeError)? - N.ilog2() as i16 - 2;
        // No cell may be narrower than the gap between neighbouring floats.
        let largest = low.abs().select_max(high.abs());
        let finest = largest.find_common_level(largest).ok_or(RangeError)?;
        let first = (too_fine.max(finest).max(FRACTION_BITS - X::BIAS)
            ..=DyadicInterval::<X>::MAX_LEVEL)
            .map(|level| DyadicInterval::from_position(low, level))
            .find(|first| {
                first.to_local_coordinate(high) < X::from(N as f32) - X::pow2(-FRACTION_BITS)
            })
            .ok_or(RangeError)?;
        let origin = first.start.to_fixed(first.level - FRACTION_BITS);
        let grid = Grid {
            low: low.to_key(),
            high: high.to_key(),
            first,
            origin,
            resolution: X::pow2(FRACTION_BITS - first.level),
        };
        Ok(Self::from_grid(
            grid,
            X::INFINITY.to_key(),
            X::NEG_INFINITY.to_key(),
        ))
    }

    /// `min` and `max` are the keys of +∞ and −∞.
    const fn from_grid(grid: Grid<X>, min: X::Key, max: X::Key) -> Self {
        const {
            assert!(
                N >= 2 && N <= 1 << (32 - FRACTION_BITS),
                "RangeSketch: the cell count N must be from 2 to 4,096"
            )
        };
        Self {
            sums: [[0; 4]; N],
            grid,
            counter: WeightCounter::EMPTY,
            min,
            max,
            outside: [0; 2],
        }
    }

    /// Removes every sample, and keeps the range.
    pub fn clear(&mut self) {
        self.sums.fill([0; 4]);
        (self.counter, self.outside) = (WeightCounter::EMPTY, [0; 2]);
        (self.min, self.max) = (X::INFINITY.to_key(), X::NEG_INFINITY.to_key());
    }

    /// The quantile at probability `p`; see [`quantile`](crate::density::quantile).
    pub fn quantile(&self, p: X) -> Option<X> {
        crate::density::quantile(self, p)
    }

    /// Replaces the contents with a serialized sketch of the same range and `N`, in place.
    ///
    /// # Errors
    /// If the data is invalid, or has another range or cell count. The sketch is then empty.
    pub fn restore_from<'de, D: Deserializer<'de>>(
        &mut self,
        deserializer: D,
    ) -> Result<(), D::Error> {
        self.clear();
        let mut cells = self.sums.iter_mut();
        let header = deserialize_streamed(deserializer, |sums: [u64; 4]| {
            let is_valid = sums.iter().all(|&sum| sum <= sums[0]);
            *cells.next().ok_or(CAPACITY_ERROR)? = sums;
            is_valid.then_some(()).ok_or(CONSISTENCY_ERROR)
        });
        let missing_count = cells.len();
        let result = header.and_then(|(range, outside, totals): ([X; 2], [u64; 2], Totals<X>)| {
            if range != self.range() || missing_count > 0 {
                return Err(D::Error::custom(
                    "the stored sketch has another range or cell count",
                ));
            }
            (self.min, self.max) = (totals.min.to_key(), totals.max.to_key());
            self.outside = outside;
            let is_valid = self.grid.low <= self.min
                && self.max <= self.grid.high
                && self.counter.add(&totals, 1.0, MAX_WEIGHT as f32).is_ok()
                && <dyn Binned<X>>::is_consistent(self);
            is_valid
                .then_some(())
                .ok_or_else(|| D::Error::custom(CONSISTENCY_ERROR))
        });
        result.inspect_err(|_| self.clear())
    }

    /// The declared range.
    pub fn range(&self) -> [X; 2] {
        [self.grid.low, self.grid.high].map(X::from_key)
    }

    /// How many finite samples fell below the range, and how many above it.
    pub fn outside(&self) -> [u64; 2] {
        self.outside
    }

    /// Adds a sample.
    ///
    /// # Errors
    /// [`InsertError::OutOfRange`] or [`InsertError::NotFinite`]; [`InsertError::InvalidWeight`] when full.
    #[inline(always)]
    pub fn insert(&mut self, x: X) -> Result<(), InsertError> {
        let key = x.to_key();
        // Only a new extreme can be out of range, and only a multiple of 2³² can be the limit.
        if key < self.min || key > self.max || self.counter.unweighted_count as u32 == 0 {
            core::hint::cold_path();
            self.check_range(x)?;
            if self.counter.unweighted_count >= MAX_WEIGHT {
                return Err(InsertError::InvalidWeight);
            }
            self.update_extremes(key, key);
        }
        self.counter.unweighted_count += 1;
        let position = self.grid.compute_position(x);
        self.add(position, widen_terms(compute_powers(position)));
        Ok(())
    }

    /// Adds an integer sample, such as an ADC code. With `f32` positions it is exact up to ±2²⁴.
    ///
    /// # Errors
    /// As for [`insert`](Self::insert).
    #[inline(always)]
    pub fn insert_integer(&mut self, sample: i32) -> Result<(), InsertError> {
        self.insert(X::from_i32(sample))
    }

    /// Adds a sample that counts `weight` times.
    ///
    /// # Errors
    /// Any [`InsertError`].
    pub fn insert_weighted(&mut self, x: X, weight: f32) -> Result<(), InsertError> {
        let key = self.check_range(x)?;
        self.counter
            .add(&Totals::from_sample(x), weight, MAX_WEIGHT as f32)?;
        self.update_extremes(key, key);
        let position = self.grid.compute_position(x);
        self.add(
            position,
            scale_sums(widen_terms(compute_powers(position)), weight),
        );
        Ok(())
    }

    /// Adds the samples of a sketch of the same range, with their weights times `factor`. O(N).
    ///
    /// For other ranges, merge both into a [`Sketch`](super::Sketch).
    ///
    /// # Errors
    /// [`InsertError::OutOfRange`] if the ranges differ; [`InsertError::InvalidWeight`].
    pub fn merge(&mut self, other: &Self, factor: f32) -> Result<(), InsertError> {
        if self.grid != other.grid {
            return Err(InsertError::OutOfRange);
        }
        self.counter
            .add(&other.totals(), factor, MAX_WEIGHT as f32)?;
        self.update_extremes(other.min, other.max);
        self.outside = from_fn(|side| self.outside[side].saturating_add(other.outside[side]));
        for (index, &sums) in other.sums.iter().enumerate() {
            self.add(index as u32 * ONE, scale_sums(sums, factor));
        }
        Ok(())
    }

    /// Multiplies every sample's weight by `factor`; see [`Sketch::scale`](super::Sketch::scale).
    ///
    /// # Errors
    /// [`InsertError::InvalidWeight`].
    pub fn scale(&mut self, factor: f32) -> Result<(), InsertError> {
        self.counter.scale(factor, MAX_WEIGHT as f32)?;
        self.sums
            .iter_mut()
            .for_each(|sums| *sums = scale_sums(*sums, factor));
        Ok(())
    }

    #[inline(always)]
    fn check_range(&mut self, x: X) -> Result<X::Key, InsertError> {
        let key = x.to_key();
        if self.grid.low <= key && key <= self.grid.high {
            return Ok(key);
        }
        if !x.is_finite() {
            return Err(InsertError::NotFinite);
        }
        let count = &mut self.outside[usize::from(key > self.grid.high)];
        *count = count.saturating_add(1);
        Err(InsertError::OutOfRange)
    }

    #[inline(always)]
    pub(super) fn update_extremes(&mut self, min: X::Key, max: X::Key) {
        self.min = self.min.min(min);
        self.max = self.max.max(max);
    }

    #[inline(always)]
    pub(super) fn add(&mut self, position: u32, terms: [u64; 4]) {
        // The index is in range; these are the cheapest ways to eliminate the bounds check.
        let index = (position / ONE) as usize;
        let sums = &mut self.sums[if N.is_power_of_two() {
            index % N
        } else {
            index.min(N - 1)
        }];
        // Unrolled by hand, because `opt-level = "z"` would leave a loop.
        *sums = [
            sums[0].wrapping_add(terms[0]),
            sums[1].wrapping_add(terms[1]),
            sums[2].wrapping_add(terms[2]),
            sums[3].wrapping_add(terms[3]),
        ];
    }
}

impl<const N: usize> RangeSketch<f32, N> {
    /// The same sketch as [`RangeSketch::new`], for a `static` or `const`.
    ///
    /// # Panics
    /// On a range that `new` rejects. In a `static` that is a compile error.
    pub const fn fixed(low: f32, high: f32) -> Self {
        const fn to_key(x: f32) -> i32 {
            if x < 0.0 {
                -(x.abs().to_bits() as i32)
            } else {
                x.abs().to_bits() as i32
            }
        }
        assert!(
            low < high && (high - low).is_finite(),
            "range bounds must be finite, with low < high"
        );
        let mut level = FRACTION_BITS - f32::BIAS;
        loop {
            assert!(level < f32::BIAS, "the range is too wide for N cells");
            let width = f32::from_bits(((level + f32::BIAS) as u32) << 23);
            let is_representable =
                low.abs().max(high.abs()) / width < (1 << f32::MANTISSA_DIGITS) as f32;
            let truncated = if is_representable {
                (low / width) as i32
            } else {
                0
            };
            let first_index = truncated - (truncated as f32 * width > low) as i32;
            let start = first_index as f32 * width;
            if is_representable && (high - start) / width < N as f32 - 1.0 / ONE as f32 {
                let grid = Grid {
                    low: to_key(low),
                    high: to_key(high),
                    first: DyadicInterval { start, level },
                    origin: (first_index as u32) << FRACTION_BITS,
                    resolution: ONE as f32 / width,
                };
                return Self::from_grid(grid, to_key(f32::INFINITY), to_key(f32::NEG_INFINITY));
            }
            level += 1;
        }
    }
}

/// The range, the out-of-range counts and the totals, then the exact sums. For a frame, use [`Binned`].
impl<X: Real, const N: usize> Serialize for RangeSketch<X, N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (
            (self.range(), self.outside, self.totals()),
            self.sums.as_slice(),
        )
            .serialize(serializer)
    }
}

fn scale_sums(sums: [u64; 4], factor: f32) -> [u64; 4] {
    if factor == 1.0 {
        sums
    } else {
        sums.map(|sum| (sum as f32 * factor) as u64)
    }
}

impl<X: Real, const N: usize> Binned<X> for RangeSketch<X, N> {
    fn cell_count(&self) -> usize {
        N
    }

    fn cell(&self, index: usize) -> Cell<X> {
        let sums = self.sums.get(index).copied().unwrap_or_default();
        Cell {
            span: DyadicInterval {
                start: self.grid.first.to_position(index as f32),
                level: self.grid.first.level,
            },
            sums: Moments::new(sums.map(|sum| sum as f32 / ONE as f32)),
        }
    }

    fn totals(&self) -> Totals<X> {
        self.counter
            .to_totals(X::from_key(self.min), X::from_key(self.max))
    }
}
