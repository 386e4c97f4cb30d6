//! Converts device frames to model input, counting every reading once.
//!
//! [`Devices`] deduplicates frames across all inputs and is saved with the state. Samples and rows
//! become a batch, and interval sketches go into a series' panes. A cumulative sketch or an alert
//! status replaces the previous one, so a series holds it separately, in [`DeviceData`].

mod alerts;
mod clock;
mod cumulative;
mod deduplicator;
mod interval;
mod latest;
mod range_set;
mod receiver;
mod rows;
mod series_data;
mod spline;

pub use clock::FrameClock;
pub use interval::IntervalSketch;
pub use latest::{CumulativeState, LatestStateMap, UpsertResult};
pub use series_data::DeviceData;

use super::{Accumulator, FieldSelection};
use crate::report::{Alert, ChannelResults, DeviceReport};
use crate::state::v2::devices::{self as stored, ChannelAlerts, ChannelId, Device, Sketch};
use crate::types::{Batch, FieldRequest, Frame, Message};
use interval::serialize_device_sketch;
use receiver::FrameReceiver;
use std::collections::BTreeMap;

const MAX_DEVICES: usize = 10_000;
const MAX_CHANNELS: usize = 256;

/// The reason why a frame gives no model input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameRejection {
    /// The frame was received before.
    Duplicate,
    /// No model reads the frame's fields.
    NotRequested,
    /// Holds the skip reason.
    Skipped(&'static str),
}

impl FrameRejection {
    const TOO_MANY_CHANNELS: Self = Self::Skipped("more than 256 channels on a device");
}

/// The model input contained in a frame.
#[derive(Default)]
pub struct FramePayload {
    /// New rows.
    pub rows: Option<Batch>,
    /// Each update, with one placeholder row that has its fields, labels and time.
    pub updates: Vec<(Batch, DeviceUpdate)>,
    /// The number of new readings in `updates`.
    pub new_row_count: u64,
    /// The alerts that the device has raised or cleared.
    pub alerts: Vec<Alert>,
}

/// Input for one series that is not a row.
pub enum DeviceUpdate {
    /// Replaces an earlier sketch of the channel.
    Cumulative(ChannelId, CumulativeState<Sketch>),
    /// Adds to the series.
    Interval(IntervalSketch),
    /// Replaces the channel's alert state.
    Alerts(ChannelId, ChannelAlerts),
}

impl DeviceUpdate {
    /// Checks that a model of `fields` can use the update. `needs_order` is whether it forgets or monitors rows.
    pub fn check_model<S: Accumulator>(
        &self,
        fields: &FieldSelection,
        needs_order: bool,
    ) -> Result<(), &'static str> {
        match (self, fields) {
            (Self::Alerts(..), _) => Ok(()),
            (Self::Interval(interval), FieldSelection::Joint(names))
                if size_of::<S>() > 0 && interval.fields.len() == 2 =>
            {
                let is_match = names.len() == 2
                    && names
                        .iter()
                        .zip(&interval.fields)
                        .all(|(name, field)| rows::is_same_name(name, field));
                is_match
                    .then_some(())
                    .ok_or("regression sketch of another -x or -y")
            }
            (Self::Interval(interval), _) if interval.fields.len() == 2 => {
                Err("only `regress` can use a regression sketch")
            }
            _ if !S::ACCEPTS_DEVICE_SKETCHES => Err("only `density` can use a device's sketch"),
            (Self::Cumulative(..), _) if needs_order => Err(
                "a cumulative sketch covers its whole boot; windows, steps and alerts need interval sketches",
            ),
            _ => Ok(()),
        }
    }
}

/// The state of every known device.
#[derive(Clone, Debug, Default)]
pub struct Devices {
    states: stored::Devices,
    /// By device and then by channel.
    results: BTreeMap<String, BTreeMap<String, ChannelResults>>,
    /// The latest time of any device under [`FrameClock::Recording`].
    recording_time: Option<f64>,
}

impl Devices {
    /// Resumes from the result of [`Devices::to_stored`].
    pub fn from_stored(states: stored::Devices) -> Self {
        let recording_time = states
            .values()
            .filter_map(|device| device.latest_time)
            .reduce(f64::max);
        Self {
            states,
            results: BTreeMap::new(),
            recording_time,
        }
    }

    /// Returns a copy for storage.
    pub fn to_stored(&self) -> stored::Devices {
        self.states.clone()
    }

    /// Deduplicates `frame` and converts it.
    pub fn receive_frame(
        &mut self,
        frame: &Frame,
        request: &FieldRequest,
        clock: FrameClock,
    ) -> Result<FramePayload, FrameRejection> {
        if self.states.len() >= MAX_DEVICES && !self.states.contains_key(&frame.device) {
            return Err(FrameRejection::Skipped("more than 10,000 devices"));
        }
        let channels = self.results.entry(frame.device.clone()).or_default();
        if channels.len() >= MAX_CHANNELS && !channels.contains_key(&frame.channel) {
            return Err(FrameRejection::TOO_MANY_CHANNELS);
        }
        let device = self.states.entry(frame.device.clone()).or_default();
        let boot_index = device.record_frame(frame).inspect_err(|&rejection| {
            let is_duplicate = rejection == FrameRejection::Duplicate;
            device.duplicate_count = device.duplicate_count.saturating_add(is_duplicate.into());
        })?;
        let results = channels.entry(frame.channel.clone()).or_default();
        match &frame.message {
            Message::Spline(spline) => results.spline = spline::fit_spline(spline),
            Message::Prediction(forecast) => results.knn = Some(*forecast),
            Message::Estimates(estimates) => results.estimates = Some(estimates.clone()),
            _ => {}
        }
        let time = match (clock, frame.message.get_time_ms()) {
            (FrameClock::Arrival(now), time_ms) => Some(device.compute_live_time(
                boot_index,
                frame.sequence,
                time_ms.unwrap_or(0),
                now,
            )),
            (FrameClock::Recording, Some(time_ms)) => {
                let time = device.compute_recorded_time(
                    boot_index,
                    frame.sequence,
                    time_ms,
                    self.recording_time,
                );
                self.recording_time = Some(time.max(self.recording_time.unwrap_or(time)));
                Some(time)
            }
            _ => None,
        };
        let mut receiver = FrameReceiver {
            device,
            boot_index,
            frame,
            request,
            time,
            payload: FramePayload::default(),
        };
        let has_alert_update = receiver.update_alerts();
        match receiver.convert_readings() {
            Err(rejection) if !has_alert_update => Err(rejection),
            _ => Ok(receiver.payload),
        }
    }

    /// One report for each device, sorted by name.
    pub fn build_reports(&self) -> Vec<DeviceReport> {
        let build_report = |(name, device): (&String, &Device)| {
            let mut channels = self.results.get(name).cloned().unwrap_or_default();
            for (channel, alerts) in &device.alerts {
                channels.entry(channel.clone()).or_default().alerts =
                    Some(alerts.describe_open_alerts("").collect());
            }
            DeviceReport {
                device: name.clone(),
                boots: device.boot_count,
                frames: device.frame_count,
                lost: device.count_lost_frames(),
                lost_readings: device.count_lost_readings(),
                repeated: device.duplicate_count,
                channels,
            }
        };
        self.states.iter().map(build_report).collect()
    }
}
