//! Schedules reports and checkpoints.

use crate::types::{RowsOrDuration, seconds_to_ticks};
use densight_core::forget::Watermark;
use std::ops::Range;
use std::time::{Duration, Instant};

/// The shortest refresh interval of a live view.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_millis(200);
/// An adaptive timer's interval is at least this multiple of the task's duration.
const REFRESH_COST_FACTOR: u32 = 50;

/// A periodic wall-clock timer.
pub struct Timer {
    interval: Duration,
    /// The maximum interval, if the timer is adaptive.
    max_interval: Option<Duration>,
    /// `None` for never.
    due: Option<Instant>,
    /// Until this instant, an input backlog has priority over the task.
    input_priority_deadline: Instant,
}

impl Timer {
    pub fn new(interval: Option<Duration>) -> Self {
        let due = interval.and_then(|interval| Instant::now().checked_add(interval));
        Self {
            interval: interval.unwrap_or_default(),
            max_interval: None,
            due,
            input_priority_deadline: Instant::now(),
        }
    }

    /// Creates a timer whose interval adapts between [`MIN_REFRESH_INTERVAL`] and `max_interval`.
    pub fn new_adaptive(max_interval: Duration) -> Self {
        Self {
            max_interval: Some(max_interval),
            ..Self::new(Some(MIN_REFRESH_INTERVAL))
        }
    }

    /// Makes the task due now, unless the timer never fires.
    pub fn expedite(&mut self) {
        self.due = self.due.map(|due| due.min(Instant::now()));
    }

    pub fn get_due_time(&self) -> Option<Instant> {
        self.due
    }

    /// Runs `task` if it is due. With `has_backlog`, the input first gets the task's last duration.
    pub fn run_if_due<T>(&mut self, has_backlog: bool, task: impl FnOnce() -> T) -> Option<T> {
        let (due, start) = (self.due?, Instant::now());
        if start < due || (has_backlog && start < self.input_priority_deadline) {
            return None;
        }
        let outcome = task();
        if let Some(max_interval) = self.max_interval {
            self.interval =
                (start.elapsed() * REFRESH_COST_FACTOR).clamp(MIN_REFRESH_INTERVAL, max_interval);
        }
        let task_duration = start.elapsed();
        self.input_priority_deadline = start + 2 * task_duration;
        let earliest = start + task_duration + task_duration / 8;
        let from = if start - due < self.interval {
            due
        } else {
            start
        };
        self.due = from
            .checked_add(self.interval)
            .map(|next| next.max(earliest));
        Some(outcome)
    }
}

/// Finds the rows at which a report is due.
#[derive(Clone)]
pub enum ReportSchedule {
    None,
    Rows(u64),
    /// At each multiple of the interval in event time, before the first row of the new period.
    Time {
        interval: i64,
        period: Option<i64>,
        /// The number of consecutive rows that are more than one period behind.
        late_row_count: u32,
    },
}

impl ReportSchedule {
    pub fn new(every: Option<RowsOrDuration>, has_time: bool) -> Self {
        match every {
            Some(RowsOrDuration::Rows(rows)) => Self::Rows(rows),
            Some(span) if has_time => Self::Time {
                interval: i64::try_from(span.to_ticks()).unwrap_or(i64::MAX),
                period: None,
                late_row_count: 0,
            },
            _ => Self::None,
        }
    }

    /// Whether a report is due within `row_count` rows inserted at once after `previous_row_count`.
    pub fn is_due_within(&self, previous_row_count: u64, row_count: u64) -> bool {
        matches!(self, Self::Rows(every) if row_count >= every - previous_row_count % every)
    }

    /// Returns the index in `rows` before which a report is due, after `previous_row_count` rows.
    pub fn find_next_report(
        &mut self,
        rows: Range<usize>,
        previous_row_count: u64,
        times: &[f64],
    ) -> Option<usize> {
        match self {
            Self::None => None,
            Self::Rows(every) => {
                let remaining_rows = *every - previous_row_count % *every;
                (remaining_rows <= rows.len() as u64).then(|| rows.start + remaining_rows as usize)
            }
            Self::Time {
                interval,
                period,
                late_row_count,
            } => rows.into_iter().find(|&row| {
                let Some(&time) = times.get(row) else {
                    return false;
                };
                let current = seconds_to_ticks(time).div_euclid(*interval);
                let last = *period.get_or_insert(current);
                *late_row_count = if current < last.saturating_sub(1) {
                    *late_row_count + 1
                } else {
                    0
                };
                if current > last || *late_row_count >= Watermark::LEAP_TICK_COUNT {
                    *period = Some(current);
                }
                current > last
            }),
        }
    }
}
