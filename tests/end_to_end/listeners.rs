//! `udp://` and `tcp://` inputs, on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};

use densight_core::wire::{Samples, Sender};

use crate::support::{RunningProcess, TIMEOUT, assert_near, run_densight};

/// Starts a listener on a free port, and waits until it is bound.
pub fn start_listener(scheme: &str, args: &[&str]) -> (RunningProcess, String) {
    let address = match scheme {
        "udp" => UdpSocket::bind("127.0.0.1:0").unwrap().local_addr(),
        _ => TcpListener::bind("127.0.0.1:0").unwrap().local_addr(),
    };
    let port = address.unwrap().port();
    let name = format!("{scheme}://{port}");
    let mut process = RunningProcess::start(
        &[&["density", &name, "--every=30ms", "--method=kde"], args].concat(),
    );
    process.wait_for_record(|_| true);
    (process, format!("127.0.0.1:{port}"))
}

fn send_datagrams(address: &str, datagrams: &[&[u8]]) {
    for datagram in datagrams {
        UdpSocket::bind("127.0.0.1:0")
            .unwrap()
            .send_to(datagram, address)
            .unwrap();
    }
}

fn encode_frames(values: &[f32]) -> Vec<u8> {
    let mut sender = Sender::new("device", 1);
    let encode = |&value: &f32| {
        sender
            .frame("t", &Samples(&[value][..]), &mut [0; 128])
            .unwrap()
            .to_vec()
    };
    values.iter().flat_map(encode).collect()
}

#[test]
fn udp_reads_teleplot_statsd_syslog_and_frames() {
    let frames = encode_frames(&[1.0, 3.0]);
    for (datagrams, mean) in [
        (&[&b"t:1|g"[..], b"t:1627551892437:3|g"][..], 2.0),
        (&[b"t:1000|ms\nhits:1|c", b"t:3000|ms|@0.5|#route:a"], 2.0),
        (
            &[
                b"<14>Oct 11 22:14:15 host app[7]: t=1",
                b"<14>Oct 11 22:14:16 host app[7]: t=3",
            ],
            2.0,
        ),
        (&[&frames], 2.0),
    ] {
        let (mut process, address) = start_listener("udp", &["-f=t"]);
        send_datagrams(&address, datagrams);
        assert_near(&process.wait_for_count(2)["mean"], mean, 1e-4);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn dropped_datagrams_are_counted() {
    const DATAGRAM_COUNT: u64 = 1000;
    let (mut process, address) = start_listener("udp", &["-f=t"]);
    process.send_signal("STOP");
    let datagram = format!("t=1 padding={}", "x".repeat(30_000));
    send_datagrams(&address, &[datagram.as_bytes(); DATAGRAM_COUNT as usize]);
    process.send_signal("CONT");
    let input = process.wait_for_record(|record| record["lines"] == DATAGRAM_COUNT);
    let dropped_count = input["reasons"]["datagram dropped by a full queue"]
        .as_u64()
        .unwrap();
    assert_eq!(input["used"], DATAGRAM_COUNT - dropped_count);
}

#[test]
fn each_tcp_connection_has_its_own_format_and_framing() {
    let (mut process, address) = start_listener("tcp", &["-f=t"]);
    let syslog = "<14>1 2024-03-04T00:00:00Z host app - - - t=4";
    let streams = [
        b"h,t\r\n0,1\r\n0,2".to_vec(),
        b"wrong,header\n8,9\n".to_vec(),
        format!("{0} {syslog}{0} {syslog}", syslog.len()).into(),
        [&b"boot"[..], &encode_frames(&[5.0, 8.0])].concat(),
    ];
    let mut connections =
        streams.map(|bytes| (TcpStream::connect(&address).unwrap(), bytes.into_iter()));
    while connections.iter().any(|(_, bytes)| bytes.len() > 0) {
        for (connection, bytes) in &mut connections {
            connection.set_nodelay(true).unwrap();
            connection
                .write_all(&bytes.take(3).collect::<Vec<_>>())
                .unwrap();
        }
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    drop(connections);
    assert_near(&process.wait_for_count(6)["mean"], 4.0, 1e-4);
}

#[test]
fn tcp_lines_and_connections_are_bounded() {
    let (mut process, address) = start_listener("tcp", &["-f=t"]);
    let mut connections: Vec<_> = (0..257)
        .map(|_| TcpStream::connect(&address).unwrap())
        .collect();
    connections[256].set_read_timeout(Some(TIMEOUT)).unwrap();
    assert_eq!(connections[256].read(&mut [0]).unwrap(), 0);
    for padding in [65_000, 66_000, 5_000_000, 1] {
        writeln!(connections[0], "t=1 padding={}", "x".repeat(padding)).unwrap();
    }
    let input = process.wait_for_record(|record| record["used"] == 2);
    assert_eq!(
        input["reasons"],
        serde_json::json!({"connection past the limit of 256": 1, "line longer than 64 KiB": 2})
    );
}

#[test]
fn an_invalid_or_occupied_address_is_rejected() {
    run_densight(&["density", "udp://"], "").assert_rejected(&["udp://", "a port"]);
    let occupant = TcpListener::bind("127.0.0.1:0").unwrap();
    let name = format!("tcp://{}", occupant.local_addr().unwrap());
    run_densight(&["density", &name], "").assert_rejected(&["cannot listen", &name]);
}
