//! `/api/predict`: answers a query from the running `knn` models, which it does not change.

use super::SnapshotReceiver;
use crate::report::{Event, Knn, Prediction, Snapshot};
use crate::types::{SeriesId, encode_category};
use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use std::sync::Arc;

type Rejection = (StatusCode, String);

/// Returns a `prediction` record for each series that the parameters select. A parameter gives the
/// value of a feature, or selects by a label or by `series`.
pub async fn get_predictions(
    State(latest): State<SnapshotReceiver>,
    Query(parameters): Query<Vec<(String, String)>>,
) -> Result<Json<Vec<Event>>, Rejection> {
    let snapshot = latest.borrow().clone();
    // A model is locked while it learns a batch.
    let task = tokio::task::spawn_blocking(move || answer_query(&snapshot, &parameters));
    task.await
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
        .map(Json)
}

fn answer_query(
    snapshot: &Snapshot,
    parameters: &[(String, String)],
) -> Result<Vec<Event>, Rejection> {
    let (mut predictions, mut rejection) = (
        Vec::new(),
        (
            StatusCode::NOT_FOUND,
            "no knn series matches the query\n".into(),
        ),
    );
    for report in &snapshot.reports {
        let Some(knn) = report.estimate.as_knn() else {
            continue;
        };
        match read_features(&report.id, knn, parameters) {
            Ok(Some(features)) => {
                let value = knn
                    .predictor
                    .as_ref()
                    .and_then(|predictor| predictor.predict_row(&features));
                let prediction = Prediction::new(
                    Arc::new(report.id.clone()),
                    snapshot.row,
                    snapshot.time,
                    None,
                    value,
                );
                predictions.push(Event::Prediction(prediction));
            }
            Ok(None) => {}
            Err(message) => rejection = (StatusCode::BAD_REQUEST, message),
        }
    }
    if predictions.is_empty() {
        Err(rejection)
    } else {
        Ok(predictions)
    }
}

/// Returns a value for each feature of a series, or `None` if the parameters select other series.
fn read_features(
    id: &SeriesId,
    knn: &Knn,
    parameters: &[(String, String)],
) -> Result<Option<Vec<f64>>, String> {
    let mut features = vec![f64::NAN; knn.features.len()];
    for (name, text) in parameters {
        let selected_value = id
            .labels
            .get(name)
            .map(String::as_str)
            .or((name == "series").then_some(&id.series));
        match (
            knn.features
                .iter()
                .position(|feature| feature.eq_ignore_ascii_case(name)),
            selected_value,
        ) {
            (Some(_), _) if text.is_empty() => {}
            (Some(index), _) => {
                features[index] = text
                    .trim()
                    .parse()
                    .unwrap_or_else(|_| encode_category(text.trim().as_bytes()))
            }
            (None, Some(value)) if value == text => {}
            (None, Some(_)) => return Ok(None),
            (None, None) => {
                return Err(format!(
                    "unknown parameter {name:?}; the features are {:?}\n",
                    knn.features
                ));
            }
        }
    }
    Ok(Some(features))
}
