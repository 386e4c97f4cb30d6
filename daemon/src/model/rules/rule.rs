//! The syntax of `--rule`.

use crate::report::Statistic;
use crate::types::parse_duration;
use std::str::FromStr;
use std::sync::Arc;

/// A condition under which an alert is open.
#[derive(Clone, Debug)]
pub struct Rule {
    /// The rule as given, with normalized spaces. It identifies the rule's alerts.
    pub(super) text: Arc<str>,
    /// `None` for the duration without rows.
    pub(super) statistic: Option<Statistic>,
    /// The threshold, in seconds if `is_duration`.
    pub(super) threshold: f64,
    pub(super) is_duration: bool,
    is_lower_bound: bool,
    is_inclusive: bool,
}

impl Rule {
    pub(super) fn is_true_for(&self, value: f64) -> bool {
        let is_beyond = if self.is_lower_bound {
            value > self.threshold
        } else {
            value < self.threshold
        };
        is_beyond || (self.is_inclusive && value == self.threshold)
    }

    /// Returns the number of rows that can show that the rule does not hold: p99 needs 100.
    pub(super) fn count_required_rows(&self) -> u64 {
        match self.statistic {
            Some(Statistic::Count) => 0,
            Some(Statistic::Quantile(p)) if 0.0 < p && p < 1.0 => {
                (1.0 / p.min(1.0 - p)).round() as u64
            }
            _ => 1,
        }
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let index = text.find(['<', '>']).ok_or(
            "expected a comparison with >, >=, < or <=, such as 'p99 > 0.5' or 'silent > 30s'",
        )?;
        let (name, rest) = text.split_at(index);
        let (operator, value) = rest.split_at(1 + usize::from(rest[1..].starts_with('=')));
        let (name, value) = (name.trim(), value.trim());
        let (threshold, is_duration) = match value.parse::<f64>() {
            Ok(number) if number.is_finite() => (number, false),
            _ => {
                let duration = parse_duration(value).map_err(|_| {
                    format!(
                        "the threshold `{value}` is neither a number nor a duration such as 500ms"
                    )
                })?;
                (duration.as_secs_f64(), true)
            }
        };
        let (is_lower_bound, is_inclusive) = (operator.starts_with('>'), operator.ends_with('='));
        let statistic = match name {
            "silent" if is_duration && is_lower_bound => None,
            "silent" => return Err("expected `silent >` and a duration, such as 'silent > 30s'".into()),
            "count" if is_duration => return Err("`count` is a number of rows, not a duration".into()),
            "min" => Some(Statistic::Min),
            "median" => Some(Statistic::Quantile(0.5)),
            _ => Some(name.parse().map_err(|_| format!("unknown statistic `{name}`; expected count, mean, min, max, silent, or a quantile such as p99"))?),
        };
        let text = format!("{name} {operator} {value}").into();
        Ok(Self {
            text,
            statistic,
            threshold,
            is_duration,
            is_lower_bound,
            is_inclusive,
        })
    }
}
