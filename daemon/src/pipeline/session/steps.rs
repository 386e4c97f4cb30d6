//! The steps of a session, and those that it publishes as a worker.

use super::Session;
use crate::state::v2::steps::{RecentSteps, SeriesSteps};
use crate::types::Settings;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// A worker's state holds the summaries of this much wall-clock time.
const MAX_RECENT_AGE: Duration = Duration::from_secs(60);
/// The size limit of the summaries that no earlier state held.
const MAX_NEW_BYTES: usize = 4 << 20;
/// Earlier summaries are repeated up to this total, which is half of Mosquitto 2.1's default packet limit.
const MAX_REPEATED_BYTES: usize = 1 << 20;

/// The latest step summaries of a worker.
#[derive(Default)]
pub struct StepLog {
    pub recent: RecentSteps,
    /// When `recent.row_count` had each of its latest values.
    row_counts: VecDeque<(Instant, u64)>,
}

impl StepLog {
    /// Numbers `steps` in time order, so that a worker that reads a file again gives the same numbers.
    fn append_steps(&mut self, mut steps: Vec<SeriesSteps>) {
        let RecentSteps {
            row_count, series, ..
        } = &mut self.recent;
        self.row_counts
            .retain(|(instant, _)| instant.elapsed() < MAX_RECENT_AGE);
        self.row_counts.push_back((Instant::now(), *row_count));
        let first_new_row = *row_count;
        let mut summaries: Vec<_> = steps
            .iter_mut()
            .flat_map(|series| &mut series.summaries)
            .collect();
        summaries.sort_by_key(|summary| summary.start);
        for summary in summaries {
            summary.first_row = *row_count;
            *row_count = row_count.saturating_add(summary.row_count);
        }
        series.extend(steps);

        let summaries = series.iter().flat_map(|series| &series.summaries);
        let mut sizes: Vec<_> = summaries
            .map(|summary| (summary.first_row, summary.accumulator.len()))
            .collect();
        sizes.sort_unstable();
        let mut byte_count = 0;
        let excess = sizes.into_iter().rfind(|&(first_row, size)| {
            byte_count += size;
            if first_row >= first_new_row {
                byte_count > MAX_NEW_BYTES
            } else {
                byte_count > MAX_REPEATED_BYTES
            }
        });
        let min_first_row = excess
            .map_or(0, |(first_row, _)| first_row + 1)
            .max(self.row_counts[0].1);
        series.retain_mut(|series| {
            series
                .summaries
                .retain(|summary| summary.first_row >= min_first_row);
            !series.summaries.is_empty()
        });
    }
}

impl Session {
    /// Returns the command and stored flags of each model.
    pub fn describe_models(&mut self) -> Vec<(String, Settings)> {
        self.iter_series_sets()
            .map(|set| set.describe_model())
            .collect()
    }

    /// Makes every model keep steps of `step_length` ticks, and with `is_worker` puts the latest in each state.
    pub fn enable_steps(&mut self, step_length: i64, is_requested: bool, is_worker: bool) {
        self.iter_series_sets()
            .for_each(|set| set.enable_steps(step_length, is_requested));
        for job_state in &mut self.jobs {
            job_state.uses_wall_clock = job_state.transform.input_request.time.is_none();
        }
        if is_worker {
            self.step_log.recent.step_length = step_length;
        }
    }

    /// Returns the summaries of the rows since the last call. No row may be buffered.
    pub fn take_steps(&mut self) -> Vec<SeriesSteps> {
        let mut steps = Vec::new();
        for (model_index, set) in self.iter_series_sets().enumerate() {
            steps.extend(set.take_steps().into_iter().map(|series| SeriesSteps {
                model_index,
                ..series
            }));
        }
        if self.step_log.recent.step_length > 0 {
            self.step_log.append_steps(steps.clone());
        }
        steps
    }
}
