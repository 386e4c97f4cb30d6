//! A source that a dedicated thread writes to through a bounded channel.

use std::io::Read;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::{io, thread};

use anyhow::Result;

use super::source::{ByteSource, CancellationToken, READ_TIMEOUT, ReadEvent};

enum Message {
    Bytes(io::Cursor<Vec<u8>>),
    Other(Result<ReadEvent>),
}

/// The reading end.
pub struct ChannelSource {
    queue: Receiver<Message>,
    /// Received from the channel but not yet returned.
    next: Option<Message>,
    cancellation: CancellationToken,
}

/// The writing end.
pub struct ChannelWriter {
    queue: SyncSender<Message>,
    cancellation: CancellationToken,
}

impl ChannelSource {
    /// Runs `produce` on a thread; its result is the last event. It blocks at `capacity` messages.
    pub fn spawn(
        capacity: usize,
        cancellation: &CancellationToken,
        produce: impl FnOnce(&ChannelWriter) -> Result<ReadEvent> + Send + 'static,
    ) -> Self {
        let (sender, queue) = mpsc::sync_channel(capacity);
        let writer = ChannelWriter {
            queue: sender,
            cancellation: cancellation.clone(),
        };
        thread::spawn(move || writer.send_message(Message::Other(produce(&writer))));
        Self {
            queue,
            next: None,
            cancellation: cancellation.clone(),
        }
    }
}

impl ByteSource for ChannelSource {
    fn read_event(&mut self, buffer: &mut [u8]) -> Result<ReadEvent> {
        let next = self.next.take();
        let mut message = match next.map_or_else(|| self.queue.recv_timeout(READ_TIMEOUT), Ok) {
            Ok(message) => Some(message),
            Err(RecvTimeoutError::Timeout) if !self.cancellation.is_cancelled() => {
                return Ok(ReadEvent::Idle);
            }
            Err(_) => return Ok(ReadEvent::Cancelled),
        };
        let mut length = 0;
        // Draining the channel produces large chunks when the stream is fast.
        while let Some(Message::Bytes(bytes)) = &mut message {
            length += bytes.read(&mut buffer[length..])?;
            if bytes.position() < bytes.get_ref().len() as u64 {
                break;
            }
            message = self.queue.try_recv().ok();
        }
        match message {
            Some(Message::Other(event)) if length == 0 => event,
            _ => {
                self.next = message;
                Ok(ReadEvent::Bytes(length))
            }
        }
    }
}

impl ChannelWriter {
    /// Whether the source has not been cancelled.
    pub fn is_active(&self) -> bool {
        !self.cancellation.is_cancelled()
    }

    /// Sends bytes.
    pub fn send_bytes(&self, bytes: &[u8]) {
        self.send_message(Message::Bytes(io::Cursor::new(bytes.to_vec())));
    }

    /// Sends an event without bytes.
    pub fn send_event(&self, event: ReadEvent) {
        self.send_message(Message::Other(Ok(event)));
    }

    fn send_message(&self, message: Message) {
        // The receiver is dropped only after cancellation, which `is_active` reports.
        let _ = self.queue.send(message);
    }
}
