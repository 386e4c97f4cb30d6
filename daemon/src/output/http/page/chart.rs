//! A [`Plot`] with its labels formatted, so that the page's scripts need no knowledge of scales.

use crate::output::figure::{Axis, Curve, Dot, Plot, Role, Stem, Tick};
use crate::report::text::{format_number, format_percent};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Chart {
    x: ChartAxis,
    y: ChartAxis,
    is_log: bool,
    /// The x values at evenly spaced positions from 0 to 1.
    scale: Vec<f64>,
    /// The x range after zooming out once.
    wider_range: [f64; 2],
    /// The x range that contains every row.
    full_range: Option<[f64; 2]>,
    /// A name, and a text for each position.
    readouts: Vec<(String, Vec<String>)>,
    legend: Vec<(Role, String)>,
    positions: Vec<f64>,
    curves: Vec<Curve>,
    band: Option<[Vec<f64>; 2]>,
    whiskers: Option<[Vec<f64>; 2]>,
    dots: Vec<Dot>,
    atoms: Vec<Stem>,
    labelled_atom_count: usize,
    quantiles: Vec<Tick>,
    notes: Vec<String>,
}

#[derive(Serialize)]
pub struct ChartAxis {
    pub title: String,
    pub ticks: Vec<Tick>,
}

impl Chart {
    /// `character_count` is the width of the x-axis.
    pub fn new(plot: Plot, character_count: usize) -> Self {
        let range = plot.x.range;
        Self {
            is_log: plot.is_log(),
            scale: range.compute_edges(100),
            wider_range: [-0.5, 1.5].map(|position| range.to_value(position)),
            full_range: (plot.extent)
                .filter(|&(min, max)| !range.contains(min) || !range.contains(max))
                .map(|(min, max)| range.with_ends(min, max).widen(0.02))
                .map(|full| [0.0, 1.0].map(|position| full.to_value(position))),
            readouts: list_readouts(&plot),
            legend: plot
                .get_legend()
                .into_iter()
                .map(|(role, name)| (role, name.into()))
                .collect(),
            labelled_atom_count: plot.get_labelled_atoms().len(),
            x: ChartAxis {
                ticks: plot.x.fit_ticks(character_count),
                title: plot.x.title,
            },
            y: ChartAxis {
                ticks: plot.y.compute_ticks(6),
                title: plot.y.title,
            },
            positions: plot.positions,
            curves: plot.curves,
            band: plot.band,
            whiskers: plot.whiskers,
            dots: plot.dots,
            atoms: plot.atoms,
            quantiles: plot.quantiles,
            notes: plot.notes,
        }
    }
}

fn list_readouts(plot: &Plot) -> Vec<(String, Vec<String>)> {
    let format_positions = |axis: &Axis, positions: &[f64], unit: &str| -> Vec<String> {
        positions
            .iter()
            .map(|&position| axis.format_position(position) + unit)
            .collect()
    };
    let mut readouts = vec![(
        plot.x_name.into(),
        format_positions(&plot.x, &plot.positions, ""),
    )];
    for curve in plot
        .list_curves_by_priority()
        .into_iter()
        .filter(|curve| curve.role != Role::Guide)
    {
        readouts.push((
            curve.name.clone(),
            format_positions(&plot.y, &curve.heights, &plot.height_unit),
        ));
    }
    if let Some([lower, upper]) = plot.band.as_ref().or(plot.whiskers.as_ref()) {
        let bounds = format_positions(&plot.y, lower, "")
            .into_iter()
            .zip(format_positions(&plot.y, upper, &plot.height_unit));
        readouts.push((
            plot.band_name.into(),
            bounds
                .map(|(lower, upper)| format!("{lower} to {upper}"))
                .collect(),
        ));
    }
    if let Some((unit, densities)) = &plot.linear_densities {
        let texts = densities
            .iter()
            .map(|&density| format_number(density, 0.0) + unit);
        readouts.insert(1, ("density".into(), texts.collect()));
    }
    if !plot.shares_below.is_empty() {
        readouts.push((
            "rows below".into(),
            plot.shares_below
                .iter()
                .map(|&share| format_percent(share))
                .collect(),
        ));
    }
    readouts
}
