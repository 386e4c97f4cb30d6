//! The fast path for logs whose lines differ only in their values.
//!
//! A parsed line yields a template: its literal text, with a slot for each value. A later line with
//! the same literal text, and no syntax characters in its slots, parses the same way. Matching a
//! template is several times faster than parsing.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use crate::decode::batch_builder::Bindings;
use crate::decode::format::{ByteRange, KeyedFormat, Record, teleplot};
use crate::decode::scan::{CellRanges, Line, Lines, Literal, MAX_BLOCK_ROWS, is_within_tolerances};

const MAX_TEMPLATES: usize = 4;
/// The cost of building a template, in matches. Building stops when matches do not amortise it.
const TEMPLATE_BUILD_COST: usize = 16;

/// The bytes that end the value in each kind of [`ValueSlot`].
const QUOTED_ENDS: [u8; 2] = *b"\"\\";
const UNQUOTED_ENDS: [u8; 9] = *b"\" \t,;|}]\n";

/// The templates of recent lines.
pub struct TemplateCache {
    templates: Vec<LineTemplate>,
    /// The index of the most recently built or matched template.
    current_index: usize,
    build_budget: usize,
    /// The values of the line that matched last, one for each pair.
    values: Vec<ByteRange>,
}

struct LineTemplate {
    prefix: PrefixShape,
    /// Whether the line is one `name:value`, whose value may have Teleplot's syntax.
    may_be_teleplot: bool,
    segments: Vec<TemplateSegment>,
    /// The literal text after the last slot.
    end: Literal,
    bindings: Bindings,
}

/// A logger's prefix, in which only digits may vary, so that its fields have fixed offsets.
struct PrefixShape {
    /// The lowest value of each byte, and how much higher it may be.
    min_bytes: Vec<u8>,
    tolerances: Vec<u8>,
    values: Vec<ByteRange>,
}

/// Literal text followed by a value slot.
struct TemplateSegment {
    before: Literal,
    slot: ValueSlot,
    /// The required class of the value's first byte, where that affects parsing.
    first_byte_class: Option<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ValueSlot {
    /// Runs to the next quote or backslash.
    Quoted,
    /// Runs to the next byte that can end a value in any format.
    Unquoted,
}

impl Default for TemplateCache {
    fn default() -> Self {
        Self {
            templates: Vec::new(),
            current_index: 0,
            build_budget: 2 * MAX_TEMPLATES * TEMPLATE_BUILD_COST,
            values: Vec::new(),
        }
    }
}

impl TemplateCache {
    /// Returns the bindings and values of `line` if it matches a template, which becomes current.
    #[inline]
    pub fn match_any(&mut self, line: Line) -> Option<(&Bindings, &[ByteRange])> {
        let fits = |template: &LineTemplate| template.match_line(line, &mut self.values).is_some();
        self.current_index = self.templates.iter().position(fits)?;
        self.build_budget += 1;
        Some((&self.templates[self.current_index].bindings, &self.values))
    }

    pub fn get_current_bindings(&self) -> Option<&Bindings> {
        self.templates
            .get(self.current_index)
            .map(|template| &template.bindings)
    }

    /// Returns the number of the next `max_count` lines that match the current template. It passes the
    /// index of each pair, its values and the row count to `store_cells`, which may lower that count.
    pub fn match_block(
        &mut self,
        lines: &Lines,
        max_count: usize,
        store_cells: impl FnMut(usize, &CellRanges, usize) -> usize,
    ) -> usize {
        let (template, mut rows) = (&self.templates[self.current_index], CellRanges::default());
        let count = lines.peek_ranges(max_count, &mut rows);
        let count = template.match_rows(lines.text(), &rows, count, store_cells);
        self.build_budget += count;
        count
    }

    /// Removes all templates, whose bindings may be stale.
    pub fn clear(&mut self) {
        self.templates.clear();
    }

    /// Builds a template from a line that was parsed into `record`. During field discovery, the
    /// bindings depend on the first byte of each value.
    #[inline]
    pub fn insert_template(
        &mut self,
        format: KeyedFormat,
        line: Line,
        record: &Record,
        bindings: &Bindings,
        discovering: bool,
    ) {
        if self.build_budget < TEMPLATE_BUILD_COST
            || !matches!(
                format,
                KeyedFormat::Json | KeyedFormat::Pairs | KeyedFormat::Plotter
            )
        {
            return;
        }
        self.build_budget -= TEMPLATE_BUILD_COST;
        if let Some(template) = LineTemplate::build(format, line, record, bindings, discovering) {
            self.values.resize(
                self.values.len().max(record.pairs.len()),
                ByteRange::default(),
            );
            self.templates.truncate(MAX_TEMPLATES - 1);
            self.templates.insert(0, template);
            self.current_index = 0;
        }
    }
}

impl LineTemplate {
    fn build(
        format: KeyedFormat,
        line: Line,
        record: &Record,
        bindings: &Bindings,
        discovering: bool,
    ) -> Option<Self> {
        let bytes = line.bytes;
        // In such a line, a value could complete a prefix.
        let has_partial_prefix = record.prefix_length == 0
            && matches!(
                bytes,
                [b'[' | b'<', ..] | [_, b' ', b'(', ..] | [b'u', b'a', b'r', b't', b':', ..]
            );
        if !record.row_starts.is_empty() || (has_partial_prefix && format.is_lenient()) {
            return None;
        }
        let mut segments = Vec::new();
        let mut offset = record.prefix_length;
        for (index, pair) in record
            .pairs
            .iter()
            .enumerate()
            .skip(record.prefix_pair_count)
        {
            let value = pair.value.range();
            let before = bytes.get(offset..value.start)?;
            let slot = if *before.last()? == b'"' {
                ValueSlot::Quoted
            } else {
                ValueSlot::Unquoted
            };
            (slot.find_end(line, value.start) == value.end
                && !slot.needs_parser(bytes, value.clone()))
            .then_some(())?;
            let first = classify_byte(*bytes.get(value.start)?);
            let follows_equals_sign = |value: usize| {
                matches!(
                    bytes[..value.min(bytes.len())],
                    [.., b'!'..=b'~', b'='] | [.., b'!'..=b'~', b'=', b'"']
                )
            };
            // In `a=1 b=2` no kind of value changes what follows. In `a: x b: 2` it can.
            let next = record.pairs.get(index + 1);
            let logfmt = follows_equals_sign(value.start)
                && next.map_or(value.end == bytes.len(), |next| {
                    bytes.get(value.end) == Some(&b' ')
                        && next.key.range().start == value.end + 1
                        && follows_equals_sign(next.value.range().start)
                });
            let is_context_sensitive =
                format.is_lenient() && slot == ValueSlot::Unquoted && !logfmt;
            if is_context_sensitive
                && !follows_equals_sign(value.start)
                && (first != b'0' || before == b",")
            {
                return None;
            }
            segments.push(TemplateSegment {
                before: Literal::new(before),
                slot,
                first_byte_class: (is_context_sensitive || discovering).then_some(first),
            });
            offset = value.end;
        }
        Some(Self {
            prefix: PrefixShape::build(bytes, record, bindings)?,
            segments,
            may_be_teleplot: format.is_lenient()
                && record.pairs.len() == 1
                && !bytes.contains(&b'='),
            end: Literal::new(&bytes[offset..]),
            bindings: bindings.clone(),
        })
    }

    #[inline(always)]
    fn match_line(&self, line: Line, values: &mut [ByteRange]) -> Option<()> {
        let (prefix_values, values) = values.split_at_mut(self.prefix.values.len());
        let mut offset = self.match_start(line)?;
        for (segment, value) in self.segments.iter().zip(values) {
            let range = segment.match_value(line, offset)?;
            (*value, offset) = (ByteRange::new(range.start, range.end), range.end);
        }
        if !prefix_values.is_empty() {
            prefix_values.copy_from_slice(&self.prefix.values);
        }
        self.match_end(line, offset)
    }

    /// Like [`Self::match_line`] on each of `count` rows, but by segment, so that their steps overlap.
    #[inline(always)]
    fn match_rows(
        &self,
        text: &[u8],
        rows: &CellRanges,
        mut count: usize,
        mut store_cells: impl FnMut(usize, &CellRanges, usize) -> usize,
    ) -> usize {
        let get_rest = |row, start| Line::within(text, start, rows.get_range(row).end);
        if self.may_be_teleplot || !self.prefix.min_bytes.is_empty() {
            let is_match = |&row: &usize| {
                self.match_start(get_rest(row, rows.get_range(row).start))
                    .is_some()
            };
            count = (0..count).take_while(is_match).count();
        }
        let mut cells = CellRanges::default();
        let set_ranges = |cells: &mut CellRanges, count, range: Range<usize>| {
            (0..count)
                .for_each(|row| cells.set_range(row, rows.get_range(row).start, range.clone()));
        };
        for (index, value) in self.prefix.values.iter().enumerate() {
            set_ranges(&mut cells, count, value.range());
            count = store_cells(index, &cells, count);
        }
        // The first segment follows the prefix.
        set_ranges(&mut cells, count, 0..self.prefix.min_bytes.len());
        let line_ends: [_; MAX_BLOCK_ROWS] =
            std::array::from_fn(|row| rows.starts[row] + rows.lengths[row]);
        for (segment, index) in self.segments.iter().zip(self.prefix.values.len()..) {
            count = segment.match_rows(text, &line_ends[..count], &mut cells);
            count = store_cells(index, &cells, count);
        }
        let is_match = |&row: &usize| {
            self.match_end(get_rest(row, cells.get_range(row).end), 0)
                .is_some()
        };
        (0..count).take_while(is_match).count()
    }

    /// Returns the length of the prefix, if `line` has it.
    #[inline(always)]
    fn match_start(&self, line: Line) -> Option<usize> {
        let PrefixShape {
            min_bytes,
            tolerances,
            ..
        } = &self.prefix;
        let is_match =
            is_within_tolerances(line.bytes.get(..min_bytes.len())?, min_bytes, tolerances)
                && !(self.may_be_teleplot && teleplot::has_distinctive_syntax(line.bytes));
        is_match.then_some(min_bytes.len())
    }

    #[inline(always)]
    fn match_end(&self, line: Line, offset: usize) -> Option<()> {
        (line.match_literal(offset, &self.end)? == line.bytes.len()).then_some(())
    }
}

impl PrefixShape {
    /// Returns `None` if a bound field of the prefix is derived text.
    fn build(line: &[u8], record: &Record, bindings: &Bindings) -> Option<Self> {
        let values: Vec<_> = record.pairs[..record.prefix_pair_count]
            .iter()
            .map(|pair| pair.value)
            .collect();
        let value_cells = bindings.values.iter().map(|binding| binding.cell);
        let mut bound_cells = value_cells.chain(
            bindings
                .labels
                .iter()
                .chain([&bindings.date, &bindings.time])
                .flatten()
                .copied(),
        );
        if bound_cells.any(|cell| {
            values
                .get(cell)
                .is_some_and(|value| value.range().end > line.len())
        }) {
            return None;
        }
        // Not every syslog priority is valid, so it must not vary.
        let head = &line[..record.prefix_length.min(64)];
        let priority_end = head.iter().position(|&byte| byte == b'>').unwrap_or(0);
        let to_bounds = |(offset, &byte): (usize, &u8)| {
            let is_priority = offset < priority_end
                && line[..offset]
                    .iter()
                    .rev()
                    .find(|byte| !byte.is_ascii_digit())
                    == Some(&b'<');
            if byte.is_ascii_digit() && !is_priority {
                (b'0', 9)
            } else {
                (byte, 0)
            }
        };
        let (min_bytes, tolerances) = line[..record.prefix_length]
            .iter()
            .enumerate()
            .map(to_bounds)
            .unzip();
        Some(Self {
            min_bytes,
            tolerances,
            values,
        })
    }
}

impl TemplateSegment {
    /// Returns the range of the value, if the segment matches at `offset` of `line`.
    #[inline(always)]
    fn match_value(&self, line: Line, offset: usize) -> Option<Range<usize>> {
        let start = line.match_literal(offset, &self.before)?;
        let end = self.slot.find_end(line, start);
        (self.accepts_value(self.slot, line.bytes, start..end)).then_some(start..end)
    }

    /// `slot` is that of the segment, as a constant.
    #[inline(always)]
    fn accepts_value(&self, slot: ValueSlot, text: &[u8], value: Range<usize>) -> bool {
        let has_class = |class| text.get(value.start).copied().map(classify_byte) == Some(class);
        self.first_byte_class.is_none_or(has_class) && !slot.needs_parser(text, value)
    }

    /// Replaces each of `cells` by the value that follows it. Returns the number of rows that match.
    #[inline(never)]
    fn match_rows(&self, text: &[u8], line_ends: &[u32], cells: &mut CellRanges) -> usize {
        let mut row = 0;
        while row < line_ends.len() {
            row += dispatch!(Level::new(), simd => match self.slot {
                slot @ ValueSlot::Quoted => self.match_short_values(simd.level(), (slot, QUOTED_ENDS), text, &line_ends[row..], cells, row),
                slot @ ValueSlot::Unquoted => self.match_short_values(simd.level(), (slot, UNQUOTED_ENDS), text, &line_ends[row..], cells, row),
            });
            let Some(&line_end) = line_ends.get(row) else {
                break;
            };
            let offset = cells.get_range(row).end;
            let Some(value) = self.match_value(Line::within(text, offset, line_end as usize), 0)
            else {
                break;
            };
            cells.set_range(row, offset, value);
            row += 1;
        }
        row
    }

    /// Like [`Self::match_rows`] from `first_row`, up to a value that one vector does not cover.
    #[inline(always)]
    fn match_short_values<const N: usize>(
        &self,
        level: Level,
        (slot, needles): (ValueSlot, [u8; N]),
        text: &[u8],
        line_ends: &[u32],
        cells: &mut CellRanges,
        first_row: usize,
    ) -> usize {
        let ranges = cells.starts[first_row..]
            .iter_mut()
            .zip(&mut cells.lengths[first_row..]);
        for (count, ((start, length), &line_end)) in ranges.zip(line_ends).enumerate() {
            let offset = *start + *length;
            let rest = text.get(offset as usize..).unwrap_or_default();
            let Some(Range { start: from, end }) =
                self.before.find_short_value(level, rest, needles)
            else {
                return count;
            };
            let end = end.min((line_end - offset) as usize);
            if !self.accepts_value(slot, rest, from..end) {
                return count;
            }
            (*start, *length) = (offset + from as u32, (end - from) as u32);
        }
        line_ends.len()
    }
}

impl ValueSlot {
    #[inline(always)]
    fn find_end(self, line: Line, start: usize) -> usize {
        start
            + match self {
                Self::Quoted => line.find_distance_to(start, QUOTED_ENDS),
                Self::Unquoted => line.find_distance_to(start, UNQUOTED_ENDS),
            }
    }

    #[inline(always)]
    fn needs_parser(self, text: &[u8], value: Range<usize>) -> bool {
        self == Self::Unquoted
            && matches!(
                text.get(value),
                None | Some([] | [b'{' | b'[', ..] | [.., b')' | b'.'])
            )
    }
}

/// Maps all bytes that start a number to one class, and all that start a word to another.
#[inline(always)]
fn classify_byte(byte: u8) -> u8 {
    match byte {
        b'0'..=b'9' | b'-' => b'0',
        b'a'..=b'z' | b'A'..=b'Z' => b'a',
        _ => byte,
    }
}
