//! The sample's mean and standard deviation.

use crate::Real;
use crate::math::Compensated;
use crate::sketch::{Binned, Sums};

/// The weighted mean and standard deviation of the samples.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Summary<X> {
    /// Σwx / Σw.
    pub mean: X,
    /// The standard deviation, with the divisor n − 1 for an effective count n. `None` for one sample.
    pub sd: Option<X>,
}

impl<X: Real> Summary<X> {
    /// The summary of a sketch, or `None` if it is empty. Compaction does not change it. O(cells).
    pub fn of<T: Sums>(samples: &dyn Binned<X, T>) -> Option<Self> {
        let totals = samples.totals();
        if totals.is_empty() {
            return None;
        }
        // Scaling by a power of two near the largest sample keeps every square finite, and is exact.
        let level = X::ZERO
            .find_common_level(totals.max.select_max(-totals.min))?
            .clamp(1 - X::BIAS, X::BIAS - 1);
        let (unit, per_unit) = (X::pow2(level), X::pow2(-level));

        // The cell with the largest weight is close to most samples, regardless of outliers.
        let max_weight_cell = samples
            .cells()
            .reduce(|a, b| if b.weight() > a.weight() { b } else { a })?;
        let origin = max_weight_cell.span.start() * per_unit;
        let (mut weight, mut offset) = (X::ZERO, X::ZERO);
        for cell in samples.cells() {
            weight = weight + X::from(cell.weight());
            offset = offset + X::from(cell.weight()) * (cell.mean() * per_unit - origin);
        }
        let mean = origin + offset / weight;

        let mut squares = Compensated::ZERO;
        for cell in samples.cells() {
            let (distance, width) = (
                (cell.mean() * per_unit - mean).to_f32(),
                (cell.span.width() * per_unit).to_f32(),
            );
            let within = cell.sums.get_moments().compute_central_moments()[1] * width * width;
            squares.add_and_carry([cell.weight() * (distance * distance + within)]);
        }
        let count = totals.effective_count();
        let variance = squares.get_sums()[0] / weight.to_f32() * count / (count - 1.0);
        Some(Self {
            mean: (mean * unit).select_max(totals.min).select_min(totals.max),
            sd: (totals.count > 1 && count > 1.0).then(|| X::from(libm::sqrtf(variance)) * unit),
        })
    }
}
