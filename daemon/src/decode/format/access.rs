//! Access logs in the common and combined formats:
//! `[vhost] client ident user [time] "request" status bytes ["referer" "agent"] [more]`.

use std::ops::Range;

use super::record::{ByteRange, Record, builtin_key};
use super::{pairs, prefix};
use crate::decode::scan::{Line, split_while};

/// The number of columns in the combined format, where the time takes two.
const COMBINED_COLUMN_COUNT: usize = 10;

/// Names the standard fields. Further ones are pairs, or are named by their column number when the
/// line is split at spaces.
pub fn parse(line: Line, record: &mut Record) -> bool {
    Parser {
        line,
        offset: 0,
        record,
    }
    .parse_entry()
    .is_some()
        || {
            record.clear();
            let offset = prefix::parse_prefix(line.bytes, record);
            offset > 0
                && Parser {
                    line,
                    offset,
                    record,
                }
                .parse_entry()
                .is_some()
        }
}

struct Parser<'a> {
    line: Line<'a>,
    offset: usize,
    record: &'a mut Record,
}

impl Parser<'_> {
    #[inline(always)]
    fn parse_entry(&mut self) -> Option<()> {
        let (bytes, start) = (self.line.bytes, self.offset);
        let mut head = [self.read_word()?, self.read_word()?, self.read_word()?];
        let has_vhost = bytes.get(self.offset) != Some(&b'[');
        if has_vhost {
            self.push_column(builtin_key!("vhost"), head[0]);
            head = [head[1], head[2], self.read_word()?];
        }
        self.push_column(builtin_key!("client"), head[0]);
        self.record.cells.push(head[1]);
        self.push_column(builtin_key!("user"), head[2]);

        let [b'[', b'0'..=b'9', ..] = bytes[self.offset..] else {
            return None;
        };
        let time_end = self.offset + self.line.find_distance_to(self.offset, [b']']);
        bytes[time_end..].starts_with(b"] \"").then_some(())?;
        let time = ByteRange::new(self.offset + 1, time_end);
        self.record.push_timestamp(time);
        self.record.cells.push(time);
        self.record.cells.push(time);
        self.offset = time_end + 2;

        let request = self.read_quoted()?;
        self.push_column(builtin_key!("request"), request);
        self.push_request_parts(request);
        let status = self.read_word().filter(|status| status.len() == 3)?;
        self.push_column(builtin_key!("status"), status);
        let size = self.read_word()?;
        self.record.cells.push(size);
        self.record.push_pair(builtin_key!("bytes"), size);
        for key in [builtin_key!("referer"), builtin_key!("agent")] {
            let mut value = ByteRange::default();
            if bytes.get(self.offset) == Some(&b'"') {
                value = self.read_quoted()?;
                self.record.cells.push(value);
            }
            self.record.push_metadata(key, value);
        }
        // The numbers of the extra columns depend on the optional fields before them.
        self.record.has_fixed_keys = start == 0
            && !has_vhost
            && (self.record.cells.len() == COMBINED_COLUMN_COUNT || self.offset == bytes.len());
        self.parse_extra_fields()
    }

    /// Adds the parts of `GET /path?query HTTP/1.1`, which are empty in a malformed request.
    #[inline(always)]
    fn push_request_parts(&mut self, request: ByteRange) {
        let (line, Range { start, end }) = (self.line, request.range());
        let find_space = |start: usize| end.min(start + line.find_distance_to(start, [b' ']));
        let method_end = find_space(start);
        let path_start = end.min(method_end + 1);
        let path_end = end.min(path_start + line.find_distance_to(path_start, *b" ?"));
        let query_end = if line.bytes[path_end] == b'?' {
            find_space(path_end)
        } else {
            path_end
        };
        let method_start = if method_end == end { end } else { start };
        self.record.push_metadata(
            builtin_key!("method"),
            ByteRange::new(method_start, method_end),
        );
        self.record
            .push_metadata(builtin_key!("path"), ByteRange::new(path_start, path_end));
        self.record.push_metadata(
            builtin_key!("query"),
            ByteRange::new(query_end.min(path_end + 1), query_end),
        );
        self.record.push_metadata(
            builtin_key!("protocol"),
            ByteRange::new(end.min(query_end + 1), end),
        );
    }

    #[inline(always)]
    fn parse_extra_fields(&mut self) -> Option<()> {
        let bytes = self.line.bytes;
        let mut first_pair_offset = None;
        while self.offset < bytes.len() {
            let start = self.offset;
            let value = match bytes[start] {
                b'"' => self.read_quoted()?,
                b' ' => {
                    self.offset += 1;
                    continue;
                }
                _ => {
                    let word_end = start + self.line.find_distance_to(start, [b' ']);
                    let end = pairs::extend_over_upstream_list(bytes, start, word_end);
                    self.offset = bytes.len().min(end + 1);
                    ByteRange::new(start, end)
                }
            };
            self.record.cells.push(value);
            let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
            if bytes[start].is_ascii_alphabetic()
                && split_while(&bytes[start..], is_name_byte)
                    .1
                    .starts_with(b"=")
            {
                first_pair_offset.get_or_insert(start);
            } else if first_pair_offset.is_none() {
                let key = self
                    .record
                    .store_numbered_name(b"column ", self.record.cells.len());
                self.record.push_pair(key, value);
            }
        }
        let Some(offset) = first_pair_offset else {
            return Some(());
        };
        self.record.has_fixed_keys = false;
        pairs::parse_message(self.line, offset, false, self.record)
    }

    #[inline(always)]
    fn push_column(&mut self, key: ByteRange, value: ByteRange) {
        self.record.cells.push(value);
        self.record.push_metadata(key, value);
    }

    /// Reads up to a space, and consumes the space.
    #[inline(always)]
    fn read_word(&mut self) -> Option<ByteRange> {
        let start = self.offset;
        let end = start + self.line.find_distance_to(start, [b' ']);
        self.offset = self.line.bytes.len().min(end + 1);
        (end > start).then(|| ByteRange::new(start, end))
    }

    /// Reads a quoted string, in which Apache writes `\"`, and consumes the space after it.
    #[inline(always)]
    fn read_quoted(&mut self) -> Option<ByteRange> {
        let (bytes, start) = (self.line.bytes, self.offset + 1);
        let mut end = start;
        loop {
            end += self.line.find_distance_to(end, *b"\"\\");
            match bytes[end..] {
                [b'"'] | [b'"', b' ', ..] => break,
                [b'"', ..] => end += 1,
                [b'\\', _, ..] => end += 2,
                _ => return None,
            }
        }
        self.offset = bytes.len().min(end + 2);
        Some(ByteRange::new(start, end))
    }
}
