//! The streaming accumulator of a [`Spectrum`] of ranks.

use super::octiles::{Octiles, RankHistogram, compute_rank_moments};
use super::spectrum::{Block, HaarTransform, Spectrum};
use crate::sketch::{Binned, InsertError, Sketch};
use crate::{Real, simd};
use core::array::from_fn;

/// Samples are transformed in chunks of 2 to this power, with integer vector arithmetic.
const CHUNK_LEVELS: usize = 8;
const CHUNK_LENGTH: usize = 1 << CHUNK_LEVELS;

/// Pending samples count with weight 1, until they have decayed to this.
const MIN_PENDING_WEIGHT: f32 = 0.7;

/// Records how a stream's order affects the precision of its [`Sketch`]. It takes 3 KiB with `f64`.
///
/// Every update of the sketch must go through this type. Samples are ranked among the sketch's
/// octiles, which are selected again whenever the count has doubled. The result does not depend on
/// how the samples were divided among calls.
#[derive(Clone, Debug)]
pub struct BlockContrasts<X> {
    transform: HaarTransform,
    octiles: Option<Octiles<X>>,
    /// The number of samples until the octiles are selected again.
    remaining_count: u64,
    pending: heapless::Vec<X, CHUNK_LENGTH>,
    pending_weight: f32,
    /// The last transformed sample, and whether the samples so far ascend, and descend.
    last_sample: Option<X>,
    directions: [bool; 2],
}

impl<X: Real> BlockContrasts<X> {
    /// The accumulator for an empty sketch.
    pub const fn new() -> Self {
        Self {
            transform: HaarTransform::EMPTY,
            octiles: None,
            remaining_count: CHUNK_LENGTH as u64,
            pending: heapless::Vec::new(),
            pending_weight: 1.0,
            last_sample: None,
            directions: [true; 2],
        }
    }

    /// Calls [`Sketch::extend`], and records the order of `samples`.
    pub fn extend<const N: usize>(&mut self, sketch: &mut Sketch<X, N>, mut samples: &[X]) {
        while !samples.is_empty() {
            let prefix;
            (prefix, samples) =
                samples.split_at(self.remaining_count.min(samples.len() as u64) as usize);
            sketch.extend(prefix);
            self.push_samples(prefix);
            self.remaining_count -= prefix.len() as u64;
            if self.remaining_count == 0 {
                self.flush_pending(sketch);
                let octiles = self.select_octiles(sketch);
                self.rescale_ranks(octiles.compute_histogram(sketch));
            }
        }
    }

    /// Calls [`Sketch::merge`], and appends `other` to the stream. Merge in time order, or its reverse.
    pub fn merge<const N: usize>(
        &mut self,
        sketch: &mut Sketch<X, N>,
        (other, spectrum): (&impl Binned<X>, &Spectrum),
        factor: f32,
    ) -> Result<(), InsertError> {
        let (own_totals, totals) = (sketch.totals(), other.totals());
        if !self.pending.is_empty() {
            self.flush_pending(sketch);
        }
        sketch.merge(other, factor)?;
        if totals.is_empty() {
            return Ok(());
        }
        self.remaining_count = self.remaining_count.saturating_sub(totals.count);
        let current = self.octiles.filter(|_| self.remaining_count > 0);
        let octiles = current.unwrap_or_else(|| self.select_octiles(sketch));
        let histogram = octiles
            .compute_histogram(other)
            .map(|weight| weight * factor);
        if current.is_none() && !own_totals.is_empty() {
            let merged = octiles.compute_histogram(sketch);
            self.rescale_ranks(from_fn(|rank| merged[rank] - histogram[rank]));
        }
        let (mean, energy) = compute_rank_moments(histogram);
        self.transform
            .spectrum
            .add_spectrum(spectrum, factor, energy);
        self.transform.spectrum.is_sorted &=
            totals.min >= own_totals.max || totals.max <= own_totals.min;
        (self.last_sample, self.directions) = (None, [true; 2]);
        self.transform.push_block(Block {
            weight: totals.weight * factor,
            squared_weight: totals.squared_weight * factor * factor,
            mean,
        });
        Ok(())
    }

    /// Like [`Self::merge`], for a stream that ran at the same time. See [`Spectrum::from_concurrent_parts`].
    pub fn merge_concurrent<const N: usize>(
        &mut self,
        sketch: &mut Sketch<X, N>,
        (other, spectrum): (&impl Binned<X>, &Spectrum),
        factor: f32,
    ) -> Result<(), InsertError> {
        if sketch.totals().is_empty() || other.totals().is_empty() {
            return self.merge(sketch, (other, spectrum), factor);
        }
        let own_spectrum = self.compute_spectrum(sketch);
        sketch.merge(other, factor)?;
        *self = Self::new();
        let octiles = self.select_octiles(sketch);
        let pooled = octiles.compute_histogram(sketch);
        let histogram = octiles
            .compute_histogram(other)
            .map(|weight| weight * factor);
        let own_histogram = from_fn(|rank| (pooled[rank] - histogram[rank]).max(0.0));
        let parts = [
            (own_histogram, &own_spectrum, 1.0),
            (histogram, spectrum, factor),
        ];
        self.transform.spectrum = Spectrum::from_concurrent_histograms(sketch, parts);
        let totals = sketch.totals();
        self.transform.push_block(Block {
            weight: totals.weight,
            squared_weight: totals.squared_weight,
            mean: compute_rank_moments(pooled).0,
        });
        Ok(())
    }

    /// Calls [`Sketch::scale`], and scales the recorded order with it.
    pub fn scale<const N: usize>(
        &mut self,
        sketch: &mut Sketch<X, N>,
        factor: f32,
    ) -> Result<(), InsertError> {
        self.pending_weight *= factor;
        if self.pending_weight < MIN_PENDING_WEIGHT && !self.pending.is_empty() {
            self.flush_pending(sketch);
        }
        sketch.scale(factor)?;
        self.transform.scale_weights(factor);
        Ok(())
    }

    /// The spectrum of the stream. `samples` is the view of its sketch.
    pub fn compute_spectrum(&self, samples: &impl Binned<X>) -> Spectrum {
        let mut copy = self.clone();
        copy.flush_pending(samples);
        copy.transform.merge_all_blocks();
        copy.transform.spectrum
    }

    /// The spectrum of a complete stream of `samples`, whose cells are `binned`.
    pub fn compute_slice_spectrum(samples: &[X], binned: &impl Binned<X>) -> Spectrum {
        let mut contrasts = Self::new();
        contrasts.select_octiles(binned);
        contrasts.push_samples(samples);
        contrasts.compute_spectrum(binned)
    }

    fn push_samples(&mut self, mut samples: &[X]) {
        while !samples.is_empty() {
            if let Some(octiles) = self.octiles {
                while let Some((chunk, rest)) = samples
                    .split_first_chunk()
                    .filter(|_| self.pending.is_empty())
                {
                    self.transform_chunk(octiles, chunk, CHUNK_LEVELS);
                    samples = rest;
                }
            }
            if self.pending.is_empty() {
                self.pending_weight = 1.0;
            }
            let prefix;
            (prefix, samples) =
                samples.split_at(samples.len().min(CHUNK_LENGTH - self.pending.len()));
            _ = self.pending.extend_from_slice(prefix);
            if let Some(octiles) = self.octiles.filter(|_| self.pending.is_full()) {
                self.transform_pending(octiles);
            }
        }
    }

    fn flush_pending(&mut self, samples: &impl Binned<X>) {
        if !self.pending.is_empty() {
            let octiles = *self
                .octiles
                .get_or_insert_with(|| Octiles::from_samples(samples));
            self.transform_pending(octiles);
        }
    }

    /// Transforms the pending samples as blocks whose lengths are powers of two.
    fn transform_pending(&mut self, octiles: Octiles<X>) {
        let (mut chunk, mut start) = ([X::ZERO; CHUNK_LENGTH], 0);
        while let Some(level_count) = (self.pending.len() - start).checked_ilog2() {
            let length = 1 << level_count;
            chunk[..length].copy_from_slice(&self.pending[start..start + length]);
            self.transform_chunk(octiles, &chunk, level_count as usize);
            start += length;
        }
        self.pending.clear();
    }

    /// Transforms the first 2^`level_count` samples of `chunk`.
    fn transform_chunk(
        &mut self,
        octiles: Octiles<X>,
        chunk: &[X; CHUNK_LENGTH],
        level_count: usize,
    ) {
        let length = 1 << level_count;
        let (squares, sum) = simd::dispatch_closure(
            #[inline(always)]
            || sum_squares_by_level(octiles, chunk, length),
        );
        for level in 0..level_count {
            // (a − b)² = 2a² + 2b² − (a + b)², for the sums a and b of two adjacent blocks.
            let energy = (2 * squares[level] - squares[level + 1]) as f32 / (2 << level) as f32;
            self.transform
                .spectrum
                .add_energy(level, energy, (length >> (level + 1)) as f32);
        }
        let weight = length as f32;
        self.transform.push_block(Block {
            weight,
            squared_weight: weight,
            mean: sum as f32 / weight,
        });
        if self.transform.spectrum.is_sorted {
            let samples = || self.last_sample.iter().chain(&chunk[..length]);
            self.directions = [
                self.directions[0] && samples().is_sorted(),
                self.directions[1] && samples().rev().is_sorted(),
            ];
            self.last_sample = Some(chunk[length - 1]);
            self.transform.spectrum.is_sorted = self.directions.contains(&true);
        }
    }

    fn select_octiles(&mut self, samples: &impl Binned<X>) -> Octiles<X> {
        self.remaining_count = samples.totals().count.max(CHUNK_LENGTH as u64);
        *self.octiles.insert(Octiles::from_samples(samples))
    }

    /// Converts the recorded stream to new octiles, among which its ranks have this `histogram`.
    fn rescale_ranks(&mut self, histogram: RankHistogram) {
        let (mean, energy) = compute_rank_moments(histogram);
        let union = self.transform.merge_all_blocks();
        let spectrum = core::mem::replace(&mut self.transform.spectrum, Spectrum::EMPTY);
        self.transform.spectrum.add_spectrum(&spectrum, 1.0, energy);
        self.transform
            .blocks
            .extend(union.map(|block| Block { mean, ..block }));
    }
}

impl<X: Real> Default for BlockContrasts<X> {
    fn default() -> Self {
        Self::new()
    }
}

/// For each block length, Σ(block sum)² of the ranks of the first `length` samples; and their sum.
#[inline(always)]
fn sum_squares_by_level<X: Real>(
    octiles: Octiles<X>,
    chunk: &[X; CHUNK_LENGTH],
    length: usize,
) -> ([i32; CHUNK_LEVELS + 1], i32) {
    #[inline(always)]
    fn add_pairs<const HALF: usize>(sums: &[i32], squares: &mut i32) -> [i32; HALF] {
        let (mut result, mut total) = ([0; HALF], 0_i32);
        for (sum, &[a, b]) in result.iter_mut().zip(sums.as_chunks().0) {
            // Nothing overflows. Wrapping operations stay vectorised where overflow checks are on.
            total = total.wrapping_add(a.wrapping_mul(a).wrapping_add(b.wrapping_mul(b)));
            *sum = a.wrapping_add(b);
        }
        *squares = total;
        result
    }
    let (mut ranks, mut squares) = ([0; CHUNK_LENGTH], [0; CHUNK_LEVELS + 1]);
    octiles.compute_ranks(&chunk[..length], &mut ranks);
    let sums: [_; 128] = add_pairs(&ranks, &mut squares[0]);
    let sums: [_; 64] = add_pairs(&sums, &mut squares[1]);
    let sums: [_; 32] = add_pairs(&sums, &mut squares[2]);
    let sums: [_; 16] = add_pairs(&sums, &mut squares[3]);
    let sums: [_; 8] = add_pairs(&sums, &mut squares[4]);
    let sums: [_; 4] = add_pairs(&sums, &mut squares[5]);
    let sums: [_; 2] = add_pairs(&sums, &mut squares[6]);
    let [sum] = add_pairs(&sums, &mut squares[7]);
    squares[CHUNK_LEVELS] = sum * sum;
    (squares, sum)
}
