//! Deduplicates the frames and the readings of one device, and counts those that are lost.

use super::{FrameRejection, MAX_CHANNELS};
use crate::state::v2::devices::{Boot, BootId, Channel, Device};
use crate::types::Frame;
use densight_core::wire::Position;
use std::mem::discriminant;

/// The number of recent boots whose frames are accepted. Frames of older boots are rejected.
pub const MAX_OPEN_BOOTS: usize = 16;
/// The number of frame checksums stored for each boot, to detect a reused boot ID.
const MAX_FINGERPRINTS: usize = 16;
/// Boots are ranked by first arrival. After this many consecutive frames of older boots, that order
/// is taken to be wrong, as when a delayed frame was the first of its boot.
const MAX_OLD_BOOT_FRAMES: u8 = 8;

impl From<u64> for BootId {
    fn from(id: u64) -> Self {
        Self {
            id,
            ..Self::default()
        }
    }
}

impl Device {
    /// Records `frame` and returns the index of its boot.
    pub(super) fn record_frame(&mut self, frame: &Frame) -> Result<usize, FrameRejection> {
        let index = self.find_or_insert_boot(frame)?;
        let next_rank = self.get_next_rank();
        let boot = &mut self.open_boots[index];
        if !boot
            .sequence_numbers
            .insert_range(frame.sequence..=frame.sequence)
        {
            return Err(FrameRejection::Duplicate);
        }
        if boot.fingerprints.len() < MAX_FINGERPRINTS {
            boot.fingerprints.insert(frame.sequence, frame.checksum);
        }
        self.frame_count = self.frame_count.saturating_add(1);
        if boot.rank.saturating_add(1) == next_rank {
            self.old_boot_frame_count = 0;
        } else if self.old_boot_frame_count < MAX_OLD_BOOT_FRAMES {
            self.old_boot_frame_count += 1;
        } else {
            (boot.rank, self.old_boot_frame_count) = (next_rank, 0);
        }
        Ok(index)
    }

    /// Records `row_count` rows at `position`, sent in the boot at `boot_index`. `empty` gives the channel's kind.
    pub(super) fn record_rows(
        &mut self,
        boot_index: usize,
        name: &str,
        empty: Channel,
        position: Position,
        row_count: u64,
    ) -> Result<(), FrameRejection> {
        self.open_boots[boot_index].get_or_insert_channel(name, empty.clone())?;
        // If nothing was received from the origin boot, its restored rows cannot be duplicates.
        let origin_index = self.find_origin_boot(boot_index, position.origin_boot);
        let (Some(origin_index), Some(last_offset)) = (origin_index, row_count.checked_sub(1))
        else {
            return Ok(());
        };
        let rows = position.first_row..=position.first_row.saturating_add(last_offset);
        match self.open_boots[origin_index].get_or_insert_channel(name, empty)? {
            Channel::Intervals(received) | Channel::Rows(received) => {
                received.insert_range(rows).then_some(())
            }
            Channel::Samples | Channel::Cumulative(_) => None,
        }
        .ok_or(FrameRejection::Skipped(
            "restored readings that were sent before the reboot",
        ))
    }

    /// Returns the index of the open boot that a frame of the boot at `boot_index` names as its origin.
    pub(super) fn find_origin_boot(&self, boot_index: usize, origin_id: u64) -> Option<usize> {
        let has_id = |boot: &Boot| boot.id.id == origin_id;
        has_id(&self.open_boots[boot_index])
            .then_some(boot_index)
            .or_else(|| self.open_boots.iter().rposition(has_id))
    }

    /// Counts the sequence numbers that are missing.
    pub(super) fn count_lost_frames(&self) -> u64 {
        self.open_boots
            .iter()
            .map(Boot::count_lost_frames)
            .fold(self.closed_lost_count, u64::saturating_add)
    }

    /// Counts the row numbers that are missing, in channels that number their rows.
    pub(super) fn count_lost_readings(&self) -> u64 {
        self.open_boots
            .iter()
            .map(Boot::count_lost_readings)
            .fold(self.closed_lost_reading_count, u64::saturating_add)
    }

    fn get_next_rank(&self) -> u32 {
        self.open_boots
            .iter()
            .map(|boot| boot.rank.saturating_add(1))
            .max()
            .unwrap_or(0)
    }

    fn find_or_insert_boot(&mut self, frame: &Frame) -> Result<usize, FrameRejection> {
        let has_id = |boot: &Boot| boot.id.id == frame.boot;
        let get_fingerprint = |boot: &Boot| boot.fingerprints.get(&frame.sequence).copied();
        let has_frame = |boot: &Boot| has_id(boot) && get_fingerprint(boot) == Some(frame.checksum);
        if let Some(index) = self.open_boots.iter().position(has_frame) {
            return Ok(index);
        }
        let reuse_count = match self.open_boots.iter().rposition(has_id) {
            Some(index) if get_fingerprint(&self.open_boots[index]).is_none() => return Ok(index),
            Some(index) => self.open_boots[index].id.reuse_count.wrapping_add(1),
            None if self.closed_boot_ids.contains(&frame.boot) => {
                return Err(FrameRejection::Skipped("frame from 16 or more boots ago"));
            }
            None => 0,
        };
        if self.open_boots.len() >= MAX_OPEN_BOOTS {
            let oldest = self.open_boots.remove(0);
            self.closed_boot_ids.insert(oldest.id.id);
            self.closed_lost_count = self
                .closed_lost_count
                .saturating_add(oldest.count_lost_frames());
            self.closed_lost_reading_count = self
                .closed_lost_reading_count
                .saturating_add(oldest.count_lost_readings());
        }
        self.open_boots.push(Boot {
            id: BootId {
                reuse_count,
                ..frame.boot.into()
            },
            rank: self.get_next_rank(),
            has_predecessor: self.boot_count > 0,
            ..Boot::default()
        });
        self.boot_count = self.boot_count.saturating_add(1);
        Ok(self.open_boots.len() - 1)
    }
}

impl Boot {
    /// Returns the channel `name`, unless it has sent another kind of readings than that of `empty`.
    pub(super) fn get_or_insert_channel(
        &mut self,
        name: &str,
        empty: Channel,
    ) -> Result<&mut Channel, FrameRejection> {
        if self.channels.len() >= MAX_CHANNELS && !self.channels.contains_key(name) {
            return Err(FrameRejection::TOO_MANY_CHANNELS);
        }
        let kind = discriminant(&empty);
        let channel = self.channels.entry(name.into()).or_insert(empty);
        (discriminant(channel) == kind)
            .then_some(channel)
            .ok_or(FrameRejection::Skipped(
                "readings on a channel that sends them in another kind of frame",
            ))
    }

    fn count_lost_frames(&self) -> u64 {
        self.sequence_numbers.count_missing(self.has_predecessor)
    }

    fn count_lost_readings(&self) -> u64 {
        let count_missing = |channel: &Channel| match channel {
            Channel::Intervals(rows) | Channel::Rows(rows) => {
                rows.count_missing(self.has_predecessor)
            }
            Channel::Samples | Channel::Cumulative(_) => 0,
        };
        self.channels
            .values()
            .map(count_missing)
            .fold(0, u64::saturating_add)
    }
}
