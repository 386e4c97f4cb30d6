//! A human-readable summary on stdout.

use super::figure::overlay::select_shared_range;
use super::figure::time::{format_period, format_rate};
use super::figure::{AxisOptions, Distribution, Range, labels};
use super::selection::{RankedSeries, get_quantity_key};
use super::steps::{self, TimelineOptions};
use super::table::SeriesTable;
use super::{Output, OutputContext, Selection, chart, heat_map};
use crate::history::History;
use crate::report::text::{
    align_columns, escape_control_characters, format_count, format_count_with_noun, format_percent,
};
use crate::report::{Change, Density, Event, InputReport, Report, Snapshot, Statistic};
use anyhow::{Context, Result};
use std::collections::HashMap;
use std::io::{Write, stdout};
use std::sync::Arc;

/// More densities than this are printed as a table, one line each.
const MAX_PLOTS: usize = 8;
/// Below a table, this many series have a heat map.
const MAX_TABLE_HEAT_MAPS: usize = 3;
const HEAT_MAP_LINES: usize = 12;
const SPARKLINE_COLUMNS: usize = 16;
const INDENT: &str = "  ";

/// Writes each snapshot as text with small plots.
pub struct Summary {
    width: usize,
    selection: Selection,
    history: Option<Arc<History>>,
    /// The last printed snapshot. Unchanged reports are not printed again until the final snapshot.
    last_printed: Option<Arc<Snapshot>>,
}

impl Summary {
    /// Uses the terminal's width, clamped to 40..=100.
    pub fn new(context: &OutputContext, selection: Selection) -> Self {
        let width = terminal_size::terminal_size().map_or(80, |(width, _)| usize::from(width.0));
        Self {
            width: width.clamp(40, 100),
            selection,
            history: context.history.clone(),
            last_printed: None,
        }
    }

    fn render_snapshot(&self, snapshot: &Snapshot) -> Result<Vec<String>> {
        let series = self.selection.rank_for_table(&snapshot.reports);
        let is_density = |entry: &RankedSeries| entry.report.estimate.as_density().is_some();
        let density_count = series.iter().filter(|entry| is_density(entry)).count();
        let is_ranking = self.selection.get_sort_key().is_some() && density_count > 1;
        let (tabulated, plotted): (Vec<_>, Vec<_>) = (series.into_iter())
            .partition(|entry| is_density(entry) && (is_ranking || density_count > MAX_PLOTS));

        let mut lines = format_table(&tabulated, snapshot, self.selection.sort);
        lines.extend(describe_changes(
            tabulated.iter().map(|entry| &**entry.report),
        ));
        for entry in tabulated.iter().take(MAX_TABLE_HEAT_MAPS) {
            let heat_map = self.render_heat_map(entry.report, snapshot)?;
            if !heat_map.is_empty() {
                lines.extend(format_section(format_title(entry.report), heat_map));
            }
        }
        for entry in &plotted {
            let (report, width) = (entry.report, self.get_body_width());
            let render_plot = |height| chart::render_lines(report, width, height);
            let mut body = report.estimate.get_content().describe(width, &render_plot);
            body.extend(report.change.iter().flat_map(Change::format_lines));
            let heat_map = self.render_heat_map(report, snapshot)?;
            body.extend(
                heat_map
                    .first()
                    .map(|_| String::new())
                    .into_iter()
                    .chain(heat_map),
            );
            lines.extend(format_section(format_heading(entry, snapshot), body));
        }
        let shown_count = tabulated.len() + plotted.len();
        if let Some(key) = self
            .selection
            .get_sort_key()
            .filter(|_| shown_count < snapshot.reports.len())
        {
            let is_by_verdict = self.selection.sort.is_none()
                && snapshot.reports[0].estimate.as_comparison().is_some();
            let key = if is_by_verdict {
                "verdict".into()
            } else {
                key.to_string()
            };
            lines.push(format!(
                "the top {shown_count} of {} series by {key}",
                format_count(snapshot.reports.len() as u64)
            ));
        }
        let period = snapshot
            .time_range
            .or_else(|| snapshot.reports.first()?.time_range);
        lines.extend(period.map(|period| format!("from {}", format_period(period))));
        lines.extend(describe_input(&snapshot.input));
        Ok(lines)
    }

    fn get_body_width(&self) -> usize {
        self.width - 2 * INDENT.len()
    }

    /// Returns no lines unless the snapshot is final and the series has steps.
    fn render_heat_map(&self, report: &Report, snapshot: &Snapshot) -> Result<Vec<String>> {
        let Some(history) = self.history.as_ref().filter(|_| snapshot.is_final()) else {
            return Ok(Vec::new());
        };
        let width = self.get_body_width() as u16;
        let options = TimelineOptions {
            period: report.time_range,
            log: None,
            max_column_count: (width - heat_map::AXIS_WIDTH).into(),
            cell_count: HEAT_MAP_LINES,
        };
        let timeline = steps::layout_timeline(history, report, options)?;
        Ok(timeline.map_or_else(Vec::new, |timeline| {
            heat_map::render_lines(&timeline, width)
        }))
    }
}

fn format_section(heading: String, body: Vec<String>) -> impl Iterator<Item = String> {
    let body = body.into_iter().map(|line| format!("{INDENT}{line}"));
    [heading].into_iter().chain(body).chain([String::new()])
}

/// `took route=/login: 1,200 rows, 12% of all, 3.5/s`.
fn format_heading(entry: &RankedSeries, snapshot: &Snapshot) -> String {
    let share = entry
        .share
        .map(|share| format!("{} of all", format_percent(share)));
    let rate = snapshot.compute_rate(entry.report).map(format_rate);
    let phrases: Vec<_> = [labels::format_row_count(entry.report)]
        .into_iter()
        .chain(share)
        .chain(rate)
        .collect();
    format!("{}: {}", format_title(entry.report), phrases.join(", "))
}

impl Output for Summary {
    fn write_snapshot(&mut self, snapshot: &Arc<Snapshot>) -> Result<()> {
        let is_same = |last_printed: &Arc<_>| snapshot.has_same_reports(last_printed);
        if !snapshot.is_final() && self.last_printed.as_ref().is_some_and(is_same) {
            return Ok(());
        }
        let gap = self
            .last_printed
            .replace(snapshot.clone())
            .map(|_| String::new());
        print_lines(gap.into_iter().chain(self.render_snapshot(snapshot)?))
    }

    fn write_events(&mut self, events: &[Event]) -> Result<()> {
        print_lines(events.iter().filter_map(|event| match event {
            Event::Step(report) => describe_step(report),
            _ => Some(event.to_string()),
        }))
    }

    fn applies_backpressure(&self) -> bool {
        true
    }
}

/// One line for a step. Distributions have none, because the final summary has their heat map.
fn describe_step(report: &Report) -> Option<String> {
    let period = report
        .time_range
        .filter(|_| report.estimate.as_density().is_none())?;
    let statistics = report.estimate.get_content().list_statistics().into_iter();
    let phrases: Vec<_> = [labels::format_row_count(report)]
        .into_iter()
        .chain(statistics.map(|(name, value)| format!("{name} {value}")))
        .collect();
    Some(format!(
        "{}: {}: {}",
        format_period(period),
        labels::format_title(report),
        phrases.join(", ")
    ))
}

fn print_lines(lines: impl Iterator<Item = String>) -> Result<()> {
    let text: String = lines
        .map(|line| escape_control_characters(line.trim_end()) + "\n")
        .collect();
    stdout()
        .write_all(text.as_bytes())
        .context("cannot write to stdout")
}

/// One line for each monitored series of a table.
fn describe_changes<'a>(reports: impl Iterator<Item = &'a Report>) -> Vec<String> {
    let line = |report: &Report| {
        let lines: Vec<_> = report.change.as_ref()?.format_lines().collect();
        Some(format!("{}: {}", format_title(report), lines.join("; ")))
    };
    let mut lines: Vec<_> = reports.filter_map(line).collect();
    lines.extend((!lines.is_empty()).then(String::new));
    lines
}

fn format_title(report: &Report) -> String {
    let unit = report
        .unit
        .as_ref()
        .map(|unit| format!(" ({unit})"))
        .unwrap_or_default();
    format!(
        "{}{unit}{}",
        report.id,
        if report.stale == Some(true) {
            " [stale]"
        } else {
            ""
        }
    )
}

/// A density as a one-line sparkline.
fn render_sparkline(density: &Density, range: Range) -> String {
    let shares = Distribution::from_density(density).compute_bin_shares(range, SPARKLINE_COLUMNS);
    let max_share = shares.iter().copied().fold(0.0, f64::max);
    shares
        .iter()
        .map(|share| chart::get_block_symbol(share / max_share, 0, 1))
        .collect()
}

/// The extremes, every reported quantile and the mean, then the sort key.
fn list_table_statistics(densities: &[&Density], sort_key: Option<Statistic>) -> Vec<Statistic> {
    let quantiles = densities.iter().flat_map(|density| &density.quantiles);
    let mut probabilities: Vec<_> = quantiles.map(|&(probability, _)| probability).collect();
    probabilities.sort_by(f64::total_cmp);
    probabilities.dedup();
    let quantiles = probabilities.into_iter().map(Statistic::Quantile);
    [Statistic::Min]
        .into_iter()
        .chain(quantiles)
        .chain([Statistic::Max, Statistic::Mean])
        .chain(sort_key)
        .collect()
}

/// The sparklines of one quantity share an axis. Every entry of `series` must be a density.
fn format_table(
    series: &[RankedSeries],
    snapshot: &Snapshot,
    sort_key: Option<Statistic>,
) -> Vec<String> {
    if series.is_empty() {
        return Vec::new();
    }
    let densities: Vec<_> = series
        .iter()
        .filter_map(|entry| entry.report.estimate.as_density())
        .collect();
    let mut groups = HashMap::<_, Vec<_>>::new();
    for (entry, &density) in series.iter().zip(&densities) {
        groups
            .entry(get_quantity_key(entry.report))
            .or_default()
            .push(density);
    }
    let ranges: HashMap<_, _> = (groups.into_iter())
        .map(|(quantity, densities)| {
            (
                quantity,
                select_shared_range(&densities, AxisOptions::default()),
            )
        })
        .collect();
    let table = SeriesTable::new(
        series,
        |entry| snapshot.compute_rate(entry.report),
        list_table_statistics(&densities, sort_key),
    );
    let mut rows = vec![[vec!["series".into()], table.columns].concat()];
    for ((entry, cells), density) in series.iter().zip(table.rows).zip(densities) {
        let title = escape_control_characters(&format_title(entry.report));
        let sparkline =
            ranges[&get_quantity_key(entry.report)].map(|range| render_sparkline(density, range));
        rows.push(
            [title]
                .into_iter()
                .chain(cells.into_iter().map(|cell| cell.1))
                .chain(sparkline)
                .collect(),
        );
    }
    align_columns(&rows)
        .into_iter()
        .chain([String::new()])
        .collect()
}

fn describe_input(input: &InputReport) -> Vec<String> {
    if input.lines == 0 {
        return Vec::new();
    }
    let total = format!(
        "{} of {} used",
        format_count(input.used),
        format_count_with_noun(input.lines, "line")
    );
    [total]
        .into_iter()
        .chain(
            input
                .format_skip_messages()
                .iter()
                .map(|line| format!("{INDENT}{line}")),
        )
        .collect()
}
