//! Exact k-nearest-neighbour regression over a sliding window, in predict-then-learn order.
//!
//! [`Knn`] implements the algorithm and a [`Store`] holds the rows. Use [`Ring`] on a device (size
//! fixed at compile time) and [`Blocks`] on a host (prunes most of a large window).
//! Both return bit-identical results and share one serialized format.
//!
//! Features are subtracted from the query at full precision before anything is rounded, so a large
//! offset costs no accuracy.

mod blocks;
mod bounds;
mod k_selection;
mod knn;
mod lanes;
mod nearest;
mod scale;
mod score;
mod serialization;
mod settings;
mod store;

pub use blocks::{Blocks, BufferAllocator};
pub(crate) use knn::EVICTION_HALF_LIVES;
pub use knn::{InvalidRowError, Knn, Prediction, WindowStats};
pub use nearest::Neighbour;
pub use score::{ErrorMetrics, Score};
pub use settings::{Age, MAX_FEATURES, MAX_NEIGHBOURS, MAX_ROWS, Settings, SettingsError, Weights};
pub use store::{Ring, Row, Store};
