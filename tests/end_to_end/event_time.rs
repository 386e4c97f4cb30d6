//! Rows with wrong clocks, in any order, and without timestamps.

use crate::support::*;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use serde_json::Value;
use std::ops::Range;

const EPOCH: i64 = 1_700_000_000;
/// Seconds after [`EPOCH`] that are centuries ahead of the wall clock.
const FAR_FUTURE: i64 = 5_000_000_000;

fn format_rows(seconds: Range<i64>, host: &str, value: i64) -> String {
    join_lines(seconds.map(|second| format!("ts={} host={host} v={value}", EPOCH + second)))
}

fn run_density(flags: &[&str], input: impl AsRef<[u8]>) -> ProcessOutput {
    run_densight(
        &[
            &["density", "-f=v", "--time=ts", "--method=kde", "--at=0"],
            flags,
        ]
        .concat(),
        input,
    )
}

fn list_counts(output: &ProcessOutput) -> Vec<f64> {
    output
        .get_reports()
        .iter()
        .map(|report| get_number(&report["count"]))
        .collect()
}

/// Returns the counts of late rows, outlier times and clock resets.
fn get_time_counts(output: &ProcessOutput) -> [f64; 3] {
    let input = output.get_input_record();
    ["late_rows", "outlier_times", "clock_resets"].map(|key| get_number(&input[key]))
}

#[test]
fn outlier_times_do_not_expire_a_window() {
    let directory = TempDirectory::new();
    for (position, lead, length) in [
        (0, 86_400, 1),
        (2990, 86_400, 1),
        (2990, FAR_FUTURE, 50),
        (3000, FAR_FUTURE, 1),
    ] {
        let input = [0..position, lead..lead + length, position..3000]
            .map(|seconds| format_rows(seconds, "a", 1))
            .concat();
        for name in ["-", &directory.write_file("log", &input)] {
            let output = run_density(&[name, "--window=1h"], &input);
            assert_eq!(
                list_counts(&output),
                [3000.0],
                "{name}: {length} at {position}"
            );
            assert_eq!(
                get_time_counts(&output),
                [0.0, length as f64, 0.0],
                "{name}: {length} at {position}"
            );
        }
    }
}

#[test]
fn later_rows_confirm_a_gap() {
    let input = format_rows(0..3000, "a", 1) + &format_rows(90_000..90_010, "a", 2);
    let directory = TempDirectory::new();
    for name in ["-", &directory.write_file("log", &input)] {
        let report = run_density(&[name, "--window=1h"], &input).get_report();
        assert_eq!(
            (&report["count"], &report["min"]),
            (&10.into(), &2.0.into())
        );
    }
}

#[test]
fn any_order_of_a_file_gives_the_same_counts() {
    let directory = TempDirectory::new();
    for (seed, flag, row_count) in [
        (1, "--window=10m", 3000),
        (2, "--window=6h", 40_000),
        (3, "--half-life=2m", 3000),
    ] {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
        let mut rows: Vec<_> = (0..row_count)
            .map(|second| {
                format!(
                    "ts={} host={} v={}",
                    EPOCH + second,
                    if second < 500 {
                        9
                    } else {
                        rng.random_range(0..2)
                    },
                    second % 100
                )
            })
            .chain([format!("ts={} host=0 v=1e6", EPOCH + 200_000)])
            .collect();
        let summarize_rows = |rows: &[String]| {
            let (first, second) = rows.split_at(rows.len() / 3);
            let names = [("first", first), ("second", second)]
                .map(|(name, rows)| directory.write_file(name, join_lines(rows)));
            let reports = run_density(&[&names[0], &names[1], flag, "--by=host"], "").get_reports();
            let summarize_report = |report: &Value| {
                (
                    report["count"].clone(),
                    report["max"].clone(),
                    report["stale"].clone(),
                    get_number(&report["weight"]).round(),
                )
            };
            reports.iter().map(summarize_report).collect::<Vec<_>>()
        };
        let expected = summarize_rows(&rows);
        assert!(
            expected[0].1 == 99.0 && expected[2].2 == true,
            "{expected:?}"
        );
        rows.reverse();
        assert_eq!(summarize_rows(&rows), expected, "{flag}, reversed");
        rows.shuffle(&mut rng);
        assert_eq!(summarize_rows(&rows), expected, "{flag}, shuffled");
    }
}

#[test]
fn late_row_goes_to_its_own_pane_or_is_counted() {
    let input = [0..1000, 950..951, 100..103, 1000..1030]
        .map(|seconds| join_lines(seconds.map(|second| format!("ts={second} v=1 w=2"))))
        .concat();
    let output = run_density(&["-f=w", "--window=1m"], input);
    assert_eq!(
        (list_counts(&output), get_time_counts(&output)),
        (vec![60.0; 2], [3.0, 0.0, 0.0])
    );
}

#[test]
fn clock_reset_is_counted_and_leaves_no_offset_in_a_merge() {
    let directory = TempDirectory::new();
    let [reset, healthy] = ["reset", "healthy"].map(|name| directory.get_path(name));
    let input = format_rows(5000..6000, "a", 1) + &format_rows(1000..1100, "a", 2);
    let output = run_density(&["--window=10m", "--save", &reset], input);
    assert_eq!(
        (list_counts(&output), get_time_counts(&output)),
        (vec![601.0], [0.0, 0.0, 1.0])
    );
    run_density(
        &["--window=10m", "--save", &healthy],
        format_rows(0..1100, "b", 3),
    )
    .get_stdout();
    assert_eq!(
        list_counts(&run_densight(&["merge", &reset, &healthy], "")),
        [1201.0]
    );
}

#[test]
fn replayed_backlog_does_not_replace_a_live_window() {
    let input = [5000..6000, 0..300, 6000..6010]
        .map(|seconds| format_rows(seconds, "a", 1))
        .concat();
    let output = run_density(&["--window=10m"], input);
    assert_eq!(
        (list_counts(&output), get_time_counts(&output)),
        (vec![600.0], [300.0, 0.0, 0.0])
    );
}

#[test]
fn skewed_clock_expires_no_other_series_and_idle_series_still_expire() {
    let directory = TempDirectory::new();
    let state = directory.get_path("state");
    for chunk_length in [1, 20] {
        let format_chunk = |start| {
            format_rows(start..start + chunk_length, "a", 1)
                + &format_rows(start + 900..start + 900 + chunk_length, "b", 1)
        };
        let chunks: String = (0..3000)
            .step_by(chunk_length as usize)
            .map(format_chunk)
            .collect();
        let output = run_density(
            &["--window=10m", "--by=host", "--save", &state],
            format_rows(0..10, "idle", 1) + &chunks,
        );
        for counts in [
            list_counts(&output),
            list_counts(&run_densight(&["merge", &state], "")),
        ] {
            assert!(
                counts[0] >= 580.0 && counts[1..] == [600.0, 0.0],
                "{counts:?}"
            );
        }
    }
}

#[test]
fn worker_with_a_future_clock_erases_no_other_worker() {
    let directory = TempDirectory::new();
    let [wrong, healthy] = ["wrong", "healthy"].map(|name| directory.get_path(name));
    run_density(
        &["--window=10m", "--save", &wrong],
        format_rows(FAR_FUTURE..FAR_FUTURE + 1000, "a", 1),
    )
    .get_stdout();
    run_density(
        &["--window=10m", "--save", &healthy],
        format_rows(0..1000, "b", 1),
    )
    .get_stdout();
    for [first, second] in [[&wrong, &healthy], [&healthy, &wrong]] {
        assert_eq!(
            list_counts(&run_densight(&["merge", first, second], "")),
            [1200.0]
        );
    }
}

#[test]
fn expired_series_release_their_slots() {
    let input: String = (0..300)
        .map(|pod| format_rows(400 * pod..400 * pod + 10, &format!("p{pod}"), pod))
        .collect();
    let directory = TempDirectory::new();
    let reversed = directory.write_file("reversed", join_lines(input.lines().rev()));
    for name in ["-", &directory.write_file("log", &input), &reversed] {
        let reports = run_density(
            &[name, "--window=10m", "--by=host", "--max-series=20"],
            &input,
        )
        .get_reports();
        let live_reports = reports.iter().filter(|report| report["count"] != 0);
        assert_eq!(
            Vec::from_iter(live_reports.map(|report| &report["labels"]["host"])),
            ["p298", "p299"],
            "{name}"
        );
    }
}

#[test]
fn duration_window_refuses_a_file_without_timestamps() {
    let directory = TempDirectory::new();
    let (file, state) = (
        directory.write_file("numbers", "1\n2\n"),
        directory.get_path("state"),
    );
    for flag in ["--window=1h", "--half-life=1h", "--step=1h"] {
        run_densight(&["density", &file, flag, "--state", &state], "").assert_rejected(&["--time"]);
    }
    assert_eq!(
        run_densight(&["density", &file, "--state", &state], "").get_report()["count"],
        2
    );
}

#[test]
fn backlog_without_timestamps_is_counted_and_left_out_of_a_window() {
    let directory = TempDirectory::new();
    let file = directory.write_file("numbers", "1\n2\n3\n");
    let mut process =
        RunningProcess::start(&["density", &file, "--follow", "--window=1h", "--every=20ms"]);
    process.wait_for_record(|record| record["undated_rows"] == 3);
    let mut writer = std::fs::File::options().append(true).open(&file).unwrap();
    std::io::Write::write_all(&mut writer, b"7\n").unwrap();
    assert_eq!(process.wait_for_count(1)["min"], 7.0);
}

#[test]
fn knn_window_ignores_outlier_times_and_older_files() {
    let directory = TempDirectory::new();
    let format_pairs = |seconds: Range<i64>| {
        join_lines(seconds.map(|second| format!("ts={} x={} y=1", EPOCH + second, second % 9)))
    };
    let newer = directory.write_file(
        "newer",
        [2000..2990, 90_000..90_001, 2990..3000]
            .map(format_pairs)
            .concat(),
    );
    let older = directory.write_file("older", format_pairs(0..2000));
    let args = [
        "knn",
        &newer,
        &older,
        "-x=x",
        "-y=y",
        "-k=1",
        "--time=ts",
        "--window=10m",
    ];
    assert_near(&run_densight(&args, "").get_report()["count"], 600.0, 1.0);
}

#[test]
fn a_new_state_does_not_expire_rows_with_evident_timestamps() {
    let directory = TempDirectory::new();
    let [log, state] = [
        directory.write_file("log", format_rows(0..50, "a", 1)),
        directory.get_path("state"),
    ];
    let args = ["density", &log, "-f=v", "--window=1h", "--state", &state];
    assert_eq!(list_counts(&run_densight(&args, "")), [50.0]);
    directory.write_file("log", format_rows(0..80, "a", 1));
    assert_eq!(list_counts(&run_densight(&args, "")), [80.0]);
}

#[test]
fn wall_clock_state_moves_to_the_older_timestamps_of_a_file() {
    let directory = TempDirectory::new();
    let state = directory.get_path("state");
    let args = ["density", "-f=v", "--window=1h", "--state", &state];
    run_densight(&args, "v=1\n".repeat(50)).get_stdout();
    // The rows of the state expire an hour after the first timestamp.
    for (start, expected_count) in [(1_700_000_000, 150), (1_700_005_000, 100)] {
        let rows = (start..start + 100).map(|time| format!("ts={time} v=2"));
        let log = directory.write_file(&format!("{start}.log"), join_lines(rows));
        let output = run_densight(&[&args[..], &[&log]].concat(), "");
        assert_eq!(output.get_report()["count"], expected_count);
        assert_eq!(output.get_input_record()["late_rows"], 0);
    }
}
