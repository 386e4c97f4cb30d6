//! The updates that the server sends to the page: the input status, the series and the alerts.

use super::card::{Card, build_final_cards};
use super::{Page, PageError, run_blocking};
use crate::output::figure::labels::{self, Severity, Status};
use crate::output::figure::overlay::{MAX_LAYERS, can_overlay};
use crate::output::figure::time::format_period;
use crate::output::incidents::format_alert_time;
use crate::output::live_state::LiveViewState;
use crate::output::steps::get_step_series;
use crate::output::table::Cell;
use crate::report::Verdict;
use crate::report::text::escape_control_characters;
use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Sse, sse};
use futures_util::stream;
use serde::Serialize;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::watch;

const MIN_UPDATE_INTERVAL: Duration = Duration::from_millis(150);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
/// Each this many series add [`MIN_UPDATE_INTERVAL`] between updates, which bounds their cost.
const SERIES_PER_INTERVAL: usize = 200;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageUpdate {
    input_status: Status,
    is_finished: bool,
    line_counts: String,
    skip_messages: Vec<String>,
    notices: Vec<String>,
    /// `None` if unchanged since the client's last update, as is `incidents`.
    table: Option<TableUpdate>,
    incidents: Option<Vec<IncidentLine>>,
    pause_id: Option<u64>,
    /// In the first final update: the cards that the page displays after the process has exited.
    final_cards: Option<HashMap<u64, Card>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TableUpdate {
    columns: Vec<String>,
    /// In the default order.
    series: Vec<SeriesLine>,
    period: Option<String>,
    has_history: bool,
    max_layers: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SeriesLine {
    key: u64,
    /// Equals [`IncidentLine::series`] for its incidents.
    name: String,
    title: String,
    /// Series with an equal value, if any, can be overlaid.
    overlay_group: Option<&'static str>,
    has_steps: bool,
    severity: Option<Severity>,
    /// The verdict of a comparison, which replaces the name of its severity.
    verdict: Option<Verdict>,
    cells: Vec<Cell>,
}

#[derive(Serialize)]
struct IncidentLine {
    series: String,
    cause: String,
    raised: String,
    cleared: Option<String>,
}

/// The state versions in a client's last update.
#[derive(Clone, Copy, PartialEq)]
struct Versions {
    reports: u64,
    incidents: u64,
    is_final: bool,
}

impl Versions {
    fn new(state: &LiveViewState) -> Self {
        Self {
            reports: state.version,
            incidents: state.incidents.version,
            is_final: state.snapshot.is_final(),
        }
    }
}

impl PageUpdate {
    fn new(state: &LiveViewState, sent: Option<Versions>) -> Self {
        let current = Versions::new(state);
        let skip_messages = state.snapshot.input.format_skip_messages();
        let notices = state
            .messages
            .iter()
            .filter(|message| message.severity == Severity::Info);
        let has_just_finished = current.is_final && sent.is_some_and(|sent| !sent.is_final);
        Self {
            input_status: state.get_input_status(Instant::now()),
            is_finished: current.is_final,
            line_counts: state.format_line_counts(),
            skip_messages: skip_messages
                .iter()
                .map(|text| escape_control_characters(text))
                .collect(),
            notices: notices.map(|message| message.text.clone()).collect(),
            table: (has_just_finished || sent.is_none_or(|sent| sent.reports != current.reports))
                .then(|| TableUpdate::new(state)),
            incidents: (sent.is_none_or(|sent| sent.incidents != current.incidents))
                .then(|| list_incident_lines(state)),
            pause_id: None,
            final_cards: has_just_finished.then(|| build_final_cards(state)),
        }
    }
}

impl TableUpdate {
    fn new(state: &LiveViewState) -> Self {
        let series = state.selection.rank_for_live_view(&state.snapshot);
        let table = state.build_table(&series, state.selection);
        let lines = series
            .iter()
            .zip(table.rows)
            .map(|(entry, cells)| SeriesLine {
                key: state.keys[entry.index],
                name: escape_control_characters(&entry.report.id.to_string()),
                title: labels::format_title(entry.report),
                overlay_group: can_overlay(entry.report, entry.report).then_some(entry.report.kind),
                has_steps: get_step_series(entry.report).is_some(),
                severity: Status::from_report(entry.report).map(|status| status.severity),
                verdict: (entry.report.estimate.as_comparison())
                    .map(|comparison| comparison.verdict),
                cells,
            });
        Self {
            series: lines.collect(),
            columns: table.columns,
            period: state.snapshot.time_range.map(format_period),
            has_history: state.history.is_some(),
            max_layers: MAX_LAYERS,
        }
    }
}

fn list_incident_lines(state: &LiveViewState) -> Vec<IncidentLine> {
    let lines = state
        .incidents
        .list_by_priority()
        .into_iter()
        .map(|incident| IncidentLine {
            series: escape_control_characters(&incident.raised.id.to_string()),
            cause: incident.describe_cause(),
            raised: format_alert_time(&incident.raised),
            cleared: incident.cleared.as_deref().map(format_alert_time),
        });
    lines.collect()
}

/// One open page.
struct Client {
    page: Arc<Page>,
    /// Dropped once the final update is sent, which allows the process to exit.
    changes: Option<watch::Receiver<()>>,
    sent: Option<Versions>,
}

impl Client {
    async fn wait_for_update(mut self) -> Option<(Result<sse::Event, axum::Error>, Self)> {
        match (self.sent, &mut self.changes) {
            (None, _) => {}
            (
                Some(Versions {
                    is_final: false, ..
                }),
                Some(changes),
            ) => {
                let series_count = self.page.lock_state().live.keys.len();
                let factor = (1 + series_count / SERIES_PER_INTERVAL).min(10);
                tokio::time::sleep(MIN_UPDATE_INTERVAL * factor as u32).await;
                let _ = tokio::time::timeout(HEARTBEAT_INTERVAL, changes.changed()).await;
            }
            _ => {
                self.changes = None;
                tokio::time::sleep(HEARTBEAT_INTERVAL).await;
            }
        }
        let (state, sent) = (self.page.lock_state().live.clone(), self.sent);
        // The first update never has the final cards, so that they do not delay the first paint.
        self.sent = Some(Versions {
            is_final: state.snapshot.is_final() && sent.is_some(),
            ..Versions::new(&state)
        });
        let event = run_blocking(move || {
            let event = sse::Event::default().retry(Duration::from_secs(1));
            Ok(event.json_data(PageUpdate::new(&state, sent)))
        });
        Some((event.await.ok()?, self))
    }
}

/// Each event is built when the browser is ready for it, so a slow client skips updates and uses no memory.
pub async fn stream_updates(State(page): State<Arc<Page>>) -> impl IntoResponse {
    let mut changes = page.changes.subscribe();
    changes.mark_changed();
    let client = Client {
        page,
        changes: Some(changes),
        sent: None,
    };
    // The listener closes a connection that has been sent nothing for a while.
    Sse::new(stream::unfold(client, Client::wait_for_update))
        .keep_alive(axum::response::sse::KeepAlive::default())
}

/// Returns a complete update, with the ID under which its data stays available.
pub async fn pause_updates(State(page): State<Arc<Page>>) -> Result<Json<PageUpdate>, PageError> {
    let (pause_id, state) = page.lock_state().pause();
    run_blocking(move || {
        Ok(Json(PageUpdate {
            pause_id: Some(pause_id),
            ..PageUpdate::new(&state, None)
        }))
    })
    .await
}

/// The number of alerting series, for the title of a hidden or paused page.
pub async fn count_alerting(State(page): State<Arc<Page>>) -> Json<usize> {
    Json(page.lock_state().live.count_alerting())
}
