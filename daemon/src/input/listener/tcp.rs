//! Accepts connections, and splits each into lines, syslog messages or frames.

use std::sync::Arc;
use std::time::Duration;

use densight_core::wire;
use memchr::{memchr_iter, memchr2, memrchr, memrchr2};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::{QueueWriter, Received};
use crate::input::source::{PayloadKind, READ_TIMEOUT};

const MAX_CONNECTIONS: usize = 256;
/// The maximum length of a line, syslog message or frame, which bounds a connection's buffer.
const MAX_RECORD_BYTES: usize = 64 << 10;
const RECORD_TOO_LONG: &str = "line longer than 64 KiB";
/// While the listener is full, a connection that is idle for this long is closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn accept_connections(listener: TcpListener, writer: QueueWriter) {
    let free_slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let Ok((stream, address)) = listener.accept().await else {
            // The process has no free descriptors, or the client has already left.
            sleep(READ_TIMEOUT).await;
            continue;
        };
        let name = address.to_string().into();
        match free_slots.clone().try_acquire_owned() {
            Ok(slot) => drop(tokio::spawn(read_connection(
                stream,
                name,
                writer.clone(),
                slot,
            ))),
            Err(_) => {
                writer
                    .send_item(&name, Received::Skipped("connection past the limit of 256"))
                    .await
            }
        }
        // Lets connections that have closed release their slots.
        tokio::task::yield_now().await;
    }
}

async fn read_connection(
    mut stream: TcpStream,
    name: Arc<str>,
    writer: QueueWriter,
    slot: OwnedSemaphorePermit,
) {
    let (mut splitter, mut buffer) = (RecordSplitter::default(), vec![0; MAX_RECORD_BYTES]);
    let is_complete = loop {
        match timeout(IDLE_TIMEOUT, stream.read(&mut buffer)).await {
            Ok(Ok(0)) => break true,
            Ok(Ok(length)) => {
                for received in splitter.split_records(&buffer[..length]) {
                    writer.send_item(&name, received).await;
                }
            }
            Err(_elapsed) if slot.semaphore().available_permits() > 0 => {}
            Ok(Err(_)) | Err(_) => break false,
        }
    };
    for received in splitter
        .finish_stream(is_complete)
        .into_iter()
        .chain([Received::End])
    {
        writer.send_item(&name, received).await;
    }
}

#[derive(Default)]
struct RecordSplitter {
    /// The bytes of an incomplete record.
    pending: Vec<u8>,
    has_frames: bool,
    /// Whether the rest of an overlong line or frame is being discarded.
    is_discarding: bool,
    /// The number of bytes of an overlong syslog message that remain to be discarded.
    remaining_discard_count: usize,
}

impl RecordSplitter {
    fn split_records(&mut self, bytes: &[u8]) -> Vec<Received> {
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend_from_slice(bytes);
        let (mut records, mut start) = (Vec::new(), 0);
        while let Some((length, record)) = self.parse_record(&pending[start..]) {
            records.extend(record);
            start += length;
        }
        pending.drain(..start);
        self.pending = pending;
        records
    }

    /// Returns the number of bytes consumed from the start of `bytes`, and their content.
    fn parse_record(&mut self, bytes: &[u8]) -> Option<(usize, Option<Received>)> {
        if bytes.is_empty() {
            return None;
        } else if self.remaining_discard_count > 0 {
            let length = self.remaining_discard_count.min(bytes.len());
            self.remaining_discard_count -= length;
            return Some((length, None));
        } else if let Some((start, length)) = self.parse_octet_count(bytes) {
            if length > MAX_RECORD_BYTES {
                self.remaining_discard_count = length;
                return Some((start, Some(Received::Skipped(RECORD_TOO_LONG))));
            }
            let line = [bytes.get(start..start + length)?.trim_ascii_end(), b"\n"].concat();
            return Some((
                start + length,
                Some(Received::Payload(PayloadKind::Lines, line)),
            ));
        }
        self.has_frames |= wire::has_frame_prefix(bytes);
        let (kind, first_end, last_end) = if self.has_frames {
            (
                PayloadKind::Frames,
                memchr::memchr(0, bytes),
                memrchr(0, bytes),
            )
        } else {
            let frame_start = memchr_iter(0, bytes)
                .find(|&start| wire::has_partial_frame_prefix(&bytes[start..]));
            let text = &bytes[..frame_start.unwrap_or(bytes.len())];
            // A frame also ends the text before it.
            let text_end = text
                .len()
                .checked_sub(1)
                .filter(|_| wire::has_frame_prefix(&bytes[text.len()..]));
            (
                PayloadKind::Lines,
                memchr2(b'\n', b'\r', text).or(text_end),
                text_end.or(memrchr2(b'\n', b'\r', text)),
            )
        };
        if self.is_discarding || first_end.unwrap_or(bytes.len()) > MAX_RECORD_BYTES {
            let was_discarding = std::mem::replace(&mut self.is_discarding, first_end.is_none());
            let skipped = (!was_discarding).then_some(Received::Skipped(RECORD_TOO_LONG));
            return Some((first_end.map_or(bytes.len(), |end| end + 1), skipped));
        }
        let length = last_end? + 1;
        Some((
            length,
            Some(Received::Payload(kind, bytes[..length].to_vec())),
        ))
    }

    /// Parses RFC 6587's octet counting, as in `57 <34>...`, to the message's start and length.
    fn parse_octet_count(&self, bytes: &[u8]) -> Option<(usize, usize)> {
        let digit_count = bytes
            .iter()
            .take(9)
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        let priority = bytes[digit_count..].strip_prefix(b" <")?;
        let priority_end = priority
            .iter()
            .take(4)
            .position(|byte| !byte.is_ascii_digit())?;
        let is_syslog = priority_end > 0
            && priority[priority_end] == b'>'
            && !self.has_frames
            && !self.is_discarding;
        let length = str::from_utf8(&bytes[..digit_count]).ok()?.parse().ok()?;
        is_syslog.then_some((digit_count + 1, length))
    }

    /// Returns the last record, which needs no terminator if the sender closed the connection.
    fn finish_stream(self, is_complete: bool) -> Option<Received> {
        let kind = if self.has_frames {
            PayloadKind::Frames
        } else {
            PayloadKind::Lines
        };
        if self.pending.is_empty() {
            None
        } else if is_complete && self.parse_octet_count(&self.pending).is_none() {
            Some(Received::Payload(kind, self.pending))
        } else {
            Some(Received::Skipped("torn line"))
        }
    }
}
