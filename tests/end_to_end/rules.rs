//! `--rule` and `--check`.

use crate::support::*;
use serde_json::{Value, json};

fn list_alert_fields(output: &ProcessOutput, keys: &[&str]) -> Value {
    let select_fields =
        |alert: &Value| Value::from_iter(keys.iter().map(|&key| alert[key].clone()));
    output
        .get_records_of_type("alert")
        .iter()
        .map(select_fields)
        .collect()
}

fn run_check(flags: &[&str], input: impl AsRef<[u8]>) -> (i32, String) {
    let output = run_densight(
        &[&["density", "--check", "--method=kde"], flags].concat(),
        input,
    );
    (output.status.code().unwrap(), output.stderr)
}

#[test]
fn a_replay_raises_and_clears_a_rule_on_its_window() {
    let format_row = |row: u32| {
        format!(
            "t={} took={}ms",
            1_700_000_000 + row,
            if (1000..1200).contains(&row) { 900 } else { 20 }
        )
    };
    let directory = TempDirectory::new();
    let file = directory.write_file("log", join_lines((0..2000).map(format_row)));
    for window in ["--window=100", "--window=100s"] {
        let output = run_densight(
            &[
                "density",
                &file,
                "-f=took",
                "--time=t",
                window,
                "--rule=p99>500ms",
            ],
            "",
        );
        let expected = json!([
            ["rule", "p99 > 500ms", "raised", 0.9],
            ["rule", "p99 > 500ms", "cleared", 0.02]
        ]);
        assert_eq!(
            list_alert_fields(&output, &["kind", "rule", "state", "now"]),
            expected
        );
        let alerts = output.get_records_of_type("alert");
        assert_near(&alerts[0]["row"], 1015.0, 15.0);
        assert_near(&alerts[1]["time"], 1_700_001_315.0, 20.0);
        assert!(
            alerts[0]["message"]
                .as_str()
                .unwrap()
                .ends_with("rows is 0.9 s (p99 > 500ms)"),
            "{}",
            alerts[0]
        );
        assert_eq!(output.get_report()["change"]["rules_raised"], 1);
    }
}

#[test]
fn a_gap_in_one_series_of_a_file_is_silence() {
    let rows = (0..600).flat_map(|second| [("a", second), ("b", second)]);
    let rows = rows.filter(|&(host, second)| host == "a" || !(200..300).contains(&second));
    let input = join_lines(
        rows.map(|(host, second)| format!("t={} host={host} v=1", 1_700_000_000 + second)),
    );
    let file_directory = TempDirectory::new();
    let file = file_directory.write_file("log", input);
    let output = run_densight(
        &[
            "density",
            &file,
            "-f=v",
            "--by=host",
            "--time=t",
            "--rule=silent > 40s",
        ],
        "",
    );
    assert_eq!(
        list_alert_fields(&output, &["labels", "state"]),
        json!([[{"host": "b"}, "raised"], [{"host": "b"}, "cleared"]])
    );
    assert_near(
        &output.get_records_of_type("alert")[0]["time"],
        1_700_000_250.0,
        12.0,
    );
}

#[test]
fn live_silence_is_raised_with_a_time_and_cleared_by_a_row() {
    let mut process =
        RunningProcess::start(&["density", "-f=v", "--every=1000", "--rule=silent > 600ms"]);
    let wait_for_alert = |process: &mut RunningProcess| {
        let alert = process.wait_for_record(|record| record["type"] == "alert");
        assert!(get_number(&alert["time"]) > 1.7e9);
        json!([alert["series"], alert["state"]])
    };
    assert_eq!(wait_for_alert(&mut process), json!(["input", "raised"]));
    process.write_stdin("v=1\nv=2\nv=3\n");
    assert_eq!(wait_for_alert(&mut process), json!(["input", "cleared"]));
    assert_eq!(wait_for_alert(&mut process), json!(["v", "raised"]));
    process.write_stdin("v=1\n");
    assert_eq!(wait_for_alert(&mut process), json!(["v", "cleared"]));
}

#[test]
fn an_open_rule_survives_a_restart_and_a_merge_takes_new_rules() {
    let directory = TempDirectory::new();
    let state = directory.get_path("state");
    let run_with_state = |input| {
        list_alert_fields(
            &run_densight(&["density", "--state", &state, "--rule=mean > 5"], input),
            &["state"],
        )
    };
    assert_eq!(
        ["9\n", "9\n", "-9\n"].map(run_with_state),
        [json!([["raised"]]), json!([]), json!([["cleared"]])]
    );
    let run_merge = |flags: &[&str]| {
        run_densight(&[&["merge", &state, "--check"], flags].concat(), "")
            .status
            .code()
    };
    assert_eq!(
        [run_merge(&[]), run_merge(&["--rule=min < 0"])],
        [Some(0), Some(3)]
    );
}

#[test]
fn the_check_passes_only_with_enough_rows() {
    let values = join_lines(1..=100);
    assert_eq!(
        run_check(&["--rule=p99 > 200"], &values),
        (0, String::new())
    );
    let cases: [(&[&str], &str, i32, &str); 9] = [
        (
            &["--rule=p99 > 50"],
            &values,
            3,
            "p99 of the last 100 rows is 99",
        ),
        (&["--rule=max >= 100", "--save=-"], &values, 3, "max >= 100"),
        (&["--rule=p99 > 200"], "1\n2\n", 1, "needs 100 rows"),
        (&["--rule=p99 > 200"], "", 1, "no rows"),
        (&["--rule=p99 > 200ms"], &values, 1, "no time unit"),
        (&["--rule=max > 9", "-f=a", "-f=b"], "a=1\na=2\n", 1, "b"),
        (&["--learn=500"], &values, 1, "baseline is incomplete"),
        (&["--learn=90"], &"1\n".repeat(100), 1, "10 rows followed"),
        (&[], &values, 1, "needs --rule"),
    ];
    for (flags, input, expected_status, fragment) in cases {
        let (status, stderr) = run_check(flags, input);
        assert!(
            status == expected_status && stderr.contains(fragment),
            "{flags:?}: {status} {stderr}"
        );
    }
}

#[test]
fn the_check_compares_with_a_baseline() {
    let directory = TempDirectory::new();
    let path = directory.get_path("baseline");
    let generate_input = |routes: &[&str], mean, seed| {
        let values = generate_normal(mean, 1.0, 2000, seed);
        join_lines(routes.iter().flat_map(|route| {
            values
                .iter()
                .map(move |value| format!("route={route} v={value}"))
        }))
    };
    run_densight(
        &["density", "--by=route", "--learn=2000", "--save", &path],
        generate_input(&["a", "b"], 20.0, 1),
    )
    .get_stdout();
    let flags = ["--by=route", "--baseline", &path];
    let inputs = [
        generate_input(&["a", "b"], 20.0, 2),
        generate_input(&["a", "b"], 23.0, 2),
        generate_input(&["a"], 20.0, 2),
    ];
    assert_eq!(inputs.map(|input| run_check(&flags, input).0), [0, 3, 1]);
}

#[test]
fn rules_are_config_keys_of_a_model_or_of_all() {
    let directory = TempDirectory::new();
    let config = "check = true\nrule = 'min < 0'\n[[input]]\n[[input.density]]\nfield = 'a'\nrule = ['max > 5']\n[[input.density]]\nfield = 'b'\n";
    let path = directory.write_file("my.toml", config);
    let statuses = ["1,9", "9,1", "1,-1"].map(|row| {
        run_densight(&["run", &path], format!("a,b\n{row}\n"))
            .status
            .code()
    });
    assert_eq!(statuses, [Some(0), Some(3), Some(3)]);
}

#[test]
fn invalid_rules_name_the_cause() {
    for (rule, fragment) in [
        ("p99", "comparison"),
        ("p101 > 1", "p101"),
        ("p99 > slow", "slow"),
        ("silent > 30", "duration"),
        ("mean > nan", "nan"),
    ] {
        run_densight(&["density", "--rule", rule], "").assert_rejected(&[fragment]);
    }
    run_densight(&["regress", "-x=1", "-y=2", "--rule=p99 > 1"], "").assert_rejected(&["silent"]);
}

#[test]
fn a_released_series_clears_its_alerts() {
    let noise = generate_normal(0.0, 1.0, 1000, 1);
    let format_row = |second: usize| {
        let (host, level) = match second {
            ..300 => ("a", 0.0),
            300..500 => ("a", 50.0),
            500..900 => ("b", 0.0),
            _ => ("c", 0.0),
        };
        format!(
            "t={} host={host} v={}",
            1_700_000_000 + second,
            level + noise[second]
        )
    };
    let flags = "density -f=v --by=host --time=t --window=60s --max-series=2 --learn=200 --rule=silent>30s --rule=count<5";
    let output = run_densight(
        &Vec::from_iter(flags.split(' ')),
        join_lines((0..1000).map(format_row)),
    );
    let mut alerts = output.get_records_of_type("alert");
    alerts.retain(|alert| alert["labels"]["host"] == "a");
    let count_alerts = |state| {
        alerts
            .iter()
            .filter(|alert| alert["state"] == state)
            .count()
    };
    assert_eq!(count_alerts("raised"), count_alerts("cleared"));
    let at_release = alerts.iter().filter(|alert| alert["row"] == 901);
    assert_eq!(
        Value::from_iter(at_release.map(|alert| json!([
            alert["kind"],
            alert["rule"],
            alert["state"]
        ]))),
        json!([
            ["shift", null, "cleared"],
            ["rule", "count < 5", "cleared"],
            ["rule", "silent > 30s", "cleared"]
        ])
    );
}

#[test]
fn future_timestamps_neither_raise_nor_hide_silence() {
    let directory = TempDirectory::new();
    for outlier_rows in [0..1, 1..2, 200..201, 200..207, 599..600] {
        let format_row = |row: u32| {
            let gap = if row >= 400 { 100 } else { 0 };
            let error = if outlier_rows.contains(&row) {
                9_000_000
            } else {
                0
            };
            format!("t={} v=1", 1_700_000_000 + row + gap + error)
        };
        let file = directory.write_file("log", join_lines((0..600).map(format_row)));
        let output = run_densight(
            &["density", &file, "-f=v", "--time=t", "--rule=silent > 30s"],
            "",
        );
        assert_eq!(
            list_alert_fields(&output, &["state", "row", "now"]),
            json!([["raised", 400, 101.0], ["cleared", 408, 1.0]]),
            "{outlier_rows:?}"
        );
    }
}

#[test]
fn live_rules_resume_after_a_future_timestamp() {
    let mut process = RunningProcess::start(&[
        "density",
        "-f=v",
        "--time=t",
        "--every=1",
        "--rule=silent > 1h",
    ]);
    let seconds = [0, 1, 2, 9_000_000, 3, 4, 5];
    for (count, second) in (1..).zip(seconds) {
        process.write_stdin(format!("t={} v=1\n", 1_700_000_000 + second));
        process.wait_for_count(count);
    }
    process.write_stdin("t=1700010005 v=1\n");
    let alert = process.wait_for_record(|record| record["state"] == "raised");
    assert_eq!(alert["now"], 10_000.0);
}
