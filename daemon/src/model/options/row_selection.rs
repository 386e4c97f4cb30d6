//! The input flags that select the rows and values of a model, as a state or a history records them.
//!
//! A flag that was not given has an empty entry. A flag without an entry is unknown, and matches any value.

use crate::report::text::escape_control_characters;
use crate::transform::{normalize_condition, normalize_derivation};
use crate::types::Settings;
use anyhow::{Result, ensure};

/// The flags, without dashes.
pub const ROW_SELECTION_KEYS: &[&str] = &[
    "where",
    "derive",
    "since",
    "until",
    "pattern",
    "missing",
    "fold-ids",
    "pool-topics",
];
const SWITCH_KEYS: [&str; 2] = ["fold-ids", "pool-topics"];

/// Sets an entry of `settings` for each row selection flag, from the flags of an input.
pub fn record_row_selection(settings: &mut Settings, input_settings: &Settings) {
    for &key in ROW_SELECTION_KEYS {
        let mut values = input_settings.0.get(key).cloned().unwrap_or_default();
        if SWITCH_KEYS.contains(&key) {
            values.retain(|value| value != "false");
        }
        settings.0.insert(key.into(), values);
    }
}

/// Returns the entries of `settings` that are flags of the model itself.
pub fn remove_row_selection(settings: &Settings) -> Settings {
    let mut settings = settings.clone();
    (settings.0).retain(|key, _| !ROW_SELECTION_KEYS.contains(&key.as_str()));
    settings
}

/// Removes each row selection flag from `settings` unless `other` has an equivalent one.
pub fn retain_common_row_selection(settings: &mut Settings, other: &Settings) {
    settings.0.retain(|key, values| {
        !ROW_SELECTION_KEYS.contains(&key.as_str())
            || (other.0.get(key)).is_some_and(|other| are_equivalent(key, values, other))
    });
}

/// Checks that `current` selects the same rows and values as `saved`.
pub fn check_row_selection(current: &Settings, saved: &Settings) -> Result<()> {
    for &key in ROW_SELECTION_KEYS {
        if let Some((current, saved)) = current.0.get(key).zip(saved.0.get(key)) {
            ensure!(
                are_equivalent(key, current, saved),
                "--{key} mismatch: the file was made with {}, this run has {}",
                format_flag(key, saved),
                format_flag(key, current)
            );
        }
    }
    Ok(())
}

fn are_equivalent(key: &str, first: &[String], second: &[String]) -> bool {
    let normalize_values = |values: &[String]| {
        let mut values = Vec::from_iter(values.iter().map(|value| match key {
            "where" => normalize_condition(value),
            "derive" => normalize_derivation(value),
            _ => value.clone(),
        }));
        // A derivation can read earlier ones, so only their order matters.
        if key != "derive" {
            values.sort();
            values.dedup();
        }
        values
    };
    first == second || normalize_values(first) == normalize_values(second)
}

fn format_flag(key: &str, values: &[String]) -> String {
    let format_value = |value: &String| format!("--{key} '{}'", escape_control_characters(value));
    match values {
        [] => format!("no --{key}"),
        _ if SWITCH_KEYS.contains(&key) => format!("--{key}"),
        _ => Vec::from_iter(values.iter().map(format_value)).join(" "),
    }
}
