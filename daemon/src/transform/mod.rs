//! Filters rows, derives fields, and joins the fields of separate lines.
//!
//! A filtered row stays in its batch with no values, so that row numbers keep their meaning.

mod compile;
mod condition;
mod derived;
mod expression;
mod join;
mod options;
mod series_keys;

pub use compile::TIME_FIELDS;
pub use condition::{Condition, normalize_condition};
pub use expression::{Derivation, normalize_derivation};
pub use options::TransformArgs;

use crate::types::{Batch, Column, FieldRequest, Groups, has_nan, is_usable_value};
use anyhow::{Result, bail};
use derived::{ColumnId, Operation};
use foldhash::HashMap;
use join::Join;
use series_keys::{SeriesLabels, get_group};
use std::mem;
use std::ops::Range;
use std::sync::Arc;

/// Converts batches of the input's fields into batches of the models' fields.
#[derive(Default)]
pub struct Transform {
    /// The fields to decode.
    pub input_request: FieldRequest,
    /// The layout of the resulting batches.
    pub model_request: FieldRequest,
    /// Each with the index of its label in `input_request`.
    label_conditions: Vec<(usize, Condition)>,
    value_conditions: Vec<(ColumnId, Condition)>,
    time_range: Option<Range<f64>>,
    /// The first flag or field that needs each row's time.
    time_user: Option<&'static str>,
    operations: Vec<Operation>,
    derived_fields: Vec<(Arc<str>, ColumnId)>,
    /// Each with the index of its label in `model_request`.
    derived_labels: Vec<(usize, ColumnId)>,
    /// The number of leading labels in `input_request` that the models group by.
    by_label_count: usize,
    /// The source of each of the values in `model_request`.
    value_columns: Vec<ColumnId>,
    joins: Vec<(Join, Vec<ColumnId>)>,
}

impl Transform {
    /// Whether it needs the values or times of single rows, which a device's sketch does not have.
    pub fn reads_row_values(&self) -> bool {
        !self.value_conditions.is_empty() || !self.operations.is_empty()
    }

    fn has_filters(&self) -> bool {
        !self.label_conditions.is_empty()
            || !self.value_conditions.is_empty()
            || self.time_range.is_some()
    }

    /// Transforms `batch` in place, and corrects its counts. After an error it has no rows.
    pub fn transform_batch(&mut self, batch: &mut Batch) -> Result<()> {
        let is_identity =
            !self.has_filters() && self.operations.is_empty() && self.joins.is_empty();
        if is_identity || batch.row_count == 0 {
            return Ok(());
        }
        if let (Some(user), None) = (self.time_user, &batch.times) {
            (batch.row_count, batch.stats.used) = (0, 0);
            bail!("{user} needs the time of each row; name the field that holds it with --time");
        }
        let labels = SeriesLabels {
            by_count: self.by_label_count,
            first_added_index: self.input_request.labels.len(),
        };
        let was_used = mark_rows_with_values(&batch.columns, batch.row_count);
        let (is_kept, derived) = self.filter_and_derive(batch, labels);
        let (mut columns, mut joint_columns) = self.arrange_columns(batch, &derived);
        if is_kept.contains(&false) {
            for column in columns.iter_mut().chain(joint_columns.iter_mut().flatten()) {
                for (value, &is_kept) in column.values.iter_mut().zip(&is_kept) {
                    *value = if is_kept { *value } else { f64::NAN };
                }
            }
        }
        let mut is_used = mark_rows_with_values(&columns, batch.row_count);
        for ((join, _), columns) in self.joins.iter_mut().zip(&mut joint_columns) {
            join.join_columns(batch, columns, labels, &mut is_used);
            join.discount_missing_labels(columns, &mut batch.stats);
        }
        for &(index, id) in &self.derived_labels {
            let name = self.get_derived_name(id);
            batch.groups = Some(insert_label(
                batch,
                index,
                name,
                id.get_values(batch, &derived),
            ));
        }
        columns.extend(joint_columns.into_iter().flatten());
        batch.columns = columns;
        count_dropped_rows(batch, &was_used, &is_kept, &is_used);
        Ok(())
    }

    /// Returns which rows pass the filters, and the derived columns. Conditions on input fields come
    /// first, so that `diff` and its kin see only the matching rows.
    fn filter_and_derive(
        &mut self,
        batch: &mut Batch,
        labels: SeriesLabels,
    ) -> (Vec<bool>, Vec<Vec<f64>>) {
        let mut is_kept = vec![true; batch.row_count];
        if let Some(groups) = batch
            .groups
            .as_ref()
            .filter(|_| !self.label_conditions.is_empty())
        {
            let matches_group = |group| {
                (self.label_conditions.iter()).all(|(index, condition)| {
                    condition.matches_label(groups.get_label(group, *index))
                })
            };
            let is_group_kept: Vec<_> = (0..groups.count_groups()).map(matches_group).collect();
            for (is_kept, &group) in is_kept.iter_mut().zip(&groups.row_group_indices) {
                *is_kept = is_group_kept[group as usize];
            }
        }
        let (input_conditions, derived_conditions): (Vec<_>, Vec<_>) =
            (self.value_conditions.iter()).partition(|(id, _)| matches!(id, ColumnId::Input(_)));
        let mut derived = Vec::new();
        for (id, condition) in input_conditions {
            condition.test_values(id.get_values(batch, &derived), &mut is_kept);
        }
        for operation in &mut self.operations {
            derived.push(operation.compute_column(batch, &derived, &is_kept, labels));
        }
        for (id, condition) in derived_conditions {
            condition.test_values(id.get_values(batch, &derived), &mut is_kept);
        }
        if let (Some(range), Some(times)) = (&self.time_range, &mut batch.times) {
            // Rows outside the range must not move the present or schedule reports there.
            let last_time = range.start.max(range.end - 1e-3);
            for (is_kept, time) in is_kept.iter_mut().zip(times) {
                if !range.contains(time) {
                    (*is_kept, *time) = (false, time.clamp(range.start, last_time));
                }
            }
        }
        (is_kept, derived)
    }

    fn get_derived_name(&self, id: ColumnId) -> Arc<str> {
        let field = self.derived_fields.iter().find(|field| field.1 == id);
        field.map_or_else(Arc::default, |(name, _)| name.clone())
    }

    /// Returns the columns of single fields, and those of each join. It takes the decoded columns.
    fn arrange_columns(
        &self,
        batch: &mut Batch,
        derived: &[Vec<f64>],
    ) -> (Vec<Column>, Vec<Vec<Column>>) {
        let mut ids = self.value_columns.clone();
        if self.model_request.all_numeric_fields {
            let is_shadowed = |index: &usize| {
                self.derived_fields
                    .iter()
                    .any(|(name, _)| name.eq_ignore_ascii_case(&batch.columns[*index].name))
            };
            let user_fields = self
                .derived_fields
                .iter()
                .filter(|(name, _)| !TIME_FIELDS.iter().any(|field| field.0 == &**name));
            ids.extend(user_fields.map(|field| field.1));
            ids.extend(
                (0..batch.columns.len())
                    .filter(|index| !is_shadowed(index))
                    .map(ColumnId::Input),
            );
        }
        let joint_ids = self.joins.iter().flat_map(|(_, ids)| ids);
        let mut remaining_uses = vec![0; batch.columns.len()];
        for id in ids.iter().chain(joint_ids) {
            if let ColumnId::Input(index) = *id {
                remaining_uses[index] += 1;
            }
        }
        let mut take_column = |id: &ColumnId| match *id {
            ColumnId::Derived(index) => {
                Column::new(self.get_derived_name(*id), derived[index].clone())
            }
            ColumnId::Input(index) => {
                remaining_uses[index] -= 1;
                let column = &mut batch.columns[index];
                match remaining_uses[index] {
                    0 => mem::replace(column, Column::new(column.name.clone(), Vec::new())),
                    _ => column.clone(),
                }
            }
        };
        let columns = ids.iter().map(&mut take_column).collect();
        let joint_columns = self
            .joins
            .iter()
            .map(|(_, ids)| ids.iter().map(&mut take_column).collect());
        (columns, joint_columns.collect())
    }
}

/// Returns, for each row, whether any of `columns` has a number or a category.
fn mark_rows_with_values(columns: &[Column], row_count: usize) -> Vec<bool> {
    if columns.iter().any(|column| !has_nan(&column.values)) {
        return vec![true; row_count];
    }
    let mut has_value = vec![false; row_count];
    for column in columns {
        for (has_value, &value) in has_value.iter_mut().zip(&column.values) {
            *has_value |= is_usable_value(value);
        }
    }
    has_value
}

/// Moves the rows that the decoder counted as used, and that no model gets, to other counts.
fn count_dropped_rows(batch: &mut Batch, was_used: &[bool], is_kept: &[bool], is_used: &[bool]) {
    let (mut filtered_count, mut incomplete_count) = (0, 0);
    for ((&was_used, &is_kept), &is_used) in was_used.iter().zip(is_kept).zip(is_used) {
        filtered_count += u64::from(was_used & !is_kept);
        incomplete_count += u64::from(was_used & is_kept & !is_used);
    }
    let stats = &mut batch.stats;
    stats.filtered += filtered_count;
    stats.used = stats.used.saturating_sub(filtered_count + incomplete_count);
    if incomplete_count > 0 {
        let skipped = stats.skipped.entry("a field is missing").or_default();
        let first_row =
            (0..batch.row_count).find(|&row| was_used[row] && is_kept[row] && !is_used[row]);
        if let (0, Some(row)) = (skipped.count, first_row) {
            let cells = batch
                .columns
                .iter()
                .map(|column| format!("{}={}", column.name, column.values[row]));
            skipped.example =
                crate::types::format_excerpt(cells.collect::<Vec<_>>().join(" ").as_bytes());
        }
        skipped.count += incomplete_count;
    }
}

/// Returns the groups of `batch` with one more label, at `index`, that holds `values` as text.
fn insert_label(batch: &Batch, index: usize, name: Arc<str>, values: &[f64]) -> Groups {
    let empty = Groups::default();
    let old_groups = batch.groups.as_ref().unwrap_or(&empty);
    let (mut groups, mut group_indices) = (Groups::default(), HashMap::default());
    groups.names.clone_from(&old_groups.names);
    groups.names.insert(index, name);
    for (row, value) in values.iter().map(|value| value + 0.0).enumerate() {
        let (old_group, next_index) = (get_group(batch, row), group_indices.len() as u32);
        let group = *group_indices
            .entry((old_group, value.to_bits()))
            .or_insert(next_index);
        groups.row_group_indices.push(group);
        if group == next_index {
            let text = if value.is_nan() {
                String::new()
            } else {
                value.to_string()
            };
            let mut labels: Vec<_> = (0..old_groups.names.len())
                .map(|index| old_groups.get_label(old_group, index))
                .collect();
            labels.insert(index, &text);
            labels
                .into_iter()
                .for_each(|label| groups.push_label(label));
        }
    }
    groups
}
