//! The statistically significant modes of a log-spline.

use super::{LogSpline, Piece};
use crate::Real;
use crate::math::exp;
use crate::spline::cubic;

/// The maximum number of modes reported; the most prominent are kept.
pub const MAX_MODES: usize = 16;

/// The minimum mass of a mode.
const MIN_MODE_MASS: f32 = 0.01;

/// The minimum prominence of a mode over the adjacent minimum, in log-density.
const MIN_LOG_PROMINENCE: f32 = 0.1;

/// The minimum prominence, in summed standard errors of the maximum and the minimum.
const MIN_PROMINENCE_STANDARD_ERRORS: f32 = 1.5;

/// The minimum mass deficit between two modes, which excludes oscillation beside a discontinuity.
const MIN_MASS_DEFICIT: f32 = 0.004;

/// A local maximum of a density.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mode<X> {
    /// The position of the maximum.
    pub x: X,
    /// The mass between the adjacent minima.
    pub share: f32,
}

/// A point on the log-density curve, with its standard error.
#[derive(Clone, Copy)]
struct CurvePoint<X> {
    x: X,
    log_pdf: f32,
    error: f32,
}

/// A local maximum, the preceding minimum, and the cdf at that minimum.
#[derive(Clone, Copy)]
struct ModeCandidate<X> {
    minimum: CurvePoint<X>,
    mass_before: f32,
    peak: CurvePoint<X>,
}

type ModeCandidates<X> = heapless::Vec<ModeCandidate<X>, { 4 * MAX_MODES }>;

impl<X: Real, const M: usize> LogSpline<X, M> {
    /// The modes, ascending, with shares that sum to one. O(pieces).
    ///
    /// A maximum that is not significant, or has under 1% of the mass, is merged into a neighbour.
    pub fn modes(&self) -> heapless::Vec<Mode<X>, MAX_MODES> {
        let mut candidates = self.find_candidates();
        while merge_least_significant(&mut candidates, MAX_MODES) {}
        (0..candidates.len())
            .map(|i| Mode {
                x: candidates[i].peak.x,
                share: compute_share(&candidates, i),
            })
            .collect()
    }

    fn find_candidates(&self) -> ModeCandidates<X> {
        let mut candidates = ModeCandidates::new();
        let (mut last, mut is_rising) = (None::<CurvePoint<X>>, false);
        for piece in &self.pieces {
            if last.is_none_or(|last| last.x < piece.start) {
                let support_start = CurvePoint {
                    x: piece.start,
                    log_pdf: f32::NEG_INFINITY,
                    error: 0.0,
                };
                (last, is_rising) = (Some(support_start), false);
            }
            let [first, second] = cubic::find_stationary_points(&piece.log_mass, 1.0);
            let support_start = last
                .filter(|last| last.log_pdf == f32::NEG_INFINITY)
                .map(|_| 0.0);
            let stationary_points = [first, second].into_iter().filter(|&u| u > 0.0 && u < 1.0);
            for u in support_start
                .into_iter()
                .chain(stationary_points)
                .chain([1.0])
            {
                let point = self.evaluate_point(piece, u);
                let Some(previous) = last.replace(point) else {
                    continue;
                };
                let was_rising =
                    core::mem::replace(&mut is_rising, point.log_pdf > previous.log_pdf);
                if is_rising && !was_rising {
                    if candidates.is_full() {
                        merge_least_significant(&mut candidates, 0);
                    }
                    candidates.extend([ModeCandidate {
                        minimum: previous,
                        mass_before: self.cdf(previous.x),
                        peak: point,
                    }]);
                }
                if let Some(candidate) = candidates
                    .last_mut()
                    .filter(|candidate| point.log_pdf > candidate.peak.log_pdf)
                {
                    candidate.peak = point;
                }
            }
        }
        candidates
    }

    fn evaluate_point(&self, piece: &Piece<X>, u: f32) -> CurvePoint<X> {
        let error = self.compute_log_standard_error(piece, u);
        CurvePoint {
            x: piece.to_position(u),
            log_pdf: piece.log_pdf(u),
            error,
        }
    }
}

fn compute_share<X>(candidates: &[ModeCandidate<X>], i: usize) -> f32 {
    candidates.get(i + 1).map_or(1.0, |next| next.mass_before) - candidates[i].mass_before
}

/// Removes the least significant minimum, if it is insignificant or there are over `max_count` candidates.
fn merge_least_significant<X: Real>(candidates: &mut ModeCandidates<X>, max_count: usize) -> bool {
    let significance = |i: usize| {
        let lower = if candidates[i].peak.log_pdf < candidates[i - 1].peak.log_pdf {
            i
        } else {
            i - 1
        };
        let (peak, minimum) = (candidates[lower].peak, candidates[i].minimum);
        let prominence = peak.log_pdf - minimum.log_pdf;
        let mut prominence_ratio = prominence
            / (MIN_PROMINENCE_STANDARD_ERRORS * (peak.error + minimum.error))
                .max(MIN_LOG_PROMINENCE);
        if prominence.is_finite() {
            let log_distance =
                libm::logf((candidates[i].peak.x - candidates[i - 1].peak.x).to_f32());
            prominence_ratio = prominence_ratio.min(
                exp(peak.log_pdf + log_distance) * (1.0 - exp(-prominence)) / MIN_MASS_DEFICIT,
            );
        }
        let size =
            compute_share(candidates, i - 1).min(compute_share(candidates, i)) / MIN_MODE_MASS;
        // A low-mass candidate merges with the neighbour over which it is least prominent.
        if size < 1.0 {
            prominence_ratio.min(1.0 - 0.5 / (1.0 + prominence_ratio.min(1e4)))
        } else {
            prominence_ratio.min(1e3 + size)
        }
    };
    let least_significant = (1..candidates.len())
        .map(|i| (i, significance(i)))
        .min_by(|a, b| a.1.total_cmp(&b.1));
    let Some((i, _)) = least_significant
        .filter(|&(_, significance)| significance < 1.0 || candidates.len() > max_count)
    else {
        return false;
    };
    // Densities across a gap are not comparable, so the candidate with more mass gives the peak.
    let prefers_later = if candidates[i].minimum.log_pdf == f32::NEG_INFINITY {
        compute_share(candidates, i) > compute_share(candidates, i - 1)
    } else {
        candidates[i].peak.log_pdf > candidates[i - 1].peak.log_pdf
    };
    let later = candidates.remove(i);
    if prefers_later {
        candidates[i - 1].peak = later.peak;
    }
    true
}
