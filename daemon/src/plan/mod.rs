//! The validated description of a run, which the command line or a config file resolves to.

mod baselines;
mod brokers;
mod compare;
mod predict;
mod query;

pub use brokers::resolve_merge_mode;
pub use compare::{CompareArgs, ComparisonPlan, ComparisonSource};
pub use predict::resolve_predict_mode;
pub use query::QueryArgs;

use crate::history::HistoryArgs;
use crate::input::InputOptions;
use crate::model::{ModelDescriptor, SeriesSet};
use crate::mqtt::Address;
use crate::output::OutputArgs;
use crate::transform::{Transform, TransformArgs};
use crate::types::{FieldRequest, RowsOrDuration, Settings, parse_duration};
use anyhow::{Context, Result, ensure};
use clap::Args;
use std::path::PathBuf;
use std::time::Duration;

/// The validated description of a run.
pub struct Plan {
    /// The data source of the run.
    pub mode: RunMode,
    /// When to report and to save.
    pub run: RunArgs,
    /// The output options.
    pub output: OutputArgs,
}

/// The data source of a run.
pub enum RunMode {
    /// Rows, from each job's inputs at once.
    Learn(Vec<Job>),
    /// Saved states.
    Merge {
        /// Their files; `-` is stdin.
        states: Vec<PathBuf>,
        /// Flags that override the stored settings.
        settings: Settings,
    },
    /// The steps in a history.
    Query {
        /// The file and the selection.
        args: Box<QueryArgs>,
        /// Flags that override the stored settings.
        settings: Settings,
    },
    /// States that workers publish continuously.
    Fleet {
        /// The topic filters to subscribe to.
        filters: Vec<Address>,
        /// Flags that override the stored settings.
        settings: Settings,
    },
}

/// Inputs with common options, and the models that consume their rows.
pub struct Job {
    /// The inputs.
    pub input: InputSpec,
    /// The fields to decode.
    pub request: FieldRequest,
    /// Converts those to the fields that the models need.
    pub transform: Transform,
    /// The models, initially empty.
    pub series_sets: Vec<Box<dyn SeriesSet>>,
}

/// The row source of a job.
pub enum InputSpec {
    /// Files, stdin, ports or topics.
    Inputs(Box<InputOptions>),
    /// A simulated sensor that runs for this duration.
    Demo(Duration),
}

impl Job {
    /// Builds the job and the field request of its models.
    pub fn new(
        input: InputSpec,
        time: Option<String>,
        transform: &TransformArgs,
        series_sets: Vec<Box<dyn SeriesSet>>,
    ) -> Result<Self> {
        let mut request = FieldRequest {
            detects_time: time.is_none() && series_sets.iter().any(|set| set.requires_timestamps()),
            time,
            ..FieldRequest::default()
        };
        series_sets
            .iter()
            .for_each(|series_set| series_set.extend_request(&mut request));
        let transform = Transform::new(transform, request)?;
        Ok(Self {
            input,
            request: transform.input_request.clone(),
            transform,
            series_sets,
        })
    }

    /// Makes the states and histories of the job record the flags among `input_settings` that select rows.
    pub fn with_row_selection(mut self, input_settings: &Settings) -> Self {
        for series_set in &mut self.series_sets {
            series_set.set_row_selection(input_settings);
        }
        self
    }
}

/// Creates the empty series set of a model, and loads its `--baseline`.
pub fn create_series_set(
    model: &ModelDescriptor,
    settings: Settings,
) -> Result<Box<dyn SeriesSet>> {
    let baseline_paths = settings.0.get("baseline").cloned();
    let mut series_set = (model.create_series_set)(settings)?;
    if let Some([path]) = baseline_paths.as_deref() {
        let baselines = baselines::load_baselines(path.as_ref(), model.name);
        series_set
            .set_baselines(baselines.with_context(|| format!("cannot use {path} as a baseline"))?);
    }
    Ok(series_set)
}

/// The flags of a job's inputs.
#[derive(Args, Clone, Debug)]
pub struct JobArgs {
    /// The input names and format options.
    #[command(flatten)]
    pub input: InputOptions,

    /// Take each row's time from this field [default: a file's evident timestamp, or else the wall clock]
    #[arg(long, value_name = "FIELD", help_heading = "Series and forgetting")]
    pub time: Option<String>,

    /// The filters and derived fields.
    #[command(flatten)]
    pub transform: TransformArgs,
}

/// When to report and to save.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "States")]
pub struct RunArgs {
    /// Report every N rows, or every 100ms, 10s... [default: 1s on live input; always at the end]
    #[arg(long, value_name = "N|DURATION", help_heading = "Output")]
    pub every: Option<RowsOrDuration>,

    /// Carry on from this state file, and keep saving to it
    #[arg(long, value_name = "FILE")]
    pub state: Option<PathBuf>,

    /// How often --state and --history are saved [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub checkpoint: Option<Duration>,

    /// Write the state at the end; with `-` it goes to stdout in place of the reports
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,

    /// Time steps, and the file that keeps them.
    #[command(flatten)]
    pub steps: HistoryArgs,
}

impl Plan {
    /// Checks the flags of states and steps against each other and the mode.
    pub fn check_run_args(&self) -> Result<()> {
        let RunArgs {
            state,
            checkpoint,
            steps,
            ..
        } = &self.run;
        ensure!(
            checkpoint.is_none() || state.is_some() || steps.history.is_some(),
            "--checkpoint requires --state or --history"
        );
        ensure!(
            !matches!(self.mode, RunMode::Merge { .. })
                || (steps.step.is_none() && steps.history.is_none()),
            "state files have no steps; --step and --history need rows, or a live merge"
        );
        Ok(())
    }
}

/// The flags that apply to a whole run, independent of inputs and models.
#[derive(Args, Clone, Debug)]
pub struct CommonArgs {
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    run: RunArgs,
}

impl CommonArgs {
    /// Builds the plan that runs `mode` with these flags.
    pub fn into_plan(self, mode: RunMode) -> Plan {
        Plan {
            mode,
            run: self.run,
            output: self.output,
        }
    }
}
