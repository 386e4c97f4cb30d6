//! The variance of a series, split by time scale.
//!
//! Adjacent blocks of similar length are merged in pairs. Each merge contributes the squared
//! difference of the two means to the level of that length: an unbalanced Haar transform, whose
//! energies sum to the total sum of squares. The levels from j up give the batch-means estimate of
//! the long-run variance for blocks of 2ʲ samples.

use super::{Dependence, LagClass};
use crate::math::Compensated;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Level j compares blocks of about 2ʲ samples.
pub(crate) const MAX_LEVELS: usize = 36;

/// The standard score at which longer blocks have a significantly larger variance.
const SIGNIFICANT_SCORE: f32 = 3.1;

/// A smaller relative increase of the variance is ignored at any sample count.
const MIN_VARIANCE_INCREASE: f32 = 0.02;

/// The first level that passes the test underestimates the long-run variance, so up to this many
/// further levels are used, while they have the minimum degrees of freedom.
const EXTRA_LEVELS: usize = 2;
const MIN_DEGREES_OF_FREEDOM: f32 = 2.5;

/// The energy of a series at each dyadic time scale: the part of a stream's order that is stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Spectrum {
    /// For each level, the energy and its expectation for independent samples of variance 1.
    levels: [Compensated<2>; MAX_LEVELS],
    /// The weight of the most recent samples.
    max_weight: f32,
    /// Sorted samples have lost their order, so they are treated as independent.
    pub(super) is_sorted: bool,
}

impl Spectrum {
    pub(super) const EMPTY: Self = Self {
        levels: [Compensated::ZERO; MAX_LEVELS],
        max_weight: 0.0,
        is_sorted: true,
    };

    /// The spectrum of independent samples, for a sketch whose order was not recorded.
    pub fn from_independent_samples(weight: f32, effective_count: f32) -> Self {
        let mut spectrum = Self::EMPTY;
        let (sample_weight, mut block_count) = (weight / effective_count.max(1.0), effective_count);
        for level in 0..MAX_LEVELS {
            block_count *= 0.5;
            if block_count >= 1.0 {
                spectrum.add_energy(
                    level,
                    block_count * sample_weight,
                    block_count * sample_weight,
                );
            }
        }
        spectrum.max_weight = sample_weight;
        spectrum
    }

    /// The spectrum of consecutive `values`.
    pub(crate) fn from_values(values: impl Iterator<Item = f32>) -> Self {
        let mut transform = HaarTransform::EMPTY;
        values.for_each(|mean| {
            transform.push_block(Block {
                weight: 1.0,
                squared_weight: 1.0,
                mean,
            })
        });
        transform.merge_all_blocks();
        Self {
            is_sorted: false,
            ..transform.spectrum
        }
    }

    /// The significant autocorrelation.
    ///
    /// The block length is the shortest that no longer one contradicts (Lepski's method), so
    /// independent samples give [`Dependence::NONE`] in about 99% of streams.
    pub fn estimate_dependence(&self) -> Dependence {
        self.estimate_at_score(SIGNIFICANT_SCORE)
    }

    /// As [`Self::estimate_dependence`], but `count` samples that are too few to prove a moderate
    /// autocorrelation need less evidence. Missing it would make a test reject too often.
    pub(crate) fn estimate_dependence_for_test(&self, count: f32) -> Dependence {
        self.estimate_at_score(libm::logf(count / 50.0).clamp(0.0, SIGNIFICANT_SCORE))
    }

    fn estimate_at_score(&self, significant_score: f32) -> Dependence {
        // For each level, the variance per sample of its blocks' means, and its degrees of freedom.
        let mut batch_means = heapless::Vec::<(f32, f32), MAX_LEVELS>::new();
        let (mut energy, mut expectation) = (0.0, 0.0);
        for level in self.levels.iter().rev().map(Compensated::get_sums) {
            (energy, expectation) = (energy + level[0], expectation + level[1]);
            if expectation >= 0.5 * self.max_weight && expectation > 0.0 {
                batch_means.extend([(energy / expectation, expectation / self.max_weight)]);
            }
        }
        batch_means.reverse();
        let is_contradicted = |level: usize| {
            batch_means[level + 1..]
                .iter()
                .any(|&(variance, degrees_of_freedom)| {
                    variance
                        > batch_means[level].0
                            * compute_max_variance_ratio(significant_score, degrees_of_freedom)
                })
        };
        let first = (0..batch_means.len()).find(|&level| !is_contradicted(level));
        let Some(first @ 1..) = first.filter(|_| !self.is_sorted) else {
            return Dependence::NONE;
        };
        let last = (first..batch_means.len())
            .take(EXTRA_LEVELS + 1)
            .filter(|&level| batch_means[level].1 >= MIN_DEGREES_OF_FREEDOM)
            .max_by(|&a, &b| batch_means[a].0.total_cmp(&batch_means[b].0))
            .unwrap_or(first);

        let get_ratio = |level: usize| batch_means[level].0 / batch_means[0].0;
        let get_length = |level: usize| (1_u64 << level) as f32;
        // Blocks of finite length miss the correlation across their boundaries.
        let inflation =
            get_ratio(last) * (1.0 + ((get_ratio(last) - 1.0) / get_length(last)).min(1.0));
        let mut dependence = Dependence {
            degrees_of_freedom: batch_means[last].1,
            ..Dependence::NONE
        };
        dependence.classes.extend((0..last).map(|level| LagClass {
            weight: get_length(level),
            correlation:
                ((get_ratio(level + 1) - get_ratio(level)) / get_length(level)).clamp(0.0, 1.0),
        }));
        let scale = (inflation - 1.0) / (dependence.compute_inflation() - 1.0);
        dependence
            .classes
            .iter_mut()
            .for_each(|class| class.weight *= scale);
        if scale > 0.0 && scale.is_finite() {
            dependence
        } else {
            Dependence::NONE
        }
    }

    #[inline(always)]
    pub(super) fn add_energy(&mut self, level: usize, energy: f32, expectation: f32) {
        self.levels[level.min(MAX_LEVELS - 1)].add_and_carry([energy, expectation]);
    }

    /// Divides `energy` among the levels as independent samples would.
    pub(super) fn add_white_noise(&mut self, energy: f32) {
        let total: f32 = self.levels.iter().map(|level| level.get_sums()[1]).sum();
        for level in self.levels.iter_mut().filter(|_| total > 0.0) {
            level.add_and_carry([energy * (level.get_sums()[1] / total), 0.0]);
        }
    }

    /// Adds `other` with its weights times `factor`, and its energies scaled to sum to `total_energy`.
    pub(super) fn add_spectrum(&mut self, other: &Self, factor: f32, total_energy: f32) {
        let other_energy: f32 = other.levels.iter().map(|level| level.get_sums()[0]).sum();
        for (level, [energy, expectation]) in
            other.levels.iter().map(Compensated::get_sums).enumerate()
        {
            let share = if other_energy > 0.0 {
                energy / other_energy
            } else {
                0.0
            };
            self.add_energy(level, share * total_energy, expectation * factor);
        }
        self.max_weight = self.max_weight.max(other.max_weight * factor);
        self.is_sorted &= other.is_sorted;
    }
}

/// The upper critical value of χ² over its degrees of freedom (Wilson and Hilferty, 1931).
fn compute_max_variance_ratio(score: f32, degrees_of_freedom: f32) -> f32 {
    let variance = 2.0 / (9.0 * degrees_of_freedom);
    let root = 1.0 - variance + score * crate::math::sqrt(variance);
    root * root * root + MIN_VARIANCE_INCREASE
}

type StoredSpectrum = (heapless::Vec<[f32; 2], MAX_LEVELS>, f32, bool);

/// The levels up to the last in use, the maximum weight, and whether the samples are sorted.
impl Serialize for Spectrum {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let levels = self.levels.iter().map(Compensated::get_sums);
        let level_count = levels
            .clone()
            .rposition(|level| level[1] > 0.0)
            .map_or(0, |last| last + 1);
        let stored: StoredSpectrum = (
            levels.take(level_count).collect(),
            self.max_weight,
            self.is_sorted,
        );
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Spectrum {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (levels, max_weight, is_sorted) = StoredSpectrum::deserialize(deserializer)?;
        if !levels
            .as_flattened()
            .iter()
            .chain([&max_weight])
            .all(|sum| (0.0..1e30).contains(sum))
        {
            return Err(D::Error::custom(
                "invalid spectrum: an energy or weight is outside 0..1e30",
            ));
        }
        let mut spectrum = Self {
            max_weight,
            is_sorted,
            ..Self::EMPTY
        };
        for (level, [energy, expectation]) in levels.into_iter().enumerate() {
            spectrum.add_energy(level, energy, expectation);
        }
        Ok(spectrum)
    }
}

/// Consecutive samples.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub weight: f32,
    pub squared_weight: f32,
    pub mean: f32,
}

impl Block {
    /// The variance of the mean of independent samples with variance 1.
    fn compute_mean_variance(&self) -> f32 {
        self.squared_weight / self.weight / self.weight
    }
}

/// A streaming Haar transform.
#[derive(Clone, Debug)]
pub(super) struct HaarTransform {
    pub spectrum: Spectrum,
    /// The blocks not yet merged, oldest and longest first.
    pub blocks: heapless::Vec<Block, MAX_LEVELS>,
}

impl HaarTransform {
    pub const EMPTY: Self = Self {
        spectrum: Spectrum::EMPTY,
        blocks: heapless::Vec::new(),
    };

    /// A difference of means below this is within the rank error of a sketch.
    const MEAN_TOLERANCE: f32 = 1e-3;

    /// Appends `block`, and merges it with the preceding blocks that are not much longer.
    pub fn push_block(&mut self, mut block: Block) {
        if !block.squared_weight.is_normal() {
            return;
        }
        self.spectrum.max_weight = self
            .spectrum
            .max_weight
            .max(block.squared_weight / block.weight);
        while let Some(&previous) = self.blocks.last()
            && (self.blocks.is_full()
                || block.compute_mean_variance() < 1.5 * previous.compute_mean_variance())
        {
            self.blocks.pop();
            block = self.merge_blocks(previous, block);
        }
        self.blocks.extend([block]);
    }

    /// Merges the remaining blocks, and returns their union.
    pub fn merge_all_blocks(&mut self) -> Option<Block> {
        let mut union = self.blocks.pop()?;
        while let Some(previous) = self.blocks.pop() {
            union = self.merge_blocks(previous, union);
        }
        Some(union)
    }

    /// Multiplies every sample's weight by `factor`.
    pub fn scale_weights(&mut self, factor: f32) {
        self.spectrum
            .levels
            .iter_mut()
            .for_each(|level| level.scale(factor));
        self.spectrum.max_weight *= factor;
        self.blocks.retain_mut(|block| {
            block.weight *= factor;
            block.squared_weight *= factor * factor;
            block.squared_weight.is_normal()
        });
    }

    fn merge_blocks(&mut self, first: Block, second: Block) -> Block {
        let weight = first.weight + second.weight;
        let (share, difference) = (second.weight / weight, second.mean - first.mean);
        let excess = (difference.abs() - Self::MEAN_TOLERANCE).max(0.0);
        let variance = first.compute_mean_variance() + second.compute_mean_variance();
        // The harmonic mean of the two lengths, rounded to a power of two.
        let level = ((2.0 * core::f32::consts::SQRT_2 / variance) as u64)
            .max(1)
            .ilog2();
        let contrast_weight = first.weight * share;
        self.spectrum.add_energy(
            level as usize,
            contrast_weight * excess * excess,
            contrast_weight * variance,
        );
        Block {
            weight,
            squared_weight: first.squared_weight + second.squared_weight,
            mean: first.mean + share * difference,
        }
    }
}
