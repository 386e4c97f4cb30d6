//! Screen layout: status line, series table, panels, messages and key help.

use super::panel::draw_panel;
use super::style::{
    draw_placeholder, format_status, get_severity_style, get_severity_symbol, truncate_text,
};
use super::view::View;
use crate::output::chart::{get_color, get_layer_letter};
use crate::output::figure::Role;
use crate::output::figure::labels::{self, Severity, Status};
use crate::output::live_state::LiveViewState;
use crate::output::selection::RankedSeries;
use crate::output::subject::Subject;
use crate::report::text::align_columns;
use crate::report::text::{escape_control_characters, format_count};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::List;
use std::collections::HashMap;
use std::time::Instant;
use unicode_width::UnicodeWidthStr;

/// Minimum size of a panel in the tiled layout.
const TILE_WIDTH: u16 = 40;
const TILE_HEIGHT: u16 = 16;
/// From this width, the table is beside the panel instead of above it.
const MIN_SIDE_BY_SIDE_WIDTH: u16 = 150;
/// From this height, the table stays visible beside a timeline with selected periods.
const MIN_THREE_PANE_HEIGHT: u16 = 36;
const MESSAGE_LINES: usize = 3;

/// Draws the `paused` state if there is one. The status line and the messages are always live.
pub fn draw_screen(
    frame: &mut Frame,
    view: &mut View,
    live: &LiveViewState,
    paused: Option<&LiveViewState>,
) {
    let state = paused.unwrap_or(live);
    let messages = build_messages(live, frame.area());
    let [top, body, below, bottom] = frame.area().layout(&Layout::vertical([
        Length(1),
        Fill(1),
        Length(messages.height() as u16),
        Length(1),
    ]));
    frame.render_widget(build_status_line(live, paused.is_some()), top);
    frame.render_widget(messages, below);
    if state.keys.is_empty() {
        draw_placeholder(frame, body, "Nothing to show yet.");
    } else {
        draw_series(frame, body, view, state);
    }
    let keys = build_key_help(view, state, paused.is_some(), bottom.width.into());
    if let Some(page) = view
        .page_url
        .as_deref()
        .filter(|page| page.len() + keys.width() < bottom.width.into())
    {
        frame.render_widget(Line::from(page).right_aligned(), bottom);
    }
    frame.render_widget(keys, bottom);

    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        let area = frame.area();
        frame
            .buffer_mut()
            .set_style(area, Style::new().fg(Color::Reset).bg(Color::Reset));
    }
}

fn draw_series(frame: &mut Frame, mut area: Rect, view: &mut View, state: &LiveViewState) {
    let series = view.selection.rank_for_live_view(&state.snapshot);
    let selected_index = view.find_selected_index(&series, state);
    let grid = [
        usize::from(area.width / TILE_WIDTH).max(1),
        usize::from(area.height / TILE_HEIGHT).max(1),
    ];
    view.was_tiled = view.timeline.is_none()
        && view.marked_keys.is_empty()
        && view.is_tiled.unwrap_or(series.len() <= grid[0] * grid[1]);
    if view.was_tiled {
        return draw_tiles(frame, area, grid, view, state, &series);
    }
    let has_periods = view
        .timeline
        .as_ref()
        .is_some_and(|timeline| !timeline.periods.is_empty());
    if series.len() > 1
        && area.width >= TILE_WIDTH
        && (!has_periods || area.height >= MIN_THREE_PANE_HEIGHT)
    {
        area = draw_table(frame, area, view, state, &series);
    }
    let mut keys = vec![state.keys[series[selected_index].index]];
    if view.marked_keys.len() > 1 && view.timeline.is_none() {
        keys.clone_from(&view.marked_keys);
    }
    view.focus_axis(&keys);
    if let Some(mut timeline) = view.timeline.take() {
        let [top, bottom] = area.layout(&Layout::vertical([
            Fill(5),
            Fill(6 * u16::from(has_periods)),
        ]));
        let (top, log) = (
            if has_periods { top } else { area },
            view.get_axis_options(&keys).log,
        );
        if let Some(is_log) = timeline.draw(frame, top, keys[0], state, log) {
            view.record_scale(is_log);
        }
        if has_periods && let Some(subject) = timeline.load_subject(keys[0], state) {
            draw_panel(
                frame,
                bottom,
                &view.layout_figure(subject, &keys, None, area.width),
                false,
            );
        }
        view.timeline = Some(timeline);
    } else if let Ok(Some(subject)) = state.load_subject(&keys, &[]) {
        draw_panel(
            frame,
            area,
            &view.layout_figure(&subject, &keys, None, area.width),
            false,
        );
    }
}

/// Draws the page of tiles that has the selected series. `grid` is the maximum column and row count.
fn draw_tiles(
    frame: &mut Frame,
    area: Rect,
    grid: [usize; 2],
    view: &mut View,
    state: &LiveViewState,
    series: &[RankedSeries],
) {
    let row_count = grid[1].min(series.len().div_ceil(grid[0].min(series.len().isqrt() + 1)));
    let column_count = grid[0].min(series.len().div_ceil(row_count));
    let rows = Layout::vertical(vec![Fill(1); row_count]).split(area);
    let tiles = rows
        .iter()
        .flat_map(|&row| row.layout_vec(&Layout::horizontal(vec![Fill(1); column_count])));

    let (selected_index, page_size) = (
        view.find_selected_index(series, state),
        column_count * row_count,
    );
    let page = series
        .chunks(page_size)
        .nth(selected_index / page_size)
        .unwrap_or_default();
    let keys: Vec<_> = page.iter().map(|entry| state.keys[entry.index]).collect();
    let mut shared_ranges = HashMap::new();
    for (index, (tile, entry)) in tiles.zip(page).enumerate() {
        let axis_keys = state.list_axis_keys(&keys[index..=index], &keys);
        let shared_range = *shared_ranges.entry(axis_keys.clone()).or_insert_with(|| {
            state.select_shared_range(&axis_keys, view.get_axis_options(&axis_keys))
        });
        let is_selected = index == selected_index % page_size;
        if is_selected {
            view.focus_axis(&axis_keys);
        }
        let subject = Subject::Series(vec![entry.report.clone()]);
        let figure = view.layout_figure(&subject, &axis_keys, shared_range, tile.width);
        draw_panel(frame, tile, &figure, is_selected && page_size > 1);
    }
}

/// Draws the table at the top or left of `area`, and returns the remaining area.
fn draw_table(
    frame: &mut Frame,
    area: Rect,
    view: &mut View,
    state: &LiveViewState,
    series: &[RankedSeries],
) -> Rect {
    let selected_index = view.find_selected_index(series, state);
    let sort_key = view.selection.get_sort_key();
    let table = state.build_table(series, view.selection);
    let sorted_column = sort_key.map(|key| key.to_string().replace("count", "rows"));
    let mark_sorted = |name: String| {
        if Some(&name) == sorted_column.as_ref() {
            format!("↓{name}")
        } else {
            name
        }
    };
    let position = format!(
        "{} of {}",
        format_count(selected_index as u64 + 1),
        format_count(series.len() as u64)
    );
    let mut rows = vec![
        [position]
            .into_iter()
            .chain(table.columns.into_iter().map(mark_sorted))
            .collect::<Vec<_>>(),
    ];
    let is_beside = area.width >= MIN_SIDE_BY_SIDE_WIDTH;
    let name_width = usize::from(if is_beside {
        area.width / 5
    } else {
        area.width.saturating_sub(48).max(12)
    });
    for (entry, cells) in series.iter().zip(table.rows) {
        let name = truncate_text(labels::format_title(entry.report), name_width);
        rows.push(
            [name]
                .into_iter()
                .chain(cells.into_iter().map(|cell| cell.1))
                .collect(),
        );
    }
    let mut lines = align_columns(&rows);
    let header = format!("    {}", lines.remove(0));
    let [table_area, rest] = area.layout(&if is_beside {
        Layout::horizontal([Length(header.width() as u16 + 1), Fill(1)])
    } else {
        Layout::vertical([
            Length((area.height * 3 / 10).min(rows.len().min(1000) as u16)),
            Fill(1),
        ])
    });
    let items = series.iter().zip(lines).map(|(entry, line)| {
        let layer_index = view
            .marked_keys
            .iter()
            .position(|&key| key == state.keys[entry.index]);
        let severity = Status::from_report(entry.report).map(|status| status.severity);
        Line::from(vec![
            layer_index.map_or("  ".into(), |index| {
                format!(" {}", get_layer_letter(index)).fg(get_color(Role::Layer(index)))
            }),
            severity.map_or(" ".into(), |severity| {
                Span::styled(get_severity_symbol(severity), get_severity_style(severity))
            }),
            truncate_text(
                format!(" {line}"),
                table_area.width.saturating_sub(3).into(),
            )
            .into(),
        ])
    });
    let list = List::new(items).highlight_style(Style::new().reversed());
    let [header_area, list_area] = table_area.layout(&Layout::vertical([Length(1), Fill(1)]));
    frame.render_widget(header.dim(), header_area);
    view.list.select(Some(selected_index));
    frame.render_stateful_widget(list, list_area, &mut view.list);
    rest
}

fn build_status_line(state: &LiveViewState, is_paused: bool) -> Line<'static> {
    let mut line = Line::from(" densight  ".bold());
    if is_paused {
        line.extend([" paused ".reversed(), "  ".into()]);
    }
    line.extend(format_status(&state.get_input_status(Instant::now())));
    line.push_span(format!("  {}", state.format_line_counts()).dim());
    let alerting = state.count_alerting();
    if alerting > 0 {
        line.push_span(Span::styled(
            format!("  {} alerting", format_count(alerting as u64)),
            get_severity_style(Severity::Alert),
        ));
    }
    line
}

/// The latest alerts and notices, then the most frequent skip reason.
fn build_messages(state: &LiveViewState, screen: Rect) -> Text<'static> {
    let max_size = (usize::from(screen.height) / 12).min(MESSAGE_LINES);
    let line = |text: String, style| {
        Line::styled(
            truncate_text(format!(" {text}"), screen.width.into()),
            style,
        )
    };
    let latest = state.messages.iter().take(max_size).rev();
    let skipped = state
        .snapshot
        .input
        .format_skip_messages()
        .into_iter()
        .take(1);
    latest
        .map(|message| {
            line(
                format!("{} {}", get_severity_symbol(message.severity), message.text),
                get_severity_style(message.severity),
            )
        })
        .chain(skipped.map(|reason| line(escape_control_characters(&reason), Style::new().dim())))
        .collect()
}

/// The keys that apply to the current view. The last optional ones are omitted until they fit in `width`.
fn build_key_help(
    view: &View,
    state: &LiveViewState,
    is_paused: bool,
    width: usize,
) -> Line<'static> {
    let (has_several, is_timeline) = (state.keys.len() > 1, view.timeline.is_some());
    let optional = [
        (state.count_alerting() > 0, "a", "accept"),
        (is_timeline, "←→", "move"),
        (is_timeline, "v", "select"),
        (is_timeline, "z", "zoom"),
        (is_timeline || !view.marked_keys.is_empty(), "c", "clear"),
        (has_several, "↑↓", "series"),
        (
            has_several && !is_timeline,
            "enter",
            if view.was_tiled { "one" } else { "tiles" },
        ),
        (has_several && !is_timeline, "s", "sort"),
        (has_several && !is_timeline, "m", "overlay"),
        (
            state.history.is_some() || is_timeline,
            "t",
            if is_timeline { "close" } else { "timeline" },
        ),
        (true, "l", "log"),
        (true, "space", if is_paused { "resume" } else { "pause" }),
    ];
    let format_key = |key: &str, action: &str| {
        Line::from(vec![format!(" {key}").bold(), format!(" {action} ").dim()])
    };
    let (mut line, quit) = (Line::default(), format_key("q", "quit"));
    for (_, key, action) in optional.into_iter().filter(|&(applies, ..)| applies) {
        let help = format_key(key, action);
        if line.width() + help.width() + quit.width() <= width {
            line.extend(help);
        }
    }
    line.extend(quit);
    line
}
