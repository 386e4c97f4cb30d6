//! The k-NN curve: the mean y of the k rows nearest in x.

use super::batch::{BATCH_SIZE, KernelBatch, pad_batch};
use super::local::{FIT_PASSES, LocalFits};
use super::pooling::{MIN_POOLED_CLUSTERS, Nodes, pool_nodes};
use super::{Cluster, Degree, Fit, Regression};
use crate::Real;
use crate::density::Kernel;
use core::ops::Range;

/// A band is computed from pooled clusters if a neighbourhood spans this many runs of over four.
const RUNS_PER_NEIGHBOURHOOD: f32 = 12.0;

/// Finds the clusters nearest to each point, by moving the previous point's window.
pub(super) struct NeighbourSearch<'a, X> {
    clusters: &'a [Cluster<X>],
    target_weight: X,
    window: Range<usize>,
    window_weight: X,
}

/// The clusters nearest to a point, up to a given total weight.
pub(super) struct Neighbourhood<X> {
    /// The indices of the members, and of those nearer than the radius.
    members: Range<usize>,
    inner: Range<usize>,
    /// The distance of the farthest member.
    pub radius: X,
    /// The fraction of each member at the radius that is included to reach the total weight.
    boundary_fraction: f32,
    pub weight: f32,
}

impl<'a, X: Real> NeighbourSearch<'a, X> {
    pub fn new(clusters: &'a [Cluster<X>], target_weight: f32) -> Self {
        Self {
            clusters,
            target_weight: X::from(target_weight),
            window: 0..0,
            window_weight: X::ZERO,
        }
    }

    /// The distance from `centre` to the nearest cluster.
    pub fn find_nearest_distance(&self, centre: X) -> X {
        let split = self.clusters.partition_point(|rows| rows.x < centre);
        self.get_distance(split.wrapping_sub(1), centre)
            .select_min(self.get_distance(split, centre))
    }

    /// It costs O(clusters between `centre` and the previous one), and at most O(members).
    pub fn find_neighbourhood(&mut self, centre: X) -> Neighbourhood<X> {
        let (
            clusters,
            Range {
                start: mut first,
                mut end,
            },
            mut weight,
        ) = (self.clusters, self.window.clone(), self.window_weight);
        let distance = |index: usize| self.get_distance(index, centre);
        let get_weight = |index: usize| X::from(clusters[index].weight);
        let is_before = clusters
            .get(first.wrapping_sub(1))
            .is_some_and(|rows| centre < rows.x);
        if first == end || is_before || clusters.get(end).is_some_and(|rows| rows.x < centre) {
            first = clusters.partition_point(|rows| rows.x < centre);
            (end, weight) = (first, X::ZERO);
        }
        let radius = loop {
            let (before, after) = (distance(first.wrapping_sub(1)), distance(end));
            let farthest = if distance(first) > distance(end.wrapping_sub(1)) {
                first
            } else {
                end.wrapping_sub(1)
            };
            let (nearest, radius) = (
                before.select_min(after),
                if first < end {
                    distance(farthest)
                } else {
                    X::ZERO
                },
            );
            if nearest < X::INFINITY && (weight < self.target_weight || nearest < radius) {
                let added = if before < after { first - 1 } else { end };
                (first, end, weight) = (
                    first.min(added),
                    end.max(added + 1),
                    weight + get_weight(added),
                );
            } else if first + 1 < end && weight - get_weight(farthest) >= self.target_weight {
                weight = weight - get_weight(farthest);
                (first, end) = if farthest == first {
                    (first + 1, end)
                } else {
                    (first, end - 1)
                };
            } else {
                break radius;
            }
        };
        // Clusters at the radius share the remaining weight, whether or not the window has them.
        let (mut members, mut inner, mut inner_weight) = (first..end, first..end, weight);
        let is_tied = |index: &usize| distance(*index) == radius;
        members.start -= (0..first).rev().take_while(is_tied).count();
        members.end += (end..clusters.len()).take_while(is_tied).count();
        inner.start += inner.clone().take_while(is_tied).count();
        inner.end -= inner.clone().rev().take_while(is_tied).count();
        (first..inner.start)
            .chain(inner.end..end)
            .for_each(|index| inner_weight = inner_weight - get_weight(index));
        let boundary = (members.start..inner.start).chain(inner.end..members.end);
        let boundary_weight: f32 = boundary.map(|index| clusters[index].weight).sum();
        let boundary_fraction =
            ((self.target_weight - inner_weight).to_f32() / boundary_weight).min(1.0);
        (self.window, self.window_weight) = (first..end, weight);
        Neighbourhood {
            members,
            inner,
            radius,
            boundary_fraction,
            weight: inner_weight.to_f32() + boundary_fraction * boundary_weight,
        }
    }

    #[inline(always)]
    fn get_distance(&self, index: usize, centre: X) -> X {
        self.clusters
            .get(index)
            .map_or(X::INFINITY, |rows| (rows.x - centre).abs())
    }
}

impl<X: Real> Neighbourhood<X> {
    /// The kernel weight of a member at this distance.
    pub fn get_kernel_weight(&self, distance: X) -> f32 {
        if distance < self.radius {
            1.0
        } else {
            self.boundary_fraction
        }
    }

    /// The mean of a quantity, given its weighted `sum` over any range of clusters.
    pub fn compute_mean(&self, sum: impl Fn(Range<usize>) -> X) -> X {
        let boundary =
            sum(self.members.start..self.inner.start) + sum(self.inner.end..self.members.end);
        (sum(self.inner.clone()) + X::from(self.boundary_fraction) * boundary)
            / X::from(self.weight)
    }
}

impl<X: Real> Regression<'_, X> {
    /// The mean y of the `k` rows nearest to each of the `points`, or of all rows if they are fewer.
    ///
    /// Rows tied at the k-th distance get equal weights. After compaction, each half of a cell is
    /// such a tie. A point has no fit if its nearest row is further than both a quarter of the range
    /// of x and two median gaps. Each point costs O(cells that contain its neighbours). A sketch of
    /// over 160 cells takes 30 KiB of stack.
    pub fn nearest_curve(&self, k: u64, points: &[X], fits: &mut [Option<Fit<X>>]) {
        let weight = k as f32 * self.row_weight;
        let mut search = NeighbourSearch::new(self.clusters, weight);
        let run_length = (self.clusters.len() as f32 * (weight / self.weight).min(1.0)
            / RUNS_PER_NEIGHBOURHOOD) as usize;
        if self.clusters.len() < MIN_POOLED_CLUSTERS
            || !self.fit_pooled_neighbours(&mut search, run_length.max(1), points, fits)
        {
            for (&point, fit) in points.iter().zip(&mut *fits) {
                *fit = self.fit_neighbours(point, &search.find_neighbourhood(point));
            }
        }
        for (&point, fit) in points.iter().zip(fits) {
            fit.take_if(|_| search.find_nearest_distance(point) > self.max_row_distance);
        }
    }

    fn fit_neighbours(&self, centre: X, neighbourhood: &Neighbourhood<X>) -> Option<Fit<X>> {
        let rows = self.clusters[neighbourhood.members.clone()]
            .iter()
            .map(|rows| {
                let offset = rows.x - centre;
                let z = if offset == X::ZERO {
                    0.0
                } else {
                    (offset / neighbourhood.radius).to_f32()
                };
                (rows, z, neighbourhood.get_kernel_weight(offset.abs()))
            });
        let inflation = self.compute_fit_inflation(Kernel::Box, neighbourhood.radius);
        LocalFits::from_rows(&FIT_PASSES, rows, self.row_weight).fit(0, Degree::Constant, inflation)
    }

    /// Computes the exact means, and their bands from pooled clusters. `false` if pooling has no benefit.
    #[inline(never)]
    fn fit_pooled_neighbours(
        &self,
        search: &mut NeighbourSearch<X>,
        run_length: usize,
        points: &[X],
        fits: &mut [Option<Fit<X>>],
    ) -> bool {
        let mut nodes = Nodes::new();
        if !pool_nodes(self.clusters.chunks(run_length), &mut nodes) {
            return false;
        }
        for (points, fits) in points.chunks(BATCH_SIZE).zip(fits.chunks_mut(BATCH_SIZE)) {
            let neighbourhoods: heapless::Vec<_, BATCH_SIZE> = points
                .iter()
                .map(|&point| search.find_neighbourhood(point))
                .collect();
            let (centres, radii) = (
                pad_batch(points.iter().copied()),
                pad_batch(neighbourhoods.iter().map(|near| near.radius)),
            );
            let local = KernelBatch::new(&centres, radii, Kernel::Box, self.row_weight)
                .fit_clusters(&FIT_PASSES, &nodes);
            for (point, (near, fit)) in neighbourhoods.iter().zip(fits).enumerate() {
                let pooled = local.fit(
                    point,
                    Degree::Constant,
                    self.compute_fit_inflation(Kernel::Box, near.radius),
                );
                // A few high-weight clusters are not represented by the nodes of their run.
                *fit = match pooled.filter(|_| near.members.len() > 4 * run_length) {
                    None => self.fit_neighbours(points[point], near),
                    Some(Fit { band, .. }) => {
                        let origin = self.clusters[near.members.start].y;
                        let value = origin
                            + near
                                .compute_mean(|range| sum_responses(&self.clusters[range], origin));
                        let band =
                            band.map(|(low, high)| (low.select_min(value), high.select_max(value)));
                        value.is_finite().then_some(Fit { value, band })
                    }
                };
            }
        }
        true
    }
}

/// Σw(y − `origin`), in four independent sums for instruction-level parallelism.
fn sum_responses<X: Real>(clusters: &[Cluster<X>], origin: X) -> X {
    let add_term = |sum: X, rows: &Cluster<X>| sum + X::from(rows.weight) * (rows.y - origin);
    let (blocks, rest) = clusters.as_chunks::<4>();
    let [a, b, c, d] = blocks.iter().fold([X::ZERO; 4], |sums, block| {
        core::array::from_fn(|i| add_term(sums[i], &block[i]))
    });
    rest.iter().fold(a + b + c + d, add_term)
}
