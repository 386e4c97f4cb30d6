//! The limits on data that waits for a slow or failed output, under memory and CPU time limits.

use crate::port::{create_port, wait_until_opened};
use crate::support::*;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Stdio;

/// Parses the number before `suffix` in `text`.
fn parse_count_before(text: &str, suffix: &str) -> usize {
    let (start, _) = text.split_once(suffix).expect(text);
    start
        .rsplit(' ')
        .next()
        .unwrap()
        .replace(',', "")
        .parse()
        .unwrap()
}

#[test]
fn up_to_100000_predictions_wait_for_a_blocked_reader() {
    const ROW_COUNT: usize = 130_000;
    const BATCH_ROWS: usize = 10_000;
    let directory = TempDirectory::new();
    let [port, state] = ["port", "state"].map(|name| directory.get_path(name));
    let mut device = create_port(&port);
    let flags = [
        "-x=x",
        "-y=y",
        "-k=1",
        "--window=2",
        "--predictions",
        "--every=1h",
        "--checkpoint=100ms",
    ];
    let args = [&["knn", &port, "--state", &state], &flags[..]].concat();
    let mut child = ChildGuard(build_limited_command(256, &args).spawn().unwrap());
    wait_until_opened(&device);
    // The first line of a port may be truncated, and is skipped.
    writeln!(device).unwrap();
    // The predictions of one batch are queued or dropped together, so the batches must be small.
    for row_count in (BATCH_ROWS..=ROW_COUNT).step_by(BATCH_ROWS) {
        device
            .write_all("x=1 y=2\n".repeat(BATCH_ROWS).as_bytes())
            .unwrap();
        wait_until("the state has every row", || {
            let output = run_densight(&["merge", &state], "");
            let report = output
                .status
                .success()
                .then(|| output.get_reports().pop())??;
            (report["learned"] == row_count).then_some(())
        });
    }

    let pid = rustix::process::Pid::from_child(&child.0);
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    let lines = BufReader::new(child.0.stdout.take().unwrap()).lines();
    let is_prediction = |line: &String| line.starts_with(r#"{"type":"prediction""#);
    let written_count = lines.map(Result::unwrap).filter(is_prediction).count();
    let stderr = std::io::read_to_string(child.0.stderr.take().unwrap()).unwrap();
    assert!(written_count >= 100_000, "{written_count}");
    assert_eq!(
        written_count + parse_count_before(&stderr, " records dropped"),
        ROW_COUNT
    );
}

/// Answers the next request with status 204, and returns the `row` of its alert.
fn answer_request(listener: &TcpListener) -> u64 {
    let (stream, _) = listener.accept().unwrap();
    let mut reader = BufReader::new(&stream);
    let head = (&mut reader)
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty());
    let length = head
        .filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
        .last();
    let alert: serde_json::Value = serde_json::from_reader(reader.take(length.unwrap())).unwrap();
    // The client closes a request that has timed out.
    let _ = (&stream).write_all(b"HTTP/1.1 204 X\r\nconnection: close\r\n\r\n");
    alert["row"].as_u64().unwrap()
}

#[test]
fn the_latest_1000_alerts_wait_for_a_webhook() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let webhook = format!("--webhook=http://{}/", listener.local_addr().unwrap());
    let args = [&ALTERNATING_ALERT_FLAGS[..], &[&webhook]].concat();
    let mut process = RunningProcess::spawn(build_limited_command(128, &args));
    process.write_stdin(generate_alerting_rows(1500));
    process.wait_for_record(|record| record["type"] == "input" && record["used"] == 1500);
    process.wait_for_record(|record| record["type"] == "input");

    let mut rows = Vec::new();
    while rows.last() != Some(&1500) {
        rows.push(answer_request(&listener));
    }
    // The first alert was being sent while the queue overflowed.
    rows.dedup();
    assert!(
        rows.ends_with(&Vec::from_iter(502..=1500)) && rows.len() <= 1001,
        "{rows:?}"
    );
    let lost_count = parse_count_before(&process.close_stdin().stderr, " alerts");
    assert_eq!(lost_count + rows.len(), 1500);
}

#[test]
#[cfg_attr(
    debug_assertions,
    ignore = "needs --release: an unoptimised build takes minutes to summarize 256 MiB of steps"
)]
fn up_to_256_mebibytes_of_steps_wait_for_a_full_disk() {
    const ROWS_PER_STEP: usize = 30;
    let directory = TempDirectory::new();
    let history = directory.get_path("history");
    let args = [
        "regress",
        "-x=x",
        "-y=y",
        "--time=ts",
        "--checkpoint=2s",
        "--history",
        &history,
    ];
    // A file size limit fails writes as a full disk does.
    let setup = "trap '' XFSZ && ulimit -f 1000 && ulimit -d 3145728 && ulimit -t 180 && export RAYON_NUM_THREADS=2";
    let mut child = ChildGuard(
        build_command_with_setup(setup, &args)
            .stdout(Stdio::null())
            .spawn()
            .unwrap(),
    );
    let values = generate_normal(0.0, 1.0, 2 * ROWS_PER_STEP, 1);
    let cells = Vec::from_iter(
        values
            .chunks(2)
            .map(|pair| format!(",{:.9},{:.9}\n", pair[0], pair[1])),
    );
    let mut stdin = child.0.stdin.take().unwrap();
    stdin.write_all(b"ts,x,y\n").unwrap();
    let write_step = |step: &u64| {
        let time = (1_600_000_000 + 60 * step).to_string();
        stdin
            .write_all((time.clone() + &cells.join(&time)).as_bytes())
            .is_ok()
    };
    // A step takes about 1,200 bytes.
    let step_count = (0..2_000_000).take_while(write_step).count();
    drop(stdin);
    let stderr = std::io::read_to_string(child.0.stderr.take().unwrap()).unwrap();
    assert_eq!(child.0.wait().unwrap().code(), Some(1), "{stderr}");
    assert!((200_000..2_000_000).contains(&step_count), "{step_count}");
    assert!(stderr.contains("will be retried"), "{stderr}");
    assert!(
        stderr.lines().last().unwrap().contains("cannot write to"),
        "{stderr}"
    );
}
