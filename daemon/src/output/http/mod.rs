//! The read-only server of `--http`. Requests read the latest snapshot and never block the input.
//!
//! To add a route, list it in [`build_routes`] and take a `State<SnapshotReceiver>`.

mod address;
mod api;
mod connections;
mod metrics;
mod page;
mod predict;

use super::figure::labels::Severity;
use super::live_state::LiveViewState;
use super::{OpenOutput, Output, OutputContext, Selection};
use crate::report::{Event, Snapshot, text};
use anyhow::{Context, Result};
use axum::{Router, middleware, routing::get};
use page::Page;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;
use tokio::net::TcpListener;
use tokio::sync::watch;

/// Holds the latest snapshot, which is empty until the first report.
type SnapshotReceiver = watch::Receiver<Arc<Snapshot>>;

fn build_routes(latest: SnapshotReceiver) -> Router {
    Router::new()
        .route("/api/reports", get(api::get_reports))
        .route("/api/input", get(api::get_input))
        .route("/api/predict", get(predict::get_predictions))
        .route(
            "/metrics",
            get(metrics::get_metrics).layer(axum::Extension(metrics::ScrapedHistograms::default())),
        )
        .route("/healthz", get(metrics::get_health))
        .with_state(latest)
}

/// The flags of the HTTP server.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct HttpArgs {
    /// Serve a live page, JSON and metrics at a port on loopback, or at an address such as 0.0.0.0:8080
    #[arg(long,  value_name = "ADDR", value_parser = crate::types::parse_listen_address)]
    http: Option<SocketAddr>,
}

impl HttpArgs {
    /// Whether `--http` is given.
    pub fn is_enabled(&self) -> bool {
        self.http.is_some()
    }
}

impl OpenOutput for HttpArgs {
    fn open_output(
        &self,
        context: &OutputContext,
        selection: Selection,
    ) -> Result<Option<Box<dyn Output>>> {
        let Some(address) = self.http else {
            return Ok(None);
        };
        Ok(Some(Box::new(Server::start(address, context, selection)?)))
    }
}

/// Passes snapshots to the server thread.
pub struct Server {
    url: String,
    latest: watch::Sender<Arc<Snapshot>>,
    page: Arc<Page>,
}

impl Server {
    /// Binds `address` and prints the URL. Unless the input is live, the run then waits for a signal.
    pub fn start(
        address: SocketAddr,
        context: &OutputContext,
        selection: Selection,
    ) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .thread_stack_size(crate::model::MODEL_STACK_BYTES)
            .enable_all()
            .build()?;
        let listener = runtime
            .block_on(TcpListener::bind(address))
            .with_context(|| format!("cannot listen on {address}"))?;
        let address = listener.local_addr()?;
        let (latest, receiver) = watch::channel(Arc::default());
        let page = Arc::new(Page::new(LiveViewState::new(context, selection)));
        let routes = build_routes(receiver)
            .merge(page::build_routes(page.clone()))
            .layer(middleware::from_fn_with_state(address, address::check_host));
        std::thread::spawn(move || {
            runtime.block_on(
                axum::serve(connections::LimitedListener::new(listener), routes).into_future(),
            )
        });
        let url = format!("http://{address}/");
        text::warn(format!("serving {url}"));
        if !context.is_live {
            text::warn("the page stays up until Ctrl-C");
        }
        Ok(Self { url, latest, page })
    }
}

impl Output for Server {
    fn write_snapshot(&mut self, snapshot: &Arc<Snapshot>) -> Result<()> {
        self.latest.send_replace(snapshot.clone());
        let had_clients = self.page.has_clients();
        self.page.lock_state().live.update(snapshot, Instant::now());
        self.page.notify_clients();
        if had_clients && snapshot.is_final() {
            self.page.flush_clients();
        }
        Ok(())
    }

    fn write_events(&mut self, events: &[Event]) -> Result<()> {
        if self.page.lock_state().record_events(events) {
            self.page.notify_clients();
        }
        Ok(())
    }

    fn show_notice(&mut self, notice: &str) {
        self.page
            .lock_state()
            .live
            .add_message(Severity::Info, notice);
        self.page.notify_clients();
    }

    fn get_url(&self) -> Option<String> {
        Some(self.url.clone())
    }

    fn is_view(&self) -> bool {
        true
    }
}
