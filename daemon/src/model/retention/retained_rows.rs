//! The retained rows of one series, with its clock.

use super::pane_store::PaneStore;
use super::{Present, RetentionPolicy};
use crate::model::rows::RowBuffer;
use crate::model::{Accumulator, MergeMode, Rows};
use crate::state::v2::panes as stored;
use crate::types::seconds_to_ticks;
use anyhow::Result;
use densight_core::forget::{ClockChange, Schedule, TimeCounts, Watermark};
use std::ops::Range;

/// Further rows of an unconfirmed run go to the panes of their own timestamps.
const MAX_PROVISIONAL_ROWS: usize = 1 << 16;

/// Without new rows, [`RetainedRows::aggregate_rows`] is equal at times with equal keys.
pub type CacheKey = (i64, usize);

/// The rows of one series under its retention policy.
///
/// On live input each series follows its own timestamps, and ages by the set's clock only while it
/// is idle. A skewed clock therefore expires no other series.
pub struct RetainedRows<S> {
    retention: Option<RetentionPolicy>,
    store: PaneStore<S>,
    watermark: Watermark,
    /// The rows of the watermark's provisional run.
    provisional_rows: RowBuffer,
    /// The store before the last clock change, in case the stream returns to that clock.
    previous_store: Option<Box<PaneStore<S>>>,
    /// The newest timestamp, outliers included.
    max_tick: Option<i64>,
    /// [`Present::elapsed`] when the last live row arrived.
    pub arrival_tick: i64,
}

impl<S: Accumulator> RetainedRows<S> {
    pub fn new(retention: Option<RetentionPolicy>, field_count: usize) -> Self {
        Self {
            retention,
            store: PaneStore::new(retention),
            watermark: Watermark::new(),
            provisional_rows: RowBuffer::new(field_count),
            previous_store: None,
            max_tick: None,
            arrival_tick: 0,
        }
    }

    fn get_time_schedule(&self) -> Option<Schedule> {
        self.retention?.get_time_schedule()
    }

    /// Inserts rows. About `buffer_budget` values may stay unaggregated.
    pub fn insert_rows(&mut self, rows: &Rows, present: Present, buffer_budget: usize) {
        let Some(schedule) = self.get_time_schedule() else {
            return self.store.insert_rows(rows, buffer_budget);
        };
        let max_time = rows
            .times
            .iter()
            .fold(f64::MIN, |max, &time| if time > max { time } else { max });
        self.max_tick = self.max_tick.max(Some(seconds_to_ticks(max_time)));
        if let Some(watermark) = present.recorded_watermark {
            self.store.watermark = watermark;
            return self.store.insert_rows(rows, buffer_budget);
        }
        let mut start = 0;
        for (index, &time) in rows.times.iter().enumerate() {
            let (had_run, previous_now) = (
                self.watermark.get_run_length() > 0,
                self.watermark.get_now(),
            );
            let change = self
                .watermark
                .observe_tick(seconds_to_ticks(time), &schedule);
            let run_length = self.watermark.get_run_length();
            if !had_run && run_length == 0 && change.is_none() {
                continue;
            }
            self.insert_confirmed_rows(rows, start..index, previous_now, buffer_budget);
            if change.is_some() {
                self.apply_change(change);
            } else if run_length <= 1 || self.provisional_rows.count_rows() >= MAX_PROVISIONAL_ROWS
            {
                self.release_provisional_rows();
            }
            start = index;
            if run_length > 0 {
                self.provisional_rows.push(rows, index);
                start += 1;
            }
        }
        self.insert_confirmed_rows(
            rows,
            start..rows.len(),
            self.watermark.get_now(),
            buffer_budget,
        );
    }

    fn insert_confirmed_rows(
        &mut self,
        rows: &Rows,
        range: Range<usize>,
        now: Option<i64>,
        buffer_budget: usize,
    ) {
        if !range.is_empty() {
            self.store.watermark = now.unwrap_or(i64::MIN);
            let columns: Vec<_> = rows
                .columns
                .iter()
                .map(|column| &column[range.clone()])
                .collect();
            let rows = Rows {
                columns: &columns,
                times: &rows.times[range],
                ..Rows::default()
            };
            self.store.insert_rows(&rows, buffer_budget);
        }
    }

    fn release_provisional_rows(&mut self) {
        self.provisional_rows
            .with_rows(|rows| self.store.insert_rows(rows, 0));
        self.provisional_rows.clear(0);
    }

    /// Moves the store to the clock that the watermark has changed to.
    fn apply_change(&mut self, change: Option<ClockChange>) {
        match change {
            None => return self.release_provisional_rows(),
            Some(ClockChange::Return) => {
                if let Some(store) = self.previous_store.take() {
                    self.store = *store;
                }
            }
            Some(ClockChange::Leap) => self.previous_store = Some(Box::new(self.store.clone())),
            Some(ClockChange::Reset { shift }) => {
                self.previous_store = Some(Box::new(self.store.clone()));
                self.store.shift_ticks(shift);
            }
        }
        self.store.watermark = self.watermark.get_now().unwrap_or(i64::MIN);
        self.release_provisional_rows();
        if let Some(ClockChange::Leap) = change {
            // The clone holds the expired rows, so that the next clone need not.
            self.store.flush_rows();
        }
    }

    /// Inserts a serialized accumulator of `row_count` rows that arrived at the present.
    pub fn insert_accumulator(
        &mut self,
        accumulator: &[u8],
        row_count: u64,
        time: f64,
        present: Present,
    ) -> Result<()> {
        let tick = seconds_to_ticks(time);
        if self.get_time_schedule().is_some() {
            self.store.watermark = present.recorded_watermark.unwrap_or(present.now);
            self.max_tick = self.max_tick.max(Some(tick));
            self.follow_set_clock(present);
        }
        self.store.insert_accumulator(accumulator, row_count, tick)
    }

    /// Restarts the clock of the series with no skew, as after recorded input.
    pub fn follow_set_clock(&mut self, present: Present) {
        self.release_provisional_rows();
        self.previous_store = None;
        if let Some(newest_tick) = self.find_newest_tick(present.now) {
            self.restart_clock(newest_tick, 0, present);
        }
    }

    /// `clock_skew` is how far the series' clock is behind that of the set.
    fn restart_clock(&mut self, newest_tick: i64, clock_skew: i64, present: Present) {
        self.watermark.restart_at(newest_tick);
        let idle_ticks = present
            .now
            .saturating_sub(clock_skew)
            .saturating_sub(newest_tick);
        self.arrival_tick = present.elapsed.saturating_sub(idle_ticks);
    }

    /// Decides the provisional rows at the end of live input.
    pub fn finish_input(&mut self, present: Present) {
        if let Some(schedule) = self.get_time_schedule() {
            let max_tick = present.now.saturating_add(schedule.get_tolerance());
            let is_leap = self.watermark.get_provisional_leap().is_some();
            let change = self.watermark.finish_stream(max_tick, &schedule);
            self.apply_change(change);
            if is_leap && change.is_some() {
                self.follow_set_clock(present);
            }
        }
    }

    pub fn has_provisional_rows(&self) -> bool {
        !self.provisional_rows.is_empty()
    }

    pub fn get_time_counts(&self) -> TimeCounts {
        self.watermark.get_counts()
    }

    /// Returns the present on the clock of this series, under time-based retention.
    pub fn compute_now(&self, present: Present) -> Option<i64> {
        let schedule = self.get_time_schedule()?;
        let Some(newest_tick) = self
            .watermark
            .get_now()
            .filter(|_| present.recorded_watermark.is_none())
        else {
            return Some(present.now);
        };
        // The set's clock confirms the first rows after an idle period.
        if let Some(tick) = self.watermark.get_provisional_leap()
            && tick <= present.now.saturating_add(schedule.get_tolerance())
        {
            return Some(tick.max(present.now));
        }
        let now =
            newest_tick.saturating_add(present.elapsed.saturating_sub(self.arrival_tick).max(0));
        let max_jitter = schedule.get_pane_length().min(schedule.get_tolerance() / 8);
        Some(if now.abs_diff(present.now) <= max_jitter.unsigned_abs() {
            present.now.max(newest_tick)
        } else {
            now
        })
    }

    /// Returns the newest timestamp that is not after `now`.
    fn find_newest_tick(&self, now: i64) -> Option<i64> {
        self.max_tick.filter(|&tick| tick <= now).or_else(|| {
            let live_tick = self.watermark.get_now().filter(|&tick| tick <= now);
            self.store.find_newest_tick(now).max(live_tick)
        })
    }

    /// Under time-based retention, whether a full window or half-life has elapsed without a row.
    pub fn is_stale(&self, present: Present) -> Option<bool> {
        let (now, span) = (self.compute_now(present)?, self.retention?.get_span_ticks());
        Some(
            self.find_newest_tick(now)
                .is_none_or(|tick| now.saturating_sub(tick) >= span),
        )
    }

    /// Whether the series had rows, and all of them have expired by time.
    pub fn has_expired(&self, present: Present) -> bool {
        let horizon_and_now = self.get_time_schedule().zip(self.compute_now(present));
        horizon_and_now.is_some_and(|(schedule, now)| {
            self.max_tick.is_some()
                && self.find_newest_tick(now) < Some(schedule.compute_horizon(now))
        })
    }

    /// Aggregates the rows that are retained at `present`.
    pub fn aggregate_rows(&mut self, present: Present) -> S {
        let Some(now) = self.compute_now(present) else {
            return self.store.aggregate_panes(self.store.watermark);
        };
        if let Some(watermark) = present.recorded_watermark {
            self.store.watermark = watermark;
        }
        if self.provisional_rows.is_empty() {
            return self.store.aggregate_panes(now);
        }
        self.clone_store().aggregate_panes(now)
    }

    /// Returns a copy of the store that includes the provisional rows.
    fn clone_store(&mut self) -> PaneStore<S> {
        if self.retention.is_some() {
            self.store.flush_rows();
        }
        let mut store = self.store.clone();
        self.provisional_rows
            .with_rows(|rows| store.insert_rows(rows, 0));
        store
    }

    pub fn compute_cache_key(&self, present: Present) -> CacheKey {
        let Some((schedule, now)) = self.get_time_schedule().zip(self.compute_now(present)) else {
            return (0, 0);
        };
        let entry_count = self.store.count_entries_before(now.saturating_add(1));
        if self.has_expired(present) {
            (i64::MIN, 0)
        } else if size_of::<S>() == 0 || !self.provisional_rows.is_empty() {
            (now, entry_count)
        } else if schedule.has_decay() {
            (schedule.compute_step_end(now), entry_count)
        } else {
            (
                self.store
                    .count_entries_before(schedule.compute_horizon(now)) as i64,
                entry_count,
            )
        }
    }

    /// Returns a copy for storage. Its ticks are timestamps on the series' current clock.
    pub fn create_stored_copy(&mut self, present: Present) -> stored::PaneStore {
        let mut store = self.clone_store().into_stored();
        if let Some(now) = self.compute_now(present) {
            (store.newest_tick, store.clock_skew) =
                (self.find_newest_tick(now), present.now.saturating_sub(now));
        }
        store
    }

    /// Merges a stored series with `field_count` fields and the same retention policy.
    pub fn merge_stored(
        &mut self,
        stored: stored::PaneStore,
        field_count: usize,
        present: Present,
        mode: MergeMode,
    ) -> Result<()> {
        let (newest_tick, clock_skew) = (stored.newest_tick, stored.clock_skew);
        let store = PaneStore::from_stored(stored, self.retention, field_count)?;
        if self.get_time_schedule().is_some()
            && let Some(newest_tick) = newest_tick
            && self.watermark.get_now() < Some(newest_tick)
        {
            self.max_tick = self.max_tick.max(Some(newest_tick));
            self.restart_clock(newest_tick, clock_skew, present);
        }
        self.store.merge_store(store, mode)
    }

    /// Adds `shift` to every timestamp.
    pub fn shift_ticks(&mut self, shift: i64) {
        self.store.shift_ticks(shift);
        self.max_tick = self.max_tick.map(|tick| tick.saturating_add(shift));
        self.arrival_tick = self.arrival_tick.saturating_add(shift);
        if let Some(now) = self.watermark.get_now() {
            self.watermark.restart_at(now.saturating_add(shift));
        }
    }
}
