//! Kernel regression: Nadaraya–Watson and local linear.

use super::batch::{BATCH_SIZE, KernelBatch, pad_batch};
use super::local::{FIT_PASSES, FitPass, LocalFits};
use super::nearest::NeighbourSearch;
use super::pooling::{MIN_POOLED_CLUSTERS, Nodes, pool_nodes, split_runs};
use super::{Cluster, Degree, Fit, Regression, Responses};
use crate::Real;
use crate::density::{Kernel, Sweep, SweepVisitor};
use crate::sketch::{Binned, Cell, Node, Totals};
use core::ops::Range;

/// The minimum kernel weight for a fit, relative to one row at the point. It is the Gaussian
/// kernel's value at four bandwidths.
const MIN_RELATIVE_WEIGHT: f32 = 3e-4;

/// A selected bandwidth widens until this many rows lie within `INNER_RADIUS` Gaussian bandwidths.
const MIN_LOCAL_ROWS: f32 = 16.0;
const INNER_RADIUS: f32 = 1.5;

/// Receives the nodes that replace the clusters, if there are any.
type NodeCallback<'a, X> = dyn FnMut(Option<&[Cluster<X>]>) + 'a;

/// A kernel and a bandwidth λ applied to some rows: at t, row i has weight w((t − xᵢ) / λ).
///
/// A point costs a few hundred kernel evaluations, or one per row in the radius for an exact sketch.
#[derive(Clone, Copy)]
pub struct Smoother<'a, X> {
    pub(super) regression: Regression<'a, X>,
    pub(super) kernel: Kernel,
    pub(super) bandwidth: X,
    pub(super) degree: Degree,
    /// Whether the bandwidth was selected from the data.
    pub(super) is_automatic: bool,
}

impl<'a, X: Real> Regression<'a, X> {
    /// Smooths with `bandwidth`, if that is positive and finite. A selection takes 20 KiB of stack.
    ///
    /// Otherwise it selects the one with the lowest estimated prediction error, and widens it where
    /// rows are sparse. The selection ignores outliers in y, and does not resolve detail finer than a
    /// thousandth of the rows. It takes about 10⁵ kernel evaluations.
    pub fn smoother(
        mut self,
        degree: Degree,
        kernel: Kernel,
        bandwidth: Option<X>,
    ) -> Smoother<'a, X> {
        let given = bandwidth.filter(|&bandwidth| bandwidth > X::ZERO && bandwidth.is_finite());
        let select = |regression: &Self| {
            given.unwrap_or_else(|| regression.select_bandwidth(kernel, degree))
        };
        let estimate = |regression: &mut Self, bandwidth: X| {
            regression.estimate_dependence(bandwidth / X::from(kernel.per_gaussian_bandwidth()))
        };
        let mut bandwidth = select(&self);
        estimate(&mut self, bandwidth);
        // The first bandwidth follows dependent noise. Further rounds would mistake bias for noise.
        if given.is_none() && !self.dependence.is_independent() {
            bandwidth = select(&self);
            estimate(&mut self, bandwidth);
        }
        Smoother {
            regression: self,
            kernel,
            bandwidth,
            degree,
            is_automatic: given.is_none(),
        }
    }
}

impl<'a, X: Real> Smoother<'a, X> {
    /// The rows, with the autocorrelation of their residuals about this curve, for a k-NN curve.
    pub fn get_regression(&self) -> &Regression<'a, X> {
        &self.regression
    }

    /// λ.
    pub fn bandwidth(&self) -> X {
        self.bandwidth
    }

    /// The fit at `x`, or `None` where there is no data nearby.
    ///
    /// Where the rows do not determine a line, as when they all have one x, it is their mean.
    pub fn at(&self, x: X) -> Option<Fit<X>> {
        let mut fit = [None];
        self.curve(&[x], &mut fit);
        fit[0]
    }

    /// The fits at all `points`, in 30 KiB of stack for a sketch of over 160 cells.
    ///
    /// It is fastest if the points ascend.
    pub fn curve(&self, points: &[X], fits: &mut [Option<Fit<X>>]) {
        self.fit_points(points, fits, &FIT_PASSES);
    }

    /// As [`Self::curve`], in about half the time. A fit has a band only where that cost nothing.
    pub fn fit_without_band(&self, points: &[X], fits: &mut [Option<Fit<X>>]) {
        self.fit_points(points, fits, &FIT_PASSES[..2]);
    }

    fn fit_points(&self, points: &[X], fits: &mut [Option<Fit<X>>], passes: &[FitPass]) {
        self.with_nodes(&mut |nodes| {
            for (points, fits) in points.chunks(BATCH_SIZE).zip(fits.chunks_mut(BATCH_SIZE)) {
                self.fit_fixed_bandwidth(points, fits, passes, nodes);
                if self.is_automatic {
                    self.refit_sparse_points(points, fits, nodes);
                }
            }
        });
    }

    /// Calls `callback` with nodes that replace the clusters, if they save time.
    ///
    /// They need a smooth kernel, and are not used where an exact result is expected.
    pub(super) fn with_nodes(&self, callback: &mut NodeCallback<X>) {
        #[inline(never)]
        fn call_with_nodes<X: Real>(
            clusters: &[Cluster<X>],
            width: X,
            callback: &mut NodeCallback<X>,
        ) {
            let mut nodes = Nodes::new();
            let is_pooled = pool_nodes(split_runs(clusters, width), &mut nodes);
            callback(is_pooled.then_some(&nodes));
        }
        let Regression {
            clusters, exact, ..
        } = self.regression;
        if self.kernel == Kernel::Gaussian
            && clusters.len() >= MIN_POOLED_CLUSTERS
            && (self.is_automatic || !exact)
        {
            call_with_nodes(clusters, self.bandwidth * X::from(0.5), callback);
        } else {
            callback(None);
        }
    }

    // Not inlined, so that its stack frame does not add to that of `refit_sparse_points`.
    #[inline(never)]
    fn fit_fixed_bandwidth(
        &self,
        points: &[X],
        fits: &mut [Option<Fit<X>>],
        passes: &[FitPass],
        nodes: Option<&[Cluster<X>]>,
    ) {
        let max_weight = self.kernel.pdf(0.0) * self.regression.row_weight;
        let min_weight = MIN_RELATIVE_WEIGHT * max_weight;
        let mut local = self.run_passes(points, passes, nodes);
        let is_decided = |point: usize| {
            local.weight(point) < min_weight || local.has_stable_line(point, max_weight)
        };
        if passes != FIT_PASSES && !(0..points.len()).all(is_decided) {
            local = self.run_passes(points, &FIT_PASSES, nodes);
        }
        let inflation = self
            .regression
            .compute_fit_inflation(self.kernel, self.bandwidth);
        for (point, fit) in fits.iter_mut().take(points.len()).enumerate() {
            *fit = (local.fit(point, self.degree, inflation))
                .filter(|_| local.weight(point) >= min_weight);
        }
    }

    /// A selected bandwidth suits the dense region. It would interpolate sparse rows, and for a
    /// linear curve it would extend across any gap.
    #[inline(never)]
    fn refit_sparse_points(
        &self,
        points: &[X],
        fits: &mut [Option<Fit<X>>],
        nodes: Option<&[Cluster<X>]>,
    ) {
        let Regression {
            clusters,
            weight,
            row_weight,
            extent,
            max_row_distance,
            ..
        } = self.regression;
        let bandwidth_per_radius = X::from(self.kernel.per_gaussian_bandwidth() / INNER_RADIUS);
        let inner_radius = self.bandwidth / bandwidth_per_radius;
        // A quarter of the mean weight in the inner radius, so that a small sample is not all sparse.
        let target_weight = (0.5 * weight * (inner_radius / extent).to_f32())
            .clamp(0.25 * row_weight, MIN_LOCAL_ROWS * row_weight);
        let mut sparse = heapless::Vec::<_, BATCH_SIZE>::new();
        let mut search = NeighbourSearch::new(clusters, target_weight);
        for (&x, fit) in points.iter().zip(fits) {
            let (nearest, radius) = (
                search.find_nearest_distance(x),
                search.find_neighbourhood(x).radius,
            );
            // Outside a dense boundary, the nearest row is as distant as the others.
            if nearest > max_row_distance || (fit.is_none() && nearest + nearest > radius) {
                *fit = None;
            } else if radius.select_min(max_row_distance) > inner_radius {
                sparse.extend([(
                    x,
                    radius.select_min(max_row_distance) * bandwidth_per_radius,
                    fit,
                )]);
            }
        }
        if sparse.is_empty() {
            return;
        }
        let points = pad_batch(sparse.iter().map(|&(x, ..)| x));
        let bandwidths = pad_batch(sparse.iter().map(|&(_, bandwidth, _)| bandwidth));
        let local = KernelBatch::new(&points, bandwidths, self.kernel, row_weight)
            .fit_clusters(&FIT_PASSES, nodes.unwrap_or(clusters));
        for (point, (.., fit)) in sparse.into_iter().enumerate() {
            let inflation = self
                .regression
                .compute_fit_inflation(self.kernel, bandwidths[point]);
            *fit = local.fit(point, self.degree, inflation);
        }
    }

    /// Runs `passes` around each of at most [`BATCH_SIZE`] points.
    pub(super) fn run_passes(
        &self,
        points: &[X],
        passes: &[FitPass],
        nodes: Option<&[Cluster<X>]>,
    ) -> LocalFits<X, BATCH_SIZE> {
        let (regression, padded) = (&self.regression, pad_batch(points.iter().copied()));
        let bandwidths = [self.bandwidth; BATCH_SIZE];
        let kernels = KernelBatch::new(&padded, bandwidths, self.kernel, regression.row_weight);
        // A sweep merges cells, and models y as linear in each.
        if let Some(clusters) = nodes.or(regression.exact.then_some(regression.clusters)) {
            return kernels.fit_clusters(passes, clusters);
        }
        let (low, high) = kernels.compute_support();
        let rows = CellRange::from_bounds(regression.rows, low, high);
        let sweep = Sweep::new(&rows, self.kernel, self.bandwidth);
        let mut local = LocalFits::new();
        for &pass in passes {
            let (kernels, local) = (&kernels, &mut local);
            sweep.visit_terms(
                points,
                &mut PassVisitor {
                    kernels,
                    pass,
                    local,
                },
            );
            local.finish_pass(pass);
        }
        local
    }
}

/// One pass of the fits around a batch of points.
struct PassVisitor<'a, X> {
    kernels: &'a KernelBatch<'a, X>,
    pass: FitPass,
    local: &'a mut LocalFits<X, BATCH_SIZE>,
}

impl<X: Real> SweepVisitor<X, Responses<X>> for PassVisitor<'_, X> {
    fn visit_node(&mut self, range: Range<usize>, node: Node<X>, cell: &Cell<X, Responses<X>>) {
        (self.kernels).add_clusters(self.local, self.pass, &[cell.to_cluster(node)], range);
    }
}

/// A range of a sketch's cells, so that a sweep over a few points does not merge all cells.
struct CellRange<'a, X> {
    sketch: &'a dyn Binned<X, Responses<X>>,
    cells: Range<usize>,
}

impl<'a, X: Real> CellRange<'a, X> {
    fn from_bounds(sketch: &'a dyn Binned<X, Responses<X>>, low: X, high: X) -> Self {
        let (count, span) = (sketch.cell_count(), |index| sketch.cell(index).span);
        let first = (0..count)
            .find(|&index| span(index).end() >= low)
            .unwrap_or(count);
        let end = (first..count)
            .find(|&index| span(index).start() > high)
            .unwrap_or(count);
        Self {
            sketch,
            cells: first..end,
        }
    }
}

impl<X: Real> Binned<X, Responses<X>> for CellRange<'_, X> {
    fn cell_count(&self) -> usize {
        self.cells.len()
    }

    fn cell(&self, index: usize) -> Cell<X, Responses<X>> {
        self.sketch.cell(self.cells.start + index)
    }

    fn totals(&self) -> Totals<X> {
        self.sketch.totals()
    }
}
