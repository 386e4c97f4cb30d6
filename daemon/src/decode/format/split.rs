//! Splits a line into cells with bit masks, or with `csv-core` if it has escaped or stray quotes.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};

use super::record::{ByteRange, Record};
use crate::decode::scan::{BLOCK_BYTES, Line, pop_lowest_bit};

/// The cell separator of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delimiter {
    /// Each occurrence of this byte.
    Byte(u8),
    /// Each run of spaces and tabs.
    Spaces,
    /// No separator: a line is one cell.
    None,
}

/// Splits lines, and caches the CSV parsers, which are slow to build.
#[derive(Default)]
pub struct Splitter {
    parsers: Vec<(u8, Reader)>,
}

impl Splitter {
    /// Fills `record.cells`, and returns whether every quote was closed.
    #[inline(always)]
    pub fn split_line(&mut self, line: Line, delimiter: Delimiter, record: &mut Record) -> bool {
        record.clear();
        let cells = &mut record.cells;
        let (quotes, byte) = match delimiter {
            Delimiter::Byte(byte) => (split_unquoted::<false>(line, byte, cells), byte),
            Delimiter::Spaces => (split_unquoted::<true>(line, b' ', cells), b' '),
            Delimiter::None => {
                cells.push(match line.bytes.trim_ascii() {
                    [b'"', inside @ .., b'"'] => ByteRange::from_subslice(inside, line.bytes),
                    _ => ByteRange::new(0, line.bytes.len()),
                });
                return true;
            }
        };
        quotes == 0
            || 2 * unwrap_quotes(line.bytes, cells) == quotes
            || self.split_quoted(line.bytes, byte, record)
    }

    #[inline(never)]
    fn split_quoted(&mut self, line: &[u8], delimiter: u8, record: &mut Record) -> bool {
        let known = self.parsers.iter().position(|(byte, _)| *byte == delimiter);
        let index = known.unwrap_or_else(|| {
            let mut builder = ReaderBuilder::new();
            builder
                .delimiter(delimiter)
                .terminator(Terminator::Any(b'\r'));
            self.parsers.push((delimiter, builder.build()));
            self.parsers.len() - 1
        });
        let parser = &mut self.parsers[index].1;
        parser.reset();
        record.clear();
        let mut rest = if delimiter == b' ' {
            line.trim_ascii()
        } else {
            line
        };
        loop {
            // Hand-written files have a space between the comma and the quote.
            while let [b' ', after @ ..] = rest {
                rest = after;
            }
            let mut outcome = ReadFieldResult::OutputFull;
            let cell = record.store_with(|buffer| {
                let mut output = [0; BLOCK_BYTES];
                while outcome == ReadFieldResult::OutputFull && !rest.is_empty() {
                    let (result, read, written) = parser.read_field(rest, &mut output);
                    buffer.extend_from_slice(&output[..written]);
                    (outcome, rest) = (result, &rest[read..]);
                }
            });
            record.cells.push(cell);
            if !matches!(outcome, ReadFieldResult::Field { .. }) {
                // Inside quotes, the terminator does not end the field.
                return matches!(
                    parser.read_field(b"\r", &mut [0; 2]).0,
                    ReadFieldResult::Field { .. }
                );
            }
        }
    }
}

/// Splits without regard to quotes, and returns their count. With `COLLAPSE_WHITESPACE`, tabs are
/// delimiters too and consecutive delimiters count as one.
#[inline(always)]
fn split_unquoted<const COLLAPSE_WHITESPACE: bool>(
    line: Line,
    delimiter: u8,
    cells: &mut Vec<ByteRange>,
) -> usize {
    let (mut start, mut offset, mut quote_count) = (0, 0, 0);
    let mut close = |start: usize, end: usize| {
        if !COLLAPSE_WHITESPACE || end > start {
            cells.push(ByteRange::new(start, end));
        }
    };
    while offset < line.bytes.len() {
        let [delimiters, tabs, quotes] = line.compute_masks(offset, [delimiter, b'\t', b'"']);
        let mut ends = if COLLAPSE_WHITESPACE {
            delimiters | tabs
        } else {
            delimiters
        };
        while ends != 0 {
            let end = offset + pop_lowest_bit(&mut ends);
            close(start, end);
            start = end + 1;
        }
        if quotes != 0 {
            quote_count += quotes.count_ones() as usize;
        }
        offset += BLOCK_BYTES;
    }
    close(start, line.bytes.len());
    quote_count
}

/// Merges the cells from an opening quote to the next closing quote, and returns the number of
/// quoted cells. The result is valid if they account for every quote in the line.
#[inline]
fn unwrap_quotes(line: &[u8], cells: &mut Vec<ByteRange>) -> usize {
    let (mut count, mut open) = (0, None);
    cells.retain_mut(|cell| {
        let mut text = line[cell.range()].trim_ascii();
        if let (None, [b'"', rest @ ..]) = (open, text) {
            (open, text) = (
                Some(ByteRange::from_subslice(rest, line).range().start),
                rest,
            );
        }
        if let (Some(start), [inside @ .., b'"']) = (open, text) {
            *cell = ByteRange::new(start, ByteRange::from_subslice(inside, line).range().end);
            (count, open) = (count + 1, None);
        }
        open.is_none()
    });
    count
}
