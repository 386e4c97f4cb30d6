//! Lays out predictions with their intervals and the actual values.

use super::labels::format_quantity;
use super::{Axis, AxisOptions, Curve, Dot, Plot, Range, Role, Scale};
use crate::report::text::{escape_control_characters, format_count_with_noun};
use crate::report::{Knn, RecentPrediction, Report};

/// Up to this many predictions are always drawn as a line plot.
const MAX_FORCED_LINE_PLOT_ROWS: usize = 30;

const INTERVAL_NAME: &str = "95% interval";

/// Returns each feature's share of the distance, in descending order.
pub fn list_feature_weights(knn: &Knn) -> Vec<(String, f32)> {
    let mut weights: Vec<_> = (knn.feature_weights.iter())
        .map(|(name, weight)| (escape_control_characters(name), *weight))
        .collect();
    weights.sort_by(|a, b| b.1.total_cmp(&a.1));
    weights
}

/// Draws a smooth series as a line plot by row. A noisy series would be unreadable that way,
/// so it is drawn as a scatter plot of predicted against actual values.
pub fn layout_predictions(report: &Report, knn: &Knn, options: AxisOptions) -> Option<Plot> {
    let values: Vec<_> = knn
        .recent_predictions
        .iter()
        .map(|row| row.actual)
        .collect();
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let deviations: f64 = values.iter().map(|value| (value - mean).abs()).sum();
    let steps: f64 = values
        .array_windows()
        .map(|[before, after]| (after - before).abs())
        .sum();
    // Independent normal rows give a ratio of √2. Only the scatter plot sets a previous range: hysteresis.
    let limit = if options.previous_range.is_some() {
        0.6
    } else {
        1.0
    };
    if values.len() > MAX_FORCED_LINE_PLOT_ROWS && steps > limit * deviations {
        layout_scatter_plot(report, knn, options)
    } else {
        layout_line_plot(report, knn, options)
    }
}

fn layout_scatter_plot(report: &Report, knn: &Knn, options: AxisOptions) -> Option<Plot> {
    let mut rows = knn.recent_predictions.clone();
    rows.sort_by(|a, b| a.actual.total_cmp(&b.actual));
    let values = rows.iter().flat_map(|row| [row.actual, row.predicted]);
    let range = options.select_range(values.clone().collect(), 0.0)?;
    let build_axis = |side: &str| {
        Axis::new(
            range,
            format!(
                "{side} {}",
                format_quantity(&report.id.series, &report.unit)
            ),
        )
    };
    let positions = map_rows(&rows, range, |row| row.actual);
    let dots: Vec<_> = (rows.iter().filter(|row| is_visible(row, range)))
        .map(|row| Dot {
            position: range.to_position(row.actual),
            height: range.to_position(row.predicted),
        })
        .collect();
    Some(Plot {
        curves: vec![
            Curve {
                role: Role::Guide,
                name: "without error".into(),
                heights: positions.clone(),
            },
            Curve {
                role: Role::Dot,
                name: "predicted".into(),
                heights: map_rows(&rows, range, |row| row.predicted),
            },
        ],
        whiskers: map_intervals(&rows, range),
        band_name: INTERVAL_NAME,
        x_name: "actual",
        extent: values.clone().reduce(f64::min).zip(values.reduce(f64::max)),
        notes: describe_rows_out_of_view(rows.len() - dots.len()),
        dots,
        ..Plot::from_positions(build_axis("actual"), build_axis("predicted"), positions)
    })
}

/// Rows are evenly spaced, so the log option applies to the y-axis.
fn layout_line_plot(report: &Report, knn: &Knn, options: AxisOptions) -> Option<Plot> {
    let rows = &knn.recent_predictions[..];
    let (first, last) = (rows.first()?.row as f64, rows.last()?.row as f64);
    let (low, high) = options.zoom.unwrap_or((first, last.max(first + 10.0)));
    let x = Axis::new(Range::new(Scale::Linear, low, high), "row".into());
    let in_x_range = rows.iter().filter(|row| x.range.contains(row.row as f64));
    let values = in_x_range
        .clone()
        .flat_map(|row| [row.actual, row.predicted]);
    let range = Range::fit(values.collect(), 0.0, options.log, None)?;
    let visible_count = in_x_range.filter(|row| is_visible(row, range)).count();
    let positions = map_rows(rows, x.range, |row| row.row as f64);
    Some(Plot {
        curves: vec![
            Curve {
                role: Role::Reference,
                name: "actual".into(),
                heights: map_rows(rows, range, |row| row.actual),
            },
            Curve {
                role: Role::Fit,
                name: "predicted".into(),
                heights: map_rows(rows, range, |row| row.predicted),
            },
        ],
        band: map_intervals(rows, range),
        band_name: INTERVAL_NAME,
        x_name: "row",
        notes: describe_rows_out_of_view(rows.len() - visible_count),
        previous_range: None,
        ..Plot::from_positions(
            x,
            Axis::new(range, format_quantity(&report.id.series, &report.unit)),
            positions,
        )
    })
}

fn is_visible(row: &RecentPrediction, range: Range) -> bool {
    range.contains(row.actual) && range.contains(row.predicted)
}

/// The axis position of one value of each row.
fn map_rows(
    rows: &[RecentPrediction],
    range: Range,
    get_value: fn(&RecentPrediction) -> f64,
) -> Vec<f64> {
    rows.iter()
        .map(|row| range.to_position(get_value(row)))
        .collect()
}

/// `None` if no row has an interval.
fn map_intervals(rows: &[RecentPrediction], range: Range) -> Option<[Vec<f64>; 2]> {
    (rows.iter().any(|row| row.lower.is_finite())).then(|| {
        [
            map_rows(rows, range, |row| row.lower),
            map_rows(rows, range, |row| row.upper),
        ]
    })
}

fn describe_rows_out_of_view(row_count: usize) -> Vec<String> {
    Vec::from_iter((row_count > 0).then(|| {
        format!(
            "out of view: {}",
            format_count_with_noun(row_count as u64, "row")
        )
    }))
}
