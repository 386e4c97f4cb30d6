//! Report scheduling and process termination.

use crate::support::*;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};

fn get_counts(reports: &[Value]) -> Vec<f64> {
    reports
        .iter()
        .map(|report| get_number(&report["count"]))
        .collect()
}

#[test]
fn report_has_exact_sample_statistics() {
    let report = run_densight(
        &["density", "--quantiles=0.5,0.25"],
        "2\n4\n4\n4\n5\n5\n7\n9\n",
    )
    .get_report();
    assert_eq!(
        [&report["count"], &report["min"], &report["max"]],
        [&json!(8), &json!(2.0), &json!(9.0)]
    );
    assert_eq!(report["quantiles"], json!({"0.25": 4.0, "0.5": 4.5}));
    assert_near(&report["mean"], 5.0, 1e-6);
    assert_near(&report["sd"], (32.0_f64 / 7.0).sqrt(), 1e-6);
}

#[test]
fn one_value_has_no_standard_deviation() {
    let report = run_densight(&["density"], "6.5\n").get_report();
    assert_eq!(
        (&report["mean"], &report["sd"]),
        (&json!(6.5), &Value::Null)
    );
}

#[test]
fn curves_are_evaluated_at_requested_points() {
    let flags = ["density", "--kernel", "box", "--bandwidth", "1"];
    let report =
        run_densight(&[&flags[..], &["--at", "-1.5,9,0"]].concat(), "-1\n0.5\n").get_report();
    assert_eq!(
        (get_numbers(&report["x"]), get_numbers(&report["pdf"])),
        (vec![-1.5, 9.0, 0.0], vec![0.25, 0.0, 0.5])
    );
    let report = run_densight(&[&flags[..], &["--grid", "-1:1:5"]].concat(), "0\n").get_report();
    assert_eq!(get_numbers(&report["cdf"]), [0.0, 0.25, 0.5, 0.75, 1.0]);
}

#[test]
fn out_of_bounds_values_are_counted_and_excluded() {
    let report =
        run_densight(&["density", "--bounds", "0:100"], "5\n-127\n100\n255\n").get_report();
    assert_eq!(
        [&report["count"], &report["outside_bounds"], &report["max"]],
        [&json!(2), &json!(2), &json!(100.0)]
    );
}

#[test]
fn invalid_flag_values_are_rejected_with_the_flag_name() {
    let invalid_flags = [
        "--every=0",
        "--every=0.5",
        "--every=-1s",
        "--window=soon",
        "--half-life=0s",
        "--grid=1:0:5",
        "--grid=0:1:1",
        "--grid=0:1:999999999",
        "--at=nan",
        "--quantiles=95",
        "--bounds=2:1",
        "--bandwidth=0",
        "--max-series=0",
        "--checkpoint=1s",
    ];
    for flag in invalid_flags {
        run_densight(&["density", flag], "1\n").assert_rejected(&[flag.split('=').next().unwrap()]);
    }
    run_densight(&["density", "--window=5", "--half-life=5"], "1\n")
        .assert_rejected(&["--window", "--half-life"]);
}

#[test]
fn reports_are_emitted_every_n_rows_and_at_the_end() {
    let reports = run_densight(&["density", "--every=400", "--at=0"], join_lines(0..1000))
        .get_records_of_type("density");
    assert_eq!(get_counts(&reports), [400.0, 800.0, 1000.0]);
    assert_eq!(
        reports
            .iter()
            .map(|report| report["final"] == true)
            .collect::<Vec<_>>(),
        [false, false, true]
    );
}

#[test]
fn reports_are_scheduled_in_event_time() {
    let rows = join_lines(
        [0, 1, 9, 10, 9, 11, 55, 59, 60].map(|second| format!("{},1", 1_700_000_000 + second)),
    );
    let reports = run_densight(
        &["density", "-f=v", "--time=t", "--every=10s"],
        format!("t,v\n{rows}"),
    )
    .get_records_of_type("density");
    assert_eq!(get_counts(&reports), [3.0, 6.0, 8.0, 9.0]);
    assert_eq!(reports[0]["time"], 1_700_000_009.0);
}

#[test]
fn intermediate_reports_do_not_affect_the_final_report() {
    let input = join_lines(generate_normal(0.0, 1.0, 60_000, 1));
    for retention in ["--max-series=1", "--window=25000", "--half-life=2000"] {
        let report = |every| {
            run_densight(
                &["density", retention, "--method=kde", "--at=0", every],
                &input,
            )
            .get_report()
        };
        assert_eq!(report("--every=1e9"), report("--every=1777"), "{retention}");
    }
}

#[cfg(unix)]
#[test]
fn a_signal_ends_a_live_run_with_a_final_report() {
    for signal in ["INT", "TERM"] {
        let mut process = RunningProcess::start(&["density", "--every=20ms"]);
        process.write_stdin("1\n2\n");
        assert_eq!(process.wait_for_count(2)["final"], false);
        assert_eq!(process.stop_with_signal(signal).get_report()["count"], 2);
    }
}

#[test]
fn closed_stdout_exits_cleanly_and_saves_the_state() {
    let directory = TempDirectory::new();
    let mut child = build_command(&[
        "density",
        "--every=10ms",
        "--save",
        &directory.get_path("s"),
    ])
    .spawn()
    .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(b"1\n2\n").unwrap();
    let mut records = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(records.any(|line| line.unwrap().contains(r#""count":2"#)));
    drop(records);
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), &output.stderr[..]),
        (Some(0), &b""[..])
    );
    assert_eq!(
        run_densight(&["merge", &directory.get_path("s")], "").get_report()["count"],
        2
    );
}

#[test]
fn slow_reader_applies_backpressure_to_a_file() {
    let directory = TempDirectory::new();
    let file = directory.write_file("x", join_lines(0..100));
    let child = build_command(&[
        "density",
        &file,
        "--every=1",
        "--method=kde",
        "--grid=0:99:200",
    ])
    .spawn()
    .unwrap();
    std::thread::sleep(std::time::Duration::from_millis(300));
    let stdout = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(stdout.matches(r#""type":"density""#).count(), 101);
}

#[cfg(target_os = "linux")]
#[test]
fn serial_port_is_read_while_stdout_is_blocked() {
    use tokio_serial::SerialPort;
    let directory = TempDirectory::new();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let (mut device, port) = runtime
        .block_on(async { tokio_serial::SerialStream::pair() })
        .unwrap();
    let (name, state) = (port.name().unwrap(), directory.get_path("s"));
    let flags = [
        "--every=100",
        "--method=kde",
        "--grid=0:1:500",
        "--checkpoint=20ms",
    ];
    let args = [&["density", &name, "--state", &state], &flags[..]].concat();
    let mut child = ChildGuard(build_command(&args).spawn().unwrap());
    wait_until("the port is open", || std::fs::metadata(&state).ok());

    let rows = format!("\n{}", join_lines(0..5000));
    runtime
        .block_on(tokio::io::AsyncWriteExt::write_all(
            &mut device,
            rows.as_bytes(),
        ))
        .unwrap();
    let has_all = |report: &Value| report["count"] == 5000;
    wait_until("every row is saved", || {
        run_densight(&["merge", &state], "")
            .get_reports()
            .into_iter()
            .find(has_all)
    });

    let records = BufReader::new(child.0.stdout.take().unwrap()).lines();
    let before_last = records
        .take_while(|line| !line.as_ref().unwrap().contains(r#""count":5000"#))
        .count();
    assert!(before_last < 25, "{before_last} of 50 reports were kept");
}

#[test]
fn skipped_lines_are_counted_and_explained() {
    let input = run_densight(&["density"], "2\nnan\n4\n").get_input_record();
    assert_eq!(
        [&input["lines"], &input["used"], &input["skipped"]],
        [3, 2, 1]
    );
    let summary = run_densight(&["density", "--summary"], "2\nnan\n4\n");
    assert!(
        summary.get_stdout().contains("2 of 3 lines used")
            && summary.get_stdout().contains("`nan`"),
        "{}",
        summary.get_stdout()
    );
}

#[test]
fn empty_input_succeeds_and_input_without_values_fails() {
    assert_eq!(run_densight(&["density"], "").get_input_record()["used"], 0);
    assert_eq!(
        run_densight(&["density"], "nan\nnan\n").status.code(),
        Some(1)
    );
}

#[test]
fn summary_has_a_plot_and_significant_digits() {
    let summary = run_densight(
        &["density", "--summary"],
        join_lines(generate_normal(47.397_741_9, 1e-5, 2000, 1)),
    );
    let text = summary.get_stdout();
    assert!(
        text.contains("2,000 rows") && text.contains('█') && text.contains("p50 47.39774"),
        "{text}"
    );
    assert!(
        text.lines().all(|line| line.chars().count() <= 100),
        "{text}"
    );
}

#[test]
fn control_characters_in_names_are_escaped() {
    let row = |i| format!(r#"{{"who":"\u001b]0;x\u0007\u202e\n{i}","v":1}}"#);
    for series in [1, 20] {
        let summary = run_densight(
            &["density", "--summary", "-f=v", "--by=who"],
            join_lines((0..series).map(row)),
        );
        assert!(
            !summary.get_stdout().contains(['\x1b', '\x07', '\u{202e}']),
            "{:?}",
            summary.get_stdout()
        );
        assert!(
            summary.get_stdout().contains(r"\u{202e}\n0"),
            "{}",
            summary.get_stdout()
        );
    }
}

#[test]
fn the_demo_needs_no_input() {
    let reports = run_densight(&["demo", "--duration=50ms"], "").get_reports();
    assert!(
        reports.iter().any(
            |report| report["series"] == "temperature" && get_number(&report["count"]) > 1000.0
        )
    );
}

#[test]
fn completions_and_man_pages_list_the_flags() {
    assert!(
        run_densight(&["completions", "bash"], "")
            .get_stdout()
            .contains("--half-life")
    );
    let directory = TempDirectory::new();
    run_densight(&["man", &directory.get_path("man")], "").get_stdout();
    assert!(
        std::fs::read_to_string(directory.get_path("man/densight-density.1"))
            .unwrap()
            .contains(r"half\-life")
    );
}
