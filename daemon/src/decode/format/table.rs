//! Tables: lines whose values are identified by position. Bare numbers are a one-column table.

use anyhow::{Result, bail};

use super::{Delimiter, Record};
use crate::decode::batch_builder::{Binding, Bindings};
use crate::decode::fields::{Field, Fields, NameMatch, Role, quote_excerpt};
use crate::decode::scan::is_one_of;
use crate::decode::value::number::{CellKind, is_bare_number, is_marker_word};

const TOTALS: &[&str] = &["total", "totals", "grand total", "sum"];
const OTHER_SUMMARIES: &[&str] = &[
    "subtotal", "average", "avg", "mean", "median", "min", "max", "count",
];

/// The columns of the W3C extended log format, by the names that other access logs use.
const W3C_COLUMNS: [(&str, &[&str]); 6] = [
    ("client", &["c-ip"]),
    ("method", &["cs-method"]),
    ("path", &["cs-uri-stem", "cs-uri"]),
    ("query", &["cs-uri-query"]),
    ("status", &["sc-status"]),
    ("bytes", &["sc-bytes"]),
];
/// The cell index of a leading timestamp that contains the delimiter.
pub const LEADING_TIMESTAMP_CELL: usize = usize::MAX;

/// The layout of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    pub delimiter: Delimiter,
    /// The number of cells in a row, including trailing empty ones.
    pub width: usize,
    /// The header's name for each cell, or empty if there is no header.
    pub names: Vec<Vec<u8>>,
    /// The kind of each cell in a typical row.
    pub kinds: Vec<CellKind>,
    /// The columns that contain mostly text, which are decoded only on request.
    pub text_columns: Vec<usize>,
    /// The column of each field, once bound.
    pub bindings: Bindings,
    /// The index of a cell that is numeric in a typical row.
    pub probe_column: usize,
    /// The cell of the rows' leading timestamp, which is the field `time`.
    pub leading_time_cell: Option<usize>,
    /// The first cells of the metadata rows above the data, which may recur.
    pub metadata_keys: Vec<Vec<u8>>,
    /// The other width of a row, if the last column is an optional comment.
    pub alternative_width: Option<usize>,
    /// Whether the input has other tables, which may hold the fields that this one lacks.
    pub is_section: bool,
}

/// The classification of a line with the table's width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineKind {
    Row,
    /// Blank cells, a comment, or a repeated header.
    Ignorable,
    /// No number, and not the known header.
    Text,
    /// A setting or a description, as instruments export them.
    Metadata,
    /// Totals or averages of the other rows.
    Summary,
    /// Labelled "total" where other rows have a name, so it is a summary only if it is the last.
    PossibleSummary,
}

impl Table {
    pub fn new(delimiter: Delimiter, kinds: Vec<CellKind>) -> Self {
        Self {
            delimiter,
            width: kinds.len(),
            names: Vec::new(),
            probe_column: kinds
                .iter()
                .position(|&kind| kind == CellKind::Number)
                .unwrap_or(0),
            kinds,
            text_columns: Vec::new(),
            bindings: Bindings::default(),
            leading_time_cell: None,
            metadata_keys: Vec::new(),
            alternative_width: None,
            is_section: false,
        }
    }

    /// Whether the table has a header and a delimiter other than spaces.
    pub fn is_explicit(&self) -> bool {
        !self.names.is_empty() && matches!(self.delimiter, Delimiter::Byte(_))
    }

    /// Whether the line has the table's width. Trailing empty cells are optional, provided that
    /// they cannot mask a missing cell.
    #[inline(always)]
    pub fn matches_width(&self, line: &[u8], record: &Record) -> bool {
        (record.cells.len() == self.width && self.names.last().is_none_or(|name| !name.is_empty()))
            || self.matches_width_without_padding(line, record)
    }

    fn matches_width_without_padding(&self, line: &[u8], record: &Record) -> bool {
        let named = self.names.iter().rposition(|name| !name.is_empty());
        let filled = self
            .kinds
            .iter()
            .rposition(|&kind| kind != CellKind::Missing);
        let needed = named.max(filled).map_or(self.width, |last| last + 1);
        let empty = |cell| record.get_text(line, cell).trim_ascii().is_empty();
        let last_filled = record.cells.iter().rposition(|&cell| !empty(cell));
        record.cells.len() == self.width
            || self.alternative_width == Some(record.cells.len())
            || last_filled == Some(needed - 1)
    }

    /// Classifies a line that has the table's width.
    #[inline(always)]
    pub fn classify_line(&self, line: &[u8], record: &Record) -> LineKind {
        let cell = |index: usize| {
            record
                .cells
                .get(index)
                .map_or(&[][..], |&cell| record.get_text(line, cell))
        };
        if self.is_obvious_row(cell(0), cell(self.probe_column)) {
            return LineKind::Row;
        }
        self.classify_irregular_line(line, record)
    }

    /// A cheap pre-check on two cells that identifies most data rows.
    #[inline(always)]
    pub fn is_obvious_row(&self, first: &[u8], probe_column: &[u8]) -> bool {
        starts_like_number(probe_column) && self.is_obvious_first_cell(first)
    }

    /// Whether a line with a number that begins with this cell is not a comment, a summary or metadata.
    #[inline(always)]
    fn is_obvious_first_cell(&self, first: &[u8]) -> bool {
        match self.probe_column {
            0 => starts_like_number(first),
            _ => {
                !may_be_comment_or_summary(first)
                    && (self.metadata_keys.is_empty()
                        || !first.first().is_some_and(u8::is_ascii_alphabetic))
            }
        }
    }

    /// Counts the lines at `starts` of `text`, up to one whose first cell is not obvious.
    pub fn count_obvious_first_cells(&self, text: &[u8], starts: &[u32]) -> usize {
        // The check reads two bytes, and no delimiter can be mistaken for part of a cell.
        let is_obvious = |&&start: &&u32| {
            let rest = &text[start as usize..];
            matches!(rest, [b'-'..=b'9', ..]) || self.is_obvious_first_cell(rest)
        };
        starts.iter().take_while(is_obvious).count()
    }

    #[inline(never)]
    fn classify_irregular_line(&self, line: &[u8], record: &Record) -> LineKind {
        let mut cells = record.iter_cell_texts(line);
        let numeric = cells
            .clone()
            .nth(self.probe_column)
            .is_some_and(starts_like_number);
        let first = cells.clone().next().unwrap_or_default();
        let named_rows = self.kinds[0] == CellKind::Text;
        if self.metadata_keys.iter().any(|key| key == first) {
            return LineKind::Metadata;
        }
        if is_comment(line) && (!named_rows || line.starts_with(b"# ")) {
            return LineKind::Ignorable;
        }
        if !numeric
            && !cells
                .clone()
                .any(|cell| CellKind::classify(cell) == CellKind::Number)
        {
            let is_placeholder = |(cell, &kind): (&[u8], _)| {
                kind == CellKind::Number
                    && (CellKind::classify(cell) == CellKind::Missing || is_marker_word(cell))
            };
            return if cells.clone().all(<[u8]>::is_empty) || self.is_header(cells.clone()) {
                LineKind::Ignorable
            } else if cells.by_ref().zip(&self.kinds).any(is_placeholder) {
                LineKind::Row
            } else {
                LineKind::Text
            };
        }
        let word = first.strip_suffix(b":").unwrap_or(first);
        match (is_one_of(word, TOTALS), named_rows) {
            (true, true) => LineKind::PossibleSummary,
            (true, false) => LineKind::Summary,
            (false, false) if is_one_of(word, OTHER_SUMMARIES) => LineKind::Summary,
            _ if !numeric && self.is_header(cells) => LineKind::Ignorable,
            _ => LineKind::Row,
        }
    }

    /// Whether `cells` repeat the header.
    pub fn is_header<'a>(&self, cells: impl Iterator<Item = &'a [u8]>) -> bool {
        let names = self
            .names
            .iter()
            .map(Vec::as_slice)
            .filter(|name| !name.is_empty());
        !self.names.is_empty() && cells.filter(|cell| !cell.is_empty()).eq(names)
    }

    /// Returns the new table layout, if `cells` are a new header for mostly the same fields.
    pub fn with_new_header(&self, cells: Vec<Vec<u8>>) -> Option<Self> {
        let find_index = |cell: &[u8]| {
            (self.names.iter()).position(|name| !name.is_empty() && name.eq_ignore_ascii_case(cell))
        };
        let shared = cells
            .iter()
            .filter(|cell| find_index(cell).is_some())
            .count();
        // Among spaces, a message such as `temp low` can share a word with the header.
        let min_shared = if self.delimiter == Delimiter::Spaces {
            2
        } else {
            1
        };
        if cells.len() < 2
            || shared < min_shared
            || 2 * shared < cells.len().min(self.width)
            || cells.iter().any(|cell| {
                cell.len() > 1 && is_marker_word(cell) && find_index(cell).is_none() && shared == 1
            })
            || cells.iter().any(|cell| is_bare_number(cell))
        {
            return None;
        }
        let kind =
            |cell: &Vec<u8>| find_index(cell).map_or(CellKind::Missing, |index| self.kinds[index]);
        let mut table = Self::new(self.delimiter, cells.iter().map(kind).collect());
        let is_text = |cell: &usize| {
            find_index(&cells[*cell]).is_some_and(|index| self.text_columns.contains(&index))
        };
        table.text_columns = (0..cells.len()).filter(is_text).collect();
        table.leading_time_cell = self.leading_time_cell;
        table.names = cells;
        table.is_section = true;
        Some(table)
    }

    /// The name of the column at `cell`.
    pub fn get_column_name(&self, cell: usize) -> Vec<u8> {
        match self.names.get(cell) {
            Some(name) if !name.is_empty() => name.clone(),
            _ if cell == LEADING_TIMESTAMP_CELL => b"time".to_vec(),
            _ if self.width == 1 => b"value".to_vec(),
            _ => format!("column {}", cell + 1).into_bytes(),
        }
    }

    /// Finds the column of a requested field by name, by number, or else by an implied name.
    pub fn find_column(&self, field: &Field) -> Result<Option<(usize, NameMatch)>> {
        let requested_name = field.get_requested_name();
        for name in field
            .joined_name
            .as_deref()
            .into_iter()
            .chain([requested_name])
        {
            if let Some(found) = self.find_named_column(name)? {
                return Ok(Some(found));
            }
        }
        let by_number = field.get_column_index().filter(|&cell| cell < self.width);
        let implied = match W3C_COLUMNS.iter().find(|(name, _)| *name == requested_name) {
            Some((_, columns)) => self.names.iter().position(|name| is_one_of(name, columns)),
            None => self.leading_time_cell.filter(|_| requested_name == "time"),
        };
        Ok(by_number
            .map(|cell| (cell, NameMatch::Exact))
            .or(implied.map(|cell| (cell, NameMatch::LastWord))))
    }

    fn find_named_column(&self, name: &str) -> Result<Option<(usize, NameMatch)>> {
        let name_match = |cell| NameMatch::compare(name, &self.get_column_name(cell));
        let best = (0..self.width)
            .map(name_match)
            .max()
            .filter(|&best| best >= NameMatch::CaseInsensitive);
        let Some(best) = best else {
            return Ok(None);
        };
        match (0..self.width)
            .filter(|&cell| name_match(cell) == best)
            .collect::<Vec<_>>()[..]
        {
            [first, second, ..] => bail!(
                "{} names both column {} and column {}; give the number of one",
                quote_excerpt(name),
                first + 1,
                second + 1
            ),
            ref only => Ok(only.first().map(|&cell| (cell, best))),
        }
    }

    /// Binds each field to its column. Returns false if the field limit was exceeded.
    pub fn bind_fields(&mut self, fields: &mut Fields) -> Result<bool> {
        self.bindings.clear();
        let mut is_bound = vec![false; self.width];
        let mut lacks_required_field = false;
        for index in 0..fields.requested {
            let column = self.find_column(&fields.all[index])?;
            let (cell, field) = (column.map(|(cell, _)| cell), &mut fields.all[index]);
            match field.role {
                Role::Label => self.bindings.labels.push(cell),
                Role::Date => self.bindings.date = cell,
                Role::Time => self.bindings.time = cell,
                _ => self
                    .bindings
                    .values
                    .extend(cell.map(|cell| Binding { field: index, cell })),
            }
            // Tools such as `iostat` print several tables with spaces.
            let may_follow = field.role == Role::Value
                && self.delimiter == Delimiter::Spaces
                && !self.names.is_empty();
            if let Some((cell, name_match)) = column {
                fields.record_match(index, &self.get_column_name(cell), name_match);
                is_bound[if cell == LEADING_TIMESTAMP_CELL {
                    0
                } else {
                    cell
                }] = true;
            } else if !(field.is_optional || self.is_section || may_follow) {
                field.name_match = NameMatch::None;
                lacks_required_field = true;
            }
        }
        self.bindings
            .date
            .take_if(|date| Some(*date) == self.bindings.time);
        if lacks_required_field {
            fields.clear_available_names();
            self.record_column_names(fields);
            fields.ensure_found()?;
        } else if fields.iter_missing_fields().next().is_some() {
            self.record_column_names(fields);
        }
        self.text_columns
            .iter()
            .for_each(|&cell| is_bound[cell] = true);
        // A first column without a name numbers the rows.
        is_bound[0] |= self.names.first().is_some_and(Vec::is_empty);
        Ok(!fields.discovers_fields
            || (0..self.width).all(|cell| is_bound[cell] || self.discover_column(cell, fields)))
    }

    fn discover_column(&mut self, cell: usize, fields: &mut Fields) -> bool {
        let mut name = self.get_column_name(cell);
        if self.names.iter().take(cell).any(|earlier| *earlier == name) {
            name.extend(format!(" (column {})", cell + 1).bytes());
        }
        let Some(field) = fields.discover_field(&name) else {
            return false;
        };
        if self.kinds[cell] == CellKind::Number {
            fields.all[field].role = Role::Value;
        }
        self.bindings.values.push(Binding { field, cell });
        true
    }

    /// Records the column names, for the error message about a missing field.
    pub fn record_column_names(&self, fields: &mut Fields) {
        let unnamed = |cell: usize| self.names.get(cell).is_some_and(Vec::is_empty);
        (0..self.width)
            .filter(|&cell| !unnamed(cell))
            .for_each(|cell| fields.record_available_name(&self.get_column_name(cell)));
    }
}

/// Returns the column names of a W3C or Zeek log's `#Fields:` line.
pub fn strip_fields_directive(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(b"#Fields:")
        .or_else(|| line.strip_prefix(b"#fields\t"))
}

/// Whether `line` starts with `#`, and not as a spreadsheet's `#N/A` or `#DIV/0!` does.
pub fn is_comment(line: &[u8]) -> bool {
    let errors = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"];
    line.starts_with(b"#")
        && !errors
            .iter()
            .any(|error| line.starts_with(error.as_bytes()))
}

#[inline(always)]
fn starts_like_number(cell: &[u8]) -> bool {
    matches!(cell, [b'-'..=b'9', ..] | [b' ', b'-'..=b'9', ..])
}

/// Whether a first cell could begin a comment or a summary, by its first two bytes.
#[inline(always)]
fn may_be_comment_or_summary(cell: &[u8]) -> bool {
    match *cell {
        [b'#' | b' ', ..] => true,
        [first, second, ..] => matches!(
            &[first | 0x20, second | 0x20],
            b"av" | b"co" | b"gr" | b"ma" | b"me" | b"mi" | b"su" | b"to"
        ),
        _ => false,
    }
}
