//! Decides which of the words before a `:` or `=` are the key, as in `Accel X`, `Label 1`, `3V3` and
//! `Inside (C)`.

use std::ops::Range;

use super::prefix::LEVELS;
use crate::decode::scan::{is_one_of, split_while};
use crate::types::is_common_unit;

/// Maximum number of words in a key. A longer phrase is a sentence, whose last word is the key.
const MAX_KEY_WORDS: usize = 5;
/// Maximum lookahead for a key after a separator, which keeps parsing linear.
const MAX_KEY_BYTES: usize = 64;
/// Words after which a number varies from line to line, and so is not part of a key.
const COUNTER_WORDS: &[&str] = &[
    "attempt",
    "batch",
    "client",
    "connection",
    "count",
    "cycle",
    "episode",
    "epoch",
    "frame",
    "id",
    "iter",
    "iteration",
    "job",
    "line",
    "loop",
    "measurement",
    "message",
    "packet",
    "pid",
    "reading",
    "record",
    "request",
    "round",
    "row",
    "run",
    "sample",
    "seq",
    "status",
    "step",
    "task",
    "test",
    "thread",
    "trial",
    "user",
    "worker",
];
/// Words after which `7:30` is a time of day.
const PREPOSITIONS: &[&str] = &[
    "after", "at", "before", "by", "for", "from", "in", "is", "of", "on", "since", "time", "to",
    "until", "up", "uptime",
];

/// The bytes that a word can have after its first.
static IS_KEY_BYTE: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < table.len() {
        table[byte] = matches!(byte as u8, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | 0x80..)
            || matches!(
                byte as u8,
                b'_' | b'.' | b'-' | b'/' | b'#' | b'@' | b'%' | b'^' | b'(' | b')' | b'[' | b']'
            );
        byte += 1;
    }
    table
};

/// The consecutive words before the current offset.
#[derive(Default)]
pub struct KeyPhrase {
    start: usize,
    last_word: Range<usize>,
    word_count: usize,
}

impl KeyPhrase {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.word_count = 0;
    }

    /// Adds the word at `offset`, and returns its end, or `None` if no key can contain it.
    #[inline(always)]
    pub fn push_word(&mut self, line: &[u8], offset: usize) -> Option<usize> {
        let text = &line[offset..];
        let length = if is_key_start(text[0]) {
            measure_word(text)
        } else {
            self.measure_qualifier(line, text)?
        };
        if self.word_count == 0 || is_one_of(&line[self.last_word.clone()], LEVELS) {
            (self.start, self.word_count) = (offset, 0);
        }
        self.last_word = offset..offset + length;
        self.word_count += 1;
        Some(offset + length)
    }

    /// Measures a word that does not start with a letter: an index, a unit in brackets or `3V3`.
    #[inline(never)]
    fn measure_qualifier(&self, line: &[u8], text: &[u8]) -> Option<usize> {
        let text = &text[..text.len().min(MAX_KEY_BYTES)];
        let (word, rest) = text.split_at(measure_word(text));
        let is_last = measure_sign(rest).is_some();
        if is_digit_led_name(word) {
            let is_first = self.word_count == 0 && word.iter().any(u8::is_ascii_uppercase);
            return (is_first || is_last).then_some(word.len());
        }
        let previous = line
            .get(self.last_word.clone())
            .filter(|word| self.word_count > 0 && !is_one_of(word, LEVELS))?;
        match text[0] {
            b'(' | b'[' => {
                let (inside, [b')' | b']', rest @ ..]) =
                    split_while(&text[1..], |byte| !b")]:=\",;|".contains(&byte))
                else {
                    return None;
                };
                let is_process_id = inside.len() > 2 && inside.iter().all(u8::is_ascii_digit);
                ((measure_sign(rest).is_some() && !is_process_id) || is_common_unit(inside))
                    .then_some(inside.len() + 2)
            }
            b'%' => Some(word.len()),
            b'0'..=b'9' | b'#' => {
                let digits = word.strip_prefix(b"#").unwrap_or(word);
                let is_index = (1..=2 + usize::from(is_last)).contains(&digits.len())
                    && digits.iter().all(u8::is_ascii_digit);
                let follows_name = is_key_start(previous[0]) && !is_one_of(previous, PREPOSITIONS);
                (is_index && follows_name && !is_one_of(previous, COUNTER_WORDS))
                    .then_some(word.len())
            }
            _ => None,
        }
    }

    /// Returns the length of the `12` in `Sample 12: 20.5`, which is not part of the key.
    pub fn measure_counter(&self, line: &[u8], offset: usize) -> Option<usize> {
        let (digits, rest) = split_while(&line[offset..], |byte| {
            byte.is_ascii_digit() || byte == b'#'
        });
        (self.word_count > 0
            && rest.starts_with(b": ")
            && is_one_of(&line[self.last_word.clone()], COUNTER_WORDS))
        .then_some(digits.len())
    }

    /// Returns the key. In logfmt it is the last word, unless that alone would be an axis or an index.
    #[inline(always)]
    pub fn get_key(&self, line: &[u8], is_logfmt: bool) -> Range<usize> {
        if self.word_count == 1 {
            return self.last_word.clone();
        }
        let last_word = &line[self.last_word.clone()];
        let is_qualifier = !is_key_start(last_word[0]) && !is_digit_led_name(last_word);
        let uses_phrase = is_qualifier
            || match is_logfmt {
                true => self.word_count == 2 && is_axis(last_word),
                false => self.word_count <= MAX_KEY_WORDS,
            };
        if uses_phrase {
            self.start..self.last_word.end
        } else {
            self.last_word.clone()
        }
    }

    /// Returns the whole phrase, if it has two words.
    #[inline(always)]
    pub fn get_word_pair(&self) -> Option<Range<usize>> {
        (self.word_count == 2).then_some(self.start..self.last_word.end)
    }
}

#[inline(always)]
pub fn is_axis(word: &[u8]) -> bool {
    matches!(word, [b'x'..=b'z' | b'X'..=b'Z'])
}

#[inline(always)]
fn is_key_start(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'@' | 0x80..)
}

/// Whether `word` is a name such as `3V3` or `12V_rail`, rather than a number or part of a date.
fn is_digit_led_name(word: &[u8]) -> bool {
    let (digits, rest) = split_while(word, |byte| byte.is_ascii_digit() || byte == b'.');
    (1..=3).contains(&digits.len())
        && word[0] != b'.'
        && rest.first().is_some_and(u8::is_ascii_alphabetic)
}

#[inline(always)]
pub fn measure_word(text: &[u8]) -> usize {
    split_while(text, |byte| IS_KEY_BYTE[usize::from(byte)])
        .0
        .len()
}

/// Returns the length of the spaces and the `=` or `:` at the start of `text`.
#[inline(always)]
pub fn measure_sign(text: &[u8]) -> Option<usize> {
    match split_while(text, |byte| byte == b' ') {
        (spaces, [b'=' | b':', ..]) => Some(spaces.len() + 1),
        _ => None,
    }
}

/// Whether `text` begins with a word and its `=` or `:`.
#[inline(always)]
pub fn starts_with_key(text: &[u8]) -> bool {
    let text = &text[..text.len().min(MAX_KEY_BYTES)];
    text.first().is_some_and(|&first| is_key_start(first))
        && matches!(
            text[measure_word(text)..],
            [b'=' | b':', ..] | [b' ', b'=' | b':', ..]
        )
}

/// Whether `text` begins with several words, or with a name such as `3V3`, and their `=` or `:`.
pub fn starts_with_key_phrase(text: &[u8]) -> bool {
    let text = &text[..text.len().min(MAX_KEY_BYTES)];
    let (phrase, [b'=' | b':', ..]) = split_while(text, |byte| {
        IS_KEY_BYTE[usize::from(byte)] || b" *".contains(&byte)
    }) else {
        return false;
    };
    let phrase = phrase.trim_ascii_end();
    phrase.first().is_some_and(|&first| is_key_start(first))
        || (is_digit_led_name(phrase) && !phrase.contains(&b' '))
}
