//! Maximises the penalised likelihood of one support component, with a locally adaptive penalty.
//!
//! Where λ is large the density is locally normal, exponential or uniform. The λⱼ follow the
//! Fellner–Schall update for the marginal likelihood, pooled over neighbouring intervals.

use super::MAX_PIECES;
use super::newton::{Interval, compute_newton_step};
use crate::spline::add_scaled;
use core::array::from_fn;
use libm::logf;

// The constants of the update were chosen by simulation, on 33 shapes and 100 to 10,000 samples.

/// The initial λ, for an interval of typical width.
const INITIAL_PENALTY_WEIGHT: f32 = 30.0;
pub(super) const MIN_PENALTY_WEIGHT: f32 = 0.1;
/// The pooling weight decays by this factor per interval of distance.
const POOL_DECAY: f32 = 0.8;
/// The pooling weight of the whole component.
const GLOBAL_POOL_WEIGHT: f32 = 0.01;
/// Above 1, this gives a smoother fit than the marginal likelihood would select.
const OVERSMOOTHING_FACTOR: f32 = 1.1;
/// Divided by the count and added to each pooled Σc₃². It keeps λ finite, for the band's coverage.
const PENALTY_EPSILON: f32 = 2e-5;
/// The maximum factor by which λ changes in one update, and between adjacent intervals.
const MAX_PENALTY_RATIO: f32 = 10.0;

const MAX_EXTRA_STEPS: usize = 30;
const MAX_HALVINGS: usize = 12;

/// The total observed count of `intervals`.
pub(super) fn sum_observed_counts(intervals: &[Interval]) -> f32 {
    intervals.iter().map(|interval| interval.observed[0]).sum()
}

/// Initialises from the smoothed histogram, with a uniform penalty on the third derivative.
pub(super) fn initialize_fit(intervals: &mut [Interval]) {
    let (mut log_widths, mut jumps) = ([0.0; MAX_PIECES], [0.0; MAX_PIECES]);
    let height = |interval: &Interval| logf(interval.observed[0] + 0.5);
    for (j, pair) in intervals.windows(2).enumerate() {
        let growth = logf(pair[0].width_ratio);
        log_widths[j + 1] = log_widths[j] + growth;
        jumps[j] = height(&pair[0]) + growth - height(&pair[1]);
    }
    let typical = log_widths[..intervals.len()].iter().sum::<f32>() / intervals.len() as f32;
    for (interval, log_width) in intervals.iter_mut().zip(log_widths) {
        interval.penalty_weight = INITIAL_PENALTY_WEIGHT
            * crate::math::exp((6.0 * (typical - log_width)).clamp(-9.0, 13.0));
        interval.apply_change([height(interval), 0.0, 0.0, 0.0]);
    }
    // The histogram is discontinuous. A full Newton step removes its jumps.
    limit_penalty_ratios(intervals);
    compute_newton_step(intervals, |j| jumps[j]);
    for interval in intervals {
        add_scaled(&mut interval.log_count, interval.step, 1.0);
    }
}

/// Alternates Newton steps with `updates` of λ, then converges. `None` on a non-finite step.
pub(super) fn maximize_likelihood(intervals: &mut [Interval], mut updates: usize) -> Option<()> {
    let count = sum_observed_counts(intervals);
    crate::simd::dispatch_closure(
        #[inline(always)]
        || {
            intervals
                .iter_mut()
                .for_each(|interval| interval.apply_change([0.0; 4]));
            limit_penalty_ratios(intervals);
            for _ in 0..updates + MAX_EXTRA_STEPS {
                compute_newton_step(intervals, |_| 0.0);
                let size: f32 = intervals.iter().map(Interval::compute_step_norm).sum();
                if !size.is_finite() {
                    return None;
                }
                apply_newton_step(intervals);
                // The update of λ is valid only near the maximum.
                if updates > 0 && size < 0.5 * count {
                    update_penalty_weights(intervals, count);
                    limit_penalty_ratios(intervals);
                    updates -= 1;
                } else if size < 0.1 + 1e-6 * count {
                    break;
                }
            }
            Some(())
        },
    )
}

/// Applies the Newton step, with backtracking until the objective improves.
#[inline(always)]
fn apply_newton_step(intervals: &mut [Interval]) {
    let before: f32 = intervals.iter().map(|interval| interval.expected[0]).sum();
    let rounding = 0.01 + 1e-5 * before;
    let (mut gain, mut advance, mut length) = (0.0, 1.0, 1.0);
    for _ in 0..MAX_HALVINGS {
        let mut after = 0.0;
        for interval in intervals.iter_mut() {
            let change: [f32; 4] = from_fn(|k| advance * interval.step[k]);
            gain += (0..4)
                .map(|k| change[k] * interval.observed[k])
                .sum::<f32>();
            gain -= interval.penalty_weight * change[3] * (interval.log_count[3] + 0.5 * change[3]);
            interval.apply_change(change);
            after += interval.expected[0];
        }
        if gain - (after - before) > -rounding {
            return;
        }
        length *= 0.5;
        advance = -length;
    }
}

/// Multiplies each λ by its neighbourhood's degrees of freedom divided by its penalty.
#[inline(always)]
fn update_penalty_weights(intervals: &mut [Interval], count: f32) {
    let own = |interval: &Interval| {
        [
            interval.degrees_of_freedom,
            interval.penalty_weight * interval.log_count[3] * interval.log_count[3],
        ]
    };
    let mut prefix_sums = heapless::Vec::<[f32; 2], MAX_PIECES>::new();
    let (mut sums, mut totals) = ([0.0f32; 2], [1e-7f32; 2]);
    for own in intervals.iter().map(own) {
        prefix_sums.extend([sums]);
        sums = from_fn(|k| POOL_DECAY * (sums[k] + own[k]));
        totals = from_fn(|k| totals[k] + own[k]);
    }
    sums = [0.0; 2];
    for (interval, prefix_sums) in intervals.iter_mut().zip(&prefix_sums).rev() {
        sums = from_fn(|k| POOL_DECAY * sums[k] + own(interval)[k]);
        let [degrees_of_freedom, penalty] =
            from_fn(|k| sums[k] + prefix_sums[k] + GLOBAL_POOL_WEIGHT * totals[k]);
        let factor = OVERSMOOTHING_FACTOR * degrees_of_freedom
            / (penalty + PENALTY_EPSILON / count * interval.penalty_weight);
        interval.penalty_weight = (interval.penalty_weight
            * factor.clamp(1.0 / MAX_PENALTY_RATIO, MAX_PENALTY_RATIO))
        .max(MIN_PENALTY_WEIGHT);
    }
}

/// Limits the ratio of adjacent λ. A large ratio would make the recursion ill-conditioned.
#[inline(always)]
fn limit_penalty_ratios(intervals: &mut [Interval]) {
    let mut limit = f32::INFINITY;
    let mut apply_limit = |interval: &mut Interval| {
        interval.penalty_weight = if interval.penalty_weight < limit {
            interval.penalty_weight
        } else {
            limit
        };
        limit = MAX_PENALTY_RATIO * interval.penalty_weight;
    };
    intervals.iter_mut().for_each(&mut apply_limit);
    intervals.iter_mut().rev().for_each(apply_limit);
}
