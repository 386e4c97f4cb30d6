//! Model averaging of the penalised fit with three alternative fits.
//!
//! A single λ ignores the uncertainty of λ. A small weight on an undersmoothed fit preserves weak
//! features and widens the band. The normal and the uniform density are weighted by their evidence,
//! so the curve changes continuously as samples arrive. Each alternative is approximated by one
//! Newton step, which is accurate whenever its weight is not negligible.

use super::MAX_PIECES;
use super::newton::{Interval, Matrix, compute_newton_step};
use super::smoother::{MIN_PENALTY_WEIGHT, sum_observed_counts};
use crate::math::exp;
use crate::spline::add_scaled;
use crate::spline::cubic::Cubic;
use core::array::from_fn;
use libm::logf;

/// The undersmoothed fit's λ over the selected λ, and its weights in the curve and the covariance.
const UNDERSMOOTHED_PENALTY_RATIO: f32 = 0.003;
const UNDERSMOOTHED_CURVE_WEIGHT: f32 = 0.11;
const UNDERSMOOTHED_COVARIANCE_WEIGHT: f32 = 0.13;

/// Exponent of the likelihood ratios. Below 1, it makes the model weights change more gradually.
const TEMPERING_EXPONENT: f32 = 0.6;

/// Replaces a converged fit by the model average, which invalidates its λ and integrals.
pub(super) fn average_models(intervals: &mut [Interval]) {
    let degrees_of_freedom: f32 = intervals
        .iter()
        .map(|interval| interval.degrees_of_freedom)
        .sum();
    let sample_count = sum_observed_counts(intervals);
    // As in the Bayesian information criterion, the complexity penalty grows with the sample count.
    let complexity_penalty = 0.9 * logf(1.0 + sample_count / 100.0);
    let odds = |intervals: &[Interval], complexity_penalty: f32| {
        let log_odds = TEMPERING_EXPONENT
            * (sum_likelihood_gain(intervals, 1.0) + degrees_of_freedom + complexity_penalty);
        if log_odds > -20.0 {
            exp(log_odds.min(30.0))
        } else {
            0.0
        }
    };

    let mut averaged = heapless::Vec::<(Cubic, Matrix), MAX_PIECES>::new();
    for interval in intervals.iter_mut() {
        averaged.extend([([0.0; 4], interval.covariance)]);
        interval.penalty_weight =
            (interval.penalty_weight * UNDERSMOOTHED_PENALTY_RATIO).max(MIN_PENALTY_WEIGHT);
    }
    compute_newton_step(intervals, |_| 0.0);
    // A Newton step can diverge on intervals without samples.
    let mut lengths = (0..6).map(|halvings| UNDERSMOOTHED_CURVE_WEIGHT / (1 << halvings) as f32);
    let length = lengths
        .find(|&length| sum_likelihood_gain(intervals, length) > 0.0)
        .unwrap_or(0.0);
    for ((change, covariance), interval) in averaged.iter_mut().zip(intervals.iter_mut()) {
        add_scaled(change, interval.step, length);
        for (row, undersmoothed) in covariance.iter_mut().zip(interval.covariance) {
            *row =
                from_fn(|k| row[k] + UNDERSMOOTHED_COVARIANCE_WEIGHT * (undersmoothed[k] - row[k]));
        }
        interval.penalty_weight = 1e20;
    }

    let mut total = 1.0;
    let mut add_model = |intervals: &[Interval], odds: f32| {
        if odds > 0.0 {
            total += odds;
            for ((change, _), interval) in averaged.iter_mut().zip(intervals) {
                add_scaled(change, interval.step, odds);
            }
        }
    };
    compute_newton_step(intervals, |_| 0.0);
    add_model(intervals, odds(intervals, complexity_penalty));
    compute_uniform_step(intervals, sample_count);
    add_model(intervals, odds(intervals, 1.0 + 3.0 * complexity_penalty));

    for (interval, &(change, covariance)) in intervals.iter_mut().zip(&averaged) {
        add_scaled(&mut interval.log_count, change, 1.0 / total);
        interval.covariance = covariance;
    }
}

fn sum_likelihood_gain(intervals: &[Interval], length: f32) -> f32 {
    intervals
        .iter()
        .map(|interval| interval.compute_likelihood_gain(length))
        .sum()
}

/// Computes the step to the uniform density.
fn compute_uniform_step(intervals: &mut [Interval], sample_count: f32) {
    let (span, _) = intervals
        .iter()
        .fold((0.0, 1.0), |(span, width), interval| {
            (span + width, width * interval.width_ratio)
        });
    let mut interval_count = sample_count / span;
    for interval in intervals {
        interval.step = interval.log_count.map(|c| -c);
        interval.step[0] += logf(interval_count);
        interval_count *= interval.width_ratio;
    }
}
