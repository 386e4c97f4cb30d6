//! Lays out a density, with its band, atoms, quantiles and baseline.

use super::axis::round_step;
use super::integral::CurveIntegral;
use super::labels::format_quantity;
use super::{Axis, AxisOptions, Curve, Dot, Plot, Range, Role, Scale, Stem, Tick};
use crate::report::text::{escape_control_characters, format_percent, format_quantile_name};
use crate::report::{Atom, Density, Report, interpolate};
use std::sync::Arc;

/// The number of representative values used to select the axis range.
const REPRESENTATIVE_VALUE_COUNT: f64 = 1000.0;
/// Maximum weight of an atom in range selection when there is a curve. Atoms are often sentinel values.
const MAX_ATOM_RANGE_WEIGHT: f64 = 0.02;

/// A continuous density and atoms, with a total mass of 1.
pub struct Distribution {
    curve: CurveIntegral,
    atoms: Vec<Atom>,
    /// The continuous mass beyond each end of the curve, as with `--grid`.
    mass_before: f64,
    mass_after: f64,
    min: f64,
    /// The kernel's bandwidth, or 0.
    resolution: f64,
}

impl Distribution {
    pub fn from_density(density: &Density) -> Self {
        let atoms_to = |x: f64| {
            density
                .atoms
                .iter()
                .filter(|atom| atom.x <= x)
                .map(|atom| atom.mass)
                .sum::<f32>()
        };
        let first = density
            .x
            .iter()
            .zip(&density.cdf)
            .min_by(|a, b| a.0.total_cmp(b.0));
        let last = density
            .x
            .iter()
            .zip(&density.cdf)
            .max_by(|a, b| a.0.total_cmp(b.0));
        Self {
            curve: CurveIntegral::new(&density.x, &density.pdf),
            atoms: density.atoms.clone(),
            mass_before: first
                .map_or(0.0, |(&x, cdf)| cdf - atoms_to(x))
                .max(0.0)
                .into(),
            mass_after: last
                .map_or(0.0, |(&x, cdf)| {
                    1.0 - cdf - atoms_to(f64::MAX) + atoms_to(x)
                })
                .max(0.0)
                .into(),
            resolution: density.bandwidth.unwrap_or(0.0),
            min: density.min.unwrap_or(f64::NAN),
        }
    }

    /// The height of the curve in each of `column_count` equal columns of `range`.
    pub(super) fn compute_heights(&self, range: Range, column_count: usize) -> Vec<f64> {
        compute_heights(&self.curve, range, column_count)
    }

    /// The share of rows in each of `column_count` equal columns of `range`.
    pub fn compute_bin_shares(&self, range: Range, column_count: usize) -> Vec<f64> {
        let mut shares = self
            .curve
            .integrate_bins(&range.compute_edges(column_count));
        for atom in self.list_atoms_in(range) {
            shares[((range.to_position(atom.x) * column_count as f64) as usize)
                .min(column_count - 1)] += f64::from(atom.mass);
        }
        shares
    }

    /// By descending mass.
    pub(super) fn list_atoms_in(&self, range: Range) -> Vec<&Atom> {
        let mut atoms: Vec<_> = self
            .atoms
            .iter()
            .filter(|atom| range.contains(atom.x))
            .collect();
        atoms.sort_by(|a, b| b.mass.total_cmp(&a.mass));
        atoms
    }

    fn has_curve(&self) -> bool {
        self.curve.get_total() > 0.0
    }

    pub(super) fn sample_representative_values(&self) -> impl Iterator<Item = f64> {
        let is_mostly_atoms =
            self.curve.get_total() < MAX_ATOM_RANGE_WEIGHT && !self.atoms.is_empty();
        let (curve_weight, atom_weight) = if is_mostly_atoms {
            (self.curve.get_total(), 1.0)
        } else {
            (1.0, MAX_ATOM_RANGE_WEIGHT)
        };
        let copies = |weight: f64| (weight * REPRESENTATIVE_VALUE_COUNT).round() as usize;
        let atoms = self.atoms.iter().flat_map(move |atom| {
            std::iter::repeat_n(atom.x, copies(f64::from(atom.mass).min(atom_weight)).max(1))
        });
        // The curve's support differs from the data's, so the sample minimum decides if a log scale is valid.
        let curve = self
            .curve
            .compute_quantiles(copies(curve_weight))
            .filter(|&value| self.min < 0.0 || value >= self.min / 2.0);
        curve.chain(atoms).chain((self.min == 0.0).then_some(0.0))
    }
}

pub fn layout_density(
    report: &Report,
    density: &Density,
    options: AxisOptions,
    column_count: usize,
) -> Option<Plot> {
    let current = Distribution::from_density(density);
    let (reference, names) = match report.estimate.as_comparison() {
        Some(comparison) => (
            Some(&comparison.before),
            ["before", "after", "atoms before"],
        ),
        None => (
            report
                .change
                .as_ref()
                .and_then(|change| change.baseline.as_deref()),
            ["baseline", "density", "baseline's atoms"],
        ),
    };
    let baseline = reference.map(Distribution::from_density);
    let range = options.select_range(
        current
            .sample_representative_values()
            .chain(
                baseline
                    .iter()
                    .flat_map(Distribution::sample_representative_values),
            )
            .collect(),
        current.resolution,
    )?;

    let heights = |curve: &CurveIntegral| compute_heights(curve, range, column_count);
    let mut curves = Vec::new();
    for (role, name, source) in [
        (Role::Reference, names[0], baseline.as_ref()),
        (Role::Density, names[1], Some(&current)),
    ] {
        curves.extend(
            source
                .filter(|source| source.has_curve())
                .map(|source| Curve {
                    role,
                    name: name.into(),
                    heights: heights(&source.curve),
                }),
        );
    }
    let band = current.has_curve().then(|| {
        [&density.lower, &density.upper].map(|edge| heights(&CurveIntegral::new(&density.x, edge)))
    });

    let atoms = current.list_atoms_in(range);
    let baseline_atoms = baseline
        .as_ref()
        .map_or_else(Vec::new, |baseline| baseline.list_atoms_in(range));
    let max_mass = atoms
        .iter()
        .chain(&baseline_atoms)
        .map(|atom| atom.mass)
        .fold(0.0, f32::max);
    let (y, full_stem) = if curves.is_empty() {
        let y = Axis::new(
            build_range_from_zero(100.0 * f64::from(max_mass)),
            "% of rows".into(),
        );
        let full_stem = y.range.get_length() / 100.0;
        (y, full_stem)
    } else {
        let peak = |heights: &[f64]| heights.iter().copied().fold(0.0, f64::max);
        let max_height = curves
            .iter()
            .map(|curve| peak(&curve.heights))
            .fold(0.0, f64::max);
        let top = band
            .as_ref()
            .map_or(0.0, |[_, upper]| peak(upper))
            .min(1.3 * max_height)
            .max(max_height);
        (
            Axis::new(
                build_range_from_zero(top),
                format_density_title(&report.unit, range.scale),
            ),
            Stem::compute_full_mass(max_mass.into()),
        )
    };

    let y_range = y.range;
    let to_positions = |heights: Vec<f64>| {
        heights
            .into_iter()
            .map(|height| y_range.to_position(height))
            .collect()
    };
    let curves = curves
        .into_iter()
        .map(|curve| Curve {
            heights: to_positions(curve.heights),
            ..curve
        })
        .collect();
    let stem = |atom: &Atom| Stem {
        role: Role::Atom,
        position: range.to_position(atom.x),
        height: f64::from(atom.mass) / full_stem,
        label: describe_atom(atom, density),
    };
    let x = Axis::new(range, format_quantity(&report.id.series, &report.unit));
    let edges = range.compute_edges(column_count);
    let linear_densities = (x.is_log() && current.has_curve()).then(|| {
        let shares = current.curve.integrate_bins(&edges).into_iter();
        let densities = shares
            .zip(edges.array_windows())
            .map(|(share, [left, right])| share / (right - left));
        (
            format_height_unit(&report.unit, Scale::Linear),
            densities.collect(),
        )
    });
    let notes = describe_out_of_view(density, &current, &x);
    let plot = Plot::from_columns(x, y, column_count);
    Some(Plot {
        curves,
        band: band.map(|band| band.map(to_positions)),
        dots: baseline_atoms
            .into_iter()
            .map(stem)
            .map(
                |Stem {
                     position, height, ..
                 }| Dot { position, height },
            )
            .collect(),
        dots_name: Some(names[2]),
        atoms: atoms.into_iter().map(stem).collect(),
        quantiles: build_quantile_ticks(density, range),
        shares_below: compute_shares_below(
            density,
            plot.positions
                .iter()
                .map(|&position| range.to_value(position)),
        ),
        height_unit: format_height_unit(&report.unit, range.scale),
        extent: density.min.zip(density.max),
        linear_densities,
        notes,
        ..plot
    })
}

/// Height is share divided by width, so that area equals share on any scale.
fn compute_heights(curve: &CurveIntegral, range: Range, column_count: usize) -> Vec<f64> {
    let shares = curve
        .integrate_bins(&range.compute_edges(column_count))
        .into_iter();
    shares
        .map(|share| share * column_count as f64 / range.get_length())
        .collect()
}

/// Evaluates the empirical cdf at `values`. Atoms are exact, and the rest is interpolated in `ecdf`.
fn compute_shares_below(density: &Density, values: impl Iterator<Item = f64>) -> Vec<f64> {
    let sum_atoms = |value: f64| -> f64 {
        let atoms = density.atoms.iter().filter(|atom| atom.x <= value);
        atoms.map(|atom| f64::from(atom.mass)).sum()
    };
    let mut points: Vec<_> = density
        .x
        .iter()
        .copied()
        .zip(density.ecdf.iter().copied())
        .collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (x, shares): (Vec<_>, Vec<_>) = (points.into_iter())
        .map(|(x, share)| (x, f64::from(share) - sum_atoms(x)))
        .unzip();
    let compute_share = |value: f64| match interpolate(&x, &shares, value) {
        Some(share) if (x[0]..=x[x.len() - 1]).contains(&value) => share + sum_atoms(value),
        Some(_) => density.percentiles.get_share_below(value),
        None => sum_atoms(value),
    };
    values.map(compute_share).collect()
}

/// Rounds the upper end, so that it rarely changes between frames.
pub(super) fn build_range_from_zero(top: f64) -> Range {
    let top = if top > 0.0 { 1.06 * top } else { 1.0 };
    let step = round_step(top / 12.0);
    Range::new(Scale::Linear, 0.0, (top / step).ceil() * step)
}

pub(super) fn format_density_title(unit: &Option<Arc<str>>, scale: Scale) -> String {
    match (scale, unit) {
        (Scale::Linear, None) => "density".into(),
        _ => format!("density{}", format_height_unit(unit, scale)),
    }
}

/// ` per ms`, ` per unit` or ` per decade`.
pub(super) fn format_height_unit(unit: &Option<Arc<str>>, scale: Scale) -> String {
    match scale {
        Scale::Linear => format!(
            " per {}",
            escape_control_characters(unit.as_deref().unwrap_or("unit"))
        ),
        _ => " per decade".into(),
    }
}

pub(super) fn describe_atom(atom: &Atom, density: &Density) -> String {
    format!(
        "{} exactly {}",
        format_percent(atom.mass.into()),
        density.format_value(atom.x)
    )
}

fn build_quantile_ticks(density: &Density, range: Range) -> Vec<Tick> {
    let known = density
        .quantiles
        .iter()
        .filter_map(|&(p, value)| Some((p, value?)));
    let mut shown: Vec<_> = known.filter(|&(_, value)| range.contains(value)).collect();
    let rank = |p: f64| {
        if p == 0.5 {
            0.0
        } else {
            (p - 0.96).abs().min((p - 0.04).abs() + 0.001)
        }
    };
    shown.sort_by(|a, b| rank(a.0).total_cmp(&rank(b.0)));
    shown
        .into_iter()
        .map(|(p, value)| Tick {
            position: range.to_position(value),
            label: format_quantile_name(p),
        })
        .collect()
}

/// Describes the mass beyond each end of the axis, unless it is a negligible, short tail.
fn describe_out_of_view(density: &Density, all: &Distribution, x: &Axis) -> Vec<String> {
    let note = |side: &str, end: f64, extreme: Option<f64>, curve_share: f64| {
        let beyond = |value: f64| (x.range.to_position(value) - end) * (2.0 * end - 1.0);
        let extreme = extreme.filter(|&extreme| beyond(extreme) > 0.0)?;
        let atoms = all.atoms.iter().filter(|atom| beyond(atom.x) > 0.0);
        let share = curve_share + atoms.clone().map(|atom| f64::from(atom.mass)).sum::<f64>();
        match atoms.max_by(|a, b| a.mass.total_cmp(&b.mass)) {
            Some(atom) if f64::from(atom.mass) > 0.95 * share => {
                Some(format!("off the {side}: {}", describe_atom(atom, density)))
            }
            _ if share < 0.002 && beyond(extreme) < 0.25 => None,
            _ => Some(format!(
                "off the {side}: {}, as far as {}",
                format_percent(share),
                density.format_value(extreme)
            )),
        }
    };
    let left = all.mass_before + all.curve.integrate_to(x.range.to_value(0.0));
    let right =
        all.mass_after + all.curve.get_total() - all.curve.integrate_to(x.range.to_value(1.0));
    [
        note("left", 0.0, density.min, left),
        note("right", 1.0, density.max, right),
    ]
    .into_iter()
    .flatten()
    .collect()
}
