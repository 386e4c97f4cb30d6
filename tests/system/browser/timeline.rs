//! The timeline, the demo and the k-NN view.

use crate::driver::{ARROW_LEFT, Browser, ENTER};
use crate::served::ServerProcess;
use crate::support::{TempDirectory, generate_normal, join_lines};
use crate::{open_page, wait_for_paint};

/// 2024-03-04T00:00:00Z.
const MIDNIGHT: usize = 1_709_510_400;

/// Serves two days with a row every 20 s, whose mean doubles on the second day.
fn open_two_day_log(directory: &TempDirectory) -> (ServerProcess, Browser) {
    let noise = generate_normal(0.0, 1.0, 8640, 1);
    let rows = noise.iter().enumerate().map(|(index, noise)| {
        let mean = if index < 4320 { 50.0 } else { 100.0 };
        format!("{},{:.3}", MIDNIGHT + 20 * index, mean + noise)
    });
    let log = directory.write_file("app.csv", "ts,<b>took\n".to_owned() + &join_lines(rows));
    let server = ServerProcess::start(&[
        "density",
        &log,
        "-f=<b>took",
        "--time=ts",
        "--learn=12h",
        "--http=0",
    ]);
    let browser = Browser::open(&server.url);
    browser.wait_for_text("#input-status", "finished");
    browser.wait_for_text(".time-title", "2024-03-04 00:00 to 2024-03-06 00:00 UTC");
    (server, browser)
}

#[test]
fn periods_of_a_replayed_log_are_selected_and_compared() {
    let directory = TempDirectory::new();
    let (server, browser) = open_two_day_log(&directory);
    wait_for_paint(&browser, ".timeline canvas");
    browser.wait_for_text(".alert-key", "alert");
    browser.move_mouse(".timeline canvas", &[299, 300], false);
    for text in ["2024-03-05", "45 rows", "p99", "raised"] {
        browser.wait_for_text(".timeline .readout", text);
    }

    browser.move_mouse(".timeline canvas", &[-500, -400, -300], true);
    browser.wait_for_text(".rows", "A: 2024-03-04");
    browser.wait_until("Number($$('.statistics dd').at(8).textContent) < 55");
    browser.move_mouse(".timeline canvas", &[300, 400, 500], true);
    browser.wait_for_text(".layers .layer-1", "B: 2024-03-05");
    browser.wait_for_text(".layers td", "(+100%)");
    let csv = server.get_text(
        browser
            .evaluate("$('.csv').getAttribute('href')")
            .as_str()
            .unwrap(),
    );
    assert!(
        csv.contains(",start,end\n")
            && csv.contains(",2024-03-04T")
            && csv.contains(",2024-03-05T")
    );
    assert_eq!(browser.evaluate("$$('#columns b').length"), 0);

    browser.click(".zoom-time");
    browser.reload();
    browser.wait_for_text(".layers td", "(+100%)");
    browser.wait_until("$('.time-title').textContent.startsWith('2024-03-05')");
    browser.click(".reset-time");
    browser.click(".clear");
    browser.wait_for_text(".rows", "8,640 rows");
    browser.wait_for_text(".time-title", "2024-03-04 00:00");

    browser.evaluate("$('.timeline canvas').focus()");
    browser.press_keys(&[ENTER, &ARROW_LEFT.repeat(3), ENTER].concat());
    browser.wait_for_text(
        ".rows",
        "A: 2024-03-05 23:00 to 2024-03-06 00:00 UTC, 180 rows",
    );
    browser.assert_no_errors();
}

#[test]
fn demo_recovers_and_stays_explorable() {
    let (mut server, browser) = open_page(&["demo", "--duration=3s"]);
    browser.wait_for_text("#input-status", "finished");
    browser.wait_for_text("#alerts h2", "0 open");
    browser.wait_for_text("#incidents li", "shift raised");
    browser.wait_for_text(".time-title", "UTC");
    browser.move_mouse(".timeline canvas", &[-100, 0, 100], true);
    browser.wait_for_text(".rows", "A: ");
    browser.assert_no_errors();
    assert!(server.terminate().success());
}

#[test]
fn predictions_have_intervals_weights_and_actual_values() {
    let (mut server, browser) = open_page(&["knn", "-x=x,noise", "-y=y"]);
    let [x, noise] = [1, 2].map(|seed| generate_normal(0.0, 1.0, 600, seed));
    server.send_rows(&join_lines((0..600).map(|index| {
        let y = if index == 590 {
            1e6
        } else {
            3.0 * x[index] + 0.1 * noise[599 - index]
        };
        format!("x={} noise={} y={y}", x[index], noise[index])
    })));
    browser.wait_for_text("#line-counts", "600 lines");
    browser.wait_for_text(".notes", "out of view: ");
    browser.wait_for_text(".legend li", "95% interval");
    browser.wait_until("$('.weights dt').textContent == 'x' && $('.weights meter').value > 0.4");
    browser.move_mouse(".u-over", &[1, 0], false);
    browser.wait_until("['actual', 'predicted', '95% interval'].every((name) => $('.chart .readout').textContent.includes(name))");
    browser.assert_no_errors();
}
