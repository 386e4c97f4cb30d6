//! The validated alert flags of a series set.

use super::{Baseline, MonitoredSignal};
use crate::model::Model;
use crate::model::options::AlertArgs;
use crate::types::{RowsOrDuration, SeriesId, Settings};
use anyhow::{Result, ensure};
use clap::{ArgMatches, FromArgMatches};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The value of `--learn` when only `--baseline` is given.
const DEFAULT_LEARN: RowsOrDuration = RowsOrDuration::Rows(480);
/// A shorter baseline cannot validate a season.
const MIN_SEASON_SECONDS: u64 = 2 * 86_400;

/// The baselines of a saved state.
pub type Baselines = BTreeMap<SeriesId, Arc<Baseline>>;

/// How the series of one set are monitored.
#[derive(Clone, Debug)]
pub struct AlertConfig {
    pub(super) signal: MonitoredSignal,
    pub(super) learn: RowsOrDuration,
    pub(super) sensitivity: f32,
    pub(super) accept_after: Option<RowsOrDuration>,
    pub(super) relearn: bool,
    pub(super) emits_scores: bool,
    pub baselines: Baselines,
}

impl AlertConfig {
    /// Returns the configuration of a model, if its flags enable change detection.
    pub fn from_matches<M: Model>(matches: &ArgMatches) -> Result<Option<Arc<Self>>> {
        let Some(signal) = M::MONITORED_SIGNAL else {
            return Ok(None);
        };
        let args = AlertArgs::from_arg_matches(matches)?;
        if args.learn.is_none() && args.baseline.is_none() {
            ensure!(
                args.sensitivity.is_none()
                    && args.accept_after.is_none()
                    && !args.relearn
                    && !args.scores,
                "--sensitivity, --accept-after, --relearn and --scores need --learn or --baseline"
            );
            return Ok(None);
        }
        Ok(Some(Arc::new(Self {
            signal,
            learn: args.learn.unwrap_or(DEFAULT_LEARN),
            sensitivity: args.sensitivity.unwrap_or(1.0),
            accept_after: args.accept_after,
            relearn: args.relearn,
            emits_scores: args.scores,
            baselines: Baselines::new(),
        })))
    }

    /// Writes the effective values into the settings of a state, which keeps no `--baseline`.
    pub fn write_settings(&self, settings: &mut Settings) {
        let format_span = |span| match span {
            RowsOrDuration::Rows(row_count) => row_count.to_string(),
            RowsOrDuration::Time(_) => format!("{}us", span.to_ticks()),
        };
        let flags = [
            ("learn", Some(format_span(self.learn))),
            ("sensitivity", Some(self.sensitivity.to_string())),
            ("accept-after", self.accept_after.map(format_span)),
        ];
        (settings.0).extend(
            flags
                .into_iter()
                .filter_map(|(key, value)| Some((key.into(), vec![value?]))),
        );
    }

    /// Whether `settings` contain the result of [`Self::write_settings`].
    pub fn is_stored_in(settings: &Settings) -> bool {
        settings.0.contains_key("learn")
    }

    /// Whether rows must have times.
    pub fn needs_times(&self) -> bool {
        let has_season = |baseline: &Arc<Baseline>| {
            (baseline.detector.as_ref())
                .is_some_and(|detector| detector.get_season_name().is_some())
        };
        self.learn.is_time()
            || self.accept_after.is_some_and(RowsOrDuration::is_time)
            || self.baselines.values().any(has_season)
    }

    pub(super) fn can_learn_season(&self) -> bool {
        !matches!(self.learn, RowsOrDuration::Time(duration) if duration.as_secs() < MIN_SEASON_SECONDS)
    }

    /// Returns the saved baseline of a series, or else that of its field without labels.
    pub(super) fn find_baseline(&self, id: &SeriesId) -> Option<Arc<Baseline>> {
        let field_id = SeriesId {
            series: id.series.clone(),
            ..SeriesId::default()
        };
        self.baselines
            .get(id)
            .or_else(|| self.baselines.get(&field_id))
            .cloned()
    }

    /// Whether there are saved baselines, but none for this series.
    pub(super) fn lacks_baseline(&self, id: &SeriesId) -> bool {
        !self.baselines.is_empty() && self.find_baseline(id).is_none()
    }
}
