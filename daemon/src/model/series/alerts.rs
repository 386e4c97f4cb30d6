//! Evaluates the rules of a series set, and finds the series that it cannot judge.

use super::grouping::BatchSlice;
use super::state::Series;
use super::{SeriesSet, TypedSeriesSet};
use crate::model::rules::{BatchTimes, RulePosition, RuleSubject};
use crate::model::{FieldSelection, Model};
use crate::report::Event;
use crate::types::SeriesId;
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::sync::Arc;

/// The number of series that one thread evaluates together.
const SERIES_PER_TASK: usize = 32;

impl<M: Model> TypedSeriesSet<M> {
    /// Routes the rows of `slice`, and evaluates the rules wherever they are due within it.
    pub(super) fn route_rows_with_rules(&mut self, slice: &BatchSlice) {
        let times = slice
            .batch
            .times
            .as_deref()
            .filter(|_| !slice.batch.has_wall_clock_times)
            .unwrap_or_default();
        let times = BatchTimes {
            times,
            is_recorded: slice.batch.is_recorded,
        };
        let mut rows = slice.rows.clone();
        while !rows.is_empty() {
            let due_index = self
                .rules
                .find_next_evaluation(rows.clone(), times, self.series.len());
            let end = due_index.unwrap_or(rows.end);
            if rows.start < end {
                self.route_rows(&BatchSlice {
                    rows: rows.start..end,
                    ..*slice
                });
            }
            rows.start = end;
            if due_index.is_some() {
                let next_time = self
                    .rules
                    .get_valid_time(times, end)
                    .filter(|_| end < rows.end);
                self.deferred_events = self.flush_and_evaluate_rules(
                    slice.first_row_number + end as u64 - 1,
                    next_time,
                    None,
                );
            }
        }
    }

    /// Returns the events of the buffered rows, and then those of the rules.
    pub(super) fn flush_and_evaluate_rules(
        &mut self,
        row: u64,
        next_time: Option<f64>,
        wall_time: Option<f64>,
    ) -> Vec<Event> {
        let mut events = self.flush_rows();
        let rules = &self.rules.rules[..];
        if rules.is_empty() {
            return events;
        }
        let position = RulePosition {
            row,
            data_time: self.rules.get_data_time(),
            next_time,
            wall_time,
        };
        let present = self.time.get_present().unwrap_or_default();
        let evaluate_series =
            |series: &mut Series<M>| series.evaluate_rules(rules, position, present);
        if self.series.len() > SERIES_PER_TASK {
            events.par_extend(
                self.series
                    .par_iter_mut()
                    .with_min_len(SERIES_PER_TASK)
                    .flat_map_iter(evaluate_series),
            );
        } else {
            events.extend(self.series.iter_mut().flat_map(evaluate_series));
        }
        // An input that has never had a row has no series, and is silent too.
        let has_series = !self.series.is_empty();
        if let Some(state) = &mut self.input_rules {
            let id = Arc::new(SeriesId {
                series: "input".into(),
                ..SeriesId::default()
            });
            state.has_new_rows = has_series;
            let position = RulePosition {
                next_time: None,
                ..position
            };
            state.evaluate_rules(
                rules,
                &RuleSubject {
                    id: &id,
                    unit: None,
                    samples: None,
                },
                position,
                &mut events,
            );
        }
        self.input_rules.take_if(|_| has_series);
        events
    }

    /// Implements [`SeriesSet::describe_missing_series`].
    pub(super) fn find_missing_series(&self) -> Option<String> {
        if self.rules.rules.is_empty() && self.alert_config.is_none() {
            return None;
        }
        let ids: BTreeSet<_> = self.series.iter().map(Series::get_id).collect();
        let field_count = ids
            .iter()
            .map(|id| &id.series)
            .collect::<BTreeSet<_>>()
            .len();
        match &self.get_merge_schema().fields {
            _ if ids.is_empty() => return Some(format!("`{}` has no rows", M::NAME)),
            FieldSelection::Separate(fields) if field_count < fields.len() => {
                return Some(format!(
                    "one of the fields {} has no rows",
                    fields.join(", ")
                ));
            }
            _ => {}
        }
        let is_sibling = |a: &SeriesId, b: &SeriesId| {
            a.series == b.series && a.labels.keys().eq(b.labels.keys())
        };
        let mut baseline_ids = self.alert_config.as_ref()?.baselines.keys();
        let missing = baseline_ids.find(|&id| {
            !id.overflow && !ids.contains(id) && ids.iter().any(|other| is_sibling(id, other))
        })?;
        Some(format!("`{missing}` is in --baseline, but has no rows"))
    }
}
