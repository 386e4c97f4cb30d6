//! The data that one panel of a live view displays.

use super::figure::overlay::Layer;
use super::figure::time::format_period;
use super::figure::{AxisOptions, Figure, labels};
use crate::report::Report;
use crate::types::TimeRange;
use std::sync::Arc;

/// The names of the selected periods.
pub const PERIOD_NAMES: [&str; 2] = ["A", "B"];

pub enum Subject {
    /// One series, or several on one axis.
    Series(Vec<Arc<Report>>),
    /// Periods of one series, each with its report unless it has no rows.
    Periods(Arc<Report>, Vec<(TimeRange, Option<Report>)>),
}

impl Subject {
    pub fn list_reports(&self) -> Vec<&Report> {
        match self {
            Self::Series(reports) => reports.iter().map(|report| &**report).collect(),
            Self::Periods(_, periods) => periods.iter().flat_map(|(_, report)| report).collect(),
        }
    }

    pub fn layout_figure(&self, options: AxisOptions, column_count: usize) -> Figure {
        let reports = self.list_reports();
        let Self::Periods(series, periods) = self else {
            return match reports[..] {
                [report] => Figure::new(report, options, column_count),
                _ => Figure::from_layers(
                    reports.into_iter().map(Layer::from_report).collect(),
                    options,
                    column_count,
                ),
            };
        };
        let (mut layers, mut captions) = (Vec::new(), Vec::new());
        for ((period, report), name) in periods.iter().zip(PERIOD_NAMES) {
            let name = format!("{name}: {}", format_period(*period));
            match report {
                Some(report) => layers.push(Layer { name, report }),
                None => captions.push(format!("{name}, no rows")),
            }
        }
        let figure = match &layers[..] {
            [Layer { name, report }] => {
                captions.push(format!("{name}, {}", labels::format_row_count(report)));
                Figure::new(report, options, column_count)
            }
            [] => Figure::default(),
            _ => Figure::from_layers(layers, options, column_count),
        };
        captions.sort();
        Figure {
            title: labels::format_title(series),
            rows: captions.join("; "),
            ..figure
        }
    }
}
