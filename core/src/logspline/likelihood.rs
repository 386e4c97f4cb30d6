//! Maximum likelihood on given knots.
//!
//! The objective is Σ aⱼmⱼ − ∫exp(s), for s = Σ aⱼBⱼ and the sample means mⱼ of the B-splines. As
//! the B-splines sum to one, its maximum has ∫exp(s) = 1, which fixes the one free direction of the
//! usual log-likelihood (Silverman, 1982).

use super::integrals::Integrals;
use super::{LogSpline, Piece};
use crate::quadrature::GAUSS_5;
use crate::spline::band::{self, Row};
use crate::spline::cubic;
use crate::spline::{Basis, FitError, add_scaled, combine_pieces};
use crate::{Real, simd};
use libm::logf;

const MAX_STEPS: usize = 60;
const MAX_HALVINGS: usize = 16;

/// The weight of the prior, in samples, where the likelihood alone has no maximum.
const PRIOR_SAMPLES: f32 = 0.5;

/// A log-spline on given knots.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Fit<X, const M: usize> {
    /// The density.
    pub density: LogSpline<X, M>,
    /// Whether the likelihood had no maximum, as when a basis function holds no data, so that half
    /// a sample was spread over the intervals.
    pub penalised: bool,
}

/// The maximum-likelihood log-spline for `count` samples whose B-spline means are `means`.
///
/// It takes at most 120 damped Newton steps of O(M) each, and typically seven. `None` if the
/// knots cannot resolve the data, as when nearly all of it lies in a small part of one interval.
pub fn fit<X: Real, const M: usize>(
    basis: &Basis<X, M>,
    means: &[f32; M],
    count: f32,
) -> Option<Fit<X, M>> {
    let (maximum, penalised) = maximise_or_penalise(basis, means, count, None)?;
    Some(Fit {
        density: maximum.into_density(basis, count)?,
        penalised,
    })
}

/// Exact likelihood cross-validation, Σ log f₋ᵢ(Xᵢ), by one fit for each of the `samples`.
///
/// [`LogSpline::likelihood_cross_validation`] is the fast form.
pub fn leave_one_out<X: Real, const M: usize>(
    basis: &Basis<X, M>,
    samples: &[X],
) -> Result<f32, FitError> {
    let mut moments = crate::spline::SplineMoments::new();
    samples.iter().for_each(|&x| moments.insert(basis, x));
    if moments.outside() > 0 {
        return Err(FitError::OutOfBounds);
    }
    let (count, sums) = (samples.len() as f32, moments.sums());
    let (full, _) = moments
        .means()
        .and_then(|means| maximise_or_penalise(basis, &means, count, None))
        .ok_or(FitError::Underdetermined)?;
    let score = |&x: &X| {
        let (first, values) = basis.evaluate_at(x).filter(|_| count > 1.0)?;
        let mut remaining_sums = sums;
        add_scaled(&mut remaining_sums[first..], values, -1.0);
        // A sum that contained only this sample is now rounding error.
        let means = remaining_sums.map(|sum| if sum > 1e-6 { sum / (count - 1.0) } else { 0.0 });
        let (fit, _) = maximise_or_penalise(basis, &means, count - 1.0, Some(full.coefficients))?;
        let log_mass: f32 = values
            .iter()
            .zip(&fit.coefficients[first..])
            .map(|(b, a)| a * b)
            .sum();
        Some(log_mass - logf(fit.mass * compute_support_width(basis)))
    };
    let total: Option<f32> = samples.iter().map(score).sum();
    total.ok_or(FitError::Underdetermined)
}

fn maximise_or_penalise<X: Real, const M: usize>(
    basis: &Basis<X, M>,
    means: &[f32; M],
    count: f32,
    start: Option<[f32; M]>,
) -> Option<(Iterate<M>, bool)> {
    // A prior that is positive everywhere puts the means inside the set that densities can reach.
    let prior_fraction = (PRIOR_SAMPLES / (count + PRIOR_SAMPLES)).max(1e-6);
    let mut mixed = means.map(|mean| (1.0 - prior_fraction) * mean);
    let mut areas = [0.0; M];
    let (intervals, support_width) = (basis.widths().len() as f32, compute_support_width(basis));
    for (interval, width) in basis.widths().iter().enumerate() {
        for (u, weight) in GAUSS_5 {
            let values = basis.evaluate_functions(interval, u);
            add_scaled(
                &mut mixed[interval..],
                values,
                weight * prior_fraction / intervals,
            );
            add_scaled(
                &mut areas[interval..],
                values,
                weight * width / support_width,
            );
        }
    }
    let histogram = core::array::from_fn(|j| {
        if areas[j] > 0.0 {
            logf(mixed[j] / areas[j])
        } else {
            0.0
        }
    });
    if means[..basis.get_function_count()]
        .iter()
        .all(|&mean| mean > 0.0)
        && let Some(maximum) = maximise(basis, means, start.unwrap_or(histogram))
    {
        return Some((maximum, false));
    }
    Some((maximise(basis, &mixed, histogram)?, true))
}

fn maximise<X: Real, const M: usize>(
    basis: &Basis<X, M>,
    means: &[f32; M],
    start: [f32; M],
) -> Option<Iterate<M>> {
    let mut iterate = Iterate::new(basis, start);
    for _ in 0..MAX_STEPS {
        let mut step: [f32; M] = core::array::from_fn(|j| means[j] - iterate.means[j]);
        band::solve(&iterate.hessian[..basis.get_function_count()], &mut step);
        let is_small = |(step, a): (&f32, &f32)| step.abs() < 1e-3 * (1.0 + a.abs());
        let converged = step.iter().zip(&iterate.coefficients).all(is_small);
        iterate = (0..MAX_HALVINGS).find_map(|_| {
            let next = Iterate::new(
                basis,
                core::array::from_fn(|j| iterate.coefficients[j] + step[j]),
            );
            let gain: f32 = step.iter().zip(means).map(|(step, mean)| step * mean).sum();
            step.iter_mut().for_each(|step| *step *= 0.5);
            (gain - (next.mass - iterate.mass) > -1e-5).then_some(next)
        })?;
        if converged {
            return Some(iterate);
        }
    }
    None
}

/// The distance between the bounds: the unit of length during a fit.
fn compute_support_width<X: Real, const M: usize>(basis: &Basis<X, M>) -> f32 {
    basis.widths().iter().sum()
}

/// Coefficients, with the integrals of 1, B and BBᵀ under exp(s).
struct Iterate<const M: usize> {
    coefficients: [f32; M],
    mass: f32,
    means: [f32; M],
    hessian: [Row; M],
}

impl<const M: usize> Iterate<M> {
    fn new<X: Real>(basis: &Basis<X, M>, coefficients: [f32; M]) -> Self {
        let (mut means, mut hessian, support_width) =
            ([0.0; M], [[0.0; 4]; M], compute_support_width(basis));
        for (interval, splines) in basis.pieces().iter().enumerate() {
            let piece = combine_pieces(splines, &coefficients[interval..]);
            let width = basis.widths()[interval] / support_width;
            let Integrals {
                spline_integrals: of_splines,
                factor,
            } = simd::dispatch_closure(
                #[inline(always)]
                || Integrals::compute(&piece, splines),
            );
            add_scaled(&mut means[interval..], of_splines, width);
            for (row, pivot) in factor {
                band::add_outer_product(&mut hessian, interval, row, pivot * width);
            }
        }
        Self {
            coefficients,
            mass: means.iter().sum(),
            means,
            hessian,
        }
    }

    fn into_density<X: Real>(mut self, basis: &Basis<X, M>, count: f32) -> Option<LogSpline<X, M>> {
        band::invert(&mut self.hessian[..basis.get_function_count()]);
        let support_width = compute_support_width(basis);
        let piece = |(interval, splines): (usize, &[cubic::Cubic; 4])| {
            let mut log_mass = combine_pieces(splines, &self.coefficients[interval..]);
            log_mass[0] += logf(basis.widths()[interval] / support_width);
            let mut covariance = [[0.0; 4]; 4];
            for (i, spline) in splines.iter().enumerate() {
                let row = [0, 1, 2, 3]
                    .map(|k| band::get_entry(&self.hessian, interval + i, interval + k));
                let paired = combine_pieces(splines, &row);
                for (sums, term) in covariance.iter_mut().zip(spline) {
                    add_scaled(sums, paired, term / count);
                }
            }
            Piece::new(
                basis.knots()[interval],
                basis.knots()[interval + 1],
                log_mass,
                &covariance,
            )
        };
        let pieces: heapless::Vec<_, M> = basis.pieces().iter().enumerate().map(piece).collect();
        // The pieces use another quadrature rule. A mismatch means a peak lies between the nodes.
        let mass: f32 = pieces.iter().map(|piece| piece.mass).sum();
        LogSpline::new(pieces, count).filter(|_| (mass - 1.0).abs() < 0.01)
    }
}
