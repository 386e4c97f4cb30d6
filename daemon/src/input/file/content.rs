//! Random access to the text of a regular file, which may be compressed.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use anyhow::Result;
use encoding_rs::Encoding;

use super::text::{
    ByteReader, convert_read_error, detect_compression, is_utf16, open_text, reject_binary_format,
};
use crate::input::progress::CountingReader;

/// The length of a file's head, which contains any header.
pub const HEAD_BYTES: u64 = 64 << 10;

/// The metadata that changes when a file is written or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileVersion {
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub modified: SystemTime,
}

impl FileVersion {
    pub fn new(metadata: &Metadata) -> Self {
        let (device, inode) = get_file_id(metadata);
        Self {
            device,
            inode,
            size: metadata.len(),
            modified: metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH),
        }
    }

    /// Returns `None` unless `path` is a regular file.
    pub fn from_path(path: &Path) -> Option<Self> {
        path.metadata()
            .ok()
            .filter(Metadata::is_file)
            .as_ref()
            .map(Self::new)
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }
}

#[cfg(unix)]
fn get_file_id(metadata: &Metadata) -> (u64, u64) {
    use std::os::unix::fs::MetadataExt;
    (metadata.dev(), metadata.ino())
}

/// Stable Rust exposes no file index on this platform, so the creation time is used.
#[cfg(not(unix))]
fn get_file_id(metadata: &Metadata) -> (u64, u64) {
    let created = metadata.created().ok();
    let age = created.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    (0, age.map_or(0, |age| age.as_nanos() as u64))
}

/// An open file. Offsets refer to its decompressed UTF-8 text.
pub struct FileContent {
    pub file: Arc<File>,
    /// The version when it was opened.
    pub version: FileVersion,
    /// Counts the bytes read from disk.
    pub bytes_read: Arc<AtomicU64>,
    /// Whether it is neither compressed nor transcoded. Otherwise a backward seek starts again.
    pub is_seekable: bool,
    encoding: Option<&'static Encoding>,
    /// For a file that is not seekable: its text, and the offset of the next byte.
    text: Option<(ByteReader, u64)>,
}

impl FileContent {
    pub fn open(path: &Path, encoding: Option<&'static Encoding>) -> Result<Self> {
        let (file, mut start) = (File::open(path)?, Vec::new());
        (&file).take(16).read_to_end(&mut start)?;
        reject_binary_format(&start)?;
        Ok(Self {
            version: FileVersion::new(&file.metadata()?),
            file: Arc::new(file),
            bytes_read: Arc::default(),
            is_seekable: encoding.is_none()
                && detect_compression(&start).is_none()
                && !is_utf16(&start),
            encoding,
            text: None,
        })
    }

    /// Reads once at `offset`. Returns 0 at or past the end.
    pub fn read_at(&mut self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        if self.is_seekable {
            self.file.seek(SeekFrom::Start(offset))?;
            let length = self.file.read(buffer)?;
            self.bytes_read.fetch_add(length as u64, Ordering::Relaxed);
            return Ok(length);
        }
        let (text, position) = match &mut self.text {
            Some(text) if text.1 <= offset => text,
            text => {
                self.file.rewind()?;
                let bytes = CountingReader(self.file.clone(), self.bytes_read.clone());
                text.insert((open_text(bytes, self.encoding)?, 0))
            }
        };
        let mut skipped_text = text.take(offset - *position);
        *position += io::copy(&mut skipped_text, &mut io::sink()).map_err(convert_read_error)?;
        let length = text.read(buffer).map_err(convert_read_error)?;
        *position += length as u64;
        Ok(length)
    }

    /// Reads the bytes from `start` to `end`, or to the end of the text if that comes first.
    pub fn read_range(&mut self, start: u64, end: u64) -> Result<Vec<u8>> {
        let (mut bytes, mut length) = (vec![0; (end - start) as usize], 0);
        while length < bytes.len() {
            match self.read_at(start + length as u64, &mut bytes[length..])? {
                0 => bytes.truncate(length),
                read_length => length += read_length,
            }
        }
        Ok(bytes)
    }
}
