//! The cumulative sketches and the alerts that devices have sent for one series.

use super::latest::{CumulativeState, LatestStateMap, UpsertResult};
use crate::model::Accumulator;
use crate::report::Change;
use crate::state::v2::devices::{BootSketch, ChannelAlerts, ChannelId, Sketch, Sketches};
use anyhow::Result;
use std::collections::BTreeMap;

/// The latest sketch of each channel and boot, and the latest alert state of each channel.
#[derive(Clone, Debug, Default)]
pub struct DeviceData {
    open_boots: LatestStateMap<ChannelId, Sketch>,
    /// The merged sketches of closed boots.
    closed_boots: Option<Sketch>,
    alerts: BTreeMap<ChannelId, ChannelAlerts>,
}

impl DeviceData {
    /// Stores `sketch` unless its boot has a later one.
    pub fn upsert_sketch<S: Accumulator>(
        &mut self,
        channel: ChannelId,
        sketch: CumulativeState<Sketch>,
    ) -> Result<()> {
        match self.open_boots.upsert_state(channel, sketch) {
            UpsertResult::Evicted(oldest) => self.close_boot::<S>(&oldest),
            UpsertResult::Stored | UpsertResult::Stale => Ok(()),
        }
    }

    /// Replaces the alert state of `channel`.
    pub fn set_alerts(&mut self, channel: ChannelId, alerts: ChannelAlerts) {
        self.alerts.insert(channel, alerts);
    }

    /// Adds the devices' alerts to the host's own.
    pub fn add_alerts_to_report(&self, mut change: Option<Change>) -> Option<Change> {
        for ((device, _), alerts) in &self.alerts {
            alerts.add_to_report(device, &mut change);
        }
        change
    }

    /// Returns a copy for storage.
    pub fn to_stored(&self) -> Sketches {
        let mut open_boots = BTreeMap::<_, Vec<_>>::new();
        for (
            channel,
            CumulativeState {
                boot,
                version,
                state: sketch,
            },
        ) in self.open_boots.clone().into_entries()
        {
            open_boots.entry(channel).or_default().push(BootSketch {
                boot,
                version,
                sketch,
            });
        }
        Sketches {
            open_boots,
            closed_boots: self.closed_boots.clone(),
            alerts: self.alerts.clone(),
        }
    }

    /// Validates and merges `saved`, which is untrusted. A boot present in both counts once.
    pub fn merge<S: Accumulator>(&mut self, saved: Sketches) -> Result<()> {
        if let Some(closed_boots) = &saved.closed_boots {
            self.close_boot::<S>(closed_boots)?;
        }
        for (channel, boots) in saved.open_boots {
            for BootSketch {
                boot,
                version,
                sketch: state,
            } in boots
            {
                S::create_empty().merge_serialized(&state.cells, 1.0)?;
                self.upsert_sketch::<S>(
                    channel.clone(),
                    CumulativeState {
                        boot,
                        version,
                        state,
                    },
                )?;
            }
        }
        for (channel, alerts) in saved.alerts {
            if self
                .alerts
                .get(&channel)
                .is_none_or(|own| own.version < alerts.version)
            {
                self.set_alerts(channel, alerts);
            }
        }
        Ok(())
    }

    /// Merges every sketch into `total`, continuing after an error, and returns the first error.
    pub fn merge_into(&self, total: &mut impl Accumulator) -> Result<()> {
        let results = self
            .iter_sketches()
            .map(|sketch| total.merge_serialized(&sketch.cells, 1.0));
        results.reduce(Result::and).unwrap_or(Ok(()))
    }

    /// The number of readings outside the devices' declared ranges.
    pub fn count_outside(&self) -> u64 {
        self.iter_sketches()
            .map(|sketch| sketch.outside_count)
            .fold(0, u64::saturating_add)
    }

    fn iter_sketches(&self) -> impl Iterator<Item = &Sketch> {
        self.closed_boots
            .iter()
            .chain(self.open_boots.iter_states())
    }

    fn close_boot<S: Accumulator>(&mut self, sketch: &Sketch) -> Result<()> {
        let (mut sum, mut outside_count) = (S::create_empty(), 0u64);
        for part in self.closed_boots.iter().chain([sketch]) {
            sum.merge_serialized(&part.cells, 1.0)?;
            outside_count = outside_count.saturating_add(part.outside_count);
        }
        self.closed_boots = Some(Sketch {
            outside_count,
            cells: sum.into_bytes(),
        });
        Ok(())
    }
}
