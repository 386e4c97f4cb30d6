//! Lays out the steps of a series as a heat map over time, with quantile lines.

use super::time::{format_period, to_time_position};
use super::{Axis, Range};
use crate::report::Percentiles;
use crate::report::text::{format_count_with_noun, format_number, format_quantile_name};
use crate::types::TimeRange;
use serde::Serialize;

/// The probabilities of the quantile lines.
pub const LINE_PROBABILITIES: [f64; 2] = [0.5, 0.99];
/// The intensity of a cell with the typical peak share of a column.
pub const MAX_INTENSITY: u8 = 16;
/// The axis grows by up to this multiple of its length to include a short excursion.
const MAX_AXIS_GROWTH: f64 = 2.0;
/// Smaller shares of a column's rows are not drawn.
const MIN_CELL_SHARE: f64 = 1e-3;

/// (position, height) points.
pub type Polyline = Vec<(f64, f64)>;

/// The distribution of the rows in consecutive steps.
pub struct Bucket {
    pub period: TimeRange,
    pub count: u64,
    pub percentiles: Percentiles,
}

/// A heat map whose x-axis is time. Coordinates are axis positions in [0, 1].
pub struct Timeline {
    pub period: TimeRange,
    pub y: Axis,
    /// By ascending time. Periods without rows have no column.
    pub columns: Vec<Column>,
    /// Whether the first or last cell of a column includes rows beyond the axis.
    is_clipped: bool,
    /// The number of rows whose times are far from `period`.
    omitted_count: u64,
}

/// One bucket of a [`Timeline`].
#[derive(Serialize)]
pub struct Column {
    pub period: TimeRange,
    pub left: f64,
    pub right: f64,
    /// From the bottom cell up, each from 0 to [`MAX_INTENSITY`].
    pub intensities: Vec<u8>,
    /// The height of each quantile line, clamped to the axis.
    pub heights: [f64; 2],
    /// Its period, row count and quantiles.
    pub readout: Vec<String>,
}

impl Timeline {
    /// Lays out the ascending `buckets`, with `cell_count` cells each.
    pub fn new(
        quantity: String,
        buckets: &[Bucket],
        omitted_count: u64,
        log: Option<bool>,
        cell_count: usize,
    ) -> Option<Self> {
        let period = TimeRange {
            start: buckets.first()?.period.start,
            end: buckets.last()?.period.end,
        };
        let range = select_range(buckets, log)?;
        let edges = range.compute_edges(cell_count);
        let compute_shares = |bucket: &Bucket| -> Vec<f64> {
            let inner = edges[1..cell_count]
                .iter()
                .map(|&edge| bucket.percentiles.get_share_below(edge));
            let cumulative: Vec<_> = [0.0].into_iter().chain(inner).chain([1.0]).collect();
            cumulative
                .array_windows()
                .map(|[below, above]| above - below)
                .collect()
        };
        let shares: Vec<_> = buckets.iter().map(compute_shares).collect();
        // The median peak has full intensity, because buckets with few rows have far higher peaks.
        let mut peaks: Vec<_> = (shares.iter())
            .map(|shares| shares.iter().copied().fold(0.0, f64::max))
            .collect();
        peaks.sort_by(f64::total_cmp);
        let to_intensity = |&share: &f64| match share {
            ..MIN_CELL_SHARE => 0,
            _ => {
                let relative_share = (share / peaks[peaks.len() / 2]).min(1.0);
                (relative_share.powf(0.75) * f64::from(MAX_INTENSITY)).ceil() as u8
            }
        };
        let to_position = |time| to_time_position(period, time);
        let columns = buckets.iter().zip(&shares).map(|(bucket, shares)| Column {
            period: bucket.period,
            left: to_position(bucket.period.start),
            right: to_position(bucket.period.end),
            intensities: shares.iter().map(to_intensity).collect(),
            heights: LINE_PROBABILITIES
                .map(|p| range.to_position(bucket.get_quantile(p)).clamp(0.0, 1.0)),
            readout: bucket.describe(),
        });
        Some(Self {
            period,
            y: Axis::new(range, quantity),
            columns: columns.collect(),
            omitted_count,
            is_clipped: list_tail_values(buckets).any(|value| !range.contains(value)),
        })
    }

    /// Maps `time` to a position on the time axis.
    pub fn to_position(&self, time: f64) -> f64 {
        to_time_position(self.period, time)
    }

    /// The period, and notes on rows beyond the axes.
    pub fn format_caption(&self) -> String {
        let mut caption = format_period(self.period);
        if self.omitted_count > 0 {
            caption += &format!(
                "; {} far outside it",
                format_count_with_noun(self.omitted_count, "row")
            );
        }
        if self.is_clipped {
            caption += "; outliers are at the edges";
        }
        caption
    }

    /// Returns quantile line `line_index`, split where rows are missing.
    pub fn list_line_segments(&self, line_index: usize) -> Vec<Polyline> {
        let list_points = |columns: &[Column]| {
            let (first, last) = (&columns[0], &columns[columns.len() - 1]);
            let centres = columns
                .iter()
                .map(|column| (column.left.midpoint(column.right), column));
            let points = [(first.left, first)]
                .into_iter()
                .chain(centres)
                .chain([(last.right, last)]);
            points
                .map(|(position, column)| (position, column.heights[line_index]))
                .collect()
        };
        let is_adjacent = |a: &Column, b: &Column| b.left - a.right < 1e-6;
        self.columns
            .chunk_by(is_adjacent)
            .map(list_points)
            .collect()
    }
}

impl Bucket {
    fn get_quantile(&self, probability: f64) -> f64 {
        self.percentiles
            .get_quantile(probability)
            .unwrap_or(f64::NAN)
    }

    fn describe(&self) -> Vec<String> {
        let spread = (self.get_quantile(0.99) - self.get_quantile(0.01)).max(f64::MIN_POSITIVE);
        let quantiles = LINE_PROBABILITIES.map(|p| {
            format!(
                "{} {}",
                format_quantile_name(p),
                format_number(self.get_quantile(p), spread)
            )
        });
        let header = [
            format_period(self.period),
            format_count_with_noun(self.count, "row"),
        ];
        header.into_iter().chain(quantiles).collect()
    }
}

fn list_tail_values(buckets: &[Bucket]) -> impl Iterator<Item = f64> {
    buckets
        .iter()
        .flat_map(|bucket| [0.01, 0.99].map(|p| bucket.get_quantile(p)))
}

/// An incident is a small share of the rows, so the range is extended to the tails of every bucket.
fn select_range(buckets: &[Bucket], log: Option<bool>) -> Option<Range> {
    let values = buckets.iter().flat_map(|bucket| {
        (0..=14).map(|index| bucket.get_quantile(0.01 + 0.07 * f64::from(index)))
    });
    let bulk = Range::fit(values.collect(), 0.0, log, None)?;
    let limit = bulk.widen(MAX_AXIS_GROWTH);
    Some(
        list_tail_values(buckets)
            .filter(|&value| limit.contains(value))
            .fold(bulk, Range::include),
    )
}
