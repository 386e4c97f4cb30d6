//! Learns the baseline of a stream, and then raises and clears alerts.

use super::alert::{Alert, AlertKind, Deviation, Statistic};
use super::histogram::Histogram;
use super::shift::{Factors, ShiftDetector};
use super::spike::SpikeDetector;
use crate::Real;
use crate::math::sqrt;
use crate::simd::dispatch_closure;
use serde::{Deserialize, Serialize};

/// The number of samples between two tests for a shift.
pub const BLOCK_SAMPLES: usize = 32;
/// The minimum length of a baseline.
pub const MIN_BASELINE_SAMPLES: u64 = 48;
/// From this length of the baseline, its histogram is reread only at the second interval, which saves time.
const STABLE_SAMPLES: u64 = 16_384;
const REFRESH_SAMPLES: u64 = 16 * BLOCK_SAMPLES as u64;
/// Blocks with less evidence of a shift than this count towards clearing a restored alert.
const MAX_NORMAL_EVIDENCE: f32 = 0.3;
/// A value is stuck after this many times the longest run in the baseline, and at least the second count.
const STUCK_FACTOR: u32 = 4;
const MIN_STUCK_SAMPLES: u32 = 72;
/// Runs are tested only if the baseline is this many times as long as its longest run.
const MIN_BASELINE_RUNS: u64 = 16;

/// Takes the start of a stream as its baseline, and then raises and clears [`Alert`]s.
///
/// | alert | raised when |
/// |---|---|
/// | spike | a sample, its step from the previous one or the moving average is far from all earlier values |
/// | shift | the share of the samples in one of 16 quantile bins differs from the baseline for longer than it did within the baseline |
/// | shift | a value repeats four times as long as any did in the baseline |
///
/// Spikes are compared with all earlier samples, so a recurring outlier is reported once. Shifts are
/// compared with the baseline alone, so a lasting change stays raised. A baseline should cover every
/// normal cycle, and have at least 500 samples.
///
/// Every deserialized detector is safe to use: no value makes it panic.
///
/// ```
/// use densight_core::change::{AlertKind, Detector};
///
/// let mut detector = Detector::<f32>::new(1000);
/// let mut alerts = Vec::new();
/// for i in 0..3000 {
///     let reading = if i < 2000 { 20.0 + (i * 7919 % 101) as f32 / 100.0 } else { 20.5 };
///     detector.push(reading, |alert| alerts.push((alert.deviation.get_kind(), alert.raised)));
/// }
/// assert_eq!(alerts, [(AlertKind::Shift, true)]); // the sensor is stuck
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Detector<X> {
    /// `None` once the baseline is complete.
    histogram: Option<Histogram<X>>,
    baseline_count: u64,
    target_count: u64,
    block_length: u8,
    factors: Factors,
    /// The longest run of one value in the baseline; afterwards, the longest normal run.
    max_repeat_count: u32,
    spikes: SpikeDetector<X>,
    shifts: ShiftDetector<X>,
    /// A shift that holds the alert open apart from the bins: a stuck value, or a restored alert.
    held_shift: Option<Deviation<X>>,
    /// The normal blocks until a restored alert expires.
    held_block_count: u16,
}

impl<X: Real> Detector<X> {
    /// Creates a detector that learns from `sample_count` samples, and at least [`MIN_BASELINE_SAMPLES`].
    ///
    /// To learn for a duration, pass `u64::MAX` and call [`finish_learning`](Self::finish_learning).
    pub const fn new(sample_count: u64) -> Self {
        Self {
            histogram: Some(Histogram::EMPTY),
            baseline_count: 0,
            target_count: if sample_count > MIN_BASELINE_SAMPLES {
                sample_count
            } else {
                MIN_BASELINE_SAMPLES
            },
            block_length: 0,
            factors: Factors {
                margin: 1.0,
                tolerance: 1.0,
            },
            max_repeat_count: 0,
            spikes: SpikeDetector::NEW,
            shifts: ShiftDetector::NEW,
            held_shift: None,
            held_block_count: 0,
        }
    }

    /// Discards the baseline and the open alerts. The sensitivity and the baseline's length are kept.
    pub fn clear(&mut self) {
        self.relearn(self.target_count, drop);
    }

    /// Sets the sensitivity, clamped to the range from 0.1 to 10; initially 1. Spike margins are
    /// proportional to its inverse square. NaN is ignored.
    pub fn set_sensitivity(&mut self, sensitivity: f32) {
        let inverse = 1.0 / sensitivity.select_max(0.1).select_min(10.0);
        if inverse.is_finite() {
            self.factors = Factors {
                margin: inverse * inverse,
                tolerance: sqrt(inverse),
            };
        }
    }

    /// Processes a sample, and passes each alert that it raises or clears to `on_alert`. A sample
    /// that is not finite is ignored.
    #[inline]
    pub fn push(&mut self, x: X, mut on_alert: impl FnMut(Alert<X>)) {
        self.push_leading_samples(&[x], &mut on_alert);
    }

    /// Processes samples like [`push`](Self::push), but faster, and stops after one that raises or
    /// clears an alert. Returns the number of samples processed.
    pub fn push_until_alert(&mut self, samples: &[X], mut on_alert: impl FnMut(Alert<X>)) -> usize {
        dispatch_closure(
            #[inline(always)]
            || {
                let (mut count, mut has_alerted) = (0, false);
                while count < samples.len() && !has_alerted {
                    count += self.push_leading_samples(&samples[count..], &mut |alert| {
                        has_alerted = true;
                        on_alert(alert);
                    });
                }
                count
            },
        )
    }

    /// Processes the samples up to the end of the block that are within earlier values, or else the
    /// first one. Returns their count. Only the last of them can cause an alert.
    #[inline(always)]
    fn push_leading_samples(&mut self, samples: &[X], on_alert: &mut dyn FnMut(Alert<X>)) -> usize {
        let max_count = if self.histogram.is_some() {
            0
        } else {
            BLOCK_SAMPLES.saturating_sub(self.block_length.into())
        };
        let (mut features, mut count) = (self.spikes.features, 0);
        for &x in &samples[..samples.len().min(max_count)] {
            let next = self.spikes.advance_features(&features, x);
            if !self.spikes.is_cached(&next) {
                break;
            }
            (features, count) = (next, count + 1);
        }
        if count == 0 {
            self.process_sample(samples[0], on_alert);
            return 1;
        }
        self.spikes.features = features;
        self.shifts.count_samples(&samples[..count]);
        self.block_length = (self.block_length + count as u8) % BLOCK_SAMPLES as u8;
        if self.block_length == 0 {
            self.finish_block(on_alert);
        }
        count
    }

    #[inline(never)]
    fn process_sample(&mut self, x: X, on_alert: &mut dyn FnMut(Alert<X>)) {
        if !x.is_finite() {
            return;
        }
        self.shifts.count_sample(x);
        self.block_length = self.block_length.wrapping_add(1) % BLOCK_SAMPLES as u8;
        if self.histogram.is_some() {
            return self.learn_sample(x);
        }
        self.spikes.features = self.spikes.compute_next_features(x, self.is_shift_open());
        self.spikes.test_features(self.factors.margin, on_alert);
        if self.block_length == 0 {
            self.finish_block(on_alert);
        }
    }

    #[inline(never)]
    fn finish_block(&mut self, on_alert: &mut dyn FnMut(Alert<X>)) {
        self.test_shift().map(&mut *on_alert);
        let is_undecided = self.spikes.open_alert.is_some() && !self.is_shift_open();
        let shift_evidence = if is_undecided {
            self.shifts.compute_evidence(self.factors)
        } else {
            0.0
        };
        self.spikes
            .finish_block(shift_evidence, self.factors.margin)
            .map(on_alert);
    }

    fn learn_sample(&mut self, x: X) {
        let Some(histogram) = &mut self.histogram else {
            return;
        };
        histogram.insert(x);
        self.spikes.learn_sample(x, self.baseline_count == 0);
        self.max_repeat_count = self.max_repeat_count.max(self.spikes.features.repeat_count);
        self.baseline_count = self.baseline_count.saturating_add(1);
        if self.block_length == 0 {
            self.shifts.learn_block(convert_count(self.baseline_count));
            self.spikes.commit_block();
            if self.baseline_count < STABLE_SAMPLES
                || self.baseline_count.is_multiple_of(REFRESH_SAMPLES)
            {
                histogram.select_split();
                self.spikes.load_histogram(histogram);
                self.shifts.load_histogram(histogram);
            }
        }
        if self.baseline_count >= self.target_count {
            self.finish_learning();
        }
    }

    /// Whether a shift alert is open.
    pub fn is_shift_open(&self) -> bool {
        self.shifts.has_incident() || self.held_shift.is_some()
    }

    /// Ends a block, and returns the shift alert that it raises or clears.
    fn test_shift(&mut self) -> Option<Alert<X>> {
        let was_open = self.is_shift_open();
        let alert = self.shifts.finish_block(self.factors);
        if self.shifts.has_incident() {
            self.held_block_count = 0;
        } else if self.held_block_count > 0
            && self.shifts.compute_evidence(self.factors) < MAX_NORMAL_EVIDENCE
        {
            self.held_block_count -= 1;
        }
        self.held_shift = self
            .measure_run()
            .or(self.held_shift.filter(|_| self.held_block_count > 0));
        if self.is_shift_open() == was_open {
            return None;
        }
        let deviation = self
            .held_shift
            .or(alert.map(|alert| alert.deviation))
            .or_else(|| self.get_latest_deviation())?;
        Some(Alert {
            raised: !was_open,
            deviation,
        })
    }

    /// Returns the deviation of the latest value, if it is stuck.
    fn measure_run(&self) -> Option<Deviation<X>> {
        let (features, limit) = (
            self.spikes.features,
            self.max_repeat_count as f32 * self.factors.margin.select_max(1.0),
        );
        let rows = features.repeat_count.saturating_add(1);
        (features.repeat_count as f32 > limit).then(|| Deviation {
            distance: X::from(rows as f32),
            ..Deviation::new(
                Statistic::Stuck,
                self.spikes.center,
                features.values[0],
                limit.into(),
                rows,
            )
        })
    }

    /// Ends the baseline now, or as soon as it has [`MIN_BASELINE_SAMPLES`].
    pub fn finish_learning(&mut self) {
        let Some(histogram) = &mut self.histogram else {
            return;
        };
        self.target_count = self.baseline_count.max(MIN_BASELINE_SAMPLES);
        if self.baseline_count < MIN_BASELINE_SAMPLES {
            return;
        }
        let (sample_count, [low, high]) =
            (convert_count(self.baseline_count), histogram.get_range());
        let max_step = estimate_max_quantization_step(high);
        self.spikes
            .finish_baseline(histogram, sample_count, max_step);
        let step = self.spikes.resolution;
        let is_flicker = step <= max_step && high - low < step * X::from(2.5);
        if let Some(gap) = self.spikes.find_outlier_gap() {
            histogram.isolate_gap(gap);
        }
        self.shifts
            .finish_baseline(histogram, sample_count, is_flicker.then_some(step));
        self.max_repeat_count =
            if u64::from(self.max_repeat_count) * MIN_BASELINE_RUNS > self.baseline_count {
                u32::MAX
            } else {
                self.max_repeat_count
                    .saturating_mul(STUCK_FACTOR)
                    .max(MIN_STUCK_SAMPLES)
            };
        (self.histogram, self.block_length) = (None, 0);
    }

    /// Clears the open alerts, and learns a new baseline like [`new`](Self::new).
    pub fn relearn(&mut self, sample_count: u64, on_alert: impl FnMut(Alert<X>)) {
        self.iter_open_alerts()
            .map(|deviation| Alert {
                raised: false,
                deviation,
            })
            .for_each(on_alert);
        *self = Self {
            factors: self.factors,
            ..Self::new(sample_count)
        };
    }

    /// Declares that the next sample does not follow the previous one, as after a restart, so that
    /// the step between them is not tested.
    pub fn mark_gap(&mut self) {
        self.spikes.features.values[0] = X::from(f32::NAN);
    }

    /// Opens an alert that another detector raised on this stream. It clears unless later samples confirm it.
    pub fn restore_alert(&mut self, deviation: Deviation<X>) {
        match deviation.get_kind() {
            AlertKind::Spike => self.spikes.open_deviation(deviation),
            AlertKind::Shift => {
                (self.held_shift, self.held_block_count) =
                    (Some(deviation), self.shifts.compute_min_clear_blocks())
            }
        }
    }

    /// Returns the number of samples that the baseline still needs; 0 once it is complete.
    pub fn get_remaining_baseline_samples(&self) -> u64 {
        match self.histogram {
            Some(_) => self.target_count.saturating_sub(self.baseline_count).max(1),
            None => 0,
        }
    }

    /// Returns the open alerts: a shift as measured since its start, and a spike at its largest.
    pub fn iter_open_alerts(&self) -> impl Iterator<Item = Deviation<X>> + use<X> {
        self.describe_open_shift()
            .into_iter()
            .chain(self.spikes.open_alert)
    }

    fn describe_open_shift(&self) -> Option<Deviation<X>> {
        self.held_shift
            .or_else(|| self.shifts.describe_incident(self.factors))
    }

    /// Returns the open shift, or else the bin that is nearest to raising one, once a block has been tested.
    pub fn get_latest_deviation(&self) -> Option<Deviation<X>> {
        self.describe_open_shift().or_else(|| {
            self.shifts
                .describe_largest_sum(self.factors)
                .filter(|_| self.histogram.is_none())
        })
    }

    /// Returns the accumulated evidence of a shift: above 1 while the alert is open, and otherwise at most 1.
    pub fn compute_shift_evidence(&self) -> Option<f32> {
        let compute_ratio = |open: Deviation<X>| {
            (open.distance / open.limit)
                .to_f32()
                .select_max(1f32.next_up())
        };
        let evidence = self
            .describe_open_shift()
            .map_or_else(|| self.shifts.compute_evidence(self.factors), compute_ratio);
        self.histogram.is_none().then_some(evidence)
    }

    /// Returns the anomaly score that `x` has as the next sample: near 0 at the baseline's median, and
    /// above 1 for a spike. Call it before [`push`](Self::push). `None` while learning, or if `x` is not finite.
    pub fn compute_anomaly_score(&self, x: X) -> Option<f32> {
        (self.histogram.is_none() && x.is_finite()).then(|| {
            self.spikes.compute_score(
                self.spikes.compute_next_features(x, self.is_shift_open()),
                self.factors.margin,
            )
        })
    }

    /// Returns the range of the baseline plus the margin of a spike, once the baseline is complete.
    pub fn get_normal_range(&self) -> Option<[X; 2]> {
        self.histogram
            .is_none()
            .then(|| self.spikes.compute_normal_range(self.factors.margin))
    }
}

/// Saturates at 2³², which avoids a 64-bit conversion routine on a device.
fn convert_count(count: u64) -> f32 {
    u32::try_from(count).unwrap_or(u32::MAX) as f32
}

/// Returns the largest step that is plausibly one code of a converter that reads `level`.
///
/// A constant baseline does not show its quantization. Flags and small counts have no such step.
fn estimate_max_quantization_step<X: Real>(level: X) -> X {
    let is_code = level.abs() >= X::from(8.0) && level.floor_to(0) == level;
    (level.abs() * X::from(1.0 / 64.0)).select_max(X::from(f32::from(u8::from(is_code))))
}
