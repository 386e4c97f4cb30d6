//! The effective count of autocorrelated rows through windows, merges and states, and the ecdf.

use crate::support::{
    TempDirectory, assert_near, generate_normal, get_number, get_numbers, join_lines, run_densight,
};
use serde_json::Value;

/// The variance inflation of an AR(1) series with correlation 0.9.
const INFLATION: f64 = 19.0;

fn generate_ar1(row_count: usize, seed: u64) -> Vec<f64> {
    let advance_state = |state: &mut f64, innovation: f64| {
        *state = 0.9 * *state + innovation;
        Some(*state)
    };
    generate_normal(0.0, 0.19_f64.sqrt(), row_count, seed)
        .into_iter()
        .scan(0.0, advance_state)
        .collect()
}

#[track_caller]
fn assert_inflation(report: &Value, independent_count: f64) {
    let inflation = independent_count / get_number(&report["effective_count"]);
    // A regression estimates it from a sample of the rows.
    let expected_ratio = if report["type"] == "density" {
        0.6..1.7
    } else {
        0.4..2.0
    };
    assert!(
        expected_ratio.contains(&(inflation / INFLATION)),
        "the inflation is {inflation}"
    );
}

#[test]
fn effective_count_allows_for_autocorrelation_through_windows_and_merges() {
    let directory = TempDirectory::new();
    let rows: Vec<_> = (generate_ar1(40_000, 1).iter().zip(generate_ar1(40_000, 2)))
        .map(|(x, noise)| format!("{x:.4},{:.4}", x + noise))
        .collect();
    for command in [
        &["density", "-f", "2"][..],
        &["regress", "-x", "1", "-y", "2"],
    ] {
        let run_with_flags = |flags: &[&str], rows: &[String]| {
            run_densight(&[command, flags].concat(), join_lines(rows)).get_report()
        };
        let windowed = run_with_flags(&["--window=32000"], &rows);
        assert_inflation(&windowed, get_number(&windowed["count"]));
        assert_inflation(
            &run_with_flags(&["--half-life=4000"], &rows),
            2.0 * 4000.0 / 2_f64.ln(),
        );

        let states = ["first", "second"]
            .map(|name| directory.get_path(&format!("{}-{name}.state", command[0])));
        for (state, rows) in states.iter().zip(rows.chunks(20_000)) {
            assert_inflation(&run_with_flags(&["--save", state], rows), 20_000.0);
        }
        assert_inflation(
            &run_densight(&["merge", &states[0], &states[1]], "").get_report(),
            40_000.0,
        );
    }
}

#[test]
fn every_method_widens_its_band_only_for_ordered_rows() {
    let ordered = generate_ar1(10_000, 3);
    let mut shuffled = ordered.clone();
    shuffled.sort_by_key(|value| value.to_bits().reverse_bits());
    for method in ["auto", "kde", "diff", "spline", "logspline"] {
        let [ordered, shuffled] = [&ordered, &shuffled].map(|rows| {
            run_densight(&["density", "--at=1", "--method", method], join_lines(rows)).get_report()
        });
        let measure_width =
            |report: &Value| get_numbers(&report["upper"])[0] - get_numbers(&report["lower"])[0];
        assert_eq!(shuffled["effective_count"], 10_000.0);
        assert!(
            measure_width(&ordered) > 1.3 * measure_width(&shuffled),
            "{method}"
        );
    }
}

#[test]
fn ecdf_is_the_share_of_rows_at_or_below_each_point() {
    let report = run_densight(&["density", "--at=3,0,2,2.5,9"], "1\n2\n2\n3\n4\n").get_report();
    for (actual, expected) in report["ecdf"]
        .as_array()
        .unwrap()
        .iter()
        .zip([0.8, 0.0, 0.6, 0.6, 1.0])
    {
        assert_near(actual, expected, 1e-6);
    }
}

#[test]
fn pooled_series_keep_only_the_autocorrelation_of_their_rows() {
    const ROW_COUNT: usize = 24_000;
    let noise = generate_normal(0.0, 1.0, ROW_COUNT, 1);
    // Four routes take turns, and each holds a value for `hold_count` of its rows.
    for (hold_count, route_offset, expected_range) in [(1, 3.0, 0.8..=1.0), (16, 0.0, 0.03..=0.1)] {
        let format_row = |row: usize| {
            let value =
                route_offset * (row % 4) as f64 + noise[row / (4 * hold_count) * 4 + row % 4];
            format!(
                "ts={} route=r{} v={value}",
                1_709_510_400 + row / 4,
                row % 4
            )
        };
        let directory = crate::support::TempDirectory::new();
        let [history, state] = ["history", "state"].map(|name| directory.get_path(name));
        let args = [
            "density",
            "-f=v",
            "--by=route",
            "--time=ts",
            "--history",
            &history,
            "--save",
            &state,
        ];
        run_densight(&args, join_lines((0..ROW_COUNT).map(format_row))).get_stdout();
        let reports = [
            run_densight(&["query", &history, "--by="], "").get_report(),
            run_densight(&["compare", &state, &state, "--by="], "").get_report()["after"].take(),
        ];
        for report in reports {
            let share = get_number(&report["effective_count"]) / ROW_COUNT as f64;
            assert!(expected_range.contains(&share), "{hold_count}: {share}");
        }
    }
}

#[test]
fn merged_states_are_concurrent_and_a_resumed_state_is_consecutive() {
    const ROW_COUNT: usize = 12_000;
    let format_rows = |worker: u64| {
        let values = generate_normal(3.0 * worker as f64, 1.0, ROW_COUNT, worker);
        let rows = (1_709_510_400..).zip(values);
        join_lines(rows.map(|(time, value)| format!("ts={time} v={value}")))
    };
    let directory = TempDirectory::new();
    for retention in [
        "--max-series=1",
        "--window=20000",
        "--window=4h",
        "--half-life=4000",
        "--half-life=1h",
    ] {
        let (mut states, mut total_count) = (Vec::new(), 0.0);
        for worker in 0..4 {
            let args = ["density", "-f=v", "--time=ts", retention, "--save=-"];
            let state = run_densight(&args, format_rows(worker)).stdout;
            total_count +=
                get_number(&run_densight(&["merge", "-"], &state).get_report()["effective_count"]);
            states.extend(state);
        }
        let report = run_densight(&["merge", "-"], states).get_report();
        let ratio = get_number(&report["effective_count"]) / total_count;
        assert!(
            (0.7..1.1).contains(&ratio),
            "{retention}: the ratio is {ratio}"
        );
    }
    let args = ["density", "-f=v", "--state", &directory.get_path("state")];
    run_densight(&args, format_rows(0)).get_stdout();
    let resumed = run_densight(&args, format_rows(1)).get_report();
    assert!(get_number(&resumed["effective_count"]) < 100.0);
}
