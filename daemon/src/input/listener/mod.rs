//! `udp://` and `tcp://` listeners.

mod tcp;
mod udp;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::registry::InputType;
use super::source::{Input, MessageEvent, MessageInput, MessageSource, PayloadKind};
use crate::types::parse_listen_address;
use udp::DropCounter;

/// The capacity of a listener's queue. When it is full, TCP waits and UDP drops datagrams.
const QUEUE_CAPACITY_BYTES: usize = 32 << 20;
/// The memory of a queued item in addition to its payload.
const ITEM_OVERHEAD_BYTES: usize = 128;

pub const INPUT_TYPE: InputType = InputType {
    matches_name: |name| name.starts_with("udp://") || name.starts_with("tcp://"),
    open_inputs: |names, _| {
        let open =
            |name: &&str| open_listener(name).with_context(|| format!("cannot listen on {name}"));
        names.iter().map(open).collect()
    },
};

fn open_listener(name: &str) -> Result<Input> {
    let (scheme, address) = name.split_once("://").unwrap_or_default();
    let address = parse_listen_address(address.trim_end_matches('/'))?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let (sender, queue) = mpsc::channel();
    let free_bytes = Arc::new(Semaphore::new(QUEUE_CAPACITY_BYTES));
    let writer = QueueWriter {
        sender,
        free_bytes: free_bytes.clone(),
    };
    let drop_counter = if scheme == "udp" {
        let socket = runtime.block_on(udp::bind_socket(address))?;
        let drop_counter = DropCounter::new(&socket);
        let task = udp::receive_datagrams(socket, writer, drop_counter.queue_drop_count.clone());
        thread::spawn(move || runtime.block_on(task));
        Some(drop_counter)
    } else {
        let listener = runtime.block_on(tokio::net::TcpListener::bind(address))?;
        thread::spawn(move || runtime.block_on(tcp::accept_connections(listener, writer)));
        None
    };
    let source = ListenerSource {
        name: name.to_owned(),
        queue,
        free_bytes,
        drop_counter,
        current_item: None,
    };
    Ok(Input::Messages(MessageInput {
        name: Some(name.to_owned()),
        source: Box::new(source),
        pools_topics: None,
    }))
}

/// What a listener received from one sender.
enum Received {
    Payload(PayloadKind, Vec<u8>),
    /// The reason why something was discarded.
    Skipped(&'static str),
    /// The connection has closed.
    End,
}

struct QueueItem {
    sender_name: Arc<str>,
    received: Received,
    /// Frees the item's share of the queue when dropped.
    _permit: OwnedSemaphorePermit,
}

#[derive(Clone)]
struct QueueWriter {
    sender: Sender<QueueItem>,
    free_bytes: Arc<Semaphore>,
}

impl QueueWriter {
    /// Waits for free capacity. After the listener is closed, `received` is discarded.
    async fn send_item(&self, sender_name: &Arc<str>, received: Received) {
        if let Ok(permit) = self
            .free_bytes
            .clone()
            .acquire_many_owned(get_queued_size(&received))
            .await
        {
            self.push_item(sender_name.clone(), received, permit);
        }
    }

    /// Returns `false` if the queue is full or closed.
    fn try_send_item(&self, sender_name: Arc<str>, received: Received) -> bool {
        let permit = self
            .free_bytes
            .clone()
            .try_acquire_many_owned(get_queued_size(&received));
        permit
            .map(|permit| self.push_item(sender_name, received, permit))
            .is_ok()
    }

    fn push_item(&self, sender_name: Arc<str>, received: Received, _permit: OwnedSemaphorePermit) {
        // The receiver is dropped only at the end of the run.
        let _ = self.sender.send(QueueItem {
            sender_name,
            received,
            _permit,
        });
    }
}

fn get_queued_size(received: &Received) -> u32 {
    let payload_length = if let Received::Payload(_, bytes) = received {
        bytes.capacity()
    } else {
        0
    };
    (ITEM_OVERHEAD_BYTES + payload_length) as u32
}

struct ListenerSource {
    name: String,
    queue: Receiver<QueueItem>,
    free_bytes: Arc<Semaphore>,
    drop_counter: Option<DropCounter>,
    /// The item that the last event borrows.
    current_item: Option<QueueItem>,
}

impl MessageSource for ListenerSource {
    fn receive_event(&mut self, timeout: Duration) -> Result<Option<MessageEvent<'_>>> {
        if let Some(count @ 1..) = self.drop_counter.as_mut().map(DropCounter::take_drop_count) {
            return Ok(Some(MessageEvent::Skipped {
                stream: self.name.as_str().into(),
                reason: "datagram dropped by a full queue",
                count,
                notice: Some(
                    "datagrams arrive faster than they are processed, and some are dropped",
                ),
            }));
        }
        self.current_item = self.queue.recv_timeout(timeout).ok();
        Ok(self.current_item.as_ref().map(|item| {
            let stream = (*item.sender_name).into();
            match &item.received {
                Received::Payload(kind, payload) => MessageEvent::Message {
                    stream,
                    kind: *kind,
                    payload,
                },
                Received::Skipped(reason) => MessageEvent::Skipped {
                    stream,
                    reason,
                    count: 1,
                    notice: None,
                },
                Received::End => MessageEvent::StreamEnd { stream },
            }
        }))
    }

    fn close(&mut self) {
        if !self.free_bytes.is_closed() {
            self.free_bytes.close();
            self.drop_counter
                .iter_mut()
                .for_each(DropCounter::schedule_last_poll);
        }
    }
}
