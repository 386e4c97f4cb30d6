//! `--method auto`, `spline` and `logspline`, and `--knots`.

use crate::support::{
    assert_near, generate_normal, get_number, get_numbers, join_lines, run_densight,
};
use serde_json::Value;

const MIXTURE_SAMPLES: &str = include_str!("../fixtures/mixture_1000.txt");
const KNOTS: [&str; 2] = ["--bounds=0:1", "--knots=0.2,0.4,0.6,0.8"];

fn run_density(flags: &[&str], input: impl AsRef<[u8]>) -> Value {
    run_densight(&[&["density"], flags].concat(), input).get_report()
}

/// Checks that the reported curves are consistent, and returns the integral of the pdf.
fn integrate_pdf(report: &Value) -> f64 {
    let [x, pdf, cdf, lower, upper] =
        ["x", "pdf", "cdf", "lower", "upper"].map(|name| get_numbers(&report[name]));
    assert!(x.len() <= 1024 && x.is_sorted() && cdf.is_sorted());
    assert!((0..x.len()).all(|i| 0.0 <= lower[i] && lower[i] <= pdf[i] && pdf[i] <= upper[i]));
    (1..x.len())
        .map(|i| 0.5 * (x[i] - x[i - 1]) * (pdf[i] + pdf[i - 1]))
        .sum()
}

#[test]
fn explicit_knots_match_the_r_reference() {
    let reference_fits = include_str!("../fixtures/spline_fits.txt");
    let rows: Vec<Vec<&str>> = reference_fits
        .lines()
        .map(|line| line.split(' ').collect())
        .collect();
    let at = format!(
        "--at={}",
        rows.iter().map(|row| row[0]).collect::<Vec<_>>().join(",")
    );
    for (column, method) in [(1, "spline"), (2, "logspline")] {
        let report = run_density(
            &[KNOTS[0], KNOTS[1], &at, "--method", method],
            MIXTURE_SAMPLES,
        );
        assert_eq!(report["method"], method);
        for (i, row) in rows.iter().enumerate() {
            assert_near(&report["pdf"][i], row[column].parse().unwrap(), 2e-4);
        }
    }
}

#[test]
fn knots_without_method_select_the_log_spline() {
    let report = run_density(&KNOTS, MIXTURE_SAMPLES);
    assert_eq!(report["method"], "logspline");
    assert_near(&report["likcv"], 74.9116, 0.05);
    assert_eq!(
        get_numbers(&report["knots"]),
        [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]
    );
}

#[test]
fn empty_knot_interval_is_reported_as_penalised() {
    let report = run_density(&["--bounds=-1:2", "--knots=1.5,-0.5,0.5"], MIXTURE_SAMPLES);
    assert_eq!(report["method"], "penalised logspline");
    assert!((integrate_pdf(&report) - 1.0).abs() < 0.01);
}

#[test]
fn knot_selection_lists_candidates_and_excludes_an_outlier() {
    let input = join_lines(
        generate_normal(21.0, 0.5, 3000, 1)
            .into_iter()
            .chain([1e30]),
    );
    for method in ["spline", "logspline"] {
        let report = run_density(&["--method", method], &input);
        let candidates = report["candidates"].as_array().unwrap();
        let best = candidates
            .iter()
            .max_by(|a, b| get_number(&a["score"]).total_cmp(&get_number(&b["score"])));
        assert!(candidates.len() > 8);
        assert_eq!(
            best.unwrap()["functions"],
            get_numbers(&report["knots"]).len() + 2
        );
        assert_near(&report["left_out"], 1.0 / 3001.0, 1e-6);
        assert!((integrate_pdf(&report) - 1.0).abs() < 0.01);
    }
}

#[test]
fn the_default_reports_atoms_and_modes() {
    let modes = [
        generate_normal(10.0, 0.1, 3000, 2),
        generate_normal(1000.0, 1.0, 2000, 3),
    ]
    .concat();
    let report = run_density(&[], join_lines(modes.into_iter().chain([0.0; 5000])));
    assert_eq!(report["method"], "adaptive logspline");
    assert_eq!(report["atoms"].as_array().unwrap().len(), 1);
    assert_eq!(report["atoms"][0]["x"], 0.0);
    assert_near(&report["atoms"][0]["mass"], 0.5, 1e-6);
    for (mode, (x, share)) in [(10.0, 0.3), (1000.0, 0.2)].into_iter().enumerate() {
        assert_near(&report["modes"][mode]["x"], x, 0.1);
        assert_near(&report["modes"][mode]["share"], share, 1e-3);
    }
    assert!((integrate_pdf(&report) - 0.5).abs() < 2e-3);
}

#[test]
fn a_mode_on_an_edge_lies_within_the_data() {
    let report = run_density(
        &[],
        join_lines((1..200).map(|i| 163.0 - (f64::from(i) / 200.0).ln())),
    );
    assert_eq!(report["modes"][0]["x"], report["min"]);
}

#[test]
fn every_method_fits_tiny_samples() {
    for method in ["auto", "spline", "logspline"] {
        assert_eq!(
            run_density(&["--method", method], "6.5\n")["method"],
            "atoms"
        );
        for input in [
            "1\n2\n",
            "0\n0\n0\n1\n1\n2\n",
            "18\n19\n20\n21\n22\n900\n70000\n",
        ] {
            let report = run_density(&["--method", method], input);
            assert!(
                (integrate_pdf(&report) - 1.0).abs() < 0.02,
                "{method} on {input:?}"
            );
        }
    }
    assert_eq!(run_density(&[], "1e300\n2e300\n4e300\n")["method"], "kde");
}

#[test]
fn conflicting_flags_are_rejected() {
    let too_many_knots = format!("--knots={}", join_lines(0..200).trim().replace('\n', ","));
    for (flags, expected_message) in [
        (["--knots=2", "--bounds=0:1"], "outside --bounds"),
        (["--knots=2", "--method=kde"], "--knots is for"),
        (["--bandwidth=2", "--method=spline"], "--bandwidth are for"),
        ([&too_many_knots, "--method=spline"], "at most 128"),
    ] {
        run_densight(&["density", flags[0], flags[1]], "1\n").assert_rejected(&[expected_message]);
    }
}
