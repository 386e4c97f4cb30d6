//! The documented limits of MQTT inputs, of workers and of a live merge, under memory and CPU time limits.

use crate::servers::{Broker, split_args};
use crate::support::*;
use densight::mqtt::{Address, Connection, StatePublisher};
use densight::state::format::read_state;
use rumqttc::{AsyncClient, PublishOptions};

const MIB: usize = 1 << 20;

fn start_with_limits(mebibytes: usize, command_line: &str) -> RunningProcess {
    RunningProcess::spawn(build_limited_command(mebibytes, &split_args(command_line)))
}

/// Starts a broker that drops nothing.
fn start_unlimited_broker() -> Broker {
    Broker::start_with_settings(
        TempDirectory::new(),
        "allow_anonymous true\nmax_queued_messages 1000000",
    )
}

/// Starts a broker that, from version 2.0.16, drops retained states however fast they are read.
fn start_dropping_broker() -> Broker {
    Broker::start_with_settings(
        TempDirectory::new(),
        "allow_anonymous true\nmax_queued_messages 50",
    )
}

/// Runs `publish` on one connection, since a process for each message would take minutes.
fn run_client(broker: &Broker, publish: impl AsyncFn(&AsyncClient) -> anyhow::Result<()>) {
    let connection =
        Connection::new(&Address::parse_prefix(&broker.format_url("unused")).unwrap()).unwrap();
    let client =
        connection.run_with_reconnect(publish, async |_| Ok(()), async |notice| panic!("{notice}"));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    runtime.unwrap().block_on(client).unwrap();
}

fn send_messages(broker: &Broker, count: usize, build_message: impl Fn(usize) -> (String, String)) {
    run_client(broker, async |client| {
        for (topic, payload) in (0..count).map(&build_message) {
            let receipt = client
                .publish_tracked(topic, payload, PublishOptions::at_least_once())
                .await?;
            receipt.wait_completion_async().await?;
        }
        Ok(())
    });
}

/// Retains a state of one row for each worker. Six labels make it large, but cheap to merge.
fn retain_states(broker: &Broker, worker_count: usize, label_bytes: usize, is_indexed: bool) {
    let labels = ('a'..='f').map(|name| format!(" {name}={}", "x".repeat(label_bytes)));
    let row = "v=1".to_owned() + &labels.collect::<String>();
    let state = run_densight(&split_args("density -f v --by a,b,c,d,e,f --save -"), row).stdout;
    run_client(broker, async |client| {
        for worker in 0..worker_count {
            let topic = format!("fleet/state/w{worker}/0");
            let rejection = StatePublisher::default()
                .publish_state(client, &topic, &state, is_indexed, false)
                .await?;
            assert_eq!(rejection, None);
        }
        Ok(())
    });
}

/// Returns the first complete `input` record. The timeout restarts whenever more states arrive.
fn wait_until_complete(merge: &mut RunningProcess) -> serde_json::Value {
    let mut input = serde_json::Value::Null;
    while input.is_null() || input["incomplete"] == true {
        input = merge.wait_for_record(|record| {
            record["type"] == "input"
                && (record["lines"] != input["lines"] || record["incomplete"].is_null())
        });
    }
    input
}

#[test]
fn a_message_has_up_to_a_mebibyte_and_a_topic_up_to_a_kibibyte() {
    let broker = start_unlimited_broker();
    let mut process = start_with_limits(
        256,
        &format!(
            "density {} -f v --pool-topics --every 50ms",
            broker.format_url("in/#")
        ),
    );
    broker.wait_for_subscribers("in/#", 1);
    let sizes = [
        (1024, MIB),
        (1025, 20),
        (60_000, 20),
        (4, MIB + 1),
        (4, 40 * MIB),
        (4, 20),
    ];
    send_messages(&broker, sizes.len(), |index| {
        let (topic_length, payload_length) = sizes[index];
        (
            "in/".to_owned() + &"t".repeat(topic_length - 3),
            "v=1 padding=".to_owned() + &"x".repeat(payload_length - 12),
        )
    });
    let input = process.wait_for_record(|record| record["lines"] == sizes.len());
    assert_eq!(input["used"], 2);
    assert_eq!(
        input["reasons"],
        serde_json::json!({"topic longer than 1 KiB": 2, "message longer than 1 MiB": 2})
    );
}

#[test]
fn topics_past_the_first_10000_are_read_without_an_earlier_header() {
    let broker = start_unlimited_broker();
    let mut process = start_with_limits(
        256,
        &format!(
            "density {} -f v --pool-topics --every 200ms",
            broker.format_url("in/#")
        ),
    );
    broker.wait_for_subscribers("in/#", 1);
    send_messages(&broker, 15_000, |index| {
        (format!("in/{index}"), "other,v\n0,1".into())
    });
    send_messages(&broker, 2, |index| {
        (format!("in/{}", 10_000 - index), "0,2".into())
    });
    assert_eq!(
        process.wait_for_record(|record| record["max"] == 2.0)["count"],
        15_001
    );
}

#[test]
fn a_backlog_of_messages_takes_bounded_memory() {
    const MESSAGE_COUNT: usize = 200;
    let broker = start_unlimited_broker();
    let mut process = start_with_limits(
        160,
        &format!("density {} -f v --every 200ms", broker.format_url("in")),
    );
    broker.wait_for_subscribers("in", 1);
    process.send_signal("STOP");
    send_messages(&broker, MESSAGE_COUNT, |_| {
        ("in".into(), "x".repeat(1_000_000))
    });
    process.send_signal("CONT");
    process.wait_for_record(|record| record["lines"] == MESSAGE_COUNT);
}

#[test]
fn a_merge_keeps_up_to_10000_states() {
    let broker = Broker::start();
    retain_states(&broker, 10_050, 1, true);
    let mut merge = start_with_limits(
        256,
        &format!("merge {} --every 5s", broker.format_url("fleet")),
    );
    wait_until_complete(&mut merge);
    let output = merge.stop_with_signal("TERM");
    assert_eq!(output.get_report()["count"], 10_000);
    assert_eq!(output.get_input_record()["reasons"]["too many workers"], 50);
}

#[test]
fn a_restarted_merge_gets_all_3000_retained_states() {
    let broker = start_dropping_broker();
    retain_states(&broker, 3000, 1000, true);
    for filter in ["fleet", "fleet/#"] {
        let mut merge = start_with_limits(
            512,
            &format!("merge {} --every 5s", broker.format_url(filter)),
        );
        let input = wait_until_complete(&mut merge);
        assert_eq!(input["used"], 3000);
        assert_eq!(merge.stop_with_signal("TERM").get_report()["count"], 3000);
    }
}

#[test]
fn a_merge_of_states_without_an_index_is_complete_or_says_that_it_is_not() {
    for worker_count in [20, 3000] {
        let broker = start_dropping_broker();
        retain_states(&broker, worker_count, 1000, false);
        let mut merge = start_with_limits(
            512,
            &format!("merge {} --every 5s", broker.format_url("fleet")),
        );
        let is_complete = |record: &serde_json::Value| {
            record["type"] == "input" && record["incomplete"].is_null()
        };
        let input = merge.wait_for_record(|record| {
            is_complete(record)
                || (record["type"] == "input" && worker_count > 1000 && has_given_up(&broker))
        });
        assert!(
            input["used"] == worker_count || input["incomplete"] == true,
            "{}",
            input["used"]
        );
    }
}

/// Whether a merge has made its first subscription and its four further attempts.
fn has_given_up(broker: &Broker) -> bool {
    broker
        .get_process()
        .read_log()
        .matches(" fleet/state/#\n")
        .count()
        == 5
}

#[test]
fn the_latest_10000_alerts_wait_for_a_broker() {
    const ROW_COUNT: usize = 10_500;
    let broker = start_unlimited_broker();
    let listener = broker.start_listener("out/alert/#");
    broker.get_process().send_signal("STOP");
    let flags = [
        "--publish",
        &broker.format_url("out"),
        "--publish-only=alerts",
    ];
    let args = [&ALTERNATING_ALERT_FLAGS[..], &flags].concat();
    let mut worker = RunningProcess::spawn(build_limited_command(256, &args));
    worker.write_stdin(generate_alerting_rows(ROW_COUNT));
    worker.wait_for_record(|record| record["type"] == "input" && record["used"] == ROW_COUNT);
    worker.wait_for_record(|record| record["type"] == "input");
    broker.get_process().send_signal("CONT");

    listener.wait_for_log_text(&format!(r#""row":{ROW_COUNT},"#), 1);
    let stderr = worker.close_stdin().stderr;
    assert!(stderr.contains("500 alerts dropped"), "{stderr}");
    let log = listener.read_log();
    assert_eq!(log.lines().count(), 10_000);
    assert!(log.lines().next().unwrap().contains(r#""row":501,"#));
}

#[test]
fn a_topic_level_has_the_first_200_bytes_of_a_name() {
    let broker = Broker::start();
    let listener = broker.start_listener("out/report/w/density/#");
    let (label, url) = ("x".repeat(300), broker.format_url("out"));
    let mut worker = start_with_limits(
        128,
        &format!("density -f v --by k --publish {url} --worker w"),
    );
    worker.write_stdin(format!("k={label} v=1\n"));
    listener.wait_for_log_text(&format!("out/report/w/density/v/{} ", &label[..200]), 1);
    listener.wait_for_log_text(&format!(r#""k":"{label}""#), 1);
}

/// Rows in `step_count` steps of a minute, each of which takes about 350 bytes of a state.
fn format_steps(step_count: usize) -> String {
    let values = generate_normal(0.0, 1.0, 30 * step_count, 1);
    let format_row = |(row, value)| format!("ts={} v={value:.9}", 1_700_000_040 + 2 * row);
    join_lines(values.iter().enumerate().map(format_row))
}

#[test]
fn a_state_has_4_mebibytes_of_new_steps() {
    const STEP_COUNT: usize = 14_000;
    let broker = Broker::start_with_settings(
        TempDirectory::new(),
        "allow_anonymous true\nmax_packet_size 20000000",
    );
    let (url, directory) = (broker.format_url("fleet"), TempDirectory::new());
    let (log, history) = (
        directory.write_file("log", format_steps(STEP_COUNT)),
        directory.get_path("history"),
    );
    let worker_flags = format!(
        "-f v --time ts --method kde --checkpoint 1h --state {} --publish {url} --worker w",
        directory.get_path("state")
    );
    let command_line = format!("density {log} {worker_flags}");
    run_command(build_limited_command(256, &split_args(&command_line)), "").get_stdout();
    let (_, new_bytes) = measure_published_steps(&broker);
    assert!(
        (4 * MIB - 1000..=4 * MIB).contains(&new_bytes),
        "{new_bytes}"
    );

    let mut merge = start_with_limits(
        256,
        &format!("merge {url} --every 200ms --history {history}"),
    );
    merge.wait_for_count(30 * STEP_COUNT as u64);
    let stderr = merge.stop_with_signal("TERM").stderr;
    assert!(
        stderr.contains("its state no longer holds the steps of"),
        "{stderr}"
    );
}

/// Returns the rows that the retained state has summarized, and the bytes of the steps that it holds.
fn measure_published_steps(broker: &Broker) -> (u64, usize) {
    let bytes = broker.receive_message("fleet/state/#");
    let steps = read_state(&mut &bytes[..]).unwrap().unwrap().recent_steps;
    let summaries = steps.series.iter().flat_map(|series| &series.summaries);
    (
        steps.row_count,
        summaries.map(|summary| summary.accumulator.len()).sum(),
    )
}

#[test]
fn a_state_repeats_1_mebibyte_of_steps() {
    const STEP_COUNT: usize = 4000;
    let broker = Broker::start();
    let url = broker.format_url("fleet");
    let state = broker.files.get_path("state");
    let mut worker = start_with_limits(
        256,
        &format!(
            "density -f v --time ts --method kde --publish {url} --state {state} --checkpoint 500ms"
        ),
    );
    worker.write_stdin(format_steps(STEP_COUNT));
    wait_until("a published state has every step", || {
        (measure_published_steps(&broker).0 == 30 * STEP_COUNT as u64).then_some(())
    });
    worker.close_stdin().get_stdout();
    let (_, byte_count) = measure_published_steps(&broker);
    assert!((MIB - 1000..=MIB).contains(&byte_count), "{byte_count}");
}
