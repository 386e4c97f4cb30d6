//! Accounting negatives, full-width digits, and lines that a container runtime has split.

use crate::support::{TempDirectory, run_densight};
use serde_json::{Value, json};

const TIMESTAMP: &str = "2024-01-31T14:30:05.123456789Z";

/// Returns the count, the minimum and the maximum, which must be the same from a file and a pipe.
fn summarize_input(flags: &[&str], input: &str) -> Value {
    let directory = TempDirectory::new();
    let [from_file, from_pipe] = [&directory.write_file("input", input), "-"].map(|path| {
        let report = run_densight(&[&["density", path], flags].concat(), input).get_report();
        json!([report["count"], report["min"], report["max"]])
    });
    assert_eq!(from_file, from_pipe);
    from_file
}

#[test]
fn accounting_negatives_are_numbers_only_below_a_header() {
    let table = "item,amount\na,(2.25)\nb,1.5\nc,7.5-\nd,3\n";
    assert_eq!(summarize_input(&[], table), json!([4, -7.5, 3.0]));
    assert_eq!(
        summarize_input(&["-f=amount"], table),
        json!([4, -7.5, 3.0])
    );
    assert_eq!(
        summarize_input(&["-f=b"], "a,b\n(1),(2)\n3,4\n5,(6)\n"),
        json!([2, -6.0, 4.0])
    );
    assert_eq!(
        summarize_input(&[], "1\n2\n3\n4\n5-\n"),
        json!([4, 1.0, 4.0])
    );
    assert_eq!(
        summarize_input(&["-f=v"], "v=1\nv=5-\nv=2\n"),
        json!([2, 1.0, 2.0])
    );
}

#[test]
fn full_width_digits_are_numbers() {
    for input in [
        "１２．５\n－３\n４\n",
        "名前,値\nあ,１２．５\nい,－３\nう,4\n",
        "v=１２．５\nv=－３\nv=4\n",
    ] {
        assert_eq!(
            summarize_input(&[], input),
            json!([3, -3.0, 12.5]),
            "{input}"
        );
    }
}

fn format_cri_records(stream: &str, line: &str) -> Vec<String> {
    let fragments = Vec::from_iter(line.as_bytes().chunks(8192).map(String::from_utf8_lossy));
    let format_record = |(index, fragment)| {
        let tag = if index + 1 < fragments.len() {
            'P'
        } else {
            'F'
        };
        format!("{TIMESTAMP} {stream} {tag} {fragment}\n")
    };
    fragments.iter().enumerate().map(format_record).collect()
}

fn format_docker_records(stream: &str, line: &str) -> Vec<String> {
    let format_record = |fragment| {
        let log = json!(String::from_utf8_lossy(fragment));
        format!("{{\"log\":{log},\"stream\":\"{stream}\",\"time\":\"{TIMESTAMP}\"}}\n")
    };
    format!("{line}\n")
        .as_bytes()
        .chunks(16_384)
        .map(format_record)
        .collect()
}

#[test]
fn split_container_lines_are_joined_for_each_stream() {
    let format_json =
        |padding: &str, value: usize| format!(r#"{{"pad":"{padding}","ms":{value}}}"#);
    let format_pairs = |padding: &str, value: usize| format!("pad={padding} ms={value}");
    for format_records in [format_cri_records, format_docker_records] {
        for format_line in [format_json, format_pairs] {
            let mut input = String::new();
            // Some of these lengths split the key or the value.
            for padding_length in (32_745..32_770).chain([1 << 20]) {
                let long_line = format_line(&"x".repeat(padding_length), 12_345);
                let mut records = format_records("stdout", &long_line);
                records.insert(
                    1,
                    format_records("stderr", &format_line("x", 12_346)).concat(),
                );
                input += &records.concat();
                input += &format_records("stdout", &format_line("x", 12_347)).concat();
            }
            assert_eq!(
                summarize_input(&["-f=ms"], &input),
                json!([25 + 2 * 26, 12_345.0, 12_347.0])
            );
            let input_record = run_densight(&["density", "-f=ms"], &input).get_input_record();
            assert_eq!(
                input_record["reasons"],
                json!({"line longer than 1 MiB": 1})
            );
        }
    }
}

#[test]
fn container_lines_without_a_newline_are_not_lost() {
    let shipped_line = format!(
        "{{\"log\":\"ms=1 pad={}\",\"stream\":\"stdout\"}}\n",
        "x".repeat(20_000)
    );
    assert_eq!(
        summarize_input(&["-f=ms"], &shipped_line.repeat(3)),
        json!([3, 1.0, 1.0])
    );
    let input = format!("{TIMESTAMP} stdout F ms=1\n{TIMESTAMP} stdout P ms=2\n");
    assert_eq!(summarize_input(&["-f=ms"], &input), json!([2, 1.0, 2.0]));
}

#[test]
fn numbers_beside_a_container_message_are_fields() {
    for line in [
        r#"{"log":"hi","stream":"stdout","n":1}"#,
        r#"{"MESSAGE":"hi","_PID":"7","n":1}"#,
    ] {
        assert_eq!(summarize_input(&[], line), json!([1, 1.0, 1.0]));
    }
}
