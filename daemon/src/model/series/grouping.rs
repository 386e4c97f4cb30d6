//! Maps rows to series. Series are indexed in the order of their first rows.

use crate::model::{Field, FieldSelection};
use crate::types::{Batch, FieldRequest, Groups, SeriesId};
use crate::types::{JoinMode, JointFields};
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// The label value of an overflow series.
const OVERFLOW_LABEL: &str = "(other)";
/// Separates the components of a lookup key. This byte cannot occur in UTF-8.
const KEY_SEPARATOR: u8 = 0xff;

/// A range of rows of a batch.
#[derive(Clone, Debug)]
pub struct BatchSlice<'a> {
    /// The batch. It has timestamps if any model requires them.
    pub batch: &'a Batch,
    /// The field request that the batch was decoded for.
    pub request: &'a FieldRequest,
    /// The row range within `batch`.
    pub rows: Range<usize>,
    /// The 1-based input row number of the batch's first row.
    pub first_row_number: u64,
}

/// The batch columns that form one series, and the series index of each label group.
pub struct Route {
    pub columns: Vec<usize>,
    /// Which rows the series get.
    pub join_mode: JoinMode,
    /// `None` for a group without a complete row in the slice.
    pub series_of_group: Vec<Option<usize>>,
}

impl Route {
    /// Iterates over the series that receive rows. An overflow series may repeat.
    pub fn iter_series_indices(&self) -> impl Iterator<Item = usize> {
        self.series_of_group.iter().flatten().copied()
    }
}

/// The index of the series in one series set.
pub struct Grouping {
    fields: FieldSelection,
    join_mode: JoinMode,
    by: Vec<String>,
    max_series: usize,
    index_by_id: BTreeMap<SeriesId, usize>,
    /// Field names that have a dedicated series.
    names: HashSet<Arc<str>>,
    /// Allocation-free lookup cache for `index_by_id`. Overflowed keys are excluded, which bounds its size.
    index_by_key: HashMap<Vec<u8>, usize>,
}

impl Grouping {
    pub fn new(
        fields: FieldSelection,
        join_mode: JoinMode,
        by: Vec<String>,
        max_series: usize,
    ) -> Self {
        Self {
            fields,
            join_mode,
            by,
            max_series,
            index_by_id: BTreeMap::new(),
            names: HashSet::default(),
            index_by_key: HashMap::default(),
        }
    }

    /// Adds the required value and label fields to `request`.
    pub fn extend_request(&self, request: &mut FieldRequest) {
        let add = |list: &mut Vec<String>, fields: &[String]| {
            for field in fields {
                if !list.contains(field) {
                    list.push(field.clone());
                }
            }
        };
        match &self.fields {
            FieldSelection::All => request.all_numeric_fields = true,
            FieldSelection::Separate(fields) => add(&mut request.values, fields),
            FieldSelection::Joint(fields) => {
                let fields = self.create_joint_fields(fields);
                if !request.joins.contains(&fields) {
                    request.joins.push(fields);
                }
            }
        }
        add(&mut request.labels, &self.by);
    }

    fn create_joint_fields(&self, names: &[String]) -> JointFields {
        JointFields {
            names: names.to_vec(),
            mode: self.join_mode,
        }
    }

    /// Renumbers the series, and removes those without a new index.
    pub fn reindex_series(&mut self, new_indices: &[Option<usize>]) {
        let reindex = |index: &mut usize| {
            new_indices[*index]
                .map(|new_index| *index = new_index)
                .is_some()
        };
        self.index_by_id.retain(|_, index| reindex(index));
        self.index_by_key.retain(|_, index| reindex(index));
        self.names = self
            .index_by_id
            .keys()
            .map(|id| id.series.clone())
            .collect();
    }

    fn would_overflow(&self, id: &SeriesId) -> bool {
        self.index_by_id.len() >= self.max_series && !self.index_by_id.contains_key(id)
    }

    /// Iterates over the series indices, sorted by name and labels.
    pub fn iter_sorted(&self) -> impl Iterator<Item = (&SeriesId, usize)> {
        self.index_by_id.iter().map(|(id, &index)| (id, index))
    }

    /// Returns the index of series `id`, or of its overflow series, and whether it overflowed. Calls `create` for a new series.
    pub fn get_or_insert_series(
        &mut self,
        mut id: SeriesId,
        create: impl FnOnce(&SeriesId),
    ) -> (usize, bool) {
        if self.would_overflow(&id) {
            id.overflow = true;
            id.labels = self
                .by
                .iter()
                .map(|name| (find_label_spelling(name, &id), OVERFLOW_LABEL.into()))
                .collect();
            if self.fields == FieldSelection::All && !self.names.contains(&id.series) {
                id.series = OVERFLOW_LABEL.into();
            }
        }
        let (next, overflow) = (self.index_by_id.len(), id.overflow);
        let index = *self.index_by_id.entry(id).or_insert_with_key(|id| {
            self.names.insert(id.series.clone());
            create(id);
            next
        });
        (index, overflow)
    }

    /// Resolves the series of the rows in `slice`. Calls `create` for each new series.
    /// Without `allows_overflow`, the error is the first row that would go to an overflow series.
    pub fn route(
        &mut self,
        slice: &BatchSlice,
        allows_overflow: bool,
        mut create: impl FnMut(&SeriesId, Vec<Field>),
    ) -> Result<Vec<Route>, usize> {
        let batch = slice.batch;
        let groups = batch.groups.as_ref().map_or(1, Groups::count_groups);
        let labels = BatchLabels::new(slice, &self.by);
        let (mut routes, mut new_series, mut key) = (Vec::new(), Vec::new(), Vec::new());
        for columns in self.list_column_sets(slice) {
            let name = &batch.columns[columns[columns.len() - 1]].name;
            let mut series_of_group = vec![None; groups];
            for (row, group) in find_first_rows(slice, &columns, self.join_mode, groups) {
                labels.write_key(name, group, &mut key);
                series_of_group[group] = self.index_by_key.get(&key).copied();
                if series_of_group[group].is_none() {
                    new_series.push((row, routes.len(), group, name));
                }
            }
            routes.push(Route {
                columns,
                join_mode: self.join_mode,
                series_of_group,
            });
        }
        // Sorted by row, so that the series admitted under the limit do not depend on batch boundaries.
        new_series.sort_unstable();
        for (row, route, group, name) in new_series {
            let route = &mut routes[route];
            let columns = route.columns.iter().map(|&column| &batch.columns[column]);
            let fields = columns.map(|column| Field {
                name: column.name.clone(),
                unit: column.unit.clone(),
            });
            let id = SeriesId {
                series: name.clone(),
                labels: labels
                    .iter_labels(group)
                    .map(|(name, value)| (name.into(), value.into()))
                    .collect(),
                overflow: false,
            };
            if !allows_overflow && self.would_overflow(&id) {
                return Err(row);
            }
            let (index, overflow) =
                self.get_or_insert_series(id, |id| create(id, fields.collect()));
            route.series_of_group[group] = Some(index);
            if !overflow {
                labels.write_key(name, group, &mut key);
                self.index_by_key.insert(key.clone(), index);
            }
        }
        Ok(routes)
    }

    fn list_column_sets(&self, slice: &BatchSlice) -> Vec<Vec<usize>> {
        let columns = &slice.batch.columns;
        let single_columns: Vec<usize> = match &self.fields {
            FieldSelection::Joint(fields) => {
                let fields = self.create_joint_fields(fields);
                return vec![
                    slice
                        .request
                        .find_joint_columns(&fields, columns.len())
                        .collect(),
                ];
            }
            FieldSelection::Separate(fields) => find_field_indices(fields, &slice.request.values),
            FieldSelection::All => (0..columns.len()).collect(),
        };
        // One field can be requested twice, by name and by column number.
        let mut seen = HashSet::default();
        single_columns
            .into_iter()
            .filter(|&column| seen.insert(&columns[column].name))
            .map(|column| vec![column])
            .collect()
    }
}

fn find_field_indices(fields: &[String], requested: &[String]) -> Vec<usize> {
    fields
        .iter()
        .filter_map(|field| requested.iter().position(|other| other == field))
        .collect()
}

/// Returns the input's spelling of the label `requested_name`.
fn find_label_spelling(requested_name: &str, id: &SeriesId) -> String {
    let spelled = id
        .labels
        .keys()
        .find(|name| name.trim().eq_ignore_ascii_case(requested_name.trim()));
    spelled.map_or(requested_name, String::as_str).into()
}

/// Returns `(row, group)` for the first complete row of each group.
fn find_first_rows(
    slice: &BatchSlice,
    columns: &[usize],
    join_mode: JoinMode,
    groups: usize,
) -> Vec<(usize, usize)> {
    let batch = slice.batch;
    let (mut seen, mut first_rows) = (vec![false; groups], Vec::new());
    for row in slice.rows.clone() {
        let group = batch
            .groups
            .as_ref()
            .map_or(0, |groups| groups.row_group_indices[row] as usize);
        if !seen[group]
            && join_mode.accepts_row(
                columns
                    .iter()
                    .map(|&column| batch.columns[column].values[row]),
            )
        {
            seen[group] = true;
            first_rows.push((row, group));
            if first_rows.len() == groups {
                break;
            }
        }
    }
    first_rows
}

/// The batch labels that one series set uses: its `--by` labels and those that the input adds.
struct BatchLabels<'a> {
    slice: &'a BatchSlice<'a>,
    label_indices: Vec<usize>,
}

impl<'a> BatchLabels<'a> {
    fn new(slice: &'a BatchSlice, by: &[String]) -> Self {
        let mut label_indices = find_field_indices(by, &slice.request.labels);
        label_indices.extend(
            slice.request.labels.len()
                ..slice
                    .batch
                    .groups
                    .as_ref()
                    .map_or(0, |groups| groups.names.len()),
        );
        Self {
            slice,
            label_indices,
        }
    }

    fn iter_labels(&self, group: usize) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.label_indices.iter().filter_map(move |&index| {
            let groups = self.slice.batch.groups.as_ref()?;
            let value = groups.get_label(group, index);
            let is_requested = index < self.slice.request.labels.len();
            (is_requested || !value.is_empty()).then(|| (&*groups.names[index], value))
        })
    }

    fn write_key(&self, name: &str, group: usize, key: &mut Vec<u8>) {
        key.clear();
        key.extend_from_slice(name.as_bytes());
        for part in self.iter_labels(group).flat_map(<[&str; 2]>::from) {
            key.push(KEY_SEPARATOR);
            key.extend_from_slice(part.as_bytes());
        }
    }
}
