//! View state controlled by the keyboard.

use super::timeline::TimelineView;
use crate::output::figure::overlay::{MAX_LAYERS, can_overlay};
use crate::output::figure::{AxisOptions, Figure, Range};
use crate::output::live_state::LiveViewState;
use crate::output::selection::{RankedSeries, Selection};
use crate::output::subject::Subject;
use crate::report::Statistic;
use ratatui::crossterm::event::KeyCode;
use ratatui::widgets::ListState;
use std::collections::HashMap;

/// The number of series that Page Up and Page Down move by.
const PAGE_SIZE: usize = 20;

#[derive(Default)]
pub struct View {
    /// The order of the series, initially that of `--sort`.
    pub selection: Selection,
    /// The key of the selected series; by default the first.
    selected_key: Option<u64>,
    /// The keys of the overlaid series.
    pub marked_keys: Vec<u64>,
    /// Whether several series are shown at once; by default, if all fit.
    pub is_tiled: Option<bool>,
    /// Whether the last frame was tiled.
    pub was_tiled: bool,
    /// `Some` while the timeline is open.
    pub timeline: Option<TimelineView>,
    /// The address of the web page, if there is one.
    pub page_url: Option<String>,
    pub list: ListState,
    /// By the keys of the series on the axis.
    axes: HashMap<Vec<u64>, AxisState>,
    /// The entry of `axes` that the `l` key changes.
    focused_axis: Vec<u64>,
}

#[derive(Default)]
struct AxisState {
    log: Option<bool>,
    previous_range: Option<Range>,
    was_log: bool,
}

impl View {
    pub fn new(selection: Selection, page_url: Option<String>) -> Self {
        Self {
            selection,
            page_url,
            ..Self::default()
        }
    }

    /// The index of the selected series in `series`.
    pub fn find_selected_index(&self, series: &[RankedSeries], state: &LiveViewState) -> usize {
        let is_selected = |entry: &RankedSeries| Some(state.keys[entry.index]) == self.selected_key;
        series.iter().position(is_selected).unwrap_or(0)
    }

    pub fn handle_key(&mut self, code: KeyCode, state: &LiveViewState) {
        let series = self.selection.rank_for_live_view(&state.snapshot);
        let Some(last) = series.len().checked_sub(1) else {
            return;
        };
        let mut index = self.find_selected_index(&series, state);
        match code {
            _ if self
                .timeline
                .as_mut()
                .is_some_and(|timeline| timeline.handle_key(code)) => {}
            KeyCode::Down | KeyCode::Right | KeyCode::Tab | KeyCode::Char('j') => {
                index = (index + 1) % series.len()
            }
            KeyCode::Up | KeyCode::Left | KeyCode::BackTab | KeyCode::Char('k') => {
                index = index.checked_sub(1).unwrap_or(last)
            }
            KeyCode::PageDown => index = (index + PAGE_SIZE).min(last),
            KeyCode::PageUp => index = index.saturating_sub(PAGE_SIZE),
            KeyCode::Home => index = 0,
            KeyCode::End => index = last,
            KeyCode::Enter => {
                (self.is_tiled, self.timeline) = (Some(!self.was_tiled), None);
                self.marked_keys.clear();
            }
            KeyCode::Char('l') => {
                let axis = self.axes.entry(self.focused_axis.clone()).or_default();
                axis.log = Some(!axis.was_log);
            }
            KeyCode::Char('s') => {
                self.selection.sort = select_next_sort_key(self.selection.sort);
                self.selected_key = None;
                return;
            }
            KeyCode::Char('m') => self.toggle_mark(&series[index], state),
            KeyCode::Char('c') => self.marked_keys.clear(),
            KeyCode::Char('t') => {
                self.timeline = self.timeline.is_none().then(TimelineView::default)
            }
            _ => {}
        }
        self.selected_key = Some(state.keys[series[index].index]);
    }

    fn toggle_mark(&mut self, entry: &RankedSeries, state: &LiveViewState) {
        let key = state.keys[entry.index];
        let first = self
            .marked_keys
            .first()
            .and_then(|&key| state.find_report(key));
        if self.marked_keys.contains(&key) {
            self.marked_keys.retain(|&marked| marked != key);
        } else if self.marked_keys.len() < MAX_LAYERS
            && can_overlay(first.unwrap_or(entry.report), entry.report)
        {
            self.marked_keys.push(key);
        }
        self.timeline = None;
    }

    /// Returns the options of the axis that the series `axis_keys` share.
    pub fn get_axis_options(&self, axis_keys: &[u64]) -> AxisOptions {
        self.axes
            .get(axis_keys)
            .map_or_else(AxisOptions::default, |axis| AxisOptions {
                log: axis.log,
                previous_range: axis.previous_range,
                ..AxisOptions::default()
            })
    }

    /// Lays out `subject`, and records the range of its axis for the next frame.
    pub fn layout_figure(
        &mut self,
        subject: &Subject,
        axis_keys: &[u64],
        shared_range: Option<Range>,
        width: u16,
    ) -> Figure {
        let options = AxisOptions {
            shared_range,
            ..self.get_axis_options(axis_keys)
        };
        let figure = subject.layout_figure(options, 2 * usize::from(width).max(1));
        if let Some(plot) = &figure.plot {
            let axis = self.axes.entry(axis_keys.into()).or_default();
            (axis.previous_range, axis.was_log) = (plot.previous_range, plot.is_log());
        }
        figure
    }

    /// Directs the `l` key to the axis of `axis_keys`.
    pub fn focus_axis(&mut self, axis_keys: &[u64]) {
        self.focused_axis = axis_keys.into();
    }

    /// Records the scale of the focused axis, for a timeline without a figure.
    pub fn record_scale(&mut self, is_log: bool) {
        self.axes
            .entry(self.focused_axis.clone())
            .or_default()
            .was_log = is_log;
    }
}

/// Cycles through p99, p50, the row count and the default order.
fn select_next_sort_key(current: Option<Statistic>) -> Option<Statistic> {
    match current {
        None => Some(Statistic::Quantile(0.99)),
        Some(Statistic::Quantile(0.99)) => Some(Statistic::Quantile(0.5)),
        Some(Statistic::Count) => None,
        Some(_) => Some(Statistic::Count),
    }
}
