//! The unaggregated rows of a pane store.

use crate::model::Accumulator;
use anyhow::{Result, ensure};
use std::ops::Range;

/// A longer column grows at once to [`LARGE_CAPACITY`], which saves copies. Its unused pages are not resident.
const MAX_SMALL_ROWS: usize = 1536;
const LARGE_CAPACITY: usize = 16_384;

/// Rows by column, with their ticks. Lookups by tick require [`TickBuffer::sort_rows`].
#[derive(Clone, Debug, Default)]
pub struct TickBuffer {
    pub columns: Vec<Vec<f64>>,
    /// Empty if the ticks are row numbers, which are consecutive and end before `next_tick`.
    pub ticks: Vec<i64>,
    pub next_tick: i64,
    is_unsorted: bool,
}

impl TickBuffer {
    /// Validates stored rows. With `has_ticks`, each needs a tick.
    pub fn from_stored(
        columns: Vec<Vec<f64>>,
        ticks: Vec<i64>,
        field_count: usize,
        has_ticks: bool,
    ) -> Result<Self> {
        let buffer = Self {
            is_unsorted: !ticks.is_sorted(),
            columns,
            ticks,
            next_tick: 0,
        };
        let (row_count, column_count) = (buffer.count_rows(), buffer.columns.len());
        ensure!(
            column_count == 0 || column_count == field_count,
            "stored rows have {column_count} columns; expected {field_count}"
        );
        ensure!(
            (buffer.columns.iter())
                .all(|column| column.len() == row_count && column.iter().all(|x| x.is_finite())),
            "stored columns differ in length or contain a non-finite value"
        );
        let expected_count = if has_ticks { row_count } else { 0 };
        ensure!(
            buffer.ticks.len() == expected_count,
            "stored series has {} timestamps for {row_count} buffered rows; expected {expected_count}",
            buffer.ticks.len()
        );
        Ok(buffer)
    }

    pub fn count_rows(&self) -> usize {
        self.columns.first().map_or(0, Vec::len)
    }

    /// Appends rows. `ticks` is empty if they are numbered.
    pub fn append_rows(&mut self, columns: &[impl AsRef<[f64]>], ticks: impl Iterator<Item = i64>) {
        let (previous_count, last_index) = (self.count_rows(), self.ticks.len().saturating_sub(1));
        self.ticks.extend(ticks);
        self.is_unsorted |= !self.ticks[last_index..].is_sorted();
        if self.columns.is_empty() {
            self.columns.resize(columns.len(), Vec::new());
        }
        for (buffered, column) in self.columns.iter_mut().zip(columns) {
            let column = column.as_ref();
            if buffered.capacity() - buffered.len() < column.len() {
                // Doubling would waste up to half of the memory of many small series.
                let length = buffered.len() + column.len();
                let min_capacity = if length > MAX_SMALL_ROWS {
                    LARGE_CAPACITY
                } else {
                    0
                };
                let capacity = length.max(buffered.len() / 4 * 5).max(min_capacity);
                buffered.reserve_exact(capacity - buffered.len());
            }
            buffered.extend_from_slice(column);
        }
        self.next_tick = self
            .next_tick
            .saturating_add((self.count_rows() - previous_count) as i64);
    }

    /// Sorts the rows by tick, keeping the input order of equal ticks.
    pub fn sort_rows(&mut self) {
        if !std::mem::take(&mut self.is_unsorted) {
            return;
        }
        let mut order: Vec<(i64, usize)> = self.ticks.iter().copied().zip(0..).collect();
        order.sort_by_key(|&(tick, _)| tick);
        self.ticks = order.iter().map(|&(tick, _)| tick).collect();
        for column in &mut self.columns {
            *column = order.iter().map(|&(_, index)| column[index]).collect();
        }
    }

    pub fn get_tick(&self, index: usize) -> i64 {
        let compute_row_number = || {
            self.next_tick
                .saturating_sub((self.count_rows() - index) as i64)
        };
        self.ticks
            .get(index)
            .copied()
            .unwrap_or_else(compute_row_number)
    }

    /// Counts the rows older than `tick`.
    pub fn count_rows_before(&self, tick: i64) -> usize {
        if self.ticks.is_empty() {
            tick.saturating_sub(self.get_tick(0))
                .clamp(0, self.count_rows() as i64) as usize
        } else {
            self.ticks.partition_point(|&other| other < tick)
        }
    }

    /// Counts the rows that are not newer than `tick`.
    pub fn count_rows_through(&self, tick: i64) -> usize {
        self.count_rows_before(tick.saturating_add(1))
    }

    pub fn slice_columns(&self, rows: Range<usize>) -> Vec<&[f64]> {
        self.columns
            .iter()
            .map(|column| &column[rows.clone()])
            .collect()
    }

    pub fn insert_rows_into(&self, accumulator: &mut impl Accumulator, rows: Range<usize>) {
        if !rows.is_empty() {
            accumulator.insert_rows(&self.slice_columns(rows));
        }
    }

    pub fn drop_oldest_rows(&mut self, row_count: usize) {
        self.columns
            .iter_mut()
            .for_each(|column| drop(column.drain(..row_count)));
        self.ticks.drain(..row_count.min(self.ticks.len()));
    }
}
