//! Parses numbers with units, digit grouping and either decimal mark.

use super::{notation, plain, reason, unit};
use crate::decode::DecimalMark::{self, Comma, Point};
use crate::decode::scan::{is_one_of, split_while};
use crate::types::{convert_to_seconds, is_common_unit};

const MISSING: &[&str] = &[
    "", "-", "--", "?", "na", "n/a", "#n/a", "null", "nil", "none", "\\n",
];
const NOT_FINITE: &[&str] = &["nan", "inf", "infinity", "ovf"];
const CURRENCIES: [&str; 4] = ["$", "€", "£", "¥"];
/// No-break, narrow no-break and thin spaces, and the Swiss apostrophes.
const GROUP_MARKS: [&str; 5] = ["\u{a0}", "\u{202f}", "\u{2009}", "'", "’"];

/// A parsed number and its notation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantity<'a> {
    /// Finite. A duration is in seconds.
    pub value: f64,
    /// Empty for none, and `s` for any duration.
    pub unit: &'a [u8],
    /// The evidence that it gives about the decimal mark.
    pub evidence: MarkEvidence,
}

/// The evidence that a number gives about the decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkEvidence {
    /// No evidence, as in `12`.
    None,
    /// The decimal mark is unambiguous, as in `12,5` or `1.234,5`.
    Unambiguous(DecimalMark),
    /// The mark may be a thousands separator, as in `1,234`. It was parsed as a decimal mark.
    Ambiguous(DecimalMark),
}

/// The coarse type of a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CellKind {
    /// A number, with or without a unit.
    Number,
    /// Empty, a missing-value marker, or a non-finite number.
    Missing,
    /// Digits that are not a number: a date, a time or an address.
    Identifier,
    /// Any other text.
    Text,
}

impl CellKind {
    pub fn classify(text: &[u8]) -> Self {
        match parse(text) {
            Ok(_) => Self::Number,
            Err(reason::MISSING | reason::NOT_FINITE | reason::ACCOUNTING_NEGATIVE) => {
                Self::Missing
            }
            Err(_) if sum_nginx_list(text).is_some() => Self::Number,
            Err(_) => match notation::convert_full_width(text) {
                Some(ascii) => Self::classify(&ascii),
                None if matches!(text.trim_ascii(), [b'0'..=b'9', ..]) => Self::Identifier,
                None => Self::Text,
            },
        }
    }
}

/// Parses a whole cell, or returns the skip reason.
pub fn parse(text: &[u8]) -> Result<Quantity<'_>, &'static str> {
    let text = trim_spaces(text);
    let (negative, rest) = sign(text);
    let currency = find_currency(rest);
    let (negative, rest) = match currency.map(|sign| trim_spaces(&rest[sign.len()..])) {
        Some(amount) if negative => (true, amount),
        Some(amount) => sign(amount),
        None => (negative, rest),
    };
    let Some(mut quantity) = parse_unsigned(rest) else {
        return Err(if is_one_of(text, MISSING) {
            reason::MISSING
        } else if is_one_of(rest, NOT_FINITE) {
            reason::NOT_FINITE
        } else if convert_accounting_negative(text).is_some() {
            reason::ACCOUNTING_NEGATIVE
        } else {
            reason::NOT_A_NUMBER
        });
    };
    if let Some(currency) = currency {
        if !quantity.unit.is_empty() {
            return Err(reason::NOT_A_NUMBER);
        }
        quantity.unit = currency.as_bytes();
    }
    if negative {
        quantity.value = -quantity.value;
    }
    if quantity.value.is_finite() {
        Ok(quantity)
    } else {
        Err(reason::NOT_FINITE)
    }
}

/// Whether `text` is a number without a unit, which `95th` and `2m` are not.
pub fn is_bare_number(text: &[u8]) -> bool {
    parse(text).is_ok_and(|quantity| quantity.unit.is_empty())
}

/// Whether `text` is a word that loggers and data sets write in place of a number.
pub fn is_marker_word(text: &[u8]) -> bool {
    const WORDS: [&str; 14] = [
        "bdl", "err", "error", "fail", "failed", "invalid", "miss", "missing", "nd", "nr",
        "offline", "timeout", "trace", "unknown",
    ];
    matches!(text, b"M" | b"T" | b"X" | b"x")
        || is_one_of(text, &WORDS)
        || (!text.is_empty() && text.iter().all(|byte| b"*-./#".contains(byte)))
}

/// The sum of the times that nginx lists for retries and redirects: `0.004, 0.120 : -`.
pub fn sum_nginx_list(text: &[u8]) -> Option<f64> {
    let mut total = None;
    for (index, part) in text.split(|byte| b",:".contains(byte)).enumerate() {
        if index > 0 && !part.starts_with(b" ") {
            return None;
        }
        match part.trim_ascii() {
            b"-" => {}
            part @ [.., b'.', _, _, _] => *total.get_or_insert(0.0) += plain::parse(part, b'.')?,
            _ => return None,
        }
    }
    total.filter(|total: &f64| total.is_finite())
}

/// Rewrites `(12.5)` or `12.5-` with a leading minus. The amount may be a currency or a percentage.
pub fn convert_accounting_negative(text: &[u8]) -> Option<Vec<u8>> {
    let currency = find_currency(text).unwrap_or_default();
    let amount = notation::strip_accounting_sign(text, currency.as_bytes())?;
    let unit = parse(&amount).ok()?.unit;
    (matches!(unit, b"" | b"%") || find_currency(unit).is_some())
        .then(|| [b"-", amount.trim_ascii()].concat())
}

fn find_currency(text: &[u8]) -> Option<&'static str> {
    CURRENCIES
        .into_iter()
        .find(|symbol| text.starts_with(symbol.as_bytes()))
}

fn trim_spaces(text: &[u8]) -> &[u8] {
    let text = text.trim_ascii();
    let spaces = GROUP_MARKS[..3].iter().map(|space| space.as_bytes());
    spaces.fold(text, |text, space| {
        let text = text.strip_prefix(space).unwrap_or(text);
        text.strip_suffix(space).unwrap_or(text)
    })
}

fn sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        // The last two are the typographic minus and the en dash.
        [b'-', rest @ ..] | [0xe2, 0x88, 0x92, rest @ ..] | [0xe2, 0x80, 0x93, rest @ ..] => {
            (true, rest)
        }
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

fn parse_unsigned(text: &[u8]) -> Option<Quantity<'_>> {
    let (value, evidence, rest) = numeral(text)?;
    let suffix = trim_spaces(rest);
    let (value, unit) = if suffix.is_empty() {
        (value, suffix)
    } else if let Some(seconds) = convert_to_seconds(value, suffix) {
        (seconds, &b"s"[..])
    } else if unit::is_plausible_unit(rest) || is_common_unit(suffix) {
        (value, suffix)
    } else {
        (unit::parse_duration(text)?, &b"s"[..])
    };
    Some(Quantity {
        value,
        unit,
        evidence,
    })
}

/// Parses the digits, separators and exponent at the start of `text`, and returns the remainder.
fn numeral(text: &[u8]) -> Option<(f64, MarkEvidence, &[u8])> {
    let digits = |text| split_while(text, |byte| byte.is_ascii_digit());
    let (first, mut rest) = digits(text);
    // Each later run of digits, with the mark before it. Spaces and apostrophes count as b' '.
    let mut runs = [(0, first); 8];
    let mut count = 0;
    while let Some((mark, after)) = mark(rest) {
        let (run, after) = digits(after);
        if run.is_empty() && (mark != b'.' || count > 0) {
            break;
        }
        *runs.get_mut(count)? = (mark, run);
        (count, rest) = (count + 1, after);
    }
    if first.is_empty() && count == 0 {
        return None;
    }
    let may_lead_groups = (1..=3).contains(&first.len()) && first[0] != b'0';
    let (groups, fraction) = match runs[..count] {
        [] => (&[][..], None),
        [.., (b' ', _)] => (&runs[..count], None),
        [.., (before, _), (last, _)] if before == last => (&runs[..count], None),
        [.., last] => (&runs[..count - 1], Some(last)),
    };
    let group_mark = groups.first().map(|&(mark, _)| mark);
    let regular = groups
        .iter()
        .all(|&(mark, run)| Some(mark) == group_mark && run.len() == 3);
    // Four groups separated by points are an IPv4 address.
    let address = group_mark == Some(b'.') && count == 3 && fraction.is_none();
    if group_mark.is_some() && (!may_lead_groups || !regular || address) {
        return None;
    }
    let numeral = &text[..text.len() - rest.len()];
    // An ASCII space separates two numbers, unless a decimal comma indicates French notation.
    if group_mark == Some(b' ') && numeral.contains(&b' ') && !numeral.contains(&b',') {
        return None;
    }
    let (exponent, rest) = exponent(rest);
    let to_decimal_mark = |mark| if mark == b',' { Comma } else { Point };
    let evidence = match (group_mark, fraction) {
        (None, Some((mark, run))) if may_lead_groups && run.len() == 3 && exponent.is_empty() => {
            MarkEvidence::Ambiguous(to_decimal_mark(mark))
        }
        (_, Some((mark, _))) => MarkEvidence::Unambiguous(to_decimal_mark(mark)),
        (Some(b','), None) => MarkEvidence::Unambiguous(Point),
        (Some(b'.'), None) => MarkEvidence::Unambiguous(Comma),
        (_, None) => MarkEvidence::None,
    };
    let (mark, fraction) = fraction.unwrap_or((b'.', &[]));
    let plain_value =
        (groups.is_empty() && exponent.is_empty()).then(|| plain::parse(numeral, mark));
    let value = plain_value.flatten().or_else(|| {
        let mut standard = first.to_vec();
        groups
            .iter()
            .for_each(|(_, run)| standard.extend_from_slice(run));
        standard.extend([&b"."[..], fraction, exponent].concat());
        fast_float2::parse(standard).ok()
    })?;
    Some((value, evidence, rest))
}

fn mark(text: &[u8]) -> Option<(u8, &[u8])> {
    match text {
        [mark @ (b'.' | b',' | b' '), rest @ ..] => Some((*mark, rest)),
        [b'\'' | 0x80.., ..] => {
            let rest = GROUP_MARKS
                .iter()
                .find_map(|mark| text.strip_prefix(mark.as_bytes()));
            Some((b' ', rest?))
        }
        _ => None,
    }
}

fn exponent(text: &[u8]) -> (&[u8], &[u8]) {
    let ([b'e' | b'E', b'+' | b'-', rest @ ..] | [b'e' | b'E', rest @ ..]) = text else {
        return (&[], text);
    };
    match split_while(rest, |byte| byte.is_ascii_digit()) {
        ([], _) => (&[], text),
        (_, rest) => text.split_at(text.len() - rest.len()),
    }
}
