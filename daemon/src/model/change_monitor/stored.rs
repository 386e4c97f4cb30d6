//! Converts a change monitor to and from the stored schema.

use super::seasonal::SeasonalDetector;
use super::{Baseline, ChangeMonitor, RECENT_ROWS};
use crate::report::AlertHistory;
use crate::state::v2::monitor::{self as stored, Phase};
use anyhow::{Context, Result, ensure};
use std::sync::Arc;

impl ChangeMonitor {
    pub fn save(&self) -> Result<stored::Monitor> {
        let partial_baseline =
            (self.sketch.as_ref()).map(|sketch| Arc::new(Baseline::new(&sketch.view(), None)));
        let save_baseline = |baseline: &Arc<Baseline>| {
            let detector = baseline
                .detector
                .as_ref()
                .map(postcard::to_stdvec)
                .transpose()?;
            anyhow::Ok(stored::Baseline {
                sketch: baseline.to_bytes(),
                detector,
            })
        };
        let history = self.history;
        Ok(stored::Monitor {
            phase: self.phase.clone(),
            detector: stored::Detector::Serialized(postcard::to_stdvec(&self.detector)?),
            baseline: partial_baseline
                .as_ref()
                .or(self.baseline.as_ref())
                .map(save_baseline)
                .transpose()?,
            recent_values: match self.phase {
                Phase::Calibrating => self.recent_values.clone(),
                _ => self.get_recent_values(RECENT_ROWS).into(),
            },
            history: stored::AlertHistory {
                shift_count: history.shifts,
                spike_count: history.spikes,
                page_count: history.pages,
                monitored_row_count: history.rows_watched,
                alerting_row_count: history.rows_alerting,
                period: history.period,
            },
            accepted_alerts: self.accepted_alerts.clone(),
        })
    }

    /// Resumes from `saved`. Ordered streams cannot be merged, so of several states the first is kept,
    /// unless only a later one is alerting.
    pub fn restore(&mut self, saved: stored::Monitor) -> Result<()> {
        let is_learning = matches!(saved.phase, Phase::Learning(_));
        let mut baseline = saved.baseline.as_ref().map(load_baseline).transpose()?;
        ensure!(
            is_learning || baseline.is_some(),
            "the stored change monitor has no baseline"
        );
        ensure!(
            saved.recent_values.iter().all(|value| value.is_finite()),
            "the stored change monitor has a value that is not finite"
        );
        let mut detector = match (saved.detector, &mut baseline) {
            (stored::Detector::Serialized(bytes), _) => deserialize_detector(&bytes)?,
            (
                stored::Detector::Version1 {
                    window_spread,
                    open_alerts,
                },
                Some(baseline),
            ) if !matches!(saved.phase, Phase::Calibrating) => {
                let mut detector = SeasonalDetector::from(
                    baseline.train_detector(&baseline.simulate_template(window_spread)),
                );
                if !is_learning {
                    detector.finish_learning();
                    baseline.detector = Some(detector.clone());
                }
                open_alerts
                    .into_iter()
                    .for_each(|deviation| detector.detector.restore_alert(deviation));
                detector
            }
            (stored::Detector::Version1 { .. }, _) => SeasonalDetector::default(),
        };
        if !std::mem::take(&mut self.is_new)
            && (self.detector.is_alerting() || !detector.is_alerting())
        {
            return Ok(());
        }
        self.history = AlertHistory {
            shifts: saved.history.shift_count,
            spikes: saved.history.spike_count,
            pages: saved.history.page_count,
            rows_watched: saved.history.monitored_row_count,
            rows_alerting: saved.history.alerting_row_count,
            period: saved.history.period,
        };
        self.accepted_alerts = saved.accepted_alerts;
        if self.config.relearn {
            self.accepted_alerts
                .extend(detector.detector.iter_open_alerts());
            return Ok(());
        }
        self.sketch = baseline
            .take_if(|_| is_learning)
            .map(|partial| partial.to_sketch())
            .transpose()?;
        detector.start_run(self.config.sensitivity);
        (self.phase, self.detector, self.recent_values) =
            (saved.phase, detector, saved.recent_values);
        (self.baseline, self.baseline_density) = (baseline.map(Arc::new), None);
        Ok(())
    }
}

fn load_baseline(saved: &stored::Baseline) -> Result<Baseline> {
    let mut baseline = Baseline::deserialize_sketch(&saved.sketch)?;
    baseline.detector = saved
        .detector
        .as_deref()
        .map(deserialize_detector)
        .transpose()?;
    Ok(baseline)
}

fn deserialize_detector(bytes: &[u8]) -> Result<SeasonalDetector> {
    postcard::from_bytes(bytes).context("cannot deserialize the stored detector")
}
