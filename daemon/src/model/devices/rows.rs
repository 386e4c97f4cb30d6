//! Maps a frame's fields to those that the models request.

use super::FrameRejection;
use crate::types::{Batch, Column, FieldRequest, Frame, INVALID_VALUE_NAN, Message, Topic};

/// Builds a batch of the row-major `values`, whose columns are `fields`, with `device` as a label.
pub fn build_batch(
    frame: &Frame,
    fields: &[&str],
    values: &[f32],
    request: &FieldRequest,
) -> Result<Batch, FrameRejection> {
    let is_table = matches!(frame.message, Message::Rows(_));
    let find_field = |requested_name: &String| {
        let is_match = |field: &&str| {
            !request.values.iter().any(|name| name == field) && is_same_name(requested_name, field)
        };
        let column_index = requested_name
            .parse::<usize>()
            .ok()
            .and_then(|number| number.checked_sub(1));
        (fields.iter().position(|field| field == requested_name))
            .or_else(|| fields.iter().position(is_match))
            .or(column_index.filter(|&index| is_table && index < fields.len()))
    };
    let field_indices: Vec<_> = request.values.iter().map(find_field).collect();
    let is_satisfied = |set: &Vec<usize>| set.iter().all(|&index| field_indices[index].is_some());
    if !request.all_numeric_fields && !request.required_column_sets.iter().any(is_satisfied) {
        return Err(
            match (field_indices.iter().any(Option::is_some), fields.len()) {
                (false, _) => FrameRejection::NotRequested,
                (true, 1) => FrameRejection::Skipped(
                    "a frame has one channel, and the model needs several in a row",
                ),
                (true, _) => FrameRejection::Skipped("a frame lacks a field that the model needs"),
            },
        );
    }

    let mut batch = Batch {
        row_count: values.len() / fields.len(),
        ..Batch::default()
    };
    // In a table NaN is a missing value. Elsewhere it is a sensor fault.
    let is_invalid = |x: f32| x.is_infinite() || (x.is_nan() && !is_table);
    let widen_value = |&x: &f32| match x {
        _ if is_invalid(x) => INVALID_VALUE_NAN,
        _ if x.is_nan() => f64::NAN,
        _ => x.into(),
    };
    let build_column = |index: usize| Column {
        name: fields[index].into(),
        unit: None,
        row_units: None,
        values: values
            .iter()
            .skip(index)
            .step_by(fields.len())
            .map(widen_value)
            .collect(),
    };
    for (name, index) in request.values.iter().zip(&field_indices) {
        let build_absent_column = || Column {
            name: name.as_str().into(),
            unit: None,
            row_units: None,
            values: vec![f64::NAN; batch.row_count],
        };
        batch
            .columns
            .push(index.map_or_else(build_absent_column, build_column));
    }
    let other_indices = (0..fields.len())
        .filter(|&index| request.all_numeric_fields && !field_indices.contains(&Some(index)));
    batch.columns.extend(other_indices.map(build_column));
    values
        .iter()
        .filter(|&&x| is_invalid(x))
        .for_each(|&x| batch.stats.skip_reading(x));
    add_labels(&mut batch, frame, request)?;
    Ok(batch)
}

fn add_labels(
    batch: &mut Batch,
    frame: &Frame,
    request: &FieldRequest,
) -> Result<(), FrameRejection> {
    let is_topic = |name: &str| frame.topic.is_some() && Topic::matches_field_name(name);
    for name in request.labels.iter().filter(|name| !is_topic(name)) {
        if !is_same_name(name, "device") {
            return Err(FrameRejection::Skipped(
                "frames have no field for --by but `device`",
            ));
        }
        let groups = batch.groups.get_or_insert_default();
        groups.insert_constant_label(batch.row_count, 0, "device", &frame.device);
    }
    if let Some(topic) = &frame.topic {
        topic.add_label(batch, request);
    }
    Ok(())
}

pub fn is_same_name(requested_name: &str, name: &str) -> bool {
    requested_name.trim().to_lowercase() == name.trim().to_lowercase()
}
