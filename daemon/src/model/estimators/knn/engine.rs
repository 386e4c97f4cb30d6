//! One interface to plain k-NN and the adaptive predictor.

use super::adaptive::AdaptiveEngine;
use super::options::{EngineSettings, MAX_ADAPTIVE_ROWS};
use crate::report::{Knn, PredictedValue, Scores};
use anyhow::{Result, bail, ensure};
use densight_core::neighbours::{self, Blocks, BufferAllocator, MAX_NEIGHBOURS};
use densight_core::predict::{IntervalCalibrator, NEIGHBOUR_COUNT, RowErrors, Totals};
use serde::{Deserialize, Serialize};

/// Allocates the core's buffers as vectors.
pub struct HeapAllocator;

impl BufferAllocator for HeapAllocator {
    type Buffer<T: Copy> = Vec<T>;

    fn resize<T: Copy>(buffer: &mut Vec<T>, len: usize, fill: T) {
        buffer.resize(len, fill);
    }
}

type ExactKnn = neighbours::Knn<Blocks<HeapAllocator>, MAX_NEIGHBOURS>;

/// What came of one row.
#[derive(Default)]
pub struct RowOutcome {
    /// The prediction of this row's label.
    pub prediction: Option<PredictedValue>,
    /// With a horizon, the prediction of a later row's label.
    pub forecast: Option<PredictedValue>,
    /// Present if the prediction was scored.
    pub errors: Option<RowErrors>,
}

/// The predictor of one series. Its layout is part of the state format.
#[derive(Serialize, Deserialize)]
pub enum Engine {
    Exact(Box<ExactKnn>, IntervalCalibrator),
    Adaptive(Box<AdaptiveEngine>),
}

impl Engine {
    pub fn new(settings: &EngineSettings) -> Result<Self> {
        Ok(match settings.clone() {
            EngineSettings::Exact {
                feature_count,
                settings,
            } => Self::Exact(
                Box::new(ExactKnn::new(feature_count, settings)?),
                IntervalCalibrator::new(),
            ),
            EngineSettings::Adaptive { layout, retention } => {
                Self::Adaptive(Box::new(AdaptiveEngine::new(layout, retention)?))
            }
        })
    }

    pub fn advance_to(&mut self, time: f64) {
        match self {
            Self::Exact(knn, _) => knn.advance_to(time),
            Self::Adaptive(engine) => engine.predictor.advance_to(time),
        }
    }

    pub fn count_learned_rows(&self) -> u64 {
        match self {
            Self::Exact(knn, _) => knn.get_learned_count(),
            Self::Adaptive(engine) => engine.predictor.get_totals().label_count,
        }
    }

    /// Predicts without any effect on later results.
    pub fn predict_row(&mut self, features: &[f64]) -> Option<PredictedValue> {
        match self {
            Self::Exact(knn, calibrator) => {
                Some(convert_prediction(knn.predict(features).ok()??, calibrator))
            }
            Self::Adaptive(engine) => engine.predict_row(features),
        }
    }

    /// Predicts a row, and then learns its `label` if it has one.
    pub fn process_row(&mut self, features: &[f64], label: Option<f64>) -> RowOutcome {
        let mut outcome = RowOutcome::default();
        match (&mut *self, label) {
            (Self::Adaptive(engine), _) => return engine.process_row(features, label),
            (Self::Exact(knn, calibrator), Some(label)) => {
                if let Ok(Some(prediction)) = knn.predict_then_learn(features, label) {
                    outcome.prediction = Some(convert_prediction(prediction, calibrator));
                    outcome.errors = knn.get_latest_row().map(|row| RowErrors {
                        residual: row.residual,
                        step: row.step,
                    });
                    let half_width = calibrator.compute_half_width(prediction.spread);
                    calibrator.record_residual((label - prediction.value) as f32, half_width, 1);
                }
            }
            (Self::Exact(..), None) => outcome.prediction = self.predict_row(features),
        }
        outcome
    }

    /// Writes its counts and errors to `report`, and returns the features' weights if it learns any.
    pub fn fill_report(&self, report: &mut Knn, now: Option<f64>) -> Vec<f32> {
        report.learned = self.count_learned_rows();
        match self {
            Self::Exact(knn, _) => {
                let stats = knn.compute_window_stats(now);
                (report.method, report.k, report.scores) =
                    ("exact", knn.k(), Scores::from(knn.get_lifetime_score()));
                (report.window, report.weight, report.effective_count) =
                    (stats.row_count as u64, stats.weight, stats.effective_count);
                Vec::new()
            }
            Self::Adaptive(engine) => {
                let (totals, mut squared_weight) = (engine.predictor.get_totals(), 0.0);
                for weight in engine.predictor.iter_row_weights(now).map(f64::from) {
                    (report.window, report.weight) = (report.window + 1, report.weight + weight);
                    squared_weight += weight * weight;
                }
                report.effective_count =
                    report.weight.powi(2) / squared_weight.max(f64::MIN_POSITIVE);
                (report.method, report.k, report.scores) =
                    ("adaptive", NEIGHBOUR_COUNT, Scores::from(&totals.score));
                report.outliers = totals.outlier_count;
                report.horizon = Some(engine.layout.horizon).filter(|&horizon| horizon > 0);
                report.forecast = engine.get_latest_forecast();
                engine.list_weights()
            }
        }
    }

    /// Converts a stored engine to `settings`. One that has them is kept as it is, so that a resumed
    /// run equals an uninterrupted one.
    pub fn convert_to_settings(self, settings: &EngineSettings) -> Result<Self> {
        match (self, settings) {
            (
                Self::Exact(knn, calibrator),
                EngineSettings::Exact {
                    feature_count,
                    settings,
                },
            ) => {
                if knn.get_settings() == settings && knn.features() == *feature_count {
                    return Ok(Self::Exact(knn, calibrator));
                }
                let mut converted = Box::new(ExactKnn::new(*feature_count, *settings)?);
                converted.merge(&knn)?;
                Ok(Self::Exact(converted, calibrator))
            }
            (Self::Exact(knn, _), EngineSettings::Adaptive { layout, retention }) => {
                ensure!(
                    layout.horizon == 0 && layout.periods.len() == knn.features(),
                    "the state has plain k-NN with {} features and no --horizon",
                    knn.features()
                );
                let mut retention = *retention;
                retention.rows = retention
                    .rows
                    .max(knn.count() as u32)
                    .min(MAX_ADAPTIVE_ROWS);
                let mut engine = AdaptiveEngine::new(layout.clone(), retention)?;
                for (features, row) in knn
                    .iter_rows()
                    .skip(knn.count().saturating_sub(retention.rows as usize))
                {
                    engine.predictor.advance_to(row.time);
                    engine.process_row(&features, Some(row.y));
                }
                engine.predictor.set_totals(Totals {
                    label_count: knn.get_learned_count(),
                    outlier_count: 0,
                    score: *knn.get_lifetime_score(),
                });
                Ok(Self::Adaptive(Box::new(engine)))
            }
            (Self::Adaptive(engine), EngineSettings::Adaptive { layout, .. }) => {
                ensure!(
                    engine.layout == *layout,
                    "--horizon, --lags or --circular mismatch: the state has horizon {}, {} lags and {} circular features",
                    engine.layout.horizon,
                    engine.layout.lag_count,
                    engine.layout.periods.iter().flatten().count()
                );
                Ok(Self::Adaptive(engine))
            }
            (Self::Adaptive(_), EngineSettings::Exact { .. }) => {
                bail!(
                    "the state has the adaptive predictor, and -k, --scale or --weights selects plain k-NN; omit them"
                )
            }
        }
    }

    /// Adds an engine that has the same settings.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        match (self, other) {
            (Self::Exact(knn, _), Self::Exact(other, _)) => Ok(knn.merge(&other)?),
            (Self::Adaptive(engine), Self::Adaptive(other)) => {
                Ok(engine.predictor.merge(other.predictor)?)
            }
            _ => bail!("plain k-NN and the adaptive predictor cannot be merged"),
        }
    }
}

fn convert_prediction(
    prediction: neighbours::Prediction<f64>,
    calibrator: &IntervalCalibrator,
) -> PredictedValue {
    let half_width = calibrator.compute_half_width(prediction.spread);
    PredictedValue::new(
        prediction.value,
        half_width,
        prediction.spread,
        prediction.distance,
        prediction.k,
    )
}
