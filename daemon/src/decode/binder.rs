//! Binds the requested fields to a line's pairs, and builds rows from them.

use std::mem;

use anyhow::anyhow;

use super::batch_builder::{BatchBuilder, Binding, Bindings};
use super::fields::{Field, Fields, NameMatch, Role};
use super::format::{Pair, Record};
use super::value::reason;
use crate::types::format_excerpt;

/// Binding buffers, reused for each line.
#[derive(Default)]
pub struct Binder {
    bindings: Bindings,
    /// For each requested field, the pair that holds it.
    pair_indices: Vec<Option<usize>>,
    /// The pair count and field revision of the last line, if its bindings apply to all such lines.
    reuse_key: Option<(usize, usize)>,
}

impl Binder {
    /// Returns the bindings of the last row.
    pub fn bindings(&self) -> &Bindings {
        &self.bindings
    }

    /// Returns the pair count of the lines with fixed keys to which the bindings apply.
    pub fn get_fixed_pair_count(&self, fields: &Fields) -> Option<usize> {
        let (pair_count, revision) = self.reuse_key?;
        (revision == fields.get_revision()).then_some(pair_count)
    }

    /// Adds the rows of `record`, and returns whether any has a value.
    #[inline]
    pub fn add_rows(
        &mut self,
        line: &[u8],
        record: &Record,
        fields: &mut Fields,
        rows: &mut BatchBuilder,
    ) -> bool {
        let mut used = false;
        let mut start = 0;
        for index in 0..=record.row_starts.len() {
            let end = record
                .row_starts
                .get(index)
                .copied()
                .unwrap_or(record.pairs.len());
            let pairs = &record.pairs[start..end];
            let source = Pairs {
                line,
                record,
                pairs,
            };
            let reuse_key = (record.has_fixed_keys).then(|| (pairs.len(), fields.get_revision()));
            if reuse_key.is_none() || reuse_key != self.reuse_key {
                self.reuse_key = reuse_key;
                self.bind_fields(source, fields, rows);
            }
            let get_text = |position: usize| record.get_text(line, pairs[position].value);
            if !self.bindings.values.is_empty() {
                used |= rows.add_row(fields, &self.bindings, get_text);
            } else if fields.timestamp_parser.is_nmea && self.bindings.time.is_some() {
                // Later sentences without a time take this one's.
                _ = rows.parse_time(fields, &self.bindings, get_text);
            }
            start = end;
        }
        rows.end_line(used, line);
        used
    }

    #[inline(always)]
    fn bind_fields(&mut self, source: Pairs, fields: &mut Fields, rows: &mut BatchBuilder) {
        self.bindings.clear();
        self.pair_indices.clear();
        for index in 0..fields.requested {
            let field = &fields.all[index];
            let pair_index = match field.name_match {
                NameMatch::Exact => source.find_exact(field),
                _ if field.key.is_empty() => None,
                _ => source.find_best_match(index, fields, rows),
            };
            match (fields.all[index].role, pair_index) {
                (Role::Label, _) => self.bindings.labels.push(pair_index),
                (Role::Date, _) => self.bindings.date = pair_index,
                (Role::Time, _) => self.bindings.time = pair_index,
                (_, Some(cell)) => self.bindings.values.push(Binding { field: index, cell }),
                (_, None) => {}
            }
            if fields.discovers_fields {
                self.pair_indices.push(pair_index);
            }
        }
        if fields.discovers_fields {
            self.discover_fields(source, fields, rows);
        }
    }

    fn discover_fields(&mut self, source: Pairs, fields: &mut Fields, rows: &mut BatchBuilder) {
        // Lines usually list the same fields in the same order, so the next field is tried first.
        let mut expected = fields.requested;
        let mut max_field_index = 0;
        for (cell, pair) in source.pairs.iter().enumerate() {
            let (key, value) = (
                source.key(cell),
                source.record.get_text(source.line, pair.value),
            );
            let is_requested = |index: &usize| bytes_equal(source.key(*index), key);
            if pair.is_metadata || self.pair_indices.iter().flatten().any(is_requested) {
                continue;
            }
            let field = match fields.all.get(expected) {
                Some(field) if bytes_equal(&field.key, key) => expected,
                // Text is relevant only to a known field, as in `t=nan`.
                _ if value.first().is_none_or(u8::is_ascii_alphabetic) => {
                    match fields.find_discovered(key) {
                        Some(field) => field,
                        None => {
                            // Another line may have a number there.
                            self.reuse_key = None;
                            continue;
                        }
                    }
                }
                _ => match fields.discover_field(key) {
                    Some(field) => field,
                    None => {
                        rows.record_value_error(reason::TOO_MANY_FIELDS);
                        self.reuse_key = None;
                        continue;
                    }
                },
            };
            let values = &mut self.bindings.values;
            match (field < max_field_index)
                .then(|| values.iter_mut().find(|earlier| earlier.field == field))
                .flatten()
            {
                Some(_) if source.record.prefers_first_duplicate => {}
                Some(earlier) => earlier.cell = cell,
                None => values.push(Binding { field, cell }),
            }
            expected = field + 1;
            max_field_index = max_field_index.max(expected);
        }
    }
}

/// The pairs of one row.
#[derive(Clone, Copy)]
struct Pairs<'a> {
    line: &'a [u8],
    record: &'a Record,
    pairs: &'a [Pair],
}

impl<'a> Pairs<'a> {
    #[inline(always)]
    fn key(self, position: usize) -> &'a [u8] {
        self.record.get_text(self.line, self.pairs[position].key)
    }

    /// Returns the pair that counts among those that satisfy `predicate`. The message outranks its prefix.
    #[inline(always)]
    fn find_preferred(self, predicate: impl Fn(&usize) -> bool) -> Option<usize> {
        if self.record.prefers_first_duplicate {
            let prefix_count = self.record.prefix_pair_count;
            (prefix_count..self.pairs.len())
                .chain(0..prefix_count)
                .find(predicate)
        } else {
            (0..self.pairs.len()).rfind(predicate)
        }
    }

    /// Whether the pair is a line's timestamp, which `field` takes only for lack of a reading.
    #[inline(always)]
    fn is_timestamp_for_value(self, position: usize, field: &Field) -> bool {
        field.role == Role::Value
            && self.pairs[position].is_metadata
            && self.key(position) == b"time"
    }

    #[inline(always)]
    fn find_exact(self, field: &Field) -> Option<usize> {
        let has_key = |&position: &usize| {
            self.pairs
                .get(position)
                .is_some_and(|pair| pair.key.len() == field.key.len())
                && bytes_equal(self.key(position), &field.key)
                && !self.is_timestamp_for_value(position, field)
        };
        let timestamp_index = self
            .record
            .timestamp_index
            .filter(|position| field.role == Role::Time && has_key(position));
        timestamp_index.or_else(|| self.find_preferred(has_key))
    }

    /// Finds the best name match for the field at `index`, unless the input has had a better one.
    #[inline(never)]
    fn find_best_match(
        self,
        index: usize,
        fields: &mut Fields,
        rows: &mut BatchBuilder,
    ) -> Option<usize> {
        let field = &fields.all[index];
        let compare_name =
            |position| match NameMatch::compare(field.get_requested_name(), self.key(position)) {
                name_match if self.is_timestamp_for_value(position, field) => {
                    name_match.min(NameMatch::Prefix)
                }
                name_match => name_match,
            };
        let best = (0..self.pairs.len()).map(compare_name).max()?;
        if best == NameMatch::None && field.name_match == NameMatch::None {
            return self.find_by_number(index, fields);
        }
        if best < field.name_match {
            return None;
        }
        let is_best = |position: &usize| compare_name(*position) == best;
        let pair_index = self
            .find_exact(field)
            .or_else(|| self.find_preferred(is_best))?;
        let key = self.key(pair_index);
        let earlier_key = field
            .partially_matched_key
            .as_deref()
            .filter(|earlier| best == NameMatch::LastWord && !earlier.eq_ignore_ascii_case(key));
        let mut keys_in_line = (0..self.pairs.len())
            .filter(is_best)
            .map(|position| self.key(position));
        if let Some(other_key) = earlier_key.or_else(|| keys_in_line.find(|other| *other != key)) {
            let [one, other] = [other_key, key].map(format_excerpt);
            let message = format!(
                "{} could be \"{one}\" or \"{other}\"; name one of them, or use --pattern",
                field.get_requested_name()
            );
            if !rows.context.is_confirmed_live_input {
                rows.set_error(anyhow!(message));
            } else if !rows.context.is_inference_pass
                && !mem::replace(&mut fields.all[index].has_warned, true)
            {
                rows.notices.push(format!(
                    "{message}; lines that have only \"{other}\" are skipped"
                ));
            }
            return None;
        }
        if best > field.name_match {
            fields.record_match(index, key, best);
        }
        Some(pair_index)
    }

    /// Resolves a column number to the key at that index in the first line with enough pairs.
    fn find_by_number(self, index: usize, fields: &mut Fields) -> Option<usize> {
        let mut positions = 0..self.pairs.len();
        let pair_index = fields.all[index].get_column_index().and_then(|column| {
            match self.record.cells.as_slice() {
                [] => positions
                    .filter(|&position| !self.pairs[position].is_metadata)
                    .nth(column),
                cells => positions
                    .find(|&position| Some(&self.pairs[position].value) == cells.get(column)),
            }
        });
        let Some(pair_index) = pair_index else {
            (0..self.pairs.len())
                .for_each(|position| fields.record_available_name(self.key(position)));
            return None;
        };
        fields.all[index].key = self.key(pair_index).into();
        fields.record_match(index, self.key(pair_index), NameMatch::Exact);
        Some(pair_index)
    }
}

/// Equality of short names, without a call to `memcmp`.
#[inline(always)]
fn bytes_equal(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b)
}
