//! The adaptive predictor, and exact k-NN.

use crate::pointers::{Object, OutputBuffer, borrow_slice, read_record, require_pointer};
use crate::status::{Status, run_call};
use crate::{DENSIGHT_MAX_FEATURES, DENSIGHT_MAX_NEIGHBOURS, DENSIGHT_WINDOW_ROWS};
use core::mem::MaybeUninit;
use densight_core::neighbours::{self, Ring, Settings};
use densight_core::predict::{FixedPredictor, count_columns};

const COLUMN_COUNT: usize = count_columns(DENSIGHT_MAX_FEATURES);
const TILE_COUNT: usize = DENSIGHT_WINDOW_ROWS / 16;

/// Adaptive k-NN regression: it learns which features matter, and gives intervals. A NaN feature is missing.
#[repr(C)]
pub struct Predictor {
    opaque: [u64; 400],
}

impl Object for Predictor {
    type Value = FixedPredictor<COLUMN_COUNT, TILE_COUNT>;
    const TAG: u32 = 0xD700_D700;
}

/// Exact k-NN regression: the mean label of the k nearest rows, with standardised features.
#[repr(C)]
pub struct Knn {
    opaque: [u64; 356],
}

impl Object for Knn {
    type Value = neighbours::Knn<
        Ring<f32, DENSIGHT_WINDOW_ROWS, DENSIGHT_MAX_FEATURES>,
        DENSIGHT_MAX_NEIGHBOURS,
    >;
    const TAG: u32 = 0xD800_D800;
}

/// A predicted label.
#[repr(C)]
pub struct Prediction {
    value: f32,
    /// The 95% interval is `value` plus or minus this. NaN if unknown, as it is for exact k-NN.
    half_width: f32,
    /// The standard deviation of the neighbours' labels.
    spread: f32,
    /// The neighbours' distance, in standard deviations. A large one means an extrapolation.
    distance: f32,
}

/// Fills the unused features with `padding`, which adds nothing to a distance.
fn pad_features(features: &[f32], padding: f32) -> Result<[f32; DENSIGHT_MAX_FEATURES], Status> {
    let mut row = [padding; DENSIGHT_MAX_FEATURES];
    row.get_mut(..features.len())
        .ok_or(Status::InvalidArgument)?
        .copy_from_slice(features);
    Ok(row)
}

/// Initialises an empty predictor.
#[unsafe(no_mangle)]
pub extern "C" fn densight_predictor_init(
    predictor: Option<&mut MaybeUninit<Predictor>>,
) -> Status {
    run_call(|| Predictor::initialize(predictor, FixedPredictor::new_fixed()))
}

/// Predicts the label of a row without changing the model. There is no prediction before the first label.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_predictor_predict(
    predictor: Option<&MaybeUninit<Predictor>>,
    features: *const f32,
    feature_count: usize,
    prediction: Option<&mut MaybeUninit<Prediction>>,
) -> Status {
    run_call(|| {
        // SAFETY: the caller guarantees the array.
        let (features, output) = (
            unsafe { borrow_slice(features, feature_count) }?,
            require_pointer(prediction)?,
        );
        let forecast = Predictor::get_value(predictor)?
            .predict(&pad_features(features, f32::NAN)?)?
            .ok_or(Status::NoData)?;
        output.write(Prediction {
            value: forecast.value,
            half_width: forecast.half_width.unwrap_or(f32::NAN),
            spread: forecast.spread,
            distance: forecast.distance,
        });
        Ok(())
    })
}

/// Learns the label of a row. Every row must have the same features, at most `DENSIGHT_MAX_FEATURES`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_predictor_learn(
    predictor: Option<&mut MaybeUninit<Predictor>>,
    features: *const f32,
    feature_count: usize,
    label: f32,
) -> Status {
    run_call(|| {
        // SAFETY: the caller guarantees the array.
        let features = unsafe { borrow_slice(features, feature_count) }?;
        Predictor::get_value_mut(predictor)?
            .predict_then_learn(&pad_features(features, f32::NAN)?, label)?;
        Ok(())
    })
}

/// Encodes a record for flash.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_predictor_save(
    predictor: Option<&MaybeUninit<Predictor>>,
    buffer: *mut u8,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    run_call(|| {
        // SAFETY: the caller guarantees the buffer.
        let output = unsafe { OutputBuffer::new(buffer, capacity, length) }?;
        output.write_record(&[Predictor::get_value(predictor)?])
    })
}

/// Replaces an initialised object by the record at the start of `bytes`. Later bytes are ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_predictor_restore(
    predictor: Option<&mut MaybeUninit<Predictor>>,
    bytes: *const u8,
    length: usize,
) -> Status {
    run_call(|| {
        let predictor = Predictor::get_value_mut(predictor)?;
        // SAFETY: the caller guarantees `length` bytes.
        unsafe { read_record(&mut [predictor], bytes, length) }
    })
}

/// Initialises an empty model. `k` is from 1 to `DENSIGHT_MAX_NEIGHBOURS`.
#[unsafe(no_mangle)]
pub extern "C" fn densight_knn_init(knn: Option<&mut MaybeUninit<Knn>>, k: u16) -> Status {
    run_call(|| {
        let settings = Settings {
            k: Some(k),
            ..Settings::default()
        };
        Knn::initialize(knn, neighbours::Knn::new(DENSIGHT_MAX_FEATURES, settings)?)
    })
}

/// Predicts the label of a row without changing the model. There is no prediction before the first label.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_knn_predict(
    knn: Option<&mut MaybeUninit<Knn>>,
    features: *const f32,
    feature_count: usize,
    prediction: Option<&mut MaybeUninit<Prediction>>,
) -> Status {
    run_call(|| {
        // SAFETY: the caller guarantees the array.
        let (features, output) = (
            unsafe { borrow_slice(features, feature_count) }?,
            require_pointer(prediction)?,
        );
        let result = Knn::get_value_mut(knn)?
            .predict(&pad_features(features, 0.0)?)?
            .ok_or(Status::NoData)?;
        output.write(Prediction {
            value: result.value,
            half_width: f32::NAN,
            spread: result.spread,
            distance: result.distance,
        });
        Ok(())
    })
}

/// Learns the label of a row. Every row must have the same features, at most `DENSIGHT_MAX_FEATURES`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_knn_learn(
    knn: Option<&mut MaybeUninit<Knn>>,
    features: *const f32,
    feature_count: usize,
    label: f32,
) -> Status {
    run_call(|| {
        // SAFETY: the caller guarantees the array.
        let features = unsafe { borrow_slice(features, feature_count) }?;
        Knn::get_value_mut(knn)?.predict_then_learn(&pad_features(features, 0.0)?, label)?;
        Ok(())
    })
}

/// Encodes a record for flash.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_knn_save(
    knn: Option<&MaybeUninit<Knn>>,
    buffer: *mut u8,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    run_call(|| {
        // SAFETY: the caller guarantees the buffer.
        let output = unsafe { OutputBuffer::new(buffer, capacity, length) }?;
        output.write_record(&[Knn::get_value(knn)?])
    })
}

/// Replaces an initialised object by the record at the start of `bytes`. Later bytes are ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn densight_knn_restore(
    knn: Option<&mut MaybeUninit<Knn>>,
    bytes: *const u8,
    length: usize,
) -> Status {
    run_call(|| {
        let knn = Knn::get_value_mut(knn)?;
        // SAFETY: the caller guarantees `length` bytes.
        unsafe { read_record(&mut [knn], bytes, length) }
    })
}
