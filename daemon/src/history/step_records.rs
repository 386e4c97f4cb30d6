//! Decides when the record of a step is written.

use super::database::{History, read_series};
use super::query::{REPORTS_PER_GROUP, StepGroup, compute_group_reports};
use crate::model::StepModel;
use crate::report::Report;
use crate::state::v2::steps::SeriesSteps;
use crate::types::{get_unix_time, seconds_to_ticks};
use anyhow::Result;
use foldhash::HashMap;
use rusqlite::OptionalExtension;
use std::collections::BTreeMap;

/// The wall clock closes a step that ended at most this many ticks ago. An older step is from a replay.
const MAX_WALL_CLOCK_LAG: i64 = 60_000_000;

/// The steps that have rows which no record has included.
#[derive(Default)]
pub struct UnreportedSteps {
    /// By start and series row ID: whether the last commit added rows.
    steps: BTreeMap<(i64, i64), bool>,
    /// The start of the latest step of each series in the last commit, and of all in the last non-empty one.
    latest_start_by_series: HashMap<i64, i64>,
    latest_start: Option<i64>,
}

impl UnreportedSteps {
    /// Records a commit. `row_ids` identifies the series of `series_steps`.
    pub fn record_commit(&mut self, series_steps: &[SeriesSteps], row_ids: &[i64]) {
        self.steps
            .values_mut()
            .for_each(|is_active| *is_active = false);
        self.latest_start_by_series.clear();
        for (series, &row_id) in series_steps.iter().zip(row_ids) {
            for summary in &series.summaries {
                self.steps.insert((summary.start, row_id), true);
                let latest_start = self
                    .latest_start_by_series
                    .entry(row_id)
                    .or_insert(i64::MIN);
                *latest_start = summary.start.max(*latest_start);
            }
        }
        self.latest_start = self
            .latest_start_by_series
            .values()
            .copied()
            .max()
            .or(self.latest_start);
    }

    pub fn get_oldest_start(&self) -> Option<i64> {
        self.steps.keys().next().map(|&(start, _)| start)
    }

    /// Passes the records of the closed steps, or with `is_final` of all, to `emit_reports` in time order.
    ///
    /// A step is closed once its series has a later one, or once it is idle and the present has passed it.
    pub fn report_steps(
        &mut self,
        history: &History,
        models: &[Box<dyn StepModel>],
        is_final: bool,
        mut emit_reports: impl FnMut(Vec<Report>),
    ) -> Result<()> {
        let (length, wall_clock_tick) = (history.step_length, seconds_to_ticks(get_unix_time()));
        let is_closed = |&(start, row_id): &(i64, i64), is_active: &mut bool| {
            let has_ended = self.latest_start > Some(start)
                || (0..MAX_WALL_CLOCK_LAG).contains(&(wall_clock_tick - start - length));
            is_final
                || self.latest_start_by_series.get(&row_id) > Some(&start)
                || (!*is_active && has_ended)
        };
        let keys: Vec<_> = self
            .steps
            .extract_if(.., is_closed)
            .map(|(key, _)| key)
            .collect();
        if keys.is_empty() {
            return Ok(());
        }
        let series = read_series(&history.lock_connection())?;
        let series: HashMap<_, _> = series
            .into_iter()
            .map(|series| (series.row_id, series))
            .collect();
        let mut keys: Vec<_> = keys
            .into_iter()
            .filter_map(|(start, row_id)| Some((start, series.get(&row_id)?)))
            .collect();
        keys.sort_by_key(|&(start, series)| (start, series.model_index, &series.id));
        for keys in keys.chunks(REPORTS_PER_GROUP) {
            let (connection, mut groups) = (history.lock_connection(), Vec::new());
            for &(start, series) in keys {
                let mut select = connection.prepare_cached(
                    "SELECT accumulator FROM steps WHERE (series, length, start) = (?, ?, ?)",
                )?;
                let blob = select
                    .query_row((series.row_id, length, start), |row| row.get(0))
                    .optional()?;
                groups.extend(blob.map(|blob| StepGroup {
                    model_index: series.model_index,
                    id: series.id.clone(),
                    fields: series.fields.clone(),
                    ticks: start..start + length,
                    blobs: vec![(start, blob)],
                }));
            }
            drop(connection);
            emit_reports(compute_group_reports(groups, models)?);
        }
        Ok(())
    }
}
