//! Helpers shared by the fuzz targets.

pub mod text;

use densight_core::wire::{self, Envelope, Kind};

/// Adds envelopes with valid checksums, which random mutations would never produce.
///
/// `input` contains frames without envelopes (a kind byte, then the body), joined by `SEPARATOR`.
pub fn add_envelopes(input: &[u8]) -> Vec<u8> {
    let mut stream = Vec::new();
    for (&kind, body) in split_input(input).filter_map(<[u8]>::split_first) {
        let mut buffer = vec![0; wire::compute_frame_size(body.len())];
        stream.extend(wire::encode_frame(Kind(kind), &RawBytes(body), &mut buffer).unwrap());
    }
    stream
}

/// The inverse of [`add_envelopes`], used to create seeds from real states and frames.
pub fn strip_envelopes(stream: &mut [u8]) -> Vec<u8> {
    let frames = stream
        .split_mut(|&byte| byte == 0)
        .filter_map(|segment| Envelope::decode_frame(segment).ok());
    let bodies: Vec<_> = frames
        .map(|frame| [&[frame.kind.0], frame.body].concat())
        .collect();
    bodies.join(SEPARATOR)
}

const SEPARATOR: &[u8] = b"-CUT-";

fn split_input(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = memchr::memmem::find_iter(input, SEPARATOR).chain([input.len()]);
    ends.scan(0, |start, end| {
        Some(&input[std::mem::replace(start, end + SEPARATOR.len())..end])
    })
}

/// Bytes that postcard serializes without a length prefix.
struct RawBytes<'a>(&'a [u8]);

impl serde::Serialize for RawBytes<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeTuple;
        let mut bytes = serializer.serialize_tuple(self.0.len())?;
        self.0
            .iter()
            .try_for_each(|byte| bytes.serialize_element(byte))?;
        bytes.end()
    }
}
