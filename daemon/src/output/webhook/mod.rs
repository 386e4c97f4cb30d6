//! `--webhook`: posts each alert as JSON, from a bounded queue on its own thread.

mod client;

use super::{NoticeCallback, OpenOutput, Output, OutputContext, Selection};
use crate::report::text::{escape_control_characters, format_count_with_noun, warn};
use crate::report::{Event, Snapshot};
use anyhow::Result;
use client::Client;
use serde::Serialize;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

/// Beyond this many waiting alerts, the oldest is dropped.
const MAX_QUEUED_ALERTS: usize = 1000;
/// The retry delay doubles from the first to the second, so the attempts span about three minutes.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(30)];
const MAX_ATTEMPTS: u32 = 13;
/// At the end of a run, waiting stops when no alert has left the queue for this long.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// Webhook flags.
#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None)]
pub struct WebhookArgs {
    /// POST each alert as JSON to this URL; env:NAME or file:PATH keeps the URL out of the arguments
    // A string, because clap would quote the URL in its parse error.
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
}

impl std::fmt::Debug for WebhookArgs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WebhookArgs").finish_non_exhaustive()
    }
}

impl OpenOutput for WebhookArgs {
    fn open_output(&self, _: &OutputContext, _: Selection) -> Result<Option<Box<dyn Output>>> {
        let client = self.webhook.as_deref().map(Client::new).transpose()?;
        Ok(client.map(|client| {
            Box::new(Webhook {
                client: Some(client),
                queue: Arc::default(),
            }) as _
        }))
    }
}

/// An `alert` record, with the `text` that chat services display.
#[derive(Serialize)]
struct Body<'a> {
    text: String,
    #[serde(flatten)]
    event: &'a Event,
}

#[derive(Default)]
struct QueueState {
    bodies: VecDeque<Vec<u8>>,
    is_sending: bool,
    /// The number of alerts that have been delivered or abandoned.
    finished_count: u64,
    lost_count: u64,
    is_closed: bool,
}

#[derive(Default)]
struct Queue {
    state: Mutex<QueueState>,
    changed: Condvar,
}

impl Queue {
    /// Locks the state once `predicate` holds, or after `timeout`.
    fn wait_until(
        &self,
        timeout: Duration,
        predicate: impl Fn(&QueueState) -> bool,
    ) -> MutexGuard<'_, QueueState> {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        self.changed
            .wait_timeout_while(state, timeout, |state| !predicate(state))
            .unwrap_or_else(PoisonError::into_inner)
            .0
    }

    fn update_state(&self, update: impl FnOnce(&mut QueueState)) {
        update(&mut self.wait_until(Duration::ZERO, |_| true));
        self.changed.notify_all();
    }
}

struct Webhook {
    /// Moved to the delivery thread when the notice callback arrives.
    client: Option<Client>,
    queue: Arc<Queue>,
}

impl Output for Webhook {
    fn set_notice_callback(&mut self, show_notice: NoticeCallback) {
        if let Some(client) = self.client.take() {
            let queue = self.queue.clone();
            thread::spawn(move || deliver_alerts(&client, &queue, &show_notice));
        }
    }

    fn write_snapshot(&mut self, _: &Arc<Snapshot>) -> Result<()> {
        Ok(())
    }

    fn write_events(&mut self, events: &[Event]) -> Result<()> {
        for event in events {
            let Event::Alert(alert) = event else { continue };
            let body = serde_json::to_vec(&Body {
                text: escape_markup(&alert.to_string()),
                event,
            })?;
            self.queue.update_state(|state| {
                if state.bodies.len() == MAX_QUEUED_ALERTS {
                    state.bodies.pop_front();
                    state.lost_count += 1;
                }
                state.bodies.push_back(body);
            });
        }
        Ok(())
    }

    fn is_view(&self) -> bool {
        true
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        let count_pending =
            |state: &QueueState| state.bodies.len() as u64 + u64::from(state.is_sending);
        let mut previous_count = None;
        let lost_count = loop {
            let mut state = self.queue.wait_until(SHUTDOWN_TIMEOUT, |state| {
                previous_count != Some(state.finished_count)
            });
            if count_pending(&state) == 0
                || previous_count.replace(state.finished_count) == Some(state.finished_count)
            {
                state.is_closed = true;
                break state.lost_count + count_pending(&state);
            }
        };
        self.queue.changed.notify_all();
        if lost_count > 0 {
            warn(format!(
                "the webhook did not receive {}",
                format_count_with_noun(lost_count, "alert")
            ));
        }
    }
}

/// Posts the queued alerts in order, until the queue is closed.
fn deliver_alerts(client: &Client, queue: &Queue, show_notice: &NoticeCallback) {
    let mut is_failing = false;
    loop {
        let mut state = queue.wait_until(Duration::MAX, |state| {
            state.is_closed || !state.bodies.is_empty()
        });
        let Some(body) = state.bodies.pop_front().filter(|_| !state.is_closed) else {
            return;
        };
        state.is_sending = true;
        drop(state);

        let [mut delay, max_delay] = RETRY_DELAYS;
        for attempt in 1..=MAX_ATTEMPTS {
            let result = client.post_json(&body);
            match (&result, std::mem::replace(&mut is_failing, result.is_err())) {
                (Err(failure), false) => {
                    show_notice(format!("cannot deliver to the webhook: {}", failure.cause))
                }
                (Ok(()), true) => show_notice("the webhook is receiving again".into()),
                _ => {}
            }
            let Some(min_delay) = result
                .err()
                .and_then(|failure| failure.retry_after)
                .filter(|_| attempt < MAX_ATTEMPTS)
            else {
                break;
            };
            if queue
                .wait_until(delay.max(min_delay).min(max_delay), |state| state.is_closed)
                .is_closed
            {
                return;
            }
            delay *= 2;
        }
        queue.update_state(|state| {
            state.is_sending = false;
            state.finished_count += 1;
            state.lost_count += u64::from(is_failing);
        });
    }
}

/// Keeps a label from becoming a link or a mention in Slack or Mattermost.
fn escape_markup(text: &str) -> String {
    let text = escape_control_characters(text).replace('&', "&amp;");
    text.replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('@', "@\u{200B}")
}
