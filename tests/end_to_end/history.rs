//! `--step`, `--history` and `densight query`, against the raw rows.

use crate::support::*;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use serde_json::Value;
use std::ops::Range;

/// 2024-03-04T00:00:00Z.
const MIDNIGHT: i64 = 1_709_510_400;
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const FLAGS: [&str; 6] = [
    "density",
    "-f=took",
    "--time=ts",
    "--by=route,host",
    "--method=kde",
    "--at=0",
];

#[derive(Clone, Copy)]
struct Request {
    second: i64,
    route: u8,
    host: u8,
    took: f64,
}

/// Generates requests at random seconds of `duration`, in time order.
fn generate_requests(row_count: usize, duration: i64) -> Vec<Request> {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
    let mut requests: Vec<_> = (generate_normal(3.0, 0.5, row_count, 2).into_iter())
        .map(|normal| Request {
            second: rng.random_range(0..duration),
            route: rng.random_range(0..2),
            host: rng.random_range(0..2),
            took: (normal.exp() * 1e3).round() / 1e3,
        })
        .collect();
    requests.sort_by_key(|request| request.second);
    requests
}

fn format_requests(requests: &[Request]) -> String {
    let format_request = |&Request {
                              second,
                              route,
                              host,
                              took,
                          }| {
        format!(
            "ts={} route=r{route} host=h{host} took={took}",
            MIDNIGHT + second
        )
    };
    join_lines(requests.iter().map(format_request))
}

fn record_history(history: &str, flags: &[&str], input: &str) -> ProcessOutput {
    run_densight(
        &[&FLAGS, &["--history", history][..], flags].concat(),
        input,
    )
}

fn query_history(history: &str, flags: &[&str]) -> ProcessOutput {
    run_densight(&[&["query", history], flags].concat(), "")
}

fn count_history_rows(history: &str) -> u64 {
    let reports = query_history(history, &["--by="]).get_reports();
    reports
        .iter()
        .map(|report| report["count"].as_u64().unwrap())
        .sum()
}

/// Returns the seconds after [`MIDNIGHT`] that `record` covers.
fn get_range(record: &Value) -> Range<i64> {
    get_number(&record["start"]) as i64 - MIDNIGHT..get_number(&record["end"]) as i64 - MIDNIGHT
}

fn list_step_records(output: &ProcessOutput) -> Vec<Value> {
    output
        .get_records()
        .into_iter()
        .filter(|record| record["start"].is_number() && record["final"] != true)
        .collect()
}

/// Asserts that `record` describes the requests in its range that have its labels.
#[track_caller]
fn assert_matches_requests(record: &Value, requests: &[Request]) {
    let has_label = |name: &str, value: String| {
        record["labels"]
            .get(name)
            .is_none_or(|label| *label == value)
    };
    let is_selected = |request: &&Request| {
        get_range(record).contains(&request.second)
            && has_label("route", format!("r{}", request.route))
            && has_label("host", format!("h{}", request.host))
    };
    let values: Vec<_> = requests
        .iter()
        .filter(is_selected)
        .map(|request| request.took)
        .collect();
    let count = values.len() as f64;
    assert_eq!(
        get_number(&record["count"]),
        count,
        "{:?}",
        get_range(record)
    );
    assert_near(&record["mean"], values.iter().sum::<f64>() / count, 1e-3);
    assert_near(
        &record["max"],
        values.iter().copied().fold(0.0, f64::max),
        1e-9,
    );
    for (probability, quantile) in record["quantiles"].as_object().unwrap() {
        let rank = values
            .iter()
            .filter(|&&value| value <= get_number(quantile))
            .count() as f64;
        let error = (rank - probability.parse::<f64>().unwrap() * count).abs();
        assert!(
            error <= 2e-3 * count + 3.0,
            "quantile {probability} is off by {error} of {count} rows"
        );
    }
}

#[test]
fn steps_of_a_file_have_one_record_each_in_any_row_order() {
    let (directory, mut requests) = (TempDirectory::new(), generate_requests(20_000, 3 * HOUR));
    for _ in 0..2 {
        let file = directory.write_file("log", format_requests(&requests));
        let records = list_step_records(&run_densight(
            &[&FLAGS[..], &[&file, "--step=1h"]].concat(),
            "",
        ));
        let expected_ranges = (0..12).map(|index| index / 4 * HOUR..(index / 4 + 1) * HOUR);
        assert!(records.iter().map(get_range).eq(expected_ranges));
        records
            .iter()
            .for_each(|record| assert_matches_requests(record, &requests));
        requests.shuffle(&mut rand_pcg::Pcg64::seed_from_u64(3));
    }
}

#[test]
fn live_step_has_a_record_once_a_later_row_arrives() {
    let mut process = RunningProcess::start(&["density", "-f=v", "--time=t", "--step=1m"]);
    process.write_stdin(format!(
        "t={MIDNIGHT} v=1\nt={} v=2\nt={} v=3\n",
        MIDNIGHT + 59,
        MIDNIGHT + 60
    ));
    let record = process.wait_for_record(|record| record["start"].is_number());
    assert_eq!((get_range(&record), &record["count"]), (0..60, &2.into()));
    assert!(
        list_step_records(&process.close_stdin())
            .iter()
            .map(get_range)
            .eq(std::iter::once(60..120))
    );
}

#[test]
fn every_model_has_steps() {
    let input = join_lines((0..600).map(|second| {
        format!(
            "t={} x={} y={}",
            MIDNIGHT + second,
            second % 7,
            second % 7 * 2
        )
    }));
    for (command, kind, series) in [
        ("regress", "regression", "y"),
        ("knn", "density", "y residual"),
    ] {
        let records = list_step_records(&run_densight(
            &[command, "-x=x", "-y=y", "--time=t", "--step=5m"],
            &input,
        ));
        assert_eq!(
            (
                &records[1]["type"],
                &records[1]["series"],
                &records[1]["count"]
            ),
            (&kind.into(), &series.into(), &300.into())
        );
    }
}

#[test]
fn query_answers_ranges_filters_and_regroupings() {
    let (directory, requests) = (TempDirectory::new(), generate_requests(30_000, 30 * HOUR));
    let (history, file) = (
        directory.get_path("history"),
        directory.write_file("log", format_requests(&requests)),
    );
    for _ in 0..2 {
        assert!(list_step_records(&record_history(&history, &[&file], "")).is_empty());
    }
    assert_eq!(count_history_rows(&history), 30_000);

    let range = [
        "--since=2024-03-04T02:10:30Z",
        "--until=2024-03-05T03:20:00Z",
    ];
    for (flags, series_count) in [
        (&[][..], 4),
        (&["--where=route = r1"], 2),
        (&["--by=host", "--where=route ~ ^r"], 2),
        (&["--by="], 1),
    ] {
        let reports = query_history(&history, &[&range, flags].concat()).get_reports();
        assert_eq!(reports.len(), series_count, "{flags:?}");
        for report in reports {
            assert_eq!(get_range(&report), 2 * HOUR + 600..27 * HOUR + 1200);
            assert_matches_requests(&report, &requests);
        }
    }
    let records = list_step_records(&query_history(
        &history,
        &["--step=6h", "--by=", "--quantiles=0.9"],
    ));
    assert_eq!(records.len(), 5);
    records
        .iter()
        .for_each(|record| assert_matches_requests(record, &requests));

    query_history(&history, &["--where=status = 200"])
        .assert_rejected(&["no label `status`", "host, route"]);
    let output = query_history(&history, &["--since=1h"]);
    assert!(
        output.get_reports().is_empty() && output.stderr.contains("2024-03-04T00:00:00Z"),
        "{}",
        output.stderr
    );
}

#[test]
fn old_steps_are_coarsened_and_deleted_only_by_retention() {
    let (directory, requests) = (TempDirectory::new(), generate_requests(2000, 20 * DAY));
    let [coarsened, expired] = ["coarsened", "expired"].map(|name| directory.get_path(name));
    record_history(&coarsened, &[], &format_requests(&requests)).get_stdout();
    assert_eq!(count_history_rows(&coarsened), 2000);
    let report = query_history(
        &coarsened,
        &[
            "--by=",
            "--since=2024-03-05T02:10:00Z",
            "--until=2024-03-22T03:20:00Z",
        ],
    )
    .get_report();
    assert_eq!(
        get_range(&report),
        DAY + 2 * HOUR..18 * DAY + 3 * HOUR + 1200
    );
    assert_matches_requests(&report, &requests);

    record_history(&expired, &["--retention=5d"], &format_requests(&requests)).get_stdout();
    let report = query_history(&expired, &["--by="]).get_report();
    assert_eq!(get_range(&report).start, 14 * DAY);
    assert_matches_requests(&report, &requests);
}

#[test]
fn query_reads_while_a_second_writer_is_refused() {
    let (directory, input) = (
        TempDirectory::new(),
        format_requests(&generate_requests(100, HOUR)),
    );
    let history = directory.get_path("history");
    let mut writer = RunningProcess::start(
        &[&FLAGS[..], &["--history", &history, "--checkpoint=20ms"]].concat(),
    );
    writer.write_stdin(&input);
    writer.wait_for_record(|record| record["used"] == 100);
    wait_until("the rows are committed", || {
        (count_history_rows(&history) == 100).then_some(())
    });
    record_history(&history, &[], &input).assert_rejected(&[&history, "another densight process"]);
    writer.stop_with_signal("KILL");
    assert_eq!(count_history_rows(&history), 100);
}

#[test]
fn foreign_newer_and_mismatched_files_are_refused_and_unchanged() {
    let (directory, input) = (
        TempDirectory::new(),
        format_requests(&generate_requests(100, HOUR)),
    );
    let [valid, newer, foreign] =
        ["valid", "newer", "foreign"].map(|name| directory.get_path(name));
    record_history(&valid, &[], &input).get_stdout();
    std::fs::copy(&valid, &newer).unwrap();
    for (path, statement) in [
        (&newer, "PRAGMA user_version = 2"),
        (&foreign, "CREATE TABLE notes (text)"),
    ] {
        rusqlite::Connection::open(path)
            .unwrap()
            .execute_batch(statement)
            .unwrap();
    }
    let text = directory.write_file("text", &input);
    for (path, cause) in [
        (&newer, "newer densight"),
        (&foreign, "not a densight history"),
        (&text, "not a densight history"),
    ] {
        let bytes = std::fs::read(path).unwrap();
        record_history(path, &[], &input).assert_rejected(&[path, cause]);
        query_history(path, &[]).assert_rejected(&[path, cause]);
        assert_eq!(std::fs::read(path).unwrap(), bytes);
    }
    record_history(&valid, &["--step=1h"], &input).assert_rejected(&["--step mismatch"]);
    run_densight(&["density", "-f=took", "--history", &valid], &input)
        .assert_rejected(&["--by mismatch"]);
    assert_eq!(count_history_rows(&valid), 100);
}

#[test]
fn failed_write_is_an_error_and_a_rerun_counts_every_line_once() {
    let (directory, requests) = (TempDirectory::new(), generate_requests(40_000, DAY));
    let [history, state] = ["history", "state"].map(|name| directory.get_path(name));
    let file = directory.write_file("log", format_requests(&requests[..100]));
    let args = [
        &FLAGS[..],
        &[&file, "--history", &history, "--state", &state],
    ]
    .concat();
    run_densight(&args, "").get_stdout();
    directory.write_file("log", format_requests(&requests));
    // A file size limit fails writes as a full disk does.
    run_command(
        build_command_with_setup("trap '' XFSZ; ulimit -f 1000", &args),
        "",
    )
    .assert_rejected(&["cannot write to", &history]);
    assert_eq!(count_history_rows(&history), 100);
    let reports = run_densight(&args, "").get_reports();
    assert_eq!(
        reports
            .iter()
            .map(|report| get_number(&report["count"]))
            .sum::<f64>(),
        40_000.0
    );
    assert_eq!(count_history_rows(&history), 40_000);
}

#[test]
fn history_of_the_first_schema_version_opens() {
    let directory = TempDirectory::new();
    let history = directory.write_file("history", include_bytes!("../fixtures/history-v1.db"));
    let report = query_history(&history, &["--by="]).get_report();
    assert_eq!(
        (get_range(&report), &report["count"], &report["mean"]),
        (0..1020, &1000.into(), &499.5.into())
    );
    record_history(
        &history,
        &[],
        &format_requests(&generate_requests(100, HOUR)),
    )
    .get_stdout();
    assert_eq!(count_history_rows(&history), 1100);
}

#[test]
fn query_rejects_rules() {
    let directory = TempDirectory::new();
    let history = directory.write_file("history", include_bytes!("../fixtures/history-v1.db"));
    run_densight(&["query", &history, "--rule=p99 > 1"], "").assert_rejected(&["--rule"]);
}

#[test]
fn series_that_spans_several_write_groups_counts_each_row_once() {
    // A step of 30 rows takes about 1,200 bytes, and a group has 4 MiB.
    const ROW_COUNT: usize = 5000 * 30;
    let directory = TempDirectory::new();
    let rows = (0..).zip(generate_normal(0.0, 1.0, ROW_COUNT, 1));
    let rows = rows.map(|(row, x)| format!("{},{x},{}", MIDNIGHT + 2 * row, x + 5.0));
    let log = directory.write_file("log", format!("ts,x,y\n{}", join_lines(rows)));
    let history = directory.get_path("history");
    let args = [
        "regress",
        "-x=x",
        "-y=y",
        "--checkpoint=1h",
        "--history",
        &history,
        &log,
    ];
    run_densight(&args, "").get_stdout();
    let report = run_densight(&["query", &history], "").get_report();
    assert_eq!(report["count"], ROW_COUNT);
}
