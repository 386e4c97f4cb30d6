//! The server-side state of the page.

use super::PageError;
use crate::output::figure::Range;
use crate::output::live_state::LiveViewState;
use crate::report::Event;
use axum::http::StatusCode;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tokio::sync::watch;

/// The number of alerts that `/api/alerts` returns.
const MAX_ALERTS: usize = 1000;
/// The number of paused states kept. The least recently used is discarded first.
const MAX_PAUSED_STATES: usize = 8;
/// The number of axis ranges kept for hysteresis.
const MAX_AXIS_RANGES: usize = 256;
/// Timeout for open pages to receive the final update.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
/// Time for the final update to leave the server's buffers.
const FLUSH_DELAY: Duration = Duration::from_millis(400);

/// The state, and a channel that announces its changes to the open pages.
pub struct Page {
    state: Mutex<PageState>,
    pub(super) changes: watch::Sender<()>,
}

#[derive(Default)]
pub struct PageState {
    pub live: LiveViewState,
    /// Oldest first.
    pub alerts: VecDeque<Event>,
    /// (pause ID, state), least recently used first.
    paused: VecDeque<(u64, Arc<LiveViewState>)>,
    pause_count: u64,
    /// The last x range of each set of series keys.
    axis_ranges: HashMap<Vec<u64>, Range>,
}

impl Page {
    pub fn new(live: LiveViewState) -> Self {
        Self {
            state: Mutex::new(PageState {
                live,
                ..PageState::default()
            }),
            changes: watch::Sender::default(),
        }
    }

    pub fn lock_state(&self) -> MutexGuard<'_, PageState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Announces a change to the open pages.
    pub fn notify_clients(&self) {
        self.changes.send_replace(());
    }

    /// Blocks until every open page has been sent the final update, or the timeout elapses.
    pub fn flush_clients(&self) {
        let start = Instant::now();
        while self.has_clients() && start.elapsed() < SHUTDOWN_TIMEOUT {
            std::thread::sleep(Duration::from_millis(20));
        }
        std::thread::sleep(FLUSH_DELAY);
    }

    /// Whether any page is waiting for updates.
    pub fn has_clients(&self) -> bool {
        !self.changes.is_closed()
    }
}

impl PageState {
    /// Records the alerts in `events`. Returns whether the page changed.
    pub fn record_events(&mut self, events: &[Event]) -> bool {
        let alerts = events
            .iter()
            .filter(|event| matches!(event, Event::Alert(_)));
        self.alerts.extend(alerts.cloned());
        self.alerts
            .drain(..self.alerts.len().saturating_sub(MAX_ALERTS));
        self.live.record_events(events)
    }

    /// Keeps a copy of the live state, and returns it with its pause ID.
    pub(super) fn pause(&mut self) -> (u64, Arc<LiveViewState>) {
        self.pause_count += 1;
        let entry = (self.pause_count, Arc::new(self.live.clone_paused()));
        self.paused.push_back(entry.clone());
        self.paused
            .drain(..self.paused.len().saturating_sub(MAX_PAUSED_STATES));
        entry
    }

    /// Returns the state with `pause_id`, or the live state for `None`.
    pub(super) fn get_view_state(
        &mut self,
        pause_id: Option<u64>,
    ) -> Result<Arc<LiveViewState>, PageError> {
        let Some(pause_id) = pause_id else {
            return Ok(Arc::new(self.live.clone()));
        };
        let index = self.paused.iter().position(|&(id, _)| id == pause_id);
        let entry = index.and_then(|index| self.paused.remove(index)).ok_or((
            StatusCode::GONE,
            "The paused data is no longer available. Resume to continue.".into(),
        ))?;
        self.paused.push_back(entry.clone());
        Ok(entry.1)
    }

    pub(super) fn get_axis_range(&self, keys: &[u64]) -> Option<Range> {
        self.axis_ranges.get(keys).copied()
    }

    pub(super) fn set_axis_range(&mut self, keys: &[u64], range: Option<Range>) {
        if self.axis_ranges.len() >= MAX_AXIS_RANGES {
            self.axis_ranges.clear();
        }
        match range {
            Some(range) => self.axis_ranges.insert(keys.into(), range),
            None => self.axis_ranges.remove(keys),
        };
    }
}
