//! `--check`: turns the final reports into the exit status.

use super::{OpenOutput, Output, OutputContext, Selection};
use crate::report::text::{escape_control_characters, format_count};
use crate::report::{Report, Snapshot, Verdict};
use anyhow::{Result, bail, ensure};
use std::fmt;
use std::sync::Arc;

/// The flag of the check.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct CheckArgs {
    /// Exit with status 3 if an alert is open or a comparison changed, and 1 if there were too few rows to judge
    #[arg(long)]
    pub check: bool,
}

/// The error of a check that had enough data, and found a fault.
#[derive(Debug)]
pub struct CheckFailure(String);

impl CheckFailure {
    /// The exit status of the process.
    pub const EXIT_STATUS: u8 = 3;
}

impl fmt::Display for CheckFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--check failed: {}", self.0)
    }
}

impl std::error::Error for CheckFailure {}

impl OpenOutput for CheckArgs {
    fn open_output(&self, _: &OutputContext, _: Selection) -> Result<Option<Box<dyn Output>>> {
        Ok(self.check.then(|| Box::new(Check) as _))
    }
}

struct Check;

impl Output for Check {
    fn write_snapshot(&mut self, snapshot: &Arc<Snapshot>) -> Result<()> {
        if !snapshot.is_final() {
            return Ok(());
        }
        let reports = &snapshot.reports;
        if let Some(fault) = describe_first(reports, find_fault) {
            bail!(CheckFailure(fault));
        }
        if let Some(reason) = snapshot
            .missing_series
            .clone()
            .or_else(|| describe_first(reports, find_uncertainty))
        {
            bail!(
                "--check cannot judge: {}",
                escape_control_characters(&reason)
            );
        }
        ensure!(
            !reports.is_empty(),
            "--check cannot judge: there are no rows"
        );
        ensure!(
            reports.iter().any(|report| is_judged(report)),
            "--check needs --rule, --learn or --baseline"
        );
        Ok(())
    }

    fn is_view(&self) -> bool {
        true
    }
}

fn is_judged(report: &Report) -> bool {
    report.change.is_some() || report.estimate.as_comparison().is_some()
}

fn find_fault(report: &Report) -> Option<String> {
    if let Some(comparison) = report.estimate.as_comparison() {
        return comparison
            .changed
            .then(|| comparison.verdict.get_name().into());
    }
    Some(report.change.as_ref()?.alerts.first()?.message.clone())
}

fn find_uncertainty(report: &Report) -> Option<String> {
    if let Some(comparison) = report.estimate.as_comparison() {
        return (comparison.verdict != Verdict::Unchanged)
            .then(|| comparison.verdict.get_name().into());
    }
    let change = report.change.as_ref()?;
    change
        .undecided
        .first()
        .cloned()
        .or_else(|| change.progress.map(|_| "the baseline is incomplete".into()))
}

/// Describes the first series for which `describe` has a result, and counts the others.
fn describe_first(
    reports: &[Arc<Report>],
    describe: fn(&Report) -> Option<String>,
) -> Option<String> {
    let mut descriptions = reports
        .iter()
        .filter_map(|report| Some(format!("{}: {}", report.id, describe(report)?)));
    let first = escape_control_characters(&descriptions.next()?);
    Some(match descriptions.count() {
        0 => first,
        other_count => format!(
            "{first}; and {} more series",
            format_count(other_count as u64)
        ),
    })
}
