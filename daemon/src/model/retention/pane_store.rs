//! Rows by tick: the newest unaggregated, older ones aggregated in panes.
//!
//! Aggregation is deferred as long as the buffer budget allows. A low-rate series then needs no
//! accumulator, inserts happen in bulk, and rows that expire between reports are never aggregated.
//! Neither the time of aggregation nor the order of the rows affects which rows are retained.

use super::RetentionPolicy;
use super::tick_buffer::TickBuffer;
use crate::model::{Accumulator, MergeMode, Rows};
use crate::state::v2::panes as stored;
use crate::types::seconds_to_ticks;
use anyhow::{Result, ensure};
use densight_core::forget::Schedule;
use std::ops::Range;

/// Enough rows for a bulk insert to run at full speed.
const BULK_ROWS: usize = 4096;
/// Without retention, this many rows may wait for the first report. They take less memory than an accumulator.
const MAX_DEFERRED_ROWS: usize = 16_384;
/// Limits on the rows and panes that are ahead of the watermark.
const MAX_FUTURE_ROWS: usize = 4096;
const MAX_PANE_COUNT: usize = 64;

/// The accumulator of a tick range.
#[derive(Clone, Debug)]
struct Pane<S> {
    /// The pane expires with this tick.
    start: i64,
    /// The reference tick of the weights.
    end: i64,
    accumulator: S,
}

/// The retained rows of one series.
#[derive(Clone, Debug)]
pub struct PaneStore<S> {
    retention: Option<RetentionPolicy>,
    /// Rows that have expired at this tick are dropped.
    pub watermark: i64,
    buffer: TickBuffer,
    open_pane: Option<Pane<Box<S>>>,
    /// Sorted by start.
    closed_panes: Vec<Pane<Vec<u8>>>,
    /// Cached merge of a range of `closed_panes`.
    closed_aggregate: Option<(Range<usize>, Pane<Vec<u8>>)>,
    /// Buffered row count that triggers the next expiry check.
    next_expiry_row_count: usize,
    /// Whether the retained rows exceed the buffer budget, so that deferring aggregation has no benefit.
    is_over_budget: bool,
    /// How panes of one tick range are merged. It is concurrent only within [`PaneStore::merge_store`].
    pane_merge_mode: MergeMode,
}

impl<S: Accumulator> PaneStore<S> {
    /// Creates an empty store.
    pub fn new(retention: Option<RetentionPolicy>) -> Self {
        Self {
            retention,
            watermark: i64::MIN,
            buffer: TickBuffer::default(),
            open_pane: None,
            closed_panes: Vec::new(),
            closed_aggregate: None,
            next_expiry_row_count: retention.map_or(MAX_DEFERRED_ROWS, |_| BULK_ROWS),
            is_over_budget: false,
            pane_merge_mode: MergeMode::Consecutive,
        }
    }

    /// Validates a stored pane store with `field_count` fields.
    pub fn from_stored(
        store: stored::PaneStore,
        retention: Option<RetentionPolicy>,
        field_count: usize,
    ) -> Result<Self> {
        let mut loaded = Self::new(retention);
        loaded.buffer = TickBuffer::from_stored(
            store.buffered_columns,
            store.ticks,
            field_count,
            loaded.has_timestamps(),
        )?;
        loaded.watermark = store.newest_tick.unwrap_or(i64::MIN);
        loaded.buffer.next_tick = store.newest_tick.map_or(0, |tick| tick.saturating_add(1));
        ensure!(
            store.closed_panes.is_sorted_by_key(|pane| pane.start),
            "stored panes are not sorted"
        );
        for stored::Pane {
            start,
            end,
            accumulator,
        } in store.closed_panes
        {
            if retention.is_some() {
                S::create_empty().merge_serialized(&accumulator, 1.0)?;
            }
            loaded.closed_panes.push(Pane {
                start,
                end,
                accumulator,
            });
        }
        Ok(loaded)
    }

    /// Converts to the stored form, without the times of the series.
    pub fn into_stored(mut self) -> stored::PaneStore {
        if self.retention.is_none() {
            self.flush_rows();
            self.get_open_pane(0, 0);
        }
        self.close_pane();
        let convert_pane = |Pane {
                                start,
                                end,
                                accumulator,
                            }| stored::Pane {
            start,
            end,
            accumulator,
        };
        stored::PaneStore {
            newest_tick: (self.retention.is_some() && self.watermark > i64::MIN)
                .then_some(self.watermark),
            clock_skew: 0,
            closed_panes: self.closed_panes.into_iter().map(convert_pane).collect(),
            buffered_columns: self.buffer.columns,
            ticks: self.buffer.ticks,
        }
    }

    fn has_timestamps(&self) -> bool {
        self.retention
            .is_some_and(|retention| retention.span.is_time())
    }

    /// Inserts rows, which need timestamps under time-based retention. About `buffer_budget` values may stay unaggregated.
    pub fn insert_rows(&mut self, rows: &Rows, buffer_budget: usize) {
        if size_of::<S>() == 0 || rows.is_empty() {
            return;
        } else if self.retention.is_none() && rows.len() >= BULK_ROWS {
            self.flush_rows();
            return self.get_open_pane(0, 0).insert_rows(rows.columns);
        }
        let times = if self.has_timestamps() {
            rows.times
        } else {
            &[]
        };
        (self.buffer).append_rows(
            rows.columns,
            times.iter().map(|&time| seconds_to_ticks(time)),
        );
        if times.is_empty() {
            self.watermark = self.buffer.next_tick - 1;
        }
        if self.is_over_budget && rows.len() >= BULK_ROWS {
            self.next_expiry_row_count = 0;
        }
        self.enforce_budget(buffer_budget);
    }

    fn enforce_budget(&mut self, buffer_budget: usize) {
        if self.buffer.count_rows() < self.next_expiry_row_count {
            return;
        }
        self.drop_expired_rows();
        let values_per_row = self.buffer.columns.len() * if self.has_timestamps() { 3 } else { 1 };
        self.is_over_budget |= self.retention.is_none_or(|retention| {
            let max_row_count = retention.get_exact_row_count() + buffer_budget / values_per_row;
            self.buffer.count_rows() > max_row_count
                || retention.get_retained_row_count() > max_row_count as u64
        });
        if self.is_over_budget {
            self.flush_rows();
        }
        self.next_expiry_row_count = self.buffer.count_rows() * 3 / 2 + BULK_ROWS;
    }

    /// Inserts a serialized accumulator of `row_count` rows, which have the timestamp `tick` if one is needed.
    pub fn insert_accumulator(
        &mut self,
        accumulator: &[u8],
        row_count: u64,
        mut tick: i64,
    ) -> Result<()> {
        let Some(RetentionPolicy { schedule, span }) = self.retention else {
            return self.get_open_pane(0, 0).merge_serialized(accumulator, 1.0);
        };
        S::create_empty().merge_serialized(accumulator, 1.0)?;
        if !span.is_time() {
            self.close_all_panes();
            self.buffer.next_tick = self.buffer.next_tick.saturating_add_unsigned(row_count);
            tick = self.buffer.next_tick - 1;
            self.watermark = tick;
        }
        self.drop_expired_rows();
        self.insert_closed_pane(Pane {
            start: schedule.compute_pane_start(tick),
            end: tick,
            accumulator: accumulator.into(),
        });
        Ok(())
    }

    /// Aggregates the rows that are retained at the tick `now`.
    pub fn aggregate_panes(&mut self, now: i64) -> S {
        let Some(RetentionPolicy { schedule, .. }) = self.retention else {
            if self.open_pane.is_some() {
                self.flush_rows();
            }
            // Further reports would aggregate the same rows again.
            self.next_expiry_row_count = BULK_ROWS;
            let mut total = (self.open_pane.as_ref())
                .map_or_else(S::create_empty, |pane| S::clone(&pane.accumulator));
            self.buffer
                .insert_rows_into(&mut total, 0..self.buffer.count_rows());
            return total;
        };
        self.flush_rows();
        // The row rate may have decreased.
        self.is_over_budget = false;
        let horizon = schedule.compute_horizon(now);
        let mut total = match self
            .open_pane
            .as_ref()
            .filter(|pane| (horizon..=now).contains(&pane.start))
        {
            Some(pane) => {
                let mut accumulator = S::clone(&pane.accumulator);
                apply_decay(&mut accumulator, schedule.compute_weight(pane.end, now));
                accumulator
            }
            None => S::create_empty(),
        };
        let indices = self.find_closed_panes(horizon, now);
        if !indices.is_empty() {
            self.closed_aggregate
                .take_if(|(cached_indices, _)| *cached_indices != indices);
            let (_, sum) = (self.closed_aggregate).get_or_insert_with(|| {
                (
                    indices.clone(),
                    merge_panes::<S>(
                        &self.closed_panes[indices],
                        &schedule,
                        MergeMode::Consecutive,
                    ),
                )
            });
            merge_validated(
                &mut total,
                &sum.accumulator,
                schedule.compute_weight(sum.end, now),
            );
        }
        let rows = self.buffer.count_rows_before(horizon)..self.buffer.count_rows_through(now);
        if !schedule.has_decay() {
            self.buffer.insert_rows_into(&mut total, rows);
        } else if !rows.is_empty() {
            // Rows between the watermark and `now` need weights, so they go through temporary panes.
            let mut newest = Self {
                watermark: now,
                buffer: self.buffer.clone(),
                ..Self::new(self.retention)
            };
            newest.aggregate_buffered_rows(rows.end, i64::MIN);
            newest.close_pane();
            for pane in &newest.closed_panes {
                merge_validated(
                    &mut total,
                    &pane.accumulator,
                    schedule.compute_weight(pane.end, now),
                );
            }
        }
        total
    }

    fn find_closed_panes(&self, horizon: i64, now: i64) -> Range<usize> {
        self.closed_panes
            .partition_point(|pane| pane.start < horizon)
            ..self.closed_panes.partition_point(|pane| pane.start <= now)
    }

    /// Counts the buffered rows and panes before `tick`. It is exact only after [`PaneStore::flush_rows`].
    pub fn count_entries_before(&self, tick: i64) -> usize {
        self.buffer.count_rows_before(tick)
            + self.closed_panes.partition_point(|pane| pane.start < tick)
            + usize::from(
                self.open_pane
                    .as_ref()
                    .is_some_and(|pane| pane.start < tick),
            )
    }

    /// Returns the newest tick that is not after `now`.
    pub fn find_newest_tick(&self, now: i64) -> Option<i64> {
        let pane_ends = self
            .closed_panes
            .iter()
            .map(|pane| pane.end)
            .chain(self.open_pane.as_ref().map(|pane| pane.end));
        self.buffer
            .ticks
            .iter()
            .copied()
            .chain(pane_ends)
            .filter(|&tick| tick <= now)
            .max()
    }

    /// Adds `shift` to every tick.
    pub fn shift_ticks(&mut self, shift: i64) {
        self.close_pane();
        self.closed_aggregate = None;
        let pane_ticks = self
            .closed_panes
            .iter_mut()
            .flat_map(|pane| [&mut pane.start, &mut pane.end]);
        for tick in pane_ticks
            .chain(&mut self.buffer.ticks)
            .chain([&mut self.watermark])
        {
            *tick = tick.saturating_add(shift);
        }
    }

    /// Merges a store with the same retention policy. Time-based stores are aligned by timestamp,
    /// row-based stores at their newest rows.
    pub fn merge_store(&mut self, mut other: Self, mode: MergeMode) -> Result<()> {
        let Some(retention) = self.retention else {
            self.flush_rows();
            let total = self.get_open_pane(0, 0);
            return (other.closed_panes.iter())
                .try_for_each(|pane| total.merge_in_mode(&pane.accumulator, 1.0, mode));
        };
        if self.watermark == i64::MIN && self.count_entries_before(i64::MAX) == 0 {
            *self = other;
            return Ok(());
        } else if self.has_timestamps() {
            self.watermark = self.watermark.max(other.watermark);
            self.pane_merge_mode = mode;
            self.aggregate_excess_rows(&mut other, retention.get_exact_row_count());
            self.buffer
                .append_rows(&other.buffer.columns, other.buffer.ticks.into_iter());
            self.enforce_budget(0);
        } else {
            self.close_all_panes();
            other.close_all_panes();
            if other.watermark > self.watermark {
                std::mem::swap(self, &mut other);
            }
            other.shift_ticks(self.watermark.saturating_sub(other.watermark));
            self.pane_merge_mode = mode;
        }
        other
            .closed_panes
            .into_iter()
            .for_each(|pane| self.insert_closed_pane(pane));
        self.pane_merge_mode = MergeMode::Consecutive;
        Ok(())
    }

    /// Aggregates all but the newest `exact_row_count` rows of both stores, each store separately.
    /// Their buffers start at different ticks, so their union would have a spurious shift there.
    fn aggregate_excess_rows(&mut self, other: &mut Self, exact_row_count: usize) {
        if self.buffer.count_rows() + other.buffer.count_rows() <= exact_row_count {
            return;
        }
        let ticks = self.buffer.ticks.iter().chain(&other.buffer.ticks);
        let mut ticks = Vec::from_iter(ticks.copied().filter(|&tick| tick <= self.watermark));
        let Some(index) = ticks.len().checked_sub(exact_row_count + 1) else {
            return;
        };
        let last_tick = *ticks.select_nth_unstable(index).1;
        for store in [self, other] {
            store.drop_expired_rows();
            store.aggregate_buffered_rows(store.buffer.count_rows_before(last_tick), i64::MIN);
            store.close_pane();
        }
    }

    fn drop_expired_rows(&mut self) {
        let Some(retention) = self.retention else {
            return;
        };
        let horizon = retention.schedule.compute_horizon(self.watermark);
        self.buffer.sort_rows();
        self.buffer
            .drop_oldest_rows(self.buffer.count_rows_before(horizon));
        self.open_pane.take_if(|pane| pane.start < horizon);
        if self
            .closed_panes
            .first()
            .is_some_and(|pane| pane.start < horizon)
        {
            self.closed_panes.retain(|pane| pane.start >= horizon);
            self.closed_aggregate = None;
        }
    }

    /// Aggregates every buffered row that need not stay exact.
    pub fn flush_rows(&mut self) {
        self.drop_expired_rows();
        let row_count = self.buffer.count_rows();
        let Some(retention) = self.retention else {
            if row_count > 0 {
                let buffer = std::mem::take(&mut self.buffer);
                buffer.insert_rows_into(self.get_open_pane(0, 0), 0..row_count);
            }
            return;
        };
        let aggregated_count = (self.buffer.count_rows_through(self.watermark))
            .max(row_count.saturating_sub(MAX_FUTURE_ROWS))
            .saturating_sub(retention.get_exact_row_count());
        self.aggregate_buffered_rows(aggregated_count, i64::MIN);
    }

    /// Moves the oldest `row_count` buffered rows to their panes, which start no earlier than `min_start`.
    fn aggregate_buffered_rows(&mut self, row_count: usize, min_start: i64) {
        let Some(RetentionPolicy { schedule, .. }) = self.retention else {
            return;
        };
        let (mut buffer, mut index) = (std::mem::take(&mut self.buffer), 0);
        while index < row_count {
            let tick = buffer.get_tick(index);
            let end = schedule.compute_step_end(tick).saturating_add(1);
            let rows = index..buffer.count_rows_before(end).clamp(index + 1, row_count);
            index = rows.end;
            let start = schedule.compute_pane_start(tick).max(min_start);
            if start >= schedule.compute_horizon(self.watermark) {
                let accumulator = self.get_open_pane(start, buffer.get_tick(index - 1));
                buffer.insert_rows_into(accumulator, rows);
            }
        }
        buffer.drop_oldest_rows(row_count);
        self.buffer = buffer;
    }

    /// Returns the accumulator of the pane at `start`, with weights decayed to `tick`.
    fn get_open_pane(&mut self, start: i64, tick: i64) -> &mut S {
        let compute_weight = |from, to| {
            self.retention
                .map_or(1.0, |retention| retention.schedule.compute_weight(from, to))
        };
        let weights = (self.open_pane.as_ref().filter(|pane| pane.start == start)).map(|pane| {
            (
                compute_weight(pane.end, tick),
                compute_weight(tick, pane.end),
            )
        });
        // Rows older than the open step get their weight when the two panes are merged.
        if weights.is_none_or(|(_, row_weight)| row_weight < 1.0) {
            self.close_pane();
        }
        let pane = self.open_pane.get_or_insert_with(|| Pane {
            start,
            end: tick,
            accumulator: Box::new(S::create_empty()),
        });
        apply_decay(
            &mut *pane.accumulator,
            weights.map_or(1.0, |(pane_weight, _)| pane_weight),
        );
        pane.end = pane.end.max(tick);
        &mut pane.accumulator
    }

    fn close_pane(&mut self) {
        if let Some(Pane {
            start,
            end,
            accumulator,
        }) = self.open_pane.take()
        {
            self.insert_closed_pane(Pane {
                start,
                end,
                accumulator: accumulator.into_bytes(),
            });
        }
    }

    fn close_all_panes(&mut self) {
        let Some(retention) = self.retention else {
            return;
        };
        self.flush_rows();
        self.aggregate_buffered_rows(
            self.buffer.count_rows(),
            retention.schedule.compute_horizon(self.watermark),
        );
        self.close_pane();
    }

    /// Inserts a closed pane, or merges it into the pane of the same tick range.
    fn insert_closed_pane(&mut self, pane: Pane<Vec<u8>>) {
        let panes = &mut self.closed_panes;
        let Some(RetentionPolicy { schedule, .. }) = self.retention else {
            return panes.push(pane);
        };
        let get_key = |pane: &Pane<_>| schedule.compute_pane_start(pane.start);
        match panes.binary_search_by_key(&get_key(&pane), get_key) {
            Ok(index) => {
                panes[index] = merge_panes::<S>(
                    &[panes[index].clone(), pane],
                    &schedule,
                    self.pane_merge_mode,
                )
            }
            Err(index) => panes.insert(index, pane),
        }
        if panes.len() > MAX_PANE_COUNT {
            panes.retain(|pane| pane.start >= schedule.compute_horizon(self.watermark));
            panes.truncate(MAX_PANE_COUNT);
        }
        self.closed_aggregate = None;
    }
}

fn apply_decay(accumulator: &mut impl Accumulator, weight: f32) {
    if weight < 1.0 {
        accumulator.scale_weights(weight);
    }
}

fn merge_panes<S: Accumulator>(
    panes: &[Pane<Vec<u8>>],
    schedule: &Schedule,
    mode: MergeMode,
) -> Pane<Vec<u8>> {
    let start = panes
        .iter()
        .map(|pane| pane.start)
        .min()
        .unwrap_or_default();
    let end = panes.iter().map(|pane| pane.end).max().unwrap_or_default();
    let mut sum = S::create_empty();
    for pane in panes.iter().rev() {
        // See `merge_validated` for the result.
        _ = sum.merge_in_mode(
            &pane.accumulator,
            schedule.compute_weight(pane.end, end),
            mode,
        );
    }
    Pane {
        start,
        end,
        accumulator: sum.into_bytes(),
    }
}

/// Panes are created locally or validated on load, so a merge fails only for a negligible weight.
fn merge_validated(accumulator: &mut impl Accumulator, bytes: &[u8], weight: f32) {
    _ = accumulator.merge_serialized(bytes, weight);
}
