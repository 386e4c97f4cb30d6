//! Selects the rows before which rules are evaluated, so that a replay alerts as a live run would.

use super::Rule;
use super::data_clock::{BatchTimes, DataClock};
use crate::types::RowsOrDuration;
use std::ops::Range;

/// The number of evaluations in each window, half-life or silence limit.
const EVALUATIONS_PER_SPAN: u32 = 4;

/// The rules of a series set, and the progress towards their next evaluation.
pub struct RuleSchedule {
    pub rules: Vec<Rule>,
    /// In rows of each series.
    row_interval: Option<u64>,
    /// In seconds of the data's clock.
    time_interval: Option<f64>,
    /// The rows since the last evaluation.
    row_count: u64,
    due_time: f64,
    clock: DataClock,
}

impl RuleSchedule {
    /// `retention` is the window or the half-life. Without one, values are tested only at reports.
    pub fn new(mut rules: Vec<Rule>, retention: Option<RowsOrDuration>) -> Self {
        rules.sort_by(|a, b| a.text.cmp(&b.text));
        rules.dedup_by(|a, b| a.text == b.text);
        let (row_interval, retention_seconds) =
            match retention.filter(|_| rules.iter().any(Rule::needs_values)) {
                Some(RowsOrDuration::Rows(row_count)) => {
                    (Some(row_count.div_ceil(EVALUATIONS_PER_SPAN.into())), None)
                }
                Some(RowsOrDuration::Time(duration)) => (None, Some(duration.as_secs_f64())),
                None => (None, None),
            };
        let silence_limits = rules
            .iter()
            .filter(|rule| !rule.needs_values())
            .map(|rule| rule.threshold);
        let min_span = silence_limits.chain(retention_seconds).reduce(f64::min);
        Self {
            time_interval: min_span.map(|span| span / f64::from(EVALUATIONS_PER_SPAN)),
            rules,
            row_interval,
            row_count: 0,
            due_time: f64::NEG_INFINITY,
            clock: DataClock::new(min_span.map_or(f64::INFINITY, |span| span / 2.0)),
        }
    }

    /// Returns the greatest timestamp so far that is not an outlier.
    pub fn get_data_time(&self) -> Option<f64> {
        self.clock.now
    }

    /// Returns the timestamp at `index`, unless it is an outlier.
    pub fn get_valid_time(&self, batch: BatchTimes, index: usize) -> Option<f64> {
        let time = *batch.times.get(index)?;
        (!self.clock.is_outlier(batch, index)).then_some(time)
    }

    /// Advances over `rows`, and returns the index before which the rules are due, if any.
    pub fn find_next_evaluation(
        &mut self,
        rows: Range<usize>,
        batch: BatchTimes,
        series_count: usize,
    ) -> Option<usize> {
        let due_index = self.row_interval.and_then(|interval| {
            let remaining = interval
                .saturating_mul(series_count.max(1) as u64)
                .saturating_sub(self.row_count);
            rows.start
                .checked_add(remaining.try_into().ok()?)
                .filter(|&index| index <= rows.end)
        });
        let end = due_index.unwrap_or(rows.end);
        for index in rows.start..end.min(batch.times.len()) {
            let Some(time) = self.get_valid_time(batch, index) else {
                continue;
            };
            if let Some(interval) = self.time_interval.filter(|_| time > self.due_time) {
                (self.due_time, self.row_count) = (time + interval, 0);
                return Some(index);
            }
            if self.clock.advance_to(batch, index) {
                self.due_time = time;
            }
        }
        self.row_count = if due_index.is_some() {
            0
        } else {
            self.row_count + rows.len() as u64
        };
        due_index
    }
}
