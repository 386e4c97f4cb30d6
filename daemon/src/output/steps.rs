//! Reads the steps of one series from the history, for the views.

use super::figure::Timeline;
use super::figure::labels::format_quantity;
use super::figure::time::round_interval;
use super::figure::timeline::Bucket;
use crate::history::{History, MergedSteps, StepQuery};
use crate::model::read_percentiles;
use crate::report::{Curves, Report};
use crate::types::{SeriesId, Settings, TimeRange};
use anyhow::Result;

/// The maximum number of times that a timeline's period is narrowed to the bulk of its rows.
const MAX_REFINEMENT_COUNT: usize = 4;
/// At most this fraction of the rows is omitted for having distant times.
const OUTLIER_SHARE_DIVISOR: u64 = 50;

/// The viewer's options for a [`Timeline`].
#[derive(Clone, Copy, Default, PartialEq)]
pub struct TimelineOptions {
    /// `None` for the whole history.
    pub period: Option<TimeRange>,
    /// Forces a logarithmic or linear scale; `None` selects automatically.
    pub log: Option<bool>,
    pub max_column_count: usize,
    pub cell_count: usize,
}

/// Returns `None` unless the series of `report` has distributions in the period.
pub fn layout_timeline(
    history: &History,
    report: &Report,
    options: TimelineOptions,
) -> Result<Option<Timeline>> {
    let Some((stored, id)) = history.get_time_range()?.zip(get_step_series(report)) else {
        return Ok(None);
    };
    let requested = options.period.unwrap_or(stored);
    let mut period = TimeRange {
        start: requested.start.max(stored.start),
        end: requested.end.min(stored.end),
    };
    let mut buckets = read_buckets(history, &id, period, options.max_column_count)?;
    let total_count = count_rows(&buckets);
    // One wrong timestamp would compress the other rows into one column.
    for _ in 0..MAX_REFINEMENT_COUNT {
        let Some(bulk) = find_bulk_period(&buckets)
            .filter(|bulk| 4.0 * (bulk.end - bulk.start) < period.end - period.start)
        else {
            break;
        };
        period = bulk;
        buckets = read_buckets(history, &id, period, options.max_column_count)?;
    }
    let quantity = format_quantity(&id.series, &report.unit);
    let omitted_count = total_count.saturating_sub(count_rows(&buckets));
    Ok(Timeline::new(
        quantity,
        &buckets,
        omitted_count,
        options.log,
        options.cell_count,
    ))
}

/// Returns the distribution in `period` of the series of `report`, or `None` if it has no rows there.
pub fn compute_period_report(
    history: &History,
    report: &Report,
    period: TimeRange,
) -> Result<Option<Report>> {
    let id = get_step_series(report);
    let is_series = |other: &SeriesId| Some(other) == id.as_ref();
    let reports =
        history.compute_reports(&build_query(period, &is_series), &Settings::default())?;
    Ok(reports.into_iter().next())
}

/// Returns the series whose steps are distributions: that of `report`, or that of its residuals.
pub fn get_step_series(report: &Report) -> Option<SeriesId> {
    match report.estimate.get_content().get_curves() {
        Curves::Distribution(_) => Some(report.id.clone()),
        Curves::Predictions(_) => Some(SeriesId {
            series: format!("{} residual", report.id.series).into(),
            ..report.id.clone()
        }),
        _ => None,
    }
}

fn read_buckets(
    history: &History,
    id: &SeriesId,
    period: TimeRange,
    max_count: usize,
) -> Result<Vec<Bucket>> {
    let is_series = |other: &SeriesId| other == id;
    // A round length is a multiple of the coarse steps, of which few must be read.
    let (min_seconds, step_seconds) = (
        (period.end - period.start) / max_count as f64,
        history.get_step_seconds(),
    );
    let mut steps = history.merge_steps(&StepQuery {
        bucket_seconds: Some(if min_seconds > step_seconds {
            round_interval(min_seconds)
        } else {
            step_seconds
        }),
        ..build_query(period, &is_series)
    })?;
    // Several models can have the same series.
    steps.dedup_by_key(|steps| steps.range);
    let read_bucket = |steps: &MergedSteps| {
        let (count, percentiles) = read_percentiles(&steps.accumulator)?;
        Ok(Bucket {
            period: steps.range,
            count,
            percentiles,
        })
    };
    let mut buckets = steps.iter().map(read_bucket).collect::<Result<Vec<_>>>()?;
    buckets.retain(|bucket| bucket.count > 0);
    Ok(buckets)
}

fn count_rows(buckets: &[Bucket]) -> u64 {
    buckets
        .iter()
        .map(|bucket| bucket.count)
        .fold(0, u64::saturating_add)
}

/// Returns the period of `buckets`, without small groups at its ends that lie beyond a long gap.
fn find_bulk_period(mut buckets: &[Bucket]) -> Option<TimeRange> {
    let max_outlier_count = count_rows(buckets) / OUTLIER_SHARE_DIVISOR;
    let get_period = |buckets: &[Bucket]| {
        Some(TimeRange {
            start: buckets.first()?.period.start,
            end: buckets.last()?.period.end,
        })
    };
    let get_gap = |buckets: &[Bucket], index: usize| {
        buckets[index].period.start - buckets[index - 1].period.end
    };
    while let Some(index) =
        (1..buckets.len()).max_by(|&a, &b| get_gap(buckets, a).total_cmp(&get_gap(buckets, b)))
    {
        let (before, after) = buckets.split_at(index);
        let (bulk, outliers) = if count_rows(before) > count_rows(after) {
            (before, after)
        } else {
            (after, before)
        };
        let period = get_period(bulk)?;
        if count_rows(outliers) > max_outlier_count
            || 2.0 * get_gap(buckets, index) < period.end - period.start
        {
            break;
        }
        buckets = bulk;
    }
    get_period(buckets)
}

fn build_query(period: TimeRange, filter: &(dyn Fn(&SeriesId) -> bool + Sync)) -> StepQuery<'_> {
    StepQuery {
        since: Some(period.start),
        until: Some(period.end),
        filter: Some(filter),
        kind: Some("density"),
        ..StepQuery::default()
    }
}
