//! The change detector.

use crate::frames::Sender;
use crate::pointers::{Object, OutputBuffer, borrow_text, read_record, require_pointer};
use crate::status::{Status, run_call};
use core::ffi::c_char;
use core::mem::MaybeUninit;
use densight_core::change::{self, AlertKind};
use densight_core::wire::AlertLog;

/// Learns what is normal from the first samples, and then alerts on shifts and spikes.
#[repr(C)]
pub struct Detector {
    opaque: [u64; 136],
}

impl Object for Detector {
    type Value = LoggedDetector;
    const TAG: u32 = 0xD600_D600;
}

pub struct LoggedDetector {
    detector: change::Detector<f32>,
    log: AlertLog,
}

/// The state of a detector.
#[repr(C)]
pub struct DetectorState {
    /// The number of samples that the baseline still needs; 0 once the detector can alert.
    remaining_baseline_count: u64,
    /// Whether the distribution has changed.
    is_shift_open: bool,
    /// Whether a recent sample was far outside the normal range.
    is_spike_open: bool,
}

/// Initialises a detector whose baseline is its first `baseline_count` samples. `sensitivity` is from 0.1
/// to 10, usually 1.
#[unsafe(no_mangle)]
pub extern "C" fn densight_detector_init(
    detector: Option<&mut MaybeUninit<Detector>>,
    baseline_count: u64,
    sensitivity: f32,
) -> Status {
    run_call(|| {
        if !(0.1..=10.0).contains(&sensitivity) {
            return Err(Status::InvalidArgument);
        }
        let mut value = LoggedDetector {
            detector: change::Detector::new(baseline_count),
            log: AlertLog::new(),
        };
        value.detector.set_sensitivity(sensitivity);
        Detector::initialize(detector, value)
    })
}

/// Adds a sample, and reports whether it raised or cleared an alert.
#[unsafe(no_mangle)]
pub extern "C" fn densight_detector_push(
    detector: Option<&mut MaybeUninit<Detector>>,
    x: f32,
    has_changed: Option<&mut MaybeUninit<bool>>,
) -> Status {
    run_call(|| {
        let has_changed = require_pointer(has_changed)?.write(false);
        let LoggedDetector { detector, log } = Detector::get_value_mut(detector)?;
        if !x.is_finite() {
            return Err(Status::NotFinite);
        }
        *has_changed = log.push_sample(detector, x);
        Ok(())
    })
}

/// Computes how unusual `x` would be as the next sample. There is no score until the baseline is complete.
#[unsafe(no_mangle)]
pub extern "C" fn densight_detector_compute_score(
    detector: Option<&MaybeUninit<Detector>>,
    x: f32,
    score: Option<&mut MaybeUninit<f32>>,
) -> Status {
    run_call(|| {
        let (detector, score) = (
            &Detector::get_value(detector)?.detector,
            require_pointer(score)?,
        );
        if !x.is_finite() {
            return Err(Status::NotFinite);
        }
        score.write(detector.compute_anomaly_score(x).ok_or(Status::NoData)?);
        Ok(())
    })
}

/// Reads the state.
#[unsafe(no_mangle)]
pub extern "C" fn densight_detector_get_state(
    detector: Option<&MaybeUninit<Detector>>,
    state: Option<&mut MaybeUninit<DetectorState>>,
) -> Status {
    run_call(|| {
        let detector = &Detector::get_value(detector)?.detector;
        let is_open = |kind| {
            detector
                .iter_open_alerts()
                .any(|alert| alert.get_kind() == kind)
        };
        require_pointer(state)?.write(DetectorState {
            remaining_baseline_count: detector.get_remaining_baseline_samples(),
            is_shift_open: is_open(AlertKind::Shift),
            is_spike_open: is_open(AlertKind::Spike),
        });
        Ok(())
    })
}

/// Clears any alert, and learns a new baseline from the next `baseline_count` samples.
#[unsafe(no_mangle)]
pub extern "C" fn densight_detector_reset_baseline(
    detector: Option<&mut MaybeUninit<Detector>>,
    baseline_count: u64,
) -> Status {
    run_call(|| {
        Detector::get_value_mut(detector)?
            .detector
            .relearn(baseline_count, drop);
        Ok(())
    })
}

/// Encodes the alert status. Send it after each change, and with every periodic report.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_detector_encode_status(
    detector: Option<&MaybeUninit<Detector>>,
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
        let LoggedDetector { detector, log } = Detector::get_value(detector)?;
        Sender::get_value_mut(sender)?.write_frame(channel, &log.create_status(detector), output)
    })
}

/// Encodes a record for flash.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_detector_save(
    detector: Option<&MaybeUninit<Detector>>,
    buffer: *mut u8,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    run_call(|| {
        // SAFETY: the caller guarantees the buffer.
        let output = unsafe { OutputBuffer::new(buffer, capacity, length) }?;
        output.write_record(&[&Detector::get_value(detector)?.detector])
    })
}

/// Replaces an initialised object by the record at the start of `bytes`. Later bytes are ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_detector_restore(
    detector: Option<&mut MaybeUninit<Detector>>,
    bytes: *const u8,
    length: usize,
) -> Status {
    run_call(|| {
        let detector = &mut Detector::get_value_mut(detector)?.detector;
        // SAFETY: the caller guarantees `length` bytes.
        unsafe { read_record(&mut [detector], bytes, length) }
    })
}
