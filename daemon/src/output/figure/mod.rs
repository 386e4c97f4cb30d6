//! Renderer-independent layout of a report. The terminal, the page and the SVG output all draw a
//! [`Figure`], so they use the same ranges, scales and labels.

mod axis;
mod density;
mod integral;
pub mod labels;
pub mod overlay;
mod prediction;
mod range;
mod regression;
pub mod time;
pub mod timeline;

pub use axis::{Axis, Tick};
pub use density::Distribution;
pub use range::{Range, Scale};
pub use timeline::Timeline;

use crate::report::text::format_percent;
use crate::report::{Curves, Report};
use labels::Status;
use serde::{Serialize, Serializer};

/// The number of feature weights that are listed as text.
const MAX_LISTED_WEIGHTS: usize = 5;

/// The viewer's options for the x-axis.
#[derive(Clone, Copy, Debug, Default)]
pub struct AxisOptions {
    /// Forces a logarithmic or linear scale; `None` selects automatically.
    pub log: Option<bool>,
    /// The minimum and maximum value.
    pub zoom: Option<(f64, f64)>,
    /// The range of the previous frame, for hysteresis.
    pub previous_range: Option<Range>,
    /// The range that the plot shares with adjacent plots.
    pub shared_range: Option<Range>,
}

impl AxisOptions {
    fn select_range(self, representative_values: Vec<f64>, resolution: f64) -> Option<Range> {
        let fit_range = || {
            Range::fit(
                representative_values,
                resolution,
                self.log,
                self.previous_range,
            )
        };
        Some(self.apply_zoom(self.shared_range.or_else(fit_range)?))
    }

    fn apply_zoom(self, whole: Range) -> Range {
        self.zoom
            .filter(|&(low, high)| low < high && (low > 0.0 || whole.scale != Scale::Log))
            .map_or(whole, |(low, high)| whole.with_ends(low, high))
    }
}

/// The layout of one series. Its strings contain user text with control characters escaped.
#[derive(Default)]
pub struct Figure {
    pub title: String,
    /// The row count, formatted.
    pub rows: String,
    pub status: Option<Status>,
    /// Summary statistics as (name, value).
    pub statistics: Vec<(String, String)>,
    /// For an overlay: a header, then a row for each layer.
    pub table: Vec<Vec<String>>,
    /// The share of each feature in the distance between rows.
    pub weights: Vec<(String, f32)>,
    /// `None` when there is nothing to draw.
    pub plot: Option<Plot>,
}

impl Figure {
    /// A density is resampled to `column_count` columns.
    pub fn new(report: &Report, options: AxisOptions, column_count: usize) -> Self {
        let content = report.estimate.get_content();
        Self {
            title: labels::format_title(report),
            rows: labels::format_row_count(report),
            status: Status::from_report(report),
            statistics: if content.get_row_count() == 0 {
                Vec::new()
            } else {
                content.list_statistics()
            },
            table: Vec::new(),
            weights: match content.get_curves() {
                Curves::Predictions(knn) => prediction::list_feature_weights(knn),
                _ => Vec::new(),
            },
            plot: Plot::new(report, options, column_count),
        }
    }

    /// The plot's notes and the feature weights, for the views that display them as text.
    pub fn list_notes(&self) -> Vec<String> {
        let weights = (self.weights.iter().take(MAX_LISTED_WEIGHTS).enumerate()).map(
            |(index, (name, weight))| {
                let heading = if index == 0 { "weights: " } else { "" };
                format!("{heading}{name} {}", format_percent((*weight).into()))
            },
        );
        self.plot
            .iter()
            .flat_map(|plot| plot.notes.clone())
            .chain(weights)
            .collect()
    }
}

/// All coordinates are axis positions, in [0, 1] when visible.
pub struct Plot {
    pub x: Axis,
    pub y: Axis,
    /// The name of the x value in a read-out.
    pub x_name: &'static str,
    /// The text that follows a y value in a read-out, such as ` per decade`.
    pub height_unit: String,
    /// The smallest and largest x value in the data.
    pub extent: Option<(f64, f64)>,
    /// The range to pass in the next frame's [`AxisOptions`].
    pub previous_range: Option<Range>,
    /// The x positions of the curves' points, ascending.
    pub positions: Vec<f64>,
    /// In drawing order.
    pub curves: Vec<Curve>,
    /// The lower and upper bounds of the 95% band.
    pub band: Option<[Vec<f64>; 2]>,
    /// Like `band`, for points that do not form a curve.
    pub whiskers: Option<[Vec<f64>; 2]>,
    pub band_name: &'static str,
    /// Reference data drawn as points.
    pub dots: Vec<Dot>,
    dots_name: Option<&'static str>,
    /// Point masses, by descending mass.
    pub atoms: Vec<Stem>,
    /// By descending label priority.
    pub quantiles: Vec<Tick>,
    /// For a density, the share of rows at or below each position.
    pub shares_below: Vec<f64>,
    /// On a logarithmic axis: the unit and values of the density per unit, as in JSON and CSV.
    pub linear_densities: Option<(String, Vec<f64>)>,
    /// Descriptions of the data outside the axis ranges.
    pub notes: Vec<String>,
}

/// A height for each of the plot's positions; NaN is a gap.
#[derive(Serialize)]
pub struct Curve {
    pub role: Role,
    pub name: String,
    pub heights: Vec<f64>,
}

/// The meaning of a mark, which determines its style.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An estimate with the area under it filled.
    Density,
    /// Any other estimate.
    Fit,
    /// Reference data, such as a baseline.
    Reference,
    Band,
    /// A curve with this role appears only in the read-out; the plot's dots draw it.
    Dot,
    /// A line that is not data, and is not in the read-out.
    Guide,
    Atom,
    /// The layer of an overlay with this index.
    Layer(usize),
}

/// Serializes as the name of a CSS class.
impl Serialize for Role {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Layer(index) => serializer.collect_str(&format_args!("layer-{index}")),
            _ => serializer.serialize_str(&format!("{self:?}").to_lowercase()),
        }
    }
}

#[derive(Serialize)]
pub struct Dot {
    pub position: f64,
    pub height: f64,
}

#[derive(Serialize)]
pub struct Stem {
    pub role: Role,
    pub position: f64,
    pub height: f64,
    pub label: String,
}

impl Stem {
    /// Returns the mass of a full-height stem beside a curve. Small atoms are drawn short.
    fn compute_full_mass(max_mass: f64) -> f64 {
        max_mass.max(0.25) / 0.85
    }
}

impl Plot {
    /// Returns the position and the height of each point of `curve`.
    pub fn list_points(&self, curve: &Curve) -> Vec<(f64, f64)> {
        let heights = curve.heights.iter().copied();
        self.positions.iter().copied().zip(heights).collect()
    }

    pub fn new(report: &Report, options: AxisOptions, column_count: usize) -> Option<Self> {
        match report.estimate.get_content().get_curves() {
            Curves::Distribution(density) => {
                density::layout_density(report, density, options, column_count)
            }
            Curves::Comparison(comparison) => {
                density::layout_density(report, &comparison.after, options, column_count)
            }
            Curves::Fit(curve) => regression::layout_curve(report, curve, options),
            Curves::Predictions(knn) => prediction::layout_predictions(report, knn, options),
        }
    }

    /// Creates an empty plot whose positions are the centres of `column_count` columns.
    fn from_columns(x: Axis, y: Axis, column_count: usize) -> Self {
        let centres = (0..column_count).map(|column| (column as f64 + 0.5) / column_count as f64);
        Self::from_positions(x, y, centres.collect())
    }

    fn from_positions(x: Axis, y: Axis, positions: Vec<f64>) -> Self {
        Self {
            x_name: "at",
            height_unit: String::new(),
            extent: None,
            whiskers: None,
            band_name: "95% band",
            linear_densities: None,
            previous_range: Some(x.range),
            x,
            y,
            positions,
            curves: Vec::new(),
            band: None,
            dots: Vec::new(),
            dots_name: None,
            atoms: Vec::new(),
            quantiles: Vec::new(),
            shares_below: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn is_log(&self) -> bool {
        self.x.is_log() || self.y.is_log()
    }

    /// Returns the curves in the order of the legend: layers by index, otherwise the topmost first.
    pub fn list_curves_by_priority(&self) -> Vec<&Curve> {
        let mut curves: Vec<_> = self.curves.iter().collect();
        if !curves
            .iter()
            .any(|curve| matches!(curve.role, Role::Layer(_)))
        {
            curves.reverse();
        }
        curves
    }

    /// The legend entries. An overlay's table lists its layers.
    pub fn get_legend(&self) -> Vec<(Role, &str)> {
        let curves = (self.list_curves_by_priority().into_iter())
            .filter(|curve| !matches!(curve.role, Role::Layer(_)))
            .map(|curve| (curve.role, curve.name.as_str()));
        let band = self
            .band
            .as_ref()
            .or(self.whiskers.as_ref())
            .map(|_| (Role::Band, self.band_name));
        let dots = self
            .dots
            .first()
            .and(self.dots_name)
            .map(|name| (Role::Dot, name));
        curves.chain(band).chain(dots).collect()
    }

    /// The atoms to label: all of up to four, otherwise the one with the largest mass.
    pub fn get_labelled_atoms(&self) -> &[Stem] {
        &self.atoms[..if self.atoms.len() > 4 {
            1
        } else {
            self.atoms.len()
        }]
    }

    /// The primary curve.
    pub fn get_primary_curve(&self) -> Option<&Curve> {
        self.curves
            .iter()
            .find(|curve| matches!(curve.role, Role::Density | Role::Fit))
    }

    /// The height in `column` of `column_count`: the mean of the points in it, or else interpolated.
    pub fn get_column_height(&self, heights: &[f64], column: usize, column_count: usize) -> f64 {
        let [start, end] = [column, column + 1].map(|edge| {
            self.positions
                .partition_point(|&position| position < edge as f64 / column_count as f64)
        });
        if start < end {
            let finite_heights = heights[start..end].iter().filter(|height| !height.is_nan());
            return finite_heights.clone().sum::<f64>() / finite_heights.count() as f64;
        }
        if start == 0 || start == heights.len() {
            return f64::NAN;
        }
        let (left, right) = (self.positions[start - 1], self.positions[start]);
        let fraction = ((column as f64 + 0.5) / column_count as f64 - left) / (right - left);
        heights[start - 1] + fraction * (heights[start] - heights[start - 1])
    }
}

/// Allocates non-overlapping label intervals along one line, in call order.
pub struct LabelAllocator {
    length: f64,
    allocated_intervals: Vec<(f64, f64)>,
}

impl LabelAllocator {
    pub fn new(length: f64) -> Self {
        Self {
            length,
            allocated_intervals: Vec::new(),
        }
    }

    /// Returns the start of a label of `width` centred on `position`, or `None` if it overlaps another.
    pub fn allocate_interval(&mut self, position: f64, width: f64) -> Option<f64> {
        let start = (position * self.length - width / 2.0)
            .min(self.length - width)
            .max(0.0);
        let is_free = self
            .allocated_intervals
            .iter()
            .all(|&(from, to)| to <= start || start + width <= from);
        is_free.then(|| {
            self.allocated_intervals.push((start, start + width));
            start
        })
    }
}
