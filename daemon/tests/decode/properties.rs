//! Seeded property tests of the fast path against the standard library and the general parsers.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use crate::harness::DecodeJob;

/// A line of each format, with `$` for a number and `@` for a label.
const TEMPLATES: [(&str, &str); 14] = [
    ("", "2024-01-31 14:30:05,123 web1 app[12]: k=@ t=$ h=$\n"),
    ("", "t:$|h|#k:@\n"),
    (
        "",
        "::1 - - [31/Jan/2024:14:30:05 +0000] \"GET / HTTP/1.1\" 200 5 k=@ t=$ h=$\n",
    ),
    ("k,t,h\n", "@,$,$\n"),
    ("k\tt\th\r\n", "@\t$\t$\r\n"),
    ("k t h\n", "@ $ $\n"),
    ("k  t  h\n", "  @ \t $   $ \n"),
    ("\"k\",\"n\",\"t\",\"h\"\n", "\"@\",\"a, b\",$,\"$\"\n"),
    ("n;k;t;h\r", "\"\";@;\"$\";$\r"),
    (
        "",
        "{\"k\":\"@\",\"in\":{\"a\":[1]},\"t\":$,\"h\": \"$\"}\n",
    ),
    ("", "k=@ t=$ msg=\"a b\" h=$\n"),
    ("", "t:$,h: $,k=@\n"),
    ("", "I (12) env: k=@ t=$ h=$\n"),
    ("", "m,k=@ t=$,h=$ 1700000000\n"),
];

fn generate_number(rng: &mut Pcg64) -> String {
    let value = rng.random_range(-1.0..1.0) * 10_f64.powi(rng.random_range(-2..10));
    format!("{value:.*}", rng.random_range(0..8))
}

/// Lines from a template, with the label and the first number of each.
fn generate_lines(
    (header, line): (&str, &str),
    rng: &mut Pcg64,
) -> (String, Vec<String>, Vec<f64>) {
    let (mut text, mut labels, mut values) = (header.to_owned(), Vec::new(), Vec::new());
    for index in 0..400 {
        // Blocks of short rows and of long rows are split by different methods.
        let label_length = rng.random_range(1..if index < 250 { 20 } else { 70 });
        let (label, first) = ("x".repeat(label_length), generate_number(rng));
        text += &line
            .replace('@', &label)
            .replacen('$', &first, 1)
            .replace('$', &generate_number(rng));
        labels.push(label);
        values.push(first.parse().unwrap());
    }
    (text, labels, values)
}

#[test]
fn every_format_reads_numbers_as_the_standard_library_does() {
    let rng = &mut Pcg64::seed_from_u64(1);
    for template in TEMPLATES {
        let (text, labels, values) = generate_lines(template, rng);
        let outcome = DecodeJob::new(&["t"])
            .with_label("k")
            .decode_whole_and_chunked(text.as_bytes(), 50);
        assert_eq!(
            (outcome.get_values("t"), outcome.get_labels()),
            (values, labels),
            "{template:?}"
        );
    }
    let (text, _, values) = generate_lines(("", "$\n"), rng);
    assert_eq!(
        DecodeJob::new(&[])
            .decode_whole_and_chunked(text.as_bytes(), 9)
            .get_values("value"),
        values
    );
}

#[test]
fn plain_parser_accepts_the_same_text_as_the_standard_library() {
    let rng = &mut Pcg64::seed_from_u64(3);
    let characters: Vec<char> = "0123456789".repeat(2).chars().chain(['.', '-']).collect();
    let mut cells = vec!["1".to_owned(); 200];
    cells.extend((0..20_000).map(|_| -> String {
        let length = rng.random_range(1..20);
        (0..length)
            .map(|_| characters.choose(rng).unwrap())
            .collect()
    }));
    // `1.234.567` is a number too.
    cells.retain(|cell| !cell.split('.').skip(1).any(|digits| digits.len() == 3));
    // So is `12-`, below a header.
    cells.retain(|cell| !cell.ends_with('-'));
    let rows: String = cells.iter().map(|cell| format!("a,{cell}\n")).collect();
    let expected: Vec<f64> = cells.iter().filter_map(|cell| cell.parse().ok()).collect();
    let outcome =
        DecodeJob::new(&["t"]).decode_whole_and_chunked(format!("k,t\n{rows}").as_bytes(), 50);
    let values = outcome.get_values("t");
    assert_eq!(values.iter().zip(&expected).find(|(a, b)| a != b), None);
    assert_eq!(values.len(), expected.len());
}

#[test]
fn timestamps_in_any_order_match_the_calendar_library() {
    let rng = &mut Pcg64::seed_from_u64(4);
    for format in [
        "%Y-%m-%dT%H:%M:%S%.3fZ",
        "%Y-%m-%d %H:%M:%S%.f",
        "%d/%b/%Y:%H:%M:%S%.6f %z",
        "%Y%m%d%H%M%S%.3f",
        "%s%.3f",
    ] {
        let (mut text, mut expected, mut milliseconds) =
            ("t,v\n".to_owned(), Vec::new(), 1_709_251_000_000);
        for _ in 0..1000 {
            milliseconds +=
                rng.random_range(-2000..3000) * if rng.random_bool(0.01) { 100_000 } else { 1 };
            text += &format!(
                "{},1\n",
                jiff::Timestamp::from_millisecond(milliseconds)
                    .unwrap()
                    .strftime(format)
            );
            expected.push(milliseconds);
        }
        let times = DecodeJob::new(&["v"])
            .with_time("t")
            .decode_whole_and_chunked(text.as_bytes(), 70)
            .get_times();
        assert_eq!(
            times
                .iter()
                .map(|time| (time * 1e3).round() as i64)
                .collect::<Vec<_>>(),
            expected,
            "{format}"
        );
    }
}

#[test]
fn corrupted_input_decodes_independently_of_chunk_size() {
    let rng = &mut Pcg64::seed_from_u64(2);
    for template in TEMPLATES.repeat(3) {
        let text = corrupt_text(generate_lines(template, rng).0, rng);
        let job = if rng.random() {
            DecodeJob::new(&[])
        } else {
            DecodeJob::new(&["t", "h"]).with_label("k")
        };
        let outcome = DecodeJob {
            is_finite: rng.random(),
            ..job
        }
        .decode_whole_and_chunked(&text, rng.random_range(1..200));
        assert!(
            outcome.stats.used > 250 || outcome.error.is_some(),
            "{template:?}"
        );
    }
}

/// Overwrites random bytes of `text` with ones that have a meaning in some format.
fn corrupt_text(text: String, rng: &mut Pcg64) -> Vec<u8> {
    let mut text = text.into_bytes();
    for _ in 0..60 {
        let offset = rng.random_range(0..text.len());
        text[offset] = *b"\"\\,;.:= \t\r\n{}[]-e#\x1b\xff".choose(rng).unwrap();
    }
    text
}

#[test]
fn access_log_decodes_independently_of_chunk_size() {
    let rng = &mut Pcg64::seed_from_u64(5);
    let line = "::1 - - [31/Jan/2024:14:30:05 +0000] \"GET /@ HTTP/1.1\" 200 5 \"-\" \"a b\" $\n";
    for job in [
        DecodeJob::new(&[]),
        DecodeJob::new(&["11"]).with_label("path").with_time("time"),
    ] {
        let (text, _, values) = generate_lines(("", line), rng);
        let outcome = job.decode_whole_and_chunked(text.as_bytes(), 50);
        let name = if job.request.values.is_empty() {
            "column 11"
        } else {
            "11"
        };
        assert_eq!(outcome.get_values(name), values);
        let outcome = job.decode_whole_and_chunked(&corrupt_text(text, rng), 50);
        assert!(outcome.stats.used > 250);
    }
}

#[test]
fn pattern_captures_the_same_text_as_the_regex_library() {
    let rng = &mut Pcg64::seed_from_u64(6);
    let (text, ..) = generate_lines(("", "in @ within $ ms, in $ ms\n"), rng);
    // A literal prefix that first fails to match, one after a word boundary, and none.
    for pattern in [
        r"in (?<t>[-\d.]+)",
        r"\bin (?<t>[-\d.]+)",
        r"(?<t>[-\d.]+) ms$",
    ] {
        let (regex, mut job) = (
            regex::bytes::Regex::new(pattern).unwrap(),
            DecodeJob::new(&[]),
        );
        let read_capture = |line: &str| -> f64 {
            let captures = regex.captures(line.as_bytes()).unwrap();
            str::from_utf8(&captures["t"]).unwrap().parse().unwrap()
        };
        let expected: Vec<f64> = text.lines().map(read_capture).collect();
        job.options.pattern = Some(regex);
        assert_eq!(
            job.decode_whole_and_chunked(text.as_bytes(), 50)
                .get_values("t"),
            expected
        );
        job.decode_whole_and_chunked(&corrupt_text(text.clone(), rng), 50);
    }
}
