//! JSON records that wrap another program's line: Docker's `log` and journald's `MESSAGE`.

use super::record::{ByteRange, Pair, Record, builtin_key};
use super::{KeyedFormat, json};
use crate::decode::scan::{Line, strip_escapes};
use crate::decode::value::number::CellKind;

/// Reads the fields of the record and of its message, which override them. The fields of Docker and
/// journald are metadata.
pub fn parse(line: Line, record: &mut Record) -> bool {
    if !json::parse(line, record) {
        return false;
    }
    let Some((message, is_wrapper)) = find_message(line.bytes, record) else {
        return true;
    };
    if let Some(time) = find_value(line.bytes, record, "__REALTIME_TIMESTAMP") {
        record.push_metadata(builtin_key!("time"), time);
    }
    let has_time = |pair: &Pair| record.get_text(line.bytes, pair.key) == b"time";
    record.timestamp_index = record.pairs.iter().position(has_time);
    if is_wrapper {
        for index in 0..record.pairs.len() {
            let key = record.get_text(line.bytes, record.pairs[index].key);
            record.pairs[index].is_metadata |= is_wrapper_key(key);
        }
    }

    let mut padded_message = std::mem::take(&mut record.embedded_text);
    let message_line = strip_escapes(
        record.get_text(line.bytes, message).trim_ascii(),
        &mut padded_message,
    );
    let message = message_line.bytes;
    let mut embedded = record.embedded.take().unwrap_or_default();
    let parse_message = |format: KeyedFormat| {
        format.parse(message_line, &mut embedded)
            && (format != KeyedFormat::Json || !json::follows_logfmt_key(message))
    };
    let may_be_number = !matches!(message, [b'a'..=b'z' | b'A'..=b'Z' | b'{', ..]);
    if may_be_number && CellKind::classify(message) == CellKind::Number {
        let value = record.store_text(message);
        record.push_pair(builtin_key!("value"), value);
    } else if [KeyedFormat::Json, KeyedFormat::Access, KeyedFormat::Pairs]
        .into_iter()
        .any(parse_message)
    {
        // In this record, the last of a repeated key counts.
        if embedded.prefers_first_duplicate {
            embedded.pairs[embedded.prefix_pair_count..].reverse();
        }
        for pair in &embedded.pairs {
            let [key, value] = [pair.key, pair.value]
                .map(|range| record.store_text(embedded.get_text(message, range)));
            record.pairs.push(Pair {
                key,
                value,
                ..*pair
            });
        }
    }
    (record.embedded, record.embedded_text) = (Some(embedded), padded_message);
    true
}

/// Whether Docker or journald writes `key`. The names of journald's fields are in upper case.
fn is_wrapper_key(key: &[u8]) -> bool {
    matches!(key, b"log" | b"stream" | b"time")
        || key.starts_with(b"attrs.")
        || !key.iter().any(u8::is_ascii_lowercase)
}

/// Returns the message of a JSON record, and whether the record is Docker's or journald's.
pub fn find_message(line: &[u8], record: &Record) -> Option<(ByteRange, bool)> {
    let find = |key| find_value(line, record, key);
    if let Some(message) = find("MESSAGE").or_else(|| find("stream").and(find("log"))) {
        return Some((message, true));
    }
    let is_object = |value: &ByteRange| record.get_text(line, *value).starts_with(b"{\"");
    Some((
        ["log", "message"]
            .into_iter()
            .filter_map(find)
            .find(is_object)?,
        false,
    ))
}

fn find_value(line: &[u8], record: &Record, key: &str) -> Option<ByteRange> {
    let has_key = |pair: &&Pair| record.get_text(line, pair.key) == key.as_bytes();
    record.pairs.iter().find(has_key).map(|pair| pair.value)
}
