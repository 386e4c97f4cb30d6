//! The Gram matrix Gⱼₖ = ∫BⱼBₖ, which turns moments into coefficients.

use super::band::{self, Row};
use super::{Basis, Spline};
use crate::Real;
use crate::quadrature::GAUSS_5;

/// The Gram matrix of a basis, factored: 16 bytes a function, and O(M) to build or to solve with.
///
/// Choose this for knots known only at run time, and [`GramInverse`] for fixed ones.
#[derive(Clone, Debug)]
pub struct Gram<'a, X, const M: usize> {
    basis: &'a Basis<X, M>,
    factor: [Row; M],
}

impl<'a, X: Real, const M: usize> Gram<'a, X, M> {
    /// Integrates and factors the matrix. The quadrature is exact.
    pub const fn new(basis: &'a Basis<X, M>) -> Self {
        let mut factor = [[0.0; 4]; M];
        let mut node = 0;
        while node < basis.widths().len() * GAUSS_5.len() {
            let (interval, (u, weight)) = (node / GAUSS_5.len(), GAUSS_5[node % GAUSS_5.len()]);
            let weight = weight * basis.widths()[interval];
            band::add_outer_product(
                &mut factor,
                interval,
                basis.evaluate_functions(interval, u),
                weight,
            );
            node += 1;
        }
        Self { basis, factor }
    }

    /// The spline f with ∫fBⱼ = `moments[j]`.
    ///
    /// Given the sample means of the B-splines, this is the method-of-moments density. It
    /// integrates to one but can dip below zero; [`super::SplineDensity`] clips it.
    pub const fn solve(&self, moments: &[f32; M]) -> Spline<'a, X, M> {
        Spline::new(self.basis, self.solve_coefficients(*moments))
    }

    /// The spline nearest to `f` in integrated squared error.
    pub fn project(&self, f: impl Fn(X) -> f32) -> Spline<'a, X, M> {
        let mut moments = [0.0; M];
        for (interval, u, weight) in self.basis.nodes() {
            let mass = weight * f(self.basis.to_position(interval, u));
            add_scaled(
                &mut moments[interval..],
                self.basis.evaluate_functions(interval, u),
                mass,
            );
        }
        self.solve(&moments)
    }

    const fn solve_coefficients(&self, mut moments: [f32; M]) -> [f32; M] {
        band::solve(
            self.factor.split_at(self.basis.get_function_count()).0,
            &mut moments,
        );
        moments
    }
}

/// The reason that the samples or points of a fit are invalid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FitError {
    /// An x is NaN or outside the bounds of the basis.
    OutOfBounds,
    /// The x are not in ascending order.
    NotAscending,
    /// The x are too few or too concentrated to determine every coefficient.
    Underdetermined,
}

impl core::fmt::Display for FitError {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str(match self {
            Self::OutOfBounds => "x must be within the bounds of the basis",
            Self::NotAscending => "x must be in ascending order",
            Self::Underdetermined => "x does not determine every coefficient of the basis",
        })
    }
}

impl core::error::Error for FitError {}

impl<'a, X: Real, const M: usize> Spline<'a, X, M> {
    /// The least-squares fit to `points` (x, y): the projection of a function known only there.
    pub fn fit_least_squares(
        basis: &'a Basis<X, M>,
        points: impl IntoIterator<Item = (X, f32)>,
    ) -> Result<Self, FitError> {
        let (mut factor, mut moments, mut previous_interval) = ([[0.0; 4]; M], [0.0; M], 0);
        for (x, y) in points {
            let (first, values) = basis.evaluate_at(x).ok_or(FitError::OutOfBounds)?;
            if first < previous_interval {
                return Err(FitError::NotAscending);
            }
            band::add_outer_product(&mut factor, first, values, 1.0);
            add_scaled(&mut moments[first..], values, y);
            previous_interval = first;
        }
        let determined = factor[..basis.get_function_count()]
            .iter()
            .all(|row| row[0] > 1e-10);
        determined
            .then(|| Gram { basis, factor }.solve(&moments))
            .ok_or(FitError::Underdetermined)
    }
}

/// Adds `weight · values` to the first four `sums`.
#[inline(always)]
pub(crate) fn add_scaled(sums: &mut [f32], values: [f32; 4], weight: f32) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += weight * value;
    }
}

/// The inverse of the Gram matrix, computed at compile time: 4M² bytes of flash.
#[derive(Clone, Debug)]
pub struct GramInverse<const M: usize> {
    rows: [[f32; M]; M],
}

impl<const M: usize> GramInverse<M> {
    /// Inverts the Gram matrix of `basis`.
    pub const fn new<X: Real>(basis: &Basis<X, M>) -> Self {
        let gram = Gram::new(basis);
        let mut rows = [[0.0; M]; M];
        let mut i = 0;
        while i < basis.get_function_count() {
            rows[i][i] = 1.0;
            rows[i] = gram.solve_coefficients(rows[i]);
            i += 1;
        }
        Self { rows }
    }

    /// As [`Gram::solve`], in M² multiplications and no division. `basis` is the one inverted.
    pub fn solve<'a, X: Real>(
        &self,
        basis: &'a Basis<X, M>,
        moments: &[f32; M],
    ) -> Spline<'a, X, M> {
        let product = |i: usize| self.rows[i].iter().zip(moments).map(|(g, m)| g * m).sum();
        Spline::new(basis, core::array::from_fn(product))
    }
}
