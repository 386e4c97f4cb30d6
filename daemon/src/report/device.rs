//! The report on a device that sends frames.

use densight_core::wire::{Estimates, Forecast, Point};
use serde::Serialize;
use std::collections::BTreeMap;

use super::DeviationReport;
use super::text::{escape_control_characters, format_count, format_count_with_noun};

/// Frame statistics of one device, accumulated over this run and the loaded state.
#[derive(Clone, Debug, Serialize)]
pub struct DeviceReport {
    /// The device name.
    pub device: String,
    /// The number of distinct boots seen.
    pub boots: u64,
    /// The number of distinct frames received.
    pub frames: u64,
    /// The number of sequence numbers with no valid frame.
    pub lost: u64,
    /// The number of readings in lost interval sketches and rows.
    pub lost_readings: u64,
    /// The number of duplicate frames discarded.
    pub repeated: u64,
    /// The latest on-device results, by channel.
    pub channels: BTreeMap<String, ChannelResults>,
}

/// A device's own results for one channel.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ChannelResults {
    /// Its quantiles, with its densities at each.
    pub estimates: Option<Estimates<Vec<Point>>>,
    /// Its k-NN prediction.
    pub knn: Option<Forecast>,
    /// The density that matches its spline moments.
    pub spline: Option<SplineFit>,
    /// The open alerts of its detector, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alerts: Option<Vec<DeviationReport>>,
}

/// A method-of-moments density.
#[derive(Clone, Debug, Serialize)]
pub struct SplineFit {
    /// The readings between the outer knots.
    pub count: u64,
    /// The knots and points between them.
    pub x: Vec<f32>,
    /// The density at each.
    pub pdf: Vec<f32>,
}

impl DeviceReport {
    /// Formats a one-line summary for a terminal.
    pub fn format_summary(&self) -> String {
        let lost_readings = match self.lost_readings {
            0 => String::new(),
            count => format!(" ({})", format_count_with_noun(count, "reading")),
        };
        let alerts: String = (self.channels.iter())
            .filter(|(_, results)| {
                results
                    .alerts
                    .as_ref()
                    .is_some_and(|alerts| !alerts.is_empty())
            })
            .map(|(name, _)| format!("; {} is alerting", escape_control_characters(name)))
            .collect();
        format!(
            "device {}: {} in {}, {} lost{lost_readings}, {} repeated{alerts}",
            escape_control_characters(&self.device),
            format_count_with_noun(self.frames, "frame"),
            format_count_with_noun(self.boots, "boot"),
            format_count(self.lost),
            format_count(self.repeated),
        )
    }
}
