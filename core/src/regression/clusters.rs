//! A sketch read as a sorted list of weighted points.

use super::Responses;
use super::dependence::{FitInflation, RowDependence};
use crate::Real;
use crate::density::{EstimateError, Kernel};
use crate::dependence::RowPairs;
use crate::math::select_quantile;
use crate::sketch::Binned;

/// Rows that are treated as having the same x.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cluster<X> {
    pub(super) x: X,
    /// The mean of y.
    pub(super) y: X,
    pub(super) weight: f32,
    /// The variance of y.
    pub(super) variance: f32,
}

/// The rows of a [`PairSketch`](super::PairSketch), prepared for estimation.
///
/// While the sketch is exact, so are the fits. After compaction, y is modelled as linear within
/// each cell.
#[derive(Clone, Copy)]
pub struct Regression<'a, X> {
    pub(super) rows: &'a dyn Binned<X, Responses<X>>,
    /// Sorted by x, and not empty.
    pub(super) clusters: &'a [Cluster<X>],
    pub(super) exact: bool,
    /// The total weight.
    pub(super) weight: f32,
    /// Σw² / Σw, the weight of a typical row: 1 unless rows have been scaled.
    pub(super) row_weight: f32,
    /// The length of the central range of x, excluding wide gaps. It is at least the median gap
    /// between values of x.
    pub(super) extent: X,
    /// The maximum distance from a point to its nearest row for the point to have a fit.
    pub(super) max_row_distance: X,
    pub(super) pairs: Option<&'a RowPairs<X>>,
    /// Estimated from `pairs`, about the curve of a smoother.
    pub(super) dependence: RowDependence<X>,
}

impl<'a, X: Real> Regression<'a, X> {
    /// Reads the cells into `scratch`, which needs two elements per cell. O(cells · log cells).
    pub fn new(
        rows: &'a dyn Binned<X, Responses<X>>,
        scratch: &'a mut [Cluster<X>],
    ) -> Result<Self, EstimateError> {
        let totals = rows.totals();
        let mut count = 0;
        for cell in rows.cells() {
            for mut node in cell
                .compute_nodes()
                .into_iter()
                .filter(|node| node.weight > 0.0)
            {
                node.x = node.x.select_max(totals.min).select_min(totals.max);
                *scratch
                    .get_mut(count)
                    .ok_or(EstimateError::ScratchTooShort)? = cell.to_cluster(node);
                count += 1;
            }
        }
        let clusters = &mut scratch[..count];
        clusters.sort_unstable_by_key(|cluster| cluster.x.to_key());
        let (weight, row_weight) = (
            totals.weight,
            totals.weight / totals.effective_count().max(1.0),
        );
        if count == 0 || totals.is_empty() {
            return Err(EstimateError::NoSamples);
        }
        let mut regression = Self {
            rows,
            clusters,
            exact: rows.is_exact(),
            weight,
            row_weight,
            extent: X::ZERO,
            max_row_distance: X::ZERO,
            pairs: None,
            dependence: RowDependence::NONE,
        };
        let ((low, high), gap) = (
            regression.find_central_range(),
            compute_median_gap(clusters),
        );
        let gaps = slice_clusters(clusters, low, high)
            .windows(2)
            .map(|pair| pair[1].x - pair[0].x);
        let covered = gaps
            .filter(|&gap| gap * X::from(8.0) <= high - low)
            .fold(X::ZERO, |sum, gap| sum + gap);
        regression.extent = covered.select_max(gap);
        regression.max_row_distance = (covered * X::from(0.25)).select_max(gap + gap);
        Ok(regression)
    }

    /// Lets [`Self::smoother`] allow for autocorrelation, with 16 KiB more stack. `pairs` samples the same rows.
    #[must_use]
    pub fn with_row_pairs(self, pairs: &'a RowPairs<X>) -> Self {
        Self {
            pairs: Some(pairs),
            ..self
        }
    }

    /// The number of equally weighted rows with the same precision.
    pub(super) fn effective_count(&self) -> f32 {
        self.weight / self.row_weight
    }

    pub(super) fn compute_fit_inflation(&self, kernel: Kernel, bandwidth: X) -> FitInflation {
        let gaussian_bandwidth = bandwidth / X::from(kernel.per_gaussian_bandwidth());
        self.dependence
            .compute_fit_inflation(gaussian_bandwidth, self.effective_count())
    }

    /// The range of x from the 5th to the 95th percentile; small samples drop their outermost rows.
    pub(super) fn find_central_range(&self) -> (X, X) {
        let outer = (0.05 * self.weight)
            .max(1.5 * self.row_weight)
            .min(0.25 * self.weight);
        let inward = |clusters: &mut dyn Iterator<Item = &Cluster<X>>| {
            let mut cumulative_weight = 0.0;
            for cluster in clusters {
                cumulative_weight += cluster.weight;
                if cumulative_weight > outer {
                    return cluster.x;
                }
            }
            self.clusters[0].x
        };
        (
            inward(&mut self.clusters.iter()),
            inward(&mut self.clusters.iter().rev()),
        )
    }
}

/// The sorted clusters from `low` to `high`, inclusive.
pub(super) fn slice_clusters<X: Real>(clusters: &[Cluster<X>], low: X, high: X) -> &[Cluster<X>] {
    let rest = &clusters[clusters.partition_point(|rows| rows.x < low)..];
    &rest[..rest.partition_point(|rows| rows.x <= high)]
}

/// The median of a sample of the gaps between sorted clusters; 0 if there is only one.
pub(super) fn compute_median_gap<X: Real>(clusters: &[Cluster<X>]) -> X {
    const SAMPLE_SIZE: usize = 31;
    let pairs = clusters
        .windows(2)
        .step_by(clusters.len() / SAMPLE_SIZE + 1);
    select_quantile::<X, SAMPLE_SIZE>(pairs.map(|pair| pair[1].x - pair[0].x), 0.5)
}
