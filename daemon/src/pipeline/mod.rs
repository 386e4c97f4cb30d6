//! Executes a plan: passes rows to the models, and emits reports and checkpoints when due.

mod checkpoint;
mod compare;
mod fleet;
mod job_inputs;
mod main_loop;

mod query;
mod schedule;
mod session;
mod signals;
mod steps;

pub use compare::run_comparison;

use crate::output::{self, OutputArgs, Outputs};
use crate::plan::{InputSpec, Job, Plan, RunArgs, RunMode};
use crate::report::{InputReport, SnapshotTrigger, list_monitor_warnings, text};
use crate::state::State;
use crate::types::{FileOffset, MissingFieldError, Origin, RowsOrDuration};
use anyhow::{Context, Result, bail};
use checkpoint::CheckpointWriter;
use job_inputs::JobInputs;
use main_loop::MainLoop;
use schedule::Timer;
use session::{JobState, Session};
use std::io::{IsTerminal, stdin};
use std::sync::Arc;
use std::time::Duration;
use steps::StepWriter;

const LIVE_INTERVAL: Duration = Duration::from_secs(1);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(10);

/// Runs until the inputs end, an output closes or a signal arrives.
pub fn run_plan(plan: Plan) -> Result<()> {
    plan.check_run_args()?;
    plan.check_brokers()?;
    let origin = plan.build_origin()?;
    let (mut checkpoint_writer, saved_state) = CheckpointWriter::open(&plan.run)?;
    checkpoint_writer.steps = StepWriter::open(&plan)?;
    match plan.mode {
        RunMode::Learn(jobs) => run_jobs(
            jobs,
            &plan.run,
            &plan.output,
            checkpoint_writer,
            saved_state,
            origin,
        ),
        RunMode::Fleet { filters, settings } => fleet::run_live_merge(
            &filters,
            settings,
            &plan.run,
            &plan.output,
            checkpoint_writer,
            origin,
        ),

        RunMode::Query { args, settings } => query::run_query(&args, &settings, &plan.output),
        RunMode::Merge { states, settings } => {
            let mut session = Session::new(vec![JobState::from_merged(crate::model::merge_files(
                &states, settings,
            )?)]);
            resume_session(&mut session, saved_state, &plan.run)?;
            session.set_default_origin(origin);
            let context = output::OutputContext {
                is_live: false,
                is_periodic: false,
                is_interactive_input: false,
                baseline_reset: Arc::default(),
                history: checkpoint_writer.steps.get_history(),
                is_stdout_available: !checkpoint_writer.uses_stdout(),
                stop: Arc::new(|| ()),
            };
            let outputs = Outputs::start(
                output::open_outputs(&plan.output, &context)?,
                true,
                &context.stop,
            );
            finish_run(
                session,
                checkpoint_writer,
                outputs,
                plan.output.http.is_enabled(),
            )
        }
    }
}

fn run_jobs(
    mut jobs: Vec<Job>,
    args: &RunArgs,
    output: &OutputArgs,
    mut checkpoint_writer: CheckpointWriter,
    saved_state: Option<State>,
    origin: Option<Origin>,
) -> Result<()> {
    let create_job_state = |job: &mut Job| {
        job.request.detects_time |= checkpoint_writer.steps.is_requested;
        JobState::new(
            std::mem::take(&mut job.transform),
            std::mem::take(&mut job.series_sets),
            args.every,
        )
    };
    let mut session = Session::new(jobs.iter_mut().map(create_job_state).collect());
    // An origin is saved before it is published, or a restart would publish the same rows under another.
    let needs_initial_state = args.state.is_some() && (saved_state.is_none() || origin.is_some());
    let is_worker = origin.is_some();
    checkpoint_writer
        .steps
        .attach_session(&mut session, is_worker)?;
    let (saved_state, history_offsets) = checkpoint_writer.steps.select_state(saved_state)?;
    let is_first_run = saved_state.as_ref().is_none_or(State::is_empty);
    resume_session(&mut session, saved_state, args)?;
    history_offsets
        .into_iter()
        .for_each(|state| session.resume_offsets(state));
    session.set_default_origin(origin);

    let mut inputs = JobInputs::start(
        &jobs,
        &session.get_offsets(),
        args.state.is_some() || args.steps.history.is_some(),
    )?;
    session.is_live = inputs.is_live;
    if output.http.is_enabled() {
        session.enable_histograms();
    }
    if inputs.is_live {
        checkpoint_writer.steps.set_live();
    }
    let baseline_reset = signals::install_handlers(inputs.get_cancel_callback())
        .context("cannot install signal handlers")?;
    let context = output::OutputContext {
        is_live: inputs.is_live,
        is_periodic: args.every.is_some(),
        is_interactive_input: stdin().is_terminal() && jobs.iter().any(reads_stdin),
        is_stdout_available: !checkpoint_writer.uses_stdout(),
        stop: inputs.get_cancel_callback(),
        baseline_reset: baseline_reset.clone(),
        history: checkpoint_writer.steps.get_history(),
    };
    if needs_initial_state {
        checkpoint_writer.write_initial_state(&session.create_state()?)?;
    }
    let outputs = Outputs::start(
        output::open_outputs(output, &context)?,
        inputs.has_backpressure,
        &context.stop,
    );

    if !outputs.needs_details() {
        session.omit_details();
    }
    if outputs.has_terminal_view() {
        inputs.keep_demo_open();
    }

    let interval = match args.every {
        Some(RowsOrDuration::Time(interval))
            if jobs.iter().any(|job| job.request.time.is_none()) =>
        {
            Some(interval)
        }
        Some(_) => None,
        None => inputs.is_live.then_some(LIVE_INTERVAL),
    };
    let checkpoint_interval = args.checkpoint.unwrap_or(CHECKPOINT_INTERVAL);
    let steps = &checkpoint_writer.steps;
    let step_interval = match args.checkpoint {
        Some(interval) if steps.is_persistent() => Some(interval),
        _ if steps.get_history().is_some() => Some(steps.get_commit_interval(checkpoint_interval)),
        _ => (is_worker && args.state.is_none()).then_some(checkpoint_interval),
    };
    let checkpoint_timer =
        Timer::new((args.state.is_some() && !steps.is_persistent()).then_some(checkpoint_interval));
    let main_loop = MainLoop {
        session: &mut session,
        inputs: &mut inputs,
        outputs: &outputs,
        checkpoint_writer: &mut checkpoint_writer,
        baseline_reset,
    };
    let report_timer = match interval {
        Some(max_interval) if args.every.is_none() && outputs.are_views() => {
            Timer::new_adaptive(max_interval)
        }
        _ => Timer::new(interval),
    };

    let read_result = main_loop.run(
        jobs.len(),
        report_timer,
        checkpoint_timer,
        Timer::new(step_interval),
    );
    inputs.disable_progress();

    // A run that failed before its first row must not overwrite a state with an empty one.
    let input = session.get_input_report();
    let read_result = read_result.and_then(|()| {
        if inputs.is_cancelled() {
            Ok(())
        } else {
            require_rows(&input).and_then(|()| {
                if input.lines == 0 {
                    Ok(())
                } else {
                    session.check_outcome()
                }
            })
        }
    });
    if read_result.is_err() && input.used == 0 {
        return read_result.and(outputs.finish());
    }
    // Saving the rows of a mistyped --by would make the state refuse the corrected command.
    if is_first_run
        && read_result
            .as_ref()
            .is_err_and(|error| error.is::<MissingFieldError>())
    {
        checkpoint_writer.cancel_final_write();
    }
    let keeps_serving = output.http.is_enabled()
        && read_result.is_ok()
        && inputs.is_finite()
        && !inputs.is_cancelled();
    let finished = finish_run(session, checkpoint_writer, outputs, keeps_serving);
    read_result.and(finished)
}

fn reads_stdin(job: &Job) -> bool {
    let is_stdin = |name: &String| ["-", "/dev/stdin", "/dev/tty"].contains(&name.as_str());
    matches!(&job.input, InputSpec::Inputs(options) if options.inputs.is_empty() || options.inputs.iter().any(is_stdin))
}

fn resume_session(session: &mut Session, saved_state: Option<State>, args: &RunArgs) -> Result<()> {
    let Some((state, path)) = saved_state.zip(args.state.as_ref()) else {
        return Ok(());
    };
    // An empty state, as after a mistyped field, constrains no settings and has counted no lines.
    if state.is_empty() {
        let retain_starts = |job: Vec<FileOffset>| {
            job.into_iter()
                .filter(|offset| {
                    offset.line_count == 0 && offset.read_time > 0 || offset.is_path_marker()
                })
                .collect()
        };
        session.set_offsets(state.positions.into_iter().map(retain_starts).collect());
        return Ok(());
    }
    session
        .resume_state(state)
        .with_context(|| format!("cannot use {}", path.display()))
}

/// Sends the events of the buffered rows, then a snapshot of every series.
fn emit_report(session: &mut Session, trigger: SnapshotTrigger, outputs: &Outputs) -> Result<()> {
    outputs.events(session.evaluate_rules());
    if outputs.is_empty() {
        return Ok(());
    }
    let snapshot = session.create_snapshot(trigger, outputs.needs_state())?;
    if trigger == SnapshotTrigger::End {
        list_monitor_warnings(&snapshot.reports).for_each(|warning| outputs.notice(warning));
    }
    outputs.snapshot(snapshot);
    Ok(())
}

/// An empty input is valid, but an input whose lines were all skipped is an error.
fn require_rows(input: &InputReport) -> Result<()> {
    let was_read_before =
        input.already_counted > 0 || input.devices.iter().any(|device| device.repeated > 0);
    if input.used + input.filtered == 0 && input.skipped > 0 && !was_read_before {
        bail!(
            "no line had a usable value, of {} read:\n  {}",
            text::format_count(input.lines),
            input.format_skip_messages().join("\n  ")
        );
    }
    Ok(())
}

/// Saves the state first, so that a blocked output cannot lose it. With `keeps_serving`, the last
/// report is served until a signal arrives.
fn finish_run(
    mut session: Session,
    mut checkpoint_writer: CheckpointWriter,
    outputs: Outputs,
    keeps_serving: bool,
) -> Result<()> {
    let alerts = session.evaluate_rules();
    let saved = checkpoint_writer.save_final_progress(&mut session);
    outputs.events(alerts);
    let wait = keeps_serving
        .then(signals::create_signal_waiter)
        .transpose()?;
    let recorded = checkpoint_writer.steps.emit_records(true, &outputs);
    let reported = emit_report(&mut session, SnapshotTrigger::End, &outputs);
    saved.and(recorded).and(reported).and(outputs.finish())?;
    wait.into_iter().for_each(|wait| wait());
    Ok(())
}
