//! The chart's read-out and axis, links, keys, pausing, and the page after the process has exited.

use crate::driver::{ARROW_DOWN, ARROW_RIGHT, ARROW_UP, Browser, ESCAPE};
use crate::served::ServerProcess;
use crate::support::{generate_normal, get_number, get_numbers, join_lines, wait_until};
use crate::{generate_readings, generate_routes, open_page, wait_for_paint};

/// The number after `name` in the read-out, on the first line that ends with `suffix`.
fn read_readout(browser: &Browser, name: &str, suffix: &str) -> f64 {
    browser.wait_for_text(".chart .readout", name);
    let text = browser.evaluate("$('.chart .readout').textContent");
    let mut values = text
        .as_str()
        .unwrap()
        .lines()
        .filter_map(|line| line.strip_prefix(name)?.strip_suffix(suffix));
    values.next().expect(name).trim().parse().unwrap()
}

/// The x value `offset` pixels to the right of the first chart's centre.
fn read_value_at(browser: &Browser, offset: i32) -> f64 {
    browser.move_mouse(".u-over", &[offset - 1, offset], false);
    read_readout(browser, "at ", "")
}

/// Zooms the only card through its link, and waits until the centre of the axis is within `low..high`.
fn zoom_to(browser: &Browser, low: f64, high: f64) {
    browser.evaluate(&format!(
        "location.hash = `#?${{$('.card').dataset.id}}.zoom=[{low},{high}]`"
    ));
    wait_until("the chart is zoomed", || {
        (low..high)
            .contains(&read_value_at(browser, 0))
            .then_some(())
    });
}

fn download_csv(server: &ServerProcess, browser: &Browser) -> String {
    server.get_text(
        browser
            .evaluate("$('.csv').getAttribute('href')")
            .as_str()
            .unwrap(),
    )
}

#[test]
fn values_are_read_zoomed_and_downloaded_by_mouse_and_by_keyboard() {
    let (mut server, browser) = open_page(&["density"]);
    server.send_rows(&generate_readings(20.0, 2000, 1));
    browser.wait_for_text(".rows", "2,000 rows");
    assert!((read_value_at(&browser, 0) - 20.0).abs() < 0.6);
    let (from, to) = (read_value_at(&browser, 100), read_value_at(&browser, 300));
    browser.move_mouse(".u-over", &[100, 200, 300], true);
    wait_until("the chart is zoomed in", || {
        ((read_value_at(&browser, 0) - from.midpoint(to)).abs() < 0.05).then_some(())
    });
    browser.click(".reset");
    wait_until("the zoom is reset", || {
        (read_value_at(&browser, 100) == from).then_some(())
    });

    browser.press_keys(&ARROW_RIGHT.repeat(3));
    assert!(read_readout(&browser, "at ", "") > from);
    browser.press_keys("+");
    browser.wait_for_text(".reset", "Reset zoom");
    browser.click(".log");
    browser.wait_for_text(".x-title", "log scale");
    assert!(download_csv(&server, &browser).starts_with("series,row,x,pdf,cdf,"));
    browser.assert_no_errors();
}

#[test]
fn readout_names_the_unit_of_each_density_on_a_log_axis() {
    let (mut server, browser) = open_page(&["density"]);
    server.send_rows(&join_lines(
        generate_normal(3.0, 1.5, 4000, 1)
            .iter()
            .map(|z| format!("took={}s", z.exp())),
    ));
    browser.wait_for_text(".rows", "4,000 rows");
    browser.wait_for_text(".y-title", "density per decade");
    let x = read_value_at(&browser, 100);
    let report = &server.get_json("api/reports")[0];
    let index = get_numbers(&report["x"]).partition_point(|&point| point < x);
    let expected = get_number(&report["pdf"][index]);
    let per_unit = read_readout(&browser, "density ", " per s");
    assert!(
        (per_unit / expected - 1.0).abs() < 0.1,
        "{per_unit} {expected}"
    );
    let per_decade = read_readout(&browser, "density ", " per decade");
    assert!((per_decade / (per_unit * x * std::f64::consts::LN_10) - 1.0).abs() < 0.02);
}

#[test]
fn linear_axis_can_be_widened_to_the_outliers() {
    let (mut server, browser) = open_page(&["density"]);
    server.send_rows(&(generate_readings(20.0, 2000, 1) + &generate_readings(500.0, 20, 2)));
    browser.wait_for_text(".notes", "off the right: 1.0%");
    let before = read_value_at(&browser, 500);
    browser.click(".wider");
    wait_until("the axis is wider", || {
        (read_value_at(&browser, 500) > before + 2.0).then_some(())
    });
    browser.click(".full");
    browser.wait_until("$('.notes').textContent == '' && $('.full').hidden");
    assert!(read_value_at(&browser, 500) > 400.0);
}

#[test]
fn rows_below_is_the_empirical_share_for_rounded_values() {
    let (mut server, browser) = open_page(&["density", "--method=kde", "--bandwidth=1"]);
    server.send_rows(&"9\n10\n10\n10\n11\n".repeat(100));
    browser.wait_for_text(".rows", "500 rows");
    zoom_to(&browser, 10.09, 10.11);
    assert_eq!(read_readout(&browser, "rows below ", "%"), 80.0);
}

#[test]
fn controls_apply_to_the_paused_data() {
    let (mut server, browser) = open_page(&["density"]);
    server.send_rows(&generate_readings(20.0, 2000, 1));
    browser.wait_for_text(".rows", "2,000 rows");
    browser.press_keys("p");
    browser.wait_for_text("#input-status", "paused");
    server.send_rows("air:20C\n");
    wait_until("the server has read the row", || {
        (server.get_json("api/input")["used"] == 2001).then_some(())
    });
    browser.click(".log");
    browser.wait_for_text(".x-title", "log scale");
    zoom_to(&browser, 21.0, 22.0);
    browser.wait_for_text(".rows", "2,000 rows");
    assert!(download_csv(&server, &browser).contains("\nair,2000,"));
    browser.press_keys("p");
    browser.wait_for_text(".rows", "2,001 rows");
    browser.assert_no_errors();
}

#[test]
fn every_series_is_drawn_after_the_process_has_exited() {
    let (mut server, browser) = open_page(&["density", "-f=took", "--by=route"]);
    server.send_rows(&generate_routes(12));
    browser.wait_for_text("#all", "All 12 series");
    server.terminate();
    browser.wait_for_text("#offline", "densight has exited");
    browser.click("#series tbody tr:last-child a");
    browser.wait_until("$$('.title').map((title) => title.textContent).join() == 'took route=s12'");
    wait_for_paint(&browser, ".chart canvas");
    assert_eq!(
        browser.evaluate("$('.log').disabled && !$('.csv').href"),
        true
    );
    browser.press_keys("+");
    browser.wait_for_text(".card .error", "cannot be zoomed");
    browser.click("#series tbody input");
    browser.wait_for_text(".card .error", "cannot be loaded");
}

#[test]
fn reload_keeps_the_zoom_the_axis_and_the_theme() {
    let (mut server, browser) = open_page(&["density"]);
    server.send_rows(&generate_readings(20.0, 2000, 1));
    browser.wait_for_text(".rows", "2,000 rows");
    browser.click(".log");
    browser.wait_for_text(".x-title", "log scale");
    let whole = read_value_at(&browser, 0);
    browser.move_mouse(".u-over", &[200, 300, 400], true);
    let zoomed = wait_until("the chart is zoomed in", || {
        Some(read_value_at(&browser, 0)).filter(|&value| value > whole + 1.0)
    });
    browser.click("#theme");
    let get_background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let background = get_background();

    browser.reload();
    browser.wait_for_text(".x-title", "log scale");
    assert_eq!(read_value_at(&browser, 0), zoomed);
    assert_eq!(get_background(), background);
    browser.click("#theme");
    assert_ne!(get_background(), background);
}

#[test]
fn keys_and_links_navigate_between_series() {
    let (mut server, browser) = open_page(&["density", "-f=took", "--by=route"]);
    server.send_rows(&generate_routes(12));
    browser.wait_for_text("#line-counts", "2,400 lines");
    let wait_for_title = |title: &str| {
        browser.wait_until(&format!(
            "$$('.title').map((title) => title.textContent).join() == '{title}'"
        ))
    };
    browser.press_keys(&ARROW_DOWN.repeat(3));
    wait_for_title("took route=s3");
    browser.press_keys(ARROW_UP);
    wait_for_title("took route=s2");
    browser.press_keys(ARROW_RIGHT);
    browser.wait_for_text(".chart .readout", "rows below");

    for clear_search in [&(|| browser.press_keys(ESCAPE)) as &dyn Fn(), &|| {
        browser.click("#all")
    }] {
        browser.press_keys("/s1");
        browser.wait_for_text("#all", "4 of 12");
        clear_search();
        browser.wait_for_text("#all", "All 12 series");
        assert_eq!(browser.evaluate("$('#search').value"), "");
    }
    browser.evaluate("location.hash = '#123'");
    browser.wait_for_text("#unknown", "does not have");
    browser.assert_no_errors();
}

#[test]
fn axis_labels_are_recomputed_after_a_resize() {
    let (mut server, browser) = open_page(&["density"]);
    server.send_rows(&generate_readings(101_325.0, 2000, 1));
    browser.wait_for_text(".rows", "2,000 rows");
    browser.evaluate(
        "(() => { const fillText = CanvasRenderingContext2D.prototype.fillText, clearRect = CanvasRenderingContext2D.prototype.clearRect;
           CanvasRenderingContext2D.prototype.fillText = function (...args) { window.labels.push(args[0]); fillText.apply(this, args); };
           CanvasRenderingContext2D.prototype.clearRect = function (...args) { window.labels = []; clearRect.apply(this, args); }; })()",
    );
    let label_count = "(window.labels ?? []).filter((label) => label.startsWith('1013')).length";
    for (width, expected) in [(360, "<= 4"), (1400, ">= 6"), (360, "<= 4")] {
        browser.set_viewport_width(width);
        browser.wait_until(&format!("{label_count} >= 1 && {label_count} {expected}"));
    }
}
