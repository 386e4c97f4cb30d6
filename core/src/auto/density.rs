//! The fitted default density and its queries.

use super::quantization::QuantizationEstimate;
use super::refine::{Pieces, Refiner};
use super::sample_groups::{SampleGroups, sum_counts};
use super::ties::{self, Atom, Atoms};
use super::{MAX_PIECES, support};
use crate::Real;
use crate::density::{Bounds, EstimateError};
use crate::dependence::Dependence;
use crate::logspline::{LogSpline, MAX_MODES, MAX_TRIMMED_OUTLIER_MASS, Mode};
use crate::sketch::Binned;

/// Above this count, sketch error and `f32` rounding error exceed the sampling error.
const MAX_EFFECTIVE_COUNT: f32 = 2e7;

/// The effective count of a coarse sketch is at most this factor times its squared cell count.
const EFFECTIVE_COUNT_PER_SQUARED_CELL: f32 = 30.0;

/// Pieces reserved for each support component not yet fitted, and the minimum budget of a component.
const RESERVED_PIECES: usize = 12;
const MIN_PIECE_BUDGET: usize = 40;

/// Point masses, and a smooth density for the rest. It takes 25 KiB, and a fit 250 KiB of stack.
///
/// A fit is a pure function of the sketch, and costs O(cells + pieces) whatever the count. A device
/// uses [`crate::logspline::fit`].
#[derive(Clone, Debug)]
pub struct AutoDensity<X> {
    atoms: Atoms<X>,
    continuous_part: Option<LogSpline<X, MAX_PIECES>>,
    continuous_mass: f32,
    bounds: Bounds<X>,
}

impl<X: Real> AutoDensity<X> {
    /// Fits independent samples within `bounds`, in about 250 KiB of stack.
    ///
    /// If all samples have one sign, so does the support. After an error, use a kernel density.
    pub fn fit(samples: &dyn Binned<X>, bounds: Bounds<X>) -> Result<Self, EstimateError> {
        Self::fit_dependent(samples, bounds, &Dependence::NONE)
    }

    /// As [`Self::fit`], with the smoothing, band and modes of autocorrelated samples.
    pub fn fit_dependent(
        samples: &dyn Binned<X>,
        bounds: Bounds<X>,
        dependence: &Dependence,
    ) -> Result<Self, EstimateError> {
        let mut groups = SampleGroups::new(samples);
        groups.read_cells(bounds)?;
        let bounds = support::restrict_to_sign(&samples.totals(), bounds);
        let mut atoms = ties::resolve_ties(groups.get_leaves(), bounds, true);
        groups.sort_by_centre();
        if let [only] = groups.all[..]
            && only.is_point()
            && atoms
                .push(Atom {
                    x: only.centre,
                    mass: only.count,
                })
                .is_ok()
        {
            groups.all.clear();
        }
        let total = atoms
            .iter()
            .fold(sum_counts(&groups.all), |total, atom| total + atom.mass);
        atoms.iter_mut().for_each(|atom| atom.mass /= total);
        atoms.sort_unstable_by_key(|atom| atom.x.to_key());
        let continuous_mass = sum_counts(&groups.all) / total;
        let continuous_part = if groups.all.is_empty() {
            None
        } else {
            let mut spline =
                fit_components(&mut groups, bounds, dependence).ok_or(EstimateError::Overflow)?;
            spline.add_resolution_error(samples, continuous_mass);
            Some(spline)
        };
        Ok(Self {
            atoms,
            continuous_part,
            continuous_mass,
            bounds,
        })
    }

    /// The point masses, ascending.
    pub fn atoms(&self) -> &[Atom<X>] {
        &self.atoms
    }

    /// The normalised density of the samples that are not atoms; `None` if there are none.
    pub fn continuous_part(&self) -> Option<&LogSpline<X, MAX_PIECES>> {
        self.continuous_part.as_ref()
    }

    /// The density at `x`. It excludes the atoms, so it integrates to 1 minus their mass.
    pub fn pdf(&self, x: X) -> f32 {
        self.continuous_part().map_or(0.0, |continuous_part| {
            self.continuous_mass * continuous_part.pdf(x)
        })
    }

    /// The logarithm of [`Self::pdf`]: an anomaly score for values that are not atoms.
    pub fn log_pdf(&self, x: X) -> f32 {
        self.continuous_part()
            .map_or(f32::NEG_INFINITY, |continuous_part| {
                libm::logf(self.continuous_mass) + continuous_part.log_pdf(x)
            })
    }

    /// The 95% pointwise band of [`Self::pdf`].
    pub fn band(&self, x: X) -> (f32, f32) {
        let (lower, upper) = self
            .continuous_part()
            .map_or((0.0, 0.0), |continuous_part| continuous_part.band(x));
        (self.continuous_mass * lower, self.continuous_mass * upper)
    }

    /// The mass at or below `x`, atoms included.
    pub fn cdf(&self, x: X) -> f32 {
        let atoms_below = self.atoms.iter().take_while(|atom| atom.x <= x);
        let continuous_part = self
            .continuous_part()
            .map_or(0.0, |continuous_part| continuous_part.cdf(x));
        atoms_below
            .fold(self.continuous_mass * continuous_part, |sum, atom| {
                sum + atom.mass
            })
            .min(1.0)
    }

    /// The smallest x at which [`Self::cdf`] reaches `p`. `None` unless `p` is in [0, 1].
    pub fn quantile(&self, p: f32) -> Option<X> {
        if !(0.0..=1.0).contains(&p) {
            return None;
        }
        let atoms_below = self.atoms.partition_point(|atom| self.cdf(atom.x) < p);
        let remaining = self.atoms[..atoms_below]
            .iter()
            .fold(p, |remaining, atom| remaining - atom.mass);
        let continuous_part = self.continuous_part().and_then(|continuous_part| {
            continuous_part.quantile((remaining / self.continuous_mass).max(0.0))
        });
        let atom = self.atoms.get(atoms_below).map(|atom| atom.x);
        // Rounding error can make the total mass slightly less than `p`.
        let last = self.atoms.last().map(|atom| atom.x).into_iter().chain(
            self.continuous_part()
                .map(|continuous_part| continuous_part.bounds().1),
        );
        continuous_part
            .into_iter()
            .chain(atom)
            .reduce(X::select_min)
            .or(last.reduce(X::select_max))
    }

    /// The modes of the continuous part, ascending. Their shares and the atoms' masses sum to 1.
    pub fn modes(&self) -> heapless::Vec<Mode<X>, MAX_MODES> {
        let mut modes = self
            .continuous_part()
            .map(LogSpline::modes)
            .unwrap_or_default();
        modes
            .iter_mut()
            .for_each(|mode| mode.share *= self.continuous_mass);
        modes
    }

    /// As [`LogSpline::grid`], with a point at each atom whose mass is not negligible.
    pub fn grid<'p>(&self, points: &'p mut [X]) -> &'p [X] {
        let capacity = points.len().saturating_sub(self.atoms.len());
        let visible_atoms = || {
            self.atoms
                .iter()
                .filter(|atom| atom.mass > MAX_TRIMMED_OUTLIER_MASS)
        };
        let mut count = self.continuous_part().map_or(0, |continuous_part| {
            // A line segment to an atom outside the support must start at the support's boundary.
            let (low, high) = continuous_part.bounds();
            let include_boundary = [
                visible_atoms().any(|atom| atom.x < low),
                visible_atoms().any(|atom| atom.x > high),
            ];
            continuous_part
                .fill_trimmed_grid(self.bounds, include_boundary, &mut points[..capacity])
                .len()
        });
        for atom in visible_atoms() {
            let index = points[..count].partition_point(|&x| x < atom.x);
            if count < points.len() && points[..count].get(index) != Some(&atom.x) {
                points.copy_within(index..count, index + 1);
                points[index] = atom.x;
                count += 1;
            }
        }
        &points[..count]
    }
}

fn fit_components<X: Real>(
    groups: &mut SampleGroups<X>,
    bounds: Bounds<X>,
    dependence: &Dependence,
) -> Option<LogSpline<X, MAX_PIECES>> {
    let count = sum_counts(&groups.all);
    let quantization = QuantizationEstimate::estimate(&groups.all);
    let components = support::find_components(&mut groups.all, &quantization, bounds);
    let mut remaining_count: f32 = components.iter().map(|component| component.count).sum();
    if remaining_count < 0.5 * count {
        return None;
    }
    let cells = groups.compute_resolution();
    let count_scale =
        (MAX_EFFECTIVE_COUNT.min(EFFECTIVE_COUNT_PER_SQUARED_CELL * cells * cells) / count).min(
            1.0 / quantization
                .dispersion
                .max(dependence.compute_smoothing_inflation(count)),
        );
    let mut pieces = Pieces::new();
    for (i, component) in components.iter().enumerate() {
        let available_pieces =
            MAX_PIECES - pieces.len() - RESERVED_PIECES * (components.len() - i - 1);
        let proportional_pieces = (available_pieces as f32
            * libm::sqrtf(component.count / remaining_count.max(component.count)))
            as usize;
        let max_pieces = proportional_pieces
            .max(MIN_PIECE_BUDGET)
            .min(available_pieces);
        let refiner = Refiner {
            groups,
            component,
            quantization: &quantization,
            count_scale,
            max_pieces,
        };
        if refiner.fit_spline(&mut pieces).is_none() {
            // For the main component, a kernel density is a better fallback than a histogram.
            if component.count > 0.5 * count {
                return None;
            }
            refiner.append_histogram(&mut pieces);
        }
        remaining_count -= component.count;
    }
    let mut spline = LogSpline::new(pieces, count * count_scale)?;
    spline.add_dependence(dependence, count);
    Some(spline)
}
