//! The row storage trait, and its inline implementation for devices.

use super::nearest::{Neighbour, compute_distance_term, narrow_distance};
use crate::Real;
use heapless::Deque;
use serde::{Deserialize, Serialize};

/// The data stored with a row's features.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row<X> {
    /// The target value.
    pub y: X,
    /// The timestamp at insertion.
    pub time: X,
    /// `y` minus its prediction, or NaN if there was none.
    pub residual: f32,
    /// `y` minus the previous row's `y`.
    pub step: f32,
}

/// A queue of rows that can be searched by distance. A row's *age* is 0 for the newest.
///
/// [`Knn`](super::Knn) is the only intended caller: it keeps ages below the row count and
/// gives one finite value and one weight per feature.
pub trait Store: Sized {
    /// The type of features, values and times.
    type X: Real;
    /// Maximum number of rows.
    const CAPACITY: usize;

    /// Creates an empty store, or returns `None` if `feature_count` is unsupported.
    fn with_features(feature_count: usize) -> Option<Self>;
    /// Returns the number of stored rows.
    fn get_row_count(&self) -> usize;
    /// Returns the row at `age`.
    fn get_row(&self, age: usize) -> &Row<Self::X>;
    /// Returns one feature of the row at `age`.
    fn get_feature(&self, age: usize, feature_index: usize) -> Self::X;
    /// Adds the newest row.
    fn push(&mut self, features: &[Self::X], row: Row<Self::X>, weights: &[Self::X]);
    /// Removes the oldest row.
    fn pop(&mut self, weights: &[Self::X]);
    /// Fills `nearest` with the rows of smallest Σ weightⱼ (xⱼ − queryⱼ)², in ascending order.
    /// `nearest.len()` must be from 1 to the row count.
    fn search(&mut self, query: &[Self::X], weights: &[Self::X], nearest: &mut [Neighbour]);
}

/// Up to `N` rows of `D` features, stored inline and searched linearly.
///
/// With `f32` it takes 4·(`D` + 4) bytes a row.
#[derive(Clone, Debug)]
pub struct Ring<X, const N: usize, const D: usize> {
    /// Newest first, so that an index is an age.
    rows: Deque<([X; D], Row<X>), N>,
}

impl<X: Real, const N: usize, const D: usize> Ring<X, N, D> {
    pub(super) const EMPTY: Self = Self { rows: Deque::new() };

    fn get_entry(&self, age: usize) -> &([X; D], Row<X>) {
        let (front, back) = self.rows.as_slices();
        front.get(age).unwrap_or_else(|| &back[age - front.len()])
    }
}

impl<X: Real, const N: usize, const D: usize> Store for Ring<X, N, D> {
    type X = X;
    const CAPACITY: usize = N;

    fn with_features(feature_count: usize) -> Option<Self> {
        (feature_count == D).then_some(Self::EMPTY)
    }

    fn get_row_count(&self) -> usize {
        self.rows.len()
    }

    fn get_row(&self, age: usize) -> &Row<X> {
        &self.get_entry(age).1
    }

    fn get_feature(&self, age: usize, feature_index: usize) -> X {
        self.get_entry(age).0[feature_index]
    }

    fn push(&mut self, features: &[X], row: Row<X>, _: &[X]) {
        let pushed = self
            .rows
            .push_front((core::array::from_fn(|j| features[j]), row));
        debug_assert!(pushed.is_ok(), "the ring is full: pop before push");
    }

    fn pop(&mut self, _: &[X]) {
        self.rows.pop_back();
    }

    fn search(&mut self, query: &[X], weights: &[X], nearest: &mut [Neighbour]) {
        let (query, weights) = (&query[..D], &weights[..D]);
        nearest.fill(Neighbour::NONE);
        for (age, (features, _)) in (0..).zip(&self.rows) {
            let sum = (0..D).fold(X::ZERO, |sum, j| {
                sum + compute_distance_term(features[j] - query[j], weights[j])
            });
            let candidate = Neighbour::new(narrow_distance(sum), age);
            let insert_index = nearest
                .iter()
                .rposition(|&neighbour| neighbour < candidate)
                .map_or(0, |previous_index| previous_index + 1);
            if let Some(shifted_count) = nearest.len().checked_sub(insert_index + 1) {
                nearest.copy_within(insert_index..insert_index + shifted_count, insert_index + 1);
                nearest[insert_index] = candidate;
            }
        }
    }
}
