//! Dispatches reports to the output threads, with backpressure or dropping for slow outputs.

use super::{NoticeCallback, Output};
use crate::report::{Event, Snapshot, text};
use anyhow::{Result, anyhow};
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

/// Queue length at which an output with backpressure blocks the sender.
const MAX_QUEUED_MESSAGES: usize = 2;
/// Maximum queued events and notices for an output without backpressure.
const MAX_PENDING_ITEMS: usize = 100_000;

enum OutputMessage {
    Snapshot(Arc<Snapshot>),
    Events(Arc<[Event]>),
    Notice(String),
}

impl OutputMessage {
    fn count_items(&self) -> usize {
        match self {
            Self::Snapshot(_) => 0,
            Self::Events(events) => events.len(),
            Self::Notice(_) => 1,
        }
    }
}

#[derive(Default)]
struct QueueState {
    messages: VecDeque<OutputMessage>,
    /// The sum of the messages' item counts.
    pending_item_count: usize,
    dropped_count: u64,
    /// Set by the sender at the end of the run, or by the output thread on failure.
    is_closed: bool,
}

#[derive(Default)]
struct OutputQueue {
    queue: Mutex<QueueState>,
    changed: Condvar,
}

impl OutputQueue {
    fn lock_when(&self, predicate: impl Fn(&QueueState) -> bool) -> MutexGuard<'_, QueueState> {
        let queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        let queue = self
            .changed
            .wait_while(queue, |queue| !queue.is_closed && !predicate(queue));
        queue.unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns false if the queue is closed.
    fn push_message(&self, mut message: OutputMessage, should_block: bool) -> bool {
        let mut queue =
            self.lock_when(|queue| !should_block || queue.messages.len() < MAX_QUEUED_MESSAGES);
        if queue.is_closed {
            return false;
        }
        let item_count = message.count_items();
        match &message {
            _ if should_block => {}
            OutputMessage::Snapshot(_) => {
                if let Some(old) = queue
                    .messages
                    .iter()
                    .rposition(|old| matches!(old, OutputMessage::Snapshot(_)))
                {
                    queue.messages.remove(old);
                }
            }
            _ if queue.pending_item_count < MAX_PENDING_ITEMS => {}
            // Alerts get twice the capacity, so that predictions cannot displace them.
            OutputMessage::Events(events) if queue.pending_item_count < 2 * MAX_PENDING_ITEMS => {
                message = OutputMessage::Events(
                    events
                        .iter()
                        .filter(|event| !event.is_droppable())
                        .cloned()
                        .collect(),
                );
            }
            _ => message = OutputMessage::Events(Arc::default()),
        }
        queue.dropped_count += (item_count - message.count_items()) as u64;
        if item_count == 0 || message.count_items() > 0 {
            queue.pending_item_count += message.count_items();
            queue.messages.push_back(message);
            self.changed.notify_all();
        }
        true
    }

    fn pop_message(&self) -> Option<OutputMessage> {
        let mut queue = self.lock_when(|queue| !queue.messages.is_empty());
        let message = queue.messages.pop_front()?;
        queue.pending_item_count -= message.count_items();
        self.changed.notify_all();
        Some(message)
    }

    fn close(&self) {
        self.lock_when(|_| true).is_closed = true;
        self.changed.notify_all();
    }
}

/// Closes the queue and stops the run when an output thread exits, including by panic.
struct CloseGuard(Arc<OutputQueue>, Arc<dyn Fn() + Send + Sync>);

impl Drop for CloseGuard {
    fn drop(&mut self) {
        self.0.close();
        self.1();
    }
}

struct OutputThread {
    output_queue: Arc<OutputQueue>,
    has_backpressure: bool,
    thread: JoinHandle<Result<()>>,
}

/// The outputs of a run and their threads.
pub struct Outputs {
    threads: Vec<OutputThread>,
    notice_callback: NoticeCallback,
    needs_state: bool,
    needs_details: bool,
    are_views: bool,
    has_terminal_view: bool,
    input_can_block: bool,
}

impl Outputs {
    /// Spawns a thread per output. Backpressure applies only if `input_can_block`. A failed output calls `stop`.
    pub fn start(
        outputs: Vec<Box<dyn Output>>,
        input_can_block: bool,
        stop: &Arc<dyn Fn() + Send + Sync>,
    ) -> Self {
        let needs_state = outputs.iter().any(|output| output.needs_state());
        let needs_details = outputs.iter().any(|output| output.needs_details());
        let output_queues: Vec<_> = outputs
            .iter()
            .map(|_| Arc::<OutputQueue>::default())
            .collect();
        let views = outputs
            .iter()
            .zip(&output_queues)
            .filter(|(output, _)| output.is_view());
        let views: Vec<_> = views
            .map(|(output, output_queue)| (output_queue.clone(), output.owns_terminal()))
            .collect();
        let are_views = views.len() == outputs.len();
        let has_terminal_view = views.iter().any(|&(_, owns_terminal)| owns_terminal);
        let notice_callback: NoticeCallback = Arc::new(move |notice| {
            let mut is_displayed = false;
            for (view, owns_terminal) in &views {
                is_displayed |= view.push_message(OutputMessage::Notice(notice.clone()), false)
                    && *owns_terminal;
            }
            if !is_displayed {
                text::warn(notice);
            }
        });
        let start = |(mut output, output_queue): (Box<dyn Output>, Arc<OutputQueue>)| {
            output.set_notice_callback(notice_callback.clone());
            let close_guard = CloseGuard(output_queue.clone(), stop.clone());
            let has_backpressure = input_can_block && output.applies_backpressure();
            let thread = thread::spawn(move || {
                let CloseGuard(output_queue, _) = &close_guard;
                while let Some(message) = output_queue.pop_message() {
                    match message {
                        OutputMessage::Snapshot(snapshot) => output.write_snapshot(&snapshot)?,
                        OutputMessage::Events(events) => output.write_events(&events)?,
                        OutputMessage::Notice(notice) => output.show_notice(&notice),
                    }
                }
                Ok(())
            });
            OutputThread {
                output_queue,
                has_backpressure,
                thread,
            }
        };
        Self {
            threads: outputs.into_iter().zip(output_queues).map(start).collect(),
            notice_callback,
            needs_state,
            needs_details,
            are_views,
            has_terminal_view,
            input_can_block,
        }
    }

    /// Whether every output displays only the latest snapshot.
    pub fn are_views(&self) -> bool {
        self.are_views
    }

    /// Whether an output is the live terminal view.
    pub fn has_terminal_view(&self) -> bool {
        self.has_terminal_view
    }

    /// Whether snapshots must include the encoded state.
    pub fn needs_state(&self) -> bool {
        self.needs_state
    }

    /// See [`Output::needs_details`].
    pub fn needs_details(&self) -> bool {
        self.needs_details
    }

    /// Whether the inputs can block without losing data.
    pub fn can_input_block(&self) -> bool {
        self.input_can_block
    }

    /// Whether there is no output, or every output has failed.
    pub fn is_empty(&self) -> bool {
        self.threads
            .iter()
            .all(|output| output.output_queue.lock_when(|_| true).is_closed)
    }

    /// Sends `snapshot` to every output.
    pub fn snapshot(&self, snapshot: Snapshot) {
        let snapshot = Arc::new(snapshot);
        self.threads.iter().for_each(|output_thread| {
            output_thread.output_queue.push_message(
                OutputMessage::Snapshot(snapshot.clone()),
                output_thread.has_backpressure,
            );
        });
    }

    /// Sends `events` to every output.
    pub fn events(&self, events: Vec<Event>) {
        if !events.is_empty() {
            let events: Arc<[Event]> = events.into();
            self.threads.iter().for_each(|output_thread| {
                output_thread.output_queue.push_message(
                    OutputMessage::Events(events.clone()),
                    output_thread.has_backpressure,
                );
            });
        }
    }

    /// Displays `notice` on stderr and in the views.
    pub fn notice(&self, notice: String) {
        (self.notice_callback)(notice);
    }

    /// Drains every queue, joins the threads and returns the first error.
    pub fn finish(self) -> Result<()> {
        self.threads
            .iter()
            .for_each(|output| output.output_queue.close());
        let finish = |OutputThread {
                          output_queue,
                          thread,
                          ..
                      }| {
            let result = thread
                .join()
                .unwrap_or_else(|_| Err(anyhow!("an output thread panicked")));
            match output_queue.lock_when(|_| true).dropped_count {
                0 => {}
                dropped_count => text::warn(format!(
                    "an output queue overflowed: {} records dropped",
                    text::format_count(dropped_count)
                )),
            }
            result
        };
        let results: Vec<_> = self.threads.into_iter().map(finish).collect();
        results.into_iter().collect()
    }
}
