//! The unit of each series, across inputs and states.

use crate::support::*;

/// Formats each series as `count mean unit`.
fn summarize_series(output: &ProcessOutput) -> Vec<String> {
    let format_series = |report: &serde_json::Value| {
        format!(
            "{} {:.3} {}",
            report["count"],
            get_number(&report["mean"]),
            report["unit"].as_str().unwrap_or("-")
        )
    };
    output.get_reports().iter().map(format_series).collect()
}

fn run_on_files(contents: &[&str]) -> ProcessOutput {
    let directory = TempDirectory::new();
    let mut args = vec!["density".to_owned(), "-f=t".to_owned()];
    args.extend(
        contents
            .iter()
            .enumerate()
            .map(|(index, text)| directory.write_file(&index.to_string(), text)),
    );
    run_densight(&args, "")
}

#[test]
fn each_series_has_its_own_unit() {
    let input = "sensor,value\na,21.5C\nb,45%\nc,1013hPa\nd,7\na,22.5C\n";
    let output = run_densight(&["density", "-f=value", "--by=sensor"], input);
    assert_eq!(
        summarize_series(&output),
        ["2 22.000 C", "1 45.000 %", "1 1013.000 hPa", "1 7.000 -"]
    );
}

#[test]
fn a_stray_or_omitted_unit_costs_no_other_row() {
    for (input, expected) in [
        ("t=70F\nt=20C\nt=22C\n", "2 21.000 C"),
        ("t=9k\nt=20\nt=22\n", "2 21.000 -"),
        ("t=20\nt=21C\nt=22C\nt=21\n", "4 21.000 C"),
        (
            "t=12\nt=12\nt=12\nt=1s\nt=3000ms\nt=0\nt=2m\n",
            "4 31.000 s",
        ),
        ("t=500\nt=2kB\nt=500\n", "3 1000.000 B"),
    ] {
        assert_eq!(
            summarize_series(&run_on_files(&[input])),
            [expected],
            "{input}"
        );
    }
}

#[test]
fn a_later_file_is_converted_or_counted() {
    assert_eq!(
        summarize_series(&run_on_files(&["t=500W\nt=500W\n", "t=2kW\n"])),
        ["3 1000.000 W"]
    );
    let output = run_on_files(&["t=20C\nt=22C\n", "t=70F\nt=71F\nt=72F\n"]);
    assert_eq!(summarize_series(&output), ["2 21.000 C"]);
    assert!(
        output.get_input_record()["examples"]
            .to_string()
            .contains("t=70 has F, its series C")
    );
}

#[test]
fn a_live_input_recovers_from_a_stray_first_unit() {
    let mut process = RunningProcess::start(&["density", "-f=t", "--every=1"]);
    process.write_stdin("t=70F\n");
    process.wait_for_count(1);
    process.write_stdin("t=20C\n".repeat(10));
    let report = process.close_stdin().get_reports().pop().unwrap();
    assert_eq!(
        (&report["unit"], &report["count"]),
        (&"C".into(), &10.into())
    );
}

#[test]
fn merge_refuses_different_units() {
    let directory = TempDirectory::new();
    let paths = ["C", "°C", "F"].map(|unit| {
        let path = directory.get_path(unit);
        run_densight(&["density", "--save", &path], format!("t=20{unit}\n")).get_report();
        path
    });
    assert_eq!(
        run_densight(&["merge", &paths[0], &paths[1]], "").get_report()["count"],
        2
    );
    run_densight(&["merge", &paths[0], &paths[2]], "").assert_rejected(&[
        "unit mismatch",
        "F",
        "C",
    ]);
}

#[test]
fn a_duration_window_uses_the_evident_timestamp() {
    let directory = TempDirectory::new();
    let path = directory.write_file("app.log", "2024-03-04 08:00:00,100 INFO t=90\n2024-03-04 10:00:00,100 INFO t=1\n2024-03-04 10:10:00,100 INFO t=3\n");
    assert_eq!(
        summarize_series(&run_densight(&["density", &path, "--window=1h"], "")),
        ["2 2.000 -"]
    );
}
