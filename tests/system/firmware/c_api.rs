//! The C API against the Rust core, on the host and under QEMU.

use crate::c_programs::{CrossBuild, parse_bytes, run_on_host, run_tool};
use crate::qemu::{M0, M4F, get_repository_path};
use crate::support::{TempDirectory, run_densight};
use densight_core::change::Detector;
use densight_core::density::{Kernel, Summary, kernel_density_at, rule_of_thumb_bandwidth};
use densight_core::neighbours::{Knn, Ring, Settings};
use densight_core::persist::{Persist, restore_record, save_record};
use densight_core::predict::{FixedPredictor, count_columns};
use densight_core::regression::PairSketch;
use densight_core::sketch::{Binned, RangeSketch, Sketch};
use densight_core::wire::{AlertLog, Sender, Stream};
use std::process::Command;

const SOURCE: &str = "tests/device/c/api.c";

/// The objects of `api.c`.
struct Models {
    sketch: Sketch<f32, 32>,
    range_sketch: RangeSketch<f32, 32>,
    pair_sketch: PairSketch<f32, 32>,
    detector: Detector<f32>,
    predictor: FixedPredictor<{ count_columns(4) }, 4>,
    knn: Knn<Ring<f32, 64, 4>, 8>,
    stream: Stream,
    log: AlertLog,
}

impl Models {
    fn new(boot: u64) -> Self {
        Self {
            sketch: Sketch::new(),
            range_sketch: RangeSketch::new(1000.0, 4095.0).unwrap(),
            pair_sketch: PairSketch::new(),
            detector: Detector::new(1000),
            predictor: FixedPredictor::new_fixed(),
            knn: Knn::new(
                4,
                Settings {
                    k: Some(3),
                    ..Settings::default()
                },
            )
            .unwrap(),
            stream: Stream::new(boot),
            log: AlertLog::new(),
        }
    }

    fn list_parts(&mut self) -> [&mut dyn Persist; 7] {
        [
            &mut self.sketch,
            &mut self.range_sketch,
            &mut self.pair_sketch,
            &mut self.detector,
            &mut self.predictor,
            &mut self.knn,
            &mut self.stream,
        ]
    }

    fn learn_readings(&mut self, mut seed: u32, shift: f32) {
        let mut generate_term = |_| {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            seed >> 12
        };
        for row in 0..1500 {
            let [x, other] =
                [(); 2].map(|()| (0..4).map(&mut generate_term).sum::<u32>() as f32 / 1024.0);
            if row % 2 == 1 {
                _ = (self.sketch.insert(x), self.range_sketch.insert(x));
            } else {
                _ = (
                    self.sketch.insert_integer(x as i32),
                    self.range_sketch.insert_integer(x as i32),
                );
            }
            self.pair_sketch.insert_with(x, other - x).unwrap();
            self.log.push_sample(&mut self.detector, x + shift);
            self.predictor
                .predict_then_learn(&[x, other, f32::NAN, f32::NAN], other - x)
                .unwrap();
            self.knn
                .predict_then_learn(&[x, other, 0.0, 0.0], other - x)
                .unwrap();
        }
    }

    fn compute_estimates(&mut self) -> Option<[f32; 12]> {
        let (view, range_sketch) = (self.sketch.view(), &self.range_sketch);
        let forecast = self
            .predictor
            .predict(&[2000.0, 2500.0, f32::NAN, f32::NAN])
            .ok()??;
        assert!((forecast.value - 500.0).abs() < 100.0, "{forecast:?}");
        Some([
            self.sketch.quantile(0.99)?,
            range_sketch.quantile(0.5)?,
            kernel_density_at(
                &view,
                Kernel::Gaussian,
                rule_of_thumb_bandwidth(&view, Kernel::Gaussian)?,
                2000.0,
            )?,
            kernel_density_at(range_sketch, Kernel::Gaussian, 200.0, 2000.0)?,
            self.detector.compute_anomaly_score(9000.0)?,
            forecast.value,
            forecast.half_width?,
            self.knn.predict(&[2000.0, 2500.0, 0.0, 0.0]).ok()??.value,
            3000.0,
            Summary::of(&view)?.mean,
            range_sketch.totals().count as f32,
            range_sketch.totals().max,
        ])
    }

    fn encode_frames(&mut self) -> Vec<Vec<u8>> {
        let (mut sender, mut frames) = (Sender::new("boiler", 2), Vec::new());
        macro_rules! push_frame {
            ($channel:literal, $message:expr) => {
                frames.push(
                    sender
                        .frame($channel, &$message, &mut [0; 4096])
                        .unwrap()
                        .to_vec(),
                )
            };
        }
        let (view, range_sketch, stream) = (self.sketch.view(), &self.range_sketch, &self.stream);
        push_frame!("a", stream.create_cumulative(&view, [0; 2]));
        push_frame!(
            "b",
            stream.create_cumulative(range_sketch, range_sketch.outside())
        );
        push_frame!("c", stream.clone().create_interval(&view, [0; 2], 5000));
        push_frame!(
            "d",
            stream
                .clone()
                .create_interval(range_sketch, range_sketch.outside(), 5000)
        );
        push_frame!(
            "y",
            stream
                .clone()
                .create_pair_interval("x", &self.pair_sketch.view(), 5000)
        );
        push_frame!("a", self.log.create_status(&self.detector));
        push_frame!(
            "e",
            Stream::new(2)
                .create_rows("u,v", &[1.0, 2.0, 3.0, 4.0], 5000, 1000)
                .unwrap()
        );
        frames
    }
}

/// With a `relative_tolerance` of 0, the frames must be equal too.
fn assert_output_equals_core(lines: &[String], relative_tolerance: f32) {
    assert!(
        !lines.iter().any(|line| line.starts_with("failed")),
        "{lines:?}"
    );
    assert_eq!(lines.last().unwrap(), "done");
    let (mut first_boot, mut models, mut flash) = (Models::new(1), Models::new(2), [0xFF; 1 << 14]);
    first_boot.learn_readings(1, 0.0);
    save_record(&first_boot.list_parts().map(|part| &*part), &mut flash).unwrap();
    restore_record(&mut models.list_parts(), &flash).unwrap();
    models.learn_readings(2, 3000.0);

    let estimates = parse_bytes(&lines[0]);
    let estimates: Vec<_> = estimates
        .as_chunks()
        .0
        .iter()
        .map(|&bytes| f32::from_le_bytes(bytes))
        .collect();
    let expected_estimates = models.compute_estimates().unwrap();
    assert_eq!(estimates.len(), expected_estimates.len());
    for (actual, expected) in estimates.into_iter().zip(expected_estimates) {
        assert!(
            (actual - expected).abs() <= relative_tolerance * expected.abs(),
            "{actual} for {expected}"
        );
    }
    let frames: Vec<_> = lines[1..lines.len() - 1]
        .iter()
        .map(|line| parse_bytes(line))
        .collect();
    if relative_tolerance == 0.0 {
        assert_eq!(frames, models.encode_frames());
    }
    let report = run_densight(&["density", "-f", "a"], frames.concat()).get_report();
    assert_eq!(
        (&report["count"], &report["change"]["status"]),
        (&3000.into(), &"alerting".into())
    );
}

#[test]
fn c_results_under_qemu_equal_the_cores() {
    // A chip without an FPU rounds the sums of a sketch differently.
    for (chip, relative_tolerance) in [(M4F, 0.0), (M0, 1e-3)] {
        let build = CrossBuild::compile_source(SOURCE, chip, "release");
        assert_output_equals_core(
            &build.run_program(&build.link_program(&[])),
            relative_tolerance,
        );
    }
}

#[test]
fn c_and_cpp_results_on_the_host_equal_the_cores() {
    assert_output_equals_core(&run_on_host(SOURCE, "gcc", &["-std=c99"]), 0.0);
    assert_output_equals_core(
        &run_on_host(SOURCE, "g++", &["-std=c++11", "-x", "c++"]),
        0.0,
    );
}

#[test]
fn the_c_firmware_gives_a_live_density() {
    let (directory, source) = (
        TempDirectory::new(),
        get_repository_path("firmware-example/c"),
    );
    let build_directory = directory.get_path("build");
    let cargo_directory = format!(
        "-DDENSIGHT_CARGO_DIRECTORY={}",
        get_repository_path("core/c/target").display()
    );
    run_tool(
        Command::new("cmake")
            .args([
                "-B",
                &build_directory,
                "--toolchain",
                "cortex-m4f.cmake",
                &cargo_directory,
            ])
            .current_dir(source),
    );
    run_tool(
        Command::new("cmake")
            .args(["--build", &build_directory])
            .env_remove("RUSTFLAGS"),
    );
    let program = std::path::PathBuf::from(build_directory).join("firmware");
    let report = crate::assert_live_density(&program);
    assert!(report["change"]["status"].is_string());
}
