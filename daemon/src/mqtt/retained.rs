//! Fetches the retained states that a broker has dropped from a subscription.
//!
//! Mosquitto 2.0.16 and later silently drops what exceeds `max_queued_messages`, and MQTT has no
//! paging. So each state at `PREFIX/state/WORKER/BOOT` has a small entry at
//! `PREFIX/index/PARTITION/WORKER/BOOT`. A partition fits in the queue, and names the states to fetch.

use super::Address;
use anyhow::Result;
use densight_core::wire;
use rumqttc::{AsyncClient, QoS, SubscribeFilter};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

/// With 10,000 states, a partition is below Mosquitto's default queue length of 1,000.
const PARTITION_COUNT: u16 = 16;
/// The number of messages that any broker's queue holds.
const MIN_QUEUE_LENGTH: usize = 8;
/// The number of states that are requested at once, in each pass over those that are missing.
const FETCH_GROUP_SIZES: [usize; 2] = [100, MIN_QUEUE_LENGTH];
/// The maximum number of topic prefixes whose index is read.
const MAX_INDEXED_PREFIXES: usize = 16;
/// The maximum number of topics that are tracked.
const MAX_TOPICS: usize = 100_000;
/// How often a subscription is repeated for states that have no index entry.
const MAX_RESUBSCRIPTIONS: usize = 4;
const INITIAL_ACKNOWLEDGEMENT_TIMEOUT: Duration = Duration::from_millis(250);

/// Returns the index topic of a state topic.
pub fn build_index_topic(state_topic: &str) -> Option<String> {
    let [boot, worker, "state", prefix] = state_topic.rsplitn(4, '/').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let partition = crc::Crc::<u16>::new(&crc::CRC_16_IBM_3740).checksum(state_topic.as_bytes())
        % PARTITION_COUNT;
    Some(format!("{prefix}/index/{partition:x}/{worker}/{boot}"))
}

fn parse_index_topic(topic: &str) -> Option<String> {
    let [boot, worker, _, "index", prefix] = topic.rsplitn(5, '/').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(format!("{prefix}/state/{worker}/{boot}"))
}

/// The retained messages of one connection.
#[derive(Default)]
pub struct RetainedStates {
    /// The topics of the states that have been received.
    received_topics: RefCell<BTreeSet<String>>,
    /// The state topics that the index lists.
    indexed_topics: RefCell<BTreeSet<String>>,
    message_count: Cell<usize>,
    last_topic: RefCell<String>,
    /// The number of consecutive connections lost while reading the index, as when it is forbidden.
    interruption_count: Cell<u32>,
}

impl RetainedStates {
    /// Starts a new connection.
    pub fn clear_topics(&self) {
        self.received_topics.take();
        self.indexed_topics.take();
        self.message_count.set(0);
    }

    /// Records a retained message. Returns whether it is a state that this connection has not had.
    pub fn record_message(&self, topic: &str, payload: &[u8]) -> bool {
        self.message_count.update(|count| count + 1);
        topic.clone_into(&mut self.last_topic.borrow_mut());
        let insert_topic = |topics: &RefCell<BTreeSet<_>>, topic| {
            topics.borrow().len() >= MAX_TOPICS || topics.borrow_mut().insert(topic)
        };
        if wire::has_frame_prefix(payload) {
            return insert_topic(&self.received_topics, topic.to_owned());
        }
        parse_index_topic(topic).map(|state_topic| insert_topic(&self.indexed_topics, state_topic));
        false
    }

    /// Follows the subscription to `filters`. Returns whether every retained state has been received.
    pub async fn fetch_missing(&self, client: &AsyncClient, filters: &[Address]) -> Result<bool> {
        let unused_topic = format!("densight/{}", std::process::id());
        wait_for_unsubscription(client, std::slice::from_ref(&unused_topic)).await?;
        if self.message_count.get() <= MIN_QUEUE_LENGTH {
            return Ok(true);
        } else if self
            .interruption_count
            .replace(self.interruption_count.get().saturating_add(1))
            < 2
        {
            self.fetch_indexed_states(client, filters).await?;
            self.interruption_count.set(0);
        }
        let received_topics = self.received_topics.borrow().clone();
        if !received_topics.is_empty() && received_topics.is_subset(&self.indexed_topics.borrow()) {
            return Ok(true);
        }
        // Without an index, a subscription is complete if it can be repeated with the same result, and
        // if the broker's queue still has room at its end for one more known message.
        let (sentinel, mut previous_counts) = (self.last_topic.borrow().clone(), None);
        let mut topics: Vec<_> = filters.iter().map(|filter| filter.topic.clone()).collect();
        let removed_topic = if topics.contains(&sentinel) {
            unused_topic
        } else {
            sentinel.clone()
        };
        topics.push(sentinel.clone());
        for _ in 0..MAX_RESUBSCRIPTIONS {
            self.message_count.set(0);
            subscribe_topics(client, &topics).await?;
            wait_for_unsubscription(client, std::slice::from_ref(&removed_topic)).await?;
            let counts = (
                self.message_count.get(),
                self.received_topics.borrow().len(),
            );
            if previous_counts.replace(counts) == Some(counts)
                && counts.0 > counts.1
                && *self.last_topic.borrow() == sentinel
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn fetch_indexed_states(&self, client: &AsyncClient, filters: &[Address]) -> Result<()> {
        let mut prefixes: BTreeSet<_> = filters
            .iter()
            .filter_map(|filter| filter.topic.strip_suffix("/state/#"))
            .map(str::to_owned)
            .collect();
        for topic in self.received_topics.borrow().iter() {
            if let Some((prefix, _)) = topic.rsplit_once("/state/")
                && prefixes.len() < MAX_INDEXED_PREFIXES
                && !prefixes
                    .iter()
                    .any(|filter| rumqttc::matches(prefix, filter))
            {
                prefixes.insert(prefix.to_owned());
            }
        }
        for prefix in prefixes {
            for partition in 0..PARTITION_COUNT {
                fetch_topics(client, &[format!("{prefix}/index/{partition:x}/+/+")]).await?;
            }
        }
        let is_requested = |topic: &String| {
            filters
                .iter()
                .any(|filter| filter.topic != *topic && filter.matches_topic(filter, topic))
        };
        for group_size in FETCH_GROUP_SIZES {
            let mut missing_topics = self.indexed_topics.borrow().clone();
            missing_topics.retain(|topic| {
                is_requested(topic) && !self.received_topics.borrow().contains(topic)
            });
            for group in Vec::from_iter(missing_topics).chunks(group_size) {
                fetch_topics(client, group).await?;
            }
        }
        Ok(())
    }
}

/// Receives the retained messages of `topics`.
async fn fetch_topics(client: &AsyncClient, topics: &[String]) -> Result<()> {
    subscribe_topics(client, topics).await?;
    wait_for_unsubscription(client, topics).await
}

async fn subscribe_topics(client: &AsyncClient, topics: &[String]) -> Result<()> {
    let filters = topics
        .iter()
        .map(|topic| SubscribeFilter::new(topic.clone(), QoS::AtMostOnce));
    Ok(client.subscribe_many(filters).await?)
}

/// The acknowledgement follows all that the broker has queued. A full queue drops it too.
async fn wait_for_unsubscription(client: &AsyncClient, topics: &[String]) -> Result<()> {
    let mut timeout = INITIAL_ACKNOWLEDGEMENT_TIMEOUT;
    loop {
        let receipt = client
            .unsubscribe_many_tracked(topics.iter().cloned())
            .await?;
        match tokio::time::timeout(timeout, receipt.wait_completion_async()).await {
            Ok(result) => return Ok(result?),
            Err(_elapsed) => timeout = timeout.saturating_mul(2),
        }
    }
}
