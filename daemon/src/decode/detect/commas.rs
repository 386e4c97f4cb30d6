//! Decides whether a comma is a decimal mark or separates two values.

use super::Ambiguity;
use super::table::TableCandidate;
use crate::decode::DecodeOptions;
use crate::decode::fields::Fields;
use crate::decode::format::{Delimiter, KeyedFormat, Record};
use crate::decode::scan::Line;
use crate::decode::value::number::{CellKind, is_bare_number};
use crate::types::format_excerpt;

/// Whether `line` has a number like `20,05`. No column of whole numbers is written `05`.
pub fn has_zero_padded_fraction(line: &[u8]) -> bool {
    line.windows(3)
        .any(|bytes| matches!(bytes, [b',', b'0', b'0'..=b'9']))
}

/// Reports `20,5` as one number or two, also under a header with one name too few.
pub fn find_comma_ambiguity(
    candidate: &TableCandidate,
    lines: &[&[u8]],
    fields: &Fields,
    options: &DecodeOptions,
) -> Option<Ambiguity> {
    let TableCandidate { table, rows, .. } = candidate;
    let example = format_excerpt(lines[*rows.iter().find(|&&index| lines[index].contains(&b','))?]);
    let ambiguity = |is_fatal, message| Some(Ambiguity { message, is_fatal });
    if let Some(names) = candidate
        .mismatched_header_width
        .filter(|&names| names + 1 == table.width)
    {
        let width = table.width;
        let message = format!(
            "the header has {names} names, but rows such as \"{example}\" have {width} cells; \
             name every column, or quote numbers that have a comma in them"
        );
        return ambiguity(fields.has_named_value(), message);
    }
    let requests_second_column = fields
        .requested()
        .iter()
        .any(|field| field.get_column_index() > Some(0));
    if options.decimal.is_some() || fields.has_named_value() || requests_second_column {
        return None;
    }
    let one_number = |line: &[u8]| CellKind::classify(line) == CellKind::Number;
    let single_number_count = lines
        .iter()
        .filter(|line| one_number(line) && !line.contains(&b','))
        .count();
    let ambiguity_message =
        format!("\"{example}\" could be two numbers (--format csv) or one (--format numbers)");
    let undecided = table.names.is_empty()
        && 4 * single_number_count < 3 * rows.len()
        && !rows.iter().any(|&index| {
            has_zero_padded_fraction(lines[index])
                || lines[index].iter().any(|byte| b"\".".contains(byte))
        });
    match table.delimiter {
        Delimiter::None if undecided => ambiguity(true, ambiguity_message),
        Delimiter::None if rows.iter().all(|&index| !lines[index].starts_with(b"\"")) => ambiguity(
            false,
            format!("\"{example}\" is read as one number; --format csv reads two"),
        ),
        Delimiter::Byte(b',')
            if table.names.is_empty() && rows.iter().all(|&index| one_number(lines[index])) =>
        {
            let is_fatal = 4 * single_number_count >= rows.len();
            ambiguity(
                is_fatal,
                if is_fatal {
                    ambiguity_message
                } else {
                    ambiguity_message + "; reading two"
                },
            )
        }
        _ => None,
    }
}

/// Selects the format of lines such as `Max:1023,512`, whose only pair has one or two values.
pub fn resolve_pair_commas(lines: &[&[u8]]) -> Option<(KeyedFormat, Ambiguity)> {
    let mut record = Record::default();
    let mut split_values = |line: &[u8]| {
        let has_one_pair = KeyedFormat::Pairs.parse(Line::new(line), &mut record)
            && record.pairs.len() == record.prefix_pair_count + 1;
        (has_one_pair && KeyedFormat::Plotter.parse(Line::new(line), &mut record)).then_some(())?;
        let values = record.pairs[record.prefix_pair_count..]
            .iter()
            .map(|pair| record.get_text(line, pair.value).to_vec());
        Some(values.collect::<Vec<_>>())
            .filter(|values| values.len() > 1 && values.iter().all(|value| is_bare_number(value)))
    };
    let examples: Vec<_> = lines
        .iter()
        .filter_map(|line| Some((*line, split_values(line)?)))
        .collect();
    let (example, first_values) = examples.first()?;
    let has_long_second_part = examples
        .iter()
        .any(|(_, values)| values.len() > 2 || values[1].len() > 2 || values[0].contains(&b'.'));
    let is_reference_line = first_values[0].len() > 2
        && examples.len() > 2
        && examples
            .iter()
            .all(|(_, values)| values[0] == first_values[0]);
    let example = format_excerpt(example);
    let (format, message) = if (has_long_second_part || is_reference_line)
        && !examples
            .iter()
            .any(|(line, _)| has_zero_padded_fraction(line))
    {
        (
            KeyedFormat::Plotter,
            format!(
                "\"{example}\" is read as several values, as in the Serial Plotter; --decimal comma or --decimal point reads one"
            ),
        )
    } else {
        (
            KeyedFormat::Pairs,
            format!("\"{example}\" is read as one number; --format plotter reads two"),
        )
    };
    Some((
        format,
        Ambiguity {
            message,
            is_fatal: false,
        },
    ))
}
