//! Report types: the output of the models, and the only input of the outputs.
//!
//! An undefined number is `None`, or NaN within a curve; JSON shows both as `null`.

mod alert;
mod change;
mod comparison;
mod content;
mod density;
mod device;
mod histogram;
mod input;
mod knn;
mod percentiles;
mod prediction;
mod regression;
mod statistic;
pub mod text;

pub use alert::{Alert, AlertKind, AlertState, Aspect, DeviationReport, Score, Wording};
pub use change::{AlertHistory, Change, MonitorStatus, format_duration, list_monitor_warnings};
pub use comparison::{Comparison, QuantileChange, Verdict};
pub use content::{Curves, EstimateContent, Gauge, Metric, TableRow, format_cell};
pub use density::{Atom, BasisCandidate, Density, Mode};
pub use device::{ChannelResults, DeviceReport, SplineFit};
pub use histogram::Histogram;
pub use input::InputReport;
pub use knn::{Knn, Scores};
pub use percentiles::{Percentiles, interpolate};
pub use prediction::{LivePredictor, PredictedValue, Prediction, RecentPrediction};
pub use regression::Regression;
pub use statistic::Statistic;

use crate::types::{SeriesId, TimeRange};
use serde::Serialize;
use std::sync::Arc;

/// The reports of all series at one instant.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// A report for each series: by model, then by field, then by labels. A series that has not
    /// changed keeps its `Arc` from one snapshot to the next.
    pub reports: Vec<Arc<Report>>,
    /// Statistics of the input lines read so far.
    pub input: InputReport,
    /// The data rows read so far.
    pub row: u64,
    /// The latest time in the data, in Unix seconds, with `--time`.
    pub time: Option<f64>,
    /// The earliest and latest time in the data, without outliers.
    pub time_range: Option<TimeRange>,
    /// In the final snapshot: a series that alerts were requested for, and that had no rows.
    pub missing_series: Option<String>,
    /// What triggered the snapshot.
    pub trigger: SnapshotTrigger,
    /// The encoded state, if an output requires it.
    pub state: Option<Vec<u8>>,
    /// The origin of `state`, if states are published.
    pub origin: Option<crate::types::Origin>,
}

/// The trigger of a snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SnapshotTrigger {
    /// A wall-clock interval elapsed.
    #[default]
    Timer,
    /// A row count or an event-time interval elapsed.
    Data,
    /// The input ended, or the run was stopped.
    End,
}

impl Snapshot {
    /// Returns whether this is the last snapshot of the run.
    pub fn is_final(&self) -> bool {
        self.trigger == SnapshotTrigger::End
    }

    /// Returns the rows per second of the data's time: in the range or window of `report`, or else in this run.
    pub fn compute_rate(&self, report: &Report) -> Option<f64> {
        let range = report.time_range.or(self.time_range)?;
        let (count, seconds) = (
            report.estimate.get_content().get_row_count(),
            range.end - range.start,
        );
        let rate = match report.activity.window_seconds {
            _ if report.time_range.is_some() => count as f64 / seconds,
            Some(window_seconds) if window_seconds <= seconds => count as f64 / window_seconds,
            _ if report.activity.row_count == 0 => return None,
            _ => report.activity.row_count as f64 / seconds,
        };
        rate.is_finite().then_some(rate)
    }

    /// Returns whether both snapshots point to the same reports.
    pub fn has_same_reports(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|snapshot| snapshot.reports.iter().map(Arc::as_ptr));
        own.eq(other)
    }
}

/// The report of one series at one instant.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The record type: `density`, `regression`, `knn` or `comparison`.
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// The series identity.
    #[serde(flatten)]
    pub id: SeriesId,
    /// The unit suffix of the values, if any.
    pub unit: Option<Arc<str>>,
    /// For a step or a query of a history: the range that it covers.
    #[serde(flatten)]
    pub time_range: Option<TimeRange>,
    /// With `--bounds`: the number of rows excluded as out of bounds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outside_bounds: Option<u64>,
    /// With time-based retention: whether the series had no row for one window or half-life.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale: Option<bool>,
    /// With `--learn` or `--baseline`: the comparison with the baseline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
    /// The data from which its rate is computed.
    #[serde(skip)]
    pub activity: Activity,
    /// The model-specific estimate.
    #[serde(flatten)]
    pub estimate: Estimate,
}

/// How many rows a series receives.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    /// The rows received in this run, including those that are no longer retained.
    pub row_count: u64,
    /// The length of a time-based window.
    pub window_seconds: Option<f64>,
}

impl Report {
    /// Creates a report that has only an estimate.
    pub fn new(
        kind: &'static str,
        id: SeriesId,
        unit: Option<Arc<str>>,
        estimate: Estimate,
    ) -> Self {
        Self {
            kind,
            id,
            unit,
            time_range: None,
            outside_bounds: None,
            stale: None,
            change: None,
            activity: Activity::default(),
            estimate,
        }
    }

    /// Empties the curves, and removes those of the baseline.
    pub fn clear_curves(&mut self) {
        if let Some(baseline) = self
            .change
            .as_mut()
            .and_then(|change| change.baseline.as_mut())
        {
            Arc::make_mut(baseline).clear_curves();
        }
        match &mut self.estimate {
            Estimate::Density(density) => density.clear_curves(),
            Estimate::Regression(regression) => regression.set_curve(&[], &[]),
            Estimate::Comparison(comparison) => {
                comparison.before.clear_curves();
                comparison.after.clear_curves();
            }
            _ => {}
        }
    }
}

/// The part of a report that depends on the model.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Estimate {
    /// From `densight density`.
    Density(Density),
    /// From `densight regress`.
    Regression(Regression),
    /// From `densight knn`.
    Knn(Knn),
    /// From `densight compare`.
    Comparison(Box<Comparison>),
}

impl Estimate {
    /// Returns the interface that outputs use. A new report type is registered here.
    pub fn get_content(&self) -> &dyn EstimateContent {
        match self {
            Self::Density(density) => density,
            Self::Regression(regression) => regression,
            Self::Knn(knn) => knn,
            Self::Comparison(comparison) => &**comparison,
        }
    }

    /// Returns the k-NN report, or `None` for another model.
    pub fn as_knn(&self) -> Option<&Knn> {
        match self {
            Self::Knn(knn) => Some(knn),
            _ => None,
        }
    }

    /// Returns the comparison, or `None` for another model.
    pub fn as_comparison(&self) -> Option<&Comparison> {
        match self {
            Self::Comparison(comparison) => Some(comparison),
            _ => None,
        }
    }

    /// Returns the density, or `None` for another model.
    pub fn as_density(&self) -> Option<&Density> {
        match self {
            Self::Density(density) => Some(density),
            _ => None,
        }
    }
}

/// An event caused by one row, or by the end of a step.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// A row was predicted before it was learned.
    Prediction(Prediction),
    /// An alert was raised or cleared.
    Alert(Box<Alert>),
    /// A row was given an anomaly score.
    Score(Score),
    /// A step of `--step` was closed.
    #[serde(untagged)]
    Step(Box<Report>),
}

impl Event {
    /// The data row, counted from 1; 0 for a step.
    pub fn get_row(&self) -> u64 {
        match self {
            Self::Prediction(prediction) => prediction.row,
            Self::Alert(alert) => alert.row,
            Self::Score(score) => score.row,
            Self::Step(_) => 0,
        }
    }

    /// Returns whether the event may be dropped when an output lags behind a lossy input.
    pub fn is_droppable(&self) -> bool {
        matches!(self, Self::Prediction(_) | Self::Score(_))
    }
}
