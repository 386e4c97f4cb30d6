//! The parsers of each line format. They fill a [`Record`], and do no detection.

mod access;
pub mod container;
mod indented_json;
pub mod influx;
pub mod json;
mod key_phrase;
mod nmea;
mod pairs;
mod partial_lines;
mod pattern;
mod prefix;
mod record;
mod split;
pub mod statsd;
mod table;
pub mod teleplot;
pub mod timestamp;

pub use indented_json::{IndentedJson, JoinOutcome};
pub use partial_lines::{FragmentOutcome, PartialLines};
pub use pattern::Pattern;
pub use record::{ByteRange, Pair, Record};
pub use split::{Delimiter, Splitter};
pub use table::{LEADING_TIMESTAMP_CELL, LineKind, Table, is_comment, strip_fields_directive};

use super::scan::Line;

/// The format of an input's lines.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "an input has one layout")]
pub enum Layout {
    Table(Table),
    Keyed(KeyedFormat),
    Pattern,
}

/// A format whose lines name their values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyedFormat {
    Json,
    /// JSON from a container runtime or journald, with the fields of its message.
    Container,
    Access,
    Teleplot,
    /// StatsD, or Teleplot over UDP, whose lines have no `>`. Both write `name:value|g`.
    Datagram,
    Influx,
    Nmea,
    Pairs,
    /// Pairs in which the comma of `a:1,2` always separates values.
    Plotter,
}

impl KeyedFormat {
    /// Whether the format finds pairs in free text, so that many other lines match it too.
    pub fn is_lenient(self) -> bool {
        matches!(self, Self::Pairs | Self::Plotter)
    }

    /// Parses `line` into `record`, and returns whether it matches this format.
    #[inline]
    pub fn parse(self, line: Line, record: &mut Record) -> bool {
        record.clear();
        match self {
            Self::Json => json::parse(line, record),
            Self::Container => container::parse(line, record),
            Self::Access => access::parse(line, record),
            Self::Teleplot => {
                line.bytes.starts_with(b">") && teleplot::parse(line.bytes, 1, record)
            }
            Self::Datagram => {
                statsd::parse(line.bytes, record) || teleplot::parse(line.bytes, 0, record)
            }
            Self::Influx => influx::parse(line, record),
            Self::Nmea => nmea::parse(line.bytes, record),
            Self::Pairs => pairs::parse(line, false, record),
            Self::Plotter => pairs::parse(line, true, record),
        }
    }
}
