//! A state file that is locked by one process and replaced atomically.

use super::{State, format};
use anyhow::{Context, Result, bail, ensure};
use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Holds the lock on a state file until dropped.
///
/// The lock is on the file itself, and each new version is locked before it is renamed. So there
/// is no separate lock file, and the lock is released however the process exits.
#[derive(Debug)]
pub struct StateFile {
    /// The path as specified, for messages.
    name: PathBuf,
    /// The path with symlinks resolved, so that a rename does not replace them.
    path: PathBuf,
    /// `None` until the file exists.
    locked_file: Option<File>,
}

impl StateFile {
    /// Locks the file, and returns its state unless it is missing or empty. Writes nothing.
    pub fn open(name: &Path) -> Result<(Self, Option<State>)> {
        Self::try_open(name).with_context(|| format!("cannot use {}", name.display()))
    }

    fn try_open(name: &Path) -> Result<(Self, Option<State>)> {
        let path = resolve_path(name)?;
        let file = Self {
            name: name.into(),
            locked_file: lock_file(&path)?,
            path,
        };
        let mut state = None;
        if let Some(locked_file) = &file.locked_file {
            let mut input = BufReader::new(locked_file);
            state = format::read_state(&mut input)?;
            ensure!(
                input.fill_buf()?.is_empty(),
                "the file contains several states; `densight merge` combines them"
            );
        }
        // Detect an unwritable directory now, not at the end of a long run.
        file.create_temporary_file()
            .map_err(|error| std::io::Error::from(error.kind()))
            .context("cannot create a temporary file in its directory")?;
        Ok((file, state))
    }

    /// Whether `name` resolves to this file.
    pub fn is_same_path(&self, name: &Path) -> bool {
        resolve_path(name).is_ok_and(|path| path == self.path)
    }

    /// Replaces the file with `bytes`, durably. A failure or a crash leaves it unchanged.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.try_write(bytes)
            .with_context(|| format!("cannot save {}", self.name.display()))
    }

    fn try_write(&mut self, bytes: &[u8]) -> Result<()> {
        let mut temporary_file = self.create_temporary_file()?;
        temporary_file.as_file().lock()?;
        temporary_file.as_file_mut().write_all(bytes)?;
        if let Some(old) = &self.locked_file {
            temporary_file
                .as_file()
                .set_permissions(old.metadata()?.permissions())?;
        }
        temporary_file.as_file().sync_all()?;
        let persisted = if self.locked_file.is_some() {
            temporary_file.persist(&self.path)
        } else {
            temporary_file.persist_noclobber(&self.path)
        };
        self.locked_file = match persisted {
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => {
                bail!("another process created the file concurrently")
            }
            persisted => Some(persisted.map_err(|failure| failure.error)?),
        };
        #[cfg(unix)]
        File::open(self.get_directory())?.sync_all()?;
        Ok(())
    }

    /// Creates the next version. Under the lock its name is fixed, so killed runs leave at most one.
    fn create_temporary_file(&self) -> std::io::Result<NamedTempFile> {
        let prefix = format!(
            ".{}.draft",
            self.path.file_name().unwrap_or_default().display()
        );
        let mut builder = tempfile::Builder::new();
        if self.locked_file.is_some() {
            builder.rand_bytes(0);
            let _ = fs::remove_file(self.get_directory().join(&prefix));
        }
        builder
            .prefix(&prefix)
            .make_in(self.get_directory(), |path| File::create_new(path))
    }

    fn get_directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

/// Resolves `name` to an absolute path. The file need not exist.
fn resolve_path(name: &Path) -> Result<PathBuf> {
    let mut path = std::path::absolute(name)?;
    match fs::canonicalize(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        found => return Ok(found?),
    }
    while let Ok(target) = fs::read_link(&path) {
        path.set_file_name(target);
    }
    let (directory, file) = path
        .parent()
        .zip(path.file_name())
        .context("the path has no file name")?;
    Ok(fs::canonicalize(directory)
        .context("cannot access its directory")?
        .join(file))
}

fn lock_file(path: &Path) -> Result<Option<File>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        metadata => ensure!(metadata?.is_file(), "not a regular file"),
    }
    // NFS grants an exclusive lock only on a writable descriptor. Elsewhere a read-only file works.
    let file = (File::options().read(true).write(true).open(path)).or_else(|_| File::open(path))?;
    // If the path now names another file, the lock holder replaced it and unlocked the old one.
    let is_current = || {
        Ok::<_, std::io::Error>(
            same_file::Handle::from_file(file.try_clone()?)? == same_file::Handle::from_path(path)?,
        )
    };
    match file.try_lock() {
        Ok(()) if is_current()? => Ok(Some(file)),
        Ok(()) | Err(TryLockError::WouldBlock) => bail!("locked by another densight process"),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}
