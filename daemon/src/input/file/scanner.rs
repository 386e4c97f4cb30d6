//! Finds the files of followed paths and glob patterns that have changed.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::catalog::FileCatalog;
use super::content::FileVersion;
use super::rotation::{DirectoryCache, RotatingPath, Sibling, has_compression_suffix};
use crate::decode::DecoderState;
use crate::input::coordinator::EventSender;

/// The scan interval is at least this multiple of the time that listing the files takes.
const SCAN_COST_FACTOR: u32 = 20;

pub struct FollowedPath {
    pub rotation: RotatingPath,
    /// The file at the path, as of the last scan.
    pub version: Option<FileVersion>,
    /// Whether neither this run nor the state had read the path before the last scan.
    pub is_new: bool,
    /// The final state of its last closed file, for a successor that has no header.
    pub decoder_state: Option<DecoderState>,
}

/// A file that may have uncounted lines.
pub struct Candidate {
    /// The name of its input.
    pub name: String,
    pub path: PathBuf,
    pub is_rotated: bool,
}

pub struct PathScanner {
    paths: Vec<String>,
    patterns: Vec<String>,
    pub catalog: FileCatalog,
    /// The followed paths by name.
    pub inputs: BTreeMap<String, FollowedPath>,
    /// The version in which each file has been examined. It is a candidate again when that changes.
    pub examined_versions: HashMap<PathBuf, FileVersion>,
    /// The version of each file in the last scan, or `None` before the first.
    scanned_versions: Option<HashMap<PathBuf, FileVersion>>,
    /// The earliest time of the next scan.
    pub due_time: Instant,
}

impl PathScanner {
    pub fn new(paths: Vec<String>, patterns: Vec<String>, catalog: FileCatalog) -> Self {
        Self {
            paths,
            patterns,
            catalog,
            inputs: BTreeMap::new(),
            examined_versions: HashMap::new(),
            scanned_versions: None,
            due_time: Instant::now(),
        }
    }

    /// Returns the changed files, oldest first, and sends the marker of each new path.
    pub fn find_candidates(&mut self, sender: &EventSender) -> Vec<Candidate> {
        let start = Instant::now();
        self.resolve_names();
        let (versions, sibling_lists) = self.list_files();
        self.due_time = start + start.elapsed() * SCAN_COST_FACTOR;

        let is_changed = |path: &Path, version: FileVersion| {
            // A compressed file is read once its writer has finished.
            let is_stable = |scanned: &HashMap<PathBuf, _>| scanned.get(path) == Some(&version);
            let is_complete = !has_compression_suffix(path)
                || self.scanned_versions.as_ref().is_none_or(is_stable);
            version.size > 0 && is_complete && self.examined_versions.get(path) != Some(&version)
        };
        let (mut candidates, mut examined_siblings) = (Vec::new(), Vec::new());
        for ((name, input), mut siblings) in self.inputs.iter_mut().zip(sibling_lists) {
            let marker = input
                .is_new
                .then(|| input.rotation.create_marker(&siblings))
                .flatten();
            input.is_new = marker.is_some();
            if let Some(marker) = marker {
                sender.send_offset(marker);
            }
            siblings.retain(|sibling| is_changed(&sibling.path, sibling.version));
            for sibling in &siblings {
                examined_siblings.push((sibling.path.clone(), sibling.version));
            }
            let create_candidate = |path, is_rotated| Candidate {
                name: name.clone(),
                path,
                is_rotated,
            };
            for sibling in input.rotation.select_rotated_files(siblings) {
                candidates.push(create_candidate(sibling.path, true));
            }
            let path = &input.rotation.path;
            if input
                .version
                .is_some_and(|version| is_changed(path, version))
            {
                candidates.push(create_candidate(path.clone(), false));
            }
        }
        self.examined_versions
            .retain(|path, _| versions.contains_key(path));
        self.examined_versions.extend(examined_siblings);
        self.scanned_versions = Some(versions);
        candidates.sort_by_key(|candidate| {
            self.inputs[&candidate.name]
                .version
                .map(|version| version.modified)
        });
        candidates
    }

    /// Updates `inputs` from the file system.
    fn resolve_names(&mut self) {
        let matches = self
            .patterns
            .iter()
            .flat_map(|pattern| super::expand_pattern(pattern).unwrap_or_default());
        let mut inputs = BTreeMap::new();
        for name in matches.chain(self.paths.iter().cloned()) {
            let previous = self.inputs.remove(&name).or_else(|| inputs.remove(&name));
            // A path is missing between a rotation and the next write.
            let path = fs::canonicalize(&name).ok();
            let input = match (previous, path) {
                (Some(input), path)
                    if path
                        .as_ref()
                        .is_none_or(|path| *path == input.rotation.path) =>
                {
                    input
                }
                (_, None) => continue,
                (_, Some(path)) => FollowedPath {
                    rotation: RotatingPath::new(path, &self.catalog, None),
                    version: None,
                    is_new: true,
                    decoder_state: None,
                },
            };
            let version = FileVersion::from_path(&input.rotation.path);
            inputs.insert(name, FollowedPath { version, ..input });
        }
        self.inputs = inputs;
    }

    /// Returns the version of every file, and each input's siblings that are not themselves inputs.
    fn list_files(&self) -> (HashMap<PathBuf, FileVersion>, Vec<Vec<Sibling>>) {
        let get_version =
            |input: &FollowedPath| Some((input.rotation.path.clone(), input.version?));
        let mut versions: HashMap<_, _> = self.inputs.values().filter_map(get_version).collect();
        let mut directories = DirectoryCache::default();
        let list_siblings = |input: &FollowedPath| {
            let mut siblings = input.rotation.list_siblings(&mut directories);
            siblings.retain(|sibling| !versions.contains_key(&sibling.path));
            siblings
        };
        let sibling_lists: Vec<_> = self.inputs.values().map(list_siblings).collect();
        for sibling in sibling_lists.iter().flatten() {
            versions.insert(sibling.path.clone(), sibling.version);
        }
        (versions, sibling_lists)
    }
}
