//! The sender, and frames of rows.

use crate::pointers::{Object, OutputBuffer, borrow_slice, borrow_text};
use crate::status::{Status, run_call};
use core::ffi::c_char;
use core::mem::MaybeUninit;
use densight_core::persist::Persist;
use densight_core::wire::{self, MAX_NAME_BYTES, Message, Stream};
use serde::Serialize;

/// Names and numbers the frames of one device.
#[repr(C)]
pub struct Sender {
    opaque: [u64; 12],
}

impl Object for Sender {
    type Value = SenderState;
    const TAG: u32 = 0xD400_D400;
}

/// Numbers the rows of one table.
#[repr(C)]
pub struct RowStream {
    opaque: [u64; 6],
}

impl Object for RowStream {
    type Value = Stream;
    const TAG: u32 = 0xD500_D500;
}

/// Unlike the core's sender it owns the name, so the caller's string may be temporary.
pub struct SenderState {
    device: heapless::String<MAX_NAME_BYTES>,
    boot: u64,
    frame_count: u64,
}

impl SenderState {
    /// Returns a copy of `stream` in this sender's boot.
    pub fn bind_stream(&self, stream: &Stream) -> Stream {
        let mut stream = stream.clone();
        stream.set_boot(self.boot);
        stream
    }

    /// A failure consumes no sequence number, so the caller may try again.
    pub fn write_frame(
        &mut self,
        channel: &str,
        message: &(impl Message + Serialize),
        output: OutputBuffer,
    ) -> Result<(), Status> {
        let mut sender =
            wire::Sender::new(&self.device, self.boot).with_frame_count(self.frame_count);
        output.write_with(|bytes| sender.frame(channel, message, bytes))?;
        self.frame_count += 1;
        Ok(())
    }

    /// Writes the message that `create_message` takes from `stream`, which advances only on success.
    pub fn write_stream_frame<M: Message + Serialize>(
        &mut self,
        stream: &mut Stream,
        channel: &str,
        output: OutputBuffer,
        create_message: impl FnOnce(&mut Stream) -> Result<M, wire::Error>,
    ) -> Result<(), Status> {
        let mut next_stream = self.bind_stream(stream);
        self.write_frame(channel, &create_message(&mut next_stream)?, output)?;
        *stream = next_stream;
        Ok(())
    }
}

/// A sketch with the stream that identifies its samples.
#[repr(C)]
pub struct Channel<S> {
    pub sketch: S,
    pub stream: Stream,
}

impl<S: Persist> Channel<S> {
    pub const fn new(sketch: S) -> Self {
        Self {
            sketch,
            stream: Stream::new(0),
        }
    }

    pub fn write_record(&self, sender: &SenderState, output: OutputBuffer) -> Result<(), Status> {
        output.write_record(&[&self.sketch, &sender.bind_stream(&self.stream)])
    }
}

/// Initialises a sender. `device` is a name of up to 64 bytes of UTF-8, unique among the devices of one
/// host, and is copied. `boot` must differ at each start: use a random number or a stored counter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_sender_init(
    sender: Option<&mut MaybeUninit<Sender>>,
    device: *const c_char,
    boot: u64,
) -> Status {
    run_call(|| {
        // SAFETY: the caller guarantees the string.
        let device = unsafe { borrow_text(device) }?
            .try_into()
            .map_err(|_| Status::InvalidArgument)?;
        Sender::initialize(
            sender,
            SenderState {
                device,
                boot,
                frame_count: 0,
            },
        )
    })
}

/// Initialises a stream that has sent no row.
#[unsafe(no_mangle)]
pub extern "C" fn densight_row_stream_init(stream: Option<&mut MaybeUninit<RowStream>>) -> Status {
    run_call(|| RowStream::initialize(stream, Stream::new(0)))
}

/// Encodes `value_count` values as rows of the comma-separated `fields`, such as "load,current". NaN is a
/// missing value. `time_ms` is the time of the last row, and `period_us` the time between rows. The buffer
/// needs 4.1 bytes a value, the length of `fields`, and 200 bytes more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_row_stream_encode_rows(
    stream: Option<&mut MaybeUninit<RowStream>>,
    sender: Option<&mut MaybeUninit<Sender>>,
    channel: *const c_char,
    fields: *const c_char,
    values: *const f32,
    value_count: usize,
    time_ms: u64,
    period_us: u32,
    buffer: *mut u8,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    run_call(|| {
        // SAFETY: the caller guarantees the buffer.
        let output = unsafe { OutputBuffer::new(buffer, capacity, length) }?;
        // SAFETY: the caller guarantees the strings and the array.
        let (channel, fields, values) = unsafe {
            (
                borrow_text(channel)?,
                borrow_text(fields)?,
                borrow_slice(values, value_count)?,
            )
        };
        let (stream, sender) = (
            RowStream::get_value_mut(stream)?,
            Sender::get_value_mut(sender)?,
        );
        sender.write_stream_frame(stream, channel, output, |stream| {
            stream.create_rows(fields, values, time_ms, period_us)
        })
    })
}
