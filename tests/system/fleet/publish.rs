//! Reports, alerts and states as MQTT messages.

use crate::servers::{BackgroundProcess, Broker, get_resident_kibibytes, split_args};
use crate::support::{RunningProcess, TempDirectory, generate_normal, join_lines, run_densight};
use serde_json::Value;

fn parse_messages(listener: &BackgroundProcess) -> Vec<(String, Value)> {
    let parse = |line: &str| {
        let (topic, record) = line.split_once(' ').unwrap();
        (topic.into(), serde_json::from_str(record).unwrap())
    };
    listener.read_log().lines().map(parse).collect()
}

#[test]
fn reports_are_the_json_records_and_labels_stay_one_level() {
    let broker = Broker::start();
    let listener = broker.start_listener("out/report/#");
    let args = format!(
        "density -f ms --by path --every 1h --worker w --publish {}",
        broker.format_url("out")
    );
    let output = run_densight(&split_args(&args), "path,ms\n/a/#,1\n+,2\n");
    listener.wait_for_log_text("\n", 3);

    let (topics, records): (Vec<_>, Vec<_>) = parse_messages(&listener).into_iter().unzip();
    assert_eq!(records, output.get_records());
    assert_eq!(
        topics,
        [
            "out/report/w/density/ms/%2B",
            "out/report/w/density/ms/%2Fa%2F%23",
            "out/report/w/input"
        ]
    );
    let state = broker.receive_message("out/state/w/+");
    assert_eq!(run_densight(&["merge", "-"], state).get_reports().len(), 2);
}

#[test]
fn alerts_raised_during_a_broker_outage_are_delivered_afterwards() {
    let broker = Broker::start();
    let listener = broker.start_listener("out/#");
    broker.get_process().send_signal("STOP");
    let url = broker.format_url("out");
    let args = format!("density --learn 2000 --worker w --publish {url} --publish-only alerts");
    let mut worker = RunningProcess::start(&split_args(&args));
    worker.write_stdin(
        join_lines(generate_normal(0.0, 1.0, 2500, 1))
            + &join_lines(generate_normal(30.0, 1.0, 500, 2)),
    );
    let alert = worker.wait_for_record(|record| record["type"] == "alert");
    broker.get_process().send_signal("CONT");
    let later = worker.close_stdin().get_records_of_type("alert");

    listener.wait_for_log_text("\n", 1 + later.len());
    let expected = [alert]
        .into_iter()
        .chain(later)
        .map(|alert| ("out/alert/w".into(), alert));
    assert_eq!(parse_messages(&listener), expected.collect::<Vec<_>>());
}

#[test]
fn a_frozen_or_dead_broker_neither_stalls_the_input_nor_grows_memory() {
    let mut broker = Broker::start();
    let args = format!(
        "density --method kde --every 2000 --publish {}",
        broker.format_url("out")
    );
    let mut worker = RunningProcess::start(&split_args(&args));
    let (block, mut rows) = (join_lines(generate_normal(0.0, 1.0, 2000, 1)), 0);
    let mut send_reports = |worker: &mut RunningProcess, reports| {
        for _ in 0..reports {
            worker.write_stdin(&block);
            rows += 2000;
            worker.wait_for_count(rows);
        }
        get_resident_kibibytes(worker.get_pid())
    };
    // The steps that a state repeats reach their size limit during these reports.
    let before = send_reports(&mut worker, 150);
    broker.receive_message("out/state/#");
    broker.get_process().send_signal("STOP");
    let frozen = send_reports(&mut worker, 100);
    broker.kill();
    let dead = send_reports(&mut worker, 100);
    // Each state is up to 1 MiB, so queueing them during either outage would exceed this bound.
    assert!(
        frozen.max(dead) < before + 16_384,
        "{before}, {frozen} and {dead} KiB"
    );

    broker.restart();
    let state = broker.receive_message("out/state/#");
    assert_eq!(
        run_densight(&["merge", "-"], state).get_report()["count"],
        rows
    );
}

#[test]
fn failed_final_publish_is_an_error_and_saves_the_state() {
    let mut broker = Broker::start();
    broker.kill();
    let (url, state) = (broker.format_url("out"), broker.files.get_path("state"));
    let output = run_densight(&["density", "--publish", &url, "--save", &state], "1\n2\n");
    output.assert_rejected(&["cannot reach", "not published"]);
    assert_eq!(
        run_densight(&["merge", &state], "").get_report()["count"],
        2
    );
}

#[test]
fn a_state_over_the_packet_limit_is_named_and_blocks_no_report() {
    let broker = Broker::start_with_settings(
        TempDirectory::new(),
        "allow_anonymous true\nmax_packet_size 10000",
    );
    let listener = broker.start_listener("out/report/w/input");
    let args = format!(
        "density --grid 0:1:2 --every 50ms --worker w --publish {}",
        broker.format_url("out")
    );
    let mut worker = RunningProcess::start(&split_args(&args));
    worker.write_stdin(join_lines(generate_normal(0.0, 1.0, 5000, 1)));
    listener.wait_for_log_text(r#""lines":5000"#, 2);
    worker
        .close_stdin()
        .assert_rejected(&["state is not published", "max_packet_size"]);
    listener.wait_for_log_text(r#""final":true"#, 1);
}

#[test]
fn subscribing_to_own_output_is_rejected() {
    let broker = Broker::start();
    for (command, filter) in [
        ("density", "#"),
        ("density", "$share/g/out/#"),
        ("merge", "out"),
    ] {
        let args = [
            command,
            &broker.format_url(filter),
            "--publish",
            &broker.format_url("out"),
        ];
        run_densight(&args, "").assert_rejected(&["read back in"]);
    }
}
