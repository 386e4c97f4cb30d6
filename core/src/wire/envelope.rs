//! The envelope of every frame and state file: magic bytes, version, kind and CRC.

use core::fmt;
use postcard::ser_flavors::{Cobs, Flavor, Size, Slice};
use serde::{Deserialize, Serialize};

/// The first bytes of every envelope. The sequence is invalid in UTF-8 and UTF-16 text.
///
/// It contains no zero, so COBS encoding preserves it.
pub const MAGIC: [u8; 4] = [0xDB, 0xD8, 0xDA, 0xD9];

/// Length of the prefix that identifies a frame: a zero, a COBS code byte and [`MAGIC`].
pub const FRAME_PREFIX_BYTES: usize = 2 + MAGIC.len();

/// The format version of the device frames that this release writes.
pub const VERSION: u8 = 1;

/// The format version of the states that this release writes.
pub const STATE_VERSION: u8 = 2;

/// No lookup table on microcontrollers: it costs flash, and the UART is the bottleneck.
#[cfg(target_os = "none")]
type CrcImplementation = crc::NoTable;
#[cfg(not(target_os = "none"))]
type CrcImplementation = crc::Table<16>;

pub(crate) static CRC: crc::Crc<u32, CrcImplementation> =
    crc::Crc::<u32, CrcImplementation>::new(&crc::CRC_32_ISCSI);

/// The type of an envelope's body. Numbers are never reused, and readers skip unknown ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Kind(pub u8);

impl Kind {
    /// A host's state file. The only kind without a [`Header`](super::Header).
    pub const STATE: Self = Self(1);
    /// [`Samples`](super::Samples).
    pub const SAMPLES: Self = Self(2);
    /// [`Cumulative`](super::Cumulative).
    pub const SKETCH: Self = Self(3);
    /// [`SplineSums`](super::SplineSums).
    pub const SPLINE: Self = Self(4);
    /// [`Forecast`](super::Forecast).
    pub const PREDICTION: Self = Self(5);
    /// [`Estimates`](super::Estimates).
    pub const ESTIMATES: Self = Self(6);
    /// [`Change`](super::Change).
    pub const ALERT: Self = Self(7);
    /// [`Interval`](super::Interval).
    pub const INTERVAL: Self = Self(8);
    /// [`Rows`](super::Rows).
    pub const ROWS: Self = Self(9);
    /// [`PairInterval`](super::PairInterval).
    pub const PAIR_INTERVAL: Self = Self(10);
    /// [`AlertStatus`](super::AlertStatus).
    pub const ALERT_STATUS: Self = Self(11);
    /// A [record in flash](crate::persist), which is never framed.
    pub const RECORD: Self = Self(12);

    /// The format version that this release writes for the kind. It reads all earlier versions.
    pub const fn get_version(self) -> u8 {
        if self.0 == Self::STATE.0 {
            STATE_VERSION
        } else {
            VERSION
        }
    }
}

/// An encoding or decoding error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Error {
    /// The frame or record does not fit the buffer.
    BufferTooSmall,
    /// The bytes do not start with [`MAGIC`].
    MissingMagic,
    /// The frame is truncated, or its checksum does not match.
    Corrupted,
    /// The checksum matches, but this format version is newer than [`Kind::get_version`].
    UnsupportedVersion(u8),
    /// The checksum matches, but a value is invalid for the frame's kind.
    Invalid,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BufferTooSmall => f.write_str("the encoded bytes do not fit the buffer"),
            Self::MissingMagic => {
                f.write_str("not written by densight: the magic bytes are missing")
            }
            Self::Corrupted => f.write_str("corrupt or truncated: the checksum does not match"),
            Self::UnsupportedVersion(version) => {
                write!(f, "format version {version} is from a newer densight")
            }
            Self::Invalid => f.write_str("the body contains an invalid value"),
        }
    }
}

impl core::error::Error for Error {}

/// The contents of a frame with a valid checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope<'a> {
    /// The format version of the body.
    pub version: u8,
    /// The type of the body.
    pub kind: Kind,
    /// The body, in postcard's encoding.
    pub body: &'a [u8],
    /// The CRC, also used as the frame's fingerprint.
    pub checksum: u32,
}

impl<'a> Envelope<'a> {
    /// Decodes a frame in place, with or without its zero delimiters. O(length).
    ///
    /// # Errors
    /// [`Error::MissingMagic`], [`Error::Corrupted`] or [`Error::UnsupportedVersion`].
    pub fn decode_frame(frame: &'a mut [u8]) -> Result<Self, Error> {
        let start = usize::from(frame.first() == Some(&0));
        let end = frame.len() - usize::from(frame[start..].last() == Some(&0));
        let frame = &mut frame[start..end];
        if frame.get(1..=MAGIC.len()) != Some(&MAGIC) {
            return Err(Error::MissingMagic);
        } else if frame.contains(&0) {
            return Err(Error::Corrupted);
        }
        let length = cobs::decode_in_place(frame).map_err(|_| Error::Corrupted)?;
        let (checksummed_bytes, &checksum) =
            frame[..length].split_last_chunk().ok_or(Error::Corrupted)?;
        let checksum = u32::from_le_bytes(checksum);
        match checksummed_bytes.strip_prefix(&MAGIC) {
            _ if CRC.checksum(checksummed_bytes) != checksum => Err(Error::Corrupted),
            Some(&[version @ 1..=u8::MAX, kind, ref body @ ..])
                if version <= Kind(kind).get_version() =>
            {
                Ok(Self {
                    version,
                    kind: Kind(kind),
                    body,
                    checksum,
                })
            }
            Some(&[version, ..]) if version > VERSION => Err(Error::UnsupportedVersion(version)),
            _ => Err(Error::Corrupted),
        }
    }

    /// Deserializes the next value of the body. Trailing bytes may be a later release's fields.
    ///
    /// # Errors
    /// [`Error::Invalid`].
    pub fn deserialize_next<T: Deserialize<'a>>(&mut self) -> Result<T, Error> {
        let (value, rest) = postcard::take_from_bytes(self.body).map_err(|_| Error::Invalid)?;
        self.body = rest;
        Ok(value)
    }
}

/// Whether `bytes` starts with a complete frame prefix.
pub fn has_frame_prefix(bytes: &[u8]) -> bool {
    bytes.len() >= FRAME_PREFIX_BYTES && has_partial_frame_prefix(bytes)
}

/// Whether `bytes` matches a frame prefix, which may be incomplete.
pub fn has_partial_frame_prefix(bytes: &[u8]) -> bool {
    let mut magic_pairs = bytes.iter().skip(2).zip(&MAGIC);
    bytes.first() == Some(&0)
        && bytes.get(1) != Some(&0)
        && magic_pairs.all(|(byte, magic_byte)| byte == magic_byte)
}

/// Encodes `body` as a zero-delimited frame and returns the used part of `buffer`.
///
/// # Errors
/// [`Error::BufferTooSmall`].
pub fn encode_frame<'b>(
    kind: Kind,
    body: &impl Serialize,
    buffer: &'b mut [u8],
) -> Result<&'b [u8], Error> {
    let (delimiter, rest) = buffer.split_first_mut().ok_or(Error::BufferTooSmall)?;
    *delimiter = 0;
    let length = FrameEncoder::new(kind, rest)
        .and_then(|encoder| postcard::serialize_with_flavor(body, encoder))
        .map_err(|_| Error::BufferTooSmall)?;
    buffer.get(..=length).ok_or(Error::BufferTooSmall)
}

/// A buffer size that is sufficient for [`encode_frame`] to encode `body`.
///
/// # Errors
/// [`Error::Invalid`] if postcard cannot encode it.
pub fn compute_max_encoded_size(body: &impl Serialize) -> Result<usize, Error> {
    let length = postcard::serialize_with_flavor(body, Size::default());
    length.map(compute_frame_size).map_err(|_| Error::Invalid)
}

/// The maximum size of a frame whose body has `body_size` bytes.
pub const fn compute_frame_size(body_size: usize) -> usize {
    let unstuffed_size = MAGIC.len() + 2 + body_size + size_of::<u32>();
    unstuffed_size + unstuffed_size / 254 + 3
}

/// Computes the CRC and applies COBS encoding during serialization.
struct FrameEncoder<'b> {
    cobs_writer: Cobs<Slice<'b>>,
    digest: crc::Digest<'static, u32, CrcImplementation>,
}

impl<'b> FrameEncoder<'b> {
    fn new(kind: Kind, buffer: &'b mut [u8]) -> postcard::Result<Self> {
        let mut encoder = Self {
            cobs_writer: Cobs::try_new(Slice::new(buffer))?,
            digest: CRC.digest(),
        };
        let [a, b, c, d] = MAGIC;
        encoder.try_extend(&[a, b, c, d, kind.get_version(), kind.0])?;
        Ok(encoder)
    }
}

impl Flavor for FrameEncoder<'_> {
    type Output = usize;

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    // Not inlined: a copy for each field would increase flash usage.
    #[inline(never)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.digest.update(bytes);
        self.cobs_writer.try_extend(bytes)
    }

    fn finalize(mut self) -> postcard::Result<usize> {
        self.try_extend(&self.digest.clone().finalize().to_le_bytes())?;
        Ok(self.cobs_writer.finalize()?.len())
    }
}
