//! The prediction of one row.

use super::text::format_number;
use crate::types::SeriesId;
use serde::Serialize;
use std::fmt;
use std::sync::Arc;

/// A predicted label and its 95% interval.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PredictedValue {
    /// The prediction.
    pub predicted: f64,
    /// The lower limit of the interval. There is none until one prediction has met its label.
    pub lower: Option<f64>,
    /// The upper limit.
    pub upper: Option<f64>,
    /// The standard deviation of the neighbours' labels, if there are at least two.
    pub spread: Option<f32>,
    /// The neighbours' mean distance from the row.
    pub distance: f32,
    /// The number of neighbours.
    pub k: u16,
}

impl PredictedValue {
    /// Builds a value whose interval is `predicted` ± `half_width`.
    pub fn new(
        predicted: f64,
        half_width: Option<f32>,
        spread: f32,
        distance: f32,
        k: u16,
    ) -> Self {
        Self {
            predicted,
            lower: half_width.map(|half_width| predicted - f64::from(half_width)),
            upper: half_width.map(|half_width| predicted + f64::from(half_width)),
            spread: (k > 1).then_some(spread),
            distance,
            k,
        }
    }
}

impl fmt::Display for PredictedValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((lower, upper)) = self.lower.zip(self.upper) else {
            return f.write_str(&format_number(self.predicted, 0.0));
        };
        let [predicted, lower, upper] =
            [self.predicted, lower, upper].map(|value| format_number(value, upper - lower));
        write!(f, "{predicted} (95%: {lower} to {upper})")
    }
}

/// A model that answers queries while it runs.
pub trait LivePredictor: Send + Sync {
    /// Predicts from a value for each feature, with NaN for a missing one. It changes no result.
    fn predict_row(&self, features: &[f64]) -> Option<PredictedValue>;
}

impl fmt::Debug for dyn LivePredictor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LivePredictor")
    }
}

/// A labelled row and its prediction, for the live views.
#[derive(Clone, Copy, Debug)]
pub struct RecentPrediction {
    /// The data row, counted from 1.
    pub row: u64,
    /// Its time in Unix seconds, if it has one.
    pub time: Option<f64>,
    /// Its label.
    pub actual: f64,
    /// The prediction.
    pub predicted: f64,
    /// The lower limit of the 95% interval, or NaN.
    pub lower: f64,
    /// The upper limit, or NaN.
    pub upper: f64,
}

impl RecentPrediction {
    /// Pairs a row's `actual` label with its predicted `value`.
    pub fn new(row: u64, time: Option<f64>, actual: f64, value: PredictedValue) -> Self {
        Self {
            row,
            time,
            actual,
            predicted: value.predicted,
            lower: value.lower.unwrap_or(f64::NAN),
            upper: value.upper.unwrap_or(f64::NAN),
        }
    }
}

/// The record of one row. The fields of [`PredictedValue`] are `None` if no label was known.
#[derive(Clone, Debug, Serialize)]
pub struct Prediction {
    /// The series identity.
    #[serde(flatten)]
    pub id: Arc<SeriesId>,
    /// The data row, counted from 1.
    pub row: u64,
    /// The row's time in Unix seconds, if it has one.
    pub time: Option<f64>,
    /// The row's label, unless it is a query.
    pub y: Option<f64>,
    /// The prediction.
    pub predicted: Option<f64>,
    /// The lower limit of its 95% interval.
    pub lower: Option<f64>,
    /// The upper limit.
    pub upper: Option<f64>,
    /// `y` minus the prediction.
    pub residual: Option<f64>,
    /// The standard deviation of the neighbours' labels.
    pub spread: Option<f32>,
    /// Their mean distance from the row.
    pub distance: Option<f32>,
    /// The number of neighbours used.
    pub k: u16,
    /// With `--horizon`: the prediction, made at this row, of the label that many rows ahead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Box<PredictedValue>>,
}

impl Prediction {
    /// Builds the record of a row from its predicted `value`.
    pub fn new(
        id: Arc<SeriesId>,
        row: u64,
        time: Option<f64>,
        y: Option<f64>,
        value: Option<PredictedValue>,
    ) -> Self {
        let predicted = value.map(|value| value.predicted);
        Self {
            id,
            row,
            time,
            y,
            predicted,
            lower: value.and_then(|value| value.lower),
            upper: value.and_then(|value| value.upper),
            residual: y.zip(predicted).map(|(y, predicted)| y - predicted),
            spread: value.and_then(|value| value.spread),
            distance: value.map(|value| value.distance),
            k: value.map_or(0, |value| value.k),
            forecast: None,
        }
    }
}

/// A human-readable line, not escaped.
impl fmt::Display for Prediction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row {}: {}", self.row, self.id)?;
        if let Some(y) = self.y {
            write!(f, " was {y},")?;
        }
        match self.predicted {
            Some(predicted) => {
                let value = PredictedValue::new(predicted, None, 0.0, 0.0, 0);
                write!(
                    f,
                    " predicted {}",
                    PredictedValue {
                        lower: self.lower,
                        upper: self.upper,
                        ..value
                    }
                )?;
            }
            None => f.write_str(" not predicted: no earlier row to predict from")?,
        }
        self.forecast
            .as_ref()
            .map_or(Ok(()), |forecast| write!(f, "; forecast {forecast}"))
    }
}
