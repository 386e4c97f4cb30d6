//! A [`Timeline`] in character cells: shades for the share of rows, and dashes for the quantiles.

use super::chart::{self, ACCENT_COLOR, REFERENCE_COLOR};
use super::figure::Timeline;
use super::figure::time::compute_time_ticks;
use super::figure::timeline::{Column, MAX_INTENSITY};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::Widget;

/// The lines of a timeline that are not cells: the heading, the axis, its labels and the caption.
pub const DECORATION_LINES: u16 = 4;
/// The width of the y-axis labels.
pub const AXIS_WIDTH: u16 = 10;
/// The width of a time label with its spacing.
const TICK_WIDTH: usize = 11;
const SHADES: [char; 5] = [' ', '░', '▒', '▓', '█'];
/// The name, symbol and colour of each quantile line.
const LINE_STYLES: [(&str, char, Color); 2] =
    [("p50", '━', Color::Reset), ("p99", '┄', REFERENCE_COLOR)];

/// Renders `timeline` as plain text of `width` cells.
pub fn render_lines(timeline: &Timeline, width: u16) -> Vec<String> {
    let cell_count = timeline.columns[0].intensities.len() as u16;
    let mut buffer = Buffer::empty(Rect::new(0, 0, width, cell_count + DECORATION_LINES));
    draw_timeline(timeline, buffer.area, &mut buffer);
    chart::convert_to_text(&buffer)
}

/// Draws `timeline`, whose cell count is the height of `area` minus [`DECORATION_LINES`].
/// Returns the area of the time axis.
pub fn draw_timeline(timeline: &Timeline, area: Rect, buffer: &mut Buffer) -> Rect {
    let [heading, middle, x_axis, labels, caption] = area.layout(&Layout::vertical([
        Length(1),
        Fill(1),
        Length(1),
        Length(1),
        Length(1),
    ]));
    let y_ticks = timeline
        .y
        .compute_ticks(usize::from(middle.height / 2).clamp(2, 7));
    let margin = chart::draw_y_axis(&y_ticks, middle, buffer);
    let [cells, x_axis, labels] =
        [middle, x_axis, labels].map(|area| chart::remove_left_margin(area, margin));

    let legend = LINE_STYLES.iter().flat_map(|&(name, symbol, color)| {
        [
            format!("  {symbol}{symbol}").fg(color),
            format!(" {name}").dim(),
        ]
    });
    Line::from_iter(legend)
        .right_aligned()
        .render(heading, buffer);
    timeline.y.title.as_str().dim().render(heading, buffer);
    for x in cells.left()..cells.right() {
        let position = (f64::from(x - cells.x) + 0.5) / f64::from(cells.width);
        let index = timeline
            .columns
            .partition_point(|column| column.right <= position);
        if let Some(column) = timeline
            .columns
            .get(index)
            .filter(|column| column.left <= position)
        {
            draw_column(
                column,
                Rect {
                    x,
                    width: 1,
                    ..cells
                },
                buffer,
            );
        }
    }
    let ticks = compute_time_ticks(timeline.period, usize::from(cells.width) / TICK_WIDTH);
    chart::draw_x_axis(&ticks, x_axis, labels, buffer);
    chart::draw_caption(&timeline.format_caption(), caption, buffer);
    x_axis
}

fn draw_column(column: &Column, area: Rect, buffer: &mut Buffer) {
    for (y, &intensity) in (area.top()..area.bottom()).rev().zip(&column.intensities) {
        let shade = SHADES[usize::from((4 * intensity).div_ceil(MAX_INTENSITY))];
        buffer[(area.x, y)]
            .set_char(shade)
            .set_style(Style::new().fg(ACCENT_COLOR));
    }
    for (&height, (_, symbol, color)) in column.heights.iter().zip(LINE_STYLES).rev() {
        buffer[(area.x, chart::to_row(area, height))]
            .set_char(symbol)
            .set_fg(color);
    }
}
