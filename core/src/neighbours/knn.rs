//! The k-NN regressor: prediction, learning, expiry and merging.

use super::k_selection::{CANDIDATE_COUNT, KSelector};
use super::nearest::Neighbour;
use super::scale::Scales;
use super::score::Score;
use super::settings::{Age, MAX_FEATURES, MAX_NEIGHBOURS, Settings, SettingsError, Weights};
use super::store::{Ring, Row, Store};
use crate::Real;
use crate::math::exp;
use core::f32::consts::LN_2;
use core::fmt;
use serde::{Deserialize, Serialize};

/// A row is evicted after this many half-lives, when its weight is about 1e-6.
pub(crate) const EVICTION_HALF_LIVES: f32 = 20.0;

/// A prediction computed from the neighbours of a query.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Prediction<X> {
    /// The weighted mean of their values.
    pub value: X,
    /// The weighted standard deviation of their values.
    pub spread: f32,
    /// Their mean distance from the query, in standard deviations if features are standardised.
    /// An unusually large one means that the prediction is an extrapolation.
    pub distance: f32,
    /// The number of neighbours used.
    pub k: u16,
}

/// Statistics of the rows in the window, weighted by the half-life.
#[derive(Clone, Copy, Debug, Default)]
pub struct WindowStats<X> {
    /// The number of rows.
    pub row_count: usize,
    /// Σw.
    pub weight: X,
    /// (Σw)² / Σw².
    pub effective_count: X,
    /// The prediction errors on these rows.
    pub score: Score,
}

/// A row with the wrong number of features, or with a value that is not finite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct InvalidRowError;

impl fmt::Display for InvalidRowError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the row has the wrong number of features, or a required value is not finite")
    }
}

impl core::error::Error for InvalidRowError {}

/// The model state, excluding the rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct KnnState<X> {
    pub settings: Settings,
    pub scales: Scales<X>,
    pub k_selector: KSelector,
    pub score: Score,
    pub learned_count: u64,
    pub now: Option<X>,
}

impl<X> KnnState<X> {
    const fn new(settings: Settings, scales: Scales<X>) -> Self {
        Self {
            settings,
            scales,
            k_selector: KSelector::EMPTY,
            score: Score::ZERO,
            learned_count: 0,
            now: None,
        }
    }
}

/// k-NN regression on the latest rows: ŷ = Σ wᵢyᵢ / Σ wᵢ over the k rows nearest to the query.
///
/// Distance is Euclidean, and ties prefer the newer row. With fewer than k rows, all are used.
/// `K` is the neighbour capacity, at 16 bytes each with `f32`. The remaining state takes about
/// 600 bytes plus the [`Store`], whose search dominates the cost of a row.
///
/// ```
/// use densight_core::neighbours::{Knn, Ring, Settings};
///
/// let settings = Settings { k: Some(3), ..Settings::default() };
/// let mut model = Knn::<Ring<f32, 64, 1>, 3>::new(1, settings)?;
/// for (x, y) in [(1.0, 5.0), (7.0, 12.0), (3.0, 1.0), (2.0, 0.0), (5.0, 4.0)] {
///     model.predict_then_learn(&[x], y)?;
/// }
/// let prediction = model.predict(&[4.0])?.expect("the window is not empty");
/// assert!((prediction.value - 5.0 / 3.0).abs() < 1e-6);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Knn<S: Store, const K: usize = CANDIDATE_COUNT> {
    pub(super) state: KnnState<S::X>,
    pub(super) store: S,
    /// The neighbours found by the latest search.
    nearest: [Neighbour; K],
    /// Each neighbour's weight, and its y minus the nearest neighbour's y.
    weighted_offsets: [(f32, S::X); K],
}

impl<const N: usize, const D: usize, const K: usize> Knn<Ring<f32, N, D>, K> {
    /// Like [`Knn::new`], for a static.
    ///
    /// # Panics
    /// If `settings` are invalid; in a static, at compile time.
    pub const fn new_fixed(settings: Settings) -> Self {
        assert!(
            D >= 1 && settings.validate(K).is_ok(),
            "invalid k-NN settings or feature count"
        );
        Self::from_store(Ring::EMPTY, settings, Scales::new_fixed::<D>())
    }
}

impl<X: Real, S: Store<X = X>, const K: usize> Knn<S, K> {
    /// Creates an empty model for rows of `feature_count` features.
    pub fn new(feature_count: usize, settings: Settings) -> Result<Self, SettingsError> {
        settings.validate(K)?;
        if !(1..=MAX_FEATURES).contains(&feature_count) {
            return Err(SettingsError::Features);
        }
        let store = S::with_features(feature_count).ok_or(SettingsError::Features)?;
        Ok(Self::from_store(
            store,
            settings,
            Scales::new(feature_count),
        ))
    }

    const fn from_store(store: S, settings: Settings, scales: Scales<X>) -> Self {
        const { assert!(K >= 1 && K <= MAX_NEIGHBOURS) };
        Self {
            store,
            state: KnnState::new(settings, scales),
            nearest: [Neighbour::NONE; K],
            weighted_offsets: [(0.0, X::ZERO); K],
        }
    }

    /// Forgets all rows and errors, and keeps the settings.
    pub fn clear(&mut self) {
        while self.count() > 0 {
            self.store.pop(&self.state.scales.weights);
        }
        self.state = KnnState::new(self.state.settings, Scales::new(self.features()));
    }

    /// Returns the newest row in the window.
    pub fn get_latest_row(&self) -> Option<&Row<X>> {
        (self.count() > 0).then(|| self.store.get_row(0))
    }

    /// Returns the features and the data of each row in the window, oldest first.
    pub fn iter_rows(&self) -> impl Iterator<Item = (heapless::Vec<X, MAX_FEATURES>, &Row<X>)> {
        let copy_row = |age| {
            (
                copy_features(&self.store, age, self.features()),
                self.store.get_row(age),
            )
        };
        (0..self.count()).rev().map(copy_row)
    }

    /// Returns the settings passed to [`Self::new`].
    pub fn get_settings(&self) -> &Settings {
        &self.state.settings
    }

    /// The number of features in a row.
    pub fn features(&self) -> usize {
        self.state.scales.weights.len()
    }

    /// The number of rows in the window.
    pub fn count(&self) -> usize {
        self.store.get_row_count()
    }

    /// Returns the total number of rows learned, including evicted rows.
    pub fn get_learned_count(&self) -> u64 {
        self.state.learned_count
    }

    /// Returns the k of the next prediction.
    pub fn k(&self) -> usize {
        self.get_settings()
            .k
            .map_or(self.state.k_selector.get_k().min(K), usize::from)
    }

    /// Returns the errors over all learned rows, including evicted rows.
    pub fn get_lifetime_score(&self) -> &Score {
        &self.state.score
    }

    /// Computes the window's statistics as of `time`. O(rows).
    pub fn compute_window_stats(&self, time: Option<X>) -> WindowStats<X> {
        let now = time.map_or(self.now(), |time| time.select_max(self.now()));
        let mut stats = WindowStats::default();
        let mut squared_sum = X::ZERO;
        for age in (0..self.count()).take_while(|&age| !self.has_expired(age, now)) {
            let weight = self.compute_decay_weight(age, now);
            stats.score.add_row(self.store.get_row(age), weight);
            stats.row_count += 1;
            stats.weight = stats.weight + X::from(weight);
            squared_sum = squared_sum + X::from(weight) * X::from(weight);
        }
        if stats.row_count > 0 {
            stats.effective_count = stats.weight * stats.weight / squared_sum;
        }
        stats
    }

    /// Sets the timestamp of subsequent rows and evicts expired rows. The clock is monotonic: an
    /// earlier `time` is ignored.
    pub fn advance_to(&mut self, time: X) {
        if !time.is_finite() || self.state.now.is_some_and(|now| time <= now) {
            return;
        }
        self.state.now = Some(time);
        let previous_count = self.count();
        self.evict_expired_rows();
        if self.count() < previous_count && self.get_settings().standardise {
            self.state
                .scales
                .record_expiry(previous_count - self.count(), &self.store);
        }
    }

    /// Predicts y without updating the model. Returns `None` if the window is empty.
    pub fn predict(&mut self, features: &[X]) -> Result<Option<Prediction<X>>, InvalidRowError> {
        self.validate_row(features, X::ZERO)?;
        let neighbour_count = self.find_neighbours(features, self.k());
        Ok((neighbour_count > 0).then(|| self.compute_prediction(neighbour_count)))
    }

    /// Predicts `y` from the rows so far, scores that prediction, and then adds the row.
    pub fn predict_then_learn(
        &mut self,
        features: &[X],
        y: X,
    ) -> Result<Option<Prediction<X>>, InvalidRowError> {
        self.validate_row(features, y)?;
        let is_selecting_k = self.get_settings().k.is_none();
        let neighbour_count = self.find_neighbours(
            features,
            if is_selecting_k {
                CANDIDATE_COUNT.min(K)
            } else {
                self.k()
            },
        );
        let prediction =
            (neighbour_count > 0).then(|| self.compute_prediction(neighbour_count.min(self.k())));
        let mut row = Row {
            y,
            time: self.now(),
            residual: f32::NAN,
            step: 0.0,
        };
        if let Some(prediction) = prediction {
            row.residual = (y - prediction.value).to_f32();
            row.step = (y - self.store.get_row(0).y).to_f32();
            self.state.score.add_row(&row, 1.0);
            if is_selecting_k {
                self.score_every_k(neighbour_count, y);
            }
        }
        self.state.learned_count = self.state.learned_count.saturating_add(1);
        self.insert_row(features, row);
        if self.get_settings().standardise {
            self.state.scales.record_insertion(features, &self.store);
        }
        Ok(prediction)
    }

    /// Keeps the newest rows of both windows under the settings of `self`, and sums the scores.
    /// On equal timestamps, rows of `other` are newer. Needs stack or heap for a second store.
    pub fn merge<T: Store<X = X>, const L: usize>(
        &mut self,
        other: &Knn<T, L>,
    ) -> Result<(), SettingsError> {
        let empty =
            S::with_features(self.features()).filter(|_| self.features() == other.features());
        let own_store = core::mem::replace(&mut self.store, empty.ok_or(SettingsError::Features)?);
        let (mut own_remaining, mut other_remaining) = (own_store.get_row_count(), other.count());
        if other.get_learned_count() > self.get_learned_count() {
            self.state.scales = other.state.scales.clone();
            self.state.k_selector = other.state.k_selector.clone();
        }
        while own_remaining + other_remaining > 0 {
            if other_remaining == 0
                || (own_remaining > 0
                    && own_store.get_row(own_remaining - 1).time
                        <= other.store.get_row(other_remaining - 1).time)
            {
                own_remaining -= 1;
                self.insert_row(
                    &copy_features(&own_store, own_remaining, self.features()),
                    *own_store.get_row(own_remaining),
                );
            } else {
                other_remaining -= 1;
                self.insert_row(
                    &copy_features(&other.store, other_remaining, self.features()),
                    *other.store.get_row(other_remaining),
                );
            }
        }
        self.state.learned_count = self
            .state
            .learned_count
            .saturating_add(other.get_learned_count());
        self.state.score.merge(other.get_lifetime_score());
        if other.state.now > self.state.now {
            self.state.now = other.state.now;
        }
        self.evict_expired_rows();
        if self.get_settings().standardise {
            self.state.scales.recompute_weights(&self.store);
        } else {
            self.state.scales = Scales::new(self.features());
        }
        Ok(())
    }

    pub(super) fn validate_row(&self, features: &[X], y: X) -> Result<(), InvalidRowError> {
        let is_valid = features.len() == self.features()
            && y.is_finite()
            && features.iter().all(|x| x.is_finite());
        is_valid.then_some(()).ok_or(InvalidRowError)
    }

    /// Inserts a row, evicting the oldest if the window is full.
    pub(super) fn insert_row(&mut self, features: &[X], row: Row<X>) {
        let mut limit = S::CAPACITY.min(self.get_settings().rows as usize);
        if let Some(Age::Rows(half_life)) = self.get_settings().half_life {
            limit = limit.min((EVICTION_HALF_LIVES * half_life) as usize).max(1);
        }
        if self.count() == limit {
            self.store.pop(&self.state.scales.weights);
        }
        self.store.push(features, row, &self.state.scales.weights);
    }

    fn now(&self) -> X {
        self.state.now.unwrap_or(X::ZERO)
    }

    fn compute_elapsed_time(&self, age: usize, now: X) -> f32 {
        (now - self.store.get_row(age).time).to_f32().max(0.0)
    }

    fn has_expired(&self, age: usize, now: X) -> bool {
        let mut span = self.get_settings().span.unwrap_or(f32::INFINITY);
        if let Some(Age::Time(half_life)) = self.get_settings().half_life {
            span = span.min(EVICTION_HALF_LIVES * half_life);
        }
        span.is_finite() && self.compute_elapsed_time(age, now) >= span
    }

    fn evict_expired_rows(&mut self) {
        while self.count() > 0 && self.has_expired(self.count() - 1, self.now()) {
            self.store.pop(&self.state.scales.weights);
        }
    }

    /// Returns a row's weight after half-life decay.
    #[inline]
    fn compute_decay_weight(&self, age: usize, now: X) -> f32 {
        let half_lives = match self.get_settings().half_life {
            None => return 1.0,
            Some(Age::Rows(half_life)) => age as f32 / half_life,
            Some(Age::Time(half_life)) => self.compute_elapsed_time(age, now) / half_life,
        };
        exp(-LN_2 * half_lives.min(EVICTION_HALF_LIVES))
    }

    fn get_nearest_value(&self) -> X {
        self.store.get_row(self.nearest[0].age()).y
    }

    /// Finds up to `requested_count` neighbours, computes their weights, and returns their count.
    fn find_neighbours(&mut self, query: &[X], requested_count: usize) -> usize {
        let neighbour_count = requested_count.min(self.count());
        if neighbour_count == 0 {
            return 0;
        }
        self.store.search(
            query,
            &self.state.scales.weights,
            &mut self.nearest[..neighbour_count],
        );
        let (origin, min_squared_distance) =
            (self.get_nearest_value(), self.nearest[0].squared_distance());
        for i in 0..neighbour_count {
            let (age, squared) = (self.nearest[i].age(), self.nearest[i].squared_distance());
            // Weights are relative to the nearest neighbour, so distance 0 needs no special case.
            let distance_weight = match self.get_settings().weights {
                Weights::Distance if squared > min_squared_distance => {
                    libm::sqrtf(min_squared_distance / squared)
                }
                _ => 1.0,
            };
            self.weighted_offsets[i] = (
                distance_weight * self.compute_decay_weight(age, self.now()),
                self.store.get_row(age).y - origin,
            );
        }
        neighbour_count
    }

    fn compute_prediction(&self, k: usize) -> Prediction<X> {
        let (mut total_weight, mut sum, mut distance) = (0.0, X::ZERO, 0.0);
        for (&(weight, value), neighbour) in self.weighted_offsets[..k].iter().zip(&self.nearest) {
            total_weight += weight;
            sum = sum + X::from(weight) * value;
            distance += libm::sqrtf(neighbour.squared_distance());
        }
        let mean = sum / X::from(total_weight);
        let squared_sum = self.weighted_offsets[..k].iter().map(|&(weight, value)| {
            let deviation = (value - mean).to_f32();
            weight * deviation * deviation
        });
        Prediction {
            value: self.get_nearest_value() + mean,
            spread: libm::sqrtf(squared_sum.sum::<f32>() / total_weight),
            distance: distance / k as f32,
            k: k as u16,
        }
    }

    /// The neighbours are sorted, so prefix sums give the prediction of every smaller k.
    fn score_every_k(&mut self, neighbour_count: usize, y: X) {
        let target = (y - self.get_nearest_value()).to_f32();
        let (mut total_weight, mut sum) = (0.0, 0.0);
        let residuals = core::array::from_fn(|i| {
            if let Some(&(weight, value)) = self.weighted_offsets[..neighbour_count].get(i) {
                total_weight += weight;
                sum += weight * value.to_f32();
            }
            target - sum / total_weight
        });
        self.state.k_selector.update_errors(&residuals);
    }
}

/// Copies the features of the row at `age`.
fn copy_features<S: Store>(
    store: &S,
    age: usize,
    feature_count: usize,
) -> heapless::Vec<S::X, MAX_FEATURES> {
    (0..feature_count)
        .map(|j| store.get_feature(age, j))
        .collect()
}
