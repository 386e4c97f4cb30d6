//! Arithmetic on fixed-length arrays, which vectorises and has the same bits on every target.

/// The number of rows in a tile.
pub const LANE_COUNT: usize = 16;

/// One column of a tile.
pub type Lanes = [f32; LANE_COUNT];

/// The number of neighbours: two from each lane.
pub const NEIGHBOUR_COUNT: usize = 2 * LANE_COUNT;

/// A value for each neighbour.
pub type NeighbourValues = [f32; NEIGHBOUR_COUNT];

/// Returns `term(i)` for each neighbour. Unlike `array::from_fn`, it is always inlined.
#[inline(always)]
pub fn map_terms(term: impl Fn(usize) -> f32) -> NeighbourValues {
    let mut values = [0.0; NEIGHBOUR_COUNT];
    for (i, value) in values.iter_mut().enumerate() {
        *value = term(i);
    }
    values
}

/// Returns Σ `term(i)` over the neighbours, in a fixed order.
#[inline(always)]
pub fn sum_terms(term: impl Fn(usize) -> f32) -> f32 {
    let values = map_terms(term);
    let mut sums = [0.0; 8];
    for (i, sum) in sums.iter_mut().enumerate() {
        *sum = (values[i] + values[i + 8]) + (values[i + 16] + values[i + 24]);
    }
    ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
}

/// Sets `target` to `decay · target + factor · source` in at least the first `length` elements.
#[inline(always)]
pub fn update_vector<const C: usize>(
    target: &mut [f32; C],
    decay: f32,
    factor: f32,
    source: &[f32; C],
    length: usize,
) {
    // Whole vectors need no scalar remainder loop.
    for start in (0..C).step_by(LANE_COUNT) {
        if start < length {
            for i in start..C.min(start + LANE_COUNT) {
                target[i] = decay * target[i] + factor * source[i];
            }
        }
    }
}

/// Returns `value` limited to ±`limit`, or 0 if it is NaN.
#[inline(always)]
pub fn saturate(value: f32, limit: f32) -> f32 {
    let value = if value.is_nan() { 0.0 } else { value };
    let value = if value < limit { value } else { limit };
    if value > -limit { value } else { -limit }
}

/// Returns the update rate of a running mean over `count` terms that forgets at `min_rate`.
#[inline(always)]
pub fn compute_mean_rate(count: u32, min_rate: f32) -> f32 {
    (1.0 / count as f32).max(min_rate)
}

/// Serializes an array without its trailing zeros. serde's own arrays stop at 32 elements.
pub mod trimmed_array {
    use crate::Real;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<X: Real, S: Serializer>(
        values: &[X],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let length = values.iter().rposition(|&value| value != X::ZERO);
        values[..length.map_or(0, |index| index + 1)].serialize(serializer)
    }

    pub fn deserialize<'de, X: Real, D: Deserializer<'de>, const C: usize>(
        deserializer: D,
    ) -> Result<[X; C], D::Error> {
        let values = heapless::Vec::<X, C>::deserialize(deserializer)?;
        Ok(core::array::from_fn(|i| {
            values.get(i).copied().unwrap_or(X::ZERO)
        }))
    }
}
