//! `densight query`: reports on the steps in a history.

use super::signals;
use crate::history::{History, StepQuery};
use crate::output::{self, OutputArgs, Outputs};
use crate::plan::QueryArgs;
use crate::report::{Event, Snapshot, SnapshotTrigger};
use crate::types::{Settings, TimeRange};
use anyhow::{Context, Result, ensure};
use std::sync::Arc;

/// Writes a record for each `--step`, then the report of the whole range. `overrides` replace stored report flags.
pub fn run_query(args: &QueryArgs, overrides: &Settings, output: &OutputArgs) -> Result<()> {
    ensure!(
        args.since
            .zip(args.until)
            .is_none_or(|(since, until)| since < until),
        "--since must be before --until"
    );
    let history = Arc::new(History::open(&args.path)?);
    let describe_failure = || format!("cannot query {}", args.path.display());
    args.check_names(&history.list_series().with_context(describe_failure)?)?;
    let filter = |id: &_| args.matches_series(id);
    let query = StepQuery {
        since: args.since,
        until: args.until,
        filter: Some(&filter),
        by: args.by.as_deref(),
        ..StepQuery::default()
    };
    let reports = history
        .compute_reports(&query, overrides)
        .with_context(describe_failure)?;

    let outputs = start_outputs(output, Some(history.clone()))?;
    if let Some(step) = args.step {
        let query = StepQuery {
            bucket_seconds: Some(step.as_secs_f64()),
            ..query
        };
        let emit_reports = |reports: Vec<_>| {
            outputs.events(reports.into_iter().map(Box::new).map(Event::Step).collect())
        };
        history
            .stream_reports(&query, overrides, emit_reports)
            .with_context(describe_failure)?;
    }
    if reports.is_empty() {
        outputs.notice(match history.get_time_range()? {
            Some(TimeRange { start, end }) => format!(
                "no step matches; the history covers {} to {}",
                format_instant(start),
                format_instant(end)
            ),
            None => "the history has no step yet".into(),
        });
    }
    write_only_snapshot(
        outputs,
        output,
        Snapshot {
            time_range: reports.first().and_then(|report| report.time_range),
            reports: reports.into_iter().map(Arc::new).collect(),
            trigger: SnapshotTrigger::End,
            ..Snapshot::default()
        },
    )
}

/// Starts the outputs of a command that has one result.
pub(super) fn start_outputs(output: &OutputArgs, history: Option<Arc<History>>) -> Result<Outputs> {
    let context = output::OutputContext {
        is_live: false,
        is_periodic: false,
        is_interactive_input: false,
        is_stdout_available: true,
        history,
        stop: Arc::new(|| ()),
        baseline_reset: Arc::default(),
    };
    Ok(Outputs::start(
        output::open_outputs(output, &context)?,
        true,
        &context.stop,
    ))
}

/// Writes the result. With `--http`, it is served until a signal arrives.
pub(super) fn write_only_snapshot(
    outputs: Outputs,
    output: &OutputArgs,
    snapshot: Snapshot,
) -> Result<()> {
    let wait_for_signal = output
        .http
        .is_enabled()
        .then(signals::create_signal_waiter)
        .transpose()?;
    outputs.snapshot(snapshot);
    outputs.finish()?;
    wait_for_signal.into_iter().for_each(|wait| wait());
    Ok(())
}

fn format_instant(seconds: f64) -> String {
    jiff::Timestamp::from_second(seconds as i64)
        .map_or_else(|_| seconds.to_string(), |instant| instant.to_string())
}
