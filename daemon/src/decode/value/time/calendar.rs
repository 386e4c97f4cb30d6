//! The spellings of dates, times of day and zones. These parsers have no state.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::{MAX_UNIX_SECONDS, SECONDS_PER_DAY};
use crate::decode::scan::{is_one_of, split_while};
use crate::decode::value::plain;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// Unambiguous date formats, by the byte that follows their first component.
const DATE_FORMATS: [(u8, &[&str]); 4] = [
    (b'-', &["%Y-%m-%d", "%d-%b-%Y", "%d-%b-%y", "%Y-%b-%d"]),
    (b'/', &["%Y/%m/%d", "%d/%b/%Y"]),
    (b'.', &["%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y"]),
    (
        b' ',
        &[
            "%b %d, %Y",
            "%b %d %Y",
            "%b %d",
            "%d %b %Y",
            "%d %B %Y",
            "%B %d, %Y",
            "%B %d %Y",
            "%d %b %y",
            "%m%d",
        ],
    ),
];
/// Ambiguous date formats, as day-first and month-first pairs.
const AMBIGUOUS_DATE_FORMATS: [[&str; 2]; 3] = [
    ["%d/%m/%Y", "%m/%d/%Y"],
    ["%d-%m-%Y", "%m-%d-%Y"],
    ["%d/%m/%y", "%m/%d/%y"],
];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/// The contents of a timestamp, in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ParsedTime {
    /// An epoch count or an uptime.
    Count(f64),
    /// A calendar time, since the Unix epoch.
    Instant(f64),
    /// A date as in syslog, and the time since its midnight in UTC.
    WithoutYear {
        month: i8,
        day: i8,
        seconds: f64,
    },
    TimeOfDay(f64),
}

pub fn parse_iso8601(text: &[u8]) -> Option<ParsedTime> {
    // The library would read `2024-01-31 14-10` as an hour and an offset.
    if text.get(4) != Some(&b'-') || text.get(13) == Some(&b'-') {
        return None;
    }
    let pieces = Pieces::parse(text).ok()?;
    let time = pieces
        .date()
        .to_datetime(pieces.time().unwrap_or(Time::MIN));
    Some(ParsedTime::Instant(to_unix_seconds(
        time,
        pieces.to_numeric_offset(),
    )))
}

/// Parses `20240131`, `20240131143005` or `20240131T143005Z`, in the years 1970 to 2099.
pub fn parse_compact(text: &[u8]) -> Option<ParsedTime> {
    let (digits @ ([b'1', b'9', b'7'..=b'9', ..] | [b'2', b'0', ..]), rest) =
        text.split_at_checked(8)?
    else {
        return None;
    };
    let date = plain::parse(digits, plain::NO_MARK)? as i32;
    let date = Date::new(
        (date / 10_000) as i16,
        (date / 100 % 100) as i8,
        (date % 100) as i8,
    )
    .ok()?;
    let seconds = match rest {
        [b'0'..=b'9', ..] => parse_time_with_zone(rest, parse_compact_clock)?,
        [b'-', time @ ..] => parse_time_with_zone(time, parse_any_clock)?,
        _ => parse_time_after_date(rest)?,
    };
    Some(ParsedTime::Instant(compute_midnight(date) + seconds))
}

/// Whether a calendar timestamp without colons has more digits than a date.
pub fn has_compact_clock(text: &[u8]) -> bool {
    text.iter().filter(|byte| byte.is_ascii_digit()).count() >= 12
}

/// Parses `hhmmss[.ss]`, after an optional `ddmmyy`.
pub fn parse_nmea(text: &[u8]) -> Option<ParsedTime> {
    match split_while(text, |byte| byte.is_ascii_digit()) {
        (digits, _) if digits.len() != 6 => None,
        (_, [b' ', ..]) => parse_date_time("%d%m%y", text),
        _ => parse_time_with_zone(text, parse_compact_clock).map(ParsedTime::TimeOfDay),
    }
}

/// Parses a time of day, or a date whose order of day and month is certain.
pub fn parse_unambiguous(text: &[u8]) -> Option<ParsedTime> {
    if let Some(seconds) = parse_time_with_zone(text, parse_clock) {
        // Zephyr's `00:00:01.234,567` and hours past 24 are uptimes, which do not wrap.
        let is_uptime = parse_clock(text)?.0 >= SECONDS_PER_DAY
            || (text.contains(&b'.') && text.contains(&b','));
        return Some(if is_uptime {
            ParsedTime::Count(seconds)
        } else {
            ParsedTime::TimeOfDay(seconds)
        });
    }
    let text = match split_while(text, |byte| byte.is_ascii_alphabetic()) {
        (word, [b',', b' ', rest @ ..] | [b' ', rest @ ..])
            if word
                .get(..3)
                .is_some_and(|start| is_one_of(start, &WEEKDAYS)) =>
        {
            rest
        }
        _ => text,
    };
    let separator = text.iter().find(|byte| !byte.is_ascii_alphanumeric())?;
    let (_, formats) = DATE_FORMATS.iter().find(|(byte, _)| byte == separator)?;
    // `ctime` and Go's `UnixDate` write the year last.
    let parse_with_trailing_year = || {
        let (head, [b' ', year @ ..]) = text.split_last_chunk::<5>()? else {
            return None;
        };
        let ParsedTime::WithoutYear {
            month,
            day,
            seconds,
        } = parse_date_time("%b %d", head)?
        else {
            return None;
        };
        let date = Date::new(parse_component(year, 10_000)? as i16, month, day).ok()?;
        Some(ParsedTime::Instant(compute_midnight(date) + seconds))
    };
    parse_with_trailing_year().or_else(|| {
        formats
            .iter()
            .find_map(|format| parse_date_time(format, text))
    })
}

/// Parses a numeric date with the day first, and with the month first.
pub fn parse_in_both_orders(text: &[u8]) -> [Option<ParsedTime>; 2] {
    let mut interpretations = AMBIGUOUS_DATE_FORMATS
        .iter()
        .map(|formats| formats.map(|format| parse_date_time(format, text)));
    interpretations
        .find(|times| *times != [None, None])
        .unwrap_or_default()
}

/// Parses `text` in a `strptime` format.
pub fn parse_with_format(format: &str, text: &[u8]) -> Option<ParsedTime> {
    let fields = strtime::parse(format, text).ok()?;
    if let Some(instant) = fields.timestamp() {
        return Some(ParsedTime::Instant(instant.as_duration().as_secs_f64()));
    }
    let time = EPOCH
        .date()
        .to_datetime(fields.to_time().unwrap_or(Time::MIN));
    let seconds = to_unix_seconds(time, fields.offset());
    match fields.day() {
        Some(_) => combine_date(&fields, seconds),
        None => Some(ParsedTime::TimeOfDay(seconds)),
    }
}

/// Returns the offset in seconds of a common zone abbreviation. Where an abbreviation has several
/// meanings, it is the North American or European one, or else UTC.
pub fn find_zone_offset(abbreviation: &[u8]) -> Option<i32> {
    let hours = match abbreviation {
        b"Z" | b"UTC" | b"GMT" | b"UT" | b"WET" | b"IST" => 0,
        b"CET" | b"BST" | b"WEST" => 1,
        b"CEST" | b"EET" | b"SAST" => 2,
        b"EEST" | b"MSK" => 3,
        b"HKT" | b"SGT" | b"AWST" => 8,
        b"JST" | b"KST" => 9,
        b"AEST" => 10,
        b"AEDT" => 11,
        b"NZST" => 12,
        b"NZDT" => 13,
        b"EDT" => -4,
        b"EST" | b"CDT" => -5,
        b"CST" | b"MDT" => -6,
        b"MST" | b"PDT" => -7,
        b"PST" => -8,
        _ => return None,
    };
    Some(hours * 3600)
}

/// Returns the start of `date` in Unix seconds.
pub fn compute_midnight(date: Date) -> f64 {
    to_unix_seconds(date.to_datetime(Time::MIN), None)
}

fn to_unix_seconds(time: DateTime, offset: Option<Offset>) -> f64 {
    time.duration_since(EPOCH).as_secs_f64() - f64::from(offset.map_or(0, Offset::seconds))
}

/// Parses a date in `format`, and any time of day after it.
fn parse_date_time(format: &str, text: &[u8]) -> Option<ParsedTime> {
    let (fields, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
    // Only a clock with colons distinguishes klog's `0131` from a number.
    if format == "%m%d" && (length != 4 || !text.contains(&b':')) {
        return None;
    }
    combine_date(&fields, parse_time_after_date(&text[length..])?)
}

fn combine_date(fields: &BrokenDownTime, seconds: f64) -> Option<ParsedTime> {
    if fields.year().is_none() {
        let (month, day) = (fields.month()?, fields.day()?);
        // 2000 is a leap year, so it has every valid day.
        Date::new(2000, month, day).ok()?;
        return Some(ParsedTime::WithoutYear {
            month,
            day,
            seconds,
        });
    }
    let date = fields.to_date().ok().filter(|date| date.year() >= 1000)?;
    Some(ParsedTime::Instant(compute_midnight(date) + seconds))
}

fn parse_time_after_date(text: &[u8]) -> Option<f64> {
    match text {
        [] => Some(0.0),
        [b' ' | b'T' | b':' | b',' | b'_', time @ ..] => {
            parse_time_with_zone(time.trim_ascii(), parse_any_clock)
        }
        _ => None,
    }
}

/// Parses a clock into seconds, and returns the remainder.
type ClockParser = fn(&[u8]) -> Option<(f64, &[u8])>;

/// Parses a clock, then perhaps AM or PM, and a zone, into seconds since midnight in UTC.
fn parse_time_with_zone(text: &[u8], parse_clock: ClockParser) -> Option<f64> {
    let (mut seconds, rest) = parse_clock(text)?;
    let mut rest = rest.trim_ascii();
    if let [half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm', after @ ..] = rest {
        let is_afternoon = half.eq_ignore_ascii_case(&b'p');
        seconds =
            seconds % (SECONDS_PER_DAY / 2.0) + f64::from(is_afternoon) * SECONDS_PER_DAY / 2.0;
        rest = after.trim_ascii();
    }
    Some(seconds - f64::from(parse_zone(rest)?)).filter(|&seconds| seconds < MAX_UNIX_SECONDS)
}

/// Parses `+01:00`, `GMT+1` or `CET`. Go appends an abbreviation and a monotonic clock to an offset.
fn parse_zone(text: &[u8]) -> Option<i32> {
    let (zone, suffix) = split_while(text, |byte| byte != b' ');
    let (abbreviation, offset) = split_while(zone, |byte| byte.is_ascii_uppercase());
    let (sign, digits) = match offset {
        [] if zone.is_empty() => return Some(0),
        [] => return find_zone_offset(abbreviation).filter(|_| suffix.is_empty()),
        [b'+', digits @ ..] => (1, digits),
        [b'-', digits @ ..] => (-1, digits),
        _ => return None,
    };
    let (hours, minutes) = match digits {
        [_] | [_, _] => (digits, &b"0"[..]),
        [_, _, _, _] | [_, _, b':', _, _] => (&digits[..2], &digits[digits.len() - 2..]),
        _ => return None,
    };
    Some(
        sign * (parse_component(hours, 24)? * 3600.0 + parse_component(minutes, 60)? * 60.0) as i32,
    )
}

fn parse_any_clock(text: &[u8]) -> Option<(f64, &[u8])> {
    match *text {
        // File names and some locales separate the components with `-` or `.`.
        [
            h1,
            h2,
            first @ (b'-' | b'.'),
            m1,
            m2,
            second,
            s1,
            s2,
            ref rest @ ..,
        ] if first == second => {
            let (seconds, _) = parse_compact_clock(&[h1, h2, m1, m2, s1, s2])?;
            Some((seconds, rest))
        }
        _ => parse_clock(text).or_else(|| parse_compact_clock(text)),
    }
}

/// Parses `H:MM[:SS[.fff]]`. Hours may pass 24, as in an uptime.
fn parse_clock(text: &[u8]) -> Option<(f64, &[u8])> {
    let (clock, rest) = split_while(text, |byte| byte.is_ascii_digit() || b":.,".contains(&byte));
    let mut parts = clock.splitn(3, |&byte| byte == b':');
    let hours = plain::parse(parts.next()?, plain::NO_MARK)?;
    let minutes = parse_component(parts.next()?, 60)?;
    let seconds = parts.next().map_or(Some(0.0), parse_seconds)?;
    Some((hours * 3600.0 + minutes * 60.0 + seconds, rest))
}

/// Parses `hhmm`, `hhmmss[.fff]` or `hhmmssfff`.
fn parse_compact_clock(text: &[u8]) -> Option<(f64, &[u8])> {
    let (clock, rest) = split_while(text, |byte| byte.is_ascii_digit() || byte == b'.');
    let seconds = match clock.get(4..)? {
        [] => 0.0,
        seconds @ ([_, _] | [_, _, b'.', ..]) => parse_seconds(seconds)?,
        milliseconds @ [_, _, _, _, _] => parse_component(milliseconds, 61_000)? / 1e3,
        _ => return None,
    };
    let (hours, minutes) = (
        parse_component(&clock[..2], 24)?,
        parse_component(&clock[2..4], 60)?,
    );
    Some((hours * 3600.0 + minutes * 60.0 + seconds, rest))
}

/// Parses an integer below `limit`.
fn parse_component(digits: &[u8], limit: u32) -> Option<f64> {
    plain::parse(digits, plain::NO_MARK).filter(|value| (0.0..f64::from(limit)).contains(value))
}

/// Parses seconds with a fraction after either mark, or Zephyr's `01.234,567`.
fn parse_seconds(text: &[u8]) -> Option<f64> {
    let mut parts = text.split(|byte| b".,".contains(byte));
    let (mut total, mut scale) = (parse_component(parts.next()?, 61)?, 1.0);
    for part in parts {
        scale *= 10_f64.powi(part.len() as i32);
        total += plain::parse(part, plain::NO_MARK)? / scale;
    }
    Some(total)
}
