//! Monitors a series for change: runs the core's detector on it, and keeps its baseline and history.

mod baseline;
mod config;
mod elapsed;
mod reporting;
mod seasonal;
mod stored;

pub use baseline::Baseline;
pub use config::{AlertConfig, Baselines};

use super::Rows;
use crate::report::{AlertHistory, Density, Event, Score};
use crate::state::v2::monitor::{Elapsed, Phase};
use crate::types::{RowsOrDuration, SeriesId};
use baseline::SmallSketch;
use densight_core::change::{Deviation, MIN_BASELINE_SAMPLES};
use seasonal::SeasonalDetector;
use std::sync::Arc;

/// The number of latest values from which a report's distances are measured.
const RECENT_ROWS: usize = 480;
/// The maximum number of rows that calibrate a saved sketch.
const MAX_CALIBRATION_ROWS: u64 = 20_000;

/// The values that a model's alerts refer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MonitoredSignal {
    /// The values of its field.
    Values,
    /// Each value minus its prediction.
    Residuals,
}

/// The change detection state of one series.
pub struct ChangeMonitor {
    config: Arc<AlertConfig>,
    id: Arc<SeriesId>,
    /// The unit of the values, for messages.
    unit: Option<Arc<str>>,
    phase: Phase,
    detector: SeasonalDetector,
    baseline: Option<Arc<Baseline>>,
    /// The baseline while it is learned.
    sketch: Option<Box<SmallSketch>>,
    /// The latest values; while calibrating, all values.
    recent_values: Vec<f64>,
    history: AlertHistory,
    /// The cached density of the baseline.
    baseline_density: Option<Option<Arc<Density>>>,
    /// Whether it has neither processed a row nor restored a state.
    is_new: bool,
    /// The open alerts of a discarded baseline, which are cleared at the next row.
    accepted_alerts: Vec<Deviation<f64>>,
}

/// Consecutive values, with their row numbers and times. Either list of metadata may be shorter:
/// the missing entries repeat its last.
#[derive(Clone, Copy)]
struct Samples<'a> {
    values: &'a [f64],
    row_numbers: &'a [u64],
    times: &'a [f64],
}

impl Samples<'_> {
    fn skip(self, count: usize) -> Self {
        fn skip_metadata<T>(list: &[T], count: usize) -> &[T] {
            &list[count.min(list.len().saturating_sub(1))..]
        }
        Self {
            values: &self.values[count..],
            row_numbers: skip_metadata(self.row_numbers, count),
            times: skip_metadata(self.times, count),
        }
    }

    fn get_row(&self, index: usize) -> u64 {
        *self
            .row_numbers
            .get(index)
            .or(self.row_numbers.last())
            .unwrap_or(&0)
    }

    fn get_time(&self, index: usize) -> Option<f64> {
        self.times.get(index).or(self.times.last()).copied()
    }
}

impl ChangeMonitor {
    pub fn new(config: Arc<AlertConfig>, id: Arc<SeriesId>) -> Self {
        let baseline = config.find_baseline(&id);
        let (phase, mut detector) =
            match baseline.as_ref().map(|baseline| baseline.detector.clone()) {
                Some(Some(detector)) => (Phase::Monitoring(Elapsed::ZERO), detector),
                Some(None) => (Phase::Calibrating, SeasonalDetector::default()),
                None => (Phase::Learning(Elapsed::ZERO), SeasonalDetector::default()),
            };
        detector.start_run(config.sensitivity);
        Self {
            config,
            id,
            unit: None,
            phase,
            detector,
            baseline,
            sketch: None,
            recent_values: Vec::new(),
            history: AlertHistory::default(),
            baseline_density: None,
            is_new: true,
            accepted_alerts: Vec::new(),
        }
    }

    /// Sets the unit of the values.
    pub fn set_unit(&mut self, unit: Option<&Arc<str>>) {
        if self.unit.as_ref() != unit {
            self.unit = unit.cloned();
        }
    }

    /// Processes one value for each of `rows`, which is NaN if the row has none.
    pub fn process_rows(&mut self, values: &[f64], rows: &Rows, events: &mut Vec<Event>) {
        self.is_new = false;
        let mut samples = Samples {
            values,
            row_numbers: rows.row_numbers,
            times: rows.times,
        };
        // Each phase consumes values until it ends, and returns their count.
        while !samples.values.is_empty() {
            for deviation in std::mem::take(&mut self.accepted_alerts) {
                events.push(self.create_acceptance(deviation, samples));
            }
            samples = samples.skip(match self.phase.clone() {
                Phase::Learning(elapsed) => self.learn_samples(samples, elapsed),
                Phase::Calibrating => self.calibrate_detector(samples, events),
                Phase::Monitoring(shift_duration) => {
                    self.test_samples(samples, shift_duration, events)
                }
            });
        }
    }

    fn learn_samples(&mut self, samples: Samples, mut elapsed: Elapsed) -> usize {
        let (span, can_learn_season) = (self.config.learn, self.config.can_learn_season());
        let is_complete = |elapsed: &Elapsed| {
            elapsed.compute_progress(span) >= 1.0 && elapsed.row_count >= MIN_BASELINE_SAMPLES
        };
        let mut count = 0;
        for &value in samples.values {
            if value.is_finite() {
                let time = samples.get_time(count);
                elapsed.advance_time(span, time);
                if is_complete(&elapsed) {
                    break;
                }
                elapsed.count_row();
                self.detector
                    .learn_value(value, time.filter(|_| can_learn_season));
            }
            count += 1;
        }
        let sketch = self.sketch.get_or_insert_default();
        sketch.extend_with(&samples.values[..count], |_| ());
        if is_complete(&elapsed) {
            self.detector.finish_learning();
            self.baseline = Some(Arc::new(Baseline::new(
                &sketch.view(),
                Some(self.detector.clone()),
            )));
            self.detector
                .detector
                .set_sensitivity(self.config.sensitivity);
            (self.phase, self.sketch, self.baseline_density) =
                (Phase::Monitoring(Elapsed::ZERO), None, None);
        } else {
            self.phase = Phase::Learning(elapsed);
        }
        count
    }

    /// Collects the template for [`Baseline::train_detector`], and then tests it as well.
    fn calibrate_detector(&mut self, samples: Samples, events: &mut Vec<Event>) -> usize {
        let required_count = self.count_calibration_rows();
        let last_index = samples.values.iter().position(|&value| {
            self.recent_values
                .extend(value.is_finite().then_some(value));
            self.recent_values.len() >= required_count
        });
        let (Some(last_index), Some(baseline)) = (last_index, &self.baseline) else {
            return samples.values.len();
        };
        let template = std::mem::take(&mut self.recent_values);
        self.detector = baseline.train_detector(&template).into();
        self.detector.finish_learning();
        self.detector.start_run(self.config.sensitivity);
        let last = samples.skip(last_index);
        let template = Samples {
            values: &template,
            row_numbers: last.row_numbers.get(..1).unwrap_or_default(),
            times: last.times.get(..1).unwrap_or_default(),
        };
        self.test_samples(template, Elapsed::ZERO, events);
        last_index + 1
    }

    fn count_calibration_rows(&self) -> usize {
        match self.config.learn {
            RowsOrDuration::Rows(row_count) => {
                row_count.clamp(MIN_BASELINE_SAMPLES, MAX_CALIBRATION_ROWS) as usize
            }
            RowsOrDuration::Time(_) => RECENT_ROWS,
        }
    }

    fn test_samples(
        &mut self,
        samples: Samples,
        mut shift_duration: Elapsed,
        events: &mut Vec<Event>,
    ) -> usize {
        if samples.times.is_empty() {
            self.detector.discard_season(self.config.sensitivity);
        }
        let residuals = self.detector.remove_season(samples.values, samples.times);
        let mut start = 0;
        while let Some(&residual) = residuals.get(start) {
            let (rest, detector) = (samples.skip(start), &self.detector.detector);
            let accept_after = self
                .config
                .accept_after
                .filter(|_| detector.is_shift_open());
            match accept_after {
                None => shift_duration = Elapsed::ZERO,
                Some(_) if !residual.is_finite() => {}
                Some(span) if shift_duration.advance_time(span, rest.get_time(0)) => {
                    self.relearn();
                    return start;
                }
                Some(_) => shift_duration.count_row(),
            }
            if self.config.emits_scores
                && let Some(score) = detector.compute_anomaly_score(residual)
            {
                let (row, time, value) = (rest.get_row(0), rest.get_time(0), rest.values[0]);
                events.push(Event::Score(Score {
                    id: self.id.clone(),
                    row,
                    time,
                    value,
                    score,
                }));
            }
            let end = if accept_after.is_some() || self.config.emits_scores {
                start + 1
            } else {
                residuals.len()
            };
            start += self.test_until_alert(rest, &residuals[start..end], events);
        }
        self.phase = Phase::Monitoring(shift_duration);
        start
    }

    /// Tests the leading `residuals` of `samples`, up to the first that causes an alert. Returns their count.
    fn test_until_alert(
        &mut self,
        samples: Samples,
        residuals: &[f64],
        events: &mut Vec<Event>,
    ) -> usize {
        let was_alerting = self.detector.is_alerting();
        let (count, alerts) = self.detector.push_until_alert(residuals);
        let tested = &residuals[..count];
        let find_times = || {
            let first = samples.get_time(tested.iter().position(|x| x.is_finite())?)?;
            Some([
                first,
                samples.get_time(tested.iter().rposition(|x| x.is_finite())?)?,
            ])
        };
        let row_count = tested.iter().filter(|x| x.is_finite()).count() as u64;
        self.history.add_rows(
            row_count,
            find_times(),
            [was_alerting, self.detector.is_alerting()],
        );
        self.append_recent_values(&samples.values[..count]);
        for alert in alerts {
            self.history.add_alert(&alert);
            events.push(self.create_alert(alert, samples.skip(count - 1), tested[count - 1]));
        }
        count
    }

    fn append_recent_values(&mut self, values: &[f64]) {
        let recent = &mut self.recent_values;
        if recent.len() > RECENT_ROWS + RECENT_ROWS / 8 {
            recent.drain(..recent.len() - RECENT_ROWS);
        }
        let previous_length = recent.len();
        recent.extend(
            values
                .iter()
                .rev()
                .filter(|x| x.is_finite())
                .take(RECENT_ROWS),
        );
        recent[previous_length..].reverse();
    }

    /// Returns up to `count` of the latest values, and at most [`RECENT_ROWS`].
    fn get_recent_values(&self, count: usize) -> &[f64] {
        &self.recent_values[self
            .recent_values
            .len()
            .saturating_sub(count.min(RECENT_ROWS))..]
    }

    /// Discards the baseline, and learns a new one from the next row.
    pub fn relearn(&mut self) {
        self.accepted_alerts.extend(
            std::mem::take(&mut self.detector)
                .detector
                .iter_open_alerts(),
        );
        (self.phase, self.baseline, self.recent_values) =
            (Phase::Learning(Elapsed::ZERO), None, Vec::new());
        (self.sketch, self.baseline_density) = (None, None);
    }

    /// Returns the baseline, once it is complete.
    pub fn get_baseline(&self) -> Option<Arc<Baseline>> {
        self.baseline.clone()
    }
}
