//! Assigns each series a unique set of valid Prometheus labels.

use crate::report::Report;
use foldhash::HashMap;
use std::sync::Arc;

/// Names and values.
pub type Labels = Vec<(String, String)>;

/// Label names reserved by densight or Prometheus.
const RESERVED_NAMES: [&str; 12] = [
    "model", "series", "x", "overflow", "copy", "p", "kind", "unit", "quantile", "le", "job",
    "instance",
];

/// The labels of each report. If several models use one field, later ones get a `copy` number.
pub fn assign_labels(reports: &[Arc<Report>]) -> Vec<Labels> {
    let mut seen = HashMap::<Labels, u32>::default();
    let numbered = |mut labels: Labels| {
        let copies = seen.entry(labels.clone()).or_default();
        *copies += 1;
        labels.extend((*copies > 1).then(|| ("copy".into(), copies.to_string())));
        labels
    };
    (reports.iter().map(|report| build_labels(report)))
        .map(numbered)
        .collect()
}

fn build_labels(report: &Report) -> Labels {
    let x = report.estimate.get_content().get_predictors().join(",");
    let overflow = if report.id.overflow { "true" } else { "" };
    let builtin_labels = [
        ("model", report.kind),
        ("series", &report.id.series),
        ("x", &x),
        ("overflow", overflow),
    ];
    let mut labels: Labels = builtin_labels
        .map(|(name, value)| (name.into(), value.into()))
        .into();
    for (name, value) in &report.id.labels {
        let mut name = sanitize_name(name);
        while labels.iter().any(|(other, _)| *other == name) {
            name.push('_');
        }
        labels.push((name, value.clone()));
    }
    // Prometheus treats an empty label as absent, and ignores label order.
    labels.retain(|(_, value)| !value.is_empty());
    labels.sort();
    labels
}

/// A field's name in lower-case letters, digits and underscores.
fn sanitize_name(field: &str) -> String {
    let name =
        (field.trim().to_ascii_lowercase()).replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic())
        && !RESERVED_NAMES.contains(&name.as_str())
    {
        name
    } else {
        format!("by_{name}")
    }
}
