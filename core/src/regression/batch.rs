//! Vectorised kernel weights for a batch of evaluation points.

use super::Cluster;
use super::clusters::slice_clusters;
use super::local::{FitPass, LocalFits};
use crate::density::Kernel;
use crate::{Real, simd};
use core::array::from_fn;
use core::ops::Range;

/// The number of points fitted together, in about 4 KiB of stack.
pub(super) const BATCH_SIZE: usize = 32;

/// Clusters whose weights are computed before any is used, for instruction-level parallelism.
const CLUSTER_BLOCK_SIZE: usize = if cfg!(target_os = "none") { 1 } else { 8 };

/// Below every kernel's value within its radius, except at the boundary of a compact kernel.
const MIN_KERNEL_WEIGHT: f32 = 1e-10;

/// Pads at most `BATCH_SIZE` points to a full batch by repeating the last.
pub(super) fn pad_batch<X: Real>(mut points: impl Iterator<Item = X>) -> [X; BATCH_SIZE] {
    let mut last = X::ZERO;
    from_fn(|_| {
        last = points.next().unwrap_or(last);
        last
    })
}

/// One kernel for each point of a batch.
pub(super) struct KernelBatch<'a, X> {
    points: &'a [X; BATCH_SIZE],
    per_bandwidth: [X; BATCH_SIZE],
    kernel: Kernel,
    row_weight: f32,
}

impl<'a, X: Real> KernelBatch<'a, X> {
    pub fn new(
        points: &'a [X; BATCH_SIZE],
        bandwidths: [X; BATCH_SIZE],
        kernel: Kernel,
        row_weight: f32,
    ) -> Self {
        Self {
            points,
            per_bandwidth: bandwidths.map(|bandwidth| X::from(1.0) / bandwidth),
            kernel,
            row_weight,
        }
    }

    /// The union of the kernels' supports, with a margin for rounding error.
    pub fn compute_support(&self) -> (X, X) {
        let bandwidths = X::from(1.001 * self.kernel.support_radius());
        let none = (X::INFINITY, X::NEG_INFINITY);
        (self.points.iter().zip(&self.per_bandwidth)).fold(none, |(low, high), (&x, &per)| {
            let radius = bandwidths / per;
            (low.select_min(x - radius), high.select_max(x + radius))
        })
    }

    /// Runs `passes` over sorted `clusters`.
    pub fn fit_clusters(
        &self,
        passes: &[FitPass],
        clusters: &[Cluster<X>],
    ) -> LocalFits<X, BATCH_SIZE> {
        let (low, high) = self.compute_support();
        let near = slice_clusters(clusters, low, high);
        let mut local = LocalFits::new();
        for &pass in passes {
            self.add_clusters(&mut local, pass, near, 0..BATCH_SIZE);
            local.finish_pass(pass);
        }
        local
    }

    /// Adds `clusters` to the fits of the points at the indices in `range`.
    pub fn add_clusters(
        &self,
        local: &mut LocalFits<X, BATCH_SIZE>,
        pass: FitPass,
        clusters: &[Cluster<X>],
        range: Range<usize>,
    ) {
        let (first, count) = (range.start as u32, range.len() as u32);
        simd::dispatch_closure(
            #[inline(always)]
            || {
                let [mut z, mut weights] = [[[0.0; BATCH_SIZE]; CLUSTER_BLOCK_SIZE]; 2];
                for clusters in clusters.chunks(CLUSTER_BLOCK_SIZE) {
                    for ((rows, z), weights) in clusters.iter().zip(&mut z).zip(&mut weights) {
                        self.compute_weights(rows.x, z, weights);
                        for (point, weight) in weights.iter_mut().enumerate() {
                            // Weights outside the radius would also make products subnormal, which is slow.
                            let is_in_range = (point as u32).wrapping_sub(first) < count;
                            let is_included = is_in_range & (*weight > MIN_KERNEL_WEIGHT);
                            *weight = if is_included { *weight } else { 0.0 };
                        }
                    }
                    for ((&rows, z), weights) in clusters.iter().zip(&z).zip(&weights) {
                        local.add_cluster(pass, rows, z, weights, self.row_weight);
                    }
                }
            },
        );
    }

    /// Computes the distance of `x` from each point, in bandwidths, and its kernel weight.
    #[inline(always)]
    fn compute_weights(&self, x: X, z: &mut [f32; BATCH_SIZE], weights: &mut [f32; BATCH_SIZE]) {
        for (point, z) in z.iter_mut().enumerate() {
            *z = ((x - self.points[point]) * self.per_bandwidth[point]).to_f32();
        }
        // With the kernel a constant in each arm, the loop is vectorised.
        match self.kernel {
            Kernel::Gaussian => apply_kernel(Kernel::Gaussian, z, weights),
            Kernel::Laplace => apply_kernel(Kernel::Laplace, z, weights),
            Kernel::Box => apply_kernel(Kernel::Box, z, weights),
            Kernel::Epanechnikov => apply_kernel(Kernel::Epanechnikov, z, weights),
        }
    }
}

#[inline(always)]
fn apply_kernel(kernel: Kernel, z: &[f32; BATCH_SIZE], weights: &mut [f32; BATCH_SIZE]) {
    for (weight, &z) in weights.iter_mut().zip(z) {
        *weight = kernel.pdf(z);
    }
}
