//! The spectrum of streams that ran at the same time.

use super::octiles::{Octiles, RankHistogram, compute_rank_moments};
use super::spectrum::Spectrum;
use crate::Real;
use crate::sketch::Binned;

impl Spectrum {
    /// The spectrum of `parts` that are interleaved at random. `pooled` is the merge of their samples.
    ///
    /// Each part keeps its own autocorrelation, and the differences between the parts are white noise.
    /// For consecutive parts, use [`BlockContrasts::merge`](super::BlockContrasts::merge).
    pub fn from_concurrent_parts<'a, X: Real, B: Binned<X> + 'a>(
        pooled: &impl Binned<X>,
        parts: impl Iterator<Item = (&'a B, &'a Self)>,
    ) -> Self {
        if pooled.totals().is_empty() {
            return Self::EMPTY;
        }
        let octiles = Octiles::from_samples(pooled);
        let parts = parts
            .filter(|(samples, _)| !samples.totals().is_empty())
            .map(|(samples, spectrum)| (octiles.compute_histogram(samples), spectrum, 1.0));
        Self::from_concurrent_histograms(pooled, parts)
    }

    /// Each of `parts` has its weighted histogram among the octiles of `pooled`, its spectrum, and the factor of its weights.
    pub(super) fn from_concurrent_histograms<'a, X: Real>(
        pooled: &impl Binned<X>,
        parts: impl IntoIterator<Item = (RankHistogram, &'a Self, f32)>,
    ) -> Self {
        let (mut spectrum, mut pooled_histogram) = (Self::EMPTY, RankHistogram::default());
        let (mut within_energy, mut part_count) = (0.0, 0.0);
        for (histogram, part_spectrum, factor) in parts {
            let (_, energy) = compute_rank_moments(histogram);
            spectrum.add_spectrum(part_spectrum, factor, energy);
            pooled_histogram =
                core::array::from_fn(|rank| pooled_histogram[rank] + histogram[rank]);
            (within_energy, part_count) = (within_energy + energy, part_count + 1.0);
        }
        // The contrasts between the parts are the only ones if each part has one sample.
        let sample_weight = pooled.totals().squared_weight / pooled.totals().weight;
        let contrasts = Self::from_independent_samples(part_count * sample_weight, part_count);
        spectrum.add_spectrum(&contrasts, 1.0, 0.0);
        let (_, pooled_energy) = compute_rank_moments(pooled_histogram);
        spectrum.add_white_noise((pooled_energy - within_energy).max(0.0));
        spectrum
    }
}
