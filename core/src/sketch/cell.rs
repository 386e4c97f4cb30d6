//! One cell of a sketch.

use super::{CellDensity, DyadicInterval, Moments, Sums};
use crate::Real;
use crate::quadrature::TwoPointDistribution;

/// An interval of the axis with the sums of its samples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell<X, T = Moments> {
    /// The interval that contains the samples.
    pub span: DyadicInterval<X>,
    /// The sums over the samples.
    pub sums: T,
}

/// A quadrature node: a weighted position that replaces samples in a sum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Node<X> {
    /// The position.
    pub x: X,
    /// The weight, which may be 0.
    pub weight: f32,
}

impl<X: Real, T: Sums> Cell<X, T> {
    /// A cell with no samples.
    pub fn empty(span: DyadicInterval<X>) -> Self {
        Self {
            span,
            sums: T::EMPTY,
        }
    }

    /// The total weight of the samples.
    #[inline(always)]
    pub fn weight(&self) -> f32 {
        self.sums.get_moments().weight()
    }

    /// The mean of the samples.
    pub fn mean(&self) -> X {
        self.span
            .to_position(self.sums.get_moments().compute_central_moments()[0])
    }

    /// Adds a cell that this one contains.
    #[inline]
    pub fn merge_nested(&mut self, inner: &Self) {
        self.sums
            .merge_nested(&inner.sums, inner.span.compute_map_to(self.span));
    }

    /// The same samples in `span`, which contains the cell.
    #[inline]
    pub(super) fn widen_to(&self, span: DyadicInterval<X>) -> Self {
        let mut wider = Self::empty(span);
        wider.merge_nested(self);
        wider
    }

    /// The cell's halves, or `None` if its density is not smooth or it is too narrow.
    #[inline]
    pub(super) fn split(&self) -> Option<[Self; 2]> {
        let lower = DyadicInterval {
            level: self.span.level - 1,
            ..self.span
        };
        let upper = DyadicInterval {
            start: lower.end(),
            ..lower
        };
        // A half that is as narrow as the spacing of floats is not an interval.
        let is_divisible =
            !lower.is_point() && lower.start < upper.start && upper.start < self.span.end();
        let [lower_sums, upper_sums] = self.sums.split().filter(|_| is_divisible)?;
        Some([
            Self {
                span: lower,
                sums: lower_sums,
            },
            Self {
                span: upper,
                sums: upper_sums,
            },
        ])
    }

    /// The cell as two weighted points with the same four moments: its Gauss rule.
    ///
    /// A sum of a cubic over the nodes equals its sum over the samples, and one or two distinct
    /// values are recovered exactly. For a function that is not smooth within the cell, use
    /// [`fit_density`](Self::fit_density).
    pub fn compute_nodes(&self) -> [Node<X>; 2] {
        let weight = self.weight();
        if self.span.is_point() {
            return [weight, 0.0].map(|weight| Node {
                x: self.span.start(),
                weight,
            });
        }
        let [mean, variance, third] = self.sums.get_moments().compute_central_moments();
        let TwoPointDistribution {
            below,
            above,
            lower_fraction,
        } = TwoPointDistribution::from_moments(variance, third);
        [
            (mean - below, lower_fraction),
            (mean + above, 1.0 - lower_fraction),
        ]
        .map(|(u, share)| Node {
            x: self.span.to_position(u.clamp(0.0, 1.0)),
            weight: weight * share,
        })
    }

    /// The cell as a density, for sums over a part of it.
    pub fn fit_density(&self) -> CellDensity<X> {
        self.fit_density_within(X::NEG_INFINITY, X::INFINITY)
    }

    /// Like [`fit_density`](Self::fit_density), given that no sample is below `min` or above `max`.
    pub fn fit_density_within(&self, min: X, max: X) -> CellDensity<X> {
        CellDensity::new(self.span, self.sums.get_moments(), [min, max])
    }
}
