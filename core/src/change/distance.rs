//! Distances between the distributions in two sketches.

use crate::Real;
use crate::density::Ranks;
use crate::math::interpolate_position;
use crate::quadrature::GAUSS_3;
use crate::sketch::Binned;

/// Three distances between distribution functions F and G. Each is symmetric, and 0 for equal ones.
///
/// ```
/// use densight_core::change::Distances;
/// use densight_core::sketch::Sketch;
///
/// let (mut before, mut after) = (Sketch::<f32, 64>::new(), Sketch::<f32, 64>::new());
/// for x in [1.0, 2.0, 3.0, 4.0] {
///     before.insert(x)?;
///     after.insert(x + 2.0)?;
/// }
/// let distances = Distances::between(&before.view(), &after.view()).unwrap();
/// assert!((distances.wasserstein - 2.0).abs() < 1e-6);
/// assert_eq!(distances.kolmogorov_smirnov, 0.5);
/// # Ok::<(), densight_core::sketch::InsertError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Distances<X> {
    /// ∫|F − G|: the mean transport distance, in the unit of the samples.
    pub wasserstein: X,
    /// max |F − G|, from 0 to 1.
    pub kolmogorov_smirnov: f32,
    /// √(½ Σ(√p − √q)²), from 0 to 1, over bins of equal probability under (F + G) / 2.
    ///
    /// Two samples have no values in common, so it needs bins: about 2∛n for the smaller effective
    /// count n. Samples of one distribution then lie about n^−⅓ / 2 apart.
    pub hellinger: f32,
}

impl<X: Real> Distances<X> {
    /// Compares two sketches of any type and capacity. Returns `None` if either is empty.
    ///
    /// The first two distances are exact while the sketches are. O(cells), with 2 KiB of stack.
    pub fn between(first: &dyn Binned<X>, second: &dyn Binned<X>) -> Option<Self> {
        let mut cdf_readers = [Ranks::new(first)?, Ranks::new(second)?];
        let (first, second) = (first.totals(), second.totals());
        let mut bins = HellingerBins::new(first.effective_count().min(second.effective_count()));
        let (mut wasserstein, mut max_difference) = (X::ZERO, 0.0f32);
        let mut evaluate_difference = |cdf_readers: &mut [Ranks<X, _>; 2], x: X| {
            let cdfs = cdf_readers.each_mut().map(|reader| reader.cdf(x));
            let difference = (cdfs[0] - cdfs[1]).abs();
            bins.advance_to(cdfs);
            max_difference = max_difference.max(difference);
            difference
        };

        // Both CDFs are smooth between consecutive cell edges.
        let mut from = first.min.select_min(second.min);
        loop {
            evaluate_difference(&mut cdf_readers, from);
            let edges = cdf_readers
                .iter()
                .filter_map(|reader| reader.find_edge_after(from));
            let Some(to) = edges.reduce(X::select_min) else {
                break;
            };
            // The last point has no weight. It separates a point mass at `to` from the mass before it.
            for (local_coordinate, weight) in GAUSS_3.into_iter().chain([(0.9999, 0.0)]) {
                // If `from` and `to` are adjacent floats, evaluate at `from` to exclude a point mass at `to`.
                let x = Some(interpolate_position(from, to, local_coordinate))
                    .filter(|&x| x < to)
                    .unwrap_or(from);
                let height = X::from(weight * evaluate_difference(&mut cdf_readers, x));
                wasserstein = wasserstein + height * (to - from);
            }
            from = to;
        }
        Some(Self {
            wasserstein,
            kolmogorov_smirnov: max_difference,
            hellinger: bins.compute_distance(),
        })
    }
}

/// Partitions two CDFs into common bins during an ascending scan.
struct HellingerBins {
    bin_count: f32,
    /// The CDF values at the start of the current bin, and at the last evaluated point.
    start_cdfs: [f32; 2],
    last_cdfs: [f32; 2],
    squared_difference_sum: f32,
}

impl HellingerBins {
    fn new(sample_count: f32) -> Self {
        // With an even number, two samples that do not overlap share no bin.
        let bin_count = 2.0 * libm::ceilf(libm::powf(sample_count.max(1.0), 1.0 / 3.0)).min(64.0);
        Self {
            bin_count,
            start_cdfs: [0.0; 2],
            last_cdfs: [0.0; 2],
            squared_difference_sum: 0.0,
        }
    }

    /// Returns the pooled CDF value in units of bins.
    fn compute_bin_position(&self, cdfs: [f32; 2]) -> f32 {
        0.5 * (cdfs[0] + cdfs[1]) * self.bin_count
    }

    fn advance_to(&mut self, cdfs: [f32; 2]) {
        // A point mass of at least one bin's probability gets its own bin.
        if self.compute_bin_position(cdfs) - self.compute_bin_position(self.last_cdfs) >= 1.0 {
            self.close_bin();
        }
        self.last_cdfs = cdfs;
        if libm::floorf(self.compute_bin_position(cdfs))
            > libm::floorf(self.compute_bin_position(self.start_cdfs))
        {
            self.close_bin();
        }
    }

    fn close_bin(&mut self) {
        let [p, q] = [0, 1].map(|i| libm::sqrtf((self.last_cdfs[i] - self.start_cdfs[i]).max(0.0)));
        self.squared_difference_sum += (p - q) * (p - q);
        self.start_cdfs = self.last_cdfs;
    }

    fn compute_distance(mut self) -> f32 {
        self.close_bin();
        libm::sqrtf(0.5 * self.squared_difference_sum).min(1.0)
    }
}
