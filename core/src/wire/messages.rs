//! The message types of device frames.
//!
//! Lists are type parameters: a device serializes borrowed data without a copy, and a host
//! deserializes the same bytes into vectors.

use super::Kind;
use crate::change::{Alert, Deviation, Statistic};
use crate::neighbours::Prediction;
use crate::predict;
use crate::sketch::{Binned, Cell, Totals};
use serde::{Deserialize, Serialize};

/// The body of a frame, after its [`Header`](super::Header).
pub trait Message {
    /// The kind number in the envelope.
    const KIND: Kind;
}

/// A message that can validate its deserialized values.
pub trait Validate: Message {
    /// Whether the values satisfy the invariants of the wire format.
    fn is_valid(&self) -> bool;
}

/// Readings not sent in any earlier frame, oldest first: 4 bytes each.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Samples<List>(pub List);

impl<List> Message for Samples<List> {
    const KIND: Kind = Kind::SAMPLES;
}

/// A non-finite reading is a sensor fault, not a frame error: the receiver counts it.
impl<List: AsRef<[f32]>> Validate for Samples<List> {
    fn is_valid(&self) -> bool {
        true
    }
}

/// A sketch of all readings since the boot, replacing the previous one: up to 24 bytes a cell.
///
/// For a sketch that is cleared or restored, use a [`Stream`](super::Stream).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cumulative<Sketch> {
    /// A `&dyn Binned<f32>` to send, or `(Totals<f32>, Vec<Cell<f32>>)` to receive.
    pub sketch: Sketch,
    /// The numbers of readings below and above a declared range.
    pub outside: [u64; 2],
}

impl<Sketch> Message for Cumulative<Sketch> {
    const KIND: Kind = Kind::SKETCH;
}

impl<Cells: AsRef<[Cell<f32>]>> Validate for Cumulative<(Totals<f32>, Cells)> {
    fn is_valid(&self) -> bool {
        <dyn Binned<f32>>::is_consistent(&self.sketch)
    }
}

/// B-spline sums of all readings since the boot, replacing the previous ones.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SplineSums<Knots, Moments> {
    /// The knots, bounds included.
    pub knots: Knots,
    /// A `&SplineMoments` to send, or `(count, outside, sums)` to receive.
    pub moments: Moments,
}

impl<Knots, Moments> Message for SplineSums<Knots, Moments> {
    const KIND: Kind = Kind::SPLINE;
}

impl<Knots: AsRef<[f32]>, Sums: AsRef<[u64]>> Validate for SplineSums<Knots, (u64, u64, Sums)> {
    fn is_valid(&self) -> bool {
        let (knots, sums) = (self.knots.as_ref(), self.moments.2.as_ref());
        knots.len() >= 2
            && knots.iter().all(|knot| knot.is_finite())
            && knots.is_sorted_by(|a, b| a < b)
            && (sums.get(knots.len() + 2..)).is_some_and(|rest| rest.iter().all(|&sum| sum == 0))
    }
}

/// A reading and its k-NN prediction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Forecast {
    /// The reading's number since the boot, from 1.
    pub row: u64,
    /// The reading.
    pub y: f32,
    /// The prediction made before the reading was learned.
    pub prediction: Prediction<f32>,
}

/// Drops the interval, which a [`Forecast`] does not carry.
impl From<predict::Forecast<f32>> for Prediction<f32> {
    fn from(
        predict::Forecast {
            value,
            spread,
            distance,
            k,
            ..
        }: predict::Forecast<f32>,
    ) -> Self {
        Self {
            value,
            spread,
            distance,
            k,
        }
    }
}

impl Message for Forecast {
    const KIND: Kind = Kind::PREDICTION;
}

impl Validate for Forecast {
    fn is_valid(&self) -> bool {
        let Prediction {
            value,
            spread,
            distance,
            k,
        } = self.prediction;
        self.y.is_finite() && value.is_finite() && spread >= 0.0 && distance >= 0.0 && k > 0
    }
}

/// An alert that a device's detector has raised or cleared. Unlike an
/// [`AlertStatus`](super::AlertStatus), it is lost with its frame.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "ChangeFields", into = "ChangeFields")]
pub struct Change {
    /// The number since the boot of the reading that triggered the alert, from 1.
    pub row: u64,
    /// The alert.
    pub alert: Alert<f32>,
}

/// The row, the state, the statistic, its four figures, and the appended rows and range.
#[derive(Serialize, Deserialize)]
struct ChangeFields(u64, bool, Statistic, [f32; 4], Appended<(u32, [f32; 2])>);

/// Trailing fields that earlier senders omit.
#[derive(Serialize)]
#[serde(untagged)]
enum Appended<T> {
    Present(T),
    Absent,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Appended<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(T::deserialize(deserializer).map_or(Self::Absent, Self::Present))
    }
}

impl From<Change> for ChangeFields {
    fn from(Change { row, alert }: Change) -> Self {
        let Deviation {
            aspect,
            normal,
            now,
            distance,
            limit,
            rows,
            range,
        } = alert.deviation;
        let appended = if rows > 0 {
            Appended::Present((rows, range))
        } else {
            Appended::Absent
        };
        Self(
            row,
            alert.raised,
            aspect,
            [normal, now, distance, limit],
            appended,
        )
    }
}

impl From<ChangeFields> for Change {
    fn from(
        ChangeFields(row, raised, aspect, [normal, now, distance, limit], appended): ChangeFields,
    ) -> Self {
        let mut deviation = Deviation {
            distance,
            ..Deviation::new(aspect, normal, now, limit, 0)
        };
        if let Appended::Present(fields) = appended {
            (deviation.rows, deviation.range) = fields;
        }
        Self {
            row,
            alert: Alert { raised, deviation },
        }
    }
}

impl Message for Change {
    const KIND: Kind = Kind::ALERT;
}

impl Validate for Change {
    fn is_valid(&self) -> bool {
        is_valid_deviation(&self.alert.deviation)
    }
}

pub(super) fn is_valid_deviation(deviation: &Deviation<f32>) -> bool {
    deviation.normal.is_finite()
        && deviation.now.is_finite()
        && deviation.distance >= 0.0
        && deviation.limit >= 0.0
}

/// A device's estimates at one quantile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Point {
    /// The probability.
    pub p: f32,
    /// The quantile.
    pub x: f32,
    /// The kernel density at `x`.
    pub kernel_pdf: f32,
    /// The spline density at `x`.
    pub spline_pdf: f32,
}

/// A device's own quantiles and densities: 16 bytes a [`Point`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimates<Points> {
    /// The number of readings in the estimates.
    pub count: u64,
    /// The points, in ascending order.
    pub points: Points,
}

impl<Points> Message for Estimates<Points> {
    const KIND: Kind = Kind::ESTIMATES;
}

impl<Points: AsRef<[Point]>> Validate for Estimates<Points> {
    fn is_valid(&self) -> bool {
        let is_density = |pdf| (0.0..=f32::MAX).contains(&pdf);
        self.points.as_ref().iter().all(|point| {
            (0.0..=1.0).contains(&point.p)
                && point.x.is_finite()
                && is_density(point.kernel_pdf)
                && is_density(point.spline_pdf)
        })
    }
}
