//! Counts on one fixed grid, so that the histograms of any processes can be summed.
//!
//! The upper bounds are 0, and ±1 and ±1.5 times each power of two from 2⁻²⁰ to 2³². A bucket's
//! index is thus part of a float's bits, and its bounds are edges of the sketch's cells.

use densight_core::density::{Ranks, Summary};
use densight_core::sketch::Binned;

/// The bits of the smallest positive bound, and the shift that leaves one bit of the fraction.
const MIN_BOUND_BITS: i64 = (1023 - 20) << 52;
const BUCKET_SHIFT: u32 = 51;
/// The index of the bound 0, which is the number of bounds of each sign.
const ZERO_INDEX: usize = 2 * (20 + 32) + 1;
const BUCKET_COUNT: usize = 2 * ZERO_INDEX + 2;

/// The numbers of values in each bucket, and their sum.
#[derive(Clone, Debug)]
pub struct Histogram {
    counts: [u64; BUCKET_COUNT],
    /// The sum of the values.
    pub sum: f64,
}

impl Default for Histogram {
    fn default() -> Self {
        Self {
            counts: [0; _],
            sum: 0.0,
        }
    }
}

/// Returns the index of the first bound that is at least `value`.
#[inline]
fn find_bucket(value: f64) -> usize {
    // The number of positive bounds up to the magnitude; for a positive value, of those below it.
    let bits = value.abs().to_bits() as i64 - i64::from(value > 0.0);
    let bound_count =
        (((bits - MIN_BOUND_BITS) >> BUCKET_SHIFT) + 1).clamp(0, ZERO_INDEX as i64) as usize;
    if value > 0.0 {
        ZERO_INDEX + 1 + bound_count
    } else {
        ZERO_INDEX - bound_count
    }
}

fn compute_upper_bound(index: usize) -> f64 {
    let compute_magnitude =
        |step: usize| f64::from_bits((MIN_BOUND_BITS + ((step as i64 - 1) << BUCKET_SHIFT)) as u64);
    match index {
        ..ZERO_INDEX => -compute_magnitude(ZERO_INDEX - index),
        ZERO_INDEX => 0.0,
        _ if index < BUCKET_COUNT - 1 => compute_magnitude(index - ZERO_INDEX),
        _ => f64::INFINITY,
    }
}

impl Histogram {
    /// Counts finite `values`.
    pub fn insert_values(&mut self, values: &[f64]) {
        for &value in values {
            self.counts[find_bucket(value)] += 1;
            self.sum += value;
        }
    }

    /// Counts the rows of a sketch.
    pub fn insert_sketch(&mut self, samples: &dyn Binned<f64>) {
        let (Some(mut ranks), Some(summary)) = (Ranks::new(samples), Summary::of(samples)) else {
            return;
        };
        let (totals, mut previous_count) = (samples.totals(), 0);
        let last_index = find_bucket(totals.max);
        for index in find_bucket(totals.min)..=last_index {
            let fraction = if index == last_index {
                1.0
            } else {
                ranks.cdf(compute_upper_bound(index)).into()
            };
            let count = ((fraction * totals.count as f64).round() as u64)
                .clamp(previous_count, totals.count);
            self.counts[index] = self.counts[index].saturating_add(count - previous_count);
            previous_count = count;
        }
        self.sum += summary.mean * totals.count as f64;
    }

    /// Returns the number of values.
    pub fn count_values(&self) -> u64 {
        self.counts.iter().copied().fold(0, u64::saturating_add)
    }

    /// Raises each cumulative count to that of `earlier`, since one read from a sketch can fall by its
    /// rounding error. A smaller total is a restart, and is left unchanged.
    pub fn raise_to(&mut self, earlier: &Self) {
        if self.count_values() < earlier.count_values() {
            return;
        }
        let (mut cumulative_count, mut earlier_count, mut raised_count) = (0u64, 0u64, 0);
        for (count, &earlier) in self.counts.iter_mut().zip(&earlier.counts) {
            (cumulative_count, earlier_count) = (
                cumulative_count.saturating_add(*count),
                earlier_count.saturating_add(earlier),
            );
            *count = cumulative_count.max(earlier_count) - raised_count;
            raised_count += *count;
        }
        if self.counts[..ZERO_INDEX].iter().all(|&count| count == 0) {
            self.sum = self.sum.max(earlier.sum);
        }
    }

    /// Returns each upper bound with the count of its bucket, from the empty bucket below the minimum.
    ///
    /// Lower buckets add nothing to a sum over processes. Higher ones do, since they are cumulative.
    pub fn list_buckets(&self) -> Vec<(f64, u64)> {
        let first_index = self
            .counts
            .iter()
            .position(|&count| count > 0)
            .unwrap_or(BUCKET_COUNT);
        (first_index.saturating_sub(1)..BUCKET_COUNT)
            .map(|index| (compute_upper_bound(index), self.counts[index]))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_is_in_the_first_bucket_that_holds_it() {
        let bounds: Vec<_> = (0..BUCKET_COUNT).map(compute_upper_bound).collect();
        assert!(bounds.is_sorted_by(|a, b| a < b));
        let neighbours = bounds
            .iter()
            .flat_map(|bound| [bound.next_down(), *bound, bound.next_up()]);
        for value in neighbours
            .chain([f64::MIN, -0.0])
            .filter(|value| value.is_finite())
        {
            assert_eq!(
                find_bucket(value),
                bounds.partition_point(|&bound| bound < value),
                "{value:e}"
            );
        }
    }
}
