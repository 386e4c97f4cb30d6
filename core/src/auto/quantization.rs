//! Detection of measurement artefacts: quantization and overdispersion.
//!
//! A calibrated sensor's readings are not ties, but concentrate in peaks one converter step apart.
//! A reading that is repeated for several rows causes overdispersion. The likelihood would treat
//! both as significant, and report spurious modes.

use super::sample_groups::{SampleGroup, sum_counts};
use crate::Real;
use crate::density::Bounds;
use crate::math::{exp, interpolate_position};
use libm::{logf, sqrtf};

const MAX_BINS: usize = 256;
const MIN_BIN_COUNT: f32 = 8.0;

/// Minimum number of equal steps that establish quantization: between narrow peaks, or any peaks.
const MIN_NARROW_PEAK_STEPS: usize = 4;
const MIN_WIDE_PEAK_STEPS: usize = 24;

/// Minimum data range, in steps. Peaks that span fewer steps are true modes, such as a machine's
/// set points, because a converter's step is small relative to the range.
const MIN_RANGE_STEPS: f32 = 14.0;

/// Peaks that begin abruptly or at zero, such as the latencies of retries, are true modes if they
/// span fewer steps than this, and one of them has at least this share of the samples.
const MAX_TRUE_PEAK_STEPS: f32 = 256.0;
const MIN_TRUE_PEAK_SHARE: f32 = 0.04;

/// A peak is narrow if its count divided by its maximum density is below this fraction of the step.
const MAX_NARROW_PEAK_WIDTH: f32 = 0.12;

/// Minimum density ratio of a peak to the adjacent minima, in excess of sampling noise.
const MIN_PEAK_CONTRAST: f32 = 2.5;

/// The quantization step and the overdispersion of a sample.
#[derive(Clone, Copy, Debug)]
pub(super) struct QuantizationEstimate<X> {
    /// The distance between quantization peaks within `range`; zero without quantization.
    step: f32,
    range: Bounds<X>,
    /// The number of samples that carry the information of one independent sample.
    pub dispersion: f32,
}

/// Consecutive sample groups. Bins have similar counts, so their widths determine the density.
#[derive(Clone, Copy)]
struct Bin<X> {
    centre: X,
    count: f32,
    log_density: f32,
}

#[derive(Clone, Copy)]
struct QuantizationPeak<X> {
    x: X,
    width: f32,
}

type Bins<X> = heapless::Vec<Bin<X>, MAX_BINS>;

impl<X: Real> QuantizationEstimate<X> {
    /// Estimates quantization from the ascending `groups`.
    pub fn estimate(groups: &[SampleGroup<X>]) -> Self {
        let bins = build_bins(groups);
        match find_common_step(&find_peaks(&bins))
            .filter(|&(step, _)| is_converter_step(&bins, step))
        {
            Some((step, range)) => Self {
                step,
                range,
                dispersion: 1.0,
            },
            None => Self {
                step: 0.0,
                range: Bounds::NONE,
                dispersion: estimate_dispersion(&bins),
            },
        }
    }

    /// Spreads the outermost peaks of the ascending `groups` over their step, within `limits`.
    ///
    /// Interior knots are too far apart to resolve the peaks, but boundary splines are not.
    pub fn spread_boundary_peaks(&self, groups: &mut [SampleGroup<X>], limits: Bounds<X>) {
        let (first, last) = (groups[0].centre, groups[groups.len() - 1].centre);
        for group in groups.iter_mut().filter(|_| self.step > 0.0) {
            let half = X::from(0.5 * self.get_step(group.centre));
            let boundary_distance = (group.centre - first).select_min(last - group.centre);
            if boundary_distance < half * X::from(9.0) && group.to - group.from < half {
                group.spread_uniformly(
                    (group.centre - half).select_max(limits.low),
                    (group.centre + half).select_min(limits.high),
                );
            }
        }
    }

    /// The quantization step near `x`, or zero.
    pub fn get_step(&self, x: X) -> f32 {
        if self.range.contains(x) {
            self.step
        } else {
            0.0
        }
    }

    /// The minimum knot spacing near `x` that does not resolve the quantization peaks.
    pub fn get_min_knot_spacing(&self, x: X) -> f32 {
        1.25 * self.get_step(x)
    }
}

fn build_bins<X: Real>(groups: &[SampleGroup<X>]) -> Bins<X> {
    let target_count = (sum_counts(groups) / (MAX_BINS - 1) as f32).max(MIN_BIN_COUNT);
    let mut bins = Bins::new();
    let (mut start, mut first, mut count) = (groups[0].from, 0, 0.0);
    for (index, pair) in groups.windows(2).enumerate() {
        count += pair[0].count;
        if count >= target_count {
            let end = pair[0].find_boundary_with(&pair[1]);
            let (centre, log_density) = (
                groups[(first + index) / 2].centre,
                logf(count / (end - start).to_f32()),
            );
            if log_density.is_finite()
                && bins
                    .push(Bin {
                        centre,
                        count,
                        log_density,
                    })
                    .is_ok()
            {
                (start, first, count) = (end, index + 1, 0.0);
            }
        }
    }
    bins
}

/// Finds the peaks that significantly exceed the minima on both sides.
fn find_peaks<X: Real>(bins: &[Bin<X>]) -> heapless::Vec<QuantizationPeak<X>, { MAX_BINS / 2 }> {
    let mut peaks = heapless::Vec::new();
    let exceeds_significantly = |high: usize, low: usize| {
        let noise = sqrtf(1.0 / bins[high].count + 1.0 / bins[low].count);
        bins[high].log_density - bins[low].log_density > logf(MIN_PEAK_CONTRAST) + 2.0 * noise
    };
    // `extreme` is the maximum bin of the current rise, or the minimum bin of the current fall.
    let (mut extreme, mut rise) = (0, None::<usize>);
    for (index, bin) in bins.iter().enumerate() {
        if (bin.log_density > bins[extreme].log_density) == rise.is_some() {
            extreme = index;
        } else if let Some(first) = rise.filter(|_| exceeds_significantly(extreme, index)) {
            let count: f32 = bins[first..index].iter().map(|bin| bin.count).sum();
            let x = interpolate_position(bins[first].centre, bins[index - 1].centre, 0.5);
            peaks.extend([QuantizationPeak {
                x,
                width: count * exp(-bins[extreme].log_density),
            }]);
            (extreme, rise) = (index, None);
        } else if rise.is_none() && exceeds_significantly(index, extreme) {
            (extreme, rise) = (index, Some(index));
        }
    }
    peaks
}

/// Finds the most common step between `peaks`, and the range in which it applies.
fn find_common_step<X: Real>(peaks: &[QuantizationPeak<X>]) -> Option<(f32, Bounds<X>)> {
    let gap = |pair: &[QuantizationPeak<X>]| (pair[1].x - pair[0].x).to_f32();
    let pairs_with_step = |step: f32| {
        peaks
            .windows(2)
            .filter(move |pair| (gap(pair) - step).abs() < 0.15 * step)
    };
    let score = |step: f32| {
        let (count, narrow_count) = (
            pairs_with_step(step).count(),
            pairs_with_step(step)
                .filter(|pair| pair[0].width < MAX_NARROW_PEAK_WIDTH * step)
                .count(),
        );
        (narrow_count >= MIN_NARROW_PEAK_STEPS || count >= MIN_WIDE_PEAK_STEPS)
            .then(|| (step, count as f32 * sqrtf(step)))
    };
    // Cross-axis sensitivity splits each peak, so wider steps are preferred, and a step is measured
    // from the first subpeak of one peak to the first subpeak of the next.
    let scores = peaks.windows(2).filter_map(|pair| score(gap(pair)));
    let (base_step, _) = scores.max_by(|a, b| a.1.total_cmp(&b.1))?;
    let mut starts = peaks
        .windows(2)
        .filter(|pair| gap(pair) > 0.4 * base_step)
        .map(|pair| pair[1].x);
    let mut start = starts.next()?;
    let steps = starts.map(|next| (next - core::mem::replace(&mut start, next)).to_f32());
    let (sum, count) = steps
        .filter(|&step| step < 1.5 * base_step)
        .fold((0.1 * base_step, 0.1), |(sum, count), step| {
            (sum + step, count + 1.0)
        });

    // Peaks continue into the tails, where their counts are too small to detect.
    let (first, last) = (
        pairs_with_step(base_step).next()?[0].x,
        pairs_with_step(base_step).next_back()?[1].x,
    );
    let margin = (last - first).select_max(X::from(16.0 * base_step));
    Some((
        (sum / count).max(base_step),
        Bounds {
            low: first - margin,
            high: last + margin,
        },
    ))
}

/// Whether peaks `step` apart sample a wider distribution, rather than being its modes.
fn is_converter_step<X: Real>(bins: &[Bin<X>], step: f32) -> bool {
    let (first, last) = (bins[0].centre, bins[bins.len() - 1].centre);
    let step_count = (last - first).to_f32() / step;
    let count_peak = |peak: &Bin<X>| -> f32 {
        let is_near = |bin: &&Bin<X>| (bin.centre - peak.centre).abs().to_f32() < 0.5 * step;
        bins.iter().filter(is_near).map(|bin| bin.count).sum()
    };
    let max_count = bins.iter().map(count_peak).fold(0.0, f32::max);
    // Noise tapers on both sides. The outermost bins are skipped, as they may contain outliers.
    let margin = bins.len() / 100;
    let [low, high] =
        [margin, bins.len() - 1 - margin].map(|index| count_peak(&bins[index]) > 0.6 * max_count);
    let starts_at_zero = (0.0..2.5 * step).contains(&first.to_f32());
    let total_count: f32 = bins.iter().map(|bin| bin.count).sum();
    let has_true_peaks =
        (low || high || starts_at_zero) && max_count >= MIN_TRUE_PEAK_SHARE * total_count;
    step_count
        >= if has_true_peaks {
            MAX_TRUE_PEAK_STEPS
        } else {
            MIN_RANGE_STEPS
        }
}

/// The variance of the bin counts divided by that for independent samples, if significantly above 1.
///
/// Third differences remove any smooth trend, and their median is robust to true features.
fn estimate_dispersion<X>(bins: &[Bin<X>]) -> f32 {
    const CONTRAST: [f32; 4] = [1.0, -3.0, 3.0, -1.0];
    const MEDIAN_CHI_SQUARED: f32 = 0.455;
    let score = |window: &[Bin<X>]| {
        let difference: f32 = window
            .iter()
            .zip(CONTRAST)
            .map(|(bin, c)| c * bin.log_density)
            .sum();
        let variance: f32 = window
            .iter()
            .zip(CONTRAST)
            .map(|(bin, c)| c * c / bin.count)
            .sum();
        difference * difference / variance
    };
    let mut scores: heapless::Vec<f32, MAX_BINS> = bins.windows(4).map(score).collect();
    let count = scores.len();
    if count < 12 {
        return 1.0;
    }
    let ratio = *scores.select_nth_unstable_by(count / 2, f32::total_cmp).1 / MEDIAN_CHI_SQUARED;
    // The result is continuous at the significance threshold, so that live reports do not jump.
    let significance_threshold = 1.0 + 18.0 / sqrtf(count as f32);
    // A bin counts as at least a few samples: larger ratios indicate uneven rounding, not noise.
    let max_dispersion =
        8.0 + bins.iter().map(|bin| bin.count).sum::<f32>() / (6 * bins.len()) as f32;
    (1.0 + 3.0 * (ratio - significance_threshold))
        .min(ratio)
        .clamp(1.0, max_dispersion.max(1.0))
}
