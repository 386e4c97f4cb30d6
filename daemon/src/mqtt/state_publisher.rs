//! Publishes a worker's retained state and its index entry.
//!
//! In MQTT 3.1.1 a broker rejects a message by closing the connection, with no reason. Sending it
//! again on every reconnection would block all other messages.

use super::retained::build_index_topic;
use anyhow::Result;
use rumqttc::{AsyncClient, PublishOptions};
use std::cell::Cell;
use std::time::{Duration, Instant};

/// The number of consecutive connections lost during a message after which it counts as rejected.
const MAX_INTERRUPTIONS: u32 = 3;
/// How often a rejected message is tried again.
const RETRY_INTERVAL: Duration = Duration::from_secs(60);

/// The delivery state of the two messages. It outlives connections.
#[derive(Default)]
pub struct StatePublisher {
    state: RetainedMessage,
    index_entry: RetainedMessage,
    has_attempted_final_state: Cell<bool>,
}

impl StatePublisher {
    /// Publishes a state, and returns the cause if the broker rejects it.
    pub async fn publish_state(
        &self,
        client: &AsyncClient,
        topic: &str,
        state: &[u8],
        is_first_on_connection: bool,
        is_final: bool,
    ) -> Result<Option<String>> {
        if let Some(index_topic) = build_index_topic(topic)
            .filter(|_| is_first_on_connection && !self.index_entry.is_rejected())
        {
            self.index_entry
                .publish_payload(client, &index_topic, b"indexed")
                .await?;
        }
        let is_last_chance = is_final && !self.has_attempted_final_state.replace(true);
        let is_retry_due = self
            .state
            .attempt_time
            .get()
            .is_none_or(|time| time.elapsed() >= RETRY_INTERVAL);
        if self.state.is_rejected() && !is_last_chance && !is_retry_due {
            return Ok(Some(format!(
                "the state is not published: the broker closes the connection when it is sent, so its {} bytes \
                 probably exceed the broker's packet limit; raise that (max_packet_size in Mosquitto), \
                 or divide the series among more workers",
                state.len()
            )));
        }
        self.state.publish_payload(client, topic, state).await?;
        Ok(None)
    }
}

#[derive(Default)]
struct RetainedMessage {
    unacknowledged_count: Cell<u32>,
    attempt_time: Cell<Option<Instant>>,
}

impl RetainedMessage {
    fn is_rejected(&self) -> bool {
        self.unacknowledged_count.get() >= MAX_INTERRUPTIONS
    }

    /// When the connection fails, this future is dropped before it resets the count.
    async fn publish_payload(
        &self,
        client: &AsyncClient,
        topic: &str,
        payload: &[u8],
    ) -> Result<()> {
        self.unacknowledged_count
            .update(|count| count.saturating_add(1));
        self.attempt_time.set(Some(Instant::now()));
        let options = PublishOptions::at_least_once().retained();
        client
            .publish_tracked(topic, payload.to_vec(), options)
            .await?
            .wait_completion_async()
            .await?;
        self.unacknowledged_count.set(0);
        Ok(())
    }
}
