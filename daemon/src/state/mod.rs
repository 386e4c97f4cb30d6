//! Saved states: the schema of each format version, and the file that holds one.
//!
//! Models convert to and from the structs of the current version, so their own types can change freely.

mod file;
pub mod format;
#[allow(missing_docs, reason = "docs/wire-format.md specifies each field")]
pub mod v1;
#[allow(missing_docs, reason = "docs/wire-format.md specifies each field")]
pub mod v2;

pub use file::StateFile;
pub use v2::{Series as StoredSeries, SeriesSet as StoredSeriesSet};

use crate::types::{FileOffset, Origin};
use std::borrow::Cow;

/// The accumulated data of a run.
#[derive(Clone, Debug, Default)]
pub struct State {
    /// Each model, in the order of the plan.
    pub series_sets: Vec<StoredSeriesSet>,
    /// The offsets of each job's followed files.
    pub positions: Vec<Vec<FileOffset>>,
    /// The deduplication state of each job's device frames.
    pub devices: Vec<v2::devices::Devices>,
    /// The publisher, if this state or one that it resumed from was published.
    pub origin: Option<Origin>,
    /// The latest steps of a worker.
    pub recent_steps: v2::steps::RecentSteps,
}

impl State {
    /// Whether it has no series.
    pub fn is_empty(&self) -> bool {
        self.series_sets.iter().all(|set| set.series.is_empty())
    }
}

impl<'a> From<&'a State> for v2::State<'a> {
    fn from(state: &'a State) -> Self {
        Self {
            series_sets: (&state.series_sets).into(),
            offsets: convert_offsets(state.positions.clone()),
            devices: (&state.devices).into(),
            recent_steps: Cow::Borrowed(&state.recent_steps),
            origin: (state.origin.clone()).map(
                |Origin {
                     worker,
                     boot,
                     sequence,
                 }| v2::Origin {
                    worker,
                    boot,
                    sequence,
                },
            ),
        }
    }
}

impl From<v2::State<'_>> for State {
    fn from(state: v2::State) -> Self {
        Self {
            series_sets: state.series_sets.into_owned(),
            positions: convert_offsets(state.offsets),
            devices: state.devices.into_owned(),
            recent_steps: state.recent_steps.into_owned(),
            origin: (state.origin).map(
                |v2::Origin {
                     worker,
                     boot,
                     sequence,
                 }| Origin {
                    worker,
                    boot,
                    sequence,
                },
            ),
        }
    }
}

fn convert_offsets<Source: Into<Target>, Target>(jobs: Vec<Vec<Source>>) -> Vec<Vec<Target>> {
    let convert_job = |offsets: Vec<Source>| offsets.into_iter().map(Into::into).collect();
    jobs.into_iter().map(convert_job).collect()
}
