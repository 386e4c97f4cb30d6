//! The Sheather–Jones bandwidth, with fallbacks for degenerate data.

use super::{Kernel, Ranks, Summary, Sweep};
use crate::Real;
use crate::math::{exp, select_quantile};
use crate::sketch::{Binned, Sums};
use libm::{logf, powf};

/// The number of evenly spaced quantiles over which expectations are averaged.
const MAX_PROBE_COUNT: usize = 256;

/// The maximum secant acceleration of an iteration step.
const MAX_SECANT_FACTOR: f32 = 4.0;

/// The bandwidth that minimises the estimated integrated squared error; `None` only for an empty sketch.
///
/// It is the solve-the-equation rule of Sheather and Jones (1991), converted to the given kernel. It
/// does not depend on the units or the origin. It differs from the rule where that fails:
///
/// - On rounded readings it is at least 0.6 of the rounding step, so that the curve is smooth.
/// - For narrow, distant modes the scale is the modes' width, not their distance.
/// - For a constant it is a thousandth of the value, or of 1 for the constant 0.
///
/// It takes about ten passes over the cells, and 5 KiB of stack.
pub fn automatic_bandwidth<X: Real, T: Sums>(
    samples: &dyn Binned<X, T>,
    kernel: Kernel,
) -> Option<X> {
    select_bandwidth(samples, kernel, samples.totals().effective_count())
}

/// The [`automatic_bandwidth`] for `count` independent samples.
pub(super) fn select_bandwidth<X: Real, T: Sums>(
    samples: &dyn Binned<X, T>,
    kernel: Kernel,
    count: f32,
) -> Option<X> {
    let (totals, count) = (samples.totals(), count.max(1.0));
    let mut ranks = Ranks::new(samples)?;
    let mut probes = [X::ZERO; MAX_PROBE_COUNT];
    let probes = &mut probes[..(totals.count.min(MAX_PROBE_COUNT as u64) as usize)];
    let per_probe = 1.0 / probes.len() as f32;
    for (index, probe) in probes.iter_mut().enumerate() {
        *probe = ranks.inverse_cdf((index as f32 + 0.5) * per_probe);
    }

    let quartiles = (
        ranks.quantile(X::from(0.25))?,
        ranks.quantile(X::from(0.75))?,
    );
    let sd = Summary::of(samples)?.sd.unwrap_or(X::ZERO);
    let gap = compute_median_gap(probes);
    let robust = (quartiles.1 - quartiles.0) / X::from(1.349);
    let scales = [
        robust.select_min(sd),
        gap,
        probes[0].abs() * X::from(1e-3),
        X::from(1e-3),
    ];
    let usable = |scale: &X| scale.is_finite() && (X::from(1e6) / *scale).is_finite();
    let mut scale = scales.into_iter().find(usable)?;
    if gap == X::ZERO {
        return Some(scale * X::from(kernel.per_gaussian_bandwidth()));
    }

    let normal_reference = 1.06 * powf(count, -0.2);
    let mut bandwidth = normal_reference;
    for _ in 0..4 {
        let min_bandwidth = (0.6 * (gap / scale).to_f32()).max(1e-5);
        bandwidth = RoughnessEstimator {
            samples,
            probes,
            scale,
        }
        .solve_bandwidth(count, min_bandwidth)
        .unwrap_or(normal_reference)
        .max(min_bandwidth);
        // A bandwidth this small means that the density's features are far narrower than its spread.
        if bandwidth > normal_reference / 16.0 || bandwidth <= min_bandwidth {
            break;
        }
        scale = scale * X::from(bandwidth / normal_reference);
        bandwidth = normal_reference;
    }
    let bandwidth = scale * X::from(bandwidth * kernel.per_gaussian_bandwidth());
    [bandwidth, scale]
        .into_iter()
        .find(usable)
        .or(Some(X::from(1.0)))
}

/// The median distance between distinct neighbours, or 0 if all are equal.
fn compute_median_gap<X: Real>(probes: &[X]) -> X {
    let gaps = probes
        .windows(2)
        .map(|pair| pair[1] - pair[0])
        .filter(|&gap| gap > X::ZERO);
    select_quantile::<X, MAX_PROBE_COUNT>(gaps, 0.5)
}

/// Estimates integrated squared derivatives of the density, with lengths in units of `scale`.
struct RoughnessEstimator<'a, X, T> {
    samples: &'a dyn Binned<X, T>,
    probes: &'a [X],
    scale: X,
}

impl<X: Real, T: Sums> RoughnessEstimator<'_, X, T> {
    /// ∫f″², as the mean fourth derivative of an estimate with this pilot bandwidth.
    fn estimate_second_derivative_roughness(&self, pilot: f32) -> Option<f32> {
        self.compute_mean_derivative(pilot, 5.0, |square| 3.0 + square * (square - 6.0))
    }

    /// ∫f‴², as minus the mean sixth derivative.
    fn estimate_third_derivative_roughness(&self, pilot: f32) -> Option<f32> {
        self.compute_mean_derivative(pilot, 7.0, |square| {
            15.0 - square * (45.0 + square * (square - 15.0))
        })
    }

    fn compute_mean_derivative(
        &self,
        pilot: f32,
        power: f32,
        hermite: impl Fn(f32) -> f32,
    ) -> Option<f32> {
        let mut sums = [0.0; MAX_PROBE_COUNT];
        let sweep = Sweep::new(self.samples, Kernel::Gaussian, self.scale * X::from(pilot))
            .with_wide_cells();
        sweep.accumulate_terms(self.probes, &mut sums, |z| {
            hermite(z * z) * Kernel::Gaussian.pdf(z)
        });
        let mean =
            sums.iter().sum::<f32>() / self.samples.totals().weight / self.probes.len() as f32;
        Some(mean / powf(pilot, power)).filter(|value| *value > 0.0 && value.is_finite())
    }

    /// Solves h = (∫w² / n∫f″²)^⅕, where the pilot for ∫f″² itself depends on h (their equation 12).
    fn solve_bandwidth(&self, count: f32, min_bandwidth: f32) -> Option<f32> {
        let second = self.estimate_second_derivative_roughness(
            (1.24 * powf(count, -1.0 / 7.0)).max(min_bandwidth),
        )?;
        let third = self.estimate_third_derivative_roughness(
            (1.23 * powf(count, -1.0 / 9.0)).max(min_bandwidth),
        )?;
        let pilot_factor = 1.357 * powf(second / third, 1.0 / 7.0);
        let optimal_bandwidth =
            |curvature: f32| powf(Kernel::Gaussian.roughness() / (count * curvature), 0.2);
        let mut bandwidth = optimal_bandwidth(second);
        // Fixed-point iteration converges slowly on fine detail, so it uses secant steps in log space.
        let (mut last_error, mut last_step) = (0.0, 0.0);
        for _ in 0..16 {
            let Some(curvature) = self
                .estimate_second_derivative_roughness(pilot_factor * powf(bandwidth, 5.0 / 7.0))
            else {
                break;
            };
            let error = logf(optimal_bandwidth(curvature) / bandwidth);
            let secant_factor = if last_step == 0.0 {
                1.0
            } else {
                (last_step / (last_error - error)).abs()
            };
            let step = error * secant_factor.clamp(1.0, MAX_SECANT_FACTOR);
            bandwidth *= exp(step);
            if bandwidth <= min_bandwidth || step.abs() < 0.005 {
                break;
            }
            (last_error, last_step) = (error, step);
        }
        Some(bandwidth)
    }
}
