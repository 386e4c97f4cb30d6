//! Merges the steps in a time range.

use super::database::{
    Codec, History, SeriesRow, load_step_models, read_extent, read_series, read_tiers,
};
use super::tiers::{align_range, plan_reads};
use crate::model::{Field, MAX_STEP_TICK, StepModel, compute_step_start};
use crate::report::Report;
use crate::types::{SeriesId, Settings, TimeRange, seconds_to_ticks};
use anyhow::{Context, Result};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::ops::Range;

/// The number of reports that are computed at once when they are streamed.
pub(super) const REPORTS_PER_GROUP: usize = 512;

/// Selects and groups steps. The default merges each series over all time.
#[derive(Clone, Copy, Default)]
pub struct StepQuery<'a> {
    /// The start of the range in Unix seconds. It moves back to the start of a stored step.
    pub since: Option<f64>,
    /// The end of the range in Unix seconds. It moves forward to the end of a stored step.
    pub until: Option<f64>,
    /// Gives a result for each non-empty bucket of this length, rounded up to whole steps and aligned to the epoch.
    pub bucket_seconds: Option<f64>,
    /// Selects series.
    pub filter: Option<&'a (dyn Fn(&SeriesId) -> bool + Sync)>,
    /// The labels to keep. Series that differ only in others are merged.
    pub by: Option<&'a [String]>,
    /// Selects models by record type, such as `density`.
    pub kind: Option<&'a str>,
}

/// The merged steps of one series in one range.
#[derive(Clone, Debug)]
pub struct MergedSteps {
    /// The record type of the model.
    pub kind: &'static str,
    /// The series, with the labels that the query keeps.
    pub id: SeriesId,
    /// The fields of the series.
    pub fields: Vec<Field>,
    /// The range that the steps cover.
    pub range: TimeRange,
    /// The argument for [`Accumulator::merge_serialized`](crate::model::Accumulator::merge_serialized).
    pub accumulator: Vec<u8>,
}

type StepModels = Vec<Box<dyn StepModel>>;

/// The compressed steps of one result.
pub(super) struct StepGroup {
    pub model_index: usize,
    pub id: SeriesId,
    pub fields: Vec<Field>,
    pub ticks: Range<i64>,
    /// Each with the first tick of its step, which the steps of pooled series share.
    pub blobs: Vec<(i64, Vec<u8>)>,
}

impl History {
    /// Returns the merged steps of each selected series that has rows in the range, ordered by bucket, model and series.
    pub fn merge_steps(&self, query: &StepQuery) -> Result<Vec<MergedSteps>> {
        let (models, groups) = self.read_groups(query, &Settings::default())?;
        (groups.into_par_iter())
            .map_init(Codec::default, |codec, group| {
                group.merge_blobs(&models, codec)
            })
            .collect()
    }

    /// Like [`History::merge_steps`], but returns reports, with `overrides` in place of the stored report flags.
    pub fn compute_reports(&self, query: &StepQuery, overrides: &Settings) -> Result<Vec<Report>> {
        let (models, groups) = self.read_groups(query, overrides)?;
        compute_group_reports(groups, &models)
    }

    /// Like [`History::compute_reports`], but passes the reports to `emit_reports` in groups, which bounds their memory.
    pub fn stream_reports(
        &self,
        query: &StepQuery,
        overrides: &Settings,
        mut emit_reports: impl FnMut(Vec<Report>),
    ) -> Result<()> {
        let (models, groups) = self.read_groups(query, overrides)?;
        let mut groups = groups.into_iter();
        while groups.len() > 0 {
            emit_reports(compute_group_reports(
                groups.by_ref().take(REPORTS_PER_GROUP).collect(),
                &models,
            )?);
        }
        Ok(())
    }

    /// Returns the finest stored step that contains `time`, or an empty range if `time` is a step boundary.
    pub fn find_step_range(&self, time: f64) -> Result<TimeRange> {
        let mut connection = self.lock_connection();
        let tick = seconds_to_ticks(time).clamp(-MAX_STEP_TICK, MAX_STEP_TICK);
        let step = align_range(&read_tiers(&*connection.transaction()?)?, tick..tick + 1);
        Ok(TimeRange::from_ticks(
            step.start,
            if step.start == tick { tick } else { step.end },
        ))
    }

    /// Reads in one transaction, so that a concurrent commit is seen completely or not at all.
    fn read_groups(
        &self,
        query: &StepQuery,
        overrides: &Settings,
    ) -> Result<(StepModels, Vec<StepGroup>)> {
        let mut connection = self.lock_connection();
        let transaction = connection.transaction()?;
        let (models, tiers) = (
            load_step_models(&transaction, overrides)?,
            read_tiers(&transaction)?,
        );
        let extent = read_extent(&transaction)?.unwrap_or_default();
        let requested = query.since.map_or(i64::MIN, seconds_to_ticks)
            ..query.until.map_or(i64::MAX, seconds_to_ticks);
        let range = intersect_ranges(&requested, &extent);
        if range.is_empty() {
            return Ok((models, Vec::new()));
        }
        let range = align_range(&tiers, range);
        let covered = intersect_ranges(&range, &extent);
        let bucket_length = query.bucket_seconds.map(|seconds| {
            let length = seconds_to_ticks(seconds).clamp(1, MAX_STEP_TICK / 2);
            compute_step_start(length - 1, self.step_length) + self.step_length
        });
        let reads = plan_reads(&tiers, range, bucket_length);

        let mut series = read_series(&transaction)?;
        series.retain(
            |SeriesRow {
                 id, model_index, ..
             }| {
                let kind = models
                    .get(*model_index)
                    .map(|model| model.get_record_type());
                query.kind.is_none_or(|requested| kind == Some(requested))
                    && query.filter.is_none_or(|filter| filter(id))
            },
        );
        let mut statement = transaction.prepare_cached(
            "SELECT start, accumulator FROM steps WHERE series = ? AND length = ? AND start >= ? AND start < ? ORDER BY start",
        )?;
        let mut groups = BTreeMap::new();
        for (series_index, (target, row_ids)) in
            regroup_series(series, query.by).into_iter().enumerate()
        {
            for ((length, read), row_id) in reads
                .iter()
                .flat_map(|read| row_ids.iter().map(move |row_id| (read, row_id)))
            {
                let mut rows = statement.query((row_id, length, read.start, read.end))?;
                while let Some(row) = rows.next()? {
                    let start: i64 = row.get(0)?;
                    let bucket = bucket_length.map_or(covered.clone(), |bucket_length| {
                        let bucket_start = compute_step_start(start, bucket_length);
                        let step_end = start + length;
                        intersect_ranges(
                            &(bucket_start..step_end.max(bucket_start + bucket_length)),
                            &covered,
                        )
                    });
                    let group = groups
                        .entry((bucket.start, series_index))
                        .or_insert_with(|| StepGroup {
                            model_index: target.model_index,
                            id: target.id.clone(),
                            fields: target.fields.clone(),
                            ticks: bucket.clone(),
                            blobs: Vec::new(),
                        });
                    group.ticks.end = group.ticks.end.max(bucket.end);
                    group.blobs.push((start, row.get(1)?));
                }
            }
        }
        Ok((models, groups.into_values().collect()))
    }
}

fn intersect_ranges(first: &Range<i64>, second: &Range<i64>) -> Range<i64> {
    first.start.max(second.start)..first.end.min(second.end)
}

/// Returns each result's series, in order, with the row IDs that it merges. Different units stay apart.
fn regroup_series(mut series: Vec<SeriesRow>, by: Option<&[String]>) -> Vec<(SeriesRow, Vec<i64>)> {
    if let Some(names) = by {
        series
            .iter_mut()
            .for_each(|row| row.id.retain_labels(names));
    }
    // A series without a unit comes last, and joins one that has a unit.
    let get_key = |row: &SeriesRow| {
        let units: Vec<_> = row
            .fields
            .iter()
            .map(|field| std::cmp::Reverse(field.unit.clone()))
            .collect();
        (row.model_index, row.id.clone(), units)
    };
    series.sort_by_cached_key(get_key);
    let mut groups: Vec<(SeriesRow, Vec<i64>)> = Vec::new();
    for row in series {
        let is_compatible = |target: &SeriesRow| {
            (target.model_index, &target.id) == (row.model_index, &row.id)
                && (row.fields.iter().zip(&target.fields))
                    .all(|(field, other)| field.unit.is_none() || field.unit == other.unit)
        };
        match groups
            .last_mut()
            .filter(|(target, _)| is_compatible(target))
        {
            Some((_, row_ids)) => row_ids.push(row.row_id),
            None => {
                let row_ids = vec![row.row_id];
                groups.push((row, row_ids));
            }
        }
    }
    groups
}

impl StepGroup {
    fn merge_blobs(
        mut self,
        models: &[Box<dyn StepModel>],
        codec: &mut Codec,
    ) -> Result<MergedSteps> {
        let model = models
            .get(self.model_index)
            .context("a stored series has no model")?;
        self.blobs.sort_by_key(|&(start, _)| start);
        let pool_step = |blobs: &[(i64, Vec<u8>)]| {
            let parts = blobs
                .iter()
                .map(|(_, blob)| codec.decompress_accumulator(blob));
            combine_accumulators(parts, |parts| model.pool_accumulators(parts))
        };
        let steps = self.blobs.chunk_by(|a, b| a.0 == b.0).map(pool_step);
        let accumulator =
            combine_accumulators(steps, |steps| model.merge_accumulators(steps, false))?;
        Ok(MergedSteps {
            kind: model.get_record_type(),
            id: self.id,
            fields: self.fields,
            range: TimeRange::from_ticks(self.ticks.start, self.ticks.end),
            accumulator,
        })
    }
}

/// Returns the only accumulator unchanged, or else the result of `combine`.
fn combine_accumulators(
    accumulators: impl Iterator<Item = Result<Vec<u8>>>,
    combine: impl FnOnce(&[&[u8]]) -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    match <[_; 1]>::try_from(accumulators.collect::<Result<Vec<_>>>()?) {
        Ok([only]) => Ok(only),
        Err(several) => combine(&Vec::from_iter(several.iter().map(Vec::as_slice))),
    }
}

pub(super) fn compute_group_reports(
    groups: Vec<StepGroup>,
    models: &[Box<dyn StepModel>],
) -> Result<Vec<Report>> {
    let compute_report = |codec: &mut Codec, group: StepGroup| {
        let model_index = group.model_index;
        let MergedSteps {
            id,
            fields,
            range,
            accumulator,
            ..
        } = group.merge_blobs(models, codec)?;
        models[model_index].compute_report(id, &fields, range, &accumulator)
    };
    groups
        .into_par_iter()
        .map_init(Codec::default, compute_report)
        .collect()
}
