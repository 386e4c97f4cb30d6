//! Summarizes the rows of a series by time step, and reports on merged summaries.

use super::estimators::DensityModel;
use super::options::SeriesArgs;
use super::rows::RowBuffer;
use super::series::parse_model_flags;
use super::{Accumulator, EstimateContext, Field, Model, Rows};
use crate::report::Report;
use crate::state::v2::steps::StepSummary;
use crate::types::{SeriesId, Settings, TimeRange, seconds_to_ticks};
use anyhow::Result;
use clap::FromArgMatches;
use std::ops::Range;

/// Timestamps are clamped to this many ticks, so that the end of a step cannot overflow.
pub const MAX_STEP_TICK: i64 = 1 << 61;

/// Returns the first tick of the step of `length` ticks that contains `tick`.
pub fn compute_step_start(tick: i64, length: i64) -> i64 {
    let tick = tick.clamp(-MAX_STEP_TICK, MAX_STEP_TICK);
    tick - tick.rem_euclid(length)
}

/// The steps of one series since they were last taken.
pub struct StepBuffer {
    /// In ticks.
    step_length: i64,
    rows: RowBuffer,
    summaries: Vec<StepSummary>,
}

impl StepBuffer {
    pub fn new(step_length: i64, field_count: usize) -> Self {
        Self {
            step_length,
            rows: RowBuffer::new(field_count),
            summaries: Vec::new(),
        }
    }

    /// Buffers rows, and summarizes the buffer once it has `max_row_count` rows.
    pub fn insert_rows<S: Accumulator>(&mut self, rows: &Rows, max_row_count: usize) {
        self.rows.extend(&Rows {
            row_numbers: &[],
            ..*rows
        });
        if self.rows.count_rows() >= max_row_count {
            self.summarize_rows::<S>(max_row_count / 2);
        }
    }

    /// Inserts a serialized accumulator of `row_count` rows at `time`.
    pub fn insert_accumulator(&mut self, accumulator: &[u8], row_count: u64, time: f64) {
        let start = compute_step_start(seconds_to_ticks(time), self.step_length);
        self.summaries.push(StepSummary {
            start,
            first_row: 0,
            row_count,
            accumulator: accumulator.into(),
        });
    }

    /// Returns the summaries of all rows since the last call.
    pub fn take_summaries<S: Accumulator>(&mut self) -> Vec<StepSummary> {
        self.summarize_rows::<S>(0);
        std::mem::take(&mut self.summaries)
    }

    /// Summarizes every step, except for a last one of at most `max_kept_count` rows, which may still grow.
    fn summarize_rows<S: Accumulator>(&mut self, max_kept_count: usize) {
        let Self {
            step_length,
            rows,
            summaries,
        } = self;
        let steps = rows
            .with_rows(|rows| split_steps(rows.times, *step_length))
            .unwrap_or_else(|| {
                rows.sort_by_time_key(|time| {
                    compute_step_start(seconds_to_ticks(time), *step_length)
                });
                rows.with_rows(|rows| split_steps(rows.times, *step_length))
                    .unwrap_or_default()
            });
        let is_kept = steps
            .last()
            .is_some_and(|(_, range)| range.len() <= max_kept_count);
        let steps = &steps[..steps.len() - usize::from(is_kept)];
        rows.with_rows(|rows| {
            summaries.extend(steps.iter().map(|(start, range)| {
                let columns: Vec<_> = rows
                    .columns
                    .iter()
                    .map(|column| &column[range.clone()])
                    .collect();
                StepSummary {
                    start: *start,
                    first_row: 0,
                    row_count: range.len() as u64,
                    accumulator: S::summarize_rows(&columns),
                }
            }));
        });
        rows.drop_first_rows(steps.last().map_or(0, |(_, range)| range.end));
    }
}

/// Returns the start and the rows of each step, or `None` if the steps of `times` are not ascending.
fn split_steps(times: &[f64], step_length: i64) -> Option<Vec<(i64, Range<usize>)>> {
    let (mut steps, mut index) = (Vec::<(i64, Range<usize>)>::new(), 0);
    while let Some(&time) = times.get(index) {
        let start = compute_step_start(seconds_to_ticks(time), step_length);
        let is_inside =
            |&&time: &&f64| (start..start + step_length).contains(&seconds_to_ticks(time));
        let end = index + 1 + times[index + 1..].iter().take_while(is_inside).count();
        if steps
            .last()
            .is_some_and(|&(previous_start, _)| previous_start > start)
        {
            return None;
        }
        steps.push((start, index..end));
        index = end;
    }
    Some(steps)
}

/// The operations of a model on the serialized accumulators of steps.
pub trait StepModel: Send + Sync {
    /// Returns the `type` of the model's records.
    fn get_record_type(&self) -> &'static str;

    /// Merges untrusted accumulators, oldest first. With `is_compact`, the result is sized for storage.
    fn merge_accumulators(&self, accumulators: &[&[u8]], is_compact: bool) -> Result<Vec<u8>>;

    /// See [`Accumulator::pool_serialized`].
    fn pool_accumulators(&self, accumulators: &[&[u8]]) -> Result<Vec<u8>>;

    /// Computes the report of an untrusted accumulator.
    fn compute_report(
        &self,
        id: SeriesId,
        fields: &[Field],
        range: TimeRange,
        accumulator: &[u8],
    ) -> Result<Report>;
}

/// The accumulator of a model's residuals.
pub type ResidualAccumulator = <DensityModel as Model>::Accumulator;

/// Whether the steps of `M` hold the distribution of its residuals, because it has no accumulator.
pub const fn has_residual_steps<M: Model>() -> bool {
    size_of::<M::Accumulator>() == 0
}

/// Creates the model of the steps of `M`.
pub fn create_step_model<M: Model>(settings: Settings) -> Result<Box<dyn StepModel>> {
    if has_residual_steps::<M>() {
        return create_step_model::<DensityModel>(Settings::default());
    }
    let matches = parse_model_flags::<M>(&settings)?;
    let mut series_args = SeriesArgs::from_arg_matches(&matches)?;
    Ok(Box::new(TypedStepModel(M::new(
        M::Args::from_arg_matches(&matches)?,
        &mut series_args,
    )?)))
}

struct TypedStepModel<M>(M);

impl<M: Model> StepModel for TypedStepModel<M> {
    fn get_record_type(&self) -> &'static str {
        self.0.get_record_type()
    }

    fn merge_accumulators(&self, accumulators: &[&[u8]], is_compact: bool) -> Result<Vec<u8>> {
        let mut total = M::Accumulator::create_empty();
        accumulators
            .iter()
            .try_for_each(|accumulator| total.merge_serialized(accumulator, 1.0))?;
        Ok(if is_compact {
            total.into_compact_bytes()
        } else {
            total.into_bytes()
        })
    }

    fn pool_accumulators(&self, accumulators: &[&[u8]]) -> Result<Vec<u8>> {
        M::Accumulator::pool_serialized(accumulators)
    }

    fn compute_report(
        &self,
        id: SeriesId,
        fields: &[Field],
        range: TimeRange,
        accumulator: &[u8],
    ) -> Result<Report> {
        anyhow::ensure!(
            fields.len() == self.0.get_fields().count_fields_per_series(),
            "series `{id}` has {} fields, which does not match its model",
            fields.len()
        );
        let mut total = M::Accumulator::create_empty();
        total.merge_serialized(accumulator, 1.0)?;
        let context = EstimateContext {
            fields,
            now: None,
            needs_details: true,
        };
        let unit = fields.last().and_then(|field| field.unit.clone());
        let estimate = self
            .0
            .compute_estimate(&mut total, &M::Tracker::default(), &context);
        Ok(Report {
            time_range: Some(range),
            ..Report::new(self.get_record_type(), id, unit, estimate)
        })
    }
}
