//! Files, pipes, followed logs and serial ports.

use std::fs;
use std::io::Write;

use crate::rotating_log::{compress_gzip, open_for_append};
use crate::support::{RunningProcess, TempDirectory, assert_near, join_lines, run_densight};

#[test]
fn files_with_mixed_compression_and_encoding_are_combined() {
    let directory = TempDirectory::new();
    let utf16 = "\u{feff}h,t\r\n0,4\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    let files = [
        directory.write_file("a.csv", "\u{feff}t,h\r\n1,0\r\n"),
        directory.write_file(
            "b.gz",
            [compress_gzip("t=2\n"), compress_gzip("t=3\n")].concat(),
        ),
        directory.write_file("c.csv", utf16.collect::<Vec<u8>>()),
    ];
    let report = run_densight(
        &["density", "-f", "t", &files[0], &files[1], &files[2], "-"],
        compress_gzip("{\"t\":5}"),
    )
    .get_report();
    assert_eq!(
        (&report["count"], &report["mean"]),
        (&5.into(), &3.0.into())
    );
    let latin = run_densight(
        &["density", "--encoding", "windows-1252"],
        b"T \xb0C,h\n1,\n",
    );
    assert_eq!(latin.get_report()["series"], "T °C");
}

#[test]
fn zstd_and_xz_are_read_from_files_and_pipes() {
    let compress_zstd = |text: &[u8]| zstd::encode_all(text, 1).unwrap();
    let compress_xz = |text: &[u8]| liblzma::encode_all(text, 1).unwrap();
    for compress in [compress_zstd, compress_xz] {
        let directory = TempDirectory::new();
        let bytes = [
            compress(join_lines(0..30_000).as_bytes()),
            compress(b"30000\n"),
        ]
        .concat();
        let file = directory.write_file("data", &bytes);
        let report = run_densight(&["density", &file, "-"], &bytes).get_report();
        assert_eq!(report["count"], 60_002);
        assert_near(&report["mean"], 15_000.0, 0.1);
        let truncated = directory.write_file("truncated", &bytes[..bytes.len() / 2]);
        run_densight(&["density", &truncated], "").assert_rejected(&[&truncated, "is truncated"]);
    }
}

#[test]
fn file_equals_pipe_when_the_header_changes() {
    let format_section = |header, range: std::ops::Range<u32>| {
        format!("{header}\n") + &join_lines(range.map(|n| format!("{n},0.5")))
    };
    let text = format_section("a,b", 0..100_000)
        + &format_section("b,a", 0..30_000)
        + &format_section("a,b", 0..70_000);
    let directory = TempDirectory::new();
    let args = ["density", "-f", "a", "--method", "kde", "--grid", "0:1:2"];
    let from_file = run_densight(
        &[&args[..], &[&directory.write_file("x.csv", &text)]].concat(),
        "",
    )
    .get_report();
    assert_eq!(from_file["count"], 200_000);
    assert_near(
        &from_file["mean"],
        (49_999.5 * 1e5 + 0.5 * 3e4 + 34_999.5 * 7e4) / 2e5,
        0.5,
    );
    assert_eq!(
        from_file["quantiles"],
        run_densight(&args, text).get_report()["quantiles"]
    );
}

#[test]
fn unreadable_input_error_names_path_and_cause() {
    let directory = TempDirectory::new();
    let compressed = compress_gzip(join_lines(0..10_000));
    for (path, cause) in [
        (directory.get_path("absent"), "cannot open"),
        (directory.get_path(""), "directory"),
        (
            directory.write_file("book.xlsx", b"PK\x03\x04.."),
            "save it as CSV",
        ),
        (
            directory.write_file("cut.gz", &compressed[..compressed.len() / 2]),
            "is truncated",
        ),
    ] {
        run_densight(&["density", &path], "").assert_rejected(&[&path, cause]);
    }
}

#[test]
fn a_unit_is_kept_and_skipped_lines_are_explained() {
    let output = run_densight(&["density", "-f", "t"], "t=21.5C\nt=oops\x07\nt=22.5C\n");
    assert_eq!(output.get_report()["unit"], "C");
    assert_eq!(
        output.get_input_record()["examples"]["not a number"],
        "t=oops\\u{7}"
    );
}

#[test]
fn the_first_row_of_a_slow_stream_is_reported() {
    for first in [
        "1\n",
        "1\r",
        "a,b\n1,x\n",
        "t:1\n",
        ">t:1\n",
        "{\"t\":1}\n",
        "m t=1i\n",
    ] {
        let mut live = RunningProcess::start(&["density", "--every", "10ms"]);
        live.write_stdin(first);
        live.wait_for_count(1);
    }
}

#[test]
fn a_live_header_without_the_field_ends_the_run() {
    let mut child = crate::support::build_command(&["density", "-f", "tmep"])
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(b"temp,hum\n1,2\n").unwrap();
    crate::support::wait_until("the process exits", || child.try_wait().unwrap());
    let message = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert!(message.contains("\"temp\", \"hum\""), "{message}");
}

#[cfg(unix)]
#[test]
fn signal_keeps_complete_lines_and_skips_a_truncated_line() {
    let mut live = RunningProcess::start(&["density", "--every", "10ms"]);
    live.write_stdin("1\n2\n48");
    live.wait_for_count(2);
    let output = live.stop_with_signal("INT");
    assert_eq!(output.get_report()["max"], 2.0);
    assert_eq!(output.get_input_record()["reasons"]["torn line"], 1);
}

#[cfg(unix)]
#[test]
fn following_reads_each_line_once_through_rotation_and_rewriting() {
    let directory = TempDirectory::new();
    let log = directory.write_file("app.log", "1\n2");
    let mut live = RunningProcess::start(&["density", &log, "--follow", "--every", "10ms"]);
    live.wait_for_count(1);
    let mut old = open_for_append(&log);
    fs::rename(&log, directory.get_path("app.log.1")).unwrap();
    old.write_all(b"0\n3\n").unwrap();
    fs::write(&log, "40\n").unwrap();
    live.wait_for_count(4);
    // Longer than the previous content, so that the file size does not reveal the truncation.
    fs::write(&log, "500\n600\n").unwrap();
    assert_near(&live.wait_for_count(6)["mean"], 194.0, 1e-3);
}

#[cfg(unix)]
#[test]
fn following_resumes_from_a_state_even_after_a_rotation() {
    let directory = TempDirectory::new();
    let (log, state) = (
        directory.write_file("app.csv", "h,t\n0,1\n0,2"),
        directory.get_path("state"),
    );
    let mean_at = |count| {
        let mut live = RunningProcess::start(&[
            "density", &log, "-f", "t", "--follow", "--every", "10ms", "--state", &state,
        ]);
        live.wait_for_count(count);
        live.stop_with_signal("TERM").get_report()["mean"].clone()
    };
    assert_near(&mean_at(1), 1.0, 1e-4);
    open_for_append(&log).write_all(b"1\n").unwrap();
    assert_near(&mean_at(2), 11.0, 1e-4);
    open_for_append(&log).write_all(b"0,30\n").unwrap();
    fs::rename(&log, directory.get_path("app.csv.1")).unwrap();
    fs::write(&log, "t,h\n48,0\n").unwrap();
    assert_near(&mean_at(4), 25.0, 1e-4);
}
