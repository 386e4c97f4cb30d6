//! The two traits that inputs implement: [`ByteSource`] for streams, [`MessageSource`] for messages.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;

use super::InputOptions;
use super::coordinator::IngestCoordinator;
use super::frame_detector::FrameDetector;
use crate::types::FileOffset;

/// Maximum time that a source blocks before it returns [`ReadEvent::Idle`].
pub const READ_TIMEOUT: Duration = Duration::from_millis(100);

/// A stream of bytes.
pub trait ByteSource: Send {
    /// Blocks for at most [`READ_TIMEOUT`]. Bytes are written to the start of `buffer`.
    fn read_event(&mut self, buffer: &mut [u8]) -> Result<ReadEvent>;

    /// The resume offset, given that the last `unconsumed_bytes` were not consumed.
    fn get_offset(&mut self, _unconsumed_bytes: usize) -> Option<FileOffset> {
        None
    }
}

/// The result of one read.
#[derive(Debug, PartialEq, Eq)]
pub enum ReadEvent {
    /// The number of bytes read.
    Bytes(usize),
    /// The number of bytes read that an earlier run counted. They are used only for detection.
    Replayed(usize),
    /// Bytes were lost, so the lines before and after are truncated.
    Gap,
    /// The remaining bytes are device frames and not text.
    FrameStart,
    /// A message for the user.
    Notice(String),
    /// The read timed out.
    Idle,
    /// A followed file has no more bytes until it is polled again.
    Suspended,
    /// The run was cancelled or the file was truncated, possibly in the middle of a line.
    Cancelled,
    /// The end of the input.
    End,
}

/// Self-contained messages, in streams that each have their own layout.
pub trait MessageSource: Send {
    /// Returns the next event, or `None` after `timeout`.
    fn receive_event(&mut self, timeout: Duration) -> Result<Option<MessageEvent<'_>>>;

    /// Stops receiving. Queued messages can still be read.
    fn close(&mut self);
}

/// An event from a [`MessageSource`].
pub enum MessageEvent<'a> {
    Message {
        stream: Cow<'a, str>,
        kind: PayloadKind,
        payload: &'a [u8],
    },
    /// Messages that are counted as skipped. `notice` is shown once.
    Skipped {
        stream: Cow<'a, str>,
        reason: &'static str,
        count: u64,
        notice: Option<&'static str>,
    },
    /// A stream has no further messages.
    StreamEnd { stream: Cow<'a, str> },
    /// A message for the user.
    Notice(String),
}

/// The content of a message.
#[derive(Clone, Copy)]
pub enum PayloadKind {
    /// As its sender delimited it: lines, one JSON value, a status word or frames.
    Message,
    /// Complete lines of a stream.
    Lines,
    /// Complete frames of a stream.
    Frames,
}

/// The flow control of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputKind {
    /// A regular file, with its size in bytes.
    Finite(u64),
    /// Regular files that may grow.
    Followed,
    /// A stream whose writer blocks while it is not read, such as a pipe.
    Backpressured,
    /// A stream without backpressure (serial, MQTT, UDP): data is dropped when the buffer is full.
    Lossy,
}

/// An open input.
pub enum Input {
    Bytes(ByteInput),
    Messages(MessageInput),
    /// Byte streams that are opened while the job runs, by a function that also decodes them.
    Streams(InputKind, Box<ReadStreams>),
}

type ReadStreams = dyn FnOnce(&IngestCoordinator) -> Result<()> + Send;

impl Input {
    pub fn from_streams(
        kind: InputKind,
        read: impl FnOnce(&IngestCoordinator) -> Result<()> + Send + 'static,
    ) -> Self {
        Self::Streams(kind, Box::new(read))
    }

    pub fn get_kind(&self) -> InputKind {
        match self {
            Self::Bytes(input) => input.kind,
            Self::Messages(_) => InputKind::Lossy,
            Self::Streams(kind, _) => *kind,
        }
    }
}

/// A stream of text or frames.
pub struct ByteInput {
    /// The name used in messages.
    pub name: String,
    pub kind: InputKind,
    pub source: Box<dyn ByteSource>,
}

impl ByteInput {
    pub fn new(name: &str, kind: InputKind, source: impl ByteSource + 'static) -> Self {
        let (name, source) = (name.into(), Box::new(FrameDetector::new(source, kind)));
        Self { name, kind, source }
    }
}

/// A source of messages.
pub struct MessageInput {
    /// The value of the `file` label. Without one, that is the stream's name.
    pub name: Option<String>,
    pub source: Box<dyn MessageSource>,
    /// If the streams are topics: whether they share their series.
    pub pools_topics: Option<bool>,
}

/// Signals every source to end after it has returned its buffered data.
#[derive(Clone, Debug, Default)]
pub struct CancellationToken(Arc<AtomicBool>);

impl CancellationToken {
    /// Requests cancellation.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether cancellation was requested.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// What the inputs of one job are opened with.
pub struct OpenContext<'a> {
    pub options: &'a InputOptions,
    /// The offsets that files resume from, if the run is resumable.
    pub saved_offsets: Option<&'a [FileOffset]>,
    pub cancellation: CancellationToken,
    /// The number of bytes read from finite inputs.
    pub bytes_read: Arc<AtomicU64>,
}
