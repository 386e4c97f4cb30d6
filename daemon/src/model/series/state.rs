//! One series of one model.

use super::units::{UnitSupport, merge_units};
use crate::model::change_monitor::{AlertConfig, Baseline, ChangeMonitor, MonitoredSignal};
use crate::model::devices::{DeviceData, DeviceUpdate};
use crate::model::retention::{CacheKey, Present, RetainedRows, RetentionPolicy};
use crate::model::rows::RowBuffer;
use crate::model::rules::{Rule, RulePosition, RuleState, RuleSubject};
use crate::model::steps::{ResidualAccumulator, StepBuffer, has_residual_steps};
use crate::model::{
    Accumulator, EstimateContext, Field, MergeMode, Model, Rows, SerializedSeries, TrackingMode,
};
use crate::report::{
    Activity, Alert, AlertState, DeviationReport, Estimate, Event, Histogram, Report,
};
use crate::state::v2::steps::SeriesSteps;
use crate::state::{StoredSeries, v2};
use crate::types::{SeriesId, ticks_to_seconds};
use anyhow::{Context, Result, ensure};
use std::sync::Arc;

/// A step buffer gets this fraction of the buffer budget.
const STEP_BUDGET_DIVISOR: usize = 4;

/// The parameters of an insertion that all series of a set share.
pub struct InsertContext {
    pub present: Present,
    pub is_recorded: bool,
    /// Whether rows are counted in a histogram as they arrive.
    pub has_histogram: bool,
    /// In ticks, if the rows belong to steps.
    pub step_length: Option<i64>,
    /// About this many values of a series may stay unaggregated.
    pub buffer_budget: usize,
}

/// The time of a report.
#[derive(Clone, Copy)]
pub struct ReportTime {
    pub present: Present,
    /// In Unix seconds, if the set uses time.
    pub now: Option<f64>,
}

/// The state of one series.
pub struct Series<M: Model> {
    id: Arc<SeriesId>,
    pub(super) fields: Vec<Field>,
    /// For each field.
    pub(super) unit_support: Vec<UnitSupport>,
    pub(super) retained_rows: RetainedRows<M::Accumulator>,
    step_buffer: Option<Box<StepBuffer>>,
    pub tracker: M::Tracker,
    monitor: Option<Box<ChangeMonitor>>,
    pub(super) rule_state: RuleState,
    /// The cache key of the rows when the rules last tested them.
    rule_cache_key: Option<CacheKey>,
    /// Under retention, the counts of all rows of this run. Without it, the sketch has them.
    histogram: Option<Option<Box<Histogram>>>,
    device_data: DeviceData,
    /// Count of rows outside the model's bounds.
    outside_count: u64,
    activity: Activity,
    /// The last report and its cache key; cleared by a new row.
    report: Option<(CacheKey, Arc<Report>)>,
}

impl<M: Model> Series<M> {
    pub fn new(
        id: SeriesId,
        fields: Vec<Field>,
        retention: Option<RetentionPolicy>,
        alert_config: Option<&Arc<AlertConfig>>,
    ) -> Self {
        let id = Arc::new(id);

        Self {
            monitor: alert_config
                .map(|alert_config| Box::new(ChangeMonitor::new(alert_config.clone(), id.clone()))),
            id,
            retained_rows: RetainedRows::new(retention, fields.len()),
            unit_support: vec![UnitSupport::NoValue; fields.len()],
            step_buffer: None,
            fields,
            tracker: M::Tracker::default(),
            rule_state: RuleState::default(),
            rule_cache_key: None,
            histogram: retention.map(|_| None),
            device_data: DeviceData::default(),
            outside_count: 0,
            activity: Activity {
                row_count: 0,
                window_seconds: retention.and_then(RetentionPolicy::get_window_seconds),
            },
            report: None,
        }
    }

    pub fn get_id(&self) -> &SeriesId {
        &self.id
    }

    /// Returns the retained rows for a change that invalidates the report.
    pub fn get_rows_mut(&mut self) -> &mut RetainedRows<M::Accumulator> {
        self.report = None;
        &mut self.retained_rows
    }

    /// Decides the provisional rows at the end of live input.
    pub fn finish_input(&mut self, present: Present) {
        if self.retained_rows.has_provisional_rows() {
            self.get_rows_mut().finish_input(present);
        }
    }

    pub fn insert_rows(&mut self, model: &M, rows: &Rows, context: &InsertContext) -> Vec<Event> {
        (self.report, self.rule_state.has_new_rows) = (None, true);
        let is_inside = |x: &f64| model.get_bounds().is_none_or(|bounds| bounds.contains(*x));
        if model.get_bounds().is_none() || rows.columns[0].iter().all(is_inside) {
            return self.insert_bounded_rows(model, rows, context);
        }
        let mut inside = RowBuffer::new(rows.columns.len());
        for (index, x) in rows.columns[0].iter().enumerate() {
            if is_inside(x) {
                inside.push(rows, index);
            } else {
                self.outside_count += 1;
            }
        }
        if inside.is_empty() {
            return Vec::new();
        }
        inside.with_rows(|rows| self.insert_bounded_rows(model, rows, context))
    }

    fn insert_bounded_rows(
        &mut self,
        model: &M,
        rows: &Rows,
        context: &InsertContext,
    ) -> Vec<Event> {
        let (mut events, rows) = (
            Vec::new(),
            &Rows {
                is_recorded: context.is_recorded,
                present_tick: context.present.now,
                ..*rows
            },
        );
        self.retained_rows
            .insert_rows(rows, context.present, context.buffer_budget);
        let residuals = match model.get_tracking_mode() {
            TrackingMode::None => Vec::new(),
            _ => model.track_rows(&mut self.tracker, &self.id, rows, &mut events),
        };
        self.activity.row_count += rows.columns[0].len() as u64;
        if let Some(histogram) = self.get_histogram(context) {
            histogram.insert_values(rows.columns[0]);
        }
        self.insert_step_rows(rows, &residuals, context);
        if let Some(monitor) = &mut self.monitor {
            monitor.set_unit(self.fields.last().and_then(|field| field.unit.as_ref()));
            let on_residuals = M::MONITORED_SIGNAL == Some(MonitoredSignal::Residuals);
            monitor.process_rows(
                if on_residuals {
                    &residuals
                } else {
                    rows.columns[0]
                },
                rows,
                &mut events,
            );
        }
        events
    }

    fn get_histogram(&mut self, context: &InsertContext) -> Option<&mut Histogram> {
        let is_enabled =
            context.has_histogram && M::MONITORED_SIGNAL == Some(MonitoredSignal::Values);
        Some(
            self.histogram
                .as_mut()
                .filter(|_| is_enabled)?
                .get_or_insert_default(),
        )
    }

    /// Returns the alerts of `rules` at `position`.
    pub fn evaluate_rules(
        &mut self,
        rules: &[Rule],
        position: RulePosition,
        present: Present,
    ) -> Vec<Event> {
        let cache_key = Some(self.retained_rows.compute_cache_key(present));
        let has_changed = self.rule_state.has_new_rows || self.rule_cache_key != cache_key;
        self.rule_cache_key = cache_key;
        let values = (has_changed && rules.iter().any(Rule::needs_values))
            .then(|| Baseline::deserialize_sketch(&self.aggregate_rows(present).into_bytes()).ok())
            .flatten();
        let unit = self.fields.last().and_then(|field| field.unit.as_deref());
        let subject = RuleSubject {
            id: &self.id,
            unit,
            samples: values.as_ref().map(Baseline::get_samples),
        };
        let mut events = Vec::new();
        if self
            .rule_state
            .evaluate_rules(rules, &subject, position, &mut events)
        {
            self.report = None;
        }
        events
    }

    /// Returns a `cleared` record for each open alert of a series that is being released.
    pub fn clear_open_alerts(&self, row: u64, time: f64) -> impl Iterator<Item = Event> {
        let detector_alerts = self
            .monitor
            .iter()
            .flat_map(|monitor| monitor.describe_uncleared_alerts());
        detector_alerts
            .chain(self.rule_state.describe_open_alerts())
            .map(move |evidence| {
                Event::Alert(Box::new(Alert {
                    id: self.id.clone(),
                    row,
                    time: Some(time),
                    state: AlertState::Cleared,
                    evidence: DeviationReport {
                        message: "the series expired and was released at --max-series".into(),
                        ..evidence
                    },
                }))
            })
    }

    fn get_step_buffer(&mut self, context: &InsertContext) -> Option<&mut StepBuffer> {
        let field_count = if has_residual_steps::<M>() {
            1
        } else {
            self.fields.len()
        };
        let step_length = context.step_length?;
        Some(
            self.step_buffer
                .get_or_insert_with(|| Box::new(StepBuffer::new(step_length, field_count))),
        )
    }

    fn insert_step_rows(&mut self, rows: &Rows, residuals: &[f64], context: &InsertContext) {
        let Some(buffer) = self
            .get_step_buffer(context)
            .filter(|_| !rows.times.is_empty())
        else {
            return;
        };
        let max_row_count = context.buffer_budget / STEP_BUDGET_DIVISOR;
        if !has_residual_steps::<M>() {
            return buffer.insert_rows::<M::Accumulator>(rows, max_row_count);
        }
        let scored_rows = residuals
            .iter()
            .zip(rows.times)
            .filter(|(residual, _)| residual.is_finite());
        let (residuals, times): (Vec<f64>, Vec<f64>) = scored_rows.unzip();
        buffer.insert_rows::<ResidualAccumulator>(
            &Rows {
                columns: &[&residuals],
                times: &times,
                ..Rows::default()
            },
            max_row_count,
        );
    }

    /// Returns the step summaries since the last call. The caller sets their `model_index`.
    pub fn take_steps(&mut self) -> Option<SeriesSteps> {
        let mut buffer = self.step_buffer.take()?;
        let (mut name, mut fields) = (
            self.id.series.to_string(),
            Vec::from_iter(self.fields.iter().map(v2::Field::from)),
        );
        let summaries = if has_residual_steps::<M>() {
            name += " residual";
            fields = vec![v2::Field {
                name: name.clone(),
                unit: fields.pop()?.unit,
            }];
            buffer.take_summaries::<ResidualAccumulator>()
        } else {
            buffer.take_summaries::<M::Accumulator>()
        };
        let (labels, overflow) = (self.id.labels.clone(), self.id.overflow);
        (!summaries.is_empty()).then_some(SeriesSteps {
            model_index: 0,
            name,
            labels,
            overflow,
            fields,
            summaries,
        })
    }

    /// `time` is that of the update in Unix seconds, if the set uses time.
    pub fn apply_device_update(
        &mut self,
        update: &DeviceUpdate,
        last_row_number: u64,
        time: Option<f64>,
        context: &InsertContext,
    ) -> Result<Vec<Event>, &'static str> {
        (self.report, self.rule_state.has_new_rows) = (None, true);
        let mut events = Vec::new();
        match update {
            DeviceUpdate::Cumulative(channel, sketch) => self
                .device_data
                .upsert_sketch::<M::Accumulator>(channel.clone(), sketch.clone())
                .map_err(|_| "sketch with too much weight")?,
            DeviceUpdate::Alerts(channel, alerts) => {
                self.device_data.set_alerts(channel.clone(), alerts.clone())
            }
            DeviceUpdate::Interval(interval) => {
                if let Some(monitor) = &mut self.monitor {
                    let values = interval.create_surrogate_values(last_row_number);
                    let rows = Rows {
                        row_numbers: &[last_row_number],
                        times: time.as_slice(),
                        ..Rows::default()
                    };
                    monitor.process_rows(&values, &rows, &mut events);
                }
                let (accumulator, time) = (&interval.sketch.cells, time.unwrap_or_default());
                let inserted = self.retained_rows.insert_accumulator(
                    accumulator,
                    interval.row_count,
                    time,
                    context.present,
                );
                if let Some((histogram, values)) = self
                    .get_histogram(context)
                    .zip(Baseline::from_bytes(accumulator))
                {
                    histogram.insert_sketch(values.get_samples());
                }
                inserted.map_err(|_| "sketch with too much weight")?;
                self.outside_count = self
                    .outside_count
                    .saturating_add(interval.sketch.outside_count);
                if let Some(buffer) = self
                    .get_step_buffer(context)
                    .filter(|_| interval.row_count > 0)
                {
                    buffer.insert_accumulator(accumulator, interval.row_count, time);
                }
            }
        }
        Ok(events)
    }

    /// Returns the cached report, if it is valid at `time`.
    pub fn get_cached_report(&self, time: ReportTime) -> Option<Arc<Report>> {
        let (cache_key, report) = self.report.as_ref()?;
        let is_valid = *cache_key == self.retained_rows.compute_cache_key(time.present)
            && report.stale == self.retained_rows.is_stale(time.present);
        is_valid.then(|| report.clone())
    }

    pub fn compute_report(
        &mut self,
        model: &M,
        time: ReportTime,
        needs_details: bool,
    ) -> Arc<Report> {
        if let Some(report) = self.get_cached_report(time) {
            return report;
        }
        let mut accumulator = self.aggregate_rows(time.present);
        let now = time.now.map(|now| {
            self.retained_rows
                .compute_now(time.present)
                .map_or(now, ticks_to_seconds)
        });
        let context = EstimateContext {
            fields: &self.fields,
            now,
            needs_details,
        };
        let describe = |bytes: &[u8]| {
            let mut baseline = M::Accumulator::create_empty();
            baseline.merge_serialized(bytes, 1.0).ok()?;
            model
                .compute_estimate(&mut baseline, &self.tracker, &context)
                .as_density()
                .cloned()
        };
        let outside_count = self
            .outside_count
            .saturating_add(self.device_data.count_outside());
        let mut estimate = model.compute_estimate(&mut accumulator, &self.tracker, &context);
        if let (Estimate::Density(density), Some(histogram)) = (&mut estimate, &self.histogram) {
            density.histogram.clone_from(histogram);
        }
        let report = Arc::new(Report {
            kind: model.get_record_type(),
            id: SeriesId::clone(&self.id),
            unit: self.fields.last().and_then(|field| field.unit.clone()),
            outside_bounds: (model.get_bounds().is_some() || outside_count > 0)
                .then_some(outside_count),
            time_range: None,
            activity: self.activity,
            stale: self.retained_rows.is_stale(time.present),
            change: self.rule_state.add_to_report(
                self.device_data.add_alerts_to_report(
                    self.monitor
                        .as_mut()
                        .map(|monitor| monitor.compute_report(describe)),
                ),
            ),
            estimate,
        });
        self.report = Some((
            self.retained_rows.compute_cache_key(time.present),
            report.clone(),
        ));
        report
    }

    /// Aggregates the retained rows and the device sketches.
    fn aggregate_rows(&mut self, present: Present) -> M::Accumulator {
        let mut accumulator = self.retained_rows.aggregate_rows(present);
        // Fails only above a total weight of 10¹⁹; the other sketches are still merged.
        let _ = self.device_data.merge_into(&mut accumulator);
        accumulator
    }

    /// Returns the learned baseline, or else a baseline of all retained rows.
    pub fn compute_baseline(&mut self, present: Present) -> Option<(SeriesId, Arc<Baseline>)> {
        let learned = self
            .monitor
            .as_ref()
            .and_then(|monitor| monitor.get_baseline());
        let from_retained_rows =
            || Baseline::from_bytes(&self.aggregate_rows(present).into_bytes()).map(Arc::new);
        let baseline = learned.or_else(from_retained_rows)?;
        Some((SeriesId::clone(&self.id), baseline))
    }

    pub fn serialize_rows(&mut self, present: Present) -> SerializedSeries {
        SerializedSeries {
            id: SeriesId::clone(&self.id),
            unit: self.fields.last().and_then(|field| field.unit.clone()),
            accumulator: self.aggregate_rows(present).into_bytes(),
        }
    }

    pub fn reset_baseline(&mut self) {
        if let Some(monitor) = &mut self.monitor {
            monitor.relearn();
            self.report = None;
        }
    }

    pub fn save(&mut self, present: Present) -> Result<StoredSeries> {
        Ok(StoredSeries {
            name: self.id.series.to_string(),
            labels: self.id.labels.clone(),
            overflow: self.id.overflow,
            fields: self.fields.iter().map(Into::into).collect(),
            outside_count: self.outside_count,
            panes: self.retained_rows.create_stored_copy(present),
            tracker: postcard::to_stdvec(&self.tracker)?,
            monitor: (self.monitor.as_ref())
                .map(|monitor| monitor.save().map(Box::new))
                .transpose()?,
            rules: self.rule_state.save(),
            device_sketches: self.device_data.to_stored(),
        })
    }

    pub fn merge(
        &mut self,
        model: &M,
        saved: StoredSeries,
        present: Present,
        mode: MergeMode,
    ) -> Result<()> {
        ensure!(
            saved.fields.len() == self.fields.len(),
            "stored series has {} fields; expected {}",
            saved.fields.len(),
            self.fields.len()
        );
        self.report = None;
        let fields: Vec<Field> = saved.fields.iter().map(Into::into).collect();
        merge_units(&mut self.fields, &fields)?;
        self.unit_support.fill(UnitSupport::Confirmed);
        self.outside_count = self.outside_count.saturating_add(saved.outside_count);
        self.retained_rows
            .merge_stored(saved.panes, self.fields.len(), present, mode)?;
        self.device_data
            .merge::<M::Accumulator>(saved.device_sketches)?;
        self.rule_state = RuleState::restore(saved.rules);
        let tracker = postcard::from_bytes(&saved.tracker)
            .context("cannot deserialize the stored tracker")?;
        if let Some((monitor, saved)) = self.monitor.as_mut().zip(saved.monitor) {
            monitor.set_unit(self.fields.last().and_then(|field| field.unit.as_ref()));
            monitor.restore(*saved)?;
        }
        model.merge_trackers(&mut self.tracker, tracker)
    }
}

impl From<&Field> for v2::Field {
    fn from(field: &Field) -> Self {
        Self {
            name: field.name.to_string(),
            unit: field.unit.as_deref().map(Into::into),
        }
    }
}

impl From<&v2::Field> for Field {
    fn from(field: &v2::Field) -> Self {
        Self {
            name: field.name.as_str().into(),
            unit: field.unit.as_deref().map(Into::into),
        }
    }
}
