//! The local fits among a query's neighbours.

use super::buffer::LaneBuffer;
use super::lanes::{
    LANE_COUNT, Lanes, NEIGHBOUR_COUNT, NeighbourValues, map_terms, saturate, sum_terms,
};
use super::search::{Axis, find_neighbours};
use super::window::{MAX_COLUMNS, Window, compute_decay, count_half_lives};
use crate::Real;
use crate::math::sqrt;
use crate::neighbours::Age;
use crate::simd::{detect_level, dispatch_closure};
use fearless_simd::dispatch;
use serde::{Deserialize, Serialize};

/// Differences saturate at this many standard deviations, which is also that of a missing value.
const MAX_DIFFERENCE: f32 = 4.0;
/// The difference between two categories, in standard deviations.
const CATEGORY_DIFFERENCE: f32 = 2.0;
/// The weight of a neighbour is (d² + this × the mean d²)⁻².
const KERNEL_SOFTENING: f32 = 0.1;
/// The ridge penalty, relative to the mean variance of the scaled coordinates.
const RIDGE_PENALTY: f32 = 0.6;
const CONJUGATE_GRADIENT_STEPS: usize = 3;
/// Outlying labels are used if this many neighbours have them, since they are then systematic.
const MIN_SUPPORTING_OUTLIERS: f32 = 4.0;

/// What the neighbours predict. Labels are offsets from the last label.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct LocalFit {
    pub mean: f32,
    pub ridge: f32,
    pub absolute_deviation: f32,
    pub standard_deviation: f32,
    pub distance: f32,
    pub neighbour_count: u16,
    pub has_supported_outliers: bool,
}

/// A query and the rows to search, without the window's type parameters, so that one copy of the
/// search serves every size.
struct Search<'a> {
    tiles: &'a [Lanes],
    /// The query's offset in every column. The last three are the index, the label and the time.
    query: &'a [f32],
    axes: &'a [Axis],
    /// The label offsets that are not outliers.
    inlier_limits: [f32; 2],
    half_life: Option<Age>,
}

/// Returns the local fit at the column offsets `query`, and writes the derivative of its mean by
/// the log weights to `gradient`. `factors` are those of the metric. The window has a row.
#[inline(always)]
pub(super) fn fit_neighbours<X: Real, B: LaneBuffer, const C: usize>(
    window: &Window<X, B, C>,
    query: &[f32; C],
    factors: &[f32; C],
    inlier_limits: [f32; 2],
    gradient: &mut [f32; C],
) -> LocalFit {
    let mut axes = heapless::Vec::<Axis, C>::new();
    for (column, scale) in window.scales[..window.count_dimensions()]
        .iter()
        .enumerate()
    {
        let (limit, unit) = match scale.is_categorical {
            true => (CATEGORY_DIFFERENCE, 1.0 / CATEGORY_DIFFERENCE),
            false => (MAX_DIFFERENCE, scale.deviation),
        };
        axes.extend(
            (scale.deviation > 0.0 && !query[column].is_nan()).then(|| Axis {
                column,
                offset: query[column],
                factor: factors[column] / unit,
                limit: factors[column] * limit,
                is_categorical: scale.is_categorical,
            }),
        );
    }
    // An insertion sort: there are few axes, and the library's sort is large in flash.
    for end in 1..axes.len() {
        let index = axes[..end].partition_point(|axis| axis.limit >= axes[end].limit);
        for swapped in (index..end).rev() {
            axes.swap(swapped, swapped + 1);
        }
    }
    let search = Search {
        tiles: window.get_tiles(),
        query: &query[..window.count_columns()],
        axes: &axes,
        inlier_limits,
        half_life: window.retention.half_life,
    };
    run_search(
        &search,
        &mut [[0.0; NEIGHBOUR_COUNT]; C][..axes.len()],
        gradient,
    )
}

#[inline(never)]
fn run_search(
    search: &Search,
    differences: &mut [NeighbourValues],
    gradient: &mut [f32],
) -> LocalFit {
    let (tiles, column_count) = (search.tiles, search.query.len());
    let starts = dispatch!(detect_level(), simd => find_neighbours(simd, tiles, column_count, column_count - 2, search.axes));
    dispatch_closure(
        #[inline(always)]
        || compute_local_fit(search, &starts, differences, gradient),
    )
}

/// `differences` is scratch space for each axis.
#[inline(always)]
fn compute_local_fit(
    search: &Search,
    starts: &[usize; NEIGHBOUR_COUNT],
    differences: &mut [NeighbourValues],
    gradient: &mut [f32],
) -> LocalFit {
    let Search {
        tiles,
        query,
        axes,
        inlier_limits: [min_label, max_label],
        half_life,
    } = *search;
    let [index_column, label_column, time_column] =
        [3, 2, 1].map(|distance| query.len() - distance);
    let values = tiles.as_flattened();
    let gather = |column: usize| map_terms(|i| values[starts[i] + column * LANE_COUNT]);

    let mut labels = gather(label_column);
    // With one tile, the second candidate of a lane repeats the first.
    let is_present = map_terms(|i| {
        let is_repeat = i >= LANE_COUNT && starts[i] == starts[i % LANE_COUNT];
        f32::from(!labels[i].is_nan() & !is_repeat)
    });
    let is_inlier = map_terms(|i| {
        is_present[i] * f32::from((min_label <= labels[i]) & (labels[i] <= max_label))
    });
    let has_supported_outliers =
        sum_terms(|i| is_present[i] - is_inlier[i]) >= MIN_SUPPORTING_OUTLIERS;
    let is_used = if has_supported_outliers {
        is_present
    } else {
        is_inlier
    };
    let neighbour_count = sum_terms(|i| is_used[i]);
    if neighbour_count == 0.0 {
        return LocalFit::default();
    }
    for i in 0..NEIGHBOUR_COUNT {
        labels[i] = if is_used[i] > 0.0 {
            labels[i] - query[label_column]
        } else {
            0.0
        };
    }

    let mut squared_distances = [0.0; NEIGHBOUR_COUNT];
    for (difference, axis) in differences.iter_mut().zip(axes) {
        let offsets = gather(axis.column);
        for i in 0..NEIGHBOUR_COUNT {
            let scaled = (offsets[i] - axis.offset) * axis.factor;
            // A missing value is as far as in the search, but says nothing about the slope.
            squared_distances[i] += (axis.limit * axis.limit).select_min(scaled * scaled);
            let scaled = saturate(scaled, axis.limit);
            difference[i] = if axis.is_categorical {
                scaled.abs()
            } else {
                scaled
            };
        }
    }

    let mean_square = sum_terms(|i| is_used[i] * squared_distances[i]) / neighbour_count + 1e-30;
    let closeness = map_terms(|i| 1.0 / (squared_distances[i] / mean_square + KERNEL_SOFTENING));
    let mut weights = map_terms(|i| is_used[i] * closeness[i] * closeness[i]);
    if half_life.is_some() {
        let (indices, times) = (gather(index_column), gather(time_column));
        for i in 0..NEIGHBOUR_COUNT {
            weights[i] *= compute_decay(count_half_lives(
                half_life,
                query[index_column] - 1.0 - indices[i],
                query[time_column] - times[i],
            ));
        }
    }
    let normaliser = 1.0 / sum_terms(|i| weights[i]);
    weights = map_terms(|i| weights[i] * normaliser);
    let mean = sum_terms(|i| weights[i] * labels[i]);

    let influence = map_terms(|i| weights[i] * (labels[i] - mean) * closeness[i] / mean_square);
    let softening = KERNEL_SOFTENING * sum_terms(|i| influence[i]) / neighbour_count;
    let coefficients = map_terms(|i| influence[i] + softening * is_used[i]);
    for (difference, axis) in differences.iter().zip(axes) {
        gradient[axis.column] = -sum_terms(|i| coefficients[i] * difference[i] * difference[i]);
    }

    let smoother = compute_ridge_smoother(differences, &weights, mean_square);
    LocalFit {
        mean,
        ridge: sum_terms(|i| smoother[i] * labels[i]),
        absolute_deviation: sum_terms(|i| weights[i] * (labels[i] - mean).abs()),
        standard_deviation: sqrt(sum_terms(|i| {
            weights[i] * (labels[i] - mean) * (labels[i] - mean)
        })),
        distance: sqrt(mean_square),
        neighbour_count: neighbour_count as u16,
        has_supported_outliers,
    }
}

/// Returns the coefficients on the labels that give the weighted ridge fit at the query.
///
/// With centred coordinates Z, they are w ∘ (1 − Z a), where (ZᵀWZ + λ) a is the weighted mean
/// difference. Conjugate gradients solve that without forming the matrix.
#[inline(always)]
fn compute_ridge_smoother(
    differences: &mut [NeighbourValues],
    weights: &NeighbourValues,
    mean_square: f32,
) -> NeighbourValues {
    let unit = 1.0 / sqrt(mean_square);
    let residuals = &mut [0.0; MAX_COLUMNS][..differences.len()];
    let mut squares = [0.0; NEIGHBOUR_COUNT];
    for (difference, residual) in differences.iter_mut().zip(&mut *residuals) {
        *residual = unit * sum_terms(|i| weights[i] * difference[i]);
        for i in 0..NEIGHBOUR_COUNT {
            difference[i] = unit * difference[i] - *residual;
            squares[i] += difference[i] * difference[i];
        }
    }
    let penalty =
        RIDGE_PENALTY * sum_terms(|i| weights[i] * squares[i]) / differences.len() as f32 + 1e-6;
    let directions = &mut [0.0; MAX_COLUMNS][..differences.len()];
    let (mut correction, mut previous_norm) = ([0.0; NEIGHBOUR_COUNT], f32::INFINITY);
    for step_index in 0..CONJUGATE_GRADIENT_STEPS {
        let norm: f32 = residuals.iter().map(|residual| residual * residual).sum();
        if norm < 1e-12 {
            break;
        }
        let (mut projection, mut direction_norm) = ([0.0; NEIGHBOUR_COUNT], 0.0);
        let momentum = norm / core::mem::replace(&mut previous_norm, norm);
        for ((direction, residual), difference) in
            directions.iter_mut().zip(&*residuals).zip(&*differences)
        {
            *direction = residual + momentum * *direction;
            direction_norm += *direction * *direction;
            projection = map_terms(|i| projection[i] + *direction * difference[i]);
        }
        let weighted = map_terms(|i| weights[i] * projection[i]);
        let step = norm / (sum_terms(|i| weighted[i] * projection[i]) + penalty * direction_norm);
        correction = map_terms(|i| correction[i] + step * weighted[i]);
        if step_index + 1 < CONJUGATE_GRADIENT_STEPS {
            for ((residual, direction), difference) in
                residuals.iter_mut().zip(&*directions).zip(&*differences)
            {
                *residual -=
                    step * (sum_terms(|i| weighted[i] * difference[i]) + penalty * direction);
            }
        }
    }
    map_terms(|i| weights[i] - correction[i])
}
