//! The plan of `densight predict`.

use super::{InputSpec, Job, JobArgs, RunMode};
use crate::model::{create_query_set, merge_files};
use crate::transform::Derivation;
use crate::types::Settings;
use anyhow::{Result, ensure};
use std::path::PathBuf;

/// Loads the `knn` models of `state`, and returns the run that answers the rows of `args` from them.
pub fn resolve_predict_mode(state: PathBuf, mut args: JobArgs) -> Result<RunMode> {
    let (mut query_sets, mut features, mut labels) = (Vec::new(), Vec::new(), Vec::new());
    let (states, settings) = (vec![state], Settings::default());
    for mut series_set in merge_files(&states, settings.clone())? {
        let reports = series_set.compute_reports();
        if let Some((report, knn)) = reports
            .first()
            .and_then(|report| Some((report, report.estimate.as_knn()?)))
        {
            features.extend(knn.features.iter().cloned());
            labels.push(report.id.series.clone());
            query_sets.push(create_query_set(&reports)?);
        }
    }
    ensure!(
        !query_sets.is_empty(),
        "{} has no `knn` series; save one with `densight knn --save`",
        states[0].display()
    );
    if features.is_empty() {
        // A forecast from the label's own past takes no input, and is in the report.
        return Ok(RunMode::Merge { states, settings });
    }
    // The input need not have the label. One that another model reads as a feature is decoded, and ignored.
    labels.sort();
    labels.dedup();
    for label in labels.iter().filter(|label| !features.contains(label)) {
        args.transform
            .derivations
            .push(Derivation::create_empty(label));
    }
    let input = InputSpec::Inputs(Box::new(args.input));
    Ok(RunMode::Learn(vec![Job::new(
        input,
        args.time,
        &args.transform,
        query_sets,
    )?]))
}
