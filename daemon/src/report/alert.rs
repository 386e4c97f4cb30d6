//! Alert and anomaly score records, and their text.

use super::text::{format_count, format_count_with_noun, format_number};
use crate::types::SeriesId;
use densight_core::change::{self, Deviation, Statistic};
use serde::Serialize;
use std::fmt;
use std::sync::Arc;

/// An alert was raised or cleared. Its `Display` is one line of text, not escaped.
#[derive(Clone, Debug, Serialize)]
pub struct Alert {
    /// The series.
    #[serde(flatten)]
    pub id: Arc<SeriesId>,
    /// The data row, counted from 1.
    pub row: u64,
    /// The time in Unix seconds: the row's, or else the wall clock's on live input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<f64>,
    /// Whether it is raised or cleared.
    pub state: AlertState,
    /// The measurement.
    #[serde(flatten)]
    pub evidence: DeviationReport,
}

/// Whether an alert starts or ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertState {
    /// It starts.
    Raised,
    /// It ends.
    Cleared,
}

impl From<bool> for AlertState {
    fn from(is_raised: bool) -> Self {
        if is_raised {
            Self::Raised
        } else {
            Self::Cleared
        }
    }
}

/// The source of an alert. A series has at most one open alert of each kind, and one for each rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", content = "rule", rename_all = "snake_case")]
pub enum AlertKind {
    /// The distribution has changed.
    Shift,
    /// The latest values are unlike any earlier ones.
    Spike,
    /// This `--rule` holds.
    Rule(Arc<str>),
}

/// The statistic that an alert measures.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Aspect {
    /// A statistic of the detector.
    Detector(Statistic),
    /// The left side of a rule, such as `p99`.
    Rule(String),
}

/// A measurement and its normal value.
#[derive(Clone, Debug, Serialize)]
pub struct DeviationReport {
    /// The kind of alert that it belongs to.
    #[serde(flatten)]
    pub kind: AlertKind,
    /// The statistic.
    pub aspect: Aspect,
    /// Its value in the baseline, or the threshold of a rule.
    pub normal: f64,
    /// Its current value.
    pub now: f64,
    /// The distance from `normal`.
    pub distance: f64,
    /// The largest normal distance.
    pub limit: f64,
    /// The number of the series' latest rows that were measured; 0 if unknown.
    pub rows: u64,
    /// For a share, its bin: above the first bound, and up to the second. An infinite one is `null`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<[f64; 2]>,
    /// The same as text.
    pub message: String,
}

/// The anomaly score of one row.
#[derive(Clone, Debug, Serialize)]
pub struct Score {
    /// The series.
    #[serde(flatten)]
    pub id: Arc<SeriesId>,
    /// The data row, counted from 1.
    pub row: u64,
    /// The row's time in Unix seconds, if rows have times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<f64>,
    /// The monitored value.
    pub value: f64,
    /// Near 0 for a typical row, and above 1 for a spike.
    pub score: f32,
}

/// The context of a deviation's message.
#[derive(Default)]
pub struct Wording<'a> {
    /// The unit of the values.
    pub unit: Option<&'a str>,
    /// Whether the values are errors of a prediction.
    pub is_residual: bool,
    /// The name of the season that was subtracted from them.
    pub season: Option<&'a str>,
    /// The latest value, and the season's value at its time.
    pub expected: Option<[f64; 2]>,
    /// The medians of the baseline and of the measured rows.
    pub medians: Option<[f64; 2]>,
}

impl Alert {
    /// Creates the record of a device's alert.
    pub fn new(id: Arc<SeriesId>, row: u64, time: Option<f64>, alert: change::Alert<f64>) -> Self {
        let evidence = DeviationReport::new(alert.deviation, alert.raised, &Wording::default());
        Self {
            id,
            row,
            time,
            state: alert.raised.into(),
            evidence,
        }
    }
}

impl DeviationReport {
    /// Describes `deviation`, as abnormal only if `is_raised`.
    pub fn new(deviation: Deviation<f64>, is_raised: bool, wording: &Wording) -> Self {
        let Deviation {
            aspect,
            normal,
            now,
            distance,
            limit,
            rows,
            range,
        } = deviation;
        Self {
            kind: match deviation.get_kind() {
                change::AlertKind::Shift => AlertKind::Shift,
                change::AlertKind::Spike => AlertKind::Spike,
            },
            aspect: Aspect::Detector(aspect),
            normal,
            now,
            distance,
            limit,
            rows: rows.into(),
            range: (aspect == Statistic::Share).then_some(range),
            message: wording.format_message(&deviation, is_raised),
        }
    }

    /// Returns `shift`, `spike` or `rule`.
    pub fn get_kind_name(&self) -> &'static str {
        match self.kind {
            AlertKind::Shift => "shift",
            AlertKind::Spike => "spike",
            AlertKind::Rule(_) => "rule",
        }
    }
}

impl Wording<'_> {
    /// Formats `value` with its unit, and with enough digits to show a difference of `resolution`.
    pub fn format_quantity(&self, value: f64, resolution: f64) -> String {
        let number = format_number(value, 10.0 * resolution);
        self.unit
            .map_or_else(|| number.clone(), |unit| format!("{number} {unit}"))
    }

    fn format_message(&self, deviation: &Deviation<f64>, is_raised: bool) -> String {
        let message = self.format_measurement(deviation, is_raised);
        let prefix = if self.is_residual { "residual: " } else { "" };
        match (self.season, self.expected) {
            (None, _) => format!("{prefix}{message}"),
            (Some(season), Some([value, expected])) if is_raised => {
                let [value, expected] =
                    [value, expected].map(|x| self.format_quantity(x, (value - expected).abs()));
                format!(
                    "{prefix}{value} where the {season} season has {expected}; relative to it, {message}"
                )
            }
            (Some(season), _) => format!("{prefix}relative to the {season} season, {message}"),
        }
    }

    fn format_measurement(&self, deviation: &Deviation<f64>, is_raised: bool) -> String {
        let Deviation {
            aspect,
            normal,
            now,
            distance,
            limit,
            rows,
            range,
        } = *deviation;
        let format_value = |value| self.format_quantity(value, distance.max(limit));
        let rows = format_count_with_noun(rows.into(), "row");
        let format_spike = |subject: String| {
            let side = if now > normal { "above" } else { "below" };
            let [now, normal] = [now, normal].map(format_value);
            let [distance, limit] = [distance, limit]
                .map(|size| self.format_quantity(round_to_three_digits(size), 0.0));
            format!(
                "{subject} {now} is {distance} {side} the nearest earlier one, {normal}; normal up to {limit}"
            )
        };
        match aspect {
            Statistic::Value | Statistic::Mean | Statistic::Step if !is_raised => {
                match deviation.rows {
                    0..=2 => "no further spike".into(),
                    _ => format!("no spike in the last {rows}"),
                }
            }
            Statistic::Value => format_spike("value".into()),
            Statistic::Mean => format_spike(format!("moving average ({rows})")),
            Statistic::Step => format_spike("step of".into()),
            Statistic::Share => {
                let [now, normal] = [now, normal].map(|share| {
                    format!(
                        "{}%",
                        format_number(round_to_three_digits(100.0 * share), 0.0)
                    )
                });
                let mut message = format!(
                    "{now} of the last {rows} {}, normally {normal}",
                    self.format_range(range)
                );
                if let Some([before, after]) = self.medians {
                    let [before, after] =
                        [before, after].map(|x| self.format_quantity(x, (after - before).abs()));
                    message += &format!("; median {after}, normally {before}");
                }
                message
            }
            Statistic::Stuck => {
                let run = format_count_with_noun(distance as u64, "row");
                format!(
                    "stuck at {} for {run}, normal up to {}",
                    self.format_quantity(now, 0.0),
                    format_count(limit as u64)
                )
            }
            Statistic::Median => format!("median {} → {}", format_value(normal), format_value(now)),
            Statistic::Spread => format!("spread {} → {}", format_value(normal), format_value(now)),
            Statistic::Shape => format!("shape {normal:.2} → {now:.2}"),
        }
    }

    fn format_range(&self, [low, high]: [f64; 2]) -> String {
        // The edge below the minimum is the next lower float, which at zero is tiny.
        let resolution = Some(high - low)
            .filter(|width| width.is_normal())
            .unwrap_or(0.0);
        let format_edge = |edge: f64| {
            self.format_quantity(
                if edge.abs() <= f32::MIN_POSITIVE.into() {
                    0.0
                } else {
                    edge
                },
                resolution,
            )
        };
        match (low.is_finite(), high.is_finite()) {
            (false, _) => format!("below {}", format_edge(high)),
            (_, false) => format!("above {}", format_edge(low)),
            _ if low.next_up() == high || f64::from((low as f32).next_up()) == high => {
                format!("at {}", self.format_quantity(high, 0.0))
            }
            _ => format!("between {} and {}", format_edge(low), format_edge(high)),
        }
    }
}

fn round_to_three_digits(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row {}", self.row)?;
        let time = self
            .time
            .and_then(|time| jiff::Timestamp::from_second(time as i64).ok());
        // A device's uptime is not a date.
        if let Some(time) = time.filter(|time| time.as_second() >= 100_000_000) {
            write!(f, ", {time}")?;
        }
        let state = if self.state == AlertState::Raised {
            "raised"
        } else {
            "cleared"
        };
        write!(
            f,
            ": {} {} {state}: {}",
            self.id,
            self.evidence.get_kind_name(),
            self.evidence.message
        )
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "row {}: {} {}, score {:.2}",
            self.row, self.id, self.value, self.score
        )
    }
}
