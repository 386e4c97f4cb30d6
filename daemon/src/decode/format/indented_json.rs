//! Joins the lines of indented JSON objects, alone or in an array, so that each is one line.

use std::mem;

use crate::types::MAX_LINE_BYTES;

/// The result of adding a line to an unterminated object.
pub enum JoinOutcome {
    Incomplete,
    /// One or more complete objects, on one line.
    Complete(Vec<u8>),
    /// The lines before this one are not a complete object. The new line was not consumed.
    Invalid(Vec<u8>),
}

/// The lines of an unterminated object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IndentedJson {
    text: Vec<u8>,
    /// The number of open braces.
    depth: usize,
    /// The indentation of the object's first line, in bytes.
    indentation: usize,
}

impl IndentedJson {
    /// Whether `line` only opens an object, perhaps as an array's first element.
    pub fn is_opening_line(line: &[u8]) -> bool {
        matches!(line.trim_ascii(), b"{" | b"[{" | b"[ {")
    }

    /// Whether `line` only opens or closes an array.
    pub fn is_array_bracket(line: &[u8]) -> bool {
        matches!(line.trim_ascii(), b"[" | b"]")
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Removes and returns the text of the unterminated object.
    pub fn take_text(&mut self) -> Vec<u8> {
        mem::take(self).text
    }

    /// Adds a line, which is an opening line if no object is open.
    pub fn push_line(&mut self, line: &[u8]) -> JoinOutcome {
        let (trimmed, indentation) = (
            line.trim_ascii(),
            line.len() - line.trim_ascii_start().len(),
        );
        if self.is_empty() {
            *self = Self {
                text: vec![b'{'],
                depth: 1,
                indentation,
            };
            return JoinOutcome::Incomplete;
        }
        // A nested object is indented further, unless nothing is indented.
        let is_nested = indentation > self.indentation
            || matches!(self.text[..], [.., b'[' | b':'] | [.., b'}', b',']);
        let is_free_text = self.text.len() == 1 && !matches!(trimmed, [] | [b'"' | b'}', ..]);
        if (trimmed.starts_with(b"{") && !is_nested)
            || is_free_text
            || self.text.len() + trimmed.len() > MAX_LINE_BYTES
        {
            return JoinOutcome::Invalid(self.take_text());
        }
        let (mut is_quoted, mut is_escaped, mut complete_length) = (false, false, 0);
        for &byte in trimmed {
            self.text.push(byte);
            match byte {
                _ if mem::take(&mut is_escaped) => {}
                b'\\' => is_escaped = is_quoted,
                b'"' => is_quoted = !is_quoted,
                b'{' if !is_quoted => self.depth += 1,
                b'}' if !is_quoted && self.depth > 0 => {
                    self.depth -= 1;
                    complete_length = if self.depth == 0 {
                        self.text.len()
                    } else {
                        complete_length
                    };
                }
                _ => {}
            }
        }
        if complete_length == 0 {
            return JoinOutcome::Incomplete;
        }
        // In `}, {` the next object has begun.
        let mut remainder = self.text.split_off(complete_length);
        remainder.drain(..memchr::memchr(b'{', &remainder).unwrap_or(remainder.len()));
        JoinOutcome::Complete(mem::replace(&mut self.text, remainder))
    }
}
