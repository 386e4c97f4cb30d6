//! Parses the prefixes that loggers write before a message.

use super::record::{ByteRange, Record, builtin_key};
use super::timestamp::measure_timestamp;
use crate::decode::scan::{is_one_of, split_while};
use crate::decode::value::time::TICKS_SUFFIX;

pub const LEVELS: &[&str] = &[
    "trace", "debug", "info", "notice", "warn", "warning", "error", "critical", "fatal",
];
/// The names of syslog's severities and facilities, by code (RFC 5424, section 6.2.1).
const SEVERITIES: [&str; 8] = [
    "emerg", "alert", "crit", "err", "warning", "notice", "info", "debug",
];
const FACILITIES: [&str; 24] = [
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv",
    "ftp", "ntp", "audit", "alert", "clock", "local0", "local1", "local2", "local3", "local4",
    "local5", "local6", "local7",
];

/// Records the `time`, `level`, `host`, `tag` and other parts of a prefix, and returns the message
/// offset. A tag followed by a number remains in the message, as the number's key.
#[inline(always)]
pub fn parse_prefix(line: &[u8], record: &mut Record) -> usize {
    if line
        .first()
        .is_none_or(|&first| first.is_ascii_lowercase() && !line.starts_with(b"uart:"))
    {
        return 0;
    }
    let text = line.strip_prefix(b"uart:~$ ").unwrap_or(line);
    let message = Parser { line, record }.parse_any(text).unwrap_or(text);
    record.prefix_length = line.len() - message.len();
    record.prefix_pair_count = record.pairs.len();
    record.prefix_length
}

/// Each method takes a suffix of `line`, and returns the remainder.
struct Parser<'a> {
    line: &'a [u8],
    record: &'a mut Record,
}

impl<'a> Parser<'a> {
    fn parse_any(&mut self, text: &'a [u8]) -> Option<&'a [u8]> {
        match text {
            [b'E' | b'W' | b'I' | b'D' | b'V', b' ', b'(', ..] => self.parse_esp_idf(text),
            [b'E' | b'W' | b'I' | b'F', b'0'..=b'9', ..] => self.parse_klog(text),
            [b'<', b'0'..=b'9', ..] => self.parse_syslog(text),
            [b'[' | b'<', ..] => self.parse_bracketed(text),
            _ => self.parse_timestamped(text),
        }
    }

    /// `I (12345) tag: text`
    fn parse_esp_idf(&mut self, text: &'a [u8]) -> Option<&'a [u8]> {
        let (time, rest) = split_enclosed(&text[2..], b'(', b')')?;
        self.push_bracketed_time(time, Some(b"ms"));
        self.push_part(builtin_key!("level"), &text[..1]);
        Some(self.parse_tag(rest))
    }

    /// `I0131 14:30:05.123456    1 file.go:12] text`
    fn parse_klog(&mut self, text: &'a [u8]) -> Option<&'a [u8]> {
        let (time, rest) = text[1..].split_at(measure_timestamp(&text[1..])?);
        let message = split_while(rest, |byte| !b"]\"".contains(&byte))
            .1
            .strip_prefix(b"]")?;
        self.record
            .push_timestamp(ByteRange::from_subslice(time, self.line));
        self.push_part(builtin_key!("level"), &text[..1]);
        Some(message)
    }

    /// `[00:00:01.234,567] <inf> module: text`, `[  1234][I][file.cpp:12] function(): text` or
    /// `[2024-01-31T14:30:05Z] text`
    fn parse_bracketed(&mut self, text: &'a [u8]) -> Option<&'a [u8]> {
        let is_time = |time: &[u8]| {
            time.first().is_some_and(u8::is_ascii_digit) || measure_timestamp(time).is_some()
        };
        let timestamp = split_enclosed(text, b'[', b']').filter(|(time, _)| is_time(time));
        let mut rest = text;
        if let Some((time, after)) = timestamp {
            let count_unit = match after {
                // Zephyr's unformatted timestamp counts cycles or ticks of the board's clock.
                [b'<', ..] => Some(TICKS_SUFFIX),
                // Ten or more digits are an epoch count.
                _ => (time.len() < 10).then_some(&b"ms"[..]),
            };
            self.push_bracketed_time(time, count_unit);
            rest = after;
        }
        let level = split_enclosed(rest, b'<', b'>').or_else(|| split_enclosed(rest, b'[', b']'));
        if let Some((level, after)) =
            level.filter(|(level, _)| level.iter().all(u8::is_ascii_alphabetic))
        {
            self.push_part(builtin_key!("level"), level);
            let source_location =
                split_enclosed(after, b'[', b']').filter(|(inside, _)| !inside.contains(&b'='));
            rest = source_location.map_or(after, |(_, rest)| rest);
        }
        (rest.len() < text.len()).then(|| self.parse_tag(rest))
    }

    /// `<34>Jan 31 14:30:05 host tag[12]: text` (RFC 3164) or
    /// `<34>1 2024-01-31T14:30:05Z host tag 12 id [data] text` (RFC 5424)
    fn parse_syslog(&mut self, text: &'a [u8]) -> Option<&'a [u8]> {
        let (priority, rest) = split_enclosed(text, b'<', b'>')?;
        let priority: usize = str::from_utf8(priority).ok()?.parse().ok()?;
        let names = [*FACILITIES.get(priority / 8)?, SEVERITIES[priority % 8]];
        let [facility, level] = names.map(|name| self.record.store_text(name.as_bytes()));
        self.record
            .push_metadata(builtin_key!("facility"), facility);
        self.record.push_metadata(builtin_key!("level"), level);
        let Some(mut rest) = rest.strip_prefix(b"1 ") else {
            return Some(self.parse_timestamped(rest).unwrap_or(rest));
        };
        let [time, host, tag, pid, _message_id] = [(); 5].map(|()| {
            let word;
            (word, rest) = split_word(rest);
            word
        });
        self.record
            .push_timestamp(ByteRange::from_subslice(time, self.line));
        self.push_part(builtin_key!("host"), host);
        self.push_part(builtin_key!("tag"), tag);
        self.push_part(builtin_key!("pid"), pid);
        // These elements describe the message's transport. Others may contain readings.
        while (rest.starts_with(b"[timeQuality ") || rest.starts_with(b"[meta "))
            && let Some(end) = memchr::memchr(b']', rest)
        {
            rest = rest[end + 1..].trim_ascii_start();
        }
        let rest = rest.strip_prefix(b"- ").unwrap_or(rest);
        Some(rest.strip_prefix("\u{feff}".as_bytes()).unwrap_or(rest))
    }

    /// A timestamp, then CRI's `stdout F`, syslog's `host tag:` or a level, each if present.
    fn parse_timestamped(&mut self, text: &'a [u8]) -> Option<&'a [u8]> {
        let (time, rest) = text.split_at(measure_timestamp(text)?);
        let is_first = self.record.timestamp_index.is_none();
        self.record
            .push_timestamp(ByteRange::from_subslice(time, self.line));
        let (_, rest) = split_while(rest, |byte| b" \t,;:|".contains(&byte));
        let rest = rest.strip_prefix(b"-> ").unwrap_or(rest);
        let (first, after_first) = split_word(rest);
        if let (b"stdout" | b"stderr", [b'F' | b'P', b' ', message @ ..], true) =
            (first, after_first, is_first)
        {
            self.push_part(builtin_key!("stream"), first);
            return Some(self.parse_any(message).unwrap_or(message));
        }
        let level = first
            .strip_prefix(b"[")
            .and_then(|word| word.strip_suffix(b"]"))
            .unwrap_or(first);
        if is_one_of(level, LEVELS) && !matches!(after_first, [b'=' | b':', ..]) {
            self.push_part(builtin_key!("level"), level);
            return Some(after_first);
        }
        Some(
            self.parse_host_and_tag(first, after_first, time[0].is_ascii_alphabetic())
                .unwrap_or(rest),
        )
    }

    /// `host tag[12]: text`. After an ISO timestamp, `request latency: 5` is not a host and a tag.
    fn parse_host_and_tag(
        &mut self,
        host: &'a [u8],
        text: &'a [u8],
        is_syslog_date: bool,
    ) -> Option<&'a [u8]> {
        let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./@".contains(&byte);
        let (tag, rest) = split_while(text, is_name_byte);
        let pid =
            split_enclosed(rest, b'[', b']').filter(|(pid, _)| pid.iter().all(u8::is_ascii_digit));
        let message = pid.map_or(rest, |(_, rest)| rest).strip_prefix(b": ")?;
        let is_key = pid.is_none() && starts_with_number(message);
        if tag.is_empty() || !host.iter().copied().all(is_name_byte) || (is_key && !is_syslog_date)
        {
            return None;
        }
        self.push_part(builtin_key!("host"), host);
        self.push_part(builtin_key!("tag"), tag);
        if let Some((pid, _)) = pid {
            self.push_part(builtin_key!("pid"), pid);
        }
        Some(if is_key { text } else { message })
    }

    fn parse_tag(&mut self, text: &'a [u8]) -> &'a [u8] {
        let (tag, [b':', b' ', message @ ..]) = split_while(text, |byte| !b": =".contains(&byte))
        else {
            return text;
        };
        self.push_part(builtin_key!("tag"), tag);
        if starts_with_number(message) {
            text
        } else {
            message
        }
    }

    /// Adds a time, which is an uptime in `count_unit` if it is an integer.
    fn push_bracketed_time(&mut self, time: &[u8], count_unit: Option<&[u8]>) {
        let range = ByteRange::from_subslice(time, self.line);
        if let Some(unit) = count_unit
            && time.iter().all(u8::is_ascii_digit)
        {
            let uptime = self.record.store_concatenation(time, unit);
            self.record.push_metadata(builtin_key!("time"), uptime);
        } else if time.len() > "00:00:01.234,567".len() {
            self.record.push_timestamp(range);
        } else {
            self.record.push_metadata(builtin_key!("time"), range);
        }
    }

    fn push_part(&mut self, key: ByteRange, value: &[u8]) {
        self.record
            .push_metadata(key, ByteRange::from_subslice(value, self.line));
    }
}

fn starts_with_number(message: &[u8]) -> bool {
    matches!(message, [b'0'..=b'9' | b'-' | b'+', ..])
}

/// Returns the text before the first space, and the text after the spaces.
fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    let (word, rest) = split_while(text, |byte| byte != b' ');
    (word, rest.trim_ascii_start())
}

/// Returns the text between brackets at the start of `text`, and the remainder.
fn split_enclosed(text: &[u8], open: u8, close: u8) -> Option<(&[u8], &[u8])> {
    let (inside, rest) = split_while(text.strip_prefix(&[open])?, |byte| {
        byte != close && byte != b'"'
    });
    Some((
        inside.trim_ascii(),
        rest.strip_prefix(&[close])?.trim_ascii_start(),
    ))
}
