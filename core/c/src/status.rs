//! Status codes.

use densight_core::neighbours::{InvalidRowError, SettingsError};
use densight_core::sketch::{InsertError, RangeError};
use densight_core::wire;

/// The result of every function.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(i32)]
pub enum Status {
    /// Success.
    Ok = 0,
    /// A sample is NaN or infinite, and was not inserted.
    NotFinite = 1,
    /// A sample is outside the declared range, and was only counted.
    OutOfRange = 2,
    /// An argument is outside its documented range.
    InvalidArgument = 3,
    /// A pointer is null.
    NullPointer = 4,
    /// An object has not been passed to its init function.
    Uninitialized = 5,
    /// There are too few samples for a result.
    NoData = 6,
    /// The frame or record does not fit the buffer.
    BufferTooSmall = 7,
    /// The bytes do not start with a record, as in erased flash. The object is unchanged.
    NoRecord = 8,
    /// The record is truncated or fails its checksum. The object is unchanged.
    CorruptRecord = 9,
    /// The record is from a newer release. The object is unchanged.
    UnsupportedVersion = 10,
    /// The record is of another type. The object is cleared.
    WrongRecordType = 11,
}

impl From<InsertError> for Status {
    fn from(error: InsertError) -> Self {
        match error {
            InsertError::NotFinite => Self::NotFinite,
            InsertError::OutOfRange => Self::OutOfRange,
            _ => Self::InvalidArgument,
        }
    }
}

impl From<wire::Error> for Status {
    fn from(error: wire::Error) -> Self {
        match error {
            wire::Error::BufferTooSmall => Self::BufferTooSmall,
            wire::Error::MissingMagic => Self::NoRecord,
            wire::Error::Corrupted => Self::CorruptRecord,
            wire::Error::UnsupportedVersion(_) => Self::UnsupportedVersion,
            _ => Self::InvalidArgument,
        }
    }
}

impl From<RangeError> for Status {
    fn from(_: RangeError) -> Self {
        Self::InvalidArgument
    }
}

impl From<SettingsError> for Status {
    fn from(_: SettingsError) -> Self {
        Self::InvalidArgument
    }
}

impl From<InvalidRowError> for Status {
    fn from(_: InvalidRowError) -> Self {
        Self::NotFinite
    }
}

/// Runs the body of an API function.
#[inline(always)]
pub fn run_call(body: impl FnOnce() -> Result<(), Status>) -> Status {
    body().err().unwrap_or(Status::Ok)
}

/// Like [`run_call`], for an insert into `object`. This form compiles to the checks and a tail call.
#[inline(always)]
pub fn run_insert<T>(
    object: Result<T, Status>,
    insert: impl FnOnce(T) -> Result<(), InsertError>,
) -> Status {
    match object {
        Ok(object) => insert(object).map_or_else(Status::from, |()| Status::Ok),
        Err(status) => status,
    }
}
