//! Reads a regular file once, to its end.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use encoding_rs::Encoding;

use super::catalog::{FileCatalog, FileMatch};
use super::content::FileContent;
use super::fingerprint::OffsetTracker;
use super::rotation::{DirectoryCache, RotatingPath};
use super::source::FileSource;
use crate::input::coordinator::IngestCoordinator;
use crate::input::parallel_decode::lock_mutex;
use crate::input::source::{ByteInput, InputKind};
use crate::input::stream_decoder::StreamDecoder;

/// What the finite files of a job share. Each is opened when its turn comes.
pub struct FiniteFiles {
    pub catalog: FileCatalog,
    /// The canonical paths of all the files, which are therefore not read as rotated files.
    pub paths: HashSet<PathBuf>,
    pub directories: Mutex<DirectoryCache>,
    pub encoding: Option<&'static Encoding>,
    pub bytes_read: Arc<AtomicU64>,
}

impl FiniteFiles {
    /// Reads the file `name`. In a resumable run, it skips the counted lines, and first reads the
    /// uncounted lines that rotation has moved to other files.
    pub fn read_input(
        &self,
        name: &str,
        path: PathBuf,
        coordinator: &IngestCoordinator,
    ) -> Result<()> {
        let sender = &coordinator.sender;
        if sender.cancellation.is_cancelled() {
            return Ok(());
        }
        let mut content =
            FileContent::open(Path::new(name), self.encoding).with_context(|| name.to_owned())?;
        if !coordinator.is_resumable {
            return self.read_file(name, &path, content, FileMatch::New, coordinator);
        }
        let mut input = RotatingPath::new(path, &self.catalog, self.encoding);
        let mut siblings = input.list_siblings(&mut lock_mutex(&self.directories));
        siblings.retain(|sibling| {
            !self.paths.contains(&sibling.path) && !sibling.version.is_same_file(&content.version)
        });
        if let Some(marker) = input.create_marker(&siblings) {
            sender.send_offset(marker);
        }
        for sibling in input.select_rotated_files(siblings) {
            let result = FileContent::open(&sibling.path, self.encoding).and_then(|mut content| {
                let found = self.catalog.identify_file(&mut content, |_| false)?;
                self.read_file(name, &input.path, content, found, coordinator)
            });
            if let Err(error) = result {
                sender.send_notice(format!("cannot read {}: {error:#}", sibling.path.display()));
            }
        }
        let found = input
            .identify_file(&mut content)
            .with_context(|| name.to_owned())?;
        let mut counted_line_count = found.get_offset().map_or(0, |offset| offset.line_count);
        if let FileMatch::Shorter(offset) = &found {
            let mut tracker = OffsetTracker::default();
            tracker
                .append_remainder(&mut content, false)
                .with_context(|| name.to_owned())?;
            tracker.commit_partial_line();
            counted_line_count = tracker.offset.line_count;
            let original = offset.path.display();
            sender.send_notice(format!(
                "{name} is a shorter copy of a file that was counted as {original}"
            ));
        }
        sender.send_counted_lines(counted_line_count);
        self.read_file(name, &input.path, content, found, coordinator)
    }

    fn read_file(
        &self,
        name: &str,
        path: &Path,
        mut content: FileContent,
        found: FileMatch,
        coordinator: &IngestCoordinator,
    ) -> Result<()> {
        let prefix = match found {
            FileMatch::New => None,
            FileMatch::Prefix(prefix) => Some(prefix),
            FileMatch::Archive(_) | FileMatch::Shorter(_) => return Ok(()),
        };
        let tracker = self
            .catalog
            .create_tracker(path, &mut content, prefix)
            .with_context(|| name.to_owned())?;
        content.bytes_read = self.bytes_read.clone();
        let kind = InputKind::Finite(content.version.size);
        let source = FileSource::new(
            content,
            tracker,
            &self.catalog,
            &coordinator.sender.cancellation,
            false,
        );
        StreamDecoder::new(ByteInput::new(name, kind, source), coordinator)
            .decode_available()
            .map(drop)
    }
}
