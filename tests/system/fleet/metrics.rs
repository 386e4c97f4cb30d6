//! `/metrics`, as promtool and Prometheus read it.

use crate::servers::{
    BackgroundProcess, find_free_port, get_resident_kibibytes, run_tool, split_args,
};
use crate::support::{
    RunningProcess, TempDirectory, generate_normal, get_number, join_lines, wait_until,
};
use serde_json::{Value, json};
use std::io::Write;
use std::net::TcpStream;

const MODELS_CONFIG: &str = r#"
every = "50ms"

[[input]]

[[input.density]]
field = "ms"
by = ["Request Path", "series"]

[[input.density]]
field = "ms"
learn = 2000

[[input.density]]
field = "ms"
window = 100

[[input.regress]]
x = "load"
y = "ms"

[[input.knn]]
x = "load"
y = "ms"
"#;

const REQUEST_PATH: &str = "/a \"quoted\" \\ path\n} 1 é";

pub fn fetch_url(url: &str) -> String {
    let response = ureq::get(url).config().proxy(None).build().call();
    std::io::read_to_string(response.unwrap().into_body().into_reader()).unwrap()
}

/// A Prometheus server that scrapes loopback ports every second.
pub struct Prometheus {
    _process: BackgroundProcess,
    url: String,
}

impl Prometheus {
    pub fn start(directory: &TempDirectory, ports: &[u16]) -> Self {
        let targets: Vec<_> = ports
            .iter()
            .map(|port| format!("127.0.0.1:{port}"))
            .collect();
        let config = json!({"scrape_configs": [{
            "job_name": "densight",
            "scrape_interval": "1s",
            "static_configs": [{"targets": targets}],
        }]});
        let (config, port) = (
            directory.write_file("prometheus.yml", config.to_string()),
            find_free_port(),
        );
        let args = format!(
            "--config.file={config} --storage.tsdb.path={} --web.listen-address=127.0.0.1:{port}",
            directory.get_path("data")
        );
        let process =
            BackgroundProcess::start("prometheus", &split_args(&args), directory.get_path("log"));
        process.wait_for_log_text("ready to receive web requests", 1);
        Self {
            _process: process,
            url: format!("http://127.0.0.1:{port}"),
        }
    }

    /// Returns the samples of `query`, once it has any.
    pub fn run_query(&self, query: &str) -> Vec<Value> {
        let args = ["query", "instant", "-o", "json", &self.url, query];
        wait_until(query, || {
            let samples = serde_json::from_slice(&run_tool("promtool", &args, ""));
            let samples = samples.ok().filter(|samples: &Vec<_>| !samples.is_empty());
            if samples.is_none() {
                std::thread::sleep(std::time::Duration::from_millis(300));
            }
            samples
        })
    }

    /// Returns the value and the labels of the only sample of `query`.
    pub fn query_sample(&self, query: &str) -> (f64, Value) {
        let [sample] = &self.run_query(query)[..] else {
            panic!("{query} has several samples");
        };
        (
            sample["value"][1].as_str().unwrap().parse().unwrap(),
            sample["metric"].clone(),
        )
    }
}

/// Runs every model until an alert is raised, and returns the process, its port and its last reports.
fn start_server(directory: &TempDirectory) -> (RunningProcess, u16, Vec<Value>) {
    let (config, port) = (
        directory.write_file("models.toml", MODELS_CONFIG),
        find_free_port(),
    );
    let mut run = RunningProcess::start(&["run", &config, "--http", &port.to_string()]);
    let values = [
        generate_normal(100.0, 1.0, 2500, 1),
        generate_normal(130.0, 1.0, 500, 2),
    ]
    .concat();
    let row =
        |(i, ms)| json!({"Request Path": REQUEST_PATH, "series": "s", "load": i % 7, "ms": ms});
    run.write_stdin(join_lines((0..).zip(values).map(row)) + "{\"ms\": \"soon\"}\n");
    run.wait_for_record(|record| record["skipped"] == 1);
    wait_until("the server has the report", || {
        fetch_url(&format!("http://127.0.0.1:{port}/metrics"))
            .contains("skipped_total 1")
            .then_some(())
    });
    let reports = fetch_url(&format!("http://127.0.0.1:{port}/api/reports"));
    (run, port, serde_json::from_str(&reports).unwrap())
}

#[test]
fn metrics_pass_promtool_and_are_documented() {
    let (_run, port, _) = start_server(&TempDirectory::new());
    let metrics = fetch_url(&format!("http://127.0.0.1:{port}/metrics"));
    run_tool("promtool", &["check", "metrics"], &metrics);
    assert_eq!(
        fetch_url(&format!("http://127.0.0.1:{port}/healthz")),
        "ok\n"
    );

    let docs = include_str!("../../../docs/metrics.md");
    for line in metrics.lines().filter(|line| line.starts_with("# TYPE")) {
        let name = split_args(line)[2];
        assert!(
            docs.contains(&format!("`{name}`")),
            "{name} is not in the docs"
        );
    }
    let rules = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../docs/examples/prometheus_rules.yml"
    );
    run_tool("promtool", &["check", "rules", rules], "");
}

#[test]
fn scraped_metrics_equal_report_values() {
    let directory = TempDirectory::new();
    let (_run, port, reports) = start_server(&directory);
    let prometheus = Prometheus::start(&directory, &[port]);
    let query = |query: &str| prometheus.query_sample(query);
    let assert_metric_equals = |name, expected: &Value| {
        let (value, expected) = (query(name).0, get_number(expected));
        assert!(
            (value - expected).abs() <= 1e-6 * expected.abs(),
            "{name} is {value}, not {expected}"
        );
    };

    assert_metric_equals("up", &json!(1));
    let (rows, labels) = query(r#"densight_rows{by_series="s"}"#);
    assert_eq!(
        (rows, &labels["request_path"]),
        (3000.0, &json!(REQUEST_PATH))
    );
    let [grouped, monitored, _, regression, knn] = &reports[..] else {
        panic!("{} reports", reports.len());
    };
    assert_metric_equals(
        r#"densight_quantile{by_series="s",p="0.5"}"#,
        &grouped["quantiles"]["0.5"],
    );
    assert_metric_equals(r#"densight_rows{copy="2"}"#, &json!(100));
    assert_metric_equals(r#"densight_alert{kind="shift"}"#, &json!(1));
    assert_metric_equals(
        r#"densight_distance{kind="wasserstein"}"#,
        &monitored["change"]["wasserstein"],
    );
    assert_metric_equals(
        r#"densight_regression_average{x="load"}"#,
        &regression["average"],
    );
    assert_metric_equals(r#"densight_prediction_error{kind="rmse"}"#, &knn["rmse"]);
    assert_metric_equals("densight_input_used_total", &json!(3000));
    let text = fetch_url(&format!("http://127.0.0.1:{port}/metrics"));
    let samples = text.lines().filter(|line| !line.starts_with('#')).count();
    assert_metric_equals(r#"count({__name__=~"densight_.+"})"#, &json!(samples));
}

#[test]
fn scrapers_that_never_read_neither_stall_the_input_nor_grow_memory() {
    let port = find_free_port();
    let args =
        format!("density -f v --by name --grid 0:1:2 --every 100 --method kde --http {port}");
    let mut run = RunningProcess::start(&split_args(&args));
    // With long labels, fifty responses exceed the socket buffers.
    let name = |i| format!("{i}{}", "x".repeat(200));
    run.write_stdin(join_lines(
        (0..100).map(|i| format!("name={} v=0.5", name(i))),
    ));
    run.wait_for_record(|record| record["row"] == 100);
    let request = "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(50);
    let _stalled_scrapers = [(); 4].map(|()| {
        let mut scraper = TcpStream::connect(("127.0.0.1", port)).unwrap();
        scraper.write_all(request.as_bytes()).unwrap();
        scraper
    });
    let (block, mut rows) = (
        join_lines((0..100).map(|_| format!("name={} v=0.5", name(0)))),
        100,
    );
    let mut send_reports = |reports| {
        for _ in 0..reports {
            run.write_stdin(&block);
            rows += 100;
            run.wait_for_record(|record| record["row"] == rows);
        }
        fetch_url(&format!("http://127.0.0.1:{port}/metrics"));
        get_resident_kibibytes(run.get_pid())
    };
    let (before, after) = (send_reports(30), send_reports(100));
    assert!(after < before + 4096, "{before} KiB, then {after}");
}
