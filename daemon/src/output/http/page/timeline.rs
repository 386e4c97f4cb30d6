//! The timeline of one series, for the page.

use super::card::{create_unknown_series_error, parse_json};
use super::chart::ChartAxis;
use super::{Page, PageError, run_blocking, to_server_error};
use crate::output::figure::time::compute_time_ticks;
use crate::output::figure::timeline::{Column, LINE_PROBABILITIES, MAX_INTENSITY, Polyline};
use crate::output::incidents::AlertMark;
use crate::output::steps::TimelineOptions;
use crate::report::text::format_quantile_name;
use crate::types::TimeRange;
use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const MAX_COLUMNS: usize = 200;
const CELL_COUNT: usize = 48;
/// The width of a time label with its spacing.
const TICK_CHARACTERS: usize = 10;
const MIN_TICK_COUNT: usize = 3;

/// The query of a request. Each value is JSON.
#[derive(Deserialize)]
pub struct TimelineRequest {
    key: u64,
    #[serde(default, deserialize_with = "parse_json")]
    period: Option<(f64, f64)>,
    log: Option<bool>,
    pause: Option<u64>,
    /// The width of the time axis.
    characters: u8,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TimelineChart {
    period: TimeRange,
    x: ChartAxis,
    y: ChartAxis,
    columns: Vec<Column>,
    max_intensity: u8,
    /// The name and segments of each quantile line.
    lines: Vec<(String, Vec<Polyline>)>,
    alerts: Vec<AlertMark>,
}

/// Returns `null` if the series has no steps in the period.
pub async fn get_timeline(
    State(page): State<Arc<Page>>,
    Query(request): Query<TimelineRequest>,
) -> Result<Json<Option<TimelineChart>>, PageError> {
    let state = page.lock_state().get_view_state(request.pause)?;
    run_blocking(move || {
        let report = state
            .find_report(request.key)
            .ok_or_else(create_unknown_series_error)?;
        let options = TimelineOptions {
            period: request.period.map(|(start, end)| TimeRange { start, end }),
            log: request.log,
            max_column_count: (2 * usize::from(request.characters)).clamp(20, MAX_COLUMNS),
            cell_count: CELL_COUNT,
        };
        let timeline = state
            .layout_timeline(report, options)
            .map_err(to_server_error)?;
        Ok(Json(timeline.map(|timeline| {
            TimelineChart {
                period: timeline.period,
                x: ChartAxis {
                    title: timeline.format_caption(),
                    ticks: compute_time_ticks(
                        timeline.period,
                        (usize::from(request.characters) / TICK_CHARACTERS).max(MIN_TICK_COUNT),
                    ),
                },
                lines: (LINE_PROBABILITIES.iter().enumerate())
                    .map(|(index, &p)| {
                        (format_quantile_name(p), timeline.list_line_segments(index))
                    })
                    .collect(),
                y: ChartAxis {
                    ticks: timeline.y.compute_ticks(5),
                    title: timeline.y.title,
                },
                max_intensity: MAX_INTENSITY,
                alerts: state.incidents.list_marks(&report.id, timeline.period),
                columns: timeline.columns,
            }
        })))
    })
    .await
}
