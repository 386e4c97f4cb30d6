//! The error of a density within the wide cells of a coarse sketch.
//!
//! A cell has only four moments. Where those already show a rough density, the detail that they
//! cannot show is taken to be as rough.

use super::LogSpline;
use crate::Real;
use crate::sketch::{Binned, Cell};

/// A cell with a lower share of the weight, as in a host's sketch, is narrow relative to the fit.
const MIN_CELL_SHARE: f32 = 0.005;

/// The maximum relative variance of a cell's density.
const MAX_ROUGHNESS: f32 = 0.5;

impl<X: Real, const M: usize> LogSpline<X, M> {
    /// Widens the band, and the error in the test of modes, where the cells of `samples` are wider
    /// than the pieces. `mass` is the share of the samples that this density describes.
    pub fn add_resolution_error(&mut self, samples: &dyn Binned<X>, mass: f32) {
        let totals = samples.totals();
        let is_coarse = |cell: &Cell<X>| {
            !cell.span.is_point() && cell.weight() > MIN_CELL_SHARE * totals.weight
        };
        for cell in samples.cells().filter(is_coarse) {
            let (start, end) = (
                cell.span.start().select_max(totals.min),
                cell.span.end().select_min(totals.max),
            );
            let roughness = estimate_roughness(
                &cell,
                cell.weight() / totals.weight * totals.effective_count(),
            );
            let density = cell.fit_density_within(totals.min, totals.max);
            let first = self.pieces.partition_point(|piece| piece.end <= start);
            for piece in self.pieces[first..]
                .iter_mut()
                .take_while(|piece| piece.start < end)
            {
                let overlap = (piece.end.select_min(end) - piece.start.select_max(start)).to_f32();
                // The weight is either where the moments put it, or anywhere in the cell.
                let uniform_weight = cell.weight() * overlap / (end - start).to_f32();
                let weight =
                    uniform_weight.max(density.below(piece.end) - density.below(piece.start));
                let share = weight / (totals.weight * mass * piece.mass);
                // A piece that spans many cells averages their errors out.
                let coverage = (overlap / piece.width()).min(1.0);
                piece.add_variance([(roughness * coverage * share * share).min(1e3); 2]);
            }
        }
    }
}

/// The relative variance of the quadratic and cubic Legendre terms of a cell's density, less the
/// part that sampling error explains in `count` samples.
fn estimate_roughness<X: Real>(cell: &Cell<X>, count: f32) -> f32 {
    let [_, quadratic, cubic] =
        crate::sketch::compute_legendre_coefficients(cell.sums.compute_central_moments());
    (quadratic * quadratic / 5.0 + cubic * cubic / 7.0 - 4.0 / count).clamp(0.0, MAX_ROUGHNESS)
}
