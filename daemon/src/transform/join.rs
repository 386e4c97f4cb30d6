//! Joins fields that arrive on separate lines or topics, by holding each feature's latest value.
//!
//! A feature is held only for lines with which it has never shared a line. An empty cell in a table
//! is therefore a missing value, and is not filled from an earlier row.

use super::series_keys::{SeriesLabels, SeriesStates, get_group};
use crate::types::{
    Batch, Column, InputStats, JoinMode, has_nan, is_invalid_value, is_usable_value,
};
use std::collections::btree_map::Entry;

/// The latest value of one feature under one topic prefix.
#[derive(Clone, Copy)]
struct HeldValue {
    value: f64,
    /// The index of the topic that sent it.
    source: usize,
    /// Whether several topics have sent it, so that it belongs to none of their siblings.
    is_ambiguous: bool,
}

/// The state of the join of one model's fields.
pub struct Join {
    mode: JoinMode,
    /// For each field, a bit for each field that has shared a line with it, itself included.
    co_occurrences: Vec<u64>,
    held_values: SeriesStates<Vec<Option<HeldValue>>>,
}

impl Join {
    pub fn new(mode: JoinMode, field_count: usize) -> Self {
        Self {
            mode,
            co_occurrences: vec![0; field_count],
            held_values: SeriesStates::default(),
        }
    }

    /// Fills `columns` (the features, then the target) with held values, and sets `is_used` for each
    /// row that the model can use or that supplies a held value.
    pub fn join_columns(
        &mut self,
        batch: &Batch,
        columns: &mut [Column],
        labels: SeriesLabels,
        is_used: &mut [bool],
    ) {
        let all_fields = u64::MAX >> (64 - columns.len());
        if !columns.iter().any(|column| has_nan(&column.values)) {
            self.co_occurrences.fill(all_fields);
            return is_used.fill(true);
        }
        let (target, mode) = (columns.len() - 1, self.mode);
        let is_present = |value: f64| {
            if mode.accepts_categories() {
                is_usable_value(value)
            } else {
                !value.is_nan()
            }
        };
        // A line with only features would be a query in a series of its own topic, or a time step.
        let allows_queries = !labels.has_added_labels(batch) && mode != JoinMode::Sequence;
        let mut scopes = None;
        for (row, is_used) in is_used.iter_mut().enumerate() {
            let present_fields = (columns.iter().enumerate()).fold(0, |mask, (index, column)| {
                mask | u64::from(is_present(column.values[row])) << index
            });
            let mut separate_features = 0_u64;
            for (index, co_occurrences) in self.co_occurrences.iter_mut().enumerate() {
                *co_occurrences |= present_fields * (present_fields >> index & 1);
                separate_features |=
                    u64::from(index < target && *co_occurrences >> target == 0) << index;
            }
            if present_fields != 0 && separate_features != 0 {
                let scopes = scopes.get_or_insert_with(|| self.list_scopes(batch, labels));
                let scopes = &scopes[get_group(batch, row)];
                for (feature, column) in columns
                    .iter_mut()
                    .enumerate()
                    .filter(|(index, _)| separate_features >> index & 1 == 1)
                {
                    if present_fields >> feature & 1 == 1 {
                        self.hold_value(scopes, feature, column.values[row]);
                    } else if self.co_occurrences[feature] & present_fields == 0 {
                        column.values[row] = self.find_held_value(scopes, feature);
                    }
                }
                if present_fields & !separate_features == 0 {
                    // Until the target has a line of its own, this may be a table's unlabelled row.
                    let is_separate_stream = self.co_occurrences[target] != 0;
                    *is_used |= is_separate_stream || present_fields.count_ones() == 1;
                    if !allows_queries && (is_separate_stream || labels.has_added_labels(batch)) {
                        columns
                            .iter_mut()
                            .for_each(|column| column.values[row] = f64::NAN);
                    }
                }
            }
            *is_used |= mode.accepts_row(columns.iter().map(|column| column.values[row]));
        }
    }

    /// A row without a label is a query, so its empty cell is not a bad value.
    pub fn discount_missing_labels(&self, columns: &[Column], stats: &mut InputStats) {
        let Some(labels) = columns.last().filter(|_| self.mode != JoinMode::Complete) else {
            return;
        };
        if let Entry::Occupied(mut missing) = stats.bad_values.entry("missing value") {
            let query_count = labels
                .values
                .iter()
                .filter(|&&label| label.is_nan() && !is_invalid_value(label))
                .count();
            match missing.get().count.saturating_sub(query_count as u64) {
                0 => drop(missing.remove()),
                count => missing.get_mut().count = count,
            }
        }
    }

    /// Returns, for each group, the state indices of its topic and then of each shorter prefix.
    fn list_scopes(&mut self, batch: &Batch, labels: SeriesLabels) -> Vec<Vec<usize>> {
        self.held_values.enforce_limit();
        let list_prefixes = |(key, by_length): (String, usize)| {
            let prefix_lengths = key[by_length..]
                .rmatch_indices('/')
                .map(|(index, _)| by_length + index);
            let lengths = [key.len()].into_iter().chain(prefix_lengths);
            lengths
                .map(|length| self.held_values.get_or_insert_index(&key[..length]))
                .collect()
        };
        labels
            .list_keys(batch)
            .into_iter()
            .map(list_prefixes)
            .collect()
    }

    fn hold_value(&mut self, scopes: &[usize], feature: usize, value: f64) {
        for &scope in scopes {
            let held_values = &mut self.held_values.states[scope];
            held_values.resize(self.co_occurrences.len(), None);
            let source = scopes[0];
            let is_ambiguous = scope != source
                && held_values[feature]
                    .is_some_and(|held| held.is_ambiguous || held.source != source);
            held_values[feature] = Some(HeldValue {
                value,
                source,
                is_ambiguous,
            });
        }
    }

    /// Returns the value from the nearest topic, or NaN if there is none or there are several.
    fn find_held_value(&self, scopes: &[usize], feature: usize) -> f64 {
        let nearest = scopes
            .iter()
            .find_map(|&scope| *self.held_values.states[scope].get(feature)?);
        nearest
            .filter(|held| !held.is_ambiguous)
            .map_or(f64::NAN, |held| held.value)
    }
}
