//! The compatibility check between two series sets.

use crate::model::FieldSelection;
use crate::types::RowsOrDuration;
use anyhow::{Result, bail, ensure};

/// The options that must match for two series sets to be merged.
#[derive(Clone, Debug)]
pub struct MergeSchema {
    pub(crate) kind: &'static str,
    pub(crate) fields: FieldSelection,
    pub(crate) by: Vec<String>,
    pub(crate) window: Option<RowsOrDuration>,
    pub(crate) half_life: Option<RowsOrDuration>,
}

impl MergeSchema {
    /// Returns the window or half-life, if it is a duration.
    pub fn get_span_seconds(&self) -> Option<f64> {
        match self.window.or(self.half_life)? {
            RowsOrDuration::Time(span) => Some(span.as_secs_f64()),
            RowsOrDuration::Rows(_) => None,
        }
    }

    /// Checks that `saved` can be merged into this set. Series with different names stay separate.
    pub fn check_merge(&self, saved: &Self) -> Result<()> {
        ensure!(
            self.kind == saved.kind,
            "model mismatch: the state was made by `{}`, not `{}`",
            saved.kind,
            self.kind
        );
        ensure!(
            self.window == saved.window,
            "--window mismatch: the state was made with another --window"
        );
        ensure!(
            self.half_life == saved.half_life,
            "--half-life mismatch: the state was made with another --half-life"
        );
        match (&self.fields, &saved.fields) {
            (FieldSelection::Joint(current), FieldSelection::Joint(saved)) => {
                check_same_names("fields", current, saved)
            }
            _ => Ok(()),
        }
    }

    /// Checks that this set can resume from `saved`, which requires the same series keys.
    pub fn check_resume(&self, saved: &Self) -> Result<()> {
        self.check_merge(saved)?;
        check_same_names("--by", &sort_names(&self.by), &sort_names(&saved.by))?;
        match (&self.fields, &saved.fields) {
            (FieldSelection::Separate(current), FieldSelection::Separate(saved)) => {
                check_same_names("fields", &sort_names(current), &sort_names(saved))
            }
            _ => Ok(()),
        }
    }
}

fn sort_names(names: &[String]) -> Vec<String> {
    let mut names = names.to_vec();
    names.sort_by_key(|name| name.to_lowercase());
    names
}

fn check_same_names(option_name: &str, current: &[String], saved: &[String]) -> Result<()> {
    let normalize_name = |name: &String| name.trim().to_lowercase();
    if !current
        .iter()
        .map(normalize_name)
        .eq(saved.iter().map(normalize_name))
    {
        bail!(
            "{} mismatch: the state has [{}], this run has [{}]",
            option_name,
            saved.join(", "),
            current.join(", ")
        );
    }
    Ok(())
}
