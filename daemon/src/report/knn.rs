//! The reports of the k-NN model.

use super::content::collect_statistics;
use super::text::{format_count_with_noun, format_number};
use super::{
    Curves, EstimateContent, Gauge, LivePredictor, Metric, PredictedValue, RecentPrediction,
    TableRow, format_cell,
};
use densight_core::neighbours::Score;
use serde::{Serialize, Serializer};
use std::sync::Arc;

const ERROR: Metric = ("prediction_error", "The error of k-NN's predictions.");
const NAIVE_ERROR: Metric = ("last_value_error", "The error of repeating the last value.");

/// The prediction accuracy for one series.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Knn {
    /// `adaptive`, or `exact` for plain k-NN.
    pub method: &'static str,
    /// The names of the features.
    pub features: Vec<Arc<str>>,
    /// All learned rows, or those in the window under a retention policy.
    pub count: u64,
    /// Their total weight, which is below `count` under a half-life.
    pub weight: f64,
    /// The effective sample size: (Σw)² / Σw².
    pub effective_count: f64,
    /// The total number of learned rows.
    pub learned: u64,
    /// The number of rows in the search window.
    pub window: u64,
    /// The k of the next prediction.
    pub k: usize,
    /// The errors over all learned rows.
    #[serde(flatten)]
    pub scores: Scores,
    /// The mean absolute error over about the last 1,000 labelled rows.
    pub recent_mae: Option<f32>,
    /// The same for the last value.
    pub recent_mae_last_value: Option<f32>,
    /// The share of those rows that were inside their 95% intervals.
    pub coverage: Option<f32>,
    /// How the error compares with that of the last value, in words.
    pub verdict: Option<String>,
    /// The number of labels that were outliers, and so trained nothing.
    pub outliers: u64,
    /// Each feature's share of the distance. Empty for plain k-NN.
    #[serde(
        serialize_with = "serialize_weights",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub feature_weights: Vec<(Arc<str>, f32)>,
    /// `--horizon`, in rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub horizon: Option<usize>,
    /// The prediction of the label `horizon` rows after the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<PredictedValue>,
    /// The latest labelled rows, oldest first, for the live views.
    #[serde(skip)]
    pub recent_predictions: Vec<RecentPrediction>,

    /// The running model, for queries.
    #[serde(skip)]
    pub predictor: Option<Arc<dyn LivePredictor>>,
}

/// The errors of k-NN and of the last-value predictor on the same rows. `None` before any prediction.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Scores {
    /// The mean absolute error.
    pub mae: Option<f32>,
    /// The root mean squared error.
    pub rmse: Option<f32>,
    /// The mean absolute error of the last value.
    pub mae_last_value: Option<f32>,
    /// The root mean squared error of the last value.
    pub rmse_last_value: Option<f32>,
}

impl EstimateContent for Knn {
    fn get_row_count(&self) -> u64 {
        self.count
    }

    fn get_predictors(&self) -> &[Arc<str>] {
        &self.features
    }

    fn format_title_suffix(&self) -> String {
        let horizon = self
            .horizon
            .map(|rows| format!(" {} ahead", format_count_with_noun(rows as u64, "row")));
        let features = if self.features.is_empty() {
            "its own past".into()
        } else {
            self.features.join(", ")
        };
        format!("{} from {features}", horizon.unwrap_or_default())
    }

    fn list_statistics(&self) -> Vec<(String, String)> {
        let format_error = |error: f32| format_number(error.into(), 0.0);
        collect_statistics([
            ("MAE", self.scores.mae.map(format_error)),
            ("RMSE", self.scores.rmse.map(format_error)),
            (
                "MAE of the last value",
                self.scores.mae_last_value.map(format_error),
            ),
            (
                "k",
                (self.feature_weights.is_empty()).then(|| self.k.to_string()),
            ),
            (
                "forecast",
                self.forecast.map(|forecast| forecast.to_string()),
            ),
        ])
    }

    fn describe(&self, _: usize, _: &dyn Fn(u16) -> Vec<String>) -> Vec<String> {
        let scores = self.scores;
        let mut lines = vec![
            format!("predicted{}", self.format_title_suffix()),
            format!(
                "by {}the {} nearest of the last {}",
                if self.feature_weights.is_empty() {
                    ""
                } else {
                    "the recent trend and "
                },
                self.k,
                format_count_with_noun(self.window, "row")
            ),
        ];
        let mut weights = self.feature_weights.clone();
        weights.sort_by(|a, b| b.1.total_cmp(&a.1));
        let weights: Vec<_> = weights
            .iter()
            .map(|(name, weight)| format!("{name} {:.0}%", 100.0 * weight))
            .collect();
        lines.extend(
            (!weights.is_empty()).then(|| format!("feature weights: {}", weights.join(", "))),
        );
        lines.extend(
            self.forecast
                .map(|forecast| format!("forecast: {forecast}")),
        );
        let Some(verdict) = &self.verdict else {
            return lines;
        };
        let format_value =
            |error: Option<f32>| format_number(error.map_or(f64::NAN, f64::from), 0.0);
        let line = |name: &str, mae: &str, rmse: &str| format!("{name:10}  {mae:>10}  {rmse:>10}");
        lines.extend([
            line("", "MAE", "RMSE"),
            line(
                "k-NN",
                &format_value(scores.mae),
                &format_value(scores.rmse),
            ),
            line(
                "last value",
                &format_value(scores.mae_last_value),
                &format_value(scores.rmse_last_value),
            ),
        ]);
        lines.push(verdict.clone());
        lines.extend(self.coverage.map(|share| {
            format!(
                "The 95% intervals covered {:.1}% of the recent rows.",
                100.0 * share
            )
        }));
        lines.extend((self.outliers > 0).then(|| {
            format!(
                "{} not learned",
                format_count_with_noun(self.outliers, "outlier")
            )
        }));
        lines
    }

    fn get_column_names(&self) -> &'static [&'static str] {
        &["y", "predicted", "lower", "upper"]
    }

    fn list_table_rows(&self) -> Vec<TableRow> {
        let build_row = |recent: &RecentPrediction| TableRow {
            row: Some(recent.row),
            cells: [
                ("y", recent.actual),
                ("predicted", recent.predicted),
                ("lower", recent.lower),
                ("upper", recent.upper),
            ]
            .map(|(name, value)| (name, format_cell(value)))
            .into(),
        };
        self.recent_predictions.iter().map(build_row).collect()
    }

    fn list_gauges(&self) -> Vec<Gauge> {
        let scores = self.scores;
        vec![
            Gauge::new(ERROR, scores.mae).with_label("kind", "mae"),
            Gauge::new(ERROR, scores.rmse).with_label("kind", "rmse"),
            Gauge::new(ERROR, self.recent_mae).with_label("kind", "recent_mae"),
            Gauge::new(NAIVE_ERROR, self.recent_mae_last_value).with_label("kind", "recent_mae"),
            Gauge::new(NAIVE_ERROR, scores.mae_last_value).with_label("kind", "mae"),
            Gauge::new(NAIVE_ERROR, scores.rmse_last_value).with_label("kind", "rmse"),
        ]
    }

    fn get_curves(&self) -> Curves<'_> {
        Curves::Predictions(self)
    }
}

impl From<&Score> for Scores {
    fn from(score: &Score) -> Self {
        let [(mae, rmse), (mae_last_value, rmse_last_value)] =
            [score.get_model_errors(), score.get_last_value_errors()]
                .map(|errors| errors.map(|errors| (errors.mae, errors.rmse)).unzip());
        Self {
            mae,
            rmse,
            mae_last_value,
            rmse_last_value,
        }
    }
}

impl Scores {
    /// Compares the error with that of repeating the last value, in words.
    pub fn format_verdict(&self) -> Option<String> {
        let (error, naive_error) = self.mae.zip(self.mae_last_value)?;
        let percent = |smaller: f32, larger: f32| (100.0 * (1.0 - smaller / larger)).round();
        Some(if percent(error, naive_error) >= 1.0 {
            format!(
                "The error is {}% lower than that of repeating the last value.",
                percent(error, naive_error).min(99.0)
            )
        } else if percent(naive_error, error) >= 1.0 {
            format!(
                "Repeating the last value does better here: its error is {}% lower.",
                percent(naive_error, error)
            )
        } else {
            "Repeating the last value does as well here.".into()
        })
    }
}

fn serialize_weights<S: Serializer>(
    weights: &[(Arc<str>, f32)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(weights.iter().map(|(name, weight)| (name, weight)))
}
