//! Human-readable formatting of numbers and names.

use super::Event;
use crate::types::SeriesId;
use std::fmt;
use unicode_width::UnicodeWidthStr;

/// Formats a count with thousands separators: `1,234,567`.
pub fn format_count(value: u64) -> String {
    let digits = value.to_string();
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    groups.join(",")
}

/// Formats a count with a pluralised noun: `1 row`, `2,000 rows`.
pub fn format_count_with_noun(value: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        format_count(value),
        if value == 1 { "" } else { "s" }
    )
}

/// Formats `value` with enough significant digits to resolve `spread` / 100, and at least four.
/// 47.3977419 keeps all digits if `spread` is small, and becomes 47.4 if `spread` is 0.
pub fn format_number(value: f64, spread: f64) -> String {
    if !value.is_finite() {
        return "-".into();
    }
    if value == 0.0 {
        return "0".into();
    }
    let magnitude = value.abs().log10().floor() as i32;
    let required_digits = if spread > 0.0 && spread.is_finite() {
        magnitude - spread.log10().floor() as i32 + 3
    } else {
        0
    };
    let digits = required_digits
        .clamp(4, 15)
        .max(if magnitude < 10 { magnitude + 1 } else { 0 });
    let rounded: f64 = format!("{value:.*e}", digits as usize - 1)
        .parse()
        .unwrap_or(value);
    if (-4..10).contains(&magnitude) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}

/// Formats a probability as a percentile name: `p99.9`.
pub fn format_quantile_name(probability: f64) -> String {
    format!("p{}", format_number(100.0 * probability, 1e-4))
}

/// Formats a share: `63%`, `0.4%` or `under 0.1%`.
pub fn format_percent(share: f64) -> String {
    match 100.0 * share {
        ..0.05 => "under 0.1%".into(),
        percent @ (..9.95 | 99.0..99.95) => format!("{percent:.1}%"),
        percent => format!("{percent:.0}%"),
    }
}

/// Joins `phrases` into lines of at most `width` cells.
pub fn wrap_phrases(phrases: impl IntoIterator<Item = String>, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for phrase in phrases {
        match lines
            .last_mut()
            .filter(|line| line.width() + 3 + phrase.width() <= width)
        {
            Some(line) => *line += &format!("   {phrase}"),
            None => lines.push(phrase),
        }
    }
    lines
}

/// Pads `rows` into columns: the first is aligned left, and the others right.
pub fn align_columns(rows: &[Vec<String>]) -> Vec<String> {
    let mut widths = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        widths
            .iter_mut()
            .zip(row)
            .for_each(|(width, cell)| *width = cell.width().max(*width));
    }
    let align_row = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .enumerate()
            .map(|(column, (cell, width))| {
                let padding = " ".repeat(width - cell.width());
                if column == 0 {
                    format!("{cell}{padding}")
                } else {
                    format!("{padding}{cell}")
                }
            });
        cells.collect::<Vec<_>>().join("  ")
    };
    rows.iter().map(align_row).collect()
}

/// Escapes control characters and bidirectional overrides, so that `text` is safe on a terminal.
pub fn escape_control_characters(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Writes a warning to stderr. Write errors are ignored.
pub fn warn(message: impl fmt::Display) {
    use std::io::Write;
    let lines: Vec<_> = message
        .to_string()
        .lines()
        .map(escape_control_characters)
        .collect();
    let _ = writeln!(std::io::stderr(), "densight: {}", lines.join("\n"));
}

/// `latency route=/login status=200`, not escaped.
impl fmt::Display for SeriesId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.series)?;
        self.labels
            .iter()
            .try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

/// A human-readable line, not escaped.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prediction(prediction) => prediction.fmt(f),
            Self::Alert(alert) => alert.fmt(f),
            Self::Score(score) => score.fmt(f),
            Self::Step(report) => write!(f, "a step of {}", report.id),
        }
    }
}
