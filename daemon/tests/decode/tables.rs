//! Tables, as programs and spreadsheets save them.

use densight::decode::{DecimalMark, Format};

use crate::assert_summaries;
use crate::harness::DecodeJob;

/// Each input contains the columns `h` and `t`.
const EQUIVALENT_TABLES: &[&str] = &[
    "h,t\n40,20.5\n41,22.5\n",
    "h,t\r\n40,20.5\r\n41,22.5",
    "h,t\r40,20.5\r41,22.5\r",
    "h\tt\n40\t20.5\n\n41\t22.5\n",
    "h;t;;\n40;20,5;;\n41;22,5;;\n;;;\n",
    "  h     t\n 40  20.5\n 41  22.5\n",
    "| h | t |\n|---|---|\n| 40 | 20.5 |\n| 41 | 22.5 |\n",
    "\u{feff}\"h\",\"t\"\n\"40\",\"20,5\"\n\"41\",\"22,5\"\n",
    "h, t\n40, 20.5\n41, 22.5\n",
    "h,t\n40,20.5,\n41,22.5,\n",
    "Bench run 7\n\nh,t\n40,20.5\n41,22.5\n",
    "Bench run,\n,\nh,t\n40,20.5\n41,22.5\n",
    "Operator,AB\nRate,100\n\nh,t\n40,20.5\n41,22.5\n",
    "h: t:\n40 20.5\n41 22.5\n",
    "sep=;\nh;t\n40;20.5\n41;22.5\n",
    "h,t\n%,°C\n40,20.5\n41,22.5\n",
    "# run 7\n# h t\n40 20.5\n# 1 2\n41 22.5\n",
    "h,t\n40,20.5\nh,t\n41,22.5\n",
    "h,t\n40,20.5\nt,h\n22.5,41\n",
    "h,t\n40,20.5\n\u{feff}h,t\n41,22.5\n",
    "h,t\n40,20.5\n99\n41,22.5\n",
    "h,t\n40,20.5\n1,2,3\n41,22.5\n",
    "note,h,t\n\"a, b\",40,20.5\n\"say \"\"x\"\"\",41,22.5\n",
    "note,h,t\nx, 40, 20.5\n \"a, b\", 41, 22.5\n",
    "note,h,t\n\"two\nlines\",40,20.5\n\"and\n\nmore\",41,22.5\n",
    "note,h,t\n\"stray,1,2\nb,40,20.5\nc,41,22.5\n",
    "note,h,t\n5\" disk,40,20.5\nc,41,22.5\n",
    "note,h,t\na,40,20.5\nb,41,22.5\nTotal,81,43\n",
    "day,h,t\n2026-01-02,40,20.5\n2026-01-03,41,22.5\nAverage,40.5,21.5\n",
    "\"h\",\"t\"\n\"1\",40,20.5\n\"2\",41,22.5\n",
    "h\tt\nleft\t40\t20.5\nright\t41\t22.5\n",
    ",h,t\n0,40,20.5\n1,41,22.5\n",
    "host,h,t\n10.0.0.1,40,20.5\n10.100.200.100,41,22.5\n",
];

#[test]
fn table_dialects_decode_to_the_same_rows() {
    for job in [DecodeJob::new(&[]), DecodeJob::new(&["h", "t"])] {
        assert_summaries(
            &job,
            EQUIVALENT_TABLES
                .iter()
                .map(|&text| (text, "h=40 41; t=20.5 22.5")),
        );
    }
}

#[test]
fn decodes_tables_without_a_header() {
    let cases = [
        ("1\n2.5\n-3e2\n", "value=1 2.5 -300"),
        ("nan\n1\n", "value=1"),
        ("Sensor ready\n1\n2\n", "value=1 2"),
        ("temp\n20,5\n21\n", "temp=20.5 21"),
        ("0,05\n1,5\n", "value=0.05 1.5"),
        ("1 2\n3\t4\n", "column 1=1 3; column 2=2 4"),
        (
            "Ready\n512,300\n513,301\n",
            "column 1=512 513; column 2=300 301",
        ),
        (
            "2026-01-02 10:00:00,5\n2026-01-02 10:00:01,6\n",
            "column 2=5 6",
        ),
        ("21.5 C\n22 C\n", "value=21.5 22"),
    ];
    assert_summaries(&DecodeJob::new(&[]), cases);
}

#[test]
fn rows_with_a_missing_column_are_skipped() {
    let text = format!("a,t,b\n99,9\n1,20.5,9\n{}3,22.5,9\n", "98,9\n".repeat(40));
    for job in [DecodeJob::new(&[]), DecodeJob::new(&["t"])] {
        let outcome = job.decode(&text);
        assert_eq!(outcome.get_values("t"), [20.5, 22.5]);
        assert_eq!(outcome.count_skipped("wrong number of columns"), 41);
    }
    assert_eq!(
        DecodeJob::new(&["2"])
            .decode_file("9,9\n1,2,3\n4,5,6\n")
            .get_values("2"),
        [2.0, 5.0]
    );
}

#[test]
fn layout_is_redetected_after_an_irregular_first_line() {
    let outcome = DecodeJob::new(&[]).decode_whole_and_chunked(b"2024\nh,t\n1,2\n3,4\n", 1);
    assert_eq!(outcome.get_values("t"), [2.0, 4.0]);
    assert_eq!(
        DecodeJob::new(&["t"])
            .decode("name t\nAnn Lee 5\nBo 6\n")
            .get_values("t"),
        [6.0]
    );
}

#[test]
fn field_matching_prefers_exact_then_case_insensitive_then_column_number() {
    let text = "T,t, Hum ,1\n1,2,3,4\n";
    assert_eq!(
        DecodeJob::new(&["t", "T", "hum", "2"])
            .decode_file(text)
            .format_summary(),
        "2=2; T=1; hum=3; t=2"
    );
    assert_eq!(
        DecodeJob::new(&["2020"])
            .decode_file("name,2019,2020\na,1,2\n")
            .format_summary(),
        "2020=2"
    );
    DecodeJob::new(&["a"])
        .decode("a,a\n1,2\n")
        .assert_fails(&["column 1", "column 2"]);
}

#[test]
fn unknown_field_error_lists_available_fields() {
    DecodeJob::new(&["a,b"])
        .decode("a,b\n1,2\n")
        .assert_fails(&["\"a\", \"b\""]);
    DecodeJob::new(&["tmep"])
        .decode("temp,hum\n1,2\n")
        .assert_fails(&["tmep", "\"temp\", \"hum\""]);
    DecodeJob::new(&["temp"])
        .with_label("sit")
        .decode("temp,site\n1,a\n")
        .assert_fails(&["sit", "site"]);
    DecodeJob::new(&["3"])
        .decode("1.5,2\n")
        .assert_fails(&["\"3\"", "column 2"]);
}

#[test]
fn ambiguous_commas_are_reported() {
    let job = DecodeJob::new(&["t"]);
    job.decode("h,t\n1,\"1,234\"\n")
        .assert_fails(&["1,234", "--decimal"]);
    job.decode("h,t\n1,20,5\n2,21,5\n")
        .assert_fails(&["2 names", "3 cells"]);
    assert!(job.decode("h;t\n1;1.234\n").notices[0].contains("--decimal"));
    assert!(DecodeJob::new(&[]).decode("20,5\n21,5\n").notices[0].contains("--format numbers"));
    DecodeJob::new(&[])
        .decode_file("20,5\n21\n22,5\n")
        .assert_fails(&["--format csv"]);
}

#[test]
fn decimal_mark_is_inferred_or_set_by_flag() {
    let mut job = DecodeJob::new(&["t"]);
    assert_eq!(
        job.decode_file("h\tt\n1\t1,234\n2\t2.5\n").get_values("t"),
        [1234.0, 2.5]
    );
    assert_eq!(
        job.decode_file("h;t\n1;1.234\n2;2,5\n").get_values("t"),
        [1234.0, 2.5]
    );
    assert_eq!(job.decode("h;t\n1;1,234\n").get_values("t"), [1.234]);
    job.options.decimal = Some(DecimalMark::Point);
    assert_eq!(job.decode("h;t\n1;1,234\n").get_values("t"), [1234.0]);
}

#[test]
fn format_flag_overrides_detection() {
    let mut job = DecodeJob::new(&[]);
    job.options.format = Some(Format::Numbers);
    assert_eq!(
        job.decode("20,5\n21,5\n").format_summary(),
        "value=20.5 21.5"
    );
    job.options.format = Some(Format::Csv);
    assert_eq!(job.decode("t\n1\n2,3\n4\n").format_summary(), "t=1 4");
}

#[test]
fn absent_and_invalid_values_are_distinguished_and_counted() {
    let outcome = DecodeJob::new(&["x", "y"]).decode("x,y\n1,2\n3,\n4,oops\n,\n5,inf\n");
    let ys: Vec<_> = outcome
        .rows
        .iter()
        .map(|row| row.values.get("y").copied())
        .collect();
    assert_eq!(ys, [Some(Some(2.0)), None, Some(None), Some(None)]);
    let reasons: Vec<_> = outcome.stats.bad_values.keys().copied().collect();
    assert_eq!(reasons, ["missing value", "not a number", "not finite"]);
    assert_eq!(outcome.stats.bad_values["not a number"].example, "4,oops");
    assert_eq!((outcome.stats.lines, outcome.stats.used), (6, 4));
}

#[test]
fn repeated_total_label_is_a_data_row() {
    let outcome = DecodeJob::new(&["ms"])
        .with_label("stage")
        .decode("stage,ms\na,1\ntotal,2\na,3\ntotal,4\n");
    assert_eq!(outcome.get_labels(), ["a", "total", "a", "total"]);
}

#[test]
fn oversized_line_is_skipped_without_affecting_others() {
    let text = format!("1\n{}\r\n2\n", "7".repeat(3 << 20));
    let outcome = DecodeJob::new(&[]).decode_whole_and_chunked(text.as_bytes(), 100_000);
    assert_eq!(
        (outcome.format_summary().as_str(), outcome.stats.lines),
        ("value=1 2", 3)
    );
    assert_eq!(outcome.count_skipped("line longer than 1 MiB"), 1);
}
