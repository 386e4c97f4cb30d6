//! Runs the real binary. Every wait is for a condition, with a long timeout.

// Each test file uses only some of the functions.
#![allow(dead_code)]

use rand::SeedableRng;
use rand_distr::Distribution;
use serde_json::Value;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const BINARY: &str = env!("CARGO_BIN_EXE_densight");

/// The timeout of every wait, sized for a loaded machine.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Builds a command with `args` and pipes on all three standard streams.
pub fn build_command(args: &[impl AsRef<OsStr>]) -> Command {
    add_pipes(Command::new(BINARY), args)
}

/// Like [`build_command`], but through a shell that first runs `setup`, such as `ulimit -f 2`.
pub fn build_command_with_setup(setup: &str, args: &[impl AsRef<OsStr>]) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"{setup} && exec "$@""#), "sh", BINARY]);
    add_pipes(shell, args)
}

/// Like [`build_command`], with `mebibytes` of data segment, 60 s of CPU time and 1,024 descriptors.
pub fn build_limited_command(mebibytes: usize, args: &[impl AsRef<OsStr>]) -> Command {
    let limits = format!(
        "ulimit -d {} && ulimit -t 60 && ulimit -n 1024",
        mebibytes * 1024
    );
    // Thread stacks count towards the limit, so the thread count must not depend on the machine.
    build_command_with_setup(&format!("{limits} && export RAYON_NUM_THREADS=2"), args)
}

/// Adds `args`, and pipes on all three standard streams.
pub fn add_pipes(mut command: Command, args: &[impl AsRef<OsStr>]) -> Command {
    command
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// Runs the binary with `input` on stdin until it exits.
pub fn run_densight(args: &[impl AsRef<OsStr>], input: impl AsRef<[u8]>) -> ProcessOutput {
    run_command(build_command(args), input)
}

/// Like [`run_densight`], for the result of [`build_command`].
pub fn run_command(mut command: Command, input: impl AsRef<[u8]>) -> ProcessOutput {
    let mut child = command.spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
    let output = thread::scope(|scope| {
        // The process may exit before it has read all input.
        scope.spawn(move || stdin.write_all(input).is_ok());
        child.wait_with_output().unwrap()
    });
    ProcessOutput {
        status: output.status,
        stdout: output.stdout,
        stderr: String::from_utf8_lossy(&output.stderr).into(),
    }
}

/// The exit status and output of a process.
#[derive(Debug)]
pub struct ProcessOutput {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl ProcessOutput {
    /// Asserts success and returns stdout.
    #[track_caller]
    pub fn get_stdout(&self) -> &str {
        assert!(self.status.success(), "{}: {}", self.status, self.stderr);
        str::from_utf8(&self.stdout).unwrap()
    }

    /// Every record.
    #[track_caller]
    pub fn get_records(&self) -> Vec<Value> {
        self.get_stdout()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The records of one type.
    #[track_caller]
    pub fn get_records_of_type(&self, kind: &str) -> Vec<Value> {
        self.get_records()
            .into_iter()
            .filter(|record| record["type"] == kind)
            .collect()
    }

    /// The final report on each series.
    #[track_caller]
    pub fn get_reports(&self) -> Vec<Value> {
        self.get_records()
            .into_iter()
            .filter(|record| record["final"] == true && record["type"] != "input")
            .collect()
    }

    /// The final report on the only series.
    #[track_caller]
    pub fn get_report(&self) -> Value {
        let mut reports = self.get_reports();
        assert_eq!(reports.len(), 1, "expected one series");
        reports.remove(0)
    }

    /// The final `input` record.
    #[track_caller]
    pub fn get_input_record(&self) -> Value {
        self.get_records_of_type("input")
            .pop()
            .expect("an input record")
    }

    /// Asserts failure with a message that contains all of `words`.
    #[track_caller]
    pub fn assert_rejected(&self, words: &[&str]) {
        assert!(
            matches!(self.status.code(), Some(1 | 2)),
            "{}: {}",
            self.status,
            self.stderr
        );
        assert!(
            words.iter().all(|word| self.stderr.contains(word)),
            "expected {words:?} in: {}",
            self.stderr
        );
    }
}

/// A running process whose records are read incrementally.
pub struct RunningProcess {
    child: ChildGuard,
    stdin: Option<ChildStdin>,
    lines: Receiver<String>,
    stderr: Option<JoinHandle<String>>,
}

impl RunningProcess {
    pub fn start(args: &[impl AsRef<OsStr>]) -> Self {
        Self::spawn(build_command(args))
    }

    /// Spawns the result of [`build_command`].
    pub fn spawn(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (stdout, mut stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(stdout)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        let stderr = thread::spawn(move || {
            let mut bytes = Vec::new();
            stderr.read_to_end(&mut bytes).unwrap();
            String::from_utf8_lossy(&bytes).into()
        });
        Self {
            stdin: child.stdin.take(),
            child: ChildGuard(child),
            lines,
            stderr: Some(stderr),
        }
    }

    pub fn get_pid(&self) -> u32 {
        self.child.0.id()
    }

    /// Writes to its stdin.
    pub fn write_stdin(&mut self, bytes: impl AsRef<[u8]>) {
        self.stdin
            .as_mut()
            .unwrap()
            .write_all(bytes.as_ref())
            .unwrap();
    }

    /// Returns the next record that satisfies `predicate`.
    #[track_caller]
    pub fn wait_for_record(&mut self, mut predicate: impl FnMut(&Value) -> bool) -> Value {
        let (deadline, mut last) = (Instant::now() + TIMEOUT, String::new());
        while let Some(line) = deadline
            .checked_duration_since(Instant::now())
            .and_then(|remaining| self.lines.recv_timeout(remaining).ok())
        {
            let record = serde_json::from_str(&line).unwrap();
            if predicate(&record) {
                return record;
            }
            last = line;
        }
        self.child.0.kill().unwrap();
        panic!(
            "timed out waiting for a record; the last was {last:.300}; stderr: {}",
            self.wait_for_exit().stderr
        );
    }

    /// Returns the next report with `count` rows.
    #[track_caller]
    pub fn wait_for_count(&mut self, count: u64) -> Value {
        self.wait_for_record(|record| record["count"] == count)
    }

    /// Sends a signal without waiting for the process to exit.
    pub fn send_signal(&self, name: &str) {
        assert!(
            Command::new("sh")
                .arg("-c")
                .arg(format!("kill -{name} {}", self.get_pid()))
                .status()
                .unwrap()
                .success()
        );
    }

    /// Sends a signal, such as `TERM`, and returns the remaining output.
    pub fn stop_with_signal(mut self, name: &str) -> ProcessOutput {
        self.send_signal(name);
        self.wait_for_exit()
    }

    /// Closes stdin, and returns the remaining output.
    pub fn close_stdin(mut self) -> ProcessOutput {
        self.stdin = None;
        self.wait_for_exit()
    }

    fn wait_for_exit(&mut self) -> ProcessOutput {
        let status = wait_until("the process exits", || self.child.0.try_wait().unwrap());
        let stdout: String = self.lines.iter().map(|line| line + "\n").collect();
        ProcessOutput {
            status,
            stdout: stdout.into(),
            stderr: self.stderr.take().unwrap().join().unwrap(),
        }
    }
}

/// A process that is killed when this is dropped.
pub struct ChildGuard(pub Child);

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Calls `attempt` until it returns `Some`.
#[track_caller]
pub fn wait_until<T>(condition: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(outcome) = attempt() {
            return outcome;
        }
        assert!(
            Instant::now() < deadline,
            "timed out waiting until {condition}"
        );
        thread::sleep(Duration::from_millis(10));
    }
}

/// A directory that is removed when this is dropped.
pub struct TempDirectory(tempfile::TempDir);

impl TempDirectory {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Returns the path of `name` in the directory.
    pub fn get_path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    /// Writes a file, and returns its path.
    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        std::fs::write(self.get_path(name), contents).unwrap();
        self.get_path(name)
    }
}

/// A seeded sample.
pub fn generate_sample(distribution: impl Distribution<f64>, size: usize, seed: u64) -> Vec<f64> {
    distribution
        .sample_iter(rand_pcg::Pcg64::seed_from_u64(seed))
        .take(size)
        .collect()
}

/// A seeded normal sample.
pub fn generate_normal(mean: f64, sd: f64, size: usize, seed: u64) -> Vec<f64> {
    generate_sample(rand_distr::Normal::new(mean, sd).unwrap(), size, seed)
}

/// Formats each item as a line.
pub fn join_lines(items: impl IntoIterator<Item = impl ToString>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string() + "\n")
        .collect()
}

/// A number in a record.
#[track_caller]
pub fn get_number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("expected a number, not {value}"))
}

/// An array of numbers in a record, with NaN for `null`.
#[track_caller]
pub fn get_numbers(value: &Value) -> Vec<f64> {
    value
        .as_array()
        .expect("an array")
        .iter()
        .map(|item| item.as_f64().unwrap_or(f64::NAN))
        .collect()
}

#[track_caller]
pub fn assert_near(value: &Value, expected: f64, tolerance: f64) {
    assert!(
        (get_number(value) - expected).abs() <= tolerance,
        "{value} is not within {tolerance} of {expected}"
    );
}

/// Rows of `v` that in turn raise and clear the alert of [`ALTERNATING_ALERT_FLAGS`], one alert a row.
pub fn generate_alerting_rows(row_count: usize) -> String {
    join_lines(["v=9", "v=0"].into_iter().cycle().take(row_count))
}

pub const ALTERNATING_ALERT_FLAGS: [&str; 5] = [
    "density",
    "-f=v",
    "--method=kde",
    "--window=1",
    "--rule=max>5",
];
