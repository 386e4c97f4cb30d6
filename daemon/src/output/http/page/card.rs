//! The content of a card: one series, selected periods of one series, or an overlay of series.

use super::chart::Chart;
use super::{Page, PageError, run_blocking, to_server_error};
use crate::output::csv;
use crate::output::figure::labels::Status;
use crate::output::figure::overlay::MAX_LAYERS;
use crate::output::figure::{AxisOptions, Figure};
use crate::output::live_state::LiveViewState;
use crate::output::subject::Subject;
use crate::types::TimeRange;
use axum::Json;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use std::collections::HashMap;
use std::sync::Arc;

const CURVE_COLUMNS: usize = 400;
/// The page keeps this many cards at a reduced resolution, for use after the process has exited.
const MAX_FINAL_CARDS: usize = 500;
const FINAL_CURVE_COLUMNS: usize = 120;
const DEFAULT_AXIS_CHARACTERS: u16 = 50;

/// The query of a request. Each value is JSON.
#[derive(Deserialize)]
pub struct CardRequest {
    /// The series to display.
    #[serde(deserialize_with = "parse_json")]
    keys: Vec<u64>,
    /// The series that are displayed beside it.
    #[serde(default, deserialize_with = "parse_json")]
    neighbours: Vec<u64>,
    #[serde(default, deserialize_with = "parse_json")]
    periods: Vec<(f64, f64)>,
    #[serde(default, deserialize_with = "parse_json")]
    zoom: Option<(f64, f64)>,
    log: Option<bool>,
    pause: Option<u64>,
    /// The width of the x-axis.
    characters: Option<u16>,
}

pub fn parse_json<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<T, D::Error> {
    serde_json::from_str(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

#[derive(Serialize)]
pub struct Card {
    title: String,
    rows: String,
    status: Option<Status>,
    statistics: Vec<(String, String)>,
    table: Vec<Vec<String>>,
    weights: Vec<(String, f32)>,
    chart: Option<Chart>,
}

impl Card {
    fn new(figure: Figure, characters: u16) -> Self {
        Self {
            title: figure.title,
            rows: figure.rows,
            status: figure.status,
            statistics: figure.statistics,
            table: figure.table,
            weights: figure.weights,
            chart: figure.plot.map(|plot| Chart::new(plot, characters.into())),
        }
    }
}

impl CardRequest {
    fn load_subject(&self, state: &LiveViewState) -> Result<Subject, PageError> {
        if self.keys.len().max(self.neighbours.len()) > MAX_LAYERS || self.periods.len() > 2 {
            let message = format!("A chart has at most {MAX_LAYERS} series or 2 periods.");
            return Err((StatusCode::BAD_REQUEST, message));
        }
        let periods: Vec<_> = self
            .periods
            .iter()
            .map(|&(start, end)| TimeRange { start, end })
            .collect();
        let subject = state
            .load_subject(&self.keys, &periods)
            .map_err(to_server_error)?;
        subject.ok_or_else(create_unknown_series_error)
    }
}

pub fn create_unknown_series_error() -> PageError {
    (
        StatusCode::NOT_FOUND,
        "This series does not exist in this run.".into(),
    )
}

pub async fn get_card(
    State(page): State<Arc<Page>>,
    Query(request): Query<CardRequest>,
) -> Result<Json<Card>, PageError> {
    let state = page.lock_state().get_view_state(request.pause)?;
    run_blocking(move || {
        let subject = request.load_subject(&state)?;
        let axis_keys = state.list_axis_keys(&request.keys, &request.neighbours);
        let mut options = AxisOptions {
            log: request.log,
            zoom: request.zoom,
            previous_range: page
                .lock_state()
                .get_axis_range(&axis_keys)
                .filter(|_| request.periods.is_empty()),
            shared_range: None,
        };
        if request.keys.len() == 1 {
            options.shared_range = state.select_shared_range(&axis_keys, options);
        }
        let figure = subject.layout_figure(options, CURVE_COLUMNS);
        if (request.zoom, request.log, request.pause) == (None, None, None)
            && request.periods.is_empty()
        {
            let range = figure.plot.as_ref().and_then(|plot| plot.previous_range);
            page.lock_state().set_axis_range(&axis_keys, range);
        }
        Ok(Json(Card::new(
            figure,
            request.characters.unwrap_or(DEFAULT_AXIS_CHARACTERS),
        )))
    })
    .await
}

pub async fn get_csv(
    State(page): State<Arc<Page>>,
    Query(request): Query<CardRequest>,
) -> Result<impl IntoResponse, PageError> {
    let state = page.lock_state().get_view_state(request.pause)?;
    let text = run_blocking(move || {
        let subject = request.load_subject(&state)?;
        csv::encode_curves(subject.list_reports(), &state.snapshot).map_err(to_server_error)
    });
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, text.await?))
}

/// Returns the cards of the first [`MAX_FINAL_CARDS`] series, by key.
pub fn build_final_cards(state: &LiveViewState) -> HashMap<u64, Card> {
    let series = state.selection.rank_for_live_view(&state.snapshot);
    let cards = series.iter().take(MAX_FINAL_CARDS).map(|entry| {
        let figure = Figure::new(entry.report, AxisOptions::default(), FINAL_CURVE_COLUMNS);
        (
            state.keys[entry.index],
            Card::new(figure, DEFAULT_AXIS_CHARACTERS),
        )
    });
    cards.collect()
}
