//! `--rule`: thresholds on a statistic of a series, or on its silence.

mod data_clock;
mod rule;
mod schedule;

pub use data_clock::BatchTimes;
pub use rule::Rule;
pub use schedule::RuleSchedule;

use crate::report::text::format_count_with_noun;
use crate::report::{
    Alert, AlertKind, Aspect, Change, DeviationReport, Event, MonitorStatus, Statistic, Wording,
    format_duration,
};
use crate::state::v2::monitor::Rules as StoredRules;
use crate::types::SeriesId;
use clap::Args;
use densight_core::density::{Summary, quantile};
use densight_core::sketch::Binned;
use std::sync::Arc;

/// The flags of rules.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Alerts")]
pub struct RuleArgs {
    /// Raise an alert while this holds, such as 'p99 > 0.5' or 'silent > 30s'; may be repeated
    #[arg(long, value_name = "RULE")]
    pub rule: Vec<Rule>,
}

impl Rule {
    /// Whether it tests the distribution of the values, and not silence.
    pub fn needs_values(&self) -> bool {
        self.statistic.is_some()
    }
}

/// The position of an evaluation in the input.
#[derive(Clone, Copy, Default)]
pub struct RulePosition {
    /// The latest data row.
    pub row: u64,
    /// The latest timestamp of the rows so far, if they have their own.
    pub data_time: Option<f64>,
    /// The timestamp of the next row, if it is known.
    pub next_time: Option<f64>,
    /// The wall clock, on live input.
    pub wall_time: Option<f64>,
}

/// The rules' view of one series.
pub struct RuleSubject<'a> {
    pub id: &'a Arc<SeriesId>,
    pub unit: Option<&'a str>,
    /// The retained values, if they have changed since the last evaluation.
    pub samples: Option<&'a dyn Binned<f64>>,
}

#[derive(Clone, Default)]
struct Outcome {
    is_open: bool,
    evidence: Option<DeviationReport>,
    /// Why the rule could not be shown to be false.
    undecided: Option<String>,
}

/// The state of the rules of one series.
#[derive(Clone, Default)]
pub struct RuleState {
    /// One for each rule, after the first evaluation.
    outcomes: Vec<(Arc<str>, Outcome)>,
    raised_count: u64,
    /// Set by each new row.
    pub has_new_rows: bool,
    /// The data time and the wall-clock time of the first evaluation after the latest row.
    last_seen: [Option<f64>; 2],
}

impl RuleState {
    /// Evaluates `rules`, and appends their alerts to `events`. Returns whether the report has changed.
    pub fn evaluate_rules(
        &mut self,
        rules: &[Rule],
        subject: &RuleSubject,
        position: RulePosition,
        events: &mut Vec<Event>,
    ) -> bool {
        if !self
            .outcomes
            .iter()
            .map(|(text, _)| text)
            .eq(rules.iter().map(|rule| &rule.text))
        {
            let find_outcome = |rule: &Rule| {
                self.outcomes
                    .iter()
                    .find(|(text, _)| *text == rule.text)
                    .cloned()
            };
            self.outcomes = rules
                .iter()
                .map(|rule| find_outcome(rule).unwrap_or((rule.text.clone(), Outcome::default())))
                .collect();
        }
        let has_new_rows = std::mem::take(&mut self.has_new_rows);
        let (silence, mut has_changed) = (self.measure_silence(position, has_new_rows), false);
        for (rule, (_, outcome)) in rules.iter().zip(&mut self.outcomes) {
            let (evidence, undecided) = match (rule.statistic, subject.samples) {
                (Some(statistic), Some(samples)) => {
                    measure_statistic(rule, statistic, samples, subject.unit)
                }
                (Some(_), None) => continue,
                (None, _) => describe_silence(rule, silence),
            };
            let is_comparable = is_unit_compatible(rule, subject.unit);
            // Only a row ends a silence, which may have begun before a restart.
            let is_open = (is_comparable && rule.is_true_for(evidence.now))
                || (outcome.is_open && !rule.needs_values() && !has_new_rows);
            if is_open != outcome.is_open {
                self.raised_count = self.raised_count.saturating_add(is_open.into());
                let time = position
                    .wall_time
                    .filter(|_| !rule.needs_values())
                    .or(position
                        .next_time
                        .filter(|_| is_open && !rule.needs_values()));
                let (id, row, time) = (
                    subject.id.clone(),
                    position.row,
                    time.or(position.data_time),
                );
                events.push(Event::Alert(Box::new(Alert {
                    id,
                    row,
                    time,
                    state: is_open.into(),
                    evidence: evidence.clone(),
                })));
            }
            has_changed |= is_open
                || outcome.is_open
                || outcome.evidence.is_none()
                || undecided != outcome.undecided;
            *outcome = Outcome {
                is_open,
                evidence: Some(evidence),
                undecided,
            };
        }
        has_changed
    }

    /// Returns the seconds since the latest row, by the data's clock or the wall clock, whichever is more.
    fn measure_silence(&mut self, position: RulePosition, has_new_rows: bool) -> Option<f64> {
        let clocks = [
            (position.data_time, position.next_time),
            (position.wall_time, None),
        ];
        let durations =
            self.last_seen
                .iter_mut()
                .zip(clocks)
                .filter_map(|(last_seen, (time, next_time))| {
                    // A clock that returns from an outlier is behind `last_seen`.
                    let is_valid =
                        |&seen: &f64| !has_new_rows && time.is_none_or(|time| seen <= time);
                    *last_seen = last_seen.filter(is_valid).or(time);
                    Some(next_time.or(time)? - (*last_seen)?)
                });
        durations.reduce(f64::max)
    }

    /// Returns the latest evidence of each open rule.
    pub fn describe_open_alerts(&self) -> impl Iterator<Item = DeviationReport> {
        let open = self.outcomes.iter().filter(|(_, outcome)| outcome.is_open);
        open.filter_map(|(text, outcome)| {
            // A restored rule has no evidence until it is evaluated.
            outcome.evidence.clone().or_else(|| {
                let rule: Rule = text.parse().ok()?;
                Some(create_evidence(&rule, None, 0, ""))
            })
        })
    }

    /// Adds the rules' results to a report.
    pub fn add_to_report(&self, change: Option<Change>) -> Option<Change> {
        if self
            .outcomes
            .iter()
            .all(|(_, outcome)| outcome.evidence.is_none())
        {
            return change;
        }
        let mut change = change.unwrap_or(Change {
            status: MonitorStatus::Normal,
            ..Change::default()
        });
        change.rules_raised = Some(self.raised_count);
        for (text, outcome) in &self.outcomes {
            change.undecided.extend(
                outcome
                    .undecided
                    .as_ref()
                    .map(|reason| format!("`{text}` {reason}")),
            );
            if outcome.is_open {
                change.alerts.extend(outcome.evidence.clone());
                change.status = MonitorStatus::Alerting;
            }
        }
        Some(change)
    }

    pub fn save(&self) -> StoredRules {
        let open = self.outcomes.iter().filter(|(_, outcome)| outcome.is_open);
        StoredRules {
            open_rules: open.map(|(text, _)| text.to_string()).collect(),
            raised_count: self.raised_count,
        }
    }

    pub fn restore(saved: StoredRules) -> Self {
        let open = Outcome {
            is_open: true,
            ..Outcome::default()
        };
        let outcomes = saved
            .open_rules
            .into_iter()
            .map(|text| (text.into(), open.clone()))
            .collect();
        Self {
            outcomes,
            raised_count: saved.raised_count,
            ..Self::default()
        }
    }
}

/// Durations are decoded to seconds, so only such values can be compared with a duration.
fn is_unit_compatible(rule: &Rule, unit: Option<&str>) -> bool {
    !rule.needs_values() || !rule.is_duration || unit == Some("s")
}

/// Returns the measurement, and the reason if it cannot show that the rule is false.
fn measure_statistic(
    rule: &Rule,
    statistic: Statistic,
    samples: &dyn Binned<f64>,
    unit: Option<&str>,
) -> (DeviationReport, Option<String>) {
    let (totals, required_count) = (samples.totals(), rule.count_required_rows());
    let value = match statistic {
        Statistic::Count => Some(totals.count as f64),
        _ if totals.is_empty() => None,
        Statistic::Min => Some(totals.min),
        Statistic::Max => Some(totals.max),
        Statistic::Mean => Summary::of(samples).map(|summary| summary.mean),
        Statistic::Quantile(probability) => quantile(samples, probability),
    };
    let rows = format_count_with_noun(totals.count, "row");
    let measurement = match value {
        Some(value) if statistic != Statistic::Count => {
            let wording = Wording {
                unit,
                ..Wording::default()
            };
            format!(
                "{statistic} of the last {rows} is {}",
                wording.format_quantity(value, (value - rule.threshold).abs())
            )
        }
        _ => format!("{rows} retained"),
    };
    let undecided = if is_unit_compatible(rule, unit) {
        (totals.count < required_count)
            .then(|| format!("needs {required_count} rows, and has {}", totals.count))
    } else {
        Some("has a duration, but the values have no time unit; give a plain number".into())
    };
    (
        create_evidence(rule, value, totals.count, &measurement),
        undecided,
    )
}

fn describe_silence(rule: &Rule, seconds: Option<f64>) -> (DeviationReport, Option<String>) {
    let measurement = match seconds {
        Some(seconds) if rule.is_true_for(seconds) => {
            format!("no row for {}", format_duration(seconds))
        }
        _ => "the last row is recent".into(),
    };
    let undecided = seconds
        .is_none()
        .then(|| "needs live input or --time".into());
    (create_evidence(rule, seconds, 0, &measurement), undecided)
}

fn create_evidence(
    rule: &Rule,
    value: Option<f64>,
    rows: u64,
    measurement: &str,
) -> DeviationReport {
    let now = value.unwrap_or(f64::NAN);
    let aspect = rule
        .statistic
        .map_or("silent".into(), |statistic| statistic.to_string());
    DeviationReport {
        kind: AlertKind::Rule(rule.text.clone()),
        aspect: Aspect::Rule(aspect),
        normal: rule.threshold,
        now,
        distance: (now - rule.threshold).abs(),
        limit: 0.0,
        rows,
        range: None,
        message: format!("{measurement} ({})", rule.text),
    }
}
