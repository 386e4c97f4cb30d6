//! Converts one new frame to model input.

use super::alerts::widen_deviation;
use super::rows::{build_batch, is_same_name};
use super::{DeviceUpdate, FramePayload, FrameRejection, IntervalSketch};
use crate::report::Alert;
use crate::state::v2::devices::{Channel, Device, RangeSet};
use crate::types::{Batch, FieldRequest, Frame, Message, SeriesId};
use densight_core::change;
use densight_core::wire::Change;

pub struct FrameReceiver<'a> {
    pub device: &'a mut Device,
    pub boot_index: usize,
    pub frame: &'a Frame,
    pub request: &'a FieldRequest,
    /// The time of the frame's last reading, if any model uses time.
    pub time: Option<f64>,
    pub payload: FramePayload,
}

impl FrameReceiver<'_> {
    /// Returns whether the frame bears on the channel's alerts. They are reported even if no model reads the channel.
    pub fn update_alerts(&mut self) -> bool {
        let frame = self.frame;
        let is_alert_message = matches!(frame.message, Message::Alert(_) | Message::AlertStatus(_));
        if !is_alert_message && !self.device.alerts.contains_key(&frame.channel) {
            return false;
        }
        let order = (self.device.open_boots[self.boot_index].rank, frame.sequence);
        let alerts = self.device.alerts.entry(frame.channel.clone()).or_default();
        let mut changes = alerts.clear_after_reboot(order);
        match frame.message {
            Message::Alert(change) => changes.extend(alerts.apply_change(order, change)),
            Message::AlertStatus(status) => changes.extend(alerts.apply_status(order, status)),
            _ if changes.is_empty() => return false,
            _ => {}
        }
        if let Ok(routing_batch) = build_batch(frame, &[&frame.channel], &[0.0], self.request) {
            let update = DeviceUpdate::Alerts(
                (frame.device.clone(), frame.channel.clone()),
                alerts.clone(),
            );
            self.payload.updates.push((routing_batch, update));
        }
        let id = SeriesId {
            series: frame.channel.as_str().into(),
            labels: [("device".into(), frame.device.clone())].into(),
            overflow: false,
        };
        let create_alert = |Change { row, alert }| {
            let alert = change::Alert {
                raised: alert.raised,
                deviation: widen_deviation(alert.deviation),
            };
            Alert::new(id.clone().into(), row, self.time, alert)
        };
        self.payload.alerts = changes.into_iter().map(create_alert).collect();
        !self.payload.alerts.is_empty() || !self.payload.updates.is_empty()
    }

    pub fn convert_readings(&mut self) -> Result<(), FrameRejection> {
        let (frame, boot_index, channel) =
            (self.frame, self.boot_index, self.frame.channel.as_str());
        let empty_intervals = Channel::Intervals(RangeSet::default());
        match &frame.message {
            Message::Samples(values) => {
                self.device.open_boots[boot_index]
                    .get_or_insert_channel(channel, Channel::Samples)?;
                self.payload.rows = Some(self.build_timed_batch(&[channel], values, 0)?);
            }
            Message::Rows(rows) => {
                let empty = Channel::Rows(RangeSet::default());
                self.device.record_rows(
                    boot_index,
                    channel,
                    empty,
                    rows.position,
                    rows.count_rows() as u64,
                )?;
                let fields: Vec<_> = rows.fields.split(',').map(str::trim_ascii).collect();
                self.payload.rows =
                    Some(self.build_timed_batch(&fields, &rows.values, rows.period_us)?);
            }
            Message::Sketch(sketch, lineage) => {
                let (sketch, row_count) = self
                    .device
                    .record_cumulative_sketch(boot_index, frame, sketch, *lineage)?;
                let update =
                    DeviceUpdate::Cumulative((frame.device.clone(), channel.into()), sketch);
                self.push_update(&[channel], update, row_count)?;
            }
            Message::Interval(interval) => {
                self.device.record_rows(
                    boot_index,
                    channel,
                    empty_intervals,
                    interval.position,
                    interval.count_readings(),
                )?;
                let update = DeviceUpdate::Interval(IntervalSketch::from_values(
                    channel,
                    &interval.sketch,
                    interval.outside,
                ));
                self.push_update(&[channel], update, interval.sketch.0.count)?;
            }
            Message::PairInterval(pairs) => {
                let (name, row_count) =
                    (format!("{},{channel}", pairs.x_name), pairs.sketch.0.count);
                self.device.record_rows(
                    boot_index,
                    &name,
                    empty_intervals,
                    pairs.position,
                    row_count,
                )?;
                let update = DeviceUpdate::Interval(IntervalSketch::from_pairs(
                    &pairs.x_name,
                    channel,
                    &pairs.sketch,
                ));
                self.push_update(&[&pairs.x_name, channel], update, row_count)?;
            }
            Message::Unknown => return Err(FrameRejection::Skipped("frame from a newer densight")),
            _ => drop(build_batch(frame, &[channel], &[], self.request)?),
        }
        Ok(())
    }

    fn push_update(
        &mut self,
        fields: &[&str],
        update: DeviceUpdate,
        row_count: u64,
    ) -> Result<(), FrameRejection> {
        let routing_batch = self.build_timed_batch(fields, &[0.0; 2][..fields.len()], 0)?;
        self.payload.updates.push((routing_batch, update));
        self.payload.new_row_count = row_count;
        Ok(())
    }

    fn build_timed_batch(
        &self,
        fields: &[&str],
        values: &[f32],
        period_us: u32,
    ) -> Result<Batch, FrameRejection> {
        let mut batch = build_batch(self.frame, fields, values, self.request)?;
        match (&self.request.time, self.frame.message.get_time_ms()) {
            (Some(name), _) if !is_same_name(name, "time") => {
                return Err(FrameRejection::Skipped(
                    "frames have no field for --time but `time`",
                ));
            }
            (Some(_), None) => {
                return Err(FrameRejection::Skipped("frame with no time for --time"));
            }
            _ => {}
        }
        let period = f64::from(period_us) / 1e6;
        batch.times = self.time.map(|time| {
            (0..batch.row_count)
                .rev()
                .map(|age| time - age as f64 * period)
                .collect()
        });
        Ok(batch)
    }
}
