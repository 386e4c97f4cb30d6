//! Bins a complete slice of samples, several times faster than a new [`Sketch`](super::Sketch) can.
//!
//! A histogram of fine dyadic buckets determines the cells, so that none is ever compacted.

use super::totals::find_extreme_keys;
use super::{Cell, DyadicInterval, Sums, Totals};
use crate::{Real, math, simd};

const BUCKET_COUNT: usize = 1024;
const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;
/// The share of the samples in a cell at the median. At rank q it is this times 2√(q(1−q)).
const MAX_CELL_SHARE: f32 = 1.0 / 48.0;
/// Rounded data needs exact points, so at most one sample in this many may repeat its bucket's last.
const MIN_SAMPLES_PER_TIE: usize = 10;
/// Sums in plain `f32` are accurate up to this sample count.
const MAX_SAMPLE_COUNT: usize = 1 << 20;

type BinnedSlice<'a, T> = (Totals<f64>, &'a [Cell<f64, T>]);

/// Numbers the dyadic buckets consecutively.
#[derive(Clone, Copy)]
enum BucketScale {
    /// A key is the bits of a positive sample, shifted right by this count.
    Logarithmic(u32),
    /// A key is the floor of a sample divided by 2 to this level.
    Linear(i16),
}

impl BucketScale {
    /// Returns the finest scale with at most [`BUCKET_COUNT`] buckets from `min` to `max`.
    fn new(min: f64, max: f64) -> Option<Self> {
        if min >= f64::MIN_POSITIVE && max > 4.0 * min {
            let shift = ((max.to_bits() - min.to_bits()) / (BUCKET_COUNT as u64 - 2)).ilog2() + 1;
            return (shift <= MANTISSA_BITS).then_some(Self::Logarithmic(shift));
        }
        let width = (max - min) / (BUCKET_COUNT - 2) as f64;
        let is_resolvable =
            (1e-290..1e290).contains(&width) && max.abs().max(min.abs()) < 1e15 * width;
        is_resolvable.then(|| Self::Linear(get_exponent(width) + 1))
    }

    #[inline(always)]
    fn compute_key(self, x: f64) -> i64 {
        match self {
            Self::Logarithmic(shift) => (x.to_bits() >> shift).cast_signed(),
            Self::Linear(level) => {
                let key = (x * f64::pow2(-level)) as i64;
                key - i64::from(key as f64 * f64::pow2(level) > x)
            }
        }
    }

    /// Returns the interval of the aligned 2^`order` buckets around `x`, unless they span several binades.
    fn find_interval(self, x: f64, order: u32) -> Option<DyadicInterval<f64>> {
        let level = match self {
            Self::Logarithmic(shift) => {
                get_exponent(x) - MANTISSA_BITS.checked_sub(shift + order)? as i16
            }
            Self::Linear(level) => level + order as i16,
        };
        Some(DyadicInterval::from_position(x, level)).filter(|span| span.level() == level)
    }
}

fn get_exponent(positive: f64) -> i16 {
    (positive.to_bits() >> MANTISSA_BITS) as i16 - (f64::MAX_EXP - 1) as i16
}

/// Writes about 130 cells for the finite samples `xs` into `cells`. It takes 20 KiB of stack.
///
/// `extra(i)` is the payload of the sample at index i. Returns `None` for samples that need a
/// [`Sketch`](super::Sketch): rounded ones, a peak that is narrow for their range, or too many for `cells`.
pub fn bin_samples<'a, T: Sums>(
    xs: &[f64],
    extra: impl Fn(usize) -> T::Extra,
    cells: &'a mut [Cell<f64, T>; 256],
) -> Option<BinnedSlice<'a, T>> {
    let [min, max] = simd::dispatch_closure(
        #[inline(always)]
        || find_extreme_keys(xs),
    )
    .map(f64::from_key);
    let is_valid = xs.len() <= MAX_SAMPLE_COUNT
        && min.is_finite()
        && max.is_finite()
        && (0..xs.len()).all(|index| T::accepts(extra(index)));
    let scale = is_valid.then(|| BucketScale::new(min, max))??;
    let first_key = scale.compute_key(min);
    let find_bucket = |x| (scale.compute_key(x) - first_key) as usize % BUCKET_COUNT;

    let (mut ranks, mut last_samples, mut tie_count) =
        ([0u32; BUCKET_COUNT + 1], [f64::NAN; BUCKET_COUNT], 0);
    for &x in xs {
        let bucket = find_bucket(x);
        ranks[bucket + 1] += 1;
        tie_count += usize::from(core::mem::replace(&mut last_samples[bucket], x) == x);
    }
    if tie_count * MIN_SAMPLES_PER_TIE > xs.len() {
        return None;
    }
    (0..BUCKET_COUNT).for_each(|bucket| ranks[bucket + 1] += ranks[bucket]);

    let (count, mut cell_indices, mut cell_count, mut previous_end) =
        (xs.len() as f32, [0u8; BUCKET_COUNT], 0, i64::MIN);
    let mut bucket = 0;
    while let Some(offset) = ranks[bucket + 1..]
        .iter()
        .position(|&rank| rank > ranks[bucket])
    {
        bucket += offset;
        let (key, x, rank) = (
            first_key + bucket as i64,
            last_samples[bucket],
            ranks[bucket] as f32,
        );
        let count_until = |end_key: i64| {
            ranks[((end_key - first_key) as usize).min(BUCKET_COUNT)] - ranks[bucket]
        };
        let max_count = (2.0 * MAX_CELL_SHARE * math::sqrt(rank * (count - rank)))
            .min(0.25 * rank.min(count - rank));
        let (mut span, mut end_key) = (scale.find_interval(x, 0)?, key + 1);
        if count_until(end_key) as f32 > 2.0 * MAX_CELL_SHARE * count {
            return None;
        }
        for order in 1..BUCKET_COUNT.ilog2() {
            let start_key = key >> order << order;
            let wider_end_key = start_key + (1 << order);
            if start_key < previous_end || count_until(wider_end_key) as f32 > max_count {
                break;
            } else if count_until(wider_end_key) > count_until(end_key) {
                let Some(wider_span) = scale.find_interval(x, order) else {
                    break;
                };
                (span, end_key) = (wider_span, wider_end_key);
            }
        }
        *cells.get_mut(cell_count)? = Cell::empty(if count_until(end_key) == 1 {
            DyadicInterval::point(x)
        } else {
            span
        });
        let end_bucket = ((end_key - first_key) as usize).min(BUCKET_COUNT);
        cell_indices[bucket..end_bucket].fill(cell_count as u8);
        (bucket, previous_end, cell_count) = (end_bucket, end_key, cell_count + 1);
    }

    for (index, &x) in xs.iter().enumerate() {
        let cell = &mut cells[usize::from(cell_indices[find_bucket(x)])];
        cell.sums
            .add(cell.span.to_local_coordinate(x) as f32, extra(index));
    }
    let totals = Totals {
        count: xs.len() as u64,
        weight: count,
        squared_weight: count,
        min,
        max,
    };
    Some((totals, &cells[..cell_count]))
}
