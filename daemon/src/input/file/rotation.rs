//! Finds the files that log rotation has moved an input's uncounted lines to.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use encoding_rs::Encoding;

use super::catalog::{FileCatalog, FileMatch};
use super::content::{FileContent, FileVersion, HEAD_BYTES};
use super::fingerprint::compute_checksum;
use crate::types::FileOffset;

const COMPRESSION_SUFFIXES: [&str; 4] = [".gz", ".zst", ".xz", ".bz2"];

pub fn has_compression_suffix(path: &Path) -> bool {
    let name = path.to_string_lossy();
    strip_compression_suffix(&name).len() < name.len()
}

/// A non-empty file in the directory of an input, whose name may be a rotated form of the input's.
pub struct Sibling {
    pub path: PathBuf,
    pub version: FileVersion,
    name: SiblingName,
}

enum SiblingName {
    /// The input's name and then a number or date, such as `app.log.1`.
    Numbered,
    /// A name that may belong to another log, such as `app-1.log`, with its numbers replaced by 0.
    Pattern(String),
}

/// Sorted directory listings, so that each directory is read once per scan.
#[derive(Default)]
pub struct DirectoryCache(HashMap<PathBuf, BTreeSet<String>>);

impl DirectoryCache {
    fn list_names(&mut self, directory: &Path) -> &BTreeSet<String> {
        self.0.entry(directory.to_owned()).or_insert_with(|| {
            let entries = fs::read_dir(directory).into_iter().flatten().flatten();
            entries
                .filter_map(|entry| entry.file_name().into_string().ok())
                .collect()
        })
    }
}

/// An input path and what is known of its rotation.
pub struct RotatingPath {
    /// The canonical path.
    pub path: PathBuf,
    catalog: FileCatalog,
    encoding: Option<&'static Encoding>,
    /// Where the file last read at `path` was found by its inode number.
    renamed_path: Option<PathBuf>,
    /// The name patterns under which earlier files of this path have been found.
    name_patterns: BTreeSet<String>,
    /// The highest ID of a prefix that has been found in a sibling.
    last_rotated_id: Option<u64>,
}

impl RotatingPath {
    pub fn new(path: PathBuf, catalog: &FileCatalog, encoding: Option<&'static Encoding>) -> Self {
        let is_own_prefix =
            |offset: &&FileOffset| !offset.is_path_marker() && is_same_input(&offset.path, &path);
        let last_inode = catalog
            .lock_state()
            .offsets
            .iter()
            .rfind(is_own_prefix)
            .map(|offset| offset.inode);
        let has_inode =
            |path: &Path| FileVersion::from_path(path).map(|version| version.inode) == last_inode;
        let entries = path
            .parent()
            .filter(|_| last_inode.is_some() && !has_inode(&path))
            .and_then(|directory| fs::read_dir(directory).ok());
        Self {
            renamed_path: entries
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
                .find(|path| has_inode(path)),
            path,
            catalog: catalog.clone(),
            encoding,
            name_patterns: BTreeSet::new(),
            last_rotated_id: None,
        }
    }

    pub fn list_siblings(&self, directories: &mut DirectoryCache) -> Vec<Sibling> {
        let (Some(directory), Some(name), Some(stem)) = (
            self.path.parent(),
            self.path.file_name(),
            self.path.file_stem(),
        ) else {
            return Vec::new();
        };
        let (name, stem) = (name.to_string_lossy(), stem.to_string_lossy());
        let names = directories.list_names(directory);
        let similar_names = ['.', '-', '_'].into_iter().flat_map(|separator| {
            let prefix = format!("{stem}{separator}");
            names
                .range(prefix.clone()..)
                .take_while(move |other| other.starts_with(&prefix))
        });
        let mut candidates: HashMap<_, _> = similar_names
            .filter_map(|other| Some((directory.join(other), classify_name(other, &name, &stem)?)))
            .collect();
        if let Some(path) = &self.renamed_path {
            candidates
                .entry(path.clone())
                .or_insert_with(|| build_name_pattern(&path.to_string_lossy()));
        }
        let create_sibling = |(path, name): (PathBuf, _)| {
            let version = FileVersion::from_path(&path).filter(|version| version.size > 0)?;
            Some(Sibling {
                path,
                version,
                name,
            })
        };
        candidates.into_iter().filter_map(create_sibling).collect()
    }

    /// If the path has never been read, records and returns a marker that excludes `siblings`.
    pub fn create_marker(&self, siblings: &[Sibling]) -> Option<FileOffset> {
        let is_marker = |offset: &FileOffset| {
            offset.is_path_marker() && is_same_input(&offset.path, &self.path)
        };
        if self.catalog.lock_state().offsets.iter().any(is_marker) {
            return None;
        }
        let inspections = siblings
            .iter()
            .filter_map(|sibling| self.inspect_sibling(sibling, &[]));
        let marker = FileOffset {
            excluded_checksums: inspections
                .filter(|(found, _)| matches!(found, FileMatch::New))
                .map(|(_, checksum)| checksum)
                .collect(),
            id: self.catalog.allocate_id(),
            path: self.path.clone(),
            ..FileOffset::default()
        };
        self.catalog.record_offset(&marker);
        Some(marker)
    }

    /// Returns the siblings that may hold uncounted lines of this input, oldest first.
    pub fn select_rotated_files(&mut self, mut siblings: Vec<Sibling>) -> Vec<Sibling> {
        if siblings.is_empty() {
            return siblings;
        }
        let (mut excluded_checksums, mut prefix_count) = (Vec::new(), 0);
        for offset in (self.catalog.lock_state().offsets.iter())
            .filter(|offset| is_same_input(&offset.path, &self.path))
        {
            excluded_checksums.extend(&offset.excluded_checksums);
            prefix_count += usize::from(!offset.is_path_marker());
        }
        siblings.sort_by(|a, b| (a.version.modified, &b.path).cmp(&(b.version.modified, &a.path)));
        let (mut selected, mut unknown) = (Vec::new(), Vec::new());
        for sibling in siblings {
            let Some((found, _)) = self.inspect_sibling(&sibling, &excluded_checksums) else {
                continue;
            };
            self.record_match(&sibling, &found);
            match found {
                FileMatch::New => unknown.push(sibling),
                FileMatch::Prefix(_) if self.has_rotated_name(&sibling) => selected.push(sibling),
                _ => {}
            }
        }
        unknown.retain(|sibling| self.has_rotated_name(sibling));
        let has_rotated = || {
            let found = FileContent::open(&self.path, self.encoding)
                .and_then(|mut content| self.identify_file(&mut content));
            prefix_count != 1 || !matches!(found, Ok(FileMatch::Prefix(_)))
        };
        if !unknown.is_empty() && has_rotated() {
            selected.append(&mut unknown);
        }
        selected
    }

    /// Identifies the file at the path. It is not a copy of a file that was rotated away from it.
    pub fn identify_file(&self, content: &mut FileContent) -> Result<FileMatch> {
        (self.catalog).identify_file(content, |offset| {
            Some(offset.id) <= self.last_rotated_id && offset.path == self.path
        })
    }

    /// If `sibling` is an earlier file of this path, records its ID and its name pattern.
    fn record_match(&mut self, sibling: &Sibling, found: &FileMatch) {
        let Some(offset) = found
            .get_offset()
            .filter(|offset| is_same_input(&offset.path, &self.path))
        else {
            return;
        };
        // A header alone does not show that another log is a rotated file of this one.
        let is_distinctive = offset.line_count != 1 || offset.inode == sibling.version.inode;
        if let SiblingName::Pattern(pattern) = &sibling.name
            && is_distinctive
            && !matches!(found, FileMatch::Shorter(_))
        {
            self.name_patterns.insert(pattern.clone());
        }
        if self.has_rotated_name(sibling) {
            self.last_rotated_id = self.last_rotated_id.max(Some(offset.id));
        }
    }

    fn has_rotated_name(&self, sibling: &Sibling) -> bool {
        match &sibling.name {
            SiblingName::Numbered => true,
            SiblingName::Pattern(pattern) => self.name_patterns.contains(pattern),
        }
    }

    /// Returns the match and the head checksum of a sibling, or `None` if that checksum is excluded.
    /// An unreadable sibling is new, so that the attempt to read it reports the error.
    fn inspect_sibling(
        &self,
        sibling: &Sibling,
        excluded_checksums: &[u32],
    ) -> Option<(FileMatch, u32)> {
        let mut content = FileContent::open(&sibling.path, self.encoding).ok();
        let head = content
            .as_mut()
            .and_then(|content| content.read_range(0, HEAD_BYTES).ok())
            .unwrap_or_else(|| {
                let mut bytes = sibling.version.size.to_le_bytes().to_vec();
                let _ = File::open(&sibling.path)
                    .and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut bytes));
                bytes
            });
        let checksum = Some(compute_checksum(&head))
            .filter(|checksum| !excluded_checksums.contains(checksum))?;
        let found = content
            .and_then(|mut content| self.catalog.identify_file(&mut content, |_| false).ok());
        Some((found.unwrap_or(FileMatch::New), checksum))
    }
}

/// Whether `saved_path` is `path`, or is the bare name that remains of a moved directory's file.
fn is_same_input(saved_path: &Path, path: &Path) -> bool {
    let [saved_bytes, bytes] = [saved_path, path].map(|path| path.as_os_str().as_encoded_bytes());
    saved_bytes == bytes
        || (bytes.ends_with(saved_bytes) && path.file_name() == Some(saved_path.as_os_str()))
}

/// Returns `None` unless `other` may be a rotated form of `name`, whose stem is `stem`.
fn classify_name(other: &str, name: &str, stem: &str) -> Option<SiblingName> {
    let is_number_or_date = |text: &str| {
        text.contains(|c: char| c.is_ascii_digit())
            && text
                .chars()
                .all(|c| c.is_ascii_digit() || ".-_:TZ".contains(c))
    };
    let uncompressed = strip_compression_suffix(other);
    let infix = uncompressed
        .strip_prefix(stem)
        .and_then(|rest| rest.strip_suffix(name.strip_prefix(stem)?));
    match uncompressed.strip_prefix(name) {
        _ if other == name => None,
        Some(suffix) if is_number_or_date(suffix) => Some(SiblingName::Numbered),
        None if !infix.is_some_and(is_number_or_date) => None,
        _ => Some(build_name_pattern(other)),
    }
}

fn build_name_pattern(name: &str) -> SiblingName {
    let mut characters: Vec<_> = strip_compression_suffix(name)
        .chars()
        .map(|c| if c.is_ascii_digit() { '0' } else { c })
        .collect();
    characters.dedup_by(|a, b| (*a, *b) == ('0', '0'));
    SiblingName::Pattern(characters.into_iter().collect())
}

fn strip_compression_suffix(name: &str) -> &str {
    COMPRESSION_SUFFIXES
        .iter()
        .find_map(|suffix| name.strip_suffix(suffix))
        .unwrap_or(name)
}
