//! The serial dependence of a regression's residuals, from a sample of row pairs.
//!
//! Two rows add covariance to a local fit only if their residuals are correlated and both lie within
//! the kernel. So each lag's residual autocorrelation is weighted by the overlap of the two kernels.

use super::Cluster;
use crate::Real;
use crate::dependence::{LagClass, MAX_LEVELS, RowPairs, Slot, Spectrum};
use crate::math::{select_quantile, sqrt};
use core::array::from_fn;
use heapless::Vec;

const MAX_SLOTS: usize = RowPairs::<f32>::CAPACITY;

/// With fewer slots, the residuals are treated as independent.
const MIN_SLOTS: usize = 32;

/// The share of values clipped on each side, for robustness to outliers.
const CLIPPED_SHARE: f32 = 0.02;

/// The standard score at which the pooled correlation of the shortest lags is significant.
const SIGNIFICANT_SCORE: f32 = 3.3;

/// The median distance between two standard normal values, and their interquartile range.
const NORMAL_MEDIAN_DISTANCE: f32 = 0.954;
const NORMAL_INTERQUARTILE_RANGE: f32 = 1.349;

/// The roughness of a local quadratic's equivalent kernel over that of the Gaussian kernel.
const QUADRATIC_ROUGHNESS_RATIO: f32 = 1.6875;

/// The pairs of rows that represent a [`LagClass`].
#[derive(Clone, Copy)]
enum PairSource {
    /// Anchors and their partners at a lag of 2 to this power.
    Partners(usize),
    /// Anchors that are this many slots apart.
    Anchors(usize),
}

/// The variance of a local fit to m rows, over that for independent rows: `constant` + `per_row` · m.
#[derive(Clone, Copy)]
pub(super) struct FitInflation {
    pub constant: f32,
    pub per_row: f32,
}

/// The dependence of a regression's rows.
#[derive(Clone, Copy)]
pub(super) struct RowDependence<X> {
    /// For each lag class, its term of the residuals' long-run variance, and the root semivariance of x.
    classes: [(f32, X); MAX_LEVELS],
    class_count: usize,
    /// The root semivariance of x between independent rows.
    x_spread: X,
    /// The variance inflation of the mean of y.
    pub mean_inflation: f32,
}

impl<X: Real> RowDependence<X> {
    pub const NONE: Self = Self {
        classes: [(0.0, X::ZERO); MAX_LEVELS],
        class_count: 0,
        x_spread: X::ZERO,
        mean_inflation: 1.0,
    };

    /// Estimates the dependence of the residuals about `curve`, which is interpolated linearly.
    pub fn estimate(pairs: &RowPairs<X>, curve: &[Cluster<X>]) -> Self {
        let slots: Vec<&Slot<X>, MAX_SLOTS> = pairs.iter_recent_slots().collect();
        if slots.len() < MIN_SLOTS || curve.len() < 2 {
            return Self::NONE;
        }
        let xs = || slots.iter().map(|slot| slot.anchor[0]);
        let [low, high] = [0.25, 0.75].map(|p| select_quantile::<X, MAX_SLOTS>(xs(), p));
        let mut dependence = Self {
            x_spread: (high - low) / X::from(NORMAL_INTERQUARTILE_RANGE),
            ..Self::NONE
        };
        let residuals = SampledSeries::new(&slots, |[x, y]| y - interpolate_curve(curve, x));
        for (target, (class, source)) in dependence
            .classes
            .iter_mut()
            .zip(residuals.estimate_classes())
        {
            let distances =
                iter_pairs(&slots, source).map(|[first, second]| (first[0] - second[0]).abs());
            let distance = select_quantile::<X, MAX_SLOTS>(distances, 0.5);
            *target = (
                class.weight * class.correlation,
                distance / X::from(NORMAL_MEDIAN_DISTANCE),
            );
            dependence.class_count += 1;
        }
        let responses = SampledSeries::new(&slots, |[_, y]| y);
        // Rows sorted by x are not a time series of x, so only their residuals can be dependent.
        let excess: f32 = if xs().is_sorted() || xs().rev().is_sorted() {
            let ratio = (residuals.range / responses.range).to_f32().min(1.0);
            dependence
                .classes
                .iter()
                .map(|&(term, _)| term * ratio * ratio)
                .sum()
        } else {
            responses
                .estimate_classes()
                .map(|(class, _)| class.weight * class.correlation)
                .sum()
        };
        dependence.mean_inflation += excess;
        dependence
    }

    /// Whether the residuals have no significant autocorrelation.
    pub fn is_independent(&self) -> bool {
        self.class_count == 0
    }

    /// The mean covariance of a row with its own fit, over that for independent rows.
    pub fn compute_leverage_inflation(&self, gaussian_bandwidth: X) -> f32 {
        let width = gaussian_bandwidth * X::from(core::f32::consts::FRAC_1_SQRT_2);
        self.classes[..self.class_count]
            .iter()
            .fold(1.0, |sum, &(term, distance)| {
                sum + term * compute_overlap(distance, width)
            })
    }

    /// The inflation of a band, for a sample of `row_count` rows.
    ///
    /// While x is correlated, a row's successors lie near it wherever it is. Afterwards they lie in
    /// the kernel in proportion to the kernel's share of the rows.
    pub fn compute_fit_inflation(&self, gaussian_bandwidth: X, row_count: f32) -> FitInflation {
        let width = gaussian_bandwidth / X::from(QUADRATIC_ROUGHNESS_RATIO);
        let mut inflation = FitInflation {
            constant: 1.0,
            per_row: 0.0,
        };
        for &(term, distance) in &self.classes[..self.class_count] {
            let ratio = if distance < self.x_spread {
                (distance / self.x_spread).to_f32()
            } else {
                1.0
            };
            let overlap = compute_overlap(distance.select_min(self.x_spread), width);
            inflation.constant += term * (1.0 - ratio * ratio) * overlap;
            inflation.per_row +=
                term * ratio * ratio * overlap / compute_overlap(self.x_spread, width) / row_count;
        }
        inflation
    }
}

/// The mean overlap of two Gaussian kernels of this `width`, whose centres have the root semivariance `distance`.
fn compute_overlap<X: Real>(distance: X, width: X) -> f32 {
    let ratio = (distance / width).to_f32().min(1e9);
    1.0 / sqrt(1.0 + ratio * ratio)
}

fn interpolate_curve<X: Real>(curve: &[Cluster<X>], x: X) -> X {
    let index = curve[1..curve.len() - 1].partition_point(|point| point.x <= x);
    let (start, end) = (curve[index], curve[index + 1]);
    if start.x < end.x {
        start.y + (end.y - start.y) * ((x - start.x) / (end.x - start.x))
    } else {
        start.y
    }
}

/// The level of a lag, rounded to the nearest power of two.
fn get_lag_level(lag: u64) -> usize {
    (lag + lag / 3).ilog2() as usize
}

fn iter_pairs<'a, X: Real>(
    slots: &'a [&Slot<X>],
    source: PairSource,
) -> impl Iterator<Item = [[X; 2]; 2]> + 'a {
    slots.iter().enumerate().filter_map(move |(index, slot)| {
        let other = match source {
            PairSource::Partners(level) => {
                slot.partner
                    .filter(|&(_, lag)| get_lag_level(lag) == level)?
                    .0
            }
            PairSource::Anchors(offset) => slots.get(index + offset)?.anchor,
        };
        Some([slot.anchor, other])
    })
}

/// A function of the sampled rows, clipped, centred and scaled.
struct SampledSeries<X> {
    /// The distance between the clipping limits.
    range: X,
    anchors: Vec<f32, MAX_SLOTS>,
    /// For each lag level: the count of pairs (a, b), Σab and Σ(a² + b²)/2.
    partner_sums: [[f32; 3]; MAX_LEVELS],
    /// The mean number of rows between anchors.
    stride: f32,
}

impl<X: Real> SampledSeries<X> {
    fn new(slots: &[&Slot<X>], evaluate: impl Fn([X; 2]) -> X) -> Self {
        let values: Vec<X, MAX_SLOTS> = slots.iter().map(|slot| evaluate(slot.anchor)).collect();
        let [low, high] = [CLIPPED_SHARE, 1.0 - CLIPPED_SHARE]
            .map(|p| select_quantile::<X, MAX_SLOTS>(values.iter().copied(), p));
        // `select_max` also replaces NaN, which a range of zero gives.
        let clip = |value: X| {
            0.0.select_max(((value - low) / (high - low)).to_f32())
                .min(1.0)
        };
        let count = slots.len() as f32;
        let mean = values.iter().map(|&value| clip(value)).sum::<f32>() / count;
        let anchors: Vec<f32, MAX_SLOTS> = values.iter().map(|&value| clip(value) - mean).collect();
        let mut partner_sums = [[0.0; 3]; MAX_LEVELS];
        for (slot, &a) in slots.iter().zip(&anchors) {
            if let Some((row, lag)) = slot.partner
                && let Some(sums) = partner_sums.get_mut(get_lag_level(lag))
            {
                let b = clip(evaluate(row)) - mean;
                *sums = from_fn(|i| sums[i] + [1.0, a * b, 0.5 * (a * a + b * b)][i]);
            }
        }
        let stride = slots.iter().map(|slot| slot.span as f32).sum::<f32>() / count;
        Self {
            range: high - low,
            anchors,
            partner_sums,
            stride,
        }
    }

    /// The significant autocorrelation: from the partners below the stride, and the anchors above.
    fn estimate_classes(&self) -> impl Iterator<Item = (LagClass, PairSource)> {
        let long_lags = Spectrum::from_values(self.anchors.iter().copied()).estimate_dependence();
        let min_correlation = long_lags.classes.first().map(|class| class.correlation);
        let level_count = get_lag_level((self.stride + 0.5) as u64).min(MAX_LEVELS);
        let get_correlation = |level: usize| {
            let [_, product, square] = self.partner_sums[level];
            if square > 0.0 { product / square } else { 0.0 }
        };
        // The run of shortest lags with the highest pooled score, and one lag more.
        let (mut pair_count, mut sum, mut best) = (0.0, 0.0, (SIGNIFICANT_SCORE, 0));
        for (level, [count, ..]) in self.partner_sums[..level_count].iter().enumerate() {
            (pair_count, sum) = (pair_count + count, sum + count * get_correlation(level));
            let score = sum / sqrt(pair_count);
            if score > best.0 {
                best = (score, level + 2);
            }
        }
        let used_count = if min_correlation.is_some() {
            level_count
        } else {
            best.1.min(level_count)
        };
        // A mixture of exponential decays has ρ(2l) ≥ ρ(l)², which corrects and extends the noisy estimates.
        let mut previous = 0.0_f32;
        let short_classes = (0..if used_count > 0 { level_count } else { 0 }).map(move |level| {
            let extrapolated = previous * previous;
            let measured = if level < used_count {
                get_correlation(level)
            } else {
                extrapolated
            };
            previous = measured
                .max(0.5 * (measured + extrapolated))
                .max(min_correlation.unwrap_or(0.0));
            let weight = (1.5 * (1_u64 << level) as f32).max(2.0);
            (
                LagClass {
                    weight,
                    correlation: previous,
                },
                PairSource::Partners(level),
            )
        });
        let long_classes = long_lags
            .classes
            .into_iter()
            .enumerate()
            .map(|(level, class)| {
                (
                    LagClass {
                        weight: class.weight * self.stride,
                        ..class
                    },
                    PairSource::Anchors(1 << level),
                )
            });
        short_classes.chain(long_classes)
    }
}
