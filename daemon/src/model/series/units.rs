//! Keeps one unit for each field of a series, and converts or rejects values in any other.

use super::grouping::{BatchSlice, Route};
use super::state::Series;
use crate::model::{Field, Model};
use crate::types::{
    Column, INVALID_VALUE_NAN, RowUnits, SkipStats, find_base_unit, find_conversion_factor,
    is_common_unit,
};
use anyhow::{Result, bail};
use foldhash::HashMap;
use std::sync::Arc;

/// The number of a new series' values that decide its unit, if its first batch mixes units.
const SAMPLE_VALUES: usize = 64;

type Unit = Option<Arc<str>>;

/// The evidence for the unit of a series' field. A stray first unit must not exclude later values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitSupport {
    NoValue,
    OneValue,
    /// One value has the unit, and the next did not.
    Contradicted,
    Confirmed,
}

/// Returns the values of each column of `route` in the units of their series, if any must change.
/// A value that does not convert becomes invalid, and is counted in `mismatches`.
pub fn convert_units<M: Model>(
    slice: &BatchSlice,
    route: &Route,
    series: &mut [Series<M>],
    mismatches: &mut SkipStats,
) -> Vec<Option<Vec<f64>>> {
    let convert_column = |(field_index, &column_index): (usize, &usize)| {
        let column = &slice.batch.columns[column_index];
        let has_column_unit = |index: usize| {
            series[index].unit_support[field_index] == UnitSupport::Confirmed
                && series[index].fields[field_index].unit == column.unit
        };
        if column.row_units.is_none() && route.iter_series_indices().all(has_column_unit) {
            return None;
        }
        let groups = slice
            .batch
            .groups
            .as_ref()
            .map_or(&[][..], |groups| &groups.row_group_indices);
        let rows = slice
            .rows
            .clone()
            .filter(|&row| !column.values[row].is_nan());
        let rows = rows.filter_map(|row| {
            Some((
                row,
                route.series_of_group[groups.get(row).map_or(0, |&group| group as usize)]?,
            ))
        });
        if let Some(row_units) = &column.row_units {
            let new_rows = rows.clone().filter(|&(row, index)| {
                series[index].unit_support[field_index] == UnitSupport::NoValue
                    && column.values[row] != 0.0
            });
            for (index, unit) in select_units(row_units, new_rows) {
                (
                    series[index].fields[field_index].unit,
                    series[index].unit_support[field_index],
                ) = (unit, UnitSupport::Confirmed);
            }
        }
        let mut converted: Option<Vec<f64>> = None;
        for (row, index) in rows {
            let (value, written) = (column.values[row], get_row_unit(column, row));
            let Series {
                fields,
                unit_support,
                ..
            } = &mut series[index];
            let result = convert_value(
                value,
                written,
                &mut fields[field_index].unit,
                &mut unit_support[field_index],
            );
            if result == Some(value) {
                continue;
            }
            if result.is_none() {
                count_mismatch(mismatches, value, written, &fields[field_index]);
            }
            converted.get_or_insert_with(|| column.values[slice.rows.clone()].to_vec())
                [row - slice.rows.start] = result.unwrap_or(INVALID_VALUE_NAN);
        }
        converted
    };
    route
        .columns
        .iter()
        .enumerate()
        .map(convert_column)
        .collect()
}

/// Adopts the units of a stored series. Fails if they differ from those of `fields`.
pub fn merge_units(fields: &mut [Field], stored: &[Field]) -> Result<()> {
    for (field, stored) in fields.iter_mut().zip(stored) {
        match (&field.unit, &stored.unit) {
            (None, _) => field.unit.clone_from(&stored.unit),
            (Some(unit), Some(stored_unit))
                if find_conversion_factor(stored_unit, unit) != Some(1.0) =>
            {
                bail!(
                    "unit mismatch in field `{}`: the state has {stored_unit}, earlier values have {unit}",
                    field.name
                )
            }
            _ => {}
        }
    }
    Ok(())
}

fn get_row_unit(column: &Column, row: usize) -> &Unit {
    column.row_units.as_ref().map_or(&column.unit, |row_units| {
        &row_units.units[usize::from(row_units.indices[row])]
    })
}

/// Returns the prevailing unit of each series that has several among its first `(row, series)` pairs.
fn select_units(
    row_units: &RowUnits,
    rows: impl Iterator<Item = (usize, usize)>,
) -> Vec<(usize, Unit)> {
    let mut samples: HashMap<usize, Vec<u8>> = HashMap::default();
    for (row, index) in rows {
        let sample = samples.entry(index).or_default();
        sample.extend((sample.len() < SAMPLE_VALUES).then_some(row_units.indices[row]));
    }
    let select_unit = |(index, sample): (usize, Vec<u8>)| {
        let rank_unit = |&unit_index: &u8| {
            let (unit, count) = (
                row_units.units[usize::from(unit_index)].as_deref(),
                sample.iter().filter(|&&other| other == unit_index).count(),
            );
            // A unit that recurs outranks none, and among durations `5m` is minutes.
            (
                unit.is_some() && count > 1 && unit != Some("m"),
                count,
                unit == Some("s"),
            )
        };
        let best = sample.iter().copied().rev().max_by_key(rank_unit)?;
        sample
            .iter()
            .any(|&other| other != best)
            .then(|| (index, row_units.units[usize::from(best)].clone()))
    };
    samples.into_iter().filter_map(select_unit).collect()
}

/// Converts `value` from the unit `written` to `unit`, which it may establish or replace.
#[inline]
fn convert_value(
    value: f64,
    written: &Unit,
    unit: &mut Unit,
    support: &mut UnitSupport,
) -> Option<f64> {
    // Zero is the same in every unit, and is often written without one.
    if value == 0.0 && written.is_none() {
        return Some(value);
    }
    let converted = match *support {
        UnitSupport::NoValue => None,
        _ if written == unit => Some(value),
        _ => find_factor(written.as_deref(), unit)
            .map(|factor| value * factor)
            .filter(|value| value.is_finite()),
    };
    let is_line_noise = || {
        written.is_none()
            && unit
                .as_deref()
                .is_some_and(|unit| unit != "s" && find_implied_unit(unit).is_none())
    };
    let (replaces_unit, next_support) = match *support {
        _ if converted.is_some() => (false, UnitSupport::Confirmed),
        UnitSupport::NoValue => (true, UnitSupport::OneValue),
        UnitSupport::OneValue if is_line_noise() => (true, UnitSupport::OneValue),
        UnitSupport::OneValue => (false, UnitSupport::Contradicted),
        UnitSupport::Contradicted => (true, UnitSupport::Confirmed),
        UnitSupport::Confirmed => (false, UnitSupport::Confirmed),
    };
    *support = next_support;
    if replaces_unit {
        unit.clone_from(written);
    }
    converted.or(replaces_unit.then_some(value))
}

/// Returns the factor from `written` to a different `unit`. A series without a unit adopts one.
fn find_factor(written: Option<&str>, unit: &mut Unit) -> Option<f64> {
    match (written, unit.as_deref()) {
        (Some("m"), Some("s")) => Some(60.0),
        (Some(written), Some(unit)) => find_conversion_factor(written, unit),
        (None, Some(unit)) => find_conversion_factor(find_implied_unit(unit)?, unit),
        (Some(written), None) => {
            find_conversion_factor(written, unit.insert(find_implied_unit(written)?.into()))
        }
        (None, None) => Some(1.0),
    }
}

/// Returns the unit of a bare number among values in `unit`. Durations have been converted from an
/// unknown one, and an uncommon unit may be a multiplier.
fn find_implied_unit(unit: &str) -> Option<&str> {
    match find_base_unit(unit) {
        Some("B") => Some("B"),
        _ => (!matches!(unit, "s" | "k" | "M" | "G") && is_common_unit(unit.as_bytes()))
            .then_some(unit),
    }
}

fn count_mismatch(mismatches: &mut SkipStats, value: f64, written: &Unit, field: &Field) {
    if mismatches.count == 0 {
        let [written, expected] =
            [written, &field.unit].map(|unit| unit.as_deref().unwrap_or("no unit"));
        mismatches.example = format!(
            "{}={value} has {written}, its series {expected}",
            field.name
        );
    }
    mismatches.count += 1;
}
