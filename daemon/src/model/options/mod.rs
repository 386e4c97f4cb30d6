//! Flags that several models share.

mod alerts;
pub mod curve;
pub mod row_selection;
mod series;
pub mod stored;

pub use alerts::AlertArgs;
pub use curve::{CurveArgs, KernelArgs};
pub use series::SeriesArgs;
