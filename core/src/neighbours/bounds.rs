//! Bounding boxes of row blocks, in a layout for SIMD distance computation.

use super::blocks::BufferAllocator;
use super::lanes::{LANES, Lanes, U32_VECTOR_COUNT, Words, compute_squared_distances};
use fearless_simd::prelude::*;
use fearless_simd::u32x16;

/// The empty range, which is at infinite distance from every value.
pub(super) const EMPTY_RANGE: (f64, f64) = (f64::INFINITY, f64::NEG_INFINITY);

/// A *bound key* has a block index in these bits, and the high bits of the squared distance from
/// the query to the block's box in the others. Truncation rounds down, so the key is a lower bound.
/// 17 bits index `MAX_ROWS` rows in blocks of the minimum size.
pub(super) const BLOCK_INDEX_MASK: u32 = (1 << 17) - 1;

/// The ranges of one feature in a group of boxes.
#[derive(Clone, Copy)]
struct Ranges {
    low: Lanes<f64>,
    high: Lanes<f64>,
}

pub(super) struct Bounds<M: BufferAllocator> {
    feature_count: usize,
    /// Indexed by group, then by feature.
    ranges: M::Buffer<Ranges>,
    /// The output of the latest [`Self::compute_bound_keys`], by group.
    pub bound_keys: M::Buffer<Lanes<u32>>,
}

impl<M: BufferAllocator> Bounds<M> {
    pub fn new(feature_count: usize) -> Self {
        Self {
            feature_count,
            ranges: Default::default(),
            bound_keys: Default::default(),
        }
    }

    /// Resizes to `block_count` boxes. New boxes are empty.
    pub fn resize(&mut self, block_count: usize) {
        let empty = Ranges {
            low: Lanes([EMPTY_RANGE.0; LANES]),
            high: Lanes([EMPTY_RANGE.1; LANES]),
        };
        let group_count = block_count.div_ceil(LANES);
        M::resize(&mut self.ranges, group_count * self.feature_count, empty);
        M::resize(&mut self.bound_keys, group_count, Lanes([0; LANES]));
    }

    #[inline(always)]
    pub fn get_range(&self, block: usize, feature: usize) -> (f64, f64) {
        let ranges = &self.ranges[block / LANES * self.feature_count + feature];
        (ranges.low.0[block % LANES], ranges.high.0[block % LANES])
    }

    #[inline(always)]
    pub fn set_range(&mut self, block: usize, feature: usize, range: (f64, f64)) {
        let ranges = &mut self.ranges[block / LANES * self.feature_count + feature];
        (ranges.low.0[block % LANES], ranges.high.0[block % LANES]) = range;
    }

    /// Computes the bound key of every box for `query`. Returns the two smallest keys of each lane.
    #[inline(always)]
    pub fn compute_bound_keys<S: Simd>(
        &mut self,
        simd: S,
        query: &[f64],
        weights: &[f64],
    ) -> [Words<S>; 2] {
        let [mut min_keys, mut second_min_keys] =
            [[u32x16::splat(simd, u32::MAX); U32_VECTOR_COUNT]; 2];
        let mut block_indices = u32x16::from_fn(simd, |lane| lane as u32);
        let mut remaining_ranges = &self.ranges[..];
        for stored in self.bound_keys.iter_mut() {
            let group;
            (group, remaining_ranges) = remaining_ranges.split_at(query.len());
            let mut bound_keys = compute_squared_distances(
                simd,
                query,
                weights,
                group,
                #[inline(always)]
                |ranges, part, x| {
                    x.min(ranges.high.load_vector(simd, part))
                        .max(ranges.low.load_vector(simd, part))
                },
            );
            for (part, bound_key) in bound_keys.iter_mut().enumerate() {
                *bound_key = *bound_key & !BLOCK_INDEX_MASK | block_indices;
                block_indices += 16;
                second_min_keys[part] = second_min_keys[part].min(min_keys[part].max(*bound_key));
                min_keys[part] = min_keys[part].min(*bound_key);
            }
            stored.store(bound_keys);
        }
        [min_keys, second_min_keys]
    }
}
