//! Selects a table's header from the lines above its first row.

use super::MIN_SUPPORTING_LINES;
use super::table::SplitLine;
use crate::decode::fields::{Fields, NameMatch};
use crate::decode::format::Delimiter;
use crate::decode::scan::is_one_of;
use crate::decode::value::number::{CellKind, is_bare_number, is_marker_word};
use crate::types::is_common_unit;

/// Words that identify a firmware startup banner.
const BANNER_WORDS: &[&str] = &[
    "begin",
    "boot",
    "booting",
    "connected",
    "done",
    "hello",
    "init",
    "initialized",
    "initializing",
    "ok",
    "ready",
    "reset",
    "setup",
    "started",
    "starting",
    "test",
];

/// The words of the row of units under a Rigol oscilloscope's header.
const UNIT_WORDS: &[&str] = &["sequence", "second", "volt", "ampere", "watt"];
/// Names of a last column that a row may omit, as in LabVIEW's files.
const COMMENT_NAMES: &[&str] = &["comment", "comments", "note", "notes", "remark", "remarks"];

/// A detected header.
pub struct Header {
    /// The index of the header line.
    pub line: usize,
    /// The index of the first line after the header and its unit rows.
    pub body: usize,
    /// A name for each cell of a row.
    pub names: Vec<Vec<u8>>,
}

/// Finds the header of `rows`, which have equal width, among the lines `above` the first one.
pub fn find_header(
    above: &[SplitLine],
    rows: &[&SplitLine],
    delimiter: Delimiter,
    fields: &Fields,
) -> Option<Header> {
    let count_requested = |split: &SplitLine| {
        let by_name = |cell: &&Vec<u8>| {
            let is_column_number = str::from_utf8(cell)
                .is_ok_and(|text| text.parse().is_ok_and(|n: usize| n <= split.cells.len()));
            !is_column_number && fields.is_requested(cell, NameMatch::CaseInsensitive)
        };
        split.cells.iter().filter(by_name).count()
    };
    let effective_delimiter = if rows[0].cells.len() == 1 {
        Delimiter::None
    } else {
        delimiter
    };
    // In a table without a delimiter byte, a line followed by a blank line is a title.
    let is_title = |line: usize| {
        !matches!(delimiter, Delimiter::Byte(_))
            && above
                .get(line + 1)
                .is_some_and(|next| next.count_non_empty() == 0)
    };
    let candidates = above.iter().enumerate().filter(|&(line, split)| {
        count_requested(split) > 0 || (may_be_header(split, effective_delimiter) && !is_title(line))
    });
    let candidates = candidates.filter_map(|(line, split)| {
        Some((
            line,
            split,
            align_names(split, above.get(line + 1), rows, delimiter)?,
        ))
    });
    // Where rows have words, a line of words below the header may be a row that lacks its numbers.
    let earliest = delimiter != Delimiter::Spaces
        && rows[0]
            .kinds
            .iter()
            .any(|kind| matches!(kind, CellKind::Text | CellKind::Identifier));
    let (line, _, names) = candidates.max_by_key(|(line, split, _)| {
        let block = above[..*line]
            .iter()
            .rposition(|split| split.count_non_empty() != above[*line].count_non_empty());
        let position_rank = if earliest { above.len() - line } else { *line };
        (
            count_requested(split),
            !is_unit_row(split),
            !split.cells.iter().all(|cell| is_marker_word(cell)),
            !split.is_comment,
            split.count_non_empty(),
            block,
            position_rank,
        )
    })?;
    let units = above[line + 1..]
        .iter()
        .take_while(|split| is_unit_row(split))
        .count();
    Some(Header {
        line,
        body: line + 1 + units,
        names,
    })
}

/// Whether a line can be a header.
pub fn may_be_header(split: &SplitLine, delimiter: Delimiter) -> bool {
    let words = split
        .kinds
        .iter()
        .filter(|&&kind| kind == CellKind::Text)
        .count();
    let is_free_text = |cell: &Vec<u8>| {
        matches!(cell[..], [.., b'.' | b'!' | b':'] | [b'`' | b'*', ..])
            || (!split.starts_quoted && cell.iter().any(|byte| b"=,;|\t".contains(byte)))
            || str::from_utf8(cell).is_err()
            || cell
                .split(|&byte| byte == b' ')
                .any(|word| is_one_of(word, BANNER_WORDS) || is_bare_number(word))
    };
    2 * words > split.count_non_empty()
        && !split.cells.iter().any(|cell| is_bare_number(cell))
        && match delimiter {
            Delimiter::Byte(_) => split.count_non_empty() > 1 || split.cells.len() == 2,
            // `Device: tps kB_read/s` begins with a name.
            Delimiter::Spaces => {
                let has_rates =
                    split.cells.len() > 3 && split.cells.iter().any(|cell| cell.ends_with(b"/s"));
                !split.cells.iter().skip(has_rates.into()).any(is_free_text)
            }
            Delimiter::None => !split.is_comment && !split.cells.iter().any(is_free_text),
        }
}

/// Whether a line is like `Sequence,Volt,-1e-3,5e-6`: units, and then the values of settings.
pub fn is_settings_row(split: &SplitLine) -> bool {
    split
        .cells
        .first_chunk::<2>()
        .is_some_and(|cells| cells.iter().all(|cell| is_one_of(cell, UNIT_WORDS)))
}

/// Returns the width of the rows that differ from `width` by the header's optional last column.
pub fn find_alternative_width(header: &SplitLine, width: usize) -> Option<usize> {
    let name_count = header.cells.len();
    header
        .cells
        .last()
        .filter(|name| is_one_of(name, COMMENT_NAMES) && name_count > 2)?;
    (width + 1 == name_count)
        .then_some(name_count)
        .or((width == name_count).then(|| width - 1))
}

/// Whether a line contains units or a horizontal rule, such as `(s),°C` or `---|---`.
fn is_unit_row(split: &SplitLine) -> bool {
    let marked = |cell: &&Vec<u8>| {
        matches!(cell[..], [b'(' | b'[' | b'%' | b'-' | b'=' | b':', ..])
            || cell.starts_with("°".as_bytes())
    };
    let units = split
        .cells
        .iter()
        .filter(|cell| marked(cell) || is_common_unit(cell));
    // Single letters are as likely to be names, so one cell must be an unambiguous unit.
    let has_unambiguous_unit = split
        .cells
        .iter()
        .any(|cell| marked(&cell) || (cell.len() > 1 && is_common_unit(cell)));
    is_settings_row(split) || (has_unambiguous_unit && units.count() == split.count_non_empty())
}

/// Returns a name for each cell of the rows, if the header's width is compatible.
fn align_names(
    header: &SplitLine,
    next_line: Option<&SplitLine>,
    rows: &[&SplitLine],
    delimiter: Delimiter,
) -> Option<Vec<Vec<u8>>> {
    let width = rows[0].cells.len();
    // `a,b` over `1,2` is two columns, even if `-f a,b` was requested.
    let has_comma = |split: &SplitLine| {
        !split.starts_quoted && split.cells.iter().any(|cell| cell.contains(&b','))
    };
    if width == 1 && has_comma(header) && has_comma(rows[0]) {
        return None;
    }
    let mut names = header.cells.clone();
    let used = rows.iter().map(|row| row.get_trimmed_width()).max()?;
    if names.len() == width
        || (header.get_trimmed_width() <= width && used <= header.get_trimmed_width())
    {
        names.resize(width, Vec::new());
    } else if names.len() > width
        && (next_line.is_some_and(is_settings_row)
            || find_alternative_width(header, width).is_some())
    {
        names.truncate(used);
        names.resize(width, Vec::new());
    } else if names.len() + 1 == width
        && next_line.is_none_or(|next| !next.is_row() || next.cells.len() == width)
        && has_row_names(header, rows, delimiter)
    {
        names.insert(0, Vec::new());
    } else {
        return None;
    }
    Some(names)
}

/// Whether the cell that the header lacks is R's row name, rather than half of a number like `20,5`.
fn has_row_names(header: &SplitLine, rows: &[&SplitLine], delimiter: Delimiter) -> bool {
    let numbered = rows
        .iter()
        .zip(1..)
        .all(|(row, n): (_, u32)| row.cells[0] == n.to_string().as_bytes());
    let named = rows.iter().all(|row| row.kinds[0] != CellKind::Number);
    let distinct = rows
        .windows(2)
        .all(|pair| pair[0].cells[0] != pair[1].cells[0]);
    let has_points = rows
        .iter()
        .flat_map(|row| &row.cells)
        .any(|cell| cell.contains(&b'.') && is_bare_number(cell));
    let quoted = header.starts_quoted && rows.iter().all(|row| row.starts_quoted);
    let unquoted = match delimiter {
        Delimiter::Byte(b',') => (numbered || named) && has_points,
        // A column name may contain a space.
        Delimiter::Spaces => numbered || (named && rows.len() >= MIN_SUPPORTING_LINES),
        _ => numbered || named,
    };
    distinct && (quoted || unquoted)
}
