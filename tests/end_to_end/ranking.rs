//! `--sort`, `--top`, `--no-curves` and `--changed-only`.

use crate::support::{TempDirectory, join_lines, run_densight};
use serde_json::{Value, json};

/// Each route is the largest by one statistic: `busy` by count, `slow` by mean, and `spiky` by its tail.
fn generate_requests() -> String {
    let routes = [
        ("busy", 1, 2000),
        ("slow", 50, 500),
        ("spiky", 2, 1497),
        ("spiky", 900, 3),
    ];
    (routes.iter())
        .map(|(route, took, count)| format!("route={route} took={took}\n").repeat(*count))
        .collect()
}

fn list_routes(reports: &[Value]) -> Vec<&str> {
    reports
        .iter()
        .map(|report| report["labels"]["route"].as_str().unwrap())
        .collect()
}

fn run_on_requests(flags: &[&str]) -> crate::support::ProcessOutput {
    run_densight(
        &[&["density", "-f=took", "--by=route"], flags].concat(),
        generate_requests(),
    )
}

#[test]
fn series_are_ordered_by_each_sort_key() {
    for (flags, expected) in [
        (&["--sort=count"][..], &["busy", "spiky", "slow"][..]),
        (&["--sort=mean"], &["slow", "spiky", "busy"]),
        (&["--sort=max", "--top=1"], &["spiky"]),
        (&["--sort=p99", "--top=2"], &["slow", "spiky"]),
        (
            &["--sort=p99.9", "--quantiles=0.5", "--at=1"],
            &["spiky", "slow", "busy"],
        ),
        (&["--top=2"], &["busy", "spiky"]),
    ] {
        assert_eq!(
            list_routes(&run_on_requests(flags).get_reports()),
            expected,
            "{flags:?}"
        );
    }
}

#[test]
fn invalid_sort_key_or_count_is_rejected() {
    for key in ["--sort=slowest", "--sort=p101", "--sort=pnan"] {
        run_densight(&["density", key], "1\n").assert_rejected(&["--sort", "p99"]);
    }
    run_densight(&["density", "--top=0"], "1\n").assert_rejected(&["--top"]);
}

#[test]
fn ranked_summary_is_a_table_with_shares_of_all_rows() {
    let output = run_on_requests(&["--summary", "--sort=p90", "--top=2"]);
    let lines: Vec<Vec<_>> = output
        .get_stdout()
        .lines()
        .map(|line| line.split_whitespace().collect())
        .collect();
    assert_eq!(
        (&lines[0][..3], lines[0].last()),
        (&["series", "rows", "share"][..], Some(&"p90"))
    );
    assert_eq!(lines[1][..4], ["took", "route=slow", "500", "12%"]);
    assert_eq!(lines[2][..4], ["took", "route=spiky", "1,500", "38%"]);
    assert!(output.get_stdout().contains("the top 2 of 3 series by p90"));
}

#[test]
fn summary_table_is_in_natural_order() {
    let input = join_lines((1..=10).map(|index| format!("name=s{index} v={index}")));
    let output = run_densight(&["density", "-f=v", "--by=name", "--summary"], input);
    assert!(
        output.get_stdout().find("name=s2 ").unwrap()
            < output.get_stdout().find("name=s10").unwrap()
    );
}

#[test]
fn ranking_applies_to_config_files_csv_and_other_models() {
    let directory = TempDirectory::new();
    let config = "sort = 'mean'\ntop = 1\ncsv = true\n[[input]]\n[[input.regress]]\nx = 'x'\ny = 'y'\nby = 'g'\nat = 1";
    let input =
        join_lines((0..60).map(|index| format!("g=g{0} x={1} y={0}", index % 3, index % 4)));
    let output = run_densight(&["run", &directory.write_file("top.toml", config)], input);
    let lines: Vec<_> = output.get_stdout().lines().collect();
    assert!(
        lines.len() == 2 && lines[1].starts_with("y,g2,"),
        "{lines:?}"
    );
}

#[test]
fn no_curves_empties_only_the_curves() {
    let input = join_lines((0..300).map(|index| format!("x={index} y={}", index * index)));
    for args in [&["density", "-f=y"][..], &["regress", "-x=x", "-y=y"]] {
        let mut expected = run_densight(args, &input).get_report();
        for name in ["x", "pdf", "cdf", "ecdf", "fit", "lower", "upper"] {
            expected
                .get_mut(name)
                .into_iter()
                .for_each(|curve| *curve = json!([]));
        }
        assert_eq!(
            run_densight(&[args, &["--no-curves"]].concat(), &input).get_report(),
            expected
        );
    }
}

#[test]
fn changed_only_omits_idle_series_until_the_final_report() {
    let input = "route=a v=1\nroute=b v=1\nroute=b v=2\nroute=b v=3\nroute=a v=2\n";
    let output = run_densight(
        &[
            "density",
            "-f=v",
            "--by=route",
            "--every=2",
            "--changed-only",
        ],
        input,
    );
    assert_eq!(
        list_routes(&output.get_records_of_type("density")),
        ["a", "b", "b", "a", "b"]
    );
}

#[test]
fn top_zero_is_rejected_with_the_minimum() {
    run_densight(&["density", "--top=0"], "").assert_rejected(&["--top", "at least 1"]);
}
