//! Lays out a regression curve.

use super::labels::format_quantity;
use super::{Axis, AxisOptions, Curve, Dot, Plot, Range, Role, Scale};
use crate::report::text::{format_number, format_percent};
use crate::report::{Regression, Report};

/// The number of representative values used to select the axis range.
const REPRESENTATIVE_VALUE_COUNT: f32 = 1000.0;
/// Maximum number of dots. With fewer, each averages more rows and has lower variance.
const MAX_DOT_COUNT: f64 = 64.0;

pub fn layout_curve(report: &Report, curve: &Regression, options: AxisOptions) -> Option<Plot> {
    let mut order: Vec<_> = (0..curve.x.len()).collect();
    order.sort_by(|&a, &b| curve.x[a].total_cmp(&curve.x[b]));
    let known = order.iter().copied().filter(|&i| curve.fit[i].is_finite());
    let (first, last) = (
        curve.x[known.clone().next()?],
        curve.x[known.clone().next_back()?],
    );

    let total: f32 = curve.means.iter().map(|&(.., weight)| weight).sum();
    let groups = curve
        .means
        .iter()
        .filter(|(x, ..)| (first..=last).contains(x));
    let mut representative_values = vec![first, last];
    representative_values.extend(groups.flat_map(|&(x, _, weight)| {
        std::iter::repeat_n(
            x,
            (REPRESENTATIVE_VALUE_COUNT * weight / total).ceil() as usize,
        )
    }));
    let x = Axis::new(
        options.select_range(representative_values, 0.0)?,
        format_quantity(&curve.x_series, &curve.x_unit),
    );

    // The y range covers the fit, the median band width and the central dots; extremes may be clipped.
    let shown: Vec<_> = known.filter(|&i| x.range.contains(curve.x[i])).collect();
    let mut widths: Vec<_> = shown
        .iter()
        .map(|&i| curve.upper[i] - curve.lower[i])
        .filter(|width| width.is_finite())
        .collect();
    widths.sort_by(f64::total_cmp);
    let padding = widths
        .get(widths.len() / 2)
        .map_or(0.0, |width| 0.75 * width);
    let bins = bin_means(&curve.means, x.range);
    let groups = bins.iter();
    let dots = Range::fit(
        groups.clone().map(|&(_, y, _)| y).collect(),
        0.0,
        Some(false),
        None,
    );
    let heights = shown
        .iter()
        .flat_map(|&i| [curve.fit[i] - padding, curve.fit[i] + padding]);
    let heights = heights.chain(
        dots.into_iter()
            .flat_map(|dots| [dots.to_value(0.03), dots.to_value(0.97)]),
    );
    let (low, high) = (
        heights.clone().reduce(f64::min).unwrap_or(0.0),
        heights.reduce(f64::max).unwrap_or(1.0),
    );
    let y = Axis::new(
        Range::new(Scale::Linear, low, high).widen(0.05),
        format_quantity(&report.id.series, &report.unit),
    );

    let heights = |values: &[f64]| {
        order
            .iter()
            .map(|&i| y.range.to_position(values[i]))
            .collect()
    };
    let groups = groups.filter(|&&(_, height, _)| y.range.contains(height));
    let hidden = 1.0 - groups.clone().map(|&(.., weight)| weight).sum::<f32>() / total;
    let notes = if hidden > 1e-5 {
        vec![format!(
            "out of view: {} of rows",
            format_percent(hidden.into())
        )]
    } else if x.range.contains(first) && x.range.contains(last) {
        Vec::new()
    } else {
        let [first, last] = [first, last].map(|end| format_number(end, last - first));
        vec![format!("the whole curve runs from {first} to {last}")]
    };
    let positions = order
        .iter()
        .map(|&i| x.range.to_position(curve.x[i]))
        .collect();
    Some(Plot {
        curves: vec![Curve {
            role: Role::Fit,
            name: "fit".into(),
            heights: heights(&curve.fit),
        }],
        band: Some([heights(&curve.lower), heights(&curve.upper)]),
        dots: groups
            .map(|&(at, height, _)| Dot {
                position: x.range.to_position(at),
                height: y.range.to_position(height),
            })
            .collect(),
        dots_name: Some("means of rows"),
        notes,
        extent: Some((first, last)),
        ..Plot::from_positions(x, y, positions)
    })
}

/// The mean x, mean y and weight of the rows in each non-empty column of `range`.
fn bin_means(means: &[(f64, f64, f32)], range: Range) -> Vec<(f64, f64, f32)> {
    let column = |x: f64| (range.to_position(x) * MAX_DOT_COUNT).floor();
    let mean = |groups: &[(f64, f64, f32)]| {
        groups
            .iter()
            .copied()
            .reduce(|(x, y, weight), (next_x, next_y, next_weight)| {
                let fraction = f64::from(next_weight / (weight + next_weight));
                (
                    x + fraction * (next_x - x),
                    y + fraction * (next_y - y),
                    weight + next_weight,
                )
            })
    };
    let bins = means
        .chunk_by(|a, b| column(a.0) == column(b.0))
        .filter_map(mean);
    bins.filter(|&(x, ..)| range.contains(x)).collect()
}
