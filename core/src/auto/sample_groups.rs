//! A mutable copy of a sketch's cells, in which rounded values can be spread over their step.

use crate::Real;
use crate::density::{Bounds, EstimateError};
use crate::math::{exp, interpolate_position};
use crate::quadrature::GAUSS_5;
use crate::sketch::{Binned, Cell, HOST_CELLS, Node};
use crate::spline::add_scaled;

/// Capacity for a host sketch, and for the few cells that are split into several groups.
const CAPACITY: usize = HOST_CELLS + 256;

const SQRT_3: f32 = 1.732_050_8;

/// Samples with nearby values.
#[derive(Clone, Copy, Debug)]
pub(super) struct SampleGroup<X> {
    pub centre: X,
    /// Approximately the minimum and the maximum sample.
    pub from: X,
    pub to: X,
    /// The weight, in samples of the effective count.
    pub count: f32,
    pub shape: GroupShape,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum GroupShape {
    /// One value.
    Point,
    /// A sketch cell, with its width and its central moments in units of the width.
    Cell {
        index: u32,
        width: f32,
        variance: f32,
        third_moment: f32,
    },
    /// A rounded value with density exp(slope·t + curvature·t²), for t in [−½, ½] across the group.
    Rounded { slope: f32, curvature: f32 },
}

impl<X: Real> SampleGroup<X> {
    pub fn from_point(x: X, count: f32) -> Self {
        Self {
            centre: x,
            from: x,
            to: x,
            count,
            shape: GroupShape::Point,
        }
    }

    pub fn is_point(&self) -> bool {
        matches!(self.shape, GroupShape::Point)
    }

    /// The boundary between this group and `next`.
    pub fn find_boundary_with(&self, next: &Self) -> X {
        let is_apart = self.to <= next.from;
        let (last, first) = if is_apart {
            (self.to, next.from)
        } else {
            (self.centre, next.centre)
        };
        interpolate_position(last, first, 0.5)
    }

    /// Spreads the samples uniformly over `from..to`.
    pub fn spread_uniformly(&mut self, from: X, to: X) {
        if from < to {
            (self.from, self.to, self.shape) = (
                from,
                to,
                GroupShape::Rounded {
                    slope: 0.0,
                    curvature: 0.0,
                },
            );
        }
    }
}

/// The sufficient statistics of the samples between two knots.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct IntervalMoments {
    /// Σ1, Σu, Σu² and Σu³, for the local coordinate u in [0, 1].
    pub powers: [f32; 4],
    /// The sum, over the samples, of the count of their group.
    group_count_sum: f32,
}

impl IntervalMoments {
    /// The number of equal-count groups that would give the interval the same resolution.
    pub fn compute_resolution(&self) -> f32 {
        self.powers[0] * self.powers[0] / self.group_count_sum
    }

    fn add_samples(&mut self, u: f32, count: f32, group_count: f32) {
        add_scaled(&mut self.powers, [1.0, u, u * u, u * u * u], count);
        self.group_count_sum += count * group_count;
    }
}

/// The sample groups within given bounds.
pub(super) struct SampleGroups<'a, X> {
    samples: &'a dyn Binned<X>,
    /// The effective count per unit of weight.
    count_per_weight: f32,
    /// The minimum and the maximum sample.
    range: (X, X),
    pub all: heapless::Vec<SampleGroup<X>, CAPACITY>,
    leaf_count: usize,
}

impl<'a, X: Real> SampleGroups<'a, X> {
    pub fn new(samples: &'a dyn Binned<X>) -> Self {
        let totals = samples.totals();
        let count_per_weight = totals.effective_count() / totals.weight;
        Self {
            samples,
            count_per_weight,
            range: (totals.min, totals.max),
            all: heapless::Vec::new(),
            leaf_count: 0,
        }
    }

    /// Reads the samples within `bounds`.
    pub fn read_cells(&mut self, bounds: Bounds<X>) -> Result<(), EstimateError> {
        self.add_cells(bounds).ok_or(EstimateError::TooManyCells)?;
        self.all.first().map(drop).ok_or(EstimateError::NoSamples)
    }

    fn add_cells(&mut self, bounds: Bounds<X>) -> Option<()> {
        self.all.clear();
        let mut parents = heapless::Vec::<u16, CAPACITY>::new();
        let mut next = self.samples.cell(0);
        for index in 0..self.samples.cell_count() {
            let cell = core::mem::replace(&mut next, self.samples.cell(index + 1));
            if next.weight() > 0.0 && cell.span.contains(next.span) {
                parents.push(u16::try_from(index).ok()?).ok()?;
            } else {
                self.add_cell(index, &cell, bounds)?;
            }
        }
        self.leaf_count = self.all.len();
        for index in parents.into_iter().map(usize::from) {
            self.add_cell(index, &self.samples.cell(index), bounds)?;
        }
        Some(())
    }

    #[inline(always)]
    fn add_cell(&mut self, index: usize, cell: &Cell<X>, bounds: Bounds<X>) -> Option<()> {
        let (count, (min, max)) = (cell.weight() * self.count_per_weight, self.range);
        if cell.span.is_point() {
            return self.add_points(
                &[Node {
                    x: cell.span.start(),
                    weight: cell.weight(),
                }],
                bounds,
            );
        }
        let (start, end) = (
            cell.span.start().select_max(min),
            cell.span.end().select_min(max),
        );
        if start < bounds.low || end > bounds.high {
            return self.add_points(
                &cell
                    .fit_density_within(min, max)
                    .compute_nodes_between(bounds.low, bounds.high),
                bounds,
            );
        }
        let (centre, [lower, upper]) = (
            cell.mean().select_max(start).select_min(end),
            cell.compute_nodes(),
        );
        if count < 1e-9 || lower.x >= upper.x {
            return self.add_points(
                &[Node {
                    x: centre,
                    weight: cell.weight(),
                }],
                bounds,
            );
        }
        // Uniformly distributed samples extend √3 times as far as their Gauss nodes.
        let extent_factor = X::from(if count > 2.5 { SQRT_3 } else { 1.0 });
        let extent = |node: Node<X>| {
            (centre + (node.x - centre) * extent_factor)
                .select_max(start)
                .select_min(end)
        };
        let [_, variance, third_moment] = cell.sums.compute_central_moments();
        let group = SampleGroup {
            centre,
            from: if start > min { extent(lower) } else { min },
            to: if end < max { extent(upper) } else { max },
            count,
            shape: GroupShape::Cell {
                index: index as u32,
                width: cell.span.width().to_f32(),
                variance,
                third_moment,
            },
        };
        self.all.push(group).ok()
    }

    #[inline(always)]
    fn add_points(&mut self, nodes: &[Node<X>], bounds: Bounds<X>) -> Option<()> {
        for node in nodes {
            let count = node.weight * self.count_per_weight;
            if count <= 1e-9 || !bounds.contains(node.x) {
                continue;
            }
            match self.all.last_mut() {
                // Merges values that differ by rounding error, such as 0.3 and 0.30000000000000004.
                Some(last)
                    if last.is_point()
                        && (node.x - last.centre).abs() <= node.x.abs() * X::from(1e-15) =>
                {
                    *last = SampleGroup::from_point(
                        if count > last.count {
                            node.x
                        } else {
                            last.centre
                        },
                        last.count + count,
                    );
                }
                _ => self.all.push(SampleGroup::from_point(node.x, count)).ok()?,
            }
        }
        Some(())
    }

    /// The groups that contain no other group, ascending. Valid after reading and before sorting.
    pub fn get_leaves(&mut self) -> &mut [SampleGroup<X>] {
        &mut self.all[..self.leaf_count]
    }

    /// The number of equal-count cells with the same resolution; infinite for exact samples.
    pub fn compute_resolution(&self) -> f32 {
        let cells = self
            .all
            .iter()
            .filter(|group| matches!(group.shape, GroupShape::Cell { .. }));
        let count = sum_counts(&self.all);
        count * count / cells.fold(0.0, |sum, group| sum + group.count * group.count)
    }

    /// Removes empty groups and sorts the others by centre.
    pub fn sort_by_centre(&mut self) {
        self.all.retain(|group| group.count > 0.0);
        self.all.sort_unstable_by_key(|group| group.centre.to_key());
    }

    /// Sums `groups` over the intervals between `knots`. Samples outside are clamped to the ends.
    pub fn accumulate_moments(
        &self,
        groups: &[SampleGroup<X>],
        knots: &[X],
        moments: &mut [IntervalMoments],
    ) {
        let mut rest = groups;
        moments.fill(IntervalMoments::default());
        for interval in 0..moments.len() {
            let (start, end) = (knots[interval], knots[interval + 1]);
            let is_last = interval + 1 == moments.len();
            let inside;
            (inside, rest) =
                rest.split_at(rest.partition_point(|group| is_last || group.centre < end));
            let per_width = 1.0 / (end - start).to_f32();
            let mut contained = IntervalMoments::default();
            for group in inside {
                let u = ((group.centre - start).to_f32() * per_width).clamp(0.0, 1.0);
                // The group's maximum extent and its central moments, in units of the interval width.
                let (extent, mean, variance, third_moment) = match group.shape {
                    GroupShape::Point => (0.0, u, 0.0, 0.0),
                    GroupShape::Cell {
                        width,
                        variance,
                        third_moment,
                        ..
                    } => {
                        let width = width * per_width;
                        (
                            width,
                            u,
                            variance * width * width,
                            third_moment * width * width * width,
                        )
                    }
                    GroupShape::Rounded { slope, .. } => {
                        let width = (group.to - group.from).to_f32() * per_width;
                        let middle = (group.from - start).to_f32() * per_width + 0.5 * width;
                        let extent = if slope.abs() < 0.5 { width } else { 1.0 };
                        (
                            extent,
                            middle + slope * width / 12.0,
                            width * width / 12.0,
                            0.0,
                        )
                    }
                };
                if extent <= u.min(1.0 - u) {
                    contained.add_samples(mean, group.count, group.count);
                    add_scaled(
                        &mut contained.powers,
                        [0.0, 0.0, variance, third_moment + 3.0 * mean * variance],
                        group.count,
                    );
                } else {
                    self.distribute_group(group, knots, moments);
                }
            }
            add_scaled(&mut moments[interval].powers, contained.powers, 1.0);
            moments[interval].group_count_sum += contained.group_count_sum;
        }
    }

    /// Distributes a group over the intervals that it overlaps.
    fn distribute_group(
        &self,
        group: &SampleGroup<X>,
        knots: &[X],
        moments: &mut [IntervalMoments],
    ) {
        let (spread, from, to) = match group.shape {
            GroupShape::Cell { index, .. } => {
                let cell = self.samples.cell(index as usize);
                (
                    Some(cell.fit_density_within(self.range.0, self.range.1)),
                    cell.span.start(),
                    cell.span.end(),
                )
            }
            _ => (None, group.from, group.to),
        };
        let inner = &knots[1..moments.len()];
        let first = inner.partition_point(|&knot| knot <= from);
        let last = inner.partition_point(|&knot| knot < to).max(first);
        for interval in first..=last {
            let (start, end) = (knots[interval], knots[interval + 1]);
            let low = if interval == first {
                X::NEG_INFINITY
            } else {
                start
            };
            let high = if interval == last { X::INFINITY } else { end };
            let mut add_node = |x: X, count: f32| {
                let u = ((x - start) / (end - start)).to_f32().clamp(0.0, 1.0);
                moments[interval].add_samples(u, count, group.count);
            };
            if let Some(spread) = spread {
                for node in spread.compute_nodes_between(low, high) {
                    add_node(node.x, node.weight * self.count_per_weight);
                }
            } else if let GroupShape::Rounded { slope, curvature } = group.shape {
                let density = |t: f32| exp((t - 0.5) * (slope + (t - 0.5) * curvature));
                let total: f32 = GAUSS_5.iter().map(|&(t, weight)| weight * density(t)).sum();
                let [low, high] =
                    [low, high].map(|x| ((x - from) / (to - from)).to_f32().clamp(0.0, 1.0));
                for (coordinate, weight) in GAUSS_5 {
                    let t = low + coordinate * (high - low);
                    let share = weight * (high - low) * density(t) / total;
                    add_node(from + (to - from) * X::from(t), share * group.count);
                }
            }
        }
    }
}

/// The total count of `groups`.
pub(super) fn sum_counts<X>(groups: &[SampleGroup<X>]) -> f32 {
    groups.iter().map(|group| group.count).sum()
}

/// The range from the group that contains the first decile to the group that contains the ninth.
pub(super) fn find_interdecile_range<X: Real>(groups: &[SampleGroup<X>]) -> Bounds<X> {
    let tail = 0.1 * sum_counts(groups);
    let exceeds_tail = || {
        let mut cumulative_count = 0.0;
        move |group: &&SampleGroup<X>| {
            cumulative_count += group.count;
            cumulative_count > tail
        }
    };
    Bounds {
        low: groups
            .iter()
            .find(exceeds_tail())
            .map_or(X::ZERO, |group| group.from),
        high: groups
            .iter()
            .rfind(exceeds_tail())
            .map_or(X::ZERO, |group| group.to),
    }
}
