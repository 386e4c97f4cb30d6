//! The web page: its static files, and the endpoints under `/page/` that its scripts call.

mod card;
mod chart;
mod state;
mod timeline;
mod update;

pub use state::Page;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use std::sync::Arc;

/// Lists each file under `assets` as (URL path, content type, content).
macro_rules! list_assets {
    ($($content_type:literal: $($name:literal),+;)+) => {
        [$($((concat!("/page/", $name), $content_type, include_str!(concat!("../assets/", $name))),)+)+]
    };
}

const ASSETS: &[(&str, &str, &str)] = &list_assets! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "style.css", "uplot/uPlot.min.css";
    "text/plain; charset=utf-8": "uplot/LICENSE";
    "text/javascript; charset=utf-8": "main.js", "alerts.js", "api.js", "card.js", "chart.js", "dom.js",
        "route.js", "table.js", "timeline.js", "uplot/uPlot.iife.min.js";
};
const INDEX: (&str, &str, &str) = (
    "/",
    "text/html; charset=utf-8",
    include_str!("../assets/index.html"),
);
/// The page loads and runs only its own files.
const CONTENT_SECURITY_POLICY: &str = "default-src 'self'";

/// The status and message of a failed request. The page displays the message.
type PageError = (StatusCode, String);

pub fn build_routes(page: Arc<Page>) -> Router {
    let mut router = Router::new();
    for &(path, content_type, content) in ASSETS.iter().chain([&INDEX]) {
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router = router.route(path, get((headers, content)));
    }
    router
        .route("/page/updates", get(update::stream_updates))
        .route("/page/pause", get(update::pause_updates))
        .route("/page/alerting", get(update::count_alerting))
        .route("/page/card", get(card::get_card))
        .route("/page/csv", get(card::get_csv))
        .route("/page/timeline", get(timeline::get_timeline))
        .route("/api/alerts", get(super::api::get_alerts))
        .with_state(page)
}

/// Runs `task` on another thread, so that a layout or a history query does not delay `/metrics`.
async fn run_blocking<T: Send + 'static>(
    task: impl FnOnce() -> Result<T, PageError> + Send + 'static,
) -> Result<T, PageError> {
    tokio::task::spawn_blocking(task)
        .await
        .map_err(to_server_error)?
}

fn to_server_error(error: impl std::fmt::Display) -> PageError {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
}
