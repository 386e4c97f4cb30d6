//! Matches single lines against the keyed formats.

use crate::decode::fields::{Field, Fields, NameMatch, Role};
use crate::decode::format::{
    Delimiter, KeyedFormat, Record, container, influx, json, statsd, teleplot,
};
use crate::decode::scan::Line;
use crate::decode::value::number::CellKind;

/// From the strictest syntax to the most lenient.
pub const KEYED_FORMATS: [KeyedFormat; 8] = {
    use KeyedFormat::*;
    [
        Container, Json, Access, Teleplot, Influx, Nmea, Datagram, Pairs,
    ]
};

/// Whether `line` alone indicates that detection would succeed.
pub fn is_detectable_line(line: &[u8], fields: &Fields) -> bool {
    match KeyedLineMatch::match_line(line, fields) {
        Some(keyed_match) => keyed_match.has_requested_fields,
        None => !fields.has_named_value() && !line.iter().any(u8::is_ascii_alphabetic),
    }
}

/// A line that matches a keyed format.
pub struct KeyedLineMatch {
    pub format: KeyedFormat,
    pub has_requested_fields: bool,
    pub has_number: bool,
    /// The key of its only number, if the line resembles a status message: `Sample rate: 100`.
    pub status_key: Option<Vec<u8>>,
}

impl KeyedLineMatch {
    pub fn match_line(line: &[u8], fields: &Fields) -> Option<Self> {
        let mut record = Record::default();
        let format = detect_keyed_format(line, &mut record).filter(|_| !line.starts_with(b"#"))?;
        let keyed_match = Self::from_record(format, line, &record, fields);
        // A logfmt line may have the requested field in an embedded object.
        if format == KeyedFormat::Pairs
            && !keyed_match.has_requested_fields
            && KeyedFormat::Json.parse(Line::new(line), &mut record)
        {
            return Some(Self::from_record(KeyedFormat::Json, line, &record, fields));
        }
        Some(keyed_match)
    }

    fn from_record(format: KeyedFormat, line: &[u8], record: &Record, fields: &Fields) -> Self {
        let text = |range| record.get_text(line, range);
        let readings = record.pairs.iter().filter(|pair| {
            !pair.is_metadata && CellKind::classify(text(pair.value)) == CellKind::Number
        });
        let numbers: Vec<_> = readings.map(|pair| text(pair.key)).collect();
        let has_field = |field: &Field| {
            field.role == Role::Value
                && record.pairs.iter().any(|pair| {
                    NameMatch::compare(field.get_requested_name(), text(pair.key)) > NameMatch::None
                })
        };
        Self {
            format,
            has_requested_fields: if fields.has_named_value() {
                fields.requested().iter().any(has_field)
            } else {
                !numbers.is_empty()
            },
            has_number: !numbers.is_empty(),
            status_key: match numbers[..] {
                [name] if format == KeyedFormat::Pairs && name.contains(&b' ') => {
                    Some(name.to_vec())
                }
                _ => None,
            },
        }
    }

    /// A cell of a real table may hold `a=1`, but `t: 20.5` is not two columns.
    pub fn rules_out(&self, delimiter: Delimiter) -> bool {
        self.format != KeyedFormat::Pairs
            || (self.has_number && !matches!(delimiter, Delimiter::Byte(_)))
    }
}

/// Detects the format of `line`, and parses it into `record`.
fn detect_keyed_format(line: &[u8], record: &mut Record) -> Option<KeyedFormat> {
    KEYED_FORMATS.into_iter().find(|format| {
        format.parse(Line::new(line), record)
            && match format {
                KeyedFormat::Influx => influx::has_distinctive_syntax(line),
                KeyedFormat::Container => container::find_message(line, record).is_some(),
                KeyedFormat::Json => !json::follows_logfmt_key(line),
                KeyedFormat::Datagram => {
                    teleplot::has_distinctive_syntax(line)
                        || statsd::parse(line, &mut Record::default())
                }
                _ => true,
            }
    })
}
