//! The binned sketch: counts with moments, on one global grid.
//!
//! Each [`Cell`] keeps Σ1, Σu, Σu² and Σu³, where u is a sample's local coordinate in it. That gives
//! counts, cubic spline moments, and kernel sums with a fourth-order binning error.
//!
//! | accumulator | use case | cost per sample |
//! |---|---|---|
//! | [`Sketch`] | the range is unknown, or tails and outliers matter | a lookup on a host; a bounded search on a device |
//! | [`RangeSketch`] | the range is known, and every update must take the same time | integer operations only |
//!
//! Estimators read either through [`Binned`].

mod adaptive;
mod binned;
mod cell;
mod cell_density;
mod compaction;
mod device_storage;
mod host_storage;
mod insertion;
mod interval;
mod lookup;
mod merging;
mod range;
mod range_batch;
mod rounding;
mod slice_binning;
mod state;
mod storage;
mod stored;
mod sums;
mod tiling;
mod totals;

pub use adaptive::{HOST_CELLS, Sketch};
pub use binned::{Binned, View};
pub use cell::{Cell, Node};
pub use cell_density::CellDensity;
pub(crate) use cell_density::compute_legendre_coefficients;
pub use interval::DyadicInterval;
pub use range::{RangeError, RangeSketch};
pub(crate) use rounding::{Dither, Rounding};
pub use slice_binning::bin_samples;
pub(crate) use sums::AffineMap;
pub use sums::{Moments, Sums};
pub use totals::{InsertError, Totals};
pub(crate) use {device_storage::DeviceStorage, host_storage::HostStorage, storage::Storage};
