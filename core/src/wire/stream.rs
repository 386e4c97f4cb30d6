//! Messages that identify their readings, so that a receiver counts each reading once and each loss.

use super::{Cumulative, Kind, MAX_NAME_BYTES, Message, Validate};
use crate::persist::{Persist, Reader, Writer};
use crate::regression::Responses;
use crate::sketch::{Binned, Cell, Totals};
use serde::{Deserialize, Serialize};

/// The maximum number of fields in [`Rows`].
pub const MAX_ROW_FIELDS: usize = 64;

/// The least `time_ms` that is Unix time (September 2001). A smaller one is an uptime.
pub const MIN_UNIX_TIME_MS: u64 = 1_000_000_000_000;

/// Numbers the readings of one accumulator, and creates its messages. It takes 40 bytes.
///
/// If the accumulator is [persisted](crate::persist), save its stream in the same record. The host
/// then recognises the restored readings after a reboot.
///
/// ```
/// use densight_core::sketch::Sketch;
/// use densight_core::wire::{Sender, Stream, sketch_frame_size};
///
/// let (boot, uptime_ms) = (7, 1000);
/// let (mut sender, mut stream) = (Sender::new("boiler", boot), Stream::new(boot));
/// let (mut sketch, mut buffer) = (Sketch::<f32, 32>::new(), [0; sketch_frame_size(32)]);
/// sketch.insert(21.5)?;
///
/// let view = sketch.view();
/// let message = stream.create_interval(&view, [0; 2], uptime_ms);
/// let frame = sender.frame("temperature", &message, &mut buffer)?;
/// sketch.clear();
/// # assert!(frame.len() > 20);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stream {
    boot: u64,
    /// The boot in which the accumulator was last empty, if it has been restored since.
    restored_origin_boot: Option<u64>,
    restore_count: u32,
    clear_count: u32,
    row_count: u64,
}

impl Stream {
    /// Creates the stream of an empty accumulator. `boot` is that of the [`Sender`](super::Sender).
    pub const fn new(boot: u64) -> Self {
        Self {
            boot,
            restored_origin_boot: None,
            restore_count: 0,
            clear_count: 0,
            row_count: 0,
        }
    }

    /// Sets the boot ID of a stream that was created before it was known, as in a static.
    pub const fn set_boot(&mut self, boot: u64) {
        self.boot = boot;
    }

    /// Declares that the accumulator is empty, so that the host adds later cumulative sketches to earlier ones.
    pub const fn record_clear(&mut self) {
        self.clear_count = self.clear_count.wrapping_add(1);
        self.detach_from_origin();
    }

    /// Creates the message for a sketch that is never cleared. It replaces the previous one.
    pub const fn create_cumulative<'a>(
        &self,
        sketch: &'a dyn Binned<f32>,
        outside: [u64; 2],
    ) -> TrackedCumulative<&'a dyn Binned<f32>> {
        TrackedCumulative {
            cumulative: Cumulative { sketch, outside },
            lineage: self.get_lineage(),
        }
    }

    /// Creates the message for the readings since the previous one. Clear the sketch afterwards.
    ///
    /// `outside` is [`RangeSketch::outside`](crate::sketch::RangeSketch::outside), or zeros. For `time_ms`, see [`Position`].
    pub fn create_interval<'a>(
        &mut self,
        sketch: &'a dyn Binned<f32>,
        outside: [u64; 2],
        time_ms: u64,
    ) -> Interval<&'a dyn Binned<f32>> {
        let position = self.advance_position(count_readings(sketch.totals(), outside), time_ms);
        Interval {
            position,
            sketch,
            outside,
        }
    }

    /// Like [`Self::create_interval`], for a [`PairSketch`](crate::regression::PairSketch). The frame's channel names y.
    pub fn create_pair_interval<'a>(
        &mut self,
        x_name: &'a str,
        sketch: &'a dyn Binned<f32, Responses<f32>>,
        time_ms: u64,
    ) -> PairInterval<&'a str, &'a dyn Binned<f32, Responses<f32>>> {
        let position = self.advance_position(sketch.totals().count, time_ms);
        PairInterval {
            position,
            x_name,
            sketch,
        }
    }

    /// Creates the message for rows that are `period_us` apart. See [`Rows`].
    ///
    /// # Errors
    /// [`Error::Invalid`](super::Error::Invalid) if `fields` is invalid or `values` ends within a row.
    pub fn create_rows<'a>(
        &mut self,
        fields: &'a str,
        values: &'a [f32],
        time_ms: u64,
        period_us: u32,
    ) -> Result<Rows<&'a str, &'a [f32]>, super::Error> {
        let row_count = count_rows(fields, values).ok_or(super::Error::Invalid)?;
        let position = self.advance_position(row_count as u64, time_ms);
        Ok(Rows {
            position,
            period_us,
            fields,
            values,
        })
    }

    const fn get_lineage(&self) -> Lineage {
        Lineage {
            origin_boot: match self.restored_origin_boot {
                Some(boot) => boot,
                None => self.boot,
            },
            restore_count: self.restore_count,
            clear_count: self.clear_count,
        }
    }

    fn advance_position(&mut self, row_count: u64, time_ms: u64) -> Position {
        let position = Position {
            origin_boot: self.get_lineage().origin_boot,
            first_row: self.row_count,
            time_ms,
        };
        self.row_count = self.row_count.saturating_add(row_count);
        self.detach_from_origin();
        position
    }

    /// The origin boot may have used the next row numbers after it saved, so later rows belong to this boot.
    const fn detach_from_origin(&mut self) {
        if self.restored_origin_boot.take().is_some() {
            (self.restore_count, self.row_count) = (0, 0);
        }
    }
}

impl Persist for Stream {
    fn write_state(&self, writer: &mut Writer) -> Result<(), super::Error> {
        writer.write_part(b'L', &(self.get_lineage(), self.row_count))
    }

    fn read_state(&mut self, reader: &mut Reader) -> Result<(), super::Error> {
        let (lineage, row_count): (Lineage, u64) = reader.read_part(b'L')?;
        self.restored_origin_boot = Some(lineage.origin_boot);
        self.restore_count = lineage.restore_count.saturating_add(1);
        (self.clear_count, self.row_count) = (lineage.clear_count, row_count);
        Ok(())
    }

    fn reset_state(&mut self) {
        self.record_clear();
    }
}

/// Identifies a cumulative sketch across reboots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    /// The boot in which the sketch was last empty.
    pub origin_boot: u64,
    /// The number of times that it has been restored since.
    pub restore_count: u32,
    /// Differs after each time that the sketch is cleared.
    pub clear_count: u32,
}

/// A [`Cumulative`] with its [`Lineage`] appended, which release 0.1.0 ignores.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrackedCumulative<Sketch> {
    /// The readings.
    pub cumulative: Cumulative<Sketch>,
    /// Which earlier sketches it replaces.
    pub lineage: Lineage,
}

impl<Sketch> Message for TrackedCumulative<Sketch> {
    const KIND: Kind = Kind::SKETCH;
}

impl<Cells: AsRef<[Cell<f32>]>> Validate for TrackedCumulative<(Totals<f32>, Cells)> {
    fn is_valid(&self) -> bool {
        self.cumulative.is_valid()
    }
}

/// The row numbers and the time of a message's readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The boot in which `first_row` counts: the sender's, unless the readings were restored.
    pub origin_boot: u64,
    /// The number of readings in the stream's earlier messages.
    pub first_row: u64,
    /// The time of the last reading in milliseconds, since the boot or the Unix epoch; 0 with no clock.
    pub time_ms: u64,
}

/// A sketch of readings that no other frame carries: up to 24 bytes a cell.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval<Sketch> {
    /// Which readings.
    pub position: Position,
    /// A `&dyn Binned<f32>` to send, or `(Totals<f32>, Vec<Cell<f32>>)` to receive.
    pub sketch: Sketch,
    /// The numbers of readings below and above a declared range.
    pub outside: [u64; 2],
}

impl<Sketch: Binned<f32>> Interval<Sketch> {
    /// Returns the number of readings, including those outside the range.
    pub fn count_readings(&self) -> u64 {
        count_readings(self.sketch.totals(), self.outside)
    }
}

impl<Sketch> Message for Interval<Sketch> {
    const KIND: Kind = Kind::INTERVAL;
}

impl<Cells: AsRef<[Cell<f32>]>> Validate for Interval<(Totals<f32>, Cells)> {
    fn is_valid(&self) -> bool {
        <dyn Binned<f32>>::is_consistent(&self.sketch)
    }
}

/// A regression sketch of pairs that no other frame carries: up to 41 bytes a cell.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PairInterval<Text, Sketch> {
    /// Which pairs.
    pub position: Position,
    /// The name of x. The frame's channel is the name of y.
    pub x_name: Text,
    /// The totals and cells, as in [`Interval`].
    pub sketch: Sketch,
}

impl<Text, Sketch> Message for PairInterval<Text, Sketch> {
    const KIND: Kind = Kind::PAIR_INTERVAL;
}

impl<Text: AsRef<str>, Cells: AsRef<[Cell<f32, Responses<f32>>]>> Validate
    for PairInterval<Text, (Totals<f32>, Cells)>
{
    fn is_valid(&self) -> bool {
        is_valid_name(self.x_name.as_ref())
            && <dyn Binned<f32, Responses<f32>>>::is_consistent(&self.sketch)
    }
}

/// Rows that no other frame carries, oldest first: 4 bytes a value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rows<Text, List> {
    /// Which rows.
    pub position: Position,
    /// The time between consecutive rows, in microseconds.
    pub period_us: u32,
    /// Up to [`MAX_ROW_FIELDS`] distinct names, separated by commas.
    pub fields: Text,
    /// The values in row-major order. NaN is a missing value.
    pub values: List,
}

impl<Text: AsRef<str>, List: AsRef<[f32]>> Rows<Text, List> {
    /// Returns the number of rows, or 0 if the message is invalid.
    pub fn count_rows(&self) -> usize {
        count_rows(self.fields.as_ref(), self.values.as_ref()).unwrap_or(0)
    }
}

impl<Text, List> Message for Rows<Text, List> {
    const KIND: Kind = Kind::ROWS;
}

impl<Text: AsRef<str>, List: AsRef<[f32]>> Validate for Rows<Text, List> {
    fn is_valid(&self) -> bool {
        count_rows(self.fields.as_ref(), self.values.as_ref()).is_some()
    }
}

fn count_readings(totals: Totals<f32>, [below, above]: [u64; 2]) -> u64 {
    totals.count.saturating_add(below).saturating_add(above)
}

/// Returns `None` if `fields` is invalid or `values` ends within a row.
fn count_rows(fields: &str, values: &[f32]) -> Option<usize> {
    let names = fields
        .as_bytes()
        .split(|&byte| byte == b',')
        .map(<[u8]>::trim_ascii);
    let field_count = names.clone().count();
    let is_valid_field = |(index, name): (usize, &[u8])| {
        is_valid_name(name) && !names.clone().take(index).any(|other| other == name)
    };
    (field_count <= MAX_ROW_FIELDS
        && values.len().is_multiple_of(field_count)
        && names.clone().enumerate().all(is_valid_field))
    .then(|| values.len() / field_count)
}

fn is_valid_name(name: &(impl AsRef<[u8]> + ?Sized)) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.as_ref().len())
}
