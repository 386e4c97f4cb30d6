//! Additions to `f32` sums that do not stall, without memory for a rounding error.
//!
//! With rounding to nearest, a sum stops growing after 2²⁴ terms. A dither of one unit in the last
//! place makes every addition unbiased, so the relative error stays below about 10⁻³ for any count.

/// The rounding of an addition.
pub trait Rounding: Copy {
    fn add_term(self, sum: f32, term: f32) -> f32;

    #[inline(always)]
    fn add_terms<const L: usize>(self, sums: &mut [f32; L], terms: [f32; L]) {
        *sums = core::array::from_fn(|lane| self.add_term(sums[lane], terms[lane]));
    }
}

/// The usual rounding.
#[derive(Clone, Copy)]
pub struct Nearest;

impl Rounding for Nearest {
    #[inline(always)]
    fn add_term(self, sum: f32, term: f32) -> f32 {
        sum + term
    }
}

/// Unbiased rounding, by a fraction of 2³² that is uniform over successive additions.
#[derive(Clone, Copy)]
pub struct Dither(u32);

impl Dither {
    /// The element at `index` of the golden-ratio sequence.
    #[inline(always)]
    pub(super) fn new(index: u32) -> Self {
        Self(index.wrapping_mul(0x9E37_79B9))
    }

    /// Adds a `term` from 0 to 1, in units of 2⁻²³, mostly by integer operations on the bits of `sum`.
    #[inline(always)]
    pub(super) fn add_fixed_term(self, sum: f32, term: u32) -> f32 {
        let bits = sum.to_bits();
        let exponent = (bits >> FRACTION_BITS).wrapping_sub(1f32.to_bits() >> FRACTION_BITS);
        if exponent > 30 {
            return self.add_fixed_term_slow_path(sum, term);
        }
        let next = bits + ((term + (self.0 >> 1 >> (31 - exponent))) >> exponent);
        // Past a power of two, a unit in the last place is twice as large.
        let has_overflowed = (next ^ bits) >> FRACTION_BITS != 0;
        f32::from_bits(if has_overflowed {
            next - next % (1 << FRACTION_BITS) / 2
        } else {
            next
        })
    }

    /// For a `sum` below 1 or above 2³¹.
    #[cold]
    #[inline(never)]
    fn add_fixed_term_slow_path(self, sum: f32, term: u32) -> f32 {
        self.add_term(sum, term as f32 * f32::EPSILON)
    }
}

const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;

impl Rounding for Dither {
    #[inline(always)]
    fn add_term(self, sum: f32, term: f32) -> f32 {
        // Just under half a unit, so that an exact sum is never a tie.
        const SCALE: f32 = 0.999_999 * f32::EPSILON / (1u64 << 32) as f32;
        let power_of_two = f32::from_bits(sum.to_bits() & f32::INFINITY.to_bits());
        sum + (term + power_of_two * (self.0.cast_signed() as f32 * SCALE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dithered_sums_are_unbiased_at_any_magnitude() {
        const TERM_COUNT: u32 = 1 << 20;
        for start in [0.0, 1e3, 1.6e7, 1e9, 1e10] {
            let (mut float_sum, mut fixed_sum) = (start, start);
            for dither in (0..TERM_COUNT).map(Dither::new) {
                float_sum = dither.add_term(float_sum, 0.3);
                fixed_sum = dither.add_fixed_term(fixed_sum, (0.3 / f32::EPSILON) as u32);
            }
            for sum in [float_sum, fixed_sum] {
                let ratio = (sum - start) / (0.3 * TERM_COUNT as f32);
                assert!(
                    (ratio - 1.0).abs() < 1e-4 + start * 2e-12,
                    "from {start}: {ratio}"
                );
            }
        }
    }
}
