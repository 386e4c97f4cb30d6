//! Key-value pairs in free text: logfmt's `t=20.5`, the Serial Plotter's `t:20.5,h:40`, and the
//! `Air temp: 20.5 C` and `Pressure = 1013 hPa` that Arduino programs print.

use std::ops::Range;

use super::key_phrase::{
    KeyPhrase, is_axis, measure_sign, measure_word, starts_with_key, starts_with_key_phrase,
};
use super::prefix::{self, LEVELS};
use super::record::{ByteRange, Record};
use super::{json, teleplot};
use crate::decode::scan::{Line, is_one_of, split_while};
use crate::types::is_common_unit;

/// The keys of a database log that SQL follows, in which `a=1` is not a reading.
const SQL_KEYS: &[&str] = &["statement", "parameters"];
/// Every axis of a line repeats its qualifier, so a longer one is ignored.
const MAX_QUALIFIER_BYTES: usize = 64;
/// Maximum number of two-word phrases in a line that are compared with each other.
const MAX_WORD_PAIRS: usize = 16;

/// Parses every pair in `line`, and returns whether there was one. With `splits_at_commas`, the
/// comma of `a:1,2` is never a decimal mark.
pub fn parse(line: Line, splits_at_commas: bool, record: &mut Record) -> bool {
    let offset = prefix::parse_prefix(line.bytes, record);
    let is_complete = parse_message(line, offset, splits_at_commas, record).is_some();
    // Over UDP, Teleplot mixes `t:1` with `t:1700000000000:1|g`.
    if record.pairs.len() == 1 && teleplot::has_distinctive_syntax(line.bytes) {
        record.clear();
        return teleplot::parse(line.bytes, 0, record);
    }
    is_complete && record.pairs.len() > record.prefix_pair_count
}

/// Parses the pairs from `offset` on. Returns `None` if the line is truncated.
#[inline]
pub fn parse_message(
    line: Line,
    offset: usize,
    splits_at_commas: bool,
    record: &mut Record,
) -> Option<()> {
    record.prefers_first_duplicate = true;
    let mut parser = Parser {
        line,
        offset,
        splits_at_commas,
        axis_qualifier: 0..0,
        word_pairs: Vec::new(),
        record,
    };
    parser.parse_pairs()?;
    parser.qualify_repeated_keys();
    Some(())
}

/// Returns the end of nginx's list of upstream times, `0.004, 0.120 : -`, whose first word is at
/// `start..end`. Returns `end` if no such list follows.
#[inline]
pub fn extend_over_upstream_list(line: &[u8], start: usize, end: usize) -> usize {
    let first_end = end - usize::from(line[start..end].ends_with(b","));
    let mut list_end = first_end;
    while let [b',', b' ', item @ ..] | [b' ', b':', b' ', item @ ..] = &line[list_end..] {
        match split_while(item, |byte| !b" ,\t".contains(&byte)) {
            ([b'-'] | [b'0'..=b'9', .., b'.', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'], rest) => {
                list_end = line.len() - rest.len()
            }
            _ => break,
        }
    }
    if list_end == first_end { end } else { list_end }
}

/// Whether `key` can name one of nginx's upstream times, rather than a vector such as `accel`.
fn is_upstream_key(key: &[u8]) -> bool {
    let contains =
        |word: &str| memchr::memmem::find(&key.to_ascii_lowercase(), word.as_bytes()).is_some();
    matches!(key, [b'u' | b'U', ..])
        || ["upstream", "backend", "time", "rt"]
            .into_iter()
            .any(contains)
}

struct Parser<'a> {
    line: Line<'a>,
    offset: usize,
    splits_at_commas: bool,
    /// The `Accel` of `Accel X: 1 Y: 2` or `Accel: X=1`, which is part of each later axis's key.
    axis_qualifier: Range<usize>,
    /// The index of each logfmt pair that one more word precedes, and both words.
    word_pairs: Vec<(usize, Range<usize>)>,
    record: &'a mut Record,
}

impl<'a> Parser<'a> {
    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.line.bytes[self.offset..]
    }

    fn parse_pairs(&mut self) -> Option<()> {
        let bytes = self.line.bytes;
        let mut phrase = KeyPhrase::default();
        while let Some(&first) = self.rest().first() {
            if matches!(first, 0..=b' ' | b',' | b';' | b'|') {
                if starts_with_sql_command(self.rest()) {
                    break;
                }
                self.offset += 1;
                if first != b' ' || self.rest().first() == Some(&b' ') {
                    phrase.clear();
                }
                continue;
            }
            let word_end = phrase.push_word(bytes, self.offset);
            let Some(end) = word_end
                .or_else(|| Some(self.offset + phrase.measure_counter(bytes, self.offset)?))
            else {
                phrase.clear();
                self.skip_token(first)?;
                continue;
            };
            self.offset = end;
            let Some(sign_length) = measure_sign(self.rest()) else {
                continue;
            };
            let is_logfmt = bytes[end] == b'=';
            self.offset += sign_length;
            let key = phrase.get_key(bytes, is_logfmt);
            if !is_logfmt && self.starts_sql(&bytes[key.clone()]) {
                self.record.push_metadata(
                    ByteRange::new(key.start, key.end),
                    ByteRange::new(self.offset, bytes.len()),
                );
                break;
            }
            if is_logfmt
                && let Some(words) = phrase.get_word_pair()
                && self.word_pairs.len() < MAX_WORD_PAIRS
            {
                self.word_pairs.push((self.record.pairs.len(), words));
            }
            phrase.clear();
            self.parse_pair(key, is_logfmt)?;
        }
        Some(())
    }

    #[inline(always)]
    fn starts_sql(&self, key: &[u8]) -> bool {
        matches!(
            self.rest(),
            [b' ', b' ' | b'$' | b'a'..=b'z' | b'A'..=b'Z', ..]
        ) && is_one_of(key, SQL_KEYS)
    }

    /// Parses the value or values after the sign of `key`.
    #[inline(always)]
    fn parse_pair(&mut self, key: Range<usize>, is_logfmt: bool) -> Option<()> {
        let bytes = self.line.bytes;
        let is_plotter_style = matches!(
            bytes[self.offset - 1..],
            [b':', b'0'..=b'9' | b'-' | b'+' | b'.', ..]
        );
        let Some(mut value) = self.parse_value(is_logfmt)? else {
            if !is_one_of(&bytes[key.clone()], LEVELS) {
                self.axis_qualifier = key;
            }
            return Some(());
        };
        let key_range = self.qualify_axis(key.clone());
        if is_plotter_style
            && bytes[value.range()].contains(&b',')
            && self.has_comma_separators(key.start)
        {
            self.push_plotter_values(key_range, &bytes[value.range()]);
            return Some(());
        }
        if is_logfmt
            && matches!(
                self.rest(),
                [b',', b' ', b'0'..=b'9' | b'-', ..] | [b' ', b':', b' ', ..]
            )
            && value.range().end == self.offset
            && is_upstream_key(&bytes[key])
        {
            self.offset = extend_over_upstream_list(bytes, value.range().start, self.offset);
            value = ByteRange::new(value.range().start, self.offset);
        }
        self.record.push_pair(key_range, value);
        Some(())
    }

    #[inline(always)]
    fn qualify_axis(&mut self, key: Range<usize>) -> ByteRange {
        let bytes = self.line.bytes;
        match &bytes[key.clone()] {
            axis if is_axis(axis)
                && (1..=MAX_QUALIFIER_BYTES).contains(&self.axis_qualifier.len()) =>
            {
                return self
                    .record
                    .store_concatenation(&bytes[self.axis_qualifier.clone()], &[b' ', axis[0]]);
            }
            [.., b' ', axis] if is_axis(&[*axis]) => self.axis_qualifier = key.start..key.end - 2,
            _ => self.axis_qualifier = 0..0,
        }
        ByteRange::new(key.start, key.end)
    }

    /// Whether commas separate the pairs around the one whose key begins at `key_start`.
    fn has_comma_separators(&self, key_start: usize) -> bool {
        self.splits_at_commas
            || self.line.bytes[..key_start].ends_with(b",")
            || matches!(self.rest(), [b',', b'!'..=u8::MAX, ..])
    }

    /// Adds the values of `Max:1023,512`. The Serial Plotter names an unlabelled one by its position.
    fn push_plotter_values(&mut self, key: ByteRange, values: &[u8]) {
        for (index, value) in values.split(|&byte| byte == b',').enumerate() {
            let position = self.record.pairs.len() - self.record.prefix_pair_count + 1;
            let key = if index == 0 {
                key
            } else {
                self.record.store_numbered_name(b"value ", position)
            };
            self.record
                .push_pair(key, ByteRange::from_subslice(value, self.line.bytes));
        }
    }

    /// Extends the keys of `Inside temp=21 Outside temp=5` to both words.
    fn qualify_repeated_keys(&mut self) {
        let bytes = self.line.bytes;
        let get_last_word =
            |words: &Range<usize>| bytes[words.clone()].rsplit(|&byte| byte == b' ').next();
        for (index, words) in &self.word_pairs {
            let is_repeated = self.word_pairs.iter().any(|(other_index, other)| {
                other_index != index && get_last_word(other) == get_last_word(words)
            });
            if is_repeated && let Some(pair) = self.record.pairs.get_mut(*index) {
                pair.key = ByteRange::new(words.start, words.end);
            }
        }
    }

    /// Skips a bracket, a quoted string, or a token that is not a key, such as `/a?b=1`.
    #[inline(always)]
    fn skip_token(&mut self, first: u8) -> Option<()> {
        match first {
            b'(' | b'[' | b'{' | b'>' | b'*' => self.offset += 1,
            b'"' => drop(self.parse_quoted()?),
            _ => drop(self.parse_unquoted(true)),
        }
        Some(())
    }

    /// Parses the value after `=` or `:`, unless another pair follows. `None` if the line is truncated.
    #[inline(always)]
    fn parse_value(&mut self, is_logfmt: bool) -> Option<Option<ByteRange>> {
        if matches!(self.rest(), [b' ' | b'\t', ..]) {
            let after = self.rest().trim_ascii_start();
            // In logfmt `a= b=1` has an empty value, and in `env: air temp: 5` the first is a tag.
            if starts_with_key(after)
                || starts_with_sql_command(self.rest())
                || (is_logfmt && !matches!(after, [b'0'..=b'9' | b'-', ..]))
            {
                return Some(is_logfmt.then(ByteRange::default));
            }
            self.offset = self.line.bytes.len() - after.len();
            if after.first().is_some_and(u8::is_ascii_alphabetic)
                && starts_with_key_phrase(after)
                && !is_one_of(&after[..measure_word(after)], &["nan", "inf", "ovf"])
            {
                return Some(None);
            }
        }
        if self.rest().first() == Some(&b'"') {
            return self.parse_quoted().map(Some);
        }
        let start = self.offset;
        let is_number = matches!(self.rest(), [b'0'..=b'9' | b'-' | b'+' | b'.', ..]);
        let mut value = self.parse_unquoted(is_number || !is_logfmt);
        if is_number {
            while let [rest @ .., b')' | b']' | b'}' | b'.'] = value {
                value = rest;
            }
            if start + value.len() == self.offset && self.consume_unit() {
                return Some(Some(ByteRange::new(start, self.offset)));
            }
        }
        Some(Some(ByteRange::new(start, start + value.len())))
    }

    /// Consumes a space and a unit, as in `20.5 C`, but not the `g` of `1 g=2`.
    #[inline(always)]
    fn consume_unit(&mut self) -> bool {
        let [b' ', after @ ..] = self.rest() else {
            return false;
        };
        let length = self.line.find_distance_to(self.offset + 1, *b" \t,;|=:");
        let (word, after) = after.split_at(length);
        let is_unit =
            !matches!(after, [b'=' | b':', ..] | [b' ', b'=' | b':', ..]) && is_common_unit(word);
        self.offset += if is_unit { 1 + length } else { 0 };
        is_unit
    }

    /// Text up to a space, or up to a separator that is not part of it as in `20,5` or `/a?b=1;c=2`.
    #[inline(always)]
    fn parse_unquoted(&mut self, ends_before_phrase: bool) -> &'a [u8] {
        let (bytes, start) = (self.line.bytes, self.offset);
        let is_path = self.rest().first() == Some(&b'/');
        let starts_pair =
            |text| starts_with_key(text) || (ends_before_phrase && starts_with_key_phrase(text));
        loop {
            self.offset += self.line.find_distance_to(self.offset, *b" \t,;|");
            match self.rest() {
                [b',' | b';' | b'|', after @ ..]
                    if after.first().is_some_and(|&next| next > b' ')
                        && (is_path || !starts_pair(after)) =>
                {
                    self.offset += 1;
                }
                _ => return &bytes[start..self.offset],
            }
        }
    }

    fn parse_quoted(&mut self) -> Option<ByteRange> {
        let (bytes, open) = (self.line.bytes, self.offset);
        let mut escaped = false;
        self.offset += 1;
        loop {
            self.offset += self.line.find_distance_to(self.offset, *b"\"\\");
            match self.rest() {
                [b'"', ..] => break,
                [b'\\', _, ..] => (self.offset, escaped) = (self.offset + 2, true),
                _ => return None,
            }
        }
        self.offset += 1;
        let unescaped = escaped.then(|| json::unescape(&bytes[open..self.offset], self.record));
        Some(
            unescaped
                .flatten()
                .unwrap_or(ByteRange::new(open + 1, self.offset - 1)),
        )
    }
}

/// Whether `text` begins with two spaces and a command like PostgreSQL's `execute <unnamed>: SELECT`.
#[inline(always)]
fn starts_with_sql_command(text: &[u8]) -> bool {
    let [b' ', b' ', text @ ..] = text else {
        return false;
    };
    ["execute ", "parse ", "bind "]
        .iter()
        .filter_map(|command| text.strip_prefix(command.as_bytes()))
        .any(|rest| {
            matches!(
                split_while(rest, |byte| !b": ".contains(&byte)).1,
                [b':', b' ', b'a'..=b'z' | b'A'..=b'Z' | b'/' | b' ', ..]
            )
        })
}
