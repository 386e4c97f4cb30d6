//! The regression sketch.

use crate::DENSIGHT_CELL_COUNT;
use crate::frames::{Channel, Sender};
use crate::pointers::{Object, OutputBuffer, borrow_text, read_record};
use crate::status::{Status, run_call, run_insert};
use core::ffi::c_char;
use core::mem::MaybeUninit;
use densight_core::regression;

/// The relation between x and y, for `densight regress`.
#[repr(C)]
pub struct PairSketch {
    opaque: [u64; 184],
}

impl Object for PairSketch {
    type Value = Channel<regression::PairSketch<f32, DENSIGHT_CELL_COUNT>>;
    const TAG: u32 = 0xD300_D300;
}

/// Initialises an empty sketch.
#[unsafe(no_mangle)]
pub extern "C" fn densight_pair_sketch_init(
    sketch: Option<&mut MaybeUninit<PairSketch>>,
) -> Status {
    run_call(|| PairSketch::initialize(sketch, Channel::new(regression::PairSketch::new())))
}

/// Adds a pair.
#[unsafe(no_mangle)]
pub extern "C" fn densight_pair_sketch_insert(
    sketch: Option<&mut MaybeUninit<PairSketch>>,
    x: f32,
    y: f32,
) -> Status {
    run_insert(PairSketch::get_value_mut(sketch), |channel| {
        channel.sketch.insert_with(x, y)
    })
}

/// Like `densight_sketch_encode_interval`. The names are those that `-x` and `-y` select.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_pair_sketch_encode_interval(
    sketch: Option<&mut MaybeUninit<PairSketch>>,
    sender: Option<&mut MaybeUninit<Sender>>,
    x_name: *const c_char,
    y_name: *const c_char,
    time_ms: u64,
    buffer: *mut u8,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    run_call(|| {
        // SAFETY: the caller guarantees the buffer.
        let output = unsafe { OutputBuffer::new(buffer, capacity, length) }?;
        // SAFETY: the caller guarantees the strings.
        let (x_name, y_name) = unsafe { (borrow_text(x_name)?, borrow_text(y_name)?) };
        if !(1..=densight_core::wire::MAX_NAME_BYTES).contains(&x_name.len()) {
            return Err(Status::InvalidArgument);
        }
        let (Channel { sketch, stream }, sender) = (
            PairSketch::get_value_mut(sketch)?,
            Sender::get_value_mut(sender)?,
        );
        let view = sketch.view();
        sender.write_stream_frame(stream, y_name, output, |stream| {
            Ok(stream.create_pair_interval(x_name, &view, time_ms))
        })?;
        sketch.clear();
        Ok(())
    })
}

/// Encodes a record for flash. It names the boot of `sender`, so that the host counts restored samples once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_pair_sketch_save(
    sketch: Option<&MaybeUninit<PairSketch>>,
    sender: Option<&MaybeUninit<Sender>>,
    buffer: *mut u8,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    run_call(|| {
        // SAFETY: the caller guarantees the buffer.
        let output = unsafe { OutputBuffer::new(buffer, capacity, length) }?;
        PairSketch::get_value(sketch)?.write_record(Sender::get_value(sender)?, output)
    })
}

/// Replaces an initialised sketch by the record at the start of `bytes`. Later bytes are ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_pair_sketch_restore(
    sketch: Option<&mut MaybeUninit<PairSketch>>,
    bytes: *const u8,
    length: usize,
) -> Status {
    run_call(|| {
        let Channel { sketch, stream } = PairSketch::get_value_mut(sketch)?;
        // SAFETY: the caller guarantees `length` bytes.
        unsafe { read_record(&mut [sketch, stream], bytes, length) }?;
        if sketch.totals().is_empty() {
            stream.record_clear();
        }
        Ok(())
    })
}
