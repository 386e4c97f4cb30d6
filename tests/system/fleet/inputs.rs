//! Topics as inputs.

use crate::servers::{Broker, split_args};
use crate::support::{RunningProcess, get_number, join_lines};
use densight_core::sketch::Sketch;
use densight_core::wire::{Cumulative, Samples, Sender};
use serde_json::{Value, json};

fn start_subscriber(broker: &Broker, filter: &str, flags: &str) -> RunningProcess {
    let url = broker.format_url(filter);
    let run = RunningProcess::start(&split_args(&format!("density {url} --every 50ms {flags}")));
    broker.wait_for_subscribers(filter, 1);
    run
}

fn wait_for_lines(run: &mut RunningProcess, lines: u64) {
    run.wait_for_record(|record| record["lines"] == lines);
}

/// Returns each series' labels, count and maximum.
fn summarize_series(reports: &[Value]) -> Vec<(Value, f64, f64)> {
    let summarize_report = |report: &Value| {
        (
            report["labels"].clone(),
            get_number(&report["count"]),
            get_number(&report["max"]),
        )
    };
    reports.iter().map(summarize_report).collect()
}

#[test]
fn each_topic_has_its_own_series_and_format() {
    let broker = Broker::start();
    broker.publish("home/attic", "-s -r", "t=999");
    let mut run = start_subscriber(&broker, "home/#", "-f t");
    broker.send_message(
        "home/attic",
        "{\r\n  \"t\": 31.5,\r\n  \"ok\": true\r\n}\r\n",
    );
    broker.send_message("home/cellar", "t=11 rh=80\0");
    broker.send_message("home/door", "state,since\nopen,3");
    broker.send_message("home/attic", r#"{"t": 32}"#);
    broker.send_message("home/cellar", "t=12\nt=13\n");
    run.wait_for_record(|record| record["max"] == 13.0);

    let output = run.stop_with_signal("TERM");
    assert_eq!(
        summarize_series(&output.get_reports()),
        [
            (json!({"topic": "home/attic"}), 2.0, 32.0),
            (json!({"topic": "home/cellar"}), 3.0, 13.0)
        ]
    );
    assert_eq!(output.get_input_record()["reasons"]["retained message"], 1);
}

#[test]
fn status_text_is_not_a_header_and_json_array_is_a_row() {
    let broker = Broker::start();
    let mut run = start_subscriber(&broker, "s/+", "--pool-topics");
    broker.send_lines("s/meter", "unavailable\n3\n4\n");
    broker.send_message("s/imu", "[0.5, -1.5,\n 9.8]");
    wait_for_lines(&mut run, 4);
    let reports = run.stop_with_signal("TERM").get_reports();
    let names: Vec<_> = reports.iter().map(|report| &report["series"]).collect();
    assert_eq!(names, ["column 1", "column 2", "column 3", "value"]);
}

#[test]
fn a_bare_number_is_the_field_that_its_topic_names() {
    let broker = Broker::start();
    let mut process = start_subscriber(&broker, "home/#", "-f load");
    broker.send_message("home/voltage", "230");
    broker.send_lines("home/load", "1.5\n2.5\n");
    let report = process.wait_for_count(2);
    assert_eq!(
        (&report["series"], &report["max"]),
        (&json!("load"), &json!(2.5))
    );
}

#[test]
fn topics_can_be_pooled_or_combined_with_labels() {
    for (flags, expected) in [
        ("--pool-topics", vec![(json!({}), 2.0, 2.0)]),
        (
            "--pool-topics --by room",
            vec![(json!({"room": "a"}), 2.0, 2.0)],
        ),
        (
            "--by Topic,room",
            vec![
                (json!({"room": "a", "topic": "s/1"}), 1.0, 1.0),
                (json!({"room": "a", "topic": "s/2"}), 1.0, 2.0),
            ],
        ),
    ] {
        let broker = Broker::start();
        let mut run = start_subscriber(&broker, "s/+", flags);
        broker.send_message("s/1", "room=a t=1");
        broker.send_message("s/2", "room=a t=2");
        wait_for_lines(&mut run, 2);
        assert_eq!(
            summarize_series(&run.stop_with_signal("INT").get_reports()),
            expected,
            "{flags}"
        );
    }
}

#[test]
fn subscriber_reconnects_and_resubscribes_after_broker_restart() {
    let mut broker = Broker::start();
    broker.kill();
    let mut run = RunningProcess::start(&["density", &broker.format_url("t"), "--every", "50ms"]);
    wait_for_lines(&mut run, 0);
    for round in 1..=3 {
        broker.restart();
        broker.wait_for_subscribers("t", 1);
        broker.send_lines("t", &join_lines(1..=100));
        run.wait_for_count(100 * round);
    }
    let output = run.stop_with_signal("TERM");
    assert_eq!(output.get_report()["count"], 300);
    assert_eq!(
        output.stderr.matches("lost 127.0.0.1").count(),
        2,
        "{}",
        output.stderr
    );
}

#[test]
fn duplicate_frames_are_counted_once() {
    let broker = Broker::start();
    let mut buffer = [0; 2048];
    let (mut pump, mut sketch) = (Sender::new("pump", 1), Sketch::<f32, 32>::new());
    let [early, late] = [10.0, 20.0].map(|reading| {
        sketch.extend(&[reading; 50]);
        let message = Cumulative {
            sketch: sketch.view(),
            outside: [0; 2],
        };
        pump.frame("flow", &message, &mut buffer).unwrap().to_vec()
    });
    let mut valve = Sender::new("valve", 1);
    let samples = valve
        .frame("flow", &Samples(vec![1f32, 2.0]), &mut buffer)
        .unwrap();

    broker.publish("plant/pump", "-s -r", &late);
    let mut run = start_subscriber(&broker, "plant/+", "");
    run.wait_for_count(100);
    broker.send_message("plant/pump", &early);
    broker.send_message("plant/pump", &late);
    broker.send_message("plant/valve", [samples, samples].concat());
    wait_for_lines(&mut run, 5);
    assert_eq!(
        summarize_series(&run.stop_with_signal("TERM").get_reports()),
        [
            (json!({"topic": "plant/pump"}), 100.0, 20.0),
            (json!({"topic": "plant/valve"}), 2.0, 2.0)
        ]
    );
}
