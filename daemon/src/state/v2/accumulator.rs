//! The contents of a serialized accumulator.

use anyhow::Result;

/// Converts the accumulator of the model `kind`, a serialized [`Sketch`](crate::state::v1::sketch::Sketch).
pub fn migrate_accumulator(_kind: &str, bytes: Vec<u8>) -> Result<Vec<u8>> {
    Ok(bytes)
}
