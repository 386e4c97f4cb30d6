//! The count, weight and extremes of a stream, and insertion errors.

use crate::Real;
use crate::math::Compensated;
use core::fmt;

/// The reason that a sketch rejected an update. The sketch is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
// With these values a `Result<(), InsertError>` has the bits of the C API's status, which saves a conversion.
#[repr(i32)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum InsertError {
    /// The sample is NaN or infinite.
    NotFinite = 1,
    /// The sample lies outside the declared range, and was added to the out-of-range count.
    OutOfRange = 2,
    /// The weight or factor is not positive, or the total weight would overflow.
    InvalidWeight = 3,
}

impl fmt::Display for InsertError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotFinite => "the sample is not a finite number",
            Self::OutOfRange => "the sample is outside the declared range",
            Self::InvalidWeight => {
                "the weight or factor is not positive, or the total weight would overflow"
            }
        })
    }
}

impl core::error::Error for InsertError {}

/// The count, weight and extremes of the samples in a sketch.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Totals<X> {
    /// The exact number of samples, whatever their weights.
    pub count: u64,
    /// Σw.
    pub weight: f32,
    /// Σw².
    pub squared_weight: f32,
    /// The minimum sample; +∞ if empty.
    pub min: X,
    /// The maximum sample; −∞ if empty.
    pub max: X,
}

impl<X: Real> Totals<X> {
    /// The totals of one sample of weight 1.
    pub(super) fn from_sample(x: X) -> Self {
        Self {
            count: 1,
            weight: 1.0,
            squared_weight: 1.0,
            min: x,
            max: x,
        }
    }

    /// (Σw)² / Σw²: the number of equally weighted samples that would be as precise.
    pub fn effective_count(&self) -> f32 {
        if self.squared_weight > 0.0 {
            self.weight / self.squared_weight * self.weight
        } else {
            0.0
        }
    }

    /// Whether the count or the weight is zero.
    pub fn is_empty(&self) -> bool {
        self.count == 0 || self.weight < f32::MIN_POSITIVE
    }
}

/// The keys of the minimum and maximum of `xs`. Unlike float comparisons, these vectorise.
#[inline(always)]
pub(super) fn find_extreme_keys<X: Real>(xs: &[X]) -> [X::Key; 2] {
    let none = [X::INFINITY, X::NEG_INFINITY].map(X::to_key);
    xs.iter().fold(none, |[min_key, max_key], x| {
        [min_key.min(x.to_key()), max_key.max(x.to_key())]
    })
}

/// Counts samples and their weights. A sample of weight 1 costs one increment.
#[derive(Clone, Copy, Debug)]
pub(super) struct WeightCounter {
    /// The number of samples with weight 1.
    pub(super) unweighted_count: u64,
    weighted_count: u64,
    /// Σw and Σw² of the weighted samples.
    weights: Compensated<2>,
}

impl WeightCounter {
    pub(super) const EMPTY: Self = Self {
        unweighted_count: 0,
        weighted_count: 0,
        weights: Compensated::ZERO,
    };

    pub(super) fn to_totals<X>(self, min: X, max: X) -> Totals<X> {
        let [weight, squared_weight] = self.weights();
        Totals {
            count: self.count_samples(),
            weight,
            squared_weight,
            min,
            max,
        }
    }

    #[inline]
    pub(super) fn count_samples(&self) -> u64 {
        self.unweighted_count.saturating_add(self.weighted_count)
    }

    /// Σw and Σw².
    pub(super) fn weights(&self) -> [f32; 2] {
        self.weights
            .get_sums()
            .map(|sum| sum + self.unweighted_count as f32)
    }

    /// Σw, and the mean weight of a sample.
    #[inline]
    pub(super) fn compute_total_and_mean(&self) -> (f32, f32) {
        // A microcontroller converts 32 bits much faster than 64.
        if let (0, Ok(count)) = (self.weighted_count, u32::try_from(self.unweighted_count)) {
            return (count as f32, 1.0);
        }
        let Totals { count, weight, .. } = self.to_totals((), ());
        (weight, weight / count as f32)
    }

    /// Adds another sketch's samples with their weights times `factor`, if the sums stay within `limit`.
    pub(super) fn add<X>(
        &mut self,
        other: &Totals<X>,
        factor: f32,
        limit: f32,
    ) -> Result<(), InsertError> {
        let mut sum = *self;
        sum.weighted_count = sum.weighted_count.saturating_add(other.count);
        sum.weights.add_and_carry([
            other.weight * factor,
            other.squared_weight * factor * factor,
        ]);
        let [weight, squared_weight] = sum.weights();
        if !(factor > 0.0 && weight <= limit && squared_weight.is_finite()) {
            return Err(InsertError::InvalidWeight);
        }
        *self = sum;
        Ok(())
    }

    /// Multiplies every weight by `factor`, if the sums stay within `limit`.
    pub(super) fn scale(&mut self, factor: f32, limit: f32) -> Result<(), InsertError> {
        let mut scaled = Self::EMPTY;
        scaled.add(&self.to_totals((), ()), factor, limit)?;
        *self = scaled;
        Ok(())
    }
}
