//! One `--where` condition.

use crate::types::parse_duration;
use regex::Regex;
use std::str::FromStr;

const SYNTAX_HINT: &str =
    "expected FIELD OP VALUE, such as 'status < 500'; OP is =, !=, <, <=, >, >=, ~ or !~";
/// Longer operators come first, since the first match is taken.
const OPERATORS: [&str; 10] = ["<=", ">=", "==", "!=", "!~", "=~", "<", ">", "=", "~"];

#[derive(Clone, Debug)]
enum Predicate {
    /// A number from the first bound to the second, inclusive.
    Range(f64, f64),
    Text(String),
    Pattern(Regex),
}

/// A test of one field of a row.
#[derive(Clone, Debug)]
pub struct Condition {
    /// The field, as the user typed it.
    pub field: String,
    predicate: Predicate,
    /// Whether the operator is `!=` or `!~`, which a row without the field satisfies.
    is_negated: bool,
}

impl Condition {
    /// Whether the field is compared as a number, and not as text.
    pub fn is_numeric(&self) -> bool {
        matches!(self.predicate, Predicate::Range(..))
    }

    /// Whether words in the field are expected, and so are not bad values.
    pub(super) fn is_equality(&self) -> bool {
        matches!(self.predicate, Predicate::Range(low, high) if low == high)
    }

    /// Whether a field with the text `label` satisfies the condition.
    pub fn matches_label(&self, label: &str) -> bool {
        let is_match = match &self.predicate {
            Predicate::Range(low, high) => {
                parse_quantity(label).is_some_and(|value| (*low..=*high).contains(&value))
            }
            Predicate::Text(text) => label == text,
            Predicate::Pattern(pattern) => pattern.is_match(label),
        };
        is_match != self.is_negated
    }

    /// Clears `is_kept` for each of `values` that fails a numeric condition.
    pub(super) fn test_values(&self, values: &[f64], is_kept: &mut [bool]) {
        if let Predicate::Range(low, high) = self.predicate {
            for (is_kept, &value) in is_kept.iter_mut().zip(values) {
                *is_kept &= ((low <= value) & (value <= high)) != self.is_negated;
            }
        }
    }
}

/// Parses a number, or a duration in seconds.
fn parse_quantity(text: &str) -> Option<f64> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite());
    let parse_time = || parse_duration(text).ok().filter(|_| !text.contains(':'));
    number.or_else(|| parse_time().map(|time| time.as_nanos() as f64 / 1e9))
}

/// Whether `text` is an identifier that a comparison of numbers would confuse with others.
fn is_numeric_identifier(text: &str) -> bool {
    let has_leading_zero = matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]);
    has_leading_zero || text.len() > 15 && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn strip_quotes(text: &str) -> Option<&str> {
    ['"', '\'', '`']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

/// Splits a condition into its field, operator and value.
fn split_condition(text: &str) -> Option<(&str, &'static str, &str)> {
    let (field, rest) = text.split_at(text.find(['=', '!', '<', '>', '~'])?);
    let operator = OPERATORS
        .into_iter()
        .find(|operator| rest.starts_with(operator))?;
    Some((field.trim(), operator, rest[operator.len()..].trim()))
}

/// Returns the condition `text` with one space on each side of its operator.
pub fn normalize_condition(text: &str) -> String {
    match split_condition(text) {
        Some((field, operator, value)) => format!("{field} {operator} {value}"),
        None => text.into(),
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (field, operator, value) = split_condition(text).ok_or(SYNTAX_HINT)?;
        let quoted_value = strip_quotes(value);
        let is_pattern = operator.contains('~');
        if field.is_empty() || !is_pattern && value.starts_with(['=', '<', '>']) {
            return Err(SYNTAX_HINT.into());
        }
        let has_conjunction = [" and ", " or ", " AND ", " OR ", "&&", "||"]
            .iter()
            .any(|word| value.contains(word));
        if !is_pattern
            && quoted_value.is_none()
            && has_conjunction
            && value.contains(['=', '<', '>', '~'])
        {
            return Err("one --where is one condition; repeat it to require several, or use ~ with a|b for alternatives".into());
        }
        let predicate = match (parse_quantity(value), operator) {
            _ if is_pattern => Predicate::Pattern(
                Regex::new(quoted_value.unwrap_or(value)).map_err(|error| error.to_string())?,
            ),
            (Some(number), "=" | "==" | "!=") if !is_numeric_identifier(value) => {
                Predicate::Range(number, number)
            }
            (_, "=" | "==" | "!=") => Predicate::Text(quoted_value.unwrap_or(value).into()),
            (Some(number), "<") => Predicate::Range(f64::MIN, number.next_down()),
            (Some(number), "<=") => Predicate::Range(f64::MIN, number),
            (Some(number), ">") => Predicate::Range(number.next_up(), f64::MAX),
            (Some(number), _) => Predicate::Range(number, f64::MAX),
            (None, _) => {
                return Err(format!(
                    "{operator} compares with a number or a duration such as 250ms, and `{value}` is neither; for times, use --since and --until"
                ));
            }
        };
        Ok(Self {
            field: strip_quotes(field).unwrap_or(field).into(),
            predicate,
            is_negated: operator.starts_with('!'),
        })
    }
}
