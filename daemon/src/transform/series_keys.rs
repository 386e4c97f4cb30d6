//! Per-series state for the transforms that remember earlier rows.

use crate::types::Batch;
use foldhash::HashMap;

/// Past this many series, all remembered values are dropped, which costs one row of each.
const MAX_TRACKED_SERIES: usize = 200_000;

/// A `T` for each combination of labels.
#[derive(Default)]
pub struct SeriesStates<T> {
    index_by_key: HashMap<String, usize>,
    pub states: Vec<T>,
}

impl<T: Default> SeriesStates<T> {
    /// Must be called between batches, since it invalidates indices.
    pub fn enforce_limit(&mut self) {
        if self.states.len() > MAX_TRACKED_SERIES {
            *self = Self::default();
        }
    }

    pub fn get_or_insert_index(&mut self, key: &str) -> usize {
        if let Some(&index) = self.index_by_key.get(key) {
            return index;
        }
        self.index_by_key.insert(key.into(), self.states.len());
        self.states.push(T::default());
        self.states.len() - 1
    }
}

/// Which labels of a batch identify a series: those of `--by`, and those that the input adds.
#[derive(Clone, Copy)]
pub struct SeriesLabels {
    pub by_count: usize,
    /// The index of the first label that the input adds, such as a topic.
    pub first_added_index: usize,
}

impl SeriesLabels {
    pub fn has_added_labels(self, batch: &Batch) -> bool {
        (batch.groups.as_ref()).is_some_and(|groups| groups.names.len() > self.first_added_index)
    }

    /// Returns the key of each group of `batch`, and the length of its part for the `--by` labels.
    pub fn list_keys(self, batch: &Batch) -> Vec<(String, usize)> {
        let Some(groups) = &batch.groups else {
            return vec![(String::new(), 0)];
        };
        let build_key = |group| {
            let by_labels = (0..self.by_count).map(|index| groups.get_label(group, index));
            let mut key: String = by_labels.flat_map(|label| [label, "\0"]).collect();
            let by_length = key.len();
            for index in self.first_added_index..groups.names.len() {
                key.extend(["/", groups.get_label(group, index)]);
            }
            (key, by_length)
        };
        (0..groups.count_groups()).map(build_key).collect()
    }
}

/// Returns the group of `row`.
#[inline(always)]
pub fn get_group(batch: &Batch, row: usize) -> usize {
    (batch.groups.as_ref()).map_or(0, |groups| groups.row_group_indices[row] as usize)
}
