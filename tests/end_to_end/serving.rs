//! The server of `--http`. The page itself is tested in a browser, in `tests/system`.

use crate::served::ServerProcess;
use crate::support::{TempDirectory, generate_normal, join_lines, run_densight, wait_until};
use serde_json::Value;

#[test]
fn api_returns_the_same_records_as_json_output() {
    let input = join_lines(
        generate_normal(0.0, 1.0, 200, 1)
            .iter()
            .map(|x| format!("a={x} b={}", x + 5.0)),
    );
    let mut server = ServerProcess::start(&["density", "--every=50ms", "--http=0"]);
    assert!(server.url.starts_with("http://127.0.0.1:"));
    assert_eq!(server.get_json("api/reports"), Value::Array(Vec::new()));
    server.send_rows(&input);
    let reports = wait_until("all rows are reported", || {
        Some(server.get_json("api/reports")).filter(|reports| reports[1]["count"] == 200)
    });

    let mut expected = run_densight(&["density"], &input).get_reports();
    expected
        .iter_mut()
        .for_each(|report| report["final"] = false.into());
    assert_eq!(reports, Value::from(expected.clone()));
    assert_eq!(
        server.get_json("api/reports?series=b"),
        Value::from(&expected[1..])
    );
    assert_eq!(server.get_json("api/input")["used"], 200);
}

#[test]
fn api_lists_alerts() {
    let mut server = ServerProcess::start(&["density", "--learn=500", "--http=0"]);
    server.send_rows(&(join_lines(generate_normal(0.0, 1.0, 500, 1)) + "1000\n"));
    let alert = wait_until("an alert is listed", || {
        server.get_json("api/alerts").get(0).cloned()
    });
    assert_eq!(
        (&alert["type"], &alert["kind"], &alert["row"]),
        (&"alert".into(), &"spike".into(), &501.into())
    );
}

#[test]
fn server_is_read_only_and_rejects_non_loopback_hosts() {
    let server = ServerProcess::start(&["density", "--http=0"]);
    let status = |path: &str, host: &str| {
        server
            .client
            .get(format!("{}{path}", server.url))
            .header("host", host)
            .call()
            .unwrap()
            .status()
    };
    for path in ["", "api/reports", "api/alerts", "page/updates", "metrics"] {
        for host in [
            "example.test",
            "localhost.example.test:80",
            "127.0.0.1.example.test",
        ] {
            assert_eq!(status(path, host), 403, "{path} {host}");
        }
        let posted = server
            .client
            .post(format!("{}{path}", server.url))
            .send_empty();
        assert_eq!(posted.unwrap().status(), 405);
    }
    for host in ["localhost", "LOCALHOST:8080", "127.0.0.1:1", "[::1]:8080"] {
        assert_eq!(status("", host), 200, "{host}");
    }
}

#[test]
fn file_results_are_served_until_sigterm() {
    let temp_directory = TempDirectory::new();
    let mut server = ServerProcess::start(&[
        "density",
        &temp_directory.write_file("a.txt", "1\n2\n"),
        "--http=0",
    ]);
    wait_until("the input report is final", || {
        (server.get_json("api/input")["final"] == true).then_some(())
    });
    assert_eq!(server.get_json("api/reports")[0]["count"], 2);
    assert!(server.terminate().success());
}

#[test]
fn end_of_stdin_stops_the_server() {
    assert_eq!(
        run_densight(&["density", "--http=0"], "1\n2\n").get_report()["count"],
        2
    );
}

#[test]
fn invalid_or_busy_address_is_named_in_the_error() {
    run_densight(&["density", "--http=eighty"], "").assert_rejected(&["eighty", "8080"]);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    run_densight(&["density", "--http", &address], "")
        .assert_rejected(&["cannot listen", &address]);
}
