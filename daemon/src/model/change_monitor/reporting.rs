//! The alerts and the report of a change monitor.

use super::{ChangeMonitor, MonitoredSignal, RECENT_ROWS, Samples};
use crate::report::{
    Alert, AlertState, Change, Density, DeviationReport, Event, MonitorStatus, Wording,
};
use crate::state::v2::monitor::Phase;
use densight_core::change::{self, BLOCK_SAMPLES, Deviation, MIN_BASELINE_SAMPLES, Statistic};
use std::sync::Arc;

/// The number of tested rows before which no shift can be raised.
const MIN_TESTED_ROWS: u64 = 3 * BLOCK_SAMPLES as u64;

impl ChangeMonitor {
    /// Creates the event of `alert` at the first of `samples`, whose value less its season is `residual`.
    pub(super) fn create_alert(
        &self,
        alert: change::Alert<f64>,
        samples: Samples,
        residual: f64,
    ) -> Event {
        let is_seasonal = self.detector.get_season_name().is_some();
        let expected = is_seasonal.then(|| [samples.values[0], samples.values[0] - residual]);
        let evidence = self.describe_deviation(alert.deviation, alert.raised, expected);
        self.create_event(alert.raised.into(), evidence, samples)
    }

    /// Creates the event that clears `deviation` because its baseline was discarded.
    pub(super) fn create_acceptance(&self, deviation: Deviation<f64>, samples: Samples) -> Event {
        let mut evidence = self.describe_deviation(deviation, false, None);
        evidence.message = "accepted; learning a new normal".into();
        self.create_event(AlertState::Cleared, evidence, samples)
    }

    /// Describes the alerts that have a `raised` record and no `cleared` record.
    pub fn describe_uncleared_alerts(&self) -> impl Iterator<Item = DeviationReport> {
        (self.detector.detector.iter_open_alerts())
            .chain(self.accepted_alerts.iter().copied())
            .map(|deviation| self.describe_deviation(deviation, false, None))
    }

    fn create_event(
        &self,
        state: AlertState,
        evidence: DeviationReport,
        samples: Samples,
    ) -> Event {
        let (id, row, time) = (self.id.clone(), samples.get_row(0), samples.get_time(0));
        Event::Alert(Box::new(Alert {
            id,
            row,
            time,
            state,
            evidence,
        }))
    }

    fn describe_deviation(
        &self,
        deviation: Deviation<f64>,
        is_raised: bool,
        expected: Option<[f64; 2]>,
    ) -> DeviationReport {
        let season = self.detector.get_season_name();
        let compute_medians = || {
            let mut values = self.get_recent_values(deviation.rows as usize).to_vec();
            let middle_index = values.len().checked_sub(1)? / 2;
            let median = *values
                .select_nth_unstable_by(middle_index, f64::total_cmp)
                .1;
            Some([self.baseline.as_ref()?.compute_quantile(0.5)?, median])
        };
        let wording = Wording {
            unit: self.unit.as_deref(),
            is_residual: self.config.signal == MonitoredSignal::Residuals,
            season,
            expected,
            medians: (deviation.aspect == Statistic::Share && season.is_none())
                .then(compute_medians)
                .flatten(),
        };
        DeviationReport::new(deviation, is_raised, &wording)
    }

    /// Returns the state of the series. `estimate_density` is given the baseline as a serialized sketch, once.
    pub fn compute_report(
        &mut self,
        estimate_density: impl FnOnce(&[u8]) -> Option<Density>,
    ) -> Change {
        let baseline_density = self.baseline_density.get_or_insert_with(|| {
            let density = estimate_density(&self.baseline.as_ref()?.to_bytes())?;
            Some(Arc::new(Density {
                lower: Vec::new(),
                upper: Vec::new(),
                ..density
            }))
        });
        let (baseline, detector) = (baseline_density.clone(), &self.detector.detector);
        let alerts: Vec<_> = detector
            .iter_open_alerts()
            .map(|deviation| self.describe_deviation(deviation, true, None))
            .collect();
        let progress = match &self.phase {
            Phase::Learning(elapsed) => Some(
                elapsed
                    .compute_progress(self.config.learn)
                    .min(elapsed.row_count as f64 / MIN_BASELINE_SAMPLES as f64),
            ),
            Phase::Calibrating => {
                Some(self.recent_values.len() as f64 / self.count_calibration_rows() as f64)
            }
            Phase::Monitoring(_) => None,
        };
        let recent_values = self.get_recent_values(RECENT_ROWS);
        let distances = (self.baseline.as_ref())
            .filter(|_| recent_values.len() >= BLOCK_SAMPLES)
            .and_then(|baseline| baseline.compute_distances(recent_values));
        let (season, tested_count) = (self.detector.get_season_name(), self.history.rows_watched);
        Change {
            status: match progress {
                Some(_) => MonitorStatus::Learning,
                None if alerts.is_empty() => MonitorStatus::Normal,
                None => MonitorStatus::Alerting,
            },
            progress: progress.map(|progress| progress.min(1.0)),
            not_in_baseline: self.config.lacks_baseline(&self.id),
            season,
            alerts,
            undecided: match progress {
                Some(_) => vec!["the baseline is incomplete".into()],
                None if tested_count < MIN_TESTED_ROWS => vec![format!(
                    "{tested_count} rows followed the baseline; a shift needs {MIN_TESTED_ROWS}"
                )],
                None => Vec::new(),
            },
            latest: (detector.get_latest_deviation()).map(|deviation| {
                self.describe_deviation(deviation, detector.is_shift_open(), None)
            }),
            shift_evidence: detector.compute_shift_evidence(),
            normal_range: detector.get_normal_range().filter(|_| season.is_none()),
            wasserstein: distances.map(|distances| distances.wasserstein),
            kolmogorov_smirnov: distances.map(|distances| distances.kolmogorov_smirnov),
            hellinger: distances.map(|distances| distances.hellinger),
            history: self.history,
            baseline,
            ..Change::default()
        }
    }
}
