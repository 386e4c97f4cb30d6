//! StatsD and DogStatsD: `name:value[:value...]|type[|@rate][|#tag:value,...][|Ttime]`.

use super::record::{ByteRange, Record, builtin_key};
use crate::decode::scan::split_while;

/// Every value of a line repeats its tags, so further tags are ignored.
const MAX_TAGS: usize = 32;

/// Reads each value as a row, with the tags as metadata. A timer is a duration. Counters, sets and
/// gauge increments are not readings, so they are decoded only on request.
pub fn parse(line: &[u8], record: &mut Record) -> bool {
    let (name, [_, rest @ ..]) = split_while(line, |byte| byte != b':') else {
        return false;
    };
    let mut sections = rest.trim_ascii_end().split(|&byte| byte == b'|');
    let (Some(values), Some(kind @ (b"ms" | b"h" | b"d" | b"g" | b"c" | b"s"))) =
        (sections.next(), sections.next())
    else {
        return false;
    };
    // Teleplot writes `name:time:value|g`.
    if name.is_empty() || name.contains(&b' ') || (kind == b"g" && values.contains(&b':')) {
        return false;
    }
    // Telegraf's dialect appends tags to the name: `name,tag=value`.
    let (name, name_tags) = split_while(name, |byte| byte != b',');
    let to_range = |part| ByteRange::from_subslice(part, line);
    let tag_lists = sections
        .clone()
        .filter_map(|section| section.strip_prefix(b"#"))
        .chain([name_tags]);
    let tags: Vec<_> = tag_lists
        .flat_map(|list| list.split(|&byte| byte == b','))
        .filter_map(|tag| {
            let (key, value) = split_while(tag, |byte| !b":=".contains(&byte));
            Some((to_range(key), to_range(value.get(1..)?)))
        })
        .take(MAX_TAGS)
        .collect();
    let time = sections.find_map(|section| section.strip_prefix(b"T"));
    for value in values.split(|&byte| byte == b':') {
        record.start_row();
        tags.iter()
            .for_each(|&(key, value)| record.push_metadata(key, value));
        if let Some(time) = time {
            record.push_metadata(builtin_key!("time"), to_range(time));
        }
        match (kind, value) {
            (b"c" | b"s", _) | (b"g", [b'+', ..]) => {
                record.push_metadata(to_range(name), to_range(value))
            }
            (b"ms", _) => {
                let duration = record.store_concatenation(value, b"ms");
                record.push_pair(to_range(name), duration);
            }
            _ => record.push_pair(to_range(name), to_range(value)),
        }
    }
    true
}
