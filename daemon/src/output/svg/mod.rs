//! The plot file of `--plot`.

mod panel;
mod timeline;

use super::figure::{AxisOptions, Figure};
use super::steps::{self, TimelineOptions};
use super::{NoticeCallback, OpenOutput, Output, OutputContext, Selection};
use crate::history::History;
use crate::report::text::format_count;
use crate::report::{Report, Snapshot};
use anyhow::{Context, Result, ensure};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use svg::Document;
use svg::node::element::{Group, Rectangle, Title};
use tempfile::NamedTempFile;

/// Beyond this many series, the first by `--sort` or by row count are drawn.
const MAX_PANELS: usize = 24;
/// Minimum interval between rewrites on live input.
const MIN_WRITE_INTERVAL: Duration = Duration::from_secs(1);
const CURVE_COLUMNS: usize = 480;

/// The flags of the SVG output.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct PlotArgs {
    /// Draw a figure into this file, and on live input keep it up to date
    #[arg(long,  value_name = "FILE.svg", value_parser = parse_svg_path)]
    plot: Option<PathBuf>,
}

impl OpenOutput for PlotArgs {
    fn open_output(
        &self,
        context: &OutputContext,
        selection: Selection,
    ) -> Result<Option<Box<dyn Output>>> {
        let Some(path) = &self.plot else {
            return Ok(None);
        };
        Ok(Some(Box::new(PlotFile::new(path, context, selection)?)))
    }
}

/// Requires the `.svg` extension, which prevents overwriting a data file by mistake.
fn parse_svg_path(text: &str) -> Result<PathBuf> {
    let path = PathBuf::from(text);
    ensure!(
        path.extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("svg")),
        "plots are SVG, so the name must end in .svg"
    );
    Ok(path)
}

/// Replaces a file with a figure of the latest snapshot.
pub struct PlotFile {
    path: PathBuf,
    selection: Selection,
    history: Option<Arc<History>>,
    /// The time and snapshot of the last write.
    last_write: Option<(Instant, Arc<Snapshot>)>,
    has_failed: bool,
    notice_callback: Option<NoticeCallback>,
}

impl PlotFile {
    /// Checks now that `path` is writable, instead of at the end of a long run.
    pub fn new(path: &Path, context: &OutputContext, selection: Selection) -> Result<Self> {
        let file = Self {
            path: std::fs::canonicalize(path).or_else(|_| std::path::absolute(path))?,
            selection,
            history: context.history.clone(),
            last_write: None,
            has_failed: false,
            notice_callback: None,
        };
        ensure!(
            !file.path.is_dir(),
            "cannot write {}: it is a directory",
            path.display()
        );
        file.create_temporary_file()
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(file)
    }

    fn create_temporary_file(&self) -> std::io::Result<NamedTempFile> {
        let directory = self.path.parent().unwrap_or(&self.path);
        let result =
            tempfile::Builder::new().make_in(directory, |path| std::fs::File::create_new(path));
        // Omit the temporary file's name from the error.
        result.map_err(|error| error.kind().into())
    }

    fn write(&self, text: &str) -> Result<()> {
        let mut temporary_file = self.create_temporary_file()?;
        temporary_file.write_all(text.as_bytes())?;
        if let Ok(old) = self.path.metadata() {
            temporary_file
                .as_file()
                .set_permissions(old.permissions())?;
        }
        temporary_file.persist(&self.path)?;
        Ok(())
    }
}

impl Output for PlotFile {
    fn write_snapshot(&mut self, snapshot: &Arc<Snapshot>) -> Result<()> {
        let is_due = self.last_write.as_ref().is_none_or(|(time, old)| {
            time.elapsed() >= MIN_WRITE_INTERVAL
                && (self.has_failed || !old.has_same_reports(snapshot))
        });
        if snapshot.is_final() || is_due && !snapshot.reports.is_empty() {
            let result = (self.render_document(&snapshot.reports))
                .and_then(|text| self.write(&text))
                .with_context(|| format!("cannot write {}", self.path.display()));
            // A full disk must not end a live run.
            let had_failed = std::mem::replace(&mut self.has_failed, result.is_err());
            match (result, &self.notice_callback) {
                (result, _) if snapshot.is_final() => result?,
                (Err(error), Some(notify)) if !had_failed => {
                    notify(format!("{error:#}; the plot will be retried"))
                }
                _ => {}
            }
            self.last_write = Some((Instant::now(), snapshot.clone()));
        }
        Ok(())
    }

    fn set_notice_callback(&mut self, notice_callback: NoticeCallback) {
        self.notice_callback = Some(notice_callback);
    }

    fn is_view(&self) -> bool {
        true
    }
}

impl PlotFile {
    /// Draws a panel for each series, followed by its timeline if it has steps.
    fn render_document(&self, reports: &[Arc<Report>]) -> Result<String> {
        let mut series = self.selection.rank_series(reports);
        let sort_key = self.selection.get_sort_key();
        if sort_key.is_none() && series.len() > MAX_PANELS {
            series.sort_by_key(|entry| {
                std::cmp::Reverse(entry.report.estimate.get_content().get_row_count())
            });
            series[..MAX_PANELS].sort_by_key(|entry| entry.index);
        }
        series.truncate(MAX_PANELS);
        let (mut panels, mut titles) = (Vec::new(), Vec::new());
        for report in series.iter().map(|entry| entry.report) {
            let figure = Figure::new(report, AxisOptions::default(), CURVE_COLUMNS);
            panels.push(panel::draw_panel(&figure, panels.len()));
            let options = TimelineOptions {
                period: report.time_range,
                log: None,
                max_column_count: timeline::MAX_COLUMNS,
                cell_count: timeline::CELL_COUNT,
            };
            if let Some(history) = &self.history
                && let Some(timeline) = steps::layout_timeline(history, report, options)?
            {
                panels.push(timeline::draw_timeline_panel(&figure.title, &timeline));
            }
            titles.push(figure.title);
        }
        let (shown_count, total) = (series.len(), format_count(reports.len() as u64));
        let footnote = match sort_key {
            _ if reports.is_empty() => Some("No rows were read.".into()),
            _ if shown_count == reports.len() => None,
            Some(key) => Some(format!("The top {shown_count} of {total} series by {key}.")),
            None => Some(format!(
                "The {shown_count} series with the most rows, of {total}."
            )),
        };
        Ok(arrange_panels(panels, &titles, footnote))
    }
}

fn arrange_panels(panels: Vec<Group>, titles: &[String], footnote: Option<String>) -> String {
    let has_timelines = panels.len() > titles.len();
    let column_count = match panels.len() {
        0 | 1 => 1,
        9.. if !has_timelines => 3,
        _ => 2,
    };
    let width = column_count as f64 * panel::WIDTH;
    let height = panels.len().div_ceil(column_count) as f64 * panel::HEIGHT
        + if footnote.is_some() { 40.0 } else { 0.0 };

    let mut document = Document::new()
        .set("viewBox", (0, 0, width, height))
        .set("width", width)
        .set("height", height)
        .set("role", "img")
        .set("font-family", "Helvetica, Arial, sans-serif")
        .set("font-size", 12)
        .add(Title::new(panel::sanitize_xml(&titles.join("; "))))
        .add(
            Rectangle::new()
                .set("width", width)
                .set("height", height)
                .set("fill", "#fff"),
        );
    for (i, panel) in panels.into_iter().enumerate() {
        let (left, top) = (
            (i % column_count) as f64 * panel::WIDTH,
            (i / column_count) as f64 * panel::HEIGHT,
        );
        document = document.add(panel.set("transform", format!("translate({left} {top})")));
    }
    if let Some(footnote) = footnote {
        document = document.add(panel::create_text(&footnote, 20.0, height - 16.0));
    }
    format!("{document}\n")
}
