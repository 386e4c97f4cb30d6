//! The kernel density at one point, with small code size.

use super::Kernel;
use crate::Real;
use crate::sketch::{Binned, Sums};

/// f(t) = Σ w((t − Xᵢ)/λ) / nλ at one point, with no bounds.
///
/// `None` for an empty sketch, or a bandwidth that is not positive and finite.
///
/// It takes one pass over the cells, and 3 KiB less flash than a
/// [`KernelDensity`](super::KernelDensity), which shares its work among the points of a curve.
#[inline]
pub fn kernel_density_at<X: Real, T: Sums>(
    samples: &dyn Binned<X, T>,
    kernel: Kernel,
    bandwidth: X,
    t: X,
) -> Option<f32> {
    let per_bandwidth = X::from(1.0) / bandwidth;
    let (mut sum, mut weight) = (0.0, 0.0);
    let totals = samples.totals();
    let radius = kernel.support_radius() as i8;
    for index in 0..samples.cell_count() {
        let spread = samples
            .cell(index)
            .fit_density_within(totals.min, totals.max);
        weight += spread.weight();
        // Slices end at integer multiples of the bandwidth from t, where kernels have breakpoints.
        for step in -radius..radius {
            let edge = |step: i8| t + X::from(step.into()) * bandwidth;
            let (from, to) = (edge(step), edge(step + 1));
            if from < spread.span().end() && to >= spread.span().start() {
                for node in &spread.compute_nodes_between(from, to) {
                    sum += node.weight * kernel.pdf(((t - node.x) * per_bandwidth).to_f32());
                }
            }
        }
    }
    let density = sum / weight * per_bandwidth.to_f32();
    (per_bandwidth > X::ZERO && density.is_finite()).then_some(density)
}
