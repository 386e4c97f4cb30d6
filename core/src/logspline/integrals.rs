//! The integrals for a Newton step on one interval, vectorised over the quadrature panels.

use crate::math::exp;
use crate::quadrature::{GAUSS_5, PANEL_COUNT, compute_composite_node};
use crate::spline::cubic::{self, Cubic};

/// A function's value at each node of the composite rule.
type NodeValues = [[f32; PANEL_COUNT]; GAUSS_5.len()];

/// Integrals over [0, 1] under the exponential of a cubic.
pub(super) struct Integrals {
    /// The integrals of the four splines B.
    pub spline_integrals: [f32; 4],
    /// The integral of BBᵀ is Σ d·vvᵀ over these (v, d). The factored form keeps twice the digits.
    pub factor: [([f32; 4], f32); 4],
}

impl Integrals {
    #[inline(always)]
    pub fn compute(exponent: &Cubic, splines: &[Cubic; 4]) -> Self {
        let (mut mass, mut columns) = (NodeValues::default(), [NodeValues::default(); 4]);
        for (node, mass) in mass.iter_mut().enumerate() {
            for (panel, mass) in mass.iter_mut().enumerate() {
                let (u, weight) = compute_composite_node(node, panel);
                *mass = weight * exp(cubic::evaluate(exponent, u));
                for (column, spline) in columns.iter_mut().zip(splines) {
                    column[node][panel] = cubic::evaluate(spline, u);
                }
            }
        }
        let (mut spline_integrals, mut factor) = ([0.0; 4], [([0.0; 4], 0.0); 4]);
        for (sum, column) in spline_integrals.iter_mut().zip(&columns) {
            *sum = compute_dot_product(&mass, column);
        }
        // Modified Gram–Schmidt.
        for (i, (row, pivot)) in factor.iter_mut().enumerate() {
            let (lead, mut weighted) = (columns[i], mass);
            update_values(&mut weighted, &lead, |mass, lead| mass * lead);
            (row[i], *pivot) = (1.0, compute_dot_product(&weighted, &lead));
            for (entry, column) in row.iter_mut().zip(&mut columns).skip(i + 1) {
                if *pivot > 0.0 {
                    *entry = compute_dot_product(&weighted, column) / *pivot;
                }
                update_values(column, &lead, |value, lead| value - *entry * lead);
            }
        }
        Self {
            spline_integrals,
            factor,
        }
    }
}

#[inline(always)]
fn update_values(
    values: &mut NodeValues,
    others: &NodeValues,
    operation: impl Fn(f32, f32) -> f32,
) {
    for (value, &other) in values
        .as_flattened_mut()
        .iter_mut()
        .zip(others.as_flattened())
    {
        *value = operation(*value, other);
    }
}

#[inline(always)]
fn compute_dot_product(first: &NodeValues, second: &NodeValues) -> f32 {
    let mut sums = [0.0; PANEL_COUNT];
    for (first, second) in first.iter().zip(second) {
        for (panel, sum) in sums.iter_mut().enumerate() {
            *sum += first[panel] * second[panel];
        }
    }
    sums.iter().sum()
}
