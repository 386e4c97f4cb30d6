//! Follows an input from one table to the next, as in the output of `iostat` or in concatenated files.

use std::mem;

use super::decoding::ChunkDecoder;
use super::detect;
use super::format::{Delimiter, Layout, LineKind, Table, strip_fields_directive};
use super::scan::Line;
use super::value::number::{CellKind, is_marker_word};
use super::value::reason;
use crate::types::format_excerpt;

/// Maximum number of lines for a header and its units.
const MAX_HEADER_LINES: usize = 4;

/// The lines since a table's last row, which may begin another table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct SectionBreak {
    has_blank_line: bool,
    /// Whether the table's header has been repeated, so that a line of words holds its units.
    follows_header: bool,
    header_lines: Vec<Vec<u8>>,
}

/// An input's progress from one table to the next.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SectionState {
    section_break: SectionBreak,
    /// The table before a header that may be line noise. It resumes unless two rows follow the header.
    previous_table: Option<Box<Table>>,
    has_row_in_section: bool,
    /// Whether the user has been told that an ambiguous line was read as a header.
    has_warned: bool,
}

impl SectionState {
    /// Whether the next row simply continues the current table.
    #[inline(always)]
    pub fn is_steady(&self) -> bool {
        !self.section_break.follows_header
            && !self.section_break.has_blank_line
            && self.section_break.header_lines.is_empty()
            && self.previous_table.is_none()
    }
}

impl ChunkDecoder<'_> {
    /// Handles a line of a table with a header that ends it or begins another. Returns whether the
    /// line was consumed. Its cells are in `self.record`.
    pub fn decode_section_line(&mut self, line: &[u8], kind: Option<LineKind>) -> bool {
        let Some(Layout::Table(table)) = self.state.phase.get_layout() else {
            return false;
        };
        if table.names.len() < 2 {
            return false;
        }
        let (cells, section_break) = (
            || self.record.iter_cell_texts(line),
            &mut self.state.sections.section_break,
        );
        let (is_blank, is_directive) = (
            cells().all(<[u8]>::is_empty),
            strip_fields_directive(line).is_some(),
        );
        if is_blank || is_directive || table.is_header(cells()) {
            self.reject_header_lines();
            self.state.sections.section_break = SectionBreak {
                has_blank_line: is_blank || is_directive,
                follows_header: !is_blank && !is_directive,
                header_lines: Vec::from_iter(is_directive.then(|| line.to_vec())),
            };
            return true;
        }
        if matches!(kind, Some(LineKind::Ignorable | LineKind::Metadata))
            || line.starts_with(b"#") && kind.is_none()
        {
            return false;
        }
        if cells().any(|cell| CellKind::classify(cell) == CellKind::Number) {
            let first = cells().next().unwrap_or_default();
            let has_key = table.kinds[0] != CellKind::Text
                && CellKind::classify(first) == CellKind::Text
                && !is_marker_word(first);
            let fits_row = |previous: &mut Box<Table>| {
                kind.is_none() && previous.matches_width(line, &self.record)
            };
            if !section_break.header_lines.is_empty() {
                self.begin_next_table(line);
            } else if let Some(previous) = self.state.sections.previous_table.take_if(fits_row) {
                self.switch_table(*previous);
                self.state.sections.previous_table = None;
                self.decode_line(Line::new(line), false);
            } else if section_break.has_blank_line && has_key && kind == Some(LineKind::Row) {
                self.rows.stats.skip_line(reason::METADATA, line);
            } else {
                section_break.has_blank_line &= kind.is_none();
                section_break.follows_header &= kind.is_none();
                self.state.sections.previous_table.take_if(|_| {
                    kind == Some(LineKind::Row)
                        && mem::replace(&mut self.state.sections.has_row_in_section, true)
                });
                return false;
            }
            return true;
        }
        if let Some(table) = table.with_new_header(cells().map(<[u8]>::to_vec).collect()) {
            self.switch_table(table);
            self.state.sections.section_break.follows_header = true;
            return true;
        }
        // A row of words also occurs in a table with text columns, and a sentence among spaces.
        let has_words = table.kinds.iter().zip(cells()).any(|(&kind, cell)| {
            kind == CellKind::Text || CellKind::classify(cell) != CellKind::Text && !cell.is_empty()
        });
        let needs_blank_line =
            table.delimiter == Delimiter::Spaces || (kind.is_some() && has_words);
        let may_be_units = section_break.follows_header || self.state.phase.count_used_lines() == 0;
        let is_header = (section_break.has_blank_line || !(needs_blank_line || may_be_units))
            && section_break.header_lines.len() < MAX_HEADER_LINES
            && detect::may_start_table(line, table.delimiter, &mut self.splitter);
        if is_header {
            section_break.header_lines.push(line.to_vec());
        } else {
            section_break.has_blank_line &= kind != Some(LineKind::Row);
        }
        is_header
    }

    /// Decodes `row` under the pending header if it fits, and otherwise under the current one.
    fn begin_next_table(&mut self, row: &[u8]) {
        let Some(Layout::Table(current)) = self.state.phase.get_layout() else {
            return;
        };
        let SectionBreak {
            has_blank_line,
            header_lines,
            ..
        } = &self.state.sections.section_break;
        let lines = [&header_lines[..], &[row.to_vec()]].concat();
        match detect::detect_next_table(
            &lines,
            current.delimiter,
            &self.state.fields,
            &mut self.splitter,
        ) {
            Some(table) => {
                if !has_blank_line
                    && table.width == current.width
                    && !mem::replace(&mut self.state.sections.has_warned, true)
                {
                    self.rows.notices.push(format!(
                        "\"{}\" is read as the header of another table",
                        format_excerpt(&lines[0])
                    ));
                }
                self.state.sections.section_break.header_lines.clear();
                self.switch_table(table);
            }
            None => self.reject_header_lines(),
        }
        self.decode_line(Line::new(row), false);
    }

    fn switch_table(&mut self, table: Table) {
        self.state.sections.previous_table = match self.state.phase.get_layout() {
            Some(Layout::Table(current))
                if !self.state.sections.section_break.has_blank_line
                    && current.width != table.width =>
            {
                Some(Box::new(current.clone()))
            }
            _ => None,
        };
        self.state.sections.has_row_in_section = false;
        for line in mem::take(&mut self.state.sections.section_break).header_lines {
            self.rows.stats.skip_line(reason::NOT_A_NUMBER, &line);
        }
        self.set_layout(Layout::Table(table), self.state.phase.count_used_lines());
    }

    /// Treats the pending lines as ordinary mismatches.
    pub fn reject_header_lines(&mut self) {
        for line in mem::take(&mut self.state.sections.section_break).header_lines {
            self.handle_mismatch(&line, reason::NOT_A_NUMBER);
        }
    }
}
