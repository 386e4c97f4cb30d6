//! Splits a byte stream into chunks of complete lines.

use std::mem;

use anyhow::Result;
use memchr::{memchr2, memrchr2};

use super::source::{ByteSource, ReadEvent};
use crate::types::{Chunk, LINE_TOO_LONG, MAX_LINE_BYTES};

/// The number of bytes of a dropped line that are kept as an example.
const EXAMPLE_BYTES: usize = 256;

/// The result of one chunk read.
#[derive(Debug)]
pub enum ChunkEvent {
    /// Zero or more lines.
    Lines(Chunk),
    /// A message for the user.
    Notice(String),
    /// The text ends here. Lines that are buffered for layout detection are not decoded.
    FrameStart,
    /// The source has no more bytes until it is polled again.
    Suspended,
}

/// Reads a source in chunks of complete lines.
pub struct ChunkReader {
    pub(super) source: Box<dyn ByteSource>,
    /// Replaces the next event of the source.
    pub(super) injected_event: Option<ReadEvent>,
    /// The bytes of a line whose terminator has not been read.
    partial_line: Vec<u8>,
    /// Whether the current line exceeds [`MAX_LINE_BYTES`] and is being discarded.
    is_discarding: bool,
    /// Whether the last line ended in CR, so that a following LF is part of its terminator.
    is_after_cr: bool,
    is_after_gap: bool,
}

impl ChunkReader {
    /// Starts at the beginning of a line.
    pub fn new(source: Box<dyn ByteSource>) -> Self {
        Self {
            source,
            injected_event: None,
            partial_line: Vec::new(),
            is_discarding: false,
            is_after_cr: false,
            is_after_gap: false,
        }
    }

    pub(super) fn has_partial_line(&self) -> bool {
        !self.partial_line.is_empty()
    }

    /// Reads once, up to `size` bytes, into `buffer`. The buffer grows as needed and can be reused.
    pub fn read_chunk(&mut self, buffer: &mut Vec<u8>, size: usize) -> Result<ChunkEvent> {
        let partial_length = self.partial_line.len();
        let buffer_end = partial_length + size.min(MAX_LINE_BYTES);
        if buffer.len() < buffer_end {
            buffer.resize(buffer_end, 0);
        }
        let event = match self.injected_event.take() {
            Some(event) => event,
            None => self
                .source
                .read_event(&mut buffer[partial_length..buffer_end])?,
        };
        let mut chunk = Chunk {
            is_replayed: matches!(event, ReadEvent::Replayed(_)),
            is_last: matches!(event, ReadEvent::Cancelled | ReadEvent::End),
            ..Chunk::default()
        };
        match event {
            ReadEvent::Notice(notice) => return Ok(ChunkEvent::Notice(notice)),
            ReadEvent::FrameStart => return Ok(ChunkEvent::FrameStart),
            ReadEvent::Suspended => return Ok(ChunkEvent::Suspended),
            ReadEvent::Idle => return Ok(ChunkEvent::Lines(chunk)),
            ReadEvent::Bytes(length) | ReadEvent::Replayed(length) => {
                self.split_lines(&mut buffer[..partial_length + length], &mut chunk);
            }
            ReadEvent::End => {
                if partial_length > 0 {
                    buffer[partial_length] = b'\n';
                    self.split_lines(&mut buffer[..=partial_length], &mut chunk);
                }
                self.is_discarding = false;
            }
            ReadEvent::Gap | ReadEvent::Cancelled => {
                // The next run reads a file's partial line again.
                if partial_length > 0 && self.source.get_offset(partial_length).is_none() {
                    chunk.dropped = Some(("torn line", mem::take(&mut self.partial_line)));
                }
                (self.is_discarding, self.is_after_gap) = (false, true);
            }
        }
        if !chunk.is_replayed && !self.is_discarding {
            chunk.position = self.source.get_offset(self.partial_line.len());
        }
        Ok(ChunkEvent::Lines(chunk))
    }

    /// Finds the complete lines in `bytes`, whose start is reserved for the partial line.
    fn split_lines(&mut self, bytes: &mut [u8], chunk: &mut Chunk) {
        let partial_length = self.partial_line.len();
        let first_end =
            memchr2(b'\n', b'\r', &bytes[partial_length..]).map(|index| partial_length + index);
        if !self.is_discarding && first_end.unwrap_or(bytes.len()) > MAX_LINE_BYTES {
            let example = self.partial_line[..partial_length.min(EXAMPLE_BYTES)].to_vec();
            chunk.dropped = Some((LINE_TOO_LONG, example));
            self.partial_line.clear();
            (self.is_discarding, self.is_after_gap) = (true, false);
        }
        let Some(first_end) = first_end else {
            if !self.is_discarding {
                self.partial_line
                    .extend_from_slice(&bytes[partial_length..]);
            }
            self.is_after_cr &= bytes.len() == partial_length;
            return;
        };
        let end = memrchr2(b'\n', b'\r', &bytes[partial_length..])
            .map_or(first_end, |index| partial_length + index)
            + 1;
        let start = if mem::take(&mut self.is_discarding) {
            first_end + 1 + usize::from(bytes[first_end..].starts_with(b"\r\n"))
        } else {
            bytes[..partial_length].copy_from_slice(&self.partial_line);
            usize::from(self.is_after_cr && bytes[0] == b'\n')
        };
        self.is_after_cr = bytes.ends_with(b"\r");
        self.partial_line.clear();
        self.partial_line.extend_from_slice(&bytes[end..]);
        chunk.range = start..end;
        chunk.starts_truncated = start < end && mem::take(&mut self.is_after_gap);
    }
}
