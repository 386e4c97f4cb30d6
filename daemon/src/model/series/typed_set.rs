//! The implementation of [`SeriesSet`] for any [`Model`].

use super::SeriesSet;
use super::backlog::Backlog;
use super::event_time::{EventTime, TimeMode};
use super::grouping::{BatchSlice, Grouping};
use super::state::{InsertContext, ReportTime, Series};
use crate::model::change_monitor::{AlertConfig, Baseline, Baselines};
use crate::model::devices::DeviceUpdate;
use crate::model::options::row_selection::{
    check_row_selection, record_row_selection, remove_row_selection, retain_common_row_selection,
};
use crate::model::options::stored::select_stored_settings;
use crate::model::options::{AlertArgs, SeriesArgs};
use crate::model::retention::RetentionPolicy;
use crate::model::rules::{Rule, RuleArgs, RuleSchedule, RuleState};
use crate::model::{
    MergeMode, MergeSchema, Model, MonitoredSignal, Rows, SerializedSeries, TrackingMode,
};
use crate::report::{Event, Report};
use crate::state::StoredSeriesSet;
use crate::state::v2::steps::SeriesSteps;
use crate::types::{
    FieldRequest, SeriesId, Settings, SkipStats, build_flag_command, ticks_to_seconds,
};
use anyhow::{Context, Result, ensure};
use clap::{ArgMatches, Args, Command, FromArgMatches};
use densight_core::forget::TimeCounts;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Budget of unaggregated values, shared among the series of a set, and the minimum share per series.
const MAX_BUFFERED_VALUES: usize = 1_100_000;
const MIN_BUFFERED_VALUES_PER_SERIES: usize = 4096;
/// Minimum number of changed series for parallel estimation.
const MIN_PARALLEL_SERIES: usize = 8;

pub fn build_flags<M: Model>() -> Command {
    let flags = RuleArgs::augment_args(SeriesArgs::augment_args(build_flag_command::<M::Args>()));
    if M::MONITORED_SIGNAL.is_some() {
        AlertArgs::augment_args(flags)
    } else {
        flags
    }
}

/// Parses the flags of `M` among `settings`.
pub fn parse_model_flags<M: Model>(settings: &Settings) -> Result<ArgMatches> {
    remove_row_selection(settings).parse_matches(build_flags::<M>())
}

pub struct TypedSeriesSet<M: Model> {
    pub(in crate::model) model: M,
    settings: Settings,
    /// Whether the row selection in `settings` is that of an input, and not of merged states.
    has_input: bool,
    merge_schema: MergeSchema,
    pub(super) retention: Option<RetentionPolicy>,
    pub(super) alert_config: Option<Arc<AlertConfig>>,
    pub(super) rules: RuleSchedule,
    /// The rules of the input as a whole, until it has a series.
    pub(super) input_rules: Option<RuleState>,
    has_histograms: bool,
    needs_details: bool,
    pub(super) grouping: Grouping,
    pub(super) backlog: Backlog,
    pub(super) unit_mismatches: SkipStats,
    /// Events of rows that were inserted before [`SeriesSet::flush_rows`] was called.
    pub(super) deferred_events: Vec<Event>,
    pub(super) series: Vec<Series<M>>,
    pub(super) time: EventTime,
    /// The time of the last row or the wall clock, in Unix seconds.
    latest_time: Option<f64>,
    /// A row with one of these ticks cannot free the slot of a series.
    pub(super) unexpired_ticks: Range<i64>,
    /// In ticks.
    step_length: Option<i64>,
    requires_steps: bool,
    /// The steps of series that were released before [`SeriesSet::take_steps`] was called.
    pub(super) released_steps: Vec<SeriesSteps>,
}

impl<M: Model> TypedSeriesSet<M> {
    pub fn new(settings: Settings) -> Result<Self> {
        let matches = parse_model_flags::<M>(&settings)?;
        let mut args = SeriesArgs::from_arg_matches(&matches)?;
        let (window, half_life) = (args.window, args.half_life);
        let model = M::new(M::Args::from_arg_matches(&matches)?, &mut args)?;
        let retention = RetentionPolicy::new(&args);
        let rules = RuleArgs::from_arg_matches(&matches)?.rule;
        ensure!(
            M::MONITORED_SIGNAL == Some(MonitoredSignal::Values)
                || !rules.iter().any(Rule::needs_values),
            "`{}` takes only the rule 'silent > DURATION'; thresholds are for `density`",
            M::NAME
        );
        Ok(Self {
            merge_schema: MergeSchema {
                kind: model.get_record_type(),
                fields: model.get_fields(),
                by: args.by.clone(),
                window,
                half_life,
            },
            retention,
            alert_config: AlertConfig::from_matches::<M>(&matches)?,
            rules: RuleSchedule::new(rules, window.or(half_life)),
            input_rules: Some(RuleState::default()),
            has_histograms: false,
            needs_details: true,
            grouping: Grouping::new(
                model.get_fields(),
                model.get_join_mode(),
                args.by,
                args.max_series,
            ),
            backlog: Backlog::default(),
            unit_mismatches: SkipStats::default(),
            series: Vec::new(),
            deferred_events: Vec::new(),
            time: EventTime::new(retention.and_then(RetentionPolicy::get_time_schedule)),
            latest_time: None,
            unexpired_ticks: 0..0,
            step_length: None,
            requires_steps: false,
            released_steps: Vec::new(),
            settings,
            has_input: false,
            model,
        })
    }

    pub(super) fn get_insert_context(&self) -> InsertContext {
        InsertContext {
            present: self.time.get_present().unwrap_or_default(),
            has_histogram: self.has_histograms && self.retention.is_some(),
            is_recorded: self.time.mode == TimeMode::Recorded,
            step_length: self
                .step_length
                .filter(|_| self.time.mode != TimeMode::Undated),
            buffer_budget: (MAX_BUFFERED_VALUES / self.series.len().max(1))
                .max(MIN_BUFFERED_VALUES_PER_SERIES),
        }
    }

    /// Returns the present in Unix seconds, if the set uses time.
    fn get_now(&self) -> Option<f64> {
        match self.time.get_schedule() {
            Some(_) => self
                .time
                .get_present()
                .map(|present| ticks_to_seconds(present.now)),
            None => self.latest_time.filter(|_| self.requires_timestamps()),
        }
    }

    fn get_report_time(&self) -> ReportTime {
        ReportTime {
            present: self.time.get_present().unwrap_or_default(),
            now: self.get_now(),
        }
    }
}

impl<M: Model> SeriesSet for TypedSeriesSet<M> {
    fn get_merge_schema(&self) -> &MergeSchema {
        &self.merge_schema
    }

    fn extend_request(&self, request: &mut FieldRequest) {
        self.grouping.extend_request(request);
    }

    fn requires_timestamps(&self) -> bool {
        self.model.get_tracking_mode() == TrackingMode::RowsAndTimes
            || self
                .alert_config
                .as_ref()
                .is_some_and(|alert_config| alert_config.needs_times())
            || self.places_rows_in_time()
            || self.step_length.is_some()
    }

    fn places_rows_in_time(&self) -> bool {
        self.time.get_schedule().is_some() || self.requires_steps
    }

    fn buffer_rows(&mut self, slice: &BatchSlice) {
        if let Some(last_row) = slice.rows.clone().next_back() {
            self.latest_time = slice
                .batch
                .times
                .as_ref()
                .map(|times| times[last_row])
                .or(self.latest_time);
            if self.has_rules() {
                self.route_rows_with_rules(slice)
            } else {
                self.route_rows(slice)
            }
        }
    }

    fn get_unit_mismatches(&self) -> &SkipStats {
        &self.unit_mismatches
    }

    fn has_backlog(&self) -> bool {
        !self.backlog.is_empty() || !self.deferred_events.is_empty()
    }

    fn is_flush_due(&self) -> bool {
        self.backlog.is_full() || !self.deferred_events.is_empty()
    }

    fn flush_rows(&mut self) -> Vec<Event> {
        let mut events = std::mem::take(&mut self.deferred_events);
        if !self.backlog.is_empty() {
            let (model, context) = (&self.model, self.get_insert_context());
            let insert_rows =
                |series: &mut Series<M>, rows: &Rows| series.insert_rows(model, rows, &context);
            events.extend(self.backlog.drain_rows(
                &mut self.series,
                context.buffer_budget,
                insert_rows,
            ));
        }
        events
    }

    fn apply_device_update(
        &mut self,
        routing_slice: &BatchSlice,
        update: &DeviceUpdate,
    ) -> Result<Vec<Event>, &'static str> {
        let fields = &self.merge_schema.fields;
        update.check_model::<M::Accumulator>(
            fields,
            self.retention.is_some() || self.alert_config.is_some() || self.requires_steps,
        )?;
        self.update_time_mode(routing_slice);
        let routes = self.find_routes(routing_slice, true).unwrap_or_default();
        let index = routes.iter().find_map(|route| route.series_of_group[0]);
        let index = index.ok_or("frame of a channel that no model reads")?;
        self.time
            .observe_rows(routing_slice, &routes, &mut self.series);
        let time = routing_slice
            .batch
            .times
            .as_ref()
            .map(|times| times[routing_slice.rows.start]);
        let context = self.get_insert_context();
        self.series[index].apply_device_update(
            update,
            routing_slice.first_row_number,
            time,
            &context,
        )
    }

    fn set_time(&mut self, now: f64) {
        // Before the first series, the rows may yet turn out to have timestamps of their own.
        if !self.time.has_event_times && !self.series.is_empty() {
            self.latest_time = Some(now);
            self.time.observe_wall_clock(now);
        }
    }

    fn finish_input(&mut self) {
        self.time.finish_input(&mut self.series);
    }

    fn get_time_counts(&self) -> (TimeCounts, u64) {
        (
            self.time.get_counts(&self.series),
            self.time.undated_row_count,
        )
    }

    fn enable_steps(&mut self, step_length: i64, is_required: bool) {
        (self.step_length, self.requires_steps) = (Some(step_length), is_required);
    }

    fn take_steps(&mut self) -> Vec<SeriesSteps> {
        let mut steps = std::mem::take(&mut self.released_steps);
        steps.par_extend(self.series.par_iter_mut().filter_map(Series::take_steps));
        steps
    }

    fn describe_model(&self) -> (String, Settings) {
        (M::NAME.into(), select_stored_settings(&self.settings))
    }

    fn set_row_selection(&mut self, input_settings: &Settings) {
        record_row_selection(&mut self.settings, input_settings);
        self.has_input = true;
    }

    fn compute_reports(&mut self) -> Vec<Arc<Report>> {
        debug_assert!(self.backlog.is_empty());
        let (model, now, needs_details) = (&self.model, self.get_report_time(), self.needs_details);
        let changed = self
            .series
            .iter()
            .filter(|series| series.get_cached_report(now).is_none());
        let reports: Vec<_> = if changed.count() >= MIN_PARALLEL_SERIES {
            self.series
                .par_iter_mut()
                .map(|series| series.compute_report(model, now, needs_details))
                .collect()
        } else {
            self.series
                .iter_mut()
                .map(|series| series.compute_report(model, now, needs_details))
                .collect()
        };
        self.grouping
            .iter_sorted()
            .map(|(_, index)| reports[index].clone())
            .collect()
    }

    fn serialize_series(&mut self) -> Vec<SerializedSeries> {
        let present = self.time.get_present().unwrap_or_default();
        self.series
            .par_iter_mut()
            .map(|series| series.serialize_rows(present))
            .collect()
    }

    fn collect_baselines(&mut self, kind: &str) -> Vec<(SeriesId, Arc<Baseline>)> {
        let present = self.time.get_present().unwrap_or_default();
        let series = self.series.iter_mut().filter(|_| kind == M::NAME);
        series
            .filter_map(|series| series.compute_baseline(present))
            .collect()
    }

    fn set_baselines(&mut self, baselines: Baselines) {
        if let Some(alert_config) = &mut self.alert_config {
            Arc::make_mut(alert_config).baselines = baselines;
        }
    }

    fn reset_baselines(&mut self) {
        self.series.iter_mut().for_each(Series::reset_baseline);
    }

    fn check_outcome(&self) -> Result<()> {
        (self.model).check_outcome(self.series.iter().map(|series| &series.tracker))
    }

    fn has_rules(&self) -> bool {
        !self.rules.rules.is_empty()
    }

    fn evaluate_rules(&mut self, row: u64, wall_time: Option<f64>) -> Vec<Event> {
        self.flush_and_evaluate_rules(row, None, wall_time)
    }

    fn swap_rule_states(&mut self, states: &mut BTreeMap<SeriesId, RuleState>) {
        for series in &mut self.series {
            let state = states.entry(series.get_id().clone()).or_default();
            std::mem::swap(&mut series.rule_state, state);
        }
    }

    fn describe_missing_series(&self) -> Option<String> {
        self.find_missing_series()
    }

    fn enable_histograms(&mut self) {
        self.has_histograms = true;
    }

    fn omit_details(&mut self) {
        self.needs_details = false;
    }

    fn save(&mut self) -> Result<StoredSeriesSet> {
        debug_assert!(self.backlog.is_empty());
        if let Some(alert_config) = &self.alert_config {
            alert_config.write_settings(&mut self.settings);
        }
        let present = self.time.get_present().unwrap_or_default();
        let series = self
            .series
            .iter_mut()
            .map(|series| series.save(present))
            .collect::<Result<_>>()?;
        Ok(StoredSeriesSet {
            kind: M::NAME.into(),
            settings: select_stored_settings(&self.settings),
            now: self.get_now(),
            has_event_times: self.time.has_event_times,
            series,
        })
    }

    fn merge(&mut self, mut saved: StoredSeriesSet, mode: MergeMode) -> Result<()> {
        if self.has_input {
            check_row_selection(&self.settings, &saved.settings)?;
        } else {
            retain_common_row_selection(&mut self.settings, &saved.settings);
        }
        // Adopt the state's alert configuration, or its baselines would be lost.
        if self.alert_config.is_none()
            && self.series.is_empty()
            && AlertConfig::is_stored_in(&saved.settings)
        {
            self.alert_config =
                AlertConfig::from_matches::<M>(&parse_model_flags::<M>(&saved.settings)?)?;
        }
        self.latest_time = saved
            .now
            .filter(|now| now.is_finite())
            .into_iter()
            .chain(self.latest_time)
            .reduce(f64::max);
        self.time.align_with(&mut saved, &mut self.series);
        let present = self.time.get_present().unwrap_or_default();
        let field_count = self.merge_schema.fields.count_fields_per_series();
        for saved in saved.series {
            let id = saved.get_id();
            let context = format!("series `{id}`");
            ensure!(
                saved.fields.len() == field_count,
                "{context} has {} fields; expected {field_count}",
                saved.fields.len()
            );
            let create = |id: &_| {
                self.series.push(Series::new(
                    Clone::clone(id),
                    saved.fields.iter().map(Into::into).collect(),
                    self.retention,
                    self.alert_config.as_ref(),
                ))
            };
            let (index, _) = self.grouping.get_or_insert_series(id, create);
            self.series[index]
                .merge(&self.model, saved, present, mode)
                .context(context)?;
        }
        Ok(())
    }
}
