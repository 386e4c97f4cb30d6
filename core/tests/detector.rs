//! The change detector on seeded simulations.

use densight_core::change::{
    Alert, AlertKind, Detector, SLOTS_PER_DAY, SeasonLearner, SeasonSlot, Statistic,
};
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;

type IndexedAlerts = Vec<(usize, Alert<f64>)>;

/// Calls `generate` with each index, a standard normal sample and a uniform one.
fn simulate_stream(
    seed: u64,
    count: usize,
    mut generate: impl FnMut(usize, f64, f64) -> f64,
) -> Vec<f64> {
    let mut rng = Pcg64::seed_from_u64(seed);
    (0..count)
        .map(|index| generate(index, rng.sample(StandardNormal), rng.random()))
        .collect()
}

fn generate_noise(seed: u64, count: usize) -> Vec<f64> {
    simulate_stream(seed, count, |_, z, _| z)
}

fn generate_ar1(seed: u64, count: usize) -> Vec<f64> {
    let mut level = 0.0;
    simulate_stream(seed, count, |_, z, _| {
        level = 0.95 * level + z;
        level
    })
}

fn push_samples(detector: &mut Detector<f64>, samples: &[f64]) -> IndexedAlerts {
    let mut alerts = Vec::new();
    for (index, &x) in samples.iter().enumerate() {
        detector.push(x, |alert| alerts.push((index, alert)));
    }
    alerts
}

fn detect_alerts(baseline_count: u64, samples: &[f64]) -> IndexedAlerts {
    push_samples(&mut Detector::new(baseline_count), samples)
}

fn list_transitions(alerts: &IndexedAlerts, kind: AlertKind) -> Vec<bool> {
    let matching = alerts
        .iter()
        .filter(|(_, alert)| alert.deviation.get_kind() == kind);
    matching.map(|(_, alert)| alert.raised).collect()
}

fn list_raised_indices(alerts: &IndexedAlerts, kind: AlertKind) -> Vec<usize> {
    let matching = alerts
        .iter()
        .filter(|(_, alert)| alert.raised && alert.deviation.get_kind() == kind);
    matching.map(|&(index, _)| index).collect()
}

#[test]
fn stationary_streams_seldom_alert() {
    let mut raised_counts = [0; 8];
    for seed in 0..20 {
        let simulate =
            |generate: fn(usize, f64, f64) -> f64| simulate_stream(seed, 100_000, generate);
        let streams = [
            generate_noise(seed, 100_000),
            generate_ar1(seed, 100_000),
            simulate(|_, z, _| z.exp()),
            simulate(|index, z, _| (index as f64 / 50.0).sin() + z / 10.0),
            simulate(|_, z, _| z + 3.0 * z.signum()),
            simulate(|_, z, u| if u < 0.02 { 30_000.0 } else { z.exp() }),
            simulate(|_, _, u| if u < 0.01 { 500.0 } else { 200.0 }),
            simulate(|_, z, _| (2048.0 + 0.13 * z).round()),
        ];
        for (count, stream) in raised_counts.iter_mut().zip(streams) {
            *count += detect_alerts(5000, &stream)
                .iter()
                .filter(|(_, alert)| alert.raised)
                .count();
        }
    }
    assert!(
        raised_counts.iter().all(|&count| count <= 8),
        "in 1.9 million samples each: {raised_counts:?}"
    );
}

#[test]
fn flicker_of_one_code_is_ignored_but_a_lasting_change_is_not() {
    for (level, step) in [(2048.0, 1.0), (12.0, -1.0), (21.5, 0.1)] {
        let mut samples = simulate_stream(1, 6000, |index, _, u| {
            level + step * f64::from(index >= 1000 && u < 0.2)
        });
        assert_eq!(detect_alerts(1000, &samples), []);
        samples[4000..].fill(level + step);
        assert_eq!(
            list_transitions(&detect_alerts(1000, &samples), AlertKind::Shift),
            [true]
        );
    }
}

#[test]
fn each_lasting_regression_gives_one_standing_alert() {
    // The arguments are whether the regression has begun, the index, and a normal and a uniform sample.
    type Scenario = fn(bool, usize, f64, f64) -> f64;
    fn select(condition: bool, then: f64, otherwise: f64) -> f64 {
        if condition { then } else { otherwise }
    }
    let scenarios: [(&str, Scenario); 7] = [
        ("slower beside timeouts", |after, _, z, u| {
            select(
                u < 0.02,
                30_000.0,
                (100.0 + 15.0 * z) * select(after, 5.0, 1.0),
            )
        }),
        ("errors", |after, _, _, u| {
            select(u < select(after, 0.1, 0.01), 500.0, 200.0)
        }),
        ("3% slow", |after, _, z, u| {
            100.0 + 15.0 * z + select(after && u < 0.03, 800.0, 0.0)
        }),
        ("duty cycle", |after, index, z, _| {
            select(index % 700 < 250, select(after, 2600.0, 2000.0), 1000.0) + 30.0 * z
        }),
        ("two modes", |after, _, z, u| {
            select(after, 0.31 * z + select(u < 0.5, 0.95, -0.95), z)
        }),
        ("narrower", |after, _, z, _| z * select(after, 0.5, 1.0)),
        ("stuck", |after, _, z, _| select(after, 0.0, z)),
    ];
    for (name, scenario) in scenarios {
        for seed in 0..20 {
            let samples = simulate_stream(seed, 20_000, |index, z, u| {
                scenario(index >= 10_000, index, z, u)
            });
            let alerts = detect_alerts(10_000, &samples);
            assert_eq!(
                list_transitions(&alerts, AlertKind::Shift),
                [true],
                "{name}, seed {seed}"
            );
            let index = list_raised_indices(&alerts, AlertKind::Shift)[0];
            assert!(index < 11_500, "{name}, seed {seed}: raised at {index}");
        }
    }
}

#[test]
fn a_shift_reports_the_share_of_its_bin() {
    let samples = simulate_stream(1, 20_000, |index, _, u| {
        f64::from(u < if index < 10_000 { 0.01 } else { 0.1 })
    });
    let mut detector = Detector::new(10_000);
    push_samples(&mut detector, &samples);
    let shift = detector.iter_open_alerts().next().unwrap();
    let compute_share = |samples: &[f64]| samples.iter().sum::<f64>() / samples.len() as f64;
    assert_eq!((shift.aspect, shift.range[1]), (Statistic::Share, 1.0));
    assert!(
        (shift.normal - compute_share(&samples[..10_000])).abs() < 1e-6,
        "{shift:?}"
    );
    assert!(
        (shift.now - compute_share(&samples[10_000..])).abs() < 0.005 && shift.rows > 9000,
        "{shift:?}"
    );
}

#[test]
fn a_wandering_signal_that_sticks_is_noticed() {
    let mut samples = generate_ar1(4, 8000);
    samples[6000..].fill(0.0);
    let alerts = detect_alerts(5000, &samples);
    assert_eq!(list_transitions(&alerts, AlertKind::Shift), [true]);
    assert!(
        alerts[0].1.deviation.aspect == Statistic::Stuck && alerts[0].0 < 6110,
        "{alerts:?}"
    );
}

#[test]
fn each_episode_is_raised_and_cleared_once() {
    for seed in 0..20 {
        let samples = simulate_stream(seed, 16_000, |index, z, _| {
            z + 2.5 * f64::from(index >= 4000 && index % 4000 < 1000)
        });
        let alerts = detect_alerts(3000, &samples);
        assert_eq!(
            list_transitions(&alerts, AlertKind::Shift),
            [true, false].repeat(3),
            "seed {seed}"
        );
        assert!(
            list_raised_indices(&alerts, AlertKind::Shift)
                .iter()
                .all(|index| index % 4000 < 200),
            "seed {seed}"
        );
    }
}

#[test]
fn a_spike_is_raised_at_once_and_does_not_hide_the_next() {
    for (first, largest) in [(0.0, 1e30), (-1e9, 14.0)] {
        let mut samples = generate_noise(5, 6000);
        (samples[0], samples[3000], samples[4000], samples[5000]) = (first, largest, -15.0, 60.0);
        let alerts = detect_alerts(2000, &samples);
        assert_eq!(
            list_transitions(&alerts, AlertKind::Spike),
            [true, false].repeat(3),
            "{alerts:?}"
        );
        assert_eq!(
            list_raised_indices(&alerts, AlertKind::Spike),
            [3000, 4000, 5000]
        );
        assert_eq!(list_transitions(&alerts, AlertKind::Shift), []);
    }
}

#[test]
fn the_score_exceeds_one_when_a_spike_is_raised() {
    let mut samples = generate_noise(15, 4000);
    (samples[2500], samples[3500]) = (10.0, -30.0);
    let (mut detector, mut scores) = (Detector::new(2000), Vec::new());
    for &x in &samples {
        let score = detector.compute_anomaly_score(x);
        detector.push(x, |alert| assert!(!alert.raised || score > Some(1.0)));
        scores.push(score);
    }
    assert!(scores[..2000].iter().all(Option::is_none));
    assert!(
        scores[2000..2500]
            .iter()
            .all(|score| (0.0..=1.0).contains(&score.unwrap()))
    );
    assert!(Some(1.0) < scores[2500] && scores[2500] < scores[3500]);
}

#[test]
fn bulk_pushes_give_the_same_alerts() {
    let mut samples = generate_noise(14, 8000);
    samples[3000..4000].iter_mut().for_each(|x| *x *= 4.0);
    (samples[1500], samples[5000], samples[6000]) = (f64::NAN, f64::INFINITY, 99.0);
    let (mut detector, mut actual, mut start) = (Detector::new(1000), Vec::new(), 0);
    while start < samples.len() {
        let mut alerts = Vec::new();
        start += detector
            .push_until_alert(&samples[start..samples.len().min(start + 777)], |alert| {
                alerts.push(alert)
            });
        actual.extend(alerts.into_iter().map(|alert| (start - 1, alert)));
    }
    assert!(actual.len() >= 6);
    assert_eq!(actual, detect_alerts(1000, &samples));
}

#[test]
fn slow_drift_does_not_become_normal() {
    let samples: Vec<_> = (0..)
        .zip(generate_ar1(6, 200_000))
        .map(|(index, x)| x + f64::from(index) / 5000.0)
        .collect();
    assert_eq!(
        list_transitions(&detect_alerts(5000, &samples), AlertKind::Shift).last(),
        Some(&true)
    );
}

#[test]
fn a_constant_baseline_alerts_on_any_lasting_change() {
    for level in [0.0, 0.1, -47.397_741_9] {
        let samples = [
            vec![level; 3000],
            vec![level + 1e-6; 300],
            vec![level; 1000],
        ]
        .concat();
        assert_eq!(
            list_transitions(&detect_alerts(100, &samples), AlertKind::Shift),
            [true, false],
            "{level}"
        );
    }
    let flag = [vec![1.0; 200], vec![0.0]].concat();
    assert_eq!(
        list_raised_indices(&detect_alerts(100, &flag), AlertKind::Spike),
        [200]
    );
}

#[test]
fn units_offsets_and_precision_do_not_matter() {
    let samples = simulate_stream(7, 6000, |index, z, _| {
        if (4000..5000).contains(&index) {
            3.0 * z + 9.0
        } else {
            z
        }
    });
    let list_indices = |scale: f64, offset: f64| {
        let samples: Vec<_> = samples.iter().map(|x| scale * x + offset).collect();
        Vec::from_iter(
            detect_alerts(2000, &samples)
                .iter()
                .map(|&(index, _)| index),
        )
    };
    let expected = list_indices(1.0, 0.0);
    assert!(!expected.is_empty());
    for (scale, offset) in [(1e-5, 47.397_741_9), (1e30, 0.0), (1e-30, 0.0)] {
        assert_eq!(list_indices(scale, offset), expected);
    }
    const DEVICE_DETECTOR: Detector<f32> = Detector::new(2000);
    let (mut detector, mut actual) = (DEVICE_DETECTOR, Vec::new());
    for (index, x) in samples.iter().enumerate() {
        detector.push((101_325.0 + 200.0 * x) as f32, |_| actual.push(index));
    }
    assert_eq!(actual, expected);
    assert!(size_of_val(&detector) <= 1024);
}

#[test]
fn sensitivity_orders_the_number_of_spikes() {
    let samples = simulate_stream(8, 50_000, |_, z, _| z.exp());
    let counts = [0.3, 1.0, 3.0].map(|sensitivity| {
        let mut detector = Detector::new(1000);
        detector.set_sensitivity(sensitivity);
        list_raised_indices(&push_samples(&mut detector, &samples), AlertKind::Spike).len()
    });
    assert!(counts[0] < counts[1] && counts[1] < counts[2], "{counts:?}");
}

#[test]
fn relearning_and_clearing_accept_the_new_level() {
    let shifted = simulate_stream(10, 4000, |_, z, _| z + 50.0);
    let mut detector = Detector::new(1500);
    push_samples(&mut detector, &generate_noise(9, 1500));
    push_samples(&mut detector, &shifted[..500]);
    let mut cleared = detector.clone();
    cleared.clear();
    assert_eq!(
        (
            cleared.get_remaining_baseline_samples(),
            cleared.iter_open_alerts().count()
        ),
        (1500, 0)
    );

    let mut alerts = Vec::new();
    detector.relearn(u64::MAX, |alert| {
        alerts.push((alert.deviation.get_kind(), alert.raised))
    });
    assert_eq!(alerts, [(AlertKind::Shift, false)]);
    assert_eq!(push_samples(&mut detector, &shifted[500..2500]), []);
    detector.finish_learning();
    assert_eq!(detector.get_remaining_baseline_samples(), 0);
    assert_eq!(push_samples(&mut detector, &shifted[2500..]), []);
}

#[test]
fn a_deserialized_detector_continues_exactly() {
    let samples = simulate_stream(11, 4000, |index, z, _| {
        z + 9.0 * f64::from((2000..3000).contains(&index))
    });
    let (mut detector, mut actual) = (Detector::new(1500), Vec::new());
    for chunk in samples.chunks(173) {
        actual.extend(
            push_samples(&mut detector, chunk)
                .into_iter()
                .map(|(_, alert)| alert),
        );
        detector =
            postcard::from_bytes(postcard::to_slice(&detector, &mut [0; 2048]).unwrap()).unwrap();
    }
    assert!(actual.len() >= 4);
    assert!(
        detect_alerts(1500, &samples)
            .into_iter()
            .map(|(_, alert)| alert)
            .eq(actual)
    );
}

#[test]
fn corrupt_bytes_cause_no_panic() {
    let (mut rng, samples, mut accepted_count) =
        (Pcg64::seed_from_u64(1), generate_noise(1, 400), 0);
    for round in 0..3000 {
        let (mut detector, mut buffer) = (Detector::new(200), [0; 2048]);
        push_samples(&mut detector, &samples[..round % 400]);
        let bytes = postcard::to_slice(&detector, &mut buffer).unwrap();
        for _ in 0..3 {
            bytes[rng.random_range(0..bytes.len())] =
                [0, 0x7F, 0xFF, rng.random()][rng.random_range(0..4)];
        }
        if let Ok(mut detector) = postcard::from_bytes::<Detector<f64>>(bytes) {
            push_samples(&mut detector, &samples);
            detector.get_latest_deviation();
            accepted_count += 1;
        }
    }
    assert!(accepted_count > 1000);
}

#[test]
fn alerts_alternate_for_any_samples() {
    let extreme_values = [
        f64::MAX,
        f64::MIN,
        f64::NAN,
        f64::INFINITY,
        5e-324,
        0.0,
        -0.0,
        1.0,
    ];
    for seed in 0..200 {
        let mut rng = Pcg64::seed_from_u64(seed);
        let generate_run = |_| {
            vec![extreme_values[rng.random_range(0..extreme_values.len())]; rng.random_range(1..60)]
        };
        let alerts = detect_alerts(seed, &(0..100).flat_map(generate_run).collect::<Vec<_>>());
        for kind in [AlertKind::Shift, AlertKind::Spike] {
            let transitions = list_transitions(&alerts, kind);
            assert!(
                transitions
                    .iter()
                    .enumerate()
                    .all(|(index, &raised)| raised == (index % 2 == 0))
            );
        }
    }
}

#[test]
fn a_daily_season_is_used_only_if_it_predicts() {
    let compute_level = |index: usize| -30.0 * (std::f64::consts::TAU * index as f64 / 288.0).cos();
    let learn_season = |samples: Vec<f64>| {
        let mut learner = SeasonLearner::new([SeasonSlot::EMPTY; SLOTS_PER_DAY]);
        (0..)
            .zip(samples)
            .for_each(|(index, x)| learner.insert(1_700_006_400 + 300 * index, x));
        learner
    };
    assert_eq!(
        learn_season(generate_ar1(1, 7 * 288)).compute_error_ratio(),
        None
    );
    let learner = learn_season(simulate_stream(1, 7 * 288, |index, z, _| {
        compute_level(index) + 2.0 * z
    }));
    assert!(learner.compute_error_ratio().unwrap() < 0.15);
    let (season, detector) = learner.finish_learning();
    let noon: f64 = season
        .predict_value(1_700_006_400 + 30 * 86_400 + 43_200)
        .unwrap();
    assert!((noon - 30.0).abs() < 1.5, "{noon}");
    // A night-time value at noon.
    assert!(detector.compute_anomaly_score(-25.0 - noon) > Some(1.0));
}
