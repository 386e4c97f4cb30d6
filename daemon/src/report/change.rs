//! The alert state of a series.

use super::text::{format_count, format_count_with_noun};
use super::{Density, DeviationReport, Report};
use densight_core::change::{self, AlertKind};
use serde::Serialize;
use std::fmt;
use std::sync::Arc;

/// The part of a report that `--learn`, `--baseline` or `--rule` adds. Its `Display` is one line of text.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Change {
    /// The state of the series.
    pub status: MonitorStatus,
    /// While learning: the completed fraction of the baseline.
    pub progress: Option<f64>,
    /// Whether `--baseline` lacks this series, so that it learns its own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub not_in_baseline: bool,
    /// `daily` or `weekly`, if the baseline has such a season.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub season: Option<&'static str>,
    /// The open alerts.
    pub alerts: Vec<DeviationReport>,
    /// The reasons why the absence of an alert does not show that the series is normal.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undecided: Vec<String>,
    /// The open shift, or else the measurement that is nearest to raising one.
    pub latest: Option<DeviationReport>,
    /// The evidence of a shift, which is above 1 while one is open.
    pub shift_evidence: Option<f32>,
    /// The range beyond which a value is a spike.
    pub normal_range: Option<[f64; 2]>,
    /// The Wasserstein distance of the latest rows from the baseline, in their unit.
    pub wasserstein: Option<f64>,
    /// Their Kolmogorov–Smirnov distance, from 0 to 1.
    pub kolmogorov_smirnov: Option<f32>,
    /// Their Hellinger distance, from 0 to 1.
    pub hellinger: Option<f32>,
    /// The counts so far.
    #[serde(flatten)]
    pub history: AlertHistory,
    /// With `--rule`: the number of times that a rule has been raised.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules_raised: Option<u64>,
    /// The density of the baseline, without a band.
    pub baseline: Option<Arc<Density>>,
}

/// The state of a monitored series.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MonitorStatus {
    /// Its baseline is incomplete.
    #[default]
    Learning,
    /// No alert is open.
    Normal,
    /// An alert is open.
    Alerting,
}

/// The alert counts of a series.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct AlertHistory {
    /// The number of shift alerts raised.
    pub shifts: u64,
    /// The number of spike alerts raised.
    pub spikes: u64,
    /// The number of transitions from normal to alerting. Alerts that overlap are one page.
    pub pages: u64,
    /// The number of rows compared with a baseline.
    pub rows_watched: u64,
    /// The number of those after which an alert was open.
    pub rows_alerting: u64,
    /// The times of the first and the last compared row, in Unix seconds, if rows have times.
    pub period: Option<[f64; 2]>,
}

/// Names the first series whose `change` satisfies `predicate`, and counts the others.
fn format_matching_series(
    reports: &[Arc<Report>],
    predicate: fn(&Change) -> bool,
) -> Option<(String, &Change)> {
    let mut matching = reports.iter().filter_map(|report| {
        Some((
            &report.id,
            report.change.as_ref().filter(|change| predicate(change))?,
        ))
    });
    let (id, change) = matching.next()?;
    Some(match matching.count() {
        0 => (format!("`{id}`"), change),
        other_count => (
            format!(
                "`{id}` and {} more series",
                format_count(other_count as u64)
            ),
            change,
        ),
    })
}

/// Returns the warnings for the end of a run, about series that could not alert as requested.
pub fn list_monitor_warnings(reports: &[Arc<Report>]) -> impl Iterator<Item = String> {
    let unmatched =
        format_matching_series(reports, |change| change.not_in_baseline).map(|(series, _)| {
            format!("--baseline lacks {series}; a series that it lacks learns its own")
        });
    let unfinished = format_matching_series(reports, |change| change.status == MonitorStatus::Learning).map(|(series, _)| {
        format!(
            "{series} had not finished learning, and could not alert: that takes all of --learn and at least \
             {} rows, and a duration follows the wall clock unless there is --time or a timestamp in a file",
            change::MIN_BASELINE_SAMPLES
        )
    });
    unmatched.into_iter().chain(unfinished)
}

impl Change {
    /// Returns the lines of a summary: the state, the open alerts and the counts.
    pub fn format_lines(&self) -> impl Iterator<Item = String> {
        let alerts = (self.alerts.iter())
            .map(|alert| format!("{}: {}", alert.get_kind_name(), alert.message));
        let history = (self.history.rows_watched > 0).then(|| self.history.to_string());
        [self.to_string()].into_iter().chain(alerts).chain(history)
    }
}

impl AlertHistory {
    /// Counts rows, given the first and last time, and whether an alert was open before and after the last row.
    pub fn add_rows(
        &mut self,
        row_count: u64,
        times: Option<[f64; 2]>,
        [was_alerting, is_alerting]: [bool; 2],
    ) {
        if row_count == 0 {
            return;
        }
        if let Some([first, last]) = times {
            self.period = Some([self.period.map_or(first, |[start, _]| start), last]);
        }
        let alerting_count = u64::from(was_alerting) * (row_count - 1) + u64::from(is_alerting);
        self.rows_watched = self.rows_watched.saturating_add(row_count);
        self.rows_alerting = self.rows_alerting.saturating_add(alerting_count);
        self.pages = self
            .pages
            .saturating_add(u64::from(is_alerting && !was_alerting));
    }

    /// Counts an alert, if it is raised.
    pub fn add_alert(&mut self, alert: &change::Alert<f64>) {
        let count = match alert.deviation.get_kind() {
            AlertKind::Shift => &mut self.shifts,
            AlertKind::Spike => &mut self.spikes,
        };
        *count = count.saturating_add(alert.raised.into());
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            MonitorStatus::Learning => write!(
                f,
                "learning what is normal: {}%",
                (100.0 * self.progress.unwrap_or(0.0)).floor()
            ),
            MonitorStatus::Normal => f.write_str("normal"),
            MonitorStatus::Alerting => f.write_str("alerting"),
        }?;
        if let Some(season) = self.season {
            write!(f, " ({season} season)")?;
        }
        f.write_str(if self.not_in_baseline {
            " (not in --baseline)"
        } else {
            ""
        })
    }
}

impl fmt::Display for AlertHistory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = format_count_with_noun(self.rows_watched, "row");
        if let Some([start, end]) = self.period.filter(|[start, end]| end > start) {
            rows += &format!(" over {}", format_duration(end - start));
        }
        if self.pages == 0 {
            return write!(f, "no alert in {rows}");
        }
        write!(
            f,
            "{} in {rows} ({}, {}); alerting for {:.1}% of them",
            format_count_with_noun(self.pages, "page"),
            format_count_with_noun(self.shifts, "shift"),
            format_count_with_noun(self.spikes, "spike"),
            100.0 * self.rows_alerting as f64 / self.rows_watched as f64
        )
    }
}

/// Formats `seconds` in the largest unit of which it is at least two.
pub fn format_duration(seconds: f64) -> String {
    let units = [(86_400.0, "days"), (3600.0, "hours"), (60.0, "minutes")];
    let (unit, name) = units
        .into_iter()
        .find(|(unit, _)| seconds >= 2.0 * unit)
        .unwrap_or((1.0, "seconds"));
    format!("{:.1} {name}", seconds / unit)
}
