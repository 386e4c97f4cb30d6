//! The computation of derived columns.

use super::expression::{HistoryFunction, evaluate_formula};
use super::series_keys::{SeriesLabels, SeriesStates, get_group};
use crate::types::Batch;
use exmex::FlatEx;
use std::collections::VecDeque;

/// The location of a column during the transform of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnId {
    /// An index into the decoded columns.
    Input(usize),
    /// An index into the results of the [`Operation`]s.
    Derived(usize),
}

/// A function of a row's time, in UTC.
#[derive(Clone, Copy, Debug)]
pub enum TimePart {
    /// Unix seconds.
    Seconds,
    /// From 0 to 23.
    Hour,
    /// From 1 for Monday to 7.
    Weekday,
}

/// The latest values of a series, oldest first, each with its time.
type History = VecDeque<(f64, f64)>;

/// How one derived column is computed.
pub enum Operation {
    Formula(Box<FlatEx<f64>>, Vec<ColumnId>),
    History(HistoryFunction, ColumnId, SeriesStates<History>),
    Time(TimePart),
}

impl Operation {
    /// Computes the column. Rows that are not `is_kept` do not enter a history.
    pub fn compute_column(
        &mut self,
        batch: &Batch,
        derived: &[Vec<f64>],
        is_kept: &[bool],
        labels: SeriesLabels,
    ) -> Vec<f64> {
        let times = batch.times.as_deref().unwrap_or_default();
        match self {
            Self::Formula(formula, operands) => {
                let columns: Vec<_> = operands
                    .iter()
                    .map(|id| id.get_values(batch, derived))
                    .collect();
                evaluate_formula(formula, &columns, batch.row_count)
            }
            Self::Time(part) => times.iter().map(|&time| part.extract_value(time)).collect(),
            Self::History(function, argument, histories) => {
                histories.enforce_limit();
                let keys = labels.list_keys(batch);
                let indices: Vec<_> = keys
                    .iter()
                    .map(|(key, _)| histories.get_or_insert_index(key))
                    .collect();
                let compute_value = |(row, &value): (usize, &f64)| {
                    if value.is_nan() || !is_kept[row] {
                        return f64::NAN;
                    }
                    let history = &mut histories.states[indices[get_group(batch, row)]];
                    let result = function.advance_history(
                        history,
                        value,
                        times.get(row).copied().unwrap_or_default(),
                    );
                    result
                        .filter(|result| result.is_finite())
                        .unwrap_or(f64::NAN)
                };
                argument
                    .get_values(batch, derived)
                    .iter()
                    .enumerate()
                    .map(compute_value)
                    .collect()
            }
        }
    }

    /// Returns the columns that it reads.
    pub fn get_operands(&self) -> &[ColumnId] {
        match self {
            Self::Formula(_, operands) => operands,
            Self::History(_, argument, _) => std::slice::from_ref(argument),
            Self::Time(_) => &[],
        }
    }
}

impl ColumnId {
    pub fn get_values<'a>(self, batch: &'a Batch, derived: &'a [Vec<f64>]) -> &'a [f64] {
        match self {
            Self::Input(index) => &batch.columns[index].values,
            Self::Derived(index) => &derived[index],
        }
    }
}

impl TimePart {
    fn extract_value(self, time: f64) -> f64 {
        match self {
            Self::Seconds => time,
            Self::Hour => (time / 3600.0).floor().rem_euclid(24.0),
            // The Unix epoch was a Thursday.
            Self::Weekday => ((time / 86_400.0).floor() + 3.0).rem_euclid(7.0) + 1.0,
        }
    }
}

impl HistoryFunction {
    /// Adds a value to `history`, and returns the function's result for it.
    fn advance_history(self, history: &mut History, value: f64, time: f64) -> Option<f64> {
        if self == Self::Rate
            && history
                .front()
                .is_some_and(|&(_, previous_time)| previous_time == time)
        {
            // The increase within one timestamp counts towards the next.
            return None;
        }
        let depth = if let Self::Lag(row_count) = self {
            row_count
        } else {
            1
        };
        let earlier = if history.len() == depth {
            history.pop_front()
        } else {
            None
        };
        history.push_back((value, time));
        let (earlier_value, earlier_time) = earlier?;
        match self {
            Self::Diff => Some(value - earlier_value),
            Self::Lag(_) => Some(earlier_value),
            // A counter that fell has been reset, at an unknown time.
            Self::Rate => (value >= earlier_value && time > earlier_time)
                .then(|| (value - earlier_value) / (time - earlier_time)),
        }
    }
}
