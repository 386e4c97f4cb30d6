//! Lasting changes of the distribution, measured on the rank scale of the baseline.
//!
//! Each bin of the baseline's histogram has a two-sided cumulative sum of its excess count (Page 1954;
//! Crosier 1986). An extreme value counts as one sample, and evidence of a rare one adds up over any span.

use super::BLOCK_SAMPLES;
use super::alert::{Alert, Deviation, Statistic};
use super::histogram::{BIN_COUNT, Edges, Histogram};
use crate::Real;
use crate::math::sqrt;
use serde::{Deserialize, Serialize};

const BLOCK: f32 = BLOCK_SAMPLES as f32;
/// The change in the square root of a bin's share that is tolerated: 0 to 0.5%, 1% to 2.9%, 10% to 15%.
const TOLERANCE: f32 = 0.07;
/// A short or dependent baseline has uncertain shares. The tolerance grows by this times the largest
/// sum per sample, up to the maximum.
const UNCERTAINTY_FACTOR: f32 = 30.0;
const MAX_TOLERANCE: f32 = 0.6;
/// The tolerance for the adjacent codes of a quantized signal that is otherwise constant: 0 to 56%.
const FLICKER_TOLERANCE: f32 = 0.75;
/// The threshold of the sums for independent samples. They approximate log-likelihood ratios.
const MIN_THRESHOLD: f32 = 16.0;
/// Independent samples reach about this sum in a baseline. The threshold grows by the factor times any excess.
const INDEPENDENT_PEAK: f32 = 5.0;
const PEAK_FACTOR: f32 = 10.0;
/// The largest contribution of one block, as a fraction of the threshold.
const MAX_BLOCK_FRACTION: f32 = 0.4;
/// An alert clears after this many normal samples, divided by the squared change of the root share.
const CLEAR_SAMPLES: f32 = 20.0;
/// The minimum number of normal blocks that clears an alert.
const MIN_CLEAR_BLOCKS: u16 = 6;
/// A gap in a bin's samples is part of a cycle if it would otherwise hold this many.
const MIN_GAP_SAMPLES: u32 = 10;
/// Fewer samples are counted faster by a search.
const MIN_VECTOR_SAMPLES: usize = 8;

/// The samples of one bin in consecutive blocks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Span {
    block_count: u32,
    sample_count: u32,
}

impl Span {
    const EMPTY: Self = Self {
        block_count: 0,
        sample_count: 0,
    };

    #[inline(always)]
    fn add_block(self, sample_count: u32) -> Self {
        Self {
            block_count: self.block_count.wrapping_add(1),
            sample_count: self.sample_count.wrapping_add(sample_count),
        }
    }

    fn add_span(self, other: Self) -> Self {
        // Halving keeps the share of a span that would overflow.
        let shift = u32::from(self.block_count >= 1 << 24);
        Self {
            block_count: (self.block_count >> shift).wrapping_add(other.block_count),
            sample_count: (self.sample_count >> shift).wrapping_add(other.sample_count),
        }
    }

    fn compute_share(self) -> f32 {
        self.sample_count as f32 / (BLOCK * self.block_count.max(1) as f32)
    }
}

/// An open alert, and the bin whose recovery clears it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Incident {
    bin_index: u8,
    abnormal: Span,
    /// The blocks since the share was last abnormal.
    recovery: Span,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ShiftDetector<X> {
    edges: Edges<X>,
    /// The square root of each bin's share of the baseline.
    root_shares: [f32; BIN_COUNT],
    /// Whether bins 1 to 3 are the codes of a nearly constant signal.
    has_flicker_bins: bool,
    block_counts: [u8; BIN_COUNT],
    sums: [f32; BIN_COUNT],
    /// The blocks since each sum was zero. While learning, those since each bin had a sample, with
    /// their expected count.
    spans: [Span; BIN_COUNT],
    /// The largest sum in the baseline, which measures the dependence of its samples.
    peak_sum: f32,
    tolerance: f32,
    /// The longest gap in the samples of a bin in the baseline. A shorter recovery may be part of a cycle.
    max_gap_blocks: u16,
    incident: Option<Incident>,
    /// For this many blocks after a clear, a new alert shows that the recovery was too short.
    probation_blocks: u16,
}

/// The effects of the sensitivity.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Factors {
    pub(super) margin: f32,
    pub(super) tolerance: f32,
}

impl<X: Real> ShiftDetector<X> {
    pub(super) const NEW: Self = Self {
        edges: Edges::UNUSED,
        root_shares: [0.0; _],
        has_flicker_bins: false,
        block_counts: [0; _],
        sums: [0.0; _],
        spans: [Span::EMPTY; _],
        peak_sum: 0.0,
        tolerance: 0.0,
        max_gap_blocks: 0,
        incident: None,
        probation_blocks: 0,
    };

    #[inline(always)]
    pub(super) fn count_sample(&mut self, x: X) {
        let count = &mut self.block_counts[self.edges.find_bin(x)];
        *count = count.wrapping_add(1);
    }

    /// Like [`Self::count_sample`], for finite `samples` within one block.
    #[inline(always)]
    pub(super) fn count_samples(&mut self, samples: &[X]) {
        if !cfg!(feature = "dispatch") || samples.len() < MIN_VECTOR_SAMPLES {
            return samples.iter().for_each(|&x| self.count_sample(x));
        }
        let mut above_counts = [0; BIN_COUNT + 1];
        for (narrow_count, count) in above_counts.iter_mut().zip(self.edges.count_above(samples)) {
            *narrow_count = count as u8;
        }
        for (index, count) in self.block_counts.iter_mut().enumerate() {
            *count = count.wrapping_add(above_counts[index].wrapping_sub(above_counts[index + 1]));
        }
    }

    /// Ends a block of the baseline, which is compared with the samples before it.
    pub(super) fn learn_block(&mut self, sample_count: f32) {
        if sample_count > BLOCK {
            // The shares so far have a standard error of 0.5 / √n on this scale.
            self.update_sums(TOLERANCE + 0.5 / sqrt(sample_count), f32::INFINITY);
        }
        // Early sums compare with an incomplete cycle, so they are weighted by their position.
        let weight = 1.0 - BLOCK / sample_count;
        self.peak_sum *= weight;
        for index in 0..BIN_COUNT {
            self.sums[index] *= weight;
            self.peak_sum = self.peak_sum.select_max(self.sums[index].abs());
            let (gap, root) = (&mut self.spans[index], self.root_shares[index]);
            let expected_count = (BLOCK * root * root) as u32;
            *gap = if self.block_counts[index] == 0 && expected_count > 0 {
                gap.add_block(expected_count)
            } else {
                Span::EMPTY
            };
            if gap.sample_count >= MIN_GAP_SAMPLES {
                self.max_gap_blocks = self
                    .max_gap_blocks
                    .max(gap.block_count.try_into().unwrap_or(u16::MAX));
            }
        }
        self.block_counts = [0; _];
    }

    #[inline(never)]
    pub(super) fn load_histogram(&mut self, histogram: &Histogram<X>) {
        (self.edges, self.root_shares, self.block_counts) =
            (histogram.edges, histogram.compute_shares(), [0; _]);
        self.root_shares
            .iter_mut()
            .for_each(|share| *share = sqrt(*share));
    }

    /// `flicker_step` is the quantization step, if the baseline is constant but for that.
    pub(super) fn finish_baseline(
        &mut self,
        histogram: &Histogram<X>,
        sample_count: f32,
        flicker_step: Option<X>,
    ) {
        self.load_histogram(histogram);
        (self.sums, self.spans) = ([0.0; _], [Span::EMPTY; _]);
        if let Some(step) = flicker_step {
            let ([low, high], margin) = (histogram.get_range(), step * X::from(1.5));
            (self.edges, self.root_shares) = (Edges::UNUSED, [0.0; _]);
            self.edges.0[..4].copy_from_slice(&[low - margin, low, high, high + margin]);
            (
                self.root_shares[2],
                self.has_flicker_bins,
                self.peak_sum,
                self.max_gap_blocks,
            ) = (1.0, true, 0.0, 0);
        }
        self.tolerance = (TOLERANCE + UNCERTAINTY_FACTOR * self.peak_sum / sample_count)
            .select_min(MAX_TOLERANCE);
    }

    #[inline(always)]
    fn select_tolerance(&self, index: usize, tolerance: f32) -> f32 {
        if self.has_flicker_bins & (1..=3).contains(&index) {
            FLICKER_TOLERANCE
        } else {
            tolerance
        }
    }

    /// Adds the counts of the block to the sums, each by at most `max_increment`.
    #[inline(never)]
    fn update_sums(&mut self, tolerance: f32, max_increment: f32) {
        for index in 0..BIN_COUNT {
            let (root, tolerance) = (
                self.root_shares[index],
                self.select_tolerance(index, tolerance),
            );
            let compute_excess = |root: f32| {
                4.0 * tolerance / (root + tolerance)
                    * (f32::from(self.block_counts[index]) - BLOCK * root * root)
            };
            let upper = self.sums[index].select_max(0.0)
                + compute_excess(root + tolerance).select_min(max_increment);
            let lower = self.sums[index].select_min(0.0)
                + compute_excess((root - tolerance).select_max(0.0)).select_max(-max_increment);
            self.sums[index] = if upper > -lower {
                upper.select_max(0.0)
            } else {
                lower.select_min(0.0)
            };
        }
    }

    pub(super) fn has_incident(&self) -> bool {
        self.incident.is_some()
    }

    fn compute_threshold(&self, factors: Factors) -> f32 {
        (MIN_THRESHOLD + PEAK_FACTOR * (self.peak_sum - INDEPENDENT_PEAK).select_max(0.0))
            * (0.5 + 0.5 * factors.margin)
    }

    /// Ends a block, and returns the alert that it raises or clears.
    pub(super) fn finish_block(&mut self, factors: Factors) -> Option<Alert<X>> {
        let (threshold, previous_sums) = (self.compute_threshold(factors), self.sums);
        self.update_sums(
            self.tolerance * factors.tolerance,
            MAX_BLOCK_FRACTION * threshold,
        );
        let block_counts = core::mem::take(&mut self.block_counts);
        let mut is_exceeded = false;
        for (index, span) in self.spans.iter_mut().enumerate() {
            let sum = self.sums[index];
            // A mask, because a branch would be unpredictable.
            let mask = u32::from(sum * previous_sums[index] > 0.0).wrapping_neg();
            let continued = Span {
                block_count: span.block_count & mask,
                sample_count: span.sample_count & mask,
            };
            *span = continued.add_block(block_counts[index].into());
            is_exceeded |= sum.abs() > threshold;
        }
        self.probation_blocks = self.probation_blocks.saturating_sub(1);
        if is_exceeded {
            return self.open_incident(factors);
        }
        let incident = self.incident.as_mut()?;
        incident.recovery = incident
            .recovery
            .add_block(block_counts[usize::from(incident.bin_index) % BIN_COUNT].into());
        self.test_recovery(factors)
    }

    /// Opens an incident on the bin with the most evidence, or moves the open one to it.
    fn open_incident(&mut self, factors: Factors) -> Option<Alert<X>> {
        if core::mem::take(&mut self.probation_blocks) > 0 {
            self.max_gap_blocks = self.compute_min_clear_blocks().saturating_mul(2);
        }
        let index = self.find_largest_sum();
        let previous = self.incident.replace(Incident {
            bin_index: index as u8,
            abnormal: self.spans[index],
            recovery: Span::EMPTY,
        });
        self.sums = [0.0; _];
        previous.is_none().then(|| Alert {
            raised: true,
            deviation: self.describe_bin(index, self.spans[index], factors),
        })
    }

    /// Prefers an excess, which shows where the samples went, to a deficit.
    fn find_largest_sum(&self) -> usize {
        let get_key = |index: usize| self.sums[index].select_max(-0.5 * self.sums[index]);
        (1..BIN_COUNT).fold(0, |best, index| {
            if get_key(index) > get_key(best) {
                index
            } else {
                best
            }
        })
    }

    /// Clears the alert once the share has been nearer to the baseline than to the incident for long enough.
    fn test_recovery(&mut self, factors: Factors) -> Option<Alert<X>> {
        let Incident {
            bin_index,
            abnormal,
            recovery,
        } = self.incident?;
        let index = usize::from(bin_index) % BIN_COUNT;
        let [root_change, recent_change] =
            [abnormal, recovery].map(|span| sqrt(span.compute_share()) - self.root_shares[index]);
        let change_size = root_change
            .abs()
            .select_max(self.select_tolerance(index, self.tolerance * factors.tolerance));
        if recent_change * 1f32.copysign(root_change) > 0.5 * change_size {
            self.incident = Some(Incident {
                bin_index,
                abnormal: abnormal.add_span(recovery),
                recovery: Span::EMPTY,
            });
            self.sums = [0.0; _];
            return None;
        }
        let min_blocks = self.compute_min_clear_blocks();
        // A cycle that resumes shows in the sum before it shows in the share.
        if self.sums[index] * root_change > 0.0
            || recovery.block_count < min_blocks.into()
            || recovery.block_count as f32 * BLOCK * change_size * change_size < CLEAR_SAMPLES
        {
            return None;
        }
        (self.incident, self.probation_blocks) = (None, min_blocks.saturating_mul(4));
        Some(Alert {
            raised: false,
            deviation: self.describe_bin(index, recovery, factors),
        })
    }

    pub(super) fn compute_min_clear_blocks(&self) -> u16 {
        self.max_gap_blocks
            .saturating_add(self.max_gap_blocks / 4)
            .max(MIN_CLEAR_BLOCKS)
    }

    #[inline(never)]
    fn describe_bin(&self, index: usize, span: Span, factors: Factors) -> Deviation<X> {
        let (root, share) = (self.root_shares[index], span.compute_share());
        let tolerance = self.select_tolerance(index, self.tolerance * factors.tolerance);
        let limit_root = (root + tolerance.copysign(share - root * root)).select_max(0.0);
        let [normal, now, limit] = [
            root * root,
            share,
            (limit_root * limit_root - root * root).abs(),
        ]
        .map(X::from);
        Deviation {
            range: self.edges.get_range(index),
            ..Deviation::new(
                Statistic::Share,
                normal,
                now,
                limit,
                span.block_count.saturating_mul(BLOCK_SAMPLES as u32),
            )
        }
    }

    /// Returns the deviation of the open alert.
    pub(super) fn describe_incident(&self, factors: Factors) -> Option<Deviation<X>> {
        let Incident {
            bin_index,
            abnormal,
            ..
        } = self.incident?;
        Some(self.describe_bin(usize::from(bin_index) % BIN_COUNT, abnormal, factors))
    }

    /// Returns the deviation of the bin that is nearest to raising an alert, once a block has been tested.
    pub(super) fn describe_largest_sum(&self, factors: Factors) -> Option<Deviation<X>> {
        let index = self.find_largest_sum();
        (self.spans[index].block_count > 0)
            .then(|| self.describe_bin(index, self.spans[index], factors))
    }

    /// Returns the largest sum over the threshold.
    pub(super) fn compute_evidence(&self, factors: Factors) -> f32 {
        self.sums
            .iter()
            .fold(0.0, |max, sum| sum.abs().select_max(max))
            / self.compute_threshold(factors)
    }
}
