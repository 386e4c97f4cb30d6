//! States of released format versions, made by `tests/fixtures/states`, must open in every later release.

use crate::support::*;
use serde_json::Value;

fn opened(name: &str, flags: &[&str]) -> Value {
    let path = format!(
        "{}/../tests/fixtures/states-v1/{name}.state",
        env!("CARGO_MANIFEST_DIR")
    );
    run(&[&["merge", &path], flags].concat(), "").report()
}

#[test]
fn a_density_opens() {
    let report = opened("density", &[]);
    assert_eq!(report["count"], 3000);
    assert_eq!(report["labels"]["g"], "a");
    assert_near(&report["mean"], 1500.5, 1e-3);
    assert_near(&report["quantiles"]["0.25"], 750.75, 1.0);
}

#[test]
fn states_that_forget_open() {
    let window = opened("window", &[]);
    assert_eq!(
        ["count", "min", "max"].map(|key| number(&window[key])),
        [40.0, 61.0, 100.0]
    );
    let weight = |row: u8| (f64::from(row) / 10.0).exp2();
    let mean = (1..=100)
        .map(|row| f64::from(row) * weight(row))
        .sum::<f64>()
        / (1..=100).map(weight).sum::<f64>();
    assert_near(&opened("half-life", &[])["mean"], mean, 0.1);
}

#[test]
fn a_regression_opens() {
    assert_near(&opened("regress", &["--at=30"])["fit"][0], 61.0, 1e-3);
}

#[test]
fn a_window_of_neighbours_opens() {
    let report = opened("knn", &[]);
    assert_eq!(report["count"], 100);
    // The second row had one neighbour, 2 below it. The rest had two, on average 3 below.
    assert_near(&report["mae"], (2.0 + 98.0 * 3.0) / 99.0, 1e-5);
}
