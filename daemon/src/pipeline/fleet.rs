//! `densight merge mqtt://...`: reports on the states that workers publish.

use super::checkpoint::CheckpointWriter;
use super::schedule::Timer;
use super::session::Session;
use super::{CHECKPOINT_INTERVAL, LIVE_INTERVAL, emit_report, finish_run, signals};
use crate::input::{CancellationToken, READ_TIMEOUT};
use crate::model::Fleet;
use crate::mqtt::{Address, Subscription, SubscriptionEvent};
use crate::output::{self, OutputArgs, Outputs};
use crate::plan::RunArgs;
use crate::report::SnapshotTrigger;
use crate::types::{Origin, RowsOrDuration, Settings};
use anyhow::{Context, Result};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Runs until an output closes or a signal arrives.
pub fn run_live_merge(
    filters: &[Address],
    settings: Settings,
    args: &RunArgs,
    output: &OutputArgs,
    mut checkpoint_writer: CheckpointWriter,
    origin: Option<Origin>,
) -> Result<()> {
    let mut subscription = Subscription::open_states(filters)?;
    let cancellation = CancellationToken::default();
    let context = output::OutputContext {
        is_live: true,
        is_periodic: args.every.is_some(),
        is_interactive_input: false,
        baseline_reset: Arc::default(),
        history: checkpoint_writer.steps.get_history(),
        is_stdout_available: !checkpoint_writer.uses_stdout(),
        stop: Arc::new({
            let cancellation = cancellation.clone();
            move || cancellation.cancel()
        }),
    };
    signals::install_handlers(context.stop.clone()).context("cannot install signal handlers")?;
    let outputs = Outputs::start(
        output::open_outputs(output, &context)?,
        false,
        &context.stop,
    );
    let mut timer = Timer::new(Some(match args.every {
        Some(RowsOrDuration::Time(interval)) => interval,
        _ => LIVE_INTERVAL,
    }));
    checkpoint_writer.steps.set_live();
    let mut step_timer = Timer::new(Some(
        args.checkpoint.unwrap_or(
            checkpoint_writer
                .steps
                .get_commit_interval(CHECKPOINT_INTERVAL),
        ),
    ));
    let (mut fleet, mut session) = (Fleet::new(settings), Session::new(Vec::new()));
    session.is_live = true;
    session.set_default_origin(origin.clone());

    loop {
        let until_due = timer.get_due_time().map(|due| due - Instant::now());
        let mut timeout = until_due.unwrap_or(READ_TIMEOUT).min(READ_TIMEOUT);
        let is_cancelled = cancellation.is_cancelled();
        if is_cancelled {
            subscription.close();
            timeout = Duration::ZERO;
        }
        let event = subscription.receive_event(timeout);
        let is_busy = matches!(event, Ok(Some(_)));
        match event {
            Ok(Some(SubscriptionEvent::Message(message))) => {
                fleet.handle_message(&message.get_topic(), message.get_payload(), origin.as_ref());
            }
            Ok(Some(SubscriptionEvent::Notice(notice))) => outputs.notice(notice),
            Ok(None) if is_cancelled => break,
            Ok(Some(SubscriptionEvent::Completeness { .. }) | None) => {}
            Err(error) => return outputs.finish().and(Err(error)),
        }
        let reported = timer.run_if_due(is_busy, || {
            session.load_fleet(&mut fleet, subscription.has_all_states());
            emit_report(&mut session, SnapshotTrigger::Timer, &outputs)
        });
        reported.transpose()?;
        let committed = step_timer.run_if_due(is_busy, || {
            checkpoint_writer
                .steps
                .collect_worker_steps(&mut fleet, &outputs)?;
            checkpoint_writer.steps.try_commit_steps(None, &outputs)
        });
        committed.transpose()?;
        (fleet.notices.drain(..)).for_each(|notice| outputs.notice(notice));
    }
    session.load_fleet(&mut fleet, subscription.has_all_states());
    checkpoint_writer
        .steps
        .collect_worker_steps(&mut fleet, &outputs)?;
    if fleet.get_worker_times().is_empty() {
        outputs.notice("no state has arrived".into());
        return finish_run(session, CheckpointWriter::default(), outputs, false);
    }
    finish_run(session, checkpoint_writer, outputs, false)
}
