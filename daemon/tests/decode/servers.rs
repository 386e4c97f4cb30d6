//! Access logs, syslog and StatsD.

use crate::assert_summaries;
use crate::harness::DecodeJob;

const COMBINED: &str = r#"192.0.2.1 - ann [01/Jan/1971:01:00:00 +0100] "GET /a?b=1 HTTP/1.1" 200 512 "-" "say \"hi\" bot""#;
const YEAR_1971: f64 = 31_536_000.0;

#[test]
fn access_logs_have_named_fields() {
    let w3c_header = "#Software: IIS\n#Fields: date time c-ip cs-method cs-uri-stem cs-uri-query sc-status sc-bytes\n";
    let w3c_row = "1971-01-01 00:00:00 192.0.2.1 GET /a b=1 200 512";
    let texts = [
        COMBINED.to_owned(),
        COMBINED.split(" \"-\"").next().unwrap().to_owned(),
        format!("example.org:443 {COMBINED}"),
        format!("{COMBINED} rt=0.5 status=7"),
        format!("1971-01-01T00:00:00Z stdout F {COMBINED}"),
        format!("{w3c_header}{w3c_row}"),
        format!("{w3c_header}{}", w3c_row.replace(' ', "\t")),
    ];
    let job = ["client", "method", "path", "status"].into_iter().fold(
        DecodeJob::new(&["bytes"]).with_time("time"),
        DecodeJob::with_label,
    );
    for text in texts {
        let outcome = job.decode(&text);
        assert_eq!(
            (
                outcome.get_values("bytes"),
                outcome.get_labels(),
                outcome.get_times()
            ),
            (
                vec![512.0],
                vec!["192.0.2.1 GET /a 200".to_owned()],
                vec![YEAR_1971]
            ),
            "{text}"
        );
    }
}

#[test]
fn access_logs_keep_their_column_numbers() {
    let text = format!("{COMBINED} 0.125 0.250, 0.500\n").repeat(6);
    let outcome = DecodeJob::new(&["8", "column 11", "12"])
        .with_label("7")
        .decode(&text);
    assert_eq!(outcome.rows.len(), 6);
    assert_eq!(
        outcome.rows[5].values.values().collect::<Vec<_>>(),
        [&Some(0.75), &Some(512.0), &Some(0.125)]
    );
    assert_eq!(outcome.get_labels()[5], "200");
}

#[test]
fn w3c_fields_may_change() {
    let text = "#Fields: sc-status sc-bytes\n200 1\n#Date: 2024-01-01 00:00:00\n#Fields: sc-bytes sc-status\n2 404\n";
    assert_eq!(
        DecodeJob::new(&["bytes"]).decode(text).get_values("bytes"),
        [1.0, 2.0]
    );
}

#[test]
fn unquoted_upstream_times_are_summed() {
    let cases = [
        ("urt=0.250, 0.500 rt=1\n", "rt=1; urt=0.75"),
        ("upstream_time=-, 0.250 : 0.125\n", "upstream_time=0.375"),
    ];
    assert_summaries(&DecodeJob::new(&[]), cases);
}

#[test]
fn syslog_headers_are_fields() {
    let job = ["host", "tag", "level", "facility"]
        .into_iter()
        .fold(DecodeJob::new(&[]), DecodeJob::with_label);
    for text in [
        "<165>Jan  1 00:00:00 web1 app[12]: took=5\n",
        "<165>1 1971-01-01T00:00:00Z web1 app 12 ID47 - \u{feff}took=5\n",
        "<165>1 1971-01-01T00:00:00Z web1 app - - [timeQuality tzKnown=\"1\"][x@1 took=\"5\"] done\n",
        "<165>Jan  1 00:00:00 web1 app: {\"took\":5}\n",
    ] {
        let outcome = job.decode(text);
        assert_eq!(
            (outcome.format_summary(), outcome.get_labels()),
            (
                "took=5".to_owned(),
                vec!["web1 app notice local4".to_owned()]
            ),
            "{text}"
        );
    }
}

#[test]
fn statsd_timers_are_durations() {
    let text = "api.took:250|ms|@0.5|#route:/a,eu\nhits:1|c\napi.took:500:750|ms|#route:/b\nqueue:7|g\nqueue:+1|g\nsize,route=/c:3|h\n";
    let outcome = DecodeJob::new(&[]).with_label("route").decode(text);
    assert_eq!(
        outcome.format_summary(),
        "api.took=0.25 0.5 0.75; queue=7; size=3"
    );
    assert_eq!(outcome.get_labels(), ["/a", "/b", "/b", "", "/c"]);
}
