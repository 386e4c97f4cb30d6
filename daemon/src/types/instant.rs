//! A point in time, as given in a flag.

use super::parse_duration;
use jiff::civil::DateTime;
use jiff::{Timestamp, tz::TimeZone};

/// Greater numbers are milliseconds or finer, and are refused.
const MAX_UNIX_SECONDS: f64 = 1e11;

/// Parses an instant to Unix seconds: a date and time (UTC unless it has an offset), a date, Unix
/// seconds, `now`, or a duration before the present.
pub fn parse_instant(text: &str) -> Result<f64, String> {
    let text = text.trim();
    let to_seconds = |time: Timestamp| time.as_duration().as_secs_f64();
    let parse_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?);
    if let Ok(time) = text.parse().or_else(|_: jiff::Error| parse_utc()) {
        return Ok(to_seconds(time));
    }
    if let Some(seconds) = text
        .parse()
        .ok()
        .filter(|seconds: &f64| seconds.abs() < MAX_UNIX_SECONDS)
    {
        return Ok(seconds);
    }
    // jiff would read the clock time `03:00:00` as a duration of three hours.
    let age = match text.trim_start_matches('-').trim_end_matches(" ago") {
        "now" => Some(0.0),
        duration if duration.contains(':') => None,
        duration => parse_duration(duration).ok().map(|age| age.as_secs_f64()),
    };
    age.map(|age| to_seconds(Timestamp::now()) - age).ok_or_else(|| {
        "expected a date and time such as 2024-03-04T14:00 (UTC unless it has an offset), Unix seconds, or a duration before the present such as 90m".into()
    })
}
