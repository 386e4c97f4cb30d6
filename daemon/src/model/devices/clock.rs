//! Assigns times to frames from the device's clock, so that a delayed frame keeps its own time.

use crate::state::v2::devices::{ClockAnchor, Device};
use densight_core::wire::MIN_UNIX_TIME_MS;

/// A device's clock may run this much slower than the host's. RC oscillators are within 5%.
const MAX_CLOCK_DRIFT: f64 = 0.05;
/// A later frame whose time is earlier by more than this follows a reset or overflow of the clock.
const MAX_BACKWARD_STEP_SECONDS: f64 = 60.0;

/// The source of the times of frames.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FrameClock {
    /// No model uses time.
    Unused,
    /// The frame has just arrived, at this Unix time.
    Arrival(f64),
    /// The frame was recorded, so only the devices' clocks are known.
    Recording,
}

impl Device {
    /// Returns the wall-clock time of `time_ms`. The offset between the clocks is that of the least delayed frame.
    pub(super) fn compute_live_time(
        &mut self,
        boot_index: usize,
        sequence: u64,
        time_ms: u64,
        arrival_time: f64,
    ) -> f64 {
        if time_ms == 0 {
            return arrival_time;
        }
        let device_time = time_ms as f64 / 1000.0;
        let offset = self.update_anchor(
            boot_index,
            sequence,
            device_time,
            arrival_time,
            |previous| {
                let drifted_offset = previous.map_or(f64::INFINITY, |anchor| {
                    anchor.offset + MAX_CLOCK_DRIFT * (arrival_time - anchor.arrival_time).abs()
                });
                drifted_offset.min(arrival_time - device_time)
            },
        );
        arrival_time.min(device_time + offset)
    }

    /// Returns a Unix time unchanged. An uptime continues from this device's previous boot, and from
    /// `recording_time`, the latest time of any device.
    pub(super) fn compute_recorded_time(
        &mut self,
        boot_index: usize,
        sequence: u64,
        time_ms: u64,
        recording_time: Option<f64>,
    ) -> f64 {
        let (device_time, latest_time) = (time_ms as f64 / 1000.0, self.latest_time);
        let mut time = device_time;
        if time_ms < MIN_UNIX_TIME_MS {
            time += self.update_anchor(boot_index, sequence, device_time, 0.0, |previous| {
                let first_offset = recording_time.map_or(0.0, |now| {
                    (now - device_time).max(latest_time.unwrap_or(f64::MIN))
                });
                previous.map_or(first_offset, |anchor| anchor.offset)
            });
        }
        self.latest_time = Some(time.max(latest_time.unwrap_or(time)));
        time
    }

    /// Returns the boot's offset. For its newest frame, `compute_offset` updates it from the previous anchor, if that still holds.
    fn update_anchor(
        &mut self,
        boot_index: usize,
        sequence: u64,
        device_time: f64,
        arrival_time: f64,
        compute_offset: impl FnOnce(Option<ClockAnchor>) -> f64,
    ) -> f64 {
        let clock = &mut self.open_boots[boot_index].clock;
        if let Some(anchor) = clock.filter(|anchor| sequence < anchor.sequence) {
            // A frame from before the clock's reset must not move the present forward.
            return anchor.offset - (device_time - anchor.device_time).max(0.0);
        }
        let offset = compute_offset(
            clock.filter(|anchor| device_time >= anchor.device_time - MAX_BACKWARD_STEP_SECONDS),
        );
        *clock = Some(ClockAnchor {
            sequence,
            device_time,
            arrival_time,
            offset,
        });
        offset
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_device() -> Device {
        Device {
            open_boots: vec![Default::default(); 2],
            ..Device::default()
        }
    }

    #[test]
    fn a_delayed_frame_keeps_its_time() {
        let mut device = create_device();
        assert_eq!(device.compute_live_time(0, 0, 10_000, 5000.0), 5000.0);
        assert_eq!(device.compute_live_time(0, 2, 30_000, 5020.0), 5020.0);
        assert_eq!(device.compute_live_time(0, 1, 20_000, 5400.0), 5010.0);
    }

    #[test]
    fn live_times_follow_a_drifting_or_overflowing_clock() {
        for rate in [0.96, 1.04] {
            let mut device = create_device();
            for second in 1..10_000u32 {
                let time_ms = ((f64::from(second) * 1000.0 * rate) as u32).wrapping_sub(5_000_001);
                let arrival_time = 1.7e9 + f64::from(second);
                let time = device.compute_live_time(0, second.into(), time_ms.into(), arrival_time);
                assert!((time - arrival_time).abs() < 0.01, "second {second}");
            }
        }
    }

    #[test]
    fn recorded_boots_are_consecutive() {
        let mut device = create_device();
        assert_eq!(device.compute_recorded_time(0, 0, 60_000, None), 60.0);
        assert_eq!(device.compute_recorded_time(1, 0, 1000, Some(60.0)), 61.0);
        assert_eq!(
            device.compute_recorded_time(1, 1, 1_700_000_000_000, Some(61.0)),
            1.7e9
        );
        assert_eq!(
            create_device().compute_recorded_time(0, 0, 900_000, Some(61.0)),
            61.0
        );
    }
}
