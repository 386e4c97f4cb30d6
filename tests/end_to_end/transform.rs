//! `--where`, `--since`, `--until`, `--derive`, and fields on separate lines.

use crate::support::{
    ProcessOutput, TempDirectory, assert_near, get_number, join_lines, run_densight,
};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::json;

const REQUESTS: &str = "\
ts,route,status,took
2024-03-04T02:59:59Z,/a,200,1
2024-03-04T03:00:00Z,/b,200,2
2024-03-04T03:30:00Z,/a,404,4
2024-03-04T03:59:59Z,/ab,500,8
2024-03-04T04:00:00Z,/a,timeout,16
2024-03-04T05:00:00Z,/b,,32
";

fn run_density(flags: &[&str], input: &str) -> ProcessOutput {
    run_densight(&[&["density"], flags].concat(), input)
}

/// Returns the sum of `took`, whose bits show which rows were kept.
fn sum_kept_rows(flags: &[&str]) -> u32 {
    let report = run_density(&[&["-f=took"], flags].concat(), REQUESTS).get_report();
    (get_number(&report["mean"]) * get_number(&report["count"])).round() as u32
}

fn derive_mean(expression: &str, input: &str) -> serde_json::Value {
    run_density(
        &["-f=result", &format!("--derive=result = {expression}")],
        input,
    )
    .get_report()["mean"]
        .clone()
}

#[test]
fn conditions_keep_the_matching_rows() {
    for (condition, expected) in [
        ("status = 200", 0b11),
        ("status==200.0", 0b11),
        ("status != 200", 0b111100),
        ("status = timeout", 0b10000),
        ("status < 404", 0b11),
        ("status <= 404", 0b111),
        ("status > 404", 0b1000),
        ("status >= 404", 0b1100),
        ("status ~ ^[45]", 0b1100),
        ("route = /a", 0b10101),
        ("route = '/a'", 0b10101),
        ("route !~ b$", 0b10101),
        ("took > 4000ms", 0b111000),
        ("time.hour = 3", 0b1110),
    ] {
        assert_eq!(
            sum_kept_rows(&["--time=ts", "--where", condition]),
            expected,
            "{condition}"
        );
    }
    assert_eq!(
        sum_kept_rows(&["--where=route = /a", "--where=status < 500"]),
        0b101
    );
}

#[test]
fn filtered_rows_are_counted_apart_and_keep_the_row_numbers() {
    let output = run_densight(
        &[
            "knn",
            "-x=status",
            "-y=took",
            "--where=route = /b",
            "--predictions",
        ],
        REQUESTS,
    );
    let rows: Vec<_> = output
        .get_records_of_type("prediction")
        .iter()
        .map(|record| record["row"].clone())
        .collect();
    let input = output.get_input_record();
    assert_eq!(
        json!([rows, input["used"], input["filtered"], input["skipped"]]),
        json!([[2, 6], 2, 4, 0])
    );
    let output = run_density(&["-f=took", "--where=route = /c", "--summary"], REQUESTS);
    assert!(
        output.get_stdout().contains("6 rows filtered out"),
        "{}",
        output.get_stdout()
    );
}

#[test]
fn the_time_range_is_half_open_and_ends_a_window() {
    let range = [
        "--time=ts",
        "--since=2024-03-04 03:00",
        "--until=2024-03-04T05:00+01:00",
    ];
    assert_eq!(sum_kept_rows(&range), 0b1110);
    assert_eq!(
        sum_kept_rows(&[&range[..], &["--window=10m"]].concat()),
        0b1000
    );
    assert_eq!(sum_kept_rows(&["--time=ts", "--until=1h"]), 0b111111);
    assert_eq!(
        sum_kept_rows(&["--time=ts", "--since=1709524800"]),
        0b110000
    );
}

#[test]
fn expressions_follow_the_usual_precedence() {
    let input = "x,minutes,e,Accel X (g)\n3,4,5,6\n";
    for (expression, expected) in [
        ("sqrt(x^2 + minutes**2)", 5.0),
        ("-x^2", -9.0),
        ("18 / -x^2", -2.0),
        ("2^-x", 0.125),
        ("1 - -x * 2", 7.0),
        ("x - minutes + e - 1", 3.0),
        ("24 / minutes / x * e", 10.0),
        ("1e3 * x", 3000.0),
        ("max(x, minutes) + min(x, 1)", 5.0),
        ("\"Accel X (g)\" * cos(pi)", -6.0),
    ] {
        assert_near(&derive_mean(expression, input), expected, 1e-6);
    }
}

#[test]
fn history_functions_run_within_each_series_across_batches() {
    let mut rng = Pcg64::seed_from_u64(1);
    let mut totals = [0, 1000];
    let generate_row = |time: usize| {
        let host = rng.random_range(0..2);
        totals[host] += 1 + 2 * host;
        format!("{time},{host},{}", totals[host])
    };
    let input = format!(
        "t,host,total\n{}",
        join_lines((0..60_000).map(generate_row))
    );
    for (expression, expected) in [
        ("diff(total)", [1.0, 3.0]),
        ("total - lag(total, 3)", [3.0, 9.0]),
        ("rate(total) * diff(t)", [1.0, 3.0]),
    ] {
        let reports = run_density(
            &[
                "-f=d",
                "--by=host",
                "--time=t",
                &format!("--derive=d = {expression}"),
            ],
            &input,
        )
        .get_reports();
        for (report, expected) in reports.iter().zip(expected) {
            assert_near(&report["min"], expected, 1e-9);
            assert_near(&report["max"], expected, 1e-9);
        }
    }
}

#[test]
fn a_rate_skips_counter_resets() {
    let output = run_density(
        &["-f=r", "--time=t", "--derive=r = rate(n)"],
        "t,n\n0,0\n10,50\n10,60\n20,100\n30,3\n40,53\n",
    );
    let report = output.get_report();
    assert_eq!(
        json!([report["count"], report["min"], report["max"]]),
        json!([3, 5.0, 5.0])
    );
}

#[test]
fn derived_fields_replace_group_and_filter() {
    let flags = [
        "-f=took",
        "--derive=took = took * 1000",
        "--derive=class = floor(status / 100)",
        "--by=class",
        "--where=class < 5",
    ];
    let reports = run_density(&flags, REQUESTS).get_reports();
    let means: Vec<_> = reports
        .iter()
        .map(|report| json!([report["labels"]["class"], report["mean"]]))
        .collect();
    assert_eq!(json!(means), json!([["2", 1500.0], ["4", 4000.0]]));
    let reports = run_density(&["--derive=sum = a + b"], "a,b,c\n1,2,3\n").get_reports();
    assert_eq!(
        reports
            .iter()
            .map(|report| &report["series"])
            .collect::<Vec<_>>(),
        ["a", "b", "c", "sum"]
    );
}

#[test]
fn invalid_conditions_and_expressions_are_rejected_with_the_cause() {
    for (flag, cause) in [
        ("--where=status", "FIELD OP VALUE"),
        ("--where=status < high", "high"),
        ("--where=route ~ (", "unclosed"),
        ("--where=status = 200 and route = /a", "repeat"),
        ("--where=stauts = 200", "stauts"),
        ("--derive=took", "NAME = EXPRESSION"),
        ("--derive=a = root(took)", "root"),
        ("--derive=a = took +", "took +"),
        ("--derive=a = (took", "parenthesis"),
        ("--derive=a = Accel X", "quotes"),
        ("--derive=a = 2^3^took", "parentheses"),
        ("--derive=a = tok * 2", "tok"),
        ("--since=03:00:00", "date"),
    ] {
        run_density(&["-f=took", flag], REQUESTS).assert_rejected(&[cause]);
    }
    run_density(&["--since=1h"], "1\n2\n").assert_rejected(&["--since", "--time"]);
    run_density(&["--since=1h", "--until=2h"], "").assert_rejected(&["--since", "--until"]);
}

#[test]
fn config_files_take_the_same_keys() {
    let directory = TempDirectory::new();
    let config = "[[input]]\nwhere = ['route = /a', 'status < 500']\nderive = 'ms = took * 1000'\n[[input.density]]\nfield = 'ms'\n";
    assert_eq!(
        run_densight(&["run", &directory.write_file("c.toml", config)], REQUESTS).get_report()["mean"],
        2500.0
    );
}

#[test]
fn separate_lines_are_joined_within_each_series_and_other_models_see_each_value_once() {
    let directory = TempDirectory::new();
    let config = "[[input]]\n[[input.density]]\nfield = 'load'\n[[input.regress]]\nx = 'load'\ny = 'temp'\nby = 'motor'\nat = 5\n";
    let lines = (0..200).flat_map(|index| {
        let loads = [index % 10, index % 7];
        [0, 1]
            .map(|motor| format!("motor={motor} load={}", loads[motor]))
            .into_iter()
            .chain([0, 1].map(|motor| format!("motor={motor} temp={}", 2 * loads[motor])))
    });
    let output = run_densight(
        &["run", &directory.write_file("c.toml", config)],
        join_lines(lines),
    );
    let reports = output.get_reports();
    assert_eq!(
        reports
            .iter()
            .map(|report| &report["count"])
            .collect::<Vec<_>>(),
        [400, 200, 200]
    );
    reports[1..]
        .iter()
        .for_each(|report| assert_near(&report["fit"][0], 10.0, 1e-3));
    assert_eq!(output.get_input_record()["skipped"], 0);
}

#[test]
fn an_empty_cell_is_not_filled_from_an_earlier_row() {
    let output = run_densight(&["regress", "-x=a", "-y=b"], "a,b\n1,1\n2,\n,100\n3,3\n");
    assert_eq!(
        json!([
            output.get_report()["count"],
            output.get_input_record()["skipped"]
        ]),
        json!([2, 2])
    );
}
