//! A live run outlasts idle HTTP clients and a full disk, and no run depends on the stack limit.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::served::create_client;
use crate::support::{
    RunningProcess, TIMEOUT, TempDirectory, build_command_with_setup, join_lines, run_command,
    run_densight, wait_until,
};

#[test]
fn idle_http_clients_block_neither_requests_nor_checkpoints() {
    let directory = TempDirectory::new();
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let state = directory.get_path("state");
    let args = [
        "density",
        "--every=50ms",
        "--http",
        &address,
        "--state",
        &state,
        "--checkpoint=20ms",
    ];
    let mut process = RunningProcess::spawn(build_command_with_setup("ulimit -n 200", &args));
    process.wait_for_record(|_| true);
    let mut clients: Vec<_> = (0..400)
        .map(|_| TcpStream::connect(&address).unwrap())
        .collect();
    clients[399]
        .write_all(b"GET /healthz HTTP/1.1\r\nHost")
        .unwrap();
    process.write_stdin("1\n2\n");
    wait_until("a checkpoint has the rows", || {
        run_densight(&["merge", &state], "").get_reports().pop()
    });
    let response = create_client()
        .get(format!("http://{address}/api/input"))
        .call();
    assert_eq!(response.unwrap().status(), 200);
    clients[0].set_read_timeout(Some(TIMEOUT)).unwrap();
    assert_eq!(clients[0].read(&mut [0]).unwrap(), 0);
    assert!(!process.close_stdin().stderr.contains("cannot save"));
}

#[test]
fn a_plot_that_cannot_be_written_fails_only_the_end_of_a_run() {
    let directory = TempDirectory::new();
    let args = [
        "density",
        "--every=50ms",
        "--plot",
        &directory.get_path("plot.svg"),
    ];
    // A file size limit fails a write like a full disk.
    let mut process = RunningProcess::spawn(build_command_with_setup(
        "trap '' XFSZ && ulimit -f 0",
        &args,
    ));
    for count in 1..=10 {
        process.write_stdin(format!("{count}\n"));
        process.wait_for_count(count);
    }
    process
        .close_stdin()
        .assert_rejected(&["plot.svg", "will be retried"]);
}

#[test]
fn reports_do_not_depend_on_the_main_stack_size() {
    let rows = join_lines((0..5000).map(|row| format!("x={row} y={}", row % 7)));
    for args in [
        &["density", "-f=x"][..],
        &["regress", "-x=x", "-y=y"],
        &["knn", "-x=x", "-y=y", "-k=1"],
    ] {
        let output = run_command(build_command_with_setup("ulimit -s 1024", args), &rows);
        assert_eq!(output.get_report()["count"], 5000);
    }
}
