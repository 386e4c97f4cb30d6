//! The report of `densight compare`.

use super::text::{align_columns, format_count, format_number, format_quantile_name};
use super::{Curves, Density, EstimateContent, Gauge, Metric, Statistic, TableRow, format_cell};
use serde::{Serialize, Serializer};

const CHANGED: Metric = (
    "changed",
    "1 if the distribution changed significantly, 0 if it did not.",
);
const QUANTILE_CHANGE: Metric = (
    "quantile_change",
    "The quantile at probability p after, minus before.",
);

/// The height of the plot in a summary, including the axes.
const PLOT_LINES: u16 = 10;

/// The result of a comparison, in the order in which series are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The distributions differ significantly.
    Changed,
    /// The series has no rows after.
    OnlyBefore,
    /// The series has no rows before.
    OnlyAfter,
    /// No change is significant, but there are too few independent rows to exclude one.
    Inconclusive,
    /// There are enough rows, and no change is significant.
    Unchanged,
}

impl Verdict {
    /// Returns the text that every output uses.
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::OnlyBefore => "only before",
            Self::OnlyAfter => "only after",
            Self::Inconclusive => "cannot tell",
            Self::Unchanged => "unchanged",
        }
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.get_name())
    }
}

/// The distribution of one series before and after.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// Whether the verdict is [`Verdict::Changed`].
    pub changed: bool,
    /// The verdict.
    pub verdict: Verdict,
    /// The maximum difference of 2·asin √F, from 0 to π; `None` if a side has no rows.
    pub effect_size: Option<f32>,
    /// The change of each quantile, by ascending probability.
    #[serde(serialize_with = "serialize_changes")]
    pub changes: Vec<QuantileChange>,
    /// The first side.
    pub before: Density,
    /// The second side.
    pub after: Density,
    /// Whether a summary has a plot and a table for this series, or a single line.
    #[serde(skip)]
    pub is_detailed: bool,
}

/// A quantile after, minus the same quantile before.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct QuantileChange {
    /// The quantile's probability.
    #[serde(skip)]
    pub probability: f64,
    /// The difference; `None` if a side has no rows.
    pub change: Option<f64>,
    /// The lower end of its 95% interval; `None` if too few independent rows lie beyond the quantile.
    pub lower: Option<f64>,
    /// The upper end.
    pub upper: Option<f64>,
}

fn serialize_changes<S: Serializer>(
    changes: &[QuantileChange],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(
        changes
            .iter()
            .map(|change| (change.probability.to_string(), change)),
    )
}

impl Comparison {
    /// Returns each quantile's value before and after, with its change.
    fn iter_quantiles(&self) -> impl Iterator<Item = ([Option<f64>; 2], &QuantileChange)> {
        let sides = self.before.quantiles.iter().zip(&self.after.quantiles);
        sides
            .map(|(before, after)| [before.1, after.1])
            .zip(&self.changes)
    }

    /// Formats `difference` as a percentage of `before`, or else as a number.
    fn format_change(&self, before: Option<f64>, difference: f64) -> String {
        // A percentage is meaningful only on a scale that starts at zero.
        let is_ratio_scale =
            (self.before.min.zip(self.after.min)).is_some_and(|(a, b)| a.min(b) >= 0.0);
        match before.filter(|&before| is_ratio_scale && before > 0.0) {
            Some(base) => format_signed(100.0 * difference / base) + "%",
            None => format_signed(difference),
        }
    }

    /// Returns the name, both values, the change and its interval, for each quantile.
    fn format_quantile_rows(&self) -> Vec<[String; 5]> {
        let format_row = |([before, after], change): ([Option<f64>; 2], &QuantileChange)| {
            let format_change = |difference| self.format_change(before, difference);
            let interval = change.lower.zip(change.upper);
            [
                format_quantile_name(change.probability),
                self.before.format_value(before),
                self.after.format_value(after),
                change.change.map_or("-".into(), format_change),
                interval.map_or("-".into(), |(lower, upper)| {
                    format!("{} to {}", format_change(lower), format_change(upper))
                }),
            ]
        };
        self.iter_quantiles().map(format_row).collect()
    }

    /// Formats the verdict with the row count of each side.
    pub fn format_verdict(&self) -> String {
        let format_side = |side: &Density| match side.effective_count.round() as u64 {
            count if 2 * count < side.count => format!(
                "{} (as {} independent)",
                format_count(side.count),
                format_count(count)
            ),
            _ => format_count(side.count),
        };
        match self.verdict {
            Verdict::OnlyBefore | Verdict::OnlyAfter => self.verdict.get_name().into(),
            verdict => format!(
                "{}: rows before {}, after {}",
                verdict.get_name(),
                format_side(&self.before),
                format_side(&self.after)
            ),
        }
    }
}

/// Formats `value` with its sign and three significant digits.
fn format_signed(value: f64) -> String {
    let rounded = format!("{value:.2e}").parse().unwrap_or(value);
    format!(
        "{}{}",
        if value > 0.0 { "+" } else { "" },
        format_number(rounded, 0.0)
    )
}

impl EstimateContent for Comparison {
    fn get_row_count(&self) -> u64 {
        self.before.count.saturating_add(self.after.count)
    }

    /// The relative change, so that `--sort p99` lists the worst regression first.
    fn get_statistic(&self, statistic: Statistic) -> Option<f64> {
        let (before, after) = (
            self.before.get_statistic(statistic)?,
            self.after.get_statistic(statistic)?,
        );
        Some((after - before) / before.abs()).filter(|change| !change.is_nan())
    }

    fn format_statistic(&self, statistic: Statistic) -> String {
        let sides = self
            .before
            .get_statistic(statistic)
            .zip(self.after.get_statistic(statistic));
        sides.map_or("-".into(), |(before, after)| {
            self.format_change(Some(before), after - before)
        })
    }

    fn list_statistics(&self) -> Vec<(String, String)> {
        let rows = self.format_quantile_rows().into_iter();
        rows.map(|[name, _, _, change, _]| (name, change)).collect()
    }

    fn describe(&self, _: usize, render_plot: &dyn Fn(u16) -> Vec<String>) -> Vec<String> {
        let (mut lines, mut rows) = (vec![self.format_verdict()], self.format_quantile_rows());
        if self.is_detailed {
            lines.extend(render_plot(PLOT_LINES));
            rows.insert(
                0,
                ["", "before", "after", "change", "95% interval"].map(String::from),
            );
            lines.extend(align_columns(
                &rows.into_iter().map(Vec::from).collect::<Vec<_>>(),
            ));
        } else if let Some([name, before, after, change, interval]) = rows.get(rows.len() / 2) {
            lines.push(format!(
                "{name} {before} before, {after} after: {change} ({interval})"
            ));
        }
        lines
    }

    fn get_column_names(&self) -> &'static [&'static str] {
        &[
            "verdict", "p", "before", "after", "change", "lower", "upper",
        ]
    }

    fn list_table_rows(&self) -> Vec<TableRow> {
        let build_row = |([before, after], change): ([Option<f64>; 2], &QuantileChange)| {
            let numbers = [
                Some(change.probability),
                before,
                after,
                change.change,
                change.lower,
                change.upper,
            ];
            let texts = [self.verdict.get_name().into()]
                .into_iter()
                .chain(numbers.map(format_cell));
            TableRow {
                row: None,
                cells: self.get_column_names().iter().copied().zip(texts).collect(),
            }
        };
        self.iter_quantiles().map(build_row).collect()
    }

    fn list_gauges(&self) -> Vec<Gauge> {
        let is_conclusive = matches!(self.verdict, Verdict::Changed | Verdict::Unchanged);
        let changes = (self.changes.iter()).map(|change| {
            Gauge::new(QUANTILE_CHANGE, change.change).with_label("p", change.probability)
        });
        changes
            .chain([Gauge::new(
                CHANGED,
                is_conclusive.then_some(u8::from(self.changed)),
            )])
            .collect()
    }

    fn get_curves(&self) -> Curves<'_> {
        Curves::Comparison(self)
    }
}
