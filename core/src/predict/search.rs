//! The search for a query's neighbours.
//!
//! Each of the 16 lanes of the window contributes its two nearest rows. That needs no sorting, and
//! the few nearest rows, which carry most of the weight, are rarely missed.

use super::lanes::{LANE_COUNT, Lanes, NEIGHBOUR_COUNT};
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u32x16};

/// A tile is skipped if this many of the strongest axes already rule out its rows.
const STRONG_AXIS_COUNT: usize = 4;

/// A query's coordinate in one dimension, and how differences from it are scaled.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub column: usize,
    pub offset: f32,
    pub factor: f32,
    /// The maximum scaled difference, which is also that of a missing value.
    pub limit: f32,
    pub is_categorical: bool,
}

/// Returns `sums` plus the squared scaled differences of a tile's rows along `axes`.
#[inline(always)]
fn add_squares<S: Simd>(simd: S, mut sums: f32x16<S>, tile: &[Lanes], axes: &[Axis]) -> f32x16<S> {
    for axis in axes {
        let scaled = (f32x16::load_array_ref(simd, &tile[axis.column]) - axis.offset) * axis.factor;
        // As integers, non-negative floats keep their order and NaN is the greatest.
        let square: u32x16<S> = (scaled * scaled).bitcast();
        sums += square
            .min((axis.limit * axis.limit).to_bits())
            .bitcast::<f32x16<S>>();
    }
    sums
}

/// Returns the index in the flattened `tiles` of each neighbour's first column. `axes` are in
/// descending order of weight. A lane with no row gives an unused one, whose label is NaN.
#[inline(always)]
pub(super) fn find_neighbours<S: Simd>(
    simd: S,
    tiles: &[Lanes],
    column_count: usize,
    label_column: usize,
    axes: &[Axis],
) -> [usize; NEIGHBOUR_COUNT] {
    // A key is a squared distance with the tile index in its low bits. Keys sort as distances do.
    let tile_mask = (tiles.len() / column_count).next_power_of_two() as u32 - 1;
    let [mut nearest, mut second] = [u32x16::splat(simd, !tile_mask); 2];
    let (strong_axes, weak_axes) = axes.split_at(axes.len().min(STRONG_AXIS_COUNT));
    for (tile_index, tile) in tiles.chunks_exact(column_count).enumerate() {
        let sums = add_squares(simd, f32x16::splat(simd, 0.0), tile, strong_axes);
        if !sums.bitcast::<u32x16<S>>().simd_lt(second).any_true() {
            continue;
        }
        let labels = f32x16::load_array_ref(simd, &tile[label_column]);
        let sums = add_squares(simd, sums, tile, weak_axes) + labels * 0.0;
        let keys = sums.abs().bitcast::<u32x16<S>>() & !tile_mask | tile_index as u32;
        second = second.min(nearest.max(keys));
        nearest = nearest.min(keys);
    }
    let keys = [nearest.to_array(), second.to_array()];
    let mut starts = [0; NEIGHBOUR_COUNT];
    for (i, (start, key)) in starts.iter_mut().zip(keys.as_flattened()).enumerate() {
        *start = (key & tile_mask) as usize * column_count * LANE_COUNT + i % LANE_COUNT;
    }
    starts
}
