//! Decodes lines into rows.
//!
//! An input starts in the `Sampling` phase, in which `detect` selects its layout. In `Decoding`, a
//! `format` parser splits each line, `value` converts its cells, and `fast_path` does both for blocks
//! of regular lines. All per-input state is in [`DecoderState`], so any thread can decode any chunk.

mod batch_builder;
mod binder;
mod column_builder;
mod decoding;
mod detect;
mod fast_path;
mod fields;
mod format;
pub mod frames;
mod options;
mod sampling;
mod scan;
mod sections;
mod value;

use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use crate::types::{Batch, Chunk, FieldRequest, format_excerpt};
pub use options::{DecimalMark, DecodeOptions, Format};

use decoding::ChunkDecoder;
use fields::{Fields, NameMatch};
use format::{IndentedJson, Layout, PartialLines, Pattern};
use sampling::{BufferedLine, LAYOUT_CONFIRMATION_LINES};
use sections::SectionState;
use value::label::LabelInterner;
use value::number_format::MissingMarkers;
use value::time::YearAnchor;

/// Maximum total capacity, in values, of the column buffer pool.
const MAX_POOLED_VALUES: usize = 1 << 20;

/// Decodes the inputs of one run.
pub struct Decoder {
    options: DecodeOptions,
    request: FieldRequest,
    missing: MissingMarkers,
    pattern: Option<Pattern>,
    year_anchor: YearAnchor,
    /// Column buffer pool. A new allocation costs a page fault every 512 values.
    column_pool: Mutex<Vec<Vec<f64>>>,
    /// Interners that know the labels of earlier chunks.
    interner_pool: Mutex<Vec<LabelInterner>>,
}

/// Per-input state inferred from the lines decoded so far. It converges after a few lines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DecoderState {
    /// Whether the input is finite, so that lookahead adds no latency.
    is_finite: bool,
    /// Whether the input is a file, whose evident timestamp may be used without `--time`.
    may_detect_time: bool,
    phase: Phase,
    fields: Fields,
    /// The sample for detection: consecutive lines that match no current layout.
    buffered_lines: Vec<BufferedLine>,
    /// Number of per-line detection attempts.
    detection_attempts: usize,
    /// The lines of an unterminated quoted cell.
    open_quote_lines: Vec<Vec<u8>>,
    indented_json: IndentedJson,
    partial_lines: PartialLines,
    sections: SectionState,
    /// A row labelled "total", which is a summary unless another row follows.
    pending_total_row: Option<Vec<u8>>,
    totals_are_rows: bool,
    /// Whether the input contained a digit. If not, a missing field is not reported.
    has_digits: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "an input has one phase")]
enum Phase {
    /// No layout is known, so every line is buffered.
    Sampling,
    Decoding {
        layout: Layout,
        /// Lines used in this layout, saturating at [`LAYOUT_CONFIRMATION_LINES`].
        used_line_count: usize,
    },
}

impl Phase {
    #[inline(always)]
    fn get_layout(&self) -> Option<&Layout> {
        match self {
            Self::Sampling => None,
            Self::Decoding { layout, .. } => Some(layout),
        }
    }

    #[inline(always)]
    fn count_used_lines(&self) -> usize {
        match self {
            Self::Sampling => 0,
            Self::Decoding {
                used_line_count, ..
            } => *used_line_count,
        }
    }

    #[inline(always)]
    fn is_confirmed(&self) -> bool {
        self.count_used_lines() == LAYOUT_CONFIRMATION_LINES
    }
}

impl DecoderState {
    /// Applies [`FieldRequest::detects_time`] to this input. Call it before the first chunk.
    pub fn enable_time_detection(&mut self) {
        self.may_detect_time = true;
    }

    /// Whether any line can add fields, and so increase the number of values per row.
    pub fn can_discover_fields(&self) -> bool {
        self.fields.discovers_fields && !matches!(self.phase.get_layout(), Some(Layout::Table(_)))
    }

    /// Whether the layout is confirmed and no line is buffered.
    #[inline(always)]
    fn is_steady_state(&self) -> bool {
        self.phase.is_confirmed()
            && self.buffered_lines.is_empty()
            && self.pending_total_row.is_none()
            && self.open_quote_lines.is_empty()
            && self.indented_json.is_empty()
            && self.sections.is_steady()
    }
}

/// The result of decoding one chunk.
pub struct DecodedChunk {
    /// The decoded rows.
    pub batch: Batch,
    /// The decoder state after the chunk.
    pub state: DecoderState,
    /// Warnings for the user.
    pub notices: Vec<String>,
    /// The error that ends the input after these rows.
    pub error: Option<anyhow::Error>,
}

impl Decoder {
    /// Creates a decoder for `request`. Fails if `options` cannot satisfy it for any input.
    pub fn new(options: &DecodeOptions, request: &FieldRequest) -> Result<Self> {
        ensure!(
            options
                .time_format
                .as_deref()
                .is_none_or(value::time::is_supported_format),
            "--time-format takes s, ms, us, ns, days, a tick rate such as 32768Hz, or a format such as '%d/%m/%Y %H:%M'"
        );
        let needs_time = request.detects_time
            || request
                .values
                .iter()
                .chain(&request.time)
                .any(|name| name == "time");
        let pattern = options
            .pattern
            .as_ref()
            .map(|regex| Pattern::new(regex, needs_time));
        if let Some(pattern) = &pattern {
            let mut fields = Fields::new(options, request, &YearAnchor::default());
            pattern
                .names()
                .for_each(|name| fields.record_available_name(name.as_bytes()));
            for field in &mut fields.all {
                let by_name = pattern
                    .names()
                    .map(|name| NameMatch::compare(field.get_requested_name(), name.as_bytes()))
                    .max();
                let by_index = field
                    .get_column_index()
                    .and_then(|index| pattern.names().nth(index));
                field.name_match = by_index
                    .map(|_| NameMatch::Exact)
                    .or(by_name)
                    .unwrap_or(NameMatch::None);
            }
            fields.ensure_found().context("--pattern")?;
        }
        Ok(Self {
            options: options.clone(),
            request: request.clone(),
            missing: MissingMarkers::new(&options.missing),
            pattern,
            year_anchor: YearAnchor::default(),
            column_pool: Mutex::default(),
            interner_pool: Mutex::default(),
        })
    }

    /// Returns the state before the first line of a finite or live input.
    pub fn create_state(&self, is_finite: bool) -> DecoderState {
        DecoderState {
            is_finite,
            may_detect_time: false,
            phase: Phase::Sampling,
            fields: Fields::new(&self.options, &self.request, &self.year_anchor),
            buffered_lines: Vec::new(),
            detection_attempts: 0,
            open_quote_lines: Vec::new(),
            indented_json: IndentedJson::default(),
            partial_lines: PartialLines::default(),
            sections: SectionState::default(),
            pending_total_row: None,
            totals_are_rows: false,
            has_digits: false,
        }
    }

    /// Decodes the lines of `chunk`, which are stored in `buffer`.
    pub fn decode_chunk(
        &self,
        mut state: DecoderState,
        chunk: &Chunk,
        buffer: &mut [u8],
    ) -> DecodedChunk {
        let text = &mut buffer[chunk.range.clone()];
        state.has_digits = state.has_digits || text.iter().any(u8::is_ascii_digit);
        let mut chunk_decoder = ChunkDecoder::new(self, state);
        if let Some((reason, start)) = &chunk.dropped {
            chunk_decoder.rows.stats.lines += 1;
            chunk_decoder.rows.stats.skip_line(reason, start);
        }
        chunk_decoder.decode_text(text, chunk.starts_truncated);
        if (chunk.is_last || chunk.is_replayed) && chunk_decoder.rows.error.is_none() {
            chunk_decoder.flush_buffered_lines();
        }
        let ChunkDecoder {
            mut rows, state, ..
        } = chunk_decoder;
        let mut batch = rows.finish_batch(&state.fields);
        if let (Some(_), Ok(mut pool)) = (&batch.groups, self.interner_pool.lock()) {
            pool.push(rows.labels);
        }
        if chunk.is_replayed {
            batch = Batch::default();
        }
        batch.position.clone_from(&chunk.position);
        DecodedChunk {
            batch,
            state,
            notices: rows.notices,
            error: rows.error,
        }
    }

    /// Checks a live input that has produced no row yet. Returns an error if its header lacks a
    /// requested field, and a warning if a later line can still supply the field.
    pub fn check_pending_fields(&self, state: &DecoderState) -> Result<Option<String>> {
        let mut chunk_decoder = ChunkDecoder::new(self, state.clone());
        if state.phase == Phase::Sampling {
            match chunk_decoder.detect_buffered_layout() {
                Some(candidate) if candidate.has_requested_fields => return Ok(None),
                Some(detect::LayoutCandidate {
                    layout: Layout::Table(mut table),
                    ..
                }) if table.is_explicit() => {
                    table.bind_fields(&mut chunk_decoder.state.fields)?;
                }
                _ if self.request.values.is_empty() => {
                    let line = state
                        .buffered_lines
                        .iter()
                        .rfind(|(line, _)| !line.is_empty());
                    return Ok(line.map(|(line, _)| {
                        format!(
                            "so far no numbers, in lines such as \"{}\"",
                            format_excerpt(line)
                        )
                    }));
                }
                _ => {}
            }
        }
        let field_error = chunk_decoder.state.fields.ensure_found().err();
        Ok(field_error
            .filter(|_| self.options.pattern.is_none())
            .map(|field_error| format!("so far {field_error}")))
    }

    /// Returns a warning for each finished input that lacked a field, or an error if all did.
    pub fn check_missing_fields(&self, inputs: &[(String, DecoderState)]) -> Result<Vec<String>> {
        let inputs_with_digits = inputs
            .iter()
            .filter(|(_, state)| state.has_digits && self.options.pattern.is_none());
        let field_errors = inputs_with_digits.clone().filter_map(|(name, state)| {
            state
                .fields
                .ensure_found()
                .with_context(|| name.clone())
                .err()
        });
        let mut field_errors: Vec<_> = field_errors.collect();
        if !field_errors.is_empty() && field_errors.len() == inputs_with_digits.count() {
            return Err(field_errors.swap_remove(0));
        }
        Ok(field_errors
            .iter()
            .map(|field_error| format!("{field_error:#}"))
            .collect())
    }

    /// Returns the column buffers of `batch` to the pool.
    pub fn recycle_batch(&self, batch: Batch) {
        let Ok(mut pool) = self.column_pool.lock() else {
            return;
        };
        let mut pooled_capacity: usize = pool.iter().map(Vec::capacity).sum();
        for mut values in batch
            .columns
            .into_iter()
            .map(|column| column.values)
            .chain(batch.times)
        {
            pooled_capacity += values.capacity();
            if pooled_capacity <= MAX_POOLED_VALUES && values.capacity() > 0 {
                values.clear();
                pool.push(values);
            }
        }
    }

    fn take_pooled_interner(&self) -> LabelInterner {
        let pooled = (self.interner_pool.lock().ok()).and_then(|mut pool| pool.pop());
        pooled.unwrap_or_else(|| LabelInterner::new(self.options.fold_ids))
    }

    fn take_pooled_column(&self) -> Vec<f64> {
        self.column_pool
            .lock()
            .ok()
            .and_then(|mut pool| pool.pop())
            .unwrap_or_default()
    }
}
