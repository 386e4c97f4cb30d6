//! Monotonic ticks from non-monotonic clock readings.

use super::{ClockChange, Schedule, Watermark};
use serde::{Deserialize, Serialize};

/// A [`Watermark`] that never decreases, for accumulators that cannot insert into their past.
///
/// A late or provisional reading maps to the latest tick. After a reset, ticks continue from the
/// latest tick.
///
/// ```
/// use densight_core::forget::Clock;
///
/// let mut clock = Clock::default();
/// assert_eq!([100, 99, 105].map(|reading| clock.advance(reading, 10)), [100, 100, 105]);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    watermark: Watermark,
    /// Added to a reading to give a tick.
    offset: i64,
}

impl Clock {
    /// Creates a clock at the tick `now`, which is the latest reading plus `offset`.
    pub fn from_tick(now: i64, offset: i64) -> Self {
        let mut watermark = Watermark::default();
        if now > i64::MIN {
            watermark.restart_at(now.saturating_sub(offset));
        }
        Self { watermark, offset }
    }

    /// See [`Watermark::set_ignores_resets`].
    pub fn set_ignores_resets(&mut self, ignores_resets: bool) {
        self.watermark.set_ignores_resets(ignores_resets);
    }

    /// Returns the tick of the next reading. Readings more than `tolerance` from the latest are provisional.
    #[inline]
    pub fn advance(&mut self, reading: i64, tolerance: i64) -> i64 {
        let span = tolerance.max(0).cast_unsigned() * 2;
        self.observe_reading(reading, i64::MIN, &Schedule::window(span, 1));
        self.now()
    }

    /// Like [`Clock::advance`], but returns `None` if the reading has expired or is a provisional leap.
    /// A leap up to `confirmed_reading` needs no further confirmation.
    #[inline]
    pub fn observe_reading(
        &mut self,
        reading: i64,
        confirmed_reading: i64,
        schedule: &Schedule,
    ) -> Option<i64> {
        let previous_tick = self.now();
        let mut change = self.watermark.observe_tick(reading, schedule);
        if self
            .watermark
            .get_provisional_leap()
            .is_some_and(|tick| tick <= confirmed_reading)
        {
            change = self.watermark.confirm_run(schedule);
        }
        let now = self.watermark.get_now()?;
        if change == Some(ClockChange::Return) || self.now() < previous_tick {
            self.offset = previous_tick.saturating_sub(now);
        }
        (schedule.compute_horizon(now)..=now)
            .contains(&reading)
            .then(|| self.now())
    }

    /// Returns the tick of `reading` without advancing the clock.
    pub fn peek(&self, reading: i64) -> i64 {
        reading.saturating_add(self.offset).max(self.now())
    }

    /// The latest tick, or `i64::MIN` before the first reading.
    #[inline]
    pub fn now(&self) -> i64 {
        self.watermark
            .get_now()
            .map_or(i64::MIN, |now| now.saturating_add(self.offset))
    }
}
