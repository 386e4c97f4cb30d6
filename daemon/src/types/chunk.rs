//! The unit of text that an input passes to the decoder.

use super::FileOffset;
use std::ops::Range;

/// Longer lines are skipped, which bounds memory for any input.
pub const MAX_LINE_BYTES: usize = 1 << 20;
/// The skip reason of a line that exceeds [`MAX_LINE_BYTES`].
pub const LINE_TOO_LONG: &str = "line longer than 1 MiB";

/// Complete lines and their metadata.
#[derive(Debug, Default)]
pub struct Chunk {
    /// The byte range of the lines in the buffer. Each ends in LF, CR or CRLF.
    pub range: Range<usize>,
    /// The skip reason and the first bytes of a line that was dropped before this chunk.
    pub dropped: Option<(&'static str, Vec<u8>)>,
    /// Whether the start of the first line may be missing.
    pub starts_truncated: bool,
    /// Whether an earlier run has counted these lines.
    pub is_replayed: bool,
    /// Whether this is the last chunk.
    pub is_last: bool,
    /// The resume offset after these lines.
    pub position: Option<FileOffset>,
}
