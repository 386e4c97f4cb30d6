//! The distance between rows, and the order of neighbours.

use crate::Real;

/// A row's squared distance from a query and its age, ordered by distance and then newest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Neighbour(pub(super) u64);

impl Neighbour {
    /// Sentinel that sorts after every row.
    pub(super) const NONE: Self = Self::new(f32::INFINITY, 0);

    /// The bit pattern of a non-negative float has the same order as its value.
    #[inline(always)]
    pub(super) const fn new(squared_distance: f32, age: u32) -> Self {
        Self((squared_distance.to_bits() as u64) << 32 | age as u64)
    }

    #[inline(always)]
    pub(super) fn squared_distance(self) -> f32 {
        f32::from_bits((self.0 >> 32) as u32)
    }

    #[inline(always)]
    pub(super) fn age(self) -> usize {
        self.0 as u32 as usize
    }
}

/// Returns one feature's term of a squared distance.
#[inline(always)]
pub(super) fn compute_distance_term<X: Real>(difference: X, weight: X) -> X {
    difference * weight * difference
}

/// Converts a squared distance to a finite `f32`. Overflow and NaN become `f32::MAX`.
#[inline(always)]
pub(super) fn narrow_distance<X: Real>(squared_distance: X) -> f32 {
    f32::MAX.select_min(squared_distance.to_f32())
}
