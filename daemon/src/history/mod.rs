//! The time-indexed store: an accumulator for each series and time step, in SQLite.
//!
//! `--history` names the file, and `--step` alone uses a temporary database. A [`Recorder`] writes
//! it, and every reader goes through [`History::merge_steps`].

mod database;
mod query;
mod recorder;
mod step_records;
mod tiers;
mod write;

pub use database::{History, is_history_file};
pub use query::{MergedSteps, StepQuery};
pub use recorder::{Checkpoint, HistoryArgs, Recorder, parse_step};
