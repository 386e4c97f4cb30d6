//! External processes, started by a test and killed on drop.

use crate::support::{TempDirectory, wait_until};
use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

/// Splits a command line at whitespace.
pub fn split_args(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// Runs `program` to completion, asserts success, and returns its stdout.
#[track_caller]
pub fn run_tool(program: &str, args: &[&str], input: impl AsRef<[u8]>) -> Vec<u8> {
    let mut child = (Command::new(program).args(args))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(input.as_ref()).unwrap();
    drop(stdin);
    let output = child.wait_with_output().unwrap();
    let captured_output =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(
        output.status.success(),
        "{program} {args:?}: {captured_output:?}"
    );
    output.stdout
}

/// Returns an unused loopback port.
pub fn find_free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

/// Returns the resident set size of a process, in KiB.
pub fn get_resident_kibibytes(process_id: u32) -> u64 {
    let text = run_tool("ps", &split_args(&format!("-o rss= -p {process_id}")), "");
    str::from_utf8(&text).unwrap().trim().parse().unwrap()
}

/// A background process whose output is redirected to a log file.
pub struct BackgroundProcess {
    child: Child,
    log: String,
}

impl BackgroundProcess {
    pub fn start(program: &str, args: &[&str], log: String) -> Self {
        let file = File::create(&log).unwrap();
        let child = (Command::new(program).args(args))
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
        Self { child, log }
    }

    /// Returns the output written so far.
    pub fn read_log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into()
    }

    /// Waits until the log contains `text` at least `min_count` times.
    #[track_caller]
    pub fn wait_for_log_text(&self, text: &str, min_count: usize) {
        wait_until(&format!("{text} is in {}", self.log), || {
            (self.read_log().matches(text).count() >= min_count).then_some(())
        });
    }

    pub fn send_signal(&self, name: &str) {
        run_tool(
            "sh",
            &["-c", &format!("kill -{name} {}", self.child.id())],
            "",
        );
    }
}

impl Drop for BackgroundProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A Mosquitto broker without persistence.
pub struct Broker {
    process: Option<BackgroundProcess>,
    pub port: u16,
    pub files: TempDirectory,
}

impl Broker {
    /// Starts a broker that allows anonymous clients.
    pub fn start() -> Self {
        Self::start_with_settings(TempDirectory::new(), "allow_anonymous true")
    }

    /// Starts a broker with `settings` appended to its configuration.
    pub fn start_with_settings(files: TempDirectory, settings: &str) -> Self {
        let port = find_free_port();
        // Started as root, Mosquitto would switch to a user that cannot read the test's files.
        let log = "log_type error\nlog_type information\nlog_type notice\nlog_type subscribe";
        let config = format!("user root\n{log}\nlistener {port} 127.0.0.1\n{settings}\n");
        files.write_file("mosquitto.conf", config);
        let mut broker = Self {
            process: None,
            port,
            files,
        };
        broker.restart();
        broker
    }

    /// Kills the broker with SIGKILL.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Restarts the broker on the same port.
    pub fn restart(&mut self) {
        self.kill();
        let (config, log) = (
            self.files.get_path("mosquitto.conf"),
            self.files.get_path("log"),
        );
        self.process = Some(BackgroundProcess::start("mosquitto", &["-c", &config], log));
        self.get_process().wait_for_log_text(" running", 1);
    }

    pub fn get_process(&self) -> &BackgroundProcess {
        self.process.as_ref().unwrap()
    }

    pub fn format_url(&self, topic: &str) -> String {
        format!("mqtt://127.0.0.1:{}/{topic}", self.port)
    }

    /// Waits for `min_count` subscriptions to `filter` since the broker started.
    #[track_caller]
    pub fn wait_for_subscribers(&self, filter: &str, min_count: usize) {
        self.get_process()
            .wait_for_log_text(&format!(" {filter}\n"), min_count);
    }

    /// Publishes one message.
    pub fn send_message(&self, topic: &str, payload: impl AsRef<[u8]>) {
        self.publish(topic, "-s", payload);
    }

    /// Publishes each line as a message.
    pub fn send_lines(&self, topic: &str, lines: &str) {
        self.publish(topic, "-l", lines);
    }

    /// Runs `mosquitto_pub`, which returns once the broker has acknowledged every message.
    pub fn publish(&self, topic: &str, flags: &str, input: impl AsRef<[u8]>) {
        let args = format!("-h 127.0.0.1 -p {} -q 1 -t {topic} {flags}", self.port);
        run_tool("mosquitto_pub", &split_args(&args), input);
    }

    /// Returns the first message on `filter`, retained or new.
    pub fn receive_message(&self, filter: &str) -> Vec<u8> {
        let args = format!("-h 127.0.0.1 -p {} -t {filter} -C 1 -N -W 60", self.port);
        run_tool("mosquitto_sub", &split_args(&args), "")
    }

    /// Logs a line for each message on a filter: its topic, a space and its text.
    pub fn start_listener(&self, filter: &str) -> BackgroundProcess {
        let args = format!("-h 127.0.0.1 -p {} -q 1 -v -t {filter}", self.port);
        let log = self.files.get_path(&filter.replace('/', "-"));
        let listener = BackgroundProcess::start("mosquitto_sub", &split_args(&args), log);
        self.wait_for_subscribers(filter, 1);
        listener
    }
}
