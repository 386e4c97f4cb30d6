//! The timeline of the selected series, with a cursor that selects periods.

use super::style::{create_border, draw_placeholder, get_severity_style, truncate_text};
use crate::output::chart::{self, get_color};
use crate::output::figure::labels::{self, Severity};
use crate::output::figure::{Role, Timeline};
use crate::output::heat_map::{self, AXIS_WIDTH, DECORATION_LINES};
use crate::output::live_state::LiveViewState;
use crate::output::steps::TimelineOptions;
use crate::output::subject::{PERIOD_NAMES, Subject};
use crate::report::Report;
use crate::types::TimeRange;
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use std::time::{Duration, Instant};

/// Minimum interval between history queries for the same timeline.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// The number of columns that `<` and `>` move the cursor by.
const LONG_MOVE_COLUMNS: usize = 10;

#[derive(Default)]
pub struct TimelineView {
    /// A time in the column under the cursor; by default the last column.
    cursor_time: Option<f64>,
    /// The column at which the unfinished selection started.
    anchor: Option<TimeRange>,
    pub periods: Vec<TimeRange>,
    zoom: Option<TimeRange>,
    timeline: Option<Timeline>,
    error: Option<String>,
    /// The series key, options and instant of the last query.
    last_query: Option<(u64, TimelineOptions, Instant)>,
    /// The series key and the reports of `periods`.
    subject: Option<(u64, Subject)>,
}

impl TimelineView {
    fn find_cursor_index(&self, timeline: &Timeline) -> usize {
        let time = self.cursor_time.unwrap_or(f64::INFINITY);
        let index = timeline
            .columns
            .partition_point(|column| column.period.end <= time);
        index.min(timeline.columns.len() - 1)
    }

    /// The period from the anchor to the cursor.
    fn get_pending_period(&self, timeline: &Timeline) -> Option<TimeRange> {
        let cursor = timeline.columns[self.find_cursor_index(timeline)].period;
        self.anchor.map(|anchor| TimeRange {
            start: anchor.start.min(cursor.start),
            end: anchor.end.max(cursor.end),
        })
    }

    /// Returns whether the key was handled.
    pub fn handle_key(&mut self, code: KeyCode) -> bool {
        let Some(timeline) = &self.timeline else {
            self.zoom = None;
            return false;
        };
        let mut index = self.find_cursor_index(timeline);
        match code {
            KeyCode::Left => index = index.saturating_sub(1),
            KeyCode::Right => index += 1,
            KeyCode::Char('<') => index = index.saturating_sub(LONG_MOVE_COLUMNS),
            KeyCode::Char('>') => index += LONG_MOVE_COLUMNS,
            KeyCode::Char('v') => match self.get_pending_period(timeline) {
                Some(period) => {
                    self.periods.truncate(PERIOD_NAMES.len() - 1);
                    self.periods.push(period);
                    (self.anchor, self.subject) = (None, None);
                }
                None => self.anchor = Some(timeline.columns[index].period),
            },
            KeyCode::Char('z') => {
                self.zoom = self.periods.last().copied().filter(|_| self.zoom.is_none())
            }
            KeyCode::Char('c') => {
                (self.anchor, self.periods, self.subject) = (None, Vec::new(), None)
            }
            _ => return false,
        }
        let period = timeline.columns[index.min(timeline.columns.len() - 1)].period;
        self.cursor_time = Some(period.start.midpoint(period.end));
        true
    }

    /// Returns the reports of the selected periods. They are queried once for each selection.
    pub fn load_subject(&mut self, key: u64, state: &LiveViewState) -> Option<&Subject> {
        if self
            .subject
            .as_ref()
            .is_none_or(|(loaded_key, _)| *loaded_key != key)
        {
            let subject = state.load_subject(&[key], &self.periods);
            self.error = subject.as_ref().err().map(|error| format!("{error:#}"));
            self.subject = Some((key, subject.ok()??));
        }
        self.subject.as_ref().map(|(_, subject)| subject)
    }

    fn refresh_timeline(
        &mut self,
        key: u64,
        report: &Report,
        state: &LiveViewState,
        options: TimelineOptions,
    ) {
        let is_fresh = self
            .last_query
            .is_some_and(|(last_key, last_options, instant)| {
                (last_key, last_options) == (key, options) && instant.elapsed() < REFRESH_INTERVAL
            });
        if !is_fresh {
            let timeline = state.layout_timeline(report, options);
            self.error = timeline.as_ref().err().map(|error| format!("{error:#}"));
            self.timeline = timeline.ok().flatten();
            self.last_query = Some((key, options, Instant::now()));
        }
    }

    /// Draws the timeline of series `key`, and returns whether its scale is logarithmic.
    pub fn draw(
        &mut self,
        frame: &mut Frame,
        area: Rect,
        key: u64,
        state: &LiveViewState,
        log: Option<bool>,
    ) -> Option<bool> {
        let report = state.find_report(key)?;
        let title = format!(" {} over time ", labels::format_title(report));
        let block = create_border().title(
            truncate_text(title, area.width.saturating_sub(2).into())
                .bold()
                .not_dim(),
        );
        let inner = block.inner(area);
        frame.render_widget(block, area);
        if inner.width < 2 * AXIS_WIDTH || inner.height < DECORATION_LINES + 2 {
            return None;
        }
        let options = TimelineOptions {
            period: self.zoom,
            log,
            max_column_count: (inner.width - AXIS_WIDTH).into(),
            cell_count: (inner.height - DECORATION_LINES).into(),
        };
        self.refresh_timeline(key, report, state, options);
        let (Some(timeline), None) = (&self.timeline, &self.error) else {
            let cause = match state.history {
                Some(_) => "This series has no steps to draw.",
                None => "A timeline needs --step or --history.",
            };
            draw_placeholder(frame, inner, self.error.as_deref().unwrap_or(cause));
            return None;
        };
        let axis = heat_map::draw_timeline(timeline, inner, frame.buffer_mut());
        self.draw_marks(frame, axis, timeline, report, state);
        let readout = &timeline.columns[self.find_cursor_index(timeline)].readout;
        let bottom = Rect {
            y: area.bottom() - 1,
            height: 1,
            ..inner
        };
        let readout = truncate_text(format!(" {} ", readout.join("  ")), inner.width.into());
        frame.render_widget(Line::from(readout.not_dim()).centered(), bottom);
        Some(timeline.y.is_log())
    }

    /// Draws the alerts, the selected periods and the cursor on the time axis.
    fn draw_marks(
        &self,
        frame: &mut Frame,
        axis: Rect,
        timeline: &Timeline,
        report: &Report,
        state: &LiveViewState,
    ) {
        let mut fill = |left: f64, right: f64, symbol: &str, style: Style| {
            if left < 1.0 && right >= 0.0 {
                let first = chart::to_column(axis, left);
                for x in first..=chart::to_column(axis, right - 1e-9).max(first) {
                    frame
                        .buffer_mut()
                        .set_string(x, axis.y, symbol, style.not_dim());
                }
            }
        };
        for mark in state.incidents.list_marks(&report.id, timeline.period) {
            fill(
                mark.left,
                mark.right,
                "▲",
                get_severity_style(Severity::Alert),
            );
        }
        let names = PERIOD_NAMES.into_iter().enumerate();
        let selected = names
            .zip(&self.periods)
            .map(|((index, name), &period)| (period, name, get_color(Role::Layer(index))));
        let pending = self
            .get_pending_period(timeline)
            .map(|period| (period, "═", get_color(Role::Band)));
        for (period, symbol, color) in selected.chain(pending) {
            let [left, right] = [period.start, period.end].map(|time| timeline.to_position(time));
            fill(left, right, symbol, Style::new().fg(color));
        }
        let cursor = &timeline.columns[self.find_cursor_index(timeline)];
        let centre = cursor.left.midpoint(cursor.right);
        fill(centre, centre, "↑", Style::new().reversed());
    }
}
