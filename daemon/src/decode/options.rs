//! Flags that control how lines are decoded.

use clap::{Args, ValueEnum};
use regex::bytes::Regex;

/// How lines are decoded.
#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct DecodeOptions {
    /// The line format, if it is detected incorrectly
    #[arg(long, value_enum, help_heading = "Input")]
    pub format: Option<Format>,

    /// Take fields from the named groups of a regular expression, such as `took (?<ms>\d+)`
    #[arg(long, value_name = "REGEX", conflicts_with = "format", value_parser = Regex::new)]
    #[arg(allow_hyphen_values = true, help_heading = "Input")]
    pub pattern: Option<Regex>,

    /// A value that stands for "no reading", such as -999; may be repeated
    #[arg(
        long,
        value_name = "VALUE",
        allow_hyphen_values = true,
        help_heading = "Input"
    )]
    pub missing: Vec<String>,

    /// The decimal mark, for numbers such as 1,234 that can be read two ways
    #[arg(long, value_enum, value_name = "MARK", help_heading = "Input")]
    pub decimal: Option<DecimalMark>,

    /// How times are written, such as '%d/%m/%Y %H:%M', or s, ms, us, ns or a tick rate such as 32768Hz for plain numbers
    #[arg(long, value_name = "FORMAT", help_heading = "Input")]
    pub time_format: Option<String>,

    /// Group paths that differ only in ids: /users/17?tab=2 becomes /users/:id
    #[arg(long, help_heading = "Input")]
    pub fold_ids: bool,
}

/// A text line format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// One number a line
    Numbers,
    /// A table with commas
    Csv,
    /// A table with tabs
    Tsv,
    /// A table with semicolons
    Semicolons,
    /// A table with vertical bars
    Bars,
    /// A table with runs of spaces
    Spaces,
    /// name=value or name:value pairs, after any timestamp, syslog header, ESP-IDF or Zephyr prefix
    #[value(aliases = ["logfmt", "arduino", "esp-idf", "zephyr", "syslog"])]
    Pairs,
    /// Pairs in which a comma always separates values, as in Max:1023,512
    Plotter,
    /// Teleplot's >name:value
    Teleplot,
    /// A JSON object a line
    #[value(aliases = ["jsonl", "ndjson"])]
    Json,
    /// InfluxDB line protocol
    Influx,
    /// NMEA 0183 sentences
    Nmea,
    /// An access log in the common or combined format
    #[value(aliases = ["common", "combined"])]
    Access,
    /// StatsD's name:value|ms
    Statsd,
    /// JSON records of Docker or journald, with the fields of their message
    #[value(aliases = ["docker", "journald"])]
    Container,
}

/// The decimal separator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}
