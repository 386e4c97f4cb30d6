//! Detects an input's layout from a sample of lines.
//!
//! Every format is scored on the sample, and the highest score wins. A format that has the
//! requested fields outranks any that does not.

mod annotations;
mod commas;
mod header;
mod keyed;
mod sections;
mod table;
mod time;

pub use keyed::is_detectable_line;
pub use sections::{detect_layout, detect_next_table, may_start_table};
pub use time::detect_time_fields;

use super::fields::{Field, Fields, Role};
use super::format::{Delimiter, KeyedFormat, Layout, Record, Splitter, strip_fields_directive};
use super::scan::Line;
use super::value::number::CellKind;
use super::{DecimalMark, DecodeOptions, Format};
use commas::{find_comma_ambiguity, has_zero_padded_fraction, resolve_pair_commas};
use keyed::{KEYED_FORMATS, KeyedLineMatch};
use table::{SplitLine, TableCandidate, find_table_candidates};

/// Minimum number of matching lines for a confident candidate.
pub const MIN_SUPPORTING_LINES: usize = 3;

// A candidate's score is its number of matching lines times a weight, plus bonuses.
/// Free text often contains something like a pair, so stricter keyed formats outweigh pairs.
const STRICT_FORMAT_WEIGHT: f64 = 4.0;
const UNNAMED_TEXT_TABLE_WEIGHT: f64 = 0.9;
/// For a table without a header whose rows are words or pairs.
const FREE_TEXT_WEIGHT: f64 = 0.1;
const EXPLICIT_HEADER_BONUS: f64 = 2.5;
/// For a header without delimiter bytes, or for decimal commas.
const WEAK_EVIDENCE_BONUS: f64 = 0.5;
const KEYED_FORMAT_BONUS: f64 = 0.25;
const NUMERIC_SHARE_BONUS: f64 = 0.01;

/// In ascending order of preference, which breaks ties.
const DELIMITERS: [Delimiter; 6] = [
    Delimiter::Spaces,
    Delimiter::None,
    Delimiter::Byte(b','),
    Delimiter::Byte(b'|'),
    Delimiter::Byte(b';'),
    Delimiter::Byte(b'\t'),
];

/// A layout and its score on a sample of lines.
pub struct LayoutCandidate {
    pub layout: Layout,
    /// The index of a table's header line.
    pub header: Option<usize>,
    /// The index of the first line to decode in this layout.
    pub body: usize,
    /// The number of matching lines.
    pub support: usize,
    /// Whether it has a requested value, or any number if none was requested.
    pub has_requested_fields: bool,
    /// Whether further lines are unlikely to change it.
    pub is_confident: bool,
    /// The ambiguity to report if it is selected.
    pub ambiguity: Option<Ambiguity>,
    score: f64,
}

/// An alternative interpretation of the same lines.
pub struct Ambiguity {
    pub message: String,
    /// Whether the alternative is equally likely, which makes the ambiguity an error.
    pub is_fatal: bool,
}

/// Maps a `--format` to a keyed format, or else to a delimiter.
pub fn resolve_format(format: Format) -> Result<KeyedFormat, Delimiter> {
    match format {
        Format::Json => Ok(KeyedFormat::Json),
        Format::Teleplot => Ok(KeyedFormat::Teleplot),
        Format::Influx => Ok(KeyedFormat::Influx),
        Format::Nmea => Ok(KeyedFormat::Nmea),
        Format::Pairs => Ok(KeyedFormat::Pairs),
        Format::Plotter => Ok(KeyedFormat::Plotter),
        Format::Access => Ok(KeyedFormat::Access),
        Format::Statsd => Ok(KeyedFormat::Datagram),
        Format::Container => Ok(KeyedFormat::Container),
        Format::Numbers => Err(Delimiter::None),
        Format::Spaces => Err(Delimiter::Spaces),
        Format::Csv => Err(Delimiter::Byte(b',')),
        Format::Tsv => Err(Delimiter::Byte(b'\t')),
        Format::Semicolons => Err(Delimiter::Byte(b';')),
        Format::Bars => Err(Delimiter::Byte(b'|')),
    }
}

/// Returns the best candidate on the assumption that all of `lines` have one layout.
fn detect_single_layout(
    lines: &[&[u8]],
    fields: &Fields,
    options: &DecodeOptions,
    splitter: &mut Splitter,
) -> Option<LayoutCandidate> {
    let forced = options.format.map(resolve_format);
    if options.pattern.is_some() {
        return Some(LayoutCandidate::from_layout(Layout::Pattern));
    }
    if let Some(Ok(format)) = forced {
        return Some(LayoutCandidate::from_layout(Layout::Keyed(format)));
    }
    let is_table = forced.is_some()
        || lines
            .iter()
            .any(|line| strip_fields_directive(line).is_some());
    let keyed_matches: Vec<_> = (lines.iter())
        .map(|line| KeyedLineMatch::match_line(line, fields).filter(|_| !is_table))
        .collect();
    let mut candidates = Vec::new();
    for delimiter in DELIMITERS {
        let occurs = !matches!(delimiter, Delimiter::Byte(byte) if !lines.iter().any(|line| line.contains(&byte)));
        if forced.map_or(!occurs, |forced| forced != Err(delimiter)) {
            continue;
        }
        let split = |(line, keyed_match): (&&[u8], &Option<KeyedLineMatch>)| match keyed_match {
            Some(keyed_match) if keyed_match.rules_out(delimiter) => SplitLine::default(),
            _ => SplitLine::new(line, delimiter, splitter),
        };
        let splits: Vec<SplitLine> = lines.iter().zip(&keyed_matches).map(split).collect();
        let tables = find_table_candidates(splits, delimiter, fields, forced.is_some());
        candidates.extend(tables.into_iter().map(|candidate| {
            let ambiguity = forced
                .is_none()
                .then(|| find_comma_ambiguity(&candidate, lines, fields, options));
            LayoutCandidate {
                ambiguity: ambiguity.flatten(),
                ..LayoutCandidate::from_table(candidate, lines, &keyed_matches, fields, options)
            }
        }));
    }
    drop_short_rows(&mut candidates, lines);
    drop_settings_blocks(&mut candidates);
    candidates.extend(
        KEYED_FORMATS.into_iter().rev().filter_map(|format| {
            LayoutCandidate::from_keyed_format(format, &keyed_matches, fields)
        }),
    );
    let mut best = candidates.into_iter().max_by(|a, b| {
        a.has_requested_fields
            .cmp(&b.has_requested_fields)
            .then(a.score.total_cmp(&b.score))
    })?;
    if best.layout == Layout::Keyed(KeyedFormat::Pairs)
        && options.decimal.is_none()
        && let Some((format, ambiguity)) = resolve_pair_commas(lines)
    {
        (best.layout, best.ambiguity) = (Layout::Keyed(format), Some(ambiguity));
    }
    Some(best)
}

/// Removes candidates that consist of a headed table's rows with a missing column.
fn drop_short_rows(candidates: &mut Vec<LayoutCandidate>, lines: &[&[u8]]) {
    let get_header = |candidate: &LayoutCandidate| match &candidate.layout {
        Layout::Table(table) if table.is_explicit() => Some((candidate.header?, table.width)),
        _ => None,
    };
    let headers: Vec<_> = candidates.iter().filter_map(get_header).collect();
    candidates.retain(|candidate| {
        let Layout::Table(table) = &candidate.layout else {
            return true;
        };
        let is_adjacent = |header| {
            lines
                .get(header..candidate.body)
                .is_some_and(|between| !between.contains(&&[][..]))
        };
        candidate.header.is_some()
            || !headers
                .iter()
                .any(|&(header, width)| table.width < width && is_adjacent(header))
    });
}

/// Removes candidates that consist of the named settings above a table with a header.
fn drop_settings_blocks(candidates: &mut Vec<LayoutCandidate>) {
    let get_header = |candidate: &LayoutCandidate| match &candidate.layout {
        Layout::Table(table) if table.is_explicit() && table.kinds[0] != CellKind::Text => {
            candidate
                .header
                .filter(|_| candidate.has_requested_fields && candidate.support > 1)
        }
        _ => None,
    };
    let Some(header) = candidates.iter().filter_map(get_header).max() else {
        return;
    };
    candidates.retain(|candidate| {
        let has_named_rows = matches!(&candidate.layout, Layout::Table(table) if table.kinds[0] == CellKind::Text && (table.names.is_empty() || table.width == 2));
        !has_named_rows || candidate.body > header
    });
}

impl LayoutCandidate {
    fn from_layout(layout: Layout) -> Self {
        Self {
            layout,
            header: None,
            body: 0,
            support: 0,
            has_requested_fields: true,
            is_confident: true,
            ambiguity: None,
            score: 0.0,
        }
    }

    fn from_keyed_format(
        format: KeyedFormat,
        keyed_matches: &[Option<KeyedLineMatch>],
        fields: &Fields,
    ) -> Option<Self> {
        let matching = || {
            keyed_matches
                .iter()
                .flatten()
                .filter(|keyed_match| keyed_match.format == format)
        };
        let supporting = || matching().filter(|keyed_match| keyed_match.has_requested_fields);
        let any_has_fields = supporting().next().is_some();
        let support = if any_has_fields {
            supporting().count()
        } else {
            matching().count()
        };
        let repeated = |one: &KeyedLineMatch| {
            supporting()
                .filter(|other| other.status_key == one.status_key)
                .count()
                > 1
        };
        let weight = if format == KeyedFormat::Pairs {
            1.0
        } else {
            STRICT_FORMAT_WEIGHT
        };
        (support > 0).then(|| Self {
            support,
            has_requested_fields: any_has_fields,
            is_confident: fields.has_named_value()
                || supporting().any(|one| one.status_key.is_none() || repeated(one)),
            score: support as f64 * weight + KEYED_FORMAT_BONUS,
            ..Self::from_layout(Layout::Keyed(format))
        })
    }

    fn from_table(
        candidate: TableCandidate,
        lines: &[&[u8]],
        keyed_matches: &[Option<KeyedLineMatch>],
        fields: &Fields,
        options: &DecodeOptions,
    ) -> Self {
        let TableCandidate {
            table,
            header,
            body,
            rows,
            mismatched_header_width,
        } = candidate;
        let has_words = table.kinds.contains(&CellKind::Text);
        let numbers = table
            .kinds
            .iter()
            .filter(|&&kind| kind == CellKind::Number)
            .count();
        let has_numeric_pair = |index: &&usize| {
            keyed_matches[**index]
                .as_ref()
                .is_some_and(|keyed_match| keyed_match.has_number)
        };
        let weight = match (header, table.delimiter) {
            (None, _) if 2 * rows.iter().filter(has_numeric_pair).count() > rows.len() => {
                FREE_TEXT_WEIGHT
            }
            (None, Delimiter::Spaces) if has_words => FREE_TEXT_WEIGHT,
            (None, _) if has_words => UNNAMED_TEXT_TABLE_WEIGHT,
            _ => 1.0,
        };

        let decimal_commas = table.delimiter == Delimiter::None
            && (options.decimal == Some(DecimalMark::Comma)
                || rows
                    .iter()
                    .any(|&index| has_zero_padded_fraction(lines[index])));
        let bonus = match header {
            Some(_) if table.is_explicit() => EXPLICIT_HEADER_BONUS,
            Some(_) => WEAK_EVIDENCE_BONUS,
            None if decimal_commas => WEAK_EVIDENCE_BONUS,
            None => 0.0,
        };
        let has_field =
            |field: &Field| field.is_optional || !matches!(table.find_column(field), Ok(None));
        let values = || {
            fields
                .requested()
                .iter()
                .filter(|field| field.role == Role::Value)
        };
        let has_requested_fields = match fields.has_named_value() {
            true => values().any(|field| field.get_column_index().is_none() && has_field(field)),
            false => fields.requested().iter().all(has_field),
        };
        let by_name = header.is_some() && fields.has_named_value();
        let is_unambiguous = mismatched_header_width.is_none()
            && (!has_words
                || (table.is_explicit() && table.kinds[0] != CellKind::Text)
                || rows.len() > 1);
        Self {
            header,
            body,
            support: rows.len(),
            has_requested_fields,
            is_confident: rows.len() >= MIN_SUPPORTING_LINES
                || by_name
                || is_unambiguous
                || (table.is_explicit() && table.width > 2),
            ambiguity: None,
            score: rows.len() as f64 * weight
                + bonus
                + NUMERIC_SHARE_BONUS * numbers as f64 / table.width as f64,
            layout: Layout::Table(table),
        }
    }
}

/// Whether `line` can be a header with a requested value.
pub fn has_requested_name(line: &[u8], fields: &Fields) -> bool {
    let text = String::from_utf8_lossy(line).to_lowercase();
    let mut values = fields
        .requested()
        .iter()
        .filter(|field| field.role == Role::Value);
    strip_fields_directive(line).is_some()
        || values.any(|field| text.contains(&field.get_requested_name().trim().to_lowercase()))
}

/// Records the field names of `lines` in a layout that lacks the requested fields.
pub fn record_field_names(layout: &Layout, lines: &[&[u8]], fields: &mut Fields) {
    let mut record = Record::default();
    match layout {
        Layout::Table(table) if table.is_explicit() || !table.kinds.contains(&CellKind::Text) => {
            table.record_column_names(fields)
        }
        Layout::Keyed(format) => {
            for line in lines.iter().filter(|line| !line.is_empty()) {
                if format.parse(Line::new(line), &mut record) {
                    record.pairs.iter().for_each(|pair| {
                        fields.record_available_name(record.get_text(line, pair.key))
                    });
                }
            }
        }
        _ => {}
    }
}

/// Records the field names of a header without rows.
pub fn record_header_names(lines: &[&[u8]], fields: &mut Fields, splitter: &mut Splitter) {
    let [line] = lines else {
        return;
    };
    let splits = DELIMITERS[1..]
        .iter()
        .map(|&delimiter| SplitLine::new(line, delimiter, splitter));
    for name in splits
        .max_by_key(SplitLine::count_non_empty)
        .unwrap_or_default()
        .cells
    {
        fields.record_available_name(&name);
    }
}
