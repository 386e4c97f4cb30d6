//! Interval sketches, rows, alert statuses and restored sketches, over an unreliable link.

use crate::support::{
    ProcessOutput, TempDirectory, assert_near, generate_normal, get_number, join_lines,
    run_densight,
};
use densight_core::change::Detector;
use densight_core::persist::{restore_record, save_record};
use densight_core::regression::PairSketch;
use densight_core::sketch::Sketch;
use densight_core::wire::{AlertLog, Cumulative, Message, Sender, Stream};
use rand::{Rng, SeedableRng};
use serde::Serialize;

/// One boot of a device with the channel `volts`.
struct SimulatedDevice {
    sender: Sender<'static>,
    stream: Stream,
    sketch: Sketch<f32, 32>,
}

impl SimulatedDevice {
    fn new(boot: u64) -> Self {
        Self {
            sender: Sender::new("a", boot),
            stream: Stream::new(boot),
            sketch: Sketch::new(),
        }
    }

    fn restore_from(boot: u64, flash: &[u8]) -> Self {
        let mut device = Self::new(boot);
        restore_record(&mut [&mut device.sketch, &mut device.stream], flash).unwrap();
        device
    }

    fn save_to_flash(&self) -> Vec<u8> {
        let mut flash = vec![0xFF; 2048];
        save_record(&[&self.sketch, &self.stream], &mut flash).unwrap();
        flash
    }

    fn insert_values(&mut self, values: &[f64]) {
        values
            .iter()
            .for_each(|&x| self.sketch.insert(x as f32).unwrap());
    }

    fn encode_interval(&mut self, values: &[f64], time_ms: u64) -> Vec<u8> {
        self.insert_values(values);
        let sketch = std::mem::take(&mut self.sketch);
        encode_frame(
            &mut self.sender,
            &self.stream.create_interval(&sketch.view(), [0; 2], time_ms),
        )
    }

    fn encode_cumulative(&mut self, values: &[f64]) -> Vec<u8> {
        self.insert_values(values);
        encode_frame(
            &mut self.sender,
            &self.stream.create_cumulative(&self.sketch.view(), [0; 2]),
        )
    }
}

fn encode_frame(sender: &mut Sender, message: &(impl Message + Serialize)) -> Vec<u8> {
    sender
        .frame("volts", message, &mut [0; 8192])
        .unwrap()
        .to_vec()
}

fn count_readings(frames: &[Vec<u8>]) -> f64 {
    get_number(&run_densight(&["density"], frames.concat()).get_report()["count"])
}

/// Encodes intervals of 200 normal readings, one a second, with the given means.
fn encode_intervals(means: impl IntoIterator<Item = f64>) -> Vec<u8> {
    let mut device = SimulatedDevice::new(1);
    (1..)
        .zip(means)
        .flat_map(|(second, mean)| {
            device.encode_interval(&generate_normal(mean, 1.0, 200, second), 1000 * second)
        })
        .collect()
}

fn list_transitions(output: &ProcessOutput) -> Vec<String> {
    let alerts = output.get_records_of_type("alert");
    alerts
        .iter()
        .filter(|alert| alert["kind"] == "shift")
        .map(|alert| alert["state"].as_str().unwrap().into())
        .collect()
}

/// The window starts at a pane boundary, so it holds exactly the last 600 intervals.
#[test]
fn the_last_ten_minutes_equal_the_readings_less_the_losses() {
    const START_SECOND: u64 = 1_700_000_400;
    for seed in 0..3 {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
        let (mut device, mut arrivals) = (SimulatedDevice::new(0), Vec::new());
        let (mut expected, mut lost_frame_count, mut lost_reading_count) = (Vec::new(), 0, 0);
        for second in 0..1800 {
            if second % 400 == 0 {
                device = SimulatedDevice::new(second + 1);
            }
            let values = generate_normal(
                second as f64 / 100.0,
                1.0,
                rng.random_range(20..60),
                seed << 16 | second,
            );
            let frame = device.encode_interval(&values, (START_SECOND + second) * 1000 + 999);
            // A loss is evident only from a later frame of the same boot, or an earlier one of the first.
            if second > 20 && second % 400 != 399 && second != 1799 && rng.random_bool(0.1) {
                (lost_frame_count, lost_reading_count) =
                    (lost_frame_count + 1, lost_reading_count + values.len());
                continue;
            }
            for _ in 0..rng.random_range(1..=2) {
                arrivals.push((second + rng.random_range(0..20), frame.clone()));
            }
            expected.extend(
                values
                    .into_iter()
                    .filter(|_| second >= 1200)
                    .map(|x| f64::from(x as f32)),
            );
        }
        arrivals.sort();
        let stream: Vec<u8> = arrivals.into_iter().flat_map(|(_, frame)| frame).collect();
        let output = run_densight(&["density", "--time", "time", "--window", "10m"], stream);

        let (report, device) = (
            output.get_report(),
            &output.get_input_record()["devices"][0],
        );
        assert_eq!(
            [&device["boots"], &device["lost"], &device["lost_readings"]],
            [5, lost_frame_count, lost_reading_count]
        );
        assert_eq!(report["count"], expected.len());
        expected.sort_by(f64::total_cmp);
        assert_near(&report["min"], expected[0], 1e-9);
        assert_near(
            &report["mean"],
            expected.iter().sum::<f64>() / expected.len() as f64,
            1e-3,
        );
        for (probability, quantile) in report["quantiles"].as_object().unwrap() {
            let rank = expected.partition_point(|&x| x < get_number(quantile)) as f64
                / expected.len() as f64;
            assert!(
                (rank - probability.parse::<f64>().unwrap()).abs() < 0.005,
                "{probability} has rank {rank}"
            );
        }
    }
}

#[test]
fn intervals_feed_windows_and_half_lives() {
    let (directory, stream) = (
        TempDirectory::new(),
        encode_intervals((0..100).map(|index| if index < 60 { 0.0 } else { 10.0 })),
    );
    let capture = directory.write_file("capture.bin", &stream);
    assert_eq!(
        run_densight(&["density"], &stream).get_report()["count"],
        20_000
    );
    assert_eq!(
        run_densight(&["density", "--window", "1h"], &stream).get_report()["count"],
        20_000
    );
    for flags in [
        ["--window", "32s"],
        ["--window", "6400"],
        ["--half-life", "2s"],
        ["--half-life", "400"],
    ] {
        let report = run_densight(&[&["density", &capture], &flags[..]].concat(), "").get_report();
        assert_near(&report["mean"], 10.0, 0.1);
    }
}

#[test]
fn intervals_feed_the_history() {
    let directory = TempDirectory::new();
    let history = directory.get_path("history");
    let stream = encode_intervals((1..120).map(|second| if second < 60 { 0.0 } else { 10.0 }));
    run_densight(
        &[
            "density",
            "--time",
            "time",
            "--step",
            "1m",
            "--history",
            &history,
        ],
        stream,
    )
    .get_stdout();
    let report = run_densight(&["query", &history, "--since", "60"], "").get_report();
    assert_eq!(report["count"], 60 * 200);
    assert_near(&report["mean"], 10.0, 0.1);
}

#[test]
fn intervals_raise_and_clear_host_alerts() {
    let directory = TempDirectory::new();
    let baseline = directory.get_path("baseline");
    run_densight(
        &["density", "--save", &baseline],
        encode_intervals([0.0; 30]),
    )
    .get_stdout();
    let stream =
        encode_intervals((0..90).map(|index| if (50..60).contains(&index) { 2.0 } else { 0.0 }));
    for flags in [["--learn", "4000"], ["--baseline", &baseline]] {
        let output = run_densight(&[&["density"], &flags[..]].concat(), &stream);
        assert_eq!(
            list_transitions(&output),
            ["raised", "cleared"],
            "{flags:?}"
        );
    }
}

#[test]
fn row_frames_and_text_give_the_same_reports() {
    let (mut sender, mut stream) = (Sender::new("a", 1), Stream::new(1));
    let rows: Vec<_> = generate_normal(5.0, 1.0, 600, 1)
        .into_iter()
        .map(|x| [x as f32, (x * x) as f32])
        .collect();
    let encode_rows = |rows: &[[f32; 2]]| {
        encode_frame(
            &mut sender,
            &stream
                .create_rows("load, current", rows.as_flattened(), 0, 0)
                .unwrap(),
        )
        .repeat(2)
    };
    let frames: Vec<u8> = rows.chunks(50).flat_map(encode_rows).collect();
    let text = "load,current\n".to_owned()
        + &join_lines(
            rows.iter()
                .map(|&[x, y]| format!("{},{}", f64::from(x), f64::from(y))),
        );
    for args in [
        &["density"][..],
        &["regress", "-x", "load", "-y", "current"],
        &["knn", "-x", "1", "-y", "Current"],
    ] {
        assert_eq!(
            run_densight(args, &frames).get_reports(),
            run_densight(args, &text).get_reports()
        );
    }
}

#[test]
fn regression_sketches_feed_regress() {
    let (mut sender, mut stream, mut frames) = (Sender::new("a", 1), Stream::new(1), Vec::new());
    for second in 1..=5 {
        let mut sketch = PairSketch::<f32, 32>::new();
        generate_normal(5.0, 1.0, 1000, second)
            .into_iter()
            .for_each(|x| sketch.insert_with(x as f32, 3.0 * x as f32 + 1.0).unwrap());
        frames.extend(encode_frame(
            &mut sender,
            &stream.create_pair_interval("load", &sketch.view(), 1000 * second),
        ));
    }
    let report = run_densight(
        &[
            "regress", "-x", "load", "-y", "volts", "--at", "6", "--window", "1h",
        ],
        &frames,
    )
    .get_report();
    assert_eq!(report["count"], 5000);
    assert_near(&report["fit"][0], 19.0, 0.02);
    run_densight(&["regress", "-x", "volts", "-y", "load"], &frames)
        .assert_rejected(&["another -x or -y"]);
    run_densight(&["density"], &frames).assert_rejected(&["only `regress`"]);
}

#[test]
fn a_restored_cumulative_sketch_counts_once() {
    let values = generate_normal(0.0, 1.0, 13_514, 1);
    let mut first = SimulatedDevice::new(1);
    let mut frames = vec![
        first.encode_cumulative(&values[..5000]),
        first.encode_cumulative(&values[5000..10_000]),
    ];
    let mut second = SimulatedDevice::restore_from(2, &first.save_to_flash());
    frames.push(second.encode_cumulative(&values[10_000..12_000]));
    frames.push(
        SimulatedDevice::restore_from(3, &second.save_to_flash())
            .encode_cumulative(&values[12_000..]),
    );
    for _ in 0..frames.len() {
        frames.rotate_left(1);
        assert_eq!(count_readings(&frames), 13_514.0);
    }
    let states = frames
        .iter()
        .flat_map(|frame| run_densight(&["density", "--save", "-"], frame).stdout);
    assert_eq!(
        run_densight(&["merge", "-"], states.collect::<Vec<_>>()).get_report()["count"],
        13_514
    );
}

#[test]
fn a_restored_interval_counts_only_if_it_was_not_received() {
    let mut first = SimulatedDevice::new(1);
    let sent = first.encode_interval(&[1.0; 100], 1000);
    first.insert_values(&[2.0; 30]);
    let mut second = SimulatedDevice::restore_from(2, &first.save_to_flash());
    let sent_after_saving = first.encode_interval(&[2.0; 70], 2000);
    let after_reboot = [
        second.encode_interval(&[], 1),
        second.encode_interval(&[3.0; 5], 1000),
    ]
    .concat();
    assert_eq!(count_readings(&[sent.clone(), after_reboot.clone()]), 135.0);
    assert_eq!(
        count_readings(&[sent, sent_after_saving, after_reboot]),
        205.0
    );
}

#[test]
fn cleared_cumulative_sketches_add_up() {
    let (mut declaring, mut legacy) = (SimulatedDevice::new(1), SimulatedDevice::new(1));
    let (mut declared_frames, mut legacy_frames) = (Vec::new(), Vec::new());
    for seed in 0..40 {
        let values = generate_normal(0.0, 1.0, 100, seed);
        declared_frames.extend([
            declaring.encode_cumulative(&values[..50]),
            declaring.encode_cumulative(&values[50..]),
        ]);
        declaring.sketch.clear();
        declaring.stream.record_clear();
        legacy.insert_values(&values);
        legacy_frames.push(encode_frame(
            &mut legacy.sender,
            &Cumulative {
                sketch: legacy.sketch.view(),
                outside: [0; 2],
            },
        ));
        legacy.sketch.clear();
    }
    assert_eq!(
        [
            count_readings(&declared_frames),
            count_readings(&legacy_frames)
        ],
        [4000.0; 2]
    );
}

/// Returns the statuses of a boot, one every 100 readings. Readings 3,001 to 4,000 are shifted.
fn encode_statuses(boot: u64) -> Vec<Vec<u8>> {
    let (mut sender, mut detector, mut log) =
        (Sender::new("a", boot), Detector::new(2000), AlertLog::new());
    let values = [
        generate_normal(0.0, 1.0, 3000, 1),
        generate_normal(4.0, 1.0, 1000, 2),
        generate_normal(0.0, 1.0, 2000, 3),
    ]
    .concat();
    let encode_status = |values: &[f64]| {
        values
            .iter()
            .for_each(|&x| _ = log.push_sample(&mut detector, x as f32));
        encode_frame(&mut sender, &log.create_status(&detector))
    };
    values.chunks(100).map(encode_status).collect()
}

#[test]
fn an_alert_survives_lost_and_reordered_frames() {
    let statuses = encode_statuses(1);
    for (indices, transitions, status) in [
        (&[5][..], &[][..], "learning"),
        (&[25, 39, 38, 26], &["raised"], "alerting"),
        (&[25, 35, 36, 59, 37], &["raised", "cleared"], "normal"),
        (&[25, 59], &["raised", "cleared"], "normal"),
    ] {
        let output = run_densight(
            &["density"],
            indices
                .iter()
                .flat_map(|&index| statuses[index].clone())
                .collect::<Vec<_>>(),
        );
        assert_eq!(list_transitions(&output), transitions, "{indices:?}");
        assert_eq!(
            output.get_report()["change"]["status"],
            status,
            "{indices:?}"
        );
    }
}

#[test]
fn an_alert_outlasts_a_host_restart_and_ends_with_a_reboot() {
    let (directory, statuses) = (TempDirectory::new(), encode_statuses(1));
    let state = directory.get_path("state");
    let resume =
        |frame: &[u8]| list_transitions(&run_densight(&["density", "--state", &state], frame));
    assert_eq!(resume(&statuses[35]), ["raised"]);
    let change = &run_densight(&["merge", &state], "").get_report()["change"];
    assert_eq!(
        (&change["status"], &change["shifts"]),
        (&"alerting".into(), &1.into())
    );
    assert!(resume(&statuses[36]).is_empty());
    assert_eq!(resume(&encode_statuses(2)[0]), ["cleared"]);
}

#[test]
fn lost_readings_are_a_metric() {
    let (directory, mut device) = (TempDirectory::new(), SimulatedDevice::new(1));
    let [first, _lost, last] = [2, 5, 3].map(|count| device.encode_interval(&vec![1.0; count], 0));
    let file = directory.write_file("frames", [first, last].concat());
    let server = crate::served::ServerProcess::start(&["density", &file, "--http=127.0.0.1:0"]);
    let sample = crate::support::wait_until("the metric exists", || {
        let text = server.get_text("metrics");
        let is_sample = |line: &&str| line.starts_with("densight_device_readings_missing{");
        text.lines().find(is_sample).map(String::from)
    });
    assert_eq!(sample.rsplit(' ').next().unwrap().parse(), Ok(5.0));
}
