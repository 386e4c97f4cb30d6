//! Each documented limit, at and above its value, under memory and CPU time limits.

use crate::support::{
    ProcessOutput, TempDirectory, build_limited_command, generate_normal, join_lines, run_command,
};
use densight_core::wire::{self, Header, Kind, Rows, Samples, Sender, Stream};

const MIB: usize = 1 << 20;

/// Runs `command_line` with a data segment limit of `mebibytes` and 60 s of CPU time.
pub fn run_with_limits(
    mebibytes: usize,
    command_line: &str,
    input: impl AsRef<[u8]>,
) -> ProcessOutput {
    let args: Vec<_> = command_line.split_whitespace().collect();
    run_command(build_limited_command(mebibytes, &args), input)
}

/// Counts the values of `v` read from `middle`, placed between two valid JSON lines.
fn count_values_between_valid_lines(middle: &str) -> u64 {
    let input = format!("{{\"v\":1}}\n{middle}\n{{\"v\":3}}\n");
    let report = run_with_limits(128, "density -f v", input).get_report();
    report["count"].as_u64().unwrap() - 2
}

fn join_items(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(",")
}

#[test]
fn a_line_has_up_to_a_mebibyte() {
    let line = |padding| format!(r#"{{"pad":"{}","v":2}}"#, "x".repeat(padding));
    assert_eq!(count_values_between_valid_lines(&line(MIB - 100)), 1);
    assert_eq!(count_values_between_valid_lines(&line(MIB)), 0);
    assert_eq!(count_values_between_valid_lines(&line(200 * MIB)), 0);
}

#[test]
fn json_has_up_to_32_levels_and_4_mebibytes_of_paths() {
    let nested = |levels: usize| {
        let (open, close) = (r#"{"a":"#.repeat(levels - 1), "}".repeat(levels - 1));
        format!(r#"{{"in":{open}0{close},"v":2}}"#)
    };
    assert_eq!(count_values_between_valid_lines(&nested(32)), 1);
    assert_eq!(count_values_between_valid_lines(&nested(33)), 0);
    assert_eq!(count_values_between_valid_lines(&nested(100_000)), 0);
    let children = join_items(40_000, |i| format!(r#""{i}":0"#));
    let long_paths = format!(r#"{{"{}":{{{children}}},"v":2}}"#, "k".repeat(500_000));
    assert_eq!(count_values_between_valid_lines(&long_paths), 0);
}

#[test]
fn an_indented_json_object_has_up_to_a_mebibyte() {
    for (line_count, expected_count) in [(900, 3), (2000, 2)] {
        let padding =
            join_lines((0..line_count).map(|i| format!(r#"    "k{i}": "{}","#, "x".repeat(1000))));
        let objects =
            ["", &padding, ""].map(|padding| format!("  {{\n{padding}    \"v\": 1\n  }}"));
        let input = format!("[\n{}\n]\n", objects.join(",\n"));
        assert_eq!(
            run_with_limits(128, "density -f v", input).get_report()["count"],
            expected_count
        );
    }
}

#[test]
fn a_field_has_up_to_64_units() {
    let format_row = |id: u16| {
        let [a, b] = [id / 26, id % 26].map(|letter| char::from(b'a' + letter as u8));
        format!("v=1zq{a}{b} id={id}")
    };
    let input = join_lines((0..676).cycle().take(20_000).map(format_row));
    let reports = run_with_limits(128, "density -f v --by id", input).get_reports();
    assert_eq!(
        reports.iter().filter(|report| report["count"] != 0).count(),
        64
    );
}

#[test]
fn a_statsd_line_has_up_to_32_tags() {
    let values = vec!["1"; 2000].join(":");
    let line = format!(
        "v:{values}|h|#{}\n",
        join_items(20_000, |i| format!("t{i}:x"))
    );
    let report = run_with_limits(128, "density -f v --by t31", &line).get_report();
    assert_eq!(
        (&report["count"], &report["labels"]["t31"]),
        (&2000.into(), &"x".into())
    );
    run_with_limits(128, "density -f v --by t32", &line).assert_rejected(&["t32"]);
}

#[test]
fn a_log_has_up_to_1024_fields_unless_some_are_chosen() {
    let input = join_lines((0..3000).map(|i| format!("v=1 k{i}=1")));
    let output = run_with_limits(384, "density --method kde --grid 0:1:2", input);
    assert_eq!(output.get_reports().len(), 1024);
}

#[test]
fn a_run_of_rows_on_another_clock_takes_bounded_memory() {
    let format_rows = |start: u64, count: u64| {
        join_lines((0..count).map(|i| format!("ts={} v=1", start + i / 100_000)))
    };
    let input = format_rows(1_700_000_000, 1000) + &format_rows(1_800_000_000, 200_000);
    let report = run_with_limits(128, "density -f v --time ts --window 1h", input).get_report();
    assert_eq!(report["count"], 200_000);
}

#[test]
fn unterminated_quote_skips_one_row() {
    let input = format!("name,v\na,1\n\"b,2\n{}", "c,3\n".repeat(500_000));
    assert_eq!(
        run_with_limits(128, "density -f v", input).get_report()["count"],
        500_001
    );
}

#[test]
fn a_table_has_up_to_1024_fields_unless_some_are_chosen() {
    let table = |width| {
        let row = join_items(width, |i| i.to_string()) + "\n";
        join_items(width, |i| format!("c{i}")) + "\n" + &row.repeat(3)
    };
    assert_eq!(
        run_with_limits(384, "density", table(1024))
            .get_reports()
            .len(),
        1024
    );
    run_with_limits(128, "density", table(1025)).assert_rejected(&["-f"]);
    let chosen = run_with_limits(128, "density -f c70000", table(100_000)).get_report();
    assert_eq!(chosen["max"], 70_000.0);
}

#[test]
fn label_is_truncated_at_1024_bytes() {
    let row = |i| format!("v=1 k={}{i}", "é".repeat(100_000));
    let report =
        run_with_limits(128, "density -f v --by k", join_lines((0..200).map(row))).get_report();
    assert_eq!(report["count"], 200);
    assert!(report["labels"]["k"].as_str().unwrap().len() <= 1024 + '…'.len_utf8());
}

#[test]
fn a_million_labels_make_2000_series_and_an_overflow() {
    let input = join_lines((0..1_000_000).map(|i| format!("v=1 k=k{i}")));
    let reports = run_with_limits(512, "density -f v --by k", input).get_reports();
    let counts = reports
        .iter()
        .map(|report| report["count"].as_u64().unwrap());
    assert_eq!((reports.len(), counts.sum()), (2001, 1_000_000));
}

#[test]
fn flags_work_at_their_limits_and_are_refused_past_them() {
    let header = join_items(34, |i| format!("c{i}"));
    let values = generate_normal(0.0, 1.0, 34 * 600, 1);
    let row = |row: &[f64]| join_items(34, |i| format!("{:.4}", row[i]));
    let input = format!("{header}\n{}", join_lines(values.chunks(34).map(row)));
    let limited: [(usize, &dyn Fn(usize) -> String); 6] = [
        (100_000, &|n| format!("density -f c0 --grid=-4:4:{n}")),
        (1_000_000, &|n| format!("density -f c0 --max-series={n}")),
        (128, &|n| {
            let knots = join_items(n, |i| format!("{}", i as f32 / 64.0 - 1.0));
            format!("density -f c0 --knots={knots}")
        }),
        (32, &|n| {
            format!("knn -y c33 -x {}", join_items(n, |i| format!("c{i}")))
        }),
        (256, &|n| format!("knn -y c33 -x c0 -k {n}")),
        (1_000_000, &|n| format!("knn -y c33 -x c0 --window={n}")),
    ];
    for (limit, command_line) in limited {
        let report = run_with_limits(256, &command_line(limit), &input).get_report();
        assert_eq!(report["count"], 600, "{}", command_line(limit));
        let refused = run_with_limits(128, &command_line(limit + 1), &input);
        refused.assert_rejected(&[]);
        let message = refused.stderr.replace(',', "");
        assert!(message.contains(&limit.to_string()), "{message}");
    }
}

#[test]
fn oversized_config_or_state_is_rejected() {
    let directory = TempDirectory::new();
    let path = directory.write_file("huge", "# padding\n".repeat(20 * MIB));
    for command in ["run", "merge", "density --state", "density --baseline"] {
        run_with_limits(128, &format!("{command} {path}"), "1\n").assert_rejected(&["huge"]);
    }
}

fn encode_frame(sender: &mut Sender, channel: &str) -> Vec<u8> {
    let buffer = &mut [0; 128];
    let frame = sender.frame(channel, &Samples(&[1.0][..]), buffer);
    frame.unwrap().to_vec()
}

#[test]
fn unterminated_frame_does_not_affect_other_frames() {
    let sender = &mut Sender::new("a", 1);
    let stream = [
        encode_frame(sender, "v"),
        vec![7; 200 * MIB],
        encode_frame(sender, "v"),
    ]
    .concat();
    assert_eq!(
        run_with_limits(128, "density", stream).get_report()["count"],
        2
    );
}

#[test]
fn there_are_up_to_10000_devices_with_256_channels_each() {
    let encode_device_frame = |i| encode_frame(&mut Sender::new(&format!("d{i}"), 1), "v");
    let stream: Vec<u8> = (0..50_000).flat_map(encode_device_frame).collect();
    let devices = run_with_limits(256, "density", stream);
    assert_eq!(devices.get_report()["count"], 10_000);
    assert_eq!(devices.get_input_record()["skipped"], 40_000);

    let sender = &mut Sender::new("a", 1);
    let channels = (0..50_000).flat_map(|i| encode_frame(sender, &format!("c{i}")));
    let stream: Vec<u8> = channels.collect();
    assert_eq!(
        run_with_limits(256, "density", stream).get_reports().len(),
        256
    );
}

#[test]
fn a_quoted_cell_has_up_to_32_lines() {
    for (line_count, expected_count) in [(32, 1), (33, 0)] {
        let (rows, cell) = ("a,1\n".repeat(100), vec!["text"; line_count].join("\n"));
        let input = format!("name,v\n{rows}\"{cell}\",2\n{rows}");
        let output = run_with_limits(128, "density -f v --by name", input);
        let reports = output.get_reports();
        let is_joined = |report: &&serde_json::Value| {
            report["labels"]["name"]
                .as_str()
                .unwrap()
                .matches("text")
                .count()
                == line_count
        };
        assert_eq!(
            reports.iter().filter(is_joined).count(),
            expected_count,
            "{line_count}"
        );
        assert_eq!(reports[0]["count"], 200);
    }
}

#[test]
fn a_split_container_line_has_up_to_a_mebibyte() {
    let format_record = |tag, text: &str| format!("2024-01-31T14:30:05Z stdout {tag} {text}\n");
    let fragment = format_record('P', &"x".repeat(16 << 10));
    for (fragment_count, expected_count) in [(63, 2), (64, 1), (10_000, 1)] {
        let input = format_record('F', "v=1")
            + &format_record('P', "pad=")
            + &fragment.repeat(fragment_count)
            + &format_record('F', " v=2");
        assert_eq!(
            run_with_limits(128, "density -f v", input).get_report()["count"],
            expected_count
        );
    }
}

#[test]
fn a_frame_has_up_to_a_mebibyte() {
    // A `Sender` refuses to encode a frame past the limit.
    let encode_samples = |(sequence, count)| {
        let (values, mut buffer) = (vec![1.1f32; count], vec![0; 2 * MIB]);
        let header = Header {
            device: "a",
            boot: 1,
            sequence,
            channel: "v",
        };
        wire::encode_frame(Kind::SAMPLES, &(header, Samples(&values[..])), &mut buffer)
            .unwrap()
            .to_vec()
    };
    let frames = [(0, 260_000), (1, 262_144), (2, 1)].map(encode_samples);
    assert!(frames[0].len() < MIB && frames[1].len() > MIB);
    let output = run_with_limits(128, "density --method kde", frames.concat());
    assert_eq!(output.get_report()["count"], 260_001);
    assert_eq!(output.get_input_record()["reasons"]["damaged frame"], 1);
}

#[test]
fn device_rows_have_up_to_64_fields() {
    let (mut sender, mut stream) = (Sender::new("a", 1), Stream::new(1));
    let [valid_fields, excess_fields] =
        [64, 65].map(|count| join_items(count, |i| format!("f{i}")));
    let mut encode_rows = |fields: &str, values: &[f32]| {
        let valid_rows = stream.create_rows(&valid_fields, &[1.0; 64], 0, 0).unwrap();
        let rows = Rows {
            fields,
            values,
            ..valid_rows
        };
        sender
            .frame("rows", &rows, &mut [0; 1024])
            .unwrap()
            .to_vec()
    };
    let frames = [
        encode_rows(&valid_fields, &[1.0; 64]),
        encode_rows(&excess_fields, &[1.0; 65]),
    ];
    let output = run_with_limits(128, "density", frames.concat());
    assert_eq!(output.get_reports().len(), 64);
    assert_eq!(
        output.get_input_record()["reasons"]["frame with impossible values"],
        1
    );
}
