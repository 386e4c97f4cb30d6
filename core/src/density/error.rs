//! The reasons that an estimator rejects its arguments.

use core::fmt;

/// The reason that an estimator has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum EstimateError {
    /// The sketch has no weight, or none within the bounds.
    NoSamples,
    /// `bandwidth` is not positive and finite, or its inverse overflows.
    InvalidBandwidth,
    /// `scratch` has fewer than two elements per cell.
    ScratchTooShort,
    /// The sketch has more than [`HOST_CELLS`](crate::sketch::HOST_CELLS) cells.
    TooManyCells,
    /// Distances or densities exceed the range of `f32`.
    Overflow,
}

impl fmt::Display for EstimateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoSamples => "`samples` has no weight within the bounds",
            Self::InvalidBandwidth => "`bandwidth` and its inverse must be positive and finite",
            Self::ScratchTooShort => "`scratch` must have two elements per cell",
            Self::TooManyCells => "`samples` has more than HOST_CELLS cells",
            Self::Overflow => "distances or densities of `samples` exceed the range of f32",
        })
    }
}

impl core::error::Error for EstimateError {}
