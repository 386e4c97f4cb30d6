//! An MQTT message's topic, as a label of its rows.

use super::{Batch, FieldRequest};
use std::sync::Arc;

const LABEL: &str = "topic";

/// The topic of an MQTT message.
#[derive(Clone, Debug)]
pub struct Topic {
    /// The whole topic.
    pub name: Arc<str>,
    /// Whether it separates series only for the models that request it with `--by`.
    pub is_pooled: bool,
}

impl Topic {
    /// Whether a requested field name refers to the topic.
    pub fn matches_field_name(requested_name: &str) -> bool {
        requested_name.trim().eq_ignore_ascii_case(LABEL)
    }

    /// Inserts the topic label into a batch that has all the other labels of `request`.
    pub fn add_label(&self, batch: &mut Batch, request: &FieldRequest) {
        let requested_indices = (0..request.labels.len())
            .filter(|&index| Self::matches_field_name(&request.labels[index]));
        for label_index in
            requested_indices.chain((!self.is_pooled).then_some(request.labels.len()))
        {
            let groups = batch.groups.get_or_insert_default();
            groups.insert_constant_label(batch.row_count, label_index, LABEL, &self.name);
        }
    }
}
