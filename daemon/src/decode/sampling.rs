//! The `Sampling` phase and redetection: buffers lines until a layout is detected or they are skipped.
//!
//! Decisions depend only on the lines, never on their arrival times. A file's layout is detected
//! from its first 100 lines. A live input is decoded as soon as a candidate is confident, usually at
//! its first row, and consecutive mismatching lines can still trigger redetection.

use anyhow::anyhow;

use super::decoding::{ChunkDecoder, is_ignorable};
use super::detect::{self, LayoutCandidate, MIN_SUPPORTING_LINES};
use super::format::{Delimiter, Layout, Table};
use super::scan::Line;
use super::value::number::CellKind;
use super::value::reason;
use super::{DecoderState, Phase};

/// Number of used lines after which a layout is confirmed.
pub const LAYOUT_CONFIRMATION_LINES: usize = 4;
/// Number of consecutive mismatching lines that trigger redetection of a confirmed layout.
const REDETECTION_LINES: usize = 16;
const MAX_BUFFERED_LINES: usize = 100;
const MAX_BUFFERED_BYTES: usize = 256 << 10;
/// Maximum per-line detection attempts. Afterwards, a line must pass a cheap pre-check.
const MAX_DETECTION_ATTEMPTS: usize = 200;

/// The number of per-line attempts that detection on a full buffer counts as.
const FULL_BUFFER_ATTEMPT_COST: usize = 10;

/// A buffered line and its skip reason if no layout matches it.
pub type BufferedLine = (Vec<u8>, &'static str);

/// The event that triggers layout detection.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DetectionTrigger {
    Line,
    BufferFull,
    EndOfInput,
}

impl ChunkDecoder<'_> {
    /// Whether mismatching lines are buffered for redetection.
    pub fn may_change_layout(&self) -> bool {
        let options = &self.decoder.options;
        let is_forced = options.pattern.is_some()
            || options
                .format
                .is_some_and(|format| detect::resolve_format(format).is_ok());
        let DecoderState { phase, fields, .. } = &self.state;
        // Replayed lines were part of the sample that selected this layout.
        let replaying = self.replay_depth > 0;
        let is_confirmed = match fields.has_named_value() {
            true => replaying || phase.is_confirmed(),
            false => replaying && phase.count_used_lines() == 0,
        };
        !is_forced && !is_confirmed && !self.rows.context.is_inference_pass && self.replay_depth < 2
    }

    /// Whether `1,2` follows a live input's single number so soon that the number may have been a
    /// title or a truncated line.
    pub fn may_be_two_columns(&self, table: &Table, line: &[u8]) -> bool {
        let DecoderState {
            is_finite,
            phase,
            fields,
            ..
        } = &self.state;
        let is_detected = table.delimiter == Delimiter::None
            && table.names.is_empty()
            && self.decoder.options.format.is_none();
        let has_commas = fields
            .all
            .iter()
            .any(|field| field.number_format.plain_mark == Some(b','));
        is_detected
            && !is_finite
            && (1..LAYOUT_CONFIRMATION_LINES).contains(&phase.count_used_lines())
            && self.replay_depth == 0
            && !has_commas
            && line.contains(&b',')
            && !line.starts_with(b"\"")
    }

    /// Buffers `line`, and runs layout detection if it is due.
    #[inline(never)]
    pub fn buffer_line(&mut self, line: &[u8], skip_reason: &'static str) {
        if self.rows.error.is_some() {
            return;
        }
        let state = &mut self.state;
        state.buffered_lines.push((line.to_vec(), skip_reason));
        let bytes: usize = state
            .buffered_lines
            .iter()
            .map(|(line, _)| line.len())
            .sum();
        let count = state.buffered_lines.len();
        if count >= MAX_BUFFERED_LINES
            || (bytes >= MAX_BUFFERED_BYTES && count > MIN_SUPPORTING_LINES)
        {
            return match self.may_detect_layout() {
                true => self.run_detection(DetectionTrigger::BufferFull),
                false => self.skip_buffered_lines(2),
            };
        }
        let due = match state.phase.get_layout() {
            None if state.is_finite => false,
            Some(layout)
                if state.phase.is_confirmed()
                    && !matches!(layout, Layout::Keyed(format) if format.is_lenient()) =>
            {
                count == REDETECTION_LINES
            }
            _ if !line.iter().any(u8::is_ascii_digit) => false,
            _ if state.detection_attempts < MAX_DETECTION_ATTEMPTS => {
                state.detection_attempts += 1;
                true
            }
            _ => count <= REDETECTION_LINES && detect::is_detectable_line(line, &state.fields),
        };
        if due {
            self.run_detection(DetectionTrigger::Line);
        }
    }

    /// A cheap pre-check of a full buffer, once detection has often failed to find a named field.
    fn may_detect_layout(&mut self) -> bool {
        let DecoderState {
            fields,
            buffered_lines,
            detection_attempts,
            ..
        } = &mut self.state;
        if *detection_attempts < MAX_DETECTION_ATTEMPTS || !fields.has_named_value() {
            *detection_attempts =
                MAX_DETECTION_ATTEMPTS.min(*detection_attempts + FULL_BUFFER_ATTEMPT_COST);
            return true;
        }
        buffered_lines.iter().any(|(line, _)| {
            detect::is_detectable_line(line, fields) || detect::has_requested_name(line, fields)
        })
    }

    /// Decodes or skips every buffered line.
    pub fn flush_buffered_lines(&mut self) {
        while let Some(outcome) = self.state.partial_lines.pop_line() {
            self.process_joined_line(outcome);
        }
        self.flush_open_quote_lines();
        if !self.state.indented_json.is_empty() {
            self.rows.stats.skip_line(
                reason::INCOMPLETE_JSON,
                &self.state.indented_json.take_text(),
            );
        }
        self.reject_header_lines();
        if !self.state.buffered_lines.is_empty() {
            self.run_detection(DetectionTrigger::EndOfInput);
        }
        if self.state.phase == Phase::Sampling {
            self.state
                .buffered_lines
                .iter_mut()
                .for_each(|(_, skip_reason)| *skip_reason = reason::NO_NUMBERS);
        }
        self.reject_header_lines();
        self.skip_buffered_lines(0);
        self.skip_pending_total_row();
    }

    /// Counts the buffered lines as skipped, except for the last few.
    pub fn skip_buffered_lines(&mut self, keep_count: usize) {
        let count = self.state.buffered_lines.len().saturating_sub(keep_count);
        for (line, skip_reason) in self.state.buffered_lines.drain(..count) {
            if !line.trim_ascii().is_empty() && !is_ignorable(&line) {
                self.rows.stats.skip_line(skip_reason, &line);
            }
        }
    }

    /// Detects the layout of the buffered lines. If it lacks the fields, its names are recorded.
    pub fn detect_buffered_layout(&mut self) -> Option<LayoutCandidate> {
        let state = &mut self.state;
        let lines: Vec<&[u8]> = state
            .buffered_lines
            .iter()
            .map(|(line, _)| line.as_slice())
            .collect();
        let candidate = detect::detect_layout(
            &lines,
            &state.fields,
            &self.decoder.options,
            &mut self.splitter,
        );
        match &candidate {
            Some(candidate) if !candidate.has_requested_fields => {
                detect::record_field_names(&candidate.layout, &lines, &mut state.fields)
            }
            None if state.phase == Phase::Sampling => {
                detect::record_header_names(&lines, &mut state.fields, &mut self.splitter)
            }
            _ => {}
        }
        candidate
    }

    fn run_detection(&mut self, trigger: DetectionTrigger) {
        match self
            .detect_buffered_layout()
            .filter(|candidate| self.should_accept(candidate, trigger))
        {
            Some(candidate) => self.select_layout(candidate),
            None if trigger == DetectionTrigger::BufferFull => self.skip_buffered_lines(2),
            None => {}
        }
    }

    fn should_accept(&self, candidate: &LayoutCandidate, trigger: DetectionTrigger) -> bool {
        let Some(current) = self.state.phase.get_layout() else {
            let fatal = candidate
                .ambiguity
                .as_ref()
                .is_some_and(|ambiguity| ambiguity.is_fatal);
            // A keyed format may have the field later. A header that lacks it is an error.
            let is_conclusive =
                fatal || !matches!(&candidate.layout, Layout::Table(table) if !table.is_explicit());
            return match trigger {
                DetectionTrigger::Line => candidate.has_requested_fields && candidate.is_confident,
                DetectionTrigger::BufferFull | DetectionTrigger::EndOfInput => {
                    candidate.has_requested_fields || is_conclusive
                }
            };
        };
        let used = self.state.phase.count_used_lines();
        let Some(required) = count_required_support(current, used, &candidate.layout) else {
            return false;
        };
        let outnumbers = trigger == DetectionTrigger::EndOfInput
            && used < LAYOUT_CONFIRMATION_LINES
            && candidate.support > used
            && required <= MIN_SUPPORTING_LINES;
        candidate.has_requested_fields
            && ((candidate.is_confident && candidate.support >= required) || outnumbers)
    }

    fn select_layout(&mut self, candidate: LayoutCandidate) {
        match candidate.ambiguity {
            Some(ambiguity) if ambiguity.is_fatal => {
                return self.rows.set_error(anyhow!(ambiguity.message));
            }
            Some(ambiguity) => self.rows.notices.push(ambiguity.message),
            None => {}
        }
        let body = self.state.buffered_lines.split_off(candidate.body);
        if let Some(header) = candidate.header {
            self.state.buffered_lines.truncate(header);
        }
        self.state
            .buffered_lines
            .iter_mut()
            .for_each(|(_, skip_reason)| *skip_reason = reason::PREAMBLE);
        self.skip_buffered_lines(0);
        let lines: Vec<&[u8]> = body.iter().map(|(line, _)| line.as_slice()).collect();
        detect::detect_time_fields(
            &candidate.layout,
            self.pattern.as_mut(),
            &lines,
            self.state.may_detect_time,
            &mut self.state.fields,
        );
        self.set_layout(candidate.layout, 0);
        if self.rows.error.is_none() {
            self.infer_field_formats(&body);
            self.replay_lines(&body);
        }
    }

    /// Infers from all of `lines` what only some of them determine: the decimal mark, the order of
    /// day and month, the unit prefix, and the exact match for each field name.
    fn infer_field_formats(&mut self, lines: &[BufferedLine]) {
        let mut inference_pass = ChunkDecoder::new(self.decoder, self.state.clone());
        inference_pass.rows.context.is_inference_pass = true;
        for (line, _) in lines {
            inference_pass.decode_line(Line::new(line), false);
        }
        self.state
            .fields
            .adopt_inferred_formats(inference_pass.state.fields);
    }

    fn replay_lines(&mut self, lines: &[BufferedLine]) {
        self.replay_depth += 1;
        for (line, _) in lines {
            if self.rows.error.is_none() {
                self.decode_line(Line::new(line), false);
            }
        }
        self.replay_depth -= 1;
    }
}

/// The rule for redetection: `candidate` replaces `current` once it matches this many consecutive
/// buffered lines. `None` means never.
fn count_required_support(
    current: &Layout,
    used_line_count: usize,
    candidate: &Layout,
) -> Option<usize> {
    let is_confirmed = used_line_count == LAYOUT_CONFIRMATION_LINES;
    let is_weak = used_line_count == 0
        || match current {
            Layout::Table(table) => table.names.is_empty() && table.kinds.contains(&CellKind::Text),
            other => matches!(other, Layout::Keyed(format) if format.is_lenient()),
        };
    match (current, candidate) {
        _ if current == candidate => None,
        // Rows with a missing column must not be detected as a separate table.
        (Layout::Table(old), Layout::Table(new)) if new.names.is_empty() && old.is_explicit() => {
            None
        }
        (Layout::Table(old), Layout::Table(new))
            if new.names.is_empty() && new.width < old.width && !is_weak =>
        {
            (!is_confirmed).then_some(REDETECTION_LINES)
        }
        (_, Layout::Table(new)) if is_weak && !new.is_explicit() => Some(MIN_SUPPORTING_LINES),
        _ if is_weak => Some(1),
        _ if is_confirmed => Some(REDETECTION_LINES - 2),
        _ => Some(MIN_SUPPORTING_LINES),
    }
}
