//! Inserts, complete kernel densities and rank errors, compared with their peers.
//! An argument of `insert`, `density` or `ranks` runs that part alone.

use densight_bench::{
    REPEATS, compute_max_rank_error, iter_probabilities, measure_min_seconds, run_peer,
    summarize_ratios,
};
use densight_core::density::{Kernel, KernelDensity};
use densight_core::sketch::{Binned, HOST_CELLS, RangeSketch, Sketch};
use rand::{Rng, SeedableRng};
use rand_distr::{Cauchy, Distribution, StandardNormal};
use rand_pcg::Pcg64;

const COUNT: usize = 2_000_000;
/// About the batch that the command inserts.
const SLICE_LENGTH: usize = 1024;
const SHAPES: [&str; 12] = [
    "normal",
    "log-normal",
    "Cauchy",
    "101,325 ± 20",
    "ADC codes",
    "milliseconds",
    "two decimals",
    "far modes",
    "constant",
    "drifting",
    "random walk",
    "sorted",
];

fn generate_values(shape: &str, count: usize) -> Vec<f64> {
    let rng = &mut Pcg64::seed_from_u64(1);
    let mut position = 0.0;
    let draw = |i: usize| {
        let z: f64 = StandardNormal.sample(rng);
        position += 0.01 * z;
        match shape {
            "normal" => z,
            "log-normal" => (3.0 + z).exp(),
            "Cauchy" => Cauchy::new(0.0, 1.0).unwrap().sample(rng),
            "101,325 ± 20" => 101_325.0 + 20.0 * z,
            "ADC codes" => (2048.0 + 30.0 * z).round(),
            "two decimals" => (2000.0 + 300.0 * z).round() / 100.0,
            "far modes" => {
                if rng.random() {
                    10.0 + 0.1 * z
                } else {
                    1000.0 + z
                }
            }
            "milliseconds" => (3.0 + z).exp().round() / 1000.0,
            "random walk" => position,
            "constant" => 0.3,
            "drifting" => z + i as f64 * 1e-5,
            "sorted" => i as f64 * 0.01,
            _ => unreachable!(),
        }
    };
    (0..count).map(draw).collect()
}

/// Times every interface from an empty accumulator to its 99th percentile.
fn measure_inserts() {
    println!(
        "| ns a sample | `insert` | `extend`, slices of 1,024 | the same, declared range | hdrhistogram | sketches-ddsketch |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    let mut ratios = [const { Vec::new() }; 3];
    for shape in SHAPES {
        let values = generate_values(shape, COUNT);
        let (low, high) = values.iter().fold((f64::MAX, f64::MIN), |(low, high), &x| {
            (x.min(low), x.max(high))
        });
        // hdrhistogram accepts only integers; the conversion is not timed.
        let integers: Vec<u64> = values.iter().map(|x| ((x - low) * 1000.0) as u64).collect();
        let seconds = [
            measure_min_seconds(REPEATS, || {
                let mut sketch = Sketch::<f64, HOST_CELLS>::new();
                values.iter().for_each(|&x| sketch.insert(x).unwrap());
                sketch.quantile(0.99)
            }),
            measure_min_seconds(REPEATS, || {
                let mut sketch = Sketch::<f64, HOST_CELLS>::new();
                values
                    .chunks(SLICE_LENGTH)
                    .for_each(|slice| sketch.extend(slice));
                sketch.quantile(0.99)
            }),
            measure_min_seconds(REPEATS, || {
                let mut sketch = RangeSketch::<f64, 1024>::new(low, high + 1.0).unwrap();
                values
                    .chunks(SLICE_LENGTH)
                    .for_each(|slice| sketch.extend(slice));
                sketch.quantile(0.99)
            }),
            measure_min_seconds(REPEATS, || {
                let mut histogram =
                    hdrhistogram::Histogram::<u64>::new_with_max(1 << 40, 3).unwrap();
                integers.iter().for_each(|&x| histogram.record(x).unwrap());
                histogram.value_at_quantile(0.99)
            }),
            measure_min_seconds(REPEATS, || {
                let mut sketch =
                    sketches_ddsketch::DDSketch::new(sketches_ddsketch::Config::defaults());
                values.iter().for_each(|&x| sketch.add(x));
                sketch.quantile(0.99).unwrap()
            }),
        ];
        let [insert, extend, range, hdrhistogram, ddsketch] =
            seconds.map(|seconds| seconds * 1e9 / COUNT as f64);
        println!(
            "| {shape} | {insert:.1} | {extend:.1} | {range:.1} | {hdrhistogram:.1} | {ddsketch:.1} |"
        );
        for (ratios, ratio) in ratios.iter_mut().zip([
            ddsketch / insert,
            hdrhistogram / extend,
            hdrhistogram / range,
        ]) {
            ratios.push((shape, ratio));
        }
    }
    println!("\n| speed | geometric mean over the shapes |\n|---|---|");
    let names = [
        "`insert` over sketches-ddsketch",
        "`extend` over hdrhistogram",
        "`extend` with a declared range over hdrhistogram",
    ];
    for (name, ratios) in names.iter().zip(&ratios) {
        println!("| {name} | {} |", summarize_ratios(ratios));
    }
}

fn measure_densities() {
    println!(
        "| ms, 2 million values to 1,024 points | densight | with its own bandwidth | KDEpy | R bkde |\n|---|---|---|---|---|"
    );
    for shape in ["normal", "101,325 ± 20"] {
        let values = generate_values(shape, COUNT);
        let [given, automatic] = [Some(0.05), None].map(|bandwidth| {
            1e3 * measure_min_seconds(REPEATS, || {
                let mut sketch = Sketch::<f64, HOST_CELLS>::new();
                values
                    .chunks(SLICE_LENGTH)
                    .for_each(|slice| sketch.extend(slice));
                let samples = sketch.view();
                let (min, max) = (samples.totals().min, samples.totals().max);
                let points: Vec<f64> = (0..1024)
                    .map(|i| min + (max - min) * f64::from(i) / 1023.0)
                    .collect();
                let density = match bandwidth {
                    Some(bandwidth) => KernelDensity::new(&samples, Kernel::Gaussian, bandwidth),
                    None => KernelDensity::automatic(&samples, Kernel::Gaussian),
                };
                let mut pdf = [0.0; 1024];
                density.unwrap().pdf(&points, &mut pdf);
                pdf
            })
        });
        let [kdepy, bkde] = ["kde.py", "kde.R"].map(|script| 1e3 * run_peer(script, &values)[0]);
        let peer = kdepy.min(bkde);
        println!(
            "| {shape} | {given:.2} ({:.1}x) | {automatic:.2} ({:.1}x) | {kdepy:.1} | {bkde:.1} |",
            peer / given,
            peer / automatic
        );
    }
}

fn measure_quantile_errors() {
    println!(
        "| worst error, 1 million values | rank, 32 cells | rank, host | value from p99 to p99.999, host |"
    );
    println!("|---|--:|--:|--:|");
    for shape in [
        "normal",
        "log-normal",
        "Cauchy",
        "101,325 ± 20",
        "random walk",
    ] {
        let mut values: Vec<f64> = generate_values(shape, 1_000_000)
            .into_iter()
            .map(|x| f64::from(x as f32))
            .collect();
        let (mut device, mut host) = (Sketch::<f32, 32>::new(), Sketch::<f64, HOST_CELLS>::new());
        values
            .iter()
            .for_each(|&x| device.insert(x as f32).unwrap());
        host.extend(&values);
        values.sort_unstable_by(f64::total_cmp);
        let device_quantiles =
            iter_probabilities().map(|p| device.quantile(p as f32).unwrap().into());
        let device_error = compute_max_rank_error(&values, device_quantiles);
        let host_error = compute_max_rank_error(
            &values,
            iter_probabilities().map(|p| host.quantile(p).unwrap()),
        );
        // Any value between adjacent order statistics is exact.
        let tail_errors = (0..=300).map(|step| {
            let p = 1.0 - 0.01 * 10f64.powf(-f64::from(step) / 100.0);
            let (quantile, index) = (
                host.quantile(p).unwrap(),
                (p * (values.len() - 1) as f64) as usize,
            );
            (quantile / quantile.clamp(values[index], values[index + 1]) - 1.0).abs()
        });
        println!(
            "| {shape} | {device_error:.1e} | {host_error:.1e} | {:.3}% |",
            100.0 * tail_errors.fold(0.0, f64::max)
        );
    }
}

fn main() {
    let only = std::env::args().nth(1);
    for (name, part) in [
        ("insert", measure_inserts as fn()),
        ("density", measure_densities),
        ("ranks", measure_quantile_errors),
    ] {
        if only.as_deref().is_none_or(|only| only == name) {
            part();
            println!();
        }
    }
}
