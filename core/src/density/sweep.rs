//! Sums of a kernel over a sketch, at many points in one pass over the cells.

use super::Kernel;
use crate::sketch::{Binned, Cell, CellDensity, DyadicInterval, Node, Sums};
use crate::{Real, simd};
use core::ops::Range;

/// A distance in bandwidths that exceeds the radius of every kernel.
const MAX_DISTANCE: f32 = 32.0;

/// Cells are merged up to this fraction of the bandwidth, and sliced above it.
const MAX_CELL_WIDTH: f32 = 1.0 / 3.0;

/// Above this cell count, a kernel with breakpoints gets merged cells that are 2² times narrower,
/// because the members of a merged cell are read individually at a breakpoint.
const MAX_SMALL_CELL_COUNT: usize = 320;
const BREAKPOINT_EXTRA_LEVELS: i16 = 2;

/// Receives the terms of a kernel sum from a [`Sweep`].
pub trait SweepVisitor<X, T> {
    /// `node`, which represents samples of `cell`, is within the kernel radius of these `points`.
    fn visit_node(&mut self, points: Range<usize>, node: Node<X>, cell: &Cell<X, T>);

    /// `weight` lies below the kernel support of these `points`.
    fn visit_weight_below(&mut self, _points: Range<usize>, _weight: f32) {}
}

/// Pairs the samples of a sketch with the evaluation points within their kernel radius.
///
/// Cells much narrower than the bandwidth are merged, and wider ones are sliced, so that each point
/// sums about a hundred nodes for any sample count. The error is about 10⁻⁵ of the kernel's peak.
/// At a breakpoint of the kernel, cells are read individually and split at the breakpoint, so exact
/// samples give exact sums with the box kernel.
#[derive(Clone, Copy)]
pub struct Sweep<'a, X, T> {
    samples: &'a dyn Binned<X, T>,
    kernel: Kernel,
    bandwidth: X,
    max_cell_width: f32,
    /// Samples are mapped to `shift + x`, or to `shift − x` if `flipped`.
    shift: X,
    flipped: bool,
}

/// Samples whose range is small relative to the bandwidth.
struct Segment<'a, X, T> {
    from: X,
    to: X,
    nodes: &'a [Node<X>],
    cell: &'a Cell<X, T>,
    /// The indices of the cells merged into `cell`, or `None` if the segment is a slice of it.
    members: Option<Range<usize>>,
}

impl<'a, X: Real, T: Sums> Sweep<'a, X, T> {
    /// A sweep with a positive, finite `bandwidth`.
    pub fn new(samples: &'a dyn Binned<X, T>, kernel: Kernel, bandwidth: X) -> Self {
        Self {
            samples,
            kernel,
            bandwidth,
            max_cell_width: MAX_CELL_WIDTH,
            shift: X::ZERO,
            flipped: false,
        }
    }

    /// The same sweep in about half the time, with 16 times the error.
    pub(super) fn with_wide_cells(self) -> Self {
        Self {
            max_cell_width: 2.0 * MAX_CELL_WIDTH,
            ..self
        }
    }

    /// The same sweep over transformed samples: `shift + x`, or `shift − x` if `flipped`.
    pub(super) fn with_reflection(self, shift: X, flipped: bool) -> Self {
        Self {
            shift,
            flipped,
            ..self
        }
    }

    /// Passes every term to `visitor`. Each ascending run of `points` costs one pass.
    pub fn visit_terms(&self, points: &[X], visitor: &mut dyn SweepVisitor<X, T>) {
        let mut first = 0;
        for ascending in points.chunk_by(|a, b| a <= b) {
            let end = first + ascending.len();
            SweepPass {
                sweep: self,
                points: &points[..end],
                first,
                visitor,
            }
            .visit_cells();
            first = end;
        }
    }

    fn transform_position(&self, x: X) -> X {
        if self.flipped {
            self.shift - x
        } else {
            self.shift + x
        }
    }

    fn invert_position(&self, x: X) -> X {
        if self.flipped {
            self.shift - x
        } else {
            x - self.shift
        }
    }

    fn fit_density(&self, cell: &Cell<X, T>) -> CellDensity<X> {
        let totals = self.samples.totals();
        cell.fit_density_within(totals.min, totals.max)
    }

    fn scale_by_bandwidth(&self, z: f32) -> X {
        X::from(z) * self.bandwidth
    }
}

/// A sweep over the ascending points from index `first` on.
struct SweepPass<'a, 'b, X, T> {
    sweep: &'a Sweep<'b, X, T>,
    points: &'a [X],
    first: usize,
    visitor: &'a mut dyn SweepVisitor<X, T>,
}

impl<X: Real, T: Sums> SweepPass<'_, '_, X, T> {
    fn visit_cells(&mut self) {
        let Sweep {
            samples,
            bandwidth,
            kernel,
            max_cell_width,
            ..
        } = *self.sweep;
        let level = X::ZERO
            .find_common_level(bandwidth * X::from(max_cell_width))
            .unwrap_or(0)
            - 1;
        let level = level.max(-X::BIAS);
        let (count, mut index) = (samples.cell_count(), 0);
        let is_refined = count > MAX_SMALL_CELL_COUNT && !kernel.breakpoints().is_empty();
        let merge_level = if is_refined {
            level - BREAKPOINT_EXTRA_LEVELS
        } else {
            level
        };
        while index < count {
            let (mut cell, start) = (samples.cell(index), index);
            index += 1;
            if cell.span.level() > level {
                if cell.weight() > 0.0 {
                    self.visit_slices(&cell);
                }
                continue;
            }
            let group = DyadicInterval::from_position(
                cell.span.start(),
                merge_level.max(cell.span.level()),
            );
            while index < count {
                let next = samples.cell(index);
                if !group.contains(next.span) {
                    break;
                }
                if cell.span != group {
                    let first = core::mem::replace(&mut cell, Cell::empty(group));
                    cell.merge_nested(&first);
                }
                cell.merge_nested(&next);
                index += 1;
            }
            let (from, to) = (cell.span.start(), cell.span.end());
            self.visit_segment(&Segment {
                from,
                to,
                nodes: &cell.compute_nodes(),
                cell: &cell,
                members: Some(start..index),
            });
        }
    }

    /// Slices a wide cell within the kernel radius of a point, and skips the rest in single steps.
    fn visit_slices(&mut self, cell: &Cell<X, T>) {
        let (spread, sweep) = (self.sweep.fit_density(cell), self.sweep);
        let (step, radius) = (
            sweep.bandwidth,
            sweep.scale_by_bandwidth(sweep.kernel.support_radius()),
        );
        let (mut from, end) = (cell.span.start(), cell.span.end());
        let mut after = X::NEG_INFINITY;
        while from < end {
            // The nearest point whose kernel overlaps the rest of the cell.
            let nearest = if sweep.flipped {
                self.count_below(sweep.transform_position(from - radius))
                    .checked_sub(1)
                    .filter(|&index| index >= self.first)
            } else {
                Some(self.count_below(sweep.transform_position(from - radius)))
            };
            let nearest = nearest.and_then(|index| self.points.get(index));
            let skip_until = nearest.map_or(end, |&t| sweep.invert_position(t) - radius);
            let to = skip_until.select_max(from + step).select_min(end);
            // A step that rounds to zero ends the cell.
            let to = if to > from { to } else { end };
            self.visit_segment(&Segment {
                from: after.select_max(from),
                to,
                nodes: &spread.compute_nodes_between(after, to),
                cell,
                members: None,
            });
            (from, after) = (to, to);
        }
    }

    fn visit_segment(&mut self, segment: &Segment<'_, X, T>) {
        let sweep = self.sweep;
        let (a, b) = (
            sweep.transform_position(segment.from),
            sweep.transform_position(segment.to),
        );
        // The margin prevents rounding error from excluding a sample exactly on a breakpoint.
        let margin = sweep.scale_by_bandwidth(1e-5);
        let (low, high) = (a.select_min(b) - margin, a.select_max(b) + margin);
        let radius = sweep.scale_by_bandwidth(sweep.kernel.support_radius());
        let (mut next, end) = (
            self.count_below(low - radius),
            self.count_through(high + radius),
        );
        for &breakpoint in sweep.kernel.breakpoints() {
            let offset = sweep.scale_by_bandwidth(breakpoint);
            let from = self.count_below(low + offset).max(next);
            let to = self.count_through(high + offset).max(from);
            self.emit_nodes(next..from, segment.nodes, segment.cell);
            (from..to).for_each(|point| self.visit_breakpoint(point, segment));
            next = to;
        }
        self.emit_nodes(next..end, segment.nodes, segment.cell);
        self.visitor.visit_weight_below(
            end..self.points.len(),
            segment.nodes.iter().map(|node| node.weight).sum(),
        );
    }

    fn visit_breakpoint(&mut self, point: usize, segment: &Segment<'_, X, T>) {
        let Some(members) = segment.members.clone() else {
            let after = if segment.from > segment.cell.span.start() {
                segment.from
            } else {
                X::NEG_INFINITY
            };
            return self.split_at_breakpoints(point, segment.cell, after, segment.to);
        };
        for index in members {
            let cell = self.sweep.samples.cell(index);
            self.split_at_breakpoints(point, &cell, X::NEG_INFINITY, cell.span.end());
        }
    }

    /// Visits the samples of `cell` in (`after`, `to`] for one point, split at the kernel's breakpoints.
    fn split_at_breakpoints(&mut self, point: usize, cell: &Cell<X, T>, after: X, to: X) {
        let sweep = self.sweep;
        let centre = sweep.invert_position(self.points[point]);
        let inside = |x: &X| after.select_max(cell.span.start()) < *x && *x < to;
        // A segment is narrower than the distance between two breakpoints.
        let cut = sweep
            .kernel
            .breakpoints()
            .iter()
            .map(|&breakpoint| centre + sweep.scale_by_bandwidth(breakpoint))
            .find(inside);
        if cut.is_none() && after < cell.span.start() && to >= cell.span.end() {
            return self.emit_nodes(point..point + 1, &cell.compute_nodes(), cell);
        }
        let (spread, cut) = (self.sweep.fit_density(cell), cut.unwrap_or(to));
        self.emit_nodes(
            point..point + 1,
            &spread.compute_nodes_between(after, cut),
            cell,
        );
        self.emit_nodes(
            point..point + 1,
            &spread.compute_nodes_between(cut, to),
            cell,
        );
    }

    fn emit_nodes(&mut self, points: Range<usize>, nodes: &[Node<X>], cell: &Cell<X, T>) {
        for node in nodes
            .iter()
            .filter(|node| node.weight > 0.0 && !points.is_empty())
        {
            self.visitor.visit_node(
                points.clone(),
                Node {
                    x: self.sweep.transform_position(node.x),
                    ..*node
                },
                cell,
            );
        }
    }

    /// The index of the first point at or above `x`.
    fn count_below(&self, x: X) -> usize {
        self.first + self.points[self.first..].partition_point(|&t| t < x)
    }

    /// The index of the first point above `x`.
    fn count_through(&self, x: X) -> usize {
        self.first + self.points[self.first..].partition_point(|&t| t <= x)
    }
}

struct SumVisitor<'a, X, F> {
    points: &'a [X],
    sums: &'a mut [f32],
    bandwidth: X,
    term: F,
    /// Whether weight below the kernel support is included, as in a cdf.
    cumulative: bool,
}

impl<X: Real, T: Sums> Sweep<'_, X, T> {
    /// Adds Σ weight·`term`((t − x) / bandwidth) to `sums` for each of the `points` t, where `term`
    /// is 0 outside the kernel's support, or rises from 0 to 1 across it.
    pub(super) fn accumulate_terms(
        &self,
        points: &[X],
        sums: &mut [f32],
        term: impl Fn(f32) -> f32,
    ) {
        let count = points.len().min(sums.len());
        let (points, sums) = (&points[..count], &mut sums[..count]);
        let cumulative = term(MAX_DISTANCE) > 0.5;
        self.visit_terms(
            points,
            &mut SumVisitor {
                points,
                sums,
                bandwidth: self.bandwidth,
                term,
                cumulative,
            },
        );
    }
}

impl<X: Real, T, F: Fn(f32) -> f32> SweepVisitor<X, T> for SumVisitor<'_, X, F> {
    fn visit_node(&mut self, range: Range<usize>, node: Node<X>, _: &Cell<X, T>) {
        let (points, sums) = (&self.points[range.clone()], &mut self.sums[range]);
        let (per_bandwidth, term) = (X::from(1.0) / self.bandwidth, &self.term);
        simd::dispatch_closure(
            #[inline(always)]
            || {
                for (sum, &t) in sums.iter_mut().zip(points) {
                    // A distance can overflow near the type's limits; the clamp also removes NaN.
                    let z = (-MAX_DISTANCE)
                        .select_max(((t - node.x) * per_bandwidth).to_f32())
                        .select_min(MAX_DISTANCE);
                    *sum += node.weight * term(z);
                }
            },
        );
    }

    fn visit_weight_below(&mut self, range: Range<usize>, weight: f32) {
        if self.cumulative {
            self.sums[range].iter_mut().for_each(|sum| *sum += weight);
        }
    }
}
