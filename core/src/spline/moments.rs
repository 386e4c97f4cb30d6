//! Running sums of the B-splines.

use super::Basis;
use crate::Real;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A weight of one, in the fixed point of the sums.
const ONE: f32 = (1 << 24) as f32;

/// The sums ΣBⱼ(Xᵢ) over a stream: 8M + 16 bytes.
///
/// The basis is an argument, so that many channels can share one in flash; pass the same one each
/// time. Sums are 64-bit integers in units of 2⁻²⁴. They never stall, do not depend on the order
/// of the samples, and merge exactly. They saturate at a weight of 10¹² each.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SplineMoments<const M: usize> {
    count: u64,
    outside: u64,
    #[serde(
        serialize_with = "serialize_sums",
        deserialize_with = "deserialize_sums"
    )]
    sums: [u64; M],
}

impl<const M: usize> Default for SplineMoments<M> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const M: usize> SplineMoments<M> {
    /// An empty accumulator.
    pub const fn new() -> Self {
        Self {
            count: 0,
            outside: 0,
            sums: [0; M],
        }
    }

    /// Adds a sample. One outside the bounds, or NaN, only adds to [`Self::outside`].
    #[inline]
    pub fn insert<X: Real>(&mut self, basis: &Basis<X, M>, x: X) {
        self.add_sample(basis, x, |value| u64::from((value * ONE + 0.5) as u32));
    }

    /// Adds an integer sample, such as an ADC code.
    #[inline]
    pub fn insert_integer<X: Real>(&mut self, basis: &Basis<X, M>, sample: i32) {
        self.insert(basis, X::from_i32(sample));
    }

    /// Removes every sample.
    pub fn clear(&mut self) {
        *self = Self::new();
    }

    /// Adds a sample that counts `weight` times. A negative or NaN weight counts as zero.
    pub fn insert_weighted<X: Real>(&mut self, basis: &Basis<X, M>, x: X, weight: f32) {
        let unit = weight.max(0.0) * ONE;
        self.add_sample(basis, x, |value| (value * unit + 0.5) as u64);
    }

    #[inline(always)]
    fn add_sample<X: Real>(&mut self, basis: &Basis<X, M>, x: X, to_fixed: impl Fn(f32) -> u64) {
        let Some((first, values)) = basis.evaluate_at(x) else {
            self.outside = self.outside.saturating_add(1);
            return;
        };
        self.count = self.count.saturating_add(1);
        for (sum, value) in self.sums[first..first + 4].iter_mut().zip(values) {
            *sum = sum.saturating_add(to_fixed(value));
        }
    }

    /// Multiplies the weight of every sample by `factor`, to nine decimals. Counts are unchanged.
    pub fn scale(&mut self, factor: f32) {
        let factor = u128::from((factor * ONE * 256.0) as u64);
        for sum in &mut self.sums {
            *sum = u64::try_from((u128::from(*sum) * factor) >> 32).unwrap_or(u64::MAX);
        }
    }

    /// Adds the samples of `other`, which was filled on the same basis.
    pub fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.outside = self.outside.saturating_add(other.outside);
        for (sum, other) in self.sums.iter_mut().zip(other.sums) {
            *sum = sum.saturating_add(other);
        }
    }

    /// The number of samples within the bounds.
    pub const fn count(&self) -> u64 {
        self.count
    }

    /// The number of samples that were outside the bounds or NaN.
    pub const fn outside(&self) -> u64 {
        self.outside
    }

    /// The total weight within the bounds.
    pub fn weight(&self) -> f32 {
        self.sums().iter().sum()
    }

    /// ΣwᵢBⱼ(Xᵢ) for each j.
    pub fn sums(&self) -> [f32; M] {
        core::array::from_fn(|j| self.sums[j] as f32 * (1.0 / ONE))
    }

    /// The weighted mean of each B-spline, or `None` while there is no weight.
    pub fn means(&self) -> Option<[f32; M]> {
        let mut means = self.sums();
        let weight: f32 = means.iter().sum();
        means.iter_mut().for_each(|mean| *mean /= weight);
        (weight > 0.0).then_some(means)
    }
}

// Serde implements its traits only for arrays of up to 32 elements.
fn serialize_sums<S: Serializer>(sums: &[u64], serializer: S) -> Result<S::Ok, S::Error> {
    sums.serialize(serializer)
}

fn deserialize_sums<'de, D: Deserializer<'de>, const M: usize>(
    deserializer: D,
) -> Result<[u64; M], D::Error> {
    let sums = heapless::Vec::<u64, M>::deserialize(deserializer)?;
    sums.into_array()
        .map_err(|sums| de::Error::invalid_length(sums.len(), &"a sum for each B-spline"))
}
