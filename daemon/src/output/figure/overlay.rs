//! Lays out several series, or several periods of one series, on common axes.

use super::density::{
    build_range_from_zero, describe_atom, format_density_title, format_height_unit,
};
use super::labels::{format_quantity, format_title};
use super::{Axis, AxisOptions, Curve, Distribution, Figure, Plot, Range, Role, Scale, Stem};
use crate::report::text::{format_count, format_number, format_percent};
use crate::report::{Curves, Density, Regression, Report, Statistic, interpolate};

/// The maximum number of layers. There are eight colours, each solid and dashed.
pub const MAX_LAYERS: usize = 16;
/// The number of atoms drawn for each layer.
const MAX_LAYER_ATOMS: usize = 40;
const TABLE_STATISTICS: [Statistic; 4] = [
    Statistic::Mean,
    Statistic::Quantile(0.5),
    Statistic::Quantile(0.95),
    Statistic::Quantile(0.99),
];

/// One report of an overlay.
pub struct Layer<'a> {
    /// With control characters escaped.
    pub name: String,
    pub report: &'a Report,
}

impl<'a> Layer<'a> {
    /// Names the layer after its series.
    pub fn from_report(report: &'a Report) -> Self {
        Self {
            name: format_title(report),
            report,
        }
    }
}

/// Whether the reports have the same plot type, and it is one that can be overlaid.
pub fn can_overlay(a: &Report, b: &Report) -> bool {
    matches!(
        [a, b].map(|report| report.estimate.get_content().get_curves()),
        [Curves::Distribution(_), Curves::Distribution(_)] | [Curves::Fit(_), Curves::Fit(_)]
    )
}

impl Figure {
    /// Overlays the layers for which [`can_overlay`] holds with the first, up to [`MAX_LAYERS`].
    pub fn from_layers(mut layers: Vec<Layer>, options: AxisOptions, column_count: usize) -> Self {
        if let Some(first) = layers.first().map(|layer| layer.report) {
            layers.retain(|layer| can_overlay(first, layer.report));
        }
        layers.truncate(MAX_LAYERS);
        let (mut densities, mut fits) = (Vec::new(), Vec::new());
        for layer in &layers {
            match layer.report.estimate.get_content().get_curves() {
                Curves::Distribution(density) => densities.push(density),
                Curves::Fit(fit) => fits.push(fit),
                _ => {}
            }
        }
        Self {
            title: format!("{} series on one axis", layers.len()),
            table: build_table(&layers),
            plot: overlay_densities(&layers, &densities, options, column_count)
                .or_else(|| overlay_fits(&layers, &fits, options, column_count)),
            ..Self::default()
        }
    }
}

/// Selects one x range that contains the bulk of every density.
pub fn select_shared_range(densities: &[&Density], options: AxisOptions) -> Option<Range> {
    // A sample of the densities bounds the cost for a long table.
    let sample = densities
        .iter()
        .step_by(densities.len().div_ceil(MAX_LAYERS).max(1));
    let values = sample.flat_map(|density| {
        Distribution::from_density(density)
            .sample_representative_values()
            .collect::<Vec<_>>()
    });
    let bandwidths = densities.iter().filter_map(|density| density.bandwidth);
    let resolution = bandwidths.reduce(f64::min).unwrap_or(0.0);
    let range = Range::fit(
        values.collect(),
        resolution,
        options.log,
        options.previous_range,
    )?;
    let quartiles = densities
        .iter()
        .flat_map(|density| [0.25, 0.75].map(|p| density.get_quantile(p)));
    Some(quartiles.flatten().fold(range, Range::include))
}

/// Joins the distinct quantities of the layers.
fn join_quantities(quantities: impl Iterator<Item = String>) -> String {
    let mut quantities: Vec<_> = quantities.collect();
    quantities.sort();
    quantities.dedup();
    quantities.join(", ")
}

fn format_layer_quantities(layers: &[Layer]) -> String {
    join_quantities(
        layers
            .iter()
            .map(|layer| format_quantity(&layer.report.id.series, &layer.report.unit)),
    )
}

fn build_curves(layers: &[Layer], heights: Vec<Vec<f64>>, y: Range) -> Vec<Curve> {
    let curves = layers
        .iter()
        .zip(heights)
        .enumerate()
        .map(|(index, (layer, heights))| Curve {
            role: Role::Layer(index),
            name: layer.name.clone(),
            heights: heights
                .into_iter()
                .map(|height| y.to_position(height))
                .collect(),
        });
    curves.collect()
}

fn overlay_densities(
    layers: &[Layer],
    densities: &[&Density],
    options: AxisOptions,
    column_count: usize,
) -> Option<Plot> {
    let range = options.apply_zoom(select_shared_range(densities, options)?);
    let distributions: Vec<_> = densities
        .iter()
        .map(|density| Distribution::from_density(density))
        .collect();
    let heights: Vec<_> = (distributions.iter())
        .map(|distribution| distribution.compute_heights(range, column_count))
        .collect();
    let peak = heights.iter().flatten().copied().fold(0.0, f64::max);

    let (mut atoms, mut notes) = (Vec::new(), Vec::new());
    for (index, (distribution, layer)) in distributions.iter().zip(layers).enumerate() {
        let visible = distribution
            .list_atoms_in(range)
            .into_iter()
            .take(MAX_LAYER_ATOMS);
        atoms.extend(visible.map(|atom| Stem {
            role: Role::Layer(index),
            position: range.to_position(atom.x),
            height: atom.mass.into(),
            label: format!("{}: {}", layer.name, describe_atom(atom, densities[index])),
        }));
        let hidden_share = 1.0 - distribution.compute_bin_shares(range, 1)[0];
        if hidden_share >= 0.005 && densities[index].count > 0 {
            notes.push(format!(
                "out of view: {} of {}",
                format_percent(hidden_share),
                layer.name
            ));
        }
    }
    atoms.sort_by(|a, b| b.height.total_cmp(&a.height));
    let max_mass = atoms.first().map_or(0.0, |atom| atom.height);
    let unit = (layers[0].report.unit.clone()).filter(|unit| {
        layers
            .iter()
            .all(|layer| layer.report.unit.as_ref() == Some(unit))
    });
    let (y, full_stem_mass) = if peak > 0.0 {
        let title = format_density_title(&unit, range.scale);
        (
            Axis::new(build_range_from_zero(peak), title),
            Stem::compute_full_mass(max_mass),
        )
    } else {
        let percents = build_range_from_zero(100.0 * max_mass);
        (
            Axis::new(percents, "% of rows".into()),
            percents.get_length() / 100.0,
        )
    };
    atoms
        .iter_mut()
        .for_each(|atom| atom.height /= full_stem_mass);

    let extremes = densities
        .iter()
        .flat_map(|density| [density.min, density.max])
        .flatten();
    let x = Axis::new(range, format_layer_quantities(layers));
    Some(Plot {
        curves: build_curves(layers, heights, y.range),
        height_unit: format_height_unit(&unit, range.scale),
        extent: extremes
            .clone()
            .reduce(f64::min)
            .zip(extremes.reduce(f64::max)),
        atoms,
        notes,
        ..Plot::from_columns(x, y, column_count)
    })
}

fn overlay_fits(
    layers: &[Layer],
    fits: &[&Regression],
    options: AxisOptions,
    column_count: usize,
) -> Option<Plot> {
    let list_points = |fit: &&Regression| {
        let mut points: Vec<_> = fit.x.iter().copied().zip(fit.fit.iter().copied()).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        points.into_iter().unzip()
    };
    let curves: Vec<(Vec<_>, Vec<_>)> = fits.iter().map(list_points).collect();
    let range = options.select_range(curves.iter().flat_map(|(x, _)| x.clone()).collect(), 0.0)?;
    let resample = |(x, y): &(Vec<f64>, Vec<f64>)| -> Vec<f64> {
        let edges = range.compute_edges(2 * column_count).into_iter();
        let evaluate = |at| interpolate(x, y, at).filter(|_| (x[0]..=x[x.len() - 1]).contains(&at));
        edges
            .skip(1)
            .step_by(2)
            .map(|at| evaluate(at).unwrap_or(f64::NAN))
            .collect()
    };
    let heights: Vec<_> = curves.iter().map(resample).collect();
    let finite = heights
        .iter()
        .flatten()
        .copied()
        .filter(|height| height.is_finite());
    let y_range = Range::new(
        Scale::Linear,
        finite.clone().reduce(f64::min)?,
        finite.reduce(f64::max)?,
    );
    let y = Axis::new(y_range.widen(0.05), format_layer_quantities(layers));
    let x_title = join_quantities(
        fits.iter()
            .map(|fit| format_quantity(&fit.x_series, &fit.x_unit)),
    );
    Some(Plot {
        curves: build_curves(layers, heights, y.range),
        ..Plot::from_columns(Axis::new(range, x_title), y, column_count)
    })
}

/// A header, then a row for each layer with its statistics and their change from the first layer.
fn build_table(layers: &[Layer]) -> Vec<Vec<String>> {
    let evaluate = |layer: &Layer, statistic: Statistic| {
        statistic.evaluate(layer.report.estimate.get_content())
    };
    let statistics: Vec<_> = (TABLE_STATISTICS.into_iter())
        .filter(|&statistic| {
            layers
                .iter()
                .any(|layer| evaluate(layer, statistic).is_some())
        })
        .collect();
    let mut table = vec![vec![String::new(), "rows".into()]];
    table[0].extend(statistics.iter().map(Statistic::to_string));
    for (index, layer) in layers.iter().enumerate() {
        let content = layer.report.estimate.get_content();
        let format_cell = |&statistic: &Statistic| {
            let value = evaluate(layer, statistic);
            let change = value
                .zip(evaluate(&layers[0], statistic))
                .filter(|_| index > 0);
            let change = change.map(|(value, first)| format!(" ({})", format_change(first, value)));
            content.format_statistic(statistic) + &change.unwrap_or_default()
        };
        let mut row = vec![layer.name.clone(), format_count(content.get_row_count())];
        row.extend(statistics.iter().map(format_cell));
        table.push(row);
    }
    table
}

/// A factor or percentage between positive values that differ by at least 1%, otherwise the difference.
fn format_change(first: f64, value: f64) -> String {
    match value / first {
        ratio @ 3.0.. if first > 0.0 => format!("×{ratio:.1}"),
        ratio if first > 0.0 && ratio > 0.0 && (ratio - 1.0).abs() >= 0.01 => {
            format!("{:+.0}%", 100.0 * (ratio - 1.0))
        }
        _ => {
            let difference = format!("{:.1e}", value - first).parse().unwrap_or(f64::NAN);
            let sign = if difference >= 0.0 { "+" } else { "" };
            format!("{sign}{}", format_number(difference, 0.0))
        }
    }
}
