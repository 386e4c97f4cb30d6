//! Selection of an axis range and scale.

use std::f64::consts::LN_10;

/// The fraction of the axis left empty at each end.
const MARGIN: f64 = 0.04;
/// Occupancy above this fraction of the axis does not increase a range's score.
const SUFFICIENT_OCCUPANCY: f64 = 0.3;
/// Excluding a share s of the values divides a range's score by exp(this × s).
const EXCLUSION_PENALTY: f64 = 18.0;
/// Outlier fences as (tail share, multiplier): values further than multiplier × the central
/// interval's width from that interval are excluded.
const OUTLIER_FENCES: [(f64, f64); 3] = [(0.0, 0.0), (0.025, 1.0), (0.1, 2.0)];

/// How values are spaced along an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    Linear,
    Log,
    /// Linear within about this distance of zero and logarithmic beyond, on both sides.
    SymmetricLog(f64),
}

impl Scale {
    /// The logarithmic scale that can represent the ascending `values`.
    fn select_log_scale(values: &[f64], resolution: f64) -> Self {
        if values[0] > resolution {
            return Self::Log;
        }
        let mut sizes: Vec<_> = values
            .iter()
            .map(|value| value.abs())
            .filter(|&size| size > 0.0)
            .collect();
        sizes.sort_by(f64::total_cmp);
        Self::SymmetricLog(
            sizes
                .get(sizes.len() / 4)
                .map_or(1.0, |size| size.max(resolution)),
        )
    }

    /// On the logarithmic scales a step of 1 is a factor of ten.
    pub fn apply(self, value: f64) -> f64 {
        match self {
            Self::Linear => value,
            Self::Log => value.max(f64::MIN_POSITIVE).log10(),
            Self::SymmetricLog(unit) => (value / unit).asinh() / LN_10,
        }
    }

    fn invert(self, scaled: f64) -> f64 {
        match self {
            Self::Linear => scaled,
            Self::Log => 10_f64.powf(scaled),
            Self::SymmetricLog(unit) => (scaled * LN_10).sinh() * unit,
        }
    }

    /// A score factor that favours simpler scales.
    fn get_simplicity_factor(self) -> f64 {
        match self {
            Self::Linear => 1.0,
            Self::Log => 0.93,
            Self::SymmetricLog(_) => 0.7,
        }
    }
}

/// Maps values to axis positions in [0, 1].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub scale: Scale,
    /// The ends, after the scale has been applied.
    start: f64,
    end: f64,
}

impl Range {
    /// From `low` to `high`, or around them if they are equal.
    pub fn new(scale: Scale, low: f64, high: f64) -> Self {
        let [start, end] =
            [low, high].map(|value| scale.apply(value).clamp(-f64::MAX / 4.0, f64::MAX / 4.0));
        let padding = if start < end {
            0.0
        } else if start == 0.0 {
            1.0
        } else {
            0.1 * start.abs()
        };
        Self {
            scale,
            start: start - padding,
            end: end + padding,
        }
    }

    /// Selects the range with the best score for the representative `values`. Heavy tails get a
    /// logarithmic scale unless `log` is set, and outliers are excluded if they compress the rest.
    /// `previous_range` is kept while it is adequate, so that a live view is stable.
    /// No scale magnifies detail below `resolution`, which would show only the kernel's shape.
    pub fn fit(
        mut values: Vec<f64>,
        resolution: f64,
        log: Option<bool>,
        previous_range: Option<Self>,
    ) -> Option<Self> {
        values.retain(|value| value.is_finite());
        values.sort_by(f64::total_cmp);
        values.first()?;
        let is_allowed = |scale: Scale| log.is_none_or(|log| log == (scale != Scale::Linear));
        let previous_range = previous_range.filter(|previous_range| {
            is_allowed(previous_range.scale)
                && (previous_range.scale != Scale::Log || values[0] > 0.0)
        });
        let best_on = |scale: Scale| {
            let scaled: Vec<_> = values.iter().map(|&value| scale.apply(value)).collect();
            let hysteresis_factor =
                if previous_range.is_some_and(|previous_range| previous_range.scale == scale) {
                    1.3
                } else {
                    1.0
                };
            let ranges = OUTLIER_FENCES.map(|fence| {
                let (first, last) = find_inlier_bounds(&scaled, fence);
                Self::new(scale, values[first], values[last]).widen(MARGIN)
            });
            ranges.map(|range| (range, range.compute_score(&scaled) * hysteresis_factor))
        };
        let scales = [Scale::Linear, Scale::select_log_scale(&values, resolution)]
            .into_iter()
            .chain(previous_range.map(|previous_range| previous_range.scale));
        let candidates = scales.filter(|&scale| is_allowed(scale)).flat_map(best_on);
        let (best, _) =
            candidates.reduce(|best, next| if next.1 > best.1 { next } else { best })?;
        Some(match previous_range {
            Some(previous_range) if previous_range.is_adequate_for(best) => previous_range,
            Some(_) => best.widen(MARGIN),
            None => best,
        })
    }

    /// Adds `share` of the length at each end.
    pub fn widen(self, share: f64) -> Self {
        let padding = share * self.get_length();
        Self {
            start: self.start - padding,
            end: self.end + padding,
            ..self
        }
    }

    /// Returns the range from `low` to `high` on the same scale.
    pub fn with_ends(self, low: f64, high: f64) -> Self {
        Self::new(self.scale, low, high)
    }

    /// Extends the range to contain `value` with a margin, if the scale can represent it.
    pub fn include(self, value: f64) -> Self {
        if self.contains(value) || !value.is_finite() || (self.scale == Scale::Log && value <= 0.0)
        {
            return self;
        }
        let (low, high) = (self.to_value(0.0), self.to_value(1.0));
        let extended = self
            .with_ends(low.min(value), high.max(value))
            .widen(MARGIN);
        if value < low {
            Self {
                end: self.end,
                ..extended
            }
        } else {
            Self {
                start: self.start,
                ..extended
            }
        }
    }

    /// In the units of the scale.
    pub fn get_length(self) -> f64 {
        self.end - self.start
    }

    pub fn to_position(self, value: f64) -> f64 {
        if value.is_nan() {
            value
        } else {
            (self.scale.apply(value) - self.start) / self.get_length()
        }
    }

    pub fn to_value(self, position: f64) -> f64 {
        self.scale.invert(self.start + position * self.get_length())
    }

    /// The `column_count + 1` edge values of equal-width columns.
    pub fn compute_edges(self, column_count: usize) -> Vec<f64> {
        (0..=column_count)
            .map(|edge| self.to_value(edge as f64 / column_count as f64))
            .collect()
    }

    pub fn contains(self, value: f64) -> bool {
        (0.0..=1.0).contains(&self.to_position(value))
    }

    /// Increases with the fraction of the axis that the values occupy (the exponential of their entropy).
    fn compute_score(self, scaled: &[f64]) -> f64 {
        const BINS: usize = 64;
        let mut counts = [0.0_f64; BINS];
        let positions = scaled
            .iter()
            .map(|value| (value - self.start) / self.get_length());
        for position in positions.filter(|position| (0.0..1.0).contains(position)) {
            counts[(position * BINS as f64) as usize] += 1.0;
        }
        let shown: f64 = counts.iter().sum();
        let shares = counts
            .iter()
            .filter(|&&count| count > 0.0)
            .map(|count| count / shown);
        let occupied = shares.map(|share| -share * share.ln()).sum::<f64>().exp() / BINS as f64;
        let hidden = 1.0 - shown / scaled.len() as f64;
        occupied.min(SUFFICIENT_OCCUPANCY)
            * self.scale.get_simplicity_factor()
            * (-EXCLUSION_PENALTY * hidden).exp()
    }

    fn is_adequate_for(self, best: Self) -> bool {
        let tolerance = MARGIN / 2.0 * best.get_length();
        self.scale == best.scale
            && self.start <= best.start + tolerance
            && self.end >= best.end - tolerance
            && self.get_length() < 1.4 * best.get_length()
    }
}

/// The first and last index of the ascending `values` inside the fence.
fn find_inlier_bounds(values: &[f64], (tail, multiplier): (f64, f64)) -> (usize, usize) {
    let (last, skipped) = (values.len() - 1, (tail * values.len() as f64) as usize);
    let (low, high) = (values[skipped], values[last - skipped]);
    let multiplier = multiplier * (high - low);
    if !multiplier.is_normal() {
        return (0, last);
    }
    (
        values.partition_point(|&value| value < low - multiplier),
        values.partition_point(|&value| value <= high + multiplier) - 1,
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{Rng, SeedableRng};
    use rand_distr::StandardNormal;

    fn generate_sample(seed: u64, shape: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
        (0..1000)
            .map(|i| shape(i, rng.sample(StandardNormal)))
            .collect()
    }

    fn fit(shape: impl Fn(usize, f64) -> f64) -> impl Iterator<Item = Range> {
        (0..10).map(move |seed| Range::fit(generate_sample(seed, &shape), 0.0, None, None).unwrap())
    }

    #[test]
    fn tail_weight_selects_the_scale() {
        assert!(fit(|_, z| 5.0 + z).all(|range| range.scale == Scale::Linear));
        assert!(fit(|_, z| z.abs()).all(|range| range.scale == Scale::Linear));
        assert!(fit(|_, z| (1.5 * z).exp()).all(|range| range.scale == Scale::Log));
        assert!(
            fit(|_, z| (3.0 * z).sinh()).all(|range| matches!(range.scale, Scale::SymmetricLog(_)))
        );
    }

    #[test]
    fn outliers_are_excluded_and_a_second_mode_is_included() {
        for range in fit(|i, z| {
            if i < 20 {
                37.0 * i as f64
            } else {
                101_325.0 + 20.0 * z
            }
        }) {
            assert!(
                range.scale == Scale::Linear && range.get_length() < 250.0,
                "{range:?}"
            );
        }
        assert!(fit(|i, z| if i < 50 { 15.0 + z } else { z }).all(|range| range.contains(15.0)));
    }

    #[test]
    fn previous_range_is_kept_until_the_values_leave_it() {
        let previous_range = Range::new(Scale::Linear, -4.3, 4.3);
        let refit = |shift: f64| {
            Range::fit(
                generate_sample(1, |_, z| z + shift),
                0.0,
                None,
                Some(previous_range),
            )
            .unwrap()
        };
        assert_eq!(refit(0.1), previous_range);
        assert!(refit(5.0).contains(7.5));
    }

    #[test]
    fn range_contains_a_value_for_extreme_inputs() {
        let extremes = [0.0, 1.0, -1.0, 1e-300, 1e300, -1e300, 47.397_741_9];
        for (a, b) in extremes.iter().flat_map(|&a| extremes.map(|b| (a, b))) {
            for log in [None, Some(true), Some(false)] {
                let range = Range::fit(vec![a, b, f64::NAN], 0.0, log, None).unwrap();
                assert!(range.contains(a) || range.contains(b), "{a} {b} {range:?}");
            }
        }
    }
}
