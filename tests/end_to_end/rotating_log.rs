//! A log that is rotated at random, and runs that follow it.

// The stress tests use a subset.
#![allow(dead_code)]

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::ops::Range;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::Value;

use crate::support::{
    ProcessOutput, RunningProcess, TempDirectory, assert_near, join_lines, run_densight,
};

pub fn compress_gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn open_for_append(path: &str) -> File {
    OpenOptions::new().append(true).open(path).unwrap()
}

/// One line for each number, so that the count and the mean reveal a lost or repeated line.
pub fn format_rows(range: Range<u64>) -> String {
    join_lines(range.map(|number| format!("n={number} v={number}")))
}

pub fn append_text(path: &str, text: impl AsRef<[u8]>) {
    open_for_append(path).write_all(text.as_ref()).unwrap();
}

#[track_caller]
pub fn assert_rows(report: &Value, range: Range<u64>) {
    assert_eq!(report["count"], range.end - range.start);
    assert_near(
        &report["mean"],
        (range.start + range.end - 1) as f64 / 2.0,
        1e-6 * range.end as f64,
    );
}

pub fn run_with_state(directory: &TempDirectory, inputs: &[&str]) -> ProcessOutput {
    let state = directory.get_path("state");
    run_densight(
        &[
            &["density", "-f=v", "--method=kde", "--state", &state],
            inputs,
        ]
        .concat(),
        "",
    )
}

pub fn start_following(args: &[&str]) -> RunningProcess {
    RunningProcess::start(
        &[
            &[
                "density",
                "-f=v",
                "--method=kde",
                "--follow",
                "--every=30ms",
            ],
            args,
        ]
        .concat(),
    )
}

/// Waits for the rows of `range`, stops the process, and asserts that no other rows arrived.
#[track_caller]
pub fn expect_rows(mut process: RunningProcess, range: Range<u64>) -> ProcessOutput {
    process.wait_for_record(|record| record["count"].as_u64() >= Some(range.end - range.start));
    let output = process.stop_with_signal("TERM");
    assert_rows(&output.get_report(), range);
    output
}

/// A log that is written and rotated at random.
pub struct RotatingLog<'a> {
    directory: &'a TempDirectory,
    pub path: String,
    writer: File,
    /// The rotated files that are not compressed yet.
    uncompressed_paths: Vec<String>,
    rotation_count: u32,
    pub row_count: u64,
    pub rng: Pcg64,
}

impl<'a> RotatingLog<'a> {
    pub fn new(directory: &'a TempDirectory, seed: u64) -> Self {
        let path = directory.write_file("app.log", format_rows(0..1));
        Self {
            directory,
            writer: open_for_append(&path),
            path,
            uncompressed_paths: Vec::new(),
            rotation_count: 0,
            row_count: 1,
            rng: Pcg64::seed_from_u64(seed),
        }
    }

    /// Writes rows in two parts, so that a reader can see a partial line.
    fn write_rows(&mut self) {
        let start = self.row_count;
        self.row_count += 1 << self.rng.random_range(0..10);
        let text = format_rows(start..self.row_count);
        let (first, second) = text.split_at(self.rng.random_range(0..text.len()));
        for part in [first, second] {
            self.writer.write_all(part.as_bytes()).unwrap();
            std::thread::sleep(Duration::from_millis(self.rng.random_range(0..20)));
        }
    }

    pub fn apply_random_step(&mut self) {
        let step = self.rng.random_range(0..8);
        if step >= 3 {
            return self.write_rows();
        } else if step == 2 {
            for path in self.uncompressed_paths.drain(..) {
                fs::write(
                    format!("{path}.gz"),
                    compress_gzip(fs::read(&path).unwrap()),
                )
                .unwrap();
                fs::remove_file(path).unwrap();
            }
            return;
        }
        self.rotation_count += 1;
        let rotated_path = self
            .directory
            .get_path(&format!("app.log.{}", self.rotation_count));
        if step == 0 {
            fs::copy(&self.path, &rotated_path).unwrap();
            std::thread::sleep(Duration::from_millis(self.rng.random_range(0..20)));
            self.writer.set_len(0).unwrap();
        } else {
            fs::rename(&self.path, &rotated_path).unwrap();
            File::create(&self.path).unwrap();
            // The writer reopens its path late.
            self.write_rows();
            self.writer = open_for_append(&self.path);
        }
        self.uncompressed_paths.push(rotated_path);
    }
}

/// Follows a randomly rotated log through `restart_count` stops and kills.
pub fn run_random_schedule(seed: u64, restart_count: usize) {
    let directory = TempDirectory::new();
    let (mut log, state) = (
        RotatingLog::new(&directory, seed),
        directory.get_path("state"),
    );
    let input = if seed.is_multiple_of(2) {
        log.path.clone()
    } else {
        format!("{}*", log.path)
    };
    let args = [&input, "--state", &state, "--checkpoint=5ms"];
    expect_rows(start_following(&args), 0..1);
    for _ in 0..restart_count {
        let mut process = start_following(&args);
        process.wait_for_record(|_| true);
        (0..log.rng.random_range(0..10)).for_each(|_| log.apply_random_step());
        process.stop_with_signal(if log.rng.random_bool(0.7) {
            "KILL"
        } else {
            "TERM"
        });
        (0..log.rng.random_range(0..4)).for_each(|_| log.apply_random_step());
    }
    println!("seed {seed}");
    expect_rows(start_following(&args), 0..log.row_count);
    // A finite run reads whatever the last one had not reached.
    assert_rows(
        &run_with_state(&directory, &[&input]).get_report(),
        0..log.row_count,
    );
}
