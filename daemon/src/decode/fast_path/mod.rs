//! The fast path: columnar decoding of blocks of regular lines.
//!
//! A block is decoded in stages, each a short loop that pipelines well: locate the cells, convert
//! the numbers with SIMD, and look up the labels. It stops before the first irregular line, and
//! produces the same rows as the general parser.

mod table_cells;
mod template;

use super::batch_builder::{BatchBuilder, Bindings};
use super::binder::Binder;
use super::fields::{Fields, Role};
use super::format::{LEADING_TIMESTAMP_CELL, Pair, Record, Table};
use super::scan::{CellRanges, Line, Lines, MAX_BLOCK_ROWS};
use super::value::number_format::UnitIndex;
use super::value::plain::NumberBlock;
use table_cells::TableCells;

pub use template::TemplateCache;

/// Minimum number of rows for which the setup cost pays off.
const MIN_BLOCK_ROWS: usize = 8;
/// Number of lines decoded by the general parser after a block that was too short.
const BACKOFF_LINES: usize = 64;

/// Reusable buffers of the fast path.
#[derive(Default)]
pub struct ColumnarDecoder {
    block: CellBlock,
    table_cells: Option<Box<TableCells>>,
    record: Record,
    backoff_lines: usize,
}

/// The requested cells of consecutive lines.
#[derive(Default)]
struct CellBlock {
    columns: Vec<NumberColumn>,
    /// The labels, then the date and the time if rows have them.
    text_columns: Vec<TextColumn>,
    label_count: usize,
    /// Cells of candidate fields, which are decoded once they contain a number.
    candidate_cells: Vec<usize>,
}

struct NumberColumn {
    field: usize,
    cell: usize,
    mark: u8,
    pending: Box<NumberBlock>,
    units: [UnitIndex; MAX_BLOCK_ROWS],
}

struct TextColumn {
    cell: Option<usize>,
    ranges: Box<CellRanges>,
}

impl ColumnarDecoder {
    /// Advances the backoff, and returns whether to try the fast path before the next line.
    #[inline(always)]
    pub fn poll_backoff(&mut self) -> bool {
        self.backoff_lines = self.backoff_lines.saturating_sub(1);
        self.backoff_lines == 0
    }

    /// Decodes rows of `table` until one is irregular.
    #[inline(never)]
    pub fn decode_table_rows(
        &mut self,
        lines: &mut Lines,
        table: &Table,
        fields: &mut Fields,
        rows: &mut BatchBuilder,
    ) {
        let cells = self.table_cells.get_or_insert_default();
        let gather = |lines: Lines, block_rows, block: &mut CellBlock| {
            let count = cells.split_rows(&lines, block_rows, table);
            block.gather_table_cells(lines.text(), cells, count, table)
        };
        let ready = self.block.prepare_columns(&table.bindings, fields);
        self.backoff_lines = if ready {
            self.block.decode_blocks(lines, fields, rows, gather)
        } else {
            BACKOFF_LINES
        };
    }

    /// Decodes lines while they match the current template and have plain values.
    #[inline(never)]
    pub fn decode_template_lines(
        &mut self,
        lines: &mut Lines,
        templates: &mut TemplateCache,
        fields: &mut Fields,
        rows: &mut BatchBuilder,
    ) {
        let Some(bindings) = templates.get_current_bindings() else {
            return;
        };
        let ready = self.block.prepare_columns(bindings, fields);
        let gather = |lines: Lines, block_rows, block: &mut CellBlock| {
            templates.match_block(&lines, block_rows, |cell, ranges, count| {
                block.store_cells(lines.text(), cell, ranges, count)
            })
        };
        self.backoff_lines = if ready {
            self.block.decode_blocks(lines, fields, rows, gather)
        } else {
            BACKOFF_LINES
        };
    }

    /// Decodes lines while `parse` gives them the keys of the last line that `binder` has bound.
    #[inline(never)]
    pub fn decode_fixed_key_lines(
        &mut self,
        lines: &mut Lines,
        binder: &Binder,
        mut parse: impl FnMut(Line, &mut Record) -> bool,
        fields: &mut Fields,
        rows: &mut BatchBuilder,
    ) {
        self.backoff_lines = BACKOFF_LINES;
        let (text, record) = (lines.text(), &mut self.record);
        let Some(pair_count) = binder.get_fixed_pair_count(fields) else {
            return;
        };
        let gather = |lines: Lines, block_rows, block: &mut CellBlock| {
            let mut count = 0;
            for line in lines.take(block_rows) {
                // The general parser removes a comment, NUL bytes and a byte-order mark.
                let is_regular = !matches!(line.bytes, [b'#' | 0 | 0xef, ..])
                    && parse(line, record)
                    && record.has_fixed_keys
                    && record.pairs.len() == pair_count
                    && block.gather_pairs(count, text, line, &record.pairs);
                if !is_regular {
                    break;
                }
                count += 1;
            }
            count
        };
        if self.block.prepare_columns(binder.bindings(), fields) {
            self.backoff_lines = self.block.decode_blocks(lines, fields, rows, gather);
        }
    }
}

impl CellBlock {
    /// Prepares the columns for `bindings`. Returns whether the fast path supports their values.
    fn prepare_columns(&mut self, bindings: &Bindings, fields: &Fields) -> bool {
        let field = |index: usize| &fields.all[index];
        let values = bindings
            .values
            .iter()
            .filter(|binding| field(binding.field).role == Role::Value);
        let marks = values
            .clone()
            .map(|binding| field(binding.field).number_format.plain_mark);
        let lacks_time_cell = fields.has_time()
            && bindings
                .time
                .is_none_or(|cell| cell == LEADING_TIMESTAMP_CELL);
        if lacks_time_cell || marks.clone().any(|mark| mark.is_none()) {
            return false;
        }
        let mut buffers: Vec<_> = self
            .columns
            .drain(..)
            .map(|column| column.pending)
            .collect();
        self.columns.extend(
            values
                .zip(marks.flatten())
                .map(|(binding, mark)| NumberColumn {
                    field: binding.field,
                    cell: binding.cell,
                    mark,
                    pending: buffers.pop().unwrap_or_default(),
                    units: [0; MAX_BLOCK_ROWS],
                }),
        );
        let time_cells = [bindings.date, bindings.time]
            .into_iter()
            .filter(|cell| cell.is_some() && fields.has_time());
        let mut buffers: Vec<_> = self
            .text_columns
            .drain(..)
            .map(|column| column.ranges)
            .collect();
        self.text_columns.extend(
            bindings
                .labels
                .iter()
                .copied()
                .chain(time_cells)
                .map(|cell| {
                    // An absent label keeps empty ranges.
                    let ranges = cell.and_then(|_| buffers.pop()).unwrap_or_default();
                    TextColumn { cell, ranges }
                }),
        );
        self.label_count = bindings.labels.len();
        let candidates = bindings
            .values
            .iter()
            .filter(|binding| matches!(field(binding.field).role, Role::Candidate(_)));
        self.candidate_cells = candidates.map(|binding| binding.cell).collect();
        !self.columns.is_empty()
    }

    /// Decodes blocks until one is incomplete. Returns the backoff in lines.
    fn decode_blocks(
        &mut self,
        lines: &mut Lines,
        fields: &mut Fields,
        rows: &mut BatchBuilder,
        mut gather: impl FnMut(Lines, usize, &mut Self) -> usize,
    ) -> usize {
        let text = lines.text();
        // The block size starts small and doubles, which limits wasted work.
        let mut block_rows = MIN_BLOCK_ROWS;
        loop {
            let gathered = gather(lines.clone(), block_rows, self);
            let valid_count = self.columns.iter_mut().fold(gathered, |count, column| {
                let (format, units) = (&fields.all[column.field].number_format, &mut column.units);
                units[..count].fill(0);
                let values = column
                    .pending
                    .convert_cells(text, count, column.mark, |row, cell| {
                        let value;
                        (value, units[row]) = format.parse_with_known_unit(cell)?;
                        Some(value)
                    });
                rows.missing()
                    .find_first_marker(values)
                    .unwrap_or(values.len())
            });
            let valid_count = self.decode_times(text, valid_count, fields, rows);
            rows.add_columns(
                valid_count,
                self.columns
                    .iter()
                    .map(|column| (column.field, column.pending.values(), &column.units[..])),
            );
            match &self.text_columns[..self.label_count] {
                [] => {}
                [label] => rows.labels.push_rows(text, &label.ranges, valid_count),
                labels => (0..valid_count).for_each(|row| {
                    rows.labels.push_row(
                        labels
                            .iter()
                            .map(|label| &text[label.ranges.get_range(row)]),
                    )
                }),
            }
            lines.advance(valid_count);
            if valid_count < block_rows {
                return if block_rows == MIN_BLOCK_ROWS {
                    BACKOFF_LINES
                } else {
                    0
                };
            }
            block_rows = MAX_BLOCK_ROWS.min(2 * block_rows);
        }
    }

    /// Adds the times of the first `count` rows, up to an invalid one. Returns the number of valid rows.
    fn decode_times(
        &self,
        text: &[u8],
        count: usize,
        fields: &mut Fields,
        rows: &mut BatchBuilder,
    ) -> usize {
        let (parser, start_length) = (&mut fields.timestamp_parser, rows.times.len());
        match &self.text_columns[self.label_count..] {
            [time] => {
                rows.times.resize(start_length + count, 0.0);
                let times = &mut rows.times[start_length..];
                let count = (rows.timestamp_cache).parse_column(parser, text, &time.ranges, times);
                rows.times.truncate(start_length + count);
            }
            [date, time] => {
                for row in 0..count {
                    let [date, time] = [date, time].map(|cell| &text[cell.ranges.get_range(row)]);
                    match rows.parse_date_and_time(parser, date, time) {
                        Ok(time) => rows.times.push(time),
                        Err(_) => break,
                    }
                }
            }
            _ => return count,
        }
        rows.times.len() - start_length
    }

    /// Records the cells of the rows before the first irregular one. Returns the row count.
    fn gather_table_cells(
        &mut self,
        text: &[u8],
        cells: &TableCells,
        mut count: usize,
        table: &Table,
    ) -> usize {
        // A first cell that reads as a number or a time rules out a comment, a summary and metadata.
        if !self.columns.iter().any(|column| column.cell == 0) && table.bindings.time != Some(0) {
            count = table.count_obvious_first_cells(text, &cells.rows.starts[..count]);
        }
        for &cell in &self.candidate_cells {
            let mut ranges = CellRanges::default();
            cells.locate_column(cell, count, &mut ranges);
            count = count_text_cells(text, &ranges, count);
        }
        for column in &mut self.columns {
            cells.locate_column(column.cell, count, &mut column.pending.cells);
        }
        for column in &mut self.text_columns {
            if let Some(cell) = column.cell {
                cells.locate_column(cell, count, &mut column.ranges);
            }
        }
        count
    }

    /// Records `ranges` in the columns of `cell`. Returns the number of rows before one that the general parser needs.
    #[inline(never)]
    fn store_cells(
        &mut self,
        text: &[u8],
        cell: usize,
        ranges: &CellRanges,
        count: usize,
    ) -> usize {
        for column in self.columns.iter_mut().filter(|column| column.cell == cell) {
            column.pending.cells.clone_from(ranges);
        }
        for column in (self.text_columns.iter_mut()).filter(|column| column.cell == Some(cell)) {
            CellRanges::clone_from(&mut column.ranges, ranges);
        }
        if self.candidate_cells.contains(&cell) {
            count_text_cells(text, ranges, count)
        } else {
            count
        }
    }

    /// Records the values of `line` as `row`. Returns false if one is derived text, or a candidate may be numeric.
    #[inline(always)]
    fn gather_pairs(&mut self, row: usize, text: &[u8], line: Line, pairs: &[Pair]) -> bool {
        let (start, mut max_end) = (line.get_offset_in(text), 0);
        let mut set_range = |ranges: &mut CellRanges, cell: usize| {
            let range = pairs[cell].value.range();
            max_end = max_end.max(range.end);
            ranges.set_range(row, start, range);
        };
        for column in &mut self.columns {
            set_range(&mut column.pending.cells, column.cell);
        }
        for column in &mut self.text_columns {
            if let Some(cell) = column.cell {
                set_range(&mut column.ranges, cell);
            }
        }
        let is_text = |&cell: &usize| {
            (line.bytes.get(pairs[cell].value.range())).is_some_and(is_text_or_empty)
        };
        max_end <= line.bytes.len() && self.candidate_cells.iter().all(is_text)
    }
}

/// Counts the first `count` cells, up to one that may be numeric.
fn count_text_cells(text: &[u8], ranges: &CellRanges, count: usize) -> usize {
    (0..count)
        .take_while(|&row| is_text_or_empty(&text[ranges.get_range(row)]))
        .count()
}

#[inline(always)]
fn is_text_or_empty(cell: &[u8]) -> bool {
    cell.first().is_none_or(u8::is_ascii_alphabetic)
}
