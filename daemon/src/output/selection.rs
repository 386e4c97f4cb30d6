//! Selects and orders the series that an output presents.

use super::figure::labels::{self, Severity, Status};
use crate::report::{Report, Snapshot, Statistic};
use foldhash::{HashMap, HashSet};
use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

/// In a live view, row counts within this factor are tied, so that the order is stable.
const LIVE_COUNT_TOLERANCE: f64 = 1.25;

/// The flags that select series and the content of their records.
#[derive(clap::Args, Clone, Copy, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct Selection {
    /// Order series by count, mean, max or a quantile such as p99, largest first
    #[arg(long, value_name = "KEY")]
    pub sort: Option<Statistic>,

    /// Show only the first N series, by --sort or else by count
    #[arg(long, value_name = "N", value_parser = parse_series_count)]
    top: Option<usize>,

    /// Leave the curves of JSON records empty
    #[arg(long)]
    no_curves: bool,

    /// Write JSON records only for series that changed since the last report; the final report has all
    #[arg(long)]
    changed_only: bool,
}

/// One line of a table of series.
pub struct RankedSeries<'a> {
    /// The index in [`Snapshot::reports`].
    pub index: usize,
    pub report: &'a Arc<Report>,
    /// Its fraction of the rows of its field and model; `None` without labels.
    pub share: Option<f64>,
}

fn parse_series_count(text: &str) -> Result<usize, &'static str> {
    (text.parse().ok().filter(|&count| count > 0))
        .ok_or("expected a number of series, at least 1; omit --top to show all")
}

impl Selection {
    /// Returns the statistic that orders the series, if any flag requires an order.
    pub fn get_sort_key(self) -> Option<Statistic> {
        self.sort.or(self.top.map(|_| Statistic::Count))
    }

    /// The statistics in the table of a live view: p50, p99 and the sort key.
    pub fn list_table_statistics(self) -> Vec<Statistic> {
        [0.5, 0.99]
            .map(Statistic::Quantile)
            .into_iter()
            .chain(self.sort)
            .collect()
    }

    /// Applies `--sort` and `--top`. Without them, the order is that of `reports`.
    pub fn rank_series(self, reports: &[Arc<Report>]) -> Vec<RankedSeries<'_>> {
        self.apply_ranking(list_series(reports))
    }

    /// Like [`Selection::rank_series`], but by default in natural order: `s2` precedes `s10`.
    pub fn rank_for_table(self, reports: &[Arc<Report>]) -> Vec<RankedSeries<'_>> {
        self.apply_ranking(list_in_natural_order(reports))
    }

    /// Like [`Selection::rank_series`], but by default alerting series are first, then busy ones.
    pub fn rank_for_live_view(self, snapshot: &Snapshot) -> Vec<RankedSeries<'_>> {
        let mut series = list_in_natural_order(&snapshot.reports);
        if are_comparisons(&series) {
            return self.apply_ranking(series);
        }
        let max_count = series.iter().map(|entry| get_row_count(entry.report)).max();
        series.sort_by_cached_key(|entry| {
            let count = get_row_count(entry.report);
            let activity = if snapshot.is_final() {
                count as i64
            } else {
                (count as f64 / max_count.unwrap_or(1) as f64).log(LIVE_COUNT_TOLERANCE) as i64
            };
            let severity = Status::from_report(entry.report).map(|status| status.severity);
            Reverse((severity == Some(Severity::Alert), activity))
        });
        self.apply_ranking(series)
    }

    /// Series without the statistic are last, by descending row count.
    fn apply_ranking(self, mut series: Vec<RankedSeries<'_>>) -> Vec<RankedSeries<'_>> {
        if let Some(key) = self
            .get_sort_key()
            .filter(|_| self.sort.is_some() || !are_comparisons(&series))
        {
            let get_value = |entry: &RankedSeries| {
                let value = key.evaluate(entry.report.estimate.get_content());
                (
                    value.is_some(),
                    value.unwrap_or(get_row_count(entry.report) as f64),
                )
            };
            series.sort_by(|a, b| {
                let (a, b) = (get_value(a), get_value(b));
                b.0.cmp(&a.0).then(b.1.total_cmp(&a.1))
            });
        }
        series.truncate(self.top.unwrap_or(usize::MAX));
        series
    }

    /// Applies `--changed-only`, given the reports that were current before `snapshot`.
    pub fn build_change_filter(
        self,
        snapshot: &Snapshot,
        previous: &[Arc<Report>],
    ) -> impl Fn(&Arc<Report>) -> bool + use<> {
        let reports = previous
            .iter()
            .filter(|_| self.changed_only && !snapshot.is_final());
        let written: HashSet<_> = reports.map(|report| Arc::as_ptr(report).addr()).collect();
        move |report| !written.contains(&Arc::as_ptr(report).addr())
    }

    /// Applies `--no-curves`.
    pub fn trim_report(self, report: &Report) -> Cow<'_, Report> {
        let mut report = Cow::Borrowed(report);
        if self.no_curves {
            report.to_mut().clear_curves();
        }
        report
    }
}

fn get_row_count(report: &Report) -> u64 {
    report.estimate.get_content().get_row_count()
}

/// Series with an equal key measure the same quantity, and differ only in their labels.
pub fn get_quantity_key(report: &Report) -> (&str, &str, &[Arc<str>]) {
    let predictors = report.estimate.get_content().get_predictors();
    (report.kind, &report.id.series, predictors)
}

fn list_series(reports: &[Arc<Report>]) -> Vec<RankedSeries<'_>> {
    let mut totals = HashMap::<_, f64>::default();
    for report in reports {
        *totals.entry(get_quantity_key(report)).or_default() += get_row_count(report) as f64;
    }
    let entries = reports.iter().enumerate().map(|(index, report)| {
        let share = get_row_count(report) as f64 / totals[&get_quantity_key(report)];
        RankedSeries {
            index,
            report,
            share: (!report.id.labels.is_empty() && share.is_finite()).then_some(share),
        }
    });
    entries.collect()
}

/// Comparisons are already ordered, by verdict and size of change.
fn are_comparisons(series: &[RankedSeries]) -> bool {
    series
        .first()
        .is_some_and(|entry| entry.report.estimate.as_comparison().is_some())
}

fn list_in_natural_order(reports: &[Arc<Report>]) -> Vec<RankedSeries<'_>> {
    let mut series = list_series(reports);
    if !are_comparisons(&series) {
        series.sort_by_cached_key(|entry| build_natural_key(&labels::format_title(entry.report)));
    }
    series
}

/// Prefixes each run of digits with its length, so that byte order is numeric order.
fn build_natural_key(text: &str) -> Vec<u8> {
    let mut key = Vec::new();
    for run in text
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
    {
        if run[0].is_ascii_digit() {
            key.extend([b'0', run.len().min(255) as u8]);
        }
        key.extend(run);
    }
    key
}
