//! `--plot` and `--csv`.

use crate::support::{
    RunningProcess, TempDirectory, generate_normal, get_numbers, join_lines, run_densight,
    wait_until,
};
use std::collections::HashMap;

/// Returns the text of an SVG file, and asserts that it is well-formed and has only drawing elements.
fn read_svg_texts(path: &str) -> Vec<String> {
    let source = std::fs::read_to_string(path).unwrap();
    assert!(!source.contains("NaN") && !source.contains("inf,"));
    let document = roxmltree::Document::parse(&source).unwrap();
    let elements = document.descendants().filter(roxmltree::Node::is_element);
    for name in elements.clone().map(|element| element.tag_name().name()) {
        assert!(
            [
                "svg", "title", "g", "rect", "clipPath", "path", "circle", "text"
            ]
            .contains(&name),
            "{name}"
        );
    }
    let texts = elements.filter(|element| element.has_tag_name("text"));
    texts
        .map(|text| text.text().unwrap_or_default().trim().into())
        .collect()
}

fn render_plot(args: &[&str], input: impl AsRef<[u8]>) -> Vec<String> {
    let directory = TempDirectory::new();
    let path = directory.get_path("figure.svg");
    run_densight(&[args, &["--plot", &path]].concat(), input).get_stdout();
    read_svg_texts(&path)
}

#[track_caller]
fn assert_contains(texts: &[String], expected: &[&str]) {
    for expected in expected {
        assert!(
            texts.iter().any(|text| text == expected),
            "no {expected:?} in {texts:?}"
        );
    }
}

fn run_csv(args: &[&str], input: impl AsRef<[u8]>) -> Vec<HashMap<String, String>> {
    let output = run_densight(&[args, &["--csv"]].concat(), input);
    csv::Reader::from_reader(output.get_stdout().as_bytes())
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

fn get_column(table: &[HashMap<String, String>], name: &str) -> Vec<f64> {
    table
        .iter()
        .filter_map(|line| line[name].parse().ok())
        .collect()
}

fn generate_pairs() -> String {
    join_lines(
        generate_normal(0.0, 1.0, 300, 2)
            .iter()
            .map(|x| format!("x={x} y={}", 3.0 * x * x)),
    )
}

#[test]
fn axis_labels_have_names_and_units() {
    let input = join_lines(
        generate_normal(20.0, 1.0, 2000, 1)
            .iter()
            .map(|t| format!("air:{t:.4}C")),
    );
    assert_contains(
        &render_plot(&["density"], input),
        &[
            "air (C)",
            "density per C",
            "2,000 rows",
            "20",
            "p50",
            "95% band",
        ],
    );
    assert_contains(
        &render_plot(&["regress", "-x=x", "-y=y"], generate_pairs()),
        &["y against x", "x", "y", "fit"],
    );
    assert_contains(
        &render_plot(&["knn", "-x=x", "-y=y"], generate_pairs()),
        &["y from x", "actual y", "predicted y"],
    );
    let smooth = join_lines((0..100).map(|i| format!("x={i} y={}", i * i)));
    assert_contains(
        &render_plot(&["knn", "-x=x", "-y=y"], smooth),
        &["row", "y", "actual", "predicted"],
    );
}

#[test]
fn heavy_tailed_data_uses_a_log_scale() {
    let input = join_lines(
        generate_normal(0.0, 1.5, 3000, 1)
            .iter()
            .map(|z| format!("took={}", z.exp())),
    );
    let texts = render_plot(&["density"], input);
    assert!(
        texts.iter().any(|text| text.starts_with("took, log scale")),
        "{texts:?}"
    );
    assert_contains(&texts, &["density per decade", "1", "10"]);

    let rounded = join_lines(
        generate_normal(4.0, 2.0, 3000, 1)
            .iter()
            .map(|z| format!("took={}", z.exp().floor())),
    );
    assert_contains(
        &render_plot(&["density"], rounded),
        &["took, log scale either side of 0", "0", "1000"],
    );
}

#[test]
fn outliers_are_excluded_from_the_axis_and_annotated() {
    let mut values = generate_normal(101_325.0, 20.0, 3000, 1);
    values.extend((0..30).map(|i| 3000.0 * f64::from(i)));
    assert_contains(
        &render_plot(&["density"], join_lines(values)),
        &["101300", "off the left: 1.0%, as far as 0"],
    );
}

#[test]
fn a_baseline_and_its_alert_are_drawn() {
    let input = join_lines(generate_normal(0.0, 1.0, 1000, 1))
        + &join_lines(generate_normal(3.0, 1.0, 1000, 2));
    let texts = render_plot(&["density", "--learn=1000"], input);
    assert_contains(&texts, &["baseline"]);
    assert!(
        texts.iter().any(|text| text.starts_with("shift")),
        "{texts:?}"
    );
}

#[test]
fn degenerate_samples_are_plotted() {
    for input in [
        "",
        "5\n",
        "5\n5\n5\n",
        "0\n0\n1\n",
        "1e300\n-1e300\n",
        "1e-300\n2e-300\n",
        "-1\n1e30\n3\n",
    ] {
        assert!(!render_plot(&["density", "--summary"], input).is_empty());
        let pairs = join_lines(input.lines().map(|value| format!("x={value} y={value}")));
        for command in ["regress", "knn"] {
            assert!(!render_plot(&[command, "-x=x", "-y=y", "--summary"], &pairs).is_empty());
        }
    }
}

#[test]
fn series_with_the_most_rows_are_plotted() {
    let input = join_lines(
        (0..30)
            .chain([29])
            .map(|group| format!("group=g{group} v={group}")),
    );
    let texts = render_plot(&["density", "-f=v", "--by=group"], input);
    assert_contains(
        &texts,
        &["v group=g29", "The 24 series with the most rows, of 30."],
    );
}

#[test]
fn plot_is_a_config_key() {
    let directory = TempDirectory::new();
    let path = directory.get_path("figure.svg");
    let config = directory.write_file(
        "plot.toml",
        format!("plot = '{path}'\n[[input]]\n[[input.density]]"),
    );
    run_densight(&["run", &config], "1\n2\n").get_stdout();
    assert_contains(&read_svg_texts(&path), &["2 rows"]);
}

#[test]
fn plot_of_live_input_is_updated() {
    let directory = TempDirectory::new();
    let path = directory.get_path("live.svg");
    let mut process = RunningProcess::start(&["density", "--every=50ms", "--plot", &path]);
    for rows in ["3 rows", "6 rows"] {
        process.write_stdin("1\n2\n3\n");
        wait_until(rows, || {
            (std::fs::exists(&path).unwrap() && read_svg_texts(&path).contains(&rows.into()))
                .then_some(())
        });
    }
}

#[test]
fn unwritable_plot_path_is_rejected_at_startup() {
    let directory = TempDirectory::new();
    let data = directory.write_file("data.csv", "1\n");
    run_densight(&["density", "--plot", &data], "2\n").assert_rejected(&[".svg"]);
    assert_eq!(std::fs::read(data).unwrap(), b"1\n");
    let output = run_densight(
        &["density", "--plot", &directory.get_path("absent/a.svg")],
        "2\n",
    );
    output.assert_rejected(&["cannot write", "a.svg"]);
    assert!(output.stdout.is_empty());
}

#[test]
fn csv_values_equal_json_values() {
    let density = (
        &["density", "-f=x"][..],
        &["x", "pdf", "cdf", "lower", "upper"][..],
    );
    let regression = (
        &["regress", "-x=x", "-y=y", "--at=-1,0,1"][..],
        &["x", "fit", "lower", "upper"][..],
    );
    for (args, names) in [density, regression] {
        let (table, report) = (
            run_csv(args, generate_pairs()),
            run_densight(args, generate_pairs()).get_report(),
        );
        for name in names {
            let (written, expected) = (get_column(&table, name), get_numbers(&report[name]));
            assert_eq!(written.len(), expected.len());
            assert!(
                written
                    .iter()
                    .zip(expected)
                    .all(|(a, b)| (a - b).abs() <= 1e-14 * b.abs()),
                "{name}"
            );
        }
    }
}

#[test]
fn csv_has_a_line_for_each_prediction() {
    let output = run_densight(
        &["knn", "-x=x", "-y=y", "-k=1", "--predictions", "--csv"],
        "x,y\n1,10\n2,30\n",
    );
    let lines: Vec<_> = output.get_stdout().lines().collect();
    assert_eq!(
        lines[..2],
        [
            "series,row,y,predicted,residual,spread,lower,upper",
            "y,1,10.0,,,,,"
        ]
    );
    assert!(lines[2].starts_with("y,2,30.0,10.0,20.0,") && lines.len() == 3);
}

#[test]
fn csv_repeats_curves_only_with_every() {
    let rows = |args: &[&str]| {
        get_column(
            &run_csv(
                &[&["density", "-f=x", "--at=0"], args].concat(),
                generate_pairs(),
            ),
            "row",
        )
    };
    assert_eq!(rows(&[]), [300.0]);
    assert_eq!(rows(&["--every=100"]), [100.0, 200.0, 300.0]);
}

#[test]
fn names_are_escaped_in_svg_and_csv() {
    let names = [
        "</text><script>a()</script>",
        "=SUM(A1,\"x\")",
        "@a;+b",
        "-7",
        "a\u{202e}b\u{ffff}\u{7}",
    ];
    let input = join_lines(names.map(|name| serde_json::json!({"=who": name, "+v": 1})));
    let args = ["density", "-f=+v", "--by", "=who"];
    assert_contains(
        &render_plot(&args, &input),
        &[
            "+v =who=</text><script>a()</script>",
            "+v =who=a\\u{202e}b\u{fffd}\\u{7}",
        ],
    );

    let table = run_csv(&args, &input);
    assert!(table.iter().all(|line| line["series"] == "'+v"));
    let labels: Vec<_> = table.iter().map(|line| line["'=who"].clone()).collect();
    assert_contains(
        &labels,
        &[
            names[0],
            "'=SUM(A1,\"x\")",
            "'@a;'+b",
            "-7",
            "a\\u{202e}b\u{ffff}\\u{7}",
        ],
    );
}

/// A row each minute for two days from 2024-03-04, and one row with a wrong clock.
fn generate_timed_rows() -> String {
    let rows = (0..2880).map(|minute| {
        format!(
            "ts={} x={} v={}",
            1_709_510_400 + 60 * minute,
            minute % 7,
            minute % 10 + 100 * (minute / 1440)
        )
    });
    join_lines(rows) + "ts=1000000000 x=1 v=1\n"
}

#[test]
fn steps_are_a_heat_map_in_the_summary_and_the_plot() {
    let args = ["density", "-f=v", "--time=ts", "--step=1h"];
    let caption = "2024-03-04 00:00 to 2024-03-06 00:00 UTC; 1 row far outside it";
    assert_contains(
        &render_plot(&args, generate_timed_rows()),
        &["v over time", "Mar 5", "p99", caption],
    );

    let output = run_densight(&[&args[..], &["--summary"]].concat(), generate_timed_rows());
    let summary = output.get_stdout();
    assert!(
        summary.contains(caption) && summary.contains("v: 2,881 rows, 1.0/min"),
        "{summary}"
    );
    assert!(
        summary.contains("from 2024-03-04 00:00 to 2024-03-05 23:59 UTC"),
        "{summary}"
    );
    // The median is high on the right, and low on the left.
    let median_lines = summary.lines().filter(|line| line.contains("━━━━━━"));
    let columns: Vec<_> = median_lines
        .map(|line| line.chars().position(|c| c == '━').unwrap())
        .collect();
    assert!(matches!(columns[..], [35..80, 0..10]), "{summary}");
}

#[test]
fn steps_of_the_other_models_are_in_the_summary() {
    for (command, expected) in [
        ("knn", "y residual"),
        (
            "regress",
            "2024-03-04 00:00 to 2024-03-05 00:00 UTC: y against x: 1,440 rows",
        ),
    ] {
        let args = [
            command,
            "-x=x",
            "-y=y",
            "--time=ts",
            "--step=1d",
            "--summary",
        ];
        let output = run_densight(&args, generate_timed_rows().replace("v=", "y="));
        assert!(
            output.get_stdout().contains(expected),
            "{}",
            output.get_stdout()
        );
    }
}

#[test]
fn csv_has_times() {
    let args = ["density", "-f=v", "--time=ts", "--at=5", "--quantiles=0.5"];
    let curves = run_csv(&args, "ts=1709510400 v=1\nts=1709510461.5 v=9\n");
    assert_eq!(
        (&*curves[0]["time"], &*curves[0]["ecdf"]),
        ("2024-03-04T00:01:01.5Z", "0.5")
    );

    let steps = run_csv(&[&args[..], &["--step=1d"]].concat(), generate_timed_rows());
    // The row with the wrong clock has the first step.
    let cells = ["start", "end", "count", "p50", "max"].map(|name| &*steps[2][name]);
    assert_eq!(
        cells,
        [
            "2024-03-05T00:00:00Z",
            "2024-03-06T00:00:00Z",
            "1440",
            "104.5",
            "109.0"
        ]
    );
}

#[test]
fn summary_lists_the_empirical_share_at_each_point() {
    let output = run_densight(&["density", "--at=2.5", "--summary"], "1\n2\n2\n3\n");
    assert!(
        output
            .get_stdout()
            .contains("at 2.5: 75% of rows at or below"),
        "{}",
        output.get_stdout()
    );
}
