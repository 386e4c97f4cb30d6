//! Computes the fingerprints of a file as it is read, and compares them with another file.

use std::borrow::Cow;
use std::mem;

use anyhow::Result;
use foldhash::HashMap;
use memchr::{memchr, memchr_iter, memchr2, memrchr2};

use super::content::{FileContent, HEAD_BYTES};
use crate::types::{FileOffset, Fingerprint, MAX_LINE_BYTES};

/// The number of bytes before an offset that its fingerprint covers.
const WINDOW_BYTES: u64 = 1024;
/// Up to this line, fingerprints are at line ends, so that a shared header cannot cover them all.
const MAX_FINGERPRINTED_LINES: u64 = 256;
/// Up to this line, every line end has a fingerprint. The stride then doubles with the line count.
const MAX_EXACT_LINES: u64 = 32;

pub fn compute_checksum(bytes: &[u8]) -> u32 {
    let mut checksum = flate2::Crc::new();
    checksum.update(bytes);
    checksum.sum()
}

/// The relation between a file and a counted prefix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Different,
    /// The file ends within the prefix, and matches every fingerprint up to there.
    Shorter,
    /// The file starts with the whole prefix.
    Complete,
}

/// The first [`HEAD_BYTES`] of a file, which rule out nearly every prefix without further reads.
pub struct FileHead {
    bytes: Vec<u8>,
    /// Checksums by offset. Files of one format have their line ends at similar offsets.
    checksums: HashMap<u64, u32>,
}

impl FileHead {
    pub fn read_from(content: &mut FileContent) -> Result<Self> {
        Ok(Self {
            bytes: content.read_range(0, HEAD_BYTES)?,
            checksums: HashMap::default(),
        })
    }

    /// The checksum of the window that ends at `offset`, or `None` if that is past the head.
    fn get_checksum(&mut self, offset: u64) -> Option<u32> {
        let window = self
            .bytes
            .get(offset.saturating_sub(WINDOW_BYTES) as usize..offset as usize)?;
        Some(
            *self
                .checksums
                .entry(offset)
                .or_insert_with(|| compute_checksum(window)),
        )
    }
}

/// Compares a file with the prefix of `offset`.
pub fn compare_prefix(
    content: &mut FileContent,
    head: &mut FileHead,
    offset: &FileOffset,
) -> Result<Comparison> {
    let is_head_whole_file = (head.bytes.len() as u64) < HEAD_BYTES;
    // Decompressing every rotated file at every start would take minutes.
    let is_known_archive = !content.is_seekable && content.version.size == offset.compressed_size;
    let (mut window, mut window_end) = (Vec::new(), 0_u64);
    for (index, fingerprint) in offset.fingerprints.iter().chain([&offset.end]).enumerate() {
        let (start, end) = (
            fingerprint.offset.saturating_sub(WINDOW_BYTES),
            fingerprint.offset,
        );
        let checksum = match head.get_checksum(end) {
            None if is_known_archive => break,
            None if !is_head_whole_file => {
                // Windows can overlap, and a compressed file is read forwards only.
                let overlap = window_end.saturating_sub(start).min(window.len() as u64);
                window.drain(..window.len() - overlap as usize);
                window.extend(content.read_range(start + overlap, end)?);
                window_end = end;
                (window.len() as u64 == end - start).then(|| compute_checksum(&window))
            }
            checksum => checksum,
        };
        match checksum {
            Some(checksum) if checksum == fingerprint.checksum => {}
            None if index as u64 >= MAX_EXACT_LINES => return Ok(Comparison::Shorter),
            None if index > 0 => {
                // The file ends before the next line of the prefix does, so another line end differs.
                let start = offset.fingerprints[index - 1].offset;
                let rest: Cow<[u8]> = match head.bytes.get(start as usize..) {
                    Some(rest) if is_head_whole_file => rest.into(),
                    _ => content
                        .read_range(start, end.min(start + MAX_LINE_BYTES as u64))?
                        .into(),
                };
                let is_partial_line = index > 2 && memchr2(b'\n', b'\r', &rest).is_none();
                return Ok(if rest.is_empty() || is_partial_line {
                    Comparison::Shorter
                } else {
                    Comparison::Different
                });
            }
            _ => return Ok(Comparison::Different),
        }
    }
    Ok(Comparison::Complete)
}

/// Extends a [`FileOffset`] with the bytes that are read after it.
#[derive(Default)]
pub struct OffsetTracker {
    /// Ends at the last complete line.
    pub offset: FileOffset,
    /// The number of bytes read, including any partial line.
    pub position: u64,
    /// The last [`WINDOW_BYTES`] before `position`.
    window: Vec<u8>,
    /// Whether `offset` ends within a line, which has been counted without its terminator.
    pub is_within_line: bool,
    /// Whether the next line end gets a fingerprint, to distinguish files that diverge there.
    pub is_at_branch: bool,
}

impl OffsetTracker {
    /// Starts at the end of the prefix of `offset`.
    pub fn new(offset: FileOffset, content: &mut FileContent) -> Result<Self> {
        let position = offset.end.offset;
        let window = content.read_range(position.saturating_sub(WINDOW_BYTES), position)?;
        anyhow::ensure!(
            compute_checksum(&window) == offset.end.checksum,
            "the file was truncated while it was being opened"
        );
        let is_within_line = !matches!(window.last(), None | Some(b'\n' | b'\r'));
        Ok(Self {
            offset,
            position,
            window,
            is_within_line,
            is_at_branch: false,
        })
    }

    /// Appends the next bytes of the file.
    pub fn append_bytes(&mut self, bytes: &[u8]) {
        if let Some(last_index) = memrchr2(b'\n', b'\r', bytes) {
            self.append_lines(&bytes[..=last_index]);
        }
        self.position += bytes.len() as u64;
        self.window = self.build_window(bytes);
    }

    fn append_lines(&mut self, lines: &[u8]) {
        let terminator = if memchr(b'\n', lines).is_some() {
            b'\n'
        } else {
            b'\r'
        };
        let mut line_ends = memchr_iter(terminator, lines);
        if mem::take(&mut self.is_within_line) {
            line_ends.next();
        }
        while (self.is_at_branch || self.offset.line_count < MAX_FINGERPRINTED_LINES)
            && let Some(index) = line_ends.next()
        {
            self.offset.line_count += 1;
            let stride = (self.offset.line_count / MAX_EXACT_LINES + 1).next_power_of_two();
            if mem::take(&mut self.is_at_branch) || self.offset.line_count.is_multiple_of(stride) {
                self.push_fingerprint(&lines[..=index]);
            }
        }
        self.offset.line_count += line_ends.count() as u64;
        // Each further fingerprint is at 1.5 times the offset of the previous one.
        while self.offset.line_count >= MAX_FINGERPRINTED_LINES
            && let Some(last) = self.offset.fingerprints.last()
            && let length = (last.offset + last.offset / 2)
                .saturating_sub(self.position)
                .max(1)
            && let Some(bytes) = lines.get(..length as usize)
        {
            self.push_fingerprint(bytes);
        }
        self.offset.end = self.compute_fingerprint(lines);
        self.offset.compressed_size = 0;
    }

    /// Extends the prefix by the partial last line, if any.
    pub fn commit_partial_line(&mut self) {
        if self.position > self.offset.end.offset {
            self.offset.end = self.compute_fingerprint(&[]);
            self.offset.line_count += u64::from(!mem::replace(&mut self.is_within_line, true));
        }
    }

    /// Whether the bytes last read are still in the file, which is false after a truncation.
    pub fn is_unchanged(&self, content: &mut FileContent) -> Result<bool> {
        let start = self.position - self.window.len() as u64;
        Ok(content.read_range(start, self.position)? == self.window)
    }

    /// Appends the rest of the file. With `can_skip`, the middle of a large file is not read.
    pub fn append_remainder(&mut self, content: &mut FileContent, can_skip: bool) -> Result<()> {
        let last_line_bound = content.version.size.saturating_sub(MAX_LINE_BYTES as u64);
        let mut buffer = vec![0; HEAD_BYTES as usize];
        while let length @ 1.. = content.read_at(self.position, &mut buffer)? {
            self.append_bytes(&buffer[..length]);
            if can_skip && content.is_seekable && self.position < last_line_bound {
                self.position = last_line_bound;
                self.window = content
                    .read_range(self.position.saturating_sub(WINDOW_BYTES), self.position)?;
            }
        }
        if !content.is_seekable {
            self.commit_partial_line();
            self.offset.compressed_size = content.version.size;
        }
        Ok(())
    }

    fn push_fingerprint(&mut self, bytes: &[u8]) {
        let fingerprint = self.compute_fingerprint(bytes);
        self.offset.fingerprints.push(fingerprint);
    }

    /// The fingerprint at the end of `bytes`, which start at `position`.
    fn compute_fingerprint(&self, bytes: &[u8]) -> Fingerprint {
        Fingerprint {
            offset: self.position + bytes.len() as u64,
            checksum: compute_checksum(&self.build_window(bytes)),
        }
    }

    /// The window at the end of `bytes`, which follow the current window.
    fn build_window(&self, bytes: &[u8]) -> Vec<u8> {
        let new_length = bytes.len().min(WINDOW_BYTES as usize);
        let old_length = self.window.len().min(WINDOW_BYTES as usize - new_length);
        [
            &self.window[self.window.len() - old_length..],
            &bytes[bytes.len() - new_length..],
        ]
        .concat()
    }
}
