//! Saves accumulators to flash, and restores them in place.
//!
//! A record has a length and a CRC, so it is read straight from memory-mapped flash, whatever
//! follows it. The layout is in `docs/wire-format.md`.
//!
//! ```
//! use densight_core::persist::{restore_record, save_record};
//! use densight_core::sketch::Sketch;
//! use densight_core::wire::Stream;
//!
//! let mut flash = [0xFF; 2048];
//! let (mut sketch, stream) = (Sketch::<f32, 32>::new(), Stream::new(1));
//! sketch.insert(21.5)?;
//! save_record(&[&sketch, &stream], &mut flash)?;
//!
//! // After a reboot:
//! let (mut sketch, mut stream) = (Sketch::<f32, 32>::new(), Stream::new(2));
//! restore_record(&mut [&mut sketch, &mut stream], &flash)?;
//! assert_eq!(sketch.totals().max, 21.5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use crate::Real;
use crate::change::Detector;
use crate::sketch::{RangeSketch, Sketch, Sums};
use crate::spline::SplineMoments;
use crate::wire::{CRC, Error, Kind, MAGIC};
use serde::{Deserialize, Serialize};

/// The magic, the version, the kind and the body's length.
const HEADER_BYTES: usize = MAGIC.len() + 2 + size_of::<u32>();
const RECORD_VERSION: u8 = Kind::RECORD.get_version();

/// A value that can be part of a record. Every accumulator implements it; other crates cannot.
pub trait Persist {
    #[doc(hidden)]
    fn write_state(&self, writer: &mut Writer) -> Result<(), Error>;
    #[doc(hidden)]
    fn read_state(&mut self, reader: &mut Reader) -> Result<(), Error>;
    /// Leaves a valid, empty value after a failed [`Persist::read_state`].
    #[doc(hidden)]
    fn reset_state(&mut self);
}

/// Writes `parts` as one record, and returns the used part of `buffer`.
///
/// # Errors
/// [`Error::BufferTooSmall`].
pub fn save_record<'b>(parts: &[&dyn Persist], buffer: &'b mut [u8]) -> Result<&'b [u8], Error> {
    let mut writer = Writer {
        buffer: &mut *buffer,
        length: HEADER_BYTES,
    };
    parts
        .iter()
        .try_for_each(|part| part.write_state(&mut writer))?;
    let length = writer.length;
    let record = buffer
        .get_mut(..length + size_of::<u32>())
        .ok_or(Error::BufferTooSmall)?;
    let ([a, b, c, d], [e, f, g, h]) = (MAGIC, ((length - HEADER_BYTES) as u32).to_le_bytes());
    record[..HEADER_BYTES].copy_from_slice(&[
        a,
        b,
        c,
        d,
        RECORD_VERSION,
        Kind::RECORD.0,
        e,
        f,
        g,
        h,
    ]);
    let checksum = CRC.checksum(&record[..length]);
    record[length..].copy_from_slice(&checksum.to_le_bytes());
    Ok(record)
}

/// Restores `parts` from the record at the start of `bytes`, and returns the record's length.
/// They must have the types, settings and order with which they were saved.
///
/// # Errors
/// With [`Error::MissingMagic`] (as for erased flash), [`Error::Corrupted`] (as after an interrupted
/// write) or [`Error::UnsupportedVersion`], `parts` are unchanged. With [`Error::Invalid`], the
/// record is of other types, and `parts` are cleared.
pub fn restore_record(parts: &mut [&mut dyn Persist], bytes: &[u8]) -> Result<usize, Error> {
    let body = verify_record(bytes)?;
    let mut reader = Reader(postcard::Deserializer::from_bytes(body));
    let is_restored = parts
        .iter_mut()
        .all(|part| part.read_state(&mut reader).is_ok());
    if is_restored && reader.0.finalize().is_ok_and(<[u8]>::is_empty) {
        return Ok(HEADER_BYTES + body.len() + size_of::<u32>());
    }
    parts.iter_mut().for_each(|part| part.reset_state());
    Err(Error::Invalid)
}

/// Returns the body.
fn verify_record(bytes: &[u8]) -> Result<&[u8], Error> {
    let rest = bytes.strip_prefix(&MAGIC).ok_or(Error::MissingMagic)?;
    let (&[version, kind, length @ ..], rest) =
        rest.split_first_chunk::<6>().ok_or(Error::Corrupted)?;
    let (body, rest) = rest
        .split_at_checked(u32::from_le_bytes(length) as usize)
        .ok_or(Error::Corrupted)?;
    let checksum = CRC.checksum(&bytes[..bytes.len() - rest.len()]);
    if kind != Kind::RECORD.0 || !rest.starts_with(&checksum.to_le_bytes()) {
        Err(Error::Corrupted)
    } else if version != RECORD_VERSION {
        Err(Error::UnsupportedVersion(version))
    } else {
        Ok(body)
    }
}

pub(crate) use private::{Reader, Writer};

/// Other crates cannot name these types, which seals [`Persist`].
mod private {
    pub struct Writer<'b> {
        pub(super) buffer: &'b mut [u8],
        pub(super) length: usize,
    }

    pub struct Reader<'b>(pub(super) super::BodyDeserializer<'b>);
}

type BodyDeserializer<'b> = postcard::Deserializer<'b, postcard::de_flavors::Slice<'b>>;

impl Writer<'_> {
    /// Appends `type_tag`, which distinguishes the implementations of [`Persist`], and then `value`.
    pub(crate) fn write_part(&mut self, type_tag: u8, value: &impl Serialize) -> Result<(), Error> {
        let rest = self
            .buffer
            .get_mut(self.length..)
            .ok_or(Error::BufferTooSmall)?;
        self.length += postcard::to_slice(&(type_tag, value), rest)
            .map_err(|_| Error::BufferTooSmall)?
            .len();
        Ok(())
    }
}

impl<'b> Reader<'b> {
    /// Checks `type_tag`, and reads the first field of the part.
    pub(crate) fn read_part<T: Deserialize<'b>>(&mut self, type_tag: u8) -> Result<T, Error> {
        if u8::deserialize(&mut self.0) != Ok(type_tag) {
            return Err(Error::Invalid);
        }
        self.read_field_with(|deserializer| T::deserialize(deserializer))
    }

    /// Reads the next field into `field`. It is not inlined, so that the temporaries of several fields share their stack.
    #[inline(never)]
    pub(crate) fn read_field<T: Deserialize<'b>>(&mut self, field: &mut T) -> Result<(), Error> {
        *field = self.read_field_with(|deserializer| T::deserialize(deserializer))?;
        Ok(())
    }

    /// Passes the deserializer to `read_value`.
    pub(crate) fn read_field_with<T>(
        &mut self,
        read_value: impl FnOnce(&mut BodyDeserializer<'b>) -> postcard::Result<T>,
    ) -> Result<T, Error> {
        read_value(&mut self.0).map_err(|_| Error::Invalid)
    }
}

impl<X: Real, const N: usize, T: Sums> Persist for Sketch<X, N, T> {
    fn write_state(&self, writer: &mut Writer) -> Result<(), Error> {
        writer.write_part(b'S', &(size_of::<T::Extra>(), self))
    }

    fn read_state(&mut self, reader: &mut Reader) -> Result<(), Error> {
        // The size of the extra value distinguishes a regression sketch.
        if reader.read_part::<usize>(b'S')? != size_of::<T::Extra>() {
            return Err(Error::Invalid);
        }
        reader.read_field_with(|deserializer| self.restore_from(deserializer))
    }

    fn reset_state(&mut self) {
        self.clear();
    }
}

impl<X: Real, const N: usize> Persist for RangeSketch<X, N> {
    fn write_state(&self, writer: &mut Writer) -> Result<(), Error> {
        writer.write_part(b'R', self)
    }

    fn read_state(&mut self, reader: &mut Reader) -> Result<(), Error> {
        reader.read_part::<()>(b'R')?;
        reader.read_field_with(|deserializer| self.restore_from(deserializer))
    }

    fn reset_state(&mut self) {
        self.clear();
    }
}

impl<const M: usize> Persist for SplineMoments<M> {
    fn write_state(&self, writer: &mut Writer) -> Result<(), Error> {
        writer.write_part(b'M', self)
    }

    fn read_state(&mut self, reader: &mut Reader) -> Result<(), Error> {
        reader.read_part(b'M').map(|moments| *self = moments)
    }

    fn reset_state(&mut self) {
        self.clear();
    }
}

impl<X: Real> Persist for Detector<X> {
    fn write_state(&self, writer: &mut Writer) -> Result<(), Error> {
        writer.write_part(b'D', self)
    }

    fn read_state(&mut self, reader: &mut Reader) -> Result<(), Error> {
        reader.read_part(b'D').map(|detector| *self = detector)
    }

    fn reset_state(&mut self) {
        self.clear();
    }
}
