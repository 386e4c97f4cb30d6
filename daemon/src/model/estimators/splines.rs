//! The density methods that are built on splines: `auto`, `spline` and `logspline`.

use super::density::DEFAULT_POINTS;
use crate::report::{Atom, BasisCandidate, Density, Mode};
use anyhow::{Result, ensure};
use densight_core::auto::{self, AutoDensity, BasisMoments, MAX_FUNCTIONS};
use densight_core::density::Bounds;
use densight_core::dependence::{CoarseVariance, Dependence};
use densight_core::logspline;
use densight_core::sketch::Binned;
use densight_core::spline::{Gram, SplineDensity};

/// Maximum number of inner knots.
const MAX_KNOTS: usize = MAX_FUNCTIONS - 4;

/// Sorts and deduplicates `knots`, and validates their count and range.
pub fn validate_knots(knots: &mut Vec<f64>, bounds: Option<Bounds<f64>>) -> Result<()> {
    knots.sort_by(f64::total_cmp);
    knots.dedup();
    ensure!(
        knots.len() <= MAX_KNOTS,
        "--knots takes at most {MAX_KNOTS} values, not {}",
        knots.len()
    );
    let bounds = bounds.unwrap_or(Bounds::NONE);
    for &knot in &*knots {
        ensure!(
            bounds.contains(knot),
            "the knot {knot} lies outside --bounds"
        );
    }
    Ok(())
}

/// The inputs and evaluation points of the spline methods.
///
/// Each method adds its curves to a report, or returns `None` and adds nothing if the fit fails.
pub struct SplineFitter<'a> {
    /// The samples.
    pub samples: &'a dyn Binned<f64>,
    /// Their autocorrelation.
    pub dependence: &'a Dependence,
    /// Their support.
    pub bounds: Bounds<f64>,
    /// The inner knots; if empty, they are selected from the data.
    pub knots: &'a [f64],
    /// Explicit evaluation points, if any.
    pub points: Option<&'a [f64]>,
}

impl SplineFitter<'_> {
    /// Adds atoms, and the adaptive log-spline of the continuous part.
    pub fn add_auto(&self, report: &mut Density) -> Option<()> {
        let fit = AutoDensity::fit_dependent(self.samples, self.bounds, self.dependence).ok()?;
        report.method = if fit.continuous_part().is_some() {
            "adaptive logspline"
        } else {
            "atoms"
        };
        report.atoms = fit
            .atoms()
            .iter()
            .map(|&auto::Atom { x, mass }| Atom { x, mass })
            .collect();
        report.modes = Some(self.clamp_modes(&fit.modes()));
        self.add_curves(
            report,
            |points| fit.grid(points),
            |x| (fit.pdf(x), fit.cdf(x), fit.band(x)),
        );
        Some(())
    }

    /// Adds the maximum-likelihood log-spline.
    pub fn add_log_spline(&self, report: &mut Density) -> Option<()> {
        let (moments, candidates) = self.select_basis(BasisMoments::select_for_log_spline)?;
        let (
            logspline::Fit {
                mut density,
                penalised,
            },
            score,
        ) = moments.fit_log_spline(self.samples)?;
        density.add_resolution_error(self.samples, 1.0);
        density.add_dependence(self.dependence, self.samples.totals().effective_count());
        report.method = if penalised {
            "penalised logspline"
        } else {
            "logspline"
        };
        report.likcv = Some(score);
        report.modes = Some(self.clamp_modes(&density.modes()));
        add_basis(report, &moments, candidates);
        self.add_curves(
            report,
            |points| density.grid(moments.support(), points),
            |x| (density.pdf(x), density.cdf(x), density.band(x)),
        );
        Some(())
    }

    /// Adds the method-of-moments spline, clipped at zero.
    pub fn add_moments(&self, report: &mut Density) -> Option<()> {
        let (moments, candidates) = self.select_basis(BasisMoments::select_for_moments)?;
        let gram = Gram::new(&moments.basis);
        let density = SplineDensity::new(gram.solve(&moments.means))?;
        report.method = "spline";
        add_basis(report, &moments, candidates);
        let evaluate = |x| {
            (
                density.pdf(x),
                density.cdf(x),
                density.compute_band(&gram, x, moments.count),
            )
        };
        self.add_curves(report, |points| moments.basis.fill_grid(points), evaluate);
        let count = self.samples.totals().effective_count();
        widen_band(
            report,
            self.dependence
                .compute_coarse_variance(count, moments.count),
        );
        Some(())
    }

    fn select_basis<Candidates: AsRef<[auto::Candidate]>>(
        &self,
        select_knots: impl Fn(
            &dyn Binned<f64>,
            Bounds<f64>,
            &Dependence,
        ) -> Option<(BasisMoments<f64>, Candidates)>,
    ) -> Option<(BasisMoments<f64>, Vec<BasisCandidate>)> {
        if !self.knots.is_empty() {
            return Some((
                BasisMoments::from_knots(self.samples, self.bounds, self.knots)?,
                Vec::new(),
            ));
        }
        let (moments, candidates) = select_knots(self.samples, self.bounds, self.dependence)?;
        let candidate = |&auto::Candidate {
                             function_count: functions,
                             score,
                         }| BasisCandidate { functions, score };
        Some((moments, candidates.as_ref().iter().map(candidate).collect()))
    }

    /// Clamps modes to the sample range: a fit that increases at the last sample has its maximum beyond it.
    fn clamp_modes(&self, modes: &[logspline::Mode<f64>]) -> Vec<Mode> {
        let totals = self.samples.totals();
        let clamp_mode = |mode: &logspline::Mode<f64>| Mode {
            x: mode.x.max(totals.min).min(totals.max),
            share: mode.share,
        };
        modes.iter().map(clamp_mode).collect()
    }

    fn add_curves(
        &self,
        report: &mut Density,
        grid: impl Fn(&mut [f64]) -> &[f64],
        evaluate: impl Fn(f64) -> (f32, f32, (f32, f32)),
    ) {
        report.x = self.points.map_or_else(
            || grid(&mut [0.0; DEFAULT_POINTS]).to_vec(),
            <[f64]>::to_vec,
        );
        for curve in [
            &mut report.pdf,
            &mut report.cdf,
            &mut report.lower,
            &mut report.upper,
        ] {
            curve.reserve_exact(report.x.len());
        }
        let mut previous = (f64::INFINITY, 0.0);
        for &x in &report.x {
            let (pdf, cdf, (lower, upper)) = evaluate(x);
            // Keep the cdf monotonic despite rounding.
            previous = (
                x,
                if x >= previous.0 {
                    cdf.max(previous.1)
                } else {
                    cdf
                },
            );
            report.pdf.push(pdf);
            report.cdf.push(previous.1);
            report.lower.push(lower);
            report.upper.push(upper);
        }
    }
}

/// Adds the variance that autocorrelation causes, if any, to the band of `report`.
pub fn widen_band(report: &mut Density, variance: Option<CoarseVariance>) {
    let Some(variance) = variance else { return };
    for (index, (lower, upper)) in report.lower.iter_mut().zip(&mut report.upper).enumerate() {
        (*lower, *upper) =
            variance.widen_band(report.cdf[index], report.pdf[index], (*lower, *upper));
    }
}

fn add_basis(report: &mut Density, moments: &BasisMoments<f64>, candidates: Vec<BasisCandidate>) {
    report.knots = moments.basis.knots().to_vec();
    report.left_out = (moments.excluded_fraction > 0.0).then_some(moments.excluded_fraction);
    report.candidates = candidates;
}
