//! Arithmetic that the accumulators and estimators share.

use crate::Real;
use core::array::from_fn;
use core::f32::consts::LOG2_E;

/// The standard normal quantile that bounds a central 95%.
pub const Z95: f32 = 1.959_964;

/// eˣ with a relative error under 3·10⁻⁷; 0 below −87, and e⁸⁸ above 88.
///
/// It has no branch and no table, so loops over it vectorise, and it gives the same bits on every
/// target.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub fn exp(x: f32) -> f32 {
    // Adding 1.5·2²³ rounds to an integer and leaves it in the low bits.
    const ROUND: f32 = 12_582_912.0;
    // ln 2 in two parts, so that the first product is exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = -2.121_944_4e-4;
    let clamped = x.clamp(-87.0, 88.0);
    let shifted = clamped * LOG2_E + ROUND;
    let exponent = shifted - ROUND;
    let r = clamped - exponent * LN_2_HIGH - exponent * LN_2_LOW;
    let high = 1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0));
    let series = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * high)));
    let power = f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
    if x < -87.0 { 0.0 } else { series * power }
}

/// √x, correctly rounded.
#[inline(always)]
pub fn sqrt(x: f32) -> f32 {
    // libm's is faster, and takes five times the flash for the same bits.
    if cfg!(target_os = "none") {
        compute_sqrt_by_digits(x)
    } else {
        libm::sqrtf(x)
    }
}

#[inline(never)]
fn compute_sqrt_by_digits(x: f32) -> f32 {
    const IMPLICIT_BIT: u32 = 1 << 23;
    if !(x > 0.0 && x < f32::INFINITY) {
        return if x < 0.0 { f32::NAN } else { x };
    }
    let (mut remainder, mut exponent) = (
        x.to_bits() % IMPLICIT_BIT + IMPLICIT_BIT,
        (x.to_bits() / IMPLICIT_BIT) as i32,
    );
    if exponent == 0 {
        let zeros = x.to_bits().leading_zeros() - 8;
        (remainder, exponent) = (x.to_bits() << zeros, 1 - zeros as i32);
    }
    remainder <<= 2 - (exponent & 1);
    let mut root = 0;
    let mut bit = 2 * IMPLICIT_BIT;
    while bit > 0 {
        if let Some(less) = remainder.checked_sub(2 * root + bit) {
            (remainder, root) = (less, root + bit);
        }
        (remainder, bit) = (2 * remainder, bit / 2);
    }
    // A root is never halfway between two floats, so the last bit alone decides the rounding.
    f32::from_bits(root.div_ceil(2) + ((exponent + 125) / 2) as u32 * IMPLICIT_BIT)
}

/// The quantile of Student's t with the tail probability of the normal quantile `score`.
///
/// It is the series of Abramowitz and Stegun, 26.7.5, with a last term that fits one degree of
/// freedom at 95%, where it is accurate to 1%.
pub(crate) fn compute_student_quantile(score: f32, degrees_of_freedom: f32) -> f32 {
    let square = score * score;
    let terms = [
        1.405 / Z95,
        ((((79.0 * square + 776.0) * square + 1482.0) * square - 1920.0) * square - 945.0)
            / 92_160.0,
        (((3.0 * square + 19.0) * square + 17.0) * square - 15.0) / 384.0,
        ((5.0 * square + 16.0) * square + 3.0) / 96.0,
        (square + 1.0) / 4.0,
    ];
    score
        * (1.0
            + terms
                .into_iter()
                .fold(0.0, |sum, term| (sum + term) / degrees_of_freedom))
}

/// The position `fraction` of the way from `start` to `end`, even if their distance overflows.
pub(crate) fn interpolate_position<X: Real>(start: X, end: X, fraction: impl Into<X>) -> X {
    let (fraction, distance) = (fraction.into(), end - start);
    let x = if distance.is_finite() {
        start + fraction * distance
    } else {
        start - fraction * start + fraction * end
    };
    if x < end && fraction < X::from(1.0) {
        x.select_max(start)
    } else {
        end
    }
}

/// The quantile at `probability` of the first `N` values, with the rank rounded down; 0 if empty.
pub(crate) fn select_quantile<X: Real, const N: usize>(
    values: impl Iterator<Item = X>,
    probability: f32,
) -> X {
    let mut keys: heapless::Vec<X::Key, N> = values.take(N).map(X::to_key).collect();
    let Some(last) = keys.len().checked_sub(1) else {
        return X::ZERO;
    };
    X::from_key(
        *keys
            .select_nth_unstable((probability * last as f32) as usize)
            .1,
    )
}

/// `L` running sums that never stall, in 8 bytes each.
///
/// A plain `f32` sum stops growing after about 2²⁴ terms. Here terms go to a low-order sum by one
/// vector add, and [`carry`](Self::carry), due every few thousand terms, moves that into the
/// high-order sum and keeps the rounding error (Knuth's two-sum).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Compensated<const L: usize> {
    low_order: [f32; L],
    high_order: [f32; L],
}

impl<const L: usize> Compensated<L> {
    /// All sums zero.
    pub const ZERO: Self = Self::new([0.0; L]);

    /// Sums that start at `values`.
    pub const fn new(values: [f32; L]) -> Self {
        Self {
            low_order: [0.0; L],
            high_order: values,
        }
    }

    /// Adds a term to each sum without carrying.
    #[inline(always)]
    pub fn add(&mut self, terms: [f32; L]) {
        self.low_order = from_fn(|i| self.low_order[i] + terms[i]);
    }

    /// Moves the low-order sums into the high-order ones, without rounding loss.
    #[inline]
    pub fn carry(&mut self) {
        let Self {
            low_order,
            high_order,
        } = *self;
        self.high_order = from_fn(|i| high_order[i] + low_order[i]);
        self.low_order = from_fn(|i| {
            let taken = self.high_order[i] - high_order[i];
            (high_order[i] - (self.high_order[i] - taken)) + (low_order[i] - taken)
        });
    }

    /// Adds a term to each sum and carries: safe for terms of any size, any number of times.
    #[inline]
    pub fn add_and_carry(&mut self, terms: [f32; L]) {
        self.add(terms);
        self.carry();
    }

    /// Multiplies every sum by `factor`.
    pub fn scale(&mut self, factor: f32) {
        self.low_order = self.low_order.map(|sum| sum * factor);
        self.high_order = self.high_order.map(|sum| sum * factor);
    }

    /// The low-order sums: the terms added since the last carry.
    #[inline(always)]
    pub fn low_order(&self) -> [f32; L] {
        self.low_order
    }

    /// The sums.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn get_sums(&self) -> [f32; L] {
        from_fn(|i| self.high_order[i] + self.low_order[i])
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn digit_by_digit_sqrt_is_bit_identical_to_libm() {
        let special = [-0.0, f32::MAX, f32::INFINITY, -1.0, f32::NAN];
        for x in (0..1 << 31)
            .step_by(1021)
            .map(f32::from_bits)
            .chain(special)
        {
            let (actual, expected) = (super::compute_sqrt_by_digits(x), libm::sqrtf(x));
            assert!(
                actual.to_bits() == expected.to_bits() || actual.is_nan() && expected.is_nan(),
                "{x}"
            );
        }
    }
}
