//! A run with `--http`, and a client for it.

// The browser tests and the API tests use different subsets.
#![allow(dead_code)]

use crate::support::{TIMEOUT, build_command, wait_until};
use serde_json::Value;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, ExitStatus, Stdio};

/// A client that ignores proxies and accepts any status code.
pub fn create_client() -> ureq::Agent {
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false);
    config.timeout_global(Some(TIMEOUT)).build().into()
}

/// A densight process with `--http`, killed on drop.
pub struct ServerProcess {
    child: Child,
    /// With a trailing slash.
    pub url: String,
    pub client: ureq::Agent,
}

impl ServerProcess {
    /// Returns once the server is listening.
    pub fn start(args: &[&str]) -> Self {
        Self::spawn(build_command(args))
    }

    /// Like [`Self::start`], for the result of [`build_command`].
    pub fn spawn(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let first = lines.next().unwrap().unwrap();
        let url = first
            .strip_prefix("densight: serving ")
            .expect(&first)
            .into();
        std::thread::spawn(move || lines.count());
        Self {
            child,
            url,
            client: create_client(),
        }
    }

    /// Writes `rows` to the process's stdin.
    pub fn send_rows(&mut self, rows: &str) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(rows.as_bytes())
            .unwrap();
    }

    pub fn get_text(&self, path: &str) -> String {
        let mut response = self
            .client
            .get(format!("{}{path}", self.url))
            .call()
            .unwrap();
        assert_eq!(response.status(), 200, "{path}");
        response.body_mut().read_to_string().unwrap()
    }

    pub fn get_json(&self, path: &str) -> Value {
        serde_json::from_str(&self.get_text(path)).unwrap()
    }

    /// Sends SIGTERM and waits for the process to exit.
    pub fn terminate(&mut self) -> ExitStatus {
        let kill = format!("kill {}", self.child.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
        wait_until("the process exits", || self.child.try_wait().unwrap())
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
