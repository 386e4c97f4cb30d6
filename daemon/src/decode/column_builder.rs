//! Collects one field's values and their units.

use super::fields::Field;
use super::value::number_format::UnitIndex;
use super::value::time::TimestampCache;
use crate::types::{Column, RowUnits};

/// A column under construction.
#[derive(Default)]
pub struct ColumnBuilder {
    pub values: Vec<f64>,
    /// The unit of the latest number.
    unit: UnitIndex,
    /// Each row at which the unit changes, and the new unit.
    unit_changes: Vec<(usize, UnitIndex)>,
    pub timestamp_cache: TimestampCache,
}

impl ColumnBuilder {
    #[inline(always)]
    pub fn push_value(&mut self, value: f64, unit: UnitIndex) {
        if unit != self.unit && !value.is_nan() {
            self.unit = unit;
            self.unit_changes.push((self.values.len(), unit));
        }
        self.values.push(value);
    }

    pub fn extend_values(&mut self, values: &[f64], units: &[UnitIndex]) {
        if units
            .iter()
            .fold(true, |is_equal, &unit| is_equal & (unit == self.unit))
        {
            self.values.extend_from_slice(values);
        } else {
            values
                .iter()
                .zip(units)
                .for_each(|(&value, &unit)| self.push_value(value, unit));
        }
    }

    pub fn finish_column(self, field: &Field) -> Column {
        let (mut unit, mut row_units) = (None, None);
        match self.unit_changes[..] {
            // A join may fill the column with values from earlier batches.
            [] if field.number_format.has_units()
                && self.values.iter().all(|value| value.is_nan()) =>
            {
                unit = field.number_format.list_units().swap_remove(1)
            }
            [] => {}
            [(row, index)] if self.values[..row].iter().all(|value| value.is_nan()) => {
                unit = field.number_format.list_units().swap_remove(index.into());
            }
            _ => {
                let (mut indices, mut current) = (Vec::with_capacity(self.values.len()), 0);
                for (row, next) in self
                    .unit_changes
                    .into_iter()
                    .chain([(self.values.len(), 0)])
                {
                    indices.resize(row, current);
                    current = next;
                }
                row_units = Some(RowUnits {
                    units: field.number_format.list_units(),
                    indices,
                });
            }
        }
        Column {
            name: field.name.clone(),
            unit,
            row_units,
            values: self.values,
        }
    }
}
