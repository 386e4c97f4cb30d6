//! The retained rows of a series.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PaneStore {
    pub clock: Clock,
    pub now: Option<i64>,
    pub closed_panes: Vec<Pane>,
    pub buffered_columns: Vec<Vec<f64>>,
    pub ticks: Vec<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pane {
    pub start: i64,
    pub end: i64,
    /// A serialized [`Sketch`](super::sketch::Sketch); empty for `knn`.
    pub accumulator: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clock {
    pub now: i64,
    pub offset: i64,
    pub peak: Option<i64>,
    pub late_count: u8,
}
