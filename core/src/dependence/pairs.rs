//! A fixed-size sample of row pairs, from which a regression estimates its residuals' autocorrelation.

use crate::Real;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Rows whose weight is below this fraction of the maximum are dropped: the curve may have changed.
const MIN_RELATIVE_WEIGHT: f32 = 1.0 / 16.0;

/// The maximum stride and span, which keeps their sums from overflowing.
const MAX_SPAN: u64 = 1 << 48;

/// Consecutive rows, represented by the first of them and one other.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Slot<X> {
    /// The x and y of the first row.
    pub anchor: [X; 2],
    /// Another row, and its lag after the anchor.
    pub partner: Option<([X; 2], u64)>,
    /// The number of rows.
    pub span: u64,
    weight: f32,
}

/// Evenly spaced rows of a stream, each with a partner at a lag of 1, 2, 4 or more rows.
///
/// It has 56 bytes a slot with `f64`. When the slots are full, adjacent ones are merged. The result
/// does not depend on how the rows were divided among calls.
#[derive(Clone, Debug)]
pub struct RowPairs<X> {
    pub(crate) slots: heapless::Vec<Slot<X>, { RowPairs::<f32>::CAPACITY }>,
    /// A slot accepts rows until it has this span.
    stride: u64,
}

impl<X> RowPairs<X> {
    /// The maximum number of slots.
    pub const CAPACITY: usize = 512;
}

impl<X: Real> RowPairs<X> {
    /// An empty sample.
    pub const fn new() -> Self {
        Self {
            slots: heapless::Vec::new(),
            stride: 1,
        }
    }

    /// Appends rows, which must be finite. It reads O(log n) rows per slot.
    pub fn extend(&mut self, x: &[X], y: &[X]) {
        let (mut row, row_count) = (0, x.len().min(y.len()));
        while row < row_count {
            let open_span = self
                .slots
                .last()
                .map(|last| last.span)
                .filter(|&span| span < self.stride);
            // Only rows at a power of two after the anchor can become its partner.
            let length = open_span.map_or(1, |span| (span + 1).next_power_of_two() - span);
            let span = length.min((row_count - row) as u64);
            self.push_slot(Slot {
                anchor: [x[row], y[row]],
                partner: None,
                span,
                weight: 1.0,
            });
            row += span as usize;
        }
    }

    /// Appends the rows of `other`, with their weights times `factor`.
    pub fn merge(&mut self, other: &Self, factor: f32) {
        let max_weight = self.find_max_weight().max(other.find_max_weight() * factor);
        let is_recent = |slot: &Slot<X>| slot.weight >= MIN_RELATIVE_WEIGHT * max_weight;
        self.slots.retain(is_recent);
        let slots = other.slots.iter().map(|&slot| Slot {
            weight: slot.weight * factor,
            ..slot
        });
        for slot in slots.filter(is_recent) {
            if other.stride > self.stride {
                self.set_stride(other.stride);
            }
            self.push_slot(slot);
        }
    }

    /// Multiplies every row's weight by `factor`.
    pub fn scale(&mut self, factor: f32) {
        self.slots.iter_mut().for_each(|slot| slot.weight *= factor);
    }

    /// Merges adjacent slots until at most `max_slot_count` remain, for compact storage.
    pub fn shrink_to(&mut self, max_slot_count: usize) {
        while self.slots.len() > max_slot_count.max(1) {
            if self.stride == MAX_SPAN {
                return self.slots.truncate(max_slot_count);
            }
            self.set_stride((2 * self.stride).min(MAX_SPAN));
        }
    }

    /// The slots whose weight is not negligible, in order.
    pub(crate) fn iter_recent_slots(&self) -> impl Iterator<Item = &Slot<X>> + Clone {
        let min_weight = MIN_RELATIVE_WEIGHT * self.find_max_weight();
        self.slots
            .iter()
            .filter(move |slot| slot.weight >= min_weight)
    }

    fn find_max_weight(&self) -> f32 {
        self.slots
            .iter()
            .fold(0.0, |max, slot| slot.weight.select_max(max))
    }

    fn push_slot(&mut self, slot: Slot<X>) {
        let is_last_closed = self
            .slots
            .last()
            .is_none_or(|last| last.span >= self.stride);
        if is_last_closed && self.slots.is_full() {
            self.shrink_to(Self::CAPACITY - 1);
        }
        let index = self.slots.len();
        match self.slots.last_mut() {
            Some(last) if last.span < self.stride => last.append_slot(&slot, index),
            _ => self.slots.extend([slot]),
        }
    }

    fn set_stride(&mut self, stride: u64) {
        let mut count = 0;
        for index in 0..self.slots.len() {
            let slot = self.slots[index];
            match self.slots[..count].last_mut() {
                Some(last) if last.span < stride => last.append_slot(&slot, count),
                _ => (self.slots[count], count) = (slot, count + 1),
            }
        }
        self.slots.truncate(count);
        self.stride = stride;
    }
}

impl<X: Real> Slot<X> {
    /// Absorbs the following slot. Its anchor becomes the partner by reservoir sampling over the
    /// dyadic lags, with `index` in place of a random number.
    fn append_slot(&mut self, next: &Self, index: usize) {
        let lag = self.span.next_power_of_two();
        if lag < self.span + next.span && (index as u32).is_multiple_of(lag.ilog2() + 1) {
            self.partner = Some((next.anchor, self.span));
        }
        self.span = (self.span + next.span).min(MAX_SPAN);
    }
}

impl<X: Real> Default for RowPairs<X> {
    fn default() -> Self {
        Self::new()
    }
}

/// The stride, then the slots.
impl<X: Real> Serialize for RowPairs<X> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.stride, &self.slots).serialize(serializer)
    }
}

impl<'de, X: Real> Deserialize<'de> for RowPairs<X> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (stride, slots) = Deserialize::deserialize(deserializer)?;
        let pairs = Self { slots, stride };
        let is_valid_span = |span: u64| (1..=MAX_SPAN).contains(&span);
        let is_valid_slot = |slot: &Slot<X>| {
            let (partner, lag) = slot.partner.unwrap_or((slot.anchor, 1));
            [slot.anchor, partner]
                .as_flattened()
                .iter()
                .all(|value| value.is_finite())
                && is_valid_span(slot.span)
                && is_valid_span(lag)
                && (0.0..=f32::MAX).contains(&slot.weight)
        };
        (is_valid_span(stride) && pairs.slots.iter().all(is_valid_slot))
            .then_some(pairs)
            .ok_or_else(|| {
                D::Error::custom("invalid row pairs: a value, lag, span or weight is out of range")
            })
    }
}
