//! Peers that are written in other languages.

use std::io::Write;
use std::process::{Command, Stdio};

/// Runs a script of `peers/` with `values` as raw `f64` on its standard input, and returns the numbers
/// that it prints. `PYTHON` names the interpreter that has the peers installed. The script gets
/// [`REPEATS`](crate::REPEATS) in the environment variable of that name.
pub fn run_peer(script: &str, values: &[f64]) -> Vec<f64> {
    let python = std::env::var("PYTHON").unwrap_or("python3".into());
    let mut child = Command::new(if script.ends_with(".R") {
        "Rscript"
    } else {
        &python
    })
    .arg(format!("{}/peers/{script}", env!("CARGO_MANIFEST_DIR")))
    .env("REPEATS", crate::REPEATS.to_string())
    .stdin(Stdio::piped())
    .stdout(Stdio::piped())
    .spawn()
    .expect("the peer's interpreter starts");
    let bytes: Vec<u8> = values
        .iter()
        .flat_map(|value| value.to_ne_bytes())
        .collect();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(&bytes)
        .expect("the peer reads its input");
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{script} failed");
    String::from_utf8_lossy(&output.stdout)
        .split_whitespace()
        .map(|token| token.parse().unwrap())
        .collect()
}
