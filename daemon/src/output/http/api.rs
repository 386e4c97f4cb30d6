//! The records of `--json` over HTTP.

use super::SnapshotReceiver;
use super::page::Page;
use crate::output::Record;
use crate::report::Event;
use axum::Json;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use std::sync::Arc;

/// Restricts a request to the series of one field.
#[derive(Deserialize)]
pub struct SeriesFilter {
    series: Option<String>,
}

/// The latest report on each series.
pub async fn get_reports(
    State(latest): State<SnapshotReceiver>,
    Query(filter): Query<SeriesFilter>,
) -> Response {
    let snapshot = latest.borrow().clone();
    let requested = snapshot.reports.iter().filter(|report| {
        filter
            .series
            .as_deref()
            .is_none_or(|name| *name == *report.id.series)
    });
    Json(
        requested
            .map(|report| Record::new(&**report, &snapshot))
            .collect::<Vec<_>>(),
    )
    .into_response()
}

/// The input statistics.
pub async fn get_input(State(latest): State<SnapshotReceiver>) -> Response {
    let snapshot = latest.borrow().clone();
    Json(Record::new(&snapshot.input, &snapshot)).into_response()
}

/// The latest alerts, oldest first.
pub async fn get_alerts(State(page): State<Arc<Page>>) -> Json<Vec<Event>> {
    Json(page.lock_state().alerts.iter().cloned().collect())
}
