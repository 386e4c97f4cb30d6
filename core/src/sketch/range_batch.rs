//! Vectorised insertion of a slice into a [`RangeSketch`].

use super::RangeSketch;
use super::range::{MAX_WEIGHT, ONE, compute_powers, widen_terms};
use super::totals::find_extreme_keys;
use crate::{Real, simd};
use core::array::from_fn;

/// Samples whose powers are computed together.
const BLOCK_LENGTH: usize = 64;

/// Above this many new extremes in a block, the extremes are updated once for the whole block.
const MAX_SINGLE_EXTREMES: u32 = 4;

/// Temporary buffers for one block. Vector stores that straddle cache lines would cost a third of the time.
#[repr(align(64))]
struct BlockBuffers {
    positions: [u32; BLOCK_LENGTH],
    terms: [[u32; 4]; BLOCK_LENGTH],
}

impl<X: Real, const N: usize> RangeSketch<X, N> {
    /// Adds every sample of `xs` that [`insert`](Self::insert) would, several times faster.
    pub fn extend(&mut self, xs: &[X]) {
        let (blocks, rest) = xs.as_chunks();
        simd::dispatch_closure(
            #[inline(always)]
            || {
                let mut buffers = BlockBuffers {
                    positions: [0; BLOCK_LENGTH],
                    terms: [[0; 4]; BLOCK_LENGTH],
                };
                for block in blocks {
                    let mut excluded_mask = self.add_block(block, &mut buffers);
                    while excluded_mask != 0 {
                        _ = self.insert(block[excluded_mask.trailing_zeros() as usize]);
                        excluded_mask &= excluded_mask - 1;
                    }
                }
            },
        );
        rest.iter().for_each(|&x| _ = self.insert(x));
    }

    /// Computes the positions of the samples within the current extremes, and returns a mask of the others.
    #[inline(always)]
    fn locate_block(&self, block: &[X; BLOCK_LENGTH], positions: &mut [u32; BLOCK_LENGTH]) -> u64 {
        let (min, max) = (X::from_key(self.min), X::from_key(self.max));
        let mut excluded_mask = 0u64;
        for (lane, (position, &x)) in positions.iter_mut().zip(block).enumerate() {
            let inside = (min <= x) & (x <= max);
            excluded_mask |= u64::from(!inside) << lane;
            *position = self.grid.compute_position(x) & u32::from(inside).wrapping_neg();
        }
        excluded_mask
    }

    /// Adds the samples within the current extremes, and returns a mask of the others.
    #[inline(always)]
    fn add_block(
        &mut self,
        block: &[X; BLOCK_LENGTH],
        BlockBuffers { positions, terms }: &mut BlockBuffers,
    ) -> u64 {
        if self.counter.unweighted_count + BLOCK_LENGTH as u64 > MAX_WEIGHT {
            return u64::MAX;
        }
        let mut excluded_mask = self.locate_block(block, positions);
        if excluded_mask.count_ones() > MAX_SINGLE_EXTREMES {
            let [least, greatest] = find_extreme_keys(block);
            if self.grid.low <= least && greatest <= self.grid.high {
                self.update_extremes(least, greatest);
                excluded_mask = self.locate_block(block, positions);
            }
        }
        let first = positions[0];
        if positions
            .iter()
            .fold(0, |bits, other| bits | (other ^ first))
            < ONE
        {
            // All samples are in one cell: sum in registers to avoid a store-to-load dependency.
            let add = |sums: [u32; 4], terms: [u32; 4]| from_fn(|i| sums[i] + terms[i]);
            let sums = positions
                .iter()
                .map(|&at| compute_powers(at))
                .fold([0; 4], add);
            self.add(first, widen_terms(sums));
        } else {
            for (terms, &position) in terms.iter_mut().zip(&*positions) {
                *terms = compute_powers(position);
            }
            for (terms, &position) in terms.iter().zip(&*positions) {
                self.add(position, widen_terms(*terms));
            }
        }
        // Masked samples were added at position 0, which keeps the loop branch-free.
        let others = u64::from(excluded_mask.count_ones());
        self.sums[0][0] -= others * u64::from(ONE);
        self.counter.unweighted_count += BLOCK_LENGTH as u64 - others;
        excluded_mask
    }
}
