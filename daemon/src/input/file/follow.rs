//! Follows paths and glob patterns through growth, truncation and rotation.
//!
//! One thread polls the open files, and scans for changed ones that are not open. The catalog alone
//! decides where a file is read from, so a file can be closed and reopened at any time.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use memchr::memchr3;

use super::catalog::FileMatch;
use super::content::{FileContent, FileVersion, HEAD_BYTES};
use super::scanner::{Candidate, PathScanner};
use super::source::{FileSource, get_unix_seconds};
use crate::input::coordinator::IngestCoordinator;
use crate::input::source::{ByteInput, InputKind, READ_TIMEOUT, ReadEvent};
use crate::input::stream_decoder::StreamDecoder;
use crate::types::FileOffset;

/// Beyond this, the file that has been idle longest is closed until it changes.
const MAX_OPEN_FILES: usize = 256;
/// How long a file that has left its path stays open without growing. Writers may reopen late.
const ROTATED_IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// The idle time after which the unterminated last line of a superseded file is counted.
const LAST_LINE_TIMEOUT: Duration = Duration::from_secs(1);
/// Lines that are known to be more recent than this are live, and not a backlog.
const MAX_LIVE_AGE: Duration = Duration::from_secs(60);

struct OpenFile<'a> {
    name: String,
    path: PathBuf,
    offset_id: u64,
    file: Arc<File>,
    /// The version before the last read.
    version: FileVersion,
    last_change: Instant,
    decoder: StreamDecoder<'a>,
}

pub struct Follower<'a> {
    scanner: PathScanner,
    starts_at_end: bool,
    coordinator: &'a IngestCoordinator,
    open_files: Vec<OpenFile<'a>>,
    /// Files whose read error has been reported.
    failed_paths: HashSet<PathBuf>,
    is_first_scan: bool,
}

impl<'a> Follower<'a> {
    pub fn new(
        scanner: PathScanner,
        starts_at_end: bool,
        coordinator: &'a IngestCoordinator,
    ) -> Self {
        Self {
            scanner,
            starts_at_end,
            coordinator,
            open_files: Vec::new(),
            failed_paths: HashSet::new(),
            is_first_scan: true,
        }
    }

    /// Runs until cancelled.
    pub fn follow_files(mut self) -> Result<()> {
        let sender = &self.coordinator.sender;
        while !sender.cancellation.is_cancelled() {
            let start = Instant::now();
            self.poll_open_files();
            if start >= self.scanner.due_time {
                for candidate in self.scanner.find_candidates(sender) {
                    self.read_candidate(&candidate);
                }
                self.is_first_scan = false;
            }
            thread::sleep(READ_TIMEOUT.saturating_sub(start.elapsed()));
        }
        while !self.open_files.is_empty() {
            self.close_file(0, ReadEvent::Cancelled);
        }
        Ok(())
    }

    fn poll_open_files(&mut self) {
        let mut index = 0;
        while index < self.open_files.len() {
            index += usize::from(self.poll_file(index));
        }
    }

    /// Reads the new lines of an open file. Returns whether it is still open.
    fn poll_file(&mut self, index: usize) -> bool {
        let open = &mut self.open_files[index];
        let version = open
            .file
            .metadata()
            .map_or(open.version, |metadata| FileVersion::new(&metadata));
        if version != open.version {
            (open.version, open.last_change) = (version, Instant::now());
        }
        let result = open.decoder.decode_available();
        let successor = self
            .scanner
            .inputs
            .get(&open.name)
            .and_then(|input| input.version);
        let is_superseded = successor.is_some_and(|successor| successor.size > 0);
        let timeout = if is_superseded && open.decoder.has_partial_line() {
            LAST_LINE_TIMEOUT
        } else {
            ROTATED_IDLE_TIMEOUT
        };
        let is_at_path = successor.is_some_and(|successor| successor.is_same_file(&version));
        match result {
            Ok(true) if is_at_path || open.last_change.elapsed() < timeout => return true,
            Ok(true) => self.close_file(index, ReadEvent::End),
            Ok(false) => drop(self.remove_file(index)),
            Err(error) => {
                let path = self.remove_file(index).path;
                self.report_failure(&path, &error);
            }
        }
        false
    }

    /// Ends an open file with `event`. It is examined again when it changes.
    fn close_file(&mut self, index: usize, event: ReadEvent) {
        self.open_files[index].decoder.end_stream(event);
        let open = self.remove_file(index);
        self.scanner
            .examined_versions
            .insert(open.path, open.version);
    }

    fn remove_file(&mut self, index: usize) -> OpenFile<'a> {
        let mut open = self.open_files.remove(index);
        if let Some(input) = self.scanner.inputs.get_mut(&open.name) {
            input.decoder_state = Some(open.decoder.clone_state());
        }
        open
    }

    fn read_candidate(&mut self, candidate: &Candidate) {
        if self.coordinator.sender.cancellation.is_cancelled() {
            return;
        }
        match self.open_candidate(candidate) {
            Ok(Some(open)) => {
                self.open_files.push(open);
                let index = self.open_files.len() - 1;
                if self.poll_file(index) {
                    self.open_files[index].decoder.set_recorded(false);
                }
            }
            Ok(None) => {}
            Err(error) if candidate.path.exists() => self.report_failure(&candidate.path, &error),
            // It was rotated after the scan, and the next scan finds it.
            Err(_) => {}
        }
        if self.open_files.len() > MAX_OPEN_FILES {
            let oldest_index = (0..self.open_files.len())
                .min_by_key(|&index| self.open_files[index].version.modified);
            self.close_file(oldest_index.unwrap_or(0), ReadEvent::Cancelled);
        }
    }

    /// Opens a file after its counted prefix. Returns `None` if it is open or has nothing to read.
    fn open_candidate(&mut self, candidate: &Candidate) -> Result<Option<OpenFile<'a>>> {
        let Candidate { name, path, .. } = candidate;
        let mut content = FileContent::open(path, None)?;
        let version = content.version;
        if version.size == 0
            || self
                .open_files
                .iter()
                .any(|open| open.version.is_same_file(&version))
        {
            return Ok(None);
        }
        self.scanner.examined_versions.insert(path.clone(), version);
        let prefix = match self.identify_candidate(candidate, &mut content)? {
            FileMatch::Archive(_) | FileMatch::Shorter(_) => return Ok(None),
            // Until its first line is complete, a file has no fingerprint that a copy could match.
            FileMatch::New if !candidate.is_rotated && is_partial_line(&mut content)? => {
                return Ok(None);
            }
            FileMatch::New => None,
            FileMatch::Prefix(prefix) => Some(prefix),
        };
        // At most one open file extends a prefix: a copy takes over only if it has more bytes.
        if let Some(prefix) = prefix
            .as_ref()
            .filter(|prefix| prefix.inode != version.inode)
        {
            if content.is_seekable && content.read_at(prefix.end.offset, &mut [0])? == 0 {
                return Ok(None);
            }
            if let Some(index) = self
                .open_files
                .iter()
                .position(|open| open.offset_id == prefix.id)
            {
                self.close_file(index, ReadEvent::Cancelled);
            }
        }
        let max_line_age = match &prefix {
            _ if !self.is_first_scan => version.modified.elapsed().unwrap_or_default(),
            Some(prefix) => {
                Duration::from_secs(get_unix_seconds().saturating_sub(prefix.read_time))
            }
            None => Duration::MAX,
        };
        let (input, catalog) = (&self.scanner.inputs[name], &self.scanner.catalog);
        let inherited_state = match self.open_files.iter_mut().rfind(|open| open.name == *name) {
            _ if prefix.is_some() => None,
            Some(predecessor) => Some(predecessor.decoder.clone_state()),
            None => input.decoder_state.clone(),
        };
        let tracker = catalog.create_tracker(&input.rotation.path, &mut content, prefix)?;
        let (file, offset_id) = (content.file.clone(), tracker.offset.id);
        let source = FileSource::new(
            content,
            tracker,
            catalog,
            &self.coordinator.sender.cancellation,
            true,
        );
        let mut decoder = StreamDecoder::new(
            ByteInput::new(name, InputKind::Followed, source),
            self.coordinator,
        );
        decoder.set_recorded(max_line_age >= MAX_LIVE_AGE);
        if let Some(state) = inherited_state {
            decoder.set_state(state);
        }
        Ok(Some(OpenFile {
            name: name.clone(),
            path: path.clone(),
            offset_id,
            file,
            version,
            last_change: Instant::now(),
            decoder,
        }))
    }

    /// Finds the counted prefix of a file. With `--from-end`, that is all of a new file's lines.
    fn identify_candidate(
        &self,
        candidate: &Candidate,
        content: &mut FileContent,
    ) -> Result<FileMatch> {
        let (input, catalog) = (&self.scanner.inputs[&candidate.name], &self.scanner.catalog);
        if candidate.is_rotated {
            return catalog.identify_file(content, |_| false);
        }
        let (found, sender) = (
            input.rotation.identify_file(content)?,
            &self.coordinator.sender,
        );
        match &found {
            _ if !self.is_first_scan => {}
            FileMatch::Prefix(offset) | FileMatch::Archive(offset) => {
                sender.send_counted_lines(offset.line_count)
            }
            FileMatch::New if self.starts_at_end && input.is_new => {
                let mut tracker = catalog.create_tracker(&input.rotation.path, content, None)?;
                tracker.append_remainder(content, true)?;
                let offset = FileOffset {
                    line_count: 0,
                    read_time: get_unix_seconds(),
                    ..tracker.offset
                };
                if offset.end.offset > 0 {
                    catalog.record_offset(&offset);
                    sender.send_offset(offset.clone());
                    return Ok(FileMatch::Prefix(offset));
                }
            }
            _ => {}
        }
        Ok(found)
    }

    fn report_failure(&mut self, path: &Path, error: &anyhow::Error) {
        self.failed_paths.retain(|path| path.exists());
        if self.failed_paths.insert(path.to_owned()) {
            (self.coordinator.sender)
                .send_notice(format!("cannot read {}: {error:#}", path.display()));
        }
    }
}

/// Whether a file holds less than one line of text. Frames contain zero bytes.
fn is_partial_line(content: &mut FileContent) -> Result<bool> {
    let size = content.version.size;
    Ok(content.is_seekable
        && size < HEAD_BYTES
        && memchr3(b'\n', b'\r', 0, &content.read_range(0, size)?).is_none())
}
