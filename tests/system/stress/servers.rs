//! The limits of `--http` and of a TCP listener, under memory and CPU time limits.

use crate::served::ServerProcess;
use crate::support::*;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

fn start_server(args: &[&str]) -> ServerProcess {
    ServerProcess::spawn(build_limited_command(256, &[args, &["--http=0"]].concat()))
}

fn get_status(server: &ServerProcess, path: &str) -> u16 {
    let response = server.client.get(format!("{}{path}", server.url)).call();
    response.unwrap().status().as_u16()
}

/// Waits until the page has `series_count` series, and returns their keys.
fn wait_for_keys(server: &ServerProcess, series_count: usize) -> Vec<u64> {
    wait_until("the page has every series", || {
        let update = server.get_json("page/pause");
        let series = update["table"]["series"].as_array()?;
        let keys = series.iter().map(|line| line["key"].as_u64().unwrap());
        (series.len() == series_count).then(|| keys.collect())
    })
}

#[track_caller]
fn wait_until_closed(mut connection: &TcpStream) {
    connection.set_read_timeout(Some(TIMEOUT)).unwrap();
    assert_eq!(connection.read(&mut [0]).unwrap(), 0);
}

fn is_open(connection: &TcpStream) -> bool {
    connection.set_nonblocking(true).unwrap();
    let result = connection.peek(&mut [0]);
    connection.set_nonblocking(false).unwrap();
    result.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

fn open_connections(address: &str, count: usize) -> Vec<TcpStream> {
    (0..count)
        .map(|_| TcpStream::connect(address).unwrap())
        .collect()
}

#[test]
fn http_keeps_128_connections_for_40_idle_seconds() {
    let server = start_server(&["density"]);
    let address = server
        .url
        .trim_start_matches("http://")
        .trim_end_matches('/');
    let start = Instant::now();
    let connections = open_connections(address, 130);
    connections[..2].iter().for_each(wait_until_closed);
    assert!(connections[2..].iter().all(is_open));
    connections[2..].iter().for_each(wait_until_closed);
    assert!(start.elapsed() >= Duration::from_secs(40));
}

#[test]
fn a_full_tcp_listener_closes_a_connection_after_30_idle_seconds() {
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let args = [
        "density",
        &format!("tcp://{address}"),
        "-f=v",
        "--every=200ms",
    ];
    let mut process = RunningProcess::spawn(build_limited_command(128, &args));
    process.wait_for_record(|_| true);
    let start = Instant::now();
    let connections = open_connections(&address, 256);
    wait_until("a connection is closed", || {
        (!connections.iter().all(is_open)).then_some(())
    });
    assert!(start.elapsed() >= Duration::from_secs(30));
    writeln!(TcpStream::connect(&address).unwrap(), "v=1").unwrap();
    process.wait_for_count(1);
}

#[test]
fn an_overlay_has_up_to_16_series() {
    let mut server = start_server(&["density", "-f=v", "--by=id"]);
    server.send_rows(&join_lines((0..17).map(|id| format!("id={id} v={id}"))));
    let keys = wait_for_keys(&server, 17);
    let statuses = [16, 17].map(|count| {
        let list = Vec::from_iter(keys[..count].iter().map(u64::to_string)).join(",");
        get_status(&server, &format!("page/card?keys=%5B{list}%5D"))
    });
    assert_eq!(statuses, [200, 400]);
}

#[test]
fn the_8_most_recently_used_pauses_are_kept() {
    let mut server = start_server(&["density"]);
    server.send_rows("1\n2\n");
    let key = wait_for_keys(&server, 1)[0];
    let pause_page = || server.get_json("page/pause")["pauseId"].as_u64().unwrap();
    let request_card =
        |id: u64| get_status(&server, &format!("page/card?keys=%5B{key}%5D&pause={id}"));
    let ids = [(); 8].map(|()| pause_page());
    assert_eq!(request_card(ids[0]), 200);
    pause_page();
    assert_eq!(
        ids.map(request_card),
        [200, 410, 200, 200, 200, 200, 200, 200]
    );
}

#[test]
fn a_live_view_lists_2000_alerts_and_keeps_the_open_ones() {
    let mut server = start_server(&[&ALTERNATING_ALERT_FLAGS[..], &["--rule=count>0"]].concat());
    server.send_rows(&generate_alerting_rows(5000));
    wait_until("the last alert is listed", || {
        let alerts = server.get_json("api/alerts");
        (alerts.as_array()?.last()?["row"] == 5000).then_some(())
    });
    let update = server.get_json("page/pause");
    let incidents = update["incidents"].as_array().unwrap();
    assert_eq!(incidents.len(), 2000);
    assert!(
        incidents[0]["cleared"].is_null()
            && incidents[0]["cause"]
                .as_str()
                .unwrap()
                .contains("count > 0")
    );
    assert!(
        incidents[1]["cleared"]
            .as_str()
            .unwrap()
            .ends_with("row 5,000")
    );
}
