//! Selects the bandwidth or k by minimising an estimate of the prediction error.
//!
//! Rows are pooled into groups of equal weight, each with its own noise variance. A candidate's score
//! is its squared error on the groups' means, plus twice its leverage times that variance. This is
//! Mallows' Cp, which estimates the same error as leave-one-out cross-validation, but is bounded at
//! isolated rows.

use super::batch::{BATCH_SIZE, KernelBatch, pad_batch};
use super::clusters::compute_median_gap;
use super::dependence::RowDependence;
use super::local::FitPass;
use super::nearest::NeighbourSearch;
use super::pooling::{LineFit, pool_means, split_runs};
use super::{Cluster, Degree, Regression};
use crate::Real;
use crate::density::{Kernel, automatic_bandwidth};
use crate::math::select_quantile;
use heapless::Vec;

const MAX_GROUPS: usize = 256;
/// The minimum rows per group, for estimating the residual variance about a line.
const MIN_GROUP_ROWS: f32 = 4.0;
/// Cp uses 2. The selection has high variance, and undersmoothing costs more than oversmoothing.
const LEVERAGE_PENALTY: f32 = 2.5;
/// The ratio of one candidate to the next.
const CANDIDATE_RATIO: f32 = 1.25;
const MAX_CANDIDATES: usize = 48;
/// A group whose y deviates by this many times the 95th percentile of deviations has an outlier.
const OUTLIER_FACTOR: f32 = 10.0;

struct Selection<X> {
    value: X,
    /// Whether the value is near the minimum that the groups can resolve.
    is_at_resolution_limit: bool,
}

/// The fit at the centre of a group.
struct GroupFit<X> {
    value: X,
    /// The leverage per unit of weight.
    leverage: f32,
    /// The equivalent Gaussian bandwidth.
    bandwidth: X,
}

type Groups<X> = Vec<Cluster<X>, MAX_GROUPS>;
type GroupFits<X> = Vec<GroupFit<X>, MAX_GROUPS>;

impl<X: Real> Regression<'_, X> {
    /// The bandwidth with the lowest estimated prediction error, in steps of 25%.
    pub(super) fn select_bandwidth(&self, kernel: Kernel, degree: Degree) -> X {
        match self.select_with_refinement(|part| part.select_gaussian_bandwidth(degree)) {
            Some(gaussian) => gaussian * X::from(kernel.per_gaussian_bandwidth()),
            None => automatic_bandwidth(self.rows, kernel).unwrap_or(X::from(1.0)),
        }
    }

    fn select_gaussian_bandwidth(&self, degree: Degree) -> Option<Selection<X>> {
        let groups = self.build_groups();
        let gap = compute_median_gap(&groups);
        if !(gap > X::ZERO && gap.is_finite()) {
            return None;
        }
        // Distinct levels of x can be fitted separately. Pooled rows do not resolve finer detail.
        let min_candidate = gap
            * X::from(if self.clusters.len() < 2 * groups.len() {
                0.25
            } else {
                0.5
            });
        let fit_groups = |bandwidth| self.fit_groups(&groups, degree, bandwidth);
        Some(self.minimize_prediction_error(&groups, min_candidate, self.extent, fit_groups))
    }

    /// The Gaussian fit at each group. It is evaluated once per half bandwidth, and extended along its slope.
    fn fit_groups(&self, groups: &[Cluster<X>], degree: Degree, bandwidth: X) -> GroupFits<X> {
        let mut runs = split_runs(groups, bandwidth * X::from(0.5));
        let (pooled, mut fits): (Groups<X>, _) =
            (runs.clone().map(pool_means).collect(), GroupFits::new());
        for batch in pooled.chunks(BATCH_SIZE) {
            let points = pad_batch(batch.iter().map(|rows| rows.x));
            let kernels = KernelBatch::new(
                &points,
                [bandwidth; BATCH_SIZE],
                Kernel::Gaussian,
                self.row_weight,
            );
            let local = kernels.fit_clusters(&[FitPass::Centre, FitPass::Fit], &pooled);
            for (point, run) in (0..batch.len()).zip(&mut runs) {
                let value = local.value(point, degree as usize);
                let leverage =
                    local.compute_leverage(point, degree as usize) * Kernel::Gaussian.pdf(0.0);
                let slope = X::from(local.get_slope(point)) / bandwidth;
                fits.extend(run.iter().map(|rows| GroupFit {
                    value: value + slope * (rows.x - points[point]),
                    leverage,
                    bandwidth,
                }));
            }
        }
        fits
    }

    /// With row pairs, estimates the dependence of the residuals about a local linear curve.
    #[inline(never)]
    pub(super) fn estimate_dependence(&mut self, gaussian_bandwidth: X) {
        let Some(pairs) = self.pairs else {
            return;
        };
        let mut curve = self.build_groups();
        let fits = self.fit_groups(&curve, Degree::Linear, gaussian_bandwidth);
        curve
            .iter_mut()
            .zip(fits)
            .for_each(|(rows, fit)| rows.y = fit.value);
        self.dependence = RowDependence::estimate(pairs, &curve);
    }

    /// The k with the lowest estimated prediction error. It takes 20 KiB of stack.
    ///
    /// With fewer than eight rows it is about the square root of the row count.
    pub fn select_k(&self) -> u64 {
        let k = match self.select_with_refinement(Self::select_neighbour_weight) {
            Some(weight) => weight.to_f32() / self.row_weight,
            None => libm::sqrtf(self.effective_count()),
        };
        ((k + 0.5) as u64).max(1)
    }

    fn select_neighbour_weight(&self) -> Option<Selection<X>> {
        let groups = &self.build_groups();
        if groups.len() < 2 {
            return None;
        }
        let min_candidate =
            select_quantile::<X, MAX_GROUPS>(groups.iter().map(|rows| X::from(rows.weight)), 0.5);
        let (origin, mut sums) = (groups[0].y, [X::ZERO; MAX_GROUPS + 1]);
        for (index, rows) in groups.iter().enumerate() {
            sums[index + 1] = sums[index] + X::from(rows.weight) * (rows.y - origin);
        }
        let fit_groups = |weight: X| {
            let mut search = NeighbourSearch::new(groups, weight.to_f32());
            let fit_group = |rows: &Cluster<X>| {
                let near = search.find_neighbourhood(rows.x);
                GroupFit {
                    value: origin + near.compute_mean(|range| sums[range.end] - sums[range.start]),
                    leverage: near.get_kernel_weight(X::ZERO) / near.weight,
                    bandwidth: near.radius / X::from(Kernel::Box.per_gaussian_bandwidth()),
                }
            };
            groups.iter().map(fit_group).collect()
        };
        Some(self.minimize_prediction_error(
            groups,
            min_candidate,
            X::from(self.weight),
            fit_groups,
        ))
    }

    /// The result of `select`. If that is at the groups' resolution limit, `select` also runs on each
    /// quarter of the rows, and the second smallest of the four results is used if it is smaller.
    fn select_with_refinement(&self, select: impl Fn(&Self) -> Option<Selection<X>>) -> Option<X> {
        let whole = select(self)?;
        if !whole.is_at_resolution_limit || self.clusters.len() < 4 * MAX_GROUPS {
            return Some(whole.value);
        }
        let quarters = self
            .clusters
            .chunks(self.clusters.len().div_ceil(4))
            .map(|clusters| {
                let weight = clusters.iter().map(|rows| rows.weight).sum();
                select(&Self {
                    clusters,
                    weight,
                    ..*self
                })
                .map_or(whole.value, |selection| selection.value)
            });
        Some(select_quantile::<X, 4>(quarters, 0.5).select_min(whole.value))
    }

    /// The mean x, mean y and weight of up to 256 groups of rows, by ascending x, for a scatter plot.
    ///
    /// With few distinct values of x, each is a group. Otherwise groups with an outlier are omitted.
    pub fn group_means(&self) -> impl Iterator<Item = (X, X, f32)> {
        let groups = Groups::from_slice(self.clusters).unwrap_or_else(|_| self.build_groups());
        groups.into_iter().map(|rows| (rows.x, rows.y, rows.weight))
    }

    /// The best candidate from `min_candidate` to `max_candidate`.
    fn minimize_prediction_error(
        &self,
        groups: &[Cluster<X>],
        min_candidate: X,
        max_candidate: X,
        fit_groups: impl Fn(X) -> GroupFits<X>,
    ) -> Selection<X> {
        // Errors this small are rounding error, and then the smoother candidate is preferred.
        let steps = groups.windows(2).map(|pair| (pair[1].y - pair[0].y).abs());
        let negligible = 1e-4 * select_quantile::<X, MAX_GROUPS>(steps, 0.5).to_f32();
        let compute_score = |candidate: X| -> f32 {
            let fits = fit_groups(candidate);
            let mut inflation = (X::ZERO, 1.0);
            let terms = groups
                .iter()
                .zip(&fits)
                .enumerate()
                .map(|(index, (rows, fit))| {
                    // A group is itself a mean over its width, however narrow the kernel.
                    let [before, after] =
                        [index.saturating_sub(1), (index + 1).min(groups.len() - 1)];
                    let bandwidth = fit
                        .bandwidth
                        .select_max((groups[after].x - groups[before].x) * X::from(0.25));
                    if bandwidth != inflation.0 {
                        inflation = (
                            bandwidth,
                            self.dependence.compute_leverage_inflation(bandwidth),
                        );
                    }
                    let share = fit.leverage * inflation.1;
                    let residual = (rows.y - fit.value).to_f32().abs().max(negligible);
                    rows.weight / self.weight
                        * (residual * residual
                            + LEVERAGE_PENALTY * share * self.row_weight * rows.variance)
                });
            terms.sum()
        };
        // Every second candidate is scored first, then the two beside the best.
        let (ratio, mut best, mut best_score) =
            (X::from(CANDIDATE_RATIO), min_candidate, f32::INFINITY);
        let mut candidate = min_candidate;
        for _ in 0..MAX_CANDIDATES / 2 {
            let score = compute_score(candidate);
            if score <= best_score {
                (best, best_score) = (candidate, score);
            }
            candidate = candidate * ratio * ratio;
            if score > 1.5 * best_score || candidate > max_candidate {
                break;
            }
        }
        for candidate in [best / ratio, best * ratio] {
            if min_candidate < candidate
                && candidate <= max_candidate
                && let score = compute_score(candidate)
                && score <= best_score
            {
                (best, best_score) = (candidate, score);
            }
        }
        Selection {
            value: best,
            is_at_resolution_limit: best
                < min_candidate * X::from(CANDIDATE_RATIO * CANDIDATE_RATIO),
        }
    }

    /// The groups in ascending order, each with its residual variance.
    fn build_groups(&self) -> Groups<X> {
        let size = (self.weight / MAX_GROUPS as f32).max(0.999 * MIN_GROUP_ROWS * self.row_weight);
        let (mut groups, mut start, mut weight) = (Groups::new(), 0, 0.0);
        for (index, rows) in self.clusters.iter().enumerate() {
            weight += rows.weight;
            if weight >= size {
                let group =
                    LineFit::from_run(&self.clusters[start..=index]).to_group(self.row_weight);
                if (group.x + group.y).is_finite() && group.variance.is_finite() {
                    groups.extend((!groups.is_full()).then_some(group));
                }
                (start, weight) = (index + 1, 0.0);
            }
        }
        let centre = select_quantile::<X, MAX_GROUPS>(groups.iter().map(|rows| rows.y), 0.5);
        let extent =
            |rows: &Cluster<X>| (rows.y - centre).abs() + X::from(libm::sqrtf(rows.variance));
        let limit = select_quantile::<X, MAX_GROUPS>(groups.iter().map(extent), 0.95)
            * X::from(OUTLIER_FACTOR);
        groups.retain(|rows| limit == X::ZERO || extent(rows) <= limit);
        groups
    }
}
