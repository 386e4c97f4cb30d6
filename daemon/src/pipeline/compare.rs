//! `densight compare`: reads both sides, and reports their differences.

use super::checkpoint::CheckpointWriter;
use super::job_inputs::JobInputs;
use super::main_loop::MainLoop;
use super::query::{start_outputs, write_only_snapshot};
use super::schedule::Timer;
use super::session::{JobState, Session};
use super::{require_rows, signals};
use crate::history::{History, MergedSteps, StepQuery};
use crate::model::{SerializedSeries, compare_series, merge_files};
use crate::output::Outputs;
use crate::plan::{ComparisonPlan, ComparisonSource, Job, QueryArgs};
use crate::report::text::warn;
use crate::report::{Snapshot, SnapshotTrigger};
use crate::types::Settings;
use anyhow::{Context, Result, ensure};
use std::mem::take;
use std::sync::Arc;

type Side = Vec<SerializedSeries>;

/// Runs until the inputs end or a signal arrives, then writes one report.
pub fn run_comparison(plan: ComparisonPlan) -> Result<()> {
    let (mut sides, mut jobs) = (Vec::new(), Vec::new());
    for source in plan.sources {
        match source {
            ComparisonSource::State(query) => sides.push(Some(read_state_side(&query)?)),
            ComparisonSource::History(query) => {
                let context = || format!("cannot query {}", query.path.display());
                sides.extend(
                    read_history_sides(&query, plan.split)
                        .with_context(context)?
                        .into_iter()
                        .map(Some),
                );
            }
            ComparisonSource::Rows(job) => {
                sides.extend(job.series_sets.iter().map(|_| None));
                jobs.push(*job);
            }
        }
    }
    let mut session = read_rows(jobs, plan.split)?;
    let mut row_sides = session.serialize_series_sets().into_iter();
    let sides = sides
        .into_iter()
        .filter_map(|side| side.or_else(|| row_sides.next()));
    let snapshot = Snapshot {
        reports: compare_series(sides, &plan.settings)?,
        input: session.get_input_report(),
        row: session.count_rows(),
        trigger: SnapshotTrigger::End,
        ..Snapshot::default()
    };
    write_only_snapshot(start_outputs(&plan.output, None)?, &plan.output, snapshot)
}

/// Reads the inputs of `jobs` to their end.
fn read_rows(mut jobs: Vec<Job>, split: Option<f64>) -> Result<Session> {
    let create_job_state = |job: &mut Job| {
        JobState::new(take(&mut job.transform), take(&mut job.series_sets), None).with_split(split)
    };
    let mut session = Session::new(jobs.iter_mut().map(create_job_state).collect());
    if jobs.is_empty() {
        return Ok(session);
    }
    let mut inputs = JobInputs::start(&jobs, &session.get_offsets(), false)?;
    let cancel: Arc<dyn Fn() + Send + Sync> = inputs.get_cancel_callback();
    let baseline_reset =
        signals::install_handlers(cancel.clone()).context("cannot install signal handlers")?;
    let outputs = Outputs::start(Vec::new(), true, &cancel);
    let main_loop = MainLoop {
        session: &mut session,
        inputs: &mut inputs,
        outputs: &outputs,
        checkpoint_writer: &mut CheckpointWriter::default(),
        baseline_reset,
    };
    let result = main_loop.run(
        jobs.len(),
        Timer::new(None),
        Timer::new(None),
        Timer::new(None),
    );
    inputs.disable_progress();
    result
        .and(outputs.finish())
        .and_then(|()| require_rows(&session.get_input_report()))?;
    Ok(session)
}

fn read_state_side(query: &QueryArgs) -> Result<Side> {
    let mut series_sets = merge_files(std::slice::from_ref(&query.path), Settings::default())?;
    series_sets.retain(|set| set.describe_model().0 == "density");
    ensure!(
        !series_sets.is_empty(),
        "the state {} has no `density` model to compare",
        query.path.display()
    );
    let mut side = Side::new();
    for set in &mut series_sets {
        // Two models of one field have the same rows, which must count once.
        let mut added = set.serialize_series();
        added.retain(|series| side.iter().all(|earlier| earlier.id != series.id));
        side.append(&mut added);
    }
    query.check_names(&Vec::from_iter(side.iter().map(|series| series.id.clone())))?;
    side.retain(|series| query.matches_series(&series.id));
    if let Some(names) = &query.by {
        side.iter_mut()
            .for_each(|series| series.id.retain_labels(names));
    }
    Ok(side)
}

/// Returns one side, or with `split` both. A step that contains `split` belongs to neither.
fn read_history_sides(query: &QueryArgs, split: Option<f64>) -> Result<Vec<Side>> {
    let history = History::open(&query.path)?;
    query.check_names(&history.list_series()?)?;
    let filter = |id: &_| query.matches_series(id);
    let merge_steps = |since, until| {
        history.merge_steps(&StepQuery {
            since,
            until,
            filter: Some(&filter),
            by: query.by.as_deref(),
            kind: Some("density"),
            bucket_seconds: None,
        })
    };
    let sides = match split {
        None => vec![merge_steps(query.since, query.until)?],
        Some(split) => {
            let step = history.find_step_range(split)?;
            if step.start < split {
                warn(format!(
                    "--split is {} s into a stored step of {} s, which is left out",
                    split - step.start,
                    step.end - step.start
                ));
            }
            vec![
                merge_steps(query.since, Some(step.start))?,
                merge_steps(Some(step.end), query.until)?,
            ]
        }
    };
    let convert_steps = |MergedSteps {
                             id,
                             mut fields,
                             accumulator,
                             ..
                         }| SerializedSeries {
        id,
        unit: fields.pop().and_then(|field| field.unit),
        accumulator,
    };
    Ok(sides
        .into_iter()
        .map(|steps| steps.into_iter().map(convert_steps).collect())
        .collect())
}
