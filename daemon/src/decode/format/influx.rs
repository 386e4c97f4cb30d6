//! InfluxDB line protocol: `measurement[,tag=value...] field=value[,field=value...] [timestamp]`.

use super::record::{ByteRange, Record, builtin_key};
use crate::decode::scan::Line;

/// Reads the fields, and on request the tags, `measurement` and `time`.
pub fn parse(line: Line, record: &mut Record) -> bool {
    Parser {
        line,
        offset: 0,
        record,
    }
    .parse_point()
    .is_some()
}

/// Whether a line that parses has something that `INFO t=20.5` lacks: tags, a type or a timestamp.
pub fn has_distinctive_syntax(line: &[u8]) -> bool {
    let mut words = line.trim_ascii().split(|&byte| byte == b' ');
    let tagged = words.next().is_some_and(|first| first.contains(&b','));
    let last = words.next_back().unwrap_or_default();
    let has_timestamp = last.len() >= 9 && last.iter().all(u8::is_ascii_digit);
    tagged
        || has_timestamp
        || last
            .split(|&byte| byte == b',')
            .any(|field| strip_integer_suffix(field).is_some())
}

/// The digits of `12i` or `12u`.
fn strip_integer_suffix(text: &[u8]) -> Option<&[u8]> {
    matches!(text, [.., b'0'..=b'9', b'i' | b'u']).then(|| &text[..text.len() - 1])
}

struct Parser<'a> {
    line: Line<'a>,
    offset: usize,
    record: &'a mut Record,
}

impl Parser<'_> {
    fn parse_point(&mut self) -> Option<()> {
        let bytes = self.line.bytes;
        let measurement = self.name(*b", =\\").filter(|_| bytes[0] != b'#')?;
        self.record
            .push_metadata(builtin_key!("measurement"), measurement);
        while self.consume_byte(b',') {
            let key = self.key()?;
            let value = self.name(*b", \\")?;
            self.record.push_metadata(key, value);
        }
        self.consume_byte(b' ').then_some(())?;
        loop {
            let key = self.key()?;
            if self.consume_byte(b'"') {
                let value = self.read_until(*b"\"\\");
                self.consume_byte(b'"').then_some(())?;
                self.record.push_metadata(key, value);
            } else {
                let start = self.offset;
                self.offset += self.line.find_distance_to(start, *b", ");
                let value = Some(&bytes[start..self.offset]).filter(|value| !value.is_empty())?;
                let value =
                    ByteRange::from_subslice(strip_integer_suffix(value).unwrap_or(value), bytes);
                // Single-field measurements all use the key `value`, and must remain separate series.
                if self.record.get_text(bytes, key) == b"value" {
                    self.record.push_metadata(key, value);
                    self.record.push_pair(measurement, value);
                } else {
                    self.record.push_pair(key, value);
                }
            }
            if !self.consume_byte(b',') {
                break;
            }
        }
        let timestamp = bytes[self.offset..].trim_ascii();
        if !timestamp.is_empty() {
            let digits = timestamp.strip_prefix(b"-").unwrap_or(timestamp);
            digits.iter().all(u8::is_ascii_digit).then_some(())?;
            self.record.push_metadata(
                builtin_key!("time"),
                ByteRange::from_subslice(timestamp, bytes),
            );
        }
        Some(())
    }

    #[inline(always)]
    fn consume_byte(&mut self, byte: u8) -> bool {
        let found = self.line.bytes.get(self.offset) == Some(&byte);
        self.offset += usize::from(found);
        found
    }

    #[inline(always)]
    fn key(&mut self) -> Option<ByteRange> {
        self.name(*b", =\\").filter(|_| self.consume_byte(b'='))
    }

    #[inline(always)]
    fn name<const N: usize>(&mut self, special: [u8; N]) -> Option<ByteRange> {
        Some(self.read_until(special)).filter(|name| name.len() > 0)
    }

    /// The text up to the first of `special`, which lists the backslash that can escape the others.
    #[inline(always)]
    fn read_until<const N: usize>(&mut self, special: [u8; N]) -> ByteRange {
        let (bytes, start) = (self.line.bytes, self.offset);
        self.offset += self.line.find_distance_to(start, special);
        if bytes.get(self.offset) != Some(&b'\\') {
            return ByteRange::new(start, self.offset);
        }
        self.offset = start;
        self.record.store_with(|buffer| {
            loop {
                let (byte, length) = match bytes[self.offset..] {
                    [b'\\', next, ..] if next == b'=' || special.contains(&next) => (next, 2),
                    [byte, ..] if byte == b'\\' || !special.contains(&byte) => (byte, 1),
                    _ => return,
                };
                buffer.push(byte);
                self.offset += length;
            }
        })
    }
}
