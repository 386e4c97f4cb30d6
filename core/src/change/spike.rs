//! Samples that are unlike all earlier ones, in their value, moving average or step.

use super::BLOCK_SAMPLES;
use super::alert::{Alert, Deviation, Statistic};
use super::envelope::{Envelope, Interval, clamp_to};
use super::histogram::Histogram;
use crate::Real;
use serde::{Deserialize, Serialize};

const STATISTICS: [Statistic; 3] = [Statistic::Value, Statistic::Mean, Statistic::Step];
/// The time constant of the moving average.
const MEAN_SAMPLES: u32 = 48;
/// The moving average clamps samples to this many widths around the bulk of the baseline.
const MEAN_CLAMP_WIDTHS: f32 = 4.0;
/// Each statistic may exceed its earlier values by this fraction of their range.
const VALUE_MARGIN: f32 = 0.5;
const MEAN_MARGIN: f32 = 0.07;
const STEP_MARGIN: f32 = 0.18;
/// The moving average must also have moved by this fraction of the interdecile range: 6 standard errors of normal noise.
const MIN_MEAN_CHANGE: f32 = 0.25;
/// It has shown too little of its range at first: its margin is doubled after this many samples.
const MEAN_WARM_UP_SAMPLES: f32 = 3500.0;
/// In a baseline shorter than the first count, a long tail cannot be told from an incident. From the
/// second, the margins allow for it in full.
const TAIL_SAMPLES: [f32; 2] = [1000.0, 5000.0];
/// This fraction of all samples counts as the length of the baseline, once it is more.
const RUN_FRACTION: f32 = 0.06;
/// The bounds of the allowance for a tail, in ranges.
const TAIL_MARGINS: [f32; 2] = [0.25, 2.0];
/// The allowance for the moving average, whose tails are close to normal.
const MEAN_TAIL_MARGIN: f32 = 0.6;
/// The slope of the allowance in the ratio of the range to the interdecile range.
const TAIL_SLOPE: f32 = 0.35;
/// Values from after the baseline are forgotten with a half-life of this many baselines.
const HALF_LIFE_BASELINES: f32 = 4.5;
/// They are forgotten in steps of this many blocks, which saves time.
const DECAY_BLOCKS: u32 = 4;
/// Less evidence of a shift than this does not keep the alert open.
const MIN_SHIFT_EVIDENCE: f32 = 0.08;
/// A rise of that evidence keeps the alert open for a proportional number of blocks.
const HELD_BLOCKS_PER_EVIDENCE: f32 = 50.0;
const MAX_HELD_BLOCKS: f32 = 12.0;
/// The number of whole blocks without a spike that clears the alert.
const CLEAR_BLOCKS: u8 = 1;

/// The latest value of each of [`STATISTICS`], and the number of repetitions of the sample.
/// A value that is not finite is not tested.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Features<X> {
    /// The moving average is relative to the center, which keeps its precision under a large offset.
    pub(super) values: [X; 3],
    pub(super) repeat_count: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SpikeDetector<X> {
    pub(super) features: Features<X>,
    envelopes: [Envelope<X>; 3],
    /// The median of the baseline.
    pub(super) center: X,
    /// Samples are clamped to this for the moving average, so that a glitch does not persist in it.
    mean_bounds: Interval<X>,
    /// The quantization step of the samples.
    pub(super) resolution: X,
    /// The interdecile range of the baseline.
    bulk_width: X,
    /// The allowance for the tail of the baseline, in ranges.
    tail_margin: f32,
    baseline_count: f32,
    block_count: u32,
    /// The largest deviation of the open alert.
    pub(super) open_alert: Option<Deviation<X>>,
    /// The largest evidence of a shift during the open alert.
    peak_evidence: f32,
    /// The number of blocks that have ended since the last spike.
    age_blocks: u8,
    /// The number of blocks for which the evidence keeps the alert open.
    held_blocks: u8,
}

impl<X: Real> SpikeDetector<X> {
    pub(super) const NEW: Self = Self {
        features: Features {
            values: [X::ZERO; 3],
            repeat_count: 0,
        },
        envelopes: [Envelope::EMPTY; 3],
        center: X::ZERO,
        mean_bounds: [X::ZERO; 2],
        resolution: X::INFINITY,
        bulk_width: X::ZERO,
        tail_margin: 0.0,
        baseline_count: f32::INFINITY,
        block_count: 0,
        open_alert: None,
        peak_evidence: 0.0,
        age_blocks: 0,
        held_blocks: 0,
    };

    /// Returns the features that follow `previous` with the sample `x`.
    #[inline(always)]
    pub(super) fn advance_features(&self, previous: &Features<X>, x: X) -> Features<X> {
        const WEIGHT: f32 = 1.0 / MEAN_SAMPLES as f32;
        let [previous_x, mean, _] = previous.values;
        let mean = mean * X::from(1.0 - WEIGHT)
            + (clamp_to(self.mean_bounds, x) - self.center) * X::from(WEIGHT);
        Features {
            values: [x, mean, (x - previous_x).abs()],
            repeat_count: previous.repeat_count.wrapping_add(1) * u32::from(x == previous_x),
        }
    }

    /// Like [`Self::advance_features`], but with no step for a return from a shift to the baseline's range.
    pub(super) fn compute_next_features(&self, x: X, is_shift_open: bool) -> Features<X> {
        let (mut features, baseline) = (
            self.advance_features(&self.features, x),
            self.envelopes[0].get_baseline(),
        );
        let previous_x = self.features.values[0];
        if is_shift_open
            && clamp_to(baseline, x) == x
            && clamp_to(baseline, previous_x) != previous_x
        {
            features.values[2] = X::from(f32::NAN);
        }
        features
    }

    /// Whether `features` need no further processing. False if the sample is not finite.
    #[inline(always)]
    pub(super) fn is_cached(&self, features: &Features<X>) -> bool {
        let is_cached = |index: usize| self.envelopes[index].is_cached(features.values[index]);
        is_cached(0) && is_cached(1) && is_cached(2)
    }

    /// Adds the sample `x` to the baseline.
    pub(super) fn learn_sample(&mut self, x: X, is_first: bool) {
        self.features = self.advance_features(&self.features, x);
        let [_, mean, step] = self.features.values;
        let statistics = [
            (x, true),
            (mean + self.center, self.block_count > 0),
            (step, !is_first),
        ];
        for (envelope, (value, is_defined)) in self.envelopes.iter_mut().zip(statistics) {
            if is_defined && value.is_finite() && !envelope.is_cached(value) {
                envelope.insert(value);
            }
        }
        if !is_first && step > X::ZERO {
            self.resolution = self.resolution.select_min(step);
        }
    }

    /// Updates the center after a block of the baseline.
    pub(super) fn load_histogram(&mut self, histogram: &Histogram<X>) {
        let center = histogram.find_quantile(0.5);
        let mean = &mut self.features.values[1];
        *mean = if self.block_count > 1 {
            *mean + (self.center - center)
        } else {
            X::ZERO
        };
        self.center = center;
        let [low, high] = self.envelopes[0].find_nearest(center);
        let margin = (high - low) * X::from(MEAN_CLAMP_WIDTHS);
        self.mean_bounds = [low - margin, high + margin];
    }

    pub(super) fn finish_baseline(
        &mut self,
        histogram: &Histogram<X>,
        sample_count: f32,
        default_resolution: X,
    ) {
        for (envelope, offset) in self
            .envelopes
            .iter_mut()
            .zip([X::ZERO, -self.center, X::ZERO])
        {
            envelope.finish_baseline(offset);
        }
        if !self.resolution.is_finite() {
            self.resolution = default_resolution;
        }
        // The ratio is below 3 for normal noise, and about 10 for a log-normal. Glitches are left out.
        let range = self.envelopes[0].compute_span_within(self.mean_bounds);
        self.bulk_width = histogram.find_quantile(0.9) - histogram.find_quantile(0.1);
        self.tail_margin = clamp_to(
            TAIL_MARGINS,
            TAIL_SLOPE * ((range / self.bulk_width).to_f32() - 2.0),
        );
        self.baseline_count = sample_count;
    }

    /// Returns the length of the baseline, or a fraction of all samples if that is more: noise reaches
    /// further in a longer run.
    fn compute_reference_count(&self) -> f32 {
        self.baseline_count
            .select_max(self.block_count as f32 * (BLOCK_SAMPLES as f32 * RUN_FRACTION))
    }

    /// Returns the gap between the bulk of the samples and outliers above it, such as timeouts.
    pub(super) fn find_outlier_gap(&self) -> Option<Interval<X>> {
        self.envelopes[0].find_gap_above(self.center)
    }

    /// Compares the value `x` of the statistic `index` with its nearest earlier value.
    #[inline(never)]
    fn measure_statistic(&self, index: usize, x: X, margin_factor: f32) -> Deviation<X> {
        let (envelope, aspect) = (&self.envelopes[index], STATISTICS[index]);
        let nearest = clamp_to(envelope.find_nearest(x), x);
        // The range excludes outliers beyond `nearest`, or on the other side of the bulk.
        let [low, high] = envelope.find_nearest(if aspect == Statistic::Value {
            self.center
        } else {
            X::ZERO
        });
        let range = high.select_max(nearest) - low.select_min(nearest);
        let tail_weight = clamp_to(
            [0.0, 1.0],
            (self.compute_reference_count() - TAIL_SAMPLES[0])
                / (TAIL_SAMPLES[1] - TAIL_SAMPLES[0]),
        );
        // A flicker of one code in each direction is a step of two.
        let (margin, min_limit, rows, offset) = match aspect {
            Statistic::Value => (
                VALUE_MARGIN + tail_weight * (self.tail_margin - TAIL_MARGINS[0]),
                self.resolution * X::from(1.5),
                1,
                X::ZERO,
            ),
            Statistic::Step => (
                STEP_MARGIN + tail_weight * self.tail_margin,
                self.resolution * X::from(2.5),
                2,
                X::ZERO,
            ),
            _ => {
                let warm_up =
                    1.0 + MEAN_WARM_UP_SAMPLES / (self.block_count as f32 * BLOCK_SAMPLES as f32);
                let min_limit = self.bulk_width * X::from(MIN_MEAN_CHANGE * margin_factor)
                    - (nearest - (low + high) * X::from(0.5)).abs();
                (
                    (MEAN_MARGIN + tail_weight * MEAN_TAIL_MARGIN) * warm_up,
                    min_limit,
                    MEAN_SAMPLES,
                    self.center,
                )
            }
        };
        let limit = (range * X::from(margin * margin_factor)).select_max(min_limit);
        Deviation {
            normal: nearest + offset,
            now: x + offset,
            ..Deviation::new(aspect, nearest, x, limit, rows)
        }
    }

    /// Returns the anomaly score of `features`.
    pub(super) fn compute_score(&self, features: Features<X>, margin_factor: f32) -> f32 {
        let mut score = 0.0;
        for (index, x) in features.values.into_iter().enumerate() {
            let Deviation {
                aspect,
                normal,
                distance,
                limit,
                ..
            } = self.measure_statistic(index, x, margin_factor);
            let offset = if aspect == Statistic::Step {
                normal
            } else {
                (normal - self.center).abs()
            };
            score = score.select_max(((offset + distance) / (offset + limit)).to_f32());
        }
        score.select_min(f32::MAX)
    }

    /// Returns the range of the baseline, widened by adjacent later values and by the margin.
    pub(super) fn compute_normal_range(&self, margin_factor: f32) -> [X; 2] {
        let [low, high] = self.envelopes[0].get_baseline();
        let [low, high] = [
            self.envelopes[0].find_nearest(low)[0],
            self.envelopes[0].find_nearest(high)[1],
        ];
        let compute_margin = |x| self.measure_statistic(0, x, margin_factor).limit;
        [low - compute_margin(low), high + compute_margin(high)]
    }

    /// Tests the current features, and passes the alerts that they cause to `on_alert`.
    pub(super) fn test_features(&mut self, margin_factor: f32, on_alert: &mut dyn FnMut(Alert<X>)) {
        let mut spike = None;
        for (index, x) in self.features.values.into_iter().enumerate() {
            if !self.envelopes[index].is_cached(x)
                && x.is_finite()
                && self.envelopes[index].insert(x)
            {
                let deviation = self.measure_statistic(index, x, margin_factor);
                spike = spike.or((deviation.distance > deviation.limit).then_some(deviation));
            }
        }
        let Some(deviation) = spike else { return };
        match &mut self.open_alert {
            Some(open) if self.age_blocks <= CLEAR_BLOCKS => {
                if open.aspect == deviation.aspect && open.distance < deviation.distance {
                    *open = deviation;
                }
                self.age_blocks = 0;
            }
            // An alert that is open only for the evidence of a shift does not hide the next spike.
            open => {
                if let Some(deviation) = *open {
                    on_alert(Alert {
                        raised: false,
                        deviation,
                    });
                }
                self.open_deviation(deviation);
                on_alert(Alert {
                    raised: true,
                    deviation,
                });
            }
        }
    }

    pub(super) fn open_deviation(&mut self, deviation: Deviation<X>) {
        (self.open_alert, self.age_blocks, self.peak_evidence) =
            (Some(deviation), 0, MIN_SHIFT_EVIDENCE);
    }

    /// Ends a block, and returns the alert that it clears. The alert stays open while `shift_evidence`
    /// rises towards 1, so that a lasting change is one incident.
    pub(super) fn finish_block(
        &mut self,
        shift_evidence: f32,
        margin_factor: f32,
    ) -> Option<Alert<X>> {
        self.commit_block();
        self.open_alert?;
        self.age_blocks = self.age_blocks.saturating_add(1);
        self.held_blocks = self.held_blocks.saturating_sub(1);
        if shift_evidence > self.peak_evidence {
            (self.peak_evidence, self.held_blocks) = (
                shift_evidence,
                (HELD_BLOCKS_PER_EVIDENCE * shift_evidence).select_min(MAX_HELD_BLOCKS) as u8,
            );
        }
        (self.age_blocks > CLEAR_BLOCKS && (self.held_blocks == 0 || shift_evidence == 0.0)).then(
            || {
                (self.open_alert, self.held_blocks) = (None, 0);
                let deviation = self.measure_statistic(0, self.features.values[0], margin_factor);
                let rows = u32::from(self.age_blocks - 1) * BLOCK_SAMPLES as u32;
                Alert {
                    raised: false,
                    deviation: Deviation { rows, ..deviation },
                }
            },
        )
    }

    pub(super) fn commit_block(&mut self) {
        self.block_count = self.block_count.saturating_add(1);
        let mut decay = 0.0;
        if self.block_count.is_multiple_of(DECAY_BLOCKS) {
            let half_life_blocks =
                HALF_LIFE_BASELINES * self.compute_reference_count() / BLOCK_SAMPLES as f32;
            decay =
                (core::f32::consts::LN_2 * DECAY_BLOCKS as f32 / half_life_blocks).select_min(0.5);
        }
        for (envelope, latest) in self.envelopes.iter_mut().zip(self.features.values) {
            envelope.commit_block(decay, latest);
        }
    }
}
