//! Adaptive k-NN regression on a stream, with 95% intervals, in predict-then-learn order.
//!
//! A [`Predictor`] learns a weight for each feature, and blends experts by their recent errors:
//! local fits among the neighbours, the last value, and linear models. Use
//! [`Knn`](crate::neighbours::Knn) instead for exact k-NN with a fixed distance.
//!
//! Only column origins have the position type. Everything else is an `f32` offset from them.

mod buffer;
mod ensemble;
mod interval;
mod lanes;
mod linear;
mod metric;
mod neighbourhood;
mod outlier_gate;
mod predictor;
mod search;
mod trend;
mod window;

pub use buffer::{Allocated, Inline, LaneBuffer};
pub use interval::IntervalCalibrator;
pub use lanes::NEIGHBOUR_COUNT;
pub use predictor::{FixedPredictor, Forecast, Predictor, Query, RowErrors, Totals, count_columns};
pub use window::Retention;
