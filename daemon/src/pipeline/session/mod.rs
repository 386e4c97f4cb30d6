//! The models of a run and their accumulated data.

mod alerts;
mod fleet;
mod frames;
mod split;
mod steps;
mod time_range;

use super::schedule::ReportSchedule;
use crate::model::devices::Devices;
use crate::model::{BatchSlice, SeriesSet};
use crate::report::{Event, InputReport, Snapshot, SnapshotTrigger};
use crate::state::v2::steps::RecentSteps;
use crate::state::{State, format};
use crate::transform::Transform;
use crate::types::{
    Batch, FileOffset, InputStats, Origin, RowsOrDuration, SkipStats, UNIT_MISMATCH, get_unix_time,
    record_offset,
};
use anyhow::Result;
use densight_core::forget::TimeCounts;
use std::collections::BTreeMap;
use steps::StepLog;
use time_range::TimeRangeTracker;

/// The result of [`Session::insert_rows`].
pub struct Insertion {
    /// The index of the first row that was not inserted.
    pub end: usize,
    pub is_report_due: bool,
    pub events: Vec<Event>,
}

/// The models of one job.
pub struct JobState {
    transform: Transform,
    series_sets: Vec<Box<dyn SeriesSet>>,
    schedule: ReportSchedule,
    /// Whether the models need timestamps and the data has none.
    uses_wall_clock: bool,
    row_count: u64,
    offsets: Vec<FileOffset>,
    devices: Devices,
    /// The time that divides the rows between two series sets, in Unix seconds.
    split: Option<f64>,
}

impl JobState {
    pub fn new(
        transform: Transform,
        series_sets: Vec<Box<dyn SeriesSet>>,
        every: Option<RowsOrDuration>,
    ) -> Self {
        let request = &transform.model_request;
        Self {
            schedule: ReportSchedule::new(every, request.time.is_some()),
            uses_wall_clock: request.time.is_none()
                && series_sets.iter().any(|set| set.requires_timestamps()),
            row_count: 0,
            offsets: Vec::new(),
            devices: Devices::default(),
            split: None,
            transform,
            series_sets,
        }
    }

    /// Returns the greatest counts among the models, which all read the same rows.
    fn get_time_counts(&self) -> (TimeCounts, u64) {
        let counts = self.series_sets.iter().map(|set| set.get_time_counts());
        counts.fold(Default::default(), |max, counts| {
            (
                max.0.combine_counts(counts.0, u64::max),
                max.1.max(counts.1),
            )
        })
    }

    /// Models that receive no rows, and whose time does not advance.
    pub fn from_merged(series_sets: Vec<Box<dyn SeriesSet>>) -> Self {
        Self {
            uses_wall_clock: false,
            ..Self::new(Transform::default(), series_sets, None)
        }
    }
}

/// Every model of a run.
pub struct Session {
    jobs: Vec<JobState>,
    stats: InputStats,
    /// The latest time in the data.
    time: Option<f64>,
    time_range: TimeRangeTracker,
    step_log: StepLog,
    origin: Option<Origin>,
    /// In a live merge, the time of each worker's latest state.
    workers: BTreeMap<String, f64>,
    /// In a live merge, whether retained states may be missing.
    is_incomplete: bool,
    /// Whether an input stays open, so that the wall clock applies to alerts.
    pub is_live: bool,
}

impl Session {
    pub fn new(jobs: Vec<JobState>) -> Self {
        Self {
            jobs,
            stats: InputStats::default(),
            time: None,
            time_range: TimeRangeTracker::default(),
            step_log: StepLog::default(),
            origin: None,
            workers: BTreeMap::new(),
            is_incomplete: false,
            is_live: false,
        }
    }

    /// Resumes from the state of an earlier run of the same plan.
    pub fn resume_state(&mut self, mut state: State) -> Result<()> {
        self.origin = state.origin.take();
        self.step_log.recent = RecentSteps {
            step_length: self.step_log.recent.step_length,
            ..std::mem::take(&mut state.recent_steps)
        };
        let series_sets = std::mem::take(&mut state.series_sets);
        self.resume_offsets(state);
        crate::model::resume_series_sets(
            &mut self.iter_series_sets().collect::<Vec<_>>(),
            series_sets,
        )
    }

    /// Resumes only the progress of the files and devices.
    pub fn resume_offsets(&mut self, state: State) {
        self.set_offsets(state.positions);
        for (job_state, devices) in self.jobs.iter_mut().zip(state.devices) {
            job_state.devices = Devices::from_stored(devices);
        }
    }

    pub fn set_offsets(&mut self, offsets: Vec<Vec<FileOffset>>) {
        for (job_state, offsets) in self.jobs.iter_mut().zip(offsets) {
            job_state.offsets = offsets;
        }
    }

    /// The offsets of each job's files.
    pub fn get_offsets(&self) -> Vec<Vec<FileOffset>> {
        self.jobs
            .iter()
            .map(|job_state| job_state.offsets.clone())
            .collect()
    }

    /// The input statistics so far.
    pub fn get_input_report(&self) -> InputReport {
        let devices = self
            .jobs
            .iter()
            .flat_map(|job_state| job_state.devices.build_reports());
        let mut stats = self.stats.clone();
        for job_state in &self.jobs {
            // The models of a job read the same rows.
            let mismatches = job_state
                .series_sets
                .iter()
                .map(|set| set.get_unit_mismatches());
            if let Some(mismatches) = mismatches
                .filter(|stats| stats.count > 0)
                .max_by_key(|stats| stats.count)
            {
                let total = stats.bad_values.entry(UNIT_MISMATCH).or_default();
                *total = SkipStats {
                    count: total.count + mismatches.count,
                    ..mismatches.clone()
                };
            }
        }
        let (mut counts, mut undated_rows) = (TimeCounts::default(), 0);
        for (job_counts, undated_row_count) in self.jobs.iter().map(JobState::get_time_counts) {
            counts = counts.combine_counts(job_counts, u64::saturating_add);
            undated_rows += undated_row_count;
        }
        InputReport {
            late_rows: counts.late_rows,
            outlier_times: counts.outlier_times,
            clock_resets: counts.clock_resets,
            undated_rows,
            workers: self.workers.clone(),
            incomplete: self.is_incomplete,
            ..InputReport::new(&stats, devices.collect())
        }
    }

    /// Transforms a batch, records its statistics and file offset, and stamps it if it needs times.
    pub fn begin_batch(&mut self, job: usize, batch: &mut Batch) -> Result<()> {
        let job_state = &mut self.jobs[job];
        let result = job_state
            .transform
            .transform_batch(batch)
            .and_then(|()| job_state.check_split_times(batch));
        if job_state.uses_wall_clock && batch.times.is_none() {
            batch.times = Some(vec![get_unix_time(); batch.row_count]);
            batch.has_wall_clock_times = true;
        }
        if let Some(offset) = batch.position.take().filter(|_| result.is_ok()) {
            record_offset(&mut job_state.offsets, offset);
        }
        self.stats.add(&batch.stats);
        result
    }

    /// Fails if a model has no result after all its input.
    pub fn check_outcome(&mut self) -> Result<()> {
        self.iter_series_sets()
            .try_for_each(|set| set.check_outcome())
    }

    /// Whether `batch` has rows from a file that need timestamps and have none.
    pub fn lacks_timestamps(&self, job: usize, batch: &Batch) -> bool {
        batch.row_count > 0
            && batch.is_recorded
            && batch.times.is_none()
            && self.jobs[job]
                .series_sets
                .iter()
                .any(|set| set.places_rows_in_time())
    }

    /// Inserts the rows of `batch` from index `start`, up to the next report that is due.
    pub fn insert_rows(&mut self, job: usize, batch: &Batch, start: usize) -> Insertion {
        let previous_row_count = self.count_rows();
        let JobState {
            transform,
            series_sets,
            schedule,
            row_count,
            split,
            ..
        } = &mut self.jobs[job];
        let request = &transform.model_request;
        let times = (batch.times.as_deref())
            .filter(|_| !batch.has_wall_clock_times)
            .unwrap_or_default();
        let report_index =
            schedule.find_next_report(start..batch.row_count, previous_row_count, times);
        let end = report_index.unwrap_or(batch.row_count);
        let slice = BatchSlice {
            batch,
            request,
            rows: start..end,
            first_row_number: *row_count + 1 - start as u64,
        };
        match *split {
            Some(split) => split::buffer_split_rows(series_sets, &slice, split),
            None => series_sets
                .iter_mut()
                .for_each(|set| set.buffer_rows(&slice)),
        }
        let is_flush_due = series_sets.iter().any(|set| set.is_flush_due());
        *row_count += (end - start) as u64;
        let times = times.get(start..end).unwrap_or_default();
        self.time = times.last().copied().or(self.time);
        self.time_range.insert_times(times);
        Insertion {
            end,
            is_report_due: report_index.is_some(),
            events: if is_flush_due {
                self.flush_backlog()
            } else {
                Vec::new()
            },
        }
    }

    /// Makes every monitored series learn a new baseline.
    pub fn reset_baselines(&mut self) {
        self.iter_series_sets()
            .for_each(|series_set| series_set.reset_baselines());
    }

    /// Whether rows are buffered and not yet inserted.
    pub fn has_backlog(&mut self) -> bool {
        self.iter_series_sets().any(|set| set.has_backlog())
    }

    /// Inserts the buffered rows and returns their events. Must be called before reporting or saving.
    pub fn flush_backlog(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        for job_state in &mut self.jobs {
            let first_index = events.len();
            events.extend(
                job_state
                    .series_sets
                    .iter_mut()
                    .flat_map(|set| set.flush_rows()),
            );
            events[first_index..].sort_by_key(Event::get_row);
        }
        events
    }

    /// Decides the provisional timestamps at the end of the input. No row may be buffered.
    pub fn finish_input(&mut self) {
        self.iter_series_sets().for_each(|set| set.finish_input());
    }

    /// Computes the report of every series.
    pub fn create_snapshot(
        &mut self,
        trigger: SnapshotTrigger,
        needs_state: bool,
    ) -> Result<Snapshot> {
        self.advance_to_wall_clock();
        Ok(Snapshot {
            reports: self
                .iter_series_sets()
                .flat_map(|set| set.compute_reports())
                .collect(),
            state: needs_state
                // A merge has no use for offsets, which can exceed the models in size.
                .then(|| {
                    format::encode_state(&State {
                        positions: Vec::new(),
                        ..self.create_state()?
                    })
                })
                .transpose()?,
            origin: self.origin.clone(),
            input: self.get_input_report(),
            missing_series: self
                .jobs
                .iter()
                .flat_map(|job_state| &job_state.series_sets)
                .filter(|_| trigger == SnapshotTrigger::End)
                .find_map(|set| set.describe_missing_series()),
            row: self.count_rows(),
            time: self.time,
            time_range: self.time_range.get_range(),
            trigger,
        })
    }

    /// Returns a snapshot for storage.
    pub fn create_state(&mut self) -> Result<State> {
        self.advance_to_wall_clock();
        self.origin.iter_mut().for_each(Origin::advance_sequence);
        Ok(State {
            origin: self.origin.clone(),
            series_sets: self
                .iter_series_sets()
                .map(|set| set.save())
                .collect::<Result<_>>()?,
            recent_steps: self.step_log.recent.clone(),
            ..self.create_offsets_state()
        })
    }

    /// Returns a state that has only the progress of the files and devices.
    pub fn create_offsets_state(&self) -> State {
        State {
            positions: self.get_offsets(),
            devices: self
                .jobs
                .iter()
                .map(|job_state| job_state.devices.to_stored())
                .collect(),
            ..State::default()
        }
    }

    fn iter_series_sets(&mut self) -> impl Iterator<Item = &mut Box<dyn SeriesSet>> {
        self.jobs
            .iter_mut()
            .flat_map(|job_state| &mut job_state.series_sets)
    }

    pub fn count_rows(&self) -> u64 {
        self.jobs
            .iter()
            .map(|job_state| job_state.row_count)
            .fold(0, u64::saturating_add)
    }

    fn advance_to_wall_clock(&mut self) {
        let jobs = self
            .jobs
            .iter_mut()
            .filter(|job_state| job_state.uses_wall_clock);
        jobs.flat_map(|job_state| &mut job_state.series_sets)
            .for_each(|set| set.set_time(get_unix_time()));
    }
}
