//! Spline moments from a sketch, on given knots or on knots selected by cross-validation.

use super::mesh::{self, MAX_PIECES};
use super::quantization::QuantizationEstimate;
use super::sample_groups::{IntervalMoments, SampleGroup, SampleGroups, sum_counts};
use super::{support, ties};
use crate::Real;
use crate::density::Bounds;
use crate::dependence::Dependence;
use crate::logspline::{self, Fit};
use crate::math::interpolate_position;
use crate::quadrature::TwoPointDistribution;
use crate::sketch::Binned;
use crate::spline::{Basis, Gram, add_scaled};
use core::ops::Range;

/// The maximum number of basis functions, which corresponds to 128 inner knots.
pub const MAX_FUNCTIONS: usize = 132;

/// The interval counts that cross-validation evaluates.
const CANDIDATE_INTERVAL_COUNTS: [usize; 16] =
    [1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 19, 24, 30, 38, 48, 60];

/// Above this interval count, every second candidate is evaluated only if it is beside the best.
const MAX_EXHAUSTIVE_INTERVALS: usize = 8;

/// The maximum fraction per side of outliers beyond a wide gap that an undeclared support excludes.
const MAX_OUTLIER_FRACTION: f32 = 0.01;

/// A basis and the sample means of its functions. Each constructor takes about 200 KiB of stack.
///
/// They are the sufficient statistics of the method of moments and the log-spline.
#[derive(Clone, Debug)]
pub struct BasisMoments<X> {
    /// The basis. An undeclared bound is estimated as in [`super::AutoDensity`].
    pub basis: Basis<X, MAX_FUNCTIONS>,
    /// The mean of each function.
    pub means: [f32; MAX_FUNCTIONS],
    /// The effective count of the samples on the support, at the scale of the knots.
    pub count: f32,
    /// The fraction of the samples excluded from the support as outliers.
    pub excluded_fraction: f32,
}

/// A basis size evaluated by cross-validation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    /// The number of basis functions.
    pub function_count: usize,
    /// The cross-validation score; higher is better.
    pub score: f32,
}

type Candidates = heapless::Vec<Candidate, { CANDIDATE_INTERVAL_COUNTS.len() }>;

impl<X: Real> BasisMoments<X> {
    /// The moments on the ascending `inner` knots. O(cells).
    ///
    /// Knots beyond the samples are dropped on a side without a bound. `None` if there is no
    /// support, as for a constant without bounds.
    pub fn from_knots(samples: &dyn Binned<X>, bounds: Bounds<X>, inner: &[X]) -> Option<Self> {
        let mut groups = SampleGroups::new(samples);
        let (mut support, mut range, mut excluded_fraction) = (bounds, bounds, 0.0);
        if !(bounds.high - bounds.low).is_finite() {
            let members;
            (members, support, excluded_fraction) =
                find_main_support(&mut groups, samples, bounds)?;
            let bound_or = |bound: X, index: usize| {
                if bound.is_finite() {
                    bound
                } else {
                    groups.all[index].centre
                }
            };
            range = Bounds {
                low: bound_or(bounds.low, members.start),
                high: bound_or(bounds.high, members.end - 1),
            };
        }
        groups.read_cells(support).ok()?;
        groups.sort_by_centre();
        let inner = inner
            .iter()
            .filter(|&&knot| range.low < knot && knot < range.high);
        let mut knots = heapless::Vec::<X, MAX_FUNCTIONS>::new();
        for &knot in [support.low].iter().chain(inner).chain([&support.high]) {
            knots.push(knot).ok()?;
        }
        Self::from_groups(&groups, 0..groups.all.len(), &knots, excluded_fraction)
    }

    /// The knots on which the log-spline has the best likelihood cross-validation score.
    pub fn select_for_log_spline(
        samples: &dyn Binned<X>,
        bounds: Bounds<X>,
        dependence: &Dependence,
    ) -> Option<(Self, Candidates)> {
        Self::select_knots(samples, bounds, dependence, |moments, nodes| {
            let fit = logspline::fit(&moments.basis, &moments.means, moments.count)?;
            Some(
                fit.density
                    .likelihood_cross_validation(nodes.iter().copied()),
            )
        })
    }

    /// The knots on which the method of moments has the best least-squares cross-validation score.
    pub fn select_for_moments(
        samples: &dyn Binned<X>,
        bounds: Bounds<X>,
        dependence: &Dependence,
    ) -> Option<(Self, Candidates)> {
        Self::select_knots(samples, bounds, dependence, |moments, _| {
            Some(moments.compute_least_squares_score())
        })
    }

    /// The bounds of the basis.
    pub fn support(&self) -> Bounds<X> {
        let (low, high) = self.basis.bounds();
        Bounds { low, high }
    }

    /// The log-spline on these knots, and its likelihood cross-validation score on `samples`.
    pub fn fit_log_spline(&self, samples: &dyn Binned<X>) -> Option<(Fit<X, MAX_FUNCTIONS>, f32)> {
        let fit = logspline::fit(&self.basis, &self.means, self.count)?;
        let nodes = samples
            .cells()
            .flat_map(|cell| cell.compute_nodes())
            .filter(|node| node.weight > 0.0);
        let score = fit
            .density
            .likelihood_cross_validation(nodes.map(|node| (node.x, node.weight)));
        Some((fit, score))
    }

    /// 2 · mean f₋ᵢ(Xᵢ) − ∫f², with a sample's weight in its own fit taken as ΣBⱼ(x) / ∫Bⱼ.
    fn compute_least_squares_score(&self) -> f32 {
        let (fit, widths) = (
            Gram::new(&self.basis).solve(&self.means),
            self.basis.widths(),
        );
        let area = |j: usize| {
            0.25 * widths[j.saturating_sub(3)..widths.len().min(j + 1)]
                .iter()
                .sum::<f32>()
        };
        let terms = fit.coefficients().iter().zip(self.means).enumerate();
        terms
            .map(|(j, (coefficient, mean))| mean * (coefficient - 2.0 / (self.count * area(j))))
            .sum()
    }

    /// `score` gets a candidate, and weighted positions that represent the samples.
    fn select_knots(
        samples: &dyn Binned<X>,
        bounds: Bounds<X>,
        dependence: &Dependence,
        score: impl Fn(&Self, &[(X, f32)]) -> Option<f32>,
    ) -> Option<(Self, Candidates)> {
        let mut groups = SampleGroups::new(samples);
        let (members, support, excluded_fraction) =
            find_main_support(&mut groups, samples, bounds)?;
        let main_groups = &groups.all[members.clone()];
        let finest = mesh::select_knots(
            main_groups,
            &QuantizationEstimate::estimate(main_groups),
            support,
            MAX_PIECES,
        )?;
        let nodes = compute_nodes(&groups, main_groups, &finest);
        let (mut best, mut best_index, mut candidates) =
            (None::<(Self, f32)>, 0, Candidates::new());
        for is_refinement in [false, true] {
            let centre = best_index;
            for (index, intervals) in CANDIDATE_INTERVAL_COUNTS.into_iter().enumerate() {
                let is_deferred = intervals > MAX_EXHAUSTIVE_INTERVALS && index % 2 == 1;
                if intervals >= finest.len()
                    || is_deferred != is_refinement
                    || is_refinement && index.abs_diff(centre) > 1
                {
                    continue;
                }
                let knots = mesh::subsample_knots(&finest, intervals);
                let Some(mut moments) =
                    Self::from_groups(&groups, members.clone(), &knots, excluded_fraction)
                else {
                    continue;
                };
                moments.count /= dependence.compute_smoothing_inflation(moments.count);
                if let Some(score) = score(&moments, &nodes).filter(|score| score.is_finite()) {
                    candidates.extend([Candidate {
                        function_count: intervals + 3,
                        score,
                    }]);
                    if best.as_ref().is_none_or(|(_, best)| score > *best) {
                        (best, best_index) = (Some((moments, score)), index);
                    }
                }
            }
        }
        candidates.sort_unstable_by_key(|candidate| candidate.function_count);
        Some((best?.0, candidates))
    }

    fn from_groups(
        groups: &SampleGroups<X>,
        members: Range<usize>,
        knots: &[X],
        excluded_fraction: f32,
    ) -> Option<Self> {
        let basis = Basis::new(knots).ok()?;
        let interval_moments = &mut [IntervalMoments::default(); MAX_FUNCTIONS][..knots.len() - 1];
        groups.accumulate_moments(&groups.all[members], knots, interval_moments);
        let count: f32 = interval_moments
            .iter()
            .map(|moments| moments.powers[0])
            .sum();
        let mut means = [0.0; MAX_FUNCTIONS];
        for (interval, (moments, splines)) in
            interval_moments.iter().zip(basis.pieces()).enumerate()
        {
            let sum = |spline: [f32; 4]| {
                spline
                    .iter()
                    .zip(moments.powers)
                    .map(|(c, power)| c * power)
                    .sum::<f32>()
            };
            add_scaled(
                &mut means[interval..],
                splines.map(|spline| sum(spline).max(0.0)),
                1.0 / count,
            );
        }
        Some(Self {
            basis,
            means,
            count,
            excluded_fraction,
        })
    }
}

/// Returns two weighted positions for each half of an interval between `knots`, with the moments of its samples.
fn compute_nodes<X: Real>(
    groups: &SampleGroups<X>,
    members: &[SampleGroup<X>],
    knots: &[X],
) -> heapless::Vec<(X, f32), { 2 * MAX_PIECES }> {
    let knots = mesh::subsample_knots(knots, (2 * (knots.len() - 1)).min(MAX_PIECES));
    let moments = &mut [IntervalMoments::default(); MAX_PIECES][..knots.len() - 1];
    groups.accumulate_moments(members, &knots, moments);
    let mut nodes = heapless::Vec::new();
    for (moments, ends) in moments
        .iter()
        .zip(knots.windows(2))
        .filter(|(moments, _)| moments.powers[0] > 0.0)
    {
        let [_, mean, square, cube] = moments.powers.map(|power| power / moments.powers[0]);
        let variance = square - mean * mean;
        let rule = TwoPointDistribution::from_moments(
            variance,
            cube - mean * (3.0 * variance + mean * mean),
        )
        .list_nodes();
        nodes.extend(rule.map(|(offset, share)| {
            (
                interpolate_position(ends[0], ends[1], mean + offset),
                share * moments.powers[0],
            )
        }));
    }
    nodes
}

/// Reads the samples. Returns the group indices and support without outliers, and the outlier fraction.
fn find_main_support<X: Real>(
    groups: &mut SampleGroups<X>,
    samples: &dyn Binned<X>,
    declared: Bounds<X>,
) -> Option<(Range<usize>, Bounds<X>, f32)> {
    groups.read_cells(declared).ok()?;
    let bounds = support::restrict_to_sign(&samples.totals(), declared);
    ties::resolve_ties(groups.get_leaves(), bounds, false);
    groups.sort_by_centre();
    let total = sum_counts(&groups.all);
    let quantization = QuantizationEstimate::estimate(&groups.all);
    let components = support::find_components(&mut groups.all, &quantization, bounds);
    let exceeds_outlier_fraction = |bound: X| {
        let mut cumulative_count = 0.0;
        move |component: &&support::SupportComponent<X>| {
            cumulative_count += component.count;
            bound.is_finite() || cumulative_count > MAX_OUTLIER_FRACTION * total
        }
    };
    let first = components
        .iter()
        .find(exceeds_outlier_fraction(declared.low))?;
    let last = components
        .iter()
        .rfind(exceeds_outlier_fraction(declared.high))?;
    let bound_or = |bound: X, found: X| if bound.is_finite() { bound } else { found };
    let support = Bounds {
        low: bound_or(declared.low, first.support.low),
        high: bound_or(declared.high, last.support.high),
    };
    let members = first.groups.start..last.groups.end;
    let excluded_fraction =
        (sum_counts(&groups.all[..members.start]) + sum_counts(&groups.all[members.end..])) / total;
    (!members.is_empty()).then_some((members, support, excluded_fraction))
}
