//! The retained rows of a series.

use crate::state::v1;
use serde::{Deserialize, Serialize};

pub use v1::panes::Pane;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PaneStore {
    /// The tick of the newest row that is not an outlier.
    pub newest_tick: Option<i64>,
    /// How far the series' clock is behind the present of its model, in ticks.
    pub clock_skew: i64,
    pub closed_panes: Vec<Pane>,
    pub buffered_columns: Vec<Vec<f64>>,
    pub ticks: Vec<i64>,
}

impl PaneStore {
    /// Adds `shift` to every tick.
    pub fn shift_ticks(&mut self, shift: i64) {
        let pane_ticks = self
            .closed_panes
            .iter_mut()
            .flat_map(|pane| [&mut pane.start, &mut pane.end]);
        for tick in pane_ticks
            .chain(&mut self.ticks)
            .chain(&mut self.newest_tick)
        {
            *tick = tick.saturating_add(shift);
        }
    }
}

/// Converts ticks to timestamps by removing the offset of earlier clock resets. The accumulators in
/// `store` are already migrated.
pub fn migrate_pane_store(store: v1::panes::PaneStore) -> PaneStore {
    let mut migrated = PaneStore {
        newest_tick: store.now,
        clock_skew: 0,
        closed_panes: store.closed_panes,
        buffered_columns: store.buffered_columns,
        ticks: store.ticks,
    };
    migrated.shift_ticks(store.clock.offset.saturating_neg());
    migrated
}
