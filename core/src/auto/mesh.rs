//! Selects the knots of one support component.
//!
//! Knots follow the quantiles, with smaller probability steps in the tails. Their spacing changes
//! gradually, which also covers the minima between modes, and never exceeds the data's resolution.

use super::quantization::QuantizationEstimate;
use super::sample_groups::{SampleGroup, find_interdecile_range, sum_counts};
use crate::Real;
use crate::density::Bounds;
use crate::math::interpolate_position;
use libm::sqrtf;

/// The maximum number of pieces of a fit, over all support components.
pub const MAX_PIECES: usize = 320;

/// For 1,000 samples, a central interval contains this factor times √(p(1 − p)) of them.
const CENTRAL_INTERVAL_FRACTION: f32 = 0.075;

/// A tail interval contains this fraction of the samples beyond its midpoint.
const TAIL_INTERVAL_FRACTION: f32 = 0.7;

/// The minimum sample count from which a local density is estimated.
const MIN_SEGMENT_COUNT: f32 = 4.0;

/// The maximum increase of the spacing per unit of distance.
const MAX_SPACING_GROWTH: f32 = 0.4;

pub(super) type Knots<X> = heapless::Vec<X, { MAX_PIECES + 1 }>;

/// A segment of the axis that ends at `end`, and its target knot spacing.
#[derive(Clone, Copy)]
struct Segment<X> {
    end: X,
    spacing: f32,
    /// The maximum spacing at `end` that the following segments allow.
    max_end_spacing: f32,
}

type Segments<X> = heapless::Vec<Segment<X>, 192>;

/// Selects at most `max_interval_count` intervals across `support`, for the ascending `groups`.
pub(super) fn select_knots<X: Real>(
    groups: &[SampleGroup<X>],
    quantization: &QuantizationEstimate<X>,
    support: Bounds<X>,
    max_interval_count: usize,
) -> Option<Knots<X>> {
    let mut segments = build_segments(groups, quantization, support);
    // An attempt that needs too many knots is repeated with a wider spacing.
    [1.0, 1.5, 2.5, 4.0, 8.0]
        .into_iter()
        .find_map(|coarseness| {
            let path = traverse_segments(&mut segments, support.low, coarseness)?;
            let intervals = (path.len() / 2).max(1);
            (intervals <= max_interval_count).then(|| subsample_knots(&path, intervals))
        })
}

/// The knots of `intervals` intervals that each span an equal number of steps of `path`.
pub(super) fn subsample_knots<X: Real>(path: &[X], intervals: usize) -> Knots<X> {
    let steps = path.len() - 1;
    let knot = |i: usize| {
        let position = (steps * i) as f32 / intervals as f32;
        let step = (position as usize).min(steps - 1);
        interpolate_position(path[step], path[step + 1], position - step as f32)
    };
    (0..=intervals).map(knot).collect()
}

fn build_segments<X: Real>(
    groups: &[SampleGroup<X>],
    quantization: &QuantizationEstimate<X>,
    support: Bounds<X>,
) -> Segments<X> {
    let (count, central_range) = (sum_counts(groups), find_interdecile_range(groups));
    let max_spacing = (support.high - support.low).to_f32() / (2.0 + count).min(8.0);
    // A singularity of the density would otherwise use all the knots.
    let spacing_floor = 1e-9 * (central_range.high - central_range.low).to_f32();
    let central = CENTRAL_INTERVAL_FRACTION * libm::powf(count / 1000.0, -0.05);
    let min_count = MIN_SEGMENT_COUNT * quantization.dispersion;
    let mut segments = Segments::new();
    let (mut start, mut below, mut segment_count, mut squares) = (support.low, 0.0, 0.0, 0.0);
    for (index, group) in groups.iter().enumerate() {
        segment_count += group.count;
        squares += group.count * group.count;
        let rank = below + 0.5 * segment_count;
        let outer = rank * (1.0 - rank / count).max(0.0);
        let target_count = (central * sqrtf(outer * count))
            .min(TAIL_INTERVAL_FRACTION * outer)
            .max(min_count);
        let end = match groups.get(index + 1) {
            None => support.high,
            Some(next)
                if segment_count >= target_count && segments.len() + 1 < segments.capacity() =>
            {
                group.find_boundary_with(next)
            }
            Some(_) => continue,
        };
        if end > start {
            let width = (end - start).to_f32();
            let group_spacing =
                (width * squares / (segment_count * segment_count)).min(2.5 * max_spacing);
            let min_spacing = group_spacing
                .max(quantization.get_min_knot_spacing(group.centre))
                .max(spacing_floor);
            let spacing = (width * target_count / segment_count)
                .min(max_spacing)
                .max(min_spacing);
            segments.extend([Segment {
                end,
                spacing,
                max_end_spacing: spacing,
            }]);
            (start, below, segment_count, squares) = (end, below + segment_count, 0.0, 0.0);
        }
    }
    segments
}

/// Traverses the segments in steps of half the spacing.
fn traverse_segments<X: Real>(
    segments: &mut [Segment<X>],
    low: X,
    coarseness: f32,
) -> Option<heapless::Vec<X, { 2 * MAX_PIECES }>> {
    let growth = (MAX_SPACING_GROWTH * coarseness).min(1.5);
    for i in (1..segments.len()).rev() {
        let Segment {
            end,
            spacing,
            max_end_spacing,
        } = segments[i];
        let width = (end - segments[i - 1].end).to_f32();
        let lookahead_limit = if i + 1 < segments.len() {
            max_end_spacing + growth * width
        } else {
            f32::INFINITY
        };
        segments[i - 1].max_end_spacing = lookahead_limit.min(spacing * coarseness);
    }
    let high = segments.last()?.end;
    let mut path = heapless::Vec::from_array([low]);
    let (mut x, mut last) = (low, f32::INFINITY);
    for segment in segments {
        while x < segment.end {
            let lookahead_limit = if segment.end < high {
                segment.max_end_spacing + growth * (segment.end - x).to_f32()
            } else {
                f32::INFINITY
            };
            last = (last * (1.0 + 0.5 * growth))
                .min(lookahead_limit / (1.0 + 0.25 * growth))
                .min(segment.spacing * coarseness);
            // The last step includes the remainder, and a step must not round to zero.
            while x + X::from(0.125 * last) <= x {
                last = (2.0 * last).max(f32::MIN_POSITIVE);
            }
            x = if x + X::from(0.75 * last) < high {
                x + X::from(0.5 * last)
            } else {
                high
            };
            path.push(x).ok()?;
        }
    }
    Some(path)
}
