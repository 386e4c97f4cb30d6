//! The cells of an `f32` sketch: 24 bytes each, with a bounded time for every operation.

use super::rounding::Dither;
use super::state::State;
use super::storage::Storage;
use super::{Cell, DyadicInterval, Sums};
use crate::Real;
use crate::real::IS_SOFT_FLOAT;

/// Maps the bits of a float to a *key* that decreases as the float increases, and back.
#[inline(always)]
fn flip_positive_bits(bits: u32) -> u32 {
    bits ^ (!bits.cast_signed() >> 31).cast_unsigned() >> 1
}

/// A cell's interval, and the slot of its sums. Reordering cells moves only these two words.
#[derive(Clone, Copy, Debug)]
struct Entry {
    /// The key of the start. An unused entry has 0 and sorts last, so a search ignores the cell count.
    start_key: u32,
    /// The level in the high half, and the slot in the low half.
    level_and_slot: u32,
}

impl Entry {
    #[inline(always)]
    fn new(span: DyadicInterval<f32>, slot: usize) -> Self {
        Self {
            start_key: flip_positive_bits(span.start.to_bits()),
            level_and_slot: (span.level as u32) << 16 | slot as u32,
        }
    }

    #[inline(always)]
    fn get_span(self) -> DyadicInterval<f32> {
        DyadicInterval {
            start: f32::from_bits(flip_positive_bits(self.start_key)),
            level: (self.level_and_slot >> 16) as i16,
        }
    }

    #[inline(always)]
    fn get_slot(self) -> usize {
        usize::from(self.level_and_slot as u16)
    }
}

// These copy field by field, so that they do not compile to `memmove`, which takes 1.5 KiB of flash.

#[inline(never)]
fn shift_entries_down(entries: &mut [Entry]) {
    for index in 1..entries.len() {
        entries[index - 1].start_key = entries[index].start_key;
        entries[index - 1].level_and_slot = entries[index].level_and_slot;
    }
}

#[inline(never)]
fn shift_entries_up(entries: &mut [Entry]) {
    for index in (1..entries.len()).rev() {
        entries[index].start_key = entries[index - 1].start_key;
        entries[index].level_and_slot = entries[index - 1].level_and_slot;
    }
}

/// The local coordinate of `x` in units of 2⁻¹⁶, without floating point. `None` if `x` is above
/// `span`, or if `span` touches zero, where the bits of floats are not evenly spaced.
#[inline(always)]
fn compute_fixed_coordinate(span: DyadicInterval<f32>, x: f32) -> Option<u32> {
    const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;
    let (bits, start_bits) = (
        x.to_bits().cast_signed(),
        span.start.to_bits().cast_signed(),
    );
    if bits == start_bits {
        return Some(0);
    }
    // A negative start can have a greater exponent than the rest of its interval.
    let (offset, inner_bits) = if start_bits < 0 {
        (
            start_bits.wrapping_sub(bits),
            start_bits.wrapping_sub(1) & i32::MAX,
        )
    } else {
        (bits - start_bits, start_bits)
    };
    let (offset, biased_exponent) = (offset.cast_unsigned(), inner_bits >> FRACTION_BITS);
    let offset_bits = (i32::from(span.level + f32::BIAS) + FRACTION_BITS as i32 - biased_exponent)
        .cast_unsigned();
    let is_linear =
        biased_exponent > 0 && (1..=FRACTION_BITS).contains(&offset_bits) && !span.is_point();
    (is_linear && offset >> offset_bits == 0).then(|| offset << (32 - offset_bits) >> 16)
}

#[derive(Clone, Debug)]
#[repr(C)]
pub struct DeviceStorage<T, const N: usize> {
    /// The cells in order, then the slots that were freed.
    entries: [Entry; N],
    cell_count: u16,
    allocated_count: u16,
    /// The number of calls of `add_nested`, modulo 2³², which seeds their rounding.
    nested_count: u32,
    sums: [T; N],
}

/// The cell count above which an incremental compaction is in progress.
pub(super) const fn compute_idle_capacity(capacity: usize) -> usize {
    capacity - 2
}

impl<T: Sums, const N: usize> DeviceStorage<T, N> {
    /// The last entry that satisfies `is_before`, or else the first. The steps are constants.
    #[inline(always)]
    fn search_entries(&self, is_before: impl Fn(Entry) -> bool) -> usize {
        let (mut index, mut remaining) = (0, N);
        while remaining > 1 {
            let step = remaining / 2;
            if is_before(self.entries[index + step]) {
                index += step;
            }
            remaining -= step;
        }
        index
    }

    #[inline(always)]
    fn get_slot(&self, index: usize) -> usize {
        self.entries[index].get_slot()
    }
}

impl<T: Sums, const N: usize> Storage<f32, T> for DeviceStorage<T, N> {
    // Every byte is zero, so that it takes no flash.
    const EMPTY: Self = Self {
        entries: [Entry {
            start_key: 0,
            level_and_slot: 0,
        }; N],
        cell_count: 0,
        allocated_count: 0,
        nested_count: 0,
        sums: [T::EMPTY; N],
    };
    const IS_INCREMENTAL: bool = true;

    #[inline(always)]
    fn cell_count(&self) -> usize {
        self.cell_count.into()
    }

    #[inline]
    fn get_span(&self, index: usize) -> DyadicInterval<f32> {
        self.entries[index].get_span()
    }

    #[inline]
    fn get_sums(&self, index: usize) -> T {
        self.sums[self.get_slot(index)]
    }

    #[inline]
    fn get_weight(&self, index: usize) -> f32 {
        self.sums[self.get_slot(index)].get_moments().weight()
    }

    fn count_starts_at_most(&self, x: f32) -> usize {
        // Every cell that starts at `x` sorts before this.
        self.find_index(DyadicInterval {
            start: x,
            level: i16::MIN,
        })
    }

    #[inline]
    fn find_index(&self, span: DyadicInterval<f32>) -> usize {
        let key = flip_positive_bits(span.start.to_bits());
        let is_before = |entry: Entry| {
            entry.start_key > key || entry.start_key == key && entry.get_span().level > span.level
        };
        let index = self.search_entries(is_before);
        index + usize::from(is_before(self.entries[index]))
    }

    #[inline]
    fn set_cell(&mut self, index: usize, cell: &Cell<f32, T>) {
        let entry = &mut self.entries[index];
        *entry = Entry::new(cell.span, entry.get_slot());
        self.sums[entry.get_slot()] = cell.sums;
    }

    fn insert_cell(&mut self, index: usize, cell: &Cell<f32, T>) {
        let count = self.cell_count();
        if self.cell_count == self.allocated_count {
            self.entries[count].level_and_slot = self.cell_count.into();
            self.allocated_count += 1;
        }
        self.cell_count += 1;
        self.move_cell_down(count, index);
        self.set_cell(index, cell);
    }

    fn remove_cell(&mut self, index: usize) {
        let entries = &mut self.entries[index..usize::from(self.cell_count)];
        let freed_entry = Entry {
            start_key: 0,
            ..entries[0]
        };
        shift_entries_down(entries);
        entries[entries.len() - 1] = freed_entry;
        self.cell_count -= 1;
    }

    #[inline]
    fn move_cell_down(&mut self, from: usize, to: usize) {
        let (moved_entry, entries) = (self.entries[from], &mut self.entries[to..=from]);
        shift_entries_up(entries);
        entries[0] = moved_entry;
    }

    fn add_nested(&mut self, index: usize, inner: &Cell<f32, T>) {
        let map = inner.span.compute_map_to(self.get_span(index));
        self.nested_count = self.nested_count.wrapping_add(1);
        self.sums[self.get_slot(index)].merge_rounded(
            &inner.sums,
            map,
            Dither::new(self.nested_count),
        );
    }

    fn scale_weights(&mut self, factor: f32) {
        self.sums.iter_mut().for_each(|sums| sums.scale(factor));
    }

    fn clear(&mut self) {
        self.entries
            .iter_mut()
            .for_each(|entry| entry.start_key = 0);
        (self.cell_count, self.allocated_count) = (0, 0);
    }

    #[inline(always)]
    fn try_add_sample(
        &mut self,
        x: f32,
        extra: T::Extra,
        state: &mut State<f32>,
    ) -> Result<(), usize> {
        let key = flip_positive_bits(x.to_bits());
        let index = self.search_entries(|entry| entry.start_key >= key);
        let entry = self.entries[index];
        if entry.start_key < key {
            return Err(0);
        }
        let sums = &mut self.sums[entry.get_slot()];
        // Weights order as their bits do. A split must wait for a compaction to free a slot.
        if sums.get_moments().weight().to_bits() >= state.saturation_weight.to_bits()
            && !entry.get_span().is_point()
            && usize::from(self.cell_count) <= compute_idle_capacity(N)
        {
            return Err(index + 1);
        }
        let dither = Dither::new(state.counter.unweighted_count as u32);
        if IS_SOFT_FLOAT && let Some(coordinate) = compute_fixed_coordinate(entry.get_span(), x) {
            sums.add_fixed(coordinate, extra, dither);
            return Ok(());
        }
        let u = entry.get_span().to_local_coordinate(x);
        if !u.is_fraction() {
            return Err(index + 1);
        }
        sums.add_dithered(u, extra, dither);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fixed_coordinate_equals_the_float_coordinate() {
        let values = [
            0.0, 1e-40, 3e-38, 0.3, 1.0, 1.5, 2.0, 2047.0, 2048.0, 2049.5, 3e38,
        ];
        let values = values.into_iter().flat_map(|x: f32| [x, -x]);
        let mut fixed_count = 0;
        for (anchor, level) in values
            .clone()
            .flat_map(|x| (-126..127).map(move |level| (x, level)))
        {
            let span = DyadicInterval::from_position(anchor, level);
            for x in values
                .clone()
                .filter(|&x| x >= span.start && x.to_bits() != (-0f32).to_bits() && span.is_valid())
            {
                if let Some(coordinate) = compute_fixed_coordinate(span, x) {
                    assert_eq!(
                        coordinate,
                        (span.to_local_coordinate(x) * 65_536.0) as u32,
                        "{x} in {span:?}"
                    );
                    fixed_count += usize::from(coordinate > 0);
                }
            }
        }
        assert!(fixed_count > 50, "{fixed_count}");
    }
}
