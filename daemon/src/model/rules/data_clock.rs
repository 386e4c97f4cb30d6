//! The latest timestamp of the rows, without outliers that are far ahead.

use densight_core::forget::Watermark;

/// The number of later rows that can show a timestamp to be an outlier.
const LOOKAHEAD_ROWS: usize = Watermark::LEAP_TICK_COUNT as usize - 1;
/// Without a full lookahead, a gap is judged against the span of this many earlier rows.
const CONTEXT_ROWS: usize = 32;

/// The timestamps of a batch, in seconds.
#[derive(Clone, Copy)]
pub struct BatchTimes<'a> {
    /// Empty if the rows have no timestamps of their own.
    pub times: &'a [f64],
    pub is_recorded: bool,
}

/// The clock by which rules are scheduled and silence is measured.
pub struct DataClock {
    /// The greatest accepted timestamp.
    pub now: Option<f64>,
    /// A step forward of more than this many seconds is a leap.
    tolerance: f64,
    /// The time before a leap that had no full lookahead, and the rows that may still return to it.
    unconfirmed_leap: Option<(f64, usize)>,
}

impl DataClock {
    pub fn new(tolerance: f64) -> Self {
        Self {
            now: None,
            tolerance,
            unconfirmed_leap: None,
        }
    }

    /// Whether the timestamp at `index` is a leap that the rows around it contradict.
    #[inline]
    pub fn is_outlier(&self, batch: BatchTimes, index: usize) -> bool {
        self.now
            .is_none_or(|now| batch.times[index] > now + self.tolerance)
            && self.is_leap_contradicted(batch, index)
    }

    fn is_leap_contradicted(&self, batch: BatchTimes, index: usize) -> bool {
        let (time, later_times) = (batch.times[index], &batch.times[index + 1..]);
        let lookahead = &later_times[..later_times.len().min(LOOKAHEAD_ROWS)];
        let mut earlier_times = lookahead
            .iter()
            .filter(|&&other| other < time - self.tolerance);
        let Some(now) = self.now else {
            return earlier_times.count() > lookahead.len() / 2;
        };
        if earlier_times.any(|&other| other >= now - self.tolerance) {
            return true;
        }
        // The next batch of a file decides a leap. At its end, the leap stays an outlier, as for a window.
        batch.is_recorded
            && lookahead.len() < LOOKAHEAD_ROWS
            && index > LOOKAHEAD_ROWS
            && time - now > now - batch.times[index.saturating_sub(CONTEXT_ROWS)]
    }

    /// Advances to the timestamp at `index`. Returns whether it undid an unconfirmed leap.
    #[inline]
    pub fn advance_to(&mut self, batch: BatchTimes, index: usize) -> bool {
        let time = batch.times[index];
        let now = self.now.unwrap_or(time);
        self.now = Some(now.max(time));
        if let Some((previous_now, row_count)) = self.unconfirmed_leap.take() {
            if (previous_now - self.tolerance..now - self.tolerance).contains(&time) {
                self.now = Some(time.max(previous_now));
                return true;
            }
            self.unconfirmed_leap = (row_count > 1).then(|| (previous_now, row_count - 1));
        }
        if time > now + self.tolerance && index + LOOKAHEAD_ROWS >= batch.times.len() {
            self.unconfirmed_leap = Some((now, LOOKAHEAD_ROWS));
        }
        false
    }
}
