//! `densight knn`.

use crate::support::{
    ProcessOutput, RunningProcess, TempDirectory, assert_near, generate_normal, join_lines,
    run_densight,
};
use serde_json::{Value, json};

fn run_knn(flags: &[&str], rows: impl AsRef<str>) -> ProcessOutput {
    run_densight(
        &[&["knn", "-x", "a", "-y", "y", "--predictions"], flags].concat(),
        format!("t,a,y\n{}", rows.as_ref()),
    )
}

fn collect_prediction_field(output: &ProcessOutput, name: &str) -> Value {
    output
        .get_records_of_type("prediction")
        .iter()
        .map(|record| record[name].clone())
        .collect()
}

#[test]
fn rows_are_predicted_before_they_are_learned() {
    let output = run_knn(
        &["-k", "2", "--scale=none"],
        "0,0,1\n0,4,5\n0,oops,9\n0,1,\n0,1,6\n",
    );
    assert_eq!(
        collect_prediction_field(&output, "row"),
        json!([1, 2, 4, 5])
    );
    assert_eq!(
        collect_prediction_field(&output, "y"),
        json!([1.0, 5.0, null, 6.0])
    );
    assert_eq!(
        collect_prediction_field(&output, "predicted"),
        json!([null, 1.0, 3.0, 3.0])
    );
    assert_eq!(
        collect_prediction_field(&output, "residual"),
        json!([null, 4.0, null, 3.0])
    );
    assert_eq!(
        collect_prediction_field(&output, "spread"),
        json!([null, null, 2.0, 2.0])
    );
    assert_eq!(
        collect_prediction_field(&output, "distance"),
        json!([null, 4.0, 2.0, 2.0])
    );
    let report = output.get_report();
    assert_eq!(
        json!([report["count"], report["mae"], report["mae_last_value"]]),
        json!([3, 3.5, 2.5])
    );
    assert_eq!(output.get_input_record()["skipped"], 1);
}

#[test]
fn summary_reports_when_the_last_value_baseline_is_better() {
    let output = run_knn(
        &["--summary", "--weights=uniform"],
        join_lines((0..50).map(|i| format!("0,{},{i}", i % 7))),
    );
    assert!(
        output
            .get_stdout()
            .contains("Repeating the last value does better")
    );
}

#[test]
fn invalid_flags_are_rejected() {
    let features = (1..=33)
        .map(|i| i.to_string())
        .collect::<Vec<_>>()
        .join(",");
    run_densight(&["knn", "-x", &features, "-y", "34"], "").assert_rejected(&["33", "32"]);
    run_densight(&["knn", "-x", "1,2", "-y", "2"], "").assert_rejected(&["-x", "-y"]);
    run_knn(&["-k", "0"], "").assert_rejected(&["-k"]);
    run_knn(&["--window=2000000"], "").assert_rejected(&["--window"]);
}

#[test]
fn resumed_predictions_equal_uninterrupted_predictions() {
    let rows = generate_normal(0.0, 1.0, 900, 1)
        .into_iter()
        .zip(generate_normal(0.0, 0.2, 900, 2));
    let rows: Vec<_> = rows
        .map(|(a, noise)| format!("0,{a},{}", a.sin() + noise))
        .collect();
    let directory = TempDirectory::new();
    let flags = ["--window=300", "--state", &directory.get_path("state")];
    run_knn(&flags, join_lines(&rows[..500])).get_report();
    let [resumed, uninterrupted] = [
        run_knn(&flags, join_lines(&rows[500..])),
        run_knn(&flags[..1], join_lines(&rows)),
    ];
    assert_eq!(
        collect_prediction_field(&resumed, "predicted")
            .as_array()
            .unwrap()[..],
        collect_prediction_field(&uninterrupted, "predicted")
            .as_array()
            .unwrap()[500..]
    );
    assert_eq!(
        resumed.get_report()["mae"],
        uninterrupted.get_report()["mae"]
    );
}

#[test]
fn states_merge_to_the_newest_rows() {
    let directory = TempDirectory::new();
    let [old, new, both] = ["old", "new", "both"].map(|name| directory.get_path(name));
    let flags = |flag, file| ["--time=t", "--window=3", "-k", "3", flag, file];
    run_knn(&flags("--save", &old), "1,0,100\n2,0,100\n5,0,1\n").get_report();
    run_knn(&flags("--save", &new), "3,0,100\n4,0,2\n6,0,6\n").get_report();
    assert_eq!(
        run_densight(&["merge", &new, &old, "--save", &both], "").get_report()["count"],
        3
    );
    assert_eq!(
        collect_prediction_field(&run_knn(&flags("--state", &both), "7,0,\n"), "predicted"),
        json!([3.0])
    );
}

#[test]
fn duration_window_slides_after_a_clock_reset() {
    let rows = (5000..5100).chain(0..100).map(|t| format!("{t},0,{t}"));
    let output = run_knn(&["--time=t", "--window=10s", "-k", "99"], join_lines(rows));
    assert_near(
        &collect_prediction_field(&output, "predicted")[199],
        94.0,
        1e-9,
    );
    assert_eq!(
        json!([output.get_report()["count"], output.get_report()["stale"]]),
        json!([10, false])
    );
}

#[test]
fn idle_window_becomes_empty_and_stale() {
    let mut live =
        RunningProcess::start(&["knn", "-x", "1", "-y", "2", "--window=50ms", "--every=20ms"]);
    live.write_stdin("1,5\n2,7\n");
    let report = live.wait_for_record(|record| record["stale"] == true && record["count"] == 0);
    assert_eq!(json!([report["learned"], report["mae"]]), json!([2, 2.0]));
}
