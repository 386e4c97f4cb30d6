//! Records in flash: every accumulator resumes, and a corrupt record changes nothing.

use densight_core::change::Detector;
use densight_core::forget::Panes;
use densight_core::neighbours::{Knn, Ring, Settings};
use densight_core::persist::{Persist, restore_record, save_record};
use densight_core::predict::{FixedPredictor, count_columns};
use densight_core::regression::PairSketch;
use densight_core::sketch::{RangeSketch, Sketch};
use densight_core::spline::{Basis, SplineMoments};
use densight_core::wire::Error;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

const FLASH_BYTES: usize = 8192;

fn encode_record(value: &dyn Persist) -> Vec<u8> {
    save_record(&[value], &mut [0; FLASH_BYTES])
        .unwrap()
        .to_vec()
}

/// Asserts that a restored value gives the same results on later samples as the original, within `tolerance`.
fn assert_resumes<T: Persist>(
    create: impl Fn() -> T,
    mut insert: impl FnMut(&mut T, i64, f32) -> f32,
    tolerance: f32,
) {
    let mut rng = Pcg64::seed_from_u64(1);
    let (mut original, mut restored) = (create(), create());
    (0..1000).for_each(|row| _ = insert(&mut original, row, rng.random_range(0.0..100.0)));
    insert(&mut restored, 0, 77.0);
    let mut flash = encode_record(&original);
    let length = flash.len();
    flash.resize(FLASH_BYTES, 0xFF);
    assert_eq!(restore_record(&mut [&mut restored], &flash), Ok(length));
    assert_eq!(encode_record(&restored), flash[..length]);
    for row in 1000..1300 {
        let x = rng.random_range(0.0..120.0);
        let (expected, actual) = (insert(&mut original, row, x), insert(&mut restored, row, x));
        assert!(
            (actual - expected).abs() <= tolerance,
            "{}: {actual} for {expected} in row {row}",
            std::any::type_name::<T>()
        );
    }
}

#[test]
fn sketches_resume() {
    assert_resumes(
        Sketch::<f32, 32>::new,
        |sketch, _, x| {
            sketch.insert(x).unwrap();
            sketch.quantile(0.5).unwrap()
        },
        1.0,
    );
    assert_resumes(
        || RangeSketch::<f32, 32>::new(0.0, 90.0).unwrap(),
        |sketch, _, x| {
            _ = sketch.insert(x);
            sketch.quantile(0.5).unwrap_or(0.0) + sketch.outside()[1] as f32
        },
        0.01,
    );
    assert_resumes(
        PairSketch::<f32, 32>::new,
        |sketch, _, x| {
            sketch.insert_with(x, x * x).unwrap();
            sketch.totals().count as f32
        },
        0.0,
    );
    assert_resumes(
        || Panes::<f32, 32, 4>::window(400),
        |panes, tick, x| {
            panes.insert(tick, x).unwrap();
            panes.recall::<32>(tick).totals().count as f32
        },
        0.0,
    );
}

#[test]
fn models_resume_exactly() {
    let basis = Basis::<f32, 5>::fixed(&[0.0, 50.0, 100.0]);
    assert_resumes(
        SplineMoments::new,
        |moments, _, x| {
            moments.insert(&basis, x);
            moments.sums()[2]
        },
        0.0,
    );
    assert_resumes(
        || Detector::new(500),
        |detector, _, x| {
            detector.push(x, drop);
            detector.compute_anomaly_score(150.0).unwrap_or(-1.0)
        },
        0.0,
    );
    assert_resumes(
        || Knn::<Ring<f32, 64, 1>, 8>::new(1, Settings::default()).unwrap(),
        |knn, _, x| {
            knn.predict_then_learn(&[x], x * x)
                .unwrap()
                .map_or(0.0, |prediction| prediction.value)
        },
        0.0,
    );
    assert_resumes(
        FixedPredictor::<{ count_columns(1) }, 4>::new_fixed,
        |model, _, x| {
            model
                .predict_then_learn(&[x], x * x)
                .unwrap()
                .map_or(0.0, |forecast| forecast.value)
        },
        0.0,
    );
}

#[test]
fn an_interrupted_write_or_a_flipped_bit_changes_nothing() {
    let (mut saved, mut sketch) = (Sketch::<f32, 32>::new(), Sketch::<f32, 32>::new());
    saved.extend(&[1.0, 2.0, 3.0]);
    sketch.insert(7.0).unwrap();
    let record = encode_record(&saved);
    for index in 0..record.len() {
        let (mut interrupted, mut flipped) = (record[..index].to_vec(), record.clone());
        interrupted.resize(FLASH_BYTES, 0xFF);
        flipped[index] ^= 0x10;
        for bytes in [&interrupted, &flipped, &record[..index]] {
            let expected = if index < 4 {
                Error::MissingMagic
            } else {
                Error::Corrupted
            };
            assert_eq!(restore_record(&mut [&mut sketch], bytes), Err(expected));
        }
        assert_eq!(
            save_record(&[&saved], &mut vec![0; index]),
            Err(Error::BufferTooSmall)
        );
    }
    assert_eq!(sketch.quantile(0.5), Some(7.0));
}

#[test]
fn a_record_of_other_types_leaves_empty_parts() {
    let (mut sketch, mut detector) = (Sketch::<f32, 32>::new(), Detector::<f32>::new(100));
    sketch.insert(7.0).unwrap();
    let record = encode_record(&sketch);
    assert_eq!(
        restore_record(&mut [&mut detector], &record),
        Err(Error::Invalid)
    );
    assert_eq!(
        restore_record(&mut [&mut sketch, &mut detector], &record),
        Err(Error::Invalid)
    );
    assert!(sketch.totals().is_empty());
}
