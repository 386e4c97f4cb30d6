//! The threads that connect sources to decoders, and the event queue that the models read.
//!
//! Finite inputs are read sequentially, so their row order is deterministic. Each live input has
//! a dedicated thread.

mod channel;
mod chunks;
mod coordinator;
pub mod demo;
mod file;
mod frame_detector;
mod listener;
mod messages;
mod mqtt;
pub mod options;
mod parallel_decode;
mod progress;
mod registry;
mod serial;
mod source;
mod stream_decoder;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::decode::Decoder;
use crate::types::{Batch, FieldRequest, FileOffset};
pub use chunks::{ChunkEvent, ChunkReader};
use coordinator::{EventSender, IngestCoordinator};
pub use file::is_glob_pattern;
pub use options::InputOptions;
use progress::Progress;
pub use serial::describe_ports;
pub use source::{ByteSource, CancellationToken, READ_TIMEOUT, ReadEvent};
use source::{Input, InputKind, OpenContext};

/// The queue capacity in batches. Inputs block when it is full.
const QUEUE_CAPACITY_BATCHES: usize = 4;

/// An event from the inputs.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every event is a batch")]
pub enum InputEvent {
    /// Rows, or only the statistics of skipped lines.
    Batch(Batch),
    /// A message for the user.
    Notice(String),
    /// A fatal input error. This is the last event.
    Failed(anyhow::Error),
    /// Every input has ended or was cancelled. This is the last event.
    End,
}

/// The running inputs. Dropping this cancels them.
pub struct Inputs {
    /// Small events are sent in groups.
    events: Receiver<Vec<InputEvent>>,
    pending_events: std::vec::IntoIter<InputEvent>,
    decoder: Arc<Decoder>,
    kinds: Vec<InputKind>,
    progress: Progress,
    cancellation: CancellationToken,
}

/// Opens every input and starts reading. With `saved_offsets`, the run is resumable, and
/// each line of a file is counted once across runs.
pub fn start_inputs(
    options: &InputOptions,
    request: &FieldRequest,
    saved_offsets: Option<&[FileOffset]>,
) -> Result<Inputs> {
    let decoder = Arc::new(Decoder::new(&options.decode, request)?);
    let context = OpenContext {
        options,
        saved_offsets,
        cancellation: CancellationToken::default(),
        bytes_read: Arc::default(),
    };
    let inputs = registry::open_inputs(&context)?;
    let kinds: Vec<_> = inputs.iter().map(Input::get_kind).collect();
    let (queue, events) = mpsc::sync_channel(QUEUE_CAPACITY_BATCHES);
    let coordinator = IngestCoordinator {
        decoder: decoder.clone(),
        options: options.decode.clone(),
        request: request.clone(),
        sender: EventSender {
            queue,
            cancellation: context.cancellation.clone(),
        },
        is_resumable: saved_offsets.is_some(),
        finished_inputs: Default::default(),
    };
    thread::spawn(move || coordinator.read_inputs(inputs));
    Ok(Inputs {
        events,
        pending_events: Vec::new().into_iter(),
        decoder,
        progress: Progress::new(&kinds, context.bytes_read),
        kinds,
        cancellation: context.cancellation,
    })
}

impl Inputs {
    /// The next event, or `None` if `timeout` passes first.
    pub fn receive_event(&mut self, timeout: Option<Duration>) -> Option<InputEvent> {
        if self.pending_events.len() == 0 {
            let events = match self.events.recv_timeout(timeout.unwrap_or(Duration::MAX)) {
                Ok(events) => events,
                Err(RecvTimeoutError::Timeout) => return None,
                Err(RecvTimeoutError::Disconnected) => {
                    vec![InputEvent::Failed(anyhow::anyhow!(
                        "the input stopped unexpectedly"
                    ))]
                }
            };
            self.pending_events = events.into_iter();
        }
        let event = self.pending_events.next()?;
        match event {
            InputEvent::Batch(_) => self.progress.update_bar(),
            _ => self.progress.hide_bar(),
        }
        Some(event)
    }

    /// Whether any input is not finite.
    pub fn is_live(&self) -> bool {
        self.kinds
            .iter()
            .any(|kind| !matches!(kind, InputKind::Finite(_)))
    }

    /// Whether any input has no backpressure, such as a serial port.
    pub fn is_lossy(&self) -> bool {
        self.kinds.contains(&InputKind::Lossy)
    }

    /// A token that cancels the inputs. Rows already read are still delivered, then [`InputEvent::End`].
    pub fn get_cancellation_token(&self) -> CancellationToken {
        self.cancellation.clone()
    }

    /// Returns the buffers of `batch` to the pool.
    pub fn recycle_batch(&self, batch: Batch) {
        self.decoder.recycle_batch(batch);
    }

    /// Removes the progress bar permanently, before other output is written to the terminal.
    pub fn disable_progress(&mut self) {
        self.progress = Progress::default();
    }
}

impl Drop for Inputs {
    fn drop(&mut self) {
        self.cancellation.cancel();
    }
}
