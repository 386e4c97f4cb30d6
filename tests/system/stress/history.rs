//! A history through repeated kills and log rotations.

use crate::support::{
    RunningProcess, TempDirectory, assert_near, join_lines, run_densight, wait_until,
};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

const KILL_COUNT: usize = 200;
const WRITES_PER_RUN: usize = 5;
const LINES_PER_WRITE: usize = 100;

fn check_kills_while_following(uses_state: bool) {
    let (directory, mut rng) = (
        TempDirectory::new(),
        Pcg64::seed_from_u64(uses_state.into()),
    );
    let (log, history, state) = (
        directory.write_file("app.log", ""),
        directory.get_path("history"),
        directory.get_path("state"),
    );
    let mut args = vec![
        "density",
        &log,
        "-f=v",
        "--time=ts",
        "--follow",
        "--history",
        &history,
        "--checkpoint=1ms",
    ];
    args.extend(["--state", &state].into_iter().filter(|_| uses_state));
    let (mut line_count, mut rotation_count) = (0, 0);
    let mut append_lines = || {
        let lines = (line_count..line_count + LINES_PER_WRITE)
            .map(|index| format!("ts={} v={index}", 1_700_000_000 + index));
        let mut file = File::options()
            .append(true)
            .create(true)
            .open(&log)
            .unwrap();
        file.write_all(join_lines(lines).as_bytes()).unwrap();
        line_count += LINES_PER_WRITE;
        line_count
    };
    let wait_for_history_count = |expected_count: usize| {
        wait_until("the history has every line", || {
            let output = run_densight(&["query", &history, "--method=kde"], "");
            let report = output
                .status
                .success()
                .then(|| output.get_reports().pop())??;
            (report["count"].as_u64()? >= expected_count as u64).then_some(report)
        })
    };

    // Files that were rotated before the first read are not part of the input.
    let first_run = RunningProcess::start(&args);
    wait_for_history_count(append_lines());
    first_run.stop_with_signal("KILL");
    for _ in 1..KILL_COUNT {
        let process = RunningProcess::start(&args);
        for _ in 0..WRITES_PER_RUN {
            append_lines();
            if rng.random_bool(0.03) {
                for index in (1..=rotation_count).rev() {
                    fs::rename(format!("{log}.{index}"), format!("{log}.{}", index + 1)).unwrap();
                }
                fs::rename(&log, format!("{log}.1")).unwrap();
                File::create(&log).unwrap();
                rotation_count += 1;
            }
            std::thread::sleep(Duration::from_micros(rng.random_range(0..40_000)));
        }
        let killed = process.stop_with_signal("KILL");
        assert_eq!(killed.status.code(), None, "{}", killed.stderr);
    }
    let (process, total_count) = (RunningProcess::start(&args), append_lines());
    wait_for_history_count(total_count);
    let final_reports = process.stop_with_signal("TERM").get_reports();
    for report in final_reports
        .into_iter()
        .filter(|_| uses_state)
        .chain([wait_for_history_count(total_count)])
    {
        assert_eq!(report["count"], total_count);
        assert_near(&report["mean"], (total_count - 1) as f64 / 2.0, 0.5);
    }
}

#[test]
fn history_counts_each_line_once_through_two_hundred_kills() {
    check_kills_while_following(false);
}

#[test]
fn history_and_state_agree_through_two_hundred_kills() {
    check_kills_while_following(true);
}
