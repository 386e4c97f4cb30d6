//! The evaluation grid for plotting a regression curve.

use super::Smoother;
use super::clusters::slice_clusters;
use crate::Real;

/// An x further from the central range than this many times its width is an outlier.
const OUTLIER_DISTANCE: f32 = 5.0;
/// The minimum number of grid steps across the central range.
const MIN_GRID_STEPS: f32 = 100.0;

impl<X: Real> Smoother<'_, X> {
    /// Fills `points` with ascending positions across the rows, and returns the used prefix.
    ///
    /// Outliers of x are omitted, and a wide gap gets one point, so that the plotted line breaks there.
    pub fn grid<'p>(&self, points: &'p mut [X]) -> &'p [X] {
        let unit = self.bandwidth / X::from(self.kernel.per_gaussian_bandwidth());
        let (low, high) = self.regression.find_central_range();
        let (mut step, mut margin) = (unit / X::from(3.0), X::INFINITY);
        if low < high {
            step = step.select_min(self.regression.extent / X::from(MIN_GRID_STEPS));
            margin = (high - low) * X::from(OUTLIER_DISTANCE);
        }
        while step > X::ZERO && step.is_finite() {
            let gap = (unit * X::from(10.0)).select_max(step * X::from(2.0));
            if let Some(count) = self.fill_grid(points, (low - margin, high + margin), step, gap) {
                return &points[..count];
            }
            step = step * X::from(1.5);
        }
        &[]
    }

    /// Covers each run of rows without a `gap` evenly, or returns `None` if `points` is too short.
    fn fill_grid(&self, points: &mut [X], (low, high): (X, X), step: X, gap: X) -> Option<usize> {
        let mut count = 0_usize;
        let mut previous = None;
        for run in
            slice_clusters(self.regression.clusters, low, high).chunk_by(|a, b| b.x - a.x <= gap)
        {
            let (from, to) = (run[0].x, run[run.len() - 1].x);
            let steps = (((to - from) / step).to_f32() as usize).saturating_add(1);
            if steps > points.len() {
                return None;
            }
            let midway = previous.replace(to).map(|end| (end + from) * X::from(0.5));
            let across = (0..steps)
                .map(|i| from + (to - from) * (X::from(i as f32) / X::from(steps as f32)));
            for x in midway.into_iter().chain(across).chain([to]) {
                *points.get_mut(count)? = x;
                count += usize::from(x.is_finite() && (count == 0 || points[count - 1] < x));
            }
        }
        Some(count)
    }
}
