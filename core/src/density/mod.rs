//! Estimators of a distribution from a sketch: its moments, its quantiles and its kernel density.

mod bandwidth;
mod error;
mod estimate;
mod grid;
mod kernel;
mod point_estimate;
mod ranks;
mod rule_of_thumb;
mod summary;
mod sweep;

pub use bandwidth::automatic_bandwidth;
pub use error::EstimateError;
pub use estimate::{Bounds, KernelDensity};
pub use kernel::Kernel;
pub use point_estimate::kernel_density_at;
pub use ranks::{Ranks, quantile};
pub use rule_of_thumb::rule_of_thumb_bandwidth;
pub use summary::Summary;
pub(crate) use sweep::{Sweep, SweepVisitor};
