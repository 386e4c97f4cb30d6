//! How much of a file has been counted. Files are identified by content, not by path.

use std::path::PathBuf;

/// The maximum length of a job's list of offsets. A file has one entry, and so has its path.
const MAX_OFFSETS: usize = 20_000;

/// The CRC-32 of the 1,024 bytes before an offset in the decompressed text, or of all if fewer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint {
    /// The offset in bytes.
    pub offset: u64,
    /// The checksum.
    pub checksum: u32,
}

/// The counted prefix of a file. An entry with an empty prefix marks the first read of `path`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileOffset {
    /// Unique within a job, and increasing. An entry replaces the one with the same ID.
    pub id: u64,
    /// The canonical input path that the file was read for, before any rotation.
    pub path: PathBuf,
    /// The inode number, which is only a hint.
    pub inode: u64,
    /// The end of the prefix, where reading resumes.
    pub end: Fingerprint,
    /// Fingerprints within the prefix, in ascending order. They identify a shorter copy.
    pub fingerprints: Vec<Fingerprint>,
    /// The number of lines in the prefix.
    pub line_count: u64,
    /// The time of the last read, in Unix seconds.
    pub read_time: u64,
    /// The size of a compressed file that holds exactly the prefix, or 0.
    pub compressed_size: u64,
    /// In a path marker: the head checksums of the rotated files that predate the first read.
    pub excluded_checksums: Vec<u32>,
}

impl FileOffset {
    /// Whether this entry marks the first read of a path.
    pub fn is_path_marker(&self) -> bool {
        self.end.offset == 0
    }
}

/// Inserts or replaces `offset`. At the limit, the least recently updated entry is evicted.
pub fn record_offset(offsets: &mut Vec<FileOffset>, offset: FileOffset) {
    let replaced_index = offsets.iter().rposition(|old| old.id == offset.id);
    if let Some(index) = replaced_index.or((offsets.len() >= MAX_OFFSETS).then_some(0)) {
        offsets.remove(index);
    }
    offsets.push(offset);
}
