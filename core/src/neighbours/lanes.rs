//! SIMD operations on the values of one block. They are explicit because the compiler does not
//! auto-vectorise bit masks and shifts well.

use super::nearest::Neighbour;
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, f64x8, u32x16, u64x8};

/// The number of rows in a block, and of bounding boxes in a group.
pub(super) const LANES: usize = 64;
/// The number of `f64` vectors, and of `u32` vectors, that cover all lanes.
const F64_VECTOR_COUNT: usize = LANES / 8;
pub(super) const U32_VECTOR_COUNT: usize = LANES / 16;

/// A bit for each lane.
pub(super) type Mask = u64;

/// A value for each lane.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Lanes<T>(pub [T; LANES]);

/// A `u32` for each lane, in registers.
pub(super) type Words<S> = [u32x16<S>; U32_VECTOR_COUNT];

impl Lanes<f64> {
    #[inline(always)]
    pub fn load_vector<S: Simd>(&self, simd: S, vector_index: usize) -> f64x8<S> {
        f64x8::from_slice(simd, &self.0[8 * vector_index..][..8])
    }
}

impl Lanes<u32> {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> Words<S> {
        let mut words = [u32x16::splat(simd, 0); U32_VECTOR_COUNT];
        for (part, values) in words.iter_mut().zip(self.0.as_chunks().0) {
            *part = u32x16::load_array_ref(simd, values);
        }
        words
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, words: Words<S>) {
        for (part, values) in words.into_iter().zip(self.0.as_chunks_mut().0) {
            part.store_array(values);
        }
    }
}

/// Iterates over the indices of the set bits of `mask`.
#[inline(always)]
pub(super) fn iter_set_lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Returns the mask of lanes whose value is at most `limit`.
#[inline(always)]
pub(super) fn mask_at_most<S: Simd>(words: Words<S>, limit: u32) -> Mask {
    let mut mask = 0;
    for (i, part) in words.into_iter().enumerate() {
        mask |= part.simd_le(limit).to_bitmask() << (16 * i);
    }
    mask
}

/// Returns the mask of lanes in which `words` and `others` differ.
#[inline(always)]
pub(super) fn mask_not_equal<S: Simd>(mut words: Words<S>, others: Words<S>) -> Mask {
    for (part, other) in words.iter_mut().zip(others) {
        *part ^= other;
    }
    !mask_at_most(words, 0)
}

/// Returns the minimum value above `floor`, or `u32::MAX`. Wrapping subtraction excludes the others.
#[inline(always)]
pub(super) fn find_min_above<S: Simd>(mut words: Words<S>, floor: u32) -> u32 {
    for part in &mut words {
        *part -= floor + 1;
    }
    reduce_min_vectors(words)
        .reduce_min()
        .saturating_add(floor + 1)
}

/// Returns the element-wise minimum of the vectors in `words`.
#[inline(always)]
pub(super) fn reduce_min_vectors<S: Simd>(words: Words<S>) -> u32x16<S> {
    let mut minima = words[0];
    for &part in &words[1..] {
        minima = minima.min(part);
    }
    minima
}

/// Returns a tight upper bound on the `k`-th smallest value in the lanes of `occupied_mask`.
#[inline(always)]
pub(super) fn bound_kth_smallest<S: Simd>(
    simd: S,
    mut words: Words<S>,
    occupied_mask: Mask,
    k: usize,
) -> u32 {
    let sentinel = u32x16::splat(simd, u32::MAX);
    for (i, part) in words.iter_mut().enumerate() {
        let occupied_mask = simd.from_bitmask_mask32x16(occupied_mask >> (16 * i));
        *part = occupied_mask.select(*part, sentinel);
    }
    let minima = reduce_min_vectors(words);
    let mut rank = u32x16::splat(simd, 0);
    for value in minima.to_array() {
        rank = minima.simd_ge(value).select(rank + 1, rank);
    }
    rank.simd_ge(k as u32).select(minima, sentinel).reduce_min()
}

/// Returns the bits of each lane's squared distance, rounded as in [`narrow_distance`](super::nearest::narrow_distance).
/// `load_closest` returns one vector of a feature, given the query's value of that feature.
#[inline(always)]
pub(super) fn compute_squared_distances<S: Simd, F>(
    simd: S,
    query: &[f64],
    weights: &[f64],
    features: &[F],
    load_closest: impl Fn(&F, usize, f64x8<S>) -> f64x8<S>,
) -> Words<S> {
    let mut sums = [f64x8::splat(simd, 0.0); F64_VECTOR_COUNT];
    for ((&x, &weight), feature) in query.iter().zip(weights).zip(features) {
        let x = f64x8::splat(simd, x);
        for (part, sum) in sums.iter_mut().enumerate() {
            let difference = load_closest(feature, part, x) - x;
            *sum += difference * weight * difference;
        }
    }
    let mut words = [u32x16::splat(simd, 0); U32_VECTOR_COUNT];
    for (part, &[low, high]) in words.iter_mut().zip(sums.as_chunks().0) {
        let narrow: f32x16<S> = simd.narrow_f64x8(low, high);
        *part = narrow.to_bits().min(f32::MAX.to_bits());
    }
    words
}

/// The k nearest rows so far, sorted, in `V` registers. Unused slots come first, so the last
/// slot always holds the k-th nearest row.
pub(super) struct TopKList<S: Simd, const V: usize>([u64x8<S>; V]);

impl<S: Simd, const V: usize> TopKList<S, V> {
    #[inline(always)]
    pub fn new(simd: S, k: usize) -> Self {
        let mut parts = [u64x8::splat(simd, 0); V];
        let slot_indices = u64x8::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7]);
        for (i, part) in parts.iter_mut().enumerate() {
            let is_unused = (slot_indices + (8 * i + k) as u64).simd_lt(8 * V as u64);
            *part = is_unused.select(*part, u64x8::splat(simd, Neighbour::NONE.0));
        }
        Self(parts)
    }

    #[inline(always)]
    pub fn get_last(&self) -> Neighbour {
        Neighbour(self.0[V - 1].to_array()[7])
    }

    /// Inserts `row` in sorted order and drops the last element. Branch-free.
    #[inline(always)]
    pub fn insert_candidate(&mut self, simd: S, row: Neighbour) {
        let mut previous_vector = u64x8::splat(simd, 0);
        for part in &mut self.0 {
            let old = *part;
            *part = old.min(previous_vector.slide::<7>(old).max(row.0));
            previous_vector = old;
        }
    }

    #[inline(always)]
    pub fn write_to(self, nearest: &mut [Neighbour]) {
        let mut slots = [[0; 8]; V];
        for (part, values) in self.0.into_iter().zip(&mut slots) {
            part.store_array(values);
        }
        for (to, &from) in nearest
            .iter_mut()
            .rev()
            .zip(slots.as_flattened().iter().rev())
        {
            *to = Neighbour(from);
        }
    }
}
