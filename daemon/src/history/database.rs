//! The schema of a history, and the connection to it. `docs/history.md` specifies the tables.

use super::tiers::Tier;
use crate::model::{Field, MAX_STEP_TICK, StepModel, create_step_models};
use crate::types::{SeriesId, Settings, TimeRange, ticks_to_seconds};
use anyhow::{Context, Result, bail, ensure};
use rusqlite::types::FromSql;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, ToSql};
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// `dsht` in ASCII.
const APPLICATION_ID: i32 = 0x6473_6874;
const SCHEMA_VERSION: i32 = 1;
const SQLITE_MAGIC: &[u8; 16] = b"SQLite format 3\0";
/// No accumulator is larger, so a corrupt one cannot exhaust memory.
const MAX_ACCUMULATOR_BYTES: usize = 1 << 20;

const SCHEMA: &str = "
CREATE TABLE metadata (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE tiers (length INTEGER PRIMARY KEY, first_tick INTEGER NOT NULL);
CREATE TABLE models (id INTEGER PRIMARY KEY, command TEXT NOT NULL, flags TEXT NOT NULL);
CREATE TABLE series (
    id INTEGER PRIMARY KEY, model INTEGER NOT NULL, name TEXT NOT NULL, labels TEXT NOT NULL,
    overflow INTEGER NOT NULL, fields TEXT NOT NULL, UNIQUE (model, name, labels, overflow, fields));
CREATE TABLE steps (
    series INTEGER NOT NULL, length INTEGER NOT NULL, start INTEGER NOT NULL,
    row_count INTEGER NOT NULL, accumulator BLOB NOT NULL, UNIQUE (series, length, start));
CREATE TABLE workers (
    name TEXT NOT NULL, boot INTEGER NOT NULL, row_count INTEGER NOT NULL,
    PRIMARY KEY (name, boot)) WITHOUT ROWID;";
/// A page holds several steps, which keeps unused space small.
const PAGE_BYTES: i32 = 16_384;

/// An open history. It can be shared among threads.
#[derive(Debug)]
pub struct History {
    connection: Mutex<Connection>,
    /// The length of the finest steps, in ticks.
    pub(super) step_length: i64,
}

/// A row of the `series` table.
pub(super) struct SeriesRow {
    pub row_id: i64,
    pub model_index: usize,
    pub id: SeriesId,
    pub fields: Vec<Field>,
}

/// Whether `path` is a regular file that starts like an SQLite database.
pub fn is_history_file(path: &Path) -> bool {
    let mut magic = [0; SQLITE_MAGIC.len()];
    path.is_file()
        && std::fs::File::open(path)
            .and_then(|mut file| file.read_exact(&mut magic))
            .is_ok()
        && magic == *SQLITE_MAGIC
}

impl History {
    /// Opens a history for reading, which is possible while another process writes it.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_existing(path)
            .and_then(|history| history.context("the file is empty"))
            .with_context(|| format!("cannot read {}", path.display()))
    }

    /// Opens a file for reading without changing it. Returns `None` if it has no table yet.
    pub(super) fn open_existing(path: &Path) -> Result<Option<Self>> {
        ensure!(std::fs::metadata(path)?.is_file(), "not a regular file");
        let connection = open_connection(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        has_schema(&connection)?
            .then(|| Self::from_connection(connection))
            .transpose()
    }

    /// Opens a history for writing, and creates it with `tiers` if it is new. Without a path it is temporary.
    pub(super) fn open_writable(path: Option<&Path>, tiers: &[Tier]) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
        let mut connection = match path {
            Some(path) => open_connection(path, flags)?,
            None => Connection::open("")?,
        };
        let is_new = !has_schema(&connection)?;
        connection.pragma_update(None, "page_size", PAGE_BYTES)?;
        if path.is_some() {
            // A power cut can undo the last commits, but steps and offsets are undone together.
            connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")?;
        }
        if is_new {
            let transaction = connection.transaction()?;
            transaction.execute_batch(SCHEMA)?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", SCHEMA_VERSION)?;
            for tier in tiers {
                transaction.execute(
                    "INSERT INTO tiers VALUES (?, ?)",
                    (tier.length, tier.first_tick),
                )?;
            }
            transaction.commit()?;
        }
        Self::from_connection(connection)
    }

    fn from_connection(connection: Connection) -> Result<Self> {
        Ok(Self {
            step_length: read_tiers(&connection)?[0].length,
            connection: Mutex::new(connection),
        })
    }

    pub(super) fn lock_connection(&self) -> MutexGuard<'_, Connection> {
        self.connection
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the length of the finest steps, in seconds.
    pub fn get_step_seconds(&self) -> f64 {
        ticks_to_seconds(self.step_length)
    }

    /// Returns the range of the stored steps, without any that a wrong clock put far in the future.
    pub fn get_time_range(&self) -> Result<Option<TimeRange>> {
        let connection = self.lock_connection();
        let plausible_end: Option<i64> = read_metadata(&connection, "plausible_end")?;
        Ok(read_extent(&connection)?.map(|extent| {
            TimeRange::from_ticks(
                extent.start,
                plausible_end
                    .filter(|&end| end > extent.start)
                    .unwrap_or(extent.end),
            )
        }))
    }

    /// Returns the identifiers of the stored series.
    pub fn list_series(&self) -> Result<Vec<SeriesId>> {
        Ok(read_series(&self.lock_connection())?
            .into_iter()
            .map(|series| series.id)
            .collect())
    }
}

fn open_connection(path: &Path, flags: OpenFlags) -> Result<Connection> {
    // An absolute path is neither a URI nor `:memory:`.
    let connection = Connection::open_with_flags(
        std::path::absolute(path)?,
        flags | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    connection.pragma_update(None, "trusted_schema", false)?;
    Ok(connection)
}

/// Whether the database is a history, or else empty. Any other file is an error.
fn has_schema(connection: &Connection) -> Result<bool> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
        FROM pragma_application_id, pragma_user_version";
    let header: rusqlite::Result<(i32, i32, i64)> =
        connection.query_row(query, [], |row| row.try_into());
    match header {
        Ok((0, 0, 0)) => Ok(false),
        Ok((APPLICATION_ID, SCHEMA_VERSION, _)) => Ok(true),
        Ok((APPLICATION_ID, version, _)) => {
            bail!(
                "the history is from a newer densight: its schema version is {version}, and this release reads {SCHEMA_VERSION}"
            )
        }
        Err(error) if error.sqlite_error_code() != Some(ErrorCode::NotADatabase) => {
            Err(error.into())
        }
        _ => bail!("not a densight history"),
    }
}

pub(super) fn read_metadata<T: FromSql>(connection: &Connection, key: &str) -> Result<Option<T>> {
    let value = connection.query_row("SELECT value FROM metadata WHERE key = ?", [key], |row| {
        row.get(0)
    });
    Ok(value.optional()?.flatten())
}

pub(super) fn write_metadata(connection: &Connection, key: &str, value: impl ToSql) -> Result<()> {
    connection
        .prepare_cached("REPLACE INTO metadata VALUES (?, ?)")?
        .execute((key, value))?;
    Ok(())
}

/// Returns the ticks from the start of the first step to the end of the last.
pub(super) fn read_extent(connection: &Connection) -> Result<Option<Range<i64>>> {
    let (start, end) = (
        read_metadata(connection, "start")?,
        read_metadata(connection, "end")?,
    );
    Ok(start.zip(end).map(|(start, end)| start..end))
}

/// Returns the tiers, finest first. There is at least one.
pub(super) fn read_tiers(connection: &Connection) -> Result<Vec<Tier>> {
    let mut statement =
        connection.prepare_cached("SELECT length, first_tick FROM tiers ORDER BY length")?;
    let tiers = statement.query_map([], |row| {
        Ok(Tier {
            length: row.get(0)?,
            first_tick: row.get(1)?,
        })
    })?;
    let tiers: Vec<_> = tiers.collect::<Result<_, _>>()?;
    ensure!(
        !tiers.is_empty()
            && tiers
                .iter()
                .all(|tier| (1..MAX_STEP_TICK).contains(&tier.length)),
        "the history has no valid step length"
    );
    Ok(tiers)
}

/// Returns the command and flags of each model.
pub(super) fn read_models(connection: &Connection) -> Result<Vec<(String, Settings)>> {
    let mut statement =
        connection.prepare_cached("SELECT command, flags FROM models ORDER BY id")?;
    let rows = statement.query_and_then([], |row| {
        Ok((
            row.get(0)?,
            serde_json::from_str(row.get_ref(1)?.as_str()?)?,
        ))
    })?;
    rows.collect()
}

/// Creates the stored models, with `overrides` in place of their report flags.
pub(super) fn load_step_models(
    connection: &Connection,
    overrides: &Settings,
) -> Result<Vec<Box<dyn StepModel>>> {
    create_step_models(&read_models(connection)?, overrides)
}

pub(super) fn read_series(connection: &Connection) -> Result<Vec<SeriesRow>> {
    let mut statement = connection
        .prepare_cached("SELECT id, model, name, labels, overflow, fields FROM series")?;
    let rows = statement.query_and_then([], |row| {
        let fields: Vec<_> = serde_json::from_str(row.get_ref(5)?.as_str()?)?;
        Ok(SeriesRow {
            row_id: row.get(0)?,
            model_index: row.get::<_, u32>(1)? as usize,
            id: SeriesId {
                series: row.get_ref(2)?.as_str()?.into(),
                labels: serde_json::from_str(row.get_ref(3)?.as_str()?)?,
                overflow: row.get(4)?,
            },
            fields: fields.iter().map(Field::from).collect(),
        })
    })?;
    rows.collect()
}

/// Compresses accumulators for the `steps` table. Each thread needs its own.
#[derive(Default)]
pub(super) struct Codec {
    compressor: zstd::bulk::Compressor<'static>,
    decompressor: zstd::bulk::Decompressor<'static>,
}

impl Codec {
    pub fn compress_accumulator(&mut self, accumulator: &[u8]) -> Result<Vec<u8>> {
        self.compressor.set_compression_level(1)?;
        self.compressor.include_checksum(true)?;
        Ok(self.compressor.compress(accumulator)?)
    }

    pub fn decompress_accumulator(&mut self, blob: &[u8]) -> Result<Vec<u8>> {
        let byte_count = zstd::zstd_safe::get_frame_content_size(blob)
            .ok()
            .flatten()
            .unwrap_or(0);
        let capacity = (byte_count as usize).min(MAX_ACCUMULATOR_BYTES);
        self.decompressor
            .decompress(blob, capacity)
            .context("cannot decompress a stored step")
    }
}
