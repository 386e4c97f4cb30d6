//! The received frames of a device, and the device sketches of a series.

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Device {
    pub open_boots: Vec<Boot>,
    pub closed_boot_ids: BTreeSet<u64>,
    pub closed_lost_count: u64,
    pub boot_count: u64,
    pub frame_count: u64,
    pub duplicate_count: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Boot {
    pub id: BootId,
    pub payload_kinds: BTreeMap<String, PayloadKind>,
    pub sequence_ranges: BTreeMap<u64, u64>,
    pub closed_gap_count: u64,
    pub fingerprints: BTreeMap<u64, u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BootId {
    pub id: u64,
    pub reuse_count: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum PayloadKind {
    Samples,
    Sketch { count: u64 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sketches {
    /// Keyed by device and channel.
    pub open_boots: BTreeMap<(String, String), Vec<BootSketch>>,
    pub closed_boots: Option<Sketch>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BootSketch {
    pub boot: BootId,
    pub sequence: u64,
    pub sketch: Sketch,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sketch {
    pub outside_count: u64,
    /// A serialized [`Sketch`](super::sketch::Sketch) of moments.
    pub cells: Vec<u8>,
}
