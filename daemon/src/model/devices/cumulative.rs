//! Decides which earlier sketch a cumulative sketch replaces.

use super::deduplicator::MAX_OPEN_BOOTS;
use super::{CumulativeState, FrameRejection, serialize_device_sketch};
use crate::state::v2::devices::{BootId, Channel, Device, NewestSketch, Sketch};
use crate::types::{DeviceSketch, Frame};
use densight_core::density::Summary;
use densight_core::sketch::{Cell, Totals};
use densight_core::wire::Lineage;

/// The rounding error that a sketch's mean may have, as a fraction of its range.
const MEAN_TOLERANCE: f64 = 1e-3;

impl Device {
    /// Returns the sketch, identified by the boot in which it was last empty, and the number of new readings.
    pub(super) fn record_cumulative_sketch(
        &mut self,
        boot_index: usize,
        frame: &Frame,
        message: &DeviceSketch,
        lineage: Option<Lineage>,
    ) -> Result<(CumulativeState<Sketch>, u64), FrameRejection> {
        let lineage = lineage.unwrap_or(Lineage {
            origin_boot: frame.boot,
            restore_count: 0,
            clear_count: 0,
        });
        let origin = self
            .find_origin_boot(boot_index, lineage.origin_boot)
            .map_or(lineage.origin_boot.into(), |index| {
                self.open_boots[index].id
            });
        let boot = &mut self.open_boots[boot_index];
        let rank = boot.rank;
        let Channel::Cumulative(newest) = boot
            .get_or_insert_channel(&frame.channel, Channel::Cumulative(NewestSketch::default()))?
        else {
            unreachable!("get_or_insert_channel returns the requested kind");
        };
        let cells: Vec<_> = message.sketch.1.iter().map(|cell| cell.to_f64()).collect();
        let sketch = (message.sketch.0.to_f64(), cells);
        let mut new_row_count = 0;
        if frame.sequence >= newest.sequence {
            new_row_count = newest.replace_with(frame.sequence, &sketch, lineage.clear_count);
        } else if newest.detected_clear_count > 0
            || newest
                .declared_clear_count
                .wrapping_sub(lineage.clear_count) as usize
                >= MAX_OPEN_BOOTS / 2
        {
            // A later version of it may already be in the series' sum of closed boots.
            return Err(FrameRejection::Skipped(
                "late frame of a cumulative sketch that has been cleared",
            ));
        }
        let clear_count =
            u64::from(lineage.clear_count) | u64::from(newest.detected_clear_count) << 32;
        // A restored sketch supersedes those of earlier boots, whose sequence numbers are unrelated.
        let boot_order = match lineage.restore_count {
            0 => 0,
            count => u64::from(count) << 32 | u64::from(rank),
        };
        let state = CumulativeState {
            boot: BootId {
                clear_count,
                ..origin
            },
            version: u128::from(boot_order) << 64 | u128::from(frame.sequence),
            state: serialize_device_sketch(&sketch, message.outside),
        };
        Ok((state, new_row_count))
    }
}

impl NewestSketch {
    /// Returns the number of new readings.
    fn replace_with(
        &mut self,
        sequence: u64,
        sketch: &(Totals<f64>, Vec<Cell<f64>>),
        declared_clear_count: u32,
    ) -> u64 {
        let totals = sketch.0;
        // Under decay the mean is not that of the readings, and NaN disables its test.
        let is_unweighted = totals.weight == totals.squared_weight;
        let summary = Summary::of(sketch).map(|summary| {
            [
                totals.min,
                if is_unweighted {
                    summary.mean
                } else {
                    f64::NAN
                },
                totals.max,
            ]
        });
        if declared_clear_count != self.declared_clear_count {
            self.count = 0;
        } else if !self.is_subset_of(totals.count, summary) {
            (self.count, self.detected_clear_count) =
                (0, self.detected_clear_count.wrapping_add(1));
        }
        let new_row_count = totals.count - self.count;
        (
            self.sequence,
            self.count,
            self.summary,
            self.declared_clear_count,
        ) = (sequence, totals.count, summary, declared_clear_count);
        new_row_count
    }

    /// Whether further readings could have turned this sketch into one with `count` and `summary`.
    fn is_subset_of(&self, count: u64, summary: Option<[f64; 3]>) -> bool {
        let Some(added_count) = count.checked_sub(self.count) else {
            return false;
        };
        let (Some([old_min, old_mean, old_max]), Some([min, mean, max])) = (self.summary, summary)
        else {
            return true;
        };
        let new_extreme_count = u64::from(min < old_min) + u64::from(max > old_max);
        let added_fraction = added_count as f64 / count as f64;
        let tolerance = MEAN_TOLERANCE * (max - min) + f64::from(f32::EPSILON) * mean.abs();
        let is_mean_unreachable = mean < old_mean + added_fraction * (min - old_mean) - tolerance
            || mean > old_mean + added_fraction * (max - old_mean) + tolerance;
        min <= old_min && max >= old_max && new_extreme_count <= added_count && !is_mean_unreachable
    }
}
