//! Builds a batch from the cells of successive lines.

use std::mem;

use anyhow::anyhow;

use super::Decoder;
use super::column_builder::ColumnBuilder;
use super::fields::{Field, Fields, Role, ValueKind};
use super::scan::Line;
use super::value::label::LabelInterner;
use super::value::number::CellKind;
use super::value::number_format::{DecimalMarkHint, MissingMarkers, UnitIndex};
use super::value::time::{
    self, Rollover, TimestampCache, TimestampError, TimestampKind, TimestampParser,
};
use super::value::{plain, reason};
use crate::types::{
    Batch, INVALID_VALUE_NAN, InputStats, encode_category, format_excerpt, is_usable_value,
};

/// Maps a field to an index among a line's cells or pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    pub field: usize,
    pub cell: usize,
}

/// The cell indices of a row's fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bindings {
    /// The values, at most one for each field.
    pub values: Vec<Binding>,
    /// For each requested label.
    pub labels: Vec<Option<usize>>,
    pub date: Option<usize>,
    pub time: Option<usize>,
}

impl Bindings {
    /// Removes all bindings.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.values.clear();
        self.labels.clear();
        (self.date, self.time) = (None, None);
    }
}

/// The context in which an ambiguous value is parsed.
#[derive(Clone, Copy, Debug, Default)]
pub struct ParseContext {
    /// The rows are discarded, and only the inferred field formats are kept.
    pub is_inference_pass: bool,
    /// The input is a table with semicolons.
    pub has_semicolon_delimiter: bool,
    /// A live input has a confirmed layout, so an ambiguous value is skipped instead of fatal.
    pub is_confirmed_live_input: bool,
}

/// A batch under construction.
pub struct BatchBuilder<'a> {
    decoder: &'a Decoder,
    row_count: usize,
    /// For each field. Each is padded with NaN only when it gets a value.
    columns: Vec<ColumnBuilder>,
    pub labels: LabelInterner,
    pub times: Vec<f64>,
    pub timestamp_cache: TimestampCache,
    /// The text of a date and a time from two fields.
    joined_time: Vec<u8>,
    /// The skip reasons of the current line's invalid values.
    value_errors: Vec<&'static str>,
    pub context: ParseContext,
    pub stats: InputStats,
    pub notices: Vec<String>,
    /// The error that ends the input.
    pub error: Option<anyhow::Error>,
}

impl<'a> BatchBuilder<'a> {
    pub fn new(decoder: &'a Decoder) -> Self {
        Self {
            decoder,
            row_count: 0,
            columns: Vec::new(),
            labels: decoder.take_pooled_interner(),
            times: if decoder.request.time.is_some() || decoder.request.detects_time {
                decoder.take_pooled_column()
            } else {
                Vec::new()
            },
            timestamp_cache: TimestampCache::default(),
            joined_time: Vec::new(),
            value_errors: Vec::new(),
            context: ParseContext::default(),
            stats: InputStats::default(),
            notices: Vec::new(),
            error: None,
        }
    }

    /// Adds a row, and returns whether it has a value. [`Self::end_line`] must follow.
    #[inline(always)]
    pub fn add_row<'t>(
        &mut self,
        fields: &mut Fields,
        bindings: &Bindings,
        text: impl Fn(usize) -> &'t [u8] + Copy,
    ) -> bool {
        if fields.has_time() && !self.add_time(fields, bindings, text) {
            return false;
        }
        let mut used = false;
        for &Binding { field, cell } in &bindings.values {
            let (known, text) = (&fields.all[field], text(cell));
            let plain_value = match known.number_format.plain_mark {
                Some(mark) => plain::parse(text, mark),
                None => None,
            };
            let quick_value = plain_value
                .map(|value| (value, 0))
                .or_else(|| known.number_format.parse_with_known_unit(text));
            let (value, unit) = match quick_value {
                Some((value, unit)) if !self.decoder.missing.has_number(value) => (value, unit),
                _ if known.role != Role::Value && !may_become_numeric(known, text) => continue,
                _ => match self.parse_general_value(fields, field, text) {
                    Some(value) => value,
                    None => continue,
                },
            };
            used |= is_usable_value(value);
            self.get_padded_column(field).push_value(value, unit);
        }
        if !bindings.labels.is_empty() {
            self.labels.push_row(
                bindings
                    .labels
                    .iter()
                    .map(|cell| cell.map_or(&[][..], text)),
            );
        }
        self.row_count += 1;
        used
    }

    pub fn missing(&self) -> &MissingMarkers {
        &self.decoder.missing
    }

    /// Adds `count` lines that are each one valid row, from the values and units of each field.
    pub fn add_columns<'v>(
        &mut self,
        count: usize,
        columns: impl Iterator<Item = (usize, &'v [f64], &'v [UnitIndex])>,
    ) {
        for (field, values, units) in columns {
            self.get_padded_column(field)
                .extend_values(&values[..count], &units[..count]);
        }
        self.row_count += count;
        self.stats.lines += count as u64;
        self.stats.used += count as u64;
    }

    /// Counts a line as used or skipped, and counts its invalid values.
    #[inline(always)]
    pub fn end_line(&mut self, used: bool, line: &[u8]) {
        if !used {
            self.stats
                .skip_line(self.value_errors.first().unwrap_or(&reason::NO_FIELD), line);
            return self.value_errors.clear();
        }
        self.stats.used += 1;
        while let Some(skip_reason) = self.value_errors.pop() {
            self.stats.skip_value(skip_reason, line);
        }
    }

    /// Records an invalid value in the current line.
    pub fn record_value_error(&mut self, reason: &'static str) {
        self.value_errors.push(reason);
    }

    /// Ends the input with `error`, unless it already has one.
    pub fn set_error(&mut self, error: anyhow::Error) {
        self.error.get_or_insert(error);
    }

    /// Returns the values of `field`, padded up to the current row.
    #[inline(always)]
    fn get_padded_column(&mut self, field: usize) -> &mut ColumnBuilder {
        if self
            .columns
            .get(field)
            .is_none_or(|column| column.values.len() != self.row_count || column.values.is_empty())
        {
            self.pad_column(field);
        }
        &mut self.columns[field]
    }

    fn pad_column(&mut self, field: usize) {
        if self.columns.len() <= field {
            self.columns.resize_with(field + 1, ColumnBuilder::default);
        }
        if self.columns[field].values.capacity() == 0 {
            self.columns[field].values = self.decoder.take_pooled_column();
        }
        self.columns[field].values.resize(self.row_count, f64::NAN);
    }

    /// Parses a value that is not a plain decimal. `None` means that the field is not numeric.
    #[inline(never)]
    fn parse_general_value(
        &mut self,
        fields: &mut Fields,
        index: usize,
        text: &[u8],
    ) -> Option<(f64, UnitIndex)> {
        if let Some(time) = self.parse_timestamp_value(fields, index, text) {
            return Some((time, 0));
        }
        let is_requested = index < fields.requested;
        let (before, rest) = fields.all.split_at_mut(index);
        let (field, after) = rest.split_first_mut()?;
        field.update_role(text);
        if field.role != Role::Value {
            return None;
        }
        let context = self.context;
        let hint = || {
            let observed_mark = before
                .iter()
                .chain(&*after)
                .find_map(|other| other.number_format.get_observed_mark());
            match observed_mark {
                _ if context.is_inference_pass => DecimalMarkHint::Defer,
                Some(mark) => DecimalMarkHint::OtherFields(mark),
                None if context.has_semicolon_delimiter => DecimalMarkHint::Semicolons,
                None => DecimalMarkHint::None,
            }
        };
        let (assumed, mixed) = (
            field.number_format.assumes_point(),
            field.number_format.is_mixed(),
        );
        let result = field
            .number_format
            .parse_value(text, &self.decoder.missing, hint);
        if field.is_categorical && result == Err(reason::NOT_A_NUMBER) {
            return Some((encode_category(text.trim_ascii()), 0));
        }
        let format_ambiguity = |problem: &str| {
            let (text, name) = (
                format_excerpt(text.trim_ascii()),
                format_excerpt(field.name.as_bytes()),
            );
            format!("{text} in {name} {problem}; specify --decimal point or --decimal comma")
        };
        if context.has_semicolon_delimiter && !assumed && field.number_format.assumes_point() {
            self.notices.push(format_ambiguity(
                "is read as a decimal, but its point may be a thousands separator",
            ));
        } else if !mixed && field.number_format.is_mixed() {
            self.notices.push(format_ambiguity(
                "has a different decimal mark from earlier values",
            ));
        }
        let skip_reason = match result {
            Ok(value) => return Some(value),
            Err(skip_reason) => skip_reason,
        };
        if skip_reason == reason::AMBIGUOUS && !context.is_inference_pass {
            let problem =
                "is ambiguous: its separator may be a thousands separator or a decimal mark";
            let is_only_field = before
                .iter()
                .chain(&*after)
                .all(|other| other.role != Role::Value);
            if (is_requested || is_only_field) && !context.is_confirmed_live_input {
                self.set_error(anyhow!(format_ambiguity(problem)));
            } else if !field.has_warned {
                self.notices.push(format_ambiguity(&format!(
                    "{problem}, so such values are skipped"
                )));
                field.has_warned = true;
            }
        }
        self.value_errors.push(skip_reason);
        Some((
            if skip_reason == reason::MISSING {
                f64::NAN
            } else {
                INVALID_VALUE_NAN
            },
            0,
        ))
    }

    /// Parses `text` if the field at `index` holds timestamps, as the x of a regression may.
    fn parse_timestamp_value(
        &mut self,
        fields: &mut Fields,
        index: usize,
        text: &[u8],
    ) -> Option<f64> {
        let field = &mut fields.all[index];
        if field.value_kind == ValueKind::Unknown {
            let mut parser = Box::new(fields.timestamp_parser.clone());
            parser.format.take_if(|format| !format.contains('%'));
            let is_number = CellKind::classify(text) == CellKind::Number;
            let is_timestamp = match is_number {
                true => {
                    TimestampKind::classify(text) == Some(TimestampKind::DateTime)
                        || (parser.is_nmea && *field.key == *b"time")
                }
                false => parser.parse_timestamp(text) != Err(TimestampError::Malformed),
            };
            if is_timestamp {
                field.value_kind = ValueKind::Timestamp(parser);
            } else if is_number {
                field.value_kind = ValueKind::Number;
            }
        }
        let ValueKind::Timestamp(parser) = &mut field.value_kind else {
            return None;
        };
        // A duration such as `13:00:00` does not wrap at midnight.
        if !time::is_timestamp_name(field.name.as_bytes()) {
            parser.rollover.restore_position(&Rollover::default());
        }
        let result = self
            .get_padded_column(index)
            .timestamp_cache
            .parse_timestamp(parser, Line::new(text));
        Some(result.unwrap_or_else(|error| {
            self.record_time_error(error, text);
            INVALID_VALUE_NAN
        }))
    }

    /// Parses the time of a row.
    #[inline(always)]
    pub fn parse_time<'t>(
        &mut self,
        fields: &mut Fields,
        bindings: &Bindings,
        text: impl Fn(usize) -> &'t [u8],
    ) -> Result<f64, TimestampError> {
        let time = bindings.time.map(&text).unwrap_or_default();
        if fields.timestamp_parser.is_nmea && time.is_empty() {
            return fields
                .latest_time_bits
                .map(f64::from_bits)
                .ok_or(TimestampError::Malformed);
        }
        let parser = &mut fields.timestamp_parser;
        let time = match bindings.date {
            Some(date) => self.parse_date_and_time(parser, text(date), time)?,
            None => self
                .timestamp_cache
                .parse_timestamp(parser, Line::new(time))?,
        };
        fields.latest_time_bits = parser.is_nmea.then_some(time.to_bits());
        Ok(time)
    }

    /// Parses a timestamp from two fields.
    pub fn parse_date_and_time(
        &mut self,
        parser: &mut TimestampParser,
        date: &[u8],
        time: &[u8],
    ) -> Result<f64, TimestampError> {
        if date.trim_ascii().is_empty() || time.trim_ascii().is_empty() {
            return Err(TimestampError::Malformed);
        }
        time::join_date_and_time(date, time, &mut self.joined_time);
        self.timestamp_cache
            .parse_timestamp(parser, Line::new(&self.joined_time))
    }

    #[inline(never)]
    fn add_time<'t>(
        &mut self,
        fields: &mut Fields,
        bindings: &Bindings,
        text: impl Fn(usize) -> &'t [u8] + Copy,
    ) -> bool {
        let first_cell = || {
            bindings
                .date
                .or(bindings.time)
                .map(text)
                .unwrap_or_default()
        };
        let time = match self.parse_time(fields, bindings, text) {
            Ok(time) => time,
            Err(error) => {
                self.record_time_error(error, first_cell());
                return false;
            }
        };
        if !self.context.is_inference_pass
            && fields
                .timestamp_parser
                .check_first_for_serial_date(first_cell())
        {
            let text = format_excerpt(first_cell());
            self.notices.push(format!("the time {text} is read as seconds; if it is a spreadsheet's date, add --time-format days"));
        }
        // Rows from before a timestamp was detected take the first one.
        self.times.resize(self.row_count + 1, time);
        true
    }

    #[cold]
    fn record_time_error(&mut self, error: TimestampError, text: &[u8]) {
        self.value_errors.push(reason::INVALID_TIME);
        let problem = match error {
            TimestampError::AmbiguousDate => {
                "is ambiguous: the day may come first or second; specify --time-format, such as '%d/%m/%Y %H:%M'"
            }
            TimestampError::UnknownTickRate => {
                "depends on the board's tick rate; specify --time-format, such as 32768Hz or ms"
            }
            TimestampError::Malformed => return,
        };
        if !self.context.is_inference_pass {
            self.set_error(anyhow!("the timestamp {} {problem}", format_excerpt(text)));
        }
    }

    /// Returns the completed batch.
    pub fn finish_batch(&mut self, fields: &Fields) -> Batch {
        let mut columns = Vec::new();
        for (index, field) in fields.all.iter().enumerate() {
            let has_values = self
                .columns
                .get(index)
                .is_some_and(|column| !column.values.is_empty());
            if field.role == Role::Value && (index < fields.requested || has_values) {
                columns.push(mem::take(self.get_padded_column(index)).finish_column(field));
            }
        }
        let labels = fields
            .requested()
            .iter()
            .filter(|field| field.role == Role::Label);
        let names: Vec<_> = labels.map(|field| field.name.clone()).collect();
        Batch {
            row_count: self.row_count,
            columns,
            groups: (!names.is_empty()).then(|| self.labels.finish_batch(names)),
            times: (fields.has_time() && self.times.len() == self.row_count)
                .then(|| mem::take(&mut self.times)),
            stats: mem::take(&mut self.stats),
            is_recorded: false,
            has_wall_clock_times: false,
            position: None,
            frames: Vec::new(),
        }
    }
}

/// A cheap pre-check that avoids parsing text columns.
#[inline(always)]
fn may_become_numeric(field: &Field, text: &[u8]) -> bool {
    field.role != Role::Ignored
        && text
            .first()
            .is_some_and(|first| !first.is_ascii_alphabetic())
}
