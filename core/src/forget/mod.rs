//! Retention: sliding windows and half-lives.
//!
//! Time is divided into *panes*, each with its own accumulator, and a pane expires as a whole.
//! Nothing is subtracted, so an expired outlier leaves no rounding error, and each new pane starts
//! at full resolution.
//!
//! Time is an argument, in caller-defined *ticks*: sample numbers, milliseconds or any other
//! counter. A sample belongs to the pane of its own tick. [`Watermark`] finds the present among
//! ticks that are late, wrong or reset, and [`Clock`] makes it monotonic.
//!
//! [`Schedule`] is the pane arithmetic, and [`Panes`] a ring buffer of sketches that uses it.

mod clock;
mod panes;
mod schedule;
mod watermark;

pub use clock::Clock;
pub use panes::Panes;
pub use schedule::Schedule;
pub use watermark::{ClockChange, TimeCounts, Watermark};
