//! A weighted sum of B-splines.

use super::Basis;
use super::cubic::{self, Cubic};
use crate::Real;

/// The curve Σ aⱼBⱼ. It borrows its basis and holds `M` coefficients.
#[derive(Clone, Debug)]
pub struct Spline<'a, X, const M: usize> {
    pub(super) basis: &'a Basis<X, M>,
    coefficients: [f32; M],
}

impl<'a, X: Real, const M: usize> Spline<'a, X, M> {
    /// The curve with these coefficients. Those past the last basis function are ignored.
    pub const fn new(basis: &'a Basis<X, M>, coefficients: [f32; M]) -> Self {
        Self {
            basis,
            coefficients,
        }
    }

    /// One coefficient for each basis function.
    pub fn coefficients(&self) -> &[f32] {
        &self.coefficients[..self.basis.get_function_count()]
    }

    /// The value at `x`, which is zero outside the bounds.
    pub fn evaluate(&self, x: X) -> f32 {
        let location = self.basis.locate_interval(x);
        location.map_or(0.0, |(interval, u)| {
            cubic::evaluate(&self.piece(interval), u)
        })
    }

    /// The curve on one interval.
    pub(super) fn piece(&self, interval: usize) -> Cubic {
        combine_pieces(
            &self.basis.pieces()[interval],
            &self.coefficients[interval..],
        )
    }
}

/// The sum of an interval's four `pieces`, weighted by the first four `coefficients`.
#[inline(always)]
pub(crate) fn combine_pieces(pieces: &[Cubic; 4], coefficients: &[f32]) -> Cubic {
    let mut sum = [0.0; 4];
    for (piece, coefficient) in pieces.iter().zip(&coefficients[..4]) {
        for (total, term) in sum.iter_mut().zip(piece) {
            *total += coefficient * term;
        }
    }
    sum
}
