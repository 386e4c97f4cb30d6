//! The density within one cell.

use super::{DyadicInterval, Moments, Node};
use crate::Real;
use crate::quadrature::{GAUSS_2, GAUSS_4, TwoPointDistribution};
use core::array::from_fn;

/// The steps by which two points widen into segments.
const WIDENING_STEP_COUNT: usize = 5;

/// In a smaller part of a cell than this, the third moment is mostly rounding error.
const MIN_SUPPORT_WIDTH: f32 = 0.02;

/// The distribution of a cell's weight, reconstructed from its four moments.
///
/// It is the cubic with those moments if that is nowhere negative. If not, the samples fill only a
/// part of the cell, and it is two uniform segments, as wide as the moments allow.
#[derive(Clone, Copy, Debug)]
pub struct CellDensity<X> {
    span: DyadicInterval<X>,
    weight: f32,
    /// The part of the cell that the shape covers, in local coordinates.
    support_start: f32,
    support_width: f32,
    shape: Shape,
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    /// Coefficients of the powers of u.
    Cubic([f32; 4]),
    Segments([UniformSegment; 2]),
}

/// A fraction of the weight, uniform from `from` to `to`; a point mass if they are equal.
#[derive(Clone, Copy, Debug)]
struct UniformSegment {
    from: f32,
    to: f32,
    share: f32,
}

impl UniformSegment {
    /// The weight fraction at or below `u`.
    fn below(self, u: f32) -> f32 {
        if u >= self.to {
            self.share
        } else if u > self.from {
            self.share * (u - self.from) / (self.to - self.from)
        } else {
            0.0
        }
    }
}

impl<X: Real> CellDensity<X> {
    pub(super) fn new(span: DyadicInterval<X>, moments: &Moments, [min, max]: [X; 2]) -> Self {
        let [mean, variance, third] = moments.compute_central_moments();
        let from = span
            .to_local_coordinate(min)
            .to_f32()
            .select_max(0.0)
            .select_min(mean);
        let to = span
            .to_local_coordinate(max)
            .to_f32()
            .select_min(1.0)
            .select_max(mean);
        let (support_start, support_width) = if span.is_point() {
            (0.0, 1.0)
        } else {
            (from, (to - from).select_max(f32::EPSILON))
        };
        let scale = 1.0 / support_width;
        let third = if support_width < MIN_SUPPORT_WIDTH {
            0.0
        } else {
            third
        };
        let central = [
            (mean - support_start) * scale,
            variance * scale * scale,
            third * scale * scale * scale,
        ];
        let shape =
            fit_cubic(central).map_or_else(|| Shape::Segments(fit_segments(central)), Shape::Cubic);
        Self {
            span,
            weight: moments.weight(),
            support_start,
            support_width,
            shape,
        }
    }

    #[inline]
    fn compute_support_coordinate(&self, x: X) -> f32 {
        (self.span.to_local_coordinate(x).to_f32() - self.support_start) / self.support_width
    }

    /// The cell's interval.
    pub fn span(&self) -> DyadicInterval<X> {
        self.span
    }

    /// The cell's total weight.
    pub fn weight(&self) -> f32 {
        self.weight
    }

    /// The weight at or below `x`.
    #[inline]
    pub fn below(&self, x: X) -> f32 {
        let u = self.compute_support_coordinate(x);
        let share = match self.shape {
            _ if u >= 1.0 => 1.0,
            Shape::Cubic([c0, c1, c2, c3]) => {
                let u = u.max(0.0);
                (u * (c0 + u * (0.5 * c1 + u * (c2 * (1.0 / 3.0) + u * 0.25 * c3)))).clamp(0.0, 1.0)
            }
            Shape::Segments([lower, upper]) => lower.below(u) + upper.below(u),
        };
        self.weight * share
    }

    /// Quadrature nodes for the samples in (`from`, `to`]: exact for sums of a cubic.
    pub fn compute_nodes_between(&self, from: X, to: X) -> [Node<X>; 4] {
        let [from, to] = [from, to].map(|x| self.compute_support_coordinate(x));
        let node = |u: f32, share: f32| Node {
            x: self
                .span
                .to_position(self.support_start + u * self.support_width),
            weight: self.weight * share.max(0.0),
        };
        match self.shape {
            Shape::Cubic(coefficients) => {
                let (from, to) = (from.clamp(0.0, 1.0), to.clamp(0.0, 1.0));
                GAUSS_4.map(|(abscissa, weight)| {
                    let u = from + abscissa * (to - from);
                    node(u, weight * (to - from) * evaluate_cubic(coefficients, u))
                })
            }
            Shape::Segments(segments) => from_fn(|i| {
                let segment = segments[i / 2];
                let [start, end] = [from, to].map(|u| u.max(segment.from).min(segment.to));
                node(
                    start + GAUSS_2[i % 2] * (end - start),
                    0.5 * (segment.below(to) - segment.below(from)),
                )
            }),
        }
    }
}

#[inline(always)]
fn evaluate_cubic([c0, c1, c2, c3]: [f32; 4], u: f32) -> f32 {
    c0 + u * (c1 + u * (c2 + u * c3))
}

/// The coefficients of degrees 1 to 3 of the Legendre series of a density on [0, 1] with these moments.
#[inline(always)]
pub(crate) fn compute_legendre_coefficients([mean, variance, third]: [f32; 3]) -> [f32; 3] {
    // The moments of v = 2u − 1.
    let v = 2.0 * mean - 1.0;
    let square = 4.0 * variance + v * v;
    let cube = 8.0 * third + v * (12.0 * variance + v * v);
    [3.0 * v, 7.5 * square - 2.5, 17.5 * cube - 10.5 * v]
}

/// The cubic density on [0, 1] with these moments, unless it goes below zero.
fn fit_cubic(moments: [f32; 3]) -> Option<[f32; 4]> {
    let [a1, a2, a3] = compute_legendre_coefficients(moments);
    let coefficients = [
        1.0 - a1 + a2 - a3,
        2.0 * a1 - 6.0 * a2 + 12.0 * a3,
        6.0 * a2 - 30.0 * a3,
        20.0 * a3,
    ];
    (0..=8u8)
        .all(|i| evaluate_cubic(coefficients, f32::from(i) / 8.0) >= 0.0)
        .then_some(coefficients)
}

/// Widens the two points that have these moments, until they meet each other or the ends of [0, 1].
fn fit_segments([mean, variance, third]: [f32; 3]) -> [UniformSegment; 2] {
    let mut centres = TwoPointDistribution::from_moments(variance, third);
    let (mut lower_radius, mut upper_radius, mut rate) = (0.0, 0.0, 0.6);
    for _ in 0..if centres.above > 0.0 {
        WIDENING_STEP_COUNT
    } else {
        0
    } {
        let TwoPointDistribution {
            below,
            above,
            lower_fraction,
        } = centres;
        let (distance, lower_space) = (below + above, mean - below);
        let upper_limit =
            (1.0 - mean - above).select_min(distance - lower_space.select_min(0.5 * distance));
        let lower =
            lower_radius + rate * (lower_space.select_min(distance - upper_limit) - lower_radius);
        let upper = upper_radius + rate * (upper_limit - upper_radius);
        // The centres have the moments that remain after those within the segments.
        let (lower_term, upper_term) = (
            lower_fraction * lower * lower,
            (1.0 - lower_fraction) * upper * upper,
        );
        let next = TwoPointDistribution::from_moments(
            variance - (lower_term + upper_term) * (1.0 / 3.0),
            third + below * lower_term - above * upper_term,
        );
        if mean - next.below >= 0.5 * lower && mean + next.above <= 1.0 - 0.5 * upper {
            (centres, lower_radius, upper_radius) = (next, lower, upper);
        } else {
            rate *= 0.5;
        }
    }
    let build_segment = |centre: f32, radius: f32, share| {
        let centre = centre.clamp(0.0, 1.0);
        let radius = radius
            .select_max(0.0)
            .select_min(centre)
            .select_min(1.0 - centre);
        UniformSegment {
            from: centre - radius,
            to: centre + radius,
            share,
        }
    };
    [
        build_segment(mean - centres.below, lower_radius, centres.lower_fraction),
        build_segment(
            mean + centres.above,
            upper_radius,
            1.0 - centres.lower_fraction,
        ),
    ]
}
