//! The report of input statistics.

use super::DeviceReport;
use crate::types::{InputStats, SkipStats};
use serde::Serialize;
use std::collections::BTreeMap;

/// Line counts over all inputs.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(tag = "type", rename = "input")]
pub struct InputReport {
    /// Every line, headers and blank ones included.
    pub lines: u64,
    /// Lines that produced at least one value.
    pub used: u64,
    /// Lines of files that were not read again because they have been counted.
    pub already_counted: u64,
    /// Rows that `--where`, `--since` or `--until` excluded.
    pub filtered: u64,
    /// Data lines that produced no value.
    pub skipped: u64,
    /// The skipped lines by reason.
    pub reasons: BTreeMap<&'static str, u64>,
    /// Invalid values in otherwise used lines, by reason.
    pub bad_values: BTreeMap<&'static str, u64>,
    /// Rows that were older than the window when they arrived.
    pub late_rows: u64,
    /// Rows whose times were far ahead of the others.
    pub outlier_times: u64,
    /// Sustained steps back of a clock.
    pub clock_resets: u64,
    /// Rows of a followed file's backlog that have no timestamp, and so are in no window or step.
    pub undated_rows: u64,
    /// The start of the first line for each reason.
    pub examples: BTreeMap<&'static str, String>,
    /// The devices that have sent frames, each of which counts as a line.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DeviceReport>,
    /// In a live merge (one line per state): the time of each worker's latest state, in Unix seconds.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub workers: BTreeMap<String, f64>,
    /// In a live merge: whether retained states may be missing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
}

impl InputReport {
    /// Builds the report from input statistics.
    pub fn new(stats: &InputStats, devices: Vec<DeviceReport>) -> Self {
        let count_by_reason = |by_reason: &BTreeMap<_, SkipStats>| {
            by_reason
                .iter()
                .map(|(&reason, lines)| (reason, lines.count))
                .collect()
        };
        let entries = stats.bad_values.iter().chain(&stats.skipped);
        Self {
            devices,
            workers: BTreeMap::new(),
            late_rows: 0,
            outlier_times: 0,
            clock_resets: 0,
            undated_rows: 0,
            lines: stats.lines,
            used: stats.used,
            filtered: stats.filtered,
            already_counted: stats.already_counted,
            incomplete: false,
            skipped: stats.skipped.values().map(|lines| lines.count).sum(),
            reasons: count_by_reason(&stats.skipped),
            bad_values: count_by_reason(&stats.bad_values),
            examples: entries
                .map(|(&reason, lines)| (reason, lines.example.clone()))
                .collect(),
        }
    }

    fn format_time_messages(&self) -> impl Iterator<Item = String> {
        let entries = [
            (
                self.late_rows,
                "late row",
                "older than the window on arrival",
            ),
            (
                self.outlier_times,
                "outlier time",
                "far ahead of the other rows",
            ),
            (
                self.clock_resets,
                "clock reset",
                "time stepped back and continued from there",
            ),
            (
                self.undated_rows,
                "undated row",
                "written before this run, with no timestamp for a window or step; see --time",
            ),
        ];
        (entries.into_iter().filter(|&(count, ..)| count > 0)).map(|(count, noun, cause)| {
            format!(
                "{}: {cause}",
                super::text::format_count_with_noun(count, noun)
            )
        })
    }

    /// Formats one message per skip reason, by descending count. Examples are not escaped.
    pub fn format_skip_messages(&self) -> Vec<String> {
        let lines = self
            .reasons
            .iter()
            .map(|(reason, &count)| (count, "line", reason));
        let values = self
            .bad_values
            .iter()
            .map(|(reason, &count)| (count, "value", reason));
        let mut entries: Vec<_> = lines.chain(values).collect();
        entries.sort_by_key(|&(count, ..)| std::cmp::Reverse(count));
        let format_message = |(count, noun, reason)| {
            let example = self
                .examples
                .get(reason)
                .filter(|example| !example.is_empty());
            let example = example
                .map(|example| format!(", first in `{example}`"))
                .unwrap_or_default();
            format!(
                "{} skipped: {reason}{example}",
                super::text::format_count_with_noun(count, noun)
            )
        };
        let devices = self
            .devices
            .iter()
            .filter(|device| device.lost > 0 || device.repeated > 0 || device.boots > 1);
        let counted_lines = super::text::format_count_with_noun(self.already_counted, "line");
        let filtered_rows = super::text::format_count_with_noun(self.filtered, "row");
        let notes = [
            (self.filtered > 0).then(|| format!("{filtered_rows} filtered out")),
            (self.already_counted > 0)
                .then(|| format!("{counted_lines} already counted, and not read again")),
            self.incomplete
                .then(|| "incomplete: the broker may not have sent every retained state".into()),
        ];
        entries
            .into_iter()
            .map(format_message)
            .chain(notes.into_iter().flatten())
            .chain(self.format_time_messages())
            .chain(devices.map(DeviceReport::format_summary))
            .collect()
    }
}
