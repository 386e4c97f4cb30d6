//! Resolves the flags and the models' fields to input fields and operations.

use super::derived::{ColumnId, Operation, TimePart};
use super::expression::{Expression, HistoryFunction, Operand};
use super::join::Join;
use super::{Transform, TransformArgs};
use crate::types::{FieldRequest, JoinMode};
use anyhow::{Result, ensure};

/// The fields that a row's time offers, and the period of each.
pub const TIME_FIELDS: [(&str, f64); 2] = [("time.hour", 24.0), ("time.weekday", 7.0)];

fn are_same_name(first: &str, second: &str) -> bool {
    first.trim().eq_ignore_ascii_case(second.trim())
}

fn get_or_push_index(names: &mut Vec<String>, name: &str) -> usize {
    names
        .iter()
        .position(|known| known == name)
        .unwrap_or_else(|| {
            names.push(name.into());
            names.len() - 1
        })
}

impl Transform {
    /// Prepares the transform that gives the models their `request`.
    pub fn new(args: &TransformArgs, request: FieldRequest) -> Result<Self> {
        let (since, until) = (
            args.since.unwrap_or(f64::MIN),
            args.until.unwrap_or(f64::MAX),
        );
        ensure!(since < until, "--since must be before --until");
        let mut transform = Self {
            input_request: FieldRequest {
                values: Vec::new(),
                labels: Vec::new(),
                required_column_sets: Vec::new(),
                joins: Vec::new(),
                ..request.clone()
            },
            time_range: (args.since.is_some() || args.until.is_some()).then_some(since..until),
            model_request: request,
            ..Self::default()
        };
        if transform.time_range.is_some() {
            transform.require_time("--since or --until");
        }
        for derivation in &args.derivations {
            let is_repeated = transform.find_derived_field(&derivation.name).is_some();
            ensure!(!is_repeated, "--derive defines `{}` twice", derivation.name);
            let id = transform.add_expression(&derivation.expression);
            transform
                .derived_fields
                .push((derivation.name.as_str().into(), id));
        }
        transform.resolve_model_fields();
        for condition in &args.conditions {
            let field = &condition.field;
            if condition.is_numeric() && !transform.is_input_label(field) {
                let id = transform.resolve_field(field);
                if let (ColumnId::Input(index), true) = (id, condition.is_equality()) {
                    transform.input_request.categorical_columns.push(index);
                }
                transform.value_conditions.push((id, condition.clone()));
            } else {
                let is_derived = transform.find_derived_field(field).is_some();
                ensure!(
                    !is_derived,
                    "--where compares the derived field `{field}` with text; it is a number"
                );
                let index = get_or_push_index(&mut transform.input_request.labels, field);
                transform.label_conditions.push((index, condition.clone()));
            }
        }
        // The labels that only conditions read stay in the batch, so the models must know of them.
        let condition_labels = &transform.input_request.labels[transform.by_label_count..];
        transform
            .model_request
            .labels
            .extend_from_slice(condition_labels);
        transform.model_request.detects_time = transform.input_request.detects_time;
        Ok(transform)
    }

    fn resolve_model_fields(&mut self) {
        let request = self.model_request.clone();
        self.value_columns = request
            .values
            .iter()
            .map(|name| self.resolve_field(name))
            .collect();
        for &id in &self.value_columns {
            let inputs = self.list_input_columns(&[id]);
            self.input_request.required_column_sets.push(inputs);
        }
        for fields in &request.joins {
            let ids: Vec<_> = fields
                .names
                .iter()
                .map(|name| self.resolve_field(name))
                .collect();
            let features = &ids[..ids.len() - 1];
            let required = if fields.mode == JoinMode::Complete || features.is_empty() {
                &ids
            } else {
                features
            };
            let inputs = self.list_input_columns(required);
            self.input_request.required_column_sets.push(inputs);
            for &id in features.iter().filter(|_| fields.mode.accepts_categories()) {
                if let ColumnId::Input(index) = id {
                    self.input_request.categorical_columns.push(index);
                }
            }
            self.joins.push((Join::new(fields.mode, ids.len()), ids));
        }
        for (index, name) in request.labels.iter().enumerate() {
            match self.find_derived_field(name) {
                Some(id) => self.derived_labels.push((index, id)),
                None => self.input_request.labels.push(name.clone()),
            }
        }
        self.by_label_count = self.input_request.labels.len();
    }

    /// Whether `name` is text that a model groups by. Inputs may add such labels, as `device`.
    fn is_input_label(&self, name: &str) -> bool {
        self.input_request.labels[..self.by_label_count]
            .iter()
            .any(|label| label == name)
    }

    fn require_time(&mut self, user: &'static str) {
        self.input_request.detects_time |= self.input_request.time.is_none();
        self.time_user.get_or_insert(user);
    }

    fn add_operation(&mut self, operation: Operation) -> ColumnId {
        self.operations.push(operation);
        ColumnId::Derived(self.operations.len() - 1)
    }

    fn find_derived_field(&mut self, name: &str) -> Option<ColumnId> {
        if let Some(&(_, id)) = self
            .derived_fields
            .iter()
            .find(|(known, _)| are_same_name(known, name))
        {
            return Some(id);
        }
        let mut parts = TIME_FIELDS
            .into_iter()
            .zip([TimePart::Hour, TimePart::Weekday]);
        let ((name, _), part) = parts.find(|((known, _), _)| are_same_name(known, name))?;
        self.require_time(name);
        let id = self.add_operation(Operation::Time(part));
        self.derived_fields.push((name.into(), id));
        Some(id)
    }

    fn resolve_field(&mut self, name: &str) -> ColumnId {
        (self.find_derived_field(name)).unwrap_or_else(|| {
            ColumnId::Input(get_or_push_index(&mut self.input_request.values, name))
        })
    }

    fn add_expression(&mut self, expression: &Expression) -> ColumnId {
        let resolve_operand = |operand: &Operand| match operand {
            Operand::Field(name)
                if self
                    .input_request
                    .time
                    .as_ref()
                    .is_some_and(|time| are_same_name(time, name)) =>
            {
                self.add_operation(Operation::Time(TimePart::Seconds))
            }
            Operand::Field(name) => self.resolve_field(name),
            Operand::History(function, argument) => {
                if *function == HistoryFunction::Rate {
                    self.require_time("rate()");
                }
                let argument = self.add_expression(argument);
                self.add_operation(Operation::History(*function, argument, Default::default()))
            }
        };
        let operands = expression.operands.iter().map(resolve_operand).collect();
        self.add_operation(Operation::Formula(expression.formula.clone(), operands))
    }

    /// Returns the input columns on which `ids` depend.
    fn list_input_columns(&self, ids: &[ColumnId]) -> Vec<usize> {
        let (mut inputs, mut pending) = (Vec::new(), ids.to_vec());
        let mut is_visited = vec![false; self.operations.len()];
        while let Some(id) = pending.pop() {
            match id {
                ColumnId::Input(index) => inputs.push(index),
                ColumnId::Derived(index) if std::mem::replace(&mut is_visited[index], true) => {}
                ColumnId::Derived(index) => pending.extend(self.operations[index].get_operands()),
            }
        }
        inputs
    }
}
