//! State that the live views keep between snapshots.

use super::figure::labels::{Severity, Status};
use super::figure::overlay::select_shared_range;
use super::figure::{AxisOptions, Range, Timeline};
use super::incidents::IncidentLog;
use super::selection::{RankedSeries, get_quantity_key};
use super::steps::{self, TimelineOptions};
use super::subject::Subject;
use super::table::SeriesTable;
use super::{OutputContext, Selection};
use crate::history::History;
use crate::report::text::{escape_control_characters, format_count, format_count_with_noun};
use crate::report::{Alert, AlertState, Event, Report, Snapshot};
use crate::types::{TimeRange, get_unix_time};
use anyhow::Result;
use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The number of alerts and notices kept.
const MAX_MESSAGES: usize = 100;
/// The approximate window of the row rate.
const RATE_WINDOW: Duration = Duration::from_secs(3);
/// The wall-clock rate of a series is measured over one to two of these intervals.
const SERIES_RATE_INTERVAL: Duration = Duration::from_secs(10);
/// Minimum idle time to report. It must also exceed three times the mean interval between rows.
const IDLE_THRESHOLD: Duration = Duration::from_secs(10);

/// The latest snapshot and recent messages.
#[derive(Clone, Default)]
pub struct LiveViewState {
    pub snapshot: Arc<Snapshot>,
    /// For each report, a key that is stable when series are added.
    pub keys: Vec<u64>,
    /// Counts the snapshots in which a report changed.
    pub version: u64,
    /// Alerts and notices, the newest first.
    pub messages: VecDeque<Status>,
    pub incidents: IncidentLog,
    pub selection: Selection,
    pub history: Option<Arc<History>>,
    /// In a paused state: the end of the history at the time of pausing.
    history_end: Option<f64>,
    /// Whether the wall clock gives the time of an alert on rows without timestamps.
    is_live: bool,
    /// The last two samples of the series' row counts, oldest first.
    count_samples: VecDeque<CountSample>,
    /// The instant of the latest snapshot.
    update_time: Option<Instant>,
    /// (instant, row count) at each increase of the row count, oldest first.
    progress: VecDeque<(Instant, u64)>,
}

/// The rows that each series had received at an instant, by key.
type CountSample = (Instant, Arc<HashMap<u64, u64>>);

impl LiveViewState {
    pub fn new(context: &OutputContext, selection: Selection) -> Self {
        Self {
            selection,
            history: context.history.clone(),
            is_live: context.is_live,
            ..Self::default()
        }
    }

    /// Returns a copy whose timelines exclude later steps.
    pub fn clone_paused(&self) -> Self {
        Self {
            history_end: self
                .history
                .as_ref()
                .and_then(|history| Some(history.get_time_range().ok()??.end)),
            ..self.clone()
        }
    }

    pub fn update(&mut self, snapshot: &Arc<Snapshot>, now: Instant) {
        if !self.snapshot.has_same_reports(snapshot) {
            self.keys = assign_keys(&snapshot.reports);
            self.version += 1;
        }
        if snapshot.row > self.snapshot.row {
            self.progress.push_back((now, snapshot.row));
            while self.progress.len() > 2 && now - self.progress[1].0 > RATE_WINDOW {
                self.progress.pop_front();
            }
        }
        if self
            .count_samples
            .back()
            .is_none_or(|&(time, _)| now - time >= SERIES_RATE_INTERVAL)
        {
            let counts = snapshot
                .reports
                .iter()
                .map(|report| report.activity.row_count);
            self.count_samples.push_back((
                now,
                Arc::new(self.keys.iter().copied().zip(counts).collect()),
            ));
            self.count_samples
                .drain(..self.count_samples.len().saturating_sub(2));
        }
        (self.snapshot, self.update_time) = (snapshot.clone(), Some(now));
    }

    /// Builds the table of `series`. While rows without timestamps arrive, rates follow the wall clock.
    pub fn build_table(&self, series: &[RankedSeries], selection: Selection) -> SeriesTable {
        let compute_rate = |entry: &RankedSeries| {
            if !self.is_live || self.snapshot.is_final() || self.snapshot.time_range.is_some() {
                return self.snapshot.compute_rate(entry.report);
            }
            let (start, counts) = self.count_samples.front()?;
            let previous_count = counts.get(&self.keys[entry.index]).copied().unwrap_or(0);
            let row_count = entry
                .report
                .activity
                .row_count
                .saturating_sub(previous_count);
            let rate = row_count as f64 / (self.update_time? - *start).as_secs_f64();
            (rate.is_finite() && entry.report.activity.row_count > 0).then_some(rate)
        };
        SeriesTable::new(series, compute_rate, selection.list_table_statistics())
    }

    /// Records alerts and query predictions as messages. Returns whether there were any.
    pub fn record_events(&mut self, events: &[Event]) -> bool {
        let now = self.is_live.then(get_unix_time);
        let mut has_changed = false;
        for event in events {
            match event {
                Event::Alert(alert) => {
                    let alert = Alert {
                        time: alert.time.or(now),
                        ..Alert::clone(alert)
                    };
                    let is_raised = alert.state == AlertState::Raised;
                    self.add_message(
                        if is_raised {
                            Severity::Alert
                        } else {
                            Severity::Normal
                        },
                        &alert.to_string(),
                    );
                    self.incidents.record_alert(alert);
                }
                Event::Prediction(prediction) if prediction.y.is_none() => {
                    self.add_message(Severity::Info, &prediction.to_string())
                }
                _ => continue,
            }
            has_changed = true;
        }
        has_changed
    }

    pub fn add_message(&mut self, severity: Severity, text: &str) {
        self.messages.push_front(Status {
            severity,
            text: escape_control_characters(text),
        });
        self.messages.truncate(MAX_MESSAGES);
    }

    pub fn find_report(&self, key: u64) -> Option<&Arc<Report>> {
        let index = self.keys.iter().position(|&own| own == key)?;
        self.snapshot.reports.get(index)
    }

    pub fn count_alerting(&self) -> usize {
        let statuses = self
            .snapshot
            .reports
            .iter()
            .filter_map(|report| Status::from_report(report));
        statuses
            .filter(|status| status.severity == Severity::Alert)
            .count()
    }

    /// Returns the series `keys`, or `periods` of the first. Returns `None` if no key is known.
    pub fn load_subject(&self, keys: &[u64], periods: &[TimeRange]) -> Result<Option<Subject>> {
        let reports: Vec<_> = keys
            .iter()
            .filter_map(|&key| self.find_report(key))
            .cloned()
            .collect();
        let Some(first) = reports.first() else {
            return Ok(None);
        };
        let Some(history) = self.history.as_ref().filter(|_| !periods.is_empty()) else {
            return Ok(Some(Subject::Series(reports)));
        };
        let load_period = |&period: &TimeRange| {
            let report = steps::compute_period_report(history, first, period)?;
            Ok((
                report
                    .as_ref()
                    .and_then(|report| report.time_range)
                    .unwrap_or(period),
                report,
            ))
        };
        let periods = periods.iter().map(load_period).collect::<Result<_>>()?;
        Ok(Some(Subject::Periods(first.clone(), periods)))
    }

    /// Returns `None` if the series has no steps in the period.
    pub fn layout_timeline(
        &self,
        report: &Report,
        mut options: TimelineOptions,
    ) -> Result<Option<Timeline>> {
        let until_pause = self.history_end.map(|end| TimeRange {
            start: f64::MIN,
            end,
        });
        options.period = options.period.or(until_pause);
        self.history.as_ref().map_or(Ok(None), |history| {
            steps::layout_timeline(history, report, options)
        })
    }

    /// Returns the sorted keys of the series that share an x-axis with `keys`: `keys` and the
    /// `neighbours` that measure the same quantity.
    pub fn list_axis_keys(&self, keys: &[u64], neighbours: &[u64]) -> Vec<u64> {
        let find_quantity = |key: u64| {
            self.find_report(key)
                .map(|report| (get_quantity_key(report), &report.unit))
        };
        let quantity = keys.first().and_then(|&key| find_quantity(key));
        let same_quantity = neighbours
            .iter()
            .filter(|&&key| find_quantity(key) == quantity);
        let mut axis_keys: Vec<_> = keys.iter().chain(same_quantity).copied().collect();
        axis_keys.sort_unstable();
        axis_keys.dedup();
        axis_keys
    }

    /// Returns one range for the densities of `axis_keys`, if there are several.
    pub fn select_shared_range(&self, axis_keys: &[u64], options: AxisOptions) -> Option<Range> {
        let reports = axis_keys.iter().filter_map(|&key| self.find_report(key));
        let densities: Vec<_> = reports
            .filter_map(|report| report.estimate.as_density())
            .collect();
        (densities.len() > 1).then(|| select_shared_range(&densities, options))?
    }

    /// The input's status and row rate.
    pub fn get_input_status(&self, now: Instant) -> Status {
        let status = |severity, text: &str| Status {
            severity,
            text: text.into(),
        };
        if self.snapshot.is_final() {
            return status(Severity::Normal, "finished");
        }
        let (Some(&(first, rows_then)), Some(&(last, rows))) =
            (self.progress.front(), self.progress.back())
        else {
            return status(Severity::Learning, "waiting for data");
        };
        let (idle_time, mean_interval) = (
            now - last,
            (last - first) / (self.progress.len() as u32 - 1).max(1),
        );
        if idle_time > IDLE_THRESHOLD.max(3 * mean_interval) {
            return status(
                Severity::Stale,
                &format!("no new rows for {}", format_age(idle_time)),
            );
        }
        let span = last - first + idle_time.saturating_sub(2 * mean_interval);
        match (rows - rows_then) as f64 / span.as_secs_f64() {
            rate if !rate.is_normal() => status(Severity::Normal, "live"),
            rate @ ..10.0 => status(Severity::Normal, &format!("{rate:.1} rows/s")),
            rate => status(
                Severity::Normal,
                &format!("{} rows/s", format_count(rate.round() as u64)),
            ),
        }
    }

    /// The lines read and skipped.
    pub fn format_line_counts(&self) -> String {
        let input = &self.snapshot.input;
        format!(
            "{}, {} skipped",
            format_count_with_noun(input.lines, "line"),
            format_count(input.skipped)
        )
    }
}

/// `42 s`, `5 min` or `3 h`.
fn format_age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}

/// Keys are deterministic, so that links to a series stay valid across runs.
fn assign_keys(reports: &[Arc<Report>]) -> Vec<u64> {
    let mut taken = HashSet::new();
    let key = |report: &Arc<Report>| {
        let mut hasher = DefaultHasher::new();
        let predictors = report.estimate.get_content().get_predictors();
        (report.kind, &report.id, predictors).hash(&mut hasher);
        // 48 bits are exact in a JavaScript number. Two models can have identical names, so probe.
        let mut key = hasher.finish() >> 16;
        while !taken.insert(key) {
            key += 1;
        }
        key
    };
    reports.iter().map(key).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_input_is_stale_only_beyond_its_mean_interval() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let state = |gap: u64, rows: u64| {
            let mut state = LiveViewState::default();
            (1..=5).for_each(|i| {
                state.update(
                    &Arc::new(Snapshot {
                        row: i * rows,
                        ..Snapshot::default()
                    }),
                    at(i * gap),
                )
            });
            state
        };
        assert_eq!(
            LiveViewState::default().get_input_status(start).text,
            "waiting for data"
        );
        assert_eq!(state(1, 2000).get_input_status(at(5)).text, "2,000 rows/s");
        assert_eq!(
            state(1, 2000).get_input_status(at(35)).text,
            "no new rows for 30 s"
        );
        assert_eq!(state(60, 30).get_input_status(at(330)).text, "0.5 rows/s");
        assert_eq!(
            state(60, 30).get_input_status(at(900)).text,
            "no new rows for 10 min"
        );
    }
}
