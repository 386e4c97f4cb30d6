//! Serial ports as inputs.

#![cfg(target_os = "linux")]

use std::fs;
use std::io::{BufRead, BufReader, Write};

use crate::port::{create_port, wait_until_opened};
use crate::support::{RunningProcess, TempDirectory, assert_near, build_command, run_densight};

#[test]
fn truncated_lines_are_dropped_around_a_reconnection() {
    let directory = TempDirectory::new();
    let link = directory.get_path("port");
    let mut device = create_port(&link);
    let mut process = RunningProcess::start(&[
        "density", &link, "--every", "10ms", "--baud", "9600", "--dtr", "on",
    ]);
    wait_until_opened(&device);
    device.write_all(b"7\r\n23.5\r\n24.5\r\n2").unwrap();
    process.wait_for_count(2);
    run_densight(&["density", &link], "").assert_rejected(&["in use"]);

    fs::remove_file(&link).unwrap();
    drop(device);
    let mut device = create_port(&link);
    wait_until_opened(&device);
    device.write_all(b"9\r\n25.5\r\n").unwrap();
    assert_near(&process.wait_for_count(3)["mean"], 24.5, 1e-4);
    assert_eq!(
        process.stop_with_signal("TERM").get_input_record()["reasons"]["torn line"],
        3
    );
}

#[test]
fn a_header_sent_on_reset_is_kept() {
    let directory = TempDirectory::new();
    let mut device = create_port(&directory.get_path("port"));
    let mut process = RunningProcess::start(&[
        "density",
        &directory.get_path("port"),
        "-f",
        "t",
        "--every",
        "10ms",
    ]);
    wait_until_opened(&device);
    device.write_all(b"a0,t\r\n1,2\r\n").unwrap();
    assert_eq!(process.wait_for_count(1)["max"], 2.0);
}

#[test]
fn unprintable_bytes_trigger_a_baud_rate_warning() {
    let directory = TempDirectory::new();
    let mut device = create_port(&directory.get_path("port"));
    let mut child = build_command(&["density", &directory.get_path("port")])
        .spawn()
        .unwrap();
    wait_until_opened(&device);
    device
        .write_all(&b"\xf8\x80x\xfe\x1e~\x86\xe0".repeat(20))
        .unwrap();
    let notice = BufReader::new(child.stderr.take().unwrap()).lines().next();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(notice.unwrap().unwrap().contains("--baud"));
}

#[test]
fn missing_port_error_mentions_the_ports_command() {
    run_densight(&["density", "/dev/ttyNotPluggedIn"], "").assert_rejected(&["densight ports"]);
}
