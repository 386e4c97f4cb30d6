//! The fields that models request from an input, and the decoded rows.

use std::ops::Range;
use std::sync::Arc;

use super::{FileOffset, Frame, InputStats, JointFields, RowUnits};

/// The NaN payload that marks an invalid value, as opposed to an absent one.
pub const INVALID_VALUE_NAN: f64 = f64::from_bits(0x7ff8_0000_0000_0bad);

/// Whether `value` marks an invalid value rather than an empty or absent field.
pub fn is_invalid_value(value: f64) -> bool {
    value.to_bits() == INVALID_VALUE_NAN.to_bits()
}

/// The high bits of a category's NaN. The 24-bit hash is the payload.
const CATEGORY_TAG: u64 = 0x7ff8_00ca_0000_0000;
const CATEGORY_HASH_MASK: u32 = (1 << 24) - 1;

/// Encodes a word as a NaN with a 24-bit hash, which an `f32` holds exactly. States store the hash.
pub fn encode_category(word: &[u8]) -> f64 {
    // FNV-1a, folded by XOR.
    let hash = word.iter().fold(0x811c_9dc5_u32, |hash, &byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
    f64::from_bits(CATEGORY_TAG | u64::from((hash ^ hash >> 24) & CATEGORY_HASH_MASK))
}

/// Returns the hash of a value from [`encode_category`], or `None` for any other value.
pub fn decode_category(value: f64) -> Option<u32> {
    let bits = value.to_bits();
    (bits & !u64::from(CATEGORY_HASH_MASK) == CATEGORY_TAG).then_some(bits as u32)
}

/// Whether `value` is a number or a category.
#[inline(always)]
pub fn is_usable_value(value: f64) -> bool {
    !value.is_nan() || decode_category(value).is_some()
}

/// Whether any value is NaN. There is no early exit, so that the loop is vectorised.
pub fn has_nan(values: &[f64]) -> bool {
    densight_core::simd::dispatch_closure(
        #[inline(always)]
        || {
            values
                .iter()
                .fold(false, |found, value| found | value.is_nan())
        },
    )
}

/// The fields that the models need. Each is a name or a column number, as the user typed it.
#[derive(Clone, Debug, Default)]
pub struct FieldRequest {
    /// Numeric fields. They become the first columns of every batch, in this order.
    pub values: Vec<String>,
    /// Sets of indices into `values`. A row is usable if it has all the values of any one set.
    pub required_column_sets: Vec<Vec<usize>>,
    /// The fields of each model that reads several. The transform stage appends them, in this order,
    /// to the columns of every batch.
    pub joins: Vec<JointFields>,
    /// Indices into `values` of the fields in which a word is a value; see [`encode_category`].
    pub categorical_columns: Vec<usize>,
    /// Whether all other numeric fields are requested too, as additional columns.
    pub all_numeric_fields: bool,
    /// Text fields that identify a series.
    pub labels: Vec<String>,
    /// The field that holds each row's time.
    pub time: Option<String>,
    /// Without `time`, whether a file's evident timestamp, if it has one, is each row's time.
    pub detects_time: bool,
}

impl FieldRequest {
    /// Returns the indices of the columns of `fields` in a batch of `column_count` columns.
    pub fn find_joint_columns(&self, fields: &JointFields, column_count: usize) -> Range<usize> {
        let following = self.joins.iter().skip_while(|&other| other != fields);
        let start = column_count - following.map(|other| other.names.len()).sum::<usize>();
        start..start + fields.names.len()
    }
}

/// Consecutive data rows of one input, by column.
#[derive(Debug, Default)]
pub struct Batch {
    /// The number of rows, and so the length of every vector below.
    pub row_count: usize,
    /// The requested values, then any discovered ones, which may differ from batch to batch.
    pub columns: Vec<Column>,
    /// Present when rows have labels.
    pub groups: Option<Groups>,
    /// Unix seconds, present when a time field was requested or detected.
    pub times: Option<Vec<f64>>,
    /// Whether `times` is from the wall clock, because the rows have no timestamps.
    pub has_wall_clock_times: bool,
    /// Line counts for these rows.
    pub stats: InputStats,
    /// Whether the rows were in a file before it was opened, and so did not arrive now.
    pub is_recorded: bool,
    /// For a file, the offset at which a later run resumes after these rows.
    pub position: Option<FileOffset>,
    /// Device frames, which become rows after deduplication.
    pub frames: Vec<Frame>,
}

impl Batch {
    /// Gives the label `file` the value `input_name` in the rows that have no such field.
    pub fn set_file_label(&mut self, request: &FieldRequest, input_name: &str) {
        for (label_index, name) in request.labels.iter().enumerate() {
            if let Some(groups) = self
                .groups
                .as_mut()
                .filter(|_| name.trim().eq_ignore_ascii_case("file"))
            {
                groups.fill_empty_label(label_index, input_name);
            }
        }
    }

    /// Whether the batch has no rows, frames, line counts or file offset.
    pub fn is_empty(&self) -> bool {
        let InputStats { lines, skipped, .. } = &self.stats;
        self.row_count == 0
            && self.frames.is_empty()
            && *lines == 0
            && skipped.is_empty()
            && self.position.is_none()
    }
}

/// One numeric field.
#[derive(Clone, Debug)]
pub struct Column {
    /// The field's name as the input spells it.
    pub name: Arc<str>,
    /// The unit of the values, if all have the same one.
    pub unit: Option<Arc<str>>,
    /// Present if the rows have different units.
    pub row_units: Option<RowUnits>,
    /// A finite value for each row, or NaN where the row has none. See [`is_invalid_value`].
    pub values: Vec<f64>,
}

impl Column {
    /// Returns a column without a unit.
    pub fn new(name: Arc<str>, values: Vec<f64>) -> Self {
        Self {
            name,
            unit: None,
            row_units: None,
            values,
        }
    }
}

/// The labels of each row, with each distinct combination stored once. A combination may have no row.
#[derive(Clone, Debug, Default)]
pub struct Groups {
    /// The labels' names: the requested ones first.
    pub names: Vec<Arc<str>>,
    /// For each row, the index of its label combination.
    pub row_group_indices: Vec<u32>,
    /// The distinct combinations, concatenated, each with one value per name.
    text: String,
    /// The end offset of each value in `text`.
    ends: Vec<usize>,
}

impl Groups {
    /// Inserts a label with a constant `value` for all rows, at the given index among the names.
    pub fn insert_constant_label(
        &mut self,
        row_count: usize,
        label_index: usize,
        name: &str,
        value: &str,
    ) {
        let mut extended = Self::default();
        for group in 0..self.count_groups() {
            let labels = |indices: Range<usize>| {
                indices.map(|label_index| self.get_label(group, label_index))
            };
            (labels(0..label_index).chain([value]))
                .chain(labels(label_index..self.names.len()))
                .for_each(|label| extended.push_label(label));
        }
        (self.text, self.ends) = (extended.text, extended.ends);
        self.names.insert(label_index, name.into());
        self.row_group_indices.resize(row_count, 0);
    }

    /// Replaces each empty value of one label by `value`.
    fn fill_empty_label(&mut self, label_index: usize, value: &str) {
        let mut filled = Self::default();
        for group in 0..self.count_groups() {
            for index in 0..self.names.len() {
                let label = self.get_label(group, index);
                filled.push_label(if index == label_index && label.is_empty() {
                    value
                } else {
                    label
                });
            }
        }
        (self.text, self.ends) = (filled.text, filled.ends);
    }

    /// Appends the next label value of the last combination.
    pub fn push_label(&mut self, label: &str) {
        self.text.push_str(label);
        self.ends.push(self.text.len());
    }

    /// The number of distinct combinations. With no names there is one.
    pub fn count_groups(&self) -> usize {
        self.ends.len().checked_div(self.names.len()).unwrap_or(1)
    }

    /// Returns one label value of combination `group`.
    pub fn get_label(&self, group: usize, label_index: usize) -> &str {
        let index = group * self.names.len() + label_index;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start..self.ends[index]]
    }
}
