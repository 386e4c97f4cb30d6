//! The window of a `knn` series.

use super::panes::Clock;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tracker {
    pub window: Option<Window>,
    pub clock: Clock,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Window {
    pub settings: Settings,
    pub feature_weights: Vec<f64>,
    pub inlier_ranges: Vec<(f64, f64)>,
    pub rows_until_scale_update: u32,
    pub errors_by_k: [f32; 32],
    pub scored_row_count: u16,
    pub best_k_index: u8,
    pub score_sums: [f32; 5],
    pub learned_count: u64,
    pub now: Option<f64>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub k: Option<u16>,
    pub weights: Weights,
    pub standardise: bool,
    pub max_row_count: u32,
    pub max_age: Option<f32>,
    pub half_life: Option<Age>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Weights {
    Uniform,
    Distance,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Age {
    Rows(f32),
    Time(f32),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub features: Vec<f64>,
    pub y: f64,
    pub time: f64,
    pub residual: f32,
    pub step: f32,
}
