//! Labels shared by the views. Control characters in user text are escaped.

use crate::report::text::{escape_control_characters, format_count, format_count_with_noun};
use crate::report::{self, AlertKind, Report};
use serde::Serialize;
use std::sync::Arc;

/// The severity of a status line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Informational.
    Info,
    Normal,
    Learning,
    Stale,
    Alert,
}

/// A one-line status.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    pub severity: Severity,
    pub text: String,
}

impl Status {
    /// `None` for a series that is neither monitored nor stale.
    pub fn from_report(report: &Report) -> Option<Self> {
        if let Some(comparison) = report.estimate.as_comparison() {
            let severity = match comparison.verdict {
                report::Verdict::Changed => Severity::Alert,
                report::Verdict::Unchanged => Severity::Normal,
                _ => Severity::Learning,
            };
            return Some(Self {
                severity,
                text: comparison.format_verdict(),
            });
        }
        let change = report.change.as_ref();
        let (severity, text) = match change.map(|change| (change, change.status)) {
            Some((change, report::MonitorStatus::Alerting)) => {
                // Prefer the shift alert: a shift often causes a spike alert too.
                let alert = change
                    .alerts
                    .iter()
                    .min_by_key(|alert| alert.kind != AlertKind::Shift)?;
                let mut kinds: Vec<_> = change
                    .alerts
                    .iter()
                    .map(|alert| alert.get_kind_name())
                    .collect();
                kinds.dedup();
                (
                    Severity::Alert,
                    escape_control_characters(&format!(
                        "{}: {}",
                        kinds.join(" and "),
                        alert.message
                    )),
                )
            }
            _ if report.stale == Some(true) => (Severity::Stale, "stale: no recent rows".into()),
            Some((change, report::MonitorStatus::Learning)) => {
                (Severity::Learning, change.to_string())
            }
            Some((change, report::MonitorStatus::Normal)) => (Severity::Normal, change.to_string()),
            None => return None,
        };
        Some(Self { severity, text })
    }
}

/// `temperature (°C)`.
pub fn format_quantity(name: &str, unit: &Option<Arc<str>>) -> String {
    escape_control_characters(
        &unit
            .as_ref()
            .map_or_else(|| name.into(), |unit| format!("{name} ({unit})")),
    )
}

/// A title that identifies the series and its model.
pub fn format_title(report: &Report) -> String {
    let suffix = report.estimate.get_content().format_title_suffix();
    escape_control_characters(&format!("{}{suffix}", report.id))
}

/// The number of rows in the estimate, and the number excluded.
pub fn format_row_count(report: &Report) -> String {
    let mut rows = format_count_with_noun(report.estimate.get_content().get_row_count(), "row");
    if report.id.overflow {
        rows += ", from the series past --max-series";
    }
    if let Some(outside @ 1..) = report.outside_bounds {
        rows += &format!("; {} left out as outside --bounds", format_count(outside));
    }
    rows
}
