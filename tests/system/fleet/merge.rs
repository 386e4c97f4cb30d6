//! `densight merge mqtt://...` with workers that start, stop and crash.

use crate::servers::{Broker, split_args};
use crate::support::{
    RunningProcess, assert_near, generate_normal, get_number, join_lines, run_densight,
};
use serde_json::Value;

const SHARED_SUBSCRIPTION: &str = "$share/workers/readings";
const ROWS_PER_ROUND: usize = 1500;

fn start_merge(broker: &Broker) -> RunningProcess {
    RunningProcess::start(&["merge", &broker.format_url("fleet"), "--every", "50ms"])
}

fn start_worker(broker: &Broker, input: &str, flags: &str) -> RunningProcess {
    let fleet = broker.format_url("fleet");
    RunningProcess::start(&split_args(&format!(
        "density {input} --every 50ms --publish {fleet} {flags}"
    )))
}

/// Waits for a report on `series` with `count` rows.
fn wait_for_series_count(merge: &mut RunningProcess, series: &str, count: usize) {
    merge.wait_for_record(|record| record["series"] == series && record["count"] == count);
}

fn find_series<'a>(reports: &'a [Value], name: &str) -> &'a Value {
    reports
        .iter()
        .find(|report| report["series"] == name)
        .unwrap()
}

/// Each row also has a field named after its round, whose count is the number of that round's rows delivered.
#[test]
fn three_workers_match_single_pass_except_rows_in_flight_at_a_crash() {
    let mut broker = Broker::start();
    let shared = broker.format_url(SHARED_SUBSCRIPTION);
    let mut merge = start_merge(&broker);
    let mut workers: Vec<_> = (0..3).map(|_| start_worker(&broker, &shared, "")).collect();
    broker.wait_for_subscribers(SHARED_SUBSCRIPTION, 3);
    let mut sent = Vec::new();
    let mut send = |broker: &Broker, round: &str, size| {
        let values = generate_normal(50.0, 5.0, size, sent.len() as u64);
        broker.send_lines(
            "readings",
            &join_lines(values.iter().map(|v| format!("v={v} {round}=1"))),
        );
        sent.extend(values);
    };

    send(&broker, "first", ROWS_PER_ROUND);
    wait_for_series_count(&mut merge, "first", ROWS_PER_ROUND);
    send(&broker, "at_kill", 30);
    workers.remove(0).stop_with_signal("KILL");
    workers.push(start_worker(&broker, &shared, ""));
    broker.wait_for_subscribers(SHARED_SUBSCRIPTION, 4);
    send(&broker, "second", ROWS_PER_ROUND);
    wait_for_series_count(&mut merge, "second", ROWS_PER_ROUND);
    send(&broker, "at_restart", 30);
    broker.restart();
    broker.wait_for_subscribers(SHARED_SUBSCRIPTION, 3);
    send(&broker, "third", ROWS_PER_ROUND);
    wait_for_series_count(&mut merge, "third", ROWS_PER_ROUND);

    let reports = merge.stop_with_signal("TERM").get_reports();
    for round in ["first", "second", "third"] {
        assert_eq!(find_series(&reports, round)["count"], ROWS_PER_ROUND);
    }
    let count_delivered = |round| {
        let report = reports.iter().find(|report| report["series"] == round);
        report.map_or(0.0, |report| get_number(&report["count"]))
    };
    // The killed worker received a third of its round.
    assert!(
        (20.0..=30.0).contains(&count_delivered("at_kill"))
            && count_delivered("at_restart") <= 30.0
    );
    let fleet = find_series(&reports, "v");
    let lost = 60.0 - count_delivered("at_kill") - count_delivered("at_restart");
    assert_eq!(get_number(&fleet["count"]), sent.len() as f64 - lost);
    for (p, quantile) in fleet["quantiles"].as_object().unwrap() {
        let below = sent
            .iter()
            .filter(|&&value| value <= get_number(quantile))
            .count();
        let error = (below as f64 / sent.len() as f64 - p.parse::<f64>().unwrap()).abs();
        assert!(error <= 1e-3 + lost / sent.len() as f64, "{error} at {p}");
    }
}

#[test]
fn a_worker_that_resumes_loses_only_the_rows_since_its_checkpoint() {
    let broker = Broker::start();
    let mut merge = start_merge(&broker);
    let state = broker.files.get_path("state");
    // A changed `--worker` name, as after a container restart, must not create a second origin.
    let resume = |name| {
        start_worker(
            &broker,
            "-",
            &format!("--state {state} --checkpoint 1h --worker {name}"),
        )
    };
    run_densight(&["density", "--save", &state], join_lines(1..=100)).get_report();

    let mut worker = resume("a");
    worker.write_stdin(join_lines(101..=150));
    merge.wait_for_count(150);
    worker.stop_with_signal("KILL");
    let mut worker = resume("b");
    worker.write_stdin(join_lines(151..=170));
    merge.wait_for_count(120);
    assert_eq!(worker.close_stdin().get_report()["count"], 120);

    let mut worker = resume("c");
    worker.write_stdin("1000\n");
    let report = merge.wait_for_record(|record| record["max"] == 1000.0);
    assert_eq!(report["count"], 121);
}

#[test]
fn a_worker_that_reads_its_file_again_replaces_its_earlier_state() {
    let broker = Broker::start();
    let mut merge = start_merge(&broker);
    for rows in [100, 130] {
        let log = broker.files.write_file("readings", join_lines(1..=rows));
        let _killed_at_the_end = start_worker(&broker, &log, "--follow");
        let report = merge.wait_for_record(|record| record["max"] == f64::from(rows));
        assert_eq!(report["count"], rows);
    }
}

#[test]
fn duplicate_stale_and_incompatible_states_are_ignored() {
    let broker = Broker::start();
    let mut merge = start_merge(&broker);
    broker.wait_for_subscribers("fleet/state/#", 1);
    let mut worker = start_worker(&broker, "-", "");
    worker.write_stdin(join_lines(1..=10));
    merge.wait_for_count(10);
    let early = broker.receive_message("fleet/state/#");
    worker.write_stdin(join_lines(11..=30));
    worker.close_stdin().get_report();
    merge.wait_for_count(30);
    let last = broker.receive_message("fleet/state/#");

    let windowed = run_densight(&split_args("density --window 5 --save -"), "7\n").stdout;
    for payload in [&last, &early, &last, &windowed, &last[..last.len() / 2]] {
        broker.send_message("fleet/state/relayed/copy", payload);
    }
    merge.wait_for_record(|record| record["skipped"] == 2);
    let output = merge.stop_with_signal("TERM");
    assert_eq!(output.get_report()["count"], 30);
    assert_near(&output.get_report()["mean"], 15.5, 1e-4);
    assert!(
        output.stderr.contains("another --window"),
        "{}",
        output.stderr
    );
}

#[test]
fn merge_receives_retained_states_until_they_are_removed() {
    let broker = Broker::start();
    for (name, rows) in [("a", "1\n2\n"), ("b", "3\n")] {
        run_densight(
            &[
                "density",
                "--worker",
                name,
                "--publish",
                &broker.format_url("fleet"),
            ],
            rows,
        )
        .get_report();
    }
    assert_eq!(broker.receive_message("fleet/index/+/a/+"), b"indexed");
    let saved = broker.files.get_path("sum");
    let mut merge = RunningProcess::start(&[
        "merge",
        &broker.format_url("fleet/#"),
        "--every",
        "50ms",
        "--save",
        &saved,
    ]);
    merge.wait_for_count(3);
    let port = broker.port;
    let retire = format!("-h 127.0.0.1 -p {port} -t fleet/state/a/+ --remove-retained -F %t");
    let _retiring = crate::servers::BackgroundProcess::start(
        "mosquitto_sub",
        &split_args(&retire),
        broker.files.get_path("retired"),
    );
    merge.wait_for_count(1);
    let workers = &merge.stop_with_signal("INT").get_input_record()["workers"];
    assert!(
        workers["a"].is_null() && workers["b"].is_number(),
        "{workers}"
    );
    assert_eq!(
        run_densight(&["merge", &saved], "").get_report()["max"],
        3.0
    );
}

#[test]
fn restarted_intermediate_merge_is_counted_once_upstream() {
    let broker = Broker::start();
    let (site, mut top_level_merge) = (broker.format_url("site"), start_merge(&broker));
    for count in [2, 4] {
        run_densight(&["density", "--publish", &site], format!("1\n{count}\n")).get_report();
        let _tier = RunningProcess::start(&[
            "merge",
            &site,
            "--every",
            "50ms",
            "--publish",
            &broker.format_url("fleet"),
        ]);
        top_level_merge.wait_for_record(|record| {
            record["max"] == f64::from(count) && record["count"] == count
        });
    }
}
