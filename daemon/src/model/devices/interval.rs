//! Converts a device's interval sketch to the host's accumulator, and to values for a change monitor.

use crate::model::estimators::sketch::serialize_sketch;
use crate::state::v2::devices::Sketch;
use densight_core::density::Ranks;
use densight_core::regression::Responses;
use densight_core::sketch::{Binned, Cell, Sums, Totals};
use rand::SeedableRng;
use rand::seq::SliceRandom;

/// The maximum number of values that a change monitor receives for one interval.
const MAX_SURROGATE_VALUES: u64 = 1024;

/// The readings of one interval.
#[derive(Clone, Debug)]
pub struct IntervalSketch {
    /// The serialized accumulator.
    pub sketch: Sketch,
    /// The number of readings in it.
    pub row_count: u64,
    /// The accumulator's fields: the channel, or x and y.
    pub fields: Vec<String>,
    /// For a regression sketch, `None`.
    cells: Option<(Totals<f64>, Vec<Cell<f64>>)>,
}

impl IntervalSketch {
    pub(super) fn from_values(
        channel: &str,
        (totals, cells): &(Totals<f32>, Vec<Cell<f32>>),
        outside: [u64; 2],
    ) -> Self {
        let cells = (
            totals.to_f64(),
            cells.iter().map(|cell| cell.to_f64()).collect::<Vec<_>>(),
        );
        Self {
            sketch: serialize_device_sketch(&cells, outside),
            row_count: totals.count,
            fields: vec![channel.into()],
            cells: Some(cells),
        }
    }

    pub(super) fn from_pairs(
        x_name: &str,
        y_name: &str,
        (totals, cells): &(Totals<f32>, Vec<Cell<f32, Responses<f32>>>),
    ) -> Self {
        let widen_cell = |cell: &Cell<f32, Responses<f32>>| Cell {
            span: cell.to_f64().span,
            sums: cell.sums.to_f64(),
        };
        let cells = (
            totals.to_f64(),
            cells.iter().map(widen_cell).collect::<Vec<_>>(),
        );
        Self {
            sketch: serialize_device_sketch(&cells, [0; 2]),
            row_count: totals.count,
            fields: vec![x_name.into(), y_name.into()],
            cells: None,
        }
    }

    /// Returns evenly spaced quantiles from the minimum to the maximum. The order of the readings
    /// is unknown, so they are shuffled; sorted values would look like a trend.
    pub fn create_surrogate_values(&self, seed: u64) -> Vec<f64> {
        let Some(mut ranks) = self.cells.as_ref().and_then(|cells| Ranks::new(cells)) else {
            return Vec::new();
        };
        let last_index = self.row_count.clamp(1, MAX_SURROGATE_VALUES) - 1;
        let mut values: Vec<_> = (0..=last_index)
            .filter_map(|index| ranks.quantile(index as f64 / last_index.max(1) as f64))
            .collect();
        values.shuffle(&mut rand_pcg::Pcg64::seed_from_u64(seed));
        values
    }
}

pub(super) fn serialize_device_sketch<T: Sums>(
    cells: &dyn Binned<f64, T>,
    [below, above]: [u64; 2],
) -> Sketch {
    Sketch {
        outside_count: below.saturating_add(above),
        cells: serialize_sketch(cells),
    }
}
