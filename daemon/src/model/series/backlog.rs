//! Buffers rows by series, so that each series inserts in bulk and several insert in parallel.

use super::grouping::{BatchSlice, Route};
use crate::model::rows::{RowBuffer, Rows};
use crate::types::has_nan;
use rayon::prelude::*;

/// Rows per series that amortize the cache misses of loading its accumulator.
const TARGET_ROWS_PER_SERIES: usize = 6144;
const MAX_BUFFERED_ROWS: usize = 1 << 18;
/// Minimum row count for a parallel flush, and for a single series to bypass the buffer.
const MIN_PARALLEL_ROWS: usize = 4096;

/// Minimum mean row count per series at which selecting columns is faster than appending row by row.
const MIN_SELECTED_ROWS_PER_SERIES: usize = 4;

/// The buffered rows of one series set.
#[derive(Default)]
pub struct Backlog {
    /// Indexed by series.
    buffers: Vec<RowBuffer>,
    /// Indices of the non-empty buffers.
    pending_series: Vec<usize>,
    row_count: usize,
    row_numbers: Vec<u64>,
    /// For each series, the indices of its rows in the current slice.
    selected_rows: Vec<Vec<u32>>,
}

impl Backlog {
    /// Buffers the complete rows of `route`, whose values are `columns`, with row numbers and timestamps if requested. A large slice of
    /// one series may be passed directly to `insert_rows`.
    pub fn add_rows(
        &mut self,
        slice: &BatchSlice,
        route: &Route,
        columns: &[&[f64]],
        with_row_numbers: bool,
        with_times: bool,
        insert_rows: impl FnOnce(usize, &Rows),
    ) {
        let Some(max_series_index) = route.iter_series_indices().max() else {
            return;
        };
        let (batch, range) = (slice.batch, slice.rows.clone());
        let times = batch
            .times
            .as_ref()
            .filter(|_| with_times)
            .map_or(&[][..], |times| &times[range.clone()]);
        self.row_numbers.clear();
        if with_row_numbers {
            self.row_numbers
                .extend(range.clone().map(|row| slice.first_row_number + row as u64));
        }
        let slice_rows = Rows {
            columns,
            row_numbers: &self.row_numbers,
            times,
            ..Rows::default()
        };
        if self.buffers.len() <= max_series_index {
            self.buffers
                .resize_with(max_series_index + 1, || RowBuffer::new(columns.len()));
        }

        let has_gaps = columns.iter().any(|column| has_nan(column));
        if route.series_of_group.len() == 1 && !has_gaps {
            // Tracked series are slow enough to gain from a parallel flush, if there are several.
            let can_bypass = !with_row_numbers || self.buffers.len() == 1;
            let buffer = &mut self.buffers[max_series_index];
            if buffer.is_empty() && can_bypass && slice_rows.len() >= MIN_PARALLEL_ROWS {
                return insert_rows(max_series_index, &slice_rows);
            }
            self.pending_series
                .extend(buffer.is_empty().then_some(max_series_index));
            self.row_count += slice_rows.len();
            return buffer.extend(&slice_rows);
        }
        let groups = batch
            .groups
            .as_ref()
            .map_or(&[][..], |groups| &groups.row_group_indices[range]);
        let is_complete = |row: usize| match columns {
            [column] if !column[row].is_nan() => true,
            _ => (route.join_mode).accepts_row(columns.iter().map(|column| column[row])),
        };
        if groups.len() >= MIN_SELECTED_ROWS_PER_SERIES * self.buffers.len() {
            self.selected_rows.resize(self.buffers.len(), Vec::new());
            if has_gaps {
                select_rows_by_series(groups, route, is_complete, &mut self.selected_rows);
            } else {
                select_rows_by_series(groups, route, |_| true, &mut self.selected_rows);
            }
            let max_capacity = MAX_BUFFERED_ROWS / self.buffers.len();
            let selections = self.buffers.iter_mut().zip(&mut self.selected_rows);
            for (series, (buffer, rows)) in selections.enumerate() {
                if !rows.is_empty() {
                    self.pending_series
                        .extend(buffer.is_empty().then_some(series));
                    buffer.extend_selected(&slice_rows, rows);
                    self.row_count += rows.len();
                }
                rows.clear();
                // Sorted input gives each series a whole slice once.
                rows.shrink_to(max_capacity);
            }
            return;
        }
        for row in 0..slice_rows.len() {
            let group = groups.get(row).map_or(0, |&group| group as usize);
            if let Some(series) = route.series_of_group[group]
                && (!has_gaps || is_complete(row))
            {
                let buffer = &mut self.buffers[series];
                if buffer.is_empty() {
                    self.pending_series.push(series);
                }
                buffer.push(&slice_rows, row);
                self.row_count += 1;
            }
        }
    }

    /// Whether no row is buffered.
    pub fn is_empty(&self) -> bool {
        self.row_count == 0
    }

    /// Whether enough rows are buffered for an efficient flush.
    pub fn is_full(&self) -> bool {
        self.row_count
            >= (TARGET_ROWS_PER_SERIES * self.buffers.len())
                .clamp(8 * MIN_PARALLEL_ROWS, MAX_BUFFERED_ROWS)
    }

    /// Calls `insert_rows` for each series with buffered rows, and concatenates the results in series order.
    /// Each buffer retains a capacity of at most `max_capacity` rows.
    pub fn drain_rows<S: Send, T: Send>(
        &mut self,
        series: &mut [S],
        max_capacity: usize,
        insert_rows: impl Fn(&mut S, &Rows) -> Vec<T> + Sync,
    ) -> Vec<T> {
        let flush_buffer = |series: &mut S, buffer: &mut RowBuffer| {
            let outcome = buffer.with_rows(|row_count| insert_rows(series, row_count));
            buffer.clear(max_capacity);
            outcome
        };
        let outcomes: Vec<_> =
            if self.pending_series.len() > 1 && self.row_count >= MIN_PARALLEL_ROWS {
                (series.par_iter_mut().zip(&mut self.buffers))
                    .filter(|(_, buffer)| !buffer.is_empty())
                    .map(|(series, buffer)| flush_buffer(series, buffer))
                    .collect()
            } else {
                self.pending_series.sort_unstable();
                (self.pending_series.iter())
                    .map(|&index| flush_buffer(&mut series[index], &mut self.buffers[index]))
                    .collect()
            };
        self.pending_series.clear();
        self.row_count = 0;
        let joined = outcomes.into_iter().reduce(|mut slice_rows, more| {
            slice_rows.extend(more);
            slice_rows
        });
        joined.unwrap_or_default()
    }
}

#[inline(never)]
fn select_rows_by_series(
    groups: &[u32],
    route: &Route,
    is_complete: impl Fn(usize) -> bool,
    selected_rows: &mut [Vec<u32>],
) {
    let series_of_group = &route.series_of_group[..];
    for (&group, row) in groups.iter().zip(0..) {
        if let Some(series) = series_of_group[group as usize]
            && is_complete(row as usize)
        {
            selected_rows[series].push(row);
        }
    }
}
