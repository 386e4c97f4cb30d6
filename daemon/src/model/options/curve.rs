//! Flags shared by the models that report a curve.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use densight_core::density::{Bounds, Kernel};

/// Maximum N in `--grid LO:HI:N`.
const MAX_GRID_POINTS: usize = 100_000;

/// The evaluation points of a curve.
#[derive(Args, Clone, Debug, Default)]
pub struct CurveArgs {
    /// Evaluate the curve at N evenly spaced points [default: where the curve needs them]
    #[arg(long, value_name = "LO:HI:N", allow_hyphen_values = true, value_parser = parse_grid)]
    pub grid: Option<Grid>,

    /// Evaluate the curve at these points
    #[arg(
        long,
        value_name = "X,X...",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    #[arg(value_parser = parse_finite_number, conflicts_with = "grid")]
    pub at: Vec<f64>,
}

/// Kernel smoothing options.
#[derive(Args, Clone, Debug, Default)]
pub struct KernelArgs {
    /// The kernel [default: gaussian]
    #[arg(long, value_parser = build_kernel_parser())]
    pub kernel: Option<Kernel>,

    /// The kernel's width, in the units of the data [default: chosen from the data]
    #[arg(long, value_name = "WIDTH", allow_hyphen_values = true, value_parser = parse_positive_number)]
    pub bandwidth: Option<f64>,
}

impl KernelArgs {
    /// Returns whether `--kernel` or `--bandwidth` was given.
    pub fn is_given(&self) -> bool {
        self.kernel.is_some() || self.bandwidth.is_some()
    }
}

fn build_kernel_parser() -> impl TypedValueParser<Value = Kernel> {
    PossibleValuesParser::new(["gaussian", "laplace", "box", "epanechnikov"]).map(|name| match name
        .as_str()
    {
        "laplace" => Kernel::Laplace,
        "box" => Kernel::Box,
        "epanechnikov" => Kernel::Epanechnikov,
        _ => Kernel::Gaussian,
    })
}

/// Evenly spaced points, both ends included.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    low: f64,
    high: f64,
    points: usize,
}

impl CurveArgs {
    /// Returns the points of `--grid` or `--at`, in the order given.
    pub fn list_points(&self) -> Option<Vec<f64>> {
        let Some(Grid {
            low,
            high,
            points: point_count,
        }) = self.grid
        else {
            return (!self.at.is_empty()).then(|| self.at.clone());
        };
        let inner =
            (0..point_count - 1).map(|i| low + (high - low) * i as f64 / (point_count - 1) as f64);
        Some(inner.chain([high]).collect())
    }
}

/// Parses a finite number.
pub fn parse_finite_number(text: &str) -> Result<f64, String> {
    let value = text.trim().parse::<f64>().ok().filter(|x| x.is_finite());
    value.ok_or_else(|| format!("`{text}` is not a finite number"))
}

/// Parses a number above zero.
pub fn parse_positive_number(text: &str) -> Result<f64, String> {
    let value = parse_finite_number(text)?;
    let is_valid = value > 0.0 && value.is_normal();
    is_valid
        .then_some(value)
        .ok_or_else(|| "expected a number above 0".into())
}

/// Parses a number from 0 to 1.
pub fn parse_probability(text: &str) -> Result<f64, String> {
    let value = parse_finite_number(text)?;
    let is_valid = (0.0..=1.0).contains(&value);
    is_valid
        .then_some(value)
        .ok_or_else(|| "expected a probability from 0 to 1, such as 0.95".into())
}

/// Parses `LO:HI`. An omitted side is unbounded.
pub fn parse_bounds(text: &str) -> Result<Bounds<f64>, String> {
    let (low, high) = text.split_once(':').ok_or("expected LO:HI, LO: or :HI")?;
    let parse_side = |text: &str, unbounded: f64| {
        if text.trim().is_empty() || text.parse() == Ok(unbounded) {
            Ok(unbounded)
        } else {
            parse_finite_number(text)
        }
    };
    let (low, high) = (
        parse_side(low, f64::NEG_INFINITY)?,
        parse_side(high, f64::INFINITY)?,
    );
    (low < high)
        .then_some(Bounds { low, high })
        .ok_or_else(|| "LO must be below HI".into())
}

fn parse_grid(text: &str) -> Result<Grid, String> {
    let [low, high, points] = text.split(':').collect::<Vec<_>>()[..] else {
        return Err("expected LO:HI:N, such as 0:10:101".into());
    };
    let (low, high) = (parse_finite_number(low)?, parse_finite_number(high)?);
    if low >= high || !(high - low).is_finite() {
        return Err("LO must be below HI".into());
    }
    match points.trim().parse() {
        Ok(points @ 2..=MAX_GRID_POINTS) => Ok(Grid { low, high, points }),
        _ => Err(format!(
            "N must be a whole number from 2 to {MAX_GRID_POINTS}"
        )),
    }
}
