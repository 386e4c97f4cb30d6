//! The sketch for a declared range.

use crate::DENSIGHT_CELL_COUNT;
use crate::estimates::{Summary, write_density, write_quantile, write_summary};
use crate::frames::{Channel, Sender};
use crate::pointers::{Object, OutputBuffer, borrow_text, read_record};
use crate::status::{Status, run_call, run_insert};
use core::ffi::c_char;
use core::mem::MaybeUninit;
use densight_core::sketch::{self, Binned};

/// The distribution of samples within a known range. Every insert takes about the same time.
#[repr(C)]
pub struct RangeSketch {
    opaque: [u64; 148],
}

impl Object for RangeSketch {
    type Value = Channel<sketch::RangeSketch<f32, DENSIGHT_CELL_COUNT>>;
    const TAG: u32 = 0xD200_D200;
}

/// Initialises an empty sketch for samples from `low` to `high`, both included.
#[unsafe(no_mangle)]
pub extern "C" fn densight_range_sketch_init(
    sketch: Option<&mut MaybeUninit<RangeSketch>>,
    low: f32,
    high: f32,
) -> Status {
    run_call(|| RangeSketch::initialize(sketch, Channel::new(sketch::RangeSketch::new(low, high)?)))
}

/// Adds a sample.
#[unsafe(no_mangle)]
pub extern "C" fn densight_range_sketch_insert(
    sketch: Option<&mut MaybeUninit<RangeSketch>>,
    x: f32,
) -> Status {
    run_insert(RangeSketch::get_value_mut(sketch), |channel| {
        channel.sketch.insert(x)
    })
}

/// Adds an integer sample, which is faster on a chip without floating point. Beyond 2^24 it is rounded.
#[unsafe(no_mangle)]
pub extern "C" fn densight_range_sketch_insert_integer(
    sketch: Option<&mut MaybeUninit<RangeSketch>>,
    x: i32,
) -> Status {
    run_insert(RangeSketch::get_value_mut(sketch), |channel| {
        channel.sketch.insert_integer(x)
    })
}

/// Removes every sample.
#[unsafe(no_mangle)]
pub extern "C" fn densight_range_sketch_clear(
    sketch: Option<&mut MaybeUninit<RangeSketch>>,
) -> Status {
    run_call(|| {
        let Channel { sketch, stream } = RangeSketch::get_value_mut(sketch)?;
        sketch.clear();
        stream.record_clear();
        Ok(())
    })
}

/// Computes the count, the extremes, the mean and the standard deviation.
#[unsafe(no_mangle)]
pub extern "C" fn densight_range_sketch_summarize(
    sketch: Option<&MaybeUninit<RangeSketch>>,
    summary: Option<&mut MaybeUninit<Summary>>,
) -> Status {
    run_call(|| {
        let sketch = &RangeSketch::get_value(sketch)?.sketch;
        write_summary(sketch, summary)
    })
}

/// Computes the quantile of `probability`, from 0 to 1.
#[unsafe(no_mangle)]
pub extern "C" fn densight_range_sketch_compute_quantile(
    sketch: Option<&MaybeUninit<RangeSketch>>,
    probability: f32,
    quantile: Option<&mut MaybeUninit<f32>>,
) -> Status {
    run_call(|| {
        let sketch = &RangeSketch::get_value(sketch)?.sketch;
        write_quantile(probability, quantile, || sketch.quantile(probability))
    })
}

/// Computes the Gaussian kernel density at `x`. A `bandwidth` of 0 selects Silverman's rule of thumb,
/// which needs two distinct samples.
#[unsafe(no_mangle)]
pub extern "C" fn densight_range_sketch_compute_density(
    sketch: Option<&MaybeUninit<RangeSketch>>,
    x: f32,
    bandwidth: f32,
    density: Option<&mut MaybeUninit<f32>>,
) -> Status {
    run_call(|| {
        let sketch = &RangeSketch::get_value(sketch)?.sketch;
        write_density(sketch, x, bandwidth, density)
    })
}

/// Encodes the samples as an interval frame, and on success clears the sketch. `time_ms` is the time of
/// the last sample, since the boot or the Unix epoch, or 0 with no clock. Transmit `length` bytes of `buffer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_range_sketch_encode_interval(
    sketch: Option<&mut MaybeUninit<RangeSketch>>,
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
            RangeSketch::get_value_mut(sketch)?,
            Sender::get_value_mut(sender)?,
        );
        sender.write_stream_frame(stream, channel, output, |stream| {
            Ok(stream.create_interval(sketch, sketch.outside(), time_ms))
        })?;
        sketch.clear();
        Ok(())
    })
}

/// Encodes the samples as a cumulative frame, which replaces the previous one on the host.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_range_sketch_encode_cumulative(
    sketch: Option<&MaybeUninit<RangeSketch>>,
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
        let (Channel { sketch, stream }, sender) = (
            RangeSketch::get_value(sketch)?,
            Sender::get_value_mut(sender)?,
        );
        sender.write_frame(
            channel,
            &sender
                .bind_stream(stream)
                .create_cumulative(sketch, sketch.outside()),
            output,
        )
    })
}

/// Encodes a record for flash. It names the boot of `sender`, so that the host counts restored samples once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_range_sketch_save(
    sketch: Option<&MaybeUninit<RangeSketch>>,
    sender: Option<&MaybeUninit<Sender>>,
    buffer: *mut u8,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    run_call(|| {
        // SAFETY: the caller guarantees the buffer.
        let output = unsafe { OutputBuffer::new(buffer, capacity, length) }?;
        RangeSketch::get_value(sketch)?.write_record(Sender::get_value(sender)?, output)
    })
}

/// Replaces an initialised sketch by the record at the start of `bytes`. Later bytes are ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_range_sketch_restore(
    sketch: Option<&mut MaybeUninit<RangeSketch>>,
    bytes: *const u8,
    length: usize,
) -> Status {
    run_call(|| {
        let Channel { sketch, stream } = RangeSketch::get_value_mut(sketch)?;
        // SAFETY: the caller guarantees `length` bytes.
        unsafe { read_record(&mut [sketch, stream], bytes, length) }?;
        if sketch.totals().is_empty() && sketch.outside() == [0; 2] {
            stream.record_clear();
        }
        Ok(())
    })
}
