//! The core's detector, applied to the values or to their departures from a daily or weekly season.

use densight_core::change::{Alert, Detector, SLOTS_PER_DAY, Season, SeasonLearner, SeasonSlot};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// The candidate periods, in days.
const PERIOD_DAYS: [usize; 2] = [1, 7];

type Slots = Vec<SeasonSlot<f64>>;

/// Its serialization is part of the state format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SeasonalDetector {
    /// The detector of the result of [`Self::remove_season`].
    pub detector: Detector<f64>,
    /// The season, and the detector of the plain values, for a later run whose rows have no times.
    season: Option<Box<(Season<Slots>, Detector<f64>)>>,
    /// The seasons that are being learned.
    candidates: Vec<SeasonLearner<f64, Slots>>,
}

impl Default for SeasonalDetector {
    fn default() -> Self {
        Self::from(Detector::new(u64::MAX))
    }
}

impl From<Detector<f64>> for SeasonalDetector {
    fn from(detector: Detector<f64>) -> Self {
        Self {
            detector,
            season: None,
            candidates: Vec::new(),
        }
    }
}

impl SeasonalDetector {
    /// Adds a finite value to the baseline, and to the seasons if it has a `time` in Unix seconds.
    pub fn learn_value(&mut self, value: f64, time: Option<f64>) {
        self.detector.push(value, drop);
        let Some(time) = time else { return };
        if self.candidates.is_empty() {
            let create_learner =
                |days| SeasonLearner::new(vec![SeasonSlot::EMPTY; days * SLOTS_PER_DAY]);
            self.candidates = PERIOD_DAYS.map(create_learner).into();
        }
        for candidate in &mut self.candidates {
            candidate.insert(time as i64, value);
        }
    }

    /// Ends the baseline, and selects the season with the lowest error, if any is useful.
    pub fn finish_learning(&mut self) {
        self.detector.finish_learning();
        let candidates = std::mem::take(&mut self.candidates).into_iter();
        let useful =
            candidates.filter_map(|candidate| Some((candidate.compute_error_ratio()?, candidate)));
        if let Some((_, best)) = useful.min_by(|a, b| a.0.total_cmp(&b.0)) {
            let (season, detector) = best.finish_learning();
            self.season = Some(Box::new((
                season,
                std::mem::replace(&mut self.detector, detector),
            )));
        }
    }

    /// Prepares for values that do not directly follow those seen so far.
    pub fn start_run(&mut self, sensitivity: f32) {
        self.detector.set_sensitivity(sensitivity);
        self.detector.mark_gap();
    }

    /// Returns `daily` or `weekly`, if a season is in use.
    pub fn get_season_name(&self) -> Option<&'static str> {
        let (season, _) = self.season.as_deref()?;
        Some(if season.get_period() > 86_400 {
            "weekly"
        } else {
            "daily"
        })
    }

    /// Switches to the detector of the plain values. Open alerts stay open.
    pub fn discard_season(&mut self, sensitivity: f32) {
        if let Some(season) = self.season.take() {
            let open_alerts = std::mem::replace(&mut self.detector, season.1).iter_open_alerts();
            open_alerts.for_each(|deviation| self.detector.restore_alert(deviation));
            self.start_run(sensitivity);
        }
    }

    /// Returns `values` minus their expected values at `times`; NaN where the season has none.
    pub fn remove_season<'a>(&self, values: &'a [f64], times: &[f64]) -> Cow<'a, [f64]> {
        let Some((season, _)) = self.season.as_deref() else {
            return values.into();
        };
        let compute_residual =
            |(value, &time)| value - season.predict_value(time as i64).unwrap_or(f64::NAN);
        values.iter().zip(times).map(compute_residual).collect()
    }

    /// Processes the leading `samples`, up to the first that causes an alert. Returns their count and the alerts.
    pub fn push_until_alert(&mut self, samples: &[f64]) -> (usize, Vec<Alert<f64>>) {
        let mut alerts = Vec::new();
        (
            self.detector
                .push_until_alert(samples, |alert| alerts.push(alert)),
            alerts,
        )
    }

    pub fn is_alerting(&self) -> bool {
        self.detector.iter_open_alerts().next().is_some()
    }
}
