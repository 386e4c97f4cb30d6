//! The units and the inferred decimal mark of one numeric field.

use std::sync::Arc;

use super::number::{self, MarkEvidence, Quantity};
use super::{notation, plain, reason};
use crate::decode::DecimalMark::{self, Comma, Point};
use crate::decode::scan::split_while;
use crate::types::{UNIT_MISMATCH, convert_to_seconds, find_base_unit, find_conversion_factor};

/// Maximum number of units in one field that do not convert to each other.
const MAX_UNITS: usize = 64;

/// A position in [`NumberFormat::list_units`], where 0 means no unit.
pub type UnitIndex = u8;

/// The missing-value markers given by `--missing`.
#[derive(Debug, Default)]
pub struct MissingMarkers {
    numbers: Vec<f64>,
    words: Vec<String>,
}

impl MissingMarkers {
    pub fn new(values: &[String]) -> Self {
        let numbers = values
            .iter()
            .filter_map(|text| number::parse(text.as_bytes()).ok());
        Self {
            numbers: numbers.map(|quantity| quantity.value).collect(),
            words: values.to_vec(),
        }
    }

    #[inline(always)]
    pub fn has_number(&self, value: f64) -> bool {
        !self.numbers.is_empty() && self.numbers.contains(&value)
    }

    /// Returns the index of the first of `values` that is a missing-value marker.
    pub fn find_first_marker(&self, values: &[f64]) -> Option<usize> {
        self.numbers.first()?;
        values.iter().position(|&value| self.has_number(value))
    }

    fn has_word(&self, text: &[u8]) -> bool {
        self.words
            .iter()
            .any(|word| word.as_bytes().eq_ignore_ascii_case(text))
    }
}

/// The inference state of a field's decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum DecimalMarkState {
    Unknown,
    /// Every value so far was ambiguous, and was parsed as a decimal.
    Assumed(DecimalMark),
    Observed(DecimalMark),
    Declared(DecimalMark),
    /// Both marks have occurred.
    Mixed,
}

/// How to parse `1,234` or `1.234` in a field whose decimal mark is unknown.
#[derive(Clone, Copy, Debug)]
pub enum DecimalMarkHint {
    /// Other fields of the input use this mark.
    OtherFields(DecimalMark),
    /// The delimiter is a semicolon, which implies decimal commas.
    Semicolons,
    /// Defer the decision to later values.
    Defer,
    None,
}

/// The number format of one field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NumberFormat {
    /// One unit for each quantity, to which its other prefixes are converted.
    units: Vec<Arc<str>>,
    /// Whether rows have been decoded, so that the entries of `units` must not change.
    pub has_fixed_units: bool,
    /// Whether `(12.5)` and `12.5-` are negative numbers, which they are not in a log or in line noise.
    pub has_accounting_negatives: bool,
    mark: DecimalMarkState,
    /// The decimal mark for [`plain::parse`], set after the first value.
    pub plain_mark: Option<u8>,
}

impl NumberFormat {
    pub fn new(declared: Option<DecimalMark>) -> Self {
        Self {
            units: Vec::new(),
            has_fixed_units: false,
            has_accounting_negatives: false,
            mark: declared.map_or(DecimalMarkState::Unknown, DecimalMarkState::Declared),
            plain_mark: None,
        }
    }

    pub fn has_units(&self) -> bool {
        !self.units.is_empty()
    }

    /// Returns the unit of each [`UnitIndex`].
    pub fn list_units(&self) -> Vec<Option<Arc<str>>> {
        [None]
            .into_iter()
            .chain(self.units.iter().cloned().map(Some))
            .collect()
    }

    /// Returns the decimal mark that an unambiguous value has established.
    pub fn get_observed_mark(&self) -> Option<DecimalMark> {
        match self.mark {
            DecimalMarkState::Observed(mark) => Some(mark),
            _ => None,
        }
    }

    /// Whether an ambiguous point was parsed as a decimal mark rather than a thousands separator.
    pub fn assumes_point(&self) -> bool {
        self.mark == DecimalMarkState::Assumed(Point)
    }

    /// Whether both decimal marks have occurred.
    pub fn is_mixed(&self) -> bool {
        self.mark == DecimalMarkState::Mixed
    }

    /// Parses one value and updates the format, or returns the skip reason.
    pub fn parse_value(
        &mut self,
        text: &[u8],
        missing: &MissingMarkers,
        hint: impl FnOnce() -> DecimalMarkHint,
    ) -> Result<(f64, UnitIndex), &'static str> {
        let text = text.trim_ascii();
        if missing.has_word(text) {
            return Err(reason::MISSING);
        }
        let converted;
        let quantity = match number::parse(text) {
            Ok(quantity) => quantity,
            Err(skip_reason) => match number::sum_nginx_list(text) {
                Some(value) => Quantity {
                    value,
                    unit: &[],
                    evidence: MarkEvidence::None,
                },
                None => {
                    converted = self.convert_notation(text).ok_or(skip_reason)?;
                    number::parse(&converted)?
                }
            },
        };
        let value = self.apply_mark(&quantity, hint)?;
        if missing.has_number(value) {
            return Err(reason::MISSING);
        }
        self.plain_mark = Some(match self.mark {
            DecimalMarkState::Unknown => plain::NO_MARK,
            DecimalMarkState::Assumed(Comma)
            | DecimalMarkState::Observed(Comma)
            | DecimalMarkState::Declared(Comma) => b',',
            _ => b'.',
        });
        self.apply_unit(value, quantity.unit)
    }

    /// Rewrites `text` if it has full-width forms, or is an accounting negative that this field accepts.
    pub fn convert_notation(&self, text: &[u8]) -> Option<Vec<u8>> {
        let ascii = notation::convert_full_width(text);
        let negative = self.has_accounting_negatives.then(|| {
            number::convert_accounting_negative(ascii.as_deref().unwrap_or(text).trim_ascii())
        });
        negative.flatten().or(ascii)
    }

    /// A shortcut of [`Self::parse_value`] for a plain decimal and a known unit that needs no prefix conversion.
    #[inline]
    pub fn parse_with_known_unit(&self, text: &[u8]) -> Option<(f64, UnitIndex)> {
        self.has_units().then_some(())?;
        let (digits, suffix) = split_while(text, |byte| matches!(byte, b','..=b'9'));
        let (value, suffix) = (
            plain::parse_decimal(digits, self.plain_mark?)?,
            suffix.trim_ascii(),
        );
        let (value, unit) =
            convert_to_seconds(value, suffix).map_or((value, suffix), |seconds| (seconds, b"s"));
        let index = self.units.iter().position(|known| {
            known.len() == unit.len() && known.bytes().eq(unit.iter().copied())
        })?;
        Some((value, index as UnitIndex + 1))
    }

    fn apply_mark(
        &mut self,
        quantity: &Quantity,
        hint: impl FnOnce() -> DecimalMarkHint,
    ) -> Result<f64, &'static str> {
        let written = match (quantity.evidence, self.mark) {
            (MarkEvidence::Ambiguous(written), _) => written,
            (MarkEvidence::Unambiguous(observed), DecimalMarkState::Declared(mark))
                if observed != mark =>
            {
                return Err(reason::NOT_A_NUMBER);
            }
            (
                MarkEvidence::Unambiguous(observed),
                DecimalMarkState::Assumed(mark) | DecimalMarkState::Observed(mark),
            ) if observed != mark => {
                self.mark = DecimalMarkState::Mixed;
                return Ok(quantity.value);
            }
            (MarkEvidence::Unambiguous(observed), DecimalMarkState::Unknown) => {
                self.mark = DecimalMarkState::Observed(observed);
                return Ok(quantity.value);
            }
            _ => return Ok(quantity.value),
        };
        if self.mark == DecimalMarkState::Unknown {
            self.mark = match (hint(), written) {
                (DecimalMarkHint::OtherFields(mark), _) => DecimalMarkState::Observed(mark),
                (DecimalMarkHint::Semicolons, _) | (DecimalMarkHint::None, Point) => {
                    DecimalMarkState::Assumed(written)
                }
                (DecimalMarkHint::Defer | DecimalMarkHint::None, _) => {
                    return Err(reason::AMBIGUOUS);
                }
            };
        }
        match self.mark {
            DecimalMarkState::Assumed(mark)
            | DecimalMarkState::Observed(mark)
            | DecimalMarkState::Declared(mark)
                if mark == written =>
            {
                Ok(quantity.value)
            }
            DecimalMarkState::Mixed if written == Point => Ok(quantity.value),
            DecimalMarkState::Observed(_) | DecimalMarkState::Declared(_)
                if quantity.unit == b"s" =>
            {
                Some(quantity.value * 1e3)
                    .filter(|value| value.is_finite())
                    .ok_or(reason::NOT_FINITE)
            }
            DecimalMarkState::Observed(_) | DecimalMarkState::Declared(_) => {
                Ok((quantity.value * 1e3).round())
            }
            _ => Err(reason::AMBIGUOUS),
        }
    }

    /// Converts `value` to the field's unit for its quantity. That is the first one written, or the
    /// base unit if the sample mixes prefixes.
    fn apply_unit(&mut self, value: f64, written: &[u8]) -> Result<(f64, UnitIndex), &'static str> {
        if written.is_empty() {
            return Ok((value, 0));
        }
        let written = String::from_utf8_lossy(written);
        for (known, index) in self.units.iter_mut().zip(1..) {
            let Some(mut factor) = find_conversion_factor(&written, known) else {
                continue;
            };
            if factor != 1.0
                && !self.has_fixed_units
                && let Some(base) = find_base_unit(known)
            {
                *known = base.into();
                factor = find_conversion_factor(&written, base).unwrap_or(factor);
            }
            return Some((value * factor, index))
                .filter(|(value, _)| value.is_finite())
                .ok_or(reason::NOT_FINITE);
        }
        if self.units.len() == MAX_UNITS {
            return Err(UNIT_MISMATCH);
        }
        self.units.push(written.into());
        Ok((value, self.units.len() as UnitIndex))
    }
}
