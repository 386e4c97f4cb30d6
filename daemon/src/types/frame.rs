//! A decoded device frame.

use densight_core::regression::Responses;
use densight_core::sketch::{Cell, Totals};
use densight_core::wire::{
    AlertStatus, Change, Cumulative, Estimates, Forecast, Interval, Lineage, PairInterval, Point,
    Rows, SplineSums,
};

/// A validated frame.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The sender's device ID.
    pub device: String,
    /// The sender's boot ID.
    pub boot: u64,
    /// The sequence number within that boot.
    pub sequence: u64,
    /// The channel name.
    pub channel: String,
    /// Distinguishes frames with the same boot ID and sequence number.
    pub checksum: u32,
    /// The payload.
    pub message: Message,
    /// The MQTT topic on which it was received, if any.
    pub topic: Option<super::Topic>,
}

/// A sketch as a device sends it.
pub type DeviceSketch = Cumulative<(Totals<f32>, Vec<Cell<f32>>)>;

/// Knots, then the count within them, the count outside and the sum of each B-spline.
pub type DeviceSpline = SplineSums<Vec<f32>, (u64, u64, Vec<u64>)>;

type PairCells = (Totals<f32>, Vec<Cell<f32, Responses<f32>>>);

/// The payload of a frame.
#[derive(Clone, Debug)]
pub enum Message {
    /// New readings.
    Samples(Vec<f32>),
    /// New rows of named fields.
    Rows(Rows<String, Vec<f32>>),
    /// Every reading since the sketch was empty, which without a lineage was at this boot.
    Sketch(DeviceSketch, Option<Lineage>),
    /// A sketch of new readings.
    Interval(Interval<(Totals<f32>, Vec<Cell<f32>>)>),
    /// A regression sketch of new pairs.
    PairInterval(PairInterval<String, PairCells>),
    /// B-spline sums of every reading of this boot.
    Spline(DeviceSpline),
    /// A k-NN prediction.
    Prediction(Forecast),
    /// The device's own quantiles and densities.
    Estimates(Estimates<Vec<Point>>),
    /// An alert from the device's own detector.
    Alert(Change),
    /// The state of the device's own detector.
    AlertStatus(AlertStatus),
    /// A kind from a later release. Its sequence number still counts for loss detection.
    Unknown,
}

impl Message {
    /// Whether the message adds readings to a series, and has no time for them.
    pub fn has_untimed_readings(&self) -> bool {
        let adds_readings = matches!(
            self,
            Self::Samples(_) | Self::Rows(_) | Self::Interval(_) | Self::PairInterval(_)
        );
        adds_readings && self.get_time_ms().is_none()
    }

    /// Returns the device's time of the last reading, if the message has one.
    pub fn get_time_ms(&self) -> Option<u64> {
        let position = match self {
            Self::Rows(rows) => rows.position,
            Self::Interval(interval) => interval.position,
            Self::PairInterval(pairs) => pairs.position,
            _ => return None,
        };
        Some(position.time_ms).filter(|&time_ms| time_ms > 0)
    }
}
