//! Format version 1, written by release 0.1.0. Frozen: postcard is positional, so any change to a
//! field or a variant here makes existing states unreadable. Fields are specified in
//! `docs/wire-format.md`.

pub mod devices;
pub mod knn;
pub mod monitor;
pub mod panes;
pub mod sketch;

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub series_sets: Vec<SeriesSet>,
    pub offsets: Vec<Vec<FileOffset>>,
    pub devices: Vec<BTreeMap<String, devices::Device>>,
    pub origin: Option<Origin>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SeriesSet {
    pub kind: String,
    pub settings: BTreeMap<String, Vec<String>>,
    pub now: Option<f64>,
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
    /// A [`knn::Tracker`] if the model is `knn`, then a [`monitor::Monitor`] if any bytes remain.
    pub tracker_and_monitor: Vec<u8>,
    pub device_sketches: devices::Sketches,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub unit: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileOffset {
    pub path: std::path::PathBuf,
    pub inode: u64,
    pub offset: u64,
    pub fingerprint: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub worker: String,
    pub boot: u64,
    pub sequence: u64,
}
