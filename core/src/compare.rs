//! Whether two streams have different distributions, allowing for their autocorrelation.
//!
//! ```
//! use densight_core::compare::{Sample, Verdict};
//! use densight_core::dependence::Spectrum;
//! use densight_core::sketch::Sketch;
//!
//! let (mut before, mut after) = (Sketch::<f32, 64>::new(), Sketch::<f32, 64>::new());
//! for i in 0..2000 {
//!     before.insert((i * 7919 % 100) as f32)?;
//!     after.insert((i * 7919 % 100 + 20) as f32)?;
//! }
//! let (before, after) = (before.view(), after.view());
//! let spectrum = Spectrum::from_independent_samples(2000.0, 2000.0);
//! let mut before = Sample::new(&before, &spectrum).unwrap();
//! let mut after = Sample::new(&after, &spectrum).unwrap();
//! assert_eq!(before.compare_with(&mut after).verdict, Verdict::Changed);
//! let (lower, upper) = before.bound_quantile_change(&mut after, 0.5).unwrap();
//! assert!(lower < 20.0 && 20.0 < upper);
//! # Ok::<(), densight_core::sketch::InsertError>(())
//! ```

use crate::Real;
use crate::density::{EstimateError, Ranks};
use crate::dependence::{Dependence, Spectrum};
use crate::math::{Z95, compute_student_quantile, sqrt};
use crate::sketch::{Binned, Moments};

/// The shares of the two samples are compared at each sample's quantiles of these probabilities.
const TESTED_PROBABILITIES: [f32; 17] = [
    0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.997, 0.999,
];

/// The critical standard score of one share. Over all shares, about 0.3% of equal pairs exceed it.
const CRITICAL_SCORE: f32 = 3.85;

/// The minimum effect size of a change: one percentage point at the median, or 1% becoming 1.2%.
const MIN_EFFECT_SIZE: f32 = 0.02;

/// The degrees of freedom are at least this. The long-run variance of a short sample is the largest
/// of several estimates, which already allows for its error.
const MIN_DEGREES_OF_FREEDOM: f32 = 16.0;

/// A drifting signal has too few independent values for the test of shares. It has changed if its
/// median moves by this multiple of the sum of the two interdecile ranges, which a random walk rarely does.
const MIN_RELATIVE_JUMP: f32 = 1.5;
const MIN_JUMP_COUNT: f32 = 10.0;

/// Without a significant change, each sample needs this effective count to be called unchanged.
const MIN_EFFECTIVE_COUNT: f32 = 30.0;

/// The result of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The distributions differ by more than their sampling error explains.
    Changed,
    /// They do not, and both samples are large enough to show a moderate change.
    Unchanged,
    /// No change is significant, but a sample has too few independent values to exclude one.
    Inconclusive,
}

/// The difference between two distributions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    /// The verdict.
    pub verdict: Verdict,
    /// The maximum difference of 2·asin √F over the tested points (Cohen's h), from 0 to π.
    pub effect_size: f32,
}

/// One side of a comparison. It takes about 1 KiB.
pub struct Sample<'a, X> {
    ranks: Ranks<'a, X, Moments>,
    count: f32,
    /// The count over the geometric mean of the significant and the plausible inflation.
    effective_count: f32,
    dependence: Dependence,
}

impl<'a, X: Real> Sample<'a, X> {
    /// Reads a sketch, which must not be empty. O(cells).
    pub fn new(samples: &'a dyn Binned<X>, spectrum: &Spectrum) -> Result<Self, EstimateError> {
        let ranks = Ranks::new(samples).ok_or(EstimateError::NoSamples)?;
        let count = samples.totals().effective_count().max(1.0);
        let dependence = spectrum.estimate_dependence_for_test(count);
        let inflation = sqrt(
            dependence.compute_inflation() * spectrum.estimate_dependence().compute_inflation(),
        );
        Ok(Self {
            ranks,
            count,
            effective_count: count / inflation,
            dependence,
        })
    }

    /// Tests whether `other` has another distribution. O(cells).
    pub fn compare_with(&mut self, other: &mut Self) -> Comparison {
        let mut points = heapless::Vec::<X, { 2 * TESTED_PROBABILITIES.len() }>::new();
        points.extend(TESTED_PROBABILITIES.map(|p| self.ranks.inverse_cdf(p)));
        points.extend(TESTED_PROBABILITIES.map(|p| other.ranks.inverse_cdf(p)));
        points.sort_unstable_by_key(|x| x.to_key());
        let critical_score =
            compute_student_quantile(CRITICAL_SCORE, self.pool_degrees_of_freedom(other));
        let (mut effect_size, mut is_changed) = (0.0_f32, false);
        for x in points {
            let shares = [self.ranks.cdf(x), other.ranks.cdf(x)];
            let pooled =
                (shares[0] * self.count + shares[1] * other.count) / (self.count + other.count);
            let variances = self.compute_share_variances(other, pooled);
            let effect = (stabilize_variance(shares[0]) - stabilize_variance(shares[1])).abs();
            // Anscombe's shrinkage by 3/8 of an independent sample keeps the score normal at small counts.
            let [first, second] = [0, 1].map(|i| {
                stabilize_variance((shares[i] + 0.375 * variances[i]) / (1.0 + 0.75 * variances[i]))
            });
            let margin = critical_score * sqrt(variances[0] + variances[1]);
            is_changed |= effect.min((first - second).abs()) > margin.max(MIN_EFFECT_SIZE);
            effect_size = effect_size.max(effect);
        }
        let verdict = if is_changed || self.has_jumped(other) {
            Verdict::Changed
        } else if self.effective_count.min(other.effective_count) >= MIN_EFFECTIVE_COUNT {
            Verdict::Unchanged
        } else {
            Verdict::Inconclusive
        };
        Comparison {
            verdict,
            effect_size,
        }
    }

    /// A 95% interval for `other`'s quantile at `probability` minus this sample's.
    ///
    /// It combines the two quantiles' intervals from their rank errors (Woodruff, 1952), in quadrature.
    /// `None` if a sample has too few independent values beyond the quantile to bound it.
    pub fn bound_quantile_change(&mut self, other: &mut Self, probability: f32) -> Option<(X, X)> {
        let score = compute_student_quantile(Z95, self.pool_degrees_of_freedom(other));
        let variances = self.compute_share_variances(other, probability);
        let bound_quantile = |sample: &mut Self, variance: f32| {
            let margin = score * sqrt(variance * probability * (1.0 - probability));
            let shares = [probability - margin, probability, probability + margin];
            let [lower, centre, upper] = shares.map(|share| sample.ranks.quantile(X::from(share)));
            Some((centre? - lower?, centre?, upper? - centre?)).filter(|_| margin > 0.0)
        };
        let (before, after) = (
            bound_quantile(self, variances[0])?,
            bound_quantile(other, variances[1])?,
        );
        let combine_margins = |a: X, b: X| (a * a + b * b).sqrt();
        let change = after.1 - before.1;
        Some((
            change - combine_margins(after.0, before.2),
            change + combine_margins(after.2, before.0),
        ))
    }

    fn has_jumped(&mut self, other: &mut Self) -> bool {
        let [a, b] =
            [&mut *self, other].map(|sample| [0.1, 0.5, 0.9].map(|p| sample.ranks.inverse_cdf(p)));
        self.count.min(other.count) >= MIN_JUMP_COUNT
            && (b[1] - a[1]).abs() > X::from(MIN_RELATIVE_JUMP) * (a[2] - a[0] + (b[2] - b[0]))
    }

    /// The inverse effective counts of both samples, for a share near `probability`.
    ///
    /// Under the null hypothesis both have one autocorrelation, and a short sample can miss it. So
    /// the shorter sample's inflation is at least the longer one's, up to its own count.
    fn compute_share_variances(&self, other: &Self, probability: f32) -> [f32; 2] {
        [(self, other), (other, self)].map(|(sample, peer)| {
            let [own, borrowed] =
                [sample, peer].map(|sample| sample.dependence.compute_share_inflation(probability));
            (own.max(borrowed * (peer.count / sample.count).min(1.0)) / sample.count).min(1.0)
        })
    }

    fn pool_degrees_of_freedom(&self, other: &Self) -> f32 {
        let degrees_of_freedom = self
            .dependence
            .degrees_of_freedom
            .min(other.dependence.degrees_of_freedom);
        (2.0 * degrees_of_freedom).max(MIN_DEGREES_OF_FREEDOM)
    }
}

/// 2·asin √`share`, whose variance is 1/n for any share of n independent samples.
fn stabilize_variance(share: f32) -> f32 {
    2.0 * libm::asinf(sqrt(share.clamp(0.0, 1.0)))
}
