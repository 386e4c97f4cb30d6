//! Timestamps: their spellings, their positions in a line, and their detection.

use crate::harness::DecodeJob;
use crate::values::build_table;

/// As `date -ud '2024-01-31 14:30:05' +%s` gives it.
const INSTANT: f64 = 1_706_711_405.0;

#[test]
fn parses_common_timestamp_formats() {
    let job = DecodeJob::new(&["n"]).with_time("t");
    for text in [
        "1706711405",
        "1706711405000",
        "1706711405000000",
        "1706711405000000000",
        "2024-01-31T14:30:05Z",
        "2024-01-31 14:30:05",
        "2024-01-31T20:00:05.000+05:30",
        "2024-01-31 15:30:05 +0100",
        "2024-01-31 14:30:05 UTC",
        "2024/01/31 14:30:05",
        "31.01.2024 14:30:05",
        "31/01/2024 14:30:05",
        "1/31/2024 2:30:05 PM",
        "1/31/24 14:30:05",
        "31 Jan 2024 14:30:05",
        "31/Jan/2024:09:30:05 -0500",
        "Wed, 31 Jan 2024 14:30:05 GMT",
        "20240131143005",
        "20240131143005000",
        "20240131_143005",
        "20240131T153005+0100",
        "2024-01-31_14-30-05",
        "2024-01-31 14:30:05,000",
        "2024-01-31 15:30:05 CET",
        "2024-01-31 15:30:05.000000000 +0100 CET m=+0.001",
        "2024-01-31 14:30:05 +0000 UTC",
        "Wed Jan 31 14:30:05 2024",
        "Wed Jan 31 09:30:05 EST 2024",
        "Wed Jan 31 07:30:05 -0700 2024",
        "Wednesday, 31-Jan-24 14:30:05 UTC",
        "[2024-01-31T14:30:05.000Z]",
    ] {
        assert_eq!(
            job.decode(build_table(&[text])).get_times(),
            [INSTANT],
            "{text}"
        );
    }
    assert_eq!(
        job.decode(build_table(&["5", "soon", "2024-02-30"]))
            .count_skipped("no readable time"),
        2
    );
    assert_eq!(
        DecodeJob::new(&["v"])
            .with_time("millis")
            .decode("millis,v\n1500,1\n")
            .get_times(),
        [1.5]
    );
}

#[test]
fn ambiguous_day_month_order_is_an_error() {
    let mut job = DecodeJob::new(&["n"]).with_time("t");
    job.decode(build_table(&["02/01/1970"]))
        .assert_fails(&["02/01/1970", "--time-format"]);
    assert_eq!(
        job.decode_file(build_table(&["02/01/1970", "13/01/1970"]))
            .get_times(),
        [86_400.0, 1_036_800.0]
    );
    assert!(job.decode(build_table(&["45322.5"])).notices[0].contains("--time-format days"));
    job.options.time_format = Some("%d/%m/%Y".into());
    assert_eq!(
        job.decode(build_table(&["02/01/1970"])).get_times(),
        [86_400.0]
    );
    job.options.time_format = Some("days".into());
    assert_eq!(
        job.decode(build_table(&["25570.5"])).get_times(),
        [129_600.0]
    );
}

#[test]
fn leading_timestamp_is_the_field_time() {
    let job = DecodeJob::new(&["t"]).with_time("time");
    for prefix in [
        "2024-01-31T14:30:05.25Z stdout F ",
        "2024-01-31 14:30:05.250 UTC [11] LOG:  ",
        "2024-01-31 15:30:05.250 +01 [11] LOG:  ",
        "2024-01-31 14:30:05,250 - app - INFO - ",
        "2024/01/31 14:30:05.250000 main.go:7: ",
        "[2024-01-31T14:30:05.250Z] ",
        "[2024-01-31 14:30:05.250][15][info] ",
        "[Wed Jan 31 14:30:05.250000 2024] ",
        "[1706711405.25] ",
        "2024-01-31T15:30:05.25+01:00 web1 app[7]: ",
    ] {
        for message in ["t=1 time=12ms", "{\"t\":1}"] {
            // The uptime of a firmware log is as short as an epoch count, and yields to a key `time`.
            let message = if prefix.starts_with("[17") {
                "t=1"
            } else {
                message
            };
            assert_eq!(
                job.decode(format!("{prefix}{message}\n").repeat(20))
                    .get_times(),
                [INSTANT + 0.25; 20],
                "{prefix}{message}"
            );
        }
    }
    for text in [
        "2024-01-31 14:30:05 7\n",
        "2024-01-31,14:30:05,7\n",
        "[2024-01-31T14:30:05Z] \"GET / HTTP/2\" 7\n",
    ] {
        assert_eq!(
            DecodeJob::new(&["3"])
                .with_time("time")
                .decode(text.repeat(3))
                .get_times(),
            [INSTANT; 3],
            "{text}"
        );
    }
    let mut job = DecodeJob::new(&["t"]).with_time("time");
    job.options.pattern = regex::bytes::Regex::new(r"in (?<t>\d+)").ok();
    assert_eq!(
        job.decode("2024-01-31 14:30:05 done in 7\n").get_times(),
        [INSTANT]
    );
}

#[test]
fn a_reading_named_time_outranks_the_leading_timestamp() {
    let text = "[1706711405.0] 64 bytes: time=250 ms\n[1706711406.0] no answer for icmp_seq=2\n";
    assert_eq!(
        DecodeJob::new(&["time"]).decode(text).get_values("time"),
        [0.25]
    );
}

#[test]
fn date_and_time_may_be_two_fields() {
    for (time, text) in [
        ("d,c", "d,c,v\n2024-01-31,14:30:05,1\n"),
        ("1,2", "d;c;v\n31.01.2024;14:30:05;1\n"),
        ("d,c", "d,c,v\n20240131,143005,1\n"),
        ("time", "date,time,v\n2024-01-31,14:30:05,1\n"),
        ("date,time", "date=2024-01-31 time=14:30:05 v=1\n"),
        ("Time, s", "\"Time, s\",v\n1706711405,1\n"),
    ] {
        assert_eq!(
            DecodeJob::new(&["v"])
                .with_time(time)
                .decode(text)
                .get_times(),
            [INSTANT],
            "{text}"
        );
    }
}

#[test]
fn years_and_midnights_roll_over() {
    let compute_steps = |cells: &[&str]| {
        let times = DecodeJob::new(&["n"])
            .with_time("t")
            .decode(build_table(cells))
            .get_times();
        times
            .windows(2)
            .map(|pair| (pair[1] - pair[0]) / 60.0)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        compute_steps(&[
            "Dec 31 23:50:00",
            "Jan  1 00:10:00",
            "Dec 31 23:59:00",
            "Jan  1 00:11:00"
        ]),
        [20.0, -11.0, 12.0]
    );
    assert_eq!(
        compute_steps(&["Feb 28 23:50:00", "Feb 29 23:50:00", "Mar  1 00:05:00"]),
        [1440.0, 15.0]
    );
    assert_eq!(
        compute_steps(&["23:50:00", "00:10:00", "23:59:00", "12:00:00", "00:00:00"]),
        [20.0, -11.0, -719.0, 720.0]
    );
    // An uptime that falls is a reboot.
    assert_eq!(
        compute_steps(&["15:00:00.000,000", "00:00:00.000,000"]),
        [-900.0]
    );
}

#[test]
fn eight_digits_are_a_date_unless_the_field_is_a_counter() {
    let job = DecodeJob::new(&["n"]).with_time("t");
    assert_eq!(
        job.decode(build_table(&["19700102"])).get_times(),
        [86_400.0]
    );
    assert_eq!(
        job.decode_file(build_table(&["20240131", "20240175"]))
            .get_times(),
        [20_240_131.0, 20_240_175.0]
    );
}

#[test]
fn zephyr_ticks_need_a_rate() {
    let (mut job, text) = (
        DecodeJob::new(&["t"]).with_time("time"),
        "[00049152] <inf> env: t=1\n",
    );
    job.decode(text).assert_fails(&["tick", "--time-format"]);
    job.options.time_format = Some("32768Hz".into());
    assert_eq!(job.decode(text).get_times(), [1.5]);
}

#[test]
fn a_requested_timestamp_is_a_value_in_unix_seconds() {
    for text in [
        "time,v\n2024-01-31T14:30:05Z,1\n",
        "time,v\n20240131143005,1\n",
        "2024-01-31 14:30:05 INFO v=1\n",
    ] {
        assert_eq!(
            DecodeJob::new(&["time", "v"])
                .decode(text)
                .get_values("time"),
            [INSTANT],
            "{text}"
        );
    }
}

#[test]
fn only_an_evident_timestamp_is_detected() {
    let mut job = DecodeJob::new(&["v"]);
    job.request.detects_time = true;
    for text in [
        "v,seen\n1,2024-01-31T14:30:05Z\n",
        "born,v,timestamp\n1990-05-01,1,1706711405000\n",
        "Date,Time,v\n2024-01-31,14:30:05,1\n",
        "ts=1706711405 v=1\n",
        "{\"@timestamp\":\"2024-01-31T14:30:05Z\",\"time\":12,\"v\":1}\n",
        "2024-01-31 14:30:05 INFO time=12ms v=1\n",
        "{\"__REALTIME_TIMESTAMP\":\"1706711405000000\",\"MESSAGE\":\"v=1\"}\n",
    ] {
        assert_eq!(job.decode_file(text).get_times(), [INSTANT], "{text}");
    }
    assert_eq!(
        job.decode_file("t_ms,v\n0,1\n500,1\n1000,1\n1500,1\n2000,1\n")
            .get_times(),
        [0.0, 0.5, 1.0, 1.5, 2.0]
    );
    for text in [
        "v\n1\n",
        "id,v\n1706711405,1\n",
        "time_ms,v\n9,1\n3,1\n7,1\n5,1\n8,1\n",
        "time=12ms v=1\n",
    ] {
        let outcome = job.decode_file(text);
        assert!(
            !outcome.rows.is_empty() && outcome.get_times().is_empty(),
            "{text}"
        );
    }
}
