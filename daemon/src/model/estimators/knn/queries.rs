//! `densight predict`: answers each row from the series of a saved model, and learns nothing.

use crate::model::options::SeriesArgs;
use crate::model::series::TypedSeriesSet;
use crate::model::{EstimateContext, FieldSelection, Model, Rows, SeriesSet, TrackingMode};
use crate::report::{Estimate, Event, Knn, Prediction, Report};
use crate::types::{JoinMode, SeriesId, Settings};
use anyhow::Result;
use clap::Args;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Args)]
pub struct QueryArgs {
    /// The features, then the label.
    #[arg(long)]
    field: Vec<String>,
}

pub struct QueryModel {
    fields: Vec<String>,
    /// The saved series, by the values of their labels.
    saved_series: BTreeMap<Vec<String>, Knn>,
    label_names: Vec<String>,
}

/// Returns a series set that answers from `reports`, which are those of one saved `knn` model.
pub fn create_query_set(reports: &[Arc<Report>]) -> Result<Box<dyn SeriesSet>> {
    let list_series = || {
        reports
            .iter()
            .filter_map(|report| Some((&report.id, report.estimate.as_knn()?)))
    };
    let (mut fields, mut label_names) = (Vec::new(), Vec::new());
    if let Some((id, knn)) = list_series().next() {
        fields.extend(
            knn.features
                .iter()
                .chain([&id.series])
                .map(|name| name.to_string()),
        );
        // A lone series answers every row, so the queries need no labels.
        label_names.extend(id.labels.keys().filter(|_| reports.len() > 1).cloned());
    }
    let settings = [
        ("field", fields),
        ("by", label_names.clone()),
        ("max-series", vec!["1000000".into()]),
    ];
    let settings = settings
        .into_iter()
        .filter(|(_, values)| !values.is_empty());
    let mut set = TypedSeriesSet::<QueryModel>::new(Settings(
        settings.map(|(key, values)| (key.into(), values)).collect(),
    ))?;
    set.model.label_names = label_names;
    for (id, knn) in list_series() {
        set.model
            .saved_series
            .insert(set.model.list_label_values(id), knn.clone());
    }
    Ok(Box::new(set))
}

impl QueryModel {
    fn list_label_values(&self, id: &SeriesId) -> Vec<String> {
        let find_value = |name: &String| {
            id.labels
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
        };
        self.label_names
            .iter()
            .filter_map(find_value)
            .map(|(_, value)| value.clone())
            .collect()
    }
}

/// The identity of the series, once it has had a row.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct QueryTracker {
    #[serde(skip)]
    id: Option<Arc<SeriesId>>,
}

impl Model for QueryModel {
    const NAME: &'static str = "knn";
    const ABOUT: &'static str = "";

    type Args = QueryArgs;
    type Accumulator = ();
    type Tracker = QueryTracker;

    fn new(args: QueryArgs, _: &mut SeriesArgs) -> Result<Self> {
        Ok(Self {
            fields: args.field,
            saved_series: BTreeMap::new(),
            label_names: Vec::new(),
        })
    }

    fn get_fields(&self) -> FieldSelection {
        FieldSelection::Joint(self.fields.clone())
    }

    fn get_join_mode(&self) -> JoinMode {
        JoinMode::AnyField
    }

    fn get_tracking_mode(&self) -> TrackingMode {
        TrackingMode::Rows
    }

    fn track_rows(
        &self,
        tracker: &mut QueryTracker,
        id: &Arc<SeriesId>,
        rows: &Rows,
        events: &mut Vec<Event>,
    ) -> Vec<f64> {
        tracker.id = Some(id.clone());
        let predictor = self
            .saved_series
            .get(&self.list_label_values(id))
            .and_then(|knn| knn.predictor.as_ref());
        for (index, &row) in rows.row_numbers.iter().enumerate() {
            let features: Vec<_> = rows.columns[..self.fields.len() - 1]
                .iter()
                .map(|column| column[index])
                .collect();
            let value = predictor.and_then(|predictor| predictor.predict_row(&features));
            let prediction =
                Prediction::new(id.clone(), row, rows.times.get(index).copied(), None, value);
            events.push(Event::Prediction(prediction));
        }
        Vec::new()
    }

    fn compute_estimate(
        &self,
        (): &mut (),
        tracker: &QueryTracker,
        _: &EstimateContext,
    ) -> Estimate {
        let saved = tracker
            .id
            .as_ref()
            .and_then(|id| self.saved_series.get(&self.list_label_values(id)));
        Estimate::Knn(saved.cloned().unwrap_or_default())
    }
}
