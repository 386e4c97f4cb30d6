//! The present of recorded timestamps, as a function that does not depend on their order.

use crate::types::{seconds_to_ticks, ticks_to_seconds};
use densight_core::forget::Watermark;

/// This many ticks confirm any gap before them.
const CONFIRMATION_COUNT: usize = Watermark::LEAP_TICK_COUNT as usize;
/// A gap is judged against the time that this many earlier ticks span.
const CONTEXT_COUNT: usize = 32;
const CAPACITY: usize = CONFIRMATION_COUNT + CONTEXT_COUNT;

const CHUNK_LENGTH: usize = 32;

/// The greatest ticks of a stream.
#[derive(Clone, Debug, Default)]
pub struct LatestTicks {
    /// Ascending.
    ticks: Vec<i64>,
}

impl LatestTicks {
    /// Inserts `transform(time)` for each of `times`, in seconds. −∞ omits a time.
    #[inline]
    pub fn insert_times(&mut self, times: &[f64], transform: impl Fn(f64) -> f64) {
        // With the greatest times first, one vectorized comparison rejects each later chunk.
        let is_ascending =
            times.first().map(|&time| transform(time)) <= times.last().map(|&time| transform(time));
        let mut chunks = times.chunks(CHUNK_LENGTH);
        while let Some(chunk) = if is_ascending {
            chunks.next_back()
        } else {
            chunks.next()
        } {
            let threshold = if self.ticks.len() == CAPACITY {
                ticks_to_seconds(self.ticks[0])
            } else {
                f64::NEG_INFINITY
            };
            let is_candidate = |time: &f64| *time > threshold;
            let chunk = chunk.iter().map(|&time| transform(time));
            if chunk.clone().fold(false, |has_candidate, time| {
                has_candidate | is_candidate(&time)
            }) {
                chunk
                    .filter(is_candidate)
                    .for_each(|time| self.insert_tick(seconds_to_ticks(time)));
            }
        }
    }

    fn insert_tick(&mut self, tick: i64) {
        self.ticks
            .insert(self.ticks.partition_point(|&other| other < tick), tick);
        if self.ticks.len() > CAPACITY {
            self.ticks.remove(0);
        }
    }

    /// Returns a tick that [`LatestTicks::find_present`] will never be below.
    pub fn get_confirmed_tick(&self) -> Option<i64> {
        Some(self.ticks[self.ticks.len().checked_sub(CONFIRMATION_COUNT)?])
    }

    /// Returns the greatest tick that is not an outlier, and the number of outliers.
    ///
    /// Fewer than eight ticks are outliers if the gap before them exceeds both `tolerance` and the
    /// span of the ticks before it. In a sparse stream, a long gap is therefore normal.
    pub fn find_present(&self, tolerance: i64) -> Option<(i64, u64)> {
        let ticks = &self.ticks;
        let first_index = ticks
            .len()
            .saturating_sub(CONFIRMATION_COUNT)
            .max(CONFIRMATION_COUNT - 1)
            + 1;
        let follows_gap = |&index: &usize| {
            let span = ticks[index - 1].abs_diff(ticks[index.saturating_sub(CONTEXT_COUNT)]);
            ticks[index].abs_diff(ticks[index - 1]) > span.max(tolerance.unsigned_abs())
        };
        let end = (first_index..ticks.len())
            .find(follows_gap)
            .unwrap_or(ticks.len());
        Some((ticks[end.checked_sub(1)?], (ticks.len() - end) as u64))
    }
}
