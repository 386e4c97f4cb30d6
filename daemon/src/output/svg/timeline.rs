//! A timeline in SVG.

use super::panel::{
    ACCENT_COLOR, HEIGHT, MARGIN, PlotArea, REFERENCE_COLOR, TEXT_COLOR, create_stroke,
    create_text, draw_axes, draw_title,
};
use crate::output::figure::Timeline;
use crate::output::figure::time::compute_time_ticks;
use crate::output::figure::timeline::{LINE_PROBABILITIES, MAX_INTENSITY};
use crate::report::text::format_quantile_name;
use std::fmt::Write;
use svg::Node;
use svg::node::element::{Group, Path};

pub const MAX_COLUMNS: usize = 200;
pub const CELL_COUNT: usize = 48;

pub fn draw_timeline_panel(title: &str, timeline: &Timeline) -> Group {
    let area = PlotArea::new(&timeline.y, HEIGHT - 64.0);
    let ticks = compute_time_ticks(timeline.period, 8);
    let mut panel = Group::new()
        .add(draw_title(&format!("{title} over time")))
        .add(create_text(
            "Darker cells hold more of their column's rows.",
            MARGIN,
            48.0,
        ))
        .add(draw_axes(
            &ticks,
            &timeline.format_caption(),
            &timeline.y,
            area,
        ));
    // One path per intensity keeps the file small.
    let mut paths = vec![String::new(); usize::from(MAX_INTENSITY) + 1];
    for column in &timeline.columns {
        let (left, right) = (area.map_x(column.left), area.map_x(column.right));
        for (index, &intensity) in column.intensities.iter().enumerate() {
            let [bottom, top] =
                [index, index + 1].map(|edge| area.map_y(edge as f64 / CELL_COUNT as f64));
            let _ = write!(
                paths[usize::from(intensity)],
                "M{left},{bottom}H{right}V{top}H{left}z"
            );
        }
    }
    for (intensity, data) in paths
        .into_iter()
        .enumerate()
        .skip(1)
        .filter(|(_, data)| !data.is_empty())
    {
        let path = Path::new()
            .set("d", data)
            .set("fill", ACCENT_COLOR)
            .set("shape-rendering", "crispEdges");
        panel.append(path.set("fill-opacity", intensity as f64 / f64::from(MAX_INTENSITY)));
    }
    for (index, color) in [TEXT_COLOR, REFERENCE_COLOR].into_iter().enumerate() {
        let legend_x = area.right - 116.0 + 64.0 * index as f64;
        let mut data = format!("M{legend_x},44h18");
        for segment in timeline.list_line_segments(index) {
            data += &format!("M{}", area.format_points(segment.into_iter()));
        }
        panel.append(create_stroke(data.trim_end().into(), color).set("stroke-width", 1.5));
        panel.append(create_text(
            &format_quantile_name(LINE_PROBABILITIES[index]),
            legend_x + 24.0,
            48.0,
        ));
    }
    panel
}
