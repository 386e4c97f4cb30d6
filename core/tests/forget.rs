//! Windows, half-lives and clocks, against brute force in f64.

use densight_core::density::{Summary, quantile};
use densight_core::forget::{Clock, Panes, Schedule, TimeCounts, Watermark};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

/// Generates samples whose ticks advance by 0 to 2, and occasionally by up to `max_jump`.
fn generate_samples(seed: u64, max_jump: i64) -> Vec<(i64, f64)> {
    let mut rng = Pcg64::seed_from_u64(seed);
    let mut tick = rng.random_range(-5000..5000);
    let sample = |i| {
        tick += if rng.random_bool(0.003) {
            rng.random_range(0..max_jump)
        } else {
            rng.random_range(0..3)
        };
        (tick, f64::from(i) / 500.0 + rng.random::<f64>())
    };
    (0..2000).map(sample).collect()
}

#[test]
fn window_excludes_expired_samples_and_loses_at_most_one_pane() {
    for seed in 0..30 {
        let span = 1 + seed as i64 * 37;
        let (samples, mut panes) = (
            generate_samples(seed, 2 * span),
            Panes::<f64, 32, 8>::window(span as u64),
        );
        for (i, &(now, x)) in samples.iter().enumerate() {
            panes.insert(now, x).unwrap();
            if i % 50 == 0 {
                let count_within = |span| {
                    samples[..=i]
                        .iter()
                        .filter(|&&(tick, _)| now - tick < span)
                        .count()
                };
                let totals = panes.recall::<64>(now).totals();
                let count = totals.count as usize;
                assert!(
                    (count_within(span - span / 8)..=count_within(span)).contains(&count),
                    "seed {seed}, row {i}"
                );
                let retained = samples[i + 1 - count..=i].iter().map(|&(_, x)| x);
                assert_eq!(totals.min, retained.fold(f64::INFINITY, f64::min));
            }
        }
    }
}

#[test]
fn half_life_matches_exponential_weights() {
    for seed in 0..30 {
        let span = 1 + seed as i64 * 7;
        let (samples, mut panes) = (
            generate_samples(seed, 30 * span),
            Panes::<f64, 32, 5>::half_life(span as u64),
        );
        samples
            .iter()
            .for_each(|&(tick, x)| panes.insert(tick, x).unwrap());
        let now = samples[samples.len() - 1].0 + span;
        let weight = |tick| (-((now - tick) as f64) / span as f64).exp2();
        let total: f64 = samples.iter().map(|&(tick, _)| weight(tick)).sum();
        let mean = samples
            .iter()
            .map(|&(tick, x)| weight(tick) * x)
            .sum::<f64>()
            / total;

        let sketch = panes.recall::<64>(now);
        assert!(
            (f64::from(sketch.totals().weight) / total - 1.0).abs() < 0.045,
            "seed {seed}"
        );
        assert!(
            (Summary::of(&sketch.view()).unwrap().mean - mean).abs() < 0.005,
            "seed {seed}"
        );
        assert_eq!(panes.recall::<64>(now + 20 * span).totals().count, 0);
    }
}

#[test]
fn resolution_recovers_after_wide_samples_expire() {
    let (mut rng, mut panes) = (Pcg64::seed_from_u64(1), Panes::<f32, 32, 4>::window(4000));
    for tick in 0..20_000 {
        let x = if tick < 10_000 {
            rng.random_range(-1e6..1e6)
        } else {
            rng.random_range(5.0..5.01)
        };
        panes.insert(tick, x).unwrap();
    }
    let quartile = quantile(&panes.recall::<32>(19_999).view(), 0.25).unwrap();
    assert!((quartile - 5.0025).abs() < 3e-4, "{quartile}");
}

#[test]
fn extreme_ticks_and_spans_do_not_overflow() {
    let ticks = [i64::MIN, i64::MIN + 1, -1, 0, i64::MAX - 1, i64::MAX];
    for span in [0, 1, 1000, u64::MAX] {
        for mut panes in [Panes::<f32, 16, 5>::window(span), Panes::half_life(span)] {
            let mut clock = Clock::default();
            for tick in ticks.into_iter().chain([i64::MIN; 20]).chain(ticks) {
                panes.insert(tick, 1.0).unwrap();
                assert!(panes.recall::<16>(tick).totals().weight.is_finite());
                assert!(clock.now() <= clock.advance(tick, 5));
            }
        }
        assert!(
            (0.0..=1.0).contains(&Schedule::half_life(span).compute_weight(i64::MIN, i64::MAX))
        );
    }
}

/// Returns the watermark of `ticks` for a window of 100, and the late, outlier and reset counts.
fn observe_ticks(ticks: impl IntoIterator<Item = i64>) -> (i64, [u64; 3]) {
    let (schedule, mut watermark) = (Schedule::window(100, 4), Watermark::new());
    for tick in ticks {
        watermark.observe_tick(tick, &schedule);
    }
    watermark.finish_stream(1_000_000, &schedule);
    let TimeCounts {
        late_rows,
        outlier_times,
        clock_resets,
    } = watermark.get_counts();
    (
        watermark.get_now().unwrap(),
        [late_rows, outlier_times, clock_resets],
    )
}

#[test]
fn watermark_ignores_outliers_at_any_position() {
    for (position, length) in [
        (0, 1),
        (3, 1),
        (500, 1),
        (500, 7),
        (500, 30),
        (999, 1),
        (1000, 1),
    ] {
        let ticks = (0..position)
            .chain(2_000_000..2_000_000 + length)
            .chain(position..1000);
        assert_eq!(
            observe_ticks(ticks),
            (999, [0, length as u64, 0]),
            "{length} at {position}"
        );
    }
}

#[test]
fn watermark_follows_gaps_and_sparse_ticks() {
    assert_eq!(observe_ticks((0..100).chain(5000..5020)), (5019, [0; 3]));
    assert_eq!(observe_ticks((0..100).chain([5000])), (5000, [0; 3]));
    assert_eq!(
        observe_ticks((0..50).map(|index| index * 1000)),
        (49_000, [0; 3])
    );
}

#[test]
fn watermark_tells_a_reset_from_late_ticks() {
    assert_eq!(observe_ticks((0..1000).chain(0..300)), (299, [0, 0, 1]));
    assert_eq!(
        observe_ticks((0..1000).chain([5, 6]).chain(1000..1010)),
        (1009, [2, 0, 0])
    );
    assert_eq!(
        observe_ticks((0..1000).chain(0..300).chain(1000..1010)),
        (1009, [300, 0, 0])
    );
    assert_eq!(observe_ticks((0..1000).rev()), (999, [900, 0, 0]));
}

#[test]
fn clock_continues_after_a_reset() {
    let mut clock = Clock::default();
    let last_tick = (0..=1000)
        .chain(0..=500)
        .map(|reading| clock.advance(reading, 10))
        .last();
    assert_eq!(
        last_tick,
        Some(1501 - i64::from(Watermark::RESET_TICK_COUNT))
    );
}

#[test]
fn panes_assign_samples_by_their_own_ticks() {
    for create_panes in [Panes::<f64, 32, 5>::window, Panes::half_life] {
        let mut ticks: Vec<i64> = (0..5000).collect();
        let summarize_ticks = |ticks: &[i64]| {
            let mut panes = create_panes(1000);
            ticks
                .iter()
                .for_each(|&tick| panes.insert(tick, tick as f64).unwrap());
            let sketch = panes.recall::<64>(4999);
            (
                sketch.totals().count,
                Summary::of(&sketch.view()).unwrap().mean,
            )
        };
        let (expected_count, expected_mean) = summarize_ticks(&ticks);
        let mut rng = Pcg64::seed_from_u64(1);
        ticks
            .chunks_mut(450)
            .for_each(|chunk| chunk.shuffle(&mut rng));
        ticks.insert(4990, i64::MAX / 2);
        let (count, mean) = summarize_ticks(&ticks);
        assert_eq!(count, expected_count);
        assert!(
            (mean - expected_mean).abs() < 0.1,
            "{mean}, expected {expected_mean}"
        );
    }
}

#[test]
fn panes_continue_to_expire_after_a_reset() {
    let mut panes = Panes::<f32, 32, 4>::window(1000);
    (5000..7000).for_each(|tick| panes.insert(tick, 1.0).unwrap());
    (0..100).for_each(|tick| panes.insert(tick, 2.0).unwrap());
    assert_eq!(panes.recall::<32>(99).totals().min, 1.0);
    (100..1000).for_each(|tick| panes.insert(tick, 2.0).unwrap());
    assert_eq!(panes.recall::<32>(999).totals().min, 2.0);
    assert_eq!(panes.get_time_counts().clock_resets, 1);
}
