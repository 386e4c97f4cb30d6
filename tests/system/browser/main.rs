//! The web page, in headless Chromium: `cargo test --test browser`.

mod controls;
mod driver;
mod investigation;
#[path = "../../end_to_end/served.rs"]
mod served;
#[path = "../../end_to_end/support.rs"]
mod support;
mod timeline;

use driver::Browser;
use serde_json::json;
use served::ServerProcess;
use support::{generate_normal, join_lines};

fn open_page(args: &[&str]) -> (ServerProcess, Browser) {
    let server = ServerProcess::start(&[args, &["--http=0"]].concat());
    let browser = Browser::open(&server.url);
    (server, browser)
}

fn generate_readings(mean: f64, count: usize, seed: u64) -> String {
    join_lines(
        generate_normal(mean, 1.0, count, seed)
            .iter()
            .map(|value| format!("air:{value:.4}C")),
    )
}

/// 200 rows for each of the routes `s1`, `s2` and so on. The mean is ten times the route's number.
fn generate_routes(route_count: usize) -> String {
    let noise = generate_normal(0.0, 1.0, 200 * route_count, 1);
    join_lines(noise.iter().enumerate().map(|(index, noise)| {
        let route = 1 + index % route_count;
        format!("route=s{route} took={:.3}", 10.0 * route as f64 + noise)
    }))
}

/// Waits until a canvas has more than 30 pixels of the blue accent colour.
fn wait_for_paint(browser: &Browser, canvas: &str) {
    browser.wait_until(&format!(
        "$$('{canvas}').some((c) => c.getContext('2d').getImageData(0, 0, c.width, c.height).data
            .filter((red, i, all) => i % 4 == 0 && all[i + 2] > red + 100 && all[i + 3] > 150).length > 30)"
    ));
}

#[test]
fn page_displays_every_connection_and_alert_state() {
    let (mut server, browser) = open_page(&["density", "--learn=1000", "--window=1000"]);
    browser.wait_for_text("#empty", "Waiting for data");
    browser.wait_for_text("#input-status", "waiting for data");

    server.send_rows(&generate_readings(20.0, 500, 1));
    browser.wait_for_text(".card .status", "learning what is normal: 50%");
    browser.wait_for_text(".x-title", "air (C)");
    wait_for_paint(&browser, ".chart canvas");

    server.send_rows(
        &(generate_readings(20.0, 500, 2) + "air:oops\n" + &generate_readings(23.0, 600, 3)),
    );
    browser.wait_for_text(".card .status", "shift");
    browser.wait_for_text("#incidents li", "shift raised");
    browser.wait_for_text("#incidents .times", "UTC");
    browser.wait_for_text(".legend li", "baseline");
    browser.wait_for_text("#skipped li", "air:oops");

    browser.wait_for_text("#input-status", "no new rows for");
    browser.assert_no_errors();

    let address = server.url["http://".len()..]
        .trim_end_matches('/')
        .to_owned();
    drop(server);
    browser.wait_for_text("#offline", "Disconnected");
    let mut server = ServerProcess::start(&["density", "--every=100ms", "--http", &address]);
    server.send_rows(&generate_readings(20.0, 7, 4));
    browser.wait_for_text(".rows", "7 rows");
    browser.wait_until("$('#offline').hidden");
    server.terminate();
    browser.wait_for_text("#input-status", "finished");
}

#[test]
fn regressions_and_predictions_are_drawn_in_both_themes_and_on_a_phone() {
    let temp_directory = support::TempDirectory::new();
    let config = "[[input]]\n[[input.regress]]\nx = 'x'\ny = 'y'\n[[input.knn]]\nx = 'x'\ny = 'y'";
    let (mut server, browser) =
        open_page(&["run", &temp_directory.write_file("both.toml", config)]);
    server.send_rows(&join_lines(
        generate_normal(0.0, 1.0, 500, 1)
            .iter()
            .map(|x| format!("x={x} y={}", x.sin())),
    ));
    for (title, mark) in [("y against x", "fit"), ("y from x", "predicted")] {
        browser.wait_for_text(".title", title);
        browser.wait_for_text(".legend li", mark);
    }
    wait_for_paint(&browser, ".card:first-child canvas");
    wait_for_paint(&browser, ".card:last-child canvas");

    let is_dark = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]) < 128";
    for (scheme, expected) in [("light", false), ("dark", true)] {
        browser.emulate(
            "setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        assert_eq!(browser.evaluate(is_dark), expected);
    }
    browser.click("#theme");
    assert_eq!(browser.evaluate(is_dark), false);

    browser.set_viewport_width(360);
    browser.wait_until("document.documentElement.scrollWidth <= 360 && $$('.uplot').every((plot) => plot.clientWidth > 250 && plot.clientWidth < 340)");
    browser.assert_no_errors();
}
