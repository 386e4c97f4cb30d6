//! The counted prefix of a file.

use crate::state::v1;
use crate::types::{self, Fingerprint};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileOffset {
    id: u64,
    path: String,
    inode: u64,
    /// Offsets and checksums. The last is the end of the prefix.
    fingerprints: Vec<(u64, u32)>,
    line_count: u64,
    read_time: u64,
    compressed_size: u64,
    excluded_checksums: Vec<u32>,
}

/// Version 1 has the same checksum, but only at the end of the prefix.
pub fn migrate_offsets(offsets: Vec<v1::FileOffset>) -> Vec<FileOffset> {
    let migrate_offset = |(id, offset): (u64, v1::FileOffset)| FileOffset {
        id,
        path: offset.path.to_string_lossy().into(),
        inode: offset.inode,
        fingerprints: vec![(offset.offset, offset.fingerprint)],
        ..FileOffset::default()
    };
    (1..).zip(offsets).map(migrate_offset).collect()
}

impl From<types::FileOffset> for FileOffset {
    fn from(offset: types::FileOffset) -> Self {
        let fingerprints = offset.fingerprints.iter().chain([&offset.end]);
        Self {
            id: offset.id,
            path: offset.path.to_string_lossy().into(),
            inode: offset.inode,
            fingerprints: fingerprints
                .map(|fingerprint| (fingerprint.offset, fingerprint.checksum))
                .collect(),
            line_count: offset.line_count,
            read_time: offset.read_time,
            compressed_size: offset.compressed_size,
            excluded_checksums: offset.excluded_checksums,
        }
    }
}

impl From<FileOffset> for types::FileOffset {
    fn from(stored: FileOffset) -> Self {
        let mut fingerprints: Vec<_> = (stored.fingerprints.into_iter())
            .map(|(offset, checksum)| Fingerprint { offset, checksum })
            .collect();
        fingerprints.sort_by_key(|fingerprint| fingerprint.offset);
        Self {
            id: stored.id,
            path: stored.path.into(),
            inode: stored.inode,
            end: fingerprints.pop().unwrap_or_default(),
            fingerprints,
            line_count: stored.line_count,
            read_time: stored.read_time,
            compressed_size: stored.compressed_size,
            excluded_checksums: stored.excluded_checksums,
        }
    }
}
