//! Reads a regular file from the end of its counted prefix.

use std::io::{Cursor, Read};
use std::time::SystemTime;

use anyhow::Result;
use memchr::{memchr2, memrchr2};

use super::catalog::FileCatalog;
use super::content::{FileContent, HEAD_BYTES};
use super::fingerprint::OffsetTracker;
use crate::input::source::{ByteSource, CancellationToken, ReadEvent};
use crate::types::FileOffset;

/// The head of a counted prefix and this much of its end are decoded again, to restore the layout.
const REPLAY_BYTES: u64 = 4 << 20;

pub struct FileSource {
    content: FileContent,
    tracker: OffsetTracker,
    catalog: FileCatalog,
    cancellation: CancellationToken,
    /// `None` until the file has new bytes.
    replay: Option<Cursor<Vec<u8>>>,
    is_followed: bool,
    /// When followed: the size at the start of this poll. Stopping there lets other files be read.
    poll_end: Option<u64>,
    has_failed: bool,
}

impl FileSource {
    /// A followed file is suspended at its end, and is cancelled when truncated or unreadable.
    pub fn new(
        content: FileContent,
        tracker: OffsetTracker,
        catalog: &FileCatalog,
        cancellation: &CancellationToken,
        is_followed: bool,
    ) -> Self {
        Self {
            replay: (tracker.position == 0).then(Cursor::default),
            content,
            tracker,
            catalog: catalog.clone(),
            cancellation: cancellation.clone(),
            is_followed,
            poll_end: None,
            has_failed: false,
        }
    }

    fn read_file(&mut self, buffer: &mut [u8]) -> Result<ReadEvent> {
        if let Some(replay) = &mut self.replay {
            match replay.read(buffer)? {
                0 => *replay = Cursor::default(),
                length => return Ok(ReadEvent::Replayed(length)),
            }
        }
        let (position, can_grow) = (
            self.tracker.position,
            self.is_followed && self.content.is_seekable,
        );
        let mut length = buffer.len();
        if can_grow {
            let poll_end = self.poll_end.map_or_else(
                || self.content.file.metadata().map(|metadata| metadata.len()),
                Ok,
            )?;
            self.poll_end = Some(poll_end);
            length = poll_end.saturating_sub(position).min(length as u64) as usize;
        }
        length = self.content.read_at(position, &mut buffer[..length])?;
        // Checked after the read, so that bytes written after a truncation are never accepted.
        if can_grow && !self.tracker.is_unchanged(&mut self.content)? {
            return Ok(ReadEvent::Cancelled);
        } else if length == 0 && can_grow {
            self.poll_end = None;
            return Ok(ReadEvent::Suspended);
        } else if length == 0 {
            if !self.content.is_seekable {
                self.tracker.offset.compressed_size = self.content.version.size;
            }
            return Ok(ReadEvent::End);
        } else if self.replay.is_none() {
            self.replay = Some(Cursor::new(self.read_replayed_lines()?));
            return Ok(ReadEvent::Idle);
        }
        let start = if self.tracker.is_within_line {
            find_line_start(&buffer[..length])
        } else {
            0
        };
        self.tracker.append_bytes(&buffer[..length]);
        if start > 0 {
            buffer.copy_within(start..length, 0);
        }
        Ok(ReadEvent::Bytes(length - start))
    }

    fn read_replayed_lines(&mut self) -> Result<Vec<u8>> {
        let truncate_to_lines = |bytes: &mut Vec<u8>| {
            bytes.truncate(memrchr2(b'\n', b'\r', bytes).map_or(0, |index| index + 1))
        };
        let end = self.tracker.position;
        let is_whole = end <= HEAD_BYTES + REPLAY_BYTES;
        let mut lines = self
            .content
            .read_range(0, if is_whole { end } else { HEAD_BYTES })?;
        if !is_whole {
            truncate_to_lines(&mut lines);
            let tail = self.content.read_range(end - REPLAY_BYTES, end)?;
            lines.extend_from_slice(&tail[find_line_start(&tail)..]);
        }
        truncate_to_lines(&mut lines);
        Ok(lines)
    }
}

impl ByteSource for FileSource {
    fn read_event(&mut self, buffer: &mut [u8]) -> Result<ReadEvent> {
        if self.has_failed || self.cancellation.is_cancelled() {
            return Ok(ReadEvent::Cancelled);
        }
        match self.read_file(buffer) {
            // A rotated file may be incomplete or corrupt, which must not end a live run.
            Err(error) if self.is_followed => {
                self.has_failed = true;
                let path = self.tracker.offset.path.display();
                Ok(ReadEvent::Notice(format!(
                    "cannot read {path} or a rotated file of it: {error:#}"
                )))
            }
            result => result,
        }
    }

    fn get_offset(&mut self, unconsumed_bytes: usize) -> Option<FileOffset> {
        if unconsumed_bytes == 0 {
            self.tracker.commit_partial_line();
        }
        let offset = &mut self.tracker.offset;
        offset.read_time = get_unix_seconds();
        (offset.end.offset > 0).then(|| {
            self.catalog.record_offset(offset);
            offset.clone()
        })
    }
}

pub fn get_unix_seconds() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}

/// The index after the first line terminator, or the length if there is none.
fn find_line_start(bytes: &[u8]) -> usize {
    memchr2(b'\n', b'\r', bytes).map_or(bytes.len(), |index| {
        index + 1 + usize::from(bytes[index..].starts_with(b"\r\n"))
    })
}
