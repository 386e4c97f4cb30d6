//! Adds a batch of samples to a table of exact points by sorting, which replaces a search and a
//! shift of the table for each new value.

use super::HostStorage;
use crate::Real;
use crate::sketch::state::State;
use crate::sketch::{DyadicInterval, Sums};

/// A sort key holds the index of its sample in this many low bits.
const INDEX_BITS: u32 = 11;
const MAX_BATCH_LENGTH: usize = 1 << INDEX_BITS;
/// A shorter batch does not amortise its buffers.
const MIN_BATCH_LENGTH: usize = 24;
/// A batch rewrites the whole order, which pays off with at most this many cells for each sample.
const MAX_CELLS_PER_SAMPLE: usize = 16;
/// With more samples for each point than this, the lookup table predicts most of them.
const MAX_SAMPLES_PER_POINT: u64 = 8;
/// A point also accepts samples at a subnormal distance, which only smaller magnitudes can have.
const MIN_MAGNITUDE: f64 = 1e-290;
/// The slot of a sample that has created its point.
const NO_SLOT: u16 = u16::MAX;

const POINT_LEVEL: i16 = DyadicInterval::<f64>::POINT_LEVEL;

impl<T: Sums, const N: usize> HostStorage<T, N> {
    /// Returns the length of the prefix of `xs` that is faster as a batch. It may be 0.
    #[inline]
    pub(super) fn select_batch_length(
        &self,
        xs: &[f64],
        extra: impl Fn(usize) -> T::Extra,
        state: &State<f64>,
    ) -> usize {
        let max_length = xs.len().min(N - self.cell_count).min(MAX_BATCH_LENGTH);
        let min_length = MIN_BATCH_LENGTH.max(self.cell_count / MAX_CELLS_PER_SAMPLE);
        let is_level_of_interval = |&&level: &&i16| level != POINT_LEVEL;
        if max_length < min_length
            || state.counter.count_samples() > MAX_SAMPLES_PER_POINT * self.cell_count as u64
            || self.allocated_count > self.cell_count
            || (self.levels[..self.cell_count].iter())
                .filter(is_level_of_interval)
                .count()
                > 0
        {
            return 0;
        }
        let is_regular = |&index: &usize| {
            let x = xs[index];
            ((MIN_MAGNITUDE..=f64::MAX).contains(&x.abs()) | (x == 0.0)) & T::accepts(extra(index))
        };
        let length = (0..max_length).take_while(is_regular).count();
        if length < min_length { 0 } else { length }
    }

    /// Counts and adds `xs`, with the same sums as single inserts.
    #[inline(never)]
    pub(super) fn add_batch(
        &mut self,
        xs: &[f64],
        extra: impl Fn(usize) -> T::Extra,
        state: &mut State<f64>,
    ) {
        let (mut keys, mut sample_slots) = ([0; MAX_BATCH_LENGTH], [NO_SLOT; MAX_BATCH_LENGTH]);
        let keys = &mut keys[..xs.len()];
        sort_samples(xs, keys);
        state.update_extremes(xs[get_index(keys[0])], xs[get_index(keys[xs.len() - 1])]);

        let (old_order, old_count) = (self.order, self.cell_count);
        let (mut old_index, mut count) = (0, 0);
        for index in keys.iter().copied().map(get_index) {
            let x = xs[index].normalize_zero();
            while old_index < old_count && self.slots[usize::from(old_order[old_index])].start <= x
            {
                self.order[count] = old_order[old_index];
                (old_index, count) = (old_index + 1, count + 1);
            }
            if count > 0 && (self.slots[self.get_slot(count - 1)].locate_sample(x)).is_some() {
                sample_slots[index] = self.order[count - 1];
                continue;
            }
            let slot = self.cell_count;
            self.slots[slot].recent_sums = T::EMPTY;
            (self.slots[slot].start, self.slots[slot].inverse_width) = (x, f64::pow2(-POINT_LEVEL));
            self.carried_sums[slot] = T::from_point(extra(index), 1.0);
            (self.levels[slot], self.order[count]) = (POINT_LEVEL, slot as u16);
            (self.cell_count, count) = (slot + 1, count + 1);
        }
        self.order[count..self.cell_count].copy_from_slice(&old_order[old_index..old_count]);
        (self.allocated_count, self.rebuild_count) = (self.cell_count, 0);
        self.link_all_cells();

        // Repeated values are added in the order of the stream, which determines the carries.
        for (index, &slot) in sample_slots[..xs.len()].iter().enumerate() {
            state.counter.unweighted_count += 1;
            if slot != NO_SLOT {
                self.add_to_slot(slot.into(), 0.0, extra(index), state);
            }
        }
    }
}

#[inline(always)]
fn get_index(key: i64) -> usize {
    key as usize % MAX_BATCH_LENGTH
}

/// Fills `keys` with the indices of `xs`, in the order of a stable sort.
fn sort_samples(xs: &[f64], keys: &mut [i64]) {
    for ((key, x), index) in keys.iter_mut().zip(xs).zip(0..) {
        *key = x.to_key() >> INDEX_BITS << INDEX_BITS | index;
    }
    keys.sort_unstable();
    // The indices have replaced the last bits of the samples.
    if !keys.is_sorted_by_key(|&key| xs[get_index(key)]) {
        keys.sort_unstable_by_key(|&key| (xs[get_index(key)].to_key(), get_index(key)));
    }
}
