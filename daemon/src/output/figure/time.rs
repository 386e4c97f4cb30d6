//! Formats instants, periods and rates, and selects the ticks of a time axis. Dates are in UTC.

use super::Tick;
use super::axis::round_step;
use crate::report::text::{format_count, format_number};
use crate::types::TimeRange;
use jiff::Timestamp;

/// Smaller times, such as a device's uptime, are displayed as seconds instead of dates.
const MIN_CALENDAR_SECONDS: f64 = 1e8;
const DAY_SECONDS: f64 = 86_400.0;
/// Tick intervals in seconds, between those that [`round_step`] gives for seconds and for days.
const CLOCK_INTERVALS: [u32; 17] = [
    1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200,
];

/// Rounds to milliseconds. Returns `None` if `time` is not a calendar time.
pub fn to_timestamp(time: f64) -> Option<Timestamp> {
    let timestamp = Timestamp::from_millisecond((1e3 * time).round() as i64).ok();
    timestamp.filter(|_| time >= MIN_CALENDAR_SECONDS)
}

fn format_with_pattern(time: f64, pattern: &str) -> String {
    match to_timestamp(time) {
        Some(timestamp) => timestamp.strftime(pattern).to_string(),
        None => format!("{} s", format_number(time, 0.1)),
    }
}

/// `2024-03-05 14:00:07 UTC`, or `12.5 s`.
pub fn format_instant(time: f64) -> String {
    format_with_pattern(time, "%F %T UTC")
}

/// `2024-03-05 14:00 to 15:30 UTC`, with the precision that the ends require.
pub fn format_period(TimeRange { start, end }: TimeRange) -> String {
    let clock = if start % 60.0 == 0.0 && end % 60.0 == 0.0 {
        "%H:%M"
    } else if end - start < 10.0 {
        "%T%.f"
    } else {
        "%T"
    };
    let is_one_day = start.div_euclid(DAY_SECONDS) == end.div_euclid(DAY_SECONDS);
    let end_date = if is_one_day { "" } else { "%F " };
    format!(
        "{} to {}",
        format_with_pattern(start, &format!("%F {clock}")),
        format_with_pattern(end, &format!("{end_date}{clock} UTC"))
    )
}

/// Formats rows per second in the smallest unit of time in which there is at least one row.
pub fn format_rate(rate: f64) -> String {
    let units = [(1.0, "s"), (60.0, "min"), (3600.0, "h")];
    let unit = units
        .into_iter()
        .find(|(seconds, _)| rate * seconds >= 0.995 || rate == 0.0);
    let (seconds, name) = unit.unwrap_or((DAY_SECONDS, "day"));
    match rate * seconds {
        rate @ ..9.95 => format!("{rate:.1}/{name}"),
        rate => format!("{}/{name}", format_count(rate.round() as u64)),
    }
}

/// Returns the shortest round duration of at least `seconds`.
pub fn round_interval(seconds: f64) -> f64 {
    if seconds < 1.0 {
        return round_step(seconds);
    }
    let mut intervals = CLOCK_INTERVALS.into_iter().map(f64::from);
    (intervals.find(|&interval| interval >= seconds))
        .unwrap_or_else(|| DAY_SECONDS * round_step((seconds / DAY_SECONDS).max(1.0)))
}

/// Maps `time` to a position on an axis that spans `period`.
pub fn to_time_position(period: TimeRange, time: f64) -> f64 {
    (time - period.start) / (period.end - period.start)
}

/// Returns at most about `max_count` ticks at round times.
pub fn compute_time_ticks(period: TimeRange, max_count: usize) -> Vec<Tick> {
    let duration = period.end - period.start;
    let min_interval = duration / max_count.max(1) as f64;
    let interval = match to_timestamp(period.start) {
        Some(_) => round_interval(min_interval),
        None => round_step(min_interval),
    };
    let first = (period.start / interval).ceil();
    let times = (0..=max_count).map(|index| (first + index as f64) * interval);
    let build_tick = |time: f64| {
        let pattern = match interval {
            _ if duration > 300.0 * DAY_SECONDS => "%F",
            _ if time % DAY_SECONDS == 0.0 => "%b %-d",
            60.0.. => "%H:%M",
            _ => "%T%.f",
        };
        Tick {
            position: to_time_position(period, time),
            label: format_with_pattern(time, pattern),
        }
    };
    times
        .filter(|&time| time <= period.end)
        .map(build_tick)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2024-03-04T00:00:00Z.
    const MIDNIGHT: f64 = 1_709_510_400.0;

    fn format_ticks(start: f64, duration: f64) -> String {
        let ticks = compute_time_ticks(
            TimeRange {
                start,
                end: start + duration,
            },
            4,
        );
        ticks
            .into_iter()
            .map(|tick| tick.label)
            .collect::<Vec<_>>()
            .join(", ")
    }

    #[test]
    fn ticks_are_at_round_times() {
        assert_eq!(
            format_ticks(MIDNIGHT, 2.0 * DAY_SECONDS),
            "Mar 4, 12:00, Mar 5, 12:00, Mar 6"
        );
        assert_eq!(
            format_ticks(MIDNIGHT + 7.0, 50.0),
            "00:00:15, 00:00:30, 00:00:45"
        );
        assert_eq!(format_ticks(0.0, 130.0), "0 s, 50 s, 100 s");
    }

    #[test]
    fn periods_have_the_precision_of_their_ends() {
        let format = |start, end| {
            format_period(TimeRange {
                start: MIDNIGHT + start,
                end: MIDNIGHT + end,
            })
        };
        assert_eq!(format(60.0, 3600.0), "2024-03-04 00:01 to 01:00 UTC");
        assert_eq!(
            format(1.0, DAY_SECONDS),
            "2024-03-04 00:00:01 to 2024-03-05 00:00:00 UTC"
        );
        assert_eq!(
            format(0.25, 0.5),
            "2024-03-04 00:00:00.25 to 00:00:00.5 UTC"
        );
    }
}
