//! Detection for inputs that hold several tables, each with its own header.

use super::table::{SplitLine, find_table_candidates};
use super::{LayoutCandidate, detect_single_layout, header};
use crate::decode::DecodeOptions;
use crate::decode::fields::Fields;
use crate::decode::format::{Delimiter, Layout, Splitter, Table};
use crate::decode::value::number::{CellKind, is_marker_word};

/// Returns the best layout candidate for `lines`, if any. Among several tables, it is the first that
/// has the requested fields.
pub fn detect_layout(
    lines: &[&[u8]],
    fields: &Fields,
    options: &DecodeOptions,
    splitter: &mut Splitter,
) -> Option<LayoutCandidate> {
    let mut best = detect_single_layout(lines, fields, options, splitter)?;
    let bounds = find_section_bounds(lines);
    if bounds.len() == 2 || (best.has_requested_fields && best.header.is_none()) {
        return Some(best);
    }
    let detect_section = |bounds: &[usize]| {
        let mut section =
            detect_single_layout(&lines[bounds[0]..bounds[1]], fields, options, splitter)?;
        (section.header, section.body) =
            (Some(section.header? + bounds[0]), section.body + bounds[0]);
        Some(section)
    };
    let sections: Vec<_> = bounds.windows(2).filter_map(detect_section).collect();
    let has_several_tables = sections.len() > 1;
    let is_better = |section: &LayoutCandidate| {
        section.has_requested_fields
            && (!best.has_requested_fields
                || (section.header < best.header && !may_be_metadata(section)))
    };
    if let Some(section) = sections.into_iter().find(is_better) {
        best = section;
    }
    if let Layout::Table(table) = &mut best.layout {
        table.is_section = has_several_tables && best.has_requested_fields;
    }
    Some(best)
}

/// Whether a line without numbers can be the header of a further table.
pub fn may_start_table(line: &[u8], delimiter: Delimiter, splitter: &mut Splitter) -> bool {
    let split = SplitLine::new(line, delimiter, splitter);
    let mut names: Vec<_> = split.cells.iter().filter(|name| !name.is_empty()).collect();
    names.sort_unstable();
    let is_error_word = |name: &&Vec<u8>| name.len() > 1 && is_marker_word(name);
    names.len() > 1
        && !split.is_comment
        && names.iter().all(|name| {
            name[0].is_ascii_alphabetic()
                || matches!(name[0], b'%' | b'_' | b'(' | b'[' | 0xc2..=0xf4)
                || delimiter == Delimiter::Spaces
        })
        && header::may_be_header(&split, delimiter)
        && names.windows(2).all(|pair| pair[0] != pair[1])
        && !(names.len() <= 3 && names.iter().any(is_error_word))
}

/// Returns the table whose header is among `lines` and whose first row is the last of them.
pub fn detect_next_table(
    lines: &[Vec<u8>],
    delimiter: Delimiter,
    fields: &Fields,
    splitter: &mut Splitter,
) -> Option<Table> {
    let splits = lines
        .iter()
        .map(|line| SplitLine::new(line, delimiter, splitter))
        .collect();
    let candidate = find_table_candidates(splits, delimiter, fields, false).pop()?;
    candidate.header.map(|_| Table {
        is_section: true,
        ..candidate.table
    })
}

/// Returns 0, the index of each line of words between two lines with numbers, and the line count.
fn find_section_bounds(lines: &[&[u8]]) -> Vec<usize> {
    let has_number = |line: &&[u8]| {
        line.split(|byte| b",;|\t \"".contains(byte))
            .any(|word| CellKind::classify(word) == CellKind::Number)
    };
    let is_row: Vec<bool> = lines.iter().map(has_number).collect();
    let mut bounds = vec![0];
    for index in 1..lines.len().saturating_sub(1) {
        let follows_row = is_row[bounds[bounds.len() - 1]..index].contains(&true);
        if follows_row
            && !is_row[index]
            && is_row[index + 1]
            && lines[index].iter().any(u8::is_ascii_alphabetic)
        {
            bounds.push(index);
        }
    }
    bounds.push(lines.len());
    bounds
}

/// Whether a table above another resembles a block of export settings: one row, or a name in each row.
fn may_be_metadata(section: &LayoutCandidate) -> bool {
    matches!(&section.layout, Layout::Table(table) if table.width == 1 || match table.delimiter {
        Delimiter::Spaces => table.width == 2 && table.kinds[0] == CellKind::Text,
        _ => section.support == 1 || table.kinds[0] == CellKind::Text,
    })
}
