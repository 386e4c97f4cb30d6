//! The distribution of a field: `densight density`.

use super::sketch::{DensitySketch, get_weight_and_effective_count};
use super::splines::{SplineFitter, validate_knots, widen_band};
use crate::model::options::curve::{parse_bounds, parse_finite_number, parse_probability};
use crate::model::options::{CurveArgs, KernelArgs, SeriesArgs};
use crate::model::{Accumulator, EstimateContext, FieldSelection, Model, MonitoredSignal};
use crate::report::{Density, Estimate, Percentiles};
use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use densight_core::density::{Bounds, Kernel, KernelDensity, Ranks, Summary};
use densight_core::dependence::Dependence;
use densight_core::sketch::Binned;

/// Maximum point count of an automatic evaluation grid.
pub const DEFAULT_POINTS: usize = 1024;

/// The flags of `densight density`.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Density")]
pub struct DensityArgs {
    /// A field, by name or by column number from 1; may be repeated [default: every numeric field]
    #[arg(short, long, value_name = "FIELD")]
    pub field: Vec<String>,

    /// How the density is estimated
    #[arg(long, value_enum, default_value_t)]
    pub method: Method,

    /// The valid range, such as 0:100 or 0:; other values are counted and excluded
    #[arg(long, value_name = "LO:HI", allow_hyphen_values = true, value_parser = parse_bounds)]
    pub bounds: Option<Bounds<f64>>,

    /// The inner knots of a spline or log-spline [default: chosen by cross-validation]
    #[arg(long, value_name = "X,X...", value_delimiter = ',', allow_hyphen_values = true, value_parser = parse_finite_number)]
    pub knots: Vec<f64>,

    /// The quantiles to report
    #[arg(long, value_name = "P,P...", value_delimiter = ',', value_parser = parse_probability)]
    #[arg(default_value = "0.01,0.05,0.25,0.5,0.75,0.95,0.99")]
    pub quantiles: Vec<f64>,

    /// Options of the kernel methods.
    #[command(flatten)]
    pub smoothing: KernelArgs,

    /// Evaluation points of the curves.
    #[command(flatten)]
    pub curve: CurveArgs,
}

/// A density estimator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Method {
    /// Point masses, and an adaptive log-spline for the continuous part
    #[default]
    Auto,
    /// Kernel density
    Kde,
    /// Difference quotient of the empirical cdf
    Diff,
    /// Cubic spline with the sample's moments
    Spline,
    /// Log-spline of maximum likelihood
    Logspline,
}

/// Keeps a sketch of each series, and estimates its density.
pub struct DensityModel {
    args: DensityArgs,
    points: Option<Vec<f64>>,
}

impl Model for DensityModel {
    const NAME: &'static str = "density";
    const ABOUT: &'static str = "Show the density and quantiles of numeric fields";
    const MONITORED_SIGNAL: Option<MonitoredSignal> = Some(MonitoredSignal::Values);

    type Args = DensityArgs;
    type Accumulator = DensitySketch;
    type Tracker = ();

    fn new(mut args: DensityArgs, _: &mut SeriesArgs) -> Result<Self> {
        let has_box_kernel = args
            .smoothing
            .kernel
            .is_none_or(|kernel| kernel == Kernel::Box);
        ensure!(
            args.method != Method::Diff || has_box_kernel,
            "--method diff requires the box kernel; use --method kde with another --kernel"
        );
        let (has_kernel, has_knots) = (args.smoothing.is_given(), !args.knots.is_empty());
        args.method = match args.method {
            Method::Auto if has_kernel => Method::Kde,
            Method::Auto if has_knots => Method::Logspline,
            method => method,
        };
        let is_kernel = matches!(args.method, Method::Kde | Method::Diff);
        ensure!(
            is_kernel || !has_kernel,
            "--kernel and --bandwidth are for --method kde or diff"
        );
        ensure!(
            !is_kernel || !has_knots,
            "--knots is for --method spline or logspline, which have no kernel or bandwidth"
        );
        validate_knots(&mut args.knots, args.bounds)?;
        args.quantiles.sort_by(f64::total_cmp);
        args.quantiles.dedup();
        Ok(Self {
            points: args.curve.list_points(),
            args,
        })
    }

    fn get_fields(&self) -> FieldSelection {
        match &self.args.field[..] {
            [] => FieldSelection::All,
            fields => FieldSelection::Separate(fields.to_vec()),
        }
    }

    fn get_bounds(&self) -> Option<Bounds<f64>> {
        self.args.bounds
    }

    fn compute_estimate(
        &self,
        sketch: &mut DensitySketch,
        (): &(),
        context: &EstimateContext,
    ) -> Estimate {
        let (samples, spectrum) = sketch.compute_view();
        let mut density = self.estimate_density(&samples, &spectrum.estimate_dependence());
        if context.needs_details {
            density.percentiles = compute_percentiles(&samples);
            (density.histogram.get_or_insert_default()).insert_sketch(&samples);
        }
        Estimate::Density(density)
    }
}

impl DensityModel {
    /// Computes the report of one series.
    pub fn estimate_density(&self, samples: &dyn Binned<f64>, dependence: &Dependence) -> Density {
        let mut density = self.compute_sample_statistics(samples, dependence);
        self.add_curves(&mut density, samples, dependence);
        if let Some(mut ranks) = Ranks::new(samples) {
            density.ecdf = density.x.iter().map(|&x| ranks.cdf(x)).collect();
        }
        density
    }

    /// Computes the statistics that do not depend on the method.
    fn compute_sample_statistics(
        &self,
        samples: &dyn Binned<f64>,
        dependence: &Dependence,
    ) -> Density {
        let (totals, summary, mut ranks) =
            (samples.totals(), Summary::of(samples), Ranks::new(samples));
        let quantiles = self
            .args
            .quantiles
            .iter()
            .map(|&p| (p, ranks.as_mut().and_then(|ranks| ranks.quantile(p))));
        let (weight, effective_count) =
            get_weight_and_effective_count(totals, dependence.compute_inflation());
        Density {
            count: totals.count,
            weight,
            effective_count,
            min: summary.map(|_| totals.min),
            max: summary.map(|_| totals.max),
            mean: summary.map(|summary| summary.mean),
            sd: summary.and_then(|summary| summary.sd),
            quantiles: quantiles.collect(),
            ..Density::default()
        }
    }

    /// Returns `--bounds`, extended to cover samples merged from a state that had no bounds.
    fn compute_support(&self, samples: &dyn Binned<f64>) -> Bounds<f64> {
        let (Bounds { low, high }, totals) =
            (self.args.bounds.unwrap_or(Bounds::NONE), samples.totals());
        Bounds {
            low: low.min(totals.min),
            high: high.max(totals.max),
        }
    }

    /// Adds the curves of the selected method. If its fit fails, falls back to `auto`, then to a kernel estimate.
    fn add_curves(
        &self,
        density: &mut Density,
        samples: &dyn Binned<f64>,
        dependence: &Dependence,
    ) {
        let splines = SplineFitter {
            samples,
            dependence,
            bounds: self.compute_support(samples),
            knots: &self.args.knots,
            points: self.points.as_deref(),
        };
        let fit_result = match self.args.method {
            Method::Auto => splines.add_auto(density),
            Method::Spline => splines
                .add_moments(density)
                .or_else(|| splines.add_auto(density)),
            Method::Logspline => splines
                .add_log_spline(density)
                .or_else(|| splines.add_auto(density)),
            Method::Kde => None,
            Method::Diff => {
                return self.add_kernel_curves(density, "diff", samples, dependence, Kernel::Box);
            }
        };
        if fit_result.is_none() {
            self.add_kernel_curves(
                density,
                "kde",
                samples,
                dependence,
                self.args.smoothing.kernel.unwrap_or_default(),
            );
        }
    }

    fn add_kernel_curves(
        &self,
        density: &mut Density,
        method: &'static str,
        samples: &dyn Binned<f64>,
        dependence: &Dependence,
        kernel: Kernel,
    ) {
        density.method = method;
        let estimate = match self.args.smoothing.bandwidth {
            Some(bandwidth) => KernelDensity::new(samples, kernel, bandwidth),
            None => KernelDensity::automatic_dependent(samples, kernel, dependence),
        };
        let Ok(estimate) = estimate.map(|estimate| estimate.within(self.compute_support(samples)))
        else {
            return;
        };
        let x = self
            .points
            .clone()
            .unwrap_or_else(|| estimate.grid(&mut [0.0; DEFAULT_POINTS]).to_vec());
        let Density {
            pdf,
            cdf,
            lower,
            upper,
            ..
        } = density;
        [&mut *pdf, cdf, lower, upper]
            .into_iter()
            .for_each(|curve| curve.resize(x.len(), 0.0));
        estimate.pdf(&x, pdf);
        estimate.cdf(&x, cdf);
        estimate.band(&x, pdf, lower, upper);
        density.bandwidth = Some(estimate.bandwidth());
        density.x = x;
        let count = samples.totals().effective_count();
        widen_band(density, dependence.compute_coarse_variance(count, count));
    }
}

/// Returns the quantiles at the fixed probabilities.
pub fn compute_percentiles(samples: &dyn Binned<f64>) -> Percentiles {
    let mut ranks = Ranks::new(samples);
    Percentiles::new(|probability| ranks.as_mut()?.quantile(probability))
}

/// Returns the row count and percentiles of a serialized density accumulator, without fitting a curve.
pub fn read_percentiles(bytes: &[u8]) -> Result<(u64, Percentiles)> {
    let mut sketch = DensitySketch::create_empty();
    sketch.merge_serialized(bytes, 1.0)?;
    let (samples, _) = sketch.compute_view();
    Ok((samples.totals().count, compute_percentiles(&samples)))
}
