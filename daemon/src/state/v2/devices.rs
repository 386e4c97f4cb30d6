//! The received frames of a device, and what devices have sent for a series.

use super::accumulator::migrate_accumulator;
use crate::state::v1;
use anyhow::Result;
use densight_core::wire::KindStatus;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

pub use v1::devices::Sketch;

/// The devices of one job, by name.
pub type Devices = BTreeMap<String, Device>;

/// A device and one of its channels.
pub type ChannelId = (String, String);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Device {
    /// Oldest first.
    pub open_boots: Vec<Boot>,
    pub closed_boot_ids: BTreeSet<u64>,
    pub closed_lost_count: u64,
    pub closed_lost_reading_count: u64,
    pub boot_count: u64,
    pub frame_count: u64,
    pub duplicate_count: u64,
    /// The number of consecutive frames from boots other than the current one.
    pub old_boot_frame_count: u8,
    /// The latest time assigned to a frame, in seconds.
    pub latest_time: Option<f64>,
    /// By channel.
    pub alerts: BTreeMap<String, ChannelAlerts>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Boot {
    pub id: BootId,
    /// Greater for a later boot.
    pub rank: u32,
    /// Whether an earlier boot was received, so that frames are expected from sequence number 0.
    pub has_predecessor: bool,
    pub channels: BTreeMap<String, Channel>,
    pub sequence_numbers: RangeSet,
    /// Checksums of the first frames received, by sequence number.
    pub fingerprints: BTreeMap<u64, u32>,
    pub clock: Option<ClockAnchor>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BootId {
    /// The boot ID in the frame header.
    pub id: u64,
    /// Incremented when a device reuses `id`, in violation of the protocol.
    pub reuse_count: u64,
    /// For a cumulative sketch, the number of times that it was cleared before.
    pub clear_count: u64,
}

/// How a channel carries its readings in one boot. Mixing kinds would count readings twice.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Channel {
    Samples,
    Cumulative(NewestSketch),
    /// Holds the received row numbers.
    Intervals(RangeSet),
    /// Holds the received row numbers.
    Rows(RangeSet),
}

/// The newest cumulative sketch of a channel, by which a clear is detected.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NewestSketch {
    pub sequence: u64,
    pub count: u64,
    /// Minimum, mean and maximum.
    pub summary: Option<[f64; 3]>,
    pub declared_clear_count: u32,
    pub detected_clear_count: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RangeSet {
    /// The first and last number of each range.
    pub ranges: BTreeMap<u64, u64>,
    /// The count of missing numbers in closed gaps.
    pub closed_gap_count: u64,
}

/// Maps a boot's clock to the host's, as of its newest frame. All times are in seconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ClockAnchor {
    pub sequence: u64,
    pub device_time: f64,
    pub arrival_time: f64,
    pub offset: f64,
}

/// The alerts of a device's own detector.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChannelAlerts {
    /// Increases with each update.
    pub version: u64,
    /// The boot rank and sequence number of the latest update.
    pub order: (u32, u64),
    /// Whether the device repeats its status, rather than sending only changes.
    pub has_status: bool,
    pub row: u64,
    pub remaining_baseline_count: u64,
    /// Shifts, then spikes, with the counts of the latest boot.
    pub kinds: [KindStatus; 2],
    /// The numbers raised in all boots.
    pub raised_counts: [u64; 2],
    pub page_count: u64,
}

/// What devices have sent for one series, apart from rows and intervals.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sketches {
    pub open_boots: BTreeMap<ChannelId, Vec<BootSketch>>,
    pub closed_boots: Option<Sketch>,
    pub alerts: BTreeMap<ChannelId, ChannelAlerts>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BootSketch {
    /// The boot in which the sketch was last empty.
    pub boot: BootId,
    pub version: u128,
    pub sketch: Sketch,
}

pub fn migrate_devices(devices: BTreeMap<String, v1::devices::Device>) -> Devices {
    let migrate_device = |device: v1::devices::Device| Device {
        open_boots: (0..).zip(device.open_boots).map(migrate_boot).collect(),
        closed_boot_ids: device.closed_boot_ids,
        closed_lost_count: device.closed_lost_count,
        boot_count: device.boot_count,
        frame_count: device.frame_count,
        duplicate_count: device.duplicate_count,
        ..Device::default()
    };
    devices
        .into_iter()
        .map(|(name, device)| (name, migrate_device(device)))
        .collect()
}

fn migrate_boot((rank, boot): (u32, v1::devices::Boot)) -> Boot {
    let migrate_channel = |(name, kind)| match kind {
        v1::devices::PayloadKind::Samples => (name, Channel::Samples),
        v1::devices::PayloadKind::Sketch { count } => (
            name,
            Channel::Cumulative(NewestSketch {
                count,
                ..NewestSketch::default()
            }),
        ),
    };
    Boot {
        id: migrate_boot_id(boot.id),
        rank,
        channels: boot
            .payload_kinds
            .into_iter()
            .map(migrate_channel)
            .collect(),
        sequence_numbers: RangeSet {
            ranges: boot.sequence_ranges,
            closed_gap_count: boot.closed_gap_count,
        },
        fingerprints: boot.fingerprints,
        ..Boot::default()
    }
}

fn migrate_boot_id(v1::devices::BootId { id, reuse_count }: v1::devices::BootId) -> BootId {
    BootId {
        id,
        reuse_count,
        clear_count: 0,
    }
}

pub fn migrate_sketches(sketches: v1::devices::Sketches) -> Result<Sketches> {
    let migrate_sketch = |sketch: Sketch| -> Result<Sketch> {
        Ok(Sketch {
            cells: migrate_accumulator("density", sketch.cells)?,
            ..sketch
        })
    };
    let mut open_boots = BTreeMap::<_, Vec<_>>::new();
    for (channel, boots) in sketches.open_boots {
        for v1::devices::BootSketch {
            boot,
            sequence,
            sketch,
        } in boots
        {
            open_boots
                .entry(channel.clone())
                .or_default()
                .push(BootSketch {
                    boot: migrate_boot_id(boot),
                    version: sequence.into(),
                    sketch: migrate_sketch(sketch)?,
                });
        }
    }
    Ok(Sketches {
        open_boots,
        closed_boots: sketches.closed_boots.map(migrate_sketch).transpose()?,
        alerts: BTreeMap::new(),
    })
}
