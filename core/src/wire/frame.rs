//! Device frames: the header, the encoder and the decoder.

use super::{Envelope, Error, Kind, Message, Validate, compute_frame_size, encode_frame};
use serde::{Deserialize, Serialize};

/// Maximum length of a device or channel name.
pub const MAX_NAME_BYTES: usize = 64;

/// Maximum size of a device frame, which bounds a receiver's buffer.
pub const MAX_FRAME_BYTES: usize = 1 << 20;

const MAX_VARINT_BYTES: usize = 10;
/// The header, and the three numbers of a position or a lineage.
const MAX_PREFIX_BYTES: usize = 2 * (1 + MAX_NAME_BYTES) + 5 * MAX_VARINT_BYTES;
/// The totals, the cell count, and the counts outside a range.
const MAX_TOTALS_BYTES: usize = 4 * MAX_VARINT_BYTES + 4 * size_of::<f32>();

/// A buffer size sufficient for any `f32` sketch of `cell_count` cells, with any names.
pub const fn sketch_frame_size(cell_count: usize) -> usize {
    compute_frame_size(MAX_PREFIX_BYTES + MAX_TOTALS_BYTES + 24 * cell_count)
}

/// Like [`sketch_frame_size`], for a [`PairInterval`](super::PairInterval).
pub const fn compute_pair_frame_size(cell_count: usize) -> usize {
    compute_frame_size(MAX_PREFIX_BYTES + 1 + MAX_NAME_BYTES + MAX_TOTALS_BYTES + 41 * cell_count)
}

/// The origin and sequence number of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header<'a> {
    /// The device name, unique among the devices of one receiver.
    pub device: &'a str,
    /// A number that differs each time the device starts.
    pub boot: u64,
    /// The number of earlier frames in this boot, over all channels.
    pub sequence: u64,
    /// The name of the measured quantity. Not empty.
    pub channel: &'a str,
}

impl Header<'_> {
    fn is_valid(&self) -> bool {
        self.device.len() <= MAX_NAME_BYTES && (1..=MAX_NAME_BYTES).contains(&self.channel.len())
    }
}

/// Assigns sequence numbers to the frames of one boot and encodes them.
#[derive(Debug)]
pub struct Sender<'a> {
    device: &'a str,
    boot: u64,
    sequence: u64,
}

impl<'a> Sender<'a> {
    /// `boot` must differ from all earlier boot ids of `device`: use a stored counter or an RNG.
    pub const fn new(device: &'a str, boot: u64) -> Self {
        Self {
            device,
            boot,
            sequence: 0,
        }
    }

    /// Continues a boot in which `frame_count` frames have been encoded.
    pub const fn with_frame_count(self, frame_count: u64) -> Self {
        Self {
            sequence: frame_count,
            ..self
        }
    }

    /// Encodes the next frame and returns the part of `buffer` to transmit. O(length).
    ///
    /// # Errors
    /// [`Error::BufferTooSmall`]; [`Error::Invalid`] if `channel` is empty or a name exceeds [`MAX_NAME_BYTES`].
    /// The sequence number is still consumed, so the receiver counts a lost frame.
    pub fn frame<'b, M: Message + Serialize>(
        &mut self,
        channel: &str,
        message: &M,
        buffer: &'b mut [u8],
    ) -> Result<&'b [u8], Error> {
        let header = Header {
            device: self.device,
            boot: self.boot,
            sequence: self.sequence,
            channel,
        };
        self.sequence += 1;
        if !header.is_valid() {
            return Err(Error::Invalid);
        }
        let capacity = buffer.len().min(MAX_FRAME_BYTES);
        encode_frame(M::KIND, &(header, message), &mut buffer[..capacity])
    }
}

/// A device frame whose message is not yet deserialized.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    /// The origin and sequence number.
    pub header: Header<'a>,
    /// The kind, the checksum and the message's bytes.
    pub envelope: Envelope<'a>,
}

impl<'a> Frame<'a> {
    /// Decodes a frame in place, as [`Envelope::decode_frame`] does, and reads its header.
    ///
    /// # Errors
    /// Any but [`Error::BufferTooSmall`].
    pub fn open(frame: &'a mut [u8]) -> Result<Self, Error> {
        Envelope::decode_frame(frame)?.try_into()
    }

    /// Deserializes and validates the message.
    ///
    /// # Errors
    /// [`Error::Invalid`], also if the frame is of another kind.
    pub fn message<M: Validate + Deserialize<'a>>(mut self) -> Result<M, Error> {
        if self.envelope.kind != M::KIND {
            return Err(Error::Invalid);
        }
        let message: M = self.envelope.deserialize_next()?;
        message.is_valid().then_some(message).ok_or(Error::Invalid)
    }
}

impl<'a> TryFrom<Envelope<'a>> for Frame<'a> {
    type Error = Error;

    fn try_from(mut envelope: Envelope<'a>) -> Result<Self, Error> {
        let header: Header = envelope.deserialize_next()?;
        let is_valid = envelope.kind != Kind::STATE && header.is_valid();
        (is_valid.then_some(Self { header, envelope })).ok_or(Error::Invalid)
    }
}
