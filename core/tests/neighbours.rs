//! Predict-then-learn k-NN, against R's FNN and brute force.

use densight_core::neighbours::{
    Age, Blocks, BufferAllocator, InvalidRowError, Knn, MAX_NEIGHBOURS, Ring, Settings,
    SettingsError, Weights,
};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

struct HeapAllocator;

impl BufferAllocator for HeapAllocator {
    type Buffer<T: Copy> = Vec<T>;

    fn resize<T: Copy>(buffer: &mut Vec<T>, len: usize, fill: T) {
        buffer.resize(len, fill);
    }
}

type HostKnn = Knn<Blocks<HeapAllocator>, MAX_NEIGHBOURS>;

fn make_unscaled_settings(k: u16, rows: u32) -> Settings {
    Settings {
        k: Some(k),
        rows,
        standardise: false,
        ..Settings::default()
    }
}

fn train_model(settings: Settings, rows: &[(f64, f64)]) -> HostKnn {
    let mut model = HostKnn::new(1, settings).unwrap();
    for &(x, y) in rows {
        model.predict_then_learn(&[x], y).unwrap();
    }
    model
}

fn predict_value(model: &mut HostKnn, x: f64) -> f64 {
    model.predict(&[x]).unwrap().unwrap().value
}

fn serialize_model(model: &impl serde::Serialize) -> Vec<u8> {
    postcard::to_extend(model, Vec::new()).unwrap()
}

#[test]
fn predictions_match_fnn() {
    let mut host = HostKnn::new(3, make_unscaled_settings(5, 60)).unwrap();
    let mut device = Knn::<Ring<f32, 60, 3>, 5>::new(3, make_unscaled_settings(5, 1000)).unwrap();
    for (i, line) in include_str!("../../tests/fixtures/fnn_window.txt")
        .lines()
        .enumerate()
    {
        let row: Vec<f64> = line
            .split(' ')
            .map(|token| token.parse().unwrap())
            .collect();
        let row_f32: Vec<f32> = row.iter().map(|&x| x as f32).collect();
        let host_prediction = host.predict_then_learn(&row[..3], row[3]).unwrap();
        let device_prediction = device
            .predict_then_learn(&row_f32[..3], row_f32[3])
            .unwrap();
        if i >= 5 {
            assert!((host_prediction.unwrap().value - row[4]).abs() < 1e-8);
            assert!((device_prediction.unwrap().value - row_f32[4]).abs() < 1e-5);
        }
    }
}

#[test]
fn every_kind_of_stream_matches_brute_force() {
    let streams: [fn(&mut Pcg64, usize) -> f64; 6] = [
        |rng, _| rng.random(),
        |rng, _| f64::from(rng.random_range(0..3)),
        |_, _| 7.0,
        |rng, i| 1.7e9 + i as f64 + rng.random::<f64>(),
        |rng, i| {
            if i % 3 == 0 {
                0.0
            } else {
                47.397_741_9 + 1e-5 * rng.random::<f64>()
            }
        },
        |rng, i| (i / 500 * 100) as f64 + rng.random::<f64>().powi(9),
    ];
    let mut rng = Pcg64::seed_from_u64(1);
    for stream in streams {
        for (features, k, window) in [
            (1, 8, 900),
            (2, 1, 1),
            (3, 20, 300),
            (32, 3, 70),
            (2, 99, 200),
        ] {
            let mut model = HostKnn::new(features, make_unscaled_settings(k, window)).unwrap();
            let mut earlier_rows: Vec<(Vec<f64>, f64)> = Vec::new();
            for i in 0..1300 {
                let x: Vec<f64> = (0..features).map(|_| stream(&mut rng, i)).collect();
                let y = 101_325.0 + rng.random::<f64>();
                let actual = model.predict_then_learn(&x, y).unwrap();
                if i % 7 == 1 {
                    let distance = |row: &[f64]| {
                        row.iter()
                            .zip(&x)
                            .map(|(a, b)| (a - b) * (a - b))
                            .sum::<f64>() as f32
                    };
                    let mut neighbours: Vec<_> = earlier_rows
                        .iter()
                        .rev()
                        .take(window as usize)
                        .map(|(row, y)| (distance(row), *y))
                        .collect();
                    neighbours.sort_by(|a, b| a.0.total_cmp(&b.0));
                    neighbours.truncate(k.into());
                    let expected = neighbours
                        .iter()
                        .map(|neighbours| neighbours.1)
                        .sum::<f64>()
                        / neighbours.len() as f64;
                    assert!(
                        (actual.unwrap().value - expected).abs() < 1e-8,
                        "row {i}, k = {k}"
                    );
                }
                earlier_rows.push((x, y));
            }
        }
    }
}

#[test]
fn both_stores_agree_on_extreme_values_and_share_a_serialized_form() {
    let extreme_values = [f64::MAX, -f64::MAX, 1e200, 1e30, 1e-300, 0.0];
    let mut rng = Pcg64::seed_from_u64(2);
    for weights in [Weights::Uniform, Weights::Distance] {
        let settings = Settings {
            rows: 150,
            weights,
            ..Settings::default()
        };
        let mut host = HostKnn::new(2, settings).unwrap();
        let mut ring = Knn::<Ring<f64, 150, 2>>::new(2, settings).unwrap();
        for i in 0..3000 {
            let [a, b, y] = [(); 3].map(|()| {
                *extreme_values
                    .get(rng.random_range(0..60))
                    .unwrap_or(&rng.random())
            });
            let actual = host.predict_then_learn(&[a, b], y);
            assert_eq!(
                format!("{actual:?}"),
                format!("{:?}", ring.predict_then_learn(&[a, b], y))
            );
            if i % 700 == 0 {
                assert_eq!(serialize_model(&host), serialize_model(&ring));
                host = postcard::from_bytes(&serialize_model(&ring)).unwrap();
            }
        }
    }
}

#[test]
fn a_small_window_fits_a_device() {
    assert!(size_of::<Knn<Ring<f32, 64, 2>, 4>>() <= 2355);
}

#[test]
fn short_windows_predict_and_invalid_input_is_rejected() {
    let mut model = train_model(make_unscaled_settings(5, 10), &[]);
    assert_eq!(model.predict(&[1.0]), Ok(None));
    assert_eq!(
        model.predict_then_learn(&[f64::NAN], 1.0),
        Err(InvalidRowError)
    );
    assert_eq!(
        model.predict_then_learn(&[1.0], f64::INFINITY),
        Err(InvalidRowError)
    );
    assert_eq!(model.predict(&[1.0, 2.0]), Err(InvalidRowError));
    assert_eq!(
        (model.count(), model.get_lifetime_score().get_model_errors()),
        (0, None)
    );

    let actual = train_model(make_unscaled_settings(5, 10), &[(0.0, 1.0), (4.0, 5.0)])
        .predict(&[1.0])
        .unwrap()
        .unwrap();
    assert_eq!(
        (actual.value, actual.spread, actual.distance, actual.k),
        (3.0, 2.0, 2.0, 2)
    );

    assert_eq!(
        HostKnn::new(33, make_unscaled_settings(1, 1)).err(),
        Some(SettingsError::Features)
    );
    assert_eq!(
        HostKnn::new(1, make_unscaled_settings(0, 1)).err(),
        Some(SettingsError::Neighbours)
    );
    assert_eq!(
        HostKnn::new(1, make_unscaled_settings(1, 0)).err(),
        Some(SettingsError::Rows)
    );
}

#[test]
fn distance_weights_average_exact_matches() {
    let settings = Settings {
        weights: Weights::Distance,
        ..make_unscaled_settings(3, 10)
    };
    let mut model = train_model(settings, &[(1.0, 2.0), (1.0, 4.0), (4.0, 12.0)]);
    assert_eq!(predict_value(&mut model, 1.0), 3.0);
    assert_eq!(
        predict_value(&mut model, 2.0),
        (2.0 + 4.0 + 12.0 / 2.0) / 2.5
    );
}

#[test]
fn error_is_invariant_to_units_constant_features_and_outliers() {
    let measure_error = |transform_features: fn(usize, [f64; 2]) -> [f64; 3]| {
        let mut rng = Pcg64::seed_from_u64(3);
        let mut model = HostKnn::new(
            3,
            Settings {
                standardise: true,
                ..make_unscaled_settings(4, 5000)
            },
        )
        .unwrap();
        for i in 0..1500 {
            let x: [f64; 2] = rng.random();
            model
                .predict_then_learn(&transform_features(i, x), x[0] + x[1])
                .unwrap();
        }
        model.get_lifetime_score().get_model_errors().unwrap().mae
    };
    let baseline_error = measure_error(|_, [a, b]| [a, b, 0.0]);
    assert!(baseline_error < 0.03, "{baseline_error}");
    assert!(
        (measure_error(|_, [a, b]| [1.7e9 + 1e3 * a, 1e-9 * b, 0.1]) / baseline_error - 1.0).abs()
            < 1e-3
    );
    assert!(
        measure_error(|i, [a, b]| [if i % 200 == 0 { -9e9 } else { a }, b, 0.0])
            < 1.3 * baseline_error
    );
}

#[test]
fn a_constant_feature_is_used_once_it_varies() {
    let mut rows = vec![(0.0, 0.0); 1000];
    rows.extend([(1.0, 9.0), (0.0, 0.0)]);
    let mut model = train_model(
        Settings {
            standardise: true,
            ..make_unscaled_settings(1, 5000)
        },
        &rows,
    );
    assert_eq!(predict_value(&mut model, 1.0), 9.0);
}

#[test]
fn selected_k_increases_with_noise_despite_an_outlier() {
    let mut rng = Pcg64::seed_from_u64(4);
    let mut select_k = |noise: f64| {
        let row = |i| {
            let x = 300.0 * rng.random::<f64>();
            (
                x,
                if i == 900 {
                    1e12
                } else {
                    x.sin() + noise * rng.random::<f64>()
                },
            )
        };
        train_model(Settings::default(), &(0..2000).map(row).collect::<Vec<_>>()).k()
    };
    assert!(select_k(0.0) <= 3);
    assert!(select_k(10.0) >= 8);
}

#[test]
fn scores_include_the_last_value_baseline() {
    let model = train_model(
        make_unscaled_settings(1, 2),
        &[(0.0, 0.0), (9.0, 4.0), (1.0, 1.0)],
    );
    let score = model.get_lifetime_score();
    assert_eq!(
        (
            score.get_model_errors().unwrap().mae,
            score.get_last_value_errors().unwrap().mae
        ),
        (2.5, 3.5)
    );
    assert_eq!(score.get_model_errors().unwrap().rmse, 8.5_f32.sqrt());
    assert_eq!(
        model.compute_window_stats(None).score.get_model_errors(),
        score.get_model_errors()
    );
}

#[test]
fn time_window_evicts_rows_and_half_life_decays_weights() {
    let mut model = train_model(
        Settings {
            span: Some(60.0),
            ..make_unscaled_settings(9, 99)
        },
        &[],
    );
    for (time, y) in [(0.0, 100.0), (30.0, 2.0), (10.0, 4.0), (60.0, 6.0)] {
        model.advance_to(1.7e9 + time);
        model.predict_then_learn(&[0.0], y).unwrap();
    }
    assert_eq!((model.count(), predict_value(&mut model, 0.0)), (3, 4.0));
    model.advance_to(1.8e9);
    assert_eq!(model.predict(&[0.0]), Ok(None));

    let make_decay_settings = |half_life| Settings {
        half_life: Some(half_life),
        ..make_unscaled_settings(2, 99)
    };
    let mut model = train_model(
        make_decay_settings(Age::Rows(1.0)),
        &[(0.0, 0.0), (0.0, 3.0)],
    );
    assert!((predict_value(&mut model, 0.0) - 2.0).abs() < 1e-6);
    assert_eq!(
        train_model(make_decay_settings(Age::Rows(1.0)), &[(0.0, 0.0); 50]).count(),
        20
    );
    let mut model = train_model(make_decay_settings(Age::Time(10.0)), &[(0.0, 0.0)]);
    model.advance_to(20.0);
    model.predict_then_learn(&[0.0], 5.0).unwrap();
    assert!((predict_value(&mut model, 0.0) - 4.0).abs() < 1e-6);
}

#[test]
fn windows_merge_to_the_newest_rows_in_either_order() {
    let train_partition = |parity| {
        let mut model = train_model(make_unscaled_settings(50, 50), &[]);
        for time in (0..200).filter(|time| time % 2 == parity).map(f64::from) {
            model.advance_to(time);
            model.predict_then_learn(&[time.sin()], time).unwrap();
        }
        model
    };
    for first in [0, 1] {
        let mut merged = train_partition(first);
        merged.merge(&train_partition(1 - first)).unwrap();
        assert_eq!((merged.count(), merged.get_learned_count()), (50, 200));
        assert_eq!(predict_value(&mut merged, 0.0), 174.5);
    }
    assert_eq!(
        train_partition(0).merge(&HostKnn::new(2, make_unscaled_settings(1, 1)).unwrap()),
        Err(SettingsError::Features)
    );
}

#[test]
fn a_corrupted_state_is_rejected_or_usable() {
    let rows: Vec<_> = (0..9).map(|i| (f64::from(i), f64::from(i * i))).collect();
    let valid_bytes = serialize_model(&train_model(Settings::default(), &rows));
    let mut rejected_count = 0;
    for (index, byte) in
        (0..valid_bytes.len()).flat_map(|index| [(index, 0), (index, 0x7f), (index, 0xff)])
    {
        let mut bytes = valid_bytes.clone();
        bytes[index] = byte;
        match postcard::from_bytes::<HostKnn>(&bytes) {
            Ok(mut model) => assert!(model.predict_then_learn(&[0.5], 1.0).is_ok()),
            Err(_) => rejected_count += 1,
        }
    }
    assert!(rejected_count > 0);
}
