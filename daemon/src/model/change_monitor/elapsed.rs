//! Measures a part of a series in rows or in time.

use crate::state::v2::monitor::Elapsed;
use crate::types::RowsOrDuration;

/// A gap in the rows counts for at most this fraction of a span, so an outage cannot replace them.
const MAX_GAP_FRACTION: f64 = 0.25;

impl Elapsed {
    pub(super) const ZERO: Self = Self {
        row_count: 0,
        seconds: 0.0,
        latest_time: None,
    };

    /// Advances the clock to `time`, and returns whether `span` has elapsed.
    pub(super) fn advance_time(&mut self, span: RowsOrDuration, time: Option<f64>) -> bool {
        if let (RowsOrDuration::Time(span), Some(time)) = (span, time) {
            let max_gap = MAX_GAP_FRACTION * span.as_secs_f64();
            let step = time - self.latest_time.unwrap_or(time);
            self.seconds += step.clamp(0.0, max_gap);
            // A slightly late row leaves the clock unchanged, but a clock that was set back is followed.
            if step >= 0.0 || step < -max_gap {
                self.latest_time = Some(time);
            }
        }
        self.compute_progress(span) >= 1.0
    }

    pub(super) fn count_row(&mut self) {
        self.row_count = self.row_count.saturating_add(1);
    }

    /// Returns the fraction of `span` that has elapsed.
    pub(super) fn compute_progress(&self, span: RowsOrDuration) -> f64 {
        match span {
            RowsOrDuration::Rows(row_count) => self.row_count as f64 / row_count as f64,
            RowsOrDuration::Time(duration) => self.seconds / duration.as_secs_f64(),
        }
    }
}
