//! Configuration of a [`Knn`](super::Knn).

use core::fmt;
use serde::{Deserialize, Serialize};

/// Maximum number of features in a row.
pub const MAX_FEATURES: usize = 32;
/// Maximum number of neighbours in a prediction.
pub const MAX_NEIGHBOURS: usize = 256;
/// Maximum number of rows in a window.
pub const MAX_ROWS: u32 = 1_000_000;

/// The weighting of neighbours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Weights {
    /// Equal weights.
    #[default]
    Uniform,
    /// As 1 / distance. If any neighbours match the query exactly, they alone are averaged.
    Distance,
}

/// The age of a row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Age {
    /// The number of rows learned after it.
    Rows(f32),
    /// The elapsed time, in the unit passed to [`Knn::advance_to`](super::Knn::advance_to).
    Time(f32),
}

/// The configuration of a [`Knn`](super::Knn).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The number of neighbours, or `None` to select it by the running error.
    pub k: Option<u16>,
    /// The weighting of neighbours.
    pub weights: Weights,
    /// Whether each feature is divided by its standard deviation in the window.
    pub standardise: bool,
    /// Maximum number of rows in the window, further limited by the store's capacity.
    pub rows: u32,
    /// Rows are evicted at this age in time.
    pub span: Option<f32>,
    /// A neighbour of this age has weight 1/2. Rows are evicted after 20 half-lives.
    pub half_life: Option<Age>,
}

impl Default for Settings {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl Settings {
    /// The result of `default`, for a constant.
    pub const DEFAULT: Self = Self {
        k: None,
        weights: Weights::Uniform,
        standardise: true,
        rows: 10_000,
        span: None,
        half_life: None,
    };

    pub(crate) const fn validate(&self, max_neighbours: usize) -> Result<(), SettingsError> {
        let has_valid_span = matches!(self.span, None | Some(f32::MIN_POSITIVE..=f32::INFINITY));
        let has_valid_half_life = match self.half_life {
            Some(Age::Rows(age) | Age::Time(age)) => age > 0.0,
            None => true,
        };
        if matches!(self.k, Some(k) if k == 0 || k as usize > max_neighbours) {
            Err(SettingsError::Neighbours)
        } else if !matches!(self.rows, 1..=MAX_ROWS) {
            Err(SettingsError::Rows)
        } else if !(has_valid_span && has_valid_half_life) {
            Err(SettingsError::Age)
        } else {
            Ok(())
        }
    }
}

/// An invalid parameter in the construction or merge of a [`Knn`](super::Knn).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum SettingsError {
    /// The feature count is outside 1..=[`MAX_FEATURES`], or differs from the store's.
    Features,
    /// `k` is zero or above the model's `K`.
    Neighbours,
    /// `rows` is not from 1 to [`MAX_ROWS`].
    Rows,
    /// `span` or `half_life` is not positive.
    Age,
}

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Features => "the feature count must be from 1 to 32 and match the store",
            Self::Neighbours => "`k` must be from 1 to the neighbour capacity `K`",
            Self::Rows => "`rows` must be from 1 to 1,000,000",
            Self::Age => "`span` and `half_life` must be positive",
        })
    }
}

impl core::error::Error for SettingsError {}
