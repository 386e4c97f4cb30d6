//! Commits the steps of a run together with its input offsets, and emits their records.

use super::session::Session;
use crate::history::{Checkpoint, History, Recorder};
use crate::model::Fleet;
use crate::output::Outputs;
use crate::plan::{InputSpec, Plan, RunMode};

use crate::report::Event;
use crate::report::text::{escape_control_characters, format_count_with_noun};
use crate::state::{State, format};
use anyhow::{Context, Result};
use std::sync::Arc;
use std::time::Duration;

const DEFAULT_STEP: Duration = Duration::from_secs(60);
const DEMO_STEP: Duration = Duration::from_millis(250);
/// The longest interval between commits to a temporary history, and the shortest to a file.
const VIEW_COMMIT_INTERVAL: Duration = Duration::from_secs(1);
/// While commits fail, steps are kept in memory up to this size.
const MAX_PENDING_BYTES: usize = 256 << 20;

/// The destination of a run's steps. By default there is none.
#[derive(Default)]
pub struct StepWriter {
    recorder: Option<Recorder>,
    /// Whether the user asked for steps, so that rows without a time are an error.
    pub is_requested: bool,
    /// The absolute path of `--state`.
    state_path: Option<String>,
    /// Whether the records of closed steps are emitted before the end of the run.
    is_live: bool,
    /// Whether the last commit failed.
    has_failed: bool,
    /// Whether a live merge has given its one notice about a worker's steps.
    has_worker_notice: bool,
}

impl StepWriter {
    /// Opens the history of `plan`. The demo, and a page of timestamped rows, get a temporary one.
    pub fn open(plan: &Plan) -> Result<Self> {
        let args = &plan.run.steps;
        let is_requested = args.step.is_some() || args.history.is_some();
        let jobs = match &plan.mode {
            RunMode::Learn(jobs) => &jobs[..],
            _ => &[],
        };
        let is_demo = jobs
            .iter()
            .any(|job| matches!(job.input, InputSpec::Demo(_)));
        let has_timeline =
            plan.output.http.is_enabled() && jobs.iter().any(|job| job.request.time.is_some());
        let default_step = if is_demo { DEMO_STEP } else { DEFAULT_STEP };
        let state_path = plan
            .run
            .state
            .as_deref()
            .map(std::path::absolute)
            .transpose()?;
        Ok(Self {
            recorder: (is_requested || is_demo || has_timeline)
                .then(|| Recorder::open(args, default_step))
                .transpose()?,
            is_requested,
            state_path: state_path.map(|path| path.to_string_lossy().into()),
            ..Self::default()
        })
    }

    /// Makes the models of `session` keep steps, if there is a history or `is_worker`.
    pub fn attach_session(&mut self, session: &mut Session, is_worker: bool) -> Result<()> {
        let step_length = match &mut self.recorder {
            Some(recorder) => {
                recorder.set_models(&session.describe_models())?;
                recorder.get_step_length()
            }
            None if is_worker => DEFAULT_STEP.as_micros() as i64,
            None => return Ok(()),
        };
        session.enable_steps(step_length, self.is_requested, is_worker);
        Ok(())
    }

    /// Emits records as steps close, and bounds a temporary history.
    pub fn set_live(&mut self) {
        self.is_live = true;
        self.recorder
            .iter_mut()
            .for_each(Recorder::limit_temporary_history);
    }

    pub fn get_history(&self) -> Option<Arc<History>> {
        self.recorder.as_ref().map(Recorder::get_history)
    }

    /// Whether there is a history file, which holds input offsets.
    pub fn is_persistent(&self) -> bool {
        self.recorder.as_ref().is_some_and(Recorder::is_persistent)
    }

    /// Returns the default interval between commits, which is at most `max_interval`.
    pub fn get_commit_interval(&self, max_interval: Duration) -> Duration {
        let Some(recorder) = &self.recorder else {
            return max_interval;
        };
        let step = Duration::from_micros(recorder.get_step_length().unsigned_abs());
        if recorder.is_persistent() {
            step.max(VIEW_COMMIT_INTERVAL).min(max_interval)
        } else {
            step.min(VIEW_COMMIT_INTERVAL)
        }
    }

    /// Returns the state to resume from, given that of `--state`, and the history's offsets if they replace the state's.
    ///
    /// The history is committed before the state file is written. If a run ends between the two,
    /// the history's copy of the state is the one that matches its steps.
    pub fn select_state(
        &self,
        saved_state: Option<State>,
    ) -> Result<(Option<State>, Option<State>)> {
        let Some(checkpoint) = self
            .recorder
            .as_ref()
            .map(Recorder::read_checkpoint)
            .transpose()?
            .flatten()
        else {
            return Ok((saved_state, None));
        };
        let committed = format::read_state(&mut &checkpoint.state[..])
            .context("cannot read the offsets in the history")?;
        if saved_state.is_some() && checkpoint.state_path == self.state_path {
            return Ok((committed, None));
        }
        let get_read_time = |state: &State| {
            state
                .positions
                .iter()
                .flatten()
                .map(|offset| offset.read_time)
                .max()
        };
        let is_ahead = |committed: &State| {
            saved_state.as_ref().is_none_or(|state| {
                state.is_empty() || get_read_time(committed) > get_read_time(state)
            })
        };
        let offsets = committed.filter(is_ahead);
        Ok((saved_state, offsets))
    }

    /// Moves the steps of `session` to the next commit. No row may be buffered.
    pub fn collect_steps(&mut self, session: &mut Session) {
        let steps = session.take_steps();
        if let Some(recorder) = &mut self.recorder {
            recorder.add_steps(steps);
        }
    }

    /// Moves the steps that the workers of `fleet` have published to the next commit.
    pub fn collect_worker_steps(&mut self, fleet: &mut Fleet, outputs: &Outputs) -> Result<()> {
        let worker_steps = fleet.take_worker_steps();
        let Some(recorder) = self.recorder.as_mut().filter(|_| !worker_steps.is_empty()) else {
            return Ok(());
        };
        recorder.set_models(&fleet.describe_models())?;
        for (origin, recent) in worker_steps {
            let cause = match recorder.add_worker_steps(&origin, recent) {
                Ok(0) => continue,
                Ok(row_count) => format!(
                    "its state no longer holds the steps of {}",
                    format_count_with_noun(row_count, "row")
                ),
                Err(_) if self.has_worker_notice => continue,
                Err(error) => {
                    self.has_worker_notice = true;
                    format!("{error:#}")
                }
            };
            outputs.notice(format!(
                "the history lacks rows of worker {}: {cause}",
                escape_control_characters(&origin.worker)
            ));
        }
        Ok(())
    }

    /// Commits the collected steps with `state`, which has series only if `--state` is about to receive it.
    pub fn commit_steps(&mut self, state: Option<&State>) -> Result<()> {
        let Some(recorder) = &mut self.recorder else {
            return Ok(());
        };
        let create_checkpoint = |state: &State| {
            let state_path = self
                .state_path
                .clone()
                .filter(|_| !state.series_sets.is_empty());
            format::encode_state(state).map(|state| Checkpoint { state, state_path })
        };
        let checkpoint = state
            .filter(|_| recorder.is_persistent())
            .map(create_checkpoint)
            .transpose()?;
        recorder.commit_steps(checkpoint.as_ref())
    }

    /// Like [`StepWriter::commit_steps`] during a run: a failure is a notice, and returns false.
    pub fn try_commit_steps(&mut self, state: Option<&State>, outputs: &Outputs) -> Result<bool> {
        let result = self.commit_steps(state);
        let had_failed = std::mem::replace(&mut self.has_failed, result.is_err());
        let pending_bytes = self
            .recorder
            .as_ref()
            .map_or(0, Recorder::count_pending_bytes);
        match result {
            Err(error) if pending_bytes > MAX_PENDING_BYTES => return Err(error),
            Err(error) if !had_failed => outputs.notice(format!(
                "{error:#}; the steps are kept in memory, and the commit will be retried"
            )),
            Ok(()) if had_failed => outputs.notice("the history is being written again".into()),
            _ => {}
        }
        if self.is_live && !self.has_failed {
            self.emit_records(false, outputs)?;
        }
        Ok(!self.has_failed)
    }

    /// Whether the last commit failed, and so must be retried.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// With `--step`, emits the records of the closed steps, or with `is_final` of all.
    pub fn emit_records(&mut self, is_final: bool, outputs: &Outputs) -> Result<()> {
        let Some(recorder) = &mut self.recorder else {
            return Ok(());
        };
        recorder.report_steps(is_final, |reports| {
            outputs.events(reports.into_iter().map(Box::new).map(Event::Step).collect())
        })
    }
}
