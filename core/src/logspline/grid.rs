//! Evaluation points at which linear interpolation approximates a log-spline.

use super::{LogSpline, Piece};
use crate::Real;
use crate::density::Bounds;
use libm::sqrtf;

/// A tail with less mass than this is excluded from the grid.
const MAX_TRIMMED_TAIL_MASS: f32 = 1e-4;

/// The maximum mass of outliers beyond a gap that is excluded from the grid, on each side.
pub(crate) const MAX_TRIMMED_OUTLIER_MASS: f32 = 2e-3;

impl<X: Real, const M: usize> LogSpline<X, M> {
    /// Fills `points` with ascending positions that cover the density, and returns the filled prefix.
    ///
    /// Points are denser where the curvature is high, and skip the gaps. Where the support ends inside
    /// `bounds`, one more point of zero density is added. Far outliers with under 0.2% of the mass
    /// are excluded. `points` needs at least three entries per piece; a few hundred are typically used.
    pub fn grid<'p>(&self, bounds: Bounds<X>, points: &'p mut [X]) -> &'p [X] {
        self.fill_trimmed_grid(bounds, [false; 2], points)
    }

    /// As [`Self::grid`], but keeps the entire lower or upper tail where `keep_tails` is true.
    pub(crate) fn fill_trimmed_grid<'p>(
        &self,
        bounds: Bounds<X>,
        keep_tails: [bool; 2],
        points: &'p mut [X],
    ) -> &'p [X] {
        let visible_pieces = self.select_visible_pieces(keep_tails);
        let is_support_boundary = |i: usize| {
            i == 0
                || i == visible_pieces.len()
                || visible_pieces[i - 1].end < visible_pieces[i].start
        };
        let required_count = visible_pieces.len()
            + 3 * (0..visible_pieces.len())
                .filter(|&i| is_support_boundary(i))
                .count();
        let requested_count: f32 = visible_pieces.iter().map(estimate_point_count).sum();
        let sampling_ratio =
            (points.len().saturating_sub(required_count) as f32 / requested_count).min(1.0);
        let mut count = 0;
        let mut push = |x: X| {
            if count < points.len()
                && bounds.contains(x)
                && points[..count].last().is_none_or(|&last| last < x)
            {
                points[count] = x;
                count += 1;
            }
        };
        for (i, piece) in visible_pieces.iter().enumerate() {
            let compute_boundary_offset = |gap: Option<X>| {
                X::from(1e-3)
                    * gap
                        .unwrap_or(X::INFINITY)
                        .select_min(piece.end - piece.start)
            };
            if is_support_boundary(i) {
                push(
                    piece.start
                        - compute_boundary_offset(
                            visible_pieces[..i]
                                .last()
                                .map(|last| piece.start - last.end),
                        ),
                );
                push(piece.start);
            }
            let steps = 1 + (sampling_ratio * estimate_point_count(piece)) as usize;
            (1..=steps).for_each(|step| push(piece.to_position(step as f32 / steps as f32)));
            if is_support_boundary(i + 1) {
                push(
                    piece.end
                        + compute_boundary_offset(
                            visible_pieces.get(i + 1).map(|next| next.start - piece.end),
                        ),
                );
            }
        }
        &points[..count]
    }

    fn select_visible_pieces(&self, keep_tails: [bool; 2]) -> &[Piece<X>] {
        let pieces = &self.pieces[..];
        let get_max_trimmed_mass = |i: usize| {
            if pieces[i - 1].end < pieces[i].start {
                MAX_TRIMMED_OUTLIER_MASS
            } else {
                MAX_TRIMMED_TAIL_MASS
            }
        };
        let first = (1..pieces.len())
            .rfind(|&i| pieces[i].mass_before < get_max_trimmed_mass(i) && !keep_tails[0])
            .unwrap_or(0);
        let end = (first + 1..pieces.len())
            .find(|&i| 1.0 - pieces[i].mass_before < get_max_trimmed_mass(i) && !keep_tails[1]);
        &pieces[first..end.unwrap_or(pieces.len())]
    }
}

/// The error of a chord grows with f″/f = s″ + s′², and matters less where there is little mass.
fn estimate_point_count<X>(piece: &Piece<X>) -> f32 {
    let [_, c1, c2, c3] = piece.log_mass;
    let slope = c1.abs().max((c1 + 2.0 * c2 + 3.0 * c3).abs());
    let curvature = 2.0 * c2.abs().max((c2 + 3.0 * c3).abs());
    let weight = sqrtf(sqrtf(50.0 * piece.mass)).min(1.0);
    (12.0 * weight * sqrtf(curvature + slope * slope) + 100.0 * piece.mass).min(256.0)
}
