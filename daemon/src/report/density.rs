//! The report of the density model.

use super::text::{format_number, format_percent, format_quantile_name, wrap_phrases};
use super::{
    Curves, EstimateContent, Gauge, Metric, Percentiles, Statistic, TableRow, format_cell,
};
use serde::{Serialize, Serializer};

const QUANTILE: Metric = ("quantile", "The sample's quantile at probability p.");
const MIN: Metric = ("min", "The smallest value.");
const MAX: Metric = ("max", "The largest value.");
const MEAN: Metric = ("mean", "The sample's mean.");
const SD: Metric = ("standard_deviation", "The sample's standard deviation.");

/// Up to this many points are listed in a summary instead of plotted.
const MAX_LISTED_POINTS: usize = 12;
/// The height of the plot in a summary, including the axes.
const PLOT_LINES: u16 = 12;

/// The distribution of one series. Without samples the statistics are `None` and the curves empty.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Density {
    /// The number of retained rows.
    pub count: u64,
    /// Their total weight, which is below `count` under a half-life.
    pub weight: f64,
    /// The number of independent, equally weighted rows that would be as precise.
    pub effective_count: f64,
    /// The smallest value.
    pub min: Option<f64>,
    /// The largest value.
    pub max: Option<f64>,
    /// The sample's mean.
    pub mean: Option<f64>,
    /// The sample's standard deviation.
    pub sd: Option<f64>,
    /// The sample's quantiles, by ascending probability.
    #[serde(serialize_with = "serialize_quantiles")]
    pub quantiles: Vec<(f64, Option<f64>)>,
    /// Further quantiles, for ranking.
    #[serde(skip)]
    pub percentiles: Percentiles,
    /// The estimation method.
    pub method: &'static str,
    /// The kernel's bandwidth, for the methods that have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bandwidth: Option<f64>,
    /// The knots of `spline` and `logspline`, with both ends of the support.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub knots: Vec<f64>,
    /// The fraction of the sample that those methods excluded as far outliers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_out: Option<f32>,
    /// The log-spline's likelihood cross-validation score.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub likcv: Option<f32>,
    /// The basis sizes compared by cross-validation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<BasisCandidate>,
    /// The modes of the density, for the methods that test their significance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modes: Option<Vec<Mode>>,
    /// The counts of all rows so far, retained or not, for Prometheus.
    #[serde(skip)]
    pub histogram: Option<Box<super::Histogram>>,
    /// Point masses.
    pub atoms: Vec<Atom>,
    /// The evaluation points of the curves.
    pub x: Vec<f64>,
    /// The density.
    pub pdf: Vec<f32>,
    /// The distribution function.
    pub cdf: Vec<f32>,
    /// The share of the rows at or below each point, without smoothing.
    pub ecdf: Vec<f32>,
    /// The lower edge of the density's pointwise 95% band.
    pub lower: Vec<f32>,
    /// Its upper edge.
    pub upper: Vec<f32>,
}

/// A point mass.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Atom {
    /// The value.
    pub x: f64,
    /// Its fraction of the sample.
    pub mass: f32,
}

/// A peak of the density.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Mode {
    /// The location of the local maximum.
    pub x: f64,
    /// The fraction of the sample between the adjacent local minima.
    pub share: f32,
}

/// A basis size evaluated by cross-validation.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct BasisCandidate {
    /// The number of basis functions.
    pub functions: usize,
    /// The cross-validation score; the maximum is selected.
    pub score: f32,
}

fn serialize_quantiles<S: Serializer>(
    pairs: &[(f64, Option<f64>)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(p, value)| (p.to_string(), value)))
}

impl Density {
    /// Returns the sample's quantile at `probability`, whether or not `--quantiles` lists it.
    pub fn get_quantile(&self, probability: f64) -> Option<f64> {
        let listed = self
            .quantiles
            .iter()
            .find(|&&(listed, _)| listed == probability);
        listed.map_or_else(
            || self.percentiles.get_quantile(probability),
            |&(_, value)| value,
        )
    }

    /// Empties `x` and the curves that are evaluated at it.
    pub fn clear_curves(&mut self) {
        self.x.clear();
        for curve in [
            &mut self.pdf,
            &mut self.cdf,
            &mut self.ecdf,
            &mut self.lower,
            &mut self.upper,
        ] {
            curve.clear();
        }
    }

    /// Returns an outlier-resistant spread, which determines the displayed precision.
    pub fn compute_spread(&self) -> f64 {
        let mut quantiles = self.quantiles.iter().filter_map(|&(_, value)| value);
        let range = quantiles
            .next()
            .zip(quantiles.next_back())
            .map(|(first, last)| last - first);
        range
            .filter(|&range| range > 0.0)
            .or(self.sd.filter(|&sd| sd > 0.0))
            .unwrap_or(f64::MIN_POSITIVE)
    }

    /// Formats a value of the series with the precision that its spread requires.
    pub fn format_value(&self, value: impl Into<Option<f64>>) -> String {
        format_number(value.into().unwrap_or(f64::NAN), self.compute_spread())
    }

    /// Returns the extremes and quantiles in ascending order, then the mean.
    fn list_location_statistics(&self) -> Vec<(String, String)> {
        let quantiles = self
            .quantiles
            .iter()
            .map(|&(p, value)| (format_quantile_name(p), value));
        [("min".into(), self.min)]
            .into_iter()
            .chain(quantiles)
            .chain([("max".into(), self.max), ("mean".into(), self.mean)])
            .map(|(name, value)| (name, self.format_value(value)))
            .collect()
    }

    fn describe_point(&self, index: usize) -> String {
        let [pdf, lower, upper] = [&self.pdf, &self.lower, &self.upper].map(|curve| {
            format_number(
                curve.get(index).map_or(f64::NAN, |&value| value.into()),
                0.0,
            )
        });
        let share = format_number(
            100.0 * self.ecdf.get(index).map_or(f64::NAN, |&share| share.into()),
            1.0,
        );
        format!(
            "at {}: {share}% of rows at or below; density {pdf} (95% band {lower} to {upper})",
            self.format_value(self.x[index])
        )
    }

    /// Formats the location and share of each mode, if there are two to four.
    fn format_modes(&self) -> Option<String> {
        let modes = self
            .modes
            .as_ref()
            .filter(|modes| (2..=4).contains(&modes.len()))?;
        let format_mode = |mode: &Mode| {
            format!(
                "{} ({})",
                self.format_value(mode.x),
                format_percent(mode.share.into())
            )
        };
        Some(modes.iter().map(format_mode).collect::<Vec<_>>().join(", "))
    }
}

impl EstimateContent for Density {
    fn get_row_count(&self) -> u64 {
        self.count
    }

    fn get_statistic(&self, statistic: Statistic) -> Option<f64> {
        match statistic {
            Statistic::Count => Some(self.count as f64),
            Statistic::Mean => self.mean,
            Statistic::Min => self.min,
            Statistic::Max => self.max,
            Statistic::Quantile(probability) => self.get_quantile(probability),
        }
    }

    fn format_statistic(&self, statistic: Statistic) -> String {
        self.format_value(self.get_statistic(statistic))
    }

    fn list_statistics(&self) -> Vec<(String, String)> {
        let mut statistics = self.list_location_statistics();
        statistics.push(("sd".into(), format_number(self.sd.unwrap_or(f64::NAN), 0.0)));
        statistics.extend(self.format_modes().map(|modes| ("modes".into(), modes)));
        statistics
    }

    fn describe(&self, width: usize, render_plot: &dyn Fn(u16) -> Vec<String>) -> Vec<String> {
        if self.count == 0 {
            return Vec::new();
        }
        let mut lines = Vec::new();
        if (1..=MAX_LISTED_POINTS).contains(&self.x.len()) {
            lines.extend((0..self.x.len()).map(|index| self.describe_point(index)));
        } else if self.min != self.max {
            lines.extend(render_plot(PLOT_LINES));
        }
        let statistics = self.list_statistics().into_iter();
        lines.extend(wrap_phrases(
            statistics.map(|(name, value)| format!("{name} {value}")),
            width,
        ));
        let format_atom = |atom: &Atom| {
            format!(
                "{:.1}% exactly {}",
                100.0 * atom.mass,
                self.format_value(atom.x)
            )
        };
        lines.extend(wrap_phrases(self.atoms.iter().map(format_atom), width));
        lines
    }

    fn get_column_names(&self) -> &'static [&'static str] {
        &["x", "pdf", "cdf", "lower", "upper", "mass", "ecdf"]
    }

    fn list_table_rows(&self) -> Vec<TableRow> {
        let points = self.x.iter().enumerate().map(|(index, x)| {
            vec![
                ("x", format_cell(x)),
                ("pdf", format_cell(self.pdf.get(index))),
                ("cdf", format_cell(self.cdf.get(index))),
                ("lower", format_cell(self.lower.get(index))),
                ("upper", format_cell(self.upper.get(index))),
                ("ecdf", format_cell(self.ecdf.get(index))),
            ]
        });
        let atoms = (self.atoms.iter())
            .map(|atom| vec![("x", format_cell(atom.x)), ("mass", format_cell(atom.mass))]);
        points
            .chain(atoms)
            .map(|cells| TableRow { row: None, cells })
            .collect()
    }

    fn list_gauges(&self) -> Vec<Gauge> {
        let quantiles = (self.quantiles.iter())
            .map(|&(p, value)| Gauge::new(QUANTILE, value).with_label("p", p));
        let moments = [
            (MIN, self.min),
            (MAX, self.max),
            (MEAN, self.mean),
            (SD, self.sd),
        ];
        quantiles
            .chain(moments.map(|(metric, value)| Gauge::new(metric, value)))
            .collect()
    }

    fn get_curves(&self) -> Curves<'_> {
        Curves::Distribution(self)
    }
}
