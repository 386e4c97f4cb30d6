//! The only writer of a history.

use super::database::{History, read_extent, read_metadata, read_models, write_metadata};
use super::step_records::UnreportedSteps;
use super::tiers::create_tiers;
use super::write::{delete_old_steps, write_steps};
use crate::model::{StepModel, check_step_models, compute_step_start, create_step_models};
use crate::report::Report;
use crate::state::v2::steps::{RecentSteps, SeriesSteps};
use crate::types::{Origin, Settings, parse_duration, ticks_to_seconds};
use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use rusqlite::OptionalExtension;
use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const STEP_RANGE: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_hours(366 * 24);
/// A temporary history of a live input covers this many steps.
const TEMPORARY_STEP_COUNT: i64 = 100_000;

/// The flags of steps and of the history file.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Steps and history")]
pub struct HistoryArgs {
    /// Also write a record for each step of this length, such as 1m or 1h
    #[arg(long, value_name = "DURATION", value_parser = parse_step)]
    pub step: Option<Duration>,

    /// Keep every step in this SQLite file, for `densight query` [default step: 1m]
    #[arg(long, value_name = "FILE")]
    pub history: Option<PathBuf>,

    /// Delete steps older than this from --history [default: only merge old steps into coarser ones]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "history")]
    pub retention: Option<Duration>,
}

/// Parses the length of a step.
pub fn parse_step(text: &str) -> Result<Duration, String> {
    let step = parse_duration(text)?;
    STEP_RANGE
        .contains(&step)
        .then_some(step)
        .ok_or_else(|| "expected a step from 1ms to 366d".into())
}

/// The input progress that is committed with the steps.
pub struct Checkpoint {
    /// An encoded state with the offsets of the files and devices.
    pub state: Vec<u8>,
    /// If `state` also has the series: the `--state` file that is about to receive it.
    pub state_path: Option<String>,
}

/// Adds steps to a history, and computes their records.
pub struct Recorder {
    history: Arc<History>,
    /// `None` for a temporary history.
    path: Option<PathBuf>,
    models: Vec<Box<dyn StepModel>>,
    /// In ticks.
    retention: Option<i64>,
    /// Uncommitted steps, and the row count that each worker has reached with them.
    pending_steps: Vec<SeriesSteps>,
    pending_row_counts: BTreeMap<(String, u64), u64>,
    /// Present if steps have records.
    unreported_steps: Option<UnreportedSteps>,
    _lock_file: Option<File>,
}

impl Recorder {
    /// Opens or creates `--history`, or else a temporary history. `default_step` applies to a new one.
    pub fn open(args: &HistoryArgs, default_step: Duration) -> Result<Self> {
        let path = args.history.as_deref();
        Self::try_open(args, default_step)
            .with_context(|| format!("cannot use {}", describe_path(path)))
    }

    fn try_open(args: &HistoryArgs, default_step: Duration) -> Result<Self> {
        let convert_to_ticks =
            |duration: Duration| i64::try_from(duration.as_micros()).unwrap_or(i64::MAX);
        let (path, step_length) = (
            args.history.as_deref(),
            convert_to_ticks(args.step.unwrap_or(default_step)),
        );
        let lock_file = path.map(lock_history).transpose()?;
        let history = History::open_writable(path, &create_tiers(step_length))?;
        ensure!(
            args.step.is_none() || history.step_length == step_length,
            "--step mismatch: the history has steps of {} s, not {} s",
            history.get_step_seconds(),
            ticks_to_seconds(step_length)
        );
        Ok(Self {
            history: Arc::new(history),
            path: args.history.clone(),
            models: Vec::new(),
            retention: args.retention.map(convert_to_ticks),
            pending_steps: Vec::new(),
            pending_row_counts: BTreeMap::new(),
            unreported_steps: args.step.map(|_| UnreportedSteps::default()),
            _lock_file: lock_file,
        })
    }

    /// Returns the history, for readers in this process.
    pub fn get_history(&self) -> Arc<History> {
        self.history.clone()
    }

    /// Returns the length of a step in ticks.
    pub fn get_step_length(&self) -> i64 {
        self.history.step_length
    }

    /// Whether the history outlives the run.
    pub fn is_persistent(&self) -> bool {
        self.path.is_some()
    }

    /// Bounds the size of a temporary history, for an input that does not end.
    pub fn limit_temporary_history(&mut self) {
        if !self.is_persistent() {
            self.retention = Some(self.get_step_length().saturating_mul(TEMPORARY_STEP_COUNT));
        }
    }

    /// Sets the command and flags of each model. A history that has steps must have the same series.
    pub fn set_models(&mut self, models: &[(String, Settings)]) -> Result<()> {
        let store_models = || {
            let mut connection = self.history.lock_connection();
            let transaction = connection.transaction()?;
            let stored_models = read_models(&transaction)?;
            if read_extent(&transaction)?.is_some() {
                check_step_models(models, &stored_models)?;
            }
            if models != stored_models {
                transaction.execute("DELETE FROM models", [])?;
                for (index, (command, settings)) in (0..).zip(models) {
                    transaction.execute(
                        "INSERT INTO models VALUES (?, ?, ?)",
                        (index, command, serde_json::to_string(settings)?),
                    )?;
                }
            }
            anyhow::Ok(transaction.commit()?)
        };
        store_models()
            .with_context(|| format!("cannot use {}", describe_path(self.path.as_deref())))?;
        self.models = create_step_models(models, &Settings::default())?;
        Ok(())
    }

    /// Returns the last committed checkpoint, unless the history never had a row.
    pub fn read_checkpoint(&self) -> Result<Option<Checkpoint>> {
        let connection = self.history.lock_connection();
        let (state, state_path) = (
            read_metadata(&connection, "state")?,
            read_metadata(&connection, "state_path")?,
        );
        Ok(read_extent(&connection)?
            .and(state)
            .map(|state| Checkpoint { state, state_path }))
    }

    /// Adds steps to the next commit.
    pub fn add_steps(&mut self, steps: Vec<SeriesSteps>) {
        self.pending_steps.extend(steps);
    }

    /// Adds the summaries of a worker that the history lacks. Returns the number of its rows that
    /// the history lacks and that `recent` no longer holds.
    pub fn add_worker_steps(&mut self, origin: &Origin, mut recent: RecentSteps) -> Result<u64> {
        ensure!(
            recent.step_length > 0 && self.get_step_length() % recent.step_length == 0,
            "its steps of {} s do not divide those of {} s; give both the same --step",
            ticks_to_seconds(recent.step_length),
            self.history.get_step_seconds()
        );
        let key = (origin.worker.clone(), origin.boot);
        let stored_count: Option<i64> = (self.history.lock_connection())
            .prepare_cached("SELECT row_count FROM workers WHERE (name, boot) = (?, ?)")?
            .query_row((&key.0, key.1.cast_signed()), |row| row.get(0))
            .optional()?;
        let previous_count = self
            .pending_row_counts
            .get(&key)
            .copied()
            .or(stored_count.map(i64::cast_unsigned))
            .unwrap_or(0);
        if recent.row_count <= previous_count {
            return Ok(0);
        }
        let mut missing_count = recent.row_count - previous_count;
        for series in &mut recent.series {
            series
                .summaries
                .retain(|summary| summary.first_row >= previous_count);
            let model = self
                .models
                .get(series.model_index)
                .context("a step has no model")?;
            for summary in &mut series.summaries {
                // Merging validates the accumulator, which could otherwise fail every later commit.
                summary.accumulator = model.merge_accumulators(&[&summary.accumulator], true)?;
                summary.start = compute_step_start(summary.start, self.history.step_length);
                missing_count = missing_count.saturating_sub(summary.row_count);
            }
        }
        self.pending_row_counts.insert(key, recent.row_count);
        self.pending_steps.extend(
            recent
                .series
                .into_iter()
                .filter(|series| !series.summaries.is_empty()),
        );
        Ok(missing_count)
    }

    /// Returns the size of the uncommitted accumulators.
    pub fn count_pending_bytes(&self) -> usize {
        let summaries = self
            .pending_steps
            .iter()
            .flat_map(|series| &series.summaries);
        summaries.map(|summary| summary.accumulator.len()).sum()
    }

    /// Commits the added steps and `checkpoint` in one transaction. After an error they stay pending.
    pub fn commit_steps(&mut self, checkpoint: Option<&Checkpoint>) -> Result<()> {
        let row_ids = self.write_pending_steps(checkpoint);
        let row_ids = row_ids
            .with_context(|| format!("cannot write to {}", describe_path(self.path.as_deref())))?;
        if let Some(unreported_steps) = &mut self.unreported_steps {
            unreported_steps.record_commit(&self.pending_steps, &row_ids);
        }
        self.pending_steps.clear();
        self.pending_row_counts.clear();
        Ok(())
    }

    fn write_pending_steps(&self, checkpoint: Option<&Checkpoint>) -> Result<Vec<i64>> {
        let (steps, mut connection) = (&self.pending_steps, self.history.lock_connection());
        let transaction = connection.transaction()?;
        let mut row_ids = Vec::new();
        if !steps.is_empty() {
            row_ids = write_steps(&transaction, steps, &self.models)?;
            let oldest_unreported_start = self.unreported_steps.as_ref().and_then(|unreported| {
                let starts = steps
                    .iter()
                    .flat_map(|series| &series.summaries)
                    .map(|summary| summary.start);
                starts.chain(unreported.get_oldest_start()).min()
            });
            delete_old_steps(
                &transaction,
                steps,
                self.retention,
                oldest_unreported_start.unwrap_or(i64::MAX),
            )?;
        }
        for ((name, boot), row_count) in &self.pending_row_counts {
            let mut replace =
                transaction.prepare_cached("REPLACE INTO workers VALUES (?, ?, ?)")?;
            replace.execute((name, boot.cast_signed(), row_count.cast_signed()))?;
        }
        if let Some(Checkpoint { state, state_path }) = checkpoint {
            write_metadata(&transaction, "state", state)?;
            write_metadata(&transaction, "state_path", state_path)?;
        }
        transaction.commit()?;
        Ok(row_ids)
    }

    /// With `--step`, passes the records of the closed steps, or with `is_final` of all, to `emit_reports`.
    pub fn report_steps(
        &mut self,
        is_final: bool,
        emit_reports: impl FnMut(Vec<Report>),
    ) -> Result<()> {
        match &mut self.unreported_steps {
            Some(steps) => steps.report_steps(&self.history, &self.models, is_final, emit_reports),
            None => Ok(()),
        }
    }
}

/// Without a write-ahead log, the history is one file that can be copied or read from a read-only directory.
impl Drop for Recorder {
    fn drop(&mut self) {
        let connection = self.history.lock_connection();
        // It fails while another process reads, and the log then stays.
        _ = connection.busy_timeout(Duration::ZERO);
        _ = connection.pragma_update(None, "journal_mode", "DELETE");
    }
}

fn describe_path(path: Option<&Path>) -> String {
    path.map_or("the temporary file of --step".into(), |path| {
        path.display().to_string()
    })
}

/// Locks a file beside the history, because SQLite's own lock lasts only for a transaction.
fn lock_history(path: &Path) -> Result<File> {
    if path.exists() {
        // A foreign file is refused before anything is created beside it.
        History::open_existing(path)?;
    } else {
        File::options().append(true).create(true).open(path)?;
    }
    let mut lock_path = std::fs::canonicalize(path)?.into_os_string();
    lock_path.push("-lock");
    let file = File::options().append(true).create(true).open(lock_path)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!("another densight process is writing to it"),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}
