//! The table, overlays, the alert list and the k-NN view.

use crate::driver::{ARROW_DOWN, Browser};
use crate::support::{generate_normal, join_lines};
use crate::{generate_routes, open_page};
use serde_json::json;

/// Waits until the table starts with the series of these routes.
fn wait_for_order(browser: &Browser, routes: &str) {
    browser.wait_until(&format!(
        "($$('#series tbody a').map((link) => link.textContent.split('=')[1]).join() + ',').startsWith('{routes},')"
    ));
}

/// `row_count` rows for each of 60 routes, at one row per route and second from `start_second`.
fn generate_timed_rows(start_second: usize, row_count: usize, mean: f64) -> String {
    let values = generate_normal(mean, 1.0, 60 * row_count, start_second as u64);
    join_lines(values.iter().enumerate().map(|(index, value)| {
        format!(
            "ts={} route=s{} took={value:.3}",
            1_709_510_400 + start_second + index / 60,
            index % 60
        )
    }))
}

#[test]
fn table_lists_busy_series_first_and_sorts_by_any_column() {
    let (mut server, browser) = open_page(&["density", "-f=took", "--by=route", "--quantiles=0.9"]);
    server.send_rows(&(generate_routes(12) + &"route=s7 took=70\n".repeat(400)));
    wait_for_order(&browser, "s7,s1,s2,s3");
    browser.wait_for_text("#series tbody tr:first-child [data-column=share]", "21%");
    browser.wait_for_text("#series tbody tr:first-child [data-column=p50]", "70");
    browser.click("#series th[data-column=p99] button");
    wait_for_order(&browser, "s12,s11,s10,s9");
    browser.click("#series th[data-column=p99] button");
    wait_for_order(&browser, "s1,s2");
    browser.click("#series th[data-column=series] button");
    wait_for_order(&browser, "s1,s2,s3,s4,s5,s6,s7,s8,s9,s10");

    browser.set_viewport_width(360);
    browser.wait_until("$('#series tbody [data-column=p99]').getBoundingClientRect().right < 360");
    browser.wait_for_text("#series tbody [data-column=p99]", "");
    browser.assert_no_errors();
}

#[test]
fn cards_share_an_axis_and_checked_series_are_overlaid() {
    let (mut server, browser) = open_page(&["density", "-f=took", "--by=route"]);
    server.send_rows(&generate_routes(3));
    browser.wait_until("$$('.rows').filter((rows) => rows.textContent == '200 rows').length == 3");
    let read_centre = |card: &str| {
        browser.move_mouse(&format!("{card} .u-over"), &[1, 0], false);
        browser.wait_for_text(&format!("{card} .readout"), "rows below");
        browser.evaluate(&format!("$('{card} .readout').textContent.split('\\n')[0]"))
    };
    assert_eq!(
        read_centre(".card:nth-child(1)"),
        read_centre(".card:nth-child(2)")
    );

    browser.click("#series tbody tr:nth-child(1) input");
    browser.click("#series tbody tr:nth-child(2) input");
    browser.wait_for_text(".title", "2 series on one axis");
    browser.wait_for_text(".layers .layer-1", "took route=s2");
    browser.wait_until("/\\(\\+(9\\d|10\\d)%\\)/.test($('.layers tr:last-child').textContent)");
    browser.move_mouse(".u-over", &[1, 0], false);
    browser.wait_for_text(".readout", "took route=s1");
    let csv = server.get_text(
        browser
            .evaluate("$('.csv').getAttribute('href')")
            .as_str()
            .unwrap(),
    );
    assert!(
        csv.contains("\ntook,s1,") && csv.contains("\ntook,s2,") && !csv.contains("\ntook,s3,")
    );
    browser.assert_no_errors();
}

#[test]
fn a_thousand_series_are_searched_and_their_names_stay_text() {
    let markup = "<img src=x onerror=alert(1)><b>\u{1b}[31m";
    let escaped = "v who=<img src=x onerror=alert(1)><b>\\u{1b}[31m";
    let (mut server, browser) = open_page(&["density", "-f=v", "--by=who"]);
    let names = (1..1000)
        .map(|index| format!("pump{index:03}"))
        .chain([markup.into()]);
    server.send_rows(&join_lines(names.map(|who| json!({"who": who, "v": 1}))));
    browser.wait_for_text("#all", "All 1000 series");
    browser.wait_until("$$('#series tbody tr').length == 100 && $$('.card').length == 6");
    browser.wait_for_text(".title", escaped);
    browser.click("#series tbody tr:nth-child(1) input");
    browser.click("#series tbody tr:nth-child(2) input");
    browser.wait_for_text(".layers th", escaped);
    assert_eq!(browser.evaluate("$$('#columns img, #columns b').length"), 0);

    browser.click("#all");
    browser.press_keys("/PUMP42");
    browser.wait_for_text("#all", "10 of 1000");
    browser.press_keys(&ARROW_DOWN.repeat(2));
    browser.wait_until("$$('.title').map((title) => title.textContent).join() == 'v who=pump421'");
    browser.press_keys("/x");
    browser.wait_for_text("#empty", "No series matches");
    browser.assert_no_errors();
}

#[test]
fn alerts_have_times_survive_a_wide_incident_and_follow_the_selection() {
    let (mut server, browser) = open_page(&[
        "density",
        "-f=took",
        "--by=route",
        "--time=ts",
        "--learn=300",
    ]);
    server.send_rows(&(generate_timed_rows(0, 300, 10.0) + &generate_timed_rows(300, 60, 30.0)));
    browser.wait_until("document.title.includes('60 alerting')");
    server.send_rows(&generate_timed_rows(360, 400, 10.0));
    browser.wait_until("Number($('#alerts h2').textContent.match(/(\\d+) cleared/)[1]) >= 60");
    browser.wait_until("new Set($$('#incidents a').map((link) => link.textContent)).size == 60");
    browser.wait_for_text("#incidents .times", "2024-03-04 00:05:");

    browser.evaluate(
        "$$('#series tbody a').find((link) => link.textContent == 'took route=s2').click()",
    );
    browser.wait_for_text("#alerts h2", "Alerts of took route=s2:");
    browser.wait_until("$$('#incidents a').every((link) => link.textContent == 'took route=s2')");
    browser.wait_for_text("#incidents li", "raised");
    browser.assert_no_errors();
}

#[test]
fn title_of_a_background_tab_counts_alerts() {
    let (mut server, browser) = open_page(&["density", "--learn=500"]);
    server.send_rows(&join_lines(generate_normal(0.0, 1.0, 500, 1)));
    browser.wait_for_text(".card .status", "normal");
    // A headless tab is always visible, so the visibility change is simulated.
    browser.evaluate("Object.defineProperty(document, 'hidden', {value: true}).dispatchEvent(new Event('visibilitychange'))");
    server.send_rows(&join_lines(generate_normal(20.0, 1.0, 200, 2)));
    browser.wait_until("document.title.includes('1 alerting')");
    browser.wait_for_text(".rows", "500 rows");
}
