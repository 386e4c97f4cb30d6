//! Series by field and by label, and the limit on them.

use crate::support::*;
use serde_json::Value;

/// Formats each series as `name labels count`.
fn summarize_series(reports: &[Value]) -> Vec<String> {
    let format_series = |report: &Value| {
        let labels = report["labels"]
            .as_object()
            .unwrap()
            .values()
            .map(|value| value.as_str().unwrap());
        format!(
            "{} {} {}",
            report["series"].as_str().unwrap(),
            labels.collect::<Vec<_>>().join("/"),
            report["count"]
        )
    };
    reports.iter().map(format_series).collect()
}

#[test]
fn each_field_and_combination_of_labels_is_a_series() {
    let input = "room,side,t,h\nb,n,1,10\na,n,2,\nb,s,3,30\nb,n,5,40\n";
    let reports = run_densight(&["density", "--by=room,side"], input).get_reports();
    assert_eq!(
        summarize_series(&reports),
        ["h b/n 2", "h b/s 1", "t a/n 1", "t b/n 2", "t b/s 1"]
    );
    assert_eq!(reports[3]["mean"], 3.0);
}

#[test]
fn field_requested_twice_is_counted_once() {
    let reports =
        run_densight(&["density", "-f=t", "-f=1", "-f=T"], "t,h\n1,2\n3,4\n").get_reports();
    assert_eq!(summarize_series(&reports), ["t  2"]);
}

#[test]
fn thousand_series_are_kept_separate() {
    let rows = join_lines((0..3000).map(|i| format!("s{},{i}", i % 1000)));
    let reports = run_densight(
        &["density", "--by=id", "--method=kde", "--at=0"],
        format!("id,v\n{rows}"),
    )
    .get_reports();
    assert_eq!(reports.len(), 1000);
    for report in reports {
        assert_eq!(
            report["labels"]["id"],
            format!("s{}", get_number(&report["min"]))
        );
        assert_eq!(
            get_number(&report["max"]) - get_number(&report["min"]),
            2000.0
        );
    }
}

#[test]
fn series_beyond_max_series_overflow_in_input_order() {
    let input = "id,t,h\nz,1,1\ny,1,1\nx,1,1\nz,1,1\nw,1,1\n";
    for every in ["--every=1", "--every=100"] {
        let reports =
            run_densight(&["density", "--by=id", "--max-series=3", every], input).get_reports();
        assert_eq!(
            summarize_series(&reports),
            ["h z 2", "h (other) 3", "t y 1", "t z 2", "t (other) 2"]
        );
        assert_eq!(
            (&reports[0]["overflow"], &reports[1]["overflow"]),
            (&Value::Null, &Value::Bool(true))
        );
    }
}

#[test]
fn fields_beyond_max_series_share_one_overflow_series() {
    let input = join_lines((0..50).map(|i| format!("k{i}=1")));
    assert_eq!(
        summarize_series(&run_densight(&["density", "--max-series=2"], input).get_reports()),
        ["(other)  48", "k0  1", "k1  1"]
    );
}
