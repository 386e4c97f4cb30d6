//! The Spark job of the docs, in local mode.

use crate::servers::split_args;
use crate::support::{
    ProcessOutput, TempDirectory, assert_near, generate_normal, get_number, join_lines,
    run_densight,
};
use std::path::Path;
use std::process::Command;

#[test]
fn the_spark_job_agrees_with_one_pass() {
    let directory = TempDirectory::new();
    let values: Vec<f64> = generate_normal(3.0, 1.0, 60_000, 1)
        .into_iter()
        .map(f64::exp)
        .collect();
    let format_table = |values: &[f64]| {
        let rows = (values.iter().zip(["/a", "/b"].iter().cycle()))
            .map(|(ms, path)| format!("{path},{ms}"));
        "path,ms\n".to_owned() + &join_lines(rows)
    };
    directory.write_file("1.csv", format_table(&values[..50_000]));
    directory.write_file("2.csv", format_table(&values[50_000..]));
    directory.write_file("3.csv", format_table(&[]));
    let model = split_args("density -f ms --by path");

    let binary = Path::new(env!("CARGO_BIN_EXE_densight")).parent().unwrap();
    let output = Command::new("spark-submit")
        .args(split_args(
            "--master local[2] --conf spark.ui.enabled=false",
        ))
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../docs/examples/spark_job.py"
        ))
        .args([
            "--header",
            "--partitions",
            "6",
            &directory.get_path("*.csv"),
        ])
        .args(&model)
        .env("SPARK_LOCAL_IP", "127.0.0.1")
        .env(
            "PATH",
            format!("{}:{}", binary.display(), std::env::var("PATH").unwrap()),
        )
        .output()
        .expect("cannot run spark-submit");
    // spark-submit sends its own log to stderr, and all of the job's output to stdout.
    let merged = ProcessOutput {
        status: output.status,
        stdout: output.stdout,
        stderr: String::from_utf8_lossy(&output.stderr).into(),
    };

    let (merged, one_pass) = (
        merged.get_reports(),
        run_densight(&model, format_table(&values)).get_reports(),
    );
    assert_eq!((merged.len(), one_pass.len()), (2, 2));
    for (series_index, (merged, one_pass)) in merged.iter().zip(&one_pass).enumerate() {
        for exact in ["labels", "count", "min", "max"] {
            assert_eq!(merged[exact], one_pass[exact]);
        }
        let mean = get_number(&one_pass["mean"]);
        assert_near(&merged["mean"], mean, 1e-5 * mean);
        for (p, quantile) in merged["quantiles"].as_object().unwrap() {
            let series_values = values.iter().skip(series_index).step_by(2);
            let below = series_values
                .filter(|&&value| value <= get_number(quantile))
                .count();
            assert!(
                (below as f64 / 30_000.0 - p.parse::<f64>().unwrap()).abs() <= 1e-3,
                "at {p}"
            );
        }
    }
}
