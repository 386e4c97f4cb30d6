//! Table candidates for a sample of lines under one delimiter.

use std::ops::Range;

use super::{annotations, header};
use crate::decode::fields::{Fields, NameMatch};
use crate::decode::format::timestamp::find_leading_timestamp;
use crate::decode::format::{
    Delimiter, LEADING_TIMESTAMP_CELL, Record, Splitter, Table, is_comment, strip_fields_directive,
};
use crate::decode::scan::Line;
use crate::decode::value::number::{
    CellKind, convert_accounting_negative, is_bare_number, is_marker_word,
};
use crate::decode::value::time::TimestampKind;

/// A line's cells under the candidate delimiter. Empty if the line cannot be part of the table.
#[derive(Default)]
pub struct SplitLine {
    pub cells: Vec<Vec<u8>>,
    pub kinds: Vec<CellKind>,
    pub starts_quoted: bool,
    pub is_comment: bool,
    /// Whether its `#` may belong to a name, as in `#fa8072,12`.
    has_hash_prefixed_name: bool,
    /// Whether it has a timestamp or an identifier, and a marker in place of every number.
    pub has_only_markers: bool,
    /// The cells that hold an instrument's settings, and no samples.
    pub settings_cells: Range<usize>,
}

impl SplitLine {
    pub fn new(line: &[u8], delimiter: Delimiter, splitter: &mut Splitter) -> Self {
        if let Some(names) = strip_fields_directive(line) {
            return Self::new(names, Delimiter::Spaces, splitter);
        }
        // `#,name` is a header whose first column numbers the rows.
        let comment = is_comment(line)
            && !matches!(delimiter, Delimiter::Byte(byte) if line.get(1) == Some(&byte));
        let line = if comment { &line[1..] } else { line };
        let mut record = Record::default();
        if !splitter.split_line(Line::new(line), delimiter, &mut record) {
            return Self::default();
        }
        let mut cells: Vec<_> = record.iter_cell_texts(line).map(<[u8]>::to_vec).collect();
        // The Serial Plotter's header may be written `a: b:`.
        if cells.len() > 1 && cells.iter().all(|cell| cell.ends_with(b":")) {
            cells
                .iter_mut()
                .for_each(|cell| cell.truncate(cell.len() - 1));
        }
        // The first word of `avg-cpu: %user %nice` is a title.
        if delimiter == Delimiter::Spaces
            && matches!(&cells[..], [title, name, _, ..] if title.ends_with(b":") && name.starts_with(b"%"))
        {
            cells.remove(0);
        }
        // A row of `(1)`, `(2)`... numbers the columns.
        let may_have_negatives = matches!(delimiter, Delimiter::Byte(_))
            && !cells.windows(2).any(|pair| pair == [b"(1)", b"(2)"]);
        let classify_cell = |cell: &Vec<u8>| match CellKind::classify(cell) {
            CellKind::Missing
                if may_have_negatives
                    && convert_accounting_negative(cell.trim_ascii()).is_some() =>
            {
                CellKind::Number
            }
            kind => kind,
        };
        Self {
            kinds: cells.iter().map(classify_cell).collect(),
            cells,
            has_only_markers: false,
            settings_cells: 0..0,
            starts_quoted: line.starts_with(b"\""),
            is_comment: comment,
            has_hash_prefixed_name: matches!(delimiter, Delimiter::Byte(_))
                && line.first().is_some_and(u8::is_ascii_alphabetic),
        }
    }

    /// Returns the number of non-empty cells.
    pub fn count_non_empty(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// Returns the number of cells without trailing empty ones.
    pub fn get_trimmed_width(&self) -> usize {
        self.cells
            .iter()
            .rposition(|cell| !cell.is_empty())
            .map_or(0, |last| last + 1)
    }

    pub fn is_row(&self) -> bool {
        (self.kinds.contains(&CellKind::Number) || self.has_only_markers)
            && !header::is_settings_row(self)
            && (!self.is_comment || self.has_hash_prefixed_name)
    }

    fn iter_text_flags(&self) -> impl Iterator<Item = bool> {
        self.kinds.iter().map(|&kind| kind == CellKind::Text)
    }
}

/// A table layout and its supporting lines.
pub struct TableCandidate {
    pub table: Table,
    /// The index of the header line.
    pub header: Option<usize>,
    /// The index of the first body line.
    pub body: usize,
    /// The indices of the data rows.
    pub rows: Vec<usize>,
    /// The width of a line of names that does not fit the rows, if there is no other header.
    pub mismatched_header_width: Option<usize>,
}

/// Returns a table candidate for each of the most frequent widths.
pub fn find_table_candidates(
    mut splits: Vec<SplitLine>,
    delimiter: Delimiter,
    fields: &Fields,
    forced: bool,
) -> Vec<TableCandidate> {
    const MAX_WIDTHS: usize = 3;
    annotations::mask_annotations(&mut splits, delimiter);
    let splits = &splits[..];
    let min_width = if forced || delimiter == Delimiter::None {
        1
    } else {
        2
    };
    let rows = || {
        splits
            .iter()
            .filter(|split| split.is_row())
            .map(|split| split.cells.len())
    };
    let mut widths: Vec<usize> = rows().filter(|&width| width >= min_width).collect();
    widths.sort_unstable();
    widths.dedup();
    widths.sort_by_cached_key(|&width| rows().filter(|&other| other == width).count());
    let frequent_widths = widths.into_iter().rev().take(MAX_WIDTHS);
    frequent_widths
        .filter_map(|width| build_table_candidate(splits, width, delimiter, fields))
        .collect()
}

fn build_table_candidate(
    splits: &[SplitLine],
    width: usize,
    delimiter: Delimiter,
    fields: &Fields,
) -> Option<TableCandidate> {
    let mut rows: Vec<usize> = (0..splits.len())
        .filter(|&index| splits[index].is_row() && splits[index].cells.len() == width)
        .collect();
    // `-f 2020` cannot be a column number, so a first row that has it is a header of years or the like.
    let is_requested = |cell: &Vec<u8>| {
        cell.len() > 2
            && width < 100
            && is_bare_number(cell)
            && fields.is_requested(cell, NameMatch::Exact)
    };
    if splits[*rows.first()?].cells.iter().any(is_requested) {
        rows.remove(0);
    }
    // A typical row has words where most rows have them. Lines like `Sample rate,100` do not.
    let iter_similar_rows = |index: usize| {
        rows.iter().copied().filter(move |&other| {
            splits[other]
                .iter_text_flags()
                .eq(splits[index].iter_text_flags())
        })
    };
    // A block of such lines may be longer than the table below it.
    let begins_table_below = |index: usize| {
        index > rows[0]
            && splits[rows[0]].kinds[0] == CellKind::Text
            && splits[index].kinds[0] != CellKind::Text
            && header::may_be_header(&splits[index - 1], delimiter)
            && !splits[index - 1].is_row()
    };
    let modal_row = rows.iter().copied().max_by_key(|&index| {
        let count = iter_similar_rows(index).count();
        (count > 1 && begins_table_below(index), count)
    })?;
    let typical: Vec<&SplitLine> = iter_similar_rows(modal_row)
        .map(|index| &splits[index])
        .collect();
    let first = iter_similar_rows(modal_row).next()?;

    let count = |cell: usize, kind| typical.iter().filter(|row| row.kinds[cell] == kind).count();
    let kinds = (0..width).map(|cell| {
        let kinds = [CellKind::Text, CellKind::Identifier, CellKind::Number].into_iter();
        kinds
            .filter(|&kind| count(cell, kind) > 0)
            .max_by_key(|&kind| count(cell, kind))
            .unwrap_or(CellKind::Missing)
    });
    let mut table = Table::new(delimiter, kinds.collect());
    table.text_columns = (0..width)
        .filter(|&cell| {
            table.kinds[cell] != CellKind::Number
                && count(cell, CellKind::Text) + count(cell, CellKind::Identifier) >= 3
        })
        .collect();
    let settings_cells = splits[first].settings_cells.clone();
    if settings_cells.contains(&0) {
        table.kinds[0] = CellKind::Text;
    }
    table.text_columns.extend(settings_cells);
    set_leading_time(&mut table, &splits[first]);

    let header = header::find_header(&splits[..first], &typical, delimiter, fields);
    let is_placeholder_row = |split: &&SplitLine| {
        split.cells.len() == width && split.kinds.iter().all(|&kind| kind == CellKind::Missing)
    };
    let body = match &header {
        Some(header) => header.body,
        None => {
            first
                - splits[..first]
                    .iter()
                    .rev()
                    .take_while(is_placeholder_row)
                    .count()
        }
    };
    rows.retain(|&index| index >= body);
    let mismatched_header_width = splits[..first].iter().rev().find(|split| {
        header.is_none()
            && matches!(delimiter, Delimiter::Byte(_))
            && header::may_be_header(split, delimiter)
    });
    let line = header.as_ref().map(|header| header.line);
    if let Some(line) = line {
        table.alternative_width = header::find_alternative_width(&splits[line], width);
    }
    if table.kinds[0] != CellKind::Text {
        let metadata = (0..first)
            .filter(|&index| Some(index) != line)
            .map(|index| &splits[index]);
        let has_key = |split: &&SplitLine| {
            split.is_row() && split.kinds[0] == CellKind::Text && !is_marker_word(&split.cells[0])
        };
        table.metadata_keys = metadata
            .filter(has_key)
            .map(|split| split.cells[0].clone())
            .collect();
    }
    table.names = header.map(|header| header.names).unwrap_or_default();
    Some(TableCandidate {
        table,
        header: line,
        body,
        rows,
        mismatched_header_width: mismatched_header_width.map(SplitLine::get_trimmed_width),
    })
}

/// Finds the cell of the timestamp that begins `row`. After a date, it is that of the time of day.
fn set_leading_time(table: &mut Table, row: &SplitLine) {
    if table.delimiter == Delimiter::Spaces {
        let line = row.cells.join(&b' ');
        let word_count = find_leading_timestamp(&line)
            .map_or(0, |time| time.split(|&byte| byte == b' ').count());
        if word_count > 1 {
            table.leading_time_cell = Some(LEADING_TIMESTAMP_CELL);
            return table.text_columns.extend(0..word_count.min(table.width));
        }
    }
    let classify = |cell: usize| TimestampKind::classify(row.cells.get(cell)?);
    table.leading_time_cell = match classify(0) {
        None | Some(TimestampKind::Elapsed) => None,
        Some(TimestampKind::Date) if classify(1) == Some(TimestampKind::TimeOfDay) => Some(1),
        Some(_) => Some(0),
    };
}
