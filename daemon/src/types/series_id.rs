//! The identity of a series.

use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The identity of a series.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct SeriesId {
    /// The field's name.
    pub series: Arc<str>,
    /// Whether this series pools the rows of all series beyond `--max-series`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub overflow: bool,
    /// The values of the `--by` fields.
    pub labels: BTreeMap<String, String>,
}

impl SeriesId {
    /// Removes the labels that are not among `names`, in any case.
    pub fn retain_labels(&mut self, names: &[String]) {
        self.labels
            .retain(|label, _| names.iter().any(|name| name.eq_ignore_ascii_case(label)));
        self.overflow &= !self.labels.is_empty();
    }
}
