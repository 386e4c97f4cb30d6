//! `--webhook`, against a receiver on loopback.

use crate::support::*;
use serde_json::Value;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

const SECRET: &str = "T0KEN-93f1";

struct Receiver(TcpListener);

impl Receiver {
    fn bind(port: u16) -> std::io::Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", port))?;
        listener.set_nonblocking(true)?;
        Ok(Self(listener))
    }

    fn get_port(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    fn format_url(&self) -> String {
        format!("http://127.0.0.1:{}/hooks/{SECRET}", self.get_port())
    }

    /// Reads the next request, and returns its connection, unanswered, and its body.
    fn accept_request(&self) -> (TcpStream, Value) {
        let (stream, _) = wait_until("a request arrives", || self.0.accept().ok());
        stream.set_nonblocking(false).unwrap();
        let mut reader = BufReader::new(stream);
        let head: Vec<_> = (&mut reader)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        assert_eq!(head[0], format!("POST /hooks/{SECRET} HTTP/1.1"));
        assert!(
            head.contains(&"content-type: application/json".into()),
            "{head:?}"
        );
        let length = head
            .iter()
            .find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.unwrap().parse().unwrap()];
        reader.read_exact(&mut body).unwrap();
        (reader.into_inner(), serde_json::from_slice(&body).unwrap())
    }

    fn answer_request(&self, status: u16) -> Value {
        let (stream, body) = self.accept_request();
        send_status(stream, status);
        body
    }
}

fn send_status(mut stream: TcpStream, status: u16) {
    write!(
        stream,
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
    )
    .unwrap();
}

/// Starts a process in which the row `v=9` raises an alert, and `v=0` clears it.
fn start_sender(receiver: &Receiver, flags: &[&str]) -> RunningProcess {
    let args = [
        "density",
        "-f=v",
        "--window=1",
        "--every=1",
        "--rule=max > 5",
        "--webhook=env:HOOK",
    ];
    let mut command = build_command(&[&args, flags].concat());
    command.env("HOOK", receiver.format_url());
    RunningProcess::spawn(command)
}

#[test]
fn a_slow_receiver_does_not_stall_the_input() {
    let receiver = Receiver::bind(0).unwrap();
    let mut process = start_sender(&receiver, &["--by=route"]);
    let format_row = |value| format!("{{\"route\": \"<!channel> @all\", \"v\": {value}}}\n");
    process.write_stdin(format_row(9));
    let (stream, body) = receiver.accept_request();
    assert_eq!(
        [&body["type"], &body["state"], &body["rule"]],
        ["alert", "raised", "max > 5"]
    );
    let text = body["text"].as_str().unwrap();
    assert!(
        text.contains("&lt;!channel&gt;") && !text.contains("@all"),
        "{text}"
    );

    process.write_stdin(format_row(0).repeat(200));
    process.wait_for_record(|record| record["row"] == 201);
    send_status(stream, 200);
    assert_eq!(receiver.answer_request(200)["state"], "cleared");
    assert_eq!(process.close_stdin().stderr, "");
}

#[test]
fn failures_are_retried_in_order_across_a_restart() {
    let (receiver, directory) = (Receiver::bind(0).unwrap(), TempDirectory::new());
    let (port, state) = (receiver.get_port(), directory.get_path("state"));
    let mut process = start_sender(&receiver, &["--state", &state]);
    process.write_stdin("v=9\nv=0\n");
    let first = receiver.answer_request(500);
    assert_eq!(receiver.answer_request(429), first);
    drop(receiver.accept_request());
    drop(receiver);

    process.write_stdin("v=9\n");
    process.wait_for_record(|record| record["row"] == 3);
    let receiver = wait_until("the port is free", || Receiver::bind(port).ok());
    let rows = [(); 3].map(|()| receiver.answer_request(204)["row"].clone());
    assert_eq!(rows, [1, 2, 3]);
    let output = process.close_stdin();
    assert!(
        output.stderr.contains("HTTP status 500") && !output.stderr.contains("did not receive"),
        "{}",
        output.stderr
    );
    for text in [
        output.get_stdout(),
        &output.stderr,
        &String::from_utf8_lossy(&std::fs::read(&state).unwrap()),
    ] {
        assert!(!text.contains(SECRET) && !text.contains("127.0.0.1"));
    }
}

#[test]
fn a_rejected_alert_is_not_retried_and_is_counted() {
    let receiver = Receiver::bind(0).unwrap();
    let mut process = start_sender(&receiver, &[]);
    process.write_stdin("v=9\nv=0\n");
    assert_eq!(
        [404, 200].map(|status| receiver.answer_request(status)["row"].clone()),
        [1, 2]
    );
    let stderr = process.close_stdin().stderr;
    assert!(
        stderr.contains("404") && stderr.contains("did not receive 1 alert"),
        "{stderr}"
    );
}

#[test]
fn the_final_alert_is_delivered_to_a_url_from_a_file() {
    let (receiver, directory) = (Receiver::bind(0).unwrap(), TempDirectory::new());
    let path = directory.write_file("url", format!("\u{feff}{}\r\n", receiver.format_url()));
    let args = [
        "density",
        "--rule=mean > 1",
        &format!("--webhook=file:{path}"),
    ];
    std::thread::scope(|scope| {
        let request = scope.spawn(|| receiver.answer_request(200));
        assert_eq!(run_densight(&args, "5\n").stderr, "");
        assert_eq!(request.join().unwrap()["now"], 5.0);
    });
}

#[test]
fn errors_omit_the_url() {
    let directory = TempDirectory::new();
    let url = format!("http://127.0.0.1:1/{SECRET}");
    let config = directory.write_file("my.toml", format!("webhook = {url}\n"));
    let outputs = [
        format!("{url} x"),
        format!("env:{url}"),
        format!("file:{url}"),
        SECRET.into(),
    ]
    .map(|argument| run_densight(&["density", "--webhook", &argument], ""));
    for output in outputs
        .into_iter()
        .chain([run_densight(&["run", &config], "")])
    {
        output.assert_rejected(&[]);
        assert!(!output.stderr.contains(SECRET), "{}", output.stderr);
    }
}
