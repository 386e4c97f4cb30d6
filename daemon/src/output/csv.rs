//! Curves and predictions as CSV.

use super::figure::time::to_timestamp;
use super::{Output, Selection};
use crate::report::text::{escape_control_characters, warn};
use crate::report::{Event, Report, Snapshot, Statistic, format_cell};
use crate::types::SeriesId;
use anyhow::{Context, Result};
use std::io::{Write, stdout};
use std::sync::Arc;

/// Writes one table to stdout: the predictions if there are any, or else the steps, or else the curves.
pub struct CsvOutput {
    /// Whether `--every` requested periodic reports.
    is_periodic: bool,
    selection: Selection,
    schema: CsvSchema,
    has_predictions: bool,
    has_steps: bool,
    /// The data row at which curves were last written.
    last_written_row: Option<u64>,
}

impl CsvOutput {
    pub fn new(is_periodic: bool, selection: Selection) -> Self {
        Self {
            is_periodic,
            selection,
            schema: CsvSchema::default(),
            has_predictions: false,
            has_steps: false,
            last_written_row: None,
        }
    }
}

impl CsvOutput {
    /// Writes the statistics of a step as one line, unless the table is of predictions.
    fn write_step(&mut self, report: &Report) -> Result<()> {
        let Some(range) = report.time_range.filter(|_| !self.has_predictions) else {
            return Ok(());
        };
        self.has_steps = true;
        let content = report.estimate.get_content();
        let quantiles = report
            .estimate
            .as_density()
            .into_iter()
            .flat_map(|density| &density.quantiles);
        let statistics = [Statistic::Mean, Statistic::Min]
            .into_iter()
            .chain(quantiles.map(|&(probability, _)| Statistic::Quantile(probability)))
            .chain([Statistic::Max]);
        let mut cells = vec![
            ("start".into(), format_time_cell(Some(range.start))),
            ("end".into(), format_time_cell(Some(range.end))),
            ("count".into(), format_cell(content.get_row_count())),
        ];
        cells.extend(statistics.map(|statistic| {
            (
                statistic.to_string(),
                format_cell(statistic.evaluate(content)),
            )
        }));
        let cells: Vec<_> = cells
            .iter()
            .map(|(name, value): &(String, String)| (name.as_str(), value.clone()))
            .collect();
        let mut text = create_writer();
        self.schema.add_columns(
            &report.id,
            &Vec::from_iter(cells.iter().map(|&(name, _)| name)),
        );
        self.schema.write_row(&mut text, &report.id, None, &cells)?;
        write_stdout(text.into_inner()?)
    }
}

impl Output for CsvOutput {
    fn write_snapshot(&mut self, snapshot: &Arc<Snapshot>) -> Result<()> {
        if snapshot.is_final() {
            snapshot.input.format_skip_messages().iter().for_each(warn);
        }
        let is_requested = self.is_periodic || snapshot.is_final();
        if self.has_predictions
            || self.has_steps
            || !is_requested
            || self.last_written_row.replace(snapshot.row) == Some(snapshot.row)
        {
            return Ok(());
        }
        let series = self.selection.rank_series(&snapshot.reports);
        for entry in &series {
            self.schema.add_report_columns(entry.report, snapshot);
        }
        series
            .iter()
            .try_for_each(|entry| write_stdout(self.schema.encode_curves(entry.report, snapshot)?))
    }

    fn write_events(&mut self, events: &[Event]) -> Result<()> {
        let mut text = create_writer();
        for event in events {
            if let Event::Step(report) = event {
                self.write_step(report)?;
                continue;
            }
            let Event::Prediction(prediction) = event else {
                warn(event);
                continue;
            };
            if !std::mem::replace(&mut self.has_predictions, true) {
                self.schema = CsvSchema::default();
            }
            let mut cells = vec![
                ("y", format_cell(prediction.y)),
                ("predicted", format_cell(prediction.predicted)),
                ("residual", format_cell(prediction.residual)),
                ("spread", format_cell(prediction.spread)),
                ("lower", format_cell(prediction.lower)),
                ("upper", format_cell(prediction.upper)),
            ];
            cells.extend(
                prediction
                    .time
                    .map(|time| ("time", format_time_cell(Some(time)))),
            );
            self.schema.add_columns(
                &prediction.id,
                &Vec::from_iter(cells.iter().map(|&(name, _)| name)),
            );
            self.schema
                .write_row(&mut text, &prediction.id, Some(prediction.row), &cells)?;
        }
        write_stdout(text.into_inner()?)
    }

    fn applies_backpressure(&self) -> bool {
        true
    }
}

fn write_stdout(bytes: Vec<u8>) -> Result<()> {
    stdout().write_all(&bytes).context("cannot write to stdout")
}

/// Encodes the curves of `reports`, with a header.
pub fn encode_curves(reports: Vec<&Report>, snapshot: &Snapshot) -> Result<Vec<u8>> {
    let mut schema = CsvSchema::default();
    reports
        .iter()
        .for_each(|report| schema.add_report_columns(report, snapshot));
    let tables = reports
        .iter()
        .map(|report| schema.encode_curves(report, snapshot));
    Ok(tables.collect::<Result<Vec<_>>>()?.concat())
}

/// The range that a step or a query covers, or else the time of the latest row.
fn list_time_cells(report: &Report, snapshot: &Snapshot) -> Vec<(&'static str, String)> {
    let times = match report.time_range {
        Some(range) => vec![("start", range.start), ("end", range.end)],
        None => Vec::from_iter(snapshot.time.map(|time| ("time", time))),
    };
    times
        .into_iter()
        .map(|(name, time)| (name, format_time_cell(Some(time))))
        .collect()
}

/// RFC 3339 in UTC for a calendar time, otherwise seconds.
fn format_time_cell(time: Option<f64>) -> String {
    time.and_then(to_timestamp)
        .map_or_else(|| format_cell(time), |timestamp| timestamp.to_string())
}

/// The table's columns: the series, one per label, the data row, and the numeric columns.
#[derive(Default)]
struct CsvSchema {
    labels: Vec<String>,
    numeric_columns: Vec<String>,
    has_header: bool,
}

type CsvWriter = csv::Writer<Vec<u8>>;

fn create_writer() -> CsvWriter {
    csv::WriterBuilder::new()
        .flexible(true)
        .from_writer(Vec::new())
}

impl CsvSchema {
    /// Adds missing columns; a new column causes the header to be written again.
    fn add_columns(&mut self, id: &SeriesId, numeric_columns: &[&str]) {
        for label in id.labels.keys() {
            if !self.labels.contains(label) {
                self.labels.push(label.clone());
                self.has_header = false;
            }
        }
        for name in numeric_columns {
            if !self.numeric_columns.iter().any(|column| column == name) {
                self.numeric_columns.push((*name).into());
                self.has_header = false;
            }
        }
    }

    fn add_report_columns(&mut self, report: &Report, snapshot: &Snapshot) {
        self.add_columns(&report.id, report.estimate.get_content().get_column_names());
        self.add_columns(
            &report.id,
            &Vec::from_iter(
                list_time_cells(report, snapshot)
                    .iter()
                    .map(|&(name, _)| name),
            ),
        );
    }

    fn encode_curves(&mut self, report: &Report, snapshot: &Snapshot) -> Result<Vec<u8>> {
        let (mut text, times) = (create_writer(), list_time_cells(report, snapshot));
        for mut table_row in report.estimate.get_content().list_table_rows() {
            table_row.cells.extend(times.clone());
            self.write_row(
                &mut text,
                &report.id,
                table_row.row.or(Some(snapshot.row)),
                &table_row.cells,
            )?;
        }
        Ok(text.into_inner()?)
    }

    fn write_row(
        &mut self,
        text: &mut CsvWriter,
        id: &SeriesId,
        row: Option<u64>,
        cells: &[(&str, String)],
    ) -> Result<()> {
        if !std::mem::replace(&mut self.has_header, true) {
            let labels = self.labels.iter().map(String::as_str);
            text.write_record(
                ["series"]
                    .into_iter()
                    .chain(labels)
                    .chain(["row"])
                    .chain(self.numeric_columns.iter().map(String::as_str))
                    .map(escape_formula),
            )?;
        }
        text.write_field(escape_formula(&id.series))?;
        for label in &self.labels {
            text.write_field(escape_formula(
                id.labels.get(label).map_or("", String::as_str),
            ))?;
        }
        text.write_field(format_cell(row))?;
        let value = |requested: &String| {
            cells
                .iter()
                .find(|(name, _)| name == requested)
                .map_or("", |(_, value)| value)
        };
        Ok(text.write_record(self.numeric_columns.iter().map(value))?)
    }
}

/// Escapes spreadsheet formulas, also after each semicolon, which some locales use as the delimiter.
fn escape_formula(text: &str) -> String {
    let guard = |part: &str| {
        let is_formula = part
            .trim_start_matches([' ', '"'])
            .starts_with(['=', '+', '-', '@']);
        let is_number = || part.parse::<f64>().is_ok_and(f64::is_finite);
        if is_formula && !is_number() {
            format!("'{part}")
        } else {
            part.into()
        }
    };
    escape_control_characters(text)
        .split(';')
        .map(guard)
        .collect::<Vec<String>>()
        .join(";")
}
