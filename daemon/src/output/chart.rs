//! Character-cell plots: block elements for the area under a density, Braille dots for lines.

use super::figure::{AxisOptions, LabelAllocator, Plot, Role, Tick};
use crate::report::Report;
use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Modifier, Style, Stylize};
use ratatui::symbols::Marker;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use ratatui::widgets::canvas::{self, Canvas, Context, Points};
use unicode_width::UnicodeWidthStr;

pub const ACCENT_COLOR: Color = Color::Cyan;
pub const REFERENCE_COLOR: Color = Color::Yellow;
const LAYER_COLORS: [Color; 6] = [
    Color::Cyan,
    Color::Yellow,
    Color::Magenta,
    Color::Green,
    Color::Red,
    Color::Blue,
];

/// Renders the plot of `report` as plain text; empty if it has no plot.
pub fn render_lines(report: &Report, width: usize, height: u16) -> Vec<String> {
    let Some(plot) = Plot::new(report, AxisOptions::default(), 2 * width) else {
        return Vec::new();
    };
    let mut buffer = Buffer::empty(Rect::new(0, 0, width as u16, height));
    draw_plot(&plot, buffer.area, &mut buffer);
    convert_to_text(&buffer)
        .into_iter()
        .chain(plot.notes)
        .collect()
}

/// Returns the lines of `buffer` without styles.
pub fn convert_to_text(buffer: &Buffer) -> Vec<String> {
    let convert_line = |cells: &[Cell]| {
        let mut line = String::new();
        for (column, cell) in cells.iter().enumerate() {
            // A double-width character also occupies the next cell.
            if line.width() <= column {
                line += if cell.modifier.contains(Modifier::REVERSED) {
                    "█"
                } else {
                    cell.symbol()
                };
            }
        }
        line
    };
    buffer
        .content
        .chunks(buffer.area.width.into())
        .map(convert_line)
        .collect()
}

/// The colour of the marks with `role`.
pub fn get_color(role: Role) -> Color {
    match role {
        Role::Density | Role::Fit | Role::Guide => ACCENT_COLOR,
        Role::Reference | Role::Dot => REFERENCE_COLOR,
        Role::Band => Color::Reset,
        Role::Atom => Color::Magenta,
        Role::Layer(index) => LAYER_COLORS[index % LAYER_COLORS.len()],
    }
}

/// The letter that identifies a layer without colour.
pub fn get_layer_letter(index: usize) -> char {
    char::from(b'A' + index as u8)
}

/// The block element in `line` (0 is the bottom) of a bar of `height` in [0, 1] that spans `line_count` lines.
pub fn get_block_symbol(height: f64, line: usize, line_count: usize) -> char {
    let eighths = match height {
        // Any non-negligible height is at least one eighth.
        2e-3.. => (height * (8 * line_count) as f64).round().max(1.0) as usize,
        _ => 0,
    };
    [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][eighths.saturating_sub(8 * line).min(8)]
}

/// Draws `plot`, or nothing if `area` is smaller than 20 × 6 cells.
pub fn draw_plot(plot: &Plot, area: Rect, buffer: &mut Buffer) {
    if area.width < 20 || area.height < 6 {
        return;
    }
    let quantile_lines = u16::from(!plot.quantiles.is_empty());
    let [heading, middle, x_axis_area, labels, quantiles, title] =
        area.layout(&Layout::vertical([
            Length(1),
            Fill(1),
            Length(1),
            Length(1),
            Length(quantile_lines),
            Length(1),
        ]));
    let y_ticks = plot
        .y
        .compute_ticks(usize::from(middle.height / 2).clamp(2, 7));
    let margin = draw_y_axis(&y_ticks, middle, buffer);
    let [plot_area, x_axis_area, labels, quantiles, title] =
        [middle, x_axis_area, labels, quantiles, title]
            .map(|area| remove_left_margin(area, margin));
    draw_heading(plot, heading, buffer);
    draw_lines(plot, plot_area, buffer);
    fill_density(plot, plot_area, buffer);
    draw_atoms(plot, plot_area, buffer);
    draw_layer_letters(plot, plot_area, buffer);
    draw_x_axis(
        &plot.x.fit_ticks(x_axis_area.width.into()),
        x_axis_area,
        labels,
        buffer,
    );
    for tick in draw_labels(
        &plot.quantiles,
        quantiles,
        Style::new().fg(ACCENT_COLOR),
        buffer,
    ) {
        buffer.set_string(
            to_column(x_axis_area, tick.position),
            x_axis_area.y,
            "▲",
            Style::new().not_dim().fg(ACCENT_COLOR),
        );
    }
    draw_caption(&plot.x.title, title, buffer);
}

/// Centres `text` if it fits.
pub fn draw_caption(text: &str, area: Rect, buffer: &mut Buffer) {
    let line = Line::from(text).dim();
    let fits = line.width() <= area.width.into();
    if fits { line.centered() } else { line }.render(area, buffer);
}

/// Draws the axis in `area`, with its corner in the cell before it.
pub fn draw_x_axis(ticks: &[Tick], area: Rect, label_area: Rect, buffer: &mut Buffer) {
    let dim = Style::new().dim();
    buffer.set_string(
        area.x - 1,
        area.y,
        format!("└{}", "─".repeat(area.width.into())),
        dim,
    );
    for tick in draw_labels(ticks, label_area, Style::new(), buffer) {
        buffer.set_string(to_column(area, tick.position), area.y, "┬", dim);
    }
}

/// Marks the highest point of each layer.
fn draw_layer_letters(plot: &Plot, area: Rect, buffer: &mut Buffer) {
    for curve in &plot.curves {
        let points = plot
            .positions
            .iter()
            .zip(&curve.heights)
            .filter(|&(_, &height)| height > 0.0);
        if let Role::Layer(index) = curve.role
            && let Some((&position, &height)) = points.max_by(|a, b| a.1.total_cmp(b.1))
        {
            buffer[(to_column(area, position), to_row(area, height))]
                .set_char(get_layer_letter(index))
                .set_style(Style::new().bold().fg(get_color(curve.role)));
        }
    }
}

pub fn remove_left_margin(area: Rect, margin: u16) -> Rect {
    Rect {
        x: area.x + margin,
        width: area.width - margin,
        ..area
    }
}

pub fn to_column(area: Rect, position: f64) -> u16 {
    area.x + ((position * f64::from(area.width)) as u16).min(area.width - 1)
}

pub fn to_row(area: Rect, height: f64) -> u16 {
    area.bottom() - 1 - ((height * f64::from(area.height)) as u16).min(area.height - 1)
}

/// Draws the y-axis title and the legend entries that fit. The estimate's entry is omitted first.
fn draw_heading(plot: &Plot, area: Rect, buffer: &mut Buffer) {
    let key = |&(role, name): &(Role, &str)| {
        let sample = match role {
            Role::Density => "▆▆",
            Role::Band => "⠂⠂",
            Role::Dot => "·",
            _ => "⠒⠒",
        };
        let sample = sample.fg(get_color(role));
        ["  ".into(), sample, format!(" {name}").dim()]
    };
    let (legend, title) = (plot.get_legend(), Span::from(plot.y.title.as_str()).dim());
    let shorter = (1..legend.len()).rev().map(|count| &legend[1..=count]);
    let mut lines = [&legend[..]]
        .into_iter()
        .chain(shorter)
        .map(|legend| legend.iter().flat_map(key).collect::<Line>());
    if let Some(line) = lines.find(|line| line.width() + title.width() <= area.width.into()) {
        line.right_aligned().render(area, buffer);
    }
    title.render(area, buffer);
}

/// Draws the axis at the left of `area`, and returns its width.
pub fn draw_y_axis(ticks: &[Tick], mut area: Rect, buffer: &mut Buffer) -> u16 {
    let label_width = ticks.iter().map(|tick| tick.label.len()).max().unwrap_or(0);
    area.width = (label_width as u16 + 1).min(area.width / 3);
    for line in area.rows() {
        let tick = ticks
            .iter()
            .find(|tick| to_row(area, tick.position) == line.y);
        let text = tick.map_or("│".into(), |tick| format!("{}┤", tick.label));
        Line::from(text).dim().right_aligned().render(line, buffer);
    }
    area.width
}

/// Draws the labels that do not overlap, and returns their ticks.
fn draw_labels<'a>(
    ticks: &'a [Tick],
    area: Rect,
    style: Style,
    buffer: &mut Buffer,
) -> Vec<&'a Tick> {
    let mut allocator = LabelAllocator::new(f64::from(area.width) + 1.0);
    let mut write = |tick: &Tick| {
        let start = allocator
            .allocate_interval(tick.position, tick.label.len() as f64 + 1.0)?
            .ceil() as u16;
        Span::styled(tick.label.as_str(), style)
            .render(remove_left_margin(area, start.min(area.width)), buffer);
        Some(())
    };
    ticks.iter().filter(|tick| write(tick).is_some()).collect()
}

/// Later layers overwrite the cells of earlier layers.
fn draw_lines(plot: &Plot, area: Rect, buffer: &mut Buffer) {
    let columns = usize::from(area.width);
    let paint = |context: &mut Context| {
        for edge in plot.band.iter().flatten() {
            let points = (0..columns).map(|column| {
                (
                    (column as f64 + 0.25) / columns as f64,
                    plot.get_column_height(edge, column, columns),
                )
            });
            let coords: Vec<_> = points.filter(|&(_, height)| height > 0.01).collect();
            context.draw(&Points {
                coords: &coords,
                color: Color::Reset,
            });
        }
        context.layer();
        let dots: Vec<_> = plot
            .dots
            .iter()
            .map(|dot| (dot.position, dot.height))
            .collect();
        context.draw(&Points {
            coords: &dots,
            color: REFERENCE_COLOR,
        });
        for curve in plot
            .curves
            .iter()
            .filter(|curve| !matches!(curve.role, Role::Density | Role::Dot))
        {
            context.layer();
            let color = get_color(curve.role);
            let points = plot.list_points(curve);
            for (i, &(x1, y1)) in points
                .iter()
                .enumerate()
                .filter(|(_, (x, y))| (x + y).is_finite())
            {
                let (x2, y2) = points
                    .get(i + 1)
                    .copied()
                    .filter(|(x, y)| (x + y).is_finite())
                    .unwrap_or((x1, y1));
                if y1.max(y2) > 0.004 {
                    context.draw(&canvas::Line {
                        x1,
                        y1,
                        x2,
                        y2,
                        color,
                    });
                }
            }
        }
    };
    Canvas::default()
        .marker(Marker::Braille)
        .x_bounds([0.0, 1.0])
        .y_bounds([0.0, 1.0])
        .paint(paint)
        .render(area, buffer);
}

/// Braille dots in a fully filled cell stay visible in reverse video.
fn fill_density(plot: &Plot, area: Rect, buffer: &mut Buffer) {
    let Some(curve) = plot
        .get_primary_curve()
        .filter(|curve| curve.role == Role::Density)
    else {
        return;
    };
    for position in area.positions() {
        let height = plot.get_column_height(
            &curve.heights,
            (position.x - area.x).into(),
            area.width.into(),
        );
        let cell = &mut buffer[position];
        match get_block_symbol(
            height,
            (area.bottom() - 1 - position.y).into(),
            area.height.into(),
        ) {
            ' ' => {}
            '█' if cell.symbol() != " " => {
                cell.set_style(Style::new().fg(ACCENT_COLOR).reversed());
            }
            '▁' | '▂' if cell.fg == REFERENCE_COLOR && position.y + 1 < area.bottom() => {}
            symbol => {
                cell.set_char(symbol).set_fg(ACCENT_COLOR);
            }
        }
    }
}

fn draw_atoms(plot: &Plot, area: Rect, buffer: &mut Buffer) {
    let get_style = |role| Style::new().fg(get_color(role)).not_reversed();
    for atom in plot.atoms.iter().rev() {
        let style = get_style(atom.role);
        let (x, top) = (to_column(area, atom.position), to_row(area, atom.height));
        (top..area.bottom())
            .for_each(|y| buffer.set_string(x, y, if y == top { "●" } else { "│" }, style));
    }
    let mut allocator = LabelAllocator::new(area.width.into());
    for atom in plot.get_labelled_atoms() {
        if let Some(start) =
            allocator.allocate_interval(atom.position, atom.label.width() as f64 + 1.0)
        {
            // Move the label up until it does not overlap the curve.
            let columns = area.x + start as u16
                ..area
                    .right()
                    .min(area.x + start as u16 + atom.label.width() as u16);
            let is_clear = |&y: &u16| columns.clone().all(|x| buffer[(x, y)].fg != ACCENT_COLOR);
            let y = (area.y..to_row(area, atom.height))
                .rfind(is_clear)
                .unwrap_or(area.y);
            buffer.set_stringn(
                area.x + start as u16,
                y,
                &atom.label,
                usize::from(area.width) - start as usize,
                get_style(atom.role),
            );
        }
    }
}
