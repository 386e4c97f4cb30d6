//! The density of a device's spline moments.

use crate::report::SplineFit;
use crate::types::DeviceSpline;
use densight_core::spline::{Basis, Gram, SplineDensity};

const MAX_SPLINES: usize = 64;
/// The number of points in each knot interval at which a device's spline is evaluated.
const POINTS_PER_INTERVAL: u8 = 4;

pub fn fit_spline(spline: &DeviceSpline) -> Option<SplineFit> {
    let (knots, (count, _, sums)) = (&spline.knots, &spline.moments);
    let basis = Basis::<f32, MAX_SPLINES>::new(knots).ok()?;
    let weight: f32 = sums.iter().map(|&sum| sum as f32).sum();
    let means = std::array::from_fn(|j| sums.get(j).map_or(0.0, |&sum| sum as f32 / weight));
    let density = SplineDensity::new(Gram::new(&basis).solve(&means))?;
    let interpolate_points = |pair: &[f32]| {
        let (from, step) = (
            pair[0],
            (pair[1] - pair[0]) / f32::from(POINTS_PER_INTERVAL),
        );
        (0..POINTS_PER_INTERVAL).map(move |i| from + f32::from(i) * step)
    };
    let x: Vec<f32> = knots
        .windows(2)
        .flat_map(interpolate_points)
        .chain(knots.last().copied())
        .collect();
    let pdf = x.iter().map(|&x| density.pdf(x)).collect();
    Some(SplineFit {
        count: *count,
        x,
        pdf,
    })
}
