//! The firmware example under QEMU, through an emulated UART and a pseudo-terminal to the daemon.

mod c_api;
mod c_costs;
mod c_programs;
mod costs;
#[path = "../../../firmware-example/src/monitor.rs"]
mod monitor;
mod qemu;
#[path = "../../end_to_end/support.rs"]
mod support;

use monitor::Monitor;
use qemu::{M4F, Qemu, build_package};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use support::{
    RunningProcess, TempDirectory, assert_near, generate_normal, get_number, join_lines,
    run_densight, wait_until,
};

const RAM_BYTES: usize = 128 << 10;

/// Builds the firmware with `features` and copies it, so that a concurrent build cannot overwrite it.
fn build_firmware(features: &str, directory: &TempDirectory) -> PathBuf {
    static BUILD_LOCK: Mutex<()> = Mutex::new(());
    let _guard = BUILD_LOCK.lock();
    let programs = build_package(
        "firmware-example",
        M4F,
        "release",
        &["--features", features],
    );
    std::fs::copy(
        programs.join("densight-firmware"),
        directory.get_path("firmware"),
    )
    .unwrap();
    directory.get_path("firmware").into()
}

/// Bimodal ADC codes, shifted up by 900 in the last quarter.
fn generate_readings(size: usize, seed: u64) -> Vec<u16> {
    let level =
        |i: usize| [1000.0, 1900.0][i / 50 % 2] + if 4 * i >= 3 * size { 900.0 } else { 0.0 };
    let noise = generate_normal(0.0, 120.0, size, seed)
        .into_iter()
        .enumerate();
    noise.map(|(i, noise)| (level(i) + noise) as u16).collect()
}

/// The frames that the firmware's `Monitor` emits when it runs on the host, after `skipped_count` readings.
fn generate_frames_on_host(boot: u64, readings: &[u16], skipped_count: usize) -> Vec<u8> {
    let (mut monitor, mut frames) = (Monitor::new("stm32f405", boot), Vec::new());
    for (index, &reading) in readings.iter().enumerate() {
        if index == skipped_count {
            frames.clear();
        }
        monitor.process_reading(reading.into(), &mut |frame| frames.extend(frame));
    }
    frames
}

#[test]
fn firmware_results_equal_host_results() {
    let directory = TempDirectory::new();
    let mut qemu = Qemu::boot(
        M4F,
        &build_firmware("uart-fed", &directory),
        &["-serial", "stdio", "-serial", "pty"],
    );
    let announcement = qemu.read_lines().next().unwrap();
    let port = announcement
        .split(' ')
        .find(|token| token.starts_with("/dev/"))
        .unwrap();
    assert_eq!(qemu.read_lines().next().unwrap(), "ready");
    let mut daemon = RunningProcess::start(&["density", port, "--every=50ms"]);

    // QEMU discards output until it detects a reader, so feed readings until one report arrives.
    let (warmup_readings, mut first) = (generate_readings(500, 1), Vec::new());
    wait_until("the daemon receives a frame from the firmware", || {
        qemu.write_serial(&join_lines(&warmup_readings));
        first.extend(&warmup_readings);
        let mut records = (0..10).map(|_| daemon.wait_for_record(|_| true));
        records.find(|record| record["count"].as_u64() > Some(0))
    });
    daemon.wait_for_record(|record| {
        record["devices"][0]["channels"]["adc"]["knn"]["row"] == first.len()
    });
    let received_count =
        get_number(&daemon.wait_for_record(|record| record["type"] == "density")["count"]) as usize;
    let skipped_count = first.len() - received_count;

    qemu.reset_machine();
    assert_eq!(qemu.read_lines().next().unwrap(), "ready");
    let second = generate_readings(7000, 2);
    qemu.write_serial(&join_lines(&second));
    let mut alerts = Vec::new();
    daemon.wait_for_record(|record| {
        alerts.extend(Some(record.clone()).filter(|record| record["type"] == "alert"));
        record["devices"][0]["channels"]["adc"]["knn"]["row"] == second.len()
    });
    let emulated = daemon.stop_with_signal("TERM");
    println!(
        "the example has used {} bytes of stack",
        qemu.measure_stack_bytes(RAM_BYTES)
    );

    // The same code on the host gives bit-identical densities, device estimates and alerts.
    let host = run_densight(
        &["density"],
        [
            generate_frames_on_host(1, &first, skipped_count),
            generate_frames_on_host(2, &second, 0),
        ]
        .concat(),
    );
    let report = emulated.get_report();
    assert_eq!(report, host.get_report());
    let device = |input: Value| input["devices"][0].clone();
    let (device, on_host) = (
        device(emulated.get_input_record()),
        device(host.get_input_record()),
    );
    assert_eq!(device["channels"], on_host["channels"]);
    assert_eq!(
        [
            &device["boots"],
            &device["lost"],
            &device["channels"]["adc"]["knn"]["row"]
        ],
        [2, 0, 7000]
    );
    // On a live input an alert's time is that of its arrival.
    let mut host_alerts = host.get_records_of_type("alert");
    for alert in alerts.iter_mut().chain(&mut host_alerts) {
        alert["time"].take();
    }
    assert_eq!(alerts, host_alerts);
    assert!(
        alerts
            .iter()
            .any(|alert| alert["kind"] == "shift" && get_number(&alert["row"]) > 5250.0)
    );

    // The report also agrees with the raw readings.
    let mut all_readings = [&first[skipped_count..], &second].concat();
    all_readings.sort_unstable();
    let size = all_readings.len() as f64;
    assert_eq!(
        [get_number(&report["min"]), get_number(&report["max"])],
        [all_readings[0], all_readings[all_readings.len() - 1]].map(f64::from)
    );
    assert_near(
        &report["mean"],
        all_readings.iter().map(|&x| f64::from(x)).sum::<f64>() / size,
        0.02,
    );
    for (p, quantile) in report["quantiles"].as_object().unwrap() {
        let rank =
            all_readings.partition_point(|&x| f64::from(x) < get_number(quantile)) as f64 / size;
        assert!(
            (rank - p.parse::<f64>().unwrap()).abs() < 0.01,
            "{p} is at rank {rank}"
        );
    }
}

/// Boots a program that samples the simulated motor, checks its live density and returns the report.
fn assert_live_density(program: &Path) -> Value {
    let directory = TempDirectory::new();
    let log = directory.write_file("uart", "");
    let _qemu = Qemu::boot(
        M4F,
        program,
        &["-serial", "null", "-serial", &format!("file:{log}")],
    );
    let mut daemon =
        RunningProcess::start(&["density", "--follow", &log, "--window=1h", "--every=50ms"]);
    let report = daemon.wait_for_record(|record| record["count"].as_u64() >= Some(1000));
    assert_eq!(report["series"], "adc");
    assert_near(&report["quantiles"]["0.25"], 1170.0, 50.0);
    assert_near(&report["quantiles"]["0.95"], 2300.0, 100.0);
    report
}

#[test]
fn the_simulated_sensor_gives_a_live_density() {
    assert_live_density(&build_firmware("qemu", &TempDirectory::new()));
}

#[test]
fn the_async_example_gives_a_live_density() {
    let programs = build_package("firmware-example/embassy", M4F, "release", &["--locked"]);
    assert_live_density(&programs.join("densight-embassy"));
}

#[test]
fn the_firmware_for_a_board_links_without_f64_or_an_allocator() {
    let flash = costs::measure_flash_bytes(&build_firmware("", &TempDirectory::new()));
    println!("the example takes {flash} bytes of flash");
    assert!(flash <= 112 << 10);
}
