//! Decodes messages. Each stream of messages, such as a topic, has its own layout.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use densight_core::wire;
use foldhash::HashMap;
use serde::de::IgnoredAny;

use super::InputEvent;
use super::coordinator::EventSender;
use super::source::{MessageEvent, MessageInput, MessageSource, PayloadKind, READ_TIMEOUT};
use crate::decode::frames::Deframer;
use crate::decode::{DecodeOptions, Decoder, DecoderState};
use crate::types::{Batch, Chunk, FieldRequest, MAX_LINE_BYTES, Topic};

/// How long messages may yield no rows before a warning is shown.
const WARNING_DELAY: Duration = Duration::from_secs(1);
/// The number of cached decoder states. Messages on further streams are detected from scratch.
const MAX_STREAMS: usize = 10_000;
/// The maximum payload bytes per group of events.
const MAX_GROUP_BYTES: usize = 128 << 10;
/// The size that a message adds to a group besides its payload.
const MESSAGE_OVERHEAD_BYTES: usize = 128;
/// The maximum number of notices. A broker may have any number of irrelevant topics.
const MAX_NOTICES: usize = 8;

/// The state of the warning about messages without usable lines.
enum WarningState {
    NoMessages,
    /// The arrival time and stream of the first message.
    Pending(Instant, Arc<str>),
    Finished,
}

pub struct MessageDecoder {
    decoder: Decoder,
    request: FieldRequest,
    input_name: Option<String>,
    pools_topics: Option<bool>,
    decoder_states: HashMap<Arc<str>, DecoderState>,
    /// Frames, and the statistics of skipped messages.
    pending: Batch,
    text: Vec<u8>,
    warning_state: WarningState,
    emitted_notices: Vec<String>,
    /// Events that are ready to be sent.
    events: Vec<InputEvent>,
}

impl MessageDecoder {
    pub fn new(
        options: &DecodeOptions,
        request: &FieldRequest,
        input: &MessageInput,
    ) -> Result<Self> {
        let pools_topics = input.pools_topics;
        let mut payload_request = request.clone();
        (payload_request.labels)
            .retain(|name| pools_topics.is_none() || !Topic::matches_field_name(name));
        Ok(Self {
            decoder: Decoder::new(options, &payload_request)?,
            request: request.clone(),
            input_name: input.name.clone(),
            pools_topics,
            decoder_states: HashMap::default(),
            pending: Batch::default(),
            text: Vec::new(),
            warning_state: WarningState::NoMessages,
            emitted_notices: Vec::new(),
            events: Vec::new(),
        })
    }

    /// Sends the events of every message until cancelled. Queued messages are grouped, since waking
    /// the model thread costs more than decoding a message.
    pub fn read_messages(
        mut self,
        mut source: Box<dyn MessageSource>,
        sender: &EventSender,
    ) -> Result<()> {
        let mut grouped_bytes = 0;
        loop {
            let is_cancelled = sender.cancellation.is_cancelled();
            if is_cancelled {
                source.close();
            }
            let timeout = if grouped_bytes > 0 || is_cancelled {
                Duration::ZERO
            } else {
                READ_TIMEOUT
            };
            let event = source.receive_event(timeout)?;
            let is_idle = event.is_none();
            grouped_bytes += MESSAGE_OVERHEAD_BYTES;
            match event {
                Some(MessageEvent::Message {
                    stream,
                    kind,
                    payload,
                }) => {
                    grouped_bytes += payload.len();
                    self.decode_message(kind, payload, &stream.into());
                }
                Some(MessageEvent::Skipped {
                    stream,
                    reason,
                    count,
                    notice,
                }) => {
                    notice
                        .into_iter()
                        .for_each(|notice| self.emit_notice(notice.into()));
                    self.skip_message(reason, &stream);
                    self.pending.stats.lines += count - 1;
                    self.pending.stats.skipped.entry(reason).or_default().count += count - 1;
                }
                Some(MessageEvent::StreamEnd { stream }) => self.end_stream(&stream.into()),
                Some(MessageEvent::Notice(notice)) => self.events.push(InputEvent::Notice(notice)),
                None if is_cancelled => self.flush_decoders(),
                None => {}
            }
            if is_idle || grouped_bytes >= MAX_GROUP_BYTES {
                self.warn_if_no_rows();
                self.flush_pending_batch();
                sender.send_events(mem::take(&mut self.events));
                grouped_bytes = 0;
            }
            if is_idle && is_cancelled {
                return Ok(());
            }
        }
    }

    fn get_topic(&self, stream: &Arc<str>) -> Option<Topic> {
        let (name, is_pooled) = (stream.clone(), self.pools_topics?);
        Some(Topic { name, is_pooled })
    }

    fn decode_message(&mut self, kind: PayloadKind, payload: &[u8], stream: &Arc<str>) {
        match kind {
            PayloadKind::Frames => return self.decode_frames(payload, stream),
            PayloadKind::Lines => {
                self.text.clear();
                self.text.extend_from_slice(payload);
                self.text
                    .extend((!matches!(payload.last(), Some(b'\n' | b'\r'))).then_some(b'\n'));
            }
            _ if wire::has_frame_prefix(payload) => return self.decode_frames(payload, stream),
            _ if payload.len() > MAX_LINE_BYTES => {
                return self.skip_message("message longer than 1 MiB", stream);
            }
            _ if self.is_status(payload) => {
                return self.skip_message("a word in place of a reading", stream);
            }
            PayloadKind::Message => {
                convert_to_lines(payload, &mut self.text);
                self.name_bare_value(stream);
            }
        }
        self.flush_pending_batch();
        self.decode_lines(stream, false);
    }

    /// Makes a bare number a value of the requested field that its topic or last topic level names.
    fn name_bare_value(&mut self, topic: &str) {
        let last_level = topic.rsplit('/').next().unwrap_or(topic);
        let is_named = |name: &&String| {
            name.parse::<usize>().is_err()
                && [topic, last_level]
                    .iter()
                    .any(|part| name.trim().eq_ignore_ascii_case(part))
        };
        if self.pools_topics.is_some()
            && let Some(name) = self.request.values.iter().find(is_named)
            && let Ok(value) = str::from_utf8(self.text.trim_ascii())
            && value.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
            && value
                .chars()
                .all(|c| c.is_alphanumeric() || "+-.%° ".contains(c))
        {
            self.text = format!("{}\n", serde_json::json!({ name.trim(): value })).into_bytes();
        }
    }

    /// Whether a payload is a status word such as `offline`, which would be detected as a header.
    fn is_status(&self, payload: &[u8]) -> bool {
        let word = payload.trim_ascii();
        let is_field =
            |field_name: &String| field_name.trim().as_bytes().eq_ignore_ascii_case(word);
        word.iter()
            .all(|&byte| byte.is_ascii_alphabetic() || byte == b'_')
            && !word.is_empty()
            && !self.request.values.iter().any(is_field)
    }

    fn decode_frames(&mut self, payload: &[u8], stream: &Arc<str>) {
        let (mut deframer, first_index) = (Deframer::default(), self.pending.frames.len());
        let pushed = deframer.push_bytes(payload, &mut self.pending);
        if (pushed.and_then(|()| deframer.end_segment(&mut self.pending))).is_err() {
            self.skip_message("a state, which is for `densight merge`", stream);
        }
        let topic = self.get_topic(stream);
        for frame in &mut self.pending.frames[first_index..] {
            frame.topic.clone_from(&topic);
        }
    }

    /// Decodes the lines that are buffered for layout detection.
    fn flush_decoders(&mut self) {
        let mut names: Vec<_> = self.decoder_states.keys().cloned().collect();
        names.sort();
        names.iter().for_each(|name| self.end_stream(name));
    }

    fn end_stream(&mut self, stream: &Arc<str>) {
        if self.decoder_states.contains_key(stream) {
            self.text.clear();
            self.decode_lines(stream, true);
        }
    }

    fn decode_lines(&mut self, stream: &Arc<str>, is_last: bool) {
        let state = self.decoder_states.remove(stream);
        // A state that cannot be cached must not keep lines buffered.
        let is_last = is_last || self.decoder_states.len() >= MAX_STREAMS;
        let chunk = Chunk {
            range: 0..self.text.len(),
            is_last,
            ..Chunk::default()
        };
        let state = state.unwrap_or_else(|| self.decoder.create_state(false));
        let mut decoded = self.decoder.decode_chunk(state, &chunk, &mut self.text);
        // An error that is fatal for a file must not affect other streams or later messages.
        match decoded.error {
            Some(error) => {
                decoded.notices.push(format!("{error:#}"));
                if decoded.batch.stats.skipped.is_empty() {
                    decoded.batch.stats.skip_frame("unreadable message", stream);
                }
            }
            None if !is_last => {
                self.decoder_states.insert(stream.clone(), decoded.state);
            }
            None => {}
        }
        for notice in decoded.notices {
            self.emit_notice(format!("{stream}: {notice}"));
        }
        if decoded.batch.stats.used > 0 {
            self.warning_state = WarningState::Finished;
        } else if matches!(self.warning_state, WarningState::NoMessages) {
            self.warning_state = WarningState::Pending(Instant::now(), stream.clone());
        }
        if let Some(topic) = self
            .get_topic(stream)
            .filter(|_| decoded.batch.row_count > 0)
        {
            topic.add_label(&mut decoded.batch, &self.request);
        }
        decoded
            .batch
            .set_file_label(&self.request, self.input_name.as_deref().unwrap_or(stream));
        self.events.push(InputEvent::Batch(decoded.batch));
    }

    /// Lists the available fields once, if no message has had the requested fields.
    fn warn_if_no_rows(&mut self) {
        if let WarningState::Pending(start_time, stream) = &self.warning_state
            && start_time.elapsed() > WARNING_DELAY
        {
            let cause = self.decoder_states.get(stream).and_then(|state| {
                (self.decoder.check_pending_fields(state))
                    .unwrap_or_else(|error| Some(error.to_string()))
            });
            if let Some(cause) = cause {
                self.emit_notice(format!("{stream}: {cause}"));
            }
            self.warning_state = WarningState::Finished;
        }
    }

    fn skip_message(&mut self, reason: &'static str, stream: &str) {
        self.pending.stats.lines += 1;
        self.pending.stats.skip_frame(reason, stream);
    }

    fn emit_notice(&mut self, notice: String) {
        if self.emitted_notices.len() < MAX_NOTICES && !self.emitted_notices.contains(&notice) {
            self.emitted_notices.push(notice.clone());
            self.events.push(InputEvent::Notice(notice));
        }
    }

    fn flush_pending_batch(&mut self) {
        if !self.pending.is_empty() {
            self.events
                .push(InputEvent::Batch(mem::take(&mut self.pending)));
        }
    }
}

/// Converts a payload to lines. Multi-line JSON becomes one line, and a numeric array one row.
fn convert_to_lines(payload: &[u8], lines: &mut Vec<u8>) {
    // C programs often send a string's terminator.
    let text = payload
        .strip_suffix(&[0])
        .unwrap_or(payload)
        .trim_ascii_end();
    let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
    lines.clear();
    lines.extend_from_slice(text);
    if text.starts_with(b"[") && serde_json::from_slice::<Vec<f64>>(text).is_ok() {
        lines.retain(|byte| !b"[]".contains(byte) && !byte.is_ascii_whitespace());
    } else if text.iter().any(is_line_end)
        && text.trim_ascii_start().starts_with(b"{")
        && serde_json::from_slice::<IgnoredAny>(text).is_ok()
    {
        lines.retain(|byte| !is_line_end(byte));
    }
    lines.push(b'\n');
}
