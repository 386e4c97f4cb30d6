//! Turns rows into reports.
//!
//! A [`Model`] defines the per-series state and its estimate. A [`SeriesSet`] provides grouping,
//! retention, saving and merging for any model. To add a model, implement the trait and list it in
//! [`MODEL_REGISTRY`].

mod change_monitor;
mod compare;
pub mod devices;
mod estimators;
mod merge;
pub mod options;
mod registry;
mod retention;
mod rows;
mod rules;
mod series;
mod steps;
mod traits;

pub use change_monitor::{Baseline, Baselines, MonitoredSignal};
pub use compare::{SerializedSeries, build_comparison_flags, compare_series};
pub use estimators::create_query_set;
pub use estimators::read_percentiles;
pub use merge::{
    Fleet, MergeSchema, Merger, check_step_models, create_step_models, merge_files,
    resume_series_sets,
};
pub use registry::{MODEL_REGISTRY, ModelDescriptor};
pub use retention::{LatestTicks, get_max_plausible_tick};
pub use rows::Rows;
pub use series::{BatchSlice, SeriesSet};
pub use steps::{MAX_STEP_TICK, StepModel, compute_step_start};
pub use traits::{
    Accumulator, EstimateContext, Field, FieldSelection, MergeMode, Model, TrackingMode,
};

/// The stack size of a thread that computes reports, which is that of a Linux main thread.
/// Sketches are moved by value, so a regression report exceeds Rust's default of 2 MiB.
pub const MODEL_STACK_BYTES: usize = 8 << 20;
