//! Local polynomial fits by weighted least squares, with their confidence bands.
//!
//! There are three passes over the rows: means, coefficients and residuals. Centring and
//! orthogonal polynomials keep `f32` accurate.

use super::Cluster;
use super::dependence::FitInflation;
use crate::Real;
use crate::math::{Z95, compute_student_quantile};
use core::hint::select_unpredictable;

/// A fit whose variance exceeds this many times a single row's is an unstable extrapolation, and
/// the next lower degree is used instead.
const MAX_VARIANCE_RATIO: f32 = 9.0;

/// Dependence does not reduce the degrees of freedom of the residual variance below this.
const MIN_DEPENDENT_DEGREES: f32 = 3.0;

/// The degree of the polynomial fitted around each point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Degree {
    /// The weighted mean: the Nadaraya–Watson estimator.
    Constant,
    /// A weighted least-squares line, whose bias does not grow at the edges of the data.
    #[default]
    Linear,
}

/// The curve at one point.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Fit<X> {
    /// The estimate of the mean of y there.
    pub value: X,
    /// A 95% interval for the true mean, unless there are too few rows to estimate the variance.
    ///
    /// It is the interval of a local quadratic with the same weights, which removes the fit's
    /// leading bias and includes the variance of that correction (Calonico, Cattaneo and Farrell,
    /// 2018), widened to contain the fit. Its variance comes from the local residuals only.
    pub band: Option<(X, X)>,
}

/// A pass over the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FitPass {
    Centre,
    Fit,
    Residuals,
}

/// All passes, in order.
pub(super) const FIT_PASSES: [FitPass; 3] = [FitPass::Centre, FitPass::Fit, FitPass::Residuals];

/// Three quantities for each of `L` points.
type LaneTriple<T, const L: usize> = [[T; L]; 3];

/// The fits around `L` points, in structure-of-arrays layout for SIMD.
///
/// Distances z are in bandwidths from the point; d is z minus its mean, and v is y minus its mean.
pub(super) struct LocalFits<X, const L: usize = 1> {
    /// Σw, Σwz and Σwy
    totals: LaneTriple<X, L>,
    mean_z: [f32; L],
    mean_y: [X; L],
    /// Σwd², Σwd³ and Σwd⁴
    powers: LaneTriple<f32, L>,
    /// Σwv, Σwvd and Σwvd²
    products: LaneTriple<f32, L>,
    /// The quadratic d² − `linear_term`·d − `constant_term` is orthogonal to 1 and d.
    linear_term: [f32; L],
    constant_term: [f32; L],
    /// For 1, d and that quadratic: the coefficient in the fit; the inverse of the squared norm, or 0
    /// where the rows cannot determine it; and the value at the point times that inverse.
    coefficients: LaneTriple<f32, L>,
    inverse_norms: LaneTriple<f32, L>,
    point_weights: LaneTriple<f32, L>,
    /// For each degree, with a row's weight l in the fit, residual e and leverage h: Σl², Σl⁴,
    /// Σl²(1 − h) and Σl²e² / (1 − h).
    squares: LaneTriple<f32, L>,
    fourths: LaneTriple<f32, L>,
    free: LaneTriple<f32, L>,
    variance: LaneTriple<f32, L>,
}

impl<X: Real> LocalFits<X> {
    /// Runs `passes` over the `rows`, each with its distance and its kernel weight.
    pub fn from_rows<'a>(
        passes: &[FitPass],
        rows: impl Iterator<Item = (&'a Cluster<X>, f32, f32)> + Clone,
        row_weight: f32,
    ) -> Self {
        let mut local = Self::new();
        for &pass in passes {
            for (cluster, z, kernel) in rows.clone() {
                local.add_cluster(pass, *cluster, &[z], &[kernel], row_weight);
            }
            local.finish_pass(pass);
        }
        local
    }
}

impl<X: Real, const L: usize> LocalFits<X, L> {
    pub fn new() -> Self {
        let zeros = [[0.0; L]; 3];
        Self {
            totals: [[X::ZERO; L]; 3],
            mean_z: [0.0; L],
            mean_y: [X::ZERO; L],
            powers: zeros,
            products: zeros,
            linear_term: [0.0; L],
            constant_term: [0.0; L],
            coefficients: zeros,
            inverse_norms: zeros,
            point_weights: zeros,
            squares: zeros,
            fourths: zeros,
            free: zeros,
            variance: zeros,
        }
    }

    /// Adds a cluster to every point's fit, given its distances `z` and its `kernel` weights.
    #[inline(always)]
    pub fn add_cluster(
        &mut self,
        pass: FitPass,
        rows: Cluster<X>,
        z: &[f32; L],
        kernel: &[f32; L],
        row_weight: f32,
    ) {
        // Rows outside the kernel radius may be infinite, and zero times infinity is NaN.
        let mask_value =
            |point: usize, value: f32| select_unpredictable(kernel[point] > 0.0, value, 0.0);
        let [mut d, mut v] = [[0.0; L]; 2];
        for point in 0..L {
            d[point] = mask_value(point, z[point] - self.mean_z[point]);
            v[point] = mask_value(point, (rows.y - self.mean_y[point]).to_f32());
        }
        match pass {
            FitPass::Centre => {
                let [weights, z_sums, y_sums] = &mut self.totals;
                for point in 0..L {
                    let w = X::from(kernel[point] * rows.weight);
                    weights[point] = weights[point] + w;
                    z_sums[point] = z_sums[point] + w * X::from(d[point]);
                    y_sums[point] =
                        y_sums[point] + select_unpredictable(w > X::ZERO, w * rows.y, X::ZERO);
                }
            }
            FitPass::Fit => {
                let mut terms = kernel.map(|kernel| kernel * rows.weight);
                for (powers, products) in self.powers.iter_mut().zip(&mut self.products) {
                    for point in 0..L {
                        powers[point] += terms[point] * d[point] * d[point];
                        products[point] += terms[point] * v[point];
                        terms[point] *= d[point];
                    }
                }
            }
            FitPass::Residuals => {
                let mut bases = [[1.0; L], d, d];
                for point in 0..L {
                    bases[2][point] = self.basis(point, d[point])[2];
                }
                let (count, [mut share, mut leverage]) = (rows.weight / row_weight, [[0.0; L]; 2]);
                for (i, basis) in bases.iter().enumerate() {
                    for point in 0..L {
                        let row_term = kernel[point] * row_weight * basis[point];
                        share[point] += row_term * self.point_weights[i][point];
                        leverage[point] += row_term * basis[point] * self.inverse_norms[i][point];
                        v[point] -= basis[point] * self.coefficients[i][point];
                        let square = count * share[point] * share[point];
                        let free = (1.0 - leverage[point]).select_max(0.01);
                        self.squares[i][point] += square;
                        self.fourths[i][point] += square * share[point] * share[point];
                        self.free[i][point] += square * free;
                        self.variance[i][point] +=
                            square * mask_value(point, v[point] * v[point] + rows.variance) / free;
                    }
                }
            }
        }
    }

    #[inline]
    pub fn finish_pass(&mut self, pass: FitPass) {
        for point in 0..L {
            match pass {
                FitPass::Centre => {
                    let [weight, z_sum, y_sum] = get_lane(&self.totals, point);
                    (self.mean_z[point], self.mean_y[point]) =
                        ((z_sum / weight).to_f32(), y_sum / weight);
                }
                FitPass::Fit => self.solve_coefficients(point),
                FitPass::Residuals => {}
            }
        }
    }

    fn solve_coefficients(&mut self, point: usize) {
        let ([s2, s3, s4], [t0, t1, t2]) = (
            get_lane(&self.powers, point),
            get_lane(&self.products, point),
        );
        let (weight, mean_z) = (self.weight(point), self.mean_z[point]);
        let (mut linear_term, mut constant_term, mut inverse_norms) =
            (0.0, 0.0, [1.0 / weight, 0.0, 0.0]);
        // Below these thresholds a norm is rounding error.
        if s2 > weight * (1e-8 * mean_z * mean_z + 1e-30) {
            (linear_term, constant_term, inverse_norms[1]) = (s3 / s2, s2 / weight, 1.0 / s2);
            let norm = s4 - linear_term * s3 - constant_term * s2;
            if norm > 1e-4 * s4 && norm.is_normal() {
                inverse_norms[2] = 1.0 / norm;
            }
        }
        (self.linear_term[point], self.constant_term[point]) = (linear_term, constant_term);
        let products = [t0, t1, t2 - linear_term * t1 - constant_term * t0];
        for (i, basis) in self.basis(point, -mean_z).into_iter().enumerate() {
            self.inverse_norms[i][point] = inverse_norms[i];
            self.coefficients[i][point] = products[i] * inverse_norms[i];
            self.point_weights[i][point] = basis * inverse_norms[i];
        }
    }

    #[inline(always)]
    fn basis(&self, point: usize, d: f32) -> [f32; 3] {
        [
            1.0,
            d,
            d * (d - self.linear_term[point]) - self.constant_term[point],
        ]
    }

    /// Σ `factors`ᵢ times the basis at the point itself, up to this degree.
    fn combine_basis(&self, point: usize, factors: &LaneTriple<f32, L>, degree: usize) -> f32 {
        let basis = self.basis(point, -self.mean_z[point]);
        (0..=degree).map(|i| factors[i][point] * basis[i]).sum()
    }

    /// Σw, after the first pass.
    pub fn weight(&self, point: usize) -> f32 {
        self.totals[0][point].to_f32()
    }

    /// The polynomial of this degree at the point. Above degree 0 it needs the second pass.
    pub fn value(&self, point: usize, degree: usize) -> X {
        self.mean_y[point] + X::from(self.combine_basis(point, &self.coefficients, degree))
    }

    /// The slope of the local line, per bandwidth, after the second pass.
    pub fn get_slope(&self, point: usize) -> f32 {
        self.coefficients[1][point]
    }

    /// Whether the line is certain to be stable, after the second pass, if no row has over `max_weight`.
    pub fn has_stable_line(&self, point: usize, max_weight: f32) -> bool {
        max_weight * self.compute_leverage(point, 1) <= MAX_VARIANCE_RATIO
    }

    /// The leverage per unit of weight of a row exactly at the point.
    pub fn compute_leverage(&self, point: usize, degree: usize) -> f32 {
        if degree == 0 {
            1.0 / self.weight(point)
        } else {
            self.combine_basis(point, &self.point_weights, degree)
        }
    }

    /// The fit and its band. The band needs the third pass, and so does a line that may be unstable.
    pub fn fit(&self, point: usize, degree: Degree, inflation: FitInflation) -> Option<Fit<X>> {
        let is_stable =
            |&degree: &usize| degree == 0 || self.squares[degree][point] <= MAX_VARIANCE_RATIO;
        let value = self.value(point, (0..=degree as usize).rfind(is_stable)?);
        let band = (0..=2)
            .rev()
            .filter(is_stable)
            .find_map(|degree| self.compute_interval(point, degree, inflation));
        let band = band.map(|(low, high)| (low.select_min(value), high.select_max(value)));
        value.is_finite().then_some(Fit { value, band })
    }

    fn compute_interval(
        &self,
        point: usize,
        degree: usize,
        inflation: FitInflation,
    ) -> Option<(X, X)> {
        // Satterthwaite's degrees of freedom, which are n − 1 for the mean of n rows.
        let degrees_of_freedom =
            self.squares[degree][point] / self.fourths[degree][point] * self.free[degree][point];
        let inflation = inflation.constant + inflation.per_row / self.squares[degree][point];
        let effective_degrees =
            (degrees_of_freedom / inflation).max(degrees_of_freedom.min(MIN_DEPENDENT_DEGREES));
        let margin = X::from(
            compute_student_quantile(Z95, effective_degrees)
                * libm::sqrtf(inflation * self.variance[degree][point]),
        );
        let centre = self.value(point, degree);
        (degrees_of_freedom >= 0.9 && (centre + margin).is_finite())
            .then(|| (centre - margin, centre + margin))
    }
}

fn get_lane<T: Copy, const L: usize>(triple: &LaneTriple<T, L>, point: usize) -> [T; 3] {
    core::array::from_fn(|i| triple[i][point])
}
