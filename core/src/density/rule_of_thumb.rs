//! A low-cost bandwidth for microcontrollers.

use super::{Kernel, Ranks};
use crate::Real;
use crate::math::exp;
use crate::sketch::{Binned, Sums};
use core::f32::consts::LN_2;

/// Silverman's rule of thumb, 0.9·(IQR / 1.349)·n^−⅕, converted to the given kernel.
///
/// It takes one pass over the cells and little flash, but oversmooths distant modes: if flash
/// allows, use [`automatic_bandwidth`](super::automatic_bandwidth). The range replaces an IQR of
/// zero. `None` for an empty sketch or a constant.
pub fn rule_of_thumb_bandwidth<X: Real, T: Sums>(
    samples: &dyn Binned<X, T>,
    kernel: Kernel,
) -> Option<X> {
    let (totals, mut ranks) = (samples.totals(), Ranks::new(samples)?);
    let lower = ranks.inverse_cdf(0.25);
    let spreads = [ranks.inverse_cdf(0.75) - lower, totals.max - totals.min];
    let spread = spreads.into_iter().find(|&spread| spread > X::ZERO)?;
    // micromath's logarithm is accurate to 3·10⁻⁷, and far cheaper than libm's `powf`.
    let count_factor = exp(-0.2 * LN_2 * micromath::F32(totals.effective_count()).log2().0);
    Some(spread * X::from(0.9 / 1.349 * count_factor * kernel.per_gaussian_bandwidth()))
}
