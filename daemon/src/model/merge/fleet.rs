//! The latest state of every worker, and their merge.

use crate::model::devices::{CumulativeState, LatestStateMap, UpsertResult};
use crate::model::options::row_selection::remove_row_selection;
use crate::model::{Merger, SeriesSet, get_max_plausible_tick};
use crate::state::v2::steps::RecentSteps;
use crate::state::{State, StoredSeriesSet, format};
use crate::types::{InputStats, Origin, Settings, seconds_to_ticks, ticks_to_seconds};
use anyhow::{Context, Error};
use densight_core::wire;
use std::collections::BTreeMap;

/// The maximum number of states. There is one for each boot of each worker.
const MAX_STATES: usize = 10_000;

/// A lag below this fraction of the window or half-life is a delay, and not a clock skew.
const MIN_SKEW_FRACTION: f64 = 0.25;

/// A worker name and boot ID. Workers on one host share a name by default, so a new boot does not
/// imply that an earlier one has ended.
type WorkerKey = (String, u64);

struct Member {
    topic: String,
    origin: Origin,
    series_sets: Vec<StoredSeriesSet>,
}

#[derive(Clone, Copy, Default)]
struct WorkerClock {
    now: Option<f64>,
    /// How far `now` was behind the latest present of the fleet when it last advanced.
    skew: f64,
}

/// Collects published states, so that duplicate or late messages count no row twice.
pub struct Fleet {
    settings: Settings,
    /// The members' models without series, used to validate a new state.
    models: Merger,
    members: LatestStateMap<WorkerKey, Member>,
    /// Whether the members have changed since the last merge.
    has_changed: bool,
    /// The steps of the states that have arrived since they were last taken.
    worker_steps: BTreeMap<WorkerKey, (Origin, RecentSteps)>,
    /// The present of each model of each worker, and its clock skew, in seconds.
    clocks: BTreeMap<WorkerKey, Vec<WorkerClock>>,
    /// Message statistics.
    pub stats: InputStats,
    /// Notices for the user, one per skip reason.
    pub notices: Vec<String>,
}

impl Fleet {
    /// Creates an empty fleet. `settings` override the saved flags in reports.
    pub fn new(settings: Settings) -> Self {
        Self {
            models: Merger::new(settings.clone()),
            members: LatestStateMap::default(),
            has_changed: false,
            worker_steps: BTreeMap::new(),
            clocks: BTreeMap::new(),
            stats: InputStats::default(),
            notices: Vec::new(),
            settings,
        }
    }

    /// Handles a message. An empty payload deletes the state on its topic, as it does at the broker.
    /// States from `own_origin`, this process, are merges of the others and are ignored.
    pub fn handle_message(&mut self, topic: &str, mut payload: &[u8], own_origin: Option<&Origin>) {
        if payload.is_empty() {
            return self.remove_topic(topic);
        } else if !wire::has_frame_prefix(payload) {
            // A wildcard also matches the report and alert topics.
            return;
        }
        let read =
            format::read_state(&mut payload).and_then(|state| state.context("the state is empty"));
        let mut state = match read {
            Ok(state) => state,
            Err(error) => return self.reject_message("not a readable state", topic, &error),
        };
        // A published state file has no origin, and is identified by its topic.
        let origin = state.origin.take().unwrap_or_else(|| {
            let mut origin = Origin::new(topic.into(), vec![topic.into()]);
            origin.advance_sequence();
            origin
        });
        let key = (origin.worker.clone(), origin.boot);
        if own_origin
            .is_some_and(|own_origin| (&own_origin.worker, own_origin.boot) == (&key.0, key.1))
            || state.is_empty()
        {
            return;
        } else if !self.members.has_capacity_for(&key, MAX_STATES) {
            let error = Error::msg("the limit of 10,000 states is reached");
            return self.reject_message("too many workers", topic, &error);
        } else if let Err(error) = self.models.add_state(create_state(
            state.series_sets.iter().map(clone_without_series).collect(),
        )) {
            return self.reject_message("state of other models", topic, &error);
        }
        let clocks = self.compute_clocks(&key, &state.series_sets);
        let worker_steps = (origin.clone(), state.recent_steps);
        let candidate = CumulativeState {
            boot: origin.boot.into(),
            version: origin.sequence.into(),
            state: Member {
                topic: topic.into(),
                origin,
                series_sets: state.series_sets,
            },
        };
        self.stats.lines += 1;
        if !matches!(
            self.members.upsert_state(key.clone(), candidate),
            UpsertResult::Stale
        ) {
            self.stats.used += 1;
            self.clocks.insert(key.clone(), clocks);
            self.worker_steps.insert(key, worker_steps);
            self.has_changed = true;
        }
    }

    /// A worker whose present advances is receiving rows, so a lag of its clock must not expire them.
    fn compute_clocks(&self, key: &WorkerKey, series_sets: &[StoredSeriesSet]) -> Vec<WorkerClock> {
        let max_time = ticks_to_seconds(get_max_plausible_tick());
        let compute_clock = |(index, (set, span)): (usize, (&StoredSeriesSet, Option<f64>))| {
            let previous = self
                .clocks
                .get(key)
                .and_then(|clocks| clocks.get(index))
                .copied()
                .unwrap_or_default();

            let skew = match (set.now, previous.now, span) {
                (Some(now), Some(previous_now), Some(span)) if now != previous_now => {
                    let others = self
                        .clocks
                        .iter()
                        .filter(|(other_key, _)| *other_key != key);
                    let times = others.filter_map(|(_, clocks)| clocks.get(index)?.now);
                    let skew = times.filter(|&time| time <= max_time).fold(now, f64::max) - now;
                    if skew > span * MIN_SKEW_FRACTION {
                        skew
                    } else {
                        0.0
                    }
                }
                _ => previous.skew,
            };
            WorkerClock { now: set.now, skew }
        };
        let spans = self
            .models
            .series_sets
            .iter()
            .map(|set| set.get_merge_schema().get_span_seconds());
        series_sets
            .iter()
            .zip(spans)
            .enumerate()
            .map(compute_clock)
            .collect()
    }

    /// Returns the recent steps of each worker that has published since the last call.
    pub fn take_worker_steps(&mut self) -> Vec<(Origin, RecentSteps)> {
        std::mem::take(&mut self.worker_steps)
            .into_values()
            .collect()
    }

    /// Returns the command and stored flags of each model. Workers may differ in their row selection, so it is omitted.
    pub fn describe_models(&self) -> Vec<(String, Settings)> {
        self.models
            .series_sets
            .iter()
            .map(|set| set.describe_model())
            .map(|(command, settings)| (command, remove_row_selection(&settings)))
            .collect()
    }

    /// Merges the members, or returns `None` if they are unchanged since the last call.
    pub fn merge_if_changed(&mut self) -> Option<Vec<Box<dyn SeriesSet>>> {
        if !self.has_changed {
            return None;
        }
        loop {
            let mut merger = Merger::new(self.settings.clone());
            let failure = self.members.iter_states().find_map(|member| {
                let mut series_sets = member.series_sets.clone();
                let clocks = self
                    .clocks
                    .get(&(member.origin.worker.clone(), member.origin.boot));
                for (set, clock) in series_sets.iter_mut().zip(clocks.into_iter().flatten()) {
                    set.shift_ticks(seconds_to_ticks(clock.skew));
                }
                let error = merger.add_state(create_state(series_sets)).err()?;
                Some((member.topic.clone(), error))
            });
            let Some((topic, error)) = failure else {
                self.has_changed = false;
                return Some(merger.series_sets);
            };
            // The state may be partially merged, so the merge restarts.
            self.stats.lines -= 1;
            self.stats.used -= 1;
            self.reject_message("not a readable state", &topic, &error);
            self.remove_topic(&topic);
        }
    }

    /// The time of each worker's latest state, in Unix seconds on the worker's clock.
    pub fn get_worker_times(&self) -> BTreeMap<String, f64> {
        let mut workers = BTreeMap::new();
        for Member { origin, .. } in self.members.iter_states() {
            let time = workers.entry(origin.worker.clone()).or_insert(0.0);
            *time = origin.get_time().max(*time);
        }
        workers
    }

    fn remove_topic(&mut self, topic: &str) {
        for Member { origin, .. } in self
            .members
            .iter_states()
            .filter(|member| member.topic == topic)
        {
            let key = (origin.worker.clone(), origin.boot);
            self.clocks.remove(&key);
            self.worker_steps.remove(&key);
        }
        self.members.retain(|member| member.topic != topic);
        self.has_changed = true;
        if self.members.iter_states().next().is_none() {
            self.models = Merger::new(self.settings.clone());
        }
    }

    fn reject_message(&mut self, reason: &'static str, topic: &str, error: &Error) {
        if !self.stats.skipped.contains_key(reason) {
            (self.notices).push(format!("skipped the message on {topic}: {error:#}"));
        }
        self.stats.lines += 1;
        self.stats.skip_frame(reason, topic);
    }
}

fn clone_without_series(set: &StoredSeriesSet) -> StoredSeriesSet {
    StoredSeriesSet {
        kind: set.kind.clone(),
        settings: set.settings.clone(),
        now: None,
        has_event_times: false,
        series: Vec::new(),
    }
}

fn create_state(series_sets: Vec<StoredSeriesSet>) -> State {
    State {
        series_sets,
        ..State::default()
    }
}
