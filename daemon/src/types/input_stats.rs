//! Counts of used and skipped lines.

use std::collections::BTreeMap;

/// Counts of an input's used and skipped lines.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InputStats {
    /// Every line, headers and blank ones included.
    pub lines: u64,
    /// Lines that produced at least one value.
    pub used: u64,
    /// Lines of files that were not read again because they have been counted. They are not in `lines`.
    pub already_counted: u64,
    /// Rows that `--where`, `--since` or `--until` excluded.
    pub filtered: u64,
    /// Lines that produced no value, by reason.
    pub skipped: BTreeMap<&'static str, SkipStats>,
    /// Invalid values in lines that also had valid ones, by reason.
    pub bad_values: BTreeMap<&'static str, SkipStats>,
}

impl InputStats {
    /// Counts a line that produced no value.
    pub fn skip_line(&mut self, reason: &'static str, line: &[u8]) {
        increment_count(&mut self.skipped, reason, line);
    }

    /// Counts an invalid value in a line that also had valid ones.
    pub fn skip_value(&mut self, reason: &'static str, line: &[u8]) {
        increment_count(&mut self.bad_values, reason, line);
    }

    /// Counts a frame, or a segment that is not a frame, as skipped.
    pub fn skip_frame(&mut self, reason: &'static str, example: &str) {
        self.skip_line(reason, example.as_bytes());
    }

    /// Counts a reading in a frame that is not a finite number.
    pub fn skip_reading(&mut self, reading: f32) {
        self.skip_value("not finite", reading.to_string().as_bytes());
    }

    /// Adds the counts of later lines.
    pub fn add(&mut self, later: &Self) {
        self.lines += later.lines;
        self.used += later.used;
        self.filtered += later.filtered;
        self.already_counted = self.already_counted.saturating_add(later.already_counted);
        let pairs = [
            (&mut self.skipped, &later.skipped),
            (&mut self.bad_values, &later.bad_values),
        ];
        for (totals, additions) in pairs {
            for (reason, addition) in additions {
                (totals.entry(reason))
                    .and_modify(|total| total.count += addition.count)
                    .or_insert_with(|| addition.clone());
            }
        }
    }
}

/// The lines skipped for one reason.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SkipStats {
    /// The number of lines.
    pub count: u64,
    /// An excerpt of the first line.
    pub example: String,
}

fn increment_count(counts: &mut BTreeMap<&str, SkipStats>, reason: &'static str, line: &[u8]) {
    let stats = counts.entry(reason).or_default();
    if stats.count == 0 {
        stats.example = format_excerpt(line);
    }
    stats.count += 1;
}

/// Returns the start of `text`, with control characters escaped.
pub fn format_excerpt(text: &[u8]) -> String {
    const MAX_CHARS: usize = 80;
    let text = String::from_utf8_lossy(&text[..text.len().min(4 * MAX_CHARS + 4)]);
    let mut excerpt = String::new();
    for (count, character) in text.chars().enumerate() {
        match character {
            _ if count == MAX_CHARS => return excerpt + "…",
            _ if character.is_control() => excerpt.extend(character.escape_default()),
            _ => excerpt.push(character),
        }
    }
    excerpt
}
