//! The type of a position on the axis.

use crate::sealed::Sealed;
use crate::sketch::{DeviceStorage, HostStorage, Storage, Sums};
use core::fmt::Debug;
use core::ops::{Add, Div, Mul, Neg, Sub};
use serde::{Serialize, de::DeserializeOwned};

/// Whether floating-point operations are library calls, so that integer code is much faster.
pub(crate) const IS_SOFT_FLOAT: bool = cfg!(all(target_os = "none", not(target_abi = "eabihf")));

/// A position on the axis: `f32` on a device, `f64` on a host. The trait is sealed.
///
/// Weights, sums and estimates are always `f32`. Only positions take this type, so that a host can
/// resolve 47.3977419 ± 0.00001 while a device links no `f64` routine. Estimators subtract a nearby
/// position first and narrow the difference with [`Real::to_f32`].
pub trait Real:
    Sealed
    + Copy
    + Debug
    + Default
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + From<f32>
    + Into<f64>
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// Zero.
    const ZERO: Self;
    /// Positive infinity.
    const INFINITY: Self;
    /// Negative infinity.
    const NEG_INFINITY: Self;
    /// The exponent bias: 2ᵉ is a normal number for `1 - BIAS <= e <= BIAS`.
    const BIAS: i16;

    /// An integer that orders as the float does. Comparing it needs no floating-point unit.
    type Key: Copy + Debug + Ord + Send + Sync;

    /// The memory layout of a sketch's cells.
    #[doc(hidden)]
    type Storage<T: Sums, const N: usize>: Storage<Self, T>;

    /// The nearest number.
    fn from_i32(integer: i32) -> Self;
    /// Whether this is from `min` to `max`. It may be false for −0 at a bound.
    fn is_between(self, min: Self, max: Self) -> bool;
    /// This, or +0 for −0.
    fn normalize_zero(self) -> Self;
    /// The nearest `f32`.
    fn to_f32(self) -> f32;
    /// The magnitude.
    fn abs(self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// Whether this is neither infinite nor NaN.
    fn is_finite(self) -> bool;
    /// Whether this lies in [+0, 1), by one integer comparison.
    fn is_fraction(self) -> bool;
    /// 2^`level`, and 0 for `-BIAS`.
    fn pow2(level: i16) -> Self;
    /// The greatest multiple of 2^`level` that is not above this.
    fn floor_to(self, level: i16) -> Self;
    /// The minimum level at which both have the same [`Real::floor_to`]; `None` if the signs differ.
    fn find_common_level(self, other: Self) -> Option<i16>;
    /// A cheap number that orders about as [`Real::find_common_level`] does, with `None` last.
    fn measure_grid_distance(self, other: Self) -> Self::Key;
    /// This in units of 2^`level`, rounded down, modulo 2³², by integer operations alone.
    fn to_fixed(self, level: i16) -> u32;
    /// The ordered integer. NaNs lie beyond the infinities, and both zeros give the same key.
    fn to_key(self) -> Self::Key;
    /// The inverse of [`Real::to_key`].
    fn from_key(key: Self::Key) -> Self;

    /// The smaller of two numbers.
    #[inline(always)]
    fn select_min(self, other: Self) -> Self {
        if other < self { other } else { self }
    }

    /// The larger of two numbers.
    #[inline(always)]
    fn select_max(self, other: Self) -> Self {
        if other > self { other } else { self }
    }
}

macro_rules! impl_real {
    ($float:ident, $bits:ty, $signed:ty, $storage:ident) => {
        const _: () = {
            const FRACTION_BITS: i16 = $float::MANTISSA_DIGITS as i16 - 1;
            const LAST_BIT: i16 = <$bits>::BITS as i16 - 1;

            /// The exponent of the least significant bit, and the significand in units of that bit.
            #[inline(always)]
            fn split_magnitude(magnitude: $bits) -> ($signed, $bits) {
                let biased = (magnitude >> FRACTION_BITS).max(1);
                let exponent = biased as $signed - <$signed>::from($float::BIAS + FRACTION_BITS);
                (exponent, magnitude - ((biased - 1) << FRACTION_BITS))
            }

            /// `x < 0.0`, by one integer comparison.
            #[inline(always)]
            fn is_negative(x: $float) -> bool {
                x.to_bits() > <$float>::to_bits(-0.0)
            }

            /// Cells are closed on the left, so a negative number lies in the mirror image of the
            /// cell that holds the next smaller magnitude.
            fn mirror_magnitude(x: $float) -> $bits {
                x.abs().to_bits() - <$bits>::from(is_negative(x))
            }

            impl Sealed for $float {}

            impl Real for $float {
                const ZERO: Self = 0.0;
                const INFINITY: Self = $float::INFINITY;
                const NEG_INFINITY: Self = $float::NEG_INFINITY;
                const BIAS: i16 = $float::MAX_EXP as i16 - 1;

                type Key = $signed;
                type Storage<T: Sums, const N: usize> = $storage<T, N>;

                #[inline(always)]
                fn from_i32(integer: i32) -> Self {
                    integer as $float
                }

                #[inline(always)]
                fn is_between(self, min: Self, max: Self) -> bool {
                    let [bits, min_bits, max_bits] = [self.to_bits(), min.to_bits(), max.to_bits()];
                    if !IS_SOFT_FLOAT {
                        (min <= self) & (self <= max)
                    } else if self.is_sign_negative() {
                        max_bits <= bits && bits <= min_bits
                    } else {
                        (min_bits as $signed..=max_bits as $signed).contains(&(bits as $signed))
                    }
                }

                #[inline(always)]
                fn normalize_zero(self) -> Self {
                    match IS_SOFT_FLOAT {
                        true if self.to_bits() << 1 == 0 => 0.0,
                        true => self,
                        false => self + 0.0,
                    }
                }

                #[inline(always)]
                fn to_f32(self) -> f32 {
                    self as f32
                }

                #[inline(always)]
                fn abs(self) -> Self {
                    $float::abs(self)
                }

                fn sqrt(self) -> Self {
                    libm::Libm::<$float>::sqrt(self)
                }

                #[inline(always)]
                fn is_finite(self) -> bool {
                    $float::is_finite(self)
                }

                #[inline(always)]
                fn is_fraction(self) -> bool {
                    self.to_bits() < Self::pow2(0).to_bits()
                }

                #[inline(always)]
                fn pow2(level: i16) -> Self {
                    let biased = <$signed>::from(level) + <$signed>::from(Self::BIAS);
                    $float::from_bits((biased as $bits) << FRACTION_BITS)
                }

                #[inline]
                fn floor_to(self, level: i16) -> Self {
                    let magnitude = mirror_magnitude(self);
                    let dropped = <$signed>::from(level) - split_magnitude(magnitude).0;
                    if dropped <= 0 {
                        return self.normalize_zero();
                    }
                    let kept = if dropped > FRACTION_BITS.into() {
                        0.0
                    } else {
                        $float::from_bits(magnitude >> dropped << dropped)
                    };
                    if is_negative(self) {
                        -kept - Self::pow2(level)
                    } else {
                        kept
                    }
                }

                #[inline]
                fn find_common_level(self, other: Self) -> Option<i16> {
                    let (a, b) = (mirror_magnitude(self), mirror_magnitude(other));
                    let differing =
                        ((<$bits>::BITS - (a ^ b).leading_zeros()) as i16).min(FRACTION_BITS + 1);
                    (is_negative(self) == is_negative(other))
                        .then_some(split_magnitude(a.max(b)).0 as i16 + differing)
                }

                #[inline(always)]
                fn measure_grid_distance(self, other: Self) -> $signed {
                    (self.to_bits() ^ other.to_bits()) as $signed ^ <$signed>::MIN
                }

                #[inline(always)]
                fn to_fixed(self, level: i16) -> u32 {
                    let (exponent, digits) = split_magnitude(self.abs().to_bits());
                    let digits = digits as $signed;
                    let digits = if self.is_sign_negative() {
                        -digits
                    } else {
                        digits
                    };
                    let shift = exponent - <$signed>::from(level);
                    let left = shift.clamp(0, LAST_BIT.into());
                    let right = (-shift).clamp(0, LAST_BIT.into());
                    if shift < 32 {
                        (digits << left >> right) as u32
                    } else {
                        0
                    }
                }

                #[inline(always)]
                fn to_key(self) -> $signed {
                    let magnitude = self.abs().to_bits() as $signed;
                    let sign = self.to_bits() as $signed >> LAST_BIT;
                    (magnitude ^ sign) - sign
                }

                #[inline(always)]
                fn from_key(key: $signed) -> Self {
                    $float::from_bits(key.unsigned_abs() | (key & <$signed>::MIN) as $bits)
                }
            }
        };
    };
}

impl_real!(f32, u32, i32, DeviceStorage);
impl_real!(f64, u64, i64, HostStorage);
