//! A parsed line. Every format fills a [`Record`], and every row is built from one.

use std::ops::Range;

/// Ranges from this offset on refer to the record's buffer. It exceeds the maximum line length.
const BUFFER_OFFSET: usize = 1 << 30;

/// Ranges from this offset on refer to [`BUILTIN_KEYS`].
const BUILTIN_KEY_OFFSET: usize = 1 << 31;
/// The field names that formats imply, which need no copy for each line.
const BUILTIN_KEYS: &[u8] =
    b"time level tag host pid stream facility measurement value latitude longitude \
    vhost client user request method path query protocol status bytes referer agent ";

/// A byte range in a line, or in the record's buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ByteRange {
    start: u32,
    end: u32,
}

impl ByteRange {
    /// The bytes `start..end` of the line.
    #[inline(always)]
    pub const fn new(start: usize, end: usize) -> Self {
        Self {
            start: start as u32,
            end: end as u32,
        }
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    /// Returns the range of an implied field name. Evaluate it at compile time.
    pub const fn from_builtin_key(name: &str) -> Self {
        let (name, mut start, mut length) = (name.as_bytes(), 0, 0);
        while length < name.len() {
            if BUILTIN_KEYS[start + length] == name[length] {
                length += 1;
            } else {
                (start, length) = (start + 1, 0);
            }
        }
        Self::new(
            BUILTIN_KEY_OFFSET + start,
            BUILTIN_KEY_OFFSET + start + length,
        )
    }

    /// Returns the range of `part`, which must be a subslice of `line`.
    #[inline(always)]
    pub fn from_subslice(part: &[u8], line: &[u8]) -> Self {
        let start = part.as_ptr().addr() - line.as_ptr().addr();
        Self::new(start, start + part.len())
    }
}

/// Returns the [`ByteRange`] of an implied field name.
macro_rules! builtin_key {
    ($name:literal) => {
        const { ByteRange::from_builtin_key($name) }
    };
}
pub(super) use builtin_key;

/// A value and its name.
#[derive(Clone, Copy, Debug)]
pub struct Pair {
    /// The name.
    pub key: ByteRange,
    /// The value, without quotes or escapes.
    pub value: ByteRange,
    /// Whether this is metadata, such as a time or a tag, which is decoded only on request.
    pub is_metadata: bool,
}

/// The cells or pairs of one line. It is reused from line to line.
#[derive(Debug, Default)]
pub struct Record {
    /// A table's cells, or the value of each column number in a keyed format that has columns.
    pub cells: Vec<ByteRange>,
    /// The named values of any other format.
    pub pairs: Vec<Pair>,
    /// The indices in `pairs` at which additional rows begin, for lines with several rows.
    pub row_starts: Vec<usize>,
    /// The length in bytes of a logger's prefix, and the number of its pairs.
    pub prefix_length: usize,
    pub prefix_pair_count: usize,
    /// The index in `pairs` of the line's calendar timestamp, which outranks a key named `time`.
    pub timestamp_index: Option<usize>,
    /// Whether the first of a repeated key counts, since later ones may be free text.
    pub prefers_first_duplicate: bool,
    /// Whether all lines with this many pairs have the same keys.
    pub has_fixed_keys: bool,
    /// The record of an embedded message, reused from line to line.
    pub embedded: Option<Box<Record>>,
    /// The text of the embedded message, reused from line to line.
    pub embedded_text: Vec<u8>,
    /// Derived text: unescaped strings, nested paths and implicit field names.
    buffer: Vec<u8>,
}

impl Record {
    /// Removes the previous line's contents.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.cells.clear();
        self.pairs.clear();
        self.row_starts.clear();
        self.buffer.clear();
        (
            self.prefix_length,
            self.prefix_pair_count,
            self.timestamp_index,
        ) = (0, 0, None);
        (self.prefers_first_duplicate, self.has_fixed_keys) = (false, false);
    }

    /// The bytes of `range`.
    #[inline(always)]
    pub fn get_text<'a>(&'a self, line: &'a [u8], range: ByteRange) -> &'a [u8] {
        let Range { start, end } = range.range();
        line.get(start..end)
            .unwrap_or_else(|| match start.checked_sub(BUILTIN_KEY_OFFSET) {
                Some(start) => &BUILTIN_KEYS[start..end - BUILTIN_KEY_OFFSET],
                None => &self.buffer[start - BUFFER_OFFSET..end - BUFFER_OFFSET],
            })
    }

    /// The text of each cell, without outer spaces.
    pub fn iter_cell_texts<'a>(&'a self, line: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + Clone {
        self.cells
            .iter()
            .map(|&cell| self.get_text(line, cell).trim_ascii())
    }

    /// Adds a data field.
    #[inline(always)]
    pub fn push_pair(&mut self, key: ByteRange, value: ByteRange) {
        self.pairs.push(Pair {
            key,
            value,
            is_metadata: false,
        });
    }

    /// Adds a metadata field.
    #[inline(always)]
    pub fn push_metadata(&mut self, key: ByteRange, value: ByteRange) {
        self.pairs.push(Pair {
            key,
            value,
            is_metadata: true,
        });
    }

    /// Adds a calendar timestamp as the field `time`. The first is the line's timestamp.
    #[inline(always)]
    pub fn push_timestamp(&mut self, value: ByteRange) {
        self.timestamp_index.get_or_insert(self.pairs.len());
        self.push_metadata(builtin_key!("time"), value);
    }

    /// Begins an additional row, unless the record has only a prefix.
    pub fn start_row(&mut self) {
        if self.pairs.len() > self.prefix_pair_count {
            self.row_starts.push(self.pairs.len());
        }
    }

    /// Stores `text`.
    #[inline]
    pub fn store_text(&mut self, text: &[u8]) -> ByteRange {
        self.store_with(|buffer| buffer.extend_from_slice(text))
    }

    /// Stores `name` and a decimal `number`.
    #[inline]
    pub fn store_numbered_name(&mut self, name: &[u8], number: usize) -> ByteRange {
        self.store_with(|buffer| {
            buffer.extend_from_slice(name);
            match number {
                ..10 => buffer.push(b'0' + number as u8),
                10..100 => buffer.extend([b'0' + number as u8 / 10, b'0' + number as u8 % 10]),
                _ => buffer.extend(number.to_string().bytes()),
            }
        })
    }

    /// Stores the concatenation of `first` and `second`.
    pub fn store_concatenation(&mut self, first: &[u8], second: &[u8]) -> ByteRange {
        self.store_with(|buffer| {
            buffer.extend_from_slice(first);
            buffer.extend_from_slice(second);
        })
    }

    /// Stores what `write` appends.
    #[inline]
    pub fn store_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> ByteRange {
        let start = self.buffer.len();
        write(&mut self.buffer);
        ByteRange::new(BUFFER_OFFSET + start, BUFFER_OFFSET + self.buffer.len())
    }

    /// Stores `parent.child`.
    pub fn store_path(&mut self, line: &[u8], parent: ByteRange, child: ByteRange) -> ByteRange {
        let append = |buffer: &mut Vec<u8>, range: ByteRange| {
            let Range { start, end } = range.range();
            match line.get(start..end) {
                Some(text) => buffer.extend_from_slice(text),
                None => buffer.extend_from_within(start - BUFFER_OFFSET..end - BUFFER_OFFSET),
            }
        };
        self.store_with(|buffer| {
            append(buffer, parent);
            buffer.push(b'.');
            append(buffer, child);
        })
    }

    /// Stores `parent.number`.
    pub fn store_indexed_path(
        &mut self,
        line: &[u8],
        parent: ByteRange,
        number: usize,
    ) -> ByteRange {
        let digits = self.store_numbered_name(b"", number);
        self.store_path(line, parent, digits)
    }

    /// Returns the length of the derived text in bytes.
    pub fn get_buffer_length(&self) -> usize {
        self.buffer.len()
    }
}
