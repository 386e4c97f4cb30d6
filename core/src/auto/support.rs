//! Splits the support at wide empty gaps, and estimates the boundaries of each component.
//!
//! Each component is fitted separately at its own scale, so an outlier or a distant mode does not
//! affect the other components.

use super::quantization::QuantizationEstimate;
use super::sample_groups::{SampleGroup, find_interdecile_range, sum_counts};
use crate::Real;
use crate::density::Bounds;
use crate::sketch::Totals;
use core::ops::Range;

pub(super) const MAX_COMPONENTS: usize = 12;

/// Minimum ratio of a splitting gap to the span of the 1, 2, … 16 adjacent gaps. For uniformly
/// distributed samples, it is exceeded with probability 10⁻⁷.
const MIN_GAP_RATIOS: [f32; 16] = [
    1e7, 3161.0, 214.0, 55.2, 24.1, 13.7, 9.0, 6.5, 5.0, 4.0, 3.3, 2.8, 2.5, 2.2, 1.9, 1.7,
];

/// Samples this many interdecile ranges away form a separate component even without a gap.
const OUTLIER_FENCE: f32 = 1e6;

/// Consecutive sample groups, and the support of their density.
#[derive(Clone, Debug)]
pub(super) struct SupportComponent<X> {
    pub groups: Range<usize>,
    pub count: f32,
    pub support: Bounds<X>,
}

pub(super) type SupportComponents<X> = heapless::Vec<SupportComponent<X>, MAX_COMPONENTS>;

/// Finds the components of the ascending, non-empty `groups`. An isolated value gets a nonzero width.
pub(super) fn find_components<X: Real>(
    groups: &mut [SampleGroup<X>],
    quantization: &QuantizationEstimate<X>,
    bounds: Bounds<X>,
) -> SupportComponents<X> {
    let starts = find_component_starts(groups, quantization);
    let mut components = SupportComponents::new();
    for (i, &start) in starts.iter().enumerate() {
        let end = starts.get(i + 1).copied().unwrap_or(groups.len());
        let (first, last) = (groups[start].centre, groups[end - 1].centre);
        let before = start
            .checked_sub(1)
            .map_or(X::INFINITY, |other| first - groups[other].centre);
        let after = groups
            .get(end)
            .map_or(X::INFINITY, |other| other.centre - last);
        // Each component extends less than halfway into a gap.
        let limits = Bounds {
            low: bounds.low.select_max(first - before * X::from(0.49)),
            high: bounds.high.select_min(last + after * X::from(0.49)),
        };
        let members = &mut groups[start..end];
        quantization.spread_boundary_peaks(members, limits);
        if first == last && members.iter().all(SampleGroup::is_point) {
            let half = before.select_min(after) * X::from(0.01);
            let (from, to) = (
                (first - half).select_max(limits.low),
                (first + half).select_min(limits.high),
            );
            members
                .iter_mut()
                .for_each(|group| group.spread_uniformly(from, to));
        }
        let count = sum_counts(members);
        let support = estimate_support(members, count, limits);
        // If the width is not a normal `f32`, the density is not representable either.
        if (support.high - support.low).to_f32().is_normal() {
            components.extend([SupportComponent {
                groups: start..end,
                count,
                support,
            }]);
        }
    }
    components
}

/// The index of each component's first group. If too many gaps qualify, the widest are used.
fn find_component_starts<X: Real>(
    groups: &[SampleGroup<X>],
    quantization: &QuantizationEstimate<X>,
) -> heapless::Vec<usize, MAX_COMPONENTS> {
    let mut gaps = heapless::Vec::<(X, usize), MAX_COMPONENTS>::new();
    let central_range = find_interdecile_range(groups);
    let fence_distance = if central_range.low < central_range.high {
        (central_range.high - central_range.low) * X::from(OUTLIER_FENCE)
    } else {
        X::INFINITY
    };
    let first = groups.partition_point(|group| group.centre < central_range.low - fence_distance);
    let end = groups.partition_point(|group| group.centre <= central_range.high + fence_distance);
    gaps.extend([(X::INFINITY, 0)]);
    gaps.extend(
        [first, end]
            .into_iter()
            .filter(|&start| start > 0 && start < groups.len())
            .map(|start| (X::INFINITY, start)),
    );
    for start in first + 1..end {
        let gap = groups[start].from - groups[start - 1].to;
        // Gaps grow in a tail, so the outermost gaps need a higher threshold.
        let is_tail = start.min(groups.len() - start) < 4;
        let threshold_factor = if is_tail { 4.0 } else { 1.0 };
        let is_wide_relative_to = |side: &[SampleGroup<X>]| {
            let exceeds = |gaps: usize| {
                gap > (side[side.len() - 1].to - side[0].from)
                    * X::from(threshold_factor * MIN_GAP_RATIOS[gaps - 1])
            };
            // A few groups with high counts determine the spacing as well as many with low counts.
            let gaps = || (side.len() - 1).max((0.25 * sum_counts(side)).min(10.0) as usize);
            side.len() > 1 && exceeds(MIN_GAP_RATIOS.len()) && exceeds(gaps())
        };
        let before = &groups[start.saturating_sub(MIN_GAP_RATIOS.len() + 1)..start];
        let after = &groups[start..groups.len().min(start + MIN_GAP_RATIOS.len() + 1)];
        let is_wide = (is_wide_relative_to(before) || is_wide_relative_to(after))
            && gap > X::from(8.0 * quantization.get_step(groups[start].centre));
        if is_wide && gaps.push((gap, start)).is_err() {
            let narrowest = gaps.iter_mut().min_by_key(|(gap, _)| gap.to_key());
            narrowest
                .into_iter()
                .filter(|other| other.0 < gap)
                .for_each(|other| *other = (gap, start));
        }
    }
    let mut starts: heapless::Vec<usize, MAX_COMPONENTS> =
        gaps.iter().map(|&(_, start)| start).collect();
    starts.sort_unstable();
    starts
}

/// The range of `groups`, with each end extended by the expected range of further samples.
fn estimate_support<X: Real>(
    groups: &[SampleGroup<X>],
    count: f32,
    limits: Bounds<X>,
) -> Bounds<X> {
    let low = groups
        .iter()
        .fold(X::INFINITY, |low, group| low.select_min(group.from));
    let high = groups
        .iter()
        .fold(X::NEG_INFINITY, |high, group| high.select_max(group.to));
    let from_low = groups
        .iter()
        .map(|group| (group.from - low, group.to - low, group.count));
    let from_high = groups
        .iter()
        .rev()
        .map(|group| (high - group.to, high - group.from, group.count));
    let quartiles = (high - low)
        - find_boundary_distance(from_low.clone(), 0.25 * count)
        - find_boundary_distance(from_high.clone(), 0.25 * count);
    let below = estimate_boundary_margin(from_low, count, quartiles, high - low);
    let above = estimate_boundary_margin(from_high, count, quartiles, high - low);
    Bounds {
        low: (low - below).select_max(limits.low),
        high: (high + above).select_min(limits.high),
    }
}

/// The distance by which the support extends past the outermost sample.
///
/// At a discontinuity it is one mean sample gap. In a decaying tail, or with too few samples to
/// decide, it is enough gaps for the fit to decay to zero.
fn estimate_boundary_margin<X: Real>(
    inwards: impl Iterator<Item = (X, X, f32)> + Clone,
    count: f32,
    quartiles: X,
    range: X,
) -> X {
    let mean_gap = |gaps: f32| find_boundary_distance(inwards.clone(), gaps + 0.5) / X::from(gaps);
    if count < 8.0 {
        return range * X::from(4.0 / count.max(2.0));
    }
    let gap = mean_gap((0.15 * count).clamp(5.0, 12.0));
    // The density between the quartiles divided by the density at the boundary.
    let density_ratio = (gap / quartiles).to_f32() * 0.5 * count;
    let tail_factor = (0.5 * (density_ratio - 1.2))
        .max(2.0 - count / 30.0)
        .clamp(0.0, 1.0);
    gap * X::from(0.8) + gap.select_max(mean_gap(5.0)) * X::from(12.0 * tail_factor)
}

/// The distance from the boundary within which `count` samples lie.
fn find_boundary_distance<X: Real>(inwards: impl Iterator<Item = (X, X, f32)>, count: f32) -> X {
    let (mut remaining, mut reached) = (count, X::ZERO);
    for (near, far, count) in inwards {
        if count >= remaining {
            return near + (far - near) * X::from(remaining / count);
        }
        (remaining, reached) = (remaining - count, far);
    }
    reached
}

/// `bounds`, restricted to one side of zero if no sample lies on the other.
pub(super) fn restrict_to_sign<X: Real>(totals: &Totals<X>, mut bounds: Bounds<X>) -> Bounds<X> {
    if totals.min >= X::ZERO && !bounds.low.is_finite() {
        bounds.low = X::ZERO;
    } else if totals.max <= X::ZERO && !bounds.high.is_finite() {
        bounds.high = X::ZERO;
    }
    bounds
}
