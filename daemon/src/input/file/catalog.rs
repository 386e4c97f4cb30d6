//! The files that a job has counted, looked up by content.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;

use super::content::{FileContent, FileVersion};
use super::fingerprint::{Comparison, FileHead, OffsetTracker, compare_prefix};
use crate::input::parallel_decode::lock_mutex;
use crate::types::{FileOffset, record_offset};

/// How much of a file has been counted.
pub enum FileMatch {
    /// Nothing.
    New,
    /// This prefix, which may be the whole file.
    Prefix(FileOffset),
    /// Everything: the file is this prefix, compressed.
    Archive(FileOffset),
    /// Everything: the file is a shorter copy of this prefix.
    Shorter(FileOffset),
}

impl FileMatch {
    pub fn get_offset(&self) -> Option<&FileOffset> {
        match self {
            Self::New => None,
            Self::Prefix(offset) | Self::Archive(offset) | Self::Shorter(offset) => Some(offset),
        }
    }
}

/// The offsets of a job's files. Clones share them.
#[derive(Clone)]
pub struct FileCatalog(Arc<Mutex<CatalogState>>);

pub struct CatalogState {
    pub offsets: Vec<FileOffset>,
    last_id: u64,
}

impl FileCatalog {
    pub fn new(offsets: &[FileOffset]) -> Self {
        let last_id = offsets.iter().map(|offset| offset.id).max().unwrap_or(0);
        let mut offsets = offsets.to_vec();
        // After a directory has moved, only the name relates an entry to its input.
        for FileOffset { path, .. } in &mut offsets {
            if let Some(name) = path
                .file_name()
                .filter(|_| !path.parent().is_some_and(Path::exists))
            {
                *path = name.into();
            }
        }
        Self(Arc::new(Mutex::new(CatalogState { offsets, last_id })))
    }

    pub fn lock_state(&self) -> MutexGuard<'_, CatalogState> {
        lock_mutex(&self.0)
    }

    pub fn allocate_id(&self) -> u64 {
        let mut state = self.lock_state();
        state.last_id = state.last_id.saturating_add(1);
        state.last_id
    }

    pub fn record_offset(&self, offset: &FileOffset) {
        record_offset(&mut self.lock_state().offsets, offset.clone());
    }

    /// Finds the longest counted prefix of a file. `is_other_file` selects the entries that are
    /// known to describe other files, even if their text is equal.
    pub fn identify_file(
        &self,
        content: &mut FileContent,
        is_other_file: impl Fn(&FileOffset) -> bool,
    ) -> Result<FileMatch> {
        let state = self.lock_state();
        let prefixes = state
            .offsets
            .iter()
            .rev()
            .filter(|offset| !offset.is_path_marker());
        if prefixes.clone().next().is_none() {
            return Ok(FileMatch::New);
        }
        let mut head = FileHead::read_from(content)?;
        let FileVersion { inode, size, .. } = content.version;
        // A file that still starts with its own prefix is not a copy of any older file.
        let mut longest = prefixes
            .clone()
            .find(|offset| offset.inode == inode && content.is_seekable);
        if let Some(offset) = longest
            && compare_prefix(content, &mut head, offset)? != Comparison::Complete
        {
            longest = None;
        }
        let own_id = longest.map(|offset| offset.id);
        let is_candidate = |offset: &&FileOffset| {
            own_id.map_or_else(|| !is_other_file(offset), |id| offset.id > id)
        };
        for offset in prefixes.filter(is_candidate) {
            match compare_prefix(content, &mut head, offset)? {
                Comparison::Different => {}
                Comparison::Shorter => return Ok(FileMatch::Shorter(offset.clone())),
                Comparison::Complete if !content.is_seekable && offset.compressed_size == size => {
                    return Ok(FileMatch::Archive(offset.clone()));
                }
                Comparison::Complete => {
                    longest = longest
                        .filter(|other| other.end.offset >= offset.end.offset)
                        .or(Some(offset))
                }
            }
        }
        Ok(longest.cloned().map_or(FileMatch::New, FileMatch::Prefix))
    }

    /// Starts to track a file that is read for the input `path`, after its counted `prefix`.
    pub fn create_tracker(
        &self,
        path: &Path,
        content: &mut FileContent,
        prefix: Option<FileOffset>,
    ) -> Result<OffsetTracker> {
        let inode = content.version.inode;
        // If the original of a copy still exists, the two can diverge, so each needs an entry.
        let is_branch = prefix.as_ref().is_some_and(|prefix| {
            prefix.inode != inode
                && FileVersion::from_path(&prefix.path)
                    .is_some_and(|original| original.inode == prefix.inode)
        });
        let kept_id = prefix
            .as_ref()
            .filter(|_| !is_branch)
            .map(|prefix| prefix.id);
        let offset = FileOffset {
            id: kept_id.unwrap_or_else(|| self.allocate_id()),
            path: path.to_owned(),
            inode,
            ..prefix.unwrap_or_default()
        };
        let mut tracker = OffsetTracker::new(offset, content)?;
        tracker.is_at_branch = is_branch;
        Ok(tracker)
    }
}
