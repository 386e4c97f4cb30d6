//! Distinguishes a newer version of a published state from a state with different rows.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

/// The publisher and version of a state.
///
/// States with the same worker and boot may contain the same rows, so only the latest is merged.
/// A run that resumes from a state keeps both fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The name of the process that created the state.
    pub worker: String,
    /// Distinguishes the states created under that name.
    pub boot: u64,
    /// Increases with each version. It follows Unix time in microseconds, so that a run that resumes
    /// from a checkpoint supersedes the versions published after that checkpoint.
    pub sequence: u64,
}

impl Origin {
    /// Creates the origin of a new state. `repeatable_inputs` are those that a later run would read
    /// from the start. If there are any, that run gets the same boot ID and replaces this state.
    pub fn new(worker: String, mut repeatable_inputs: Vec<String>) -> Self {
        repeatable_inputs.sort();
        let boot = if repeatable_inputs.is_empty() {
            RandomState::new().hash_one(&worker)
        } else {
            crc::Crc::<u64>::new(&crc::CRC_64_XZ).checksum(repeatable_inputs.join("\0").as_bytes())
        };
        Self {
            worker,
            boot,
            sequence: 0,
        }
    }

    /// Increments the version.
    pub fn advance_sequence(&mut self) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.sequence = (self.sequence.saturating_add(1)).max(now.as_micros() as u64);
    }

    /// The creation time of this version, in Unix seconds.
    pub fn get_time(&self) -> f64 {
        self.sequence as f64 / 1e6
    }
}
