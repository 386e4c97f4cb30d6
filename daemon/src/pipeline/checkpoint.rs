//! Writes the state files of a run without blocking its input.

use super::session::Session;
use super::steps::StepWriter;
use crate::output::Outputs;
use crate::plan::RunArgs;
use crate::state::{State, StateFile, format};
use anyhow::{Context, Result, anyhow, ensure};
use std::io::{IsTerminal, Write, stdout};
use std::path::Path;
use std::thread::{self, JoinHandle};

/// The `--state` file: idle, or owned by the thread that is writing a checkpoint.
enum WriterState {
    Idle(StateFile),
    Busy(JoinHandle<(StateFile, Result<()>)>),
}

/// The destinations of `--state`, `--save` and `--history`.
#[derive(Default)]
pub struct CheckpointWriter {
    state_file: Option<WriterState>,
    save_file: Option<StateFile>,
    to_stdout: bool,
    /// The history, which is committed before each checkpoint.
    pub steps: StepWriter,
    /// The error of the last checkpoint.
    failure: Option<anyhow::Error>,
}

impl CheckpointWriter {
    /// Locks the files, and returns the state to resume from.
    pub fn open(args: &RunArgs) -> Result<(Self, Option<State>)> {
        let stdio = Some(Path::new("-"));
        ensure!(
            args.state.as_deref() != stdio,
            "--state needs a file; --save - writes to stdout"
        );
        let to_stdout = args.save.as_deref() == stdio;
        ensure!(
            !to_stdout || !stdout().is_terminal(),
            "--save - writes binary data; send it to a file or a pipe"
        );
        let (state_file, state) = args
            .state
            .as_deref()
            .map(StateFile::open)
            .transpose()?
            .unzip();
        let save_file = args.save.as_deref().filter(|&name| {
            !to_stdout
                && !state_file
                    .as_ref()
                    .is_some_and(|state_file| state_file.is_same_path(name))
        });
        let save_file = save_file
            .map(StateFile::open)
            .transpose()?
            .map(|(file, _)| file);
        Ok((
            Self {
                state_file: state_file.map(WriterState::Idle),
                save_file,
                to_stdout,
                steps: StepWriter::default(),
                failure: None,
            },
            state.flatten(),
        ))
    }

    /// Releases the `--state` file, and leaves it as it is, unless a history must agree with it.
    pub fn cancel_final_write(&mut self) {
        if !self.steps.is_persistent() {
            let _ = self.take_idle_file();
        }
    }

    /// Whether the state is written to stdout.
    pub fn uses_stdout(&self) -> bool {
        self.to_stdout
    }

    /// Whether the last checkpoint is still being written.
    fn is_busy(&self) -> bool {
        matches!(&self.state_file, Some(WriterState::Busy(thread)) if !thread.is_finished())
    }

    /// Whether the last checkpoint failed, as on a full disk, and so must be retried.
    /// A notice is emitted when the result changes.
    fn has_failed(&mut self, outputs: &Outputs) -> Result<bool> {
        let had_failed = self.failure.is_some();
        self.state_file = self.take_idle_file()?.map(WriterState::Idle);
        match (&self.failure, had_failed) {
            (Some(error), false) => outputs.notice(format!(
                "{error:#}; the last good state is kept, and the checkpoint will be retried"
            )),
            (None, true) => outputs.notice("the state is being saved again".into()),
            _ => {}
        }
        Ok(self.failure.is_some())
    }

    /// Writes the `--state` file synchronously, which creates and locks it if it did not exist.
    pub fn write_initial_state(&mut self, state: &State) -> Result<()> {
        match &mut self.state_file {
            Some(WriterState::Idle(file)) => file.write(&format::encode_state(state)?),
            _ => Ok(()),
        }
    }

    /// Commits the steps. With `includes_state`, and always with a history file, it then starts to write the `--state` file.
    /// `has_new_rows` is cleared once they are in every file. No row may be buffered.
    pub fn save_progress(
        &mut self,
        session: &mut Session,
        includes_state: bool,
        has_new_rows: &mut bool,
        outputs: &Outputs,
    ) -> Result<()> {
        let includes_state =
            self.state_file.is_some() && (includes_state || self.steps.is_persistent());
        if includes_state && self.is_busy() {
            return Ok(());
        }
        self.steps.collect_steps(session);
        let is_due = *has_new_rows
            | self.steps.has_failed()
            | (includes_state && self.has_failed(outputs)?);
        let state = match (is_due, includes_state) {
            (true, true) => Some(session.create_state()?),
            (true, false) if self.steps.is_persistent() => Some(session.create_offsets_state()),
            _ => None,
        };
        *has_new_rows &= state.is_none();
        let is_committed = self.steps.try_commit_steps(state.as_ref(), outputs)?;
        match state.filter(|_| includes_state && (is_committed || !self.steps.is_persistent())) {
            Some(state) => self.start_checkpoint(state),
            None => Ok(()),
        }
    }

    /// Commits the last steps, and writes the state to every destination. No row may be buffered.
    pub fn save_final_progress(&mut self, session: &mut Session) -> Result<()> {
        self.steps.collect_steps(session);
        let has_state_file = self.state_file.is_some();
        let has_destination = has_state_file || self.save_file.is_some() || self.to_stdout;
        let (state, offsets) = (
            has_destination
                .then(|| session.create_state())
                .transpose()?,
            session.create_offsets_state(),
        );
        let committed = self
            .steps
            .commit_steps(state.as_ref().filter(|_| has_state_file).or(Some(&offsets)));
        if committed.is_err() && self.steps.is_persistent() {
            // The state file must not get ahead of the history, which would then lack those lines.
            self.take_idle_file()?;
        }
        let written = state.map_or(Ok(()), |state| self.write_final_state(&state));
        committed.and(written)?;
        if has_state_file {
            self.steps.commit_steps(Some(&offsets))?;
        }
        Ok(())
    }

    fn start_checkpoint(&mut self, state: State) -> Result<()> {
        let write = move |mut file: StateFile| {
            let outcome = format::encode_state(&state).and_then(|bytes| file.write(&bytes));
            (file, outcome)
        };
        self.state_file = self
            .take_idle_file()?
            .map(|file| WriterState::Busy(thread::spawn(move || write(file))));
        Ok(())
    }

    /// Writes the state to every destination, even if one fails.
    fn write_final_state(&mut self, state: &State) -> Result<()> {
        let bytes = format::encode_state(state)?;
        let mut outcomes: Vec<_> = self
            .take_idle_file()?
            .iter_mut()
            .chain(&mut self.save_file)
            .map(|file| file.write(&bytes))
            .collect();
        if self.to_stdout {
            outcomes.push(
                stdout()
                    .write_all(&bytes)
                    .and_then(|()| stdout().flush())
                    .context("cannot write to stdout"),
            );
        }
        outcomes.into_iter().collect()
    }

    /// Waits for any running checkpoint, and takes the `--state` file.
    fn take_idle_file(&mut self) -> Result<Option<StateFile>> {
        let thread = match self.state_file.take() {
            None => return Ok(None),
            Some(WriterState::Idle(file)) => return Ok(Some(file)),
            Some(WriterState::Busy(thread)) => thread,
        };
        let (file, outcome) = thread
            .join()
            .map_err(|_| anyhow!("the checkpoint thread panicked"))?;
        self.failure = outcome.err();
        Ok(Some(file))
    }
}

/// A failed run must not leave a temporary file.
impl Drop for CheckpointWriter {
    fn drop(&mut self) {
        let _ = self.take_idle_file();
    }
}
