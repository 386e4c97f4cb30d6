//! Receives messages from brokers through a bounded queue.

use super::retained::RetainedStates;
use super::{Address, Connection};
use anyhow::{Result, ensure};
use rumqttc::{AsyncClient, Packet, Publish, QoS, SubscribeFilter, SubscribeReasonCode};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};
use tokio::sync::Semaphore;

/// The queue capacity. When it is full, the socket is not read.
const QUEUE_CAPACITY_BYTES: usize = 32 << 20;
/// The memory of a queued message in addition to its topic and payload.
const MESSAGE_OVERHEAD_BYTES: usize = 128;
/// The poll interval while messages arrive. A wakeup per message would cost more than the message.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// One published message.
pub struct Message(Publish);

impl Message {
    /// Its topic.
    pub fn get_topic(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0.topic)
    }

    /// Its bytes.
    pub fn get_payload(&self) -> &[u8] {
        &self.0.payload
    }

    /// Whether the broker retained it from before the subscription.
    pub fn is_retained(&self) -> bool {
        self.0.retain
    }

    /// Its approximate size in the queue, in bytes.
    pub fn get_queued_size(&self) -> usize {
        (MESSAGE_OVERHEAD_BYTES + self.0.topic.len() + self.0.payload.len())
            .min(QUEUE_CAPACITY_BYTES)
    }
}

/// An event from a subscription.
pub enum SubscriptionEvent {
    /// A message.
    Message(Message),
    /// A message for the user.
    Notice(String),
    /// In a subscription to states: whether every retained state of a broker has been received.
    Completeness {
        /// The index of the broker.
        broker_index: usize,
        /// Whether no state is missing.
        is_complete: bool,
    },
}

/// Topic filters that are resubscribed after every reconnection.
pub struct Subscription {
    queue: Receiver<Result<SubscriptionEvent>>,
    free_bytes: Arc<Semaphore>,
    is_receiving: bool,
    /// The indices of the brokers from which retained states may be missing.
    incomplete_brokers: BTreeSet<usize>,
}

impl Subscription {
    /// Subscribes, with one connection to each broker.
    pub fn open(filters: &[Address]) -> Result<Self> {
        Self::open_connections(filters, false)
    }

    /// Like [`Self::open`], and also fetches the retained states that a broker drops.
    pub fn open_states(filters: &[Address]) -> Result<Self> {
        Self::open_connections(filters, true)
    }

    fn open_connections(filters: &[Address], has_states: bool) -> Result<Self> {
        let (sender, queue) = mpsc::channel();
        let free_bytes = Arc::new(Semaphore::new(QUEUE_CAPACITY_BYTES));
        let mut by_broker = BTreeMap::<_, Vec<Address>>::new();
        for filter in filters {
            let broker = (filter.tls, filter.format_broker());
            by_broker.entry(broker).or_default().push(filter.clone());
        }
        let incomplete_brokers = (0..by_broker.len()).collect();
        for (broker_index, filters) in by_broker.into_values().enumerate() {
            let connection = Connection::new(&filters[0])?;
            let (sender, free_bytes) = (sender.clone(), free_bytes.clone());
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            thread::spawn(move || {
                if let Err(error) = runtime.block_on(receive_messages(
                    &connection,
                    &filters,
                    has_states.then_some(broker_index),
                    &sender,
                    &free_bytes,
                )) {
                    let _ = sender.send(Err(error));
                }
            });
        }
        Ok(Self {
            queue,
            free_bytes,
            is_receiving: false,
            incomplete_brokers,
        })
    }

    /// Returns the next event, or `None` after `timeout`.
    pub fn receive_event(&mut self, timeout: Duration) -> Result<Option<SubscriptionEvent>> {
        let event = self.queue.try_recv().or_else(|_| {
            let start = Instant::now();
            if self.is_receiving {
                thread::sleep(POLL_INTERVAL.min(timeout));
            }
            (self.queue).recv_timeout(timeout.saturating_sub(start.elapsed()))
        });
        let event = event.ok().transpose()?;
        self.is_receiving = event.is_some() || (self.is_receiving && timeout.is_zero());
        match &event {
            Some(SubscriptionEvent::Message(message)) => {
                self.free_bytes.add_permits(message.get_queued_size())
            }
            Some(SubscriptionEvent::Completeness {
                broker_index,
                is_complete,
            }) => {
                self.incomplete_brokers.insert(*broker_index);
                self.incomplete_brokers
                    .retain(|index| !is_complete || index != broker_index);
            }
            _ => {}
        }
        Ok(event)
    }

    /// Whether the events so far include every retained state.
    pub fn has_all_states(&self) -> bool {
        self.incomplete_brokers.is_empty()
    }

    /// Stops receiving. Queued messages can still be read.
    pub fn close(&self) {
        self.free_bytes.close();
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.close();
    }
}

/// With a `broker_index`, the subscription is to states.
async fn receive_messages(
    connection: &Connection,
    filters: &[Address],
    broker_index: Option<usize>,
    queue: &Sender<Result<SubscriptionEvent>>,
    free_bytes: &Semaphore,
) -> Result<()> {
    let retained_states = RetainedStates::default();
    let send_event = |event| drop(queue.send(Ok(event)));
    let on_notice = async |notice| send_event(SubscriptionEvent::Notice(notice));
    let subscribe = async |client: &AsyncClient| {
        retained_states.clear_topics();
        // A clean session has no redelivery, so a higher QoS would only add acknowledgements.
        let request =
            |filter: &Address| SubscribeFilter::new(filter.topic.clone(), QoS::AtMostOnce);
        let receipt = client
            .subscribe_many_tracked(filters.iter().map(request))
            .await?;
        let codes = receipt.wait_async().await?.return_codes;
        // A merge subscribes to two filters, and an ACL may allow only one.
        let is_refused = |code: &SubscribeReasonCode| *code == SubscribeReasonCode::Failure;
        for (filter, _) in filters
            .iter()
            .zip(&codes)
            .filter(|(_, code)| is_refused(code))
        {
            let notice = format!("the broker does not allow subscribing to {filter}");
            ensure!(!codes.iter().all(is_refused), notice);
            on_notice(notice).await;
        }
        if let Some(broker_index) = broker_index {
            send_event(SubscriptionEvent::Completeness {
                broker_index,
                is_complete: false,
            });
            let is_complete = retained_states.fetch_missing(client, filters).await?;
            send_event(SubscriptionEvent::Completeness {
                broker_index,
                is_complete,
            });
            if !is_complete {
                let broker = filters[0].format_broker();
                on_notice(format!(
                    "the merge is incomplete: {broker} drops retained states, and some have no index entry; \
                     raise its queue limit (max_queued_messages in Mosquitto) above the number of states"
                )).await;
            }
        }
        std::future::pending().await
    };
    let on_packet = async |packet| match packet {
        Packet::Publish(publish) => {
            let message = Message(publish);
            if broker_index.is_some()
                && message.is_retained()
                && !retained_states.record_message(&message.get_topic(), message.get_payload())
            {
                return Ok(());
            }
            let Ok(permits) = free_bytes
                .acquire_many(message.get_queued_size() as u32)
                .await
            else {
                return std::future::pending().await;
            };
            permits.forget();
            send_event(SubscriptionEvent::Message(message));
            Ok(())
        }
        _ => Ok(()),
    };
    connection
        .run_with_reconnect(subscribe, on_packet, &on_notice)
        .await
}
