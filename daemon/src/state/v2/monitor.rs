//! The change monitor of a series.

use crate::state::v1::monitor as v1;
use anyhow::Result;
use densight_core::change::{Deviation, Statistic};
use serde::{Deserialize, Serialize};

pub use v1::{AlertHistory, Elapsed, Phase};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Monitor {
    pub phase: Phase,
    pub detector: Detector,
    /// During [`Phase::Learning`], the rows so far.
    pub baseline: Option<Baseline>,
    pub recent_values: Vec<f64>,
    pub history: AlertHistory,
    /// The alerts of a discarded baseline that have not been cleared yet.
    pub accepted_alerts: Vec<Deviation<f64>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Detector {
    Serialized(Vec<u8>),
    /// What is needed to train a detector from the baseline, in place of one of version 1.
    Version1 {
        /// The mean spread of 24 consecutive rows, which shows their dependence.
        window_spread: f64,
        open_alerts: Vec<Deviation<f64>>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub sketch: Vec<u8>,
    /// The serialized detector at the end of learning.
    pub detector: Option<Vec<u8>>,
}

/// The state of a series' rules.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub open_rules: Vec<String>,
    pub raised_count: u64,
}

pub fn migrate_monitor(monitor: v1::Monitor) -> Result<Monitor> {
    let (window_spread, open_alerts) = match monitor.detector.phase {
        v1::DetectorPhase::Learning { statistics, .. } if statistics.window_count == 0 => {
            (f64::INFINITY, [None, None])
        }
        v1::DetectorPhase::Learning { statistics, .. } => {
            (statistics.features[1].mean, [None, None])
        }
        v1::DetectorPhase::Monitoring { shifts, spikes } => {
            let spike = (spikes.windows_until_clear > 0).then_some(spikes.deviation);
            (
                shifts.gradual[1].baseline,
                [shifts.deviation.filter(|_| shifts.is_raised), spike],
            )
        }
    };
    let sketch = monitor
        .baseline
        .map(|baseline| postcard::to_stdvec(&baseline.sketch))
        .transpose()?;
    Ok(Monitor {
        phase: monitor.phase,
        detector: Detector::Version1 {
            window_spread,
            open_alerts: open_alerts
                .into_iter()
                .flatten()
                .map(migrate_deviation)
                .collect(),
        },
        baseline: sketch.map(|sketch| Baseline {
            sketch,
            detector: None,
        }),
        recent_values: monitor.recent_values,
        history: monitor.history,
        accepted_alerts: Vec::new(),
    })
}

fn migrate_deviation(deviation: v1::Deviation) -> Deviation<f64> {
    let aspect = match deviation.statistic {
        v1::Statistic::Value => Statistic::Value,
        v1::Statistic::Median => Statistic::Median,
        v1::Statistic::Spread => Statistic::Spread,
        v1::Statistic::Shape => Statistic::Shape,
        v1::Statistic::Stuck => Statistic::Stuck,
    };
    Deviation {
        distance: deviation.distance,
        ..Deviation::new(
            aspect,
            deviation.baseline,
            deviation.current,
            deviation.limit,
            0,
        )
    }
}
