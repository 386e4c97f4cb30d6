//! A rank scale of eight steps, which is robust to outliers and costs seven comparisons a sample.

use crate::Real;
use crate::sketch::{Binned, Totals};
use core::array::from_fn;

const EDGE_COUNT: usize = 7;

/// The lower edges are inclusive and the upper ones exclusive, so that a point mass at either end
/// of the distribution has its own rank.
const INCLUSIVE_EDGE_COUNT: usize = 3;

/// The weight of the samples with each rank.
pub(super) type RankHistogram = [f32; EDGE_COUNT + 1];

/// The approximate octiles of a sketch, ascending.
#[derive(Clone, Copy, Debug)]
pub(super) struct Octiles<X>([X; EDGE_COUNT]);

impl<X: Real> Octiles<X> {
    /// Selects the start of the cell that contains each octile. O(cells).
    pub fn from_samples(samples: &impl Binned<X>) -> Self {
        let (step, mut cumulative_weight, mut index) = (samples.totals().weight / 8.0, 0.0, 0);
        Self(from_fn(|edge| {
            while index < samples.cell_count() && cumulative_weight <= (edge + 1) as f32 * step {
                cumulative_weight += samples.cell(index).weight();
                index += 1;
            }
            samples.cell(index.saturating_sub(1)).span.start()
        }))
    }

    /// The number of edges below `x`, from 0 to 7.
    #[inline(always)]
    fn compute_rank(&self, x: X) -> i32 {
        let mut rank = 0;
        for (index, &edge) in self.0.iter().enumerate() {
            rank += i32::from(if index < INCLUSIVE_EDGE_COUNT {
                x >= edge
            } else {
                x > edge
            });
        }
        rank
    }

    /// Writes the rank of each sample, comparing distances from the median edge in `f32` lanes.
    #[inline(always)]
    pub fn compute_ranks(&self, samples: &[X], ranks: &mut [i32]) {
        let get_offset = |x: X| (x - self.0[INCLUSIVE_EDGE_COUNT]).to_f32();
        let edges = Octiles(self.0.map(get_offset));
        for (rank, &x) in ranks.iter_mut().zip(samples) {
            *rank = edges.compute_rank(get_offset(x));
        }
    }

    /// Sums the weight of `samples` by rank. O(cells).
    pub fn compute_histogram(&self, samples: &impl Binned<X>) -> RankHistogram {
        let Totals { min, max, .. } = samples.totals();
        let (mut histogram, mut first, mut index) = (RankHistogram::default(), 0, 0);
        while index < samples.cell_count() {
            // Most cells lie between two edges, and their sum stays in a register.
            let (edge, mut sum) = (self.0.get(first).copied(), histogram[first]);
            let mut cell = samples.cell(index);
            while index + 1 < samples.cell_count() && cell.span.end() < edge.unwrap_or(X::INFINITY)
            {
                (sum, index) = (sum + cell.weight(), index + 1);
                cell = samples.cell(index);
            }
            (histogram[first], index) = (sum, index + 1);
            if first < EDGE_COUNT && cell.span.start() >= self.0[first] {
                first = self.compute_rank(cell.span.start()) as usize;
            }
            let (mut rank, mut weight_below) = (first, 0.0);
            while rank < EDGE_COUNT && self.0[rank] < cell.span.end() && cell.weight() > 0.0 {
                let weight = cell.fit_density_within(min, max).below(self.0[rank]);
                histogram[rank] += weight - weight_below;
                (rank, weight_below) = (rank + 1, weight);
            }
            histogram[rank] += cell.weight() - weight_below;
        }
        histogram
    }
}

/// The mean rank, and the weighted sum of squared deviations from it.
pub(super) fn compute_rank_moments(histogram: RankHistogram) -> (f32, f32) {
    let sum_over_ranks = |term: &dyn Fn(f32) -> f32| {
        (0..=EDGE_COUNT)
            .map(|rank| histogram[rank].max(0.0) * term(rank as f32))
            .sum::<f32>()
    };
    let mean = sum_over_ranks(&|rank| rank) / sum_over_ranks(&|_| 1.0).max(f32::MIN_POSITIVE);
    (mean, sum_over_ranks(&|rank| (rank - mean) * (rank - mean)))
}
