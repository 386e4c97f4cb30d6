//! The results of a detector.

use crate::Real;
use serde::{Deserialize, Serialize};

/// The start or the end of a deviation from the baseline. For each kind, raising and clearing alternate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Alert<X> {
    /// Whether the alert is raised. If not, it is cleared.
    pub raised: bool,
    /// The measurement that raised or cleared it.
    pub deviation: Deviation<X>,
}

/// The two kinds of alert, which are raised and cleared independently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum AlertKind {
    /// The distribution has changed.
    Shift,
    /// The latest samples are unlike any earlier ones.
    Spike,
}

/// A measurement and its baseline value. It is abnormal when `distance` exceeds `limit`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Deviation<X> {
    /// The statistic that was measured.
    pub aspect: Statistic,
    /// Its baseline value; for a spike, the nearest earlier value.
    pub normal: X,
    /// Its current value.
    pub now: X,
    /// The distance from the baseline.
    pub distance: X,
    /// The largest normal distance.
    pub limit: X,
    /// The number of latest samples that were measured; 0 if unknown.
    pub rows: u32,
    /// For [`Statistic::Share`], the bin: above `range[0]`, and up to `range[1]`. Otherwise infinite.
    pub range: [X; 2],
}

/// The statistic of a [`Deviation`], in the unit of the samples unless stated otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Statistic {
    /// One sample.
    Value,
    /// The median of a window. Only in frames and states of format version 1, like the next two.
    Median,
    /// The width of the middle three quarters of a window.
    Spread,
    /// The width of the middle half as a fraction of the spread.
    Shape,
    /// A constant value. The distance and the limit count samples.
    Stuck,
    /// The exponential moving average.
    Mean,
    /// The absolute difference between consecutive samples.
    Step,
    /// The fraction of the samples in one bin, from 0 to 1.
    Share,
}

impl<X: Real> Deviation<X> {
    /// Creates a deviation whose distance is that between `now` and `normal`.
    pub fn new(aspect: Statistic, normal: X, now: X, limit: X, rows: u32) -> Self {
        Self {
            aspect,
            normal,
            now,
            distance: (now - normal).abs(),
            limit,
            rows,
            range: [X::NEG_INFINITY, X::INFINITY],
        }
    }

    /// Returns the kind of alert that it can raise.
    pub fn get_kind(&self) -> AlertKind {
        match self.aspect {
            Statistic::Value | Statistic::Mean | Statistic::Step => AlertKind::Spike,
            _ => AlertKind::Shift,
        }
    }
}
