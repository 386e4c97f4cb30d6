//! Daily and weekly cycles, as the mean of the samples in each quarter of an hour.

use super::{Detector, MIN_BASELINE_SAMPLES};
use crate::Real;
use serde::{Deserialize, Serialize};

const SLOT_SECONDS: i64 = 900;
/// The number of slots of a daily [`Season`]. A weekly one has seven times as many.
pub const SLOTS_PER_DAY: usize = 96;
/// An empty slot takes the mean of one up to this many before it, so that hourly samples may drift.
const MAX_FALLBACK_SLOTS: usize = 4;
/// A season must have predicted at least this many seconds of the baseline.
const MIN_VALIDATION_SECONDS: i64 = 86_400;
/// It is used if its error is at most this fraction of the error of the overall mean.
const MAX_ERROR_RATIO: f32 = 0.7;

/// A running mean and its count.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SeasonSlot<X>(Option<(X, u32)>);

impl<X: Real> SeasonSlot<X> {
    /// A slot without samples.
    pub const EMPTY: Self = Self(None);

    fn get_mean(self) -> Option<X> {
        Some(self.0?.0)
    }

    fn merge(&mut self, other: Self) {
        let (Some((mean, count)), Some((other_mean, other_count))) = (self.0, other.0) else {
            self.0 = self.0.or(other.0);
            return;
        };
        let total = count.saturating_add(other_count);
        self.0 = Some((
            mean + (other_mean - mean) * X::from(other_count as f32 / total as f32),
            total,
        ));
    }

    fn insert(&mut self, x: X) {
        self.merge(Self(Some((x, 1))));
    }
}

/// The expected value at each time of a cycle. `Slots` is an array or a vector of [`SeasonSlot`]s.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Season<Slots>(Slots);

impl<Slots> Season<Slots> {
    /// Returns the length of the cycle in seconds.
    pub fn get_period<X>(&self) -> i64
    where
        Slots: AsRef<[SeasonSlot<X>]>,
    {
        self.0.as_ref().len() as i64 * SLOT_SECONDS
    }

    /// Returns the expected value at `time`, in seconds, unless the baseline had no sample near that phase.
    pub fn predict_value<X: Real>(&self, time: i64) -> Option<X>
    where
        Slots: AsRef<[SeasonSlot<X>]>,
    {
        let slots = self.0.as_ref();
        let index = time
            .div_euclid(SLOT_SECONDS)
            .checked_rem_euclid(slots.len() as i64)? as usize;
        let earlier_slots = slots[..=index].iter().rev().chain(slots.iter().rev());
        earlier_slots
            .take(1 + MAX_FALLBACK_SLOTS)
            .find_map(|slot| slot.get_mean())
    }
}

/// Learns one candidate [`Season`], and a [`Detector`] of the samples minus their expected values.
///
/// Each sample is predicted from earlier cycles only, so both are validated out of sample.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SeasonLearner<X, Slots> {
    season: Season<Slots>,
    detector: Detector<X>,
    /// The number since the epoch and the samples of the slot in progress.
    current_slot: (i64, SeasonSlot<X>),
    overall_mean: SeasonSlot<X>,
    /// The mean absolute errors of the season and of the overall mean.
    errors: [SeasonSlot<X>; 2],
    /// The duration of the baseline so far.
    elapsed_slots: u32,
}

impl<X: Real, Slots: AsRef<[SeasonSlot<X>]> + AsMut<[SeasonSlot<X>]>> SeasonLearner<X, Slots> {
    /// Creates a learner for a cycle of as many quarters of an hour as `slots` has, which must be empty.
    pub const fn new(slots: Slots) -> Self {
        Self {
            season: Season(slots),
            detector: Detector::new(u64::MAX),
            current_slot: (0, SeasonSlot::EMPTY),
            overall_mean: SeasonSlot::EMPTY,
            errors: [SeasonSlot::EMPTY; 2],
            elapsed_slots: 0,
        }
    }

    /// Adds the finite sample `x` at `time`, in seconds.
    pub fn insert(&mut self, time: i64, x: X) {
        let number = time.div_euclid(SLOT_SECONDS);
        let advance = number.saturating_sub(self.current_slot.0);
        // A slightly late sample joins the slot in progress.
        if !(-1..=0).contains(&advance) {
            // A longer leap is a stray time or an outage, and does not count as elapsed.
            if (1..=SLOTS_PER_DAY as i64).contains(&advance) {
                self.elapsed_slots = self.elapsed_slots.saturating_add(advance as u32);
            }
            self.commit_slot(number);
        }
        if self.compute_validation_seconds() >= 0
            && let Some(expected) = self.season.predict_value(time)
            && let Some(mean) = self.overall_mean.get_mean()
        {
            self.detector.push(x - expected, drop);
            self.errors[0].insert((x - expected).abs());
            self.errors[1].insert((x - mean).abs());
        }
        self.current_slot.1.insert(x);
    }

    /// Returns the time since the end of the first cycle.
    fn compute_validation_seconds(&self) -> i64 {
        i64::from(self.elapsed_slots) * SLOT_SECONDS - self.season.get_period()
    }

    fn commit_slot(&mut self, next_number: i64) {
        let (number, samples) =
            core::mem::replace(&mut self.current_slot, (next_number, SeasonSlot::EMPTY));
        let slots = self.season.0.as_mut();
        if let Some(index) = number.checked_rem_euclid(slots.len() as i64) {
            slots[index as usize].merge(samples);
        }
        self.overall_mean.merge(samples);
    }

    /// Returns the season's error relative to that of the overall mean, if it is small enough to use the season.
    pub fn compute_error_ratio(&self) -> Option<f32> {
        let [(error, count), (reference_error, _)] = [self.errors[0].0?, self.errors[1].0?];
        let is_validated = u64::from(count) >= MIN_BASELINE_SAMPLES
            && self.compute_validation_seconds() >= MIN_VALIDATION_SECONDS;
        Some((error / reference_error).to_f32())
            .filter(|&ratio| is_validated && ratio <= MAX_ERROR_RATIO)
    }

    /// Ends the baseline. Later samples go to the detector minus [`Season::predict_value`].
    pub fn finish_learning(mut self) -> (Season<Slots>, Detector<X>) {
        self.commit_slot(0);
        self.detector.finish_learning();
        (self.season, self.detector)
    }
}
