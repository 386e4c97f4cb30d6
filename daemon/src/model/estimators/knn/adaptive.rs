//! Feeds the core's adaptive predictor: encodes words, angles and lags, and delays forecasts.

use super::engine::{HeapAllocator, RowOutcome};
use crate::report::PredictedValue;
use crate::types::{decode_category, encode_category};
use anyhow::Result;
use densight_core::predict::{Allocated, Forecast, Predictor, Query, Retention, count_columns};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::f64::consts::TAU;

/// The maximum number of features, after encoding.
pub const MAX_INPUTS: usize = 44;
const COLUMN_COUNT: usize = count_columns(MAX_INPUTS);
/// A feature changes between numeric and categorical after at most this many contrary values.
const MAX_WORD_BALANCE: i8 = 100;

/// How a row's fields become the predictor's inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputLayout {
    /// For each feature, its period if it is circular. It then takes two inputs.
    pub periods: Vec<Option<f64>>,
    /// The number of latest labels that are inputs. The predictor holds the first itself.
    pub lag_count: usize,
    /// The rows from a prediction to its label; 0 if that is in the same row.
    pub horizon: usize,
}

impl InputLayout {
    pub fn count_inputs(&self) -> usize {
        self.iter_input_features().count() + self.lag_count.saturating_sub(1)
    }

    /// Returns the feature of each input before the lags.
    fn iter_input_features(&self) -> impl Iterator<Item = usize> {
        let periods = self.periods.iter().enumerate();
        periods.flat_map(|(feature, period)| {
            std::iter::repeat_n(feature, 1 + usize::from(period.is_some()))
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct AdaptiveEngine {
    pub layout: InputLayout,
    pub predictor: Predictor<f64, Allocated<HeapAllocator>, COLUMN_COUNT>,
    /// For each feature, its recent words minus its recent numbers.
    word_balances: Vec<i8>,
    /// Newest first.
    recent_labels: VecDeque<f64>,
    /// The forecasts whose rows have not come, oldest first.
    pending_queries: VecDeque<Query<f64, COLUMN_COUNT>>,
}

impl AdaptiveEngine {
    pub fn new(layout: InputLayout, retention: Retention) -> Result<Self> {
        let mut predictor = Predictor::new(layout.count_inputs(), retention)?;
        predictor.set_horizon(layout.horizon as u32);
        Ok(Self {
            word_balances: vec![0; layout.periods.len()],
            recent_labels: VecDeque::new(),
            pending_queries: VecDeque::new(),
            layout,
            predictor,
        })
    }

    /// Predicts the label of a row with these `features`, or with a horizon that of a later row.
    pub fn predict_row(&self, features: &[f64]) -> Option<PredictedValue> {
        self.create_query(features)?.forecast.map(convert_forecast)
    }

    /// Predicts a row, and then learns its `label` if it has one.
    pub fn process_row(&mut self, features: &[f64], label: Option<f64>) -> RowOutcome {
        self.update_feature_kinds(features);
        let query = match self.layout.horizon {
            0 => self.create_query(features),
            horizon if self.pending_queries.len() >= horizon => self.pending_queries.pop_front(),
            _ => None,
        };
        let mut outcome = RowOutcome {
            prediction: query
                .as_ref()
                .and_then(|query| query.forecast)
                .map(convert_forecast),
            ..RowOutcome::default()
        };
        match (label, &query) {
            (Some(label), Some(query)) => {
                outcome.errors = self.predictor.learn_label(query, label).unwrap_or_default()
            }
            (Some(label), None) => self.predictor.set_last_label(label),
            (None, _) => self.predictor.skip_row(),
        }
        if let Some(label) = label {
            self.recent_labels.push_front(label);
            self.recent_labels.truncate(self.layout.lag_count);
        }
        if self.layout.horizon > 0 {
            self.pending_queries.extend(self.create_query(features));
            outcome.forecast = self.get_latest_forecast();
        }
        outcome
    }

    pub fn get_latest_forecast(&self) -> Option<PredictedValue> {
        self.pending_queries.back()?.forecast.map(convert_forecast)
    }

    /// Returns the weight of each feature, then of the earlier labels, then of the row index.
    pub fn list_weights(&self) -> Vec<f32> {
        let feature_count = self.layout.periods.len();
        let lags = std::iter::repeat_n(feature_count, self.layout.lag_count);
        let indices = self
            .layout
            .iter_input_features()
            .chain(lags)
            .chain([feature_count + 1]);
        let mut weights = vec![0.0; feature_count + 2];
        for (index, weight) in indices.zip(self.predictor.iter_feature_weights()) {
            weights[index] += weight;
        }
        weights
    }

    /// A feature is categorical while most of its values are words, so `ERR` among numbers is missing.
    fn update_feature_kinds(&mut self, features: &[f64]) {
        let mut input = 0;
        for ((balance, &value), period) in self
            .word_balances
            .iter_mut()
            .zip(features)
            .zip(&self.layout.periods)
        {
            let vote = i8::from(decode_category(value).is_some()) - i8::from(!value.is_nan());
            *balance = balance
                .saturating_add(vote)
                .clamp(-MAX_WORD_BALANCE, MAX_WORD_BALANCE);
            self.predictor
                .set_categorical(input, period.is_none() && *balance > 0);
            input += 1 + usize::from(period.is_some());
        }
    }

    fn create_query(&self, features: &[f64]) -> Option<Query<f64, COLUMN_COUNT>> {
        let mut inputs = [f64::NAN; MAX_INPUTS];
        let mut slots = inputs.iter_mut();
        for ((&value, period), &balance) in features
            .iter()
            .zip(&self.layout.periods)
            .zip(&self.word_balances)
        {
            match period {
                Some(period) => (*slots.next()?, *slots.next()?) = (TAU * value / period).sin_cos(),
                None if balance > 0 => *slots.next()? = convert_to_code(value),
                None => *slots.next()? = value,
            }
        }
        for (slot, &label) in slots.zip(self.recent_labels.iter().skip(1)) {
            *slot = label;
        }
        self.predictor
            .create_query(&inputs[..self.predictor.get_feature_count()])
            .ok()
    }
}

/// Returns the code of a word, or of a number among words.
fn convert_to_code(value: f64) -> f64 {
    let category = if value.is_nan() {
        value
    } else {
        encode_category(&value.to_le_bytes())
    };
    decode_category(category).map_or(f64::NAN, f64::from)
}

fn convert_forecast(forecast: Forecast<f64>) -> PredictedValue {
    PredictedValue::new(
        forecast.value,
        forecast.half_width,
        forecast.spread,
        forecast.distance,
        forecast.k,
    )
}
