//! A table of sample quantiles at fixed probabilities, for ranking and heat maps.

use std::sync::LazyLock;

/// Every whole percent, and further points in both tails.
static PROBABILITIES: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let percents = (1..100).map(|percent| f64::from(percent) / 100.0);
    let upper_tail = [0.995, 0.998, 0.999, 0.9995, 0.9999, 0.99999, 1.0];
    let lower_tail = [0.0, 0.0001, 0.001, 0.005];
    lower_tail
        .into_iter()
        .chain(percents)
        .chain(upper_tail)
        .collect()
});

/// The quantile at each of the fixed probabilities; empty for an empty sample.
#[derive(Clone, Debug, Default)]
pub struct Percentiles(Vec<f64>);

impl Percentiles {
    /// Calls `compute_quantile` with ascending probabilities.
    pub fn new(compute_quantile: impl FnMut(f64) -> Option<f64>) -> Self {
        let values: Option<_> = PROBABILITIES
            .iter()
            .copied()
            .map(compute_quantile)
            .collect();
        Self(values.unwrap_or_default())
    }

    /// Returns the quantile at `probability`, interpolated between the fixed ones.
    pub fn get_quantile(&self, probability: f64) -> Option<f64> {
        interpolate(&PROBABILITIES, &self.0, probability)
    }

    /// Returns the share of the sample at or below `value`.
    pub fn get_share_below(&self, value: f64) -> f64 {
        interpolate(&self.0, &PROBABILITIES, value).unwrap_or(0.0)
    }
}

/// Interpolates linearly in the ascending `x`, and is constant beyond its ends. Among equal `x`,
/// the last applies. Returns `None` if a slice is empty.
pub fn interpolate(x: &[f64], y: &[f64], at: f64) -> Option<f64> {
    let after = x.partition_point(|&x| x <= at);
    let before = after.saturating_sub(1);
    let (&left_x, &left_y) = x.get(before).zip(y.get(before))?;
    Some(match x.get(after).zip(y.get(after)) {
        Some((right_x, right_y)) if at > left_x => {
            left_y + (right_y - left_y) * ((at - left_x) / (right_x - left_x))
        }
        _ => left_y,
    })
}
