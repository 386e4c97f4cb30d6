//! `densight regress`.

use crate::support::{
    RunningProcess, TempDirectory, assert_near, build_command, generate_normal, get_numbers,
    join_lines, run_densight,
};
use serde_json::json;

const REGRESS_ARGS: [&str; 5] = ["regress", "-x", "1", "-y", "2"];
const REFERENCE_ROWS: &str = "1,5\n7,12\n3,1\n2,0\n5,4\n";

fn build_args<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&REGRESS_ARGS, flags].concat()
}

/// Generates noisy rows of y = 100 + x² + `offset`.
fn generate_parabola(offset: f64, seed: u64) -> String {
    let rows = generate_normal(0.0, 1.0, 6000, seed)
        .into_iter()
        .zip(generate_normal(100.0 + offset, 0.1, 6000, seed + 100));
    join_lines(rows.map(|(x, base)| format!("{x},{}", base + x * x)))
}

#[test]
fn each_method_matches_its_reference_value() {
    let box_kernel_flags = ["--at=4", "--kernel=box", "--bandwidth=2"];
    for (flags, method, expected) in [
        (vec!["--at=4", "-k", "3"], "knn", 5.0 / 3.0),
        (
            [&box_kernel_flags[..], &["--method=nw"]].concat(),
            "nw",
            5.0 / 3.0,
        ),
        (box_kernel_flags.to_vec(), "linear", 18.0 / 7.0),
    ] {
        let report = run_densight(&build_args(&flags), REFERENCE_ROWS).get_report();
        assert_eq!(
            (&report["type"], &report["method"]),
            (&json!("regression"), &json!(method))
        );
        assert_near(&report["fit"][0], expected, 1e-5);
    }
    run_densight(&build_args(&["--method=nw", "-k", "3"]), REFERENCE_ROWS)
        .assert_rejected(&["-k", "knn"]);
}

#[test]
fn the_default_curve_spans_the_rows_and_has_a_band() {
    let report = run_densight(
        &REGRESS_ARGS,
        format!("-9999,0\n{}", generate_parabola(0.0, 1)),
    )
    .get_report();
    let [x, fit, lower, upper] =
        ["x", "fit", "lower", "upper"].map(|name| get_numbers(&report[name]));
    assert!(x.is_sorted() && (-5.0..-3.0).contains(&x[0]) && x[x.len() - 1] > 3.0);
    for i in (0..x.len()).filter(|&i| x[i].abs() < 2.0) {
        assert!(
            (fit[i] - 100.0 - x[i] * x[i]).abs() < 0.06 && lower[i] <= fit[i] && fit[i] <= upper[i]
        );
    }
    assert_near(&report["average"], 101.0, 0.1);
}

#[test]
fn undefined_fit_is_null_and_incomplete_row_is_skipped() {
    let output = run_densight(
        &build_args(&["--bandwidth=1", "--at=1,50,99"]),
        "1,5\n1,7\n3,\n99,40\n",
    );
    let report = output.get_report();
    assert_eq!(
        (&report["count"], &report["fit"]),
        (&json!(3), &json!([6.0, null, 40.0]))
    );
    assert!(report["lower"][0].is_number() && report["lower"][2].is_null());
    assert_eq!(
        (
            &output.get_input_record()["used"],
            &output.get_input_record()["skipped"]
        ),
        (&json!(3), &json!(1))
    );
}

#[test]
fn regression_supports_retention_and_merging() {
    let (old, new) = (generate_parabola(50.0, 2), generate_parabola(0.0, 3));
    for flag in ["--window=4000", "--half-life=250"] {
        assert_near(
            &run_densight(&build_args(&["--at=1", flag]), format!("{old}{new}")).get_report()["fit"]
                [0],
            101.0,
            0.1,
        );
    }
    let directory = TempDirectory::new();
    let [first, second] = ["first", "second"].map(|name| directory.get_path(name));
    run_densight(&build_args(&["--save", &first]), &old).get_report();
    run_densight(&build_args(&["--save", &second]), &new).get_report();
    let flags = ["--at=1", "--bandwidth=0.2"];
    let merged = run_densight(&[&["merge", &first, &second][..], &flags].concat(), "").get_report();
    let single_pass = run_densight(&build_args(&flags), old + &new).get_report();
    assert_eq!(merged["count"], 12_000);
    assert_near(&merged["fit"][0], get_numbers(&single_pass["fit"])[0], 0.01);
}

#[test]
fn regression_reports_while_the_pipe_is_open() {
    let mut live = RunningProcess::start(&build_args(&["--every=20ms"]));
    live.write_stdin("1,5\n2,7\n");
    assert_near(&live.wait_for_count(2)["average"], 6.0, 1e-5);
}

#[test]
fn the_summary_draws_a_curve_or_lists_points() {
    assert!(
        run_densight(&build_args(&["--summary"]), generate_parabola(0.0, 4))
            .get_stdout()
            .contains("95% band")
    );
    let point_summary = run_densight(
        &build_args(&["--summary", "-k", "3", "--at=4,400"]),
        REFERENCE_ROWS,
    );
    assert!(
        point_summary.get_stdout().contains("at 4: 1.667")
            && point_summary
                .get_stdout()
                .contains("at 400: no rows nearby")
    );
    for rows in ["1,1\n", "1,1\n2,1\n", "1e308,-1e308\n-1e308,1e308\n0,0\n"] {
        assert!(
            run_densight(&build_args(&["--summary"]), rows)
                .get_stdout()
                .contains("average")
        );
    }
}

#[test]
fn parallel_reports_do_not_depend_on_the_default_stack_size() {
    let rows = generate_normal(0.0, 1.0, 20_000, 1).into_iter().enumerate();
    let input = join_lines(rows.map(|(row, x)| format!("{x},{},s{}", x * x, row % 4)));
    let mut command = build_command(&build_args(&["--by", "3"]));
    command.env("RUST_MIN_STACK", "524288");
    let mut process = RunningProcess::spawn(command);
    process.write_stdin(&input);
    let reports = process.close_stdin().get_records_of_type("regression");
    let counts: Vec<_> = reports.iter().map(|report| &report["count"]).collect();
    assert_eq!(counts, [&json!(5000); 4]);
}
