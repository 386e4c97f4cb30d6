//! Adds step summaries to every tier, and deletes the steps that are no longer kept.

use super::database::{Codec, read_extent, read_metadata, read_tiers, write_metadata};
use super::tiers::{Tier, advance_tiers};
use crate::model::{StepModel, compute_step_start, get_max_plausible_tick};
use crate::state::v2::steps::{SeriesSteps, StepSummary};
use crate::types::{get_unix_time, seconds_to_ticks};
use anyhow::{Context, Result};
use rayon::prelude::*;
use rusqlite::{Connection, OptionalExtension};
use std::collections::BTreeMap;

/// The present for coarsening is this quantile of the rows' times, so that wrong clocks coarsen nothing.
const PRESENT_QUANTILE: f64 = 0.99;
/// Series are written in groups of this size, which bounds the memory for their existing steps.
const SERIES_PER_GROUP: usize = 64;
/// A group also ends at this size of new accumulators, which are copied for each tier.
const BYTES_PER_GROUP: usize = 4 << 20;

/// Summaries of one series, with its row ID and the index of its model.
type SeriesSummaries<'a> = ((i64, usize), Vec<&'a StepSummary>);

/// New rows for one row of the `steps` table.
struct StepUpdate<'a> {
    model: &'a dyn StepModel,
    series_row_id: i64,
    length: i64,
    summary: StepSummary,
    /// The compressed accumulator: the stored one, if any, and then its replacement.
    blob: Option<Vec<u8>>,
}

/// Adds `series_steps`, and returns the row ID of each of their series.
pub fn write_steps(
    connection: &Connection,
    series_steps: &[SeriesSteps],
    models: &[Box<dyn StepModel>],
) -> Result<Vec<i64>> {
    let tiers = read_tiers(connection)?;
    let row_ids = series_steps
        .iter()
        .map(|series| get_or_insert_series(connection, series));
    let row_ids: Vec<i64> = row_ids.collect::<Result<_>>()?;
    let mut summaries_by_series = BTreeMap::<_, Vec<&StepSummary>>::new();
    for (&row_id, series) in row_ids.iter().zip(series_steps) {
        summaries_by_series
            .entry((row_id, series.model_index))
            .or_default()
            .extend(&series.summaries);
    }
    for group in split_into_groups(summaries_by_series) {
        let updates = group
            .par_iter()
            .map(|&((row_id, model_index), ref summaries)| {
                let model = models.get(model_index).context("a step has no model")?;
                list_updates(&**model, row_id, summaries, &tiers)
            });
        apply_updates(
            connection,
            updates
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .flatten()
                .collect(),
        )?;
    }
    extend_extent(connection, series_steps, tiers[0].length)?;
    Ok(row_ids)
}

/// Splits a series between groups in time order. No group has a series twice.
fn split_into_groups<'a>(
    all_series: impl IntoIterator<Item = SeriesSummaries<'a>>,
) -> Vec<Vec<SeriesSummaries<'a>>> {
    let (mut groups, mut group, mut byte_count) = (Vec::new(), Vec::new(), 0);
    for (key, mut summaries) in all_series {
        summaries.sort_by_key(|summary| summary.start);
        let mut remaining = &summaries[..];
        while !remaining.is_empty() {
            let last_index = remaining.iter().position(|summary| {
                byte_count += summary.accumulator.len();
                byte_count >= BYTES_PER_GROUP
            });
            let prefix;
            (prefix, remaining) =
                remaining.split_at(last_index.map_or(remaining.len(), |index| index + 1));
            group.push((key, prefix.to_vec()));
            if last_index.is_some() || group.len() == SERIES_PER_GROUP {
                groups.push(std::mem::take(&mut group));
                byte_count = 0;
            }
        }
    }
    groups.push(group);
    groups
}

fn get_or_insert_series(connection: &Connection, series: &SeriesSteps) -> Result<i64> {
    let (labels, fields) = (
        serde_json::to_string(&series.labels)?,
        serde_json::to_string(&series.fields)?,
    );
    let key = (
        series.model_index as i64,
        &series.name,
        &labels,
        series.overflow,
        &fields,
    );
    let mut select = connection.prepare_cached(
        "SELECT id FROM series WHERE (model, name, labels, overflow, fields) = (?, ?, ?, ?, ?)",
    )?;
    match select.query_row(key, |row| row.get(0)).optional()? {
        Some(row_id) => Ok(row_id),
        None => Ok(connection
            .prepare_cached("INSERT INTO series VALUES (NULL, ?, ?, ?, ?, ?)")?
            .insert(key)?),
    }
}

/// Merges the summaries of one series into the steps of each tier.
fn list_updates<'a>(
    model: &'a dyn StepModel,
    series_row_id: i64,
    summaries: &[&StepSummary],
    tiers: &[Tier],
) -> Result<Vec<StepUpdate<'a>>> {
    let (mut updates, mut finer_start_index) = (Vec::<StepUpdate>::new(), 0);
    for &Tier { length, .. } in tiers {
        let mut parts: Vec<_> = if updates.is_empty() {
            summaries.to_vec()
        } else {
            updates[finer_start_index..]
                .iter()
                .map(|update| &update.summary)
                .collect()
        };
        parts.sort_by_key(|part| part.start);
        let get_start = |part: &StepSummary| compute_step_start(part.start, length);
        let merge_parts = |parts: &[&StepSummary]| {
            let accumulators: Vec<_> = parts.iter().map(|part| &part.accumulator[..]).collect();
            let summary = StepSummary {
                start: get_start(parts[0]),
                first_row: 0,
                row_count: parts
                    .iter()
                    .map(|part| part.row_count)
                    .fold(0, u64::saturating_add),
                accumulator: match accumulators[..] {
                    [only] => only.into(),
                    _ => model.merge_accumulators(&accumulators, true)?,
                },
            };
            Ok(StepUpdate {
                model,
                series_row_id,
                length,
                summary,
                blob: None,
            })
        };
        let merged: Vec<_> = parts
            .chunk_by(|first, second| get_start(first) == get_start(second))
            .map(merge_parts)
            .collect::<Result<_>>()?;
        finer_start_index = updates.len();
        updates.extend(merged);
    }
    Ok(updates)
}

fn apply_updates(connection: &Connection, mut updates: Vec<StepUpdate>) -> Result<()> {
    let mut select = connection.prepare_cached(
        "SELECT accumulator FROM steps WHERE (series, length, start) = (?, ?, ?)",
    )?;
    for update in &mut updates {
        let key = (update.series_row_id, update.length, update.summary.start);
        update.blob = select.query_row(key, |row| row.get(0)).optional()?;
    }
    updates
        .par_iter_mut()
        .try_for_each_init(Codec::default, |codec, update| {
            let accumulator = &mut update.summary.accumulator;
            if let Some(blob) = &update.blob {
                *accumulator = update.model.merge_accumulators(
                    &[&codec.decompress_accumulator(blob)?, accumulator],
                    true,
                )?;
            }
            update.blob = Some(codec.compress_accumulator(accumulator)?);
            anyhow::Ok(())
        })?;
    let mut upsert = connection.prepare_cached(
        "INSERT INTO steps VALUES (?, ?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET row_count = row_count + excluded.row_count, accumulator = excluded.accumulator",
    )?;
    for StepUpdate {
        series_row_id,
        length,
        summary,
        blob,
        ..
    } in updates
    {
        upsert.execute((
            series_row_id,
            length,
            summary.start,
            summary.row_count.cast_signed(),
            blob,
        ))?;
    }
    Ok(())
}

fn iter_summaries(series_steps: &[SeriesSteps]) -> impl Iterator<Item = &StepSummary> {
    series_steps.iter().flat_map(|series| &series.summaries)
}

fn extend_extent(
    connection: &Connection,
    series_steps: &[SeriesSteps],
    step_length: i64,
) -> Result<()> {
    let iter_starts = || {
        iter_summaries(series_steps).map(|summary| compute_step_start(summary.start, step_length))
    };
    let (extent, max_tick) = (read_extent(connection)?, get_max_plausible_tick());
    let iter_ends = || iter_starts().map(|start| start + step_length);
    let plausible_ends = iter_ends().filter(|&end| end <= max_tick.saturating_add(step_length));
    write_metadata(
        connection,
        "start",
        iter_starts()
            .chain(extent.as_ref().map(|extent| extent.start))
            .min(),
    )?;
    write_metadata(
        connection,
        "end",
        iter_ends().chain(extent.map(|extent| extent.end)).max(),
    )?;
    write_metadata(
        connection,
        "plausible_end",
        plausible_ends
            .chain(read_metadata(connection, "plausible_end")?)
            .max(),
    )
}

/// Coarsens and expires steps, relative to the bulk of `series_steps`. Steps from `max_tick` on are kept.
pub fn delete_old_steps(
    connection: &Connection,
    series_steps: &[SeriesSteps],
    retention: Option<i64>,
    max_tick: i64,
) -> Result<()> {
    let Some(now) = find_present(series_steps) else {
        return Ok(());
    };
    let mut tiers = read_tiers(connection)?;
    advance_tiers(
        &mut tiers,
        now.min(seconds_to_ticks(get_unix_time())),
        retention,
        max_tick,
    );
    let oldest_start = iter_summaries(series_steps)
        .map(|summary| summary.start)
        .min()
        .unwrap_or(i64::MAX);
    for Tier { length, first_tick } in tiers.iter().copied() {
        let update = "UPDATE tiers SET first_tick = ?2 WHERE length = ?1 AND first_tick != ?2";
        if connection.execute(update, (length, first_tick))? > 0 || oldest_start < first_tick {
            let delete = "DELETE FROM steps WHERE series IN (SELECT id FROM series) AND length = ? AND start < ?";
            connection.execute(delete, (length, first_tick.min(max_tick)))?;
        }
    }
    if let Some((coarsest, extent)) = tiers.last().zip(read_extent(connection)?)
        && extent.start < coarsest.first_tick
    {
        write_metadata(connection, "start", coarsest.first_tick)?;
        connection.execute("DELETE FROM series WHERE NOT EXISTS (SELECT 1 FROM steps WHERE steps.series = series.id)", [])?;
    }
    Ok(())
}

/// Returns the start of the step at [`PRESENT_QUANTILE`].
fn find_present(series_steps: &[SeriesSteps]) -> Option<i64> {
    let mut steps: Vec<_> = iter_summaries(series_steps)
        .map(|summary| (summary.start, summary.row_count as f64))
        .collect();
    steps.sort_by_key(|&(start, _)| start);
    let mut remaining_count =
        PRESENT_QUANTILE * steps.iter().map(|&(_, row_count)| row_count).sum::<f64>();
    let (start, _) = steps.into_iter().find(|&(_, row_count)| {
        remaining_count -= row_count;
        remaining_count <= 0.0
    })?;
    Some(start)
}
