//! The implementations of [`Model`](super::Model), and their accumulators.

mod density;
mod knn;
mod regression;
pub mod sketch;
mod splines;

pub use density::{DensityModel, compute_percentiles, read_percentiles};
pub use knn::{KnnModel, create_query_set};
pub use regression::RegressionModel;
