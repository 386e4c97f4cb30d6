//! One figure in a frame, with its status and statistics.

use super::style::{
    create_border, draw_placeholder, format_status, get_severity_style, truncate_text,
};
use crate::output::chart::{self, ACCENT_COLOR};
use crate::output::figure::labels::Severity;
use crate::output::figure::{Figure, Role};
use crate::report::text::align_columns;
use crate::report::text::wrap_phrases;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Padding, Paragraph, Wrap};
use unicode_width::UnicodeWidthStr;

pub fn draw_panel(frame: &mut Frame, area: Rect, figure: &Figure, is_selected: bool) {
    let mut block = create_border().padding(Padding::horizontal(1));
    if figure
        .status
        .as_ref()
        .is_some_and(|status| status.severity == Severity::Alert)
    {
        block = block.border_style(get_severity_style(Severity::Alert));
    }
    let title = Span::from(truncate_text(
        format!(" {} ", figure.title),
        usize::from(area.width.saturating_sub(2)),
    ))
    .bold()
    .not_dim();
    let rows = Line::from(format!(" {} ", figure.rows)).right_aligned();
    block = if figure.rows.is_empty() {
        block
    } else if title.width() + rows.width() + 2 < area.width.into() {
        block.title(rows)
    } else {
        block.title_bottom(rows)
    };
    block = block.title(if is_selected {
        title.fg(ACCENT_COLOR).reversed()
    } else {
        title
    });
    let inner = block.inner(area);
    frame.render_widget(block, area);

    let width = usize::from(inner.width).max(1);
    let status = figure
        .status
        .as_ref()
        .map(format_status)
        .unwrap_or_default();
    let status_height = status.width().div_ceil((width * 9 / 10).max(1)).min(3) as u16;
    let mut lines = format_layer_table(figure, width);
    lines.extend(
        wrap_phrases(figure.list_notes(), width)
            .into_iter()
            .map(|note| Line::from(note).italic()),
    );
    lines.extend(
        fit_statistics(figure, width, usize::from(inner.height / 8).max(1))
            .into_iter()
            .map(Line::from),
    );
    let below_height = (lines.len() as u16).min(inner.height / 3);
    let [above, middle, below] = inner.layout(&Layout::vertical([
        Length(status_height),
        Fill(1),
        Length(below_height),
    ]));
    frame.render_widget(Paragraph::new(status).wrap(Wrap { trim: true }), above);
    frame.render_widget(Text::from(lines), below);
    match &figure.plot {
        Some(plot) => chart::draw_plot(plot, middle, frame.buffer_mut()),
        None => draw_placeholder(frame, middle, "Too few rows to draw."),
    }
}

/// The statistics that fit in `line_count` lines. The median and upper tail are omitted last.
fn fit_statistics(figure: &Figure, width: usize, lines: usize) -> Vec<String> {
    const OMISSION_ORDER: [&str; 9] = [
        "p1", "p25", "p75", "p5", "sd", "p95", "mean", "modes", "min",
    ];
    let without = |omitted: &[&str]| {
        let kept = figure
            .statistics
            .iter()
            .filter(|(name, _)| !omitted.contains(&name.as_str()));
        wrap_phrases(kept.map(|(name, value)| format!("{name} {value}")), width)
    };
    let mut choices = (0..=OMISSION_ORDER.len()).map(|count| without(&OMISSION_ORDER[..count]));
    choices
        .find(|choice| choice.len() <= lines)
        .unwrap_or_else(|| without(&OMISSION_ORDER))
}

/// The table of an overlay in `width` cells, with each layer's letter and colour.
/// Columns are omitted from the mean onwards until it fits, so that the last quantile stays visible.
fn format_layer_table(figure: &Figure, width: usize) -> Vec<Line<'static>> {
    let mut rows = figure.table.clone();
    for (index, row) in rows.iter_mut().skip(1).enumerate() {
        let prefix = format!("{}: ", chart::get_layer_letter(index));
        let name = row[0].strip_prefix(&prefix).unwrap_or(&row[0]);
        row[0] = truncate_text(prefix + name, width * 3 / 5);
    }
    for name in ["mean", "p95", "rows"] {
        let is_too_wide = align_columns(&rows)
            .first()
            .is_some_and(|line| line.width() > width);
        if is_too_wide && let Some(column) = rows[0].iter().position(|header| header == name) {
            rows.iter_mut().for_each(|row| drop(row.remove(column)));
        }
    }
    let lines = align_columns(&rows)
        .into_iter()
        .map(|line| Line::from(truncate_text(line, width)));
    let apply_style = |(index, line): (usize, Line<'static>)| match index.checked_sub(1) {
        Some(layer_index) => line.fg(chart::get_color(Role::Layer(layer_index))),
        None => line.dim(),
    };
    lines.enumerate().map(apply_style).collect()
}
