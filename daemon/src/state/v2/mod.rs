//! Format version 2, which this release writes. Each component has a file with its structs and its
//! migration from version 1. A component whose layout is unchanged re-exports that of version 1.

pub mod accumulator;
pub mod devices;
pub mod knn;
pub mod monitor;
pub mod offsets;
pub mod panes;
mod series;
pub mod steps;

pub use super::v1::Origin;
pub use series::{Field, Series, SeriesSet};

use super::v1;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// The body of a state. The large fields are borrowed for serialization.
#[derive(Debug, Serialize, Deserialize)]
pub struct State<'a> {
    pub series_sets: Cow<'a, [SeriesSet]>,
    pub offsets: Vec<Vec<offsets::FileOffset>>,
    pub devices: Cow<'a, [devices::Devices]>,
    pub origin: Option<Origin>,
    pub recent_steps: Cow<'a, steps::RecentSteps>,
}

pub fn migrate_state(state: v1::State) -> Result<State<'static>> {
    let series_sets = state
        .series_sets
        .into_iter()
        .map(series::migrate_series_set);
    Ok(State {
        series_sets: series_sets.collect::<Result<_>>()?,
        offsets: state
            .offsets
            .into_iter()
            .map(offsets::migrate_offsets)
            .collect(),
        devices: state
            .devices
            .into_iter()
            .map(devices::migrate_devices)
            .collect(),
        origin: state.origin,
        recent_steps: Cow::default(),
    })
}
