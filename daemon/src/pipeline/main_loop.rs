//! The main loop: passes input events to the session, and its results to the outputs.

use super::checkpoint::CheckpointWriter;
use super::emit_report;
use super::job_inputs::JobInputs;
use super::schedule::Timer;
use super::session::Session;
use crate::input::InputEvent;
use crate::output::Outputs;
use crate::report::{Event, SnapshotTrigger};
use crate::types::Batch;
use anyhow::{Result, ensure};
use std::io::{IsTerminal, stdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// An input that delivers a batch of this many lines within `BACKLOG_TIMEOUT` has a backlog.
const BACKLOG_LINES: u64 = 32;
const BACKLOG_TIMEOUT: Duration = Duration::from_millis(2);
/// During a backlog, rows may be buffered for this long and inserted together.
const MAX_BUFFERING_DELAY: Duration = Duration::from_millis(100);
/// How long reports may delay a batch from a lossy input. Further due reports are coalesced.
const MAX_REPORT_DELAY: Duration = Duration::from_millis(50);

/// Steps are committed after this many rows at the latest, which bounds their memory.
const MAX_UNCOMMITTED_ROWS: u64 = 1 << 24;
/// The interval between evaluations of the rules on live input.
const RULE_INTERVAL: Duration = Duration::from_millis(250);

pub struct MainLoop<'a> {
    pub session: &'a mut Session,
    pub inputs: &'a mut JobInputs,
    pub outputs: &'a Outputs,
    pub checkpoint_writer: &'a mut CheckpointWriter,
    /// Set when the user accepts the present distributions as the new baselines.
    pub baseline_reset: Arc<AtomicBool>,
}

impl MainLoop<'_> {
    /// Runs until every job has ended. The first error cancels every input; rows already read are
    /// still inserted.
    pub fn run(
        mut self,
        mut open_job_count: usize,
        mut report_timer: Timer,
        mut checkpoint_timer: Timer,
        mut step_timer: Timer,
    ) -> Result<()> {
        let (mut outcome, mut has_unsaved_rows, mut has_backlog) = (Ok(()), false, false);
        let (mut last_flush_time, mut committed_row_count) = (Instant::now(), 0);
        let mut rule_timer =
            Timer::new((self.inputs.is_live && self.session.has_rules()).then_some(RULE_INTERVAL));
        while open_job_count > 0 {
            let request_time = Instant::now();
            let flush_time = self.session.has_backlog().then_some(request_time);
            let due_times = [
                report_timer.get_due_time(),
                rule_timer.get_due_time(),
                checkpoint_timer.get_due_time(),
                step_timer.get_due_time(),
                flush_time,
            ];
            let min_timeout = if has_backlog {
                BACKLOG_TIMEOUT
            } else {
                Duration::ZERO
            };
            let timeout = (due_times.into_iter().flatten().min())
                .map(|due| due.saturating_duration_since(request_time).max(min_timeout));
            let event = self.inputs.receive_event(timeout);
            if self.baseline_reset.swap(false, Ordering::Relaxed) {
                self.session.reset_baselines();
            }
            has_backlog = false;
            match event {
                Some((job, InputEvent::Batch(mut batch))) => {
                    has_backlog = batch.stats.lines >= BACKLOG_LINES
                        && request_time.elapsed() < BACKLOG_TIMEOUT;
                    outcome = outcome.and(self.process_batch(job, &mut batch));
                    self.inputs.recycle_batch(batch);
                    has_unsaved_rows = true;
                }
                Some((_, InputEvent::Notice(notice))) => self.outputs.notice(notice),
                Some((_, InputEvent::Failed(error))) => {
                    (outcome, open_job_count) = (outcome.and(Err(error)), open_job_count - 1)
                }
                Some((_, InputEvent::End)) => open_job_count -= 1,
                None => {}
            }
            if !has_backlog || last_flush_time.elapsed() > MAX_BUFFERING_DELAY {
                self.flush_backlog();
                last_flush_time = Instant::now();
            }
            rule_timer.run_if_due(has_backlog, || {
                let events = self.session.evaluate_rules();
                has_unsaved_rows |= !events.is_empty();
                self.emit_events(events);
            });
            let reported =
                report_timer.run_if_due(has_backlog, || self.emit_report(SnapshotTrigger::Timer));
            let saved = checkpoint_timer.run_if_due(has_backlog, || {
                self.save_progress(true, &mut has_unsaved_rows)
            });
            if self.session.count_rows() - committed_row_count > MAX_UNCOMMITTED_ROWS {
                step_timer.expedite();
            }
            let committed = step_timer.run_if_due(has_backlog, || {
                committed_row_count = self.session.count_rows();
                self.save_progress(false, &mut has_unsaved_rows)
            });
            outcome = reported
                .into_iter()
                .chain(saved)
                .chain(committed)
                .fold(outcome, Result::and);
            if outcome.is_err() {
                self.inputs.get_cancel_callback()();
            }
        }
        self.flush_backlog();
        self.session.finish_input();
        outcome
    }

    /// Inserts the rows and frames of `batch`, all of them even if a report fails.
    fn process_batch(&mut self, job: usize, batch: &mut Batch) -> Result<()> {
        let mut result = self.process_rows(job, batch);
        for frame in batch.frames.drain(..) {
            let outcome = self.session.process_frame(job, frame, batch.is_recorded);
            self.emit_events(outcome.events);
            if let Some(notice) = outcome.notice {
                self.outputs.notice(notice);
            }
            if let Some(mut rows) = outcome.rows {
                result = result.and(self.process_rows(job, &mut rows));
            }
            if outcome.is_report_due {
                result = result.and(self.emit_report(SnapshotTrigger::Data));
            }
        }
        result
    }

    /// Inserts the rows of `batch`, and emits the reports that are due within them.
    fn process_rows(&mut self, job: usize, batch: &mut Batch) -> Result<()> {
        ensure!(
            self.inputs.is_live || !self.session.lacks_timestamps(job, batch),
            "the input has no evident timestamp, which a duration in --window or --half-life, --step and --history need; \
            name its field with --time, or count rows, as in --window 1000"
        );
        let mut result = self.session.begin_batch(job, batch);
        let (mut start, mut is_report_pending) = (0, false);
        let start_time = Instant::now();
        while start < batch.row_count {
            let insertion = self.session.insert_rows(job, batch, start);
            self.emit_events(insertion.events);
            start = insertion.end;
            is_report_pending |= insertion.is_report_due;
            if is_report_pending
                && (start == batch.row_count
                    || self.inputs.has_backpressure
                    || start_time.elapsed() < MAX_REPORT_DELAY)
            {
                is_report_pending = false;
                result = result.and(self.emit_report(SnapshotTrigger::Data));
            }
        }
        result
    }

    fn save_progress(&mut self, includes_state: bool, has_unsaved_rows: &mut bool) -> Result<()> {
        self.flush_backlog();
        self.checkpoint_writer.save_progress(
            self.session,
            includes_state,
            has_unsaved_rows,
            self.outputs,
        )
    }

    fn flush_backlog(&mut self) {
        let events = self.session.flush_backlog();
        self.emit_events(events);
    }

    fn emit_events(&mut self, events: Vec<Event>) {
        if !events.is_empty() {
            self.clear_progress();
            self.outputs.events(self.session.stamp_alerts(events));
        }
    }

    fn emit_report(&mut self, trigger: SnapshotTrigger) -> Result<()> {
        self.clear_progress();
        emit_report(self.session, trigger, self.outputs)
    }

    /// Removes the progress bar if an output is about to write to the same terminal.
    fn clear_progress(&mut self) {
        if stdout().is_terminal() {
            self.inputs.disable_progress();
        }
    }
}
