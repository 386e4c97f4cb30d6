//! State serialization: one frame of the core's wire format.

use super::{State, v2};
use anyhow::{Context, Result, ensure};
use densight_core::wire::{self, Envelope, Kind};
use serde::{Serialize, de::DeserializeOwned};
use std::io::{BufRead, Read};

/// Serializes a state. Serialized states may be concatenated.
pub fn encode_state(state: &State) -> Result<Vec<u8>> {
    let body = v2::State::from(state);
    let mut bytes = vec![0; wire::compute_max_encoded_size(&body)?];
    let length = wire::encode_frame(Kind::STATE, &body, &mut bytes)?.len();
    bytes.truncate(length);
    Ok(bytes)
}

/// Reads the next state, or `None` at the end of the input.
pub fn read_state(input: &mut impl BufRead) -> Result<Option<State>> {
    let mut frame = Vec::new();
    if input
        .take(wire::FRAME_PREFIX_BYTES as u64)
        .read_to_end(&mut frame)?
        == 0
    {
        return Ok(None);
    }
    ensure!(wire::has_frame_prefix(&frame), "not a densight state");
    input.read_until(0, &mut frame)?;
    ensure!(frame.ends_with(&[0]), "the state is truncated");
    let envelope = Envelope::decode_frame(&mut frame)?;
    ensure!(
        envelope.kind == Kind::STATE,
        "the input contains device frames; `densight density FILE --save STATE` converts them to a state"
    );
    let Envelope { version, body, .. } = envelope;
    let state = deserialize_body(version, body)
        .with_context(|| format!("cannot deserialize the state body (format version {version})"))?;
    Ok(Some(state.into()))
}

/// Migrates earlier versions. The envelope has rejected later ones.
fn deserialize_body(version: u8, body: &[u8]) -> Result<v2::State<'static>> {
    match version {
        1 => v2::migrate_state(postcard::from_bytes(body)?),
        _ => Ok(postcard::from_bytes(body)?),
    }
}

/// Converts between a schema struct and a core type with the same layout, whose fields are private.
pub fn transcode_value<Target: DeserializeOwned>(source: &impl Serialize) -> Result<Target> {
    Ok(postcard::from_bytes(&postcard::to_stdvec(source)?)?)
}
