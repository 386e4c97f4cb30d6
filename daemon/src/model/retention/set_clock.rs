//! The present of all the series of a model.

use super::LatestTicks;
use crate::types::{get_unix_time, seconds_to_ticks};
use densight_core::forget::{ClockChange, Schedule, TimeCounts, Watermark};

/// How far a timestamp may plausibly be ahead of the wall clock, in seconds. It covers any time zone.
const MAX_CLOCK_LEAD: f64 = 86_400.0;
/// Implausible timestamps set the present if there is one for this many plausible ones.
const MAX_PLAUSIBLE_RATIO: u64 = 4;
/// Sorted timestamps are observed in chunks of this length.
const CHUNK_LENGTH: usize = 256;

/// Returns the greatest tick that the wall clock makes plausible.
pub fn get_max_plausible_tick() -> i64 {
    seconds_to_ticks(get_unix_time() + MAX_CLOCK_LEAD)
}

/// The present of a series set, in ticks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Present {
    pub now: i64,
    /// `now` without clock resets, for measuring how long a series has been idle.
    pub elapsed: i64,
    /// For recorded input, where series have no clocks of their own: a lower bound of every later `now`.
    pub recorded_watermark: Option<i64>,
}

/// The timestamps of recorded input.
#[derive(Default)]
struct RecordedTicks {
    /// The present before the first of them.
    base_tick: Option<i64>,
    all: LatestTicks,
    plausible: LatestTicks,
    total_count: u64,
    implausible_count: u64,
}

/// Follows live input in arrival order, and recorded input regardless of order.
pub struct SetClock {
    schedule: Schedule,
    watermark: Watermark,
    /// `elapsed` − `now`, and its value before the last clock change.
    offset: i64,
    previous_offset: i64,
    /// The latest tick of a clock that the rows left, such as that of a skewed host.
    second_clock_tick: Option<i64>,
    recorded: Option<RecordedTicks>,
    /// The counts of recorded input. Each series counts its own live input.
    recorded_counts: TimeCounts,
}

impl SetClock {
    pub fn new(schedule: Schedule) -> Self {
        Self {
            schedule,
            watermark: Watermark::new(),
            offset: 0,
            previous_offset: 0,
            second_clock_tick: None,
            recorded: None,
            recorded_counts: TimeCounts::default(),
        }
    }

    pub fn get_schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// Switches between live and recorded input. The present is unchanged.
    pub fn set_recorded(&mut self, is_recorded: bool) {
        self.recorded_counts = self.get_recorded_counts();
        let base_tick = self.get_present().map(|present| present.now);
        self.watermark = Watermark::new();
        self.watermark.set_ignores_resets(is_recorded);
        base_tick
            .into_iter()
            .for_each(|tick| self.watermark.restart_at(tick));
        self.recorded = is_recorded.then(|| RecordedTicks {
            base_tick,
            ..RecordedTicks::default()
        });
    }

    /// Sets the present of a loaded state.
    pub fn restart_at(&mut self, tick: i64) {
        self.watermark.restart_at(tick);
    }

    /// Observes timestamps of recorded input.
    pub fn observe_recorded_times(&mut self, times: &[f64]) {
        let Some(recorded) = &mut self.recorded else {
            return;
        };
        let max_time = get_unix_time() + MAX_CLOCK_LEAD;
        recorded.all.insert_times(times, |time| time);
        recorded.plausible.insert_times(times, |time| {
            if time <= max_time {
                time
            } else {
                f64::NEG_INFINITY
            }
        });
        recorded.total_count += times.len() as u64;
        recorded.implausible_count += times.iter().filter(|&&time| time > max_time).count() as u64;
        self.count_late_rows(times);
    }

    /// In recorded input, the watermark has no other purpose.
    fn count_late_rows(&mut self, times: &[f64]) {
        let mut watermark = self.watermark;
        for chunk in times.chunks(CHUNK_LENGTH) {
            let [first_tick, last_tick] = [chunk[0], chunk[chunk.len() - 1]].map(seconds_to_ticks);
            let is_sorted = (chunk.iter().zip(&chunk[1..]))
                .fold(true, |is_sorted, (time, next_time)| {
                    is_sorted & (time <= next_time)
                });
            let is_regular = is_sorted
                && watermark.get_now().is_some_and(|now| {
                    self.is_near(first_tick, now) && self.is_near(last_tick, now)
                });
            let skipped_count = if is_regular {
                chunk
                    .len()
                    .saturating_sub(Watermark::LEAP_TICK_COUNT as usize)
            } else {
                0
            };
            for &time in &chunk[skipped_count..] {
                watermark.observe_tick(seconds_to_ticks(time), &self.schedule);
            }
        }
        self.watermark = watermark;
    }

    /// Observes a timestamp of live input. Returns [`Present::elapsed`], and the length of the provisional leap that the timestamp is in, or 0.
    #[inline]
    pub fn observe_live_tick(&mut self, tick: i64, wall_clock_tick: i64) -> (i64, u32) {
        let (previous_now, previous_leap) = (
            self.watermark.get_now(),
            self.watermark.get_provisional_leap(),
        );
        let mut change = self.watermark.observe_tick(tick, &self.schedule);
        if self.watermark.get_provisional_leap().is_some() && self.is_near(tick, wall_clock_tick) {
            change = self.watermark.confirm_run(&self.schedule);
        }
        if let Some((change, previous_now)) = change.zip(previous_now) {
            self.apply_change(change, previous_now);
        } else if previous_leap.is_some() && self.watermark.get_run_length() <= 1 {
            self.second_clock_tick = previous_leap;
        }
        let now = self.watermark.get_now().unwrap_or(tick);
        let leap_length = self
            .watermark
            .get_provisional_leap()
            .map_or(0, |_| self.watermark.get_run_length());
        (now.saturating_add(self.offset), leap_length)
    }

    fn is_near(&self, tick: i64, other_tick: i64) -> bool {
        tick.abs_diff(other_tick) <= self.schedule.get_tolerance().unsigned_abs()
    }

    #[cold]
    fn apply_change(&mut self, change: ClockChange, previous_now: i64) {
        let now = self.watermark.get_now().unwrap_or(previous_now);
        let shift = match change {
            ClockChange::Return => {
                (self.offset, self.second_clock_tick) = (self.previous_offset, Some(previous_now));
                return;
            }
            // No time passes when the rows switch to a clock that runs beside the current one.
            ClockChange::Leap
                if self
                    .second_clock_tick
                    .is_some_and(|tick| self.is_near(tick, now)) =>
            {
                now.saturating_sub(previous_now)
            }
            ClockChange::Leap => 0,
            ClockChange::Reset { shift } => shift,
        };
        (self.previous_offset, self.offset) = (self.offset, self.offset.saturating_sub(shift));
    }

    /// Decides provisional timestamps at the end of the input.
    pub fn finish_input(&mut self) {
        let max_tick = get_max_plausible_tick();
        let previous_now = self.watermark.get_now();
        let is_plausible = previous_now.is_some_and(|now| now <= max_tick);
        let change = self.watermark.finish_stream(
            if is_plausible { max_tick } else { i64::MAX },
            &self.schedule,
        );
        if let Some((change, previous_now)) =
            change.zip(previous_now).filter(|_| self.recorded.is_none())
        {
            self.apply_change(change, previous_now);
        }
    }

    /// Returns the present, or `None` before the first timestamp.
    pub fn get_present(&self) -> Option<Present> {
        let (now, recorded_watermark) = match &self.recorded {
            None => (self.watermark.get_now()?, None),
            Some(recorded) => {
                let (ticks, _) = self.select_ticks(recorded);
                let now = ticks
                    .find_present(self.schedule.get_tolerance())
                    .map(|(now, _)| now);
                let confirmed_tick = ticks.get_confirmed_tick().max(recorded.base_tick);
                (
                    now.max(recorded.base_tick)?,
                    Some(confirmed_tick.unwrap_or(i64::MIN)),
                )
            }
        };
        Some(Present {
            now,
            elapsed: now.saturating_add(self.offset),
            recorded_watermark,
        })
    }

    /// Ignores timestamps far ahead of the wall clock, unless they are common or the others lead up to them.
    /// Returns the selected ticks and the number of the ignored ones.
    fn select_ticks<'a>(&self, recorded: &'a RecordedTicks) -> (&'a LatestTicks, u64) {
        let RecordedTicks {
            all,
            plausible,
            total_count,
            implausible_count,
            ..
        } = recorded;
        let near_limit = seconds_to_ticks(get_unix_time() + MAX_CLOCK_LEAD / 2.0)
            .saturating_sub(self.schedule.get_tolerance());
        if implausible_count * MAX_PLAUSIBLE_RATIO >= total_count - implausible_count
            || plausible.get_confirmed_tick() >= Some(near_limit)
        {
            (all, 0)
        } else {
            (plausible, *implausible_count)
        }
    }

    /// Returns the counts of recorded input.
    pub fn get_recorded_counts(&self) -> TimeCounts {
        let mut counts = self.recorded_counts;
        if let Some(recorded) = &self.recorded {
            let (ticks, ignored_count) = self.select_ticks(recorded);
            let outlier_count = ticks
                .find_present(self.schedule.get_tolerance())
                .map_or(0, |(_, count)| count);
            counts.outlier_times += outlier_count + ignored_count;
            counts.late_rows += self.watermark.get_counts().late_rows;
        }
        counts
    }
}
