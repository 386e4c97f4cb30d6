//! Classifies a repeated value as a point mass or as a result of rounding.
//!
//! The count of a rounded value is predictable from its neighbours. A point mass significantly
//! exceeds that prediction, and is not one of many similar peaks, as whole degrees are among
//! averaged readings.

use super::sample_groups::{GroupShape, SampleGroup, find_interdecile_range, sum_counts};
use crate::Real;
use crate::density::Bounds;
use libm::{logf, sqrtf};

/// The maximum number of reported atoms.
pub const MAX_ATOMS: usize = 32;

/// The maximum number of peaks with similar counts that are classified as atoms.
const MAX_SIMILAR_PEAKS: usize = 12;

/// The number of values on each side that are searched for similar counts.
const PEAK_SEARCH_RADIUS: usize = 24;

/// The minimum count of a repeated value, with a tolerance for unequal weights.
const MIN_TIE_COUNT: f32 = 1.5;

/// A value with nonzero probability.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Atom<X> {
    /// The value.
    pub x: X,
    /// Its fraction of the samples.
    pub mass: f32,
}

pub(super) type Atoms<X> = heapless::Vec<Atom<X>, MAX_ATOMS>;

/// A value whose count significantly exceeds those of its neighbours.
#[derive(Clone, Copy)]
struct Peak {
    index: usize,
    /// The count in excess of the continuous density.
    excess: f32,
}

const MAX_PEAKS: usize = 512;

type Peaks = heapless::Vec<Peak, MAX_PEAKS>;

/// Removes the atoms from the ascending `groups`, and spreads each rounded value over its step.
///
/// The atoms' masses are counts. If `find_atoms` is false, they remain in `groups` as points.
pub(super) fn resolve_ties<X: Real>(
    groups: &mut [SampleGroup<X>],
    bounds: Bounds<X>,
    find_atoms: bool,
) -> Atoms<X> {
    let mut atoms = Atoms::new();
    if !groups.iter().any(is_tie) {
        return atoms;
    }
    if find_atoms {
        let mut isolated = find_isolated_peaks(groups);
        isolated.sort_unstable_by(|a, b| b.excess.total_cmp(&a.excess));
        let rest = sum_counts(groups) - isolated.iter().map(|peak| peak.excess).sum::<f32>();
        // A few other values beside the atoms are rare levels of the same discrete variable.
        if rest < 0.5 * sum_counts(groups)
            && groups.len() <= isolated.len() + 6
            && groups.iter().all(SampleGroup::is_point)
        {
            let whole = |(index, group): (usize, &SampleGroup<X>)| Peak {
                index,
                excess: group.count,
            };
            isolated = groups.iter().enumerate().map(whole).collect();
        }
        for peak in isolated.iter().take(MAX_ATOMS) {
            let group = &mut groups[peak.index];
            atoms.extend([Atom {
                x: group.centre,
                mass: peak.excess,
            }]);
            group.count -= peak.excess;
        }
    }
    spread_rounded_values(groups, bounds);
    atoms
}

fn is_tie<X: Real>(group: &SampleGroup<X>) -> bool {
    group.is_point() && group.count > MIN_TIE_COUNT
}

fn find_isolated_peaks<X: Real>(groups: &[SampleGroup<X>]) -> Peaks {
    let peak = |index| {
        Some(Peak {
            index,
            excess: compute_excess(groups, index)?,
        })
    };
    let peaks: Peaks = (0..groups.len()).filter_map(peak).take(MAX_PEAKS).collect();
    let is_isolated = |peak: &Peak| {
        peaks
            .iter()
            .filter(|other| other.excess > 0.1 * peak.excess)
            .count()
            <= MAX_SIMILAR_PEAKS
    };
    let central_range = find_interdecile_range(groups);
    let margin = (central_range.high - central_range.low) * X::from(20.0);
    let inlier_limit = Bounds {
        low: central_range.low - margin,
        high: central_range.high + margin,
    };
    // Similar counts nearby indicate a coarser rounding step, not an atom.
    let is_local_maximum = |&Peak { index, .. }: &Peak| {
        let neighbourhood = &groups[index.saturating_sub(PEAK_SEARCH_RADIUS)
            ..groups.len().min(index + PEAK_SEARCH_RADIUS + 1)];
        let similar_groups = neighbourhood
            .iter()
            .filter(|other| other.count > 0.7 * groups[index].count);
        index == 0
            || index + 1 == groups.len()
            || groups.len() <= MAX_SIMILAR_PEAKS
            || similar_groups.count() <= 3
    };
    let is_outlier =
        |peak: &Peak| margin > X::ZERO && !inlier_limit.contains(groups[peak.index].centre);
    peaks
        .iter()
        .copied()
        .filter(|peak| is_isolated(peak) && is_local_maximum(peak) || is_outlier(peak))
        .collect()
}

/// The count by which the value at `index` exceeds the continuous density, if significant.
fn compute_excess<X: Real>(groups: &[SampleGroup<X>], index: usize) -> Option<f32> {
    const NEIGHBOURS: usize = 4;
    let group = &groups[index];
    if !is_tie(group) || (group.count < 7.0 && groups.len() > 2) {
        return None;
    }
    // Two levels indicate a binary variable, not a rounded measurement.
    if groups.len() <= 2
        || is_isolated_pair(groups, index)
        || is_isolated_pair(groups, index.wrapping_sub(1))
    {
        return Some(group.count);
    }
    let (start, end) = (
        index.saturating_sub(NEIGHBOURS),
        groups.len().min(index + NEIGHBOURS + 1),
    );
    let min_gap = |run: &[SampleGroup<X>]| {
        run.windows(2)
            .map(|pair| pair[1].centre - pair[0].centre)
            .fold(X::INFINITY, X::select_min)
    };
    // The neighbours' counts on one side, up to the first wide gap. Each side has its own step,
    // because rounding to significant digits changes the step at a power of ten.
    let side = |direction: isize, run: &[SampleGroup<X>]| {
        let step = min_gap(if run.len() > NEIGHBOURS {
            run
        } else {
            &groups[start..end]
        });
        let (mut counts, mut last) = ([0.0; NEIGHBOURS], group);
        for (distance, count) in (1..).zip(&mut counts) {
            let Some(next) = groups.get(index.wrapping_add_signed(direction * distance)) else {
                break;
            };
            if next.is_point() && (next.centre - last.centre).abs() > step * X::from(4.5) {
                break;
            }
            (*count, last) = (next.count, next);
        }
        counts
    };
    let sides = [
        side(-1, &groups[start..=index]),
        side(1, &groups[index..end]),
    ];
    // A steep slope predicts a high peak, so each side is also extrapolated.
    let predict_count = |[first, second, third, fourth]: [f32; NEIGHBOURS]| {
        (first * first / (second + 1.0))
            .max(first)
            .max(second)
            .max(third)
            .max(fourth)
    };
    let expected = predict_count(sides[0])
        .max(predict_count(sides[1]))
        .max(1.0);
    let [before, after] = sides.map(|counts| counts[0]);
    let is_edge = before == 0.0 || after == 0.0;
    let ratio = if is_edge { 2.5 } else { 1.4 };
    let is_significant =
        group.count > ratio * expected && group.count > expected + 6.0 * sqrtf(expected);
    // Among rounded values, part of the count belongs to the continuous density.
    let is_between_ties = !is_edge && is_tie(&groups[index - 1]) && is_tie(&groups[index + 1]);
    let smooth = if is_between_ties {
        0.5 * (before + after)
    } else {
        0.0
    };
    is_significant.then_some(group.count - smooth)
}

/// Whether the group at `first` and the next are repeated values, far from any other.
fn is_isolated_pair<X: Real>(groups: &[SampleGroup<X>], first: usize) -> bool {
    let Some([a, b]) = groups.get(first..).and_then(<[_]>::first_chunk) else {
        return false;
    };
    let inlier_limit = (b.centre - a.centre) * X::from(4.5);
    is_tie(a)
        && is_tie(b)
        && groups[..first]
            .last()
            .is_none_or(|before| a.centre - before.to > inlier_limit)
        && groups
            .get(first + 2)
            .is_none_or(|after| after.from - b.centre > inlier_limit)
}

/// Spreads each repeated value over the step to its neighbours.
fn spread_rounded_values<X: Real>(groups: &mut [SampleGroup<X>], bounds: Bounds<X>) {
    let gaps = |groups: &[SampleGroup<X>], index: usize| {
        [index.wrapping_sub(1), index + 1].map(|other| {
            groups.get(other).map_or(X::INFINITY, |other| {
                (other.centre - groups[index].centre).abs()
            })
        })
    };
    let max_count_index =
        (0..groups.len()).max_by(|&a, &b| groups[a].count.total_cmp(&groups[b].count));
    let [before, after] = gaps(groups, max_count_index.unwrap_or(0));
    let (central_range, total) = (find_interdecile_range(groups), sum_counts(groups));
    let max_step = (central_range.high - central_range.low)
        .select_max(before.select_min(after) * X::from(2.5));
    for index in 0..groups.len() {
        if !is_tie(&groups[index]) {
            continue;
        }
        let (SampleGroup { centre, count, .. }, [before, after]) =
            (groups[index], gaps(groups, index));
        // Unequal steps are split at the midpoint. Beside a wide gap the smaller step is used.
        let step = before.select_min(after);
        if step <= max_step && step.is_finite() {
            let half = |gap: X, neighbour: usize, side: usize| {
                let has_equal_next_step = || {
                    let next = gaps(groups, neighbour)[side];
                    groups[neighbour].count > MIN_TIE_COUNT
                        && (next - gap).abs() < gap * X::from(0.1)
                };
                let is_step = gap < step * X::from(2.5)
                    || (gap <= max_step && gap.is_finite() && has_equal_next_step());
                X::from(0.5) * if is_step { gap } else { step }
            };
            let (from, to) = (
                centre - half(before, index.wrapping_sub(1), 0),
                centre + half(after, index + 1, 1),
            );
            groups[index].spread_uniformly(from.select_max(bounds.low), to.select_min(bounds.high));
            // A value on a bound has a full step's samples in half a step's width. If they are few,
            // dropping the excess is a smaller error than a spike on the bound.
            if (centre == bounds.low || centre == bounds.high) && count < 0.02 * total {
                let neighbour = groups[if before < after { index - 1 } else { index + 1 }].count;
                groups[index].count = (0.5 * neighbour).clamp(0.5 * count, count);
            }
        }
    }
    fit_rounded_shapes(groups);
}

/// Gives each rounded value the shape of the log-quadratic through it and two neighbours.
///
/// Uniform steps would add the rounding variance a second time, and make the density discontinuous.
fn fit_rounded_shapes<X: Real>(groups: &mut [SampleGroup<X>]) {
    let width = |group: &SampleGroup<X>| (group.to - group.from).to_f32();
    let are_adjacent = |a: &SampleGroup<X>, b: &SampleGroup<X>| {
        let are_rounded = [a, b]
            .iter()
            .all(|group| matches!(group.shape, GroupShape::Rounded { .. }));
        are_rounded && (b.from - a.to).to_f32().abs() < 0.1 * width(a)
    };
    for index in 0..groups.len() {
        let run = |first: usize| {
            let triple = groups.get(first..)?.first_chunk::<3>()?;
            (are_adjacent(&triple[0], &triple[1]) && are_adjacent(&triple[1], &triple[2]))
                .then_some(triple)
        };
        let starts = [index.wrapping_sub(1), index, index.wrapping_sub(2)];
        let own = groups[index];
        // Too few samples to estimate a shape.
        let Some(triple) = starts.into_iter().filter(|_| own.count > 8.0).find_map(run) else {
            continue;
        };
        let position = |group: &SampleGroup<X>| {
            ((group.from - own.from) + (group.to - own.to)).to_f32() / (2.0 * width(&own))
        };
        let slope = |a: &SampleGroup<X>, b: &SampleGroup<X>| {
            logf(b.count / a.count * (width(a) / width(b))) / (position(b) - position(a))
        };
        let [a, b, c] = triple;
        let first = slope(a, b);
        let curvature = ((slope(b, c) - first) / (position(c) - position(a))).clamp(-3.5, 1.0);
        // Counts are averages over a step, which underestimate the curvature (Sheppard's correction).
        let correction = 1.0 / (1.0 + curvature / 6.0);
        let slope =
            (correction * (first - curvature * (position(a) + position(b)))).clamp(-16.0, 16.0);
        let curvature = correction * curvature;
        if slope.is_finite() {
            groups[index].shape = GroupShape::Rounded { slope, curvature };
        }
    }
}
