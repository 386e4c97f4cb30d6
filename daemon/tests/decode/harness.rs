//! Decodes bytes as the daemon does, in chunks of a given size. The fuzz targets use it too.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use densight::decode::{DecodeOptions, Decoder};
use densight::input::{ByteSource, ChunkEvent, ChunkReader, ReadEvent};
use densight::types::{
    Batch, FieldRequest, InputStats, MAX_LINE_BYTES, decode_category, is_invalid_value,
};

/// The options and requested fields of a test.
#[derive(Clone, Debug, Default)]
pub struct DecodeJob {
    pub options: DecodeOptions,
    pub request: FieldRequest,
    /// Whether the bytes count as a file rather than as a pipe.
    pub is_finite: bool,
}

/// The result of decoding an input.
#[derive(Debug, Default, PartialEq)]
pub struct DecodeResult {
    pub rows: Vec<Row>,
    pub stats: InputStats,
    pub notices: Vec<String>,
    pub error: Option<String>,
}

/// One row. Values are keyed by the requested name, if any, and are `None` if invalid. A
/// category is its hash.
#[derive(Debug, PartialEq)]
pub struct Row {
    pub values: BTreeMap<String, Option<f64>>,
    /// The units of the values that have one.
    pub units: Vec<String>,
    pub labels: Vec<String>,
    pub time: Option<f64>,
}

struct MemorySource(Cursor<Vec<u8>>);

impl ByteSource for MemorySource {
    fn read_event(&mut self, buffer: &mut [u8]) -> anyhow::Result<ReadEvent> {
        Ok(match self.0.read(buffer)? {
            0 => ReadEvent::End,
            length => ReadEvent::Bytes(length),
        })
    }
}

impl DecodeJob {
    /// Requests `values`, or all numeric fields if it is empty.
    pub fn new(values: &[&str]) -> Self {
        let request = FieldRequest {
            values: values.iter().map(|&name| name.to_owned()).collect(),
            all_numeric_fields: values.is_empty(),
            ..FieldRequest::default()
        };
        Self {
            request,
            ..Self::default()
        }
    }

    /// Decodes `text` whole and in chunks of `size` bytes, and asserts that the results are equal.
    #[track_caller]
    pub fn decode_whole_and_chunked(&self, text: &[u8], size: usize) -> DecodeResult {
        let whole = self.decode_in_chunks(text, MAX_LINE_BYTES);
        assert_eq!(
            whole,
            self.decode_in_chunks(text, size),
            "{}",
            text.escape_ascii()
        );
        whole
    }

    fn decode_in_chunks(&self, text: &[u8], size: usize) -> DecodeResult {
        let decoder = Decoder::new(&self.options, &self.request).unwrap();
        let mut chunks = ChunkReader::new(Box::new(MemorySource(Cursor::new(text.to_vec()))));
        let (mut state, mut buffer) = (decoder.create_state(self.is_finite), Vec::new());
        state.enable_time_detection();
        let mut result = DecodeResult::default();
        while let ChunkEvent::Lines(chunk) = chunks
            .read_chunk(&mut buffer, size.min(text.len() + 1))
            .unwrap()
        {
            let decoded = decoder.decode_chunk(state, &chunk, &mut buffer);
            state = decoded.state;
            self.collect_rows(&decoded.batch, &mut result);
            result.notices.extend(decoded.notices);
            if decoded.error.is_some() || chunk.is_last {
                let error = decoded.error.or(decoder
                    .check_missing_fields(&[("input".into(), state)])
                    .err());
                result.error = error.map(|error| format!("{error:#}"));
                break;
            }
        }
        result
    }

    fn collect_rows(&self, batch: &Batch, result: &mut DecodeResult) {
        result.stats.add(&batch.stats);
        let name = |index: usize| match self.request.values.get(index) {
            Some(requested_name) => requested_name.clone(),
            None => batch.columns[index].name.to_string(),
        };
        assert!(
            batch
                .times
                .as_ref()
                .is_none_or(|times| times.len() == batch.row_count)
        );
        for column in &batch.columns {
            assert_eq!(column.values.len(), batch.row_count);
            assert!(!column.values.iter().any(|value| value.is_infinite()));
        }
        for row in 0..batch.row_count {
            let values = batch
                .columns
                .iter()
                .map(|column| column.values[row])
                .map(|value| decode_category(value).map_or(value, f64::from))
                .enumerate();
            let present = values.filter(|&(_, value)| !value.is_nan() || is_invalid_value(value));
            let groups = batch.groups.as_ref();
            result.rows.push(Row {
                values: present
                    .map(|(column_index, value)| {
                        (name(column_index), (!value.is_nan()).then_some(value))
                    })
                    .collect(),
                units: batch
                    .columns
                    .iter()
                    .filter(|column| !column.values[row].is_nan())
                    .filter_map(|column| {
                        let row_unit = column
                            .row_units
                            .as_ref()
                            .map(|row_units| &row_units.units[usize::from(row_units.indices[row])]);
                        Some(row_unit.unwrap_or(&column.unit).as_deref()?.to_owned())
                    })
                    .collect(),
                labels: groups.map_or(Vec::new(), |groups| {
                    let label = |label_index| {
                        groups
                            .get_label(groups.row_group_indices[row] as usize, label_index)
                            .into()
                    };
                    (0..groups.names.len()).map(label).collect()
                }),
                time: batch.times.as_ref().map(|times| times[row]),
            });
        }
    }
}
