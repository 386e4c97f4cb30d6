//! Keyed formats.

use crate::assert_summaries;
use crate::harness::DecodeJob;

/// Each input contains two values of `t`.
const EQUIVALENT_LOGS: &[&str] = &[
    "t:20.5,h:40\nt:22.5,h:41\n",
    "t: 20.5\th: 40\nh: 41, t: 2.25e1\n",
    "t = 20.5 *C\nt = 22.5 *C\n",
    "h: 40 % t: 20.5 C\nh: 41 % t: 22.5 C\n",
    "t=20,5;h=40\nt=22,5;h=41\n",
    "request 7 air t:20.5\nrequest 8 air t: 22.5\n",
    "t=20.5 msg=retry after t=99\nt=22.5\n",
    "LOG:  t: 20.5  statement: SET t=99\nLOG:  execute <unnamed>: SET t=98\nSTATEMENT:  SET t=97\nLOG:  t: 22.5\n",
    "t:20.5\nt:1700000000000:22.5|g\n",
    "{\"log\":\"\\u001b[32mt\\u001b[0m=20.5\",\"stream\":\"stdout\"}\n{\"log\":\"22.5\",\"t\":22.5,\"stream\":\"stdout\"}\n",
    "t:20.5|g\nt:1700000000000:22.5|g\n",
    "10:00:00.120 MQT: tele/shed/SENSOR = {\"t\":20.5}\n10:00:30.007 MQT: tele/shed/SENSOR = {\"t\":22.5}\n",
    "level=info payload={\"t\":20.5}\nlevel=info payload={\"t\":22.5}\n",
    "[\n  {\n    \"s\": \"}\\\"\",\n    \"t\": 20.5\n  },\n  {\n    \"a\": [\n      {\n        \"t\": 9\n      }\n    ],\n    \"t\": 22.5\n  }\n]\n",
    "[ {\n  \"t\" : 20.5\n}, {\n  \"t\" : 22.5\n} ]\n",
    "{\n  \"t\": 20.5\n}\n{\n  \"t\": 9,\n{\n  \"t\": 22.5\n}\n",
    "{\"log\":\"{\\\"t\\\": 20.5}\\n\",\"stream\":\"stdout\"}\n{\"log\":\"t=22.5 t=9\\n\",\"stream\":\"stderr\"}\n",
    "{\"_PID\":\"7\",\"MESSAGE\":\"{\\\"t\\\":20.5}\"}\n{\"_PID\":\"7\",\"MESSAGE\":\"t: 22.5\"}\n",
    "ok (t=20.5)\nnow t=22.5.\n",
    "level=info msg=\"t=99 \\\" t=98\" t=20.5\npath=/a?b=1,t=97 e= t=22.5\n",
    "t=20.5\nmsg=\"torn t=99\nt=\"22.5\"\n",
    "hello\n>t:20.5§°C|np\n>t:note|t\n>t:1700000000000:22.5§°C\n",
    ">t:1000:20.5;1010:22.5\n",
    "\x1b[0;32mI (120) env: t=20.5\x1b[0m\n\x1b[0;33mW (220) env: t: 22.5\x1b[0m\n",
    "I (120) t: 20.5\nI (220) t: 22.5\n",
    "[00:00:01.234,567] \x1b[0m<inf> env: t=20.5\x1b[0m\r\n--- 2 messages dropped ---\r\n\x1b[0m[00:00:02.000,000] <wrn> env: t=22.5\r\n",
    "[  1234][I][main.cpp:12] loop(): t=20.5\n[  1334][I][main.cpp:12] loop(): t=22.5\n",
    "{\"t\":20.5}\n{\"a\":{\"t\":99},\"s\":\"\\\"t\\\":98\"}\nretry t=97\n{ \"\\u0074\" : \"22.5\" }\n",
    "{\"t\":20.5}\n{\"t\":9\n{\"t\":9,\"s\":\"torn}\n{\"t\":22.5,\"x\":NaN}\n",
    "[{\"t\":20.5},{\"t\":22.5}]\n",
    "2026-01-02T10:00:00Z INFO {\"t\":20.5}\n2026-01-02T10:00:01Z INFO {\"t\":22.5}\n",
    "a\\ b,site=x\\,y t=20.5,s=\"t=9, \\\"\" 1700000000000000000\n# t=8\nroom h=4i,t=22.5\n",
];

#[test]
fn keyed_formats_decode_to_the_same_values() {
    assert_summaries(
        &DecodeJob::new(&["t"]),
        EQUIVALENT_LOGS.iter().map(|&text| (text, "t=20.5 22.5")),
    );
}

#[test]
fn only_numbers_are_discovered() {
    let cases = [
        (
            "ts=2026-01-02T10:00:00Z level=info ip=10.0.0.1 id=12ab v=1.2.3 n=4\n",
            "n=4",
        ),
        (
            "{\"a\":{\"b\":[1,\"2\"]},\"ok\":true,\"day\":\"2026-01-02\"}\n",
            "a.b.0=1; a.b.1=2",
        ),
        ("room,floor=2 t=1,n=2i,up=true 1700000000\n", "n=2; t=1"),
        ("cpu,k=a value=1\nmem,k=a value=2\n", "cpu=1; mem=2"),
        ("Accel X: 1, Gyro X: 2\n", "Accel X=1; Gyro X=2"),
        (">p:1.5:2.5|xy\n>q:3\n", "p.x=1.5; p.y=2.5; q=3"),
        ("I (120) env: t=1\n", "t=1"),
    ];
    assert_summaries(&DecodeJob::new(&[]), cases);
}

#[test]
fn layout_is_detected_after_boot_messages() {
    let boot = "rst:0x1 (POWERON_RESET),boot:0x13\nload:0x3fff0030,len:1184\n".repeat(5);
    let job = DecodeJob::new(&[]);
    assert_eq!(
        job.decode_whole_and_chunked(format!("{boot}1\n2\n3\n4\n").as_bytes(), 1)
            .get_values("value"),
        [1.0, 2.0, 3.0, 4.0]
    );
    assert_eq!(
        job.decode_whole_and_chunked(format!("{boot}a,b\n1,2\n").as_bytes(), 1)
            .get_values("b"),
        [2.0]
    );
    assert_eq!(
        DecodeJob::new(&["t"])
            .decode_file("retry t=9\n{\"t\":1}\n")
            .format_summary(),
        "t=1"
    );
    let late = format!("{}{{\"t\":1}}\n", "worker 3 started at 10:00\n".repeat(700));
    assert_eq!(DecodeJob::new(&["t"]).decode(late).get_values("t"), [1.0]);
}

#[test]
fn formats_have_labels_and_times() {
    let cases = [
        (
            "site",
            "room,site=a\\ b t=1 1700000000000000000\n",
            "a b",
            1.7e9,
        ),
        ("measurement", "room t=1 1700000000000\n", "room", 1.7e9),
        ("tag", "I (1500) env: t=1\n", "env", 1.5),
        ("level", "[00:01:01.250,000] <wrn> env: t=1\n", "wrn", 61.25),
        (
            "u.name",
            "{\"t\":1,\"u\":{\"name\":\"\\u00e9\"},\"time\":1700000000}\n",
            "é",
            1.7e9,
        ),
    ];
    for (label, text, value, time) in cases {
        let outcome = DecodeJob::new(&["t"])
            .with_label(label)
            .with_time("time")
            .decode(text);
        assert_eq!(
            (outcome.get_labels(), outcome.get_times()),
            (vec![value.to_owned()], vec![time])
        );
    }
}

#[test]
fn inexact_name_matches_unless_ambiguous() {
    assert_eq!(
        DecodeJob::new(&["temp"])
            .decode("Temp:1\nTemp:2\n")
            .format_summary(),
        "temp=1 2"
    );
    assert_eq!(
        DecodeJob::new(&["t"])
            .decode("T:1,t:2\nT:3\n")
            .format_summary(),
        "t=2"
    );
    assert_eq!(
        DecodeJob::new(&["2"])
            .decode("a:1,b:2\nb:3\n")
            .format_summary(),
        "2=2 3"
    );
    DecodeJob::new(&["x"])
        .decode("Accel X: 1, Gyro X: 2\n")
        .assert_fails(&["Accel X", "Gyro X"]);
    DecodeJob::new(&["tok"])
        .decode("level=info took=5ms\n")
        .assert_fails(&["tok", "\"level\", \"took\""]);
    DecodeJob::new(&["latency"])
        .decode("request latency: 10ms\ndb latency: 900ms\n")
        .assert_fails(&["request latency", "db latency"]);
}

#[test]
fn nmea_sentences_are_separate_and_checksummed() {
    let text = "$GPHDT,90.25,T*3B\n$PUBX,04,1.5,2*2F\n$GPHDT,80.25,T*3B\n";
    assert_eq!(
        DecodeJob::new(&[]).decode(text).format_summary(),
        "GPHDT.1=90.25; PUBX.04.1=1.5; PUBX.04.2=2"
    );
}

#[test]
fn nmea_positions_are_signed_degrees_and_times_wrap_at_midnight() {
    let add_checksum = |body: &str| {
        format!(
            "${body}*{:02X}\n",
            body.bytes().fold(0, |sum, byte| sum ^ byte)
        )
    };
    let text = [
        "GPGGA,235959.50,4830.000,S,07015.000,W,1,08,0.9,5.0,M,1.0,M,,",
        "GPHDT,90.25,T",
        "GNRMC,000001,A,4830.000,N,00045.000,E,0.1,0.2,020170,,",
    ]
    .map(add_checksum)
    .concat();
    let outcome = DecodeJob::new(&["latitude", "longitude", "GPHDT.1"])
        .with_time("time")
        .decode(&text);
    assert_eq!(
        outcome.format_summary(),
        "GPHDT.1=90.25; latitude=-48.5 48.5; longitude=-70.25 0.75"
    );
    assert_eq!(outcome.get_times(), [86_399.5, 86_399.5, 86_401.0]);
    assert_eq!(
        DecodeJob::new(&["GPGGA.2"])
            .decode(&text)
            .get_values("GPGGA.2"),
        [4830.0]
    );
    assert_eq!(
        DecodeJob::new(&["GNRMC.7"])
            .with_time("GNRMC.9,GNRMC.1")
            .decode(&text)
            .get_times(),
        [86_401.0]
    );
}

#[test]
fn ambiguous_value_in_a_discovered_field_costs_only_itself() {
    let outcome = DecodeJob::new(&[]).decode("{\"t\":1,\"q\":\"1,234\"}\n{\"t\":2}\n");
    assert_eq!(outcome.get_values("t"), [1.0, 2.0]);
    assert!(outcome.notices[0].contains("--decimal"));
}

#[test]
fn pattern_groups_are_fields() {
    let mut job = DecodeJob::new(&["ms"]).with_label("verb");
    job.options.pattern = regex::bytes::Regex::new(r"(?<verb>GET|PUT) \S+ in (?<ms>\S+)").ok();
    let outcome = job.decode("GET /a in 12\nnoise\nPUT /b in 3.5\n");
    assert_eq!(
        (outcome.get_values("ms"), outcome.get_labels()),
        (vec![12.0, 3.5], vec!["GET".into(), "PUT".into()])
    );
    assert_eq!(outcome.count_skipped("pattern does not match"), 1);
}

#[test]
fn fold_ids_replaces_path_identifiers() {
    let mut job = DecodeJob::new(&["t"]).with_label("p");
    job.options.fold_ids = true;
    for (path, folded) in [
        ("/posts/10434?tab=2", "/posts/:id"),
        ("/image/17.png", "/image/:id.png"),
        (
            "/v2/u/123e4567-e89b-12d3-a456-426614174000/edit",
            "/v2/u/:id/edit",
        ),
        ("GET /a/1 HTTP/1.1", "GET /a/:id HTTP/1.1"),
        ("/api/1.0/oauth2", "/api/1.0/oauth2"),
        ("404", "404"),
    ] {
        assert_eq!(
            job.decode(format!("p=\"{path}\" t=1\n")).get_labels(),
            [folded]
        );
    }
}
