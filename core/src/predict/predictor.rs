//! The predict-then-learn cycle.

use super::buffer::{Inline, LaneBuffer};
use super::ensemble::{EXPERT_COUNT, Ensemble, ExpertValues};
use super::interval::IntervalCalibrator;
use super::lanes::{saturate, trimmed_array};
use super::metric::Metric;
use super::neighbourhood::{LocalFit, fit_neighbours};
use super::outlier_gate::{LabelClass, OutlierGate};
use super::trend::{TrendExperts, TrendInputs};
use super::window::{EXTRA_COLUMN_COUNT, MAX_COLUMNS, MAX_OFFSET, Retention, Window};
use crate::Real;
use crate::neighbours::{InvalidRowError, Score, SettingsError};
use crate::persist::{Persist, Reader, Writer};
use crate::simd::dispatch_closure;
use crate::wire;
use serde::{Deserialize, Serialize};

/// Outliers can be told from this many labels on. Only then do the weights start to learn.
const WARM_UP_LABELS: u32 = 8;

/// Returns the parameter `C` of a [`Predictor`] for up to `feature_count` features.
pub const fn count_columns(feature_count: usize) -> usize {
    feature_count + EXTRA_COLUMN_COUNT
}

/// A predicted label.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Forecast<X> {
    /// The prediction.
    pub value: X,
    /// The 95% interval is `value` ± this. `None` until one prediction has met its label.
    pub half_width: Option<f32>,
    /// The weighted standard deviation of the neighbours' labels.
    pub spread: f32,
    /// The neighbours' root mean square distance, in standard deviations of the strongest feature.
    pub distance: f32,
    /// The number of neighbours.
    pub k: u16,
}

/// A row that has been predicted and awaits its label. It takes about 20 bytes a column.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "X: Real")]
pub struct Query<X, const C: usize> {
    /// The prediction, or `None` if no label is known yet.
    pub forecast: Option<Forecast<X>>,
    /// The features, then the last label.
    #[serde(with = "trimmed_array")]
    row: [X; C],
    fit: LocalFit,
    /// Each expert's predicted step from the last label.
    expert_steps: ExpertValues,
    #[serde(with = "trimmed_array")]
    gradient: [f32; C],
    trend_inputs: TrendInputs<C>,
}

/// The errors on one row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RowErrors {
    /// The label minus the prediction.
    pub residual: f32,
    /// The label minus the last label that was known at the prediction.
    pub step: f32,
}

/// What a [`Predictor`] has seen, over its whole life.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Totals {
    /// The number of labels.
    pub label_count: u64,
    /// The number of those that were outliers, and so trained nothing.
    pub outlier_count: u64,
    /// The errors, without those of corrupt labels: over 10,000 times the usual magnitude.
    pub score: Score,
}

/// Adaptive k-NN regression on the latest rows, with up to `C` − 4 features.
///
/// A feature that is NaN is missing, and counts in no distance. The label's previous value and the
/// row's index are features too. A prediction reads the whole window once, and takes about 250
/// bytes of stack a column and 3 KiB more.
///
/// ```
/// use densight_core::predict::{FixedPredictor, count_columns};
///
/// let mut model = FixedPredictor::<{ count_columns(1) }, 4>::new_fixed();
/// for index in 0..500 {
///     let load = (index * 37 % 50) as f32;
///     model.predict_then_learn(&[load], 2.0 * load)?;
/// }
/// let forecast = model.predict(&[10.5])?.expect("the model has rows");
/// assert!((forecast.value - 21.0).abs() < 0.5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "X: Real, B: LaneBuffer")]
pub struct Predictor<X, B, const C: usize> {
    #[serde(deserialize_with = "Window::deserialize_valid")]
    window: Window<X, B, C>,
    horizon: u32,
    metric: Metric<C>,
    trend: TrendExperts<X, C>,
    ensemble: Ensemble,
    calibrator: IntervalCalibrator,
    gate: Option<OutlierGate<X>>,
    last_label: Option<X>,
    /// The number of rows from the last label to the next row.
    label_age: u32,
    totals: Totals,
    now: Option<X>,
}

/// A [`Predictor`] for a device: `C` − 4 features and 16 × `TILES` rows, with no allocator.
pub type FixedPredictor<const C: usize, const TILES: usize> = Predictor<f32, Inline<C, TILES>, C>;

impl<const C: usize, const TILES: usize> FixedPredictor<C, TILES> {
    /// Returns an empty predictor that uses its whole capacity.
    pub const fn new_fixed() -> Self {
        const { assert!(TILES >= 1) };
        let retention = Retention {
            rows: u32::MAX,
            ..Retention::DEFAULT
        };
        Self::from_window(Window::new(
            C - EXTRA_COLUMN_COUNT,
            retention,
            Inline::EMPTY,
        ))
    }
}

impl<X: Real, B: LaneBuffer, const C: usize> Predictor<X, B, C> {
    /// Returns an empty predictor for rows of `feature_count` features, which may be 0.
    pub fn new(feature_count: usize, retention: Retention) -> Result<Self, SettingsError> {
        retention.validate()?;
        if count_columns(feature_count) > C.min(B::CAPACITY) {
            return Err(SettingsError::Features);
        }
        Ok(Self::from_window(Window::new(
            feature_count,
            retention,
            B::default(),
        )))
    }

    const fn from_window(window: Window<X, B, C>) -> Self {
        const { assert!(C >= EXTRA_COLUMN_COUNT && C <= MAX_COLUMNS) };
        Self {
            window,
            horizon: 1,
            metric: Metric::UNIFORM,
            trend: TrendExperts::EMPTY,
            ensemble: Ensemble::UNIFORM,
            calibrator: IntervalCalibrator::new(),
            gate: None,
            last_label: None,
            label_age: 1,
            totals: Totals {
                label_count: 0,
                outlier_count: 0,
                score: Score::ZERO,
            },
            now: None,
        }
    }

    /// Forgets all rows and weights, and keeps the settings.
    pub fn clear(&mut self) {
        self.window.clear();
        let empty = Predictor::<X, Inline<C, 0>, C>::from_window(Window::new(
            0,
            Retention::DEFAULT,
            Inline::EMPTY,
        ));
        (self.metric, self.trend, self.ensemble) = (empty.metric, empty.trend, empty.ensemble);
        (self.calibrator, self.gate, self.totals) = (empty.calibrator, empty.gate, empty.totals);
        (self.last_label, self.label_age, self.now) =
            (empty.last_label, empty.label_age, empty.now);
    }

    /// Declares whether a feature is a code, such as a word's hash, of which only equality matters.
    /// Codes are integers below 2²⁴.
    pub fn set_categorical(&mut self, feature: usize, is_categorical: bool) {
        self.window.set_categorical(feature, is_categorical);
    }

    /// Declares that each label is learned `row_count` rows after its query.
    pub fn set_horizon(&mut self, row_count: u32) {
        self.horizon = row_count.max(1);
    }

    /// Returns the number of features in a row.
    pub fn get_feature_count(&self) -> usize {
        self.window.feature_count
    }

    /// Returns the counts and errors over every label.
    pub fn get_totals(&self) -> &Totals {
        &self.totals
    }

    /// Replaces the counts and errors, as when the rows were replayed from another model.
    pub fn set_totals(&mut self, totals: Totals) {
        self.totals = totals;
    }

    /// Returns the weight under the half-life of each row in the window, newest first, as they would
    /// be if the clock were at `time`.
    pub fn iter_row_weights(&self, time: Option<X>) -> impl Iterator<Item = f32> {
        let now = time.map_or(self.get_time(), |time| time.select_max(self.get_time()));
        (0..self.window.row_count).map_while(move |age| self.window.get_row_weight(age, now))
    }

    /// Returns the share of the squared distance that each feature has, then those of the last
    /// label and of the row index. A constant feature has none.
    pub fn iter_feature_weights(&self) -> impl Iterator<Item = f32> {
        let factors = self.metric.compute_factors();
        let weights = (0..self.window.count_dimensions()).map(move |j| {
            let is_varying = self
                .window
                .scales
                .get(j)
                .is_some_and(|scale| scale.deviation > 0.0);
            f32::from(is_varying) * factors[j] * factors[j]
        });
        let total_weight = weights.clone().sum::<f32>().max(f32::MIN_POSITIVE);
        weights.map(move |weight| weight / total_weight)
    }

    /// Sets the clock that stamps the next rows, and evicts expired rows. It never runs backwards.
    pub fn advance_to(&mut self, time: X) {
        if time.is_finite() && self.now.is_none_or(|now| time > now) {
            self.now = Some(time);
            self.window.evict_expired_rows(time);
        }
    }

    /// Predicts a label without changing the model. Before the first label it returns `None`.
    pub fn predict(&self, features: &[X]) -> Result<Option<Forecast<X>>, InvalidRowError> {
        Ok(self.create_query(features)?.forecast)
    }

    /// Predicts `label` from the earlier rows, and then learns it.
    pub fn predict_then_learn(
        &mut self,
        features: &[X],
        label: X,
    ) -> Result<Option<Forecast<X>>, InvalidRowError> {
        let query = self.create_query(features)?;
        self.learn_label(&query, label)?;
        Ok(query.forecast)
    }

    /// Counts a row that has no label, by which the last label ages.
    pub fn skip_row(&mut self) {
        self.label_age = self.label_age.saturating_add(1);
    }

    /// Gives the last value before any label can be learned, as in the first rows of a forecast.
    pub fn set_last_label(&mut self, label: X) {
        self.last_label = Some(label)
            .filter(|label| label.is_finite())
            .or(self.last_label);
    }

    /// Predicts a row whose label may come later, and returns what [`Self::learn_label`] needs.
    pub fn create_query(&self, features: &[X]) -> Result<Query<X, C>, InvalidRowError> {
        if features.len() != self.window.feature_count {
            return Err(InvalidRowError);
        }
        let mut query = Query {
            forecast: None,
            row: [X::ZERO; C],
            fit: LocalFit::default(),
            expert_steps: [0.0; EXPERT_COUNT],
            gradient: [0.0; C],
            trend_inputs: TrendInputs::ZERO,
        };
        query.row[..features.len()].copy_from_slice(features);
        query.row[features.len()] = self.last_label.unwrap_or(X::from(f32::NAN));
        let Some(last_label) = self.last_label else {
            return Ok(query);
        };
        if self.window.row_count > 0 {
            dispatch_closure(
                #[inline(always)]
                || self.evaluate_experts(&mut query, last_label),
            );
        }
        let step = saturate(
            self.ensemble.blend_predictions(&query.expert_steps),
            MAX_OFFSET,
        );
        query.forecast = Some(Forecast {
            value: last_label + X::from(step),
            half_width: self
                .calibrator
                .compute_half_width(query.fit.absolute_deviation),
            spread: query.fit.standard_deviation,
            distance: query.fit.distance,
            k: query.fit.neighbour_count,
        });
        Ok(query)
    }

    #[inline(always)]
    fn evaluate_experts(&self, query: &mut Query<X, C>, last_label: X) {
        let window = &self.window;
        let label_column = window.get_label_column();
        (query.row[label_column], query.row[window.get_time_column()]) =
            (last_label, self.get_time());
        let mut offsets = [0.0; C];
        for (column, offset) in offsets[..window.count_columns()].iter_mut().enumerate() {
            *offset = window.to_offset(column, query.row[column]);
        }
        let inlier_limits = match &self.gate {
            Some(gate) => gate
                .compute_limits()
                .map(|limit| window.to_offset(label_column, limit)),
            None => [f32::MIN, f32::MAX],
        };
        let factors = self.metric.compute_factors();
        query.fit = fit_neighbours(
            window,
            &offsets,
            &factors,
            inlier_limits,
            &mut query.gradient,
        );
        let inputs = &query.row[..=window.feature_count];
        let [change, level] = self.trend.predict_steps(
            inputs,
            &window.scales,
            self.label_age,
            &mut query.trend_inputs,
        );
        query.expert_steps = [query.fit.mean, query.fit.ridge, 0.0, change, level];
    }

    /// Scores the prediction of `query` against `label`, and learns the row. Returns the errors,
    /// unless there was no prediction or the label is corrupt.
    pub fn learn_label(
        &mut self,
        query: &Query<X, C>,
        label: X,
    ) -> Result<Option<RowErrors>, InvalidRowError> {
        if !label.is_finite() {
            return Err(InvalidRowError);
        }
        Ok(dispatch_closure(
            #[inline(always)]
            || self.update_models(query, label),
        ))
    }

    #[inline(always)]
    fn update_models(&mut self, query: &Query<X, C>, label: X) -> Option<RowErrors> {
        let (mut row, label_column) = (query.row, self.window.get_label_column());
        (row[label_column], row[self.window.get_time_column()]) = (label, self.get_time());
        self.window.insert_row(&row[..self.window.count_columns()]);
        self.window.evict_expired_rows(self.get_time());
        self.totals.label_count = self.totals.label_count.saturating_add(1);

        let previous_label = row[self.window.feature_count];
        let step = saturate((label - previous_label).to_f32(), MAX_OFFSET);
        let (mut class, mut is_trainable) = (LabelClass::Inlier, false);
        if let Some(gate) = &mut self.gate {
            class = gate.classify_label(label, query.fit.has_supported_outliers);
            is_trainable = class == LabelClass::Inlier && gate.is_inlier(previous_label);
        } else if self.window.row_count >= WARM_UP_LABELS
            || self.totals.label_count > u64::from(WARM_UP_LABELS)
        {
            self.finish_warm_up();
        }
        if is_trainable {
            let inputs = &row[..=self.window.feature_count];
            let gradient = &query.gradient[..self.window.count_dimensions()];
            self.ensemble
                .update_losses(&query.expert_steps, step, self.horizon.max(1));
            self.metric.update_weights(gradient, step - query.fit.mean);
            self.trend.learn_step(
                inputs,
                &self.window.scales,
                self.label_age.max(1),
                &query.trend_inputs,
                step,
            );
        }
        self.totals.outlier_count = self
            .totals
            .outlier_count
            .saturating_add(u64::from(class != LabelClass::Inlier));
        match class {
            LabelClass::IsolatedOutlier => self.skip_row(),
            _ => (self.last_label, self.label_age) = (Some(label), 1),
        }

        let forecast = query.forecast?;
        let residual = (label - forecast.value).to_f32();
        let largest_error = residual.abs().max(step.abs());
        if largest_error >= MAX_OFFSET
            || self
                .gate
                .is_some_and(|gate| gate.is_corrupt_residual(largest_error))
        {
            return None;
        }
        self.calibrator
            .record_residual(residual, forecast.half_width, self.horizon.max(1));
        self.totals.score.add_errors(residual, step, 1.0);
        Some(RowErrors { residual, step })
    }

    fn finish_warm_up(&mut self) {
        let label_column = self.window.get_label_column();
        let (median, bulk_range) = self.window.estimate_bulk(label_column);
        let gate = OutlierGate::new(
            self.window.scales[label_column].origin + X::from(median),
            bulk_range,
        );
        // Only now can a corrupt label among the first be recognised.
        if (self.totals.score.get_model_errors())
            .is_some_and(|errors| gate.is_corrupt_residual(errors.mae))
        {
            (self.totals.score, self.calibrator) = (Score::ZERO, IntervalCalibrator::new());
        }
        self.gate = Some(gate);
    }

    /// Keeps the newest rows of both windows and the weights of the model with more labels, and
    /// adds up the totals. It needs stack for a second window.
    pub fn merge(&mut self, mut other: Self) -> Result<(), SettingsError> {
        if other.get_feature_count() != self.get_feature_count() {
            return Err(SettingsError::Features);
        }
        let window = self.window.merge_rows(&other.window);
        if other.totals.label_count > self.totals.label_count {
            core::mem::swap(self, &mut other);
        }
        self.window = window;
        if other.now >= self.now {
            (self.now, self.last_label) = (other.now, other.last_label.or(self.last_label));
        }
        self.window.evict_expired_rows(self.get_time());
        let totals = &mut self.totals;
        totals.label_count = totals.label_count.saturating_add(other.totals.label_count);
        totals.outlier_count = totals
            .outlier_count
            .saturating_add(other.totals.outlier_count);
        totals.score.merge(&other.totals.score);
        Ok(())
    }

    fn get_time(&self) -> X {
        self.now.unwrap_or(X::ZERO)
    }
}

impl<X: Real, B: LaneBuffer, const C: usize> Persist for Predictor<X, B, C> {
    fn write_state(&self, writer: &mut Writer) -> Result<(), wire::Error> {
        writer.write_part(b'P', self)
    }

    /// Reads the fields in the order of their declaration, which is that of serialization.
    fn read_state(&mut self, reader: &mut Reader) -> Result<(), wire::Error> {
        reader.read_part::<()>(b'P')?;
        self.window.read_state(reader)?;
        reader.read_field(&mut self.horizon)?;
        reader.read_field(&mut self.metric)?;
        reader.read_field(&mut self.trend)?;
        reader.read_field(&mut self.ensemble)?;
        reader.read_field(&mut self.calibrator)?;
        reader.read_field(&mut self.gate)?;
        reader.read_field(&mut self.last_label)?;
        reader.read_field(&mut self.label_age)?;
        reader.read_field(&mut self.totals)?;
        reader.read_field(&mut self.now)
    }

    fn reset_state(&mut self) {
        self.clear();
    }
}
