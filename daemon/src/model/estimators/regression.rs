//! Regression of one field on another: `densight regress`.

use super::density::DEFAULT_POINTS;
use super::sketch::{RegressionSketch, get_weight_and_effective_count};
use crate::model::options::{CurveArgs, KernelArgs, SeriesArgs};
use crate::model::{EstimateContext, FieldSelection, Model};
use crate::report::{self, Estimate};
use anyhow::{Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use densight_core::regression::{Cluster, Degree, Regression};
use densight_core::sketch::Binned;

/// The flags of `densight regress`.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Regression")]
pub struct RegressionArgs {
    /// The predictor, by name or by column number from 1
    #[arg(short, value_name = "FIELD")]
    pub x: String,

    /// The response, whose mean is estimated
    #[arg(short, value_name = "FIELD")]
    pub y: String,

    /// How the curve is estimated [default: linear, or knn with -k]
    #[arg(long, value_enum)]
    pub method: Option<Method>,

    /// The number of neighbours, for the knn method [default: chosen from the data]
    #[arg(short, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub k: Option<u64>,

    /// Options of the kernel methods.
    #[command(flatten)]
    pub smoothing: KernelArgs,

    /// Evaluation points of the curve.
    #[command(flatten)]
    pub curve: CurveArgs,
}

/// A regression estimator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Method {
    /// Local linear regression, weighted by the kernel
    Linear,
    /// Nadaraya-Watson: the mean of the rows near each point, weighted by the kernel
    Nw,
    /// The mean of the k rows nearest to each point
    Knn,
}

/// Keeps a sketch of x with sums of y for each series, and fits a curve to it.
pub struct RegressionModel {
    args: RegressionArgs,
    method: Method,
    points: Option<Vec<f64>>,
}

impl Model for RegressionModel {
    const NAME: &'static str = "regress";
    const ABOUT: &'static str = "Show how the mean of one field depends on another";

    type Args = RegressionArgs;
    type Accumulator = RegressionSketch;
    type Tracker = ();

    fn new(args: RegressionArgs, _: &mut SeriesArgs) -> Result<Self> {
        let default_method = if args.k.is_some() {
            Method::Knn
        } else {
            Method::Linear
        };
        let method = args.method.unwrap_or(default_method);
        ensure!(
            args.k.is_none() || method == Method::Knn,
            "-k requires --method knn; the kernel methods take --bandwidth"
        );
        Ok(Self {
            points: args.curve.list_points(),
            method,
            args,
        })
    }

    fn get_fields(&self) -> FieldSelection {
        FieldSelection::Joint(vec![self.args.x.clone(), self.args.y.clone()])
    }

    fn get_record_type(&self) -> &'static str {
        "regression"
    }

    fn compute_estimate(
        &self,
        RegressionSketch { sketch, pairs }: &mut RegressionSketch,
        (): &(),
        context: &EstimateContext,
    ) -> Estimate {
        let rows = sketch.view();
        let x = self.points.clone().unwrap_or_default();
        let mut report = report::Regression {
            x_series: context.fields[0].name.clone(),
            x_unit: context.fields[0].unit.clone(),
            count: rows.totals().count,
            method: match self.method {
                Method::Linear => "linear",
                Method::Nw => "nw",
                Method::Knn => "knn",
            },
            ..report::Regression::default()
        };
        let inflation =
            match Regression::new(&rows, &mut vec![Cluster::default(); 2 * rows.cell_count()]) {
                Ok(regression) => self.fit_curve(regression.with_row_pairs(pairs), &mut report),
                Err(_) => {
                    report.set_curve(&x, &vec![None; x.len()]);
                    1.0
                }
            };
        (report.weight, report.effective_count) =
            get_weight_and_effective_count(rows.totals(), inflation);
        Estimate::Regression(report)
    }
}

impl RegressionModel {
    /// Adds the curve and the averages to `report`, and returns the variance inflation of the mean of y.
    fn fit_curve(&self, regression: Regression<f64>, report: &mut report::Regression) -> f32 {
        let KernelArgs {
            kernel,
            bandwidth: explicit_bandwidth,
        } = self.args.smoothing;
        let kernel = kernel.unwrap_or_default();
        let degree = if self.method == Method::Linear {
            Degree::Linear
        } else {
            Degree::Constant
        };
        let smoother = regression.smoother(degree, kernel, explicit_bandwidth);

        let grid_buffer = &mut [0.0; DEFAULT_POINTS];
        let x = self
            .points
            .as_deref()
            .unwrap_or_else(|| smoother.grid(grid_buffer));
        let mut fits = vec![None; x.len()];
        if self.method == Method::Knn {
            let regression = smoother.get_regression();
            let k = self
                .args
                .k
                .unwrap_or_else(|| regression.select_k())
                .min(report.count);
            regression.nearest_curve(k, x, &mut fits);
            report.k = Some(k);
        } else {
            smoother.curve(x, &mut fits);
            report.bandwidth = Some(smoother.bandwidth());
        }
        report.set_curve(x, &fits);
        report.means = regression.group_means().collect();

        let averages = if explicit_bandwidth.is_some() {
            smoother
        } else {
            smoother.undersmoothed()
        }
        .averages();
        report.average = Some(averages.average);
        report.average_se = averages.standard_error;
        report.density_weighted_average = Some(averages.density_weighted);
        averages.inflation
    }
}
