//! The present of a stream whose timestamps may be late, wrong or reset.

use super::Schedule;
use serde::{Deserialize, Serialize};

/// Follows the bulk of a stream's timestamps. Constant time and memory.
///
/// A tick within [`Schedule::get_tolerance`] of the watermark advances it at once. Any other tick
/// starts a provisional *run*, which moves the watermark only if later ticks confirm it.
///
/// ```
/// use densight_core::forget::{Schedule, Watermark};
///
/// let (schedule, mut watermark) = (Schedule::window(60, 4), Watermark::new());
/// for tick in (0..100).chain([1_000_000]).chain(100..110) {
///     watermark.observe_tick(tick, &schedule);
/// }
/// assert_eq!(watermark.get_now(), Some(109));
/// assert_eq!(watermark.get_counts().outlier_times, 1);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watermark {
    now: i64,
    /// The number of ticks accepted since the last clock change; 0 before the first tick.
    support_count: u32,
    run: Run,
    /// The watermark before the last clock change.
    previous_now: Option<i64>,
    ignores_resets: bool,
    counts: TimeCounts,
}

/// Consecutive ticks on another clock than the watermark's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Run {
    length: u32,
    first_tick: i64,
    newest_tick: i64,
    /// How often `newest_tick` increased, which tells a running clock from unordered ticks.
    advance_count: u32,
    /// The number of ticks that are older than the horizon.
    late_count: u32,
}

/// A confirmed change of a stream's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClockChange {
    /// Time passed without a sample, or the first few ticks were outliers.
    Leap,
    /// The clock was set back. Adding `shift` to an earlier tick converts it to the new clock.
    Reset {
        /// A negative number of ticks.
        shift: i64,
    },
    /// The stream returned to its clock before the last change, which was therefore spurious.
    Return,
}

/// Counts of irregular timestamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeCounts {
    /// Rows that had expired when they arrived.
    pub late_rows: u64,
    /// Rows far ahead of the watermark that later rows did not confirm.
    pub outlier_times: u64,
    /// Sustained steps back.
    pub clock_resets: u64,
}

impl TimeCounts {
    /// Combines each pair of counts with `operation`.
    #[must_use]
    pub fn combine_counts(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            late_rows: operation(self.late_rows, other.late_rows),
            outlier_times: operation(self.outlier_times, other.outlier_times),
            clock_resets: operation(self.clock_resets, other.clock_resets),
        }
    }
}

impl Watermark {
    /// The number of consecutive ticks that confirm a leap forward.
    pub const LEAP_TICK_COUNT: u32 = 8;
    /// The number of increasing ticks that confirm a reset.
    pub const RESET_TICK_COUNT: u32 = 16;
    /// A run may step back by this fraction of the tolerance.
    const JITTER_DIVISOR: i64 = 16;

    /// Creates a watermark that has observed no tick.
    pub const fn new() -> Self {
        Self {
            now: 0,
            support_count: 0,
            run: Run {
                length: 0,
                first_tick: 0,
                newest_tick: 0,
                advance_count: 0,
                late_count: 0,
            },
            previous_now: None,
            ignores_resets: false,
            counts: TimeCounts {
                late_rows: 0,
                outlier_times: 0,
                clock_resets: 0,
            },
        }
    }

    /// Moves the watermark to the confirmed tick `now`, and discards any run. The counts are kept.
    pub fn restart_at(&mut self, now: i64) {
        self.discard_run();
        (self.now, self.support_count, self.previous_now) = (now, Self::LEAP_TICK_COUNT, None);
    }

    /// Sets whether a sustained step back counts as late rows, as it should in recorded calendar times.
    pub fn set_ignores_resets(&mut self, ignores_resets: bool) {
        self.ignores_resets = ignores_resets;
    }

    /// Returns the watermark, or `None` before the first tick.
    #[inline]
    pub fn get_now(&self) -> Option<i64> {
        (self.support_count > 0).then_some(self.now)
    }

    /// Returns how many of the latest ticks are provisional.
    #[inline]
    pub fn get_run_length(&self) -> u32 {
        self.run.length
    }

    /// Returns the newest tick of a provisional leap forward.
    #[inline]
    pub fn get_provisional_leap(&self) -> Option<i64> {
        (self.run.length > 0 && self.run.first_tick > self.now).then_some(self.run.newest_tick)
    }

    /// Returns the counts so far. A provisional run is not counted yet.
    pub fn get_counts(&self) -> TimeCounts {
        self.counts
    }

    /// Observes the next tick, and returns the clock change that it confirms, if any.
    #[inline]
    pub fn observe_tick(&mut self, tick: i64, schedule: &Schedule) -> Option<ClockChange> {
        let is_near = tick.abs_diff(self.now) <= schedule.get_tolerance().cast_unsigned();
        if is_near && self.run.length == 0 && self.support_count > 0 {
            self.accept_tick(tick);
            return None;
        }
        self.observe_irregular_tick(tick, is_near, schedule)
    }

    #[inline]
    fn accept_tick(&mut self, tick: i64) {
        self.now = self.now.max(tick);
        self.support_count = self.support_count.saturating_add(1);
    }

    #[cold]
    fn observe_irregular_tick(
        &mut self,
        tick: i64,
        is_near: bool,
        schedule: &Schedule,
    ) -> Option<ClockChange> {
        if self.support_count == 0 {
            (self.now, self.support_count) = (tick, 1);
            return None;
        } else if is_near {
            self.discard_run();
            self.accept_tick(tick);
            return None;
        }
        let (is_ahead, tolerance) = (tick > self.now, schedule.get_tolerance());
        let jitter = if is_ahead {
            tolerance
        } else {
            tolerance / Self::JITTER_DIVISOR
        };
        if self.run.length == 0
            || is_ahead != (self.run.first_tick > self.now)
            || tick < self.run.newest_tick.saturating_sub(jitter)
        {
            self.discard_run();
            (self.run.first_tick, self.run.newest_tick) = (tick, tick);
        }
        let run = &mut self.run;
        run.length = run.length.saturating_add(1);
        run.advance_count = run
            .advance_count
            .saturating_add((tick > run.newest_tick).into());
        run.late_count = run
            .late_count
            .saturating_add((tick < schedule.compute_horizon(self.now)).into());
        run.newest_tick = run.newest_tick.max(tick);

        let increasing_count = run.advance_count.saturating_add(1);
        let is_confirmed = if is_ahead {
            // In a sparse stream every tick is a leap, so little support needs little confirmation.
            run.length >= self.support_count.min(Self::LEAP_TICK_COUNT)
        } else if self.is_returning(schedule) {
            self.run.length >= Self::LEAP_TICK_COUNT
        } else if self.has_little_support() {
            increasing_count >= 2 * self.support_count + 2
        } else {
            increasing_count >= Self::RESET_TICK_COUNT && !self.ignores_resets
        };
        is_confirmed.then(|| self.confirm_run(schedule))?
    }

    /// Accepts the provisional run, for a caller that has other evidence of it.
    pub fn confirm_run(&mut self, schedule: &Schedule) -> Option<ClockChange> {
        if self.run.length == 0 {
            return None;
        }
        let (is_ahead, abandoned_count) = (
            self.run.first_tick > self.now,
            u64::from(self.support_count),
        );
        let change = if self.is_returning(schedule) {
            ClockChange::Return
        } else if is_ahead || self.has_little_support() {
            ClockChange::Leap
        } else {
            let shift = self
                .run
                .first_tick
                .saturating_sub(self.now)
                .saturating_sub(1);
            ClockChange::Reset { shift }
        };
        let counts = &mut self.counts;
        match (change, is_ahead) {
            (ClockChange::Leap, true) => {}
            (ClockChange::Reset { .. }, _) => {
                counts.clock_resets = counts.clock_resets.saturating_add(1)
            }
            (ClockChange::Return, true) => {
                counts.clock_resets = counts.clock_resets.saturating_sub(1);
                counts.late_rows = counts.late_rows.saturating_add(abandoned_count);
            }
            (_, false) => {
                counts.outlier_times = counts.outlier_times.saturating_add(abandoned_count)
            }
        }
        let run = core::mem::take(&mut self.run);
        if change == ClockChange::Return {
            self.restart_at(run.newest_tick.max(self.previous_now.unwrap_or(i64::MIN)));
        } else {
            self.previous_now = (is_ahead || change != ClockChange::Leap).then_some(self.now);
            (self.now, self.support_count) = (run.newest_tick, run.length);
        }
        Some(change)
    }

    /// Decides the provisional run at the end of the stream. A leap forward is accepted up to `max_tick`.
    pub fn finish_stream(&mut self, max_tick: i64, schedule: &Schedule) -> Option<ClockChange> {
        let is_confirmed = match self.get_provisional_leap() {
            Some(tick) => tick <= max_tick,
            None => {
                self.is_returning(schedule) && self.run.length > 1
                    || self.has_little_support() && self.run.advance_count >= self.support_count
            }
        };
        if is_confirmed {
            return self.confirm_run(schedule);
        }
        self.discard_run();
        None
    }

    fn has_little_support(&self) -> bool {
        self.support_count < Self::LEAP_TICK_COUNT
    }

    fn is_returning(&self, schedule: &Schedule) -> bool {
        let tolerance = schedule.get_tolerance().cast_unsigned();
        self.previous_now
            .is_some_and(|previous_now| self.run.first_tick.abs_diff(previous_now) <= tolerance)
    }

    fn discard_run(&mut self) {
        let (run, counts) = (core::mem::take(&mut self.run), &mut self.counts);
        counts.late_rows = counts.late_rows.saturating_add(run.late_count.into());
        if run.first_tick > self.now {
            counts.outlier_times = counts.outlier_times.saturating_add(run.length.into());
        }
    }
}
