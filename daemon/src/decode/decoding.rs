//! The `Decoding` phase: decodes lines in a known layout, and passes the others to `sampling`.

use std::mem;

use anyhow::anyhow;

use super::batch_builder::BatchBuilder;
use super::binder::Binder;
use super::fast_path::{ColumnarDecoder, TemplateCache};
use super::fields::Fields;
use super::format::timestamp::find_leading_timestamp;
use super::format::{
    Delimiter, FragmentOutcome, IndentedJson, JoinOutcome, KeyedFormat, LEADING_TIMESTAMP_CELL,
    Layout, LineKind, Pattern, Record, Splitter, Table, is_comment,
};
use super::sampling::LAYOUT_CONFIRMATION_LINES;
use super::scan::{self, Line, Lines};
use super::value::number::CellKind;
use super::value::reason;
use super::{Decoder, DecoderState, Phase};
use crate::types::{LINE_TOO_LONG, MAX_LINE_BYTES};

/// Lines are indexed in pages of about this many bytes, which fit the L1 cache.
const PAGE_BYTES: usize = 32 << 10;
/// Maximum number of lines in one quoted cell.
const MAX_QUOTED_CELL_LINES: usize = 32;

/// Decodes one chunk.
pub struct ChunkDecoder<'a> {
    pub decoder: &'a Decoder,
    pub state: DecoderState,
    pub rows: BatchBuilder<'a>,
    pub splitter: Splitter,
    /// Nesting depth of replays of buffered lines.
    pub replay_depth: usize,
    pub record: Record,
    binder: Binder,
    templates: TemplateCache,
    fast_path: ColumnarDecoder,
    pub pattern: Option<Pattern>,
}

impl<'a> ChunkDecoder<'a> {
    pub fn new(decoder: &'a Decoder, state: DecoderState) -> Self {
        let mut chunk_decoder = Self {
            decoder,
            state,
            rows: BatchBuilder::new(decoder),
            splitter: Splitter::default(),
            replay_depth: 0,
            record: Record::default(),
            binder: Binder::default(),
            templates: TemplateCache::default(),
            fast_path: ColumnarDecoder::default(),
            pattern: decoder.pattern.clone(),
        };
        chunk_decoder.update_parse_context();
        chunk_decoder
    }

    /// Reads `text`, which ends with a line terminator.
    pub fn decode_text(&mut self, mut text: &mut [u8], mut starts_truncated: bool) {
        let mut index = Vec::new();
        while !text.is_empty() {
            let remainder = text
                .get(PAGE_BYTES..)
                .and_then(|remainder| memchr::memchr(b'\n', remainder));
            let length = remainder.map_or(text.len(), |end| PAGE_BYTES + end + 1);
            let page;
            (page, text) = text.split_at_mut(length);
            let mut lines = Lines::new(page, &mut index);
            if mem::take(&mut starts_truncated)
                && let Some(line) = lines.next()
            {
                self.decode_truncated_line(line.bytes);
            }
            self.decode_page(lines);
        }
    }

    fn decode_page(&mut self, mut lines: Lines) {
        let has_escapes = lines.has_escapes();
        let mut stripped = Vec::new();
        while self.rows.error.is_none() {
            if self.fast_path.poll_backoff()
                && !has_escapes
                && self.state.is_steady_state()
                && self.state.partial_lines.is_empty()
            {
                self.decode_fast_path(&mut lines);
            }
            let Some(mut line) = lines.next() else {
                return;
            };
            self.rows.stats.lines += 1;
            if has_escapes {
                line = scan::strip_escapes(line.bytes, &mut stripped);
            }
            if matches!(line.bytes, [0 | 0xef, ..]) {
                line = Line::new(strip_bom_and_nuls(line.bytes));
            }
            if self.state.partial_lines.may_consume(line.bytes) {
                let outcome = self.state.partial_lines.push_line(line.bytes);
                if !matches!(outcome, FragmentOutcome::Unsplit) {
                    self.process_joined_line(outcome);
                    continue;
                }
            }
            self.process_line(line);
        }
    }

    /// Decodes or skips the line that a container runtime had split, once it is complete.
    #[inline(never)]
    pub fn process_joined_line(&mut self, outcome: FragmentOutcome) {
        match outcome {
            FragmentOutcome::Complete(line) => self.process_line(Line::new(&line)),
            FragmentOutcome::TooLong(start) => self.rows.stats.skip_line(LINE_TOO_LONG, &start),
            FragmentOutcome::Unsplit | FragmentOutcome::Incomplete => {}
        }
    }

    /// Decodes lines on the fast path until one needs the general parser.
    #[inline(always)]
    fn decode_fast_path(&mut self, lines: &mut Lines) {
        let DecoderState { phase, fields, .. } = &mut self.state;
        let (binder, rows) = (&self.binder, &mut self.rows);
        match (phase.get_layout(), &mut self.pattern) {
            (Some(Layout::Table(table)), _) => {
                self.fast_path.decode_table_rows(lines, table, fields, rows)
            }
            (Some(Layout::Keyed(KeyedFormat::Access)), _) => {
                let parse = |line: Line, record: &mut _| KeyedFormat::Access.parse(line, record);
                (self.fast_path).decode_fixed_key_lines(lines, binder, parse, fields, rows)
            }
            (Some(Layout::Keyed(_)), _) => {
                (self.fast_path).decode_template_lines(lines, &mut self.templates, fields, rows)
            }
            (Some(Layout::Pattern), Some(pattern)) => {
                let parse = |line: Line, record: &mut _| pattern.parse(line.bytes, record);
                (self.fast_path).decode_fixed_key_lines(lines, binder, parse, fields, rows)
            }
            _ => {}
        }
    }

    /// Skips a possibly truncated first line, unless it can only be a header.
    fn decode_truncated_line(&mut self, line: &[u8]) {
        self.rows.stats.lines += 1;
        let mut words = line
            .split(|byte| b",;\t ".contains(byte))
            .filter(|word| !word.is_empty());
        if line.is_ascii()
            && !line.iter().any(|byte| b":=".contains(byte))
            && words.all(|word| CellKind::classify(word) == CellKind::Text)
        {
            self.process_line(Line::new(line));
        } else {
            self.rows.stats.skip_line(reason::TRUNCATED_LINE, line);
        }
    }

    /// Processes one physical line, which may continue a quoted cell or a JSON object.
    #[inline(always)]
    fn process_line(&mut self, line: Line) {
        if !self.state.indented_json.is_empty() {
            self.continue_indented_json(line.bytes);
        } else if self.state.open_quote_lines.is_empty() {
            self.decode_line(line, true);
        } else {
            self.continue_quoted_cell(line.bytes);
        }
    }

    /// Decodes a line. If it has an unterminated quote and `may_continue` is set, it is buffered.
    #[inline(always)]
    pub fn decode_line(&mut self, line: Line, may_continue: bool) {
        let Self {
            state,
            rows,
            record,
            ..
        } = self;
        let parsed = match (state.phase.get_layout(), &mut self.pattern) {
            (Some(Layout::Table(table)), _) => {
                let closed = self.splitter.split_line(line, table.delimiter, record);
                let kind = (closed && table.matches_width(line.bytes, record))
                    .then(|| table.classify_line(line.bytes, record));
                if kind == Some(LineKind::Row) && state.is_steady_state() {
                    let used = add_row(table, line.bytes, record, &mut state.fields, rows);
                    return rows.end_line(used, line.bytes);
                }
                return self.decode_irregular_table_line(line.bytes, kind, !closed && may_continue);
            }
            (Some(Layout::Keyed(format)), _) => {
                if state.is_steady_state()
                    && let Some((bindings, values)) = self.templates.match_any(line)
                {
                    let text = |index: usize| &line.bytes[values[index].range()];
                    let used = !bindings.values.is_empty()
                        && rows.add_row(&mut state.fields, bindings, text);
                    return rows.end_line(used, line.bytes);
                }
                format.parse(line, record) && line.bytes[0] != b'#'
            }
            (Some(Layout::Pattern), Some(pattern)) => pattern.parse(line.bytes, record),
            _ => return self.sample_line(line.bytes, may_continue),
        };
        if !parsed {
            if may_continue && self.starts_indented_json(line.bytes) {
                return self.continue_indented_json(line.bytes);
            }
            let skip_reason = if self.pattern.is_some() {
                reason::NO_MATCH
            } else {
                reason::FORMAT_MISMATCH
            };
            return self.handle_mismatch(line.bytes, skip_reason);
        }
        let is_steady = self.state.is_steady_state();
        if !is_steady {
            self.skip_buffered_lines(0);
        }
        let DecoderState { phase, fields, .. } = &mut self.state;
        let revision = fields.get_revision();
        let used = self
            .binder
            .add_rows(line.bytes, &self.record, fields, &mut self.rows);
        if fields.get_revision() != revision {
            self.templates.clear();
        } else if let (true, Some(Layout::Keyed(format))) =
            (is_steady && fields.has_capacity(), phase.get_layout())
        {
            self.templates.insert_template(
                *format,
                line,
                &self.record,
                self.binder.bindings(),
                fields.discovers_fields,
            );
        }
        if !is_steady && used {
            self.count_used_line();
        }
    }

    #[inline(never)]
    fn sample_line(&mut self, line: &[u8], may_continue: bool) {
        if may_continue && self.starts_indented_json(line) {
            self.continue_indented_json(line);
        } else if may_continue && self.has_unterminated_quote(line) {
            self.state.open_quote_lines.push(line.to_vec());
        } else {
            self.buffer_line(line, reason::PREAMBLE);
        }
    }

    #[inline(never)]
    fn decode_irregular_table_line(
        &mut self,
        line: &[u8],
        kind: Option<LineKind>,
        has_open_quote: bool,
    ) {
        if !has_open_quote && self.decode_section_line(line, kind) {
            return;
        }
        let Some(Layout::Table(table)) = self.state.phase.get_layout() else {
            return;
        };
        let cells = || self.record.iter_cell_texts(line);
        match kind {
            _ if has_open_quote => self.state.open_quote_lines.push(line.to_vec()),
            Some(LineKind::Ignorable) => {}
            Some(LineKind::Metadata) => self.rows.stats.skip_line(reason::METADATA, line),
            Some(LineKind::Summary) => self.rows.stats.skip_line(reason::SUMMARY, line),
            Some(LineKind::PossibleSummary)
                if !self.state.totals_are_rows && self.state.pending_total_row.is_none() =>
            {
                self.state.pending_total_row = Some(line.to_vec());
            }
            Some(LineKind::Row) if self.may_be_two_columns(table, line) => {
                self.handle_mismatch(line, reason::AMBIGUOUS)
            }
            Some(LineKind::Row | LineKind::PossibleSummary) => self.decode_unconfirmed_row(line),
            None if cells().all(<[u8]>::is_empty) || table.is_header(cells()) => {}
            Some(LineKind::Text) => self.handle_mismatch(line, reason::NOT_A_NUMBER),
            None => self.handle_mismatch(line, reason::WRONG_WIDTH),
        }
    }

    /// Decodes a row before the layout is confirmed, or after buffered lines.
    fn decode_unconfirmed_row(&mut self, line: &[u8]) {
        self.skip_buffered_lines(0);
        if let Some(total) = self.state.pending_total_row.take() {
            self.state.totals_are_rows = true;
            self.decode_line(Line::new(&total), false);
            return self.decode_line(Line::new(line), false);
        }
        let Some(Layout::Table(table)) = self.state.phase.get_layout() else {
            return;
        };
        let used = add_row(
            table,
            line,
            &self.record,
            &mut self.state.fields,
            &mut self.rows,
        );
        self.rows.end_line(used, line);
        if used {
            self.count_used_line();
        }
    }

    fn count_used_line(&mut self) {
        if let Phase::Decoding {
            used_line_count, ..
        } = &mut self.state.phase
        {
            *used_line_count = LAYOUT_CONFIRMATION_LINES.min(*used_line_count + 1);
        }
        self.update_parse_context();
    }

    fn update_parse_context(&mut self) {
        let (phase, context) = (&self.state.phase, &mut self.rows.context);
        context.is_confirmed_live_input = !self.state.is_finite && phase.is_confirmed();
        context.has_semicolon_delimiter = matches!(phase.get_layout(), Some(Layout::Table(table)) if table.delimiter == Delimiter::Byte(b';'));
    }

    /// Switches to `layout` for the following lines.
    pub fn set_layout(&mut self, mut layout: Layout, used_line_count: usize) {
        self.skip_pending_total_row();
        self.templates.clear();
        self.state.fields.timestamp_parser.is_nmea = layout == Layout::Keyed(KeyedFormat::Nmea);
        if let Layout::Table(table) = &mut layout {
            match table.bind_fields(&mut self.state.fields) {
                Ok(true) => {}
                Ok(false) => self.rows.set_error(anyhow!(
                    "the table has {}; select some with -f",
                    reason::TOO_MANY_FIELDS
                )),
                Err(error) => self.rows.set_error(error),
            }
        }
        let has_header = matches!(&layout, Layout::Table(table) if !table.names.is_empty());
        for field in &mut self.state.fields.all {
            field.number_format.has_accounting_negatives = has_header;
        }
        self.state.phase = match self.rows.error {
            None => Phase::Decoding {
                layout,
                used_line_count,
            },
            Some(_) => Phase::Sampling,
        };
        self.update_parse_context();
    }

    /// Counts a trailing totals row as skipped.
    pub fn skip_pending_total_row(&mut self) {
        if let Some(total) = self.state.pending_total_row.take() {
            self.rows.stats.skip_line(reason::SUMMARY, &total);
        }
    }

    fn starts_indented_json(&self, line: &[u8]) -> bool {
        self.pattern.is_none() && IndentedJson::is_opening_line(line)
    }

    #[inline(never)]
    fn continue_indented_json(&mut self, line: &[u8]) {
        match self.state.indented_json.push_line(line) {
            JoinOutcome::Incomplete => {}
            JoinOutcome::Complete(objects) => self.decode_line(Line::new(&objects), false),
            JoinOutcome::Invalid(text) => {
                self.rows.stats.skip_line(reason::INCOMPLETE_JSON, &text);
                self.process_line(Line::new(line));
            }
        }
    }

    /// Whether a line of an unknown layout has an unterminated quoted cell.
    fn has_unterminated_quote(&mut self, line: &[u8]) -> bool {
        let mut open = |byte| {
            !self
                .splitter
                .split_line(Line::new(line), Delimiter::Byte(byte), &mut self.record)
        };
        count_quotes(line) % 2 == 1
            && !line.starts_with(b"{")
            && self.pattern.is_none()
            && b",;\t".iter().any(|&byte| open(byte))
    }

    /// Joins lines until the quote closes. A line that is a complete row indicates a stray quote.
    #[inline(never)]
    fn continue_quoted_cell(&mut self, line: &[u8]) {
        let closes = count_quotes(line) % 2 == 1;
        let is_complete_row = !closes
            && match self.state.phase.get_layout() {
                Some(Layout::Table(table)) => {
                    self.splitter
                        .split_line(Line::new(line), table.delimiter, &mut self.record)
                        && table.matches_width(line, &self.record)
                }
                _ => !line.contains(&b'"') && line.iter().any(u8::is_ascii_digit),
            };
        let unclosed = &mut self.state.open_quote_lines;
        unclosed.push(line.to_vec());
        let too_long = unclosed.len() > MAX_QUOTED_CELL_LINES
            || unclosed.iter().map(Vec::len).sum::<usize>() > MAX_LINE_BYTES;
        if is_complete_row || too_long {
            self.flush_open_quote_lines();
        } else if closes {
            let joined = unclosed.join(&b' ');
            let fits = match self.state.phase.get_layout() {
                Some(Layout::Table(table)) => {
                    self.splitter
                        .split_line(Line::new(&joined), table.delimiter, &mut self.record)
                        && table.matches_width(&joined, &self.record)
                }
                _ => true,
            };
            if fits {
                self.state.open_quote_lines.clear();
                self.decode_line(Line::new(&joined), false);
            } else {
                self.flush_open_quote_lines();
            }
        }
    }

    /// Decodes the lines of an unterminated quoted cell individually.
    pub fn flush_open_quote_lines(&mut self) {
        for line in mem::take(&mut self.state.open_quote_lines) {
            self.decode_line(Line::new(&line), false);
        }
    }

    /// Buffers or skips a line that does not match the layout, unless it is blank or a comment.
    #[inline(never)]
    pub fn handle_mismatch(&mut self, line: &[u8], skip_reason: &'static str) {
        if line.trim_ascii().is_empty() || (is_ignorable(line) && self.pattern.is_none()) {
        } else if self.may_change_layout() {
            self.buffer_line(line, skip_reason);
        } else {
            self.rows.stats.skip_line(skip_reason, line);
        }
    }
}

#[inline(always)]
fn add_row(
    table: &Table,
    line: &[u8],
    record: &Record,
    fields: &mut Fields,
    rows: &mut BatchBuilder,
) -> bool {
    let text = |index: usize| match record.cells.get(index) {
        Some(&cell) => record.get_text(line, cell),
        None if index == LEADING_TIMESTAMP_CELL => find_leading_timestamp(line).unwrap_or_default(),
        None => &[],
    };
    !table.bindings.values.is_empty() && rows.add_row(fields, &table.bindings, text)
}

/// Whether `line` is a comment, or the bracket of a JSON array.
pub fn is_ignorable(line: &[u8]) -> bool {
    is_comment(line) || IndentedJson::is_array_bracket(line)
}

/// Strips a byte-order mark left by concatenation, and NUL bytes left by truncating an open log.
fn strip_bom_and_nuls(line: &[u8]) -> &[u8] {
    let (_, line) = scan::split_while(line, |byte| byte == 0);
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}

fn count_quotes(line: &[u8]) -> usize {
    memchr::memchr_iter(b'"', line).count()
}
