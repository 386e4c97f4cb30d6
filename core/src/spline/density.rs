//! The method-of-moments fit as a proper density.

use super::cubic;
use super::{Gram, Spline};
use crate::Real;
use crate::math::Z95;
use crate::quadrature::GAUSS_5;

/// A spline clipped at zero and scaled to integrate to one. It adds `M` floats to the spline.
#[derive(Clone, Debug)]
pub struct SplineDensity<'a, X, const M: usize> {
    raw: Spline<'a, X, M>,
    /// The area of the positive part below each knot.
    cumulative_areas: [f32; M],
    area: f32,
}

impl<'a, X: Real, const M: usize> SplineDensity<'a, X, M> {
    /// Clips and scales `raw`, in O(M). `None` if it is nowhere positive.
    pub fn new(raw: Spline<'a, X, M>) -> Option<Self> {
        let (mut cumulative_areas, mut area) = ([0.0; M], 0.0);
        for (interval, width) in raw.basis.widths().iter().enumerate() {
            area += width * cubic::integrate_positive_part(&raw.piece(interval), 1.0);
            cumulative_areas[interval + 1] = area;
        }
        (area > 0.0 && area.is_finite()).then_some(Self {
            raw,
            cumulative_areas,
            area,
        })
    }

    /// The fit before clipping.
    pub fn raw(&self) -> &Spline<'a, X, M> {
        &self.raw
    }

    /// The density at `x`.
    pub fn pdf(&self, x: X) -> f32 {
        self.raw.evaluate(x).max(0.0) / self.area
    }

    /// The integral of [`Self::pdf`] up to `x`.
    pub fn cdf(&self, x: X) -> f32 {
        let basis = self.raw.basis;
        let Some((interval, u)) = basis.locate_interval(x) else {
            return if x > basis.bounds().1 { 1.0 } else { 0.0 };
        };
        let within =
            basis.widths()[interval] * cubic::integrate_positive_part(&self.raw.piece(interval), u);
        (self.cumulative_areas[interval] + within).min(self.cumulative_areas[interval + 1])
            / self.area
    }

    /// The 95% pointwise band of [`Self::pdf`] at `x`, for a fit to `count` samples. O(M).
    pub fn compute_band(&self, gram: &Gram<'a, X, M>, x: X, count: f32) -> (f32, f32) {
        let (pdf, margin) = (
            self.pdf(x),
            Z95 * self.compute_standard_error(gram, x, count),
        );
        ((pdf - margin).max(0.0), pdf + margin)
    }

    /// The standard error of [`Self::pdf`] at `x`, for a fit to `count` samples. O(M).
    ///
    /// The fit is the sample mean of K(x, Xᵢ) with K(x, y) = B(x)ᵀG⁻¹B(y), so its variance is
    /// (∫K(x, y)² f(y) dy − f(x)²) / n.
    pub fn compute_standard_error(&self, gram: &Gram<'a, X, M>, x: X, count: f32) -> f32 {
        let basis = self.raw.basis;
        let Some((first, values)) = basis.evaluate_at(x) else {
            return 0.0;
        };
        // In units of the interval's width, so that squares stay in range at any scale.
        let unit = basis.widths()[first];
        let mut moments = [0.0; M];
        super::gram::add_scaled(&mut moments[first..], values, unit);
        let kernel = gram.solve(&moments);
        let mut square = 0.0;
        for (interval, width) in basis.widths().iter().enumerate() {
            let (kernel, density) = (kernel.piece(interval), self.raw.piece(interval));
            for (u, weight) in GAUSS_5 {
                let k = cubic::evaluate(&kernel, u);
                square += weight * width * cubic::evaluate(&density, u).max(0.0) * k * k;
            }
        }
        let mean = self.pdf(x) * unit;
        libm::sqrtf((square / self.area - mean * mean).max(0.0) / count) / unit
    }
}
