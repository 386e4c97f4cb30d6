//! Rewrites rare notations of a number in the notation that `number` parses.

/// The distance from the full-width forms, U+FF01 to U+FF5E, to their ASCII characters.
const FULL_WIDTH_OFFSET: u32 = 0xfee0;

/// Replaces full-width forms by ASCII, if `text` has any.
pub fn convert_full_width(text: &[u8]) -> Option<Vec<u8>> {
    // Every full-width form starts with this byte in UTF-8.
    text.contains(&0xef).then_some(())?;
    let convert = |character| match character {
        '\u{ff01}'..='\u{ff5e}' => char::from((u32::from(character) - FULL_WIDTH_OFFSET) as u8),
        '\u{ffe5}' => '¥',
        '\u{3000}' => ' ',
        _ => character,
    };
    let converted: String = str::from_utf8(text).ok()?.chars().map(convert).collect();
    (converted.as_bytes() != text).then(|| converted.into_bytes())
}

/// Removes the sign from `(12.5)`, `12.5-` or `$(12.5)`, where `currency` is the text's leading symbol.
pub fn strip_accounting_sign(text: &[u8], currency: &[u8]) -> Option<Vec<u8>> {
    let ([b'(', amount @ .., b')'] | [amount @ .., b'-']) = text[currency.len()..].trim_ascii()
    else {
        return None;
    };
    let has_other_sign = amount.iter().any(|byte| b"()+-".contains(byte));
    (!has_other_sign).then(|| [currency, amount].concat())
}
