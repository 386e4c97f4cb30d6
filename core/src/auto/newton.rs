//! One Newton step of the penalised log-spline.
//!
//! On each interval, s is a cubic c₀ + c₁u + c₂u² + c₃u³ in the local coordinate u. Value, slope and
//! curvature are continuous at a knot, so c₃ is the only free parameter per interval. The objective is
//!
//! Σ s(Xᵢ) − ∫exp(s) − ½ Σ λⱼc₃ⱼ².
//!
//! The Hessian is banded, so a step is one backward and one forward pass (a Riccati recursion).
//! Unlike a Cholesky factorisation in the B-spline basis, it is stable in `f32` for any λ.

use crate::math::exp;
use crate::spline::add_scaled;
use crate::spline::cubic::{self, Cubic};
use core::array::from_fn;

pub(super) type Matrix = [[f32; 4]; 4];

/// The data and fit state of one interval.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Interval {
    /// The samples' Σ1, Σu, Σu² and Σu³.
    pub observed: [f32; 4],
    /// The next interval's width divided by this one's; unused for the last interval.
    pub width_ratio: f32,
    /// λ.
    pub penalty_weight: f32,
    /// s, as the logarithm of samples per unit of u.
    pub log_count: Cubic,
    pub covariance: Matrix,
    /// ∫uᵏexp(s), for k from 0 to 6.
    pub expected: [f32; 8],
    /// The step in c₃ is `gain` · (the steps in c₀, c₁ and c₂, 1).
    gain: [f32; 4],
    /// The Fisher information about c₃ from this and all following intervals.
    information: f32,
    /// The Newton step of s.
    pub step: Cubic,
    /// The degrees of freedom that c₃ uses, from 0 to 1.
    pub degrees_of_freedom: f32,
}

/// Gauss–Lobatto nodes and weights on [0, 1]. Eight fill one SIMD vector, and the end nodes detect
/// mass concentrated at a knot.
const LOBATTO: [(f32, f32); 8] = [
    (0.0, 0.017_857_144),
    (0.064_129_93, 0.105_352_11),
    (0.204_149_9, 0.170_561_34),
    (0.395_350_4, 0.206_229_4),
    (0.604_649_6, 0.206_229_4),
    (0.795_850_1, 0.170_561_34),
    (0.935_870_05, 0.105_352_11),
    (1.0, 0.017_857_144),
];

/// Each node's weight times the powers of its coordinate.
const POWERS: [[f32; 8]; 8] = {
    let mut powers = [[0.0; 8]; 8];
    let mut i = 0;
    while i < 8 * LOBATTO.len() {
        let (node, k) = (i / 8, i % 8);
        powers[node][k] = if k == 0 {
            LOBATTO[node].1
        } else {
            powers[node][k - 1] * LOBATTO[node].0
        };
        i += 1;
    }
    powers
};

impl Interval {
    /// Adds `change` to s, and recomputes the integrals.
    #[inline(always)]
    pub fn apply_change(&mut self, change: Cubic) {
        add_scaled(&mut self.log_count, change, 1.0);
        let values: [f32; 8] = from_fn(|i| exp(cubic::evaluate(&self.log_count, LOBATTO[i].0)));
        let mut sums = [0.0; 8];
        for (powers, value) in POWERS.iter().zip(values) {
            sums = from_fn(|k| sums[k] + value * powers[k]);
        }
        self.expected = sums;
    }

    /// ∫(Newton step of s)² exp(s): approximately the squared step length in standard errors.
    #[inline(always)]
    pub fn compute_step_norm(&self) -> f32 {
        let mut product = [0.0; 4];
        for (i, step) in self.step.into_iter().enumerate() {
            add_scaled(&mut product, from_fn(|k| self.expected[i + k]), step);
        }
        compute_dot_product(&product, &self.step) + product[3] * self.step[3]
    }

    /// The log-likelihood gain from `length` times the Newton step.
    pub fn compute_likelihood_gain(&self, length: f32) -> f32 {
        let mut moved = *self;
        moved.apply_change(self.step.map(|step| length * step));
        let project_step =
            |sums: &[f32]| length * (0..4).map(|k| self.step[k] * sums[k]).sum::<f32>();
        // At large counts the exact difference suffers cancellation; its Taylor expansion does not.
        let exact = moved.expected[0] - self.expected[0] - 1e-4 * self.expected[0];
        let expanded =
            project_step(&self.expected) + 0.5 * length * length * self.compute_step_norm();
        project_step(&self.observed) - exact.max(expanded)
    }

    /// The matrix that maps this interval's cubic to the next interval's c₀, c₁ and c₂.
    #[inline(always)]
    fn build_transition(&self) -> [[f32; 4]; 3] {
        let (r, square) = (self.width_ratio, self.width_ratio * self.width_ratio);
        [
            [1.0; 4],
            [0.0, r, 2.0 * r, 3.0 * r],
            [0.0, 0.0, square, 3.0 * square],
        ]
    }

    /// Pearson's χ² of the four power sums on this interval.
    pub fn compute_chi_squared(&self) -> f32 {
        // Three uniform pseudo-samples in the variance prevent a single outlier from being significant.
        let mut matrix: Matrix =
            from_fn(|i| from_fn(|k| self.expected[i + k] + 3.0 / (i + k + 1) as f32));
        let mut residual: [f32; 4] = from_fn(|k| self.observed[k] - self.expected[k]);
        let mut chi_squared = 0.0;
        for i in 0..4 {
            let pivot = matrix[i][i] + 1e-5 * self.expected[2 * i];
            chi_squared += residual[i] * residual[i] / pivot;
            let (row, pivot_residual) = (matrix[i], residual[i]);
            add_scaled(&mut residual, row, -pivot_residual / pivot);
            for k in i + 1..4 {
                add_scaled(&mut matrix[k], row, -row[k] / pivot);
            }
        }
        chi_squared
    }
}

/// Computes the Newton step and the covariance. `jump(j)` is the discontinuity of s after interval j.
#[inline(always)]
pub(super) fn compute_newton_step(intervals: &mut [Interval], jump: impl Fn(usize) -> f32) {
    // The Hessian and gradient of all following intervals, in the first three coefficients.
    let (mut tail_hessian, mut tail_gradient) = ([[0.0f32; 4]; 3], [0.0f32; 4]);
    for (j, interval) in intervals.iter_mut().enumerate().rev() {
        let transition = interval.build_transition();
        add_scaled(&mut tail_gradient, tail_hessian[0], -jump(j));
        let mut gradient: [f32; 4] = from_fn(|k| interval.observed[k] - interval.expected[k]);
        add_scaled(
            &mut gradient,
            combine_rows(&tail_gradient, &transition),
            1.0,
        );
        let propagated: [[f32; 4]; 3] = from_fn(|i| combine_rows(&tail_hessian[i], &transition));
        let hessian: Matrix = from_fn(|i| {
            let row = combine_rows(
                &[transition[0][i], transition[1][i], transition[2][i], 0.0],
                &propagated,
            );
            from_fn(|k| row[k] + interval.expected[i + k])
        });
        interval.information = hessian[3][3].max(0.0);
        let inverse_curvature = 1.0 / (interval.information + interval.penalty_weight);
        let penalised_gradient = gradient[3] - interval.penalty_weight * interval.log_count[3];
        interval.gain = from_fn(|k| {
            inverse_curvature
                * if k < 3 {
                    -hessian[3][k]
                } else {
                    penalised_gradient
                }
        });
        tail_hessian = from_fn(|i| from_fn(|k| hessian[i][k] + interval.gain[i] * hessian[3][k]));
        // Restores symmetry, because the recursion amplifies asymmetric rounding error.
        (tail_hessian[1][0], tail_hessian[2][0], tail_hessian[2][1]) =
            (tail_hessian[0][1], tail_hessian[0][2], tail_hessian[1][2]);
        tail_gradient = from_fn(|k| gradient[k] - hessian[3][k] * interval.gain[3]);
    }

    let mut covariance = invert_matrix(&tail_hessian);
    let mut step = combine_rows(&tail_gradient, &covariance);
    for (j, interval) in intervals.iter_mut().enumerate() {
        let gain = interval.gain;
        step[3] = compute_dot_product(&gain, &step) + gain[3];
        let mut coupling = combine_rows(&gain, &covariance);
        let propagated_variance = compute_dot_product(&gain, &coupling);
        let inverse_curvature = 1.0 / (interval.information + interval.penalty_weight);
        coupling[3] = propagated_variance + inverse_curvature;
        let full: Matrix = from_fn(|i| match covariance.get(i) {
            Some(row) => [row[0], row[1], row[2], coupling[i]],
            None => coupling,
        });
        let degrees_of_freedom = interval.information * inverse_curvature
            - interval.penalty_weight * propagated_variance;
        (
            interval.step,
            interval.covariance,
            interval.degrees_of_freedom,
        ) = (step, full, degrees_of_freedom.max(0.0));

        let transition = interval.build_transition();
        let apply = |v: &[f32; 4]| -> [f32; 4] {
            from_fn(|i| {
                transition
                    .get(i)
                    .map_or(0.0, |row| compute_dot_product(row, v) + row[3] * v[3])
            })
        };
        step = apply(&step);
        step[0] += jump(j);
        let half: [[f32; 4]; 4] = from_fn(|i| apply(&full[i]));
        covariance = from_fn(|i| {
            let mut row = combine_rows(&transition[i], &[half[0], half[1], half[2]]);
            add_scaled(&mut row, half[3], transition[i][3]);
            row
        });
        (covariance[1][0], covariance[2][0], covariance[2][1]) =
            (covariance[0][1], covariance[0][2], covariance[1][2]);
    }
}

/// The dot product of the first three entries.
#[inline(always)]
fn compute_dot_product(a: &[f32; 4], b: &[f32; 4]) -> f32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// The sum of three `rows`, weighted by the first three `weights`.
#[inline(always)]
fn combine_rows(weights: &[f32; 4], rows: &[[f32; 4]; 3]) -> [f32; 4] {
    from_fn(|k| weights[0] * rows[0][k] + weights[1] * rows[1][k] + weights[2] * rows[2][k])
}

/// The inverse of a positive definite 3×3 matrix, by Gauss–Jordan elimination with a small ridge.
#[inline(always)]
fn invert_matrix(matrix: &[[f32; 4]; 3]) -> [[f32; 4]; 3] {
    let mut result = *matrix;
    for i in 0..3 {
        let per_pivot = 1.0 / result[i][i].max(1e-6 * matrix[i][i].abs() + 1e-12);
        result[i][i] = 1.0;
        result[i] = result[i].map(|entry| entry * per_pivot);
        for k in (0..3).filter(|&k| k != i) {
            let (factor, row) = (core::mem::take(&mut result[k][i]), result[i]);
            add_scaled(&mut result[k], row, -factor);
        }
    }
    result
}
