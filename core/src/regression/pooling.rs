//! Replaces runs of adjacent clusters by one or two, where a wide kernel does not resolve them.

use super::Cluster;
use crate::Real;
use crate::math::interpolate_position;
use crate::quadrature::TwoPointDistribution;

/// Fewer clusters than this are not pooled into nodes, so a device never needs their stack.
pub(super) const MIN_POOLED_CLUSTERS: usize = 320;

/// Quadrature nodes that replace the clusters: 24 KiB with `f64`.
pub(super) type Nodes<X> = heapless::Vec<Cluster<X>, 1024>;

/// Splits sorted clusters into runs narrower than `width`.
pub(super) fn split_runs<X: Real>(
    mut rest: &[Cluster<X>],
    width: X,
) -> impl Iterator<Item = &[Cluster<X>]> + Clone {
    core::iter::from_fn(move || {
        let end = rest.first()?.x + width;
        rest.split_off(..1 + rest[1..].iter().take_while(|next| next.x < end).count())
    })
}

/// The total weight and the means of a run, with its first cluster's variance.
pub(super) fn pool_means<X: Real>(run: &[Cluster<X>]) -> Cluster<X> {
    let (first, mut weight, mut x_sum, mut y_sum) = (run[0], run[0].weight, X::ZERO, X::ZERO);
    for rows in &run[1..] {
        weight += rows.weight;
        x_sum = x_sum + X::from(rows.weight) * (rows.x - first.x);
        y_sum = y_sum + X::from(rows.weight) * (rows.y - first.y);
    }
    let per_weight = X::from(1.0 / weight);
    Cluster {
        x: first.x + x_sum * per_weight,
        y: first.y + y_sum * per_weight,
        weight,
        ..first
    }
}

/// Replaces each run by its two-point Gauss rule. `false` if that does not halve the cluster count.
pub(super) fn pool_nodes<'a, X: Real>(
    runs: impl Iterator<Item = &'a [Cluster<X>]> + Clone,
    nodes: &mut Nodes<X>,
) -> bool {
    let (cluster_count, node_count) = runs.clone().fold((0, 0), |(clusters, nodes), run| {
        (clusters + run.len(), nodes + run.len().min(2))
    });
    if node_count > nodes.capacity().min(cluster_count / 2) {
        return false;
    }
    for run in runs {
        if run.len() <= 2 {
            nodes.extend(run.iter().copied());
        } else {
            nodes.extend(
                LineFit::from_run(run)
                    .compute_nodes()
                    .into_iter()
                    .filter(|node| node.weight > 0.0),
            );
        }
    }
    true
}

/// The least-squares line through a run, in a local coordinate from 0 at its first x to 1 at its last.
pub(super) struct LineFit<X> {
    first_x: X,
    last_x: X,
    mean_y: X,
    weight: f32,
    /// The mean, variance and third central moment of the local coordinate.
    moments: [f32; 3],
    slope: f32,
    mean_squared_residual: f32,
}

impl<X: Real> LineFit<X> {
    pub fn from_run(run: &[Cluster<X>]) -> Self {
        let (first_x, last_x, mean) = (run[0].x, run[run.len() - 1].x, pool_means(run));
        let per_width = if first_x < last_x {
            X::from(1.0) / (last_x - first_x)
        } else {
            X::ZERO
        };
        let per_weight = 1.0 / mean.weight;
        let get_offsets = |rows: &Cluster<X>| {
            (
                ((rows.x - mean.x) * per_width).to_f32(),
                (rows.y - mean.y).to_f32(),
            )
        };
        let [mut variance, mut third_moment, mut covariance] = [0.0; 3];
        for rows in run {
            let ((u, v), share) = (get_offsets(rows), rows.weight * per_weight);
            variance += share * u * u;
            third_moment += share * u * u * u;
            covariance += share * u * v;
        }
        let slope = if variance > 0.0 {
            covariance / variance
        } else {
            0.0
        };
        let square_residual = |rows: &Cluster<X>| {
            let (u, v) = get_offsets(rows);
            rows.weight * per_weight * ((v - slope * u) * (v - slope * u) + rows.variance)
        };
        Self {
            first_x,
            last_x,
            mean_y: mean.y,
            weight: mean.weight,
            moments: [
                ((mean.x - first_x) * per_width).to_f32(),
                variance,
                third_moment,
            ],
            slope,
            mean_squared_residual: run.iter().map(square_residual).sum(),
        }
    }

    /// The run as one cluster, with the unbiased residual variance for rows of `row_weight`.
    pub fn to_group(&self, row_weight: f32) -> Cluster<X> {
        let parameter_count = if self.moments[1] > 0.0 { 2.0 } else { 1.0 };
        let variance =
            self.mean_squared_residual * self.weight / (self.weight - parameter_count * row_weight);
        Cluster {
            variance,
            ..self.build_node(0.0, 1.0)
        }
    }

    fn compute_nodes(&self) -> [Cluster<X>; 2] {
        let [_, variance, third_moment] = self.moments;
        TwoPointDistribution::from_moments(variance, third_moment)
            .list_nodes()
            .map(|(offset, share)| self.build_node(offset, share))
    }

    fn build_node(&self, offset: f32, share: f32) -> Cluster<X> {
        Cluster {
            x: interpolate_position(self.first_x, self.last_x, self.moments[0] + offset),
            y: self.mean_y + X::from(self.slope * offset),
            weight: self.weight * share,
            variance: self.mean_squared_residual,
        }
    }
}
