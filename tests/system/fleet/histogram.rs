//! The histograms of `/metrics`, and the dashboard's queries, in Prometheus.

use crate::metrics::{Prometheus, fetch_url};
use crate::servers::{find_free_port, split_args};
use crate::support::{RunningProcess, TempDirectory, generate_sample, join_lines, wait_until};
use rand_distr::LogNormal;
use serde_json::Value;
use std::collections::BTreeMap;

struct Instance {
    process: RunningProcess,
    port: u16,
    row_count: usize,
}

impl Instance {
    fn start(flags: &str) -> Self {
        let port = find_free_port();
        let args = format!("density -f v --method kde --at 0 --every 200ms --http {port} {flags}");
        Self {
            process: RunningProcess::start(&split_args(&args)),
            port,
            row_count: 0,
        }
    }

    /// Sends `lines`, and returns the histogram samples that include them.
    fn send_lines(&mut self, lines: &str) -> BTreeMap<String, f64> {
        self.process.write_stdin(lines);
        self.row_count += lines.lines().count();
        self.process
            .wait_for_record(|record| record["used"] == self.row_count);
        let text = wait_until("the server has the report", || {
            let text = fetch_url(&format!("http://127.0.0.1:{}/metrics", self.port));
            text.contains(&format!("used_total {}.0\n", self.row_count))
                .then_some(text)
        });
        let samples = text
            .lines()
            .filter(|line| line.starts_with("densight_values"))
            .filter_map(|line| line.rsplit_once(' '));
        samples
            .map(|(name, value)| (name.into(), value.parse().unwrap()))
            .collect()
    }
}

fn generate_latencies(median: f64, count: usize, seed: u64) -> Vec<f64> {
    generate_sample(LogNormal::new(median.ln(), 0.7).unwrap(), count, seed)
}

fn format_lines(values: &[f64]) -> String {
    join_lines(values.iter().map(|value| format!("v={value}")))
}

#[test]
fn buckets_match_the_rows_and_never_fall() {
    for (flags, tolerance) in [("--window 100", 0.0), ("--half-life 100", 0.0), ("", 2.0)] {
        let (mut instance, mut values, mut previous) = (
            Instance::start(flags),
            vec![-3.0, 0.0, 1.0, 1e12],
            BTreeMap::new(),
        );
        instance.send_lines(&format_lines(&values));
        for (seed, median) in [(1, 0.02), (2, 300.0), (3, 1.0)] {
            let new_values = generate_latencies(median, 4000, seed);
            let samples = instance.send_lines(&format_lines(&new_values));
            values.extend(new_values);
            assert!(samples.len() > 100);
            for (name, &count) in samples.iter().filter(|(name, _)| name.contains("_bucket")) {
                let bound: f64 = name
                    .split("le=\"")
                    .nth(1)
                    .unwrap()
                    .split('"')
                    .next()
                    .unwrap()
                    .parse()
                    .unwrap();
                let expected = values.iter().filter(|&&value| value <= bound).count() as f64;
                assert!(
                    (count - expected).abs() <= tolerance,
                    "{flags} {name}: {count}, not {expected}"
                );
            }
            assert!(
                previous.iter().all(|(name, count)| samples[name] >= *count),
                "{flags}"
            );
            previous = samples;
        }
    }
}

#[test]
fn two_thousand_series_have_a_bounded_number_of_samples() {
    let lines = join_lines(
        (0..2000)
            .flat_map(|host| [0.002, 0.05, 30.0].map(|value| format!("host=h{host} v={value}"))),
    );
    let sample_count = Instance::start("--by host").send_lines(&lines).len();
    assert!((2000..=2000 * 90).contains(&sample_count), "{sample_count}");
}

#[test]
fn prometheus_sums_instances_and_answers_the_dashboard() {
    // The ranges differ, so the instances expose different sets of buckets.
    let mut instances = [
        Instance::start("--window 500"),
        Instance::start("--rule max>0"),
    ];
    let mut values = [
        generate_latencies(0.02, 6000, 1),
        generate_latencies(3.0, 4000, 2),
    ];
    for (instance, values) in instances.iter_mut().zip(&values) {
        instance.send_lines(&format_lines(values));
    }
    let directory = TempDirectory::new();
    let prometheus = Prometheus::start(
        &directory,
        &instances.each_ref().map(|instance| instance.port),
    );
    prometheus.run_query("sum(densight_values_count) == 10000");
    let [all_values, others] = &mut values;
    all_values.append(others);
    all_values.sort_by(f64::total_cmp);
    for probability in [0.1, 0.5, 0.75, 0.95, 0.99] {
        let (actual, _) = prometheus.query_sample(&format!(
            "histogram_quantile({probability}, sum by (le) (densight_values_bucket))"
        ));
        let expected = all_values[(probability * 10_000.0) as usize];
        println!("p = {probability}: {actual} for {expected}");
        assert!(
            (actual / expected - 1.0).abs() < 0.08,
            "p = {probability}: {actual}, not {expected}"
        );
    }

    let dashboard: Value = serde_json::from_str(include_str!(
        "../../../docs/examples/grafana_dashboard.json"
    ))
    .unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    for target in targets {
        let query = target["expr"]
            .as_str()
            .unwrap()
            .replace("$instance", ".*")
            .replace("$series", "v");
        assert!(
            !prometheus
                .run_query(&query.replace("$__rate_interval", "1m"))
                .is_empty()
        );
    }
}
