//! Tracks the present of a series set while rows are routed to its series.

use super::grouping::{BatchSlice, Route};
use super::state::Series;
use crate::model::Model;
use crate::model::retention::{Present, SetClock, get_max_plausible_tick};
use crate::state::StoredSeriesSet;
use crate::types::{Batch, get_unix_time, seconds_to_ticks};
use densight_core::forget::{Schedule, TimeCounts};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Smaller timestamps, in seconds, are uptimes or times of day, which restart within a file.
const MIN_CALENDAR_TIME: f64 = 1e8;

/// How the timestamps of a batch are interpreted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeMode {
    /// The order of the rows tells outliers and clock resets from late rows.
    #[default]
    Live,
    /// Calendar times in a file, whose order has no meaning.
    Recorded,
    /// Rows without timestamps that were written at an unknown earlier time.
    Undated,
}

/// The time of a series set.
#[derive(Default)]
pub struct EventTime {
    /// Present under time-based retention.
    clock: Option<SetClock>,
    pub mode: TimeMode,
    has_calendar_times: bool,
    /// Whether the rows have their own timestamps, so that the wall clock does not apply.
    pub has_event_times: bool,
    /// Whether the only rows are those of a loaded state that followed the wall clock.
    has_only_wall_clock_state: bool,
    /// The series that have a row in the clock's provisional leap.
    provisional_series: Vec<usize>,
    /// The counts of the series that were removed, by field name.
    removed_counts: BTreeMap<Arc<str>, TimeCounts>,
    /// The number of undated rows, which no window or step includes.
    pub undated_row_count: u64,
}

impl EventTime {
    pub fn new(schedule: Option<Schedule>) -> Self {
        Self {
            clock: schedule.map(SetClock::new),
            ..Self::default()
        }
    }

    /// Returns the schedule of time-based retention.
    pub fn get_schedule(&self) -> Option<Schedule> {
        self.clock.as_ref().map(SetClock::get_schedule).copied()
    }

    /// Returns the present under time-based retention, once there is a timestamp.
    pub fn get_present(&self) -> Option<Present> {
        self.clock.as_ref()?.get_present()
    }

    /// Returns the mode that `batch` needs.
    pub fn select_mode(&mut self, batch: &Batch) -> TimeMode {
        let Some(times) = &batch.times else {
            return self.mode;
        };
        self.has_event_times = !batch.has_wall_clock_times;
        self.has_calendar_times |= times
            .get(times.len() / 2)
            .is_some_and(|&time| time >= MIN_CALENDAR_TIME);
        match (batch.is_recorded, batch.has_wall_clock_times) {
            (true, true) => TimeMode::Undated,
            (true, false) if self.has_calendar_times => TimeMode::Recorded,
            _ => TimeMode::Live,
        }
    }

    /// Changes the mode. No row of the old mode may be buffered.
    pub fn set_mode<M: Model>(&mut self, mode: TimeMode, series: &mut [Series<M>]) {
        let was_recorded = std::mem::replace(&mut self.mode, mode) == TimeMode::Recorded;
        if let Some(clock) = self
            .clock
            .as_mut()
            .filter(|_| was_recorded || mode == TimeMode::Recorded)
        {
            clock.set_recorded(mode == TimeMode::Recorded);
            if let Some(present) = clock.get_present() {
                series
                    .iter_mut()
                    .for_each(|series| series.get_rows_mut().follow_set_clock(present));
            }
        }
    }

    /// Advances the clock over the rows of `slice`, and records when each series last received one.
    pub fn observe_rows<M: Model>(
        &mut self,
        slice: &BatchSlice,
        routes: &[Route],
        series: &mut [Series<M>],
    ) {
        let Some((clock, times)) = self.clock.as_mut().zip(slice.batch.times.as_ref()) else {
            return;
        };
        if self.mode == TimeMode::Recorded {
            return clock.observe_recorded_times(&times[slice.rows.clone()]);
        }
        let wall_clock_tick = seconds_to_ticks(get_unix_time());
        let group_indices = slice
            .batch
            .groups
            .as_ref()
            .map_or(&[][..], |groups| &groups.row_group_indices);
        for row in slice.rows.clone() {
            let (elapsed, leap_length) =
                clock.observe_live_tick(seconds_to_ticks(times[row]), wall_clock_tick);
            if leap_length <= 1 && !self.provisional_series.is_empty() {
                // The leap has ended, so `elapsed` is the time of its rows whether or not it was confirmed.
                for index in self.provisional_series.drain(..) {
                    series[index].retained_rows.arrival_tick = elapsed;
                }
            }
            let group = group_indices.get(row).map_or(0, |&group| group as usize);
            for route in routes {
                if let Some(index) = route.series_of_group[group]
                    && route
                        .columns
                        .iter()
                        .any(|&column| !slice.batch.columns[column].values[row].is_nan())
                {
                    series[index].retained_rows.arrival_tick = elapsed;
                    self.provisional_series
                        .extend((leap_length > 0).then_some(index));
                }
            }
        }
    }

    /// Advances the clock to the wall-clock time `now`.
    pub fn observe_wall_clock(&mut self, now: f64) {
        if let Some(clock) = &mut self.clock {
            clock.observe_live_tick(seconds_to_ticks(now), seconds_to_ticks(now));
        }
    }

    /// Decides the provisional timestamps at the end of the input.
    pub fn finish_input<M: Model>(&mut self, series: &mut [Series<M>]) {
        self.clock.iter_mut().for_each(SetClock::finish_input);
        if let Some(present) = self.get_present().filter(|_| self.mode == TimeMode::Live) {
            for index in self.provisional_series.drain(..) {
                series[index].retained_rows.arrival_tick = present.elapsed;
            }
            series
                .iter_mut()
                .for_each(|series| series.finish_input(present));
        }
    }

    /// Adopts the present of `saved` if it is later. If only one of the two is far ahead of the wall
    /// clock, that clock is wrong, and its rows are moved to the other present.
    pub fn align_with<M: Model>(&mut self, saved: &mut StoredSeriesSet, series: &mut [Series<M>]) {
        self.has_event_times |= saved.has_event_times;
        self.has_only_wall_clock_state = !self.has_event_times;
        let Some((clock, saved_now)) = self.clock.as_mut().zip(saved.now.map(seconds_to_ticks))
        else {
            return;
        };
        let max_tick = get_max_plausible_tick();
        match clock.get_present().map(|present| present.now) {
            Some(now) if now <= max_tick && saved_now > max_tick => {
                saved.shift_ticks(now.saturating_sub(saved_now))
            }
            Some(now) if now > max_tick && saved_now <= max_tick => {
                series.iter_mut().for_each(|series| {
                    series
                        .get_rows_mut()
                        .shift_ticks(saved_now.saturating_sub(now))
                });
                clock.restart_at(saved_now);
            }
            now => clock.restart_at(now.map_or(saved_now, |now| now.max(saved_now))),
        }
    }

    /// Moves the rows of a wall-clock state back to the first detected timestamp of a file, whose rows would otherwise be late.
    pub fn align_wall_clock_rows<M: Model>(
        &mut self,
        slice: &BatchSlice,
        series: &mut [Series<M>],
    ) {
        let batch = slice.batch;
        // A version 1 state does not record whether it was made with `--time`.
        let has_detected_times =
            batch.is_recorded && !batch.has_wall_clock_times && slice.request.time.is_none();
        if std::mem::take(&mut self.has_only_wall_clock_state)
            && has_detected_times
            && let Some((clock, times)) = self.clock.as_mut().zip(batch.times.as_ref())
            && let Some(tick) = times
                .get(slice.rows.start)
                .map(|&time| seconds_to_ticks(time))
            && let Some(present) = clock.get_present().filter(|present| tick < present.now)
        {
            for series in series {
                series
                    .get_rows_mut()
                    .shift_ticks(tick.saturating_sub(present.now));
            }
            clock.restart_at(tick);
        }
    }

    /// Keeps the counts of a series that is about to be removed, which invalidates series indices.
    pub fn record_removal<M: Model>(&mut self, series: &Series<M>) {
        self.provisional_series.clear();
        add_series_counts(&mut self.removed_counts, series);
    }

    /// Returns the counts of the field that has the most, since a row with several fields is one row.
    pub fn get_counts<M: Model>(&self, series: &[Series<M>]) -> TimeCounts {
        let Some(clock) = &self.clock else {
            return TimeCounts::default();
        };
        let mut counts_by_field = self.removed_counts.clone();
        series
            .iter()
            .for_each(|series| add_series_counts(&mut counts_by_field, series));
        (counts_by_field.into_values())
            .fold(TimeCounts::default(), |max_counts, counts| {
                max_counts.combine_counts(counts, u64::max)
            })
            .combine_counts(clock.get_recorded_counts(), u64::saturating_add)
    }
}

fn add_series_counts<M: Model>(
    counts_by_field: &mut BTreeMap<Arc<str>, TimeCounts>,
    series: &Series<M>,
) {
    let counts = series.retained_rows.get_time_counts();
    if counts != TimeCounts::default() {
        let total = counts_by_field
            .entry(series.get_id().series.clone())
            .or_default();
        *total = total.combine_counts(counts, u64::saturating_add);
    }
}
