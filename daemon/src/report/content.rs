//! The interface through which outputs read an estimate, whatever its model.

use super::text::format_number;
use super::{Comparison, Density, Knn, Regression, Statistic};
use serde::Serialize;
use std::sync::Arc;

/// Supplies the rows, metrics, curves and text of one report type. Strings are not escaped.
pub trait EstimateContent {
    /// Returns the number of rows in the estimate.
    fn get_row_count(&self) -> u64;

    /// Returns the fields that the series is estimated from.
    fn get_predictors(&self) -> &[Arc<str>] {
        &[]
    }

    /// Returns the text that follows the series name in a title, such as ` against load`.
    fn format_title_suffix(&self) -> String {
        String::new()
    }

    /// Returns `statistic` of the series' values, if the model defines it.
    fn get_statistic(&self, _statistic: Statistic) -> Option<f64> {
        None
    }

    /// Formats the result of [`EstimateContent::get_statistic`].
    fn format_statistic(&self, statistic: Statistic) -> String {
        format_number(self.get_statistic(statistic).unwrap_or(f64::NAN), 0.0)
    }

    /// Returns the summary statistics as (name, formatted value).
    fn list_statistics(&self) -> Vec<(String, String)>;

    /// Returns the body of a summary of `width` cells. `render_plot` returns its plot as text.
    fn describe(&self, width: usize, render_plot: &dyn Fn(u16) -> Vec<String>) -> Vec<String>;

    /// Returns the names of its CSV columns.
    fn get_column_names(&self) -> &'static [&'static str];

    /// Returns its CSV rows.
    fn list_table_rows(&self) -> Vec<TableRow>;

    /// Returns its Prometheus gauges.
    fn list_gauges(&self) -> Vec<Gauge>;

    /// Returns the data to plot.
    fn get_curves(&self) -> Curves<'_>;
}

/// The plot types that the views can draw.
pub enum Curves<'a> {
    /// A density with its band, atoms and quantiles.
    Distribution(&'a Density),
    /// A fitted curve with its band.
    Fit(&'a Regression),
    /// Predictions with the actual values.
    Predictions(&'a Knn),
    /// Two densities on one axis.
    Comparison(&'a Comparison),
}

/// One CSV row.
pub struct TableRow {
    /// The data row that it describes; `None` for the snapshot's row.
    pub row: Option<u64>,
    /// (column name, result of [`format_cell`]). Other columns are empty.
    pub cells: Vec<(&'static str, String)>,
}

/// Formats `number` at full precision, as in JSON; empty if it is `None` or NaN.
pub fn format_cell(number: impl Serialize) -> String {
    serde_json::to_string(&number)
        .ok()
        .filter(|text| text != "null")
        .unwrap_or_default()
}

/// A metric's name, without the prefix or a counter's `_total`, and its help text.
pub type Metric = (&'static str, &'static str);

/// One sample of a gauge.
pub struct Gauge {
    /// The metric.
    pub metric: Metric,
    /// A label in addition to those of the series.
    pub label: Option<(&'static str, String)>,
    /// `None` omits the sample.
    pub value: Option<f64>,
}

impl Gauge {
    /// Creates a sample with the labels of the series.
    pub fn new(metric: Metric, value: Option<impl Into<f64>>) -> Self {
        Self {
            metric,
            label: None,
            value: value.map(Into::into),
        }
    }

    /// Adds the label `name`.
    pub fn with_label(self, name: &'static str, value: impl ToString) -> Self {
        Self {
            label: Some((name, value.to_string())),
            ..self
        }
    }
}

/// Returns the (name, value) pairs whose value is defined.
pub(super) fn collect_statistics<const N: usize>(
    statistics: [(&str, Option<String>); N],
) -> Vec<(String, String)> {
    statistics
        .into_iter()
        .filter_map(|(name, value)| Some((name.into(), value?)))
        .collect()
}
