//! The integral of a piecewise linear curve.

/// Resamples a curve on any scale without losing a narrow peak between two sample points.
#[derive(Default)]
pub struct CurveIntegral {
    /// (x, height), by ascending x.
    points: Vec<(f64, f64)>,
    /// The cumulative integral at each point.
    cumulative_areas: Vec<f64>,
}

impl CurveIntegral {
    pub fn new(x: &[f64], heights: &[f32]) -> Self {
        let points = x
            .iter()
            .zip(heights)
            .map(|(&x, &height)| (x, f64::from(height)));
        let mut points: Vec<_> = points
            .filter(|(x, height)| x.is_finite() && height.is_finite())
            .collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut cumulative_areas = vec![0.0; points.len()];
        for (i, [left, right]) in points.array_windows().enumerate() {
            cumulative_areas[i + 1] =
                cumulative_areas[i] + (right.0 - left.0) * left.1.midpoint(right.1);
        }
        Self {
            points,
            cumulative_areas,
        }
    }

    pub fn get_total(&self) -> f64 {
        self.cumulative_areas.last().copied().unwrap_or(0.0)
    }

    pub fn integrate_to(&self, x: f64) -> f64 {
        match self.points.partition_point(|point| point.0 <= x) {
            0 => 0.0,
            after if after == self.points.len() => self.get_total(),
            after => {
                let (left, right) = (self.points[after - 1], self.points[after]);
                let height = left.1 + (right.1 - left.1) * ((x - left.0) / (right.0 - left.0));
                self.cumulative_areas[after - 1] + (x - left.0) * left.1.midpoint(height)
            }
        }
    }

    /// The integral between each pair of adjacent `edges`.
    pub fn integrate_bins(&self, edges: &[f64]) -> Vec<f64> {
        let cumulative_areas: Vec<_> = edges.iter().map(|&edge| self.integrate_to(edge)).collect();
        cumulative_areas
            .array_windows()
            .map(|[left, right]| (right - left).max(0.0))
            .collect()
    }

    /// The midpoints of `count` intervals of equal area.
    pub fn compute_quantiles(&self, count: usize) -> impl Iterator<Item = f64> {
        (0..count).filter_map(move |i| {
            let sum = self.get_total() * (i as f64 + 0.5) / count as f64;
            let after = self
                .cumulative_areas
                .partition_point(|&reached| reached < sum);
            let (left, right) = (
                self.points.get(after.checked_sub(1)?)?,
                self.points.get(after)?,
            );
            let fraction = (sum - self.cumulative_areas[after - 1])
                / (self.cumulative_areas[after] - self.cumulative_areas[after - 1]);
            Some(left.0 + fraction * (right.0 - left.0))
        })
    }
}
