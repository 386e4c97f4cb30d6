//! Summaries of time steps, as a history stores them and a worker publishes them.

use super::Field;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A worker's latest summaries, for the history of a live merge.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RecentSteps {
    /// In ticks; 0 if the run keeps no steps.
    pub step_length: i64,
    /// The number of rows in all summaries since the boot.
    pub row_count: u64,
    pub series: Vec<SeriesSteps>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SeriesSteps {
    pub model_index: usize,
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub overflow: bool,
    pub fields: Vec<Field>,
    pub summaries: Vec<StepSummary>,
}

/// Some rows of one series and step. A step may have several summaries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepSummary {
    /// The first tick of the step.
    pub start: i64,
    /// The number of rows in the worker's earlier summaries, which identifies this one.
    pub first_row: u64,
    pub row_count: u64,
    pub accumulator: Vec<u8>,
}
