//! The traits that a model implements.

use super::options::SeriesArgs;
use super::{MonitoredSignal, Rows};
use crate::report::{Estimate, Event};
use crate::types::JoinMode;
use crate::types::SeriesId;
use anyhow::Result;
use densight_core::density::Bounds;
use serde::{Serialize, de::DeserializeOwned};
use std::sync::Arc;

/// An estimator over series. The value holds the options that all series share.
pub trait Model: Sized + Send + Sync + 'static {
    /// The command, and the table's name in a config file.
    const NAME: &'static str;
    /// One line for the help text.
    const ABOUT: &'static str;
    /// The signal that `--learn` monitors, if the model supports alerts.
    const MONITORED_SIGNAL: Option<MonitoredSignal> = None;

    /// The model's flags.
    type Args: clap::Args;
    /// Mergeable summary of the retained rows; `()` if unused.
    type Accumulator: Accumulator;
    /// Sequential per-series state; `()` if unused. It is saved with the series, and the model
    /// implements its retention.
    type Tracker: Default + Serialize + DeserializeOwned + Send;

    /// Validates the flags. A model that implements `--window` or `--half-life` itself removes the
    /// option from `series`.
    fn new(args: Self::Args, series: &mut SeriesArgs) -> Result<Self>;

    /// Returns the numeric fields that the model reads.
    fn get_fields(&self) -> FieldSelection;

    /// Returns the valid range of the first field. Rows outside it are counted and excluded.
    fn get_bounds(&self) -> Option<Bounds<f64>> {
        None
    }

    /// Returns which rows of [`FieldSelection::Joint`] the model gets. An absent field is NaN.
    fn get_join_mode(&self) -> JoinMode {
        JoinMode::Complete
    }

    /// Returns the `type` of the model's records.
    fn get_record_type(&self) -> &'static str {
        Self::NAME
    }

    /// Returns the row metadata that [`Model::track_rows`] requires.
    fn get_tracking_mode(&self) -> TrackingMode {
        TrackingMode::None
    }

    /// Processes every row of a series once, in input order.
    /// If the model monitors residuals, returns one per row, or NaN.
    fn track_rows(
        &self,
        _: &mut Self::Tracker,
        _: &Arc<SeriesId>,
        _: &Rows,
        _: &mut Vec<Event>,
    ) -> Vec<f64> {
        Vec::new()
    }

    /// Fails if a run that read all its input has no result.
    fn check_outcome<'a>(&self, _: impl Iterator<Item = &'a Self::Tracker>) -> Result<()> {
        Ok(())
    }

    /// Merges a stored tracker into a live one, which may be `default()`.
    fn merge_trackers(&self, _into: &mut Self::Tracker, _saved: Self::Tracker) -> Result<()> {
        Ok(())
    }

    /// Computes the estimate of a series. `accumulator` is a temporary copy.
    fn compute_estimate(
        &self,
        accumulator: &mut Self::Accumulator,
        tracker: &Self::Tracker,
        context: &EstimateContext,
    ) -> Estimate;
}

/// The numeric fields that a model reads, as given on the command line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FieldSelection {
    /// Every numeric field, one series each.
    All,
    /// The listed fields, one series each.
    Separate(Vec<String>),
    /// The columns of one series, named after the last field.
    Joint(Vec<String>),
}

impl FieldSelection {
    /// Returns the number of fields in each series.
    pub fn count_fields_per_series(&self) -> usize {
        match self {
            Self::Joint(fields) => fields.len(),
            Self::All | Self::Separate(_) => 1,
        }
    }
}

/// The row metadata that a tracker requires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrackingMode {
    /// The model has no tracker.
    None,
    /// Row numbers, and timestamps if the input has `--time`.
    Rows,
    /// Row numbers and timestamps, from the wall clock if the input has none.
    RowsAndTimes,
}

/// Series metadata passed to [`Model::compute_estimate`].
#[derive(Clone, Copy, Debug)]
pub struct EstimateContext<'a> {
    /// The fields, in the input's spelling.
    pub fields: &'a [Field],
    /// The current time in Unix seconds, if the model or its retention policy uses time.
    pub now: Option<f64>,
    /// Whether an output reads the parts of a report that its JSON record omits.
    pub needs_details: bool,
}

/// A numeric field of a series.
#[derive(Clone, Debug)]
pub struct Field {
    /// The field name.
    pub name: Arc<str>,
    /// The unit of the values, if any.
    pub unit: Option<Arc<str>>,
}

/// How the rows of two merged parts relate in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeMode {
    /// One part follows the other in one stream, so their difference is autocorrelation.
    Consecutive,
    /// The parts cover the same period, as the states of workers do.
    Concurrent,
}

/// A mergeable summary that can be stored in panes. Its contents must depend only on the order of
/// the rows, not on slice boundaries.
pub trait Accumulator: Clone + Send + 'static {
    /// Whether [`Accumulator::merge_serialized`] accepts a device's sketch.
    const ACCEPTS_DEVICE_SKETCHES: bool = false;

    /// Creates an empty accumulator.
    fn create_empty() -> Self;

    /// Inserts rows, given as one slice of finite values per field.
    fn insert_rows(&mut self, columns: &[&[f64]]);

    /// Multiplies the weight of all inserted rows by `factor`.
    fn scale_weights(&mut self, factor: f32);

    /// Serializes for closed panes and state files. Later releases must be able to read the result.
    fn into_bytes(self) -> Vec<u8>;

    /// Like [`Accumulator::into_bytes`], but reduced to a few KB for a time step.
    fn into_compact_bytes(self) -> Vec<u8> {
        self.into_bytes()
    }

    /// Returns [`Accumulator::into_compact_bytes`] of the rows in `columns`.
    fn summarize_rows(columns: &[&[f64]]) -> Vec<u8> {
        let mut accumulator = Self::create_empty();
        accumulator.insert_rows(columns);
        accumulator.into_compact_bytes()
    }

    /// Merges the output of [`Accumulator::into_bytes`], with weights multiplied by `factor`. `bytes` is untrusted.
    fn merge_serialized(&mut self, bytes: &[u8], factor: f32) -> Result<()>;

    /// Like [`Accumulator::merge_serialized`], which is [`MergeMode::Consecutive`], in either mode.
    fn merge_in_mode(&mut self, bytes: &[u8], factor: f32, _: MergeMode) -> Result<()> {
        self.merge_serialized(bytes, factor)
    }

    /// Merges and serializes untrusted accumulators of series that cover the same period.
    fn pool_serialized(parts: &[&[u8]]) -> Result<Vec<u8>> {
        let mut total = Self::create_empty();
        parts
            .iter()
            .try_for_each(|part| total.merge_serialized(part, 1.0))?;
        Ok(total.into_bytes())
    }
}

impl Accumulator for () {
    fn create_empty() {}

    fn insert_rows(&mut self, _: &[&[f64]]) {}

    fn scale_weights(&mut self, _: f32) {}

    fn into_bytes(self) -> Vec<u8> {
        Vec::new()
    }

    fn merge_serialized(&mut self, _: &[u8], _: f32) -> Result<()> {
        Ok(())
    }
}
