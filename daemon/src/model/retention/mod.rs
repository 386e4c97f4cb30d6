//! Windows and half-lives.
//!
//! A [`PaneStore`] holds rows by tick. [`RetainedRows`] adds the clock of one series, and
//! [`SetClock`] finds the present of all the series of a model.

mod latest_ticks;
mod pane_store;
mod policy;
mod retained_rows;
mod set_clock;
mod tick_buffer;

pub use latest_ticks::LatestTicks;
pub use policy::RetentionPolicy;
pub use retained_rows::{CacheKey, RetainedRows};
pub use set_clock::{Present, SetClock, get_max_plausible_tick};
