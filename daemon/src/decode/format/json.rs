//! JSON Lines. Nested values are named by their paths, such as `timing.db` and `axes.0`.
//!
//! The parser validates a line's structure, so that a truncated line is rejected, and leaves numbers
//! as text, so that only the requested ones are converted. Strings are skipped with quote masks.

use super::prefix;
use super::record::{ByteRange, Record};
use crate::decode::scan::{BLOCK_BYTES, Line, pop_lowest_bit};

const MAX_JSON_DEPTH: usize = 32;
/// Long names over long arrays could otherwise make paths far larger than their line.
const MAX_PATH_BYTES: usize = 4 << 20;

/// Reads an object, after any prefix, or an array of objects as several rows.
#[inline]
pub fn parse(line: Line, record: &mut Record) -> bool {
    let start = match line.bytes.first() {
        Some(b'{') => 0,
        _ => {
            let Some(start) = find_object(line.bytes) else {
                return false;
            };
            prefix::parse_prefix(&line.bytes[..start], record);
            // The object's own time is the more specific.
            record.timestamp_index = None;
            start
        }
    };
    let mut parser = Parser {
        line,
        offset: start,
        scanned: start,
        quotes: 0,
        has_escapes: false,
        record,
    };
    parser.parse_objects().is_some()
}

/// Returns the offset of the brace before the line's first quote.
fn find_object(line: &[u8]) -> Option<usize> {
    let before_quote = line[..memchr::memchr(b'"', line)?].trim_ascii_end();
    Some(before_quote.strip_suffix(b"{")?.len())
}

/// Whether the line's object is preceded by `key=`, and so is part of a logfmt line.
pub fn follows_logfmt_key(line: &[u8]) -> bool {
    let prefix = &line[..find_object(line).unwrap_or(0)];
    prefix
        .windows(2)
        .any(|bytes| bytes[0] != b' ' && bytes[1] == b'=')
}

/// Unescapes a string, given with its quotes.
pub fn unescape(quoted: &[u8], record: &mut Record) -> Option<ByteRange> {
    let mut is_complete = false;
    let range = record
        .store_with(|buffer| is_complete = append_unescaped(&quoted[1..quoted.len() - 1], buffer));
    if is_complete {
        return Some(range);
    }
    let text: String = serde_json::from_slice(quoted).ok()?;
    Some(record.store_text(text.as_bytes()))
}

/// Unescapes quotes and newlines, which every line of a container's log has, without the allocations of
/// `serde_json`. Returns false at any other escape.
fn append_unescaped(mut text: &[u8], buffer: &mut Vec<u8>) -> bool {
    while let Some(offset) = memchr::memchr(b'\\', text) {
        buffer.extend_from_slice(&text[..offset]);
        buffer.push(match text.get(offset + 1) {
            Some(b'n') => b'\n',
            Some(&byte @ (b'"' | b'\\')) => byte,
            _ => return false,
        });
        text = &text[offset + 2..];
    }
    buffer.extend_from_slice(text);
    true
}

struct Parser<'a> {
    line: Line<'a>,
    offset: usize,
    /// The offset of the next block to scan.
    scanned: usize,
    /// The mask of unconsumed quotes in the current block.
    quotes: u64,
    /// Whether any block so far had a backslash.
    has_escapes: bool,
    record: &'a mut Record,
}

impl Parser<'_> {
    #[inline(always)]
    fn parse_objects(&mut self) -> Option<()> {
        loop {
            self.parse_object(None, 0)?;
            while matches!(self.peek(), Some(b',' | b']')) {
                self.offset += 1;
            }
            match self.peek() {
                None => return Some(()),
                Some(b'{') => self.record.start_row(),
                Some(_) => return None,
            }
        }
    }

    /// The next byte that is not a space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.line.bytes.get(self.offset)? {
                b' ' | b'\t' => self.offset += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn consume_byte(&mut self) -> Option<u8> {
        let byte = self.peek()?;
        self.offset += 1;
        Some(byte)
    }

    #[inline(always)]
    fn parse_object(&mut self, path: Option<ByteRange>, depth: usize) -> Option<()> {
        self.offset += 1;
        loop {
            match self.peek()? {
                b'"' => {}
                byte => return self.consume_byte().filter(|_| byte == b'}').map(drop),
            }
            let mut key = self.parse_string()?;
            if let Some(path) = path {
                self.check_path_capacity()?;
                key = self.record.store_path(self.line.bytes, path, key);
            }
            (self.consume_byte()? == b':').then_some(())?;
            self.value(key, depth)?;
            match self.consume_byte()? {
                b',' => {}
                byte => return (byte == b'}').then_some(()),
            }
        }
    }

    fn parse_array(&mut self, path: ByteRange, depth: usize) -> Option<()> {
        self.offset += 1;
        for index in 0.. {
            if self.peek()? == b']' {
                break;
            }
            self.check_path_capacity()?;
            let key = self.record.store_indexed_path(self.line.bytes, path, index);
            self.value(key, depth)?;
            if self.peek()? != b',' {
                break;
            }
            self.offset += 1;
        }
        (self.consume_byte()? == b']').then_some(())
    }

    fn check_path_capacity(&self) -> Option<()> {
        (self.record.get_buffer_length() < MAX_PATH_BYTES).then_some(())
    }

    #[inline(always)]
    fn value(&mut self, key: ByteRange, depth: usize) -> Option<()> {
        let value = match self.peek()? {
            b'"' => self.parse_string()?,
            b'{' | b'[' => return self.parse_nested(key, depth + 1),
            _ => self.parse_literal()?,
        };
        self.record.push_pair(key, value);
        Some(())
    }

    #[inline(never)]
    fn parse_nested(&mut self, path: ByteRange, depth: usize) -> Option<()> {
        match self.peek().filter(|_| depth < MAX_JSON_DEPTH)? {
            b'{' => self.parse_object(Some(path), depth),
            _ => self.parse_array(path, depth),
        }
    }

    /// Parses a number or a bare word. Python's `NaN` is accepted, and invalidates only its field.
    #[inline(always)]
    fn parse_literal(&mut self) -> Option<ByteRange> {
        let start = self.offset;
        self.offset += self.line.find_distance_to(start, *b",}] \t\"");
        (self.offset > start).then(|| ByteRange::new(start, self.offset))
    }

    #[inline(always)]
    fn next_quote(&mut self) -> Option<usize> {
        while self.quotes == 0 {
            if self.scanned >= self.line.bytes.len() {
                return None;
            }
            let [quotes, backslashes] = self.line.compute_masks(self.scanned, [b'"', b'\\']);
            self.quotes = quotes;
            self.has_escapes |= backslashes != 0;
            self.scanned += BLOCK_BYTES;
        }
        Some(self.scanned - BLOCK_BYTES + pop_lowest_bit(&mut self.quotes))
    }

    #[inline(always)]
    fn parse_string(&mut self) -> Option<ByteRange> {
        let open = self.next_quote()?;
        let close = self.next_quote()?;
        self.offset = close + 1;
        if self.has_escapes && self.line.bytes[open..close].contains(&b'\\') {
            return self.parse_escaped_string(open, close);
        }
        Some(ByteRange::new(open + 1, close))
    }

    #[inline(never)]
    fn parse_escaped_string(&mut self, open: usize, mut close: usize) -> Option<ByteRange> {
        let bytes = self.line.bytes;
        while bytes[..close]
            .iter()
            .rev()
            .take_while(|&&byte| byte == b'\\')
            .count()
            % 2
            == 1
        {
            close = self.next_quote()?;
        }
        self.offset = close + 1;
        // nginx writes `\x22` by default, which is invalid JSON; keep the string as written.
        Some(unescape(&bytes[open..=close], self.record).unwrap_or(ByteRange::new(open + 1, close)))
    }
}
