//! Numbers and units.

use crate::harness::DecodeJob;

/// A table whose column `t` has these cells.
pub fn build_table(cells: &[&str]) -> String {
    cells
        .iter()
        .fold("n\tt\n".to_owned(), |text, cell| text + "1\t" + cell + "\n")
}

#[test]
fn parses_signs_grouping_units_and_durations() {
    for (text, value) in [
        ("+5", 5.0),
        (".5", 0.5),
        ("5.", 5.0),
        ("−2", -2.0),
        ("1E-3", 1e-3),
        ("1,5e3", 1500.0),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1,234,567", 1_234_567.0),
        ("1'234.5", 1234.5),
        ("1 234,5", 1234.5),
        ("1\u{a0}234", 1234.0),
        ("-$1,234.50", -1234.5),
        ("12,5 €", 12.5),
        ("(2.25)", -2.25),
        ("1.234,5-", -1234.5),
        ("($1,234.50)", -1234.5),
        ("$ (1,234.50)", -1234.5),
        ("(4.5%)", -4.5),
        ("－１２．５", -12.5),
        ("（１２）", -12.0),
        ("２５０ｍｓ", 0.25),
        ("21.5°C", 21.5),
        ("45 %", 45.0),
        ("850µs", 850e-6),
        ("850μs", 850e-6),
        ("-1.5h", -5400.0),
        ("1m0.5s", 60.5),
        ("1h2m3s", 3723.0),
        ("0.250, 0.500 : -", 0.75),
    ] {
        assert_eq!(
            DecodeJob::new(&["t"])
                .decode(build_table(&[text]))
                .get_values("t"),
            [value],
            "{text}"
        );
    }
}

#[test]
fn rejects_text_with_a_numeric_prefix() {
    let cells = [
        "7",
        "info",
        "nanos",
        "-inf",
        "1e999",
        "0x1F",
        "2026-01-02",
        "10.0.0.1",
        "192.168.100.200",
        "12:30",
        "1/2",
        "1.2.3",
        "3rd",
        "1 2",
        "12 345",
        "1e",
        "--5",
        ".",
        "(-5)",
        "5--",
        "(5ms)",
        "２０２６－０１－０２",
        "1,2,3",
        "true",
    ];
    let outcome = DecodeJob::new(&["t"]).decode(build_table(&cells));
    assert_eq!(outcome.get_values("t"), [7.0]);
    let skipped: u64 = outcome
        .stats
        .skipped
        .values()
        .map(|lines| lines.count)
        .sum();
    assert_eq!(skipped as usize, cells.len() - 1);
}

#[test]
fn prefixes_convert_and_each_row_keeps_its_unit() {
    let decode_cells = |cells: &[&str]| {
        let outcome = DecodeJob::new(&["t"]).decode_file(build_table(&cells.repeat(20)));
        let rows = outcome.rows.iter().rev().take(cells.len()).rev();
        rows.map(|row| format!("{}{}", row.values["t"].unwrap(), row.units.concat()))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        decode_cells(&["1.5 kW", "800 W", "2 MW"]),
        "1500W 800W 2000000W"
    );
    assert_eq!(
        decode_cells(&["2KiB", "2kB", "1Mi", "3 bytes"]),
        "2048B 2000B 1048576B 3B"
    );
    assert_eq!(decode_cells(&["1013hPa", "1012 hPa"]), "1013hPa 1012hPa");
    assert_eq!(
        decode_cells(&["21.5C", "70F", "22°C", "7", "250ms"]),
        "21.5C 70F 22C 7 0.25s"
    );
}

#[test]
fn missing_values_compare_as_numbers() {
    let mut job = DecodeJob::new(&["t"]);
    job.options.missing = vec!["-200".into(), "offline".into()];
    let cells = ["1", "2", "3", "4", "-200", "-200.0", "-2e2", "OFFLINE"].repeat(20);
    let outcome = job.decode(build_table(&cells));
    assert_eq!(
        (
            outcome.get_values("t").len(),
            outcome.count_skipped("missing value")
        ),
        (80, 80)
    );
}

#[test]
fn words_in_a_categorical_column_are_values() {
    let mut job = DecodeJob::new(&["t"]).with_label("t");
    job.request.categorical_columns = vec![0];
    let outcome = job.decode(build_table(&["rain", "7", "nan", "NA", "sun", " rain"]));
    let values = outcome.get_values("t");
    assert_eq!((values.len(), values[1], outcome.stats.used), (4, 7.0, 4));
    assert!(values[0] == values[3] && values[0] != values[2]);
    assert_eq!(outcome.get_labels()[0], "rain");
}
