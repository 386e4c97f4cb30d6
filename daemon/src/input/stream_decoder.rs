//! Decodes one byte stream: as text, and from its first frame on as frames.

use anyhow::{Context, Result};

use super::InputEvent;
use super::coordinator::IngestCoordinator;
use super::parallel_decode::{ParallelDecoder, StopReason};
use super::source::{ByteInput, ReadEvent};
use crate::decode::DecoderState;
use crate::decode::frames::Deframer;
use crate::types::{Batch, Chunk};

/// The read size, which bounds the memory of a batch of frames.
const FRAME_READ_BYTES: usize = 64 << 10;

pub struct StreamDecoder<'a> {
    text: ParallelDecoder<'a>,
    /// Present after the first frame.
    deframer: Option<Deframer>,
    coordinator: &'a IngestCoordinator,
}

impl<'a> StreamDecoder<'a> {
    pub fn new(input: ByteInput, coordinator: &'a IngestCoordinator) -> Self {
        Self {
            text: ParallelDecoder::new(input, coordinator),
            deframer: None,
            coordinator,
        }
    }

    /// Sends batches until the source is suspended or ends. Returns whether it is still open.
    pub fn decode_available(&mut self) -> Result<bool> {
        if self.deframer.is_none() {
            match self.text.decode_until_stop() {
                StopReason::Suspended => return Ok(true),
                StopReason::Ended => {
                    self.record_final_state();
                    return Ok(false);
                }
                StopReason::FrameStart => {}
            }
        }
        self.decode_frames().with_context(|| self.text.name.clone())
    }

    fn decode_frames(&mut self) -> Result<bool> {
        let (deframer, sender) = (
            self.deframer.get_or_insert_default(),
            &self.coordinator.sender,
        );
        let mut buffer = vec![0; FRAME_READ_BYTES];
        loop {
            let mut batch = Batch {
                is_recorded: self.text.is_recorded,
                ..Batch::default()
            };
            let event = self.text.get_reader().source.read_event(&mut buffer)?;
            match &event {
                // Frames that an earlier run counted are deduplicated by sequence number.
                ReadEvent::Bytes(length) | ReadEvent::Replayed(length) => {
                    deframer.push_bytes(&buffer[..*length], &mut batch)?
                }
                ReadEvent::End => deframer.end_segment(&mut batch)?,
                ReadEvent::Gap => *deframer = Deframer::default(),
                ReadEvent::Notice(notice) => sender.send_notice(notice.clone()),
                ReadEvent::Idle | ReadEvent::FrameStart => {}
                ReadEvent::Suspended => return Ok(true),
                ReadEvent::Cancelled => return Ok(false),
            }
            if !batch.is_empty() {
                sender.send_event(InputEvent::Batch(batch));
            }
            if event == ReadEvent::End {
                return Ok(false);
            }
        }
    }

    /// Ends a suspended stream as if its source had returned `event`.
    pub fn end_stream(&mut self, event: ReadEvent) {
        if self.deframer.is_none() {
            self.text.get_reader().injected_event = Some(event);
            self.text.decode_until_stop();
            self.record_final_state();
        }
    }

    fn record_final_state(&mut self) {
        let state = self.text.get_state_mut().clone();
        self.coordinator.record_final_state(&self.text.name, state);
    }

    /// Whether the last bytes read have no line terminator.
    pub fn has_partial_line(&mut self) -> bool {
        self.deframer.is_none() && self.text.get_reader().has_partial_line()
    }

    /// Sets [`Batch::is_recorded`] for the batches that follow.
    pub fn set_recorded(&mut self, is_recorded: bool) {
        self.text.is_recorded = is_recorded;
    }

    /// The layout detected so far, without any buffered lines.
    pub fn clone_state(&mut self) -> DecoderState {
        let chunk = Chunk {
            is_replayed: true,
            ..Chunk::default()
        };
        self.coordinator
            .decoder
            .decode_chunk(self.text.get_state_mut().clone(), &chunk, &mut [])
            .state
    }

    /// Continues with the layout of another stream.
    pub fn set_state(&mut self, state: DecoderState) {
        *self.text.get_state_mut() = state;
    }
}
