//! Loads the state that `--baseline` names.

use crate::model::{Baselines, Merger};
use crate::types::Settings;
use anyhow::{Result, ensure};
use std::path::Path;

/// Returns the baselines of the model `model_name` in the state file at `path`.
pub fn load_baselines(path: &Path, model_name: &str) -> Result<Baselines> {
    let mut merger = Merger::new(Settings::default());
    merger.add_file(path)?;
    let baselines: Baselines = (merger.series_sets.iter_mut())
        .flat_map(|series_set| series_set.collect_baselines(model_name))
        .collect();
    ensure!(
        !baselines.is_empty(),
        "the state has no baseline for `{model_name}`; make one with `densight {model_name} --learn N --save FILE`"
    );
    Ok(baselines)
}
