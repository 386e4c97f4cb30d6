//! Prints `name|mean|worst` instructions for every update and estimator of the core.
#![no_std]
#![no_main]

mod counter;

use core::array::from_fn;
use core::hint::black_box;

use cortex_m_rt::entry;
use densight_core::change::{Detector, Distances};
use densight_core::density::{
    Kernel, KernelDensity, Ranks, Summary, automatic_bandwidth, kernel_density_at,
    rule_of_thumb_bandwidth,
};
use densight_core::forget::Panes;
use densight_core::logspline;
use densight_core::math::exp;
use densight_core::neighbours::{Knn, Ring, Settings};
use densight_core::regression::{Cluster, Degree, PairSketch, Regression};
use densight_core::sketch::{Binned, RangeSketch, Sketch};
use densight_core::spline::{SplineDensity, SplineMoments};
use densight_core::wire::{Cumulative, Sender, sketch_frame_size};
use densight_device_costs::{BASIS, CELLS, GRAM, ReadingGenerator};
use micromath::F32;
use semihosting::println;

use counter::InstructionCounter;

const SAMPLES: u32 = 20_000;
const POINTS: usize = 32;

const _: () = assert!(size_of::<Sketch<f32, 32>>() <= 1280);
const _: () = assert!(size_of::<RangeSketch<f32, 32>>() <= 1280);

/// Generates the reading at an index.
type Stream = fn(&mut ReadingGenerator, u32) -> f32;

const SMOOTH: Stream = |noise, _| noise.next_normal();
const CODES: Stream = |noise, _| (2000 + noise.next_normal() as u32 / 128) as f32;
const DRIFT: Stream = |noise, index| noise.next_normal() / 32.0 + index as f32 / 8.0;

struct Bench(InstructionCounter);

impl Bench {
    fn measure_once<T>(&mut self, name: &str, operation: impl FnMut() -> T) {
        let count = self.0.count_instructions(operation);
        println!("{name}|{count}|{count}");
    }

    /// Measures `update` as a non-inlined function, including its prologue and epilogue but not the call.
    fn measure_updates<S>(
        &mut self,
        name: &str,
        samples: u32,
        stream: Stream,
        state: &mut S,
        update: fn(&mut S, f32),
    ) {
        let mut count =
            |update: fn(&mut S, f32), x| self.0.count_instructions(|| black_box(update)(state, x));
        let call_overhead = count(|_, _| (), 0.0);
        let (mut noise, mut total, mut worst) = (ReadingGenerator::new(), 0, 0);
        for index in 0..samples {
            let count = count(update, stream(&mut noise, index)) - call_overhead;
            (total, worst) = (total + u64::from(count), worst.max(count));
        }
        println!("{name}|{}|{worst}", total.div_ceil(samples.into()));
    }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    println!("{info}");
    semihosting::process::exit(1)
}

#[entry]
fn main() -> ! {
    let timer = cortex_m::Peripherals::take().unwrap().SYST;
    let bench = &mut Bench(InstructionCounter::start(timer));
    let nop = cortex_m::asm::nop;
    let known = bench
        .0
        .count_instructions(|| (nop(), nop(), nop(), nop(), nop()));
    assert_eq!(known, 5, "run this under -icount shift=7");
    for measure in [
        measure_range_sketch,
        measure_sketch,
        measure_splines,
        measure_panes,
        measure_detector,
        measure_regression,
        measure_knn,
        measure_math_functions,
    ] {
        black_box(measure)(bench);
    }
    semihosting::process::exit(0)
}

fn measure_range_sketch(bench: &mut Bench) {
    let mut sketch = RangeSketch::<f32, CELLS>::new(0.0, black_box(4095.0)).unwrap();
    bench.measure_updates(
        "insert, declared range",
        SAMPLES,
        SMOOTH,
        &mut sketch,
        |sketch, x| _ = sketch.insert(x),
    );
    bench.measure_updates(
        "weighted insert, declared range",
        1000,
        SMOOTH,
        &mut sketch,
        |sketch, x| _ = sketch.insert_weighted(x, 0.5),
    );
    let mut signed = RangeSketch::<f32, CELLS>::new(-2.0, black_box(2.0)).unwrap();
    [-1.5, -1e-9, 0.3, 2.0]
        .into_iter()
        .for_each(|x| signed.insert(black_box(x)).unwrap());
    let mean = Summary::of(&signed).unwrap().mean;
    assert!(
        (mean - 0.2).abs() < 1e-5,
        "the target-specific cell indexing gives a wrong mean"
    );
    let other = sketch.clone();
    bench.measure_once("merge, declared range", || sketch.merge(&other, 1.0));
    bench.measure_once("scale, declared range", || sketch.scale(black_box(0.9)));
}

fn measure_sketch(bench: &mut Bench) {
    let mut sketch = Sketch::<f32, CELLS>::new();
    for (name, stream) in [
        ("insert, no range, drifting", DRIFT),
        ("insert, no range, few values", CODES),
        ("insert, no range", SMOOTH),
    ] {
        sketch.clear();
        bench.measure_updates(name, SAMPLES, stream, &mut sketch, |sketch, x| {
            _ = sketch.insert(x)
        });
    }
    measure_estimators(bench, &sketch.view());
    bench.measure_updates(
        "weighted insert, no range",
        1000,
        SMOOTH,
        &mut sketch,
        |sketch, x| _ = sketch.insert_weighted(x, 0.5),
    );
    let other = sketch.clone();
    let other = other.view();
    bench.measure_once("merge, no range", || sketch.merge(&other, 1.0));
    bench.measure_once("scale, no range", || sketch.scale(black_box(0.9)));
}

fn make_grid() -> [f32; POINTS] {
    black_box(from_fn(|i| (i * 4096 / POINTS) as f32))
}

#[inline(never)]
fn measure_estimators(bench: &mut Bench, sketch: &dyn Binned<f32>) {
    bench.measure_once("mean and standard deviation", || Summary::of(sketch));
    bench.measure_once("three quantiles", || {
        Ranks::new(sketch).map(|mut ranks| [0.1, 0.5, 0.99].map(|p| ranks.quantile(p)))
    });
    bench.measure_once("bandwidth, rule of thumb", || {
        rule_of_thumb_bandwidth(sketch, Kernel::Gaussian)
    });
    bench.measure_once("bandwidth, Sheather-Jones", || {
        automatic_bandwidth(sketch, Kernel::Gaussian)
    });

    let (points, [mut pdf, mut lower, mut upper]) = (make_grid(), [[0.0; POINTS]; 3]);
    let make_density = |kernel: Kernel| {
        let bandwidth = rule_of_thumb_bandwidth(sketch, kernel).unwrap();
        KernelDensity::new(sketch, kernel, bandwidth).unwrap()
    };
    for (name, density) in [
        ("difference quotient, 32 points", make_density(Kernel::Box)),
        (
            "Epanechnikov density, 32 points",
            make_density(Kernel::Epanechnikov),
        ),
        ("Laplace density, 32 points", make_density(Kernel::Laplace)),
        (
            "Gaussian density, 32 points",
            make_density(Kernel::Gaussian),
        ),
    ] {
        bench.measure_once(name, || density.pdf(&points, black_box(&mut pdf)));
    }
    let density = make_density(Kernel::Gaussian);
    bench.measure_once("Gaussian density, one point", || {
        kernel_density_at(
            sketch,
            Kernel::Gaussian,
            density.bandwidth(),
            points[POINTS / 2],
        )
    });
    bench.measure_once("Gaussian band, 32 points", || {
        density.band(&points, &pdf, black_box(&mut lower), black_box(&mut upper));
    });
    bench.measure_once("Gaussian cdf, 32 points", || {
        density.cdf(&points, black_box(&mut pdf))
    });

    let (mut sender, mut buffer) = (Sender::new("device", 1), [0; sketch_frame_size(CELLS)]);
    let message = Cumulative {
        sketch,
        outside: [0; 2],
    };
    bench.measure_once("frame of a sketch", || {
        sender
            .frame("channel", &message, black_box(&mut buffer))
            .is_ok()
    });
}

fn measure_splines(bench: &mut Bench) {
    let mut moments = SplineMoments::new();
    bench.measure_updates(
        "insert, spline moments",
        SAMPLES,
        SMOOTH,
        &mut moments,
        |moments, x| moments.insert(&BASIS, x),
    );
    let fit = || SplineDensity::new(GRAM.solve(&BASIS, &moments.means()?));
    bench.measure_once("spline fit", fit);
    let means = moments.means().unwrap();
    bench.measure_once("log-spline fit", || {
        logspline::fit(&BASIS, &means, moments.weight()).unwrap()
    });
    let (density, points) = (fit().unwrap(), make_grid());
    bench.measure_once("spline density, 32 points", || {
        points.map(|x| density.pdf(x))
    });
}

fn measure_panes(bench: &mut Bench) {
    let state = &mut (Panes::<f32, CELLS, 4>::window(10_000), 0);
    bench.measure_updates(
        "insert, window of 10,000 in 4 panes",
        SAMPLES,
        SMOOTH,
        state,
        |(panes, tick), x| {
            *tick += 1;
            _ = panes.insert(*tick, x);
        },
    );
    bench.measure_once("sum of the panes", || state.0.recall::<CELLS>(state.1));
}

fn measure_detector(bench: &mut Bench) {
    let detector = &mut Detector::<f32>::new(4000);
    bench.measure_updates(
        "change detector",
        SAMPLES,
        SMOOTH,
        detector,
        |detector, x| {
            detector.push(x, |alert| _ = black_box(alert));
        },
    );
    let [before, after] = [SMOOTH, DRIFT].map(|stream| {
        let (mut noise, mut sketch) = (ReadingGenerator::new(), Sketch::<f32, CELLS>::new());
        (0..5000).for_each(|index| _ = sketch.insert(stream(&mut noise, index)));
        sketch
    });
    let (before, after) = (before.view(), after.view());
    bench.measure_once("distances between sketches", || {
        Distances::between(&before, &after)
    });
}

fn measure_regression(bench: &mut Bench) {
    let mut sketch = PairSketch::<f32, CELLS>::new();
    bench.measure_updates(
        "insert, regression",
        SAMPLES,
        SMOOTH,
        &mut sketch,
        |sketch, x| {
            _ = sketch.insert_with(x, x * x);
        },
    );
    let (view, mut scratch) = (sketch.view(), [Cluster::default(); 2 * CELLS]);
    let (points, mut fits) = (make_grid(), [None; POINTS]);
    for (name, degree) in [
        ("Nadaraya-Watson, 32 points", Degree::Constant),
        ("local linear, 32 points", Degree::Linear),
    ] {
        bench.measure_once(name, || {
            let regression = Regression::new(&view, &mut scratch).unwrap();
            let smoother = regression.smoother(degree, Kernel::Gaussian, Some(200.0));
            smoother.curve(&points, black_box(&mut fits));
        });
    }
    bench.measure_once("k-NN curve, 32 points", || {
        let regression = Regression::new(&view, &mut scratch).unwrap();
        regression.nearest_curve(500, &points, black_box(&mut fits));
    });
}

fn measure_knn(bench: &mut Bench) {
    let settings = Settings {
        k: Some(4),
        ..Settings::default()
    };
    let knn = Knn::<Ring<f32, 64, 2>, 4>::new(2, settings).unwrap();
    bench.measure_updates(
        "k-NN predict and learn, 64 rows of 2",
        1000,
        SMOOTH,
        &mut (knn, [0.0; 2]),
        |(knn, recent), y| {
            let features = *recent;
            *recent = [y, features[0]];
            _ = black_box(knn.predict_then_learn(&features, y));
        },
    );
}

/// Compares libm, micromath and the core's `exp`.
fn measure_math_functions(bench: &mut Bench) {
    let negative: Stream = |noise, _| noise.next_normal() / -512.0;
    let y = &mut 0.0;
    bench.measure_updates("exp, densight", 100, negative, y, |y, x| *y = exp(x));
    bench.measure_updates("exp, libm", 100, negative, y, |y, x| *y = libm::expf(x));
    bench.measure_updates("exp, micromath", 100, negative, y, |y, x| {
        *y = F32(x).exp().0
    });
    bench.measure_updates("fifth root, libm", 100, SMOOTH, y, |y, x| {
        *y = libm::powf(x, -0.2)
    });
    bench.measure_updates("fifth root, micromath", 100, SMOOTH, y, |y, x| {
        *y = exp(-0.2 * core::f32::consts::LN_2 * F32(x).log2().0)
    });
}
