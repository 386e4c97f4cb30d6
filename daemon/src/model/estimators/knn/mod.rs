//! Prediction of each row before it is learned: `densight knn`.

mod adaptive;
mod engine;
mod options;
mod queries;

pub use queries::create_query_set;

use crate::model::options::SeriesArgs;
use crate::model::retention::RetentionPolicy;
use crate::model::{EstimateContext, FieldSelection, Model, MonitoredSignal, Rows, TrackingMode};
use crate::report::{
    Estimate, Event, Knn, LivePredictor, PredictedValue, Prediction, RecentPrediction,
};
use crate::types::{JoinMode, SeriesId, seconds_to_ticks, ticks_to_seconds};
use anyhow::{Result, ensure};
use densight_core::forget::{Clock, Schedule};
use densight_core::neighbours::MAX_FEATURES;
use densight_core::predict::RowErrors;
use engine::Engine;
use options::{EngineSettings, KnnArgs};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Residuals of the first rows are large, and would inflate the alert baseline, so they are excluded.
const WARM_UP_ROWS: u64 = 100;
/// Number of recent predictions in a report, for the live views.
const MAX_RECENT_PREDICTIONS: usize = 200;
/// The time constant of [`RecentAccuracy`], in rows.
const RECENT_ACCURACY_ROWS: u32 = 1000;

/// An engine that reports share with the series, so that queries need no copy of it.
#[derive(Serialize, Deserialize)]
struct SharedEngine(Mutex<Engine>);

impl SharedEngine {
    fn lock_engine(&self) -> MutexGuard<'_, Engine> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl LivePredictor for SharedEngine {
    fn predict_row(&self, features: &[f64]) -> Option<PredictedValue> {
        self.lock_engine().predict_row(features)
    }
}

/// Running means over the latest scored rows.
#[derive(Default, Serialize, Deserialize)]
struct RecentAccuracy {
    row_count: u32,
    /// The absolute error, that of the last value, and the share of labels inside their intervals.
    means: [f64; 3],
}

impl RecentAccuracy {
    fn add_row(&mut self, errors: RowErrors, is_covered: bool) {
        self.row_count = self.row_count.saturating_add(1).min(RECENT_ACCURACY_ROWS);
        let terms = [
            errors.residual.abs(),
            errors.step.abs(),
            f32::from(is_covered),
        ];
        for (mean, term) in self.means.iter_mut().zip(terms) {
            *mean += (f64::from(term.min(f32::MAX)) - *mean) / f64::from(self.row_count);
        }
    }
}

/// Per-series state. Its layout is part of the state format.
#[derive(Default, Serialize, Deserialize)]
pub struct Tracker {
    engine: Option<Arc<SharedEngine>>,
    accuracy: RecentAccuracy,
    clock: Clock,
    #[serde(skip)]
    recent: VecDeque<RecentPrediction>,
}

/// Keeps a predictor for each series.
pub struct KnnModel {
    args: KnnArgs,
    settings: EngineSettings,
    /// The schedule of a duration in `--window` or `--half-life`.
    time_schedule: Option<Schedule>,
    /// Whether there is a `--window` or a `--half-life`.
    has_retention: bool,
}

impl Model for KnnModel {
    const NAME: &'static str = "knn";
    const ABOUT: &'static str = "Predict or forecast a field from the most similar earlier rows";
    const MONITORED_SIGNAL: Option<MonitoredSignal> = Some(MonitoredSignal::Residuals);

    type Args = KnnArgs;
    type Accumulator = ();
    type Tracker = Tracker;

    fn new(args: KnnArgs, series: &mut SeriesArgs) -> Result<Self> {
        let settings = args.resolve_settings(series)?;
        Engine::new(&settings)?;
        Ok(Self {
            args,
            settings,
            has_retention: series.window.or(series.half_life).is_some(),
            time_schedule: RetentionPolicy::new(series)
                .and_then(RetentionPolicy::get_time_schedule),
        })
    }

    fn get_fields(&self) -> FieldSelection {
        FieldSelection::Joint(self.args.x.iter().chain([&self.args.y]).cloned().collect())
    }

    fn get_join_mode(&self) -> JoinMode {
        match &self.settings {
            EngineSettings::Exact { .. } => JoinMode::AllFeatures,
            EngineSettings::Adaptive { layout, .. } if layout.horizon > 0 => JoinMode::Sequence,
            EngineSettings::Adaptive { .. } => JoinMode::AnyField,
        }
    }

    fn get_tracking_mode(&self) -> TrackingMode {
        if self.time_schedule.is_some() {
            TrackingMode::RowsAndTimes
        } else {
            TrackingMode::Rows
        }
    }

    fn track_rows(
        &self,
        tracker: &mut Tracker,
        id: &Arc<SeriesId>,
        rows: &Rows,
        events: &mut Vec<Event>,
    ) -> Vec<f64> {
        let shared_engine = tracker.engine.get_or_insert_with(|| {
            let engine = Engine::new(&self.settings).expect("KnnModel::new validated the settings");
            Arc::new(SharedEngine(Mutex::new(engine)))
        });
        let mut engine = shared_engine.lock_engine();
        let Some((labels, columns)) = rows.columns.split_last() else {
            return Vec::new();
        };
        let mut residuals = vec![f64::NAN; rows.len()];
        if rows.times.is_empty() {
            // Only a merge reads these timestamps, to retain the newest rows.
            engine.advance_to(jiff::Timestamp::now().as_duration().as_secs_f64());
        }
        let time_schedule = self.time_schedule;
        let schedule = time_schedule.unwrap_or(Schedule::window(Schedule::MAX_SPAN, 1));
        tracker.clock.set_ignores_resets(rows.is_recorded);
        let features = &mut [0.0; MAX_FEATURES][..columns.len()];
        for (index, &label) in labels.iter().enumerate() {
            for (feature, column) in features.iter_mut().zip(columns) {
                *feature = column[index];
            }
            let (row, time) = (rows.row_numbers[index], rows.times.get(index).copied());
            let tick = time.and_then(|time| {
                tracker
                    .clock
                    .observe_reading(seconds_to_ticks(time), rows.present_tick, &schedule)
            });
            tick.into_iter()
                .for_each(|tick| engine.advance_to(ticks_to_seconds(tick)));
            let label = Some(label).filter(|label| label.is_finite());
            // A late row or an outlier time is predicted, but is not in the window.
            let outcome = engine.process_row(
                features,
                label.filter(|_| tick.is_some() || time_schedule.is_none()),
            );
            if let Some((label, prediction)) = label.zip(outcome.prediction) {
                if engine.count_learned_rows() >= WARM_UP_ROWS {
                    residuals[index] = label - prediction.predicted;
                }
                let recent = RecentPrediction::new(row, time, label, prediction);
                if let Some(errors) = outcome.errors.filter(|_| prediction.lower.is_some()) {
                    tracker
                        .accuracy
                        .add_row(errors, (recent.lower..=recent.upper).contains(&label));
                }
                if tracker.recent.len() == MAX_RECENT_PREDICTIONS {
                    tracker.recent.pop_front();
                }
                tracker.recent.push_back(recent);
            }
            if self.args.predictions {
                events.push(Event::Prediction(Prediction {
                    forecast: outcome.forecast.map(Box::new),
                    ..Prediction::new(id.clone(), row, time, label, outcome.prediction)
                }));
            }
        }
        residuals
    }

    fn check_outcome<'a>(&self, trackers: impl Iterator<Item = &'a Tracker>) -> Result<()> {
        let mut engines = trackers.filter_map(|tracker| tracker.engine.as_ref());
        ensure!(
            engines.any(|engine| engine.lock_engine().count_learned_rows() > 0),
            "knn learned no row: none had a value of `{}`{}",
            self.args.y,
            match self.get_join_mode() {
                JoinMode::Sequence => " at least --horizon rows after the first",
                JoinMode::AllFeatures => " and of every feature",
                _ => "",
            }
        );
        Ok(())
    }

    fn merge_trackers(&self, into: &mut Tracker, saved: Tracker) -> Result<()> {
        if saved.clock.now() > into.clock.now() {
            into.clock = saved.clock;
        }
        if saved.accuracy.row_count > into.accuracy.row_count {
            into.accuracy = saved.accuracy;
        }
        let Some(SharedEngine(saved)) = saved.engine.and_then(Arc::into_inner) else {
            return Ok(());
        };
        let saved = saved.into_inner().unwrap_or_else(PoisonError::into_inner);
        let saved = saved.convert_to_settings(&self.settings)?;
        match &into.engine {
            Some(engine) => engine.lock_engine().merge(saved)?,
            None => into.engine = Some(Arc::new(SharedEngine(Mutex::new(saved)))),
        }
        Ok(())
    }

    fn compute_estimate(
        &self,
        (): &mut (),
        tracker: &Tracker,
        context: &EstimateContext,
    ) -> Estimate {
        let (features, label) = context.fields.split_at(self.args.x.len());
        let [recent_mae, recent_mae_last_value, coverage] = (tracker.accuracy.means)
            .map(|mean| (tracker.accuracy.row_count > 0).then_some(mean as f32));
        let mut report = Knn {
            features: features.iter().map(|field| field.name.clone()).collect(),
            recent_predictions: tracker.recent.iter().copied().collect(),

            recent_mae,
            recent_mae_last_value,
            coverage,
            ..Knn::default()
        };
        if let Some(engine) = &tracker.engine {
            let now = context
                .now
                .map(|now| ticks_to_seconds(tracker.clock.peek(seconds_to_ticks(now))));
            let weights = engine.lock_engine().fill_report(&mut report, now);
            let implicit_features = [
                format!("(earlier {})", label[0].name).into(),
                "(recency)".into(),
            ];
            report.feature_weights = report
                .features
                .iter()
                .cloned()
                .chain(implicit_features)
                .zip(weights)
                .collect();
            report.predictor = Some(engine.clone());
        }
        report.count = report.window;
        if !self.has_retention {
            report.count = report.learned;
            (report.weight, report.effective_count) = (report.count as f64, report.count as f64);
        }
        report.verdict = report.scores.format_verdict();
        Estimate::Knn(report)
    }
}
