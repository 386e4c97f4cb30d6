//! A model and its series.

use super::{accumulator, devices, knn, monitor, panes};
use crate::state::v1;
use crate::types::{SeriesId, Settings, ticks_to_seconds};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub use v1::Field;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SeriesSet {
    /// The model's command.
    pub kind: String,
    pub settings: Settings,
    /// The current time at saving, in Unix seconds, if the set uses time.
    pub now: Option<f64>,
    /// Whether `now` is from the rows' own timestamps, and so does not follow the wall clock.
    pub has_event_times: bool,
    pub series: Vec<Series>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub overflow: bool,
    pub fields: Vec<Field>,
    pub outside_count: u64,
    pub panes: panes::PaneStore,
    /// The model's serialized tracker; empty if it has none.
    pub tracker: Vec<u8>,
    pub monitor: Option<Box<monitor::Monitor>>,
    pub rules: monitor::Rules,
    pub device_sketches: devices::Sketches,
}

impl SeriesSet {
    /// Adds `shift` to every timestamp of a set with time-based retention.
    pub fn shift_ticks(&mut self, shift: i64) {
        self.now = self.now.map(|now| now + ticks_to_seconds(shift));
        self.series
            .iter_mut()
            .for_each(|series| series.panes.shift_ticks(shift));
    }
}

impl Series {
    pub fn get_id(&self) -> SeriesId {
        SeriesId {
            series: self.name.as_str().into(),
            labels: self.labels.clone(),
            overflow: self.overflow,
        }
    }
}

pub fn migrate_series_set(mut set: v1::SeriesSet) -> Result<SeriesSet> {
    // Release 0.1.0 had no such flags, so they are known to be unset.
    for key in ["where", "derive", "since", "until"] {
        set.settings.insert(key.into(), Vec::new());
    }
    let series = set.series.into_iter();
    Ok(SeriesSet {
        series: series
            .map(|series| migrate_series(&set.kind, series))
            .collect::<Result<_>>()?,
        kind: set.kind,
        settings: Settings(set.settings),
        now: set.now,
        has_event_times: false,
    })
}

fn migrate_series(kind: &str, mut series: v1::Series) -> Result<Series> {
    let (tracker, monitor_bytes) = if kind == "knn" {
        let (tracker, rest) = postcard::take_from_bytes(&series.tracker_and_monitor)
            .context("cannot deserialize the stored k-NN window")?;
        (knn::migrate_tracker(tracker)?, rest)
    } else {
        (Vec::new(), &series.tracker_and_monitor[..])
    };
    let monitor = (!monitor_bytes.is_empty())
        .then(|| postcard::from_bytes(monitor_bytes))
        .transpose()
        .context("cannot deserialize the stored change monitor")?;
    for pane in &mut series.panes.closed_panes {
        pane.accumulator =
            accumulator::migrate_accumulator(kind, std::mem::take(&mut pane.accumulator))?;
    }
    Ok(Series {
        name: series.name,
        labels: series.labels,
        overflow: series.overflow,
        fields: series.fields,
        outside_count: series.outside_count,
        panes: panes::migrate_pane_store(series.panes),
        tracker,
        monitor: monitor
            .map(monitor::migrate_monitor)
            .transpose()?
            .map(Box::new),
        rules: monitor::Rules::default(),
        device_sketches: devices::migrate_sketches(series.device_sketches)?,
    })
}
