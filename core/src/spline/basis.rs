//! The cubic B-splines on a set of knots.

use super::cubic::{self, Cubic};
use crate::Real;
use crate::math::interpolate_position;
use crate::quadrature::{GAUSS_5, PANEL_COUNT, compute_composite_node};
use core::fmt;

/// The reason that a knot sequence is invalid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KnotError {
    /// There must be at least the two bounds.
    TooFew,
    /// A basis of capacity `M` takes at most `M - 2` knots, bounds included.
    TooMany,
    /// Each knot must exceed the one before, by a distance that an `f32` can hold.
    NotIncreasing,
}

impl fmt::Display for KnotError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooFew => "knots must include a lower and an upper bound",
            Self::TooMany => "the knot count exceeds the basis capacity",
            Self::NotIncreasing => "knots must be finite and increasing",
        })
    }
}

impl core::error::Error for KnotError {}

/// Up to `M` cubic B-splines, clamped at the bounds as by R's `bs(intercept = TRUE)`.
///
/// k knots, counting both bounds, give k + 2 functions that sum to one everywhere between the
/// bounds. Their shape depends only on the distances between knots, so a large offset costs no
/// precision. Each is stored as one polynomial per interval: 72 bytes a function with `f32` knots.
#[derive(Clone, Debug)]
pub struct Basis<X, const M: usize> {
    knots: [X; M],
    widths: [f32; M],
    /// For each interval, the four functions that are not zero on it.
    pieces: [[Cubic; 4]; M],
    interval_count: usize,
}

impl<const M: usize> Basis<f32, M> {
    /// The basis on `knots`, bounds included, for a `static` or `const`.
    ///
    /// # Panics
    /// On knots that [`Basis::new`] rejects. In a `static` that is a compile error.
    pub const fn fixed(knots: &[f32]) -> Self {
        assert!(
            knots.len() >= 2 && knots.len() + 2 <= M,
            "k knots need M ≥ k + 2"
        );
        let (mut stored_knots, mut widths) = ([knots[0]; M], [0.0; M]);
        let mut i = 1;
        while i < knots.len() {
            stored_knots[i] = knots[i];
            widths[i - 1] = knots[i] - knots[i - 1];
            assert!(
                is_valid_width(widths[i - 1]),
                "knots must be finite and increasing"
            );
            i += 1;
        }
        Self::from_widths(stored_knots, widths, knots.len() - 1)
    }
}

impl<X: Real, const M: usize> Basis<X, M> {
    /// The basis on `knots`: the lower bound, the inner knots and the upper bound.
    pub fn new(knots: &[X]) -> Result<Self, KnotError> {
        if knots.len() < 2 {
            return Err(KnotError::TooFew);
        } else if knots.len() + 2 > M {
            return Err(KnotError::TooMany);
        }
        let (mut stored_knots, mut widths) = ([X::ZERO; M], [0.0; M]);
        stored_knots[..knots.len()].copy_from_slice(knots);
        for (width, pair) in widths.iter_mut().zip(knots.windows(2)) {
            *width = (pair[1] - pair[0]).to_f32();
            if !is_valid_width(*width) {
                return Err(KnotError::NotIncreasing);
            }
        }
        Ok(Self::from_widths(stored_knots, widths, knots.len() - 1))
    }

    const fn from_widths(knots: [X; M], widths: [f32; M], interval_count: usize) -> Self {
        let mut pieces = [[[0.0; 4]; 4]; M];
        let mut interval = 0;
        while interval < interval_count {
            pieces[interval] = compute_pieces(&widths, interval);
            interval += 1;
        }
        Self {
            knots,
            widths,
            pieces,
            interval_count,
        }
    }

    /// The number of basis functions.
    pub const fn get_function_count(&self) -> usize {
        self.interval_count + 3
    }

    /// The knots, bounds included.
    pub fn knots(&self) -> &[X] {
        &self.knots[..=self.interval_count]
    }

    /// The lower and upper bound.
    pub fn bounds(&self) -> (X, X) {
        (self.knots[0], self.knots[self.interval_count])
    }

    /// The index of the first function that is not zero at `x`, and the values of it and the next
    /// three. `None` outside the bounds. Costs a binary search and twelve multiplications.
    #[inline]
    pub fn evaluate_at(&self, x: X) -> Option<(usize, [f32; 4])> {
        let (interval, u) = self.locate_interval(x)?;
        Some((interval, self.evaluate_functions(interval, u)))
    }

    /// Fills `points` with up to 64 equal steps across each interval, and returns the filled prefix.
    pub fn fill_grid<'p>(&self, points: &'p mut [X]) -> &'p [X] {
        let steps = (points.len().saturating_sub(1) / self.interval_count).clamp(1, 64);
        let count = points.len().min(steps * self.interval_count + 1);
        for (i, point) in points[..count].iter_mut().enumerate() {
            let interval = (i / steps).min(self.interval_count - 1);
            *point = self.to_position(interval, (i - interval * steps) as f32 / steps as f32);
        }
        &points[..count]
    }

    /// The integral of `f` between the bounds, by 40 Gauss points in each interval.
    pub fn integrate(&self, f: impl Fn(X) -> f32) -> f32 {
        self.nodes()
            .map(|(interval, u, weight)| weight * f(self.to_position(interval, u)))
            .sum()
    }

    /// ∫(`estimate` − `truth`)² between the bounds.
    pub fn integrate_squared_error(
        &self,
        estimate: impl Fn(X) -> f32,
        truth: impl Fn(X) -> f32,
    ) -> f32 {
        self.integrate(|x| {
            let error = estimate(x) - truth(x);
            error * error
        })
    }

    /// The interval index, local coordinate and weight of each node of the composite Gauss rule.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = (usize, f32, f32)> {
        let map_interval_nodes = |(interval, &width): (usize, &f32)| {
            let nodes = (0..GAUSS_5.len() * PANEL_COUNT)
                .map(|node| compute_composite_node(node / PANEL_COUNT, node % PANEL_COUNT));
            nodes.map(move |(u, weight)| (interval, u, weight * width))
        };
        self.widths()
            .iter()
            .enumerate()
            .flat_map(map_interval_nodes)
    }

    pub(crate) const fn widths(&self) -> &[f32] {
        self.widths.split_at(self.interval_count).0
    }

    pub(crate) const fn pieces(&self) -> &[[Cubic; 4]] {
        self.pieces.split_at(self.interval_count).0
    }

    /// The index of the interval that contains `x`, and the local coordinate of `x` from 0 to 1.
    #[inline]
    pub(crate) fn locate_interval(&self, x: X) -> Option<(usize, f32)> {
        let (lower, upper) = self.bounds();
        (x >= lower && x <= upper).then(|| {
            let interval = self.knots[1..self.interval_count].partition_point(|&knot| knot <= x);
            (
                interval,
                (x - self.knots[interval]).to_f32() / self.widths[interval],
            )
        })
    }

    /// The inverse of [`Self::locate_interval`].
    pub(crate) fn to_position(&self, interval: usize, u: f32) -> X {
        interpolate_position(self.knots[interval], self.knots[interval + 1], u)
    }

    #[inline(always)]
    pub(crate) const fn evaluate_functions(&self, interval: usize, u: f32) -> [f32; 4] {
        let [a, b, c, d] = &self.pieces[interval];
        [
            cubic::evaluate(a, u),
            cubic::evaluate(b, u),
            cubic::evaluate(c, u),
            cubic::evaluate(d, u),
        ]
    }
}

const fn is_valid_width(width: f32) -> bool {
    width >= f32::MIN_POSITIVE && width <= f32::MAX
}

/// The Cox–de Boor recurrence, on polynomials in the local coordinate of `interval`.
const fn compute_pieces(widths: &[f32], interval: usize) -> [Cubic; 4] {
    // Distances from the start of the interval to the knots on either side. Widths past the end
    // are zero, which repeats the bounds.
    let (mut left_distances, mut right_distances) = ([0.0; 3], [widths[interval]; 3]);
    let mut k = 1;
    while k < 3 {
        left_distances[k] = left_distances[k - 1]
            + if interval >= k {
                widths[interval - k]
            } else {
                0.0
            };
        right_distances[k] = right_distances[k - 1] + widths[interval + k];
        k += 1;
    }
    let mut pieces = [[0.0; 4]; 4];
    pieces[0][0] = 1.0;
    let mut degree = 1;
    while degree < 4 {
        let mut raised = [[0.0; 4]; 4];
        let mut i = 0;
        while i < degree {
            let (before, after) = (left_distances[degree - 1 - i], right_distances[i]);
            let span = before + after;
            let slope = widths[interval] / span;
            let mut power = 0;
            while power < degree {
                let term = pieces[i][power];
                raised[i][power] += term * (after / span);
                raised[i][power + 1] -= term * slope;
                raised[i + 1][power] += term * (before / span);
                raised[i + 1][power + 1] += term * slope;
                power += 1;
            }
            i += 1;
        }
        pieces = raised;
        degree += 1;
    }
    pieces
}
