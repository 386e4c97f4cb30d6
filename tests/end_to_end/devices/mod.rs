//! Device frames, on any input.

mod streams;

use crate::support::{
    RunningProcess, TempDirectory, assert_near, generate_normal, get_number, join_lines,
    run_densight,
};
use densight_core::change::Detector;
use densight_core::sketch::{Binned, RangeSketch, Sketch};
use densight_core::wire::{Change, Cumulative, Message, Samples, Sender};
use serde::Serialize;
use serde_json::json;

/// One boot of a device with the channel `volts`.
struct SimulatedDevice {
    sender: Sender<'static>,
    sketch: Sketch<f32, 64>,
}

impl SimulatedDevice {
    fn new(name: &'static str, boot: u64) -> Self {
        Self {
            sender: Sender::new(name, boot),
            sketch: Sketch::new(),
        }
    }

    fn encode_frame(&mut self, channel: &str, message: &(impl Message + Serialize)) -> Vec<u8> {
        self.sender
            .frame(channel, message, &mut [0; 8192])
            .unwrap()
            .to_vec()
    }

    fn encode_samples(&mut self, values: &[f32]) -> Vec<u8> {
        self.encode_frame("volts", &Samples(values))
    }

    /// Inserts `values` and returns the frame of the cumulative sketch.
    fn sketch(&mut self, values: &[f32]) -> Vec<u8> {
        self.sketch.extend(values);
        let copy = self.sketch.clone();
        self.encode_frame(
            "volts",
            &Cumulative {
                sketch: copy.view(),
                outside: [0; 2],
            },
        )
    }
}

fn generate_readings(mean: f64, reading_count: usize, seed: u64) -> Vec<f32> {
    generate_normal(mean, 1.0, reading_count, seed)
        .iter()
        .map(|&x| x as f32)
        .collect()
}

fn count_readings(stream: &[u8]) -> u64 {
    run_densight(&["density"], stream).get_report()["count"]
        .as_u64()
        .unwrap()
}

#[test]
fn sample_frames_and_text_give_the_same_report() {
    let (mut device, values) = (
        SimulatedDevice::new("a", 1),
        generate_readings(5.0, 3000, 1),
    );
    let stream: Vec<u8> = values
        .chunks(70)
        .flat_map(|chunk| device.encode_samples(chunk))
        .collect();
    let text = "volts\n".to_owned() + &join_lines(values.iter().map(|&x| f64::from(x)));
    for flags in [
        &["density"][..],
        &[
            "density", "-f", "VOLTS", "--window", "500", "--every", "999",
        ],
    ] {
        assert_eq!(
            run_densight(flags, &stream).get_records_of_type("density"),
            run_densight(flags, &text).get_records_of_type("density")
        );
    }
}

#[test]
fn the_latest_sketch_of_each_boot_counts_once_in_any_order() {
    let (mut first, mut second) = (SimulatedDevice::new("a", 1), SimulatedDevice::new("a", 2));
    let values = generate_readings(5.0, 5000, 2);
    let mut frames: Vec<_> = values[..3000]
        .chunks(1000)
        .map(|chunk| first.sketch(chunk))
        .collect();
    frames.extend(
        values[3000..]
            .chunks(1000)
            .map(|chunk| second.sketch(chunk)),
    );
    let mut sorted = values.clone();
    sorted.sort_by(f32::total_cmp);
    for order in [
        &[0, 1, 2, 3, 4][..],
        &[4, 3, 2, 1, 0],
        &[0, 2, 2, 3, 1, 4, 2, 3],
        &[2, 4],
    ] {
        let stream: Vec<u8> = order.iter().flat_map(|&i| frames[i].clone()).collect();
        let report = run_densight(&["density"], stream).get_report();
        assert_eq!(
            (&report["series"], &report["count"]),
            (&json!("volts"), &json!(5000))
        );
        assert_near(&report["min"], sorted[0].into(), 1e-9);
        assert_near(
            &report["mean"],
            values.iter().map(|&x| f64::from(x)).sum::<f64>() / 5000.0,
            1e-4,
        );
        assert_near(&report["quantiles"]["0.5"], sorted[2500].into(), 0.02);
    }
}

#[test]
fn noise_and_boot_text_affect_only_the_corrupted_frames() {
    let mut device = SimulatedDevice::new("a", 1);
    let mut frames: Vec<_> = (0..8)
        .map(|i| device.encode_samples(&[i as f32; 10]))
        .collect();
    frames[0].drain(..20);
    frames[2][30] ^= 0x10;
    frames[4] = b"rst:0x1 boot:0x13\r\nheap=4096\r\n12\r\n".to_vec();
    frames[6] = frames[5].clone();
    let stream = [b"bootloader,v2\r\n42,1\r\n".to_vec(), frames.concat()].concat();
    let file = TempDirectory::new();
    let output = run_densight(&["density", &file.write_file("capture.bin", stream)], "");
    assert_eq!(output.get_report()["count"], 40);
    let input = output.get_input_record();
    assert_eq!(
        (
            &input["reasons"]["damaged frame"],
            &input["reasons"]["text among frames"]
        ),
        (&json!(1), &json!(3))
    );
    let device = &input["devices"][0];
    assert_eq!(
        [&device["frames"], &device["lost"], &device["repeated"]],
        [4, 3, 1]
    );
}

#[test]
fn frames_split_across_reads_are_decoded() {
    let (mut device, mut live) = (
        SimulatedDevice::new("a", 1),
        RunningProcess::start(&["density", "--every=20ms"]),
    );
    live.write_stdin("starting\r\n");
    let first = device.sketch(&generate_readings(0.0, 100, 3));
    for chunk in [&first[..1], &first[1..4], &first[4..]] {
        live.write_stdin(chunk);
        live.wait_for_record(|record| record["type"] == "input");
    }
    live.wait_for_count(100);
    live.write_stdin(device.sketch(&generate_readings(0.0, 50, 4)));
    live.wait_for_count(150);
    assert_eq!(live.close_stdin().get_report()["count"], 150);
}

#[test]
fn a_reset_is_detected_when_the_boot_id_is_reused() {
    let boot = |seed: u64| {
        let mut device = SimulatedDevice::new("a", 0);
        (0..3)
            .flat_map(|i| device.sketch(&generate_readings(0.0, 100, seed + i)))
            .collect::<Vec<_>>()
    };
    assert_eq!(count_readings(&[boot(10), boot(20)].concat()), 600);
    assert_eq!(
        count_readings(&[boot(10), boot(20), boot(10), boot(20)].concat()),
        600
    );
}

#[test]
fn repeated_resets_lose_no_readings() {
    let boots = (0..100)
        .flat_map(|boot| SimulatedDevice::new("a", boot).sketch(&generate_readings(0.0, 10, boot)));
    let stream: Vec<u8> = boots.collect();
    assert_eq!(count_readings(&stream), 1000);
    assert_eq!(count_readings(&stream.repeat(2)), 1000);
}

#[test]
fn devices_are_pooled_unless_grouped_by_device() {
    let stream = [
        SimulatedDevice::new("b", 1).sketch(&[1.0, 2.0]),
        SimulatedDevice::new("a", 1).encode_samples(&[7.0]),
    ]
    .concat();
    assert_eq!(count_readings(&stream), 3);
    let reports = run_densight(&["density", "--by", "device"], &stream).get_reports();
    let counts: Vec<_> = reports
        .iter()
        .map(|report| (&report["labels"]["device"], &report["count"]))
        .collect();
    assert_eq!(counts, [(&json!("a"), &json!(1)), (&json!("b"), &json!(2))]);
}

#[test]
fn a_channel_that_sends_both_samples_and_sketches_counts_once() {
    let mut device = SimulatedDevice::new("a", 1);
    assert_eq!(
        count_readings(
            &[
                device.encode_samples(&[1.0, 2.0]),
                device.sketch(&[1.0, 2.0])
            ]
            .concat()
        ),
        2
    );
}

#[test]
fn out_of_range_and_non_finite_readings_are_reported() {
    let mut ranged = RangeSketch::<f32, 32>::new(0.0, 10.0).unwrap();
    ranged.extend(&[-1.0, 3.0, 4.0, 11.0, 12.0]);
    let sketch: &dyn Binned<f32> = &ranged;
    let frame = SimulatedDevice::new("a", 1).encode_frame(
        "volts",
        &Cumulative {
            sketch,
            outside: ranged.outside(),
        },
    );
    let report = run_densight(&["density"], frame).get_report();
    assert_eq!([&report["count"], &report["outside_bounds"]], [2, 3]);

    let output = run_densight(
        &["density"],
        SimulatedDevice::new("a", 1).encode_samples(&[1.0, f32::NAN, f32::INFINITY]),
    );
    assert_eq!(
        [
            &output.get_report()["count"],
            &output.get_input_record()["bad_values"]["not finite"]
        ],
        [1, 2]
    );
}

#[test]
fn a_restarted_daemon_does_not_count_a_running_device_again() {
    for send in [SimulatedDevice::encode_samples, SimulatedDevice::sketch] {
        let (directory, mut device) = (TempDirectory::new(), SimulatedDevice::new("a", 1));
        let resume = ["density", "--state", &directory.get_path("state")];
        let frames = [1, 2].map(|seed| send(&mut device, &generate_readings(0.0, 100, seed)));
        assert_eq!(run_densight(&resume, &frames[0]).get_report()["count"], 100);
        assert_eq!(
            run_densight(&resume, frames.concat()).get_report()["count"],
            200
        );
        assert_eq!(
            run_densight(&resume, frames.concat()).get_report()["count"],
            200
        );
    }
}

#[test]
fn saved_sketches_merge_with_each_other_and_with_a_hosts_rows() {
    let (mut device, values) = (
        SimulatedDevice::new("a", 1),
        generate_readings(0.0, 2000, 5),
    );
    let save_state = |input: Vec<u8>| run_densight(&["density", "--save", "-"], input).stdout;
    let early = save_state(device.sketch(&values[..500]));
    let late = save_state(device.sketch(&values[500..]));
    let host = save_state(
        ("volts\n".to_owned() + &join_lines(generate_normal(100.0, 1.0, 2000, 6))).into(),
    );
    for states in [[&early, &late, &host], [&host, &late, &early]] {
        let report = run_densight(&["merge", "-"], states.map(Vec::as_slice).concat()).get_report();
        assert_eq!(report["count"], 4000);
        assert_near(&report["quantiles"]["0.25"], 0.0, 0.1);
        assert_near(&report["quantiles"]["0.75"], 100.0, 0.1);
    }
}

#[test]
fn a_device_alert_is_forwarded_once() {
    let (mut device, mut detector, mut stream) = (
        SimulatedDevice::new("a", 1),
        Detector::new(2000),
        Vec::new(),
    );
    for (row, x) in (1..).zip([generate_readings(0.0, 2000, 7), vec![50.0]].concat()) {
        detector.push(x, |alert| {
            stream.extend(device.encode_frame("volts", &Change { row, alert }))
        });
    }
    let alerts = run_densight(&["density"], stream.repeat(2)).get_records_of_type("alert");
    let [alert] = &alerts[..] else {
        panic!("{alerts:?}")
    };
    assert_eq!(
        [&alert["kind"], &alert["state"], &alert["labels"]["device"]],
        ["spike", "raised", "a"]
    );
    assert_eq!(
        (get_number(&alert["row"]), get_number(&alert["now"])),
        (2001.0, 50.0)
    );
}

#[test]
fn unsupported_flags_for_frames_are_rejected_with_the_cause() {
    let sketch = SimulatedDevice::new("a", 1).sketch(&[1.0]);
    for (args, cause) in [
        (&["density", "--window", "10"][..], "whole boot"),
        (&["density", "--learn", "1000"], "interval sketches"),
        (&["density", "-f", "amps"], "volts of a"),
        (&["density", "--by", "room"], "--by"),
        (&["regress", "-x", "volts", "-y", "amps"], "one channel"),
        (&["merge", "-"], "--save"),
    ] {
        run_densight(args, &sketch).assert_rejected(&[cause]);
    }
    let state = run_densight(&["density", "--save", "-"], "1\n").stdout;
    run_densight(&["density"], state).assert_rejected(&["densight merge"]);
}
