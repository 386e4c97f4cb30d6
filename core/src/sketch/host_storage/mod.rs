//! The cells of an `f64` sketch, laid out for throughput: an insert indexes its cell directly.

mod point_batch;

use super::lookup::{IndexedCell, LookupTable};
use super::state::{State, Tuning};
use super::storage::Storage;
use super::{AffineMap, Cell, DyadicInterval, Sums};
use crate::Real;
use core::ops::Range;

/// The slots of this many samples are predicted together, which overlaps their load latencies.
const GROUP_LENGTH: usize = 8;

/// The number of following cells that are tried after a misprediction, before a search.
const MAX_LINK_STEPS: usize = 4;

/// The cells on each side of the last search that are tried first.
const NEARBY_CELL_COUNT: usize = 8;

/// The cost of a search, in units of following a link.
const SEARCH_PENALTY: u32 = 4;

/// Everything that an insert reads and writes: half a cache line for a density.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Slot<T> {
    /// The sums since the last carry.
    recent_sums: T,
    start: f64,
    /// NaN unless the cell is an unsaturated leaf, so that a wrong prediction never accepts a sample.
    inverse_width: f64,
}

impl<T: Sums> Slot<T> {
    /// Adds a sample, and returns whether a carry is due.
    #[inline(always)]
    fn add_sample(&mut self, u: f32, extra: T::Extra, carry_interval: f32) -> bool {
        self.recent_sums.add(u, extra);
        self.recent_sums.get_moments().weight() >= carry_interval
    }

    /// The local coordinate of `x`, if this is a leaf that contains it.
    #[inline(always)]
    fn locate_sample(&self, x: f64) -> Option<f32> {
        let u = (x - self.start) * self.inverse_width;
        u.is_fraction().then_some(u as f32)
    }
}

#[derive(Clone, Debug)]
#[repr(C, align(32))]
pub struct HostStorage<T, const N: usize> {
    slots: [Slot<T>; N],
    /// The sums up to the last carry. Two levels of `f32` sums do not stall.
    carried_sums: [T; N],
    levels: [i16; N],
    /// The slots of the cells in order, then the slots that were freed.
    order: [u16; N],
    /// For each slot, that of the next cell.
    next_slots: [u16; N],
    lookup_table: LookupTable<N>,
    cell_count: usize,
    allocated_count: usize,
    /// The weight that a cell accepts between carries.
    carry_interval: f32,
    /// The slot of the last slow insert, which predicts a trend or a constant run.
    recent_slot: u16,
    /// The result of the last search.
    recent_index: usize,
    /// The cost of mispredictions since the lookup table was built.
    penalty: u32,
    /// The number of times that the lookup table was built for the current cells.
    rebuild_count: u32,
}

impl<T: Sums, const N: usize> HostStorage<T, N> {
    #[inline(always)]
    fn get_slot(&self, index: usize) -> usize {
        self.order[index].into()
    }

    #[inline(always)]
    fn get_slot_span(&self, slot: usize) -> DyadicInterval<f64> {
        DyadicInterval {
            start: self.slots[slot].start,
            level: self.levels[slot],
        }
    }

    /// Updates what depends on the cell after the one before `index`.
    #[inline]
    fn link_previous_cell(&mut self, index: usize) {
        if let Some(previous) = index.checked_sub(1) {
            let slot = self.get_slot(previous);
            self.next_slots[slot] = self.order[index.min(self.cell_count - 1)];
            self.slots[slot].inverse_width = if self.is_leaf(previous) {
                f64::pow2(-self.levels[slot])
            } else {
                f64::NAN
            };
        }
        self.rebuild_count = 0;
    }

    /// Frees the slots from `count` on. The others must all have cells.
    fn close_slots_from(&mut self, count: usize) {
        // The lookup table can still predict these slots.
        self.slots[count..self.allocated_count]
            .iter_mut()
            .for_each(|slot| slot.inverse_width = f64::NAN);
        (self.cell_count, self.allocated_count) = (count, count);
    }

    fn link_all_cells(&mut self) {
        let order = &self.order[..self.cell_count];
        for (index, &slot) in order.iter().enumerate() {
            self.next_slots[usize::from(slot)] = order[(index + 1).min(order.len() - 1)];
        }
    }

    #[inline(always)]
    fn add_to_slot(&mut self, slot: usize, u: f32, extra: T::Extra, state: &mut State<f64>) {
        if self.slots[slot].add_sample(u, extra, self.carry_interval) {
            core::hint::cold_path();
            self.carry_and_check_saturation(slot, state);
        }
    }

    /// Carries the sums of `slot`, and closes it if it is saturated.
    #[inline(never)]
    fn carry_and_check_saturation(&mut self, slot: usize, state: &mut State<f64>) {
        self.carry_sums(slot);
        let total_weight = state.refresh_limits(&const { Tuning::new(false, N) });
        (self.recent_slot, self.carry_interval) =
            (slot as u16, compute_carry_interval(total_weight / N as f32));
        let is_interval = self.levels[slot] != DyadicInterval::<f64>::POINT_LEVEL;
        if is_interval && self.carried_sums[slot].get_moments().weight() >= state.saturation_weight
        {
            self.slots[slot].inverse_width = f64::NAN;
        }
    }

    #[inline]
    fn carry_sums(&mut self, slot: usize) {
        let recent_sums = core::mem::replace(&mut self.slots[slot].recent_sums, T::EMPTY);
        self.carried_sums[slot].merge_nested(&recent_sums, AffineMap::IDENTITY);
    }

    /// The slot of the leaf that contains `x` with the local coordinate, or the result of the search.
    #[inline(always)]
    fn find_leaf(&mut self, x: f64) -> Result<(usize, f32), usize> {
        let locate =
            |storage: &Self, slot: usize| storage.slots[slot].locate_sample(x).map(|u| (slot, u));
        let mut slot = usize::from(self.lookup_table.predict_slot(x));
        if let Some(leaf) = locate(self, self.recent_slot.into()) {
            return Ok(leaf);
        }
        // Autocorrelated samples are near the last search.
        let count = self.cell_count;
        let nearby = self
            .recent_index
            .saturating_sub(NEARBY_CELL_COUNT)
            .min(count)..count.min(self.recent_index + NEARBY_CELL_COUNT);
        let is_nearby = (nearby.start == 0 || self.starts_at_most(nearby.start - 1, x))
            && (nearby.end == count || !self.starts_at_most(nearby.end, x));
        for _ in 0..if is_nearby { 0 } else { MAX_LINK_STEPS } {
            slot = self.next_slots[slot].into();
            if let Some(leaf) = locate(self, slot) {
                self.record_misprediction(slot, 1);
                return Ok(leaf);
            }
        }
        self.recent_index = self.search_starts(if is_nearby { nearby } else { 0..count }, x);
        let leaf = self
            .recent_index
            .checked_sub(1)
            .and_then(|index| locate(self, self.get_slot(index)))
            .ok_or(self.recent_index)?;
        self.record_misprediction(leaf.0, if is_nearby { 1 } else { SEARCH_PENALTY });
        Ok(leaf)
    }

    #[inline(always)]
    fn starts_at_most(&self, index: usize, x: f64) -> bool {
        self.slots[self.get_slot(index)].start <= x
    }

    /// The first index in `range` whose cell starts above `x`, or its end. Each step has three
    /// independent probes, which halves the chain of dependent loads.
    #[inline(always)]
    fn search_starts(&self, range: Range<usize>, x: f64) -> usize {
        let (mut first, mut length) = (range.start, range.len());
        while length >= 4 {
            let step = length / 4;
            first += step
                * (1..4)
                    .filter(|probe| self.starts_at_most(first + probe * step - 1, x))
                    .count();
            length -= 3 * step;
        }
        first
            + (first..first + length)
                .filter(|&index| self.starts_at_most(index, x))
                .count()
    }

    /// Rebuilds the lookup table once mispredictions have cost as much, with exponential backoff.
    #[inline]
    fn record_misprediction(&mut self, slot: usize, penalty: u32) {
        (self.recent_slot, self.penalty) = (slot as u16, self.penalty.saturating_add(penalty));
        if (self.penalty >> self.rebuild_count) as usize > 2 * self.cell_count + 64 {
            self.rebuild_lookup_table();
        }
    }

    #[cold]
    fn rebuild_lookup_table(&mut self) {
        let order = &self.order[..self.cell_count];
        let get_weight = |slot: usize| {
            self.carried_sums[slot].get_moments().weight()
                + self.slots[slot].recent_sums.get_moments().weight()
        };
        let total_weight: f32 = order.iter().map(|&slot| get_weight(slot.into())).sum();
        let frequent_weight = total_weight / (8 * order.len()) as f32;
        self.lookup_table.rebuild(
            order.len(),
            self.rebuild_count,
            #[inline(always)]
            |index: usize| {
                let slot = usize::from(order[index]);
                let Slot {
                    start,
                    inverse_width,
                    ..
                } = self.slots[slot];
                let end = start + f64::pow2(self.levels[slot]);
                IndexedCell {
                    slot: order[index],
                    start,
                    last: if end > start && !inverse_width.is_nan() {
                        end.next_down()
                    } else {
                        start
                    },
                    is_frequent: get_weight(slot) >= frequent_weight,
                }
            },
        );
        (self.penalty, self.rebuild_count) = (0, self.rebuild_count + 1);
    }

    #[inline(never)]
    fn try_add_slow_path(
        &mut self,
        x: f64,
        extra: T::Extra,
        state: &mut State<f64>,
    ) -> Result<(), usize> {
        let (slot, u) = self.find_leaf(x)?;
        self.add_to_slot(slot, u, extra, state);
        Ok(())
    }

    /// Adds samples until one is mispredicted or a carry is due. Returns their count, and the slot that is due.
    #[inline(always)]
    fn add_predicted(
        &mut self,
        xs: &[f64],
        extra: impl Fn(usize) -> T::Extra,
    ) -> (usize, Option<usize>) {
        let (mut count, carry_interval) = (0, self.carry_interval);
        // The sums of a run in one cell stay in registers, which avoids a store-to-load dependency.
        let recent_slot = usize::from(self.recent_slot);
        if self.slots[recent_slot].locate_sample(xs[0]).is_some() {
            let (mut slot, mut is_due) = (self.slots[recent_slot], false);
            while !is_due
                && let Some(u) = xs.get(count).and_then(|&x| slot.locate_sample(x))
                && T::accepts(extra(count))
            {
                is_due = slot.add_sample(u, extra(count), carry_interval);
                count += 1;
            }
            self.slots[recent_slot].recent_sums = slot.recent_sums;
            if is_due {
                return (count, Some(recent_slot));
            }
        }
        for group in xs[count..].as_chunks::<GROUP_LENGTH>().0 {
            let mut slots = [0; GROUP_LENGTH];
            for lane in 0..GROUP_LENGTH {
                slots[lane] = self.lookup_table.predict_slot(group[lane]);
            }
            for lane in 0..GROUP_LENGTH {
                let slot = usize::from(slots[lane]);
                let Some(u) = self
                    .slots
                    .get(slot)
                    .and_then(|slot| slot.locate_sample(group[lane]))
                    .filter(|_| T::accepts(extra(count + lane)))
                else {
                    core::hint::cold_path();
                    return (count + lane, None);
                };
                if self.slots[slot].add_sample(u, extra(count + lane), carry_interval) {
                    core::hint::cold_path();
                    return (count + lane + 1, Some(slot));
                }
            }
            count += GROUP_LENGTH;
        }
        (count, None)
    }
}

/// A power of two, so that counts stay exact. It is small enough to detect saturation in time, and
/// balances the rounding errors of the two levels of sums.
fn compute_carry_interval(mean_cell_weight: f32) -> f32 {
    let interval = (4.0 * mean_cell_weight)
        .clamp(32.0, 4096.0)
        .max(mean_cell_weight / 1024.0);
    (1u32 << (interval as u32).ilog2().min(22)) as f32
}

impl<T: Sums, const N: usize> Storage<f64, T> for HostStorage<T, N> {
    const EMPTY: Self = Self {
        slots: [Slot {
            recent_sums: T::EMPTY,
            start: 0.0,
            inverse_width: f64::NAN,
        }; N],
        carried_sums: [T::EMPTY; N],
        levels: [0; N],
        order: [0; N],
        next_slots: [0; N],
        lookup_table: LookupTable::EMPTY,
        cell_count: 0,
        allocated_count: 0,
        carry_interval: 0.0,
        recent_slot: 0,
        recent_index: 0,
        penalty: 0,
        rebuild_count: 0,
    };
    const IS_INCREMENTAL: bool = false;

    #[inline(always)]
    fn cell_count(&self) -> usize {
        self.cell_count
    }

    #[inline(always)]
    fn get_span(&self, index: usize) -> DyadicInterval<f64> {
        self.get_slot_span(self.get_slot(index))
    }

    #[inline(always)]
    fn get_sums(&self, index: usize) -> T {
        let slot = self.get_slot(index);
        let mut sums = self.carried_sums[slot];
        sums.merge_nested(&self.slots[slot].recent_sums, AffineMap::IDENTITY);
        sums
    }

    #[inline(always)]
    fn get_weight(&self, index: usize) -> f32 {
        let slot = self.get_slot(index);
        self.carried_sums[slot].get_moments().weight()
            + self.slots[slot].recent_sums.get_moments().weight()
    }

    fn count_starts_at_most(&self, x: f64) -> usize {
        self.search_starts(0..self.cell_count, x)
    }

    fn find_index(&self, span: DyadicInterval<f64>) -> usize {
        self.order[..self.cell_count]
            .partition_point(|&slot| self.get_slot_span(slot.into()) < span)
    }

    #[inline]
    fn set_cell(&mut self, index: usize, cell: &Cell<f64, T>) {
        let slot = self.get_slot(index);
        (self.slots[slot].recent_sums, self.slots[slot].start) = (T::EMPTY, cell.span.start);
        (self.carried_sums[slot], self.levels[slot]) = (cell.sums, cell.span.level);
        self.recent_slot = slot as u16;
        self.link_previous_cell(index);
        self.link_previous_cell(index + 1);
    }

    #[inline]
    fn insert_cell(&mut self, index: usize, cell: &Cell<f64, T>) {
        let count = self.cell_count;
        let slot = if count < self.allocated_count {
            self.order[count]
        } else {
            count as u16
        };
        self.order.copy_within(index..count, index + 1);
        self.order[index] = slot;
        (self.cell_count, self.allocated_count) = (count + 1, self.allocated_count.max(count + 1));
        self.set_cell(index, cell);
    }

    #[inline]
    fn remove_cell(&mut self, index: usize) {
        let slot = self.order[index];
        self.order.copy_within(index + 1..self.cell_count, index);
        self.cell_count -= 1;
        self.order[self.cell_count] = slot;
        self.slots[usize::from(slot)].inverse_width = f64::NAN;
        self.penalty = self.penalty.saturating_add(SEARCH_PENALTY);
        self.link_previous_cell(index);
    }

    /// Also moves the cells to consecutive slots, where they occupy fewer cache lines.
    fn truncate_cells(&mut self, count: usize) {
        let mut index_of_slot = [0_u16; N];
        for (&slot, index) in self.order[..self.allocated_count].iter().zip(0..) {
            index_of_slot[usize::from(slot)] = index;
        }
        for index in 0..count {
            let (slot, displaced_index) = (self.get_slot(index), index_of_slot[index]);
            self.slots.swap(index, slot);
            self.carried_sums.swap(index, slot);
            self.levels.swap(index, slot);
            self.order.swap(index, usize::from(displaced_index));
            index_of_slot[slot] = displaced_index;
        }
        self.close_slots_from(count);
        self.link_all_cells();
        self.link_previous_cell(count);
        self.rebuild_lookup_table();
    }

    fn move_cell_down(&mut self, from: usize, to: usize) {
        self.order[to..=from].rotate_right(1);
        self.link_previous_cell(from + 1);
    }

    #[inline]
    fn add_nested(&mut self, index: usize, inner: &Cell<f64, T>) {
        let (slot, map) = (
            self.get_slot(index),
            inner.span.compute_map_to(self.get_span(index)),
        );
        self.slots[slot].recent_sums.merge_nested(&inner.sums, map);
        if 4096.0 * self.slots[slot].recent_sums.get_moments().weight()
            >= self.carried_sums[slot].get_moments().weight()
        {
            self.carry_sums(slot);
        }
        // Reopens the cell, if it was closed at a lower total weight.
        self.link_previous_cell(index + 1);
    }

    fn scale_weights(&mut self, factor: f32) {
        for (slot, sums) in self
            .slots
            .iter_mut()
            .zip(&mut self.carried_sums)
            .take(self.allocated_count)
        {
            slot.recent_sums.scale(factor);
            sums.scale(factor);
        }
    }

    fn clear(&mut self) {
        self.close_slots_from(0);
        self.carry_interval = 0.0;
    }

    #[inline(always)]
    fn try_add_sample(
        &mut self,
        x: f64,
        extra: T::Extra,
        state: &mut State<f64>,
    ) -> Result<(), usize> {
        let slot = usize::from(self.lookup_table.predict_slot(x));
        let Some(u) = self.slots.get(slot).and_then(|slot| slot.locate_sample(x)) else {
            return self.try_add_slow_path(x, extra, state);
        };
        self.add_to_slot(slot, u, extra, state);
        Ok(())
    }

    #[inline]
    fn try_add_points(
        &mut self,
        xs: &[f64],
        extra: impl Fn(usize) -> T::Extra + Copy,
        state: &mut State<f64>,
    ) -> usize {
        let length = self.select_batch_length(xs, extra, state);
        if length > 0 {
            self.add_batch(&xs[..length], extra, state);
        }
        length
    }

    #[inline(always)]
    fn try_add_prefix(
        &mut self,
        xs: &[f64],
        extra: impl Fn(usize) -> T::Extra,
        state: &mut State<f64>,
    ) -> usize {
        let mut first = 0;
        while first < xs.len() {
            let (count, due_slot) = self.add_predicted(&xs[first..], |lane| extra(first + lane));
            state.counter.unweighted_count += count as u64;
            first += count;
            let Some(slot) = due_slot else { break };
            self.carry_and_check_saturation(slot, state);
        }
        first
    }
}
