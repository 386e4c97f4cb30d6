//! Converts text to a number, a timestamp or a label.

pub mod label;
mod notation;
pub mod number;
pub mod number_format;
pub mod plain;
pub mod time;
pub mod unit;

/// Skip reasons for values and lines. They appear in the summary and as JSON keys.
pub mod reason {
    pub const MISSING: &str = "missing value";
    pub const NOT_A_NUMBER: &str = "not a number";
    pub const ACCOUNTING_NEGATIVE: &str = "negative written as (1) or 1-";
    pub const NOT_FINITE: &str = "not finite";
    pub const AMBIGUOUS: &str = "ambiguous decimal mark";
    pub const INVALID_TIME: &str = "no readable time";
    pub const NO_FIELD: &str = "field absent";
    pub const NO_MATCH: &str = "pattern does not match";
    pub const FORMAT_MISMATCH: &str = "not in the format of the other lines";
    pub const WRONG_WIDTH: &str = "wrong number of columns";
    pub const NO_NUMBERS: &str = "a header or other text, but no readings";
    pub const PREAMBLE: &str = "text before the data";
    pub const METADATA: &str = "metadata row";
    pub const INCOMPLETE_JSON: &str = "JSON object that is unterminated or longer than 1 MiB";
    pub const SUMMARY: &str = "summary row";
    pub const TRUNCATED_LINE: &str = "torn line";
    pub const TOO_MANY_FIELDS: &str = "more than 1024 fields";
}
