//! Detects device frames in a byte stream.

use std::collections::VecDeque;
use std::io::Read;
use std::mem;

use anyhow::Result;
use densight_core::wire;
use memchr::memchr_iter;

use super::source::{ByteSource, InputKind, ReadEvent};
use crate::types::FileOffset;

/// Text that is longer than any frame is not searched further, except on a serial port.
const MAX_SEARCH_BYTES: u64 = 2 * wire::MAX_FRAME_BYTES as u64;

/// Wraps a source, and emits [`ReadEvent::FrameStart`] before the read that has the first frame.
pub struct FrameDetector<S> {
    source: S,
    /// The last bytes, if they may be the start of a frame prefix.
    partial_prefix: Vec<u8>,
    remaining_search_bytes: u64,
    /// The event that followed `partial_prefix`, which therefore was text.
    pending_event: Option<ReadEvent>,
    /// The bytes of the read that has the first frame.
    pending_bytes: VecDeque<u8>,
}

impl<S> FrameDetector<S> {
    pub fn new(source: S, kind: InputKind) -> Self {
        Self {
            source,
            partial_prefix: Vec::new(),
            remaining_search_bytes: match kind {
                InputKind::Lossy => u64::MAX,
                _ => MAX_SEARCH_BYTES,
            },
            pending_event: None,
            pending_bytes: VecDeque::new(),
        }
    }
}

impl<S: ByteSource> ByteSource for FrameDetector<S> {
    fn read_event(&mut self, buffer: &mut [u8]) -> Result<ReadEvent> {
        if let Some(event) = self.pending_event.take() {
            return Ok(event);
        } else if !self.pending_bytes.is_empty() {
            return Ok(ReadEvent::Bytes(self.pending_bytes.read(buffer)?));
        }
        let prefix_length = self.partial_prefix.len();
        buffer[..prefix_length].copy_from_slice(&self.partial_prefix);
        let (length, create_event): (_, fn(_) -> _) =
            match self.source.read_event(&mut buffer[prefix_length..])? {
                ReadEvent::Bytes(length) => (prefix_length + length, ReadEvent::Bytes),
                ReadEvent::Replayed(length) => (prefix_length + length, ReadEvent::Replayed),
                event @ (ReadEvent::Idle | ReadEvent::Suspended | ReadEvent::Notice(_)) => {
                    return Ok(event);
                }
                event if prefix_length == 0 => return Ok(event),
                event => {
                    self.pending_event = Some(event);
                    return Ok(ReadEvent::Bytes(mem::take(&mut self.partial_prefix).len()));
                }
            };
        let bytes = &buffer[..length];
        self.partial_prefix.clear();
        if self.remaining_search_bytes == 0 {
            return Ok(create_event(length));
        }
        self.remaining_search_bytes = self.remaining_search_bytes.saturating_sub(length as u64);
        match memchr_iter(0, bytes).find(|&start| wire::has_partial_frame_prefix(&bytes[start..])) {
            None => Ok(create_event(length)),
            Some(start) if wire::has_frame_prefix(&bytes[start..]) => {
                self.pending_bytes.extend(bytes);
                self.remaining_search_bytes = 0;
                Ok(ReadEvent::FrameStart)
            }
            Some(start) => {
                self.partial_prefix = bytes[start..].to_vec();
                Ok(create_event(start))
            }
        }
    }

    fn get_offset(&mut self, unconsumed_bytes: usize) -> Option<FileOffset> {
        self.source
            .get_offset(unconsumed_bytes + self.partial_prefix.len())
    }
}
