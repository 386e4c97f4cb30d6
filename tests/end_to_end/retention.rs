//! Windows and half-lives, in rows and in time.

use crate::support::*;
use serde_json::Value;

const EPOCH: u64 = 1_700_000_000;

/// Formats a CSV table of `t` and `v` from (seconds after [`EPOCH`], value) pairs.
fn format_timed_rows(rows: impl IntoIterator<Item = (u64, u64)>) -> String {
    format!(
        "t,v\n{}",
        join_lines(
            rows.into_iter()
                .map(|(second, value)| format!("{},{value}", EPOCH + second))
        )
    )
}

fn get_count_min_max(report: &Value) -> [f64; 3] {
    ["count", "min", "max"].map(|field| get_number(&report[field]))
}

#[test]
fn small_window_is_exact() {
    let input = join_lines(1..=30_000);
    for window in [1, 7, 10_000] {
        let report = run_densight(&["density", &format!("--window={window}")], &input).get_report();
        assert_eq!(
            get_count_min_max(&report),
            [window, 30_001 - window, 30_000].map(f64::from)
        );
    }
}

#[test]
fn large_window_loses_at_most_one_pane() {
    let reports = run_densight(
        &["density", "--window=32000", "--every=7001", "--at=0"],
        join_lines(1..=100_000),
    )
    .get_records_of_type("density");
    for report in &reports[4..] {
        let [count, min, max] = get_count_min_max(report);
        assert!(
            (30_000.0..=32_000.0).contains(&count)
                && max == get_number(&report["row"])
                && min == max - count + 1.0
        );
        assert_near(&report["quantiles"]["0.5"], (min + max) / 2.0, 1e-3 * count);
    }
}

#[test]
fn expired_outlier_does_not_affect_resolution() {
    let input = join_lines(
        [
            vec![4e7],
            generate_normal(0.0, 1000.0, 30_000, 1),
            generate_normal(5.0, 0.01, 50_000, 2),
        ]
        .concat(),
    );
    for flag in ["--window=20000", "--half-life=2000"] {
        let report = run_densight(&["density", flag], &input).get_report();
        assert_near(&report["max"], 5.04, 0.02);
        assert_near(&report["quantiles"]["0.75"], 5.006_745, 5e-4);
    }
}

#[test]
fn half_life_matches_exponential_weights() {
    let values: Vec<_> = generate_normal(0.0, 1.0, 20_000, 3)
        .iter()
        .zip(0..)
        .map(|(x, i)| x + f64::from(i) / 2000.0)
        .collect();
    for half_life in [3.0, 500.0, 8000.0] {
        let weights: Vec<f64> = (0..values.len())
            .rev()
            .map(|age| (-(age as f64) / half_life).exp2())
            .collect();
        let total: f64 = weights.iter().sum();
        let effective = total * total / weights.iter().map(|w| w * w).sum::<f64>();
        let report = run_densight(
            &["density", &format!("--half-life={half_life}")],
            join_lines(&values),
        )
        .get_report();
        assert_near(
            &report["mean"],
            weights.iter().zip(&values).map(|(w, x)| w * x).sum::<f64>() / total,
            0.005,
        );
        assert_near(&report["weight"], total, 0.045 * total);
        // The trend is an autocorrelation, which lowers the effective count further.
        assert!((1.0..=1.01 * effective).contains(&get_number(&report["effective_count"])));
    }
}

#[test]
fn row_window_is_per_series() {
    let rows = join_lines((0..100).map(|i| format!("{},{i}", if i < 3 { "a" } else { "b" })));
    let reports = run_densight(
        &["density", "--by=id", "--window=5"],
        format!("id,v\n{rows}"),
    )
    .get_reports();
    assert_eq!(
        [
            get_count_min_max(&reports[0]),
            get_count_min_max(&reports[1])
        ],
        [[3.0, 0.0, 2.0], [5.0, 95.0, 99.0]]
    );
}

#[test]
fn duration_window_uses_event_time() {
    let report = run_densight(
        &["density", "--time=t", "--window=1m"],
        format_timed_rows((0..600).map(|i| (i, i))),
    )
    .get_report();
    assert_eq!(get_count_min_max(&report), [60.0, 540.0, 599.0]);
    let report = run_densight(
        &["density", "--time=t", "--half-life=1m"],
        format_timed_rows([(0, 0), (60, 3)]),
    )
    .get_report();
    assert_near(&report["mean"], 2.0, 1e-5);
}

#[test]
fn window_slides_after_a_clock_reset() {
    let input = format_timed_rows(
        (5000..6000)
            .map(|second| (second, 1))
            .chain((0..200).map(|second| (second, 2))),
    );
    assert_eq!(
        get_count_min_max(
            &run_densight(&["density", "--time=t", "--window=1m"], input).get_report()
        ),
        [60.0, 2.0, 2.0]
    );
}

#[test]
fn idle_series_becomes_stale_then_empty() {
    let input = format!("t,id,v\n{EPOCH},a,1\n{},b,2\n", EPOCH + 100);
    let reports = run_densight(
        &["density", "--time=t", "--by=id", "--half-life=1m"],
        &input,
    )
    .get_reports();
    assert_eq!([&reports[0]["stale"], &reports[1]["stale"]], [true, false]);
    let expired =
        &run_densight(&["density", "--time=t", "--by=id", "--window=1m"], &input).get_reports()[0];
    assert!(
        expired["count"] == 0 && expired["mean"].is_null() && expired["quantiles"]["0.5"].is_null(),
        "{expired}"
    );
}

#[test]
fn wall_clock_expires_rows_without_input() {
    let mut live = RunningProcess::start(&["density", "--window=50ms", "--every=20ms"]);
    live.write_stdin("1\n2\n");
    assert_eq!(live.wait_for_count(0)["stale"], true);
}

#[test]
fn replay_equals_live_run() {
    let flags = ["density", "--time=t", "--half-life=20s", "--every=1m"];
    let input = format_timed_rows((0..300).map(|i| (i, i * i % 17)));
    let mut live = RunningProcess::start(&flags);
    for chunk in input.as_bytes().chunks(333) {
        live.write_stdin(chunk);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert_eq!(
        live.close_stdin().get_stdout(),
        run_densight(&flags, input).get_stdout()
    );
}

#[test]
fn resumed_window_equals_uninterrupted_window() {
    for (flag, tolerance) in [
        ("--window=100", 0.0),
        ("--window=20000", 0.1),
        ("--half-life=1000", 0.1),
    ] {
        let directory = TempDirectory::new();
        let flags = ["density", flag, "--state", &directory.get_path("s")];
        run_densight(&flags, join_lines(0..39_950)).get_stdout();
        let (resumed, uninterrupted) = (
            run_densight(&flags, join_lines(39_950..40_000)).get_report(),
            run_densight(&flags[..2], join_lines(0..40_000)).get_report(),
        );
        assert_eq!(
            get_count_min_max(&resumed),
            get_count_min_max(&uninterrupted),
            "{flag}"
        );
        assert_near(
            &resumed["mean"],
            get_number(&uninterrupted["mean"]),
            tolerance,
        );
    }
}

#[test]
fn time_based_states_merge_by_timestamp() {
    let directory = TempDirectory::new();
    let rows = |parity, end| {
        (0..end)
            .filter(move |second| second % 2 == parity)
            .map(|second| (second, second))
    };
    for flag in ["--window=160s", "--half-life=30s"] {
        let save = |name, input| {
            run_densight(
                &[
                    "density",
                    "--time=t",
                    flag,
                    "--save",
                    &directory.get_path(name),
                ],
                input,
            )
            .get_report()
        };
        let mut all: Vec<_> = rows(0, 960).chain(rows(1, 1000)).collect();
        all.sort_unstable();
        let uninterrupted = save("whole", format_timed_rows(all));
        save("a", format_timed_rows(rows(0, 960)));
        save("b", format_timed_rows(rows(1, 1000)));
        for [first, second] in [["a", "b"], ["b", "a"]] {
            let merged = run_densight(
                &[
                    "merge",
                    &directory.get_path(first),
                    &directory.get_path(second),
                ],
                "",
            )
            .get_report();
            assert_eq!(
                get_count_min_max(&merged),
                get_count_min_max(&uninterrupted),
                "{flag}"
            );
            assert_near(&merged["mean"], get_number(&uninterrupted["mean"]), 0.01);
        }
    }
}

#[test]
fn row_windows_merge_to_the_union_of_retained_rows() {
    let directory = TempDirectory::new();
    run_densight(
        &[
            "density",
            "--window=100",
            "--save",
            &directory.get_path("a"),
        ],
        join_lines(0..1003),
    )
    .get_stdout();
    run_densight(
        &[
            "density",
            "--window=100",
            "--save",
            &directory.get_path("b"),
        ],
        join_lines(5000..5150),
    )
    .get_stdout();
    let merged = run_densight(
        &[
            "merge",
            &directory.get_path("a"),
            &directory.get_path("b"),
            "--save",
            &directory.get_path("c"),
        ],
        "",
    )
    .get_report();
    assert_eq!(get_count_min_max(&merged), [200.0, 903.0, 5149.0]);
    let later = run_densight(
        &[
            "density",
            "--window=100",
            "--state",
            &directory.get_path("c"),
        ],
        join_lines([7; 100]),
    )
    .get_report();
    assert_eq!(get_count_min_max(&later), [100.0, 7.0, 7.0]);
}

#[test]
fn large_row_window_is_independent_of_report_interval() {
    let input = join_lines((0..1_300_000_u64).map(|i| i / 100 + i * 7919 % 1000));
    let flags = ["density", "--window=1120000", "--method=kde", "--at=0"];
    let report = |every| run_densight(&[&flags[..], &[every]].concat(), &input).get_report();
    let once = report("--every=1e9");
    assert_eq!(once, report("--every=99999"));
    // Panes are 140,000 rows, and the oldest unexpired pane starts at row 280,000.
    assert_eq!(once["count"], 1_020_000);
    assert_near(&once["mean"], 7899.5 + 499.5, 0.01);
}
