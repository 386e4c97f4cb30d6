//! NMEA 0183 sentences, `$GPGGA,123519,4807.038,N,...*47`, after any timestamp.
//!
//! Different sentence types can have the same width, so they cannot be parsed as one table.

use std::io::Write;

use super::record::{ByteRange, Pair, Record, builtin_key};
use super::timestamp::find_leading_timestamp;
use crate::decode::value::plain;

/// Proprietary sentences whose first field is a message ID.
const SENTENCES_WITH_MESSAGE_ID: [&[u8]; 2] = [b"PUBX", b"PSXN"];

/// Names each field by sentence and index, such as `GPGGA.9`. The checksum must be valid. A fix
/// also gives `latitude` and `longitude` in signed degrees, and `time`.
pub fn parse(line: &[u8], record: &mut Record) -> bool {
    let Some(dollar) = memchr::memchr(b'$', line) else {
        return false;
    };
    let [_, body @ .., b'*', high, low] = line[dollar..].trim_ascii_end() else {
        return false;
    };
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let checksum = u32::from(body.iter().fold(0, |sum, byte| sum ^ byte));
    let mut parts = body.split(|&byte| byte == b',');
    let name = parts.next().filter(|name| (3..=8).contains(&name.len()));
    let (Some(name), true) = (
        name,
        (digit(high), digit(low)) == (Some(checksum >> 4), Some(checksum & 15)),
    ) else {
        return false;
    };
    let mut sentence = ByteRange::from_subslice(name, line);
    if SENTENCES_WITH_MESSAGE_ID.contains(&name)
        && let Some(number) = parts.next().filter(|number| number.len() == 2)
    {
        sentence = record.store_path(line, sentence, ByteRange::from_subslice(number, line));
    }
    // The field numbers of the time, the latitude and the date.
    let (time, latitude, date) = match name {
        [b'P', ..] => (None, None, None),
        [_, _, b'G', b'G', b'A'] | [_, _, b'G', b'N', b'S'] => (Some(1), Some(2), None),
        [_, _, b'R', b'M', b'C'] => (Some(1), Some(3), Some(9)),
        [_, _, b'G', b'L', b'L'] => (Some(5), Some(1), None),
        [_, _, b'Z', b'D', b'A'] | [_, _, b'G', b'S', b'T'] | [_, _, b'G', b'B', b'S'] => {
            (Some(1), None, None)
        }
        _ => (None, None, None),
    };
    for (number, value) in (1..).zip(parts) {
        let key = record.store_indexed_path(line, sentence, number);
        let value = ByteRange::from_subslice(value, line);
        record.cells.push(value);
        // `hhmmss` and `ddmm.mm` are not linear scales.
        let is_metadata =
            [time, date, latitude, latitude.map(|number| number + 2)].contains(&Some(number));
        record.pairs.push(Pair {
            key,
            value,
            is_metadata,
        });
    }
    if let Some(number) = latitude {
        push_coordinate(line, builtin_key!("latitude"), number, *b"NS", record);
        push_coordinate(line, builtin_key!("longitude"), number + 2, *b"EW", record);
    }
    let prefix = &line[..dollar];
    let leading_time = find_leading_timestamp(prefix).or(prefix
        .first()
        .is_some_and(u8::is_ascii_digit)
        .then_some(prefix));
    let own_time = time.and_then(|number| record.cells.get(number - 1).copied());
    if let Some(time) = leading_time
        .map(|time| ByteRange::from_subslice(time, line))
        .or(own_time)
    {
        record.push_timestamp(time);
    }
    true
}

/// Converts the field `number`, `dddmm.mm`, and the hemisphere after it to signed degrees.
fn push_coordinate(
    line: &[u8],
    key: ByteRange,
    number: usize,
    [positive, negative]: [u8; 2],
    record: &mut Record,
) -> Option<()> {
    let [angle, hemisphere] = record
        .cells
        .get(number - 1..)?
        .first_chunk()?
        .map(|cell| &line[cell.range()]);
    let angle = plain::parse(angle, b'.')
        .filter(|angle| (0.0..=18_000.0).contains(angle) && angle % 100.0 < 60.0)?;
    let sign = match *hemisphere {
        [letter] if letter == positive => "",
        [letter] if letter == negative => "-",
        _ => return None,
    };
    let degrees = (angle / 100.0).floor() + angle % 100.0 / 60.0;
    let value = record.store_with(|buffer| write!(buffer, "{sign}{degrees:.10}").unwrap_or(()));
    record.push_pair(key, value);
    Some(())
}
