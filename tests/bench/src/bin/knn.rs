//! Predict-then-learn compared with kiddo's mutable tree, in nanoseconds per row on a full window.

use densight_bench::measure_min_seconds;
use densight_core::neighbours::{Blocks, BufferAllocator, Knn, Settings};
use kiddo::{MutableKdTree, SquaredEuclidean};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use std::num::NonZero;

const K: usize = 8;
/// The number of rows in each timed run.
const ROWS: usize = 8192;
const RUNS: usize = 12;

struct HeapAllocator;

impl BufferAllocator for HeapAllocator {
    type Buffer<T: Copy> = Vec<T>;

    fn resize<T: Copy>(buffer: &mut Vec<T>, len: usize, fill: T) {
        buffer.resize(len, fill);
    }
}

/// Warms up with three windows of rows, then times `step`. Also returns the last prediction.
fn measure_step(window: usize, mut step: impl FnMut(usize) -> f64) -> (f64, f64) {
    let mut rows = 0..;
    let mut run = |count| {
        rows.by_ref()
            .take(count)
            .map(&mut step)
            .fold(0.0, |_, last| std::hint::black_box(last))
    };
    run(3 * window);
    (
        measure_min_seconds(RUNS, || run(ROWS)) * 1e9 / ROWS as f64,
        run(1),
    )
}

fn compare_with_kiddo<const D: usize>(window: usize) {
    let mut rng = Pcg64::seed_from_u64(1);
    let x: Vec<[f64; D]> = (0..=3 * window + RUNS * ROWS)
        .map(|_| rng.random())
        .collect();
    let y: Vec<f64> = x
        .iter()
        .map(|x| x.iter().map(|x| (5.0 * x).sin()).sum::<f64>() + rng.random::<f64>())
        .collect();

    let mut tree = MutableKdTree::<f64, D>::default();
    let mut scratch = tree.create_scratch::<SquaredEuclidean<f64>>();
    let (kiddo, expected) = measure_step(window, |i| {
        let query = tree
            .query(&x[i])
            .nearest_n::<SquaredEuclidean<f64>>(NonZero::new(K).unwrap());
        let found = query.with_scratch(&mut scratch).execute();
        if let Some(old) = i.checked_sub(window) {
            tree.remove(&x[old], old as u32);
        }
        tree.add(&x[i], i as u32).unwrap();
        found
            .iter()
            .map(|neighbour| y[neighbour.item as usize])
            .sum::<f64>()
            / K as f64
    });

    let measure_densight = |k, standardise| {
        let settings = Settings {
            k,
            standardise,
            rows: window as u32,
            ..Settings::default()
        };
        let mut model = Knn::<Blocks<HeapAllocator>>::new(D, settings).unwrap();
        measure_step(window, |i| {
            model
                .predict_then_learn(&x[i], y[i])
                .unwrap()
                .map_or(0.0, |found| found.value)
        })
    };
    let (raw, actual) = measure_densight(Some(K as u16), false);
    assert!(
        (actual - expected).abs() < 1e-9,
        "the prediction differs from kiddo's"
    );
    let (standardised, choosing) = (
        measure_densight(Some(K as u16), true).0,
        measure_densight(None, true).0,
    );
    println!(
        "| {window} | {D} | {kiddo:.0} | {raw:.0} ({:.1}x) | {standardised:.0} ({:.1}x) | {choosing:.0} |",
        kiddo / raw,
        kiddo / standardised
    );
}

fn main() {
    println!(
        "| window | features | kiddo, k = 8 | raw, k = 8 | standardised, k = 8 | standardised, k chosen up to 32 |"
    );
    println!("|---|---|---|---|---|---|");
    for window in [1024, 16_384] {
        compare_with_kiddo::<1>(window);
        compare_with_kiddo::<4>(window);
        compare_with_kiddo::<8>(window);
    }
}
