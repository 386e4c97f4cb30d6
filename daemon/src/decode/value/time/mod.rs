//! Parses timestamps into Unix seconds. The default zone is UTC, so results do not depend on the host.

mod cache;
mod calendar;
mod rollover;

use std::mem;

pub use cache::TimestampCache;
pub use calendar::find_zone_offset;
pub use rollover::{Rollover, YearAnchor};

use super::{number, plain};
use crate::decode::scan::is_one_of;
use crate::types::convert_to_seconds;
use calendar::ParsedTime;

const SECONDS_PER_DAY: f64 = 86_400.0;
/// 1970-01-01 as a spreadsheet serial date.
const EPOCH_IN_SPREADSHEET_DAYS: f64 = 25_569.0;
/// The year 5138. Larger epoch counts are in a smaller unit.
const MAX_UNIX_SECONDS: f64 = 1e11;
/// The suffix that a format parser appends to a count whose rate is unknown.
pub const TICKS_SUFFIX: &[u8] = b" ticks";

/// Why a timestamp was rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampError {
    /// The text is not a timestamp.
    Malformed,
    /// The order of day and month is ambiguous.
    AmbiguousDate,
    /// The text is a tick count, and `--time-format` gives no rate.
    UnknownTickRate,
}

/// The information that a timestamp contains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampKind {
    DateTime,
    Date,
    TimeOfDay,
    /// A count that is a date from 2001 to 2099, in any of the inferred units.
    EpochCount,
    /// Any other number or duration.
    Elapsed,
}

impl TimestampKind {
    /// Returns `None` if `text` is not a timestamp.
    pub fn classify(text: &[u8]) -> Option<Self> {
        Some(match TimestampParser::default().parse_text(text) {
            Err(TimestampError::Malformed) => return None,
            Ok(ParsedTime::TimeOfDay(_)) => Self::TimeOfDay,
            Ok(ParsedTime::Count(1e9..4.1e9)) => Self::EpochCount,
            Ok(ParsedTime::Count(_)) | Err(TimestampError::UnknownTickRate) => Self::Elapsed,
            _ if text.contains(&b':') || calendar::has_compact_clock(text) => Self::DateTime,
            _ => Self::Date,
        })
    }
}

/// Parses an input's timestamps, and infers their format.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TimestampParser {
    /// A unit or a tick rate for plain numbers, or a `strptime` format.
    pub format: Option<String>,
    /// Whether six digits are NMEA's `hhmmss`, and a date before them is `ddmmyy`.
    pub is_nmea: bool,
    day_first: Option<bool>,
    /// Whether a plain count has occurred, which rules out dates of eight digits.
    has_counts: bool,
    /// Whether the first timestamp has been checked for a spreadsheet serial date.
    started: bool,
    pub rollover: Rollover,
}

impl TimestampParser {
    /// Creates a parser for `format`, or one that infers the format of each timestamp.
    pub fn new(format: Option<String>, year_anchor: YearAnchor) -> Self {
        Self {
            format,
            rollover: Rollover::new(year_anchor),
            ..Self::default()
        }
    }

    /// Whether this is the first timestamp, and a number in the range of spreadsheet serial dates.
    #[inline]
    pub fn check_first_for_serial_date(&mut self, text: &[u8]) -> bool {
        let is_recent_day = |days| (36_526.0..55_000.0).contains(&days);
        !mem::replace(&mut self.started, true)
            && self.format.is_none()
            && !self.is_nmea
            && number::parse(text)
                .is_ok_and(|count| count.unit.is_empty() && is_recent_day(count.value))
    }

    /// Parses one timestamp. A missing year or date is inferred from the previous timestamp.
    pub fn parse_timestamp(&mut self, text: &[u8]) -> Result<f64, TimestampError> {
        match self.parse_text(text)? {
            ParsedTime::Count(seconds) | ParsedTime::Instant(seconds) => Ok(seconds),
            ParsedTime::TimeOfDay(seconds) => Ok(self.rollover.resolve_day(seconds)),
            ParsedTime::WithoutYear {
                month,
                day,
                seconds,
            } => {
                let midnight = self.rollover.resolve_year(month, day);
                Ok(midnight.ok_or(TimestampError::Malformed)? + seconds)
            }
        }
    }

    /// A shortcut of [`Self::parse_timestamp`] for an input whose timestamps are plain numbers.
    #[inline(always)]
    fn parse_plain_count(&self, text: &[u8]) -> Option<f64> {
        let may_be_date =
            self.is_nmea || (text.len() > 8 && matches!(text, [b'1', b'9', ..] | [b'2', b'0', ..]));
        if !self.has_counts || may_be_date {
            return None;
        }
        scale_count(plain::parse(text, b'.')?, self.format.as_deref())
    }

    fn parse_text(&mut self, text: &[u8]) -> Result<ParsedTime, TimestampError> {
        let format = self.format.as_deref();
        if let Some(format) = format.filter(|format| format.contains('%')) {
            let parsed = calendar::parse_with_format(format, text.trim_ascii());
            return parsed
                .or_else(|| calendar::parse_with_format(format, trim_brackets(text)))
                .ok_or(TimestampError::Malformed);
        }
        let text = trim_brackets(text);
        if let Some(count) = text.strip_suffix(TICKS_SUFFIX) {
            format.ok_or(TimestampError::UnknownTickRate)?;
            return parse_count(count, format)
                .map(ParsedTime::Count)
                .ok_or(TimestampError::Malformed);
        }
        if self.is_nmea
            && let Some(time) = calendar::parse_nmea(text)
        {
            return Ok(time);
        }
        if format.is_none()
            && (text.len() > 8 || !self.has_counts)
            && let Some(time) = calendar::parse_compact(text)
        {
            return Ok(time);
        }
        if let Some(time) = calendar::parse_iso8601(text) {
            return Ok(time);
        }
        if let Some(seconds) = parse_count(text, format) {
            self.has_counts = true;
            return Ok(ParsedTime::Count(seconds));
        }
        if let Some(time) = calendar::parse_unambiguous(text) {
            return Ok(time);
        }
        let [day_first, month_first] = calendar::parse_in_both_orders(text);
        let time = match (day_first, month_first, self.day_first) {
            (_, _, Some(true)) => day_first,
            (_, _, Some(false)) => month_first,
            (Some(one), Some(other), None) if one != other => {
                return Err(TimestampError::AmbiguousDate);
            }
            (Some(_), Some(_), None) | (None, None, None) => day_first,
            (_, _, None) => {
                self.day_first = Some(day_first.is_some());
                day_first.or(month_first)
            }
        };
        time.ok_or(TimestampError::Malformed)
    }
}

/// Whether [`TimestampParser`] supports `format`.
pub fn is_supported_format(format: &str) -> bool {
    format.contains('%') || convert_count(1.0, format).is_some()
}

/// The unit that a field's name states, as `millis`, `t_us` and `Time (ms)` do.
pub fn find_unit_in_name(name: &str) -> Option<&'static str> {
    let last_word = name
        .split(|c: char| !c.is_alphabetic())
        .rfind(|word| !word.is_empty())?;
    match last_word.to_lowercase().as_str() {
        "ms" | "msec" | "millis" => Some("ms"),
        "us" | "µs" | "usec" | "micros" => Some("us"),
        "ns" | "nanos" => Some("ns"),
        _ => None,
    }
}

/// Whether a field's name can denote a point in time, as `Time (s)`, `@timestamp` and `event_ts` do.
pub fn is_timestamp_name(name: &[u8]) -> bool {
    const WORDS: [&str; 13] = [
        "t",
        "ts",
        "time",
        "timestamp",
        "datetime",
        "date",
        "epoch",
        "when",
        "at",
        "utc",
        "millis",
        "micros",
        "uptime",
    ];
    name.split(|byte| !byte.is_ascii_alphabetic())
        .any(|word| is_one_of(word, &WORDS))
}

/// Writes the text of separate date and time fields as one timestamp.
pub fn join_date_and_time(date: &[u8], time: &[u8], joined: &mut Vec<u8>) {
    let date = date.trim_ascii();
    // Spreadsheets add midnight to a date.
    let midnights: [&[u8]; 4] = [b" 00:00:00", b"T00:00:00", b" 00:00", b" 0:00"];
    let date = midnights
        .iter()
        .find_map(|midnight| date.strip_suffix(*midnight))
        .unwrap_or(date);
    joined.clear();
    joined.extend_from_slice(date);
    joined.push(b' ');
    joined.extend_from_slice(time.trim_ascii());
    if let [b'0'..=b'9'] | [b'0'..=b'9', b'0'..=b'9'] = time.trim_ascii() {
        joined.extend_from_slice(b":00");
    }
}

fn trim_brackets(text: &[u8]) -> &[u8] {
    let text = text.trim_ascii();
    text.strip_prefix(b"[").map_or(text, |text| {
        text.strip_suffix(b"]").unwrap_or(text).trim_ascii()
    })
}

/// Parses an epoch count. Without a `unit`, selects the one that gives a year from 1973 to 5138.
fn parse_count(text: &[u8], unit: Option<&str>) -> Option<f64> {
    let (count, unit) = match plain::parse(text, b'.') {
        Some(count) => (count, unit),
        None => match number::parse(text).ok()? {
            quantity if quantity.unit == b"s" => (quantity.value, Some("s")),
            quantity => quantity.unit.is_empty().then_some((quantity.value, unit))?,
        },
    };
    scale_count(count, unit)
}

#[inline(always)]
fn scale_count(count: f64, unit: Option<&str>) -> Option<f64> {
    let seconds = match (unit, count.abs()) {
        (Some(unit), _) => convert_count(count, unit)?,
        (None, ..1e11) => count,
        (None, ..1e14) => count / 1e3,
        (None, ..1e17) => count / 1e6,
        (None, _) => count / 1e9,
    };
    (seconds.abs() < MAX_UNIX_SECONDS).then_some(seconds)
}

/// Converts a count of `unit`, which may be a tick rate such as `32768Hz`, to Unix seconds.
fn convert_count(count: f64, unit: &str) -> Option<f64> {
    if unit == "days" {
        return Some((count - EPOCH_IN_SPREADSHEET_DAYS) * SECONDS_PER_DAY);
    }
    convert_to_seconds(count, unit.as_bytes()).or_else(|| {
        let rate = plain::parse(unit.strip_suffix("Hz")?.as_bytes(), b'.')?;
        (rate > 0.0).then(|| count / rate)
    })
}
