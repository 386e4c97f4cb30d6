//! The latest labelled rows, as `f32` offsets in tiles of 16 rows, and the scale of each column.
//!
//! The columns are the features, the previous label, the row index, the label and the time.

use super::buffer::{self, LaneBuffer};
use super::lanes::{LANE_COUNT, Lanes, saturate};
use crate::Real;
use crate::math::{exp, sqrt};
use crate::neighbours::{Age, EVICTION_HALF_LIVES, Settings, SettingsError};
use crate::persist::Reader;
use crate::wire;
use core::f32::consts::LN_2;
use heapless::Vec;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

/// The columns that follow the features.
pub(super) const EXTRA_COLUMN_COUNT: usize = 4;
/// The maximum number of columns, which is the width of the mask of categorical features.
pub(super) const MAX_COLUMNS: usize = 64;
/// Offsets are limited to this magnitude, so that their squares are finite.
pub(super) const MAX_OFFSET: f32 = 1e18;
/// The median and the bulk range of a column are estimated from at most this many rows.
const SAMPLE_ROW_COUNT: usize = 48;
/// Values more than this many bulk ranges from the median do not count in a deviation.
const FENCE_FACTOR: f32 = 10.0;
/// Until this many rows, an origin that is this many times greater than a value is replaced by it.
const PROVISIONAL_ORIGIN_ROWS: u32 = 4;
const EXTREME_ORIGIN_RATIO: f32 = 1e4;
/// The scales are recomputed this many times while the rows are replaced once.
const RESCALES_PER_WINDOW: u32 = 4;

/// Which rows a [`Predictor`](super::Predictor) keeps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retention {
    /// The maximum number of rows, further limited by the buffer's capacity.
    pub rows: u32,
    /// Rows are evicted at this age in time.
    pub span: Option<f32>,
    /// A neighbour of this age has weight 1/2. Rows are evicted after 20 half-lives.
    pub half_life: Option<Age>,
}

impl Retention {
    /// 4,096 rows of any age. The time for a prediction is linear in the number of rows.
    pub const DEFAULT: Self = Self {
        rows: 4096,
        span: None,
        half_life: None,
    };

    pub(super) fn validate(self) -> Result<(), SettingsError> {
        let Self {
            rows,
            span,
            half_life,
        } = self;
        Settings {
            rows,
            span,
            half_life,
            ..Settings::default()
        }
        .validate(1)
    }
}

/// Returns the age in half-lives of a row that is `row_age` rows and `time_age` old.
#[inline(always)]
pub(super) fn count_half_lives(half_life: Option<Age>, row_age: f32, time_age: f32) -> f32 {
    match half_life {
        None => 0.0,
        Some(Age::Rows(half_life)) => row_age / half_life,
        Some(Age::Time(half_life)) => time_age.max(0.0) / half_life,
    }
}

#[inline(always)]
pub(super) fn compute_decay(half_lives: f32) -> f32 {
    exp(-LN_2 * half_lives.min(EVICTION_HALF_LIVES))
}

/// The location and scale of one column.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct ColumnScale<X> {
    /// Stored values are offsets from this. It follows the median, so drift costs no precision.
    pub origin: X,
    /// The root mean square offset without outliers, or 0 for a constant column.
    pub deviation: f32,
    /// Whether values are codes, of which only equality matters.
    pub is_categorical: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "X: Real, B: LaneBuffer")]
pub(super) struct Window<X, B, const C: usize> {
    pub retention: Retention,
    pub feature_count: usize,
    /// Bit j marks feature j as categorical.
    categorical_mask: u64,
    /// Empty until the first row.
    pub scales: Vec<ColumnScale<X>, C>,
    pub row_count: u32,
    next_slot: u32,
    /// The value of the index column for the next row.
    next_index: f32,
    rows_until_rescale: u32,
    #[serde(with = "buffer")]
    buffer: B,
}

impl<X: Real, B: LaneBuffer, const C: usize> Window<X, B, C> {
    pub const fn new(feature_count: usize, mut retention: Retention, buffer: B) -> Self {
        let tile_count = B::CAPACITY / (feature_count + EXTRA_COLUMN_COUNT);
        if retention.rows as usize / LANE_COUNT >= tile_count {
            retention.rows = (tile_count * LANE_COUNT) as u32;
        }
        Self {
            retention,
            feature_count,
            categorical_mask: 0,
            scales: Vec::new(),
            row_count: 0,
            next_slot: 0,
            next_index: 0.0,
            rows_until_rescale: 0,
            buffer,
        }
    }

    /// Returns a window with the same settings and no rows.
    pub fn clone_empty(&self) -> Self {
        Self {
            categorical_mask: self.categorical_mask,
            ..Self::new(self.feature_count, self.retention, B::default())
        }
    }

    pub fn set_categorical(&mut self, feature: usize, is_categorical: bool) {
        if feature < self.feature_count
            && (self.categorical_mask >> feature & 1 == 1) != is_categorical
        {
            self.categorical_mask ^= 1 << feature;
            self.rows_until_rescale = 0;
        }
    }

    pub fn deserialize_valid<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let window = Self::deserialize(deserializer)?;
        if !window.is_valid() {
            return Err(D::Error::custom(
                "the predictor's row counts do not match its tiles",
            ));
        }
        Ok(window)
    }

    /// Removes every row, in place.
    pub fn clear(&mut self) {
        self.scales.clear();
        self.buffer.resize(0);
        (
            self.row_count,
            self.next_slot,
            self.next_index,
            self.rows_until_rescale,
        ) = (0, 0, 0.0, 0);
    }

    /// Deserializes a window of the same retention and feature count, in place.
    pub fn read_state(&mut self, reader: &mut Reader) -> Result<(), wire::Error> {
        let (mut settings, mut column_count) = ((self.retention, self.feature_count), 0);
        reader.read_field(&mut settings)?;
        if settings != (self.retention, self.feature_count) {
            return Err(wire::Error::Invalid);
        }
        reader.read_field(&mut self.categorical_mask)?;
        reader.read_field(&mut self.scales)?;
        reader.read_field(&mut self.row_count)?;
        reader.read_field(&mut self.next_slot)?;
        reader.read_field(&mut self.next_index)?;
        reader.read_field(&mut self.rows_until_rescale)?;
        reader.read_field::<usize>(&mut column_count)?;
        self.buffer.resize(0);
        for index in 0..column_count.min(B::CAPACITY) {
            self.buffer.resize(index + 1);
            reader.read_field(&mut self.buffer.as_mut_slice()[index])?;
        }
        (column_count <= B::CAPACITY && self.is_valid())
            .then_some(())
            .ok_or(wire::Error::Invalid)
    }

    fn is_valid(&self) -> bool {
        let (capacity, lane_count) = (self.retention.rows, self.buffer.as_slice().len());
        if self.feature_count > C - EXTRA_COLUMN_COUNT {
            return false;
        }
        let slot_count = lane_count / self.count_columns() * LANE_COUNT;
        let has_wrapped = self.row_count > self.next_slot;
        lane_count % self.count_columns() == 0
            && (self.scales.len() == self.count_columns() || self.row_count == 0)
            && self.row_count <= capacity
            && self.next_slot < capacity
            && self.retention.validate().is_ok()
            && (capacity as usize).div_ceil(LANE_COUNT) <= B::CAPACITY / self.count_columns()
            && slot_count
                >= if has_wrapped {
                    capacity
                } else {
                    self.next_slot
                } as usize
    }

    #[inline(always)]
    pub fn count_columns(&self) -> usize {
        self.feature_count + EXTRA_COLUMN_COUNT
    }

    /// Returns the number of leading columns that count in a distance.
    #[inline(always)]
    pub fn count_dimensions(&self) -> usize {
        self.feature_count + 2
    }

    #[inline(always)]
    pub fn get_index_column(&self) -> usize {
        self.feature_count + 1
    }

    #[inline(always)]
    pub fn get_label_column(&self) -> usize {
        self.feature_count + 2
    }

    #[inline(always)]
    pub fn get_time_column(&self) -> usize {
        self.feature_count + 3
    }

    /// Returns every tile's columns. An unused lane has a NaN label.
    #[inline(always)]
    pub fn get_tiles(&self) -> &[Lanes] {
        self.buffer.as_slice()
    }

    /// Returns the offset of `value` in `column`; NaN if it is not finite.
    #[inline(always)]
    pub fn to_offset(&self, column: usize, value: X) -> f32 {
        if column == self.get_index_column() {
            self.next_index
        } else if value.is_finite() {
            saturate((value - self.scales[column].origin).to_f32(), MAX_OFFSET)
        } else {
            f32::NAN
        }
    }

    /// Returns the start of a slot's tile and its lane. Lanes are rotated by a hash of the tile,
    /// or the similar rows of a periodic stream would compete for the same lanes.
    #[inline(always)]
    fn locate_slot(&self, slot: u32) -> (usize, usize) {
        let tile = slot / LANE_COUNT as u32;
        let rotation = tile.wrapping_mul(tile).wrapping_mul(0x9e37_79b9) >> 28;
        let lane = slot.wrapping_add(rotation) as usize % LANE_COUNT;
        (tile as usize * self.count_columns(), lane)
    }

    #[inline(always)]
    fn locate_row(&self, age: u32) -> (usize, usize) {
        let wrap = if age < self.next_slot {
            0
        } else {
            self.retention.rows
        };
        self.locate_slot(self.next_slot + wrap - 1 - age)
    }

    /// Returns the offset in `column` of the row of this `age`, which is 0 for the newest.
    fn get_offset(&self, age: u32, column: usize) -> f32 {
        let (start, lane) = self.locate_row(age);
        self.get_tiles()[start + column][lane]
    }

    fn get_value(&self, age: u32, column: usize) -> X {
        self.scales[column].origin + X::from(self.get_offset(age, column))
    }

    /// Returns the weight of the row of this `age` at the time `now`, or `None` if it has expired.
    pub fn get_row_weight(&self, age: u32, now: X) -> Option<f32> {
        let now = self.to_offset(self.get_time_column(), now);
        let index = self.get_offset(age, self.get_index_column());
        let time = self.get_offset(age, self.get_time_column());
        let half_lives = count_half_lives(
            self.retention.half_life,
            self.next_index - 1.0 - index,
            now - time,
        );
        let has_expired = self.retention.span.is_some_and(|span| now - time >= span)
            || half_lives >= EVICTION_HALF_LIVES;
        (!has_expired).then(|| compute_decay(half_lives))
    }

    pub fn evict_expired_rows(&mut self, now: X) {
        if self.retention.span.is_none() && self.retention.half_life.is_none() {
            return;
        }
        while self.row_count > 0 && self.get_row_weight(self.row_count - 1, now).is_none() {
            self.row_count -= 1;
            let ((start, lane), column_count) =
                (self.locate_row(self.row_count), self.count_columns());
            for column in &mut self.buffer.as_mut_slice()[start..][..column_count] {
                column[lane] = f32::NAN;
            }
            self.rows_until_rescale = self.rows_until_rescale.saturating_sub(1);
        }
    }

    /// Adds a row with a value for each column. That of the index column is ignored.
    #[inline(always)]
    pub fn insert_row(&mut self, row: &[X]) {
        if self.row_count == 0 {
            self.restart_columns(row);
        }
        if self.row_count < PROVISIONAL_ORIGIN_ROWS {
            self.replace_extreme_origins(row);
        }
        let (start, lane) = self.locate_slot(self.next_slot);
        if start == self.get_tiles().len() {
            self.buffer.resize(start + row.len());
        }
        let mut has_new_variation = false;
        for (column, &value) in row.iter().enumerate() {
            let offset = self.to_offset(column, value);
            self.buffer.as_mut_slice()[start + column][lane] = offset;
            has_new_variation |= column < self.count_dimensions()
                && self.scales[column].deviation == 0.0
                && offset.abs() > 0.0;
        }
        self.next_index += 1.0;
        self.next_slot = if self.next_slot + 1 == self.retention.rows {
            0
        } else {
            self.next_slot + 1
        };
        self.row_count = self.retention.rows.min(self.row_count + 1);
        self.rows_until_rescale = self.rows_until_rescale.saturating_sub(1);
        // A column that varies only by an outlier keeps a deviation, so this cannot repeat.
        if self.rows_until_rescale == 0 || has_new_variation {
            self.recompute_scales();
        }
    }

    /// Returns a window with these settings and the rows of both, in the order of their times.
    pub fn merge_rows(&self, other: &Self) -> Self {
        let mut merged = self.clone_empty();
        merged.categorical_mask |= other.categorical_mask;
        let (windows, time_column) = ([self, other], self.get_time_column());
        let mut remaining = windows.map(|window| window.row_count);
        while remaining != [0, 0] {
            let get_time = |side: usize| match remaining[side] {
                0 => X::INFINITY,
                count => windows[side].get_value(count - 1, time_column),
            };
            let side = usize::from(remaining[0] == 0 || get_time(1) < get_time(0));
            remaining[side] -= 1;
            let row: Vec<X, C> = (0..self.count_columns())
                .map(|column| windows[side].get_value(remaining[side], column))
                .collect();
            merged.insert_row(&row);
        }
        merged
    }

    fn restart_columns(&mut self, row: &[X]) {
        self.buffer.resize(0);
        (self.next_slot, self.next_index, self.rows_until_rescale) = (0, 0.0, 0);
        let create_scale = |&value: &X| ColumnScale {
            origin: if value.is_finite() { value } else { X::ZERO },
            deviation: 0.0,
            is_categorical: false,
        };
        self.scales = row.iter().map(create_scale).collect();
    }

    /// A corrupt first value would leave later offsets with no significant digits.
    fn replace_extreme_origins(&mut self, row: &[X]) {
        for (column, &value) in row.iter().enumerate() {
            let is_extreme =
                self.scales[column].origin.abs() > value.abs() * X::from(EXTREME_ORIGIN_RATIO);
            if is_extreme && column != self.get_index_column() {
                self.shift_column(column, self.to_offset(column, value), 0.0);
                self.scales[column].origin = value;
            }
        }
    }

    fn recompute_scales(&mut self) {
        self.rows_until_rescale = self.row_count / RESCALES_PER_WINDOW;
        for column in 0..self.count_columns() {
            let is_categorical =
                column < self.feature_count && self.categorical_mask >> column & 1 == 1;
            self.scales[column].is_categorical = is_categorical;
            if is_categorical {
                self.scales[column].deviation = 1.0;
                continue;
            }
            let (median, bulk_range) = self.estimate_bulk(column);
            let fence = if bulk_range > 0.0 {
                FENCE_FACTOR * bulk_range
            } else {
                f32::INFINITY
            };
            self.scales[column].deviation = self.shift_column(column, median, fence);
            if column == self.get_index_column() {
                self.next_index -= median;
            } else {
                self.scales[column].origin = self.scales[column].origin + X::from(median);
            }
        }
    }

    /// Returns the median offset in a sample of `column`, and the range of its central 80%.
    pub fn estimate_bulk(&self, column: usize) -> (f32, f32) {
        // An odd stride does not alias with an even period.
        let stride = (self.row_count as usize / SAMPLE_ROW_COUNT) | 1;
        let offsets = (0..self.row_count)
            .step_by(stride)
            .map(|age| self.get_offset(age, column));
        let mut keys: Vec<_, SAMPLE_ROW_COUNT> = offsets
            .filter(|offset| !offset.is_nan())
            .map(f32::to_key)
            .take(SAMPLE_ROW_COUNT)
            .collect();
        let Some(last) = keys.len().checked_sub(1) else {
            return (0.0, 0.0);
        };
        let trim = (last + 7) / 10;
        let [low, median, high] = [trim, last / 2, last - trim]
            .map(|rank| f32::from_key(*keys.select_nth_unstable(rank).1));
        (median, high - low)
    }

    /// Subtracts `shift` from `column`, and returns the root mean square of results within ±`fence`.
    fn shift_column(&mut self, column: usize, shift: f32, fence: f32) -> f32 {
        let [mut counts, mut squares, mut max_offsets]: [Lanes; 3] = Default::default();
        let column_count = self.count_columns();
        for lanes in self.buffer.as_mut_slice()[column..]
            .iter_mut()
            .step_by(column_count)
        {
            for i in 0..LANE_COUNT {
                lanes[i] -= shift;
                let offset = lanes[i];
                let is_inside = offset.abs() <= fence;
                max_offsets[i] = max_offsets[i].select_max(offset.abs());
                counts[i] += if is_inside { 1.0 } else { 0.0 };
                squares[i] += if is_inside { offset * offset } else { 0.0 };
            }
        }
        let deviation = saturate(
            sqrt(squares.iter().sum::<f32>() / counts.iter().sum::<f32>()),
            MAX_OFFSET,
        );
        // The squares of tiny offsets underflow, and such a column must not count as constant.
        if max_offsets.iter().any(|&offset| offset > 0.0) {
            deviation.max(1.0 / MAX_OFFSET)
        } else {
            0.0
        }
    }
}
