//! Variance inflation factors, from an autocorrelation function.
//!
//! Under a Gaussian copula with autocorrelation ρ(l), the Hermite component of order k of any
//! estimate has autocorrelation ρ(l)ᵏ, so its variance is inflated by τₖ = 1 + 2 Σ ρ(l)ᵏ. High orders
//! are fine detail, which is therefore inflated far less than the level.

use super::MAX_LEVELS;
use crate::math::{Z95, compute_student_quantile};
use core::array::from_fn;
use libm::sqrtf;

/// The Hermite order whose inflation selects the smoothing: detail of about 1.5 standard deviations.
const SMOOTHING_ORDER: usize = 16;

/// Smoothing assumes at least this many samples, so that a trend keeps the outline of its values.
const MIN_SMOOTHING_COUNT: f32 = 200.0;

/// The highest Hermite order in a band.
const MAX_ORDER: usize = 48;

/// The maximum variance added to a log-density. It widens a band by a factor of 4.
const MAX_COARSE_VARIANCE: f32 = 0.5;

/// Φ(−z) for z from 0 to 3, in steps of [`SCORE_STEP`].
const NORMAL_TAILS: [f32; 13] = [
    0.5, 0.4013, 0.3085, 0.2266, 0.1587, 0.1056, 0.0668, 0.0401, 0.0228, 0.0122, 0.0062, 0.003,
    0.0013,
];
const SCORE_STEP: f32 = 0.25;

/// Lags of similar length, with their mean autocorrelation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LagClass {
    /// Twice the number of lags: the class's weight in the long-run variance.
    pub weight: f32,
    /// From 0 to 1.
    pub correlation: f32,
}

/// The autocorrelation of a stream's ranks, where it is statistically significant.
#[derive(Clone, Debug, PartialEq)]
pub struct Dependence {
    /// Class j has lags of about 2ʲ.
    pub(crate) classes: heapless::Vec<LagClass, MAX_LEVELS>,
    /// The degrees of freedom of the long-run variance.
    pub(crate) degrees_of_freedom: f32,
}

impl Dependence {
    /// Independent samples.
    pub const NONE: Self = Self {
        classes: heapless::Vec::new(),
        degrees_of_freedom: f32::INFINITY,
    };

    /// The number of samples that locate the distribution as precisely as one independent sample.
    pub fn compute_inflation(&self) -> f32 {
        self.sum_correlations(|correlation| correlation)
    }

    /// The factor by which `count` samples are discounted when their smoothing is selected.
    pub(crate) fn compute_smoothing_inflation(&self, count: f32) -> f32 {
        let inflation = self.sum_correlations(|correlation| {
            (0..SMOOTHING_ORDER.ilog2()).fold(correlation, |power, _| power * power)
        });
        inflation.min(count / MIN_SMOOTHING_COUNT).max(1.0)
    }

    /// The variance inflation of the share of samples below the quantile at `probability`.
    ///
    /// It is that of a Gaussian copula at the median. Towards the tails it allows for bursts of
    /// extreme values, which change the mean rank little.
    pub(crate) fn compute_share_inflation(&self, probability: f32) -> f32 {
        let gain = 1.0 / (6.0 * probability * (1.0 - probability)).max(1e-6);
        self.sum_correlations(|correlation| (gain * correlation).min(1.0))
    }

    /// The variance that coarse scales add to a density of `count` samples, whose band was computed
    /// for `assumed_count` independent ones. `None` for independent samples.
    pub fn compute_coarse_variance(
        &self,
        count: f32,
        assumed_count: f32,
    ) -> Option<CoarseVariance> {
        self.classes.first()?;
        let assumed_inflation = count / assumed_count;
        let student_ratio = compute_student_quantile(Z95, self.degrees_of_freedom.max(4.0)) / Z95;
        let scores: [f32; NORMAL_TAILS.len()] = from_fn(|i| SCORE_STEP * i as f32);
        let (mut previous, mut hermite) = ([1.0; NORMAL_TAILS.len()], scores);
        let (mut terms, mut variances) = (self.classes.clone(), [0.0; NORMAL_TAILS.len()]);
        for order in 1..=MAX_ORDER {
            let mut inflation = 1.0;
            for term in &mut terms {
                term.weight *= term.correlation;
                inflation += term.weight;
            }
            if inflation <= 1.001 * assumed_inflation {
                break;
            }
            let excess = (inflation - assumed_inflation) / count * student_ratio * student_ratio;
            variances = from_fn(|i| variances[i] + excess * hermite[i] * hermite[i]);
            // The recurrence of the orthonormal Hermite polynomials.
            let [own, next] = [order, order + 1].map(|order| sqrtf(order as f32));
            (previous, hermite) = (
                hermite,
                from_fn(|i| (scores[i] * hermite[i] - own * previous[i]) / next),
            );
        }
        Some(CoarseVariance(
            variances.map(|variance| variance.min(MAX_COARSE_VARIANCE)),
        ))
    }

    /// 1 + 2 Σ `transform`(ρ(l)), over all lags.
    fn sum_correlations(&self, transform: impl Fn(f32) -> f32) -> f32 {
        self.classes.iter().fold(1.0, |sum, class| {
            sum + class.weight * transform(class.correlation)
        })
    }
}

/// The variance that dependence adds to a log-density, as a function of the rank.
#[derive(Clone, Copy, Debug)]
pub struct CoarseVariance([f32; NORMAL_TAILS.len()]);

impl CoarseVariance {
    /// The variance where the distribution function equals `cdf`.
    pub(crate) fn evaluate_at(&self, cdf: f32) -> f32 {
        let tail = cdf.min(1.0 - cdf);
        let index = NORMAL_TAILS[1..NORMAL_TAILS.len() - 1].partition_point(|&other| other > tail);
        let fraction =
            (NORMAL_TAILS[index] - tail) / (NORMAL_TAILS[index] - NORMAL_TAILS[index + 1]);
        self.0[index] + fraction.min(1.0) * (self.0[index + 1] - self.0[index])
    }

    /// Adds the variance at `cdf` to the 95% `band` around `pdf`.
    pub fn widen_band(&self, cdf: f32, pdf: f32, (lower, upper): (f32, f32)) -> (f32, f32) {
        let margin = Z95 * sqrtf(self.evaluate_at(cdf));
        let widen = |edge: f32, sign: f32| {
            let factor = crate::math::exp(sign * libm::hypotf(libm::logf(edge / pdf), margin));
            if edge > 0.0 && pdf > 0.0 {
                (pdf * factor).min(f32::MAX)
            } else {
                edge
            }
        };
        (widen(lower, -1.0).min(lower), widen(upper, 1.0).max(upper))
    }
}
