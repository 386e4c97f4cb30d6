//! A two-level lookup table that predicts the slot of a sample's cell without a search.
//!
//! The top bits of a sample select a *region*, which has equal *buckets* over the range of its
//! cells. Callers verify every prediction, so an outdated table affects only the speed.

const REGION_BITS: u32 = 9;
/// The bits of a hash below its region index.
const OFFSET_BITS: u32 = u32::BITS - REGION_BITS;
const BUCKETS_PER_SLOT: usize = 4;
/// More buckets than this per cell do not improve predictions.
const MAX_BUCKETS_PER_CELL: usize = 16;
/// The maximum number of regions that predict one wide cell.
const MAX_REGIONS_PER_CELL: u64 = 16;
/// A frequently hit cell has this many times the buckets of a rarely hit one.
const FREQUENT_CELL_PRIORITY: usize = 8;

/// A cell as the lookup table sees it.
#[derive(Clone, Copy)]
pub(super) struct IndexedCell {
    pub(super) slot: u16,
    pub(super) start: f64,
    /// The greatest value that the cell accepts.
    pub(super) last: f64,
    pub(super) is_frequent: bool,
}

/// Maps a hash to the bucket `(hash >> shift) + offset`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Region {
    offset: u32,
    shift: u32,
}

impl Region {
    const UNUSED: Self = Self {
        offset: 0,
        shift: 0,
    };

    fn new(hash: u32, shift: u32, bucket: usize) -> Self {
        Self {
            offset: (bucket as u32).wrapping_sub(hash >> shift),
            shift,
        }
    }

    #[inline(always)]
    fn find_bucket(self, hash: u32) -> usize {
        hash.wrapping_shr(self.shift).wrapping_add(self.offset) as usize
    }
}

#[derive(Clone, Debug)]
pub(super) struct LookupTable<const N: usize> {
    /// The low bits of a float that its hash discards.
    discarded_bits: u32,
    /// Separates the regions of negative values from those of positive ones.
    negative_offset: u64,
    regions: [Region; 1 << REGION_BITS],
    /// The slot of the first cell that overlaps each bucket, or else of the last cell before it.
    buckets: [[u16; BUCKETS_PER_SLOT]; N],
}

impl<const N: usize> LookupTable<N> {
    pub(super) const EMPTY: Self = Self {
        discarded_bits: 0,
        negative_offset: 0,
        regions: [Region::UNUSED; _],
        buckets: [[0; _]; N],
    };

    /// Increases with `x` on each side of zero. The low 32 bits are the hash.
    #[inline(always)]
    fn compute_key(&self, x: f64) -> u64 {
        let sign_mask = (x.to_bits().cast_signed() >> 63).cast_unsigned();
        (x.to_bits() ^ sign_mask)
            .wrapping_add(sign_mask & self.negative_offset)
            .wrapping_shr(self.discarded_bits)
    }

    #[inline(always)]
    pub(super) fn predict_slot(&self, x: f64) -> u16 {
        let hash = self.compute_key(x) as u32;
        let bucket = self.regions[(hash >> OFFSET_BITS) as usize].find_bucket(hash);
        let Some(&slot) = self.buckets.as_flattened().get(bucket) else {
            core::hint::cold_path();
            return 0;
        };
        slot
    }

    /// Indexes `cell_count` sorted cells. Each `variant` has other collisions between regions.
    pub(super) fn rebuild(
        &mut self,
        cell_count: usize,
        variant: u32,
        get_cell: impl Fn(usize) -> IndexedCell + Copy,
    ) {
        let region_bits = (select_region_bits(cell_count, get_cell) - variant % 3).max(OFFSET_BITS);
        self.discarded_bits = region_bits - OFFSET_BITS;
        self.negative_offset = 1 + (1 << (region_bits + REGION_BITS - 1));
        self.regions.fill(Region::UNUSED);
        let get_priority = |cell: IndexedCell| {
            if cell.is_frequent {
                FREQUENT_CELL_PRIORITY
            } else {
                1
            }
        };
        let mut remaining_priority: usize = (0..cell_count).map(get_cell).map(get_priority).sum();
        let (mut first, mut first_bucket) = (0, 0);
        while first < cell_count {
            let region_key = self.compute_key(get_cell(first).start) >> OFFSET_BITS;
            let (count, priority) = (first..cell_count)
                .map(get_cell)
                .take_while(|cell| self.compute_key(cell.start) >> OFFSET_BITS == region_key)
                .fold((0, 0), |(count, priority), cell| {
                    (count + 1, priority + get_priority(cell))
                });
            let bucket_share = (BUCKETS_PER_SLOT * N - first_bucket) as u64 * priority as u64
                / remaining_priority as u64;
            let bucket_limit = (bucket_share as usize).min(MAX_BUCKETS_PER_CELL * count);
            // A region of rarely hit cells does not displace another.
            let is_free = self.regions[region_key as usize % self.regions.len()] == Region::UNUSED;
            if bucket_limit > 0 && (is_free || priority > count) {
                first_bucket = self.fill_region(
                    (first..first + count).map(get_cell),
                    first_bucket,
                    bucket_limit,
                );
            }
            (first, remaining_priority) = (first + count, remaining_priority - priority);
        }
    }

    /// Gives the cells of one region at most `bucket_limit` buckets, and returns the next free bucket.
    fn fill_region(
        &mut self,
        cells: impl DoubleEndedIterator<Item = IndexedCell> + Clone,
        first_bucket: usize,
        bucket_limit: usize,
    ) -> usize {
        let (Some(first), Some(last)) = (cells.clone().next(), cells.clone().next_back()) else {
            return first_bucket;
        };
        let low = self.compute_key(first.start);
        let region_end = low | ((1 << OFFSET_BITS) - 1);
        let high = self.compute_key(last.last).clamp(low, region_end);
        let shift = (0..OFFSET_BITS)
            .find(|shift| (high >> shift) - (low >> shift) < bucket_limit as u64)
            .unwrap_or(OFFSET_BITS);
        let region = Region::new(low as u32, shift, first_bucket);
        self.regions[(low as u32 >> OFFSET_BITS) as usize] = region;

        // Each cell fills its buckets from the end of the previous one.
        let (mut next_bucket, mut previous_slot) = (first_bucket, first.slot);
        for cell in cells {
            let [from, to] = [cell.start, cell.last]
                .map(|x| region.find_bucket(self.compute_key(x).clamp(low, high) as u32));
            for bucket in next_bucket..to + 1 {
                self.buckets.as_flattened_mut()[bucket] = if bucket < from {
                    previous_slot
                } else {
                    cell.slot
                };
            }
            (next_bucket, previous_slot) = (next_bucket.max(to + 1), cell.slot);
        }

        // A cell that is wider than a region also takes the regions of its largest magnitudes.
        let covered_keys = (low >> OFFSET_BITS) + 1..=self.compute_key(last.last) >> OFFSET_BITS;
        let skipped_count = if last.start < 0.0 {
            0
        } else {
            covered_keys
                .end()
                .saturating_sub(covered_keys.start() + MAX_REGIONS_PER_CELL)
        };
        for key in covered_keys
            .skip(skipped_count as usize)
            .take(MAX_REGIONS_PER_CELL as usize + 1)
        {
            let region = &mut self.regions[key as usize % (1 << REGION_BITS)];
            if *region == Region::UNUSED {
                *region = Region::new((key << OFFSET_BITS) as u32, OFFSET_BITS, next_bucket - 1);
            }
        }
        next_bucket
    }
}

/// The number of low bits of a float that vary within a region: at most an octave, and such that
/// a typical region has a thirty-second of the cells.
fn select_region_bits(cell_count: usize, get_cell: impl Fn(usize) -> IndexedCell) -> u32 {
    const PROBE_COUNT: usize = 32;
    const OCTAVE_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    let step = cell_count.div_ceil(PROBE_COUNT).max(1);
    let mut differing_bits: heapless::Vec<u32, PROBE_COUNT> = (step..cell_count)
        .step_by(step)
        .map(|index| {
            (get_cell(index - step).start.to_bits() ^ get_cell(index).start.to_bits() | 1).ilog2()
        })
        .collect();
    differing_bits.sort_unstable();
    differing_bits
        .get(differing_bits.len() / 2)
        .map_or(OCTAVE_BITS, |&bits| bits.clamp(OFFSET_BITS, OCTAVE_BITS))
}
