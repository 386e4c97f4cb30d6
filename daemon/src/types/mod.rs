//! Data types that more than one stage uses. This module imports no other.

mod batch;
mod chunk;
mod file_offset;
mod frame;
mod input_stats;
mod instant;
mod joint_fields;
mod listen_address;
mod missing_field;
mod origin;
mod rows_or_duration;
mod series_id;
mod settings;
mod time_range;
mod topic;
mod unit;

pub use batch::{
    Batch, Column, FieldRequest, Groups, INVALID_VALUE_NAN, decode_category, encode_category,
    has_nan, is_invalid_value, is_usable_value,
};
pub use chunk::{Chunk, LINE_TOO_LONG, MAX_LINE_BYTES};
pub use file_offset::{FileOffset, Fingerprint, record_offset};
pub use frame::{DeviceSketch, DeviceSpline, Frame, Message};
pub use input_stats::{InputStats, SkipStats, format_excerpt};
pub use instant::parse_instant;
pub use joint_fields::{JoinMode, JointFields};
pub use listen_address::parse_listen_address;
pub use missing_field::MissingFieldError;
pub use origin::Origin;
pub use rows_or_duration::{RowsOrDuration, parse_duration, seconds_to_ticks};
pub use series_id::SeriesId;
pub use settings::{Settings, build_flag_command};
pub use time_range::{TimeRange, get_unix_time, ticks_to_seconds};
pub use topic::Topic;
pub use unit::{
    RowUnits, UNIT_MISMATCH, convert_to_seconds, find_base_unit, find_conversion_factor,
    is_common_unit,
};
