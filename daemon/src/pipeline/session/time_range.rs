//! The range of the times in the data.

use crate::model::LatestTicks;
use crate::types::TimeRange;

/// A few rows that are more than this many ticks beyond the others do not extend the range.
const MAX_GAP_TICKS: i64 = 86_400_000_000;

#[derive(Default)]
pub struct TimeRangeTracker {
    negated_earliest: LatestTicks,
    latest: LatestTicks,
}

impl TimeRangeTracker {
    pub fn insert_times(&mut self, times: &[f64]) {
        self.negated_earliest.insert_times(times, |time| -time);
        self.latest.insert_times(times, |time| time);
    }

    pub fn get_range(&self) -> Option<TimeRange> {
        let (negated_start, _) = self.negated_earliest.find_present(MAX_GAP_TICKS)?;
        let (end, _) = self.latest.find_present(MAX_GAP_TICKS)?;
        Some(TimeRange::from_ticks(negated_start.saturating_neg(), end))
    }
}
