//! The sketch for any range.

use crate::DENSIGHT_CELL_COUNT;
use crate::estimates::{Summary, write_density, write_quantile, write_summary};
use crate::frames::{Channel, Sender};
use crate::pointers::{Object, OutputBuffer, borrow_text, read_record};
use crate::status::{Status, run_call, run_insert};
use core::ffi::c_char;
use core::mem::MaybeUninit;
use densight_core::sketch;

/// The distribution of samples of any range.
#[repr(C)]
pub struct Sketch {
    opaque: [u64; 120],
}

impl Object for Sketch {
    type Value = Channel<sketch::Sketch<f32, DENSIGHT_CELL_COUNT>>;
    const TAG: u32 = 0xD100_D100;
}

/// Initialises an empty sketch.
#[unsafe(no_mangle)]
pub extern "C" fn densight_sketch_init(sketch: Option<&mut MaybeUninit<Sketch>>) -> Status {
    run_call(|| Sketch::initialize(sketch, Channel::new(sketch::Sketch::new())))
}

/// Adds a sample.
#[unsafe(no_mangle)]
pub extern "C" fn densight_sketch_insert(
    sketch: Option<&mut MaybeUninit<Sketch>>,
    x: f32,
) -> Status {
    run_insert(Sketch::get_value_mut(sketch), |channel| {
        channel.sketch.insert(x)
    })
}

/// Adds an integer sample, which is faster on a chip without floating point. Beyond 2^24 it is rounded.
#[unsafe(no_mangle)]
pub extern "C" fn densight_sketch_insert_integer(
    sketch: Option<&mut MaybeUninit<Sketch>>,
    x: i32,
) -> Status {
    run_insert(Sketch::get_value_mut(sketch), |channel| {
        channel.sketch.insert_integer(x);
        Ok(())
    })
}

/// Removes every sample.
#[unsafe(no_mangle)]
pub extern "C" fn densight_sketch_clear(sketch: Option<&mut MaybeUninit<Sketch>>) -> Status {
    run_call(|| {
        let Channel { sketch, stream } = Sketch::get_value_mut(sketch)?;
        sketch.clear();
        stream.record_clear();
        Ok(())
    })
}

/// Computes the count, the extremes, the mean and the standard deviation.
#[unsafe(no_mangle)]
pub extern "C" fn densight_sketch_summarize(
    sketch: Option<&MaybeUninit<Sketch>>,
    summary: Option<&mut MaybeUninit<Summary>>,
) -> Status {
    run_call(|| {
        let sketch = &Sketch::get_value(sketch)?.sketch;
        write_summary(&sketch.view(), summary)
    })
}

/// Computes the quantile of `probability`, from 0 to 1.
#[unsafe(no_mangle)]
pub extern "C" fn densight_sketch_compute_quantile(
    sketch: Option<&MaybeUninit<Sketch>>,
    probability: f32,
    quantile: Option<&mut MaybeUninit<f32>>,
) -> Status {
    run_call(|| {
        let sketch = &Sketch::get_value(sketch)?.sketch;
        write_quantile(probability, quantile, || sketch.quantile(probability))
    })
}

/// Computes the Gaussian kernel density at `x`. A `bandwidth` of 0 selects Silverman's rule of thumb,
/// which needs two distinct samples.
#[unsafe(no_mangle)]
pub extern "C" fn densight_sketch_compute_density(
    sketch: Option<&MaybeUninit<Sketch>>,
    x: f32,
    bandwidth: f32,
    density: Option<&mut MaybeUninit<f32>>,
) -> Status {
    run_call(|| {
        let sketch = &Sketch::get_value(sketch)?.sketch;
        write_density(&sketch.view(), x, bandwidth, density)
    })
}

/// Encodes the samples as an interval frame, and on success clears the sketch. `time_ms` is the time of
/// the last sample, since the boot or the Unix epoch, or 0 with no clock. Transmit `length` bytes of `buffer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_sketch_encode_interval(
    sketch: Option<&mut MaybeUninit<Sketch>>,
    sender: Option<&mut MaybeUninit<Sender>>,
    channel: *const c_char,
    time_ms: u64,
    buffer: *mut u8,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    run_call(|| {
        // SAFETY: the caller guarantees the buffer.
        let output = unsafe { OutputBuffer::new(buffer, capacity, length) }?;
        // SAFETY: the caller guarantees the string.
        let channel = unsafe { borrow_text(channel) }?;
        let (Channel { sketch, stream }, sender) = (
            Sketch::get_value_mut(sketch)?,
            Sender::get_value_mut(sender)?,
        );
        let view = sketch.view();
        sender.write_stream_frame(stream, channel, output, |stream| {
            Ok(stream.create_interval(&view, [0; 2], time_ms))
        })?;
        sketch.clear();
        Ok(())
    })
}

/// Encodes the samples as a cumulative frame, which replaces the previous one on the host.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_sketch_encode_cumulative(
    sketch: Option<&MaybeUninit<Sketch>>,
    sender: Option<&mut MaybeUninit<Sender>>,
    channel: *const c_char,
    buffer: *mut u8,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    run_call(|| {
        // SAFETY: the caller guarantees the buffer.
        let output = unsafe { OutputBuffer::new(buffer, capacity, length) }?;
        // SAFETY: the caller guarantees the string.
        let channel = unsafe { borrow_text(channel) }?;
        let (Channel { sketch, stream }, sender) =
            (Sketch::get_value(sketch)?, Sender::get_value_mut(sender)?);
        sender.write_frame(
            channel,
            &sender
                .bind_stream(stream)
                .create_cumulative(&sketch.view(), [0; 2]),
            output,
        )
    })
}

/// Encodes a record for flash. It names the boot of `sender`, so that the host counts restored samples once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_sketch_save(
    sketch: Option<&MaybeUninit<Sketch>>,
    sender: Option<&MaybeUninit<Sender>>,
    buffer: *mut u8,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    run_call(|| {
        // SAFETY: the caller guarantees the buffer.
        let output = unsafe { OutputBuffer::new(buffer, capacity, length) }?;
        Sketch::get_value(sketch)?.write_record(Sender::get_value(sender)?, output)
    })
}

/// Replaces an initialised sketch by the record at the start of `bytes`. Later bytes are ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_sketch_restore(
    sketch: Option<&mut MaybeUninit<Sketch>>,
    bytes: *const u8,
    length: usize,
) -> Status {
    run_call(|| {
        let Channel { sketch, stream } = Sketch::get_value_mut(sketch)?;
        // SAFETY: the caller guarantees `length` bytes.
        unsafe { read_record(&mut [sketch, stream], bytes, length) }?;
        if sketch.totals().is_empty() {
            stream.record_clear();
        }
        Ok(())
    })
}
