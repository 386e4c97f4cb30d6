//! `densight compare`.

use crate::served::ServerProcess;
use crate::support::{
    TempDirectory, assert_near, generate_normal, get_number, join_lines, run_densight, wait_until,
};
use serde_json::Value;

const MIDNIGHT: usize = 1_709_510_400;
const SPLIT_FLAG: &str = "--split=2024-03-04T02:00:00Z";
const FIELD_FLAGS: [&str; 3] = ["-f", "took", "--by=route"];

/// Two hours of one request a second. After the first two, `slow` takes 40% longer and `slower` 200%.
fn generate_requests(is_after: bool) -> Vec<String> {
    let noise = generate_normal(3.0, 0.3, 7200, is_after.into());
    let format_request = |(second, noise): (usize, &f64)| {
        let (route, factor) = match (second, second % 3) {
            (0..5, _) => ("rare", 1.0),
            (5..60, _) => (if is_after { "added" } else { "removed" }, 1.0),
            (_, 0) => ("steady", 1.0),
            (_, 1) => ("slow", 1.4),
            _ => ("slower", 3.0),
        };
        let (time, took) = (
            MIDNIGHT + second + 7200 * usize::from(is_after),
            noise.exp() * if is_after { factor } else { 1.0 },
        );
        format!("ts={time} route={route} took={took:.3}ms")
    };
    noise.iter().enumerate().map(format_request).collect()
}

#[track_caller]
fn assert_comparisons(args: &[&str], input: &str) -> Vec<Value> {
    let reports =
        run_densight(&[&["compare"], args].concat(), input).get_records_of_type("comparison");
    let verdicts = reports.iter().map(|report| {
        [&report["labels"]["route"], &report["verdict"]].map(|text| text.as_str().unwrap())
    });
    assert_eq!(
        verdicts.collect::<Vec<_>>(),
        [
            ["slower", "changed"],
            ["slow", "changed"],
            ["removed", "only before"],
            ["added", "only after"],
            ["rare", "cannot tell"],
            ["steady", "unchanged"]
        ]
    );
    let (slow, median) = (
        &reports[1],
        get_number(&reports[1]["before"]["quantiles"]["0.5"]),
    );
    assert_eq!(
        [&slow["before"]["count"], &slow["after"]["count"]],
        [2380; 2]
    );
    assert_near(
        &slow["changes"]["0.5"]["change"],
        0.4 * median,
        0.05 * median,
    );
    let [lower, upper] =
        ["lower", "upper"].map(|end| get_number(&slow["changes"]["0.5"][end]) / median);
    assert!(
        0.3 < lower && lower < upper && upper < 0.5,
        "{lower} to {upper}"
    );
    assert!(reports.iter().all(
        |report| report["changed"] == (report["verdict"] == "changed") && report["final"] == true
    ));
    reports
}

#[test]
fn inputs_states_and_histories_give_the_same_verdicts() {
    let directory = TempDirectory::new();
    let [before, after] = [false, true].map(generate_requests);
    let [before_log, after_log] = [("before.log", &before), ("after.log", &after)]
        .map(|(name, lines)| directory.write_file(name, join_lines(lines)));
    let [before_state, after_state, history] =
        ["before.state", "after.state", "history.db"].map(|name| directory.get_path(name));
    for (log, state) in [(&before_log, &before_state), (&after_log, &after_state)] {
        run_densight(
            &[
                &[
                    "density",
                    log,
                    "--time=ts",
                    "--save",
                    state,
                    "--history",
                    &history,
                ],
                &FIELD_FLAGS[..],
            ]
            .concat(),
            "",
        )
        .get_reports();
    }
    assert_comparisons(
        &[&[&before_log, "-"], &FIELD_FLAGS[..]].concat(),
        &join_lines(&after),
    );
    assert_comparisons(&[&before_state, &after_state], "");
    assert_comparisons(
        &[&[&*before_state, &after_log], &FIELD_FLAGS[..]].concat(),
        "",
    );
    assert_comparisons(&[&history, SPLIT_FLAG], "");
    let alternating = join_lines(
        before
            .iter()
            .zip(&after)
            .flat_map(|(before, after)| [after, before]),
    );
    assert_comparisons(
        &[&["--time=ts", SPLIT_FLAG], &FIELD_FLAGS[..]].concat(),
        &alternating,
    );

    let pooled = run_densight(
        &[
            "compare",
            &before_state,
            &after_state,
            "--where=route ~ ^slow",
            "--by=",
        ],
        "",
    )
    .get_report();
    assert_eq!(pooled["after"]["count"], 4760);
    // The step of one minute that contains the split belongs to neither side.
    let inside_step = run_densight(
        &["compare", &history, "--split=2024-03-04T02:10:30Z", "--by="],
        "",
    );
    assert_eq!(
        [
            &inside_step.get_report()["before"]["count"],
            &inside_step.get_report()["after"]["count"]
        ],
        [7800, 6540]
    );
    assert!(
        inside_step.stderr.contains("left out"),
        "{}",
        inside_step.stderr
    );
}

#[test]
fn check_passes_only_if_every_series_is_unchanged() {
    let input = join_lines([false, true].map(generate_requests).concat());
    for (routes, expected_status) in [
        ("steady", 0),
        ("steady|slow|rare", 3),
        ("steady|rare", 1),
        ("steady|removed", 1),
        ("none", 1),
    ] {
        let condition = format!("--where=route ~ ^({routes})$");
        let output = run_densight(
            &[
                &["compare", "--check", "--time=ts", SPLIT_FLAG, &condition],
                &FIELD_FLAGS[..],
            ]
            .concat(),
            &input,
        );
        assert_eq!(
            output.status.code(),
            Some(expected_status),
            "{routes}: {}",
            output.stderr
        );
    }
}

#[test]
fn summary_and_csv_show_each_quantile() {
    let input = join_lines([false, true].map(generate_requests).concat());
    let run_with_format = |format| {
        run_densight(
            &[
                &["compare", format, "--time=ts", SPLIT_FLAG],
                &FIELD_FLAGS[..],
            ]
            .concat(),
            &input,
        )
    };
    let summary = run_with_format("--summary");
    for expected in [
        "changed: rows before 2,380, after 2,380",
        "95% interval",
        "only before",
        "cannot tell",
    ] {
        assert!(
            summary.get_stdout().contains(expected),
            "{}",
            summary.get_stdout()
        );
    }
    let csv = run_with_format("--csv");
    assert_eq!(
        csv.get_stdout()
            .lines()
            .filter(|line| line.contains(",changed,"))
            .count(),
        2 * 7,
        "{}",
        csv.get_stdout()
    );
}

#[test]
fn invalid_comparisons_name_their_cause() {
    let directory = TempDirectory::new();
    let [celsius, fahrenheit] = [("c.log", "t=20°C\nt=21°C\n"), ("f.log", "t=68°F\nt=70°F\n")]
        .map(|(name, text)| directory.write_file(name, text));
    let state = directory.get_path("c.state");
    run_densight(&["density", &celsius, "--save", &state], "").get_report();
    for (args, expected) in [
        (&[&*celsius][..], "two inputs"),
        (&["-", "-"], "stdin"),
        (&[&celsius, SPLIT_FLAG], "--time"),
        (&[&state, SPLIT_FLAG], "--history"),
        (&[&state, &state, "--by=host"], "no label `host`"),
        (&[&state, &fahrenheit], "°F"),
    ] {
        run_densight(&[&["compare"], args].concat(), "").assert_rejected(&[expected]);
    }
}

#[test]
fn the_plot_and_the_page_show_verdicts_and_relative_changes() {
    let directory = TempDirectory::new();
    let log = directory.write_file(
        "log",
        join_lines([false, true].map(generate_requests).concat()),
    );
    let args = [&["compare", &log, SPLIT_FLAG], &FIELD_FLAGS[..]].concat();
    let plot = directory.get_path("plot.svg");
    let output = run_densight(
        &[&args[..], &["--plot", &plot, "--top=1", "--summary"]].concat(),
        "",
    );
    assert!(
        output
            .get_stdout()
            .contains("the top 1 of 6 series by verdict")
    );
    let svg = std::fs::read_to_string(plot).unwrap();
    assert!(svg.contains("changed: rows before 2,380, after 2,380"));

    let server = ServerProcess::start(&[&args[..], &["--http=0"]].concat());
    let table = wait_until("the page has the report", || {
        let table = server.get_json("page/pause")["table"].take();
        table["series"][0].is_object().then_some(table)
    });
    let series = table["series"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(series.iter().map(|line| &line["verdict"])),
        [
            "changed",
            "changed",
            "only before",
            "only after",
            "cannot tell",
            "unchanged"
        ]
    );
    let columns = table["columns"].as_array().unwrap();
    let median = &series[0]["cells"][columns.iter().position(|name| name == "p50").unwrap()];
    assert_near(&median[0], 2.0, 0.1);
    assert_eq!(
        median[1],
        format!("+{:.0}%", 100.0 * get_number(&median[0]))
    );
}
