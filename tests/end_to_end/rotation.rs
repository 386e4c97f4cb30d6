//! Every line of a file counts once: through reruns, copies, rotation, restarts and kills.

use std::fs;
use std::io::Write;

use crate::rotating_log::{
    append_text, assert_rows, compress_gzip, expect_rows, format_rows, open_for_append,
    run_random_schedule, run_with_state, start_following,
};
use crate::support::{
    RunningProcess, TempDirectory, build_command_with_setup, join_lines, run_densight,
};

#[test]
fn a_file_is_identified_by_its_content() {
    let directory = TempDirectory::new();
    let text = format_rows(0..20_000);
    let log = directory.write_file("a.log", &text);
    run_with_state(&directory, &[&log]).get_report();
    for (copy, line_count) in [
        (log.clone(), 20_000),
        (directory.get_path("./a.log"), 20_000),
        (directory.write_file("b.gz", compress_gzip(&text)), 20_000),
        (directory.get_path("b.gz"), 20_000),
        (
            directory.write_file("c.zst", zstd::encode_all(text.as_bytes(), 1).unwrap()),
            20_000,
        ),
        (
            directory.write_file("shorter", format_rows(0..12_345)),
            12_345,
        ),
    ] {
        let output = run_with_state(&directory, &[&copy]);
        assert_rows(&output.get_report(), 0..20_000);
        assert_eq!(
            output.get_input_record()["already_counted"],
            line_count,
            "{copy}"
        );
    }
    let longer = directory.write_file("longer.gz", compress_gzip(format_rows(0..20_100)));
    let summary = run_with_state(&directory, &[&longer, "--summary"]);
    assert!(
        format!("{}{}", summary.get_stdout(), summary.stderr)
            .contains("20,000 lines already counted")
    );
    assert_rows(&run_with_state(&directory, &[&log]).get_report(), 0..20_100);
}

#[test]
fn standard_input_and_runs_without_a_state_always_add() {
    let directory = TempDirectory::new();
    let log = directory.write_file("a.log", format_rows(0..10));
    assert_eq!(
        run_densight(&["density", "-f=v", &log, &log], "").get_report()["count"],
        20
    );
    run_with_state(&directory, &[&log]).get_report();
    let args = ["density", "-f=v", "--state", &directory.get_path("state")];
    assert_eq!(
        run_densight(&args, format_rows(0..10)).get_report()["count"],
        20
    );
}

#[test]
fn files_that_share_a_long_header_are_distinct() {
    let directory = TempDirectory::new();
    let header =
        join_lines((0..30).map(|index| format!("# setting {index} {}", "x".repeat(200)))) + "v\n";
    for (name, rows) in [
        ("a.csv", 0..500),
        ("b.csv", 500..504),
        ("c.csv", 504..2000),
        ("d.csv", 2000..2001),
    ] {
        let file = directory.write_file(name, header.clone() + &join_lines(rows.clone()));
        assert_rows(
            &run_with_state(&directory, &[&file]).get_report(),
            0..rows.end,
        );
    }
}

#[test]
fn a_shorter_line_after_the_same_header_is_not_a_copy() {
    let directory = TempDirectory::new();
    for (count, text) in (1..).zip(["v\n1000\n", "v\n10\n", "v\n2"]) {
        let file = directory.write_file(&format!("{count}.csv"), text);
        assert_eq!(
            run_with_state(&directory, &[&file]).get_report()["count"],
            count
        );
    }
}

#[test]
fn a_copy_and_its_original_can_diverge() {
    let directory = TempDirectory::new();
    let original = directory.write_file("a.log", format_rows(0..1000));
    run_with_state(&directory, &[&original]).get_report();
    run_with_state(
        &directory,
        &[&directory.write_file("b.log", format_rows(0..1100))],
    )
    .get_report();
    append_text(&original, format_rows(1100..1105));
    assert_rows(
        &run_with_state(&directory, &[&original]).get_report(),
        0..1105,
    );
}

#[test]
fn a_resumed_file_keeps_its_latest_header_and_its_unterminated_line() {
    let directory = TempDirectory::new();
    let rows = join_lines((0..20_000).map(|number| format!("{number},7")));
    let file = directory.write_file("a.csv", format!("v,other\n{rows}other,v\n7,20000\n7,20001"));
    run_with_state(&directory, &[&file]).get_report();
    append_text(&file, ".0\n7,20002\n");
    let output = run_with_state(&directory, &[&file]);
    assert_rows(&output.get_report(), 0..20_003);
    assert_eq!(output.get_input_record()["lines"], 1);
}

#[test]
fn a_rerun_reads_rotated_files_but_not_older_ones_or_other_logs() {
    for format_name in [
        |index| format!("app.log.{index}"),
        |index| format!("app-2024-01-0{index}.log"),
    ] as [fn(u32) -> String; 2]
    {
        let directory = TempDirectory::new();
        directory.write_file(&format_name(3), format_rows(9000..9010));
        let log = directory.write_file("app.log", format_rows(0..100));
        run_with_state(&directory, &[&log]).get_report();
        directory.write_file(
            &(format_name(3) + ".gz"),
            compress_gzip(format_rows(9000..9010)),
        );
        directory.write_file(
            &(format_name(2) + ".gz"),
            compress_gzip(format_rows(0..200)),
        );
        directory.write_file(&format_name(1), format_rows(200..300));
        directory.write_file("app-error.log", format_rows(8000..8010));
        directory.write_file("app.log", format_rows(300..400));
        assert_rows(&run_with_state(&directory, &[&log]).get_report(), 0..400);
    }
}

#[test]
fn rotation_is_tracked_after_the_directory_has_moved() {
    let directory = TempDirectory::new();
    fs::create_dir(directory.get_path("old")).unwrap();
    run_with_state(
        &directory,
        &[&directory.write_file("old/app.log", format_rows(0..100))],
    )
    .get_report();
    fs::rename(directory.get_path("old"), directory.get_path("new")).unwrap();
    directory.write_file("new/app.log.2", format_rows(0..200));
    directory.write_file("new/app.log.1", format_rows(200..300));
    let log = directory.write_file("new/app.log", format_rows(300..400));
    assert_rows(&run_with_state(&directory, &[&log]).get_report(), 0..400);
}

#[test]
fn a_late_writer_and_an_unterminated_last_line_are_counted() {
    let directory = TempDirectory::new();
    let log = directory.write_file("app.log", format_rows(0..10));
    let mut process = start_following(&[&log]);
    process.wait_for_count(10);
    let mut late_writer = open_for_append(&log);
    fs::rename(&log, directory.get_path("app.log.1")).unwrap();
    fs::write(&log, format_rows(10..20)).unwrap();
    process.wait_for_count(20);
    late_writer.write_all(b"n=20 v=20").unwrap();
    process.wait_for_count(21);
    late_writer.write_all(b"\nn=21 v=21\n").unwrap();
    expect_rows(process, 0..22);
}

#[test]
fn equal_lines_after_a_rotation_are_new() {
    let directory = TempDirectory::new();
    let log = directory.write_file("app.log", "v=1\n".repeat(10));
    let mut process = start_following(&[&log]);
    process.wait_for_count(10);
    fs::rename(&log, directory.get_path("app.log.1")).unwrap();
    // The rotation is seen before the new file, so that the test has one outcome.
    append_text(&directory.get_path("app.log.1"), "v=1\n");
    process.wait_for_count(11);
    fs::write(&log, "v=1\n".repeat(5)).unwrap();
    process.wait_for_count(16);
}

#[test]
fn a_successor_without_a_header_keeps_the_columns() {
    let directory = TempDirectory::new();
    let log = directory.write_file("app.csv", "other,v\n7,0\n7,1\n");
    let mut process = start_following(&[&log]);
    process.wait_for_count(2);
    fs::write(&log, "7,2\n").unwrap();
    expect_rows(process, 0..3);
}

#[test]
fn a_glob_follows_new_files_and_labels_rows_by_file() {
    let directory = TempDirectory::new();
    let (first, pattern) = (
        directory.write_file("a.log", format_rows(0..10)),
        directory.get_path("*.log"),
    );
    let mut process = start_following(&[&pattern, "--by=file"]);
    process.wait_for_count(10);
    let second = directory.write_file("b.log", format_rows(10..30));
    assert_eq!(process.wait_for_count(20)["labels"]["file"], second);
    append_text(&first, format_rows(30..31));
    fs::rename(&first, directory.get_path("a.log.1")).unwrap();
    assert_eq!(process.wait_for_count(11)["labels"]["file"], first);
    assert_rows(
        &run_densight(&["density", "-f=v", &directory.get_path("?.log*")], "").get_report(),
        0..31,
    );
    run_densight(&["density", &directory.get_path("*.csv")], "")
        .assert_rejected(&["no file matches"]);
}

#[test]
fn a_field_named_file_has_priority_over_the_input_name() {
    let directory = TempDirectory::new();
    let own = directory.write_file("a.log", "file=main.go v=1\n");
    let table = directory.write_file("b.csv", "v\n2\n");
    let reports = run_densight(&["density", "-f=v", "--by=file", &own, &table], "").get_reports();
    let labels: Vec<_> = reports
        .iter()
        .map(|report| report["labels"]["file"].as_str().unwrap())
        .collect();
    assert!(
        labels.len() == 2 && labels.contains(&"main.go") && labels.contains(&table.as_str()),
        "{labels:?}"
    );
}

#[test]
fn from_end_skips_existing_lines_only_in_the_first_run() {
    let directory = TempDirectory::new();
    let log = directory.write_file(
        "app.csv",
        format!("other,v\n{}7,", "9,9999\n".repeat(300_000)),
    );
    let args = [
        &log,
        "--from-end",
        "--state",
        &directory.get_path("state"),
        "--checkpoint=10ms",
    ];
    let process = start_following(&args);
    crate::support::wait_until("the start offset is saved", || {
        (fs::read(args[3])
            .ok()?
            .windows(7)
            .filter(|bytes| bytes == b"app.csv")
            .count()
            == 2)
            .then_some(())
    });
    append_text(&log, "0\n7,1\n");
    expect_rows(process, 0..2);
    append_text(&log, "7,2\n");
    expect_rows(start_following(&args), 0..3);
}

#[test]
fn sighup_reports_and_saves_unless_it_is_ignored() {
    let directory = TempDirectory::new();
    let (log, state) = (
        directory.write_file("app.log", format_rows(0..10)),
        directory.get_path("state"),
    );
    let args = [
        "density",
        "-f=v",
        &log,
        "--follow",
        "--every=30ms",
        "--state",
        &state,
    ];
    // The test runner may itself have been started by `nohup`.
    let mut command = std::process::Command::new("env");
    command.args(["--default-signal=HUP", env!("CARGO_BIN_EXE_densight")]);
    let mut process = RunningProcess::spawn(crate::support::add_pipes(command, &args));
    process.wait_for_count(10);
    assert_rows(&process.stop_with_signal("HUP").get_report(), 0..10);
    assert_rows(&run_densight(&["merge", &state], "").get_report(), 0..10);

    let mut process = RunningProcess::spawn(build_command_with_setup("trap '' HUP", &args));
    process.wait_for_count(10);
    process.send_signal("HUP");
    for end in 11..14 {
        append_text(&log, format_rows(end - 1..end));
        process.wait_for_count(end);
    }
}

#[test]
fn any_schedule_of_rotations_restarts_and_kills_counts_each_line_once() {
    std::thread::scope(|scope| {
        for seed in 0..4 {
            scope.spawn(move || run_random_schedule(seed, 8));
        }
    });
}
