//! Pairs the series of two sides, and compares their distributions.

use super::estimators::sketch::DensitySketch;
use super::estimators::{DensityModel, compute_percentiles};
use super::options::SeriesArgs;
use super::series::build_flags;
use super::{Accumulator, Model};
use crate::report::{Comparison, Density, Estimate, QuantileChange, Report, Verdict};
use crate::types::{SeriesId, Settings, build_flag_command};
use anyhow::{Context, Result, ensure};
use clap::{Command, FromArgMatches};
use densight_core::compare::{self, Sample};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A summary has a plot and a table for this many series.
const MAX_DETAILED_SERIES: usize = 8;

/// One series of one side.
pub struct SerializedSeries {
    /// The series.
    pub id: SeriesId,
    /// The unit of its values, if any.
    pub unit: Option<Arc<str>>,
    /// The output of [`Accumulator::into_bytes`] for a density.
    pub accumulator: Vec<u8>,
}

/// Builds the flags of `densight density` that apply to a comparison: none for retention or alerts.
pub fn build_comparison_flags() -> Command {
    let series_flags = build_flag_command::<SeriesArgs>();
    let grouping_flags = series_flags
        .get_arguments()
        .filter(|flag| matches!(flag.get_long(), Some("by" | "max-series")));
    build_flag_command::<<DensityModel as Model>::Args>().args(grouping_flags)
}

/// Returns a report for each series of either of two `sides`: by verdict, then with the largest change first.
///
/// `settings` are flags of [`build_comparison_flags`].
pub fn compare_series(
    sides: impl Iterator<Item = Vec<SerializedSeries>>,
    settings: &Settings,
) -> Result<Vec<Arc<Report>>> {
    let matches = settings.parse_matches(build_flags::<DensityModel>())?;
    let model = DensityModel::new(
        FromArgMatches::from_arg_matches(&matches)?,
        &mut SeriesArgs::from_arg_matches(&matches)?,
    )?;
    let mut pairs = BTreeMap::<SeriesId, [Vec<SerializedSeries>; 2]>::new();
    for (side, all_series) in (0..2).zip(sides) {
        for series in all_series {
            pairs.entry(series.id.clone()).or_default()[side].push(series);
        }
    }
    let compare = |(id, pair): (SeriesId, _)| {
        let (unit, comparison) =
            compare_pair(&model, &pair).with_context(|| format!("series `{id}`"))?;
        Ok((id, unit, comparison))
    };
    let mut results = pairs
        .into_par_iter()
        .map(compare)
        .collect::<Result<Vec<_>>>()?;
    results.retain(|(.., comparison)| comparison.before.count > 0 || comparison.after.count > 0);
    results.sort_by(|(.., a), (.., b)| {
        a.verdict
            .cmp(&b.verdict)
            .then(measure_change(b).total_cmp(&measure_change(a)))
    });
    let is_short = results.len() <= MAX_DETAILED_SERIES / 2;
    let build_report = |(index, (id, unit, comparison)): (usize, (_, _, Comparison))| {
        let is_detailed = is_short || comparison.changed && index < MAX_DETAILED_SERIES;
        Arc::new(Report::new(
            "comparison",
            id,
            unit,
            Estimate::Comparison(Box::new(Comparison {
                is_detailed,
                ..comparison
            })),
        ))
    };
    Ok(results.into_iter().enumerate().map(build_report).collect())
}

/// The effect size. It saturates once the sides do not overlap, so the means' distance breaks ties.
fn measure_change(
    Comparison {
        effect_size,
        before,
        after,
        ..
    }: &Comparison,
) -> f64 {
    let distance = before.mean.zip(after.mean).map_or(0.0, |(a, b)| {
        (b - a).abs() / (a.abs() + b.abs()).max(f64::MIN_POSITIVE)
    });
    f64::from(effect_size.unwrap_or(0.0)) + 0.01 * distance
}

fn compare_pair(
    model: &DensityModel,
    pair: &[Vec<SerializedSeries>; 2],
) -> Result<(Option<Arc<str>>, Comparison)> {
    let mut units = pair
        .iter()
        .flatten()
        .filter_map(|series| series.unit.clone());
    let unit = units.next();
    if let Some(unit) = &unit {
        for other in units {
            ensure!(
                other == *unit,
                "cannot compare values in {unit} with values in {other}"
            );
        }
    }
    let mut sketches = [(); 2].map(|()| Box::new(DensitySketch::create_empty()));
    for (sketch, side) in sketches.iter_mut().zip(pair) {
        match &Vec::from_iter(side.iter().map(|series| &series.accumulator[..]))[..] {
            [] => {}
            [only] => sketch.merge_serialized(only, 1.0)?,
            several => sketch.merge_serialized(&DensitySketch::pool_serialized(several)?, 1.0)?,
        }
    }
    let sides = sketches.each_ref().map(|sketch| sketch.compute_view());
    let [before, after] = sides.each_ref().map(|(samples, spectrum)| Density {
        percentiles: compute_percentiles(samples),
        ..model.estimate_density(samples, &spectrum.estimate_dependence())
    });
    let [first, second] = sides
        .each_ref()
        .map(|(samples, spectrum)| Sample::new(samples, spectrum));
    let mut samples = first.ok().zip(second.ok());
    let result = samples
        .as_mut()
        .map(|(first, second)| first.compare_with(second));
    let verdict = match result.map(|result| result.verdict) {
        Some(compare::Verdict::Changed) => Verdict::Changed,
        Some(compare::Verdict::Unchanged) => Verdict::Unchanged,
        Some(compare::Verdict::Inconclusive) => Verdict::Inconclusive,
        None if after.count == 0 => Verdict::OnlyBefore,
        None => Verdict::OnlyAfter,
    };
    let changes = (before.quantiles.iter().zip(&after.quantiles)).map(
        |(&(probability, before), &(_, after))| {
            let interval = samples.as_mut().and_then(|(first, second)| {
                first.bound_quantile_change(second, probability as f32)
            });
            let (lower, upper) = interval.unzip();
            QuantileChange {
                probability,
                change: after.zip(before).map(|(after, before)| after - before),
                lower,
                upper,
            }
        },
    );
    let comparison = Comparison {
        changed: verdict == Verdict::Changed,
        verdict,
        effect_size: result.map(|result| result.effect_size),
        changes: changes.collect(),
        before,
        after,
        is_detailed: false,
    };
    Ok((unit, comparison))
}
