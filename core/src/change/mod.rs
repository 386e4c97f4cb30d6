//! Change detection: distances between two sketches, and deviations of a stream from its baseline.
//!
//! [`Distances`] compares any two sketches. A [`Detector`] follows a stream in order and raises
//! [`Alert`]s. Readings are seldom independent, so its limits are calibrated on the baseline in its
//! order of arrival. A [`SeasonLearner`] removes a daily or weekly cycle first.

mod alert;
mod detector;
mod distance;
mod envelope;
mod histogram;
mod season;
mod shift;
mod spike;

pub use alert::{Alert, AlertKind, Deviation, Statistic};
pub use detector::{BLOCK_SAMPLES, Detector, MIN_BASELINE_SAMPLES};
pub use distance::Distances;
pub use season::{SLOTS_PER_DAY, Season, SeasonLearner, SeasonSlot};
