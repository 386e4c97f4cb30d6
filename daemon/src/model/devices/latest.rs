//! Cumulative states: keeps the highest version for each source and boot.

use super::deduplicator::MAX_OPEN_BOOTS;
use crate::state::v2::devices::BootId;
use std::collections::BTreeMap;

/// The accumulated state of one boot of a source.
#[derive(Clone, Debug)]
pub struct CumulativeState<T> {
    /// The boot that the state covers.
    pub boot: BootId,
    /// Orders the states of one boot.
    pub version: u128,
    /// The state.
    pub state: T,
}

/// The result of [`LatestStateMap::upsert_state`].
#[derive(Debug, PartialEq, Eq)]
pub enum UpsertResult<T> {
    /// A state with an equal or higher version is already stored.
    Stale,
    /// The state was stored.
    Stored,
    /// The state was stored, and this state of the source's oldest boot was evicted.
    Evicted(T),
}

/// The latest state of each recent boot of each source.
#[derive(Clone, Debug)]
pub struct LatestStateMap<Source: Ord, T>(BTreeMap<Source, Vec<CumulativeState<T>>>);

impl<Source: Ord, T> Default for LatestStateMap<Source, T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Source: Ord + Clone, T> LatestStateMap<Source, T> {
    /// Stores `candidate` unless its boot has a state with an equal or higher version.
    pub fn upsert_state(
        &mut self,
        source: Source,
        candidate: CumulativeState<T>,
    ) -> UpsertResult<T> {
        let boots = self.0.entry(source).or_default();
        match boots
            .iter_mut()
            .find(|stored| stored.boot == candidate.boot)
        {
            Some(stored) if stored.version >= candidate.version => return UpsertResult::Stale,
            Some(stored) => *stored = candidate,
            None => boots.push(candidate),
        }
        if boots.len() > MAX_OPEN_BOOTS {
            UpsertResult::Evicted(boots.remove(0).state)
        } else {
            UpsertResult::Stored
        }
    }

    /// The states, ordered by source and then by first arrival of the boot.
    pub fn iter_states(&self) -> impl Iterator<Item = &T> {
        self.0.values().flatten().map(|stored| &stored.state)
    }

    /// Whether `source` is present, or can be added without exceeding `limit` sources.
    pub fn has_capacity_for(&self, source: &Source, limit: usize) -> bool {
        self.0.len() < limit || self.0.contains_key(source)
    }

    /// Removes the states for which `predicate` is false.
    pub fn retain(&mut self, predicate: impl Fn(&T) -> bool) {
        self.0.retain(|_, boots| {
            boots.retain(|stored| predicate(&stored.state));
            !boots.is_empty()
        });
    }

    /// All entries, in the order of [`Self::iter_states`].
    pub fn into_entries(self) -> impl Iterator<Item = (Source, CumulativeState<T>)> {
        (self.0.into_iter()).flat_map(|(source, boots)| {
            boots
                .into_iter()
                .map(move |stored| (source.clone(), stored))
        })
    }
}
