//! The limits on files and states, under memory, CPU time and descriptor limits.

use crate::limits::run_with_limits;
use crate::rotating_log::{
    append_text, assert_rows, expect_rows, format_rows, run_random_schedule,
};
use crate::support::{
    RunningProcess, TempDirectory, build_limited_command, generate_normal, join_lines,
};
use std::io::Write;

#[test]
fn each_line_counts_once_through_200_restarts_of_rotating_logs() {
    std::thread::scope(|scope| {
        for seed in 100..104 {
            scope.spawn(move || run_random_schedule(seed, 50));
        }
    });
}

#[test]
fn a_state_identifies_10000_files() {
    // Each file is compared with every entry, which takes an unoptimised build minutes.
    let file_count = if cfg!(debug_assertions) { 1000 } else { 10_000 };
    let directory = TempDirectory::new();
    for index in 0..file_count {
        directory.write_file(&format!("{index}.csv"), format!("v\n{index}\n"));
    }
    let command_line = format!(
        "density {} --state {}",
        directory.get_path("*.csv"),
        directory.get_path("state")
    );
    for already_counted in [0, 2 * file_count] {
        let output = run_with_limits(128, &command_line, "");
        assert_rows(&output.get_report(), 0..file_count);
        assert_eq!(
            output.get_input_record()["already_counted"],
            already_counted
        );
    }
}

#[test]
fn more_files_are_followed_than_there_are_descriptors() {
    const FILE_COUNT: u64 = 1100;
    let directory = TempDirectory::new();
    let create_file =
        |index| directory.write_file(&format!("{index}.log"), format_rows(index..index + 1));
    let paths: Vec<_> = (0..FILE_COUNT).map(create_file).collect();
    let args = [
        "density",
        "-f=v",
        &directory.get_path("*.log"),
        "--follow",
        "--every=200ms",
    ];
    let mut process = RunningProcess::spawn(build_limited_command(128, &args));
    process.wait_for_count(FILE_COUNT);
    for (index, path) in (FILE_COUNT..).zip(&paths) {
        append_text(path, format_rows(index..index + 1));
    }
    expect_rows(process, 0..2 * FILE_COUNT);
}

#[test]
fn decompression_takes_up_to_128_mebibytes() {
    let compress_zstd = |window_log| {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.window_log(window_log).unwrap();
        encoder.write_all(b"1\n").unwrap();
        encoder.finish().unwrap()
    };
    let compress_xz = |dictionary_log: u32| {
        use liblzma::stream::{Check, Filters, LzmaOptions, Stream};
        let mut options = LzmaOptions::new_preset(0).unwrap();
        let stream = Stream::new_stream_encoder(
            Filters::new().lzma2(options.dict_size(1 << dictionary_log)),
            Check::Crc32,
        );
        let mut encoder = liblzma::write::XzEncoder::new_stream(Vec::new(), stream.unwrap());
        encoder.write_all(b"1\n").unwrap();
        encoder.finish().unwrap()
    };
    for (accepted, refused) in [
        (compress_zstd(27), compress_zstd(28)),
        (compress_xz(26), compress_xz(27)),
    ] {
        assert_eq!(
            run_with_limits(256, "density", accepted).get_report()["count"],
            1
        );
        run_with_limits(128, "density", refused).assert_rejected(&["memory"]);
    }
}

#[test]
fn a_merge_of_files_takes_constant_memory() {
    let rows = join_lines(generate_normal(0.0, 1.0, 5000, 1));
    let state = run_with_limits(128, "density --save -", rows).stdout;
    let state_count = (if cfg!(debug_assertions) { 20 } else { 200 } << 20) / state.len();
    let report = run_with_limits(48, "merge -", state.repeat(state_count)).get_report();
    assert_eq!(report["count"], 5000 * state_count);
}
