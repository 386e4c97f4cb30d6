//! A density whose logarithm is a piecewise cubic.

use crate::Real;
use crate::dependence::Dependence;
use crate::math::{Z95, exp, interpolate_position};
use crate::quadrature::GAUSS_5;
use crate::spline::cubic::{self, Cubic};
use libm::{logf, sqrtf};

/// The density between two adjacent knots, as a function of the local coordinate u from 0 to 1.
#[derive(Clone, Debug)]
pub(crate) struct Piece<X> {
    pub start: X,
    pub end: X,
    /// The logarithm of the mass per unit of u, which does not depend on the units of the axis.
    pub log_mass: Cubic,
    /// The variance of `log_mass`, a polynomial in u.
    variance: [f32; 7],
    /// The mass of the pieces before this one.
    pub mass_before: f32,
    pub mass: f32,
}

impl<X: Real> Piece<X> {
    /// `covariance` is that of the coefficients of `log_mass`.
    pub fn new(start: X, end: X, log_mass: Cubic, covariance: &[[f32; 4]; 4]) -> Self {
        let mut variance = [0.0; 7];
        for (i, row) in covariance.iter().enumerate() {
            crate::spline::add_scaled(&mut variance[i..], *row, 1.0);
        }
        let mass = integrate_mass(&log_mass, 1.0);
        Self {
            start,
            end,
            log_mass,
            variance,
            mass_before: 0.0,
            mass,
        }
    }

    /// Multiplies the mass by `factor`.
    pub fn scale(&mut self, factor: f32) {
        self.log_mass[0] += logf(factor);
        self.mass *= factor;
    }

    /// Adds a variance of the log-density that is linear from the start to the end.
    pub fn add_variance(&mut self, [start, end]: [f32; 2]) {
        self.variance[0] += start;
        self.variance[1] += end - start;
    }

    pub fn width(&self) -> f32 {
        (self.end - self.start).to_f32()
    }

    pub fn to_position(&self, u: f32) -> X {
        interpolate_position(self.start, self.end, u)
    }

    pub fn log_pdf(&self, u: f32) -> f32 {
        cubic::evaluate(&self.log_mass, u) - logf(self.width())
    }

    pub fn cdf(&self, u: f32) -> f32 {
        (self.mass_before + integrate_mass(&self.log_mass, u).min(self.mass)).min(1.0)
    }

    /// The variance of the fit before it was normalised, which is also a sample's leverage.
    pub fn leverage(&self, u: f32) -> f32 {
        self.variance
            .iter()
            .rev()
            .fold(0.0, |sum, term| sum * u + term)
            .max(0.0)
    }
}

/// On a host, nodes of zero weight fill the vector lanes.
const PADDED_RULE: [(f32, f32); if cfg!(target_os = "none") { 5 } else { 8 }] = {
    let mut rule = [(0.0, 0.0); _];
    rule.split_at_mut(GAUSS_5.len()).0.copy_from_slice(&GAUSS_5);
    rule
};

/// The integral of exp(`log_mass`) from 0 to `end`, in as many panels as its steepness needs.
fn integrate_mass(log_mass: &Cubic, end: f32) -> f32 {
    let steepness = log_mass[1].abs() + log_mass[2].abs() + log_mass[3].abs();
    let panels = 1 + ((0.25 * steepness) as usize).min(31);
    let width = end / panels as f32;
    let mut mass = 0.0;
    for panel in 0..panels {
        let mut terms = [0.0; PADDED_RULE.len()];
        for (term, (u, weight)) in terms.iter_mut().zip(&PADDED_RULE) {
            *term = weight * exp(cubic::evaluate(log_mass, (panel as f32 + u) * width));
        }
        terms.iter().for_each(|term| mass += term);
    }
    mass * width
}

/// A fitted density exp(s), where s is a cubic spline of at most `M` pieces.
///
/// The pdf, log-density, cdf, quantiles and band all come from the same pieces, so they agree. A
/// query costs a binary search and a few exponentials. A piece takes 60 bytes with `f32` positions.
#[derive(Clone, Debug)]
pub struct LogSpline<X, const M: usize> {
    /// Ascending. There is no density in a gap between two pieces.
    pub(crate) pieces: heapless::Vec<Piece<X>, M>,
    count: f32,
}

impl<X: Real, const M: usize> LogSpline<X, M> {
    /// Scales `pieces`, fitted to `count` samples, to a total mass of one.
    pub(crate) fn new(mut pieces: heapless::Vec<Piece<X>, M>, count: f32) -> Option<Self> {
        let total: f32 = pieces.iter().map(|piece| piece.mass).sum();
        let mut mass_before = 0.0;
        for piece in &mut pieces {
            piece.scale(1.0 / total);
            piece.mass_before = mass_before;
            mass_before += piece.mass;
        }
        total.is_normal().then_some(Self { pieces, count })
    }

    /// Widens the band, and the error in the test of modes, for `count` autocorrelated samples.
    ///
    /// It invalidates [`Self::likelihood_cross_validation`].
    pub fn add_dependence(&mut self, dependence: &Dependence, count: f32) {
        let Some(variance) = dependence.compute_coarse_variance(count, self.count) else {
            return;
        };
        for piece in &mut self.pieces {
            piece.add_variance(
                [0.0, piece.mass].map(|mass| variance.evaluate_at(piece.mass_before + mass)),
            );
        }
    }

    /// The ends of the support.
    pub fn bounds(&self) -> (X, X) {
        let (first, last) = (self.pieces.first(), self.pieces.last());
        (
            first.map_or(X::ZERO, |piece| piece.start),
            last.map_or(X::ZERO, |piece| piece.end),
        )
    }

    /// The number of cubic pieces.
    pub fn piece_count(&self) -> usize {
        self.pieces.len()
    }

    /// The density at `x`.
    pub fn pdf(&self, x: X) -> f32 {
        let pdf =
            |(piece, u): (&Piece<X>, f32)| exp(cubic::evaluate(&piece.log_mass, u)) / piece.width();
        self.locate_piece(x).map_or(0.0, pdf).min(f32::MAX)
    }

    /// The natural logarithm of the density, usable as an anomaly score: lower is more unusual.
    ///
    /// It stays finite far into the tails, where [`Self::pdf`] underflows, and is −∞ outside the
    /// support.
    pub fn log_pdf(&self, x: X) -> f32 {
        self.locate_piece(x)
            .map_or(f32::NEG_INFINITY, |(piece, u)| piece.log_pdf(u))
    }

    /// The mass at or below `x`.
    pub fn cdf(&self, x: X) -> f32 {
        if x >= self.bounds().1 {
            return 1.0;
        }
        self.find_preceding_piece(x)
            .map_or(0.0, |(piece, u)| piece.cdf(u.min(1.0)))
    }

    /// The position with the mass `p` below it. `None` unless `p` is from 0 to 1.
    pub fn quantile(&self, p: f32) -> Option<X> {
        if p == 0.0 || p == 1.0 {
            let (lower, upper) = self.bounds();
            return Some(if p == 0.0 { lower } else { upper });
        }
        let started_count = self.pieces.partition_point(|piece| piece.mass_before < p);
        let piece = self.pieces[..started_count].last().filter(|_| p < 1.0)?;
        Some(piece.to_position(cubic::find_by_bisection(0.0, 1.0, |u| piece.cdf(u) < p)))
    }

    /// The 95% pointwise band at `x`: f · exp(±1.96 σ), with σ the standard error of log f, at most 1.2.
    pub fn band(&self, x: X) -> (f32, f32) {
        let Some((piece, u)) = self.locate_piece(x) else {
            return (0.0, 0.0);
        };
        let pdf = self.pdf(x);
        let band_factor = exp(Z95 * self.compute_log_standard_error(piece, u));
        (pdf / band_factor, (pdf * band_factor).min(f32::MAX))
    }

    /// Likelihood cross-validation, Σ log f₋ᵢ(Xᵢ), without refitting.
    ///
    /// `samples` are the positions and weights that were fitted, or their quadrature nodes.
    /// Leaving out a sample of leverage h = B(x)ᵀH⁻¹B(x) multiplies the density there by about
    /// (1 − h) · n/(n − 1). To first order that is one Newton step from the full fit.
    pub fn likelihood_cross_validation(&self, samples: impl IntoIterator<Item = (X, f32)>) -> f32 {
        const MAX_LEVERAGE: f32 = 0.9;
        let (mut score, mut total) = (0.0, 0.0);
        for (x, weight) in samples {
            if let Some((piece, u)) = self.locate_piece(x) {
                // Extrapolate the logarithm linearly where the leverage is near 1.
                let leverage = piece.leverage(u);
                let loss = libm::log1pf(-leverage.min(MAX_LEVERAGE))
                    - (leverage - MAX_LEVERAGE).max(0.0) / (1.0 - MAX_LEVERAGE);
                score += weight * (piece.log_pdf(u) + loss);
                total += weight;
            }
        }
        self.count * (score / total - libm::log1pf(-1.0 / self.count.max(2.0)))
    }

    /// The standard error of the log-density. Normalising removes the 1/n that is due to the total.
    ///
    /// It is capped, because in regions without samples it diverges although only the lower
    /// bound of the density is uncertain.
    pub(crate) fn compute_log_standard_error(&self, piece: &Piece<X>, u: f32) -> f32 {
        let leverage = piece.leverage(u);
        sqrtf((leverage - 1.0 / self.count).max(0.1 * leverage)).min(1.2)
    }

    fn locate_piece(&self, x: X) -> Option<(&Piece<X>, f32)> {
        self.find_preceding_piece(x)
            .filter(|(piece, _)| x <= piece.end)
    }

    fn find_preceding_piece(&self, x: X) -> Option<(&Piece<X>, f32)> {
        let started_count = self.pieces.partition_point(|piece| piece.start <= x);
        let piece = self.pieces[..started_count].last()?;
        Some((piece, (x - piece.start).to_f32() / piece.width()))
    }
}
