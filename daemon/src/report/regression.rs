//! The report of the regression model.

use super::content::collect_statistics;
use super::text::{format_count, format_number};
use super::{Curves, EstimateContent, Gauge, Metric, Statistic, TableRow, format_cell};
use densight_core::regression::Fit;
use serde::Serialize;
use std::sync::Arc;

const AVERAGE: Metric = ("regression_average", "The mean of the curve over the rows.");

/// Up to this many points are listed in a summary instead of plotted.
const MAX_LISTED_POINTS: usize = 12;
/// The height of the plot in a summary, including the axes.
const PLOT_LINES: u16 = 16;

/// The regression of a series, y, on another field, x. Without rows the statistics are `None`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Regression {
    /// The name of x.
    pub x_series: Arc<str>,
    /// The unit suffix of the x values, if any.
    pub x_unit: Option<Arc<str>>,
    /// The number of retained rows.
    pub count: u64,
    /// Their total weight, which is below `count` under a half-life.
    pub weight: f64,
    /// The number of independent, equally weighted rows that would give as precise a mean of y.
    pub effective_count: f64,
    /// The estimation method.
    pub method: &'static str,
    /// The bandwidth, for the kernel methods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bandwidth: Option<f64>,
    /// The number of neighbours, for the k-NN method.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub k: Option<u64>,
    /// The mean over the rows of the Nadaraya–Watson curve, which estimates the mean of y.
    pub average: Option<f64>,
    /// Its standard error.
    pub average_se: Option<f32>,
    /// The same mean with each row weighted by the density of x there.
    pub density_weighted_average: Option<f64>,
    /// The evaluation points of the curve.
    pub x: Vec<f64>,
    /// The mean of y at each x; NaN where no rows are near.
    pub fit: Vec<f64>,
    /// The lower edge of the pointwise 95% band; NaN where too few rows are near.
    pub lower: Vec<f64>,
    /// Its upper edge.
    pub upper: Vec<f64>,
    /// The mean x, mean y and weight of groups of rows, by ascending x, for the live views.
    #[serde(skip)]
    pub means: Vec<(f64, f64, f32)>,
}

impl Regression {
    /// Sets `x`, `fit`, `lower` and `upper`.
    pub fn set_curve(&mut self, x: &[f64], fits: &[Option<Fit<f64>>]) {
        let band =
            |fit: &Option<Fit<f64>>| fit.and_then(|fit| fit.band).unwrap_or((f64::NAN, f64::NAN));
        self.x = x.to_vec();
        self.fit = fits
            .iter()
            .map(|fit| fit.map_or(f64::NAN, |fit| fit.value))
            .collect();
        (self.lower, self.upper) = fits.iter().map(band).unzip();
    }
}

impl EstimateContent for Regression {
    fn get_row_count(&self) -> u64 {
        self.count
    }

    fn get_predictors(&self) -> &[Arc<str>] {
        std::slice::from_ref(&self.x_series)
    }

    fn format_title_suffix(&self) -> String {
        format!(" against {}", self.x_series)
    }

    fn get_statistic(&self, statistic: Statistic) -> Option<f64> {
        self.average.filter(|_| statistic == Statistic::Mean)
    }

    fn list_statistics(&self) -> Vec<(String, String)> {
        let spread = 10.0 * f64::from(self.average_se.unwrap_or(0.0));
        collect_statistics([
            ("method", Some(self.method.into())),
            (
                "bandwidth",
                self.bandwidth.map(|value| format_number(value, 0.0)),
            ),
            ("k", self.k.map(format_count)),
            (
                "average",
                self.average.map(|value| format_number(value, spread)),
            ),
        ])
    }

    fn describe(&self, _: usize, render_plot: &dyn Fn(u16) -> Vec<String>) -> Vec<String> {
        let (low, high) = find_min_max(&self.fit);
        let spread = [high - low, self.average_se.map_or(0.0, f64::from)]
            .into_iter()
            .find(|&spread| spread > 0.0)
            .unwrap_or(f64::MIN_POSITIVE);
        let Some((average, weighted)) = self.average.zip(self.density_weighted_average) else {
            return Vec::new();
        };
        let is_plotted = self.x.len() > MAX_LISTED_POINTS && self.x.is_sorted() && low <= high;
        let mut lines = if is_plotted {
            render_plot(PLOT_LINES)
        } else {
            list_points(self, spread)
        };
        let smoothing = match (self.k, self.bandwidth) {
            (Some(k), _) => format!("k = {k}"),
            (_, bandwidth) => format!(
                "bandwidth {}",
                format_number(bandwidth.unwrap_or(f64::NAN), 0.0)
            ),
        };
        let unit = self
            .x_unit
            .as_ref()
            .map(|unit| format!(" ({unit})"))
            .unwrap_or_default();
        lines.push(format!(
            "against {}{unit}   method {}, {smoothing}",
            self.x_series, self.method
        ));
        let error = self
            .average_se
            .map(|error| format!(" (standard error {})", format_number(error.into(), 0.0)))
            .unwrap_or_default();
        lines.push(format!(
            "average {}{error}   density-weighted {}",
            format_number(average, spread),
            format_number(weighted, spread)
        ));
        lines
    }

    fn get_column_names(&self) -> &'static [&'static str] {
        &["x", "fit", "lower", "upper"]
    }

    fn list_table_rows(&self) -> Vec<TableRow> {
        let build_row = |index: usize| TableRow {
            row: None,
            cells: vec![
                ("x", format_cell(self.x.get(index))),
                ("fit", format_cell(self.fit.get(index))),
                ("lower", format_cell(self.lower.get(index))),
                ("upper", format_cell(self.upper.get(index))),
            ],
        };
        (0..self.x.len()).map(build_row).collect()
    }

    fn list_gauges(&self) -> Vec<Gauge> {
        vec![Gauge::new(AVERAGE, self.average)]
    }

    fn get_curves(&self) -> Curves<'_> {
        Curves::Fit(self)
    }
}

/// The minimum and maximum of `values`, ignoring NaN.
fn find_min_max(values: &[f64]) -> (f64, f64) {
    values
        .iter()
        .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &value| {
            (low.min(value), high.max(value))
        })
}

fn list_points(report: &Regression, spread: f64) -> Vec<String> {
    let (first, last) = find_min_max(&report.x);
    if report.x.len() > MAX_LISTED_POINTS && report.fit.iter().all(|fit| fit.is_nan()) {
        return vec!["no rows are near any of the points".into()];
    }
    let line = |i: usize| {
        let (fit, lower, upper) = (report.fit[i], report.lower[i], report.upper[i]);
        let format_value = |value| {
            format_number(
                value,
                spread.min(10.0 * (upper - lower)).max(f64::MIN_POSITIVE),
            )
        };
        let answer = match (fit.is_nan(), lower.is_nan()) {
            (true, _) => "no rows nearby".into(),
            (false, true) => format_value(fit),
            (false, false) => format!(
                "{} (95% band {} to {})",
                format_value(fit),
                format_value(lower),
                format_value(upper)
            ),
        };
        format!(
            "at {}: {answer}",
            format_number(report.x[i], (last - first).max(f64::MIN_POSITIVE))
        )
    };
    (0..report.x.len()).map(line).collect()
}
