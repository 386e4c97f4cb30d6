//! Axis titles and tick selection.

use super::range::{Range, Scale};
use crate::report::text::format_number;
use serde::Serialize;

/// One axis of a plot.
#[derive(Clone, Debug)]
pub struct Axis {
    pub range: Range,
    /// The quantity, its unit and any non-linear scale.
    pub title: String,
}

/// A labelled position on an axis.
#[derive(Clone, Debug, Serialize)]
pub struct Tick {
    pub position: f64,
    pub label: String,
}

impl Axis {
    pub fn new(range: Range, quantity: String) -> Self {
        let scale = match range.scale {
            Scale::Linear => "",
            Scale::Log => ", log scale",
            Scale::SymmetricLog(_) => ", log scale either side of 0",
        };
        Self {
            range,
            title: quantity + scale,
        }
    }

    pub fn is_log(&self) -> bool {
        self.range.scale != Scale::Linear
    }

    /// Formats the value at `position` with enough digits to distinguish adjacent positions.
    pub fn format_position(&self, position: f64) -> String {
        let value = self.range.to_value(position);
        format_number(value, 20.0 * (self.range.to_value(position + 0.01) - value))
    }

    /// Ascending ticks whose labels fit without overlap in `character_count` characters.
    pub fn fit_ticks(&self, character_count: usize) -> Vec<Tick> {
        let fits = |ticks: &Vec<Tick>| {
            ticks.array_windows().all(|[left, right]| {
                (right.position - left.position) * character_count as f64
                    >= (left.label.len() + right.label.len()) as f64 / 2.0 + 2.0
            })
        };
        (1..=(character_count / 5).min(12))
            .rev()
            .map(|max_count| self.compute_ticks(max_count))
            .find(fits)
            .unwrap_or_default()
    }

    /// Ascending ticks, at least 1/`max_count` apart.
    pub fn compute_ticks(&self, max_count: usize) -> Vec<Tick> {
        let gap = 1.0 / max_count.max(1) as f64;
        let (low, high) = (self.range.to_value(0.0), self.range.to_value(1.0));
        let (values, spread) = if self.is_log() && self.range.get_length() > 1.0 {
            (
                list_log_tick_values(low.abs().max(high.abs()), gap * self.range.get_length()),
                0.0,
            )
        } else {
            let step = round_step(gap * (high - low));
            let first = (low / step - 1e-9).ceil();
            (
                (0..=max_count).map(|i| (first + i as f64) * step).collect(),
                10.0 * step,
            )
        };
        let mut ticks: Vec<Tick> = Vec::new();
        for value in values {
            let position = self.range.to_position(value);
            if (-1e-9..=1.0 + 1e-9).contains(&position)
                && ticks
                    .iter()
                    .all(|tick| (tick.position - position).abs() >= 0.7 * gap)
            {
                ticks.push(Tick {
                    position,
                    label: format_number(value, spread),
                });
            }
        }
        ticks.sort_by(|a, b| a.position.total_cmp(&b.position));
        ticks
    }
}

/// The smallest of 1, 2 and 5 times a power of ten that is at least `step`.
pub fn round_step(step: f64) -> f64 {
    let power = 10_f64.powf(step.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .find(|factor| factor * power >= step * (1.0 - 1e-9))
        .unwrap_or(10.0)
        * power
}

/// Zero, then round values of both signs from `largest` down, about `gap` decades apart.
fn list_log_tick_values(largest: f64, gap: f64) -> Vec<f64> {
    let factors: &[f64] = match gap {
        ..0.3 => &[1.0, 2.0, 5.0],
        ..0.5 => &[1.0, 3.0],
        _ => &[1.0],
    };
    let stride = ((0.8 * gap).ceil() as i32).max(1);
    let top = (largest.min(f64::MAX).log10() as i32).div_euclid(stride);
    let powers = (top - 24..=top).rev().map(|i| 10_f64.powi(i * stride));
    let sizes = factors
        .iter()
        .flat_map(|factor| powers.clone().map(move |power| factor * power));
    [0.0]
        .into_iter()
        .chain(sizes.flat_map(|size| [size, -size]))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_tick_labels(scale: Scale, low: f64, high: f64, max_count: usize) -> String {
        let ticks = Axis::new(Range::new(scale, low, high), String::new()).compute_ticks(max_count);
        ticks
            .into_iter()
            .map(|tick| tick.label)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn ticks_are_round_on_every_scale() {
        assert_eq!(
            format_tick_labels(Scale::Linear, -0.25, 0.35, 6),
            "-0.2 -0.1 0 0.1 0.2 0.3"
        );
        assert_eq!(
            format_tick_labels(Scale::Linear, 47.397_735, 47.397_765, 4),
            "47.39774 47.39775 47.39776"
        );
        assert_eq!(
            format_tick_labels(Scale::Log, 0.8, 60.0, 8),
            "1 2 5 10 20 50"
        );
        assert_eq!(
            format_tick_labels(Scale::Log, 5e-4, 20.0, 6),
            "0.001 0.01 0.1 1 10"
        );
        assert_eq!(
            format_tick_labels(Scale::SymmetricLog(0.3), -200.0, 200.0, 8),
            "-100 -10 -1 0 1 10 100"
        );
    }
}
