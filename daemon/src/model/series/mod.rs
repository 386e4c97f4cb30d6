//! Groups rows into series, and holds the state of each.

mod alerts;
mod backlog;
mod event_time;
mod grouping;
mod routing;
mod state;
mod typed_set;
mod units;

pub use grouping::BatchSlice;
pub use typed_set::{TypedSeriesSet, build_flags, parse_model_flags};

use super::devices::DeviceUpdate;
use super::rules::RuleState;
use super::{Baseline, Baselines, MergeMode, MergeSchema, SerializedSeries};
use crate::report::{Event, Report};
use crate::state::StoredSeriesSet;
use crate::state::v2::steps::SeriesSteps;
use crate::types::{FieldRequest, SeriesId, Settings, SkipStats};
use anyhow::Result;
use densight_core::forget::TimeCounts;
use std::collections::BTreeMap;
use std::sync::Arc;

/// All series of one model.
pub trait SeriesSet: Send {
    /// Returns the options that must match in a merge.
    fn get_merge_schema(&self) -> &MergeSchema;

    /// Adds the model's fields to `request`.
    fn extend_request(&self, request: &mut FieldRequest);

    /// Whether rows require timestamps, from the wall clock if the data has none.
    fn requires_timestamps(&self) -> bool;

    /// Whether a window, a half-life or steps need the time at which each row was written.
    fn places_rows_in_time(&self) -> bool;

    /// Buffers rows. They appear in reports and states after [`SeriesSet::flush_rows`].
    fn buffer_rows(&mut self, slice: &BatchSlice);

    /// Returns the values that were rejected because of their unit.
    fn get_unit_mismatches(&self) -> &SkipStats;

    /// Whether any rows are buffered.
    fn has_backlog(&self) -> bool;

    /// Whether enough rows are buffered for an efficient flush.
    fn is_flush_due(&self) -> bool;

    /// Inserts the buffered rows, and returns their events in series order.
    fn flush_rows(&mut self) -> Vec<Event>;

    /// Applies `update` to the series of the one row in `routing_slice`. The error is the skip reason.
    fn apply_device_update(
        &mut self,
        routing_slice: &BatchSlice,
        update: &DeviceUpdate,
    ) -> Result<Vec<Event>, &'static str>;

    /// Advances to the wall-clock time `now`, in Unix seconds, unless the rows have their own timestamps.
    fn set_time(&mut self, now: f64);

    /// Decides the provisional timestamps at the end of the input. No row may be buffered.
    fn finish_input(&mut self);

    /// Returns the counts of irregular timestamps, and of undated rows.
    fn get_time_counts(&self) -> (TimeCounts, u64);

    /// Also summarizes later rows by steps of `step_length` ticks. Unless `is_required`,
    /// input that has no time is left out of the steps without an error.
    fn enable_steps(&mut self, step_length: i64, is_required: bool);

    /// Returns the summaries of the rows that were inserted since the last call.
    fn take_steps(&mut self) -> Vec<SeriesSteps>;

    /// Returns the model's command and its stored flags.
    fn describe_model(&self) -> (String, Settings);

    /// Records the flags among `input_settings` that select rows. A resumed state must have the same.
    fn set_row_selection(&mut self, input_settings: &Settings);

    /// Returns the report of every series.
    fn compute_reports(&mut self) -> Vec<Arc<Report>>;

    /// Returns the accumulator of every series' retained rows.
    fn serialize_series(&mut self) -> Vec<SerializedSeries>;

    /// Returns the series as baselines, if the model's command is `kind`.
    fn collect_baselines(&mut self, kind: &str) -> Vec<(SeriesId, Arc<Baseline>)>;

    /// Sets the baselines of `--baseline`, before the first row.
    fn set_baselines(&mut self, baselines: Baselines);

    /// Makes every series learn a new baseline. Its open alerts are cleared at its next row.
    fn reset_baselines(&mut self);

    /// Fails if a run that read all its input has no result.
    fn check_outcome(&self) -> Result<()>;

    /// Whether there are rules, which live input must evaluate periodically.
    fn has_rules(&self) -> bool;

    /// Like [`SeriesSet::flush_rows`], and then evaluates the rules. `wall_time` is set on live input.
    fn evaluate_rules(&mut self, row: u64, wall_time: Option<f64>) -> Vec<Event>;

    /// Exchanges the rule state of each series with its entry in `states`, for a set that replaces another.
    fn swap_rule_states(&mut self, states: &mut BTreeMap<SeriesId, RuleState>);

    /// Describes a series that alerts were requested for, and that has no rows.
    fn describe_missing_series(&self) -> Option<String>;

    /// Counts later rows in histograms, which retention would otherwise leave unavailable.
    fn enable_histograms(&mut self);

    /// Omits the parts of later reports that their JSON records do not have.
    fn omit_details(&mut self);

    /// Returns a copy for storage.
    fn save(&mut self) -> Result<StoredSeriesSet>;

    /// Merges a stored set whose schema has been checked. An error may leave it partially merged.
    fn merge(&mut self, saved: StoredSeriesSet, mode: MergeMode) -> Result<()>;
}
