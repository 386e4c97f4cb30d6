//! A histogram of the baseline whose bin edges follow its quantiles, built in one pass.

use crate::Real;
use serde::{Deserialize, Serialize};

/// The number of bins, including an empty one on each side of the baseline's range.
pub(super) const BIN_COUNT: usize = 16;
const EDGE_COUNT: usize = BIN_COUNT - 1;
/// Bins have masses proportional to this plus their tail probability: 1.5% at the ends, 17% at the median.
const TAIL_OFFSET: f32 = 0.03;
/// A bin is split when it is this many times as wide as the narrowest pair of bins.
const SPLIT_RATIO: f32 = 1.25;
/// The maximum number of samples that estimate how a split divides the earlier samples of its bin.
const MAX_SPLIT_SAMPLES: u32 = 32;

/// Ascending upper edges, inclusive. Unused ones are infinite.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Edges<X>(pub(super) [X; EDGE_COUNT]);

impl<X: Real> Edges<X> {
    pub(super) const UNUSED: Self = Self([X::INFINITY; EDGE_COUNT]);

    /// Returns the index of the bin of `x`, by a branchless binary search.
    #[inline(always)]
    pub(super) fn find_bin(&self, x: X) -> usize {
        let narrow =
            |index: usize, step: usize| index + step * usize::from(self.0[index + step - 1] < x);
        narrow(narrow(narrow(narrow(0, 8), 4), 2), 1)
    }

    /// Returns the number of `samples` above the lower edge of each bin, by vector comparisons.
    #[inline(always)]
    pub(super) fn count_above(&self, samples: &[X]) -> [u64; BIN_COUNT] {
        let (mut lower_edges, mut counts) = ([X::NEG_INFINITY; BIN_COUNT], [0; BIN_COUNT]);
        lower_edges[1..].copy_from_slice(&self.0);
        for &x in samples {
            for (count, &edge) in counts.iter_mut().zip(&lower_edges) {
                *count += u64::from(edge < x);
            }
        }
        counts
    }

    /// Returns the lower edge, exclusive, and the upper edge of a bin.
    pub(super) fn get_range(&self, index: usize) -> [X; 2] {
        let get_edge = |index, default| self.0.get(index).copied().unwrap_or(default);
        [
            get_edge(index.wrapping_sub(1), X::NEG_INFINITY),
            get_edge(index, X::INFINITY),
        ]
    }
}

/// Bin 0 is empty and ends just below the minimum. The other edges are samples, so tied values stay exact.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Histogram<X> {
    pub(super) edges: Edges<X>,
    counts: [u32; BIN_COUNT],
    /// The part of each count that equals the bin's upper edge.
    tie_counts: [u32; BIN_COUNT],
    split: Split<X>,
}

/// The progress of splitting the widest bin.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Split<X> {
    /// The bin; 0 for none.
    index: u8,
    /// A sample of the bin, as the new edge.
    candidate: Option<X>,
    /// The numbers of later samples of the bin up to the candidate, and above it.
    counts: [u8; 2],
}

impl<X> Split<X> {
    const fn new(index: u8) -> Self {
        Self {
            index,
            candidate: None,
            counts: [0; 2],
        }
    }
}

impl<X: Real> Histogram<X> {
    pub(super) const EMPTY: Self = Self {
        edges: Edges::UNUSED,
        counts: [0; _],
        tie_counts: [0; _],
        split: Split::new(0),
    };

    pub(super) fn insert(&mut self, x: X) {
        let mut index = self.edges.find_bin(x);
        let [_, edge] = self.edges.get_range(index);
        let has_unused_edge = !self.edges.0[EDGE_COUNT - 1].is_finite();
        let new_edge = if index == 0 || !edge.is_finite() || (has_unused_edge && x < edge) {
            Some((x, 0.0))
        } else if index == usize::from(self.split.index) && x < edge {
            self.advance_split(x, self.count_interior(index))
        } else {
            None
        };
        if let Some((edge, lower_fraction)) = new_edge {
            self.insert_edge(edge, lower_fraction);
            index = self.edges.find_bin(x);
        }
        self.counts[index] = self.counts[index].saturating_add(1);
        self.tie_counts[index] =
            self.tie_counts[index].saturating_add((x == self.edges.get_range(index)[1]).into());
    }

    fn count_interior(&self, index: usize) -> u32 {
        self.counts[index].saturating_sub(self.tie_counts[index])
    }

    /// Returns the new edge and the fraction of its bin up to it, once enough samples show that it is central.
    fn advance_split(&mut self, x: X, interior_count: u32) -> Option<(X, f32)> {
        let Some(candidate) = self.split.candidate else {
            self.split.candidate = Some(x);
            return None;
        };
        let count = &mut self.split.counts[usize::from(x > candidate)];
        *count = count.saturating_add(1);
        let [lower, upper] = self.split.counts.map(u32::from);
        if lower + upper < (interior_count / 4).min(MAX_SPLIT_SAMPLES) {
            return None;
        }
        self.split = Split::new(self.split.index);
        (4 * lower.min(upper) >= lower.max(upper))
            .then(|| (candidate, lower as f32 / (lower + upper) as f32))
    }

    /// Splits the bin of `edge`, with `lower_fraction` of its interior samples going to the lower part.
    #[inline(never)]
    fn insert_edge(&mut self, edge: X, lower_fraction: f32) {
        let moved_count =
            (lower_fraction * self.count_interior(self.edges.find_bin(edge)) as f32) as u32;
        if self.edges.0[EDGE_COUNT - 1].is_finite() {
            self.merge_with_next(self.find_narrowest_pair().0);
        }
        let index = self.edges.find_bin(edge).clamp(1, EDGE_COUNT - 1);
        self.counts[index] = self.counts[index].saturating_sub(moved_count);
        insert_at(&mut self.edges.0, index, edge);
        insert_at(&mut self.counts, index, moved_count);
        insert_at(&mut self.tie_counts, index, 0);
        self.edges.0[0] = self.edges.0[0].select_min(find_predecessor(edge));
        self.split = Split::new(0);
    }

    /// Gives an empty bin to the range between the samples `low` and `high`, if `high` is an edge.
    /// Otherwise the division of the bin around it is unknown.
    pub(super) fn isolate_gap(&mut self, [low, high]: [X; 2]) {
        for edge in [low, find_predecessor(high)] {
            if self.edges.0.contains(&high) && !self.edges.0.contains(&edge) {
                self.insert_edge(edge, 1.0);
            }
        }
    }

    fn merge_with_next(&mut self, index: usize) {
        self.counts[index + 1] = self.counts[index + 1].saturating_add(self.counts[index]);
        remove_at(&mut self.edges.0, index, X::INFINITY);
        remove_at(&mut self.counts, index, 0);
        remove_at(&mut self.tie_counts, index, 0);
    }

    /// Returns the first index and the width of the narrowest pair of adjacent bins. The highest bin
    /// is merged only with its lower neighbour, so the maximum stays an edge.
    fn find_narrowest_pair(&self) -> (usize, f32) {
        let widths = self.compute_widths();
        let pairs = (1..EDGE_COUNT - 1).map(|index| (index, widths[index] + widths[index + 1]));
        pairs.fold((1, f32::INFINITY), |best, pair| {
            if pair.1 < best.1 { pair } else { best }
        })
    }

    /// Selects the bin to split next, if the bins are unbalanced.
    pub(super) fn select_split(&mut self) {
        let mut widest = (0, SPLIT_RATIO * self.find_narrowest_pair().1);
        for (index, width) in self.compute_widths().into_iter().enumerate() {
            let interior_width =
                width * self.count_interior(index) as f32 / self.counts[index] as f32;
            if interior_width > widest.1 {
                widest = (index as u8, interior_width);
            }
        }
        if self.split.index != widest.0 {
            self.split = Split::new(widest.0);
        }
    }

    /// Returns each bin's mass relative to its tail probability.
    #[inline(never)]
    fn compute_widths(&self) -> [f32; BIN_COUNT] {
        let (mut widths, mut cumulative) = (self.compute_shares(), 0.0);
        for width in &mut widths {
            let center = cumulative + 0.5 * *width;
            cumulative += *width;
            *width /= TAIL_OFFSET + center.select_min(1.0 - center);
        }
        widths
    }

    #[inline(never)]
    pub(super) fn compute_shares(&self) -> [f32; BIN_COUNT] {
        let scale = 1.0 / self.counts.iter().map(|&count| count as f32).sum::<f32>();
        core::array::from_fn(|index| self.counts[index] as f32 * scale)
    }

    /// Returns the first edge with at least the fraction `probability` of the samples at or below it.
    #[inline(never)]
    pub(super) fn find_quantile(&self, probability: f32) -> X {
        let mut cumulative = 0.0;
        let index = self.compute_shares().iter().position(|share| {
            cumulative += share;
            cumulative >= probability
        });
        self.edges.get_range(index.unwrap_or(0))[1]
    }

    /// Returns the edge just below the minimum, and the maximum.
    pub(super) fn get_range(&self) -> [X; 2] {
        let finite_edges = self.edges.0.into_iter().filter(|edge| edge.is_finite());
        [
            self.edges.0[0],
            finite_edges.fold(X::NEG_INFINITY, X::select_max),
        ]
    }
}

/// Inserts `value` at `index`, and drops the last item.
fn insert_at<T: Copy>(items: &mut [T], index: usize, value: T) {
    items
        .iter_mut()
        .skip(index)
        .fold(value, |carry, item| core::mem::replace(item, carry));
}

/// Removes the item at `index`, and appends `filler`.
pub(super) fn remove_at<T: Copy>(items: &mut [T], index: usize, filler: T) {
    items
        .iter_mut()
        .skip(index)
        .rev()
        .fold(filler, |carry, item| core::mem::replace(item, carry));
}

/// Returns the next lower float (Rump et al. 2009), or near zero a slightly lower one.
fn find_predecessor<X: Real>(x: X) -> X {
    let roundoff = X::pow2(if size_of::<X>() == 4 { -24 } else { -53 });
    let factor = roundoff + roundoff * (roundoff + roundoff);
    x - (factor * x.abs()).select_max(X::pow2(1 - X::BIAS))
}
