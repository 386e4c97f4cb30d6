//! Averages of the Nadaraya–Watson curve over the rows.

use super::batch::BATCH_SIZE;
use super::local::FitPass;
use super::pooling::{pool_means, split_runs};
use super::{Cluster, Smoother};
use crate::Real;

/// Two averages of the Nadaraya–Watson curve μ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Averages<X> {
    /// The mean of μ(xⱼ), which estimates E\[Y\].
    pub average: X,
    /// Its standard error; `None` for one row. To first order the average varies as the mean of y
    /// does, so this is s / √(n / `inflation`).
    pub standard_error: Option<f32>,
    /// The number of rows that determine the mean of y as precisely as one independent row.
    pub inflation: f32,
    /// ΣⱼΣᵢ yᵢ w((xⱼ − xᵢ)/λ) / ΣⱼΣᵢ w((xⱼ − xᵢ)/λ). It estimates E\[Y f(X)\] / E\[f(X)\], where f is
    /// the density of x, and so not E\[Y\].
    pub density_weighted: X,
}

impl<X: Real> Smoother<'_, X> {
    /// The same smoother with λ times n^(−2/15).
    ///
    /// Averaging removes a curve's variance but not its bias, so its optimal λ is of order n^(−1/3),
    /// against n^(−1/5) for the curve.
    pub fn undersmoothed(self) -> Self {
        let factor = libm::powf(self.regression.effective_count(), -2.0 / 15.0);
        Self {
            bandwidth: self.bandwidth * X::from(factor),
            ..self
        }
    }

    /// Computes both averages, in the stack of [`Self::curve`], with at most two local fits per cell.
    pub fn averages(&self) -> Averages<X> {
        let clusters = self.regression.clusters;
        let origin = clusters[clusters.len() / 2].y;
        let [mut unweighted, mut weighted, mut sample] = [WeightedMean::default(); 3];
        self.with_nodes(&mut |nodes| {
            let mut runs = self.pool_clusters(nodes.is_some()).peekable();
            while runs.peek().is_some() {
                let batch: heapless::Vec<_, BATCH_SIZE> = runs.by_ref().take(BATCH_SIZE).collect();
                let points: heapless::Vec<X, BATCH_SIZE> =
                    batch.iter().map(|rows| rows.x).collect();
                let local = self.run_passes(&points, &[FitPass::Centre], nodes);
                for (point, rows) in batch.iter().enumerate() {
                    // A narrow kernel can exclude the nodes that represent the cluster's own rows.
                    let fit = if local.weight(point) > 0.0 {
                        local.value(point, 0)
                    } else {
                        rows.y
                    } - origin;
                    unweighted.add(X::from(rows.weight), fit);
                    weighted.add(
                        X::from(rows.weight)
                            * X::from(local.weight(point) / self.regression.weight),
                        fit,
                    );
                    sample.add(X::from(rows.weight), rows.y - origin);
                }
            }
        });
        let mut variance = WeightedMean::default();
        for rows in clusters {
            let deviation = rows.y - origin - sample.get();
            variance.add(
                X::from(rows.weight),
                deviation * deviation + X::from(rows.variance),
            );
        }
        let degrees_of_freedom = self.regression.effective_count() - 1.0;
        let inflation = self
            .regression
            .dependence
            .mean_inflation
            .min(degrees_of_freedom.max(1.0));
        let error =
            libm::sqrtf((variance.get() / X::from(degrees_of_freedom / inflation)).to_f32());
        Averages {
            average: origin + unweighted.get(),
            standard_error: (degrees_of_freedom > 1e-3 && error.is_finite()).then_some(error),
            inflation,
            density_weighted: origin + weighted.get(),
        }
    }

    /// Adjacent clusters, pooled over distances on which the curve is approximately linear.
    fn pool_clusters(&self, has_nodes: bool) -> impl Iterator<Item = Cluster<X>> {
        // Pooling over λ/2 adds an error of 2% of the curve's bias.
        let bandwidths = match (
            self.kernel.breakpoints(),
            self.regression.exact && !has_nodes,
        ) {
            ([], false) => 0.5,
            ([], true) => 1.0 / 32.0,
            _ => 0.0,
        };
        split_runs(
            self.regression.clusters,
            self.bandwidth * X::from(bandwidths),
        )
        .map(pool_means)
    }
}

#[derive(Clone, Copy, Default)]
struct WeightedMean<X> {
    weight: X,
    sum: X,
}

impl<X: Real> WeightedMean<X> {
    fn add(&mut self, weight: X, value: X) {
        (self.weight, self.sum) = (self.weight + weight, self.sum + weight * value);
    }

    fn get(&self) -> X {
        self.sum / self.weight
    }
}
