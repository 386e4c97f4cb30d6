//! Teleplot: `>name[,widget]:[time:]value[§unit][|flags]`, with further points after semicolons.

use super::record::{ByteRange, Record, builtin_key};
use crate::decode::scan::split_while;
use crate::types::is_common_unit;

/// Reads each point as a row. Those of an `xy` line have the fields `name.x` and `name.y`.
pub fn parse(line: &[u8], start: usize, record: &mut Record) -> bool {
    let (head, rest) = split_while(&line[start..], |byte| byte != b':');
    let (name, _widget) = split_while(head, |byte| byte != b',');
    let (body, flags) = split_while(rest.get(1..).unwrap_or_default(), |byte| byte != b'|');
    if name.is_empty() || body.is_empty() || head.contains(&b'|') {
        return false;
    }
    let name = ByteRange::from_subslice(name.trim_ascii(), line);
    if flags.contains(&b't') {
        record.push_metadata(name, ByteRange::from_subslice(body, line));
        return true;
    }
    let (points, unit) = match body.windows(2).position(|pair| pair == "§".as_bytes()) {
        Some(offset) => (&body[..offset], &body[offset + 2..]),
        None => (body, &[][..]),
    };
    let keys = if flags.contains(&b'x') {
        [b"x", b"y"].map(|axis| {
            let axis = record.store_text(axis);
            Some(record.store_path(line, name, axis))
        })
    } else {
        [Some(name), None]
    };
    (points
        .split(|&byte| byte == b';')
        .filter(|point| !point.is_empty()))
    .all(|point| parse_point(line, point, keys, unit, record).is_some())
}

/// Whether a line without `>` has something that `t:20.5` lacks: an epoch time, a unit or flags.
pub fn has_distinctive_syntax(line: &[u8]) -> bool {
    let (name, rest) = split_while(line, |byte| !b":= ".contains(&byte));
    let Some(points) = rest
        .strip_prefix(b":")
        .filter(|_| name.first().is_some_and(u8::is_ascii_alphabetic))
    else {
        return false;
    };
    let (digits, after) = split_while(points, |byte| byte.is_ascii_digit() || byte == b'.');
    let has_marker = |marker: &str| memchr::memmem::find(after, marker.as_bytes()).is_some();
    !after.is_empty()
        && !after.contains(&b' ')
        && ((digits.len() >= 10 && after.starts_with(b":"))
            || ["§", "|xy", "|np"].into_iter().any(has_marker))
}

fn parse_point(
    line: &[u8],
    point: &[u8],
    keys: [Option<ByteRange>; 2],
    unit: &[u8],
    record: &mut Record,
) -> Option<()> {
    record.start_row();
    let mut parts = point.split(|&byte| byte == b':');
    let (values, time) = match (keys[1], parts.next()?, parts.next(), parts.next()) {
        (None, value, None, None) => ([value, value], None),
        (None, time, Some(value), None) => ([value, value], Some(time)),
        (Some(_), x, Some(y), time) if parts.next().is_none() => ([x, y], time),
        _ => return None,
    };
    if let Some(time) = time {
        // `>a:1,b:2` is not a time and a value.
        time.iter()
            .all(|byte| byte.is_ascii_digit() || b". ".contains(byte))
            .then_some(())?;
        let time = record.store_concatenation(time.trim_ascii(), b"ms");
        record.push_metadata(builtin_key!("time"), time);
    }
    for (key, value) in keys.into_iter().flatten().zip(values) {
        let value = match unit.len() {
            1..=16 if is_common_unit(unit) => record.store_concatenation(value, unit),
            _ => ByteRange::from_subslice(value, line),
        };
        record.push_pair(key, value);
    }
    Some(())
}
