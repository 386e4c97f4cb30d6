//! Uncommon unit suffixes, and durations as Go writes them.

use super::plain;
use crate::decode::scan::{is_one_of, split_while};
use crate::types::convert_to_seconds;

/// Whether `suffix`, which directly follows a number, can be a unit rather than part of a word.
pub fn is_plausible_unit(suffix: &[u8]) -> bool {
    let hexadecimal = suffix.len() > 1 && suffix.iter().all(u8::is_ascii_hexdigit);
    let letters = str::from_utf8(suffix).is_ok_and(|suffix| {
        suffix.starts_with(char::is_alphabetic)
            && suffix
                .chars()
                .all(|c| c.is_alphabetic() || "/²³".contains(c))
    });
    let not_units = ["st", "nd", "rd", "th", "xx", "e", "am", "pm", "z"];
    letters && suffix.len() <= 8 && !hexadecimal && !is_one_of(suffix, &not_units)
}

/// Parses a sum of terms such as `1h2m0.5s` into seconds.
#[inline]
pub fn parse_duration(mut text: &[u8]) -> Option<f64> {
    let mut total = 0.0;
    loop {
        let (number, rest) = split_while(text, |byte| byte.is_ascii_digit() || byte == b'.');
        let (unit, rest) = split_while(rest, |byte| !byte.is_ascii_digit());
        let unit = match unit.trim_ascii() {
            b"m" => b"min",
            unit => unit,
        };
        total += convert_to_seconds(plain::parse(number, b'.')?, unit)?;
        if rest.is_empty() {
            return total.is_finite().then_some(total);
        }
        text = rest;
    }
}
