//! Long runs, repeated kills and repeated reconnections.

use crate::port::{create_port, wait_until_opened};
use crate::support::{
    RunningProcess, TempDirectory, assert_near, generate_normal, get_number, join_lines,
    run_densight, wait_until,
};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

/// Returns the peak resident set size of the process, in KiB.
fn get_peak_kibibytes(live: &RunningProcess) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", live.get_pid())).unwrap();
    let mut words = status
        .split_whitespace()
        .skip_while(|&word| word != "VmHWM:");
    words.nth(1).unwrap().parse().unwrap()
}

#[test]
fn memory_is_constant_on_unbounded_input() {
    const BLOCK_ROWS: usize = 100_000;
    // A billion rows take a release build a few seconds.
    let blocks = if cfg!(debug_assertions) { 100 } else { 10_000 };
    let values = generate_normal(20.0, 3.0, BLOCK_ROWS, 1);
    let values = values.iter().map(|value| (value * 1e4).round() / 1e4);
    let (text, mean) = (
        join_lines(values.clone()),
        values.sum::<f64>() / BLOCK_ROWS as f64,
    );

    let mut live = RunningProcess::start(&["density", "--every=50ms"]);
    let [early, late] = [1, 2].map(|halves| {
        (0..blocks / 2).for_each(|_| live.write_stdin(&text));
        live.wait_for_count((halves * blocks / 2 * BLOCK_ROWS) as u64);
        get_peak_kibibytes(&live)
    });
    assert!(late < early + 8192 && late < 65_536, "{early}, {late} KiB");
    assert_near(&live.close_stdin().get_report()["mean"], mean, 1e-5 * mean);
}

#[test]
fn each_line_counts_once_through_two_hundred_kills() {
    const KILL_COUNT: usize = 200;
    const LINES_PER_RUN: usize = 500;
    let (directory, mut rng) = (TempDirectory::new(), Pcg64::seed_from_u64(1));
    let (path, state) = (directory.write_file("log", ""), directory.get_path("state"));
    let mut log = File::options().append(true).open(&path).unwrap();
    let resume = ["density", &path, "--follow", "--state", &state];
    let args = [&resume[..], &["--checkpoint=1ms", "--every=20ms"]].concat();

    let mut saved = 0.0;
    for kill in 0..KILL_COUNT {
        let live = RunningProcess::start(&args);
        for first in (kill * LINES_PER_RUN..)
            .step_by(100)
            .take(LINES_PER_RUN / 100)
        {
            log.write_all(join_lines(first..first + 100).as_bytes())
                .unwrap();
            std::thread::sleep(Duration::from_micros(rng.random_range(0..20_000)));
        }
        let killed = live.stop_with_signal("KILL");
        assert_eq!(killed.status.code(), None, "{}", killed.stderr);
        if fs::exists(&state).unwrap() {
            // The values increase from 0, so a lost or repeated line makes max differ from count - 1.
            for report in run_densight(&["merge", &state, "--method=kde"], "").get_reports() {
                let count = get_number(&report["count"]);
                assert!(count >= saved && get_number(&report["max"]) == count - 1.0);
                saved = count;
            }
        }
    }
    assert!(saved > 0.0, "no run reached a checkpoint");
    let (mut live, total) = (
        RunningProcess::start(&args),
        (KILL_COUNT * LINES_PER_RUN + 1) as u64,
    );
    writeln!(log, "{}", total - 1).unwrap();
    live.wait_for_count(total);
    let report = live.stop_with_signal("TERM").get_report();
    assert_eq!(report["count"], total);
    assert_near(&report["mean"], (total - 1) as f64 / 2.0, 0.1);
}

#[test]
fn a_hundred_replugs_leak_no_descriptor_or_thread() {
    let directory = TempDirectory::new();
    let link = directory.get_path("port");
    let mut device = create_port(&link);
    let mut live = RunningProcess::start(&["density", &link, "--every=10ms"]);
    let process = live.get_pid();
    let count_resources = || {
        let list_entries =
            |subdirectory| fs::read_dir(format!("/proc/{process}/{subdirectory}")).unwrap();
        ["fd", "task"].map(|subdirectory| list_entries(subdirectory).count())
    };
    let mut initial_counts = None;
    for connection_count in 1..=101 {
        wait_until_opened(&device);
        device.write_all(b"\n1\n").unwrap();
        live.wait_for_count(connection_count);
        let baseline_counts = *initial_counts.get_or_insert_with(count_resources);
        wait_until(
            "descriptor and thread counts are at most their initial values",
            || {
                let current_counts = count_resources();
                (current_counts[0] <= baseline_counts[0] && current_counts[1] <= baseline_counts[1])
                    .then_some(())
            },
        );
        fs::remove_file(&link).unwrap();
        device = create_port(&link);
    }
    assert_eq!(live.stop_with_signal("TERM").get_report()["count"], 101);
}
