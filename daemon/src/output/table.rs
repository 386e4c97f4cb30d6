//! The table of series that the summary, the terminal and the page display.

use super::figure::time::format_rate;
use super::selection::RankedSeries;
use crate::report::Statistic;
use crate::report::text::{format_count, format_percent};
use serde::Serialize;

/// A value for sorting, and its text.
#[derive(Serialize)]
pub struct Cell(pub Option<f64>, pub String);

/// The numeric columns of a list of series.
pub struct SeriesTable {
    pub columns: Vec<String>,
    /// A row for each series, with a cell for each column.
    pub rows: Vec<Vec<Cell>>,
}

impl SeriesTable {
    /// Builds the columns `rows`, `share`, `rate` and `statistics`, omitting those without a value.
    pub fn new(
        series: &[RankedSeries],
        compute_rate: impl Fn(&RankedSeries) -> Option<f64>,
        statistics: Vec<Statistic>,
    ) -> Self {
        let mut table = Self {
            columns: Vec::new(),
            rows: series.iter().map(|_| Vec::new()).collect(),
        };
        let build_cell = |value: Option<f64>, format: fn(f64) -> String| {
            Cell(value, value.map_or("-".into(), format))
        };
        table.add_column("rows", series, |entry| {
            let count = entry.report.estimate.get_content().get_row_count();
            Cell(Some(count as f64), format_count(count))
        });
        table.add_column("share", series, |entry| {
            build_cell(entry.share, |share| {
                format_percent(share).replace("under ", "<")
            })
        });
        table.add_column("rate", series, |entry| {
            build_cell(compute_rate(entry), format_rate)
        });
        for statistic in statistics {
            table.add_column(&statistic.to_string(), series, |entry| {
                let content = entry.report.estimate.get_content();
                Cell(
                    statistic.evaluate(content),
                    content.format_statistic(statistic),
                )
            });
        }
        table
    }

    fn add_column(
        &mut self,
        name: &str,
        series: &[RankedSeries],
        build_cell: impl Fn(&RankedSeries) -> Cell,
    ) {
        let cells: Vec<_> = series.iter().map(build_cell).collect();
        let is_duplicate = name == "count" || self.columns.iter().any(|column| column == name);
        if !is_duplicate && cells.iter().any(|cell| cell.0.is_some()) {
            self.columns.push(name.into());
            self.rows
                .iter_mut()
                .zip(cells)
                .for_each(|(row, cell)| row.push(cell));
        }
    }
}
