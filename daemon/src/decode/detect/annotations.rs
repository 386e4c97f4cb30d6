//! Finds the cells of a sample that are not data: missing-value markers, and an instrument's settings
//! beside its first samples. They count as empty, so that their rows resemble the others.

use std::collections::BTreeSet;
use std::ops::Range;

use super::MIN_SUPPORTING_LINES;
use super::table::SplitLine;
use crate::decode::format::Delimiter;
use crate::decode::value::number::{CellKind, is_marker_word};

/// Sets the kind of each marker and setting to [`CellKind::Missing`].
pub fn mask_annotations(splits: &mut [SplitLine], delimiter: Delimiter) {
    let has_data = |split: &SplitLine| {
        split.is_row() || (split.kinds.contains(&CellKind::Identifier) && !split.is_comment)
    };
    let widths: BTreeSet<usize> = splits
        .iter()
        .filter(|split| has_data(split))
        .map(|split| split.cells.len())
        .collect();
    for width in widths {
        let same_width = splits.iter_mut().filter(|split| split.cells.len() == width);
        let (mut rows, others): (Vec<_>, Vec<_>) = same_width.partition(|split| has_data(split));
        if let Some(cells) = find_settings_cells(&rows, others.first().map(|header| &**header)) {
            for row in &mut rows {
                row.kinds[cells.clone()].fill(CellKind::Missing);
                row.settings_cells = cells.clone();
            }
        }
        for column in 0..width {
            if !has_only_marker_text(&rows, column) {
                continue;
            }
            for row in rows
                .iter_mut()
                .filter(|row| row.kinds[column] == CellKind::Text)
            {
                row.kinds[column] = CellKind::Missing;
                row.has_only_markers = matches!(delimiter, Delimiter::Byte(_));
            }
        }
    }
}

/// Whether the column's words are well-known markers, or one word that recurs among numbers.
fn has_only_marker_text(rows: &[&mut SplitLine], column: usize) -> bool {
    let words = rows
        .iter()
        .filter(|row| row.kinds[column] == CellKind::Text)
        .map(|row| &row.cells[column]);
    let has_number = rows.iter().any(|row| row.kinds[column] == CellKind::Number);
    let is_recurring =
        words.clone().count() >= MIN_SUPPORTING_LINES && words.clone().min() == words.clone().max();
    (has_number && is_recurring) || words.clone().all(|word| is_marker_word(word))
}

/// Finds a column of distinct names that ends before the samples do, with its values and units.
fn find_settings_cells(
    rows: &[&mut SplitLine],
    header: Option<&SplitLine>,
) -> Option<Range<usize>> {
    let (first, last) = (rows.first()?, rows.last()?);
    // Tektronix oscilloscopes begin with this, so one row is enough.
    if first.cells[0] == b"Record Length"
        && first
            .kinds
            .iter()
            .skip(3)
            .any(|&kind| kind == CellKind::Number)
    {
        return Some(0..3);
    }
    let is_key_column = |&column: &usize| {
        let keys: Vec<_> = rows
            .iter()
            .map(|row| &row.cells[column])
            .filter(|key| !key.is_empty())
            .collect();
        keys.len() > 1
            && BTreeSet::from_iter(&keys).len() == keys.len()
            && header.is_none_or(|header| header.cells[column + 1].is_empty())
            && rows
                .iter()
                .all(|row| !row.cells[column].is_empty() || row.cells[column + 1].is_empty())
    };
    let ends_early =
        |&column: &usize| first.kinds[column] == CellKind::Text && last.cells[column].is_empty();
    let column = (0..first.cells.len() - 1)
        .filter(ends_early)
        .find(is_key_column)
        .filter(|_| last.is_row())?;
    let has_unit_column = last.cells.get(column + 2).is_some_and(Vec::is_empty)
        && first.kinds[column + 2] != CellKind::Number;
    Some(column..column + 2 + usize::from(has_unit_column))
}
