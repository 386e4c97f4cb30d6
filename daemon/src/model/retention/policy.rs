//! The parameters of a window or a half-life.

use crate::model::options::SeriesArgs;
use crate::types::RowsOrDuration;
use densight_core::forget::Schedule;

/// Panes per window. A window of over a million rows has fewer, because each pane builds a new sketch.
const PANE_COUNT: usize = 16;
const LARGE_WINDOW_PANE_COUNT: usize = 8;
/// The newest rows of a window stay unaggregated, so that a window of this size is exact.
const EXACT_ROWS: usize = 10_000;

/// A window or half-life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetentionPolicy {
    /// The window or the half-life.
    pub span: RowsOrDuration,
    pub schedule: Schedule,
}

impl RetentionPolicy {
    /// Returns the policy of `--window` or `--half-life`, if either is set.
    pub fn new(args: &SeriesArgs) -> Option<Self> {
        let pane_count = match args.window {
            Some(RowsOrDuration::Rows(1_000_001..)) => LARGE_WINDOW_PANE_COUNT,
            _ => PANE_COUNT,
        };
        let window = args
            .window
            .map(|span| (span, Schedule::window(span.to_ticks(), pane_count)));
        let half_life = args
            .half_life
            .map(|span| (span, Schedule::half_life(span.to_ticks())));
        window
            .or(half_life)
            .map(|(span, schedule)| Self { span, schedule })
    }

    /// Returns the length of a time-based window.
    pub fn get_window_seconds(self) -> Option<f64> {
        match self.span {
            RowsOrDuration::Time(length) if !self.schedule.has_decay() => {
                Some(length.as_secs_f64())
            }
            _ => None,
        }
    }

    /// Returns the schedule, if ticks are timestamps and not row numbers.
    pub fn get_time_schedule(self) -> Option<Schedule> {
        self.span.is_time().then_some(self.schedule)
    }

    pub(super) fn get_exact_row_count(&self) -> usize {
        if self.schedule.has_decay() {
            0
        } else {
            EXACT_ROWS
        }
    }

    /// Returns the steady-state row count, or 0 if it depends on the row rate.
    pub(super) fn get_retained_row_count(&self) -> u64 {
        if self.span.is_time() {
            0
        } else {
            self.schedule.compute_horizon(-1).unsigned_abs()
        }
    }

    pub(super) fn get_span_ticks(&self) -> i64 {
        self.span.to_ticks().min(Schedule::MAX_SPAN) as i64
    }
}
