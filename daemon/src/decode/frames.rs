//! Extracts validated frames from a device's byte stream, skipping noise between them.

use std::mem;

use anyhow::{Result, ensure};
use densight_core::wire::{self, Envelope, Kind, Samples, TrackedCumulative};
use memchr::memchr;

use crate::types::{Batch, Frame, InputStats, Message};

/// The skip reason for bytes that fail their checksum.
const CORRUPT_FRAME: &str = "damaged frame";

impl Frame {
    fn new(envelope: Envelope) -> Result<Self, wire::Error> {
        let frame = wire::Frame::try_from(envelope)?;
        Ok(Self {
            device: frame.header.device.into(),
            boot: frame.header.boot,
            sequence: frame.header.sequence,
            channel: frame.header.channel.into(),
            checksum: envelope.checksum,
            topic: None,
            message: match envelope.kind {
                Kind::SAMPLES => Message::Samples(frame.message::<Samples<_>>()?.0),
                Kind::SKETCH => match frame.message() {
                    Ok(TrackedCumulative {
                        cumulative,
                        lineage,
                    }) => Message::Sketch(cumulative, Some(lineage)),
                    Err(_) => Message::Sketch(frame.message()?, None),
                },
                Kind::INTERVAL => Message::Interval(frame.message()?),
                Kind::ROWS => Message::Rows(frame.message()?),
                Kind::PAIR_INTERVAL => Message::PairInterval(frame.message()?),
                Kind::ALERT_STATUS => Message::AlertStatus(frame.message()?),
                Kind::SPLINE => Message::Spline(frame.message()?),
                Kind::PREDICTION => Message::Prediction(frame.message()?),
                Kind::ESTIMATES => Message::Estimates(frame.message()?),
                Kind::ALERT => Message::Alert(frame.message()?),
                _ => Message::Unknown,
            },
        })
    }
}

/// Splits a stream at zero bytes and decodes the segments. It buffers at most one frame.
#[derive(Debug, Default)]
pub struct Deframer {
    segment: Vec<u8>,
    /// Whether the segment began at a zero byte. If not, reading started in the middle of it.
    is_from_start: bool,
}

impl Deframer {
    /// Adds the frames that end in `bytes` to `batch`, and counts the rest. Fails only on a saved state.
    pub fn push_bytes(&mut self, mut bytes: &[u8], batch: &mut Batch) -> Result<()> {
        while let Some(end) = memchr(0, bytes) {
            self.buffer_bytes(&bytes[..end]);
            self.end_segment(batch)?;
            bytes = &bytes[end + 1..];
        }
        self.buffer_bytes(bytes);
        Ok(())
    }

    /// Decodes the buffered bytes as a complete segment, as at the end of a file or a message.
    pub fn end_segment(&mut self, batch: &mut Batch) -> Result<()> {
        let is_from_start = mem::replace(&mut self.is_from_start, true);
        let mut segment = mem::take(&mut self.segment);
        if segment.is_empty() {
            return Ok(());
        }
        let stats = &mut batch.stats;
        let frame = match Envelope::decode_frame(&mut segment) {
            Ok(envelope) => {
                ensure!(
                    envelope.kind != Kind::STATE,
                    "this is a saved state; read it with `densight merge`"
                );
                Frame::new(envelope)
            }
            Err(error) => Err(error),
        };
        match frame {
            Ok(frame) => batch.frames.push(frame),
            Err(wire::Error::UnsupportedVersion(_)) => {
                skip_segment(stats, "frame from a newer densight", "")
            }
            Err(wire::Error::Invalid) => skip_segment(stats, "frame with impossible values", ""),
            Err(wire::Error::MissingMagic) => match as_plain_text(&segment) {
                Some(text) => skip_text(stats, text),
                None if is_from_start => skip_segment(stats, CORRUPT_FRAME, ""),
                None => skip_segment(stats, "bytes before the first whole frame", ""),
            },
            Err(_) => skip_segment(stats, CORRUPT_FRAME, ""),
        }
        Ok(())
    }

    /// Bytes beyond the maximum frame length are dropped, and the checksum then fails.
    fn buffer_bytes(&mut self, bytes: &[u8]) {
        let remaining_capacity = wire::MAX_FRAME_BYTES - self.segment.len();
        self.segment
            .extend_from_slice(&bytes[..bytes.len().min(remaining_capacity)]);
    }
}

fn as_plain_text(bytes: &[u8]) -> Option<&str> {
    let is_plain = |c: char| !c.is_control() || "\t\n\r\x1b".contains(c);
    str::from_utf8(bytes)
        .ok()
        .filter(|text| text.chars().all(is_plain))
}

fn skip_text(stats: &mut InputStats, text: &str) {
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        skip_segment(stats, "text among frames", line);
    }
}

fn skip_segment(stats: &mut InputStats, reason: &'static str, example: &str) {
    stats.lines += 1;
    stats.skip_frame(reason, example);
}
