//! One figure in SVG. Styles are attributes, because some editors ignore style sheets.

use crate::output::figure::labels::Severity;
use crate::output::figure::{Axis, Figure, LabelAllocator, Plot, Role, Tick};
use crate::report::text::wrap_phrases;
use svg::Node;
use svg::node::element::{Circle, ClipPath, Group, Path, Rectangle, Text};
use unicode_width::UnicodeWidthStr;

pub const WIDTH: f64 = 720.0;
pub const HEIGHT: f64 = 450.0;
pub const MARGIN: f64 = 20.0;
const LINE_HEIGHT: f64 = 17.0;
/// An upper estimate of the mean character width.
const CHARACTER_WIDTH: f64 = 6.4;

pub const TEXT_COLOR: &str = "#1c2430";
const MUTED_COLOR: &str = "#5b6675";
const GRID_COLOR: &str = "#e7eaef";
pub const ACCENT_COLOR: &str = "#1668c7";
pub const REFERENCE_COLOR: &str = "#c2700a";
const ATOM_COLOR: &str = "#9a3bb5";
const ALERT_COLOR: &str = "#c4262e";

/// The plot area within the panel.
#[derive(Clone, Copy)]
pub struct PlotArea {
    left: f64,
    pub right: f64,
    top: f64,
    bottom: f64,
}

impl PlotArea {
    /// Leaves space for the labels of `y`.
    pub fn new(y: &Axis, bottom: f64) -> Self {
        let label_length = y
            .compute_ticks(7)
            .iter()
            .map(|tick| tick.label.len())
            .fold(3, usize::max);
        Self {
            left: 50.0 + CHARACTER_WIDTH * label_length as f64,
            right: WIDTH - 28.0,
            top: 78.0,
            bottom,
        }
    }

    /// Clamps distant positions, because viewers mishandle very large coordinates.
    pub fn map_x(self, position: f64) -> f64 {
        round_coordinate(self.left + position.clamp(-100.0, 100.0) * self.get_width())
    }

    pub fn map_y(self, height: f64) -> f64 {
        round_coordinate(self.bottom - height.clamp(-100.0, 100.0) * (self.bottom - self.top))
    }

    fn get_width(self) -> f64 {
        self.right - self.left
    }

    pub fn format_points(self, points: impl Iterator<Item = (f64, f64)>) -> String {
        points
            .map(|(position, height)| format!("{},{} ", self.map_x(position), self.map_y(height)))
            .collect()
    }
}

/// `panel_index` makes the clip path's ID unique.
pub fn draw_panel(figure: &Figure, panel_index: usize) -> Group {
    let characters = ((WIDTH - 2.0 * MARGIN) / CHARACTER_WIDTH) as usize;
    let mut panel =
        Group::new()
            .add(draw_title(&figure.title))
            .add(create_text(&figure.rows, MARGIN, 48.0));

    let statistics = figure
        .statistics
        .iter()
        .map(|(name, value)| format!("{name} {value}"));
    let notes = figure.list_notes();
    let status = figure.status.iter().map(|status| {
        (
            status.text.clone(),
            if status.severity == Severity::Alert {
                ALERT_COLOR
            } else {
                MUTED_COLOR
            },
        )
    });
    let lines = wrap_phrases(statistics, characters)
        .into_iter()
        .map(|line| (line, TEXT_COLOR));
    let lines: Vec<_> = lines
        .take(4)
        .chain(
            wrap_phrases(notes, characters)
                .into_iter()
                .map(|line| (line, MUTED_COLOR)),
        )
        .chain(status)
        .collect();
    let caption = HEIGHT - lines.len() as f64 * LINE_HEIGHT;
    for (i, (line, colour)) in lines.iter().enumerate() {
        // SVG collapses consecutive ASCII spaces.
        panel.append(
            create_text(
                &line.replace("   ", "\u{2003}"),
                MARGIN,
                caption + i as f64 * LINE_HEIGHT,
            )
            .set("fill", *colour),
        );
    }

    let Some(plot) = &figure.plot else {
        return panel.add(create_centred_text(
            "Too few rows to draw.",
            WIDTH / 2.0,
            HEIGHT / 2.0,
        ));
    };
    let area = PlotArea::new(&plot.y, caption - 64.0);
    let x_ticks = plot
        .x
        .fit_ticks((area.get_width() / CHARACTER_WIDTH / 1.2) as usize);
    let window = Rectangle::new()
        .set("x", area.left)
        .set("y", area.top)
        .set("width", area.get_width())
        .set("height", area.bottom - area.top);
    panel
        .add(
            ClipPath::new()
                .set("id", format!("field{panel_index}"))
                .add(window),
        )
        .add(draw_axes(&x_ticks, &plot.x.title, &plot.y, area))
        .add(draw_marks(plot, area).set("clip-path", format!("url(#field{panel_index})")))
        .add(draw_annotations(plot, area))
        .add(draw_legend(plot, area))
}

/// Reduces the font size until `title` fits.
pub fn draw_title(title: &str) -> Text {
    let size = (1.7 * (WIDTH - 2.0 * MARGIN) / title.width() as f64).clamp(7.0, 16.0);
    create_text(title, MARGIN, 30.0)
        .set("fill", TEXT_COLOR)
        .set("font-size", round_coordinate(size))
        .set("font-weight", "bold")
}

pub fn draw_axes(x_ticks: &[Tick], x_title: &str, y_axis: &Axis, area: PlotArea) -> Group {
    let PlotArea {
        left,
        right,
        top,
        bottom,
    } = area;
    let mut axes = Group::new();
    for tick in y_axis.compute_ticks(7) {
        let y = area.map_y(tick.position);
        axes.append(create_stroke(format!("M{left},{y}H{right}"), GRID_COLOR));
        axes.append(create_text(&tick.label, left - 8.0, y + 4.0).set("text-anchor", "end"));
    }
    for tick in x_ticks {
        let x = area.map_x(tick.position);
        axes.append(create_stroke(format!("M{x},{bottom}v5"), MUTED_COLOR));
        axes.append(create_centred_text(&tick.label, x, bottom + 19.0));
    }
    let upright = format!(
        "translate({} {}) rotate(-90)",
        MARGIN + 9.0,
        top.midpoint(bottom)
    );
    axes.add(create_stroke(
        format!("M{left},{bottom}H{right}"),
        MUTED_COLOR,
    ))
    .add(create_centred_text(x_title, left.midpoint(right), bottom + 38.0).set("fill", TEXT_COLOR))
    .add(
        create_centred_text(&y_axis.title, 0.0, 0.0)
            .set("fill", TEXT_COLOR)
            .set("transform", upright),
    )
}

fn draw_marks(plot: &Plot, area: PlotArea) -> Group {
    let mut marks = Group::new();
    if let Some([lower, upper]) = &plot.band {
        let points: Vec<_> = (0..plot.positions.len())
            .map(|i| (plot.positions[i], lower[i], upper[i]))
            .collect();
        for run in points
            .split(|(_, lower, upper)| (lower + upper).is_nan())
            .filter(|run| !run.is_empty())
        {
            let outline = run
                .iter()
                .map(|&(x, _, upper)| (x, upper))
                .chain(run.iter().rev().map(|&(x, lower, _)| (x, lower)));
            marks.append(create_styled_path(
                format!("M{}z", area.format_points(outline)),
                Role::Band,
            ));
        }
    }
    if let Some([lower, upper]) = &plot.whiskers {
        let intervals = (0..plot.positions.len()).filter(|&i| (lower[i] + upper[i]).is_finite());
        let format_line = |i: usize| {
            format!(
                "M{},{}V{}",
                area.map_x(plot.positions[i]),
                area.map_y(lower[i]),
                area.map_y(upper[i])
            )
        };
        marks.append(
            create_stroke(intervals.map(format_line).collect(), ACCENT_COLOR)
                .set("stroke-opacity", 0.22),
        );
    }
    for dot in &plot.dots {
        marks.append(
            create_circle(
                area.map_x(dot.position),
                area.map_y(dot.height),
                2.0,
                REFERENCE_COLOR,
            )
            .set("fill-opacity", 0.65),
        );
    }
    for curve in plot.curves.iter().filter(|curve| curve.role != Role::Dot) {
        let points = plot.list_points(curve);
        for run in points.split(|(_, height)| height.is_nan()) {
            let line = area.format_points(run.iter().copied());
            match (run, curve.role) {
                ([], _) => continue,
                (&[(position, height)], _) => marks.append(create_circle(
                    area.map_x(position),
                    area.map_y(height),
                    3.0,
                    ACCENT_COLOR,
                )),
                (&[(first, _), .., (last, _)], Role::Density) => {
                    let floor = area.format_points([(last, 0.0), (first, 0.0)].into_iter());
                    marks.append(
                        Path::new()
                            .set("d", format!("M{line}{floor}z"))
                            .set("fill", ACCENT_COLOR)
                            .set("fill-opacity", 0.08),
                    );
                }
                _ => {}
            }
            marks.append(create_styled_path(
                format!("M{}", line.trim_end()),
                curve.role,
            ));
        }
    }
    marks
}

fn draw_annotations(plot: &Plot, area: PlotArea) -> Group {
    let mut group = Group::new();
    let mut allocator = LabelAllocator::new(area.get_width());
    for quantile in &plot.quantiles {
        if allocator
            .allocate_interval(
                quantile.position,
                CHARACTER_WIDTH * quantile.label.len() as f64 + 4.0,
            )
            .is_some()
        {
            let x = area.map_x(quantile.position);
            let guide = create_stroke(format!("M{x},{}V{}", area.top, area.bottom), MUTED_COLOR);
            group.append(
                guide
                    .set("stroke-dasharray", "2 4")
                    .set("stroke-opacity", 0.6),
            );
            group.append(
                create_centred_text(&quantile.label, x, area.top - 5.0).set("font-size", 11),
            );
        }
    }
    let mut allocator = LabelAllocator::new(area.get_width());
    for (i, atom) in plot.atoms.iter().enumerate() {
        let (x, y, width) = (
            area.map_x(atom.position),
            area.map_y(atom.height),
            CHARACTER_WIDTH * atom.label.len() as f64,
        );
        group.append(
            create_stroke(format!("M{x},{y}V{}", area.bottom), ATOM_COLOR).set("stroke-width", 1.5),
        );
        group.append(create_circle(
            x,
            y,
            if plot.atoms.len() > 40 { 1.5 } else { 3.5 },
            ATOM_COLOR,
        ));
        if i < plot.get_labelled_atoms().len()
            && let Some(start) = allocator.allocate_interval(atom.position, width)
        {
            let label = create_centred_text(&atom.label, area.left + start + width / 2.0, y - 9.0);
            // The outline keeps it legible over a curve.
            group.append(
                label
                    .set("fill", ATOM_COLOR)
                    .set("stroke", "#fff")
                    .set("stroke-width", 3)
                    .set("paint-order", "stroke"),
            );
        }
    }
    group
}

fn draw_legend(plot: &Plot, area: PlotArea) -> Group {
    let (mut legend, mut x) = (Group::new(), area.right);
    for (role, name) in plot.get_legend().into_iter().rev() {
        x -= 0.9 * CHARACTER_WIDTH * name.len() as f64;
        legend.append(create_text(name, x, 48.0));
        x -= 24.0;
        match role {
            Role::Dot => legend.append(create_circle(x + 12.0, 44.0, 2.5, REFERENCE_COLOR)),
            Role::Band => legend.append(create_styled_path(
                format!("M{},39h18v10h-18z", round_coordinate(x)),
                role,
            )),
            _ => legend.append(create_styled_path(
                format!("M{},44h18", round_coordinate(x)),
                role,
            )),
        }
        x -= 16.0;
    }
    legend
}

fn create_styled_path(data: String, role: Role) -> Path {
    match role {
        Role::Band => Path::new()
            .set("d", data)
            .set("fill", ACCENT_COLOR)
            .set("fill-opacity", 0.22),
        Role::Density | Role::Fit | Role::Guide | Role::Atom | Role::Layer(_) => {
            create_stroke(data, ACCENT_COLOR)
                .set("stroke-width", 1.8)
                .set("stroke-linejoin", "round")
        }
        Role::Reference | Role::Dot => create_stroke(data, REFERENCE_COLOR)
            .set("stroke-width", 1.3)
            .set("stroke-dasharray", "5 2"),
    }
}

pub fn create_stroke(data: String, colour: &str) -> Path {
    Path::new()
        .set("d", data)
        .set("fill", "none")
        .set("stroke", colour)
}

fn create_circle(x: f64, y: f64, radius: f64, colour: &str) -> Circle {
    Circle::new()
        .set("cx", round_coordinate(x))
        .set("cy", y)
        .set("r", radius)
        .set("fill", colour)
}

pub fn create_text(content: &str, x: f64, y: f64) -> Text {
    Text::new(sanitize_xml(content))
        .set("x", round_coordinate(x))
        .set("y", round_coordinate(y))
        .set("fill", MUTED_COLOR)
}

fn create_centred_text(content: &str, x: f64, y: f64) -> Text {
    create_text(content, x, y).set("text-anchor", "middle")
}

/// Replaces the two non-characters that XML forbids. Control characters are already escaped.
pub fn sanitize_xml(content: &str) -> String {
    content.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn round_coordinate(coordinate: f64) -> f64 {
    (10.0 * coordinate).round() / 10.0
}
