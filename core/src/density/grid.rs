//! The evaluation grid for plotting a kernel density.

use super::{Kernel, KernelDensity};
use crate::Real;
use crate::sketch::Sums;

/// The minimum grid spacing, in Gaussian bandwidths.
const MIN_GRID_STEP: f32 = 1.0 / 8.0;

impl<X: Real, T: Sums> KernelDensity<'_, X, T> {
    /// Fills `points` with ascending positions that cover the density, and returns the used prefix.
    ///
    /// The grid covers the samples and skips empty gaps. If `points` is too short for that, it covers
    /// the regions with most weight and omits isolated outliers. O(cells).
    pub fn grid<'p>(&self, points: &'p mut [X]) -> &'p [X] {
        let unit = self.bandwidth / X::from(self.kernel.per_gaussian_bandwidth());
        let totals = self.samples.totals();
        let (mut step, mut min_weight) = (MIN_GRID_STEP, 0.0);
        while min_weight < 1.0 {
            if let Some(count @ 1..) =
                self.fill_grid(points, unit * X::from(step), min_weight * totals.weight)
            {
                return &points[..count];
            }
            // Widens the step until it just resolves a kernel, then omits low-weight regions.
            if step < 0.5 || min_weight > 0.002 {
                step *= 1.5;
            }
            if step >= 0.5 {
                min_weight = (2.0 * min_weight).max((1.0 / totals.count as f32).clamp(1e-6, 1e-3));
            }
        }
        let count = points.len().min(1);
        points[..count].fill(totals.min);
        &points[..count]
    }

    /// Covers the neighbourhood of each cell evenly, or returns `None` if `points` is too short.
    fn fill_grid(&self, points: &mut [X], step: X, min_weight: f32) -> Option<usize> {
        let totals = self.samples.totals();
        let radius = X::from(self.kernel.support_radius()) * self.bandwidth + step;
        let visible = X::from(get_visible_radius(self.kernel)) * self.bandwidth;
        let mut count = 0usize;
        let mut push = |x: X| {
            let x = x.select_max(self.bounds.low).select_min(self.bounds.high);
            if x.is_finite() && count.checked_sub(1).is_none_or(|last| points[last] < x) {
                *points.get_mut(count)? = x;
                count += 1;
            }
            Some(())
        };
        let (mut last, mut covered, mut skipped) = (X::NEG_INFINITY, X::NEG_INFINITY, 0.0);
        let mut cells = self.samples.cells().peekable();
        while let Some(cell) = cells.next() {
            let [from, to] = [cell.span.start(), cell.span.end()]
                .map(|x| x.select_max(totals.min).select_min(totals.max));
            let has_finer = cells
                .peek()
                .is_some_and(|next| cell.span.contains(next.span));
            // Low-weight cells are skipped until their sum reaches `min_weight`.
            skipped += cell.weight();
            if skipped < min_weight || has_finer || to + step <= to {
                continue;
            }
            // A line drawn across a gap must start and end at zero.
            if covered.is_finite() && covered + radius + radius < from {
                push(covered + radius)?;
                push(from - radius)?;
            }
            // The density in a wide cell is smooth, so a few points suffice.
            if to - from > visible && covered.is_finite() && to < totals.max {
                cell.compute_nodes()
                    .iter()
                    .try_for_each(|node| push(node.x))?;
            } else {
                for x in [from, to] {
                    let mut next = (last + step).select_max(x - visible - step);
                    while next > last && last < x + visible {
                        push(next)?;
                        (last, next) = (next, next + step);
                    }
                }
            }
            (covered, skipped) = (to, 0.0);
        }
        Some(count)
    }
}

/// The distance beyond which the kernel is below 10⁻³ of its peak.
fn get_visible_radius(kernel: Kernel) -> f32 {
    match kernel {
        Kernel::Gaussian => 3.8,
        Kernel::Laplace => 7.0,
        Kernel::Box | Kernel::Epanechnikov => 1.0,
    }
}
