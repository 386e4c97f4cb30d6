//! Instants and ranges in Unix seconds.

use serde::Serialize;
use std::time::SystemTime;

/// The times from `start` to `end`, in Unix seconds. A step excludes its end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct TimeRange {
    /// The first instant.
    pub start: f64,
    /// The instant at which the range ends.
    pub end: f64,
}

impl TimeRange {
    /// Converts a range of ticks.
    pub fn from_ticks(start: i64, end: i64) -> Self {
        Self {
            start: ticks_to_seconds(start),
            end: ticks_to_seconds(end),
        }
    }
}

/// Converts microsecond ticks to seconds.
pub fn ticks_to_seconds(ticks: i64) -> f64 {
    ticks as f64 / 1e6
}

/// Returns Unix seconds, which unlike a monotonic clock are comparable across restarts and hosts.
pub fn get_unix_time() -> f64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs_f64()
}
