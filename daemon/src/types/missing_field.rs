//! The error of a requested field that no input has.

use std::fmt;

/// Holds the message, which lists the available fields.
#[derive(Debug)]
pub struct MissingFieldError(pub String);

impl fmt::Display for MissingFieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for MissingFieldError {}
