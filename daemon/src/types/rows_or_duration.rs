//! A stream length, in rows or in time.

use jiff::SpanRelativeTo;
use serde::{Deserialize, Serialize};
use std::str::FromStr;
use std::time::Duration;

/// The value of `--every`, `--window` and similar flags: `500` is rows, `100ms` or `1h30m` is time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RowsOrDuration {
    /// At least one row.
    Rows(u64),
    /// At least a microsecond.
    Time(Duration),
}

impl RowsOrDuration {
    /// Returns the length in ticks: rows or microseconds.
    pub fn to_ticks(self) -> u64 {
        match self {
            Self::Rows(rows) => rows,
            Self::Time(time) => u64::try_from(time.as_micros()).unwrap_or(u64::MAX),
        }
    }

    /// Returns whether this is a duration.
    pub fn is_time(self) -> bool {
        matches!(self, Self::Time(_))
    }
}

impl FromStr for RowsOrDuration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().replace('_', "").parse::<f64>() {
            Ok(rows) if rows >= 1.0 && rows.fract() == 0.0 => Ok(Self::Rows(rows as u64)),
            Ok(_) => {
                Err("rows are a whole number from 1, and a time needs a unit, as in 0.5s".into())
            }
            Err(_) => parse_duration(text)
                .map(Self::Time)
                .map_err(|error| format!("{error}, or a number of rows")),
        }
    }
}

/// Parses a positive duration, such as `100ms`, `1h30m` or `7d`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let span = text.trim().parse::<jiff::Span>();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .and_then(Duration::try_from)
        .ok()
        .filter(|time| time.as_micros() > 0)
        .ok_or_else(|| "expected a time such as 100ms, 30s, 1h30m or 7d".into())
}

/// Converts `seconds` to ticks, rounded to a microsecond.
#[inline]
pub fn seconds_to_ticks(seconds: f64) -> i64 {
    (seconds * 1e6 + 0.5_f64.copysign(seconds)) as i64
}
