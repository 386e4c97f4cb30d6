//! Standard input and named pipes. They have no identity, so their lines are always counted.

use std::fs;
use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result};

use super::text::{ByteReader, convert_read_error, open_text};
use crate::input::channel::ChannelSource;
use crate::input::progress::CountingReader;
use crate::input::source::{
    ByteInput, ByteSource, CancellationToken, InputKind, OpenContext, ReadEvent,
};

/// The capacity of a Linux pipe, which is the maximum size of one read.
const PIPE_CAPACITY: usize = 64 << 10;

pub fn open_stdin(context: &OpenContext) -> Result<ByteInput> {
    let name = "standard input";
    if io::stdin().is_terminal() {
        eprintln!("densight: reading from the terminal; Ctrl-D ends the input");
    }
    let Some(metadata) = fs::metadata("/dev/stdin")
        .ok()
        .filter(fs::Metadata::is_file)
    else {
        return Ok(open_pipe(name, || Ok(io::stdin()), context));
    };
    let bytes = CountingReader(io::stdin(), context.bytes_read.clone());
    let source = RedirectedFile {
        text: open_text(bytes, context.options.encoding).context(name)?,
        cancellation: context.cancellation.clone(),
    };
    Ok(ByteInput::new(
        name,
        InputKind::Finite(metadata.len()),
        source,
    ))
}

/// Reads a pipe on a dedicated thread, since neither `open` nor `read` can be interrupted.
pub fn open_pipe<R: Read + Send + 'static>(
    name: &str,
    open: impl FnOnce() -> io::Result<R> + Send + 'static,
    context: &OpenContext,
) -> ByteInput {
    let encoding = context.options.encoding;
    let source = ChannelSource::spawn(8, &context.cancellation, move |writer| {
        let mut text = open_text(open()?, encoding)?;
        let mut buffer = vec![0; PIPE_CAPACITY];
        while writer.is_active() {
            match text.read(&mut buffer).map_err(convert_read_error)? {
                0 => return Ok(ReadEvent::End),
                length => writer.send_bytes(&buffer[..length]),
            }
        }
        Ok(ReadEvent::Cancelled)
    });
    ByteInput::new(name, InputKind::Backpressured, source)
}

/// Standard input that is a regular file.
struct RedirectedFile {
    text: ByteReader,
    cancellation: CancellationToken,
}

impl ByteSource for RedirectedFile {
    fn read_event(&mut self, buffer: &mut [u8]) -> Result<ReadEvent> {
        if self.cancellation.is_cancelled() {
            return Ok(ReadEvent::Cancelled);
        }
        Ok(match self.text.read(buffer).map_err(convert_read_error)? {
            0 => ReadEvent::End,
            length => ReadEvent::Bytes(length),
        })
    }
}
