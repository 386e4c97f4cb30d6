//! Time in a live merge: its history, and workers with skewed clocks.

use crate::servers::{Broker, split_args};
use crate::support::{RunningProcess, TempDirectory, join_lines, run_densight};
use std::ops::Range;

const MIDNIGHT: u64 = 1_709_510_400;

fn format_rows(seconds: Range<u64>) -> String {
    join_lines(seconds.map(|second| format!("ts={} v={}", MIDNIGHT + second, second % 100)))
}

#[test]
fn history_of_a_merge_counts_each_row_once_across_restarts() {
    let (broker, directory) = (Broker::start(), TempDirectory::new());
    let (fleet, history) = (broker.format_url("fleet"), directory.get_path("history"));
    for (worker, expected_count) in [("a", 600), ("b", 1200), ("c", 1800)] {
        let command = format!("density -f v --time ts --publish {fleet} --worker {worker}");
        run_densight(&split_args(&command), format_rows(0..600)).get_stdout();
        let mut merge =
            RunningProcess::start(&["merge", &fleet, "--every=50ms", "--history", &history]);
        merge.wait_for_count(expected_count);
        merge.stop_with_signal("TERM").get_stdout();
        assert_eq!(
            run_densight(&["query", &history], "").get_report()["count"],
            expected_count
        );
    }
    let range = [
        "--since=2024-03-04T00:02:00Z",
        "--until=2024-03-04T00:03:00Z",
    ];
    assert_eq!(
        run_densight(&[&["query", &history], &range[..]].concat(), "").get_report()["count"],
        180
    );
}

#[test]
fn worker_with_a_skewed_clock_expires_no_other_worker() {
    let broker = Broker::start();
    let fleet = broker.format_url("fleet");
    let mut merge = RunningProcess::start(&["merge", &fleet, "--every=50ms"]);
    let [mut ahead, mut behind] = ["ahead", "behind"].map(|worker| {
        let command = format!(
            "density -f v --time ts --window 10m --every 10 --publish {fleet} --worker {worker}"
        );
        RunningProcess::start(&split_args(&command))
    });
    ahead.write_stdin(format_rows(900..1000));
    merge.wait_for_count(100);
    behind.write_stdin(format_rows(0..10));
    merge.wait_for_record(|record| record["workers"]["behind"].is_number());
    behind.write_stdin(format_rows(10..20));
    merge.wait_for_count(120);
}
