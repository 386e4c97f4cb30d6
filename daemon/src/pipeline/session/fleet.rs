//! A session as a fleet worker, or as the merge of a fleet.

use super::{JobState, Session};
use crate::model::Fleet;
use crate::types::Origin;

impl Session {
    /// Sets the origin of saved states, unless the resumed state had one.
    pub fn set_default_origin(&mut self, origin: Option<Origin>) {
        self.origin = self.origin.take().or(origin);
    }

    /// Replaces the models by the current merge of `fleet`.
    pub fn load_fleet(&mut self, fleet: &mut Fleet, has_all_states: bool) {
        self.is_incomplete = !has_all_states;
        if let Some(mut series_sets) = fleet.merge_if_changed() {
            // The open rules are those of the merge, and not of any worker.
            let mut old_sets = self.iter_series_sets();
            for new_set in &mut series_sets {
                let mut states = Default::default();
                old_sets
                    .next()
                    .into_iter()
                    .for_each(|old_set| old_set.swap_rule_states(&mut states));
                new_set.swap_rule_states(&mut states);
            }
            drop(old_sets);
            self.jobs = vec![JobState::from_merged(series_sets)];
        }
        self.stats.clone_from(&fleet.stats);
        self.workers = fleet.get_worker_times();
    }
}
