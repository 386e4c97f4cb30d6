//! The fields that are decoded from an input, and the matching of input names to them.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::scan::split_while;
use super::value::number::CellKind;
use super::value::number_format::NumberFormat;
use super::value::time::{self, Rollover, TimestampParser, YearAnchor};
use crate::decode::{DecimalMark, DecodeOptions};
use crate::types::{FieldRequest, MissingFieldError, format_excerpt};

/// Maximum number of fields, including discovered ones.
const MAX_FIELDS: usize = 1024;
/// Maximum number of field names in an error message.
const MAX_LISTED_NAMES: usize = 64;

/// How closely a name in the input matches a requested name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameMatch {
    None,
    /// Part of the name matches, as `took` does in `request took` and `Inside` in `Inside (C)`.
    LastWord,
    /// The `time` of a logger's prefix, which yields to a reading of that name.
    Prefix,
    /// Equal except for case and surrounding whitespace.
    CaseInsensitive,
    Exact,
}

impl NameMatch {
    pub fn compare(requested_name: &str, name: &[u8]) -> Self {
        let is_equivalent = |name: &[u8]| {
            name.eq_ignore_ascii_case(requested_name.trim().as_bytes())
                || (!name.is_ascii()
                    && String::from_utf8_lossy(name).trim().to_lowercase()
                        == requested_name.trim().to_lowercase())
        };
        let without_unit = split_while(name, |byte| !b"([".contains(&byte))
            .0
            .trim_ascii();
        if requested_name.is_empty() {
            Self::None
        } else if name == requested_name.as_bytes() {
            Self::Exact
        } else if is_equivalent(name.trim_ascii()) {
            Self::CaseInsensitive
        } else if name
            .rsplit(|&byte| byte == b' ')
            .next()
            .is_some_and(is_equivalent)
            || is_equivalent(without_unit)
        {
            Self::LastWord
        } else {
            Self::None
        }
    }
}

/// The role of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Value,
    Label,
    /// The date that belongs to a time of day in another field.
    Date,
    Time,
    /// Not requested, and without a number so far. Holds its count of dates, addresses or IDs.
    Candidate(u8),
    /// Not requested, and not numeric.
    Ignored,
}

/// What the values of a requested field are. Its first valid value decides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Unknown,
    Number,
    /// Timestamps, which are decoded as Unix seconds.
    Timestamp(Box<TimestampParser>),
}

/// One decoded field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// The requested name, or the input's bytes for a discovered field. Empty for an undetected time.
    pub key: Arc<[u8]>,
    /// Its name as the input spells it, once found.
    pub name: Arc<str>,
    /// The best name match in the input so far.
    pub name_match: NameMatch,
    pub role: Role,
    /// Whether a word is a value.
    pub is_categorical: bool,
    /// Whether an input may lack the field.
    pub is_optional: bool,
    /// The whole of `--time DATE,TIME`, which may be one column's name.
    pub joined_name: Option<Arc<str>>,
    /// The input's key, if only part of it matches.
    pub partially_matched_key: Option<Arc<[u8]>>,
    /// Whether the user has been told that some of its values are ambiguous.
    pub has_warned: bool,
    pub value_kind: ValueKind,
    pub number_format: NumberFormat,
}

impl Field {
    fn new(key: &[u8], role: Role, decimal: Option<DecimalMark>) -> Self {
        Self {
            key: key.into(),
            name: String::from_utf8_lossy(key).trim().into(),
            name_match: NameMatch::None,
            role,
            is_categorical: false,
            // The input's name stands in for a missing label `file`.
            is_optional: key.is_empty() || (role == Role::Label && key == b"file"),
            joined_name: None,
            partially_matched_key: None,
            has_warned: false,
            value_kind: ValueKind::Unknown,
            number_format: NumberFormat::new(decimal),
        }
    }

    /// Requests the field `key` in place of the current one.
    pub fn set_key(&mut self, key: &[u8]) {
        *self = Self {
            is_optional: true,
            ..Self::new(key, self.role, None)
        };
    }

    /// Returns the requested name.
    pub fn get_requested_name(&self) -> &str {
        str::from_utf8(&self.key).unwrap_or(&self.name)
    }

    /// Returns the zero-based column index, if the requested name is `2` or `column 2`.
    pub fn get_column_index(&self) -> Option<usize> {
        let name = self.get_requested_name().trim();
        name.strip_prefix("column ")
            .unwrap_or(name)
            .parse::<usize>()
            .ok()?
            .checked_sub(1)
    }

    /// Updates the role of a candidate field from one more of its values.
    pub fn update_role(&mut self, text: &[u8]) {
        let Role::Candidate(identifier_count) = self.role else {
            return;
        };
        let converted = self.number_format.convert_notation(text);
        self.role = match CellKind::classify(converted.as_deref().unwrap_or(text)) {
            CellKind::Number => Role::Value,
            CellKind::Identifier if identifier_count == 2 => Role::Ignored,
            CellKind::Identifier => Role::Candidate(identifier_count + 1),
            CellKind::Missing | CellKind::Text => return,
        };
    }
}

/// The requested values, labels, date and time, in that order, and then the fields discovered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fields {
    pub all: Vec<Field>,
    /// The number of requested fields.
    pub requested: usize,
    /// Whether all numeric fields are requested.
    pub discovers_fields: bool,
    pub timestamp_parser: TimestampParser,
    /// The bits of the latest time, for NMEA sentences that have none.
    pub latest_time_bits: Option<u64>,
    /// Field names seen in the input, for the error message about a missing field.
    available_names: Vec<String>,
    decimal: Option<DecimalMark>,
}

impl Fields {
    pub fn new(options: &DecodeOptions, request: &FieldRequest, year_anchor: &YearAnchor) -> Self {
        let create_field = |name: &str, role| Field::new(name.as_bytes(), role, options.decimal);
        let values = request
            .values
            .iter()
            .enumerate()
            .map(|(index, name)| Field {
                is_categorical: request.categorical_columns.contains(&index),
                ..create_field(name, Role::Value)
            });
        let labels = request
            .labels
            .iter()
            .map(|name| create_field(name, Role::Label));
        let mut all: Vec<Field> = values.chain(labels).collect();
        if let Some(name) = request
            .time
            .as_deref()
            .or(request.detects_time.then_some(""))
        {
            let (date, time) = name.split_once(',').unwrap_or(("", name));
            all.extend(
                [(date, Role::Date), (time, Role::Time)].map(|(part, role)| Field {
                    joined_name: name.contains(',').then(|| name.into()),
                    ..create_field(part, role)
                }),
            );
        }
        Self {
            requested: all.len(),
            all,
            discovers_fields: request.all_numeric_fields,
            timestamp_parser: TimestampParser::new(
                options.time_format.clone(),
                year_anchor.clone(),
            ),
            latest_time_bits: None,
            available_names: Vec::new(),
            decimal: options.decimal,
        }
    }

    pub fn requested(&self) -> &[Field] {
        &self.all[..self.requested]
    }

    /// Returns the date and time fields, if a time was requested or may be detected.
    pub fn get_time_fields_mut(&mut self) -> Option<&mut [Field; 2]> {
        self.all[..self.requested]
            .last_chunk_mut()
            .filter(|[_, time]| time.role == Role::Time)
    }

    /// Whether rows have a time, requested or detected.
    #[inline(always)]
    pub fn has_time(&self) -> bool {
        self.requested()
            .last()
            .is_some_and(|field| field.role == Role::Time && !field.key.is_empty())
    }

    /// Adopts the formats that a pass over the sample has inferred, before the sample is decoded.
    pub fn adopt_inferred_formats(&mut self, mut inferred: Self) {
        inferred
            .timestamp_parser
            .rollover
            .restore_position(&self.timestamp_parser.rollover);
        inferred.latest_time_bits = self.latest_time_bits;
        for field in &mut inferred.all {
            field.number_format.has_fixed_units = true;
            if let ValueKind::Timestamp(parser) = &mut field.value_kind {
                parser.rollover.restore_position(&Rollover::default());
            }
        }
        *self = inferred;
    }

    /// Returns the requested fields that have not occurred in the input.
    pub fn iter_missing_fields(&self) -> impl Iterator<Item = &Field> {
        self.requested()
            .iter()
            .filter(|field| field.name_match == NameMatch::None && !field.is_optional)
    }

    /// Returns a counter that increases whenever the name matching changes.
    pub fn get_revision(&self) -> usize {
        self.all.len()
            + self
                .requested()
                .iter()
                .map(|field| field.name_match as usize)
                .sum::<usize>()
    }

    /// Whether `name` matches a requested field.
    pub fn is_requested(&self, name: &[u8], min_match: NameMatch) -> bool {
        self.requested()
            .iter()
            .any(|field| NameMatch::compare(field.get_requested_name(), name) >= min_match)
    }

    /// Whether a value was requested by name rather than by column number.
    pub fn has_named_value(&self) -> bool {
        let named = |field: &Field| field.role == Role::Value && field.get_column_index().is_none();
        self.requested().iter().any(named)
    }

    /// Records that the input's `name` matches the requested field at `index`.
    pub fn record_match(&mut self, index: usize, name: &[u8], name_match: NameMatch) {
        let field = &mut self.all[index];
        field.name_match = name_match;
        if name_match == NameMatch::LastWord {
            field.partially_matched_key = Some(name.into());
        } else {
            field.name = String::from_utf8_lossy(name).trim().into();
        }
        if field.role == Role::Time && self.timestamp_parser.format.is_none() {
            self.timestamp_parser.format = time::find_unit_in_name(&field.name).map(str::to_owned);
        }
    }

    /// The index of the discovered field `key`.
    pub fn find_discovered(&self, key: &[u8]) -> Option<usize> {
        (self.requested..self.all.len()).find(|&index| *self.all[index].key == *key)
    }

    /// The index of the discovered field `key`, which is added unless there are too many.
    pub fn discover_field(&mut self, key: &[u8]) -> Option<usize> {
        let known = self.find_discovered(key);
        if known.is_some() || !self.has_capacity() {
            return known;
        }
        self.all.push(Field {
            name_match: NameMatch::Exact,
            value_kind: ValueKind::Number,
            ..Field::new(key, Role::Candidate(0), self.decimal)
        });
        Some(self.all.len() - 1)
    }

    /// Whether another field can be discovered.
    pub fn has_capacity(&self) -> bool {
        self.all.len() < MAX_FIELDS
    }

    /// Records a field name of the input.
    pub fn record_available_name(&mut self, name: &[u8]) {
        let name = name.trim_ascii();
        if self.available_names.len() < MAX_LISTED_NAMES
            && !self
                .available_names
                .iter()
                .any(|known| known.as_bytes() == name)
        {
            let name = String::from_utf8_lossy(name).into_owned();
            if !name.is_empty() && !self.available_names.contains(&name) {
                self.available_names.push(name);
            }
        }
    }

    /// Clears the recorded field names.
    pub fn clear_available_names(&mut self) {
        self.available_names.clear();
    }

    /// Fails, listing the available names, unless every requested field was found.
    pub fn ensure_found(&self) -> Result<()> {
        let unfound: Vec<_> = self
            .iter_missing_fields()
            .map(|field| quote_excerpt(field.get_requested_name()))
            .collect();
        if unfound.is_empty() {
            return Ok(());
        }
        let unfound = unfound.join(" or ");
        if self.available_names.is_empty() {
            bail!(MissingFieldError(format!(
                "no field {unfound}: no line has named fields; --pattern can extract them"
            )));
        }
        let available_names: Vec<_> = self
            .available_names
            .iter()
            .map(|name| quote_excerpt(name))
            .collect();
        let more = if available_names.len() == MAX_LISTED_NAMES {
            " and more"
        } else {
            ""
        };
        let hint = if available_names.len() == 1 {
            "; --pattern can extract others"
        } else {
            ""
        };
        bail!(MissingFieldError(format!(
            "no field {unfound}; the input has {}{more}{hint}",
            available_names.join(", ")
        )))
    }
}

/// Returns a quoted excerpt of `text` for a message.
pub fn quote_excerpt(text: &str) -> String {
    format!("\"{}\"", format_excerpt(text.as_bytes()))
}
