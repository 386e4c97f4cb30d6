//! The estimates that both kinds of sketch offer.

use crate::pointers::{Output, require_pointer};
use crate::status::Status;
use densight_core::density::{self, Kernel, kernel_density_at, rule_of_thumb_bandwidth};
use densight_core::sketch::Binned;

/// Statistics of the samples in a sketch.
#[repr(C)]
pub struct Summary {
    count: u64,
    min: f32,
    max: f32,
    mean: f32,
    /// NaN for one sample.
    standard_deviation: f32,
}

pub fn write_summary(sketch: &dyn Binned<f32>, output: Output<Summary>) -> Result<(), Status> {
    let output = require_pointer(output)?;
    let (totals, summary) = (
        sketch.totals(),
        density::Summary::of(sketch).ok_or(Status::NoData)?,
    );
    output.write(Summary {
        count: totals.count,
        min: totals.min,
        max: totals.max,
        mean: summary.mean,
        standard_deviation: summary.sd.unwrap_or(f32::NAN),
    });
    Ok(())
}

pub fn write_quantile(
    probability: f32,
    output: Output<f32>,
    compute_quantile: impl FnOnce() -> Option<f32>,
) -> Result<(), Status> {
    let output = require_pointer(output)?;
    if !(0.0..=1.0).contains(&probability) {
        return Err(Status::InvalidArgument);
    }
    output.write(compute_quantile().ok_or(Status::NoData)?);
    Ok(())
}

pub fn write_density(
    sketch: &dyn Binned<f32>,
    x: f32,
    bandwidth: f32,
    output: Output<f32>,
) -> Result<(), Status> {
    let output = require_pointer(output)?;
    if !x.is_finite() || !(0.0..=f32::MAX).contains(&bandwidth) {
        return Err(Status::InvalidArgument);
    }
    let bandwidth = (bandwidth > 0.0)
        .then_some(bandwidth)
        .or_else(|| rule_of_thumb_bandwidth(sketch, Kernel::Gaussian));
    let density =
        bandwidth.and_then(|bandwidth| kernel_density_at(sketch, Kernel::Gaussian, bandwidth, x));
    output.write(density.ok_or(Status::NoData)?);
    Ok(())
}
