//! Runs a thread for each live input and one for the finite inputs, and sends their events.

use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};
use std::thread;

use super::InputEvent;
use super::messages::MessageDecoder;
use super::parallel_decode::lock_mutex;
use super::source::{CancellationToken, Input, InputKind};
use super::stream_decoder::StreamDecoder;
use crate::decode::{DecodeOptions, Decoder, DecoderState};
use crate::types::{Batch, FieldRequest, FileOffset, InputStats};

/// The maximum number of inputs that are checked for missing fields. Rotation adds inputs for ever.
const MAX_FINISHED_INPUTS: usize = 1000;

/// The sending end of a job's event queue.
pub struct EventSender {
    pub queue: SyncSender<Vec<InputEvent>>,
    pub cancellation: CancellationToken,
}

impl EventSender {
    /// Sends one event. A failure cancels the other inputs.
    pub fn send_event(&self, event: InputEvent) {
        let is_failure = matches!(event, InputEvent::Failed(_));
        self.send_events(vec![event]);
        if is_failure {
            self.cancellation.cancel();
        }
    }

    pub fn send_notice(&self, notice: String) {
        self.send_event(InputEvent::Notice(notice));
    }

    /// Sends an offset that no rows precede.
    pub fn send_offset(&self, offset: FileOffset) {
        self.send_event(InputEvent::Batch(Batch {
            position: Some(offset),
            ..Batch::default()
        }));
    }

    /// Reports lines that are not read because they have been counted before.
    pub fn send_counted_lines(&self, already_counted: u64) {
        if already_counted > 0 {
            let stats = InputStats {
                already_counted,
                ..InputStats::default()
            };
            self.send_event(InputEvent::Batch(Batch {
                stats,
                ..Batch::default()
            }));
        }
    }

    pub fn send_events(&self, events: Vec<InputEvent>) {
        if !events.is_empty() && self.queue.send(events).is_err() {
            self.cancellation.cancel();
        }
    }
}

/// Reads every input of a job.
pub struct IngestCoordinator {
    pub decoder: Arc<Decoder>,
    pub options: DecodeOptions,
    pub request: FieldRequest,
    pub sender: EventSender,
    /// Whether the offsets of files are saved for a later run.
    pub is_resumable: bool,
    /// The name and final decoder state of each finished text input.
    pub finished_inputs: Mutex<Vec<(String, DecoderState)>>,
}

impl IngestCoordinator {
    /// Reads finite inputs sequentially, and live inputs concurrently, until all have ended.
    pub fn read_inputs(&self, inputs: Vec<Input>) {
        let (finite, live): (Vec<_>, Vec<_>) = (inputs.into_iter())
            .partition(|input| matches!(input.get_kind(), InputKind::Finite(_)));
        thread::scope(|scope| {
            for input in live {
                scope.spawn(|| self.read_input(input));
            }
            finite.into_iter().for_each(|input| self.read_input(input));
        });
        let notices = match (self.decoder).check_missing_fields(&lock_mutex(&self.finished_inputs))
        {
            Ok(notices) => notices,
            Err(error) if self.sender.cancellation.is_cancelled() => vec![format!("{error:#}")],
            Err(error) => return self.sender.send_event(InputEvent::Failed(error)),
        };
        let events = notices.into_iter().map(InputEvent::Notice);
        (self.sender).send_events(events.chain([InputEvent::End]).collect());
    }

    fn read_input(&self, input: Input) {
        let result = match input {
            Input::Bytes(input) => StreamDecoder::new(input, self).decode_available().map(drop),
            Input::Messages(input) => MessageDecoder::new(&self.options, &self.request, &input)
                .and_then(|decoder| decoder.read_messages(input.source, &self.sender)),
            Input::Streams(_, read_streams) => read_streams(self),
        };
        result.unwrap_or_else(|error| self.sender.send_event(InputEvent::Failed(error)));
    }

    /// Keeps the decoder state of a text input that has ended, to check it for missing fields.
    pub fn record_final_state(&self, name: &str, state: DecoderState) {
        let mut finished_inputs = lock_mutex(&self.finished_inputs);
        finished_inputs.retain(|(other_name, _)| other_name != name);
        if finished_inputs.len() < MAX_FINISHED_INPUTS {
            finished_inputs.push((name.to_owned(), state));
        }
    }
}
