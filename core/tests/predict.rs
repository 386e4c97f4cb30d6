//! The adaptive predictor, against known optima and under arbitrary input.

use densight_core::neighbours::Age;
use densight_core::predict::{FixedPredictor, Inline, Predictor, Retention, count_columns};
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;

const COLUMN_COUNT: usize = count_columns(4);
type Model = Predictor<f64, Inline<COLUMN_COUNT, 64>, COLUMN_COUNT>;
type Row = ([f64; 4], f64);

const NOISE_DEVIATION: f64 = 0.1;
/// E|N(0, σ²)| = σ √(2/π).
const OPTIMAL_MAE: f64 = NOISE_DEVIATION * 0.7979;

fn create_model() -> Model {
    Model::new(4, Retention::DEFAULT).unwrap()
}

/// The label depends on the first two of four features.
fn generate_rows(row_count: usize, seed: u64) -> Vec<Row> {
    let mut rng = Pcg64::seed_from_u64(seed);
    let generate_row = |_| {
        let features: [f64; 4] = rng.random();
        let noise: f64 = rng.sample(StandardNormal);
        (
            features,
            (6.0 * features[0]).sin() + features[1] + NOISE_DEVIATION * noise,
        )
    };
    (0..row_count).map(generate_row).collect()
}

fn collect_predictions(model: &mut Model, rows: &[Row]) -> Vec<f64> {
    let predict_row = |(features, label): &Row| {
        model
            .predict_then_learn(features, *label)
            .unwrap()
            .map_or(0.0, |forecast| forecast.value)
    };
    rows.iter().map(predict_row).collect()
}

/// Returns the MAE against `truth` of a model that learns `rows`, without the first half.
fn compute_mae(rows: &[Row], truth: &[Row]) -> f64 {
    let predictions = collect_predictions(&mut create_model(), rows);
    let errors = predictions
        .iter()
        .zip(truth)
        .map(|(prediction, row)| (prediction - row.1).abs());
    errors.skip(rows.len() / 2).sum::<f64>() / (rows.len() / 2) as f64
}

#[test]
fn error_approaches_the_noise_floor_and_irrelevant_features_lose_their_weight() {
    for seed in 0..3 {
        let rows = generate_rows(3000, seed);
        let ratio = compute_mae(&rows, &rows) / OPTIMAL_MAE;
        assert!((0.95..1.25).contains(&ratio), "seed {seed}: {ratio}");
        let mut model = create_model();
        collect_predictions(&mut model, &rows);
        let weights: Vec<_> = model.iter_feature_weights().collect();
        assert!(
            weights[0] + weights[1] > 0.95 && weights[0] > weights[1],
            "{weights:?}"
        );
    }
}

#[test]
fn intervals_cover_95_percent_of_heavy_tailed_errors() {
    let (mut model, mut rng, mut covered_count) = (create_model(), Pcg64::seed_from_u64(1), 0);
    for (features, label) in generate_rows(4000, 2) {
        let label = label + rng.sample::<f64, _>(StandardNormal).powi(3) * features[2];
        let forecast = model.predict_then_learn(&features, label).unwrap();
        covered_count += usize::from(forecast.is_some_and(|forecast| {
            Some((label - forecast.value).abs() as f32) <= forecast.half_width
        }));
    }
    assert!((3760..=3840).contains(&covered_count), "{covered_count}");
}

#[test]
fn corrupt_labels_and_features_do_not_raise_the_error() {
    let clean_rows = generate_rows(2000, 3);
    let clean_mae = compute_mae(&clean_rows, &clean_rows);
    for indices in [&[0][..], &[3], &[500], &[700, 701], &[1200, 1500]] {
        for value in [3.4e38, -1e300, 500.0] {
            let (mut bad_labels, mut bad_features) = (clean_rows.clone(), clean_rows.clone());
            for &index in indices {
                (bad_labels[index].1, bad_features[index].0[0]) = (value, value);
            }
            for rows in [&bad_labels, &bad_features] {
                let ratio = compute_mae(rows, &clean_rows) / clean_mae;
                assert!(ratio < 1.15, "{value} at {indices:?}: {ratio}");
            }
            let mut model = create_model();
            collect_predictions(&mut model, &bad_labels);
            let mae = model.get_totals().score.get_model_errors().unwrap().mae;
            assert!(mae < 2.0, "{value} at {indices:?}: reported MAE {mae}");
        }
    }
}

#[test]
fn a_level_shift_is_followed_within_a_few_rows() {
    let mut rows = generate_rows(1100, 4);
    rows[1000..].iter_mut().for_each(|row| row.1 += 1000.0);
    let predictions = collect_predictions(&mut create_model(), &rows);
    assert!(
        predictions[1010..]
            .iter()
            .all(|prediction| (prediction - 1000.0).abs() < 20.0),
        "{:?}",
        &predictions[1000..]
    );
}

#[test]
fn rare_extreme_labels_are_learned_if_a_feature_announces_them() {
    let mut rows = generate_rows(2000, 5);
    for (index, (features, label)) in rows.iter_mut().enumerate() {
        features[3] = f64::from(index > 100 && features[3] < 0.03);
        *label += 1000.0 * features[3];
    }
    assert!(compute_mae(&rows, &rows) < 2.0);
}

#[test]
fn offsets_and_units_do_not_change_the_error() {
    let rows = generate_rows(2000, 6);
    for (offset, unit) in [(1.7e9, 1.0), (0.0, 1e-9), (-5e14, 1e12)] {
        let convert = |value: f64| offset + unit * value;
        let converted: Vec<_> = rows
            .iter()
            .map(|row| (row.0.map(convert), convert(row.1)))
            .collect();
        let ratio = compute_mae(&converted, &converted) / unit / compute_mae(&rows, &rows);
        assert!(
            (ratio - 1.0).abs() < 0.05,
            "offset {offset}, unit {unit}: {ratio}"
        );
    }
}

#[test]
fn a_mostly_missing_feature_costs_no_row() {
    let rows = generate_rows(2000, 7);
    let mut sparse_rows = rows.clone();
    sparse_rows
        .iter_mut()
        .filter(|row| row.0[2] < 0.9)
        .for_each(|row| row.0[3] = f64::NAN);
    assert!(compute_mae(&sparse_rows, &rows) < 1.1 * compute_mae(&rows, &rows));
}

#[test]
fn a_restored_model_continues_identically_and_a_cleared_one_starts_again() {
    let (rows, mut model) = (generate_rows(1500, 8), create_model());
    let first_predictions = collect_predictions(&mut model, &rows[..1200]);
    let mut buffer = vec![0; 1 << 16];
    let mut restored: Model =
        postcard::from_bytes(postcard::to_slice(&model, &mut buffer).unwrap()).unwrap();
    assert_eq!(
        collect_predictions(&mut restored, &rows[1200..]),
        collect_predictions(&mut model, &rows[1200..])
    );
    model.clear();
    assert_eq!(
        collect_predictions(&mut model, &rows[..1200]),
        first_predictions
    );
}

#[test]
fn merged_models_keep_the_newest_rows_and_expire_them() {
    let retention = Retention {
        rows: 40,
        span: Some(100.0),
        half_life: None,
    };
    let [mut even, odd] = [0, 1].map(|parity| {
        let mut model = Model::new(0, retention).unwrap();
        for time in (parity..60).step_by(2).map(f64::from) {
            model.advance_to(time);
            model.predict_then_learn(&[], time).unwrap();
        }
        model
    });
    even.merge(odd).unwrap();
    assert_eq!(even.get_totals().label_count, 60);
    assert_eq!(
        [59.0, 129.0, 200.0].map(|time| even.iter_row_weights(Some(time)).count()),
        [40, 30, 0]
    );
}

#[test]
fn predictions_stay_finite_on_any_values_and_corrupt_states_do_not_panic() {
    type SmallModel = FixedPredictor<{ count_columns(2) }, 2>;
    let special_values = [
        0.0,
        1.0,
        -1.0,
        1e-42,
        1e-20,
        3e38,
        -3e38,
        1e19,
        f32::NAN,
        f32::INFINITY,
    ];
    for seed in 0..200 {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let half_life = [None, Some(Age::Rows(3.0)), Some(Age::Time(5.0))][seed as usize % 3];
        let retention = Retention {
            rows: rng.random_range(1..40),
            span: rng.random_bool(0.3).then_some(9.0),
            half_life,
        };
        let mut model = SmallModel::new(2, retention).unwrap();
        let special_share = rng.random::<f64>().powi(2);
        let draw_row = |rng: &mut Pcg64| {
            [(); 3].map(|()| {
                if rng.random_bool(special_share) {
                    special_values[rng.random_range(0..10)]
                } else {
                    rng.random()
                }
            })
        };
        for time in 0..150_u8 {
            let [first, second, label] = draw_row(rng);
            model.advance_to(time.into());
            match model.predict_then_learn(&[first, second], label) {
                Ok(forecast) => assert!(
                    forecast.is_none_or(|forecast| forecast.value.is_finite()),
                    "seed {seed}"
                ),
                Err(_) => assert!(!label.is_finite()),
            }
        }
        let mut buffer = [0; 4096];
        let bytes = postcard::to_slice(&model, &mut buffer).unwrap();
        for _ in 0..50 {
            let mut corrupt_bytes = bytes.to_vec();
            corrupt_bytes[rng.random_range(0..bytes.len().min(80))] = rng.random_range(0..50);
            if let Ok(mut restored) = postcard::from_bytes::<SmallModel>(&corrupt_bytes) {
                for [first, second, label] in [(); 40].map(|()| draw_row(rng)) {
                    let _ = restored.predict_then_learn(&[first, second], label);
                }
            }
        }
    }
}
