//! The kernel density estimate.

use super::bandwidth::select_bandwidth;
use super::{EstimateError, Kernel, Sweep, automatic_bandwidth};
use crate::Real;
use crate::dependence::Dependence;
use crate::math::Z95;
use crate::sketch::{Binned, Moments, Sums};
use core::f32::consts::SQRT_2;

/// The maximum bandwidth, in widths of the bounds. It already gives the uniform density.
const MAX_RELATIVE_BANDWIDTH: f32 = 8.0;

/// The support of a density. An open side is infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds<X> {
    /// The lower bound.
    pub low: X,
    /// The upper bound.
    pub high: X,
}

impl<X: Real> Bounds<X> {
    /// The whole real line.
    pub const NONE: Self = Self {
        low: X::NEG_INFINITY,
        high: X::INFINITY,
    };

    /// Whether `x` is within the bounds.
    pub fn contains(&self, x: X) -> bool {
        self.low <= x && x <= self.high
    }
}

/// f(t) = Σ w((t − Xᵢ)/λ) / nλ, for a kernel w and a bandwidth λ.
///
/// With [`Bounds`], kernel mass outside a bound is reflected, so the density has no boundary bias
/// in its level and still integrates to 1. The samples should lie within the bounds.
///
/// Each method makes one pass over the cells and about a hundred kernel evaluations per point. Outputs
/// are filled up to the length of the shorter slice.
///
/// ```
/// use densight_core::density::{Kernel, KernelDensity};
/// use densight_core::sketch::Sketch;
///
/// let mut sketch = Sketch::<f64, 64>::new();
/// sketch.extend(&[1.0, 2.0, 2.5]);
/// let samples = sketch.view();
/// let density = KernelDensity::new(&samples, Kernel::Box, 1.0).unwrap();
/// let mut pdf = [0.0; 2];
/// density.pdf(&[2.0, 4.0], &mut pdf);
/// assert_eq!(pdf, [0.5, 0.0]);
/// ```
#[derive(Clone, Copy)]
pub struct KernelDensity<'a, X, T = Moments> {
    pub(super) samples: &'a dyn Binned<X, T>,
    pub(super) kernel: Kernel,
    pub(super) bandwidth: X,
    pub(super) bounds: Bounds<X>,
}

impl<'a, X: Real, T: Sums> KernelDensity<'a, X, T> {
    /// The estimate with this bandwidth.
    pub fn new(
        samples: &'a dyn Binned<X, T>,
        kernel: Kernel,
        bandwidth: X,
    ) -> Result<Self, EstimateError> {
        if samples.totals().is_empty() {
            return Err(EstimateError::NoSamples);
        }
        if !(bandwidth > X::ZERO && bandwidth.is_finite() && (X::from(1.0) / bandwidth).is_finite())
        {
            return Err(EstimateError::InvalidBandwidth);
        }
        Ok(Self {
            samples,
            kernel,
            bandwidth,
            bounds: Bounds::NONE,
        })
    }

    /// The estimate with the [`automatic_bandwidth`]. It fails only for an empty sketch.
    pub fn automatic(samples: &'a dyn Binned<X, T>, kernel: Kernel) -> Result<Self, EstimateError> {
        let bandwidth = automatic_bandwidth(samples, kernel).ok_or(EstimateError::NoSamples)?;
        Self::new(samples, kernel, bandwidth)
    }

    /// As [`Self::automatic`], with the bandwidth for autocorrelated samples.
    ///
    /// Widen its band with [`Dependence::compute_coarse_variance`].
    pub fn automatic_dependent(
        samples: &'a dyn Binned<X, T>,
        kernel: Kernel,
        dependence: &Dependence,
    ) -> Result<Self, EstimateError> {
        let count = samples.totals().effective_count();
        let bandwidth = select_bandwidth(
            samples,
            kernel,
            count / dependence.compute_smoothing_inflation(count),
        );
        Self::new(samples, kernel, bandwidth.ok_or(EstimateError::NoSamples)?)
    }

    /// The difference quotient (Fₙ(t + λ) − Fₙ(t − λ)) / 2λ, which is the estimate with a box kernel.
    pub fn difference_quotient(
        samples: &'a dyn Binned<X, T>,
        bandwidth: X,
    ) -> Result<Self, EstimateError> {
        Self::new(samples, Kernel::Box, bandwidth)
    }

    /// The same estimate on a support. Empty bounds are ignored.
    #[must_use]
    pub fn within(self, bounds: Bounds<X>) -> Self {
        if bounds.low < bounds.high {
            let max_bandwidth = X::from(MAX_RELATIVE_BANDWIDTH) * (bounds.high - bounds.low);
            Self {
                bounds,
                bandwidth: self.bandwidth.select_min(max_bandwidth),
                ..self
            }
        } else {
            self
        }
    }

    /// λ.
    pub fn bandwidth(&self) -> X {
        self.bandwidth
    }

    /// The density at each of the `points`.
    pub fn pdf(&self, points: &[X], pdf: &mut [f32]) {
        // One loop for each kernel, so that each vectorises.
        match self.kernel {
            Kernel::Gaussian => self.sum_terms(points, pdf, |z| Kernel::Gaussian.pdf(z)),
            Kernel::Laplace => self.sum_terms(points, pdf, |z| Kernel::Laplace.pdf(z)),
            kernel => self.sum_terms(points, pdf, |z| {
                if kernel == Kernel::Box {
                    Kernel::Box.pdf(z)
                } else {
                    Kernel::Epanechnikov.pdf(z)
                }
            }),
        }
        let (weight, per_bandwidth) = (self.samples.totals().weight, self.per_bandwidth());
        for (density, &t) in pdf.iter_mut().zip(points) {
            *density = if self.bounds.contains(t) {
                *density / weight * per_bandwidth
            } else {
                0.0
            };
        }
    }

    /// The integral of the density up to each of the `points`.
    pub fn cdf(&self, points: &[X], cdf: &mut [f32]) {
        let sum = |points: &[X], sums: &mut [f32]| match self.kernel {
            Kernel::Gaussian => self.sum_terms(points, sums, |z| Kernel::Gaussian.cdf(z)),
            kernel => self.sum_terms(points, sums, |z| kernel.cdf(z)),
        };
        let mut outside = [0.0];
        if self.bounds.low.is_finite() {
            sum(&[self.bounds.low], &mut outside);
        }
        sum(points, cdf);
        let weight = self.samples.totals().weight;
        let mut last = (X::INFINITY, 0.0);
        for (share, &t) in cdf.iter_mut().zip(points) {
            // Rounding error must not break monotonicity.
            let previous_cdf = if t >= last.0 { last.1 } else { 0.0 };
            *share = if t >= self.bounds.high {
                1.0
            } else {
                ((*share - outside[0]) / weight).max(previous_cdf).min(1.0)
            };
            last = (t, *share);
        }
    }

    /// A pointwise 95% band for the true density, given this estimate's `pdf` at the `points`.
    ///
    /// At the optimal bandwidth the bias is as large as the noise, so the band uses an estimate with
    /// half the bandwidth. That has variance f(t)·∫w² / nλ for an effective count n, and twice that
    /// on a bound. The band is the score interval, which keeps its coverage at low counts, widened
    /// to contain `pdf`.
    pub fn band(&self, points: &[X], pdf: &[f32], lower: &mut [f32], upper: &mut [f32]) {
        let undersmoothed = Self {
            bandwidth: self.bandwidth * X::from(0.5),
            ..*self
        };
        undersmoothed.pdf(points, lower);
        let per_bandwidth = undersmoothed.per_bandwidth();
        let per_density = self.kernel.roughness()
            / self.samples.totals().effective_count().max(1.0)
            * per_bandwidth;
        for (((lower, upper), &t), &estimate) in lower.iter_mut().zip(upper).zip(points).zip(pdf) {
            let from_bound = ((t - self.bounds.low).select_min(self.bounds.high - t)
                / undersmoothed.bandwidth)
                .to_f32();
            let overlap = self.kernel.pdf(SQRT_2 * from_bound) / self.kernel.pdf(0.0);
            let variance_scale = if self.bounds.contains(t) {
                Z95 * Z95 * per_density * (1.0 + overlap)
            } else {
                0.0
            };
            let centre = *lower + 0.5 * variance_scale;
            let half_width =
                libm::sqrtf(variance_scale) * libm::sqrtf(*lower + 0.25 * variance_scale);
            (*lower, *upper) = (
                (centre - half_width).max(0.0).min(estimate),
                (centre + half_width).max(estimate),
            );
        }
    }

    fn per_bandwidth(&self) -> f32 {
        (X::from(1.0) / self.bandwidth).to_f32().min(f32::MAX)
    }

    /// Σ weight·`term`(z) over the samples and their reflections at the bounds.
    fn sum_terms(&self, points: &[X], sums: &mut [f32], term: impl Fn(f32) -> f32 + Copy) {
        sums.fill(0.0);
        let sweep = Sweep::new(self.samples, self.kernel, self.bandwidth);
        self.for_each_reflection(&mut |shift, flipped| {
            sweep
                .with_reflection(shift, flipped)
                .accumulate_terms(points, sums, term)
        });
    }

    /// Calls `callback` for each reflection within the kernel's radius; two bounds give infinitely many.
    fn for_each_reflection(&self, callback: &mut dyn FnMut(X, bool)) {
        callback(X::ZERO, false);
        let Bounds { low, high } = self.bounds;
        let (length, radius) = (
            high - low,
            X::from(self.kernel.support_radius()) * self.bandwidth,
        );
        for (bound, outward) in [(low, -length), (high, length)] {
            let (mut copies, mut distance) = (0u16, X::ZERO);
            while bound.is_finite() && distance.abs() < radius {
                let flipped = copies % 2 == 0;
                callback(
                    if flipped {
                        bound + bound + distance
                    } else {
                        distance + outward
                    },
                    flipped,
                );
                (copies, distance) = (copies + 1, distance + outward);
            }
        }
    }
}
