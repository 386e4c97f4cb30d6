//! Finds an input's evident timestamp, and the date that belongs to a time of day.

use crate::decode::fields::{Fields, NameMatch, Role};
use crate::decode::format::timestamp::find_leading_timestamp;
use crate::decode::format::{
    KeyedFormat, LEADING_TIMESTAMP_CELL, Layout, LineKind, Pattern, Record, Splitter,
};
use crate::decode::scan::{Line, is_one_of};
use crate::decode::value::time::{
    TimestampKind, TimestampParser, find_unit_in_name, is_timestamp_name,
};

/// Minimum number of ascending values that distinguish an elapsed time from a latency.
const MIN_ASCENDING_ROWS: usize = 5;
/// Only this many fields of an input are considered.
const MAX_COLUMNS: usize = 256;

/// The values of one field in the sample's rows.
struct SampleColumn {
    name: Vec<u8>,
    texts: Vec<Vec<u8>>,
    /// Whether the format defines it as the line's time.
    is_line_time: bool,
}

/// Sets the time field if `may_detect` and none was requested, and the date field if the time needs one.
pub fn detect_time_fields(
    layout: &Layout,
    pattern: Option<&mut Pattern>,
    lines: &[&[u8]],
    may_detect: bool,
    fields: &mut Fields,
) {
    let Some([date, time]) = fields.get_time_fields_mut().map(|fields| fields.clone()) else {
        return;
    };
    if !date.is_optional || (time.is_optional && !may_detect) {
        return;
    }
    let (columns, row_count) = collect_columns(layout, pattern, lines, fields);
    let kinds: Vec<_> = columns
        .iter()
        .map(|column| column.classify(row_count, fields))
        .collect();
    let find_date = |index: usize| {
        let is_date = |&other: &usize| {
            kinds[other] == Some(TimestampKind::Date)
                && (other + 1 == index || is_timestamp_name(&columns[other].name))
        };
        (0..columns.len())
            .find(is_date)
            .filter(|_| kinds[index] == Some(TimestampKind::TimeOfDay))
    };
    let index = match layout {
        // Only some sentences have a time, and the others take theirs.
        Layout::Keyed(KeyedFormat::Nmea) if time.is_optional => {
            return set_time_keys(fields, b"", Some(b"time"));
        }
        _ if time.is_optional => {
            let rank = |index: usize| {
                Some((
                    columns[index].rank_as_timestamp(
                        kinds[index]?,
                        find_date(index).is_some(),
                        fields,
                    )?,
                    columns.len() - index,
                ))
            };
            (0..columns.len())
                .filter(|&index| rank(index).is_some())
                .max_by_key(|&index| rank(index))
        }
        Layout::Table(table) => table
            .find_column(&time)
            .ok()
            .flatten()
            .map(|(cell, _)| cell)
            .filter(|&cell| cell < columns.len()),
        _ => columns
            .iter()
            .position(|column| column.name.eq_ignore_ascii_case(&time.key)),
    };
    if let Some(index) = index {
        // A `--time-format` for the time alone does not apply to both fields.
        let date = find_date(index)
            .filter(|_| fields.timestamp_parser.format.is_none() || time.is_optional);
        set_time_keys(
            fields,
            date.map_or(&[], |date| &columns[date].name),
            time.is_optional.then_some(&columns[index].name),
        );
    }
}

fn set_time_keys(fields: &mut Fields, date_key: &[u8], time_key: Option<&[u8]>) {
    if let Some([date, time]) = fields.get_time_fields_mut() {
        date.set_key(date_key);
        time_key.inspect(|key| time.set_key(key));
    }
}

/// Returns the fields of the lines that are rows, a table's in order, and the number of rows.
fn collect_columns(
    layout: &Layout,
    mut pattern: Option<&mut Pattern>,
    lines: &[&[u8]],
    fields: &Fields,
) -> (Vec<SampleColumn>, usize) {
    let (mut record, mut splitter) = (Record::default(), Splitter::default());
    let (mut columns, mut row_count) = (Vec::<SampleColumn>::new(), 0);
    for line in lines.iter().filter(|line| !line.is_empty()) {
        let is_row = match layout {
            Layout::Table(table) => {
                splitter.split_line(Line::new(line), table.delimiter, &mut record)
                    && table.matches_width(line, &record)
                    && table.classify_line(line, &record) == LineKind::Row
            }
            Layout::Keyed(format) => {
                format.parse(Line::new(line), &mut record)
                    && has_requested_value(line, &record, fields)
            }
            Layout::Pattern => pattern
                .as_mut()
                .is_some_and(|pattern| pattern.parse(line, &mut record)),
        };
        if !is_row {
            continue;
        }
        row_count += 1;
        let mut add_text = |index: Option<usize>, name: &[u8], text: &[u8], is_line_time| {
            let index = index
                .or_else(|| columns.iter().position(|column| column.name == name))
                .unwrap_or(columns.len());
            if index == columns.len() && index < MAX_COLUMNS {
                columns.push(SampleColumn {
                    name: name.to_vec(),
                    texts: Vec::new(),
                    is_line_time,
                });
            }
            if let Some(column) = columns
                .get_mut(index)
                .filter(|column| column.texts.len() < row_count)
            {
                column.texts.push(text.to_vec());
            }
        };
        if let Layout::Table(table) = layout {
            for (cell, text) in record.iter_cell_texts(line).take(table.width).enumerate() {
                add_text(
                    Some(cell),
                    &table.get_column_name(cell),
                    text,
                    table.leading_time_cell == Some(cell),
                );
            }
            if table.leading_time_cell == Some(LEADING_TIMESTAMP_CELL) {
                add_text(
                    None,
                    b"time",
                    find_leading_timestamp(line).unwrap_or_default(),
                    true,
                );
            }
        }
        for pair in &record.pairs {
            let key = record.get_text(line, pair.key);
            add_text(
                None,
                key,
                record.get_text(line, pair.value),
                pair.is_metadata && key == b"time",
            );
        }
    }
    (columns, row_count)
}

fn has_requested_value(line: &[u8], record: &Record, fields: &Fields) -> bool {
    let values = fields
        .requested()
        .iter()
        .filter(|field| field.role == Role::Value);
    !fields.has_named_value()
        || record.pairs.iter().any(|pair| {
            values.clone().any(|field| {
                NameMatch::compare(field.get_requested_name(), record.get_text(line, pair.key))
                    > NameMatch::None
            })
        })
}

impl SampleColumn {
    /// Returns the kind of timestamp that most of the `row_count` rows have.
    fn classify(&self, row_count: usize, fields: &Fields) -> Option<TimestampKind> {
        let mut parser = fields.timestamp_parser.clone();
        let has_format = parser
            .format
            .as_ref()
            .is_some_and(|format| format.contains('%'));
        let classify_text = |text: &Vec<u8>| {
            TimestampKind::classify(text).or_else(|| {
                (has_format && parser.parse_timestamp(text).is_ok())
                    .then_some(TimestampKind::DateTime)
            })
        };
        let kinds: Vec<_> = self.texts.iter().filter_map(classify_text).collect();
        kinds
            .iter()
            .copied()
            .find(|kind| 2 * kinds.iter().filter(|other| *other == kind).count() > row_count)
    }

    /// Returns how evidently this is the rows' timestamp, or `None` if it is not evident.
    fn rank_as_timestamp(
        &self,
        kind: TimestampKind,
        has_date: bool,
        fields: &Fields,
    ) -> Option<(u8, bool, bool)> {
        let is_named = is_timestamp_name(&self.name);
        let is_value = fields
            .requested()
            .iter()
            .any(|field| field.role == Role::Value && self.name.eq_ignore_ascii_case(&field.key));
        let precision = match kind {
            TimestampKind::DateTime => 3,
            TimestampKind::TimeOfDay if has_date => 3,
            TimestampKind::EpochCount if is_named || (self.is_line_time && self.is_ascending()) => {
                3
            }
            _ if is_value && !self.is_line_time => return None,
            TimestampKind::TimeOfDay
                if self.is_line_time
                    || is_one_of(&self.name, &["time", "t", "ts", "timestamp"])
                    || self.is_ascending() =>
            {
                2
            }
            TimestampKind::Date if is_named || self.is_line_time => 1,
            TimestampKind::Elapsed
                if self.is_line_time
                    || (is_named && self.has_time_unit(fields) && self.is_ascending()) =>
            {
                0
            }
            _ => return None,
        };
        Some((precision, is_named, self.is_line_time))
    }

    fn has_time_unit(&self, fields: &Fields) -> bool {
        let last_word = self
            .name
            .split(|byte| !byte.is_ascii_alphabetic())
            .rfind(|word| !word.is_empty());
        fields.timestamp_parser.format.is_some()
            || find_unit_in_name(&String::from_utf8_lossy(&self.name)).is_some()
            || last_word.is_some_and(|word| is_one_of(word, &["s", "sec", "seconds"]))
    }

    fn is_ascending(&self) -> bool {
        let mut parser = TimestampParser::default();
        let times: Vec<_> = self
            .texts
            .iter()
            .filter_map(|text| parser.parse_timestamp(text).ok())
            .collect();
        times.len() >= MIN_ASCENDING_ROWS && times.is_sorted() && times.first() < times.last()
    }
}
