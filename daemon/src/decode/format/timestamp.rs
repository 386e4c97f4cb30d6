//! Finds the extent of a timestamp at the start of a line, from its shape alone.

use crate::decode::scan::split_while;
use crate::decode::value::time::find_zone_offset;

// In a shape, `9` is a digit, `0` an optional digit, `A` a capital letter, `a` a small letter, `_` an
// optional space, and `-` any date separator.
const NUMERIC_DATE_SHAPES: [&[u8]; 6] = [
    b"9999-90-90",
    b"90-90-9900",
    b"90-Aaa-9900",
    b"90 Aaa 9999",
    b"99999999",
    b"9999",
];
const NAMED_DATE_SHAPES: [&[u8]; 4] = [
    b"Aaa _90",
    b"Aaa Aaa _90",
    b"Aaa, 90 Aaa 9999",
    b"Aaa 9999-99-99",
];

/// Returns the length of a date and clock, a clock with seconds, or an epoch count at the start of
/// `text`. The result does not depend on the values of the digits.
#[inline]
pub fn measure_timestamp(text: &[u8]) -> Option<usize> {
    let shapes = match text.first()? {
        b'0'..=b'9' => &NUMERIC_DATE_SHAPES[..],
        b'A'..=b'W' => &NAMED_DATE_SHAPES[..],
        _ => return None,
    };
    let skip_date_and_clock = |shape: &&[u8]| {
        let after_date = skip_shape(text, shape)?;
        let after_year = skip_shape(after_date, b", 9999")
            .or_else(|| skip_shape(after_date, b" 9999"))
            .filter(|_| shape[0] == b'A');
        let ([b',', b' ', clock @ ..] | [b' ' | b'T' | b':' | b'_' | b'-', clock @ ..]) =
            after_year.unwrap_or(after_date)
        else {
            return None;
        };
        let after_clock = skip_shape(clock, b"90:99:99").or_else(|| match *shape {
            b"9999" => None,
            b"99999999" => skip_shape(clock, b"999999").filter(|_| after_date[0] != b' '),
            _ => skip_shape(clock, b"90:99"),
        })?;
        let rest = skip_zone(skip_fraction(after_clock));
        // `ctime` writes the year last.
        Some(
            skip_shape(rest, b" 9999")
                .filter(|rest| *shape == b"Aaa Aaa _90" && is_boundary(rest))
                .unwrap_or(rest),
        )
    };
    let rest = shapes.iter().find_map(skip_date_and_clock).or_else(|| {
        if let Some(rest) = skip_shape(text, b"900:99:99") {
            return Some(skip_zone(skip_fraction(rest)));
        }
        let (digits, rest) = split_while(text, |byte| byte.is_ascii_digit());
        matches!(digits.len(), 10 | 13 | 14 | 16 | 19).then(|| skip_fraction(rest))
    })?;
    is_boundary(rest).then(|| text.len() - rest.len())
}

/// Returns the timestamp at the start of `line`, which may be in brackets.
pub fn find_leading_timestamp(line: &[u8]) -> Option<&[u8]> {
    let line = line.trim_ascii_start();
    let text = line.strip_prefix(b"[").unwrap_or(line);
    Some(&text[..measure_timestamp(text)?])
}

#[inline(always)]
fn is_boundary(rest: &[u8]) -> bool {
    !rest.first().is_some_and(u8::is_ascii_alphanumeric)
        && !matches!(rest, [b':' | b'.', b'0'..=b'9', ..])
}

#[inline(always)]
fn skip_shape<'a>(mut text: &'a [u8], shape: &[u8]) -> Option<&'a [u8]> {
    for &class in shape {
        let is_match = text.first().is_some_and(|&byte| match class {
            b'9' | b'0' => byte.is_ascii_digit(),
            b'A' => byte.is_ascii_uppercase(),
            b'a' => byte.is_ascii_lowercase(),
            b'_' => byte == b' ',
            b'-' => matches!(byte, b'-' | b'/' | b'.'),
            _ => byte == class,
        });
        if is_match {
            text = &text[1..];
        } else if !matches!(class, b'0' | b'_') {
            return None;
        }
    }
    Some(text)
}

fn skip_fraction(mut text: &[u8]) -> &[u8] {
    while let [b'.' | b',', b'0'..=b'9', rest @ ..] = text {
        text = split_while(rest, |byte| byte.is_ascii_digit()).1;
    }
    text
}

/// Skips AM or PM, an offset and an abbreviation, each if present.
fn skip_zone(text: &[u8]) -> &[u8] {
    let mut text = match text {
        [b'Z', rest @ ..] => return rest,
        [b' ', b'A' | b'P', b'M', rest @ ..] if is_boundary(rest) => rest,
        _ => text,
    };
    if let [b' ', b'+' | b'-', digits @ ..] | [b'+' | b'-', digits @ ..] = text {
        // After a space, `-05` could be a reading. PostgreSQL's offset precedes its process ID.
        let hours_only =
            skip_shape(digits, b"99").filter(|rest| text[0] != b' ' || rest.starts_with(b" ["));
        let rest = skip_shape(digits, b"99:99")
            .or_else(|| skip_shape(digits, b"9999"))
            .or(hours_only);
        text = rest.filter(|rest| is_boundary(rest)).unwrap_or(text);
    }
    match split_while(text.strip_prefix(b" ").unwrap_or_default(), |byte| {
        byte.is_ascii_uppercase()
    }) {
        (word, rest @ ([] | [b' ' | b']' | b',', ..] | [b':', b':' | b'[' | b'@', ..]))
            if word.len() > 1 && find_zone_offset(word).is_some() =>
        {
            rest
        }
        _ => text,
    }
}
