//! The allow-list of settings in a state. A state may come from another host, so no listed flag
//! names a file or an address.

use super::row_selection::ROW_SELECTION_KEYS;
use crate::types::Settings;
use anyhow::{Result, bail};

const STORED_KEYS: &[&[&str]] = &[
    &["by", "max-series", "window", "half-life"],
    &["learn", "sensitivity", "accept-after", "rule"],
    &["method", "kernel", "bandwidth", "grid", "at"],
    &["field", "f", "bounds", "knots", "quantiles"],
    &["x", "y", "k", "scale", "weights", "predictions"],
    &["horizon", "lags", "circular"],
    ROW_SELECTION_KEYS,
];

fn is_stored_key(key: &str) -> bool {
    STORED_KEYS.iter().any(|keys| keys.contains(&key))
}

/// Returns the settings that are written to a state.
pub fn select_stored_settings(settings: &Settings) -> Settings {
    let mut stored = settings.clone();
    stored.0.retain(|key, _| is_stored_key(key));
    stored
}

/// Checks that the settings read from a state are all on the allow-list.
pub fn check_stored_settings(settings: &Settings) -> Result<()> {
    match settings.0.keys().find(|key| !is_stored_key(key)) {
        Some(key) => bail!("the setting {key:?} is not allowed in a state"),
        None => Ok(()),
    }
}
