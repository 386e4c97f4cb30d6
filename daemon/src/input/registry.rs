//! The input types. To add one, implement a trait of [`super::source`] and list it in [`INPUT_TYPES`].

use anyhow::Result;

use super::source::{Input, OpenContext};
use super::{file, listener, mqtt, serial};

/// A kind of input that the user can name.
pub struct InputType {
    /// Whether an input name is of this type.
    pub matches_name: fn(&str) -> bool,
    /// Opens all the names of this type that one job has. There is at least one.
    pub open_inputs: fn(&[&str], &OpenContext) -> Result<Vec<Input>>,
}

/// The first type that matches a name opens it.
const INPUT_TYPES: &[InputType] = &[
    mqtt::INPUT_TYPE,
    listener::INPUT_TYPE,
    serial::INPUT_TYPE,
    file::INPUT_TYPE,
];

/// Opens the inputs of one job. Without any, that is standard input.
pub fn open_inputs(context: &OpenContext) -> Result<Vec<Input>> {
    let mut names: Vec<&str> = context.options.inputs.iter().map(String::as_str).collect();
    if names.is_empty() {
        names.push("-");
    }
    let mut inputs = Vec::new();
    for input_type in INPUT_TYPES {
        let is_match = |name: &mut &str| (input_type.matches_name)(name);
        let matching_names: Vec<_> = names.extract_if(.., is_match).collect();
        if !matching_names.is_empty() {
            inputs.extend((input_type.open_inputs)(&matching_names, context)?);
        }
    }
    Ok(inputs)
}
