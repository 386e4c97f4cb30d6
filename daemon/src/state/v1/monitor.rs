//! The change monitor of a series.

use super::sketch::{Moments, Sketch};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Monitor {
    pub phase: Phase,
    pub detector: Detector,
    /// During [`Phase::Learning`], the rows so far.
    pub baseline: Option<Baseline>,
    pub recent_values: Vec<f64>,
    pub history: AlertHistory,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Phase {
    Learning(Elapsed),
    Calibrating,
    /// Holds the duration of the open shift alert.
    Monitoring(Elapsed),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Elapsed {
    pub row_count: u64,
    pub seconds: f64,
    pub latest_time: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub sketch: Sketch<Moments>,
    /// The detector at the end of learning.
    pub detector: Option<Detector>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AlertHistory {
    pub shift_count: u64,
    pub spike_count: u64,
    pub page_count: u64,
    pub monitored_row_count: u64,
    pub alerting_row_count: u64,
    pub period: Option<[f64; 2]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Detector {
    pub window: [f64; 24],
    pub window_length: u8,
    pub margin_factor: f64,
    pub phase: DetectorPhase,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum DetectorPhase {
    Learning {
        statistics: Box<WindowStatistics>,
        learned_count: u64,
        target_count: u64,
    },
    Monitoring {
        shifts: Box<ShiftState>,
        spikes: SpikeState,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WindowStatistics {
    pub window_count: u32,
    pub rank_means: [f64; 22],
    pub rank_ranges: [[f64; 2]; 22],
    /// Median, spread and shape.
    pub features: [FeatureStatistics; 3],
    pub sample_mean: f64,
    pub sample_variance: f64,
    pub extremes: [[f64; 8]; 2],
    pub min_step: f64,
    pub constant_run: ConstantRun,
    pub max_constant_window_count: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FeatureStatistics {
    pub mean: f64,
    pub variance: f64,
    pub smoothed: f64,
    pub smoothed_range: [f64; 2],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConstantRun {
    pub value: f64,
    pub window_count: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShiftState {
    pub abrupt: AbruptShiftState,
    /// Median, spread and shape.
    pub gradual: [GradualShiftState; 3],
    pub constant_run: ConstantRun,
    pub max_constant_window_count: u32,
    pub deviation: Option<Deviation>,
    pub is_raised: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AbruptShiftState {
    pub rank_means: [f64; 22],
    pub baseline_distance: f64,
    pub adapted_distance: f64,
    pub peak_distance: f64,
    pub margin_factor: f64,
    pub decay_factor: f64,
    pub exceeding_window_count: u8,
    pub was_exceeded: bool,
    /// Zero unless the alert is open.
    pub windows_until_clear: u8,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GradualShiftState {
    pub baseline: f64,
    pub smoothed: f64,
    pub limits: [f64; 2],
    pub is_exceeded: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpikeState {
    pub sides: [SpikeThreshold; 2],
    pub range: f64,
    pub decay_factor: f64,
    /// Zero unless the alert is open.
    pub windows_until_clear: u8,
    pub deviation: Deviation,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpikeThreshold {
    pub edge: f64,
    pub margin: f64,
    pub widening: f64,
    pub threshold: f64,
    pub peak: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deviation {
    pub statistic: Statistic,
    pub baseline: f64,
    pub current: f64,
    pub distance: f64,
    pub limit: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Statistic {
    Value,
    Median,
    Spread,
    Shape,
    Stuck,
}
