//! Infers the year of a syslog timestamp and the day of a time of day.
//!
//! The state changes at most once an hour of data, so that chunks can be decoded speculatively.

use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use super::SECONDS_PER_DAY;
use super::calendar::compute_midnight;

/// The year and month of a run's first date without a year. Every input starts from it, so that
/// the files of one log are in the same year.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct YearAnchor(Arc<OnceLock<(i16, i8)>>);

/// The position of the previous timestamp.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rollover {
    anchor: YearAnchor,
    year_and_month: Option<(i16, i8)>,
    /// An inferred year that is not a leap year, but whose 29 February has occurred.
    forced_leap_year: Option<i16>,
    day_and_hour: Option<(i32, i32)>,
}

impl Rollover {
    pub fn new(anchor: YearAnchor) -> Self {
        Self {
            anchor,
            ..Self::default()
        }
    }

    /// Returns to the position of `earlier`, before the same lines are parsed again.
    pub fn restore_position(&mut self, earlier: &Self) {
        (self.year_and_month, self.day_and_hour) = (earlier.year_and_month, earlier.day_and_hour);
    }

    /// Returns the date's midnight in Unix seconds.
    pub fn resolve_year(&mut self, month: i8, day: i8) -> Option<f64> {
        let (year, previous_month) = self.year_and_month.unwrap_or_else(|| {
            *self
                .anchor
                .0
                .get_or_init(|| (find_latest_year(month, day), month))
        });
        // A log moves forward, so a step back over New Year must be short.
        let year = match month - previous_month {
            ..-6 => year + 1,
            10.. => year - 1,
            _ => year,
        };
        let first_day = Date::new(year, month, 1).ok()?;
        self.year_and_month = Some((year, month));
        if day > first_day.days_in_month() {
            self.forced_leap_year = Some(year);
        }
        let follows_leap_day = month > 2 && self.forced_leap_year == Some(year);
        Some(
            compute_midnight(first_day)
                + f64::from(day - 1 + i8::from(follows_leap_day)) * SECONDS_PER_DAY,
        )
    }

    /// Adds the days since the first timestamp to a time of day.
    pub fn resolve_day(&mut self, seconds: f64) -> f64 {
        let hour = (seconds / 3600.0).floor() as i32;
        let (day, previous_hour) = self.day_and_hour.unwrap_or((0, hour));
        let day = match hour - previous_hour {
            ..=-12 => day.saturating_add(1),
            23.. => day.saturating_sub(1),
            _ => day,
        };
        self.day_and_hour = Some((day, hour));
        f64::from(day) * SECONDS_PER_DAY + seconds
    }
}

/// Returns the latest year in which the date is not in the future, in any zone.
fn find_latest_year(month: i8, day: i8) -> i16 {
    let today = Offset::constant(14).to_datetime(Timestamp::now());
    today.year() - i16::from((month, day) > (today.month(), today.day()))
}
