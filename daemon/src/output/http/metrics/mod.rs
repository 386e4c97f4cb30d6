//! `/metrics`, in Prometheus's text format, and `/healthz`.

mod definitions;
mod labels;

use super::SnapshotReceiver;
use crate::report::{Histogram, Metric, Snapshot};
use axum::Extension;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

/// The histograms of the previous scrape, below which no counter may fall.
pub type ScrapedHistograms = Arc<Mutex<BTreeMap<labels::Labels, Histogram>>>;

/// The metrics of the latest snapshot.
pub async fn get_metrics(
    State(latest): State<SnapshotReceiver>,
    Extension(histograms): Extension<ScrapedHistograms>,
) -> Result<impl IntoResponse, StatusCode> {
    let mut registry = Registry::with_prefix("densight");
    registry.register_collector(Box::new(SnapshotCollector(
        latest.borrow().clone(),
        histograms,
    )));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
    Ok((
        [(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)],
        text,
    ))
}

/// The process exits when an input or output fails, so any response means healthy.
pub async fn get_health() -> &'static str {
    "ok\n"
}

#[derive(Debug)]
struct SnapshotCollector(Arc<Snapshot>, ScrapedHistograms);

impl Collector for SnapshotCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let Snapshot { reports, input, .. } = &*self.0;
        let labels = labels::assign_labels(reports);
        let mut families = Families::default();
        for (report, labels) in reports.iter().zip(&labels) {
            definitions::record_series(report, &mut families.create_recorder(labels));
        }
        definitions::record_input(input, &mut families.create_recorder(&[]));
        families.encode(&mut encoder)?;

        let mut histograms = self.1.lock().unwrap_or_else(PoisonError::into_inner);
        let current = reports.iter().zip(&labels).filter_map(|(report, labels)| {
            let mut histogram = report.estimate.as_density()?.histogram.as_deref()?.clone();
            histograms
                .get(labels)
                .inspect(|earlier| histogram.raise_to(earlier));
            Some((labels.clone(), histogram))
        });
        *histograms = current.collect();
        let (name, help) = definitions::VALUES;
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
        histograms.iter().try_for_each(|(labels, histogram)| {
            let mut samples = family.encode_family(labels)?;
            samples.encode_histogram::<NoLabelSet>(
                histogram.sum,
                histogram.count_values(),
                &histogram.list_buckets(),
                None,
            )
        })
    }
}

/// Samples grouped by metric, as the text format requires.
#[derive(Default)]
struct Families<'a>(BTreeMap<Metric, (MetricType, Vec<Sample<'a>>)>);

struct Sample<'a> {
    shared_labels: &'a [(String, String)],
    extra_label: Option<(&'static str, String)>,
    value: f64,
}

/// Records samples that share labels.
struct SampleRecorder<'f, 'a> {
    families: &'f mut Families<'a>,
    shared_labels: &'a [(String, String)],
    extra_label: Option<(&'static str, String)>,
}

impl<'a> Families<'a> {
    fn create_recorder(&mut self, shared_labels: &'a [(String, String)]) -> SampleRecorder<'_, 'a> {
        SampleRecorder {
            families: self,
            shared_labels,
            extra_label: None,
        }
    }

    fn encode(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        for (&(name, help), (kind, samples)) in &self.0 {
            let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
            for Sample {
                shared_labels,
                extra_label,
                value,
            } in samples
            {
                let labels = (*shared_labels, extra_label.as_slice());
                let mut sample = family.encode_family(&labels)?;
                match kind {
                    MetricType::Counter => sample.encode_counter::<NoLabelSet, _, u64>(value, None),
                    _ => sample.encode_gauge(value),
                }?;
            }
        }
        Ok(())
    }
}

impl<'a> SampleRecorder<'_, 'a> {
    /// Returns a recorder with one additional label.
    fn with_label(&mut self, name: &'static str, value: impl ToString) -> SampleRecorder<'_, 'a> {
        SampleRecorder {
            extra_label: Some((name, value.to_string())),
            ..self.families.create_recorder(self.shared_labels)
        }
    }

    /// Missing and non-finite values are omitted.
    fn record_gauge(&mut self, metric: Metric, value: Option<impl Into<f64>>) {
        if let Some(value) = value.map(Into::into).filter(|value| value.is_finite()) {
            self.push_sample(metric, MetricType::Gauge, value);
        }
    }

    fn record_counter(&mut self, metric: Metric, value: u64) {
        self.push_sample(metric, MetricType::Counter, value as f64);
    }

    fn push_sample(&mut self, metric: Metric, kind: MetricType, value: f64) {
        let (_, samples) = self.families.0.entry(metric).or_insert((kind, Vec::new()));
        samples.push(Sample {
            shared_labels: self.shared_labels,
            extra_label: self.extra_label.clone(),
            value,
        });
    }
}
