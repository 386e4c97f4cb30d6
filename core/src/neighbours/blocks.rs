//! A store for large windows: nearby rows share a block, and a search prunes distant blocks.
//!
//! A row is inserted into the block with the nearest bounding box. A full block is split along its
//! widest feature, and an underfull block is redistributed. Block assignment affects only speed:
//! a search is exact as long as every bounding box contains its rows.

use super::bounds::{BLOCK_INDEX_MASK, Bounds, EMPTY_RANGE};
use super::lanes::{
    LANES, Lanes, Mask, TopKList, bound_kth_smallest, compute_squared_distances, find_min_above,
    iter_set_lanes, mask_at_most, mask_not_equal, reduce_min_vectors,
};
use super::nearest::{Neighbour, compute_distance_term};
use super::settings::{MAX_FEATURES, MAX_NEIGHBOURS, MAX_ROWS};
use super::store::{Row, Store};
use crate::Real;
use crate::simd::detect_level;
use core::cmp::Ordering;
use core::ops::DerefMut;
use fearless_simd::{dispatch, prelude::*};

/// A block with fewer rows is redistributed, which bounds the block count.
const MIN_BLOCK_ROWS: u32 = LANES as u32 / 4;
/// A bounding box is recomputed after this many row removals.
const REMOVALS_PER_BOUNDS_UPDATE: u32 = 16;

/// Allocates the buffers of [`Blocks`], because this crate has no allocator.
///
/// ```
/// use densight_core::neighbours::{Blocks, BufferAllocator, Knn, Settings};
///
/// struct Heap;
///
/// impl BufferAllocator for Heap {
///     type Buffer<T: Copy> = Vec<T>;
///
///     fn resize<T: Copy>(buffer: &mut Vec<T>, len: usize, fill: T) {
///         buffer.resize(len, fill);
///     }
/// }
///
/// let model = Knn::<Blocks<Heap>>::new(12, Settings::default());
/// assert!(model.is_ok());
/// ```
pub trait BufferAllocator {
    /// A resizable slice whose default value is empty.
    type Buffer<T: Copy>: DerefMut<Target = [T]> + Default;

    /// Truncates `buffer` to `len`, or extends it with `fill`.
    fn resize<T: Copy>(buffer: &mut Self::Buffer<T>, len: usize, fill: T);
}

#[derive(Clone, Copy)]
struct Block {
    /// A bit for each lane that holds a row.
    occupied_mask: Mask,
    /// Upper bound on the serial numbers of the block's rows.
    newest_serial: u32,
    removal_count: u32,
    serials: [u32; LANES],
}

#[derive(Clone, Copy, Default)]
struct Entry {
    row: Row<f64>,
    block: u32,
    lane: u8,
}

/// Rows indexed by bounding boxes, with sizes chosen at run time.
///
/// A search tests one bounding box per 40 rows or so, then scans only the blocks that can contain
/// a neighbour. Memory per stored row is about 14 bytes per feature plus 50 bytes.
pub struct Blocks<M: BufferAllocator> {
    feature_count: usize,
    row_count: usize,
    /// The serial number of the newest row. It wraps.
    newest_serial: u32,
    /// Indexed by serial number modulo the length, which is a power of two.
    entries: M::Buffer<Entry>,
    blocks: M::Buffer<Block>,
    /// Indexed by block, then by feature.
    columns: M::Buffer<Lanes<f64>>,
    bounds: Bounds<M>,
    /// The block nearest to the latest query, which is usually the next row to be pushed.
    query_block: Option<usize>,
    query: [f64; MAX_FEATURES],
}

impl<M: BufferAllocator> Blocks<M> {
    #[inline(always)]
    fn get_entry_index(&self, serial: u32) -> usize {
        serial as usize & (self.entries.len() - 1)
    }

    #[inline(always)]
    fn get_entry(&self, age: usize) -> &Entry {
        &self.entries[self.get_entry_index(self.newest_serial.wrapping_sub(age as u32))]
    }

    #[inline(always)]
    fn columns(&self, block: usize) -> &[Lanes<f64>] {
        &self.columns[block * self.feature_count..][..self.feature_count]
    }

    fn grow_entries(&mut self) {
        let old_length = self.entries.len();
        M::resize(&mut self.entries, (2 * old_length).max(1), Entry::default());
        self.entries.copy_within(..old_length, old_length);
    }

    fn resize(&mut self, blocks: usize) {
        let empty = Block {
            occupied_mask: 0,
            newest_serial: 0,
            removal_count: 0,
            serials: [0; LANES],
        };
        M::resize(&mut self.blocks, blocks, empty);
        M::resize(
            &mut self.columns,
            blocks * self.feature_count,
            Lanes([0.0; LANES]),
        );
        self.bounds.resize(blocks);
    }

    fn find_nearest_block(&mut self, features: &[f64], weights: &[f64]) -> usize {
        let bound_key = dispatch!(detect_level(), simd => reduce_min_vectors(self.bounds.compute_bound_keys(simd, features, weights)[0]).reduce_min());
        (bound_key & BLOCK_INDEX_MASK) as usize
    }

    /// Writes a row into `block`, which must have a free lane.
    #[inline(always)]
    fn write_row(&mut self, block: usize, features: &[f64], serial: u32) {
        let target = &mut self.blocks[block];
        let lane = target.occupied_mask.trailing_ones() as usize;
        if target.occupied_mask == 0 || serial.wrapping_sub(target.newest_serial).cast_signed() > 0
        {
            target.newest_serial = serial;
        }
        target.occupied_mask |= 1 << lane;
        target.serials[lane] = serial;
        for (j, &x) in features.iter().enumerate() {
            self.columns[block * self.feature_count + j].0[lane] = x;
            let (low, high) = self.bounds.get_range(block, j);
            self.bounds
                .set_range(block, j, (low.select_min(x), high.select_max(x)));
        }
        let entry_index = self.get_entry_index(serial);
        (
            self.entries[entry_index].block,
            self.entries[entry_index].lane,
        ) = (block as u32, lane as u8);
    }

    /// Removes the row in `lane` of `block`, and returns its serial number.
    fn remove_row(&mut self, block: usize, lane: usize, features: &mut [f64]) -> u32 {
        for (x, column) in features.iter_mut().zip(self.columns(block)) {
            *x = column.0[lane];
        }
        self.blocks[block].occupied_mask &= !(1 << lane);
        self.blocks[block].serials[lane]
    }

    /// Moves the rows in `lane_mask` to block `to`, and recomputes the bounding box of `from`.
    fn move_rows(&mut self, from: usize, lane_mask: Mask, to: usize) {
        let features = &mut [0.0; MAX_FEATURES][..self.feature_count];
        for lane in iter_set_lanes(lane_mask) {
            let serial = self.remove_row(from, lane, features);
            self.write_row(to, features, serial);
        }
        self.recompute_bounds(from);
    }

    fn recompute_bounds(&mut self, block: usize) {
        self.blocks[block].removal_count = 0;
        for j in 0..self.feature_count {
            let column = &self.columns(block)[j].0;
            let range = iter_set_lanes(self.blocks[block].occupied_mask)
                .fold(EMPTY_RANGE, |(low, high), lane| {
                    (low.select_min(column[lane]), high.select_max(column[lane]))
                });
            self.bounds.set_range(block, j, range);
        }
    }

    /// Splits a full block at its median, and returns the index of the half for `features`.
    fn split_block(&mut self, block: usize, features: &[f64], weights: &[f64]) -> usize {
        let compare = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or(Ordering::Equal);
        let width = |j: usize| {
            let (low, high) = self.bounds.get_range(block, j);
            compute_distance_term(high - low, weights[j])
        };
        let axis = (0..self.feature_count)
            .max_by(|&a, &b| compare(width(a), width(b)))
            .unwrap_or(0);
        let column = self.columns(block)[axis].0;
        // Ties are ordered by age, so that a search can prune the older half.
        let ages = self.blocks[block]
            .serials
            .map(|serial| self.newest_serial.wrapping_sub(serial));
        let mut sorted: [usize; LANES] = core::array::from_fn(|lane| lane);
        let (_, &mut middle, upper) = sorted.select_nth_unstable_by(LANES / 2 - 1, |&a, &b| {
            compare(column[a], column[b]).then(ages[a].cmp(&ages[b]))
        });
        let lane_mask = upper.iter().fold(0, |bits, lane| bits | 1 << lane);
        let new_block = self.blocks.len();
        self.resize(new_block + 1);
        self.move_rows(block, lane_mask, new_block);
        if features[axis] > column[middle] {
            new_block
        } else {
            block
        }
    }

    #[inline(always)]
    fn insert_row(&mut self, mut block: usize, features: &[f64], serial: u32, weights: &[f64]) {
        if self.blocks[block].occupied_mask == Mask::MAX {
            block = self.split_block(block, features, weights);
        }
        self.write_row(block, features, serial);
    }

    /// Removes `block` and reinserts its rows into the other blocks. Requires at least two blocks.
    fn redistribute_block(&mut self, block: usize, weights: &[f64]) {
        let mut rows = [(0, [0.0; MAX_FEATURES]); MIN_BLOCK_ROWS as usize];
        let occupied_mask = self.blocks[block].occupied_mask;
        for (lane, (serial, features)) in iter_set_lanes(occupied_mask).zip(&mut rows) {
            *serial = self.remove_row(block, lane, features);
        }
        self.recompute_bounds(block);
        let last = self.blocks.len() - 1;
        self.move_rows(last, self.blocks[last].occupied_mask, block);
        self.resize(last);
        self.query_block = None;
        for (serial, features) in &rows[..occupied_mask.count_ones() as usize] {
            let features = &features[..self.feature_count];
            let nearest = self.find_nearest_block(features, weights);
            self.insert_row(nearest, features, *serial, weights);
        }
    }

    /// Inserts a block's rows into `list` unless `bound_key` prunes it. `initial_k` is set for the first block.
    #[inline(always)]
    fn scan_block<S: Simd, const V: usize>(
        &self,
        simd: S,
        bound_key: u32,
        (query, weights): (&[f64], &[f64]),
        initial_k: Option<usize>,
        list: &mut TopKList<S, V>,
    ) {
        let block_index = (bound_key & BLOCK_INDEX_MASK) as usize;
        let Some(block) = self.blocks.get(block_index) else {
            return;
        };
        let row = |bits, serial| {
            Neighbour::new(
                f32::from_bits(bits),
                self.newest_serial.wrapping_sub(serial),
            )
        };
        let last = list.get_last();
        if row(bound_key & !BLOCK_INDEX_MASK, block.newest_serial) > last {
            return;
        }
        let distance_bits = compute_squared_distances(
            simd,
            query,
            weights,
            self.columns(block_index),
            #[inline(always)]
            |column, part, _| column.load_vector(simd, part),
        );
        let limit = match initial_k {
            Some(k) => bound_kth_smallest(simd, distance_bits, block.occupied_mask, k),
            None => last.squared_distance().to_bits(),
        };
        let mut distances = Lanes([0; LANES]);
        distances.store(distance_bits);
        for lane in iter_set_lanes(block.occupied_mask & mask_at_most(distance_bits, limit)) {
            list.insert_candidate(simd, row(distances.0[lane], block.serials[lane]));
        }
    }

    /// Scans the nearest block of each lane in ascending distance, then any other block within range.
    #[inline(always)]
    fn search_with<S: Simd, const V: usize>(
        &mut self,
        simd: S,
        query: &[f64],
        weights: &[f64],
        nearest: &mut [Neighbour],
    ) {
        let max_bound_key =
            |list: &TopKList<S, V>| list.get_last().squared_distance().to_bits() | BLOCK_INDEX_MASK;
        let mut list = TopKList::<S, V>::new(simd, nearest.len());
        let [min_keys, second_min_keys] = self.bounds.compute_bound_keys(simd, query, weights);
        let mut bound_key = reduce_min_vectors(min_keys).reduce_min();
        self.query_block = Some((bound_key & BLOCK_INDEX_MASK) as usize);
        let mut initial_k = Some(nearest.len());
        while bound_key <= max_bound_key(&list) {
            let next = find_min_above(min_keys, bound_key);
            self.scan_block(
                simd,
                bound_key,
                (query, weights),
                initial_k.take(),
                &mut list,
            );
            bound_key = next;
        }
        if mask_at_most(second_min_keys, max_bound_key(&list)) != 0 {
            for bound_keys in self.bounds.bound_keys.iter() {
                let words = bound_keys.load(simd);
                for lane in iter_set_lanes(
                    mask_at_most(words, max_bound_key(&list)) & mask_not_equal(words, min_keys),
                ) {
                    self.scan_block(simd, bound_keys.0[lane], (query, weights), None, &mut list);
                }
            }
        }
        list.write_to(nearest);
    }
}

impl<M: BufferAllocator> Store for Blocks<M> {
    type X = f64;
    const CAPACITY: usize = MAX_ROWS as usize;

    fn with_features(feature_count: usize) -> Option<Self> {
        let mut store = Self {
            feature_count,
            row_count: 0,
            newest_serial: 0,
            entries: Default::default(),
            blocks: Default::default(),
            columns: Default::default(),
            bounds: Bounds::new(feature_count),
            query_block: None,
            query: [0.0; MAX_FEATURES],
        };
        (feature_count <= MAX_FEATURES).then(|| {
            store.resize(1);
            store
        })
    }

    fn get_row_count(&self) -> usize {
        self.row_count
    }

    #[inline(always)]
    fn get_row(&self, age: usize) -> &Row<f64> {
        &self.get_entry(age).row
    }

    #[inline(always)]
    fn get_feature(&self, age: usize, feature: usize) -> f64 {
        let entry = self.get_entry(age);
        self.columns[entry.block as usize * self.feature_count + feature].0
            [usize::from(entry.lane) % LANES]
    }

    fn push(&mut self, features: &[f64], row: Row<f64>, weights: &[f64]) {
        if self.row_count == self.entries.len() {
            self.grow_entries();
        }
        self.row_count += 1;
        self.newest_serial = self.newest_serial.wrapping_add(1);
        let entry_index = self.get_entry_index(self.newest_serial);
        self.entries[entry_index].row = row;
        let block = match self.query_block.take() {
            Some(query_block) if self.query.starts_with(features) => query_block,
            _ => self.find_nearest_block(features, weights),
        };
        self.insert_row(block, features, self.newest_serial, weights);
    }

    fn pop(&mut self, weights: &[f64]) {
        self.row_count -= 1;
        let Entry { block, lane, .. } = *self.get_entry(self.row_count);
        let has_other_blocks = self.blocks.len() > 1;
        let source = &mut self.blocks[block as usize];
        source.occupied_mask &= !(1 << lane);
        source.removal_count += 1;
        if has_other_blocks && source.occupied_mask.count_ones() < MIN_BLOCK_ROWS {
            self.redistribute_block(block as usize, weights);
        } else if source.removal_count == REMOVALS_PER_BOUNDS_UPDATE {
            self.recompute_bounds(block as usize);
        }
    }

    fn search(&mut self, query: &[f64], weights: &[f64], nearest: &mut [Neighbour]) {
        self.query[..query.len()].copy_from_slice(query);
        match nearest.len() {
            ..=8 => {
                dispatch!(detect_level(), simd => self.search_with::<_, 1>(simd, query, weights, nearest))
            }
            9..=32 => {
                dispatch!(detect_level(), simd => self.search_with::<_, 4>(simd, query, weights, nearest))
            }
            _ => {
                dispatch!(detect_level(), simd => self.search_with::<_, { MAX_NEIGHBOURS / 8 }>(simd, query, weights, nearest))
            }
        }
    }
}
