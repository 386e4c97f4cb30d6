//! Rank errors of each sketch size on real series in time order, beside peers of the same size.
//!
//! The arguments are CSV files with a header. Every column after the first is a series. The series
//! are also written to `series.bin`, for the instruction counts of `tests/device`.

use densight_bench::{compute_max_rank_error, iter_probabilities, run_peer};
use densight_core::Real;
use densight_core::density::Ranks;
use densight_core::sketch::{HOST_CELLS, Sketch};
use sketches_ddsketch::{Config, DDSketch};
use std::{env, fs, io};

/// Returns the size in bytes, and the quantiles.
type Estimator = fn(&[f64]) -> (usize, Vec<f64>);

const DEVICE_SKETCHES: [(&str, Estimator); 4] = [
    ("`Sketch<f32, 16>`", estimate_quantiles::<f32, 16>),
    ("`Sketch<f32, 32>`", estimate_quantiles::<f32, 32>),
    ("`Sketch<f32, 50>`", estimate_quantiles::<f32, 50>),
    ("`Sketch<f32, 128>`", estimate_quantiles::<f32, 128>),
];

fn estimate_quantiles<X: Real, const N: usize>(samples: &[f64]) -> (usize, Vec<f64>) {
    let mut sketch = Sketch::<X, N>::new();
    samples
        .iter()
        .for_each(|&x| sketch.insert(X::from(x as f32)).unwrap());
    let mut ranks = Ranks::new(&sketch).unwrap();
    let quantiles = iter_probabilities().map(|p| ranks.quantile(X::from(p as f32)).unwrap().into());
    (size_of_val(&sketch), quantiles.collect())
}

/// Uses the finest accuracy at which 4-byte buckets cover the range of the `sorted` samples.
fn estimate_ddsketch_quantiles(sorted: &[f64], max_bytes: usize) -> Vec<f64> {
    let compute_log_range = |sign: f64| {
        let mut magnitudes = sorted.iter().filter(|&&x| x * sign > 0.0);
        (magnitudes.next().zip(magnitudes.next_back()))
            .map_or(0.0, |(first, last)| (last / first).ln().abs())
    };
    let log_step = (compute_log_range(1.0) + compute_log_range(-1.0)) / (max_bytes / 4) as f64;
    let mut sketch = DDSketch::new(Config::new(
        (log_step / 2.0).tanh().max(1e-7),
        u16::MAX.into(),
        1e-30,
    ));
    sorted.iter().for_each(|&x| sketch.add(x));
    iter_probabilities()
        .map(|p| sketch.quantile(p).unwrap().unwrap())
        .collect()
}

fn read_columns(path: &str) -> io::Result<Vec<Vec<f64>>> {
    let mut columns = Vec::new();
    for line in fs::read_to_string(path)?.lines().skip(1) {
        for (index, cell) in line.split(',').skip(1).enumerate() {
            columns.resize(columns.len().max(index + 1), Vec::new());
            columns[index].push(cell.trim().parse::<f32>().map_err(io::Error::other)?.into());
        }
    }
    Ok(columns)
}

fn format_errors(errors: impl Iterator<Item = f64>) -> String {
    let mut errors: Vec<f64> = errors.map(|error| 100.0 * error).collect();
    errors.sort_by(f64::total_cmp);
    format!(
        "{:.2}%, {:.2}%",
        errors[errors.len() / 2],
        errors[errors.len() - 1]
    )
}

fn main() -> io::Result<()> {
    let (mut device_errors, mut host_errors, mut series_bytes) =
        (Vec::new(), Vec::new(), Vec::new());
    let (mut device_sizes, mut host_size) = ([0; DEVICE_SKETCHES.len()], 0);
    for path in env::args().skip(1) {
        for samples in read_columns(&path)? {
            series_bytes.extend((samples.len() as u32).to_le_bytes());
            series_bytes.extend(samples.iter().flat_map(|&x| (x as f32).to_le_bytes()));
            let mut sorted = samples.clone();
            sorted.sort_by(f64::total_cmp);
            let measure_error =
                |quantiles: &[f64]| compute_max_rank_error(&sorted, quantiles.iter().copied());

            let results = DEVICE_SKETCHES.map(|(_, estimate)| estimate(&samples));
            device_sizes = results.each_ref().map(|(size, _)| *size);
            let header = [device_sizes.len()]
                .into_iter()
                .chain(device_sizes)
                .map(|size| size as f64);
            let peer_quantiles = run_peer(
                "quantile_sketches.py",
                &header.chain(samples.clone()).collect::<Vec<_>>(),
            );
            let peer_pairs = peer_quantiles.chunks(2 * iter_probabilities().count());
            let errors = results
                .iter()
                .zip(peer_pairs)
                .map(|((size, quantiles), pair)| {
                    let (kll, t_digest) = pair.split_at(pair.len() / 2);
                    [
                        quantiles,
                        kll,
                        t_digest,
                        &estimate_ddsketch_quantiles(&sorted, *size),
                    ]
                    .map(measure_error)
                });
            device_errors.push(errors.collect::<Vec<_>>());

            let quantiles;
            (host_size, quantiles) = estimate_quantiles::<f64, HOST_CELLS>(&samples);
            host_errors.push(measure_error(&quantiles));
        }
    }
    assert!(!host_errors.is_empty(), "pass at least one CSV file");
    println!(
        "| {} series: median, maximum | bytes | densight | KLL | t-digest | DDSketch |",
        host_errors.len()
    );
    println!("|---|--:|---|---|---|---|");
    for (row, ((name, _), size)) in DEVICE_SKETCHES.iter().zip(device_sizes).enumerate() {
        let cells = [0, 1, 2, 3]
            .map(|column| format_errors(device_errors.iter().map(|errors| errors[row][column])));
        println!("| {name} | {size} | {} |", cells.join(" | "));
    }
    println!(
        "| the command's sketch | {host_size} | {} | | | |",
        format_errors(host_errors.into_iter())
    );
    fs::write("series.bin", series_bytes)
}
