//! The dyadic interval that a cell covers.

use super::AffineMap;
use crate::Real;
use core::cmp::Ordering;

/// An interval [k·2ᵉ, (k+1)·2ᵉ) of the global grid, or a single point.
///
/// Any two intervals are nested or disjoint, so sketches merge without a common origin. Intervals
/// are sorted by start, then by descending width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DyadicInterval<X> {
    pub(super) start: X,
    pub(super) level: i16,
}

impl<X: Real> DyadicInterval<X> {
    /// The level of a point, for which [`Real::pow2`] returns 0.
    pub(super) const POINT_LEVEL: i16 = -X::BIAS;
    /// The maximum level at which the inverse width is still a normal number.
    pub(super) const MAX_LEVEL: i16 = X::BIAS - 1;

    /// The point `x`.
    #[inline(always)]
    pub fn point(x: X) -> Self {
        Self {
            start: x.normalize_zero(),
            level: Self::POINT_LEVEL,
        }
    }

    /// The interval of width 2^`level` that holds `x`.
    pub(crate) fn from_position(x: X, level: i16) -> Self {
        let level = level.clamp(Self::POINT_LEVEL + 1, Self::MAX_LEVEL);
        Self {
            start: x.floor_to(level),
            level,
        }
    }

    /// The lower bound, inclusive.
    #[inline(always)]
    pub fn start(self) -> X {
        self.start
    }

    /// The upper bound, exclusive unless this is a point.
    #[inline(always)]
    pub fn end(self) -> X {
        self.start + self.width()
    }

    /// The width: a power of two, or 0 for a point.
    #[inline(always)]
    pub fn width(self) -> X {
        X::pow2(self.level)
    }

    /// The exponent of the width.
    pub fn level(self) -> i16 {
        self.level
    }

    /// Whether this is one exact value.
    #[inline(always)]
    pub fn is_point(self) -> bool {
        self.level == Self::POINT_LEVEL
    }

    /// The local coordinate u = (x − start) / width, which is in [0, 1) for an `x` inside.
    #[inline(always)]
    pub fn to_local_coordinate(self, x: X) -> X {
        (x - self.start) * X::pow2(-self.level)
    }

    /// The position at local coordinate `u`.
    #[inline(always)]
    pub fn to_position(self, u: f32) -> X {
        self.start + X::from(u) * self.width()
    }

    /// Whether `other` equals this interval or lies inside it.
    #[inline]
    pub fn contains(self, other: Self) -> bool {
        self.level >= other.level
            && self.start <= other.start
            && (other.start < self.end() || self == other)
    }

    /// The narrowest interval that contains both. `None` if they have different signs, or if it
    /// would reach an infinity.
    #[inline]
    pub(super) fn compute_union(self, other: Self) -> Option<Self> {
        let level = self
            .start
            .find_common_level(other.start)?
            .max(self.level)
            .max(other.level)
            .max(Self::POINT_LEVEL + 1);
        let start = (level <= Self::MAX_LEVEL).then(|| self.start.floor_to(level))?;
        start.is_finite().then_some(Self { start, level })
    }

    /// The map from this interval's local coordinates to those of `outer`, which must contain it.
    #[inline]
    pub(super) fn compute_map_to(self, outer: Self) -> AffineMap {
        AffineMap {
            offset: outer.to_local_coordinate(self.start).to_f32(),
            scale: (self.width() * X::pow2(-outer.level)).to_f32(),
        }
    }

    /// Whether this interval is aligned to the grid. Decoded intervals must be validated.
    pub(super) fn is_valid(self) -> bool {
        self.start.is_finite()
            && (self.is_point() || self == Self::from_position(self.start, self.level))
    }
}

impl<X: Real> PartialOrd for DyadicInterval<X> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(
            self.start
                .partial_cmp(&other.start)?
                .then(other.level.cmp(&self.level)),
        )
    }

    #[inline(always)]
    fn ge(&self, other: &Self) -> bool {
        self.start > other.start || self.start == other.start && self.level <= other.level
    }
}
