//! The distribution that a series is compared with.

use super::seasonal::SeasonalDetector;
use crate::model::estimators::sketch::serialize_sketch;
use anyhow::{Context, Result, ensure};
use densight_core::change::{Detector, Distances};
use densight_core::density::{Ranks, quantile};
use densight_core::sketch::{Binned, Cell, Sketch, Totals};
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;

/// Enough samples for a detector to allow for a long tail.
const MAX_SURROGATE_SAMPLES: u64 = 5000;
/// The lag-1 autocorrelation of the slow component of a simulated order.
const SLOW_CORRELATION: f64 = 0.995;

/// Holds a baseline while it is learned, or the latest rows.
pub type SmallSketch = Sketch<f64, 640>;

/// The distribution of a baseline, and its detector.
#[derive(Clone, Debug)]
pub struct Baseline {
    cells: (Totals<f64>, Vec<Cell<f64>>),
    /// The detector at the end of learning. A state saved without `--learn` has none.
    pub(super) detector: Option<SeasonalDetector>,
}

impl Baseline {
    pub(super) fn new(samples: &dyn Binned<f64>, detector: Option<SeasonalDetector>) -> Self {
        Self {
            cells: (samples.totals(), samples.cells().collect()),
            detector,
        }
    }

    /// Deserializes a sketch, unless it is empty.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::deserialize_sketch(bytes)
            .ok()
            .filter(|baseline| !baseline.get_samples().totals().is_empty())
    }

    pub(in crate::model) fn deserialize_sketch(bytes: &[u8]) -> Result<Self> {
        let cells =
            postcard::from_bytes(bytes).context("cannot deserialize the stored baseline")?;
        let baseline = Self {
            cells,
            detector: None,
        };
        ensure!(
            baseline.get_samples().is_consistent(),
            "the stored baseline's cells do not match its totals"
        );
        Ok(baseline)
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        serialize_sketch(self.get_samples())
    }

    pub(in crate::model) fn get_samples(&self) -> &dyn Binned<f64> {
        &self.cells
    }

    pub(super) fn to_sketch(&self) -> Result<Box<SmallSketch>> {
        let mut sketch = Box::<SmallSketch>::default();
        sketch
            .merge(self.get_samples(), 1.0)
            .context("the stored baseline has too much weight")?;
        Ok(sketch)
    }

    pub(super) fn compute_quantile(&self, probability: f64) -> Option<f64> {
        quantile(self.get_samples(), probability)
    }

    pub(super) fn compute_distances(&self, values: &[f64]) -> Option<Distances<f64>> {
        let mut sketch = SmallSketch::new();
        sketch.extend(values);
        Distances::between(self.get_samples(), &sketch.view())
    }

    fn count_surrogates(&self) -> usize {
        self.get_samples().totals().count.min(MAX_SURROGATE_SAMPLES) as usize
    }

    /// Returns a detector, still learning, that has seen surrogates of the samples.
    ///
    /// A detector's limits depend on the order of the samples, which a sketch has lost. So each of the
    /// non-empty `template` values is replaced by the baseline's quantile of the same rank.
    pub(super) fn train_detector(&self, template: &[f64]) -> Detector<f64> {
        // Ties are shuffled, or a constant template would become a slow ramp.
        let hash_index = |index: usize| {
            (index as u64)
                .wrapping_mul(0x9E37_79B9_7F4A_7C15)
                .swap_bytes()
        };
        let mut order: Vec<usize> = (0..template.len()).collect();
        order.sort_by(|&i, &j| {
            template[i]
                .total_cmp(&template[j])
                .then(hash_index(i).cmp(&hash_index(j)))
        });

        // Several rounds, each rotated, give the detector as long a tail as the sketch has.
        let round_count = (self.count_surrogates() / template.len()).max(1);
        let (mut surrogates, mut ranks) = (
            vec![0.0; round_count * template.len()],
            Ranks::new(self.get_samples()),
        );
        let max_rank = surrogates.len() - 1;
        for rank in 0..=max_rank {
            let (index, round) = (order[rank / round_count], rank % round_count);
            let quantile = (ranks.as_mut())
                .and_then(|ranks| ranks.quantile(rank as f64 / max_rank.max(1) as f64));
            surrogates[round * template.len() + (index + 7 * round) % template.len()] =
                quantile.unwrap_or(f64::NAN);
        }
        let mut detector = Detector::new(u64::MAX);
        surrogates.into_iter().for_each(|x| detector.push(x, drop));
        detector
    }

    /// Simulates a template whose short windows have `window_spread` between their 12% and 88% quantiles:
    /// white noise with that spread, plus a slow component for the rest.
    pub(super) fn simulate_template(&self, window_spread: f64) -> Vec<f64> {
        let spread = self
            .compute_quantile(0.88)
            .zip(self.compute_quantile(0.12))
            .map_or(0.0, |(high, low)| high - low);
        // Sampling error makes the ratio of independent rows slightly less than 1.
        let white_sd = (window_spread / (0.9 * spread)).min(1.0);
        let slow_sd = ((1.0 - white_sd.powi(2)) * (1.0 - SLOW_CORRELATION.powi(2))).sqrt();
        let (mut rng, mut slow) = (rand_pcg::Pcg32::seed_from_u64(1), 0.0);
        let generate_value = |_| {
            let [white, innovation]: [f64; 2] = [(); 2].map(|()| rng.sample(StandardNormal));
            slow = SLOW_CORRELATION * slow + slow_sd * innovation;
            slow + white_sd * white
        };
        (0..self.count_surrogates().max(1))
            .map(generate_value)
            .collect()
    }
}
