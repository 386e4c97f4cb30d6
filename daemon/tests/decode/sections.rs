//! Inputs with several tables, metadata rows, settings and missing-value markers.

use crate::assert_summaries;
use crate::harness::DecodeJob;

const IOSTAT: &str = "Linux 6.1.0 (box) \t01/31/2024 \t_x86_64_\t(2 CPU)\n\n\
    avg-cpu:  %user %idle\n 5.0 95.0\n\nDevice tps kB/s\nsda 10 100\nsdb 20 200\n\n\
    avg-cpu:  %user %idle\n 7.0 93.0\n\nDevice tps kB/s\nsda 30 300\nsdb 40 400\n";

#[test]
fn each_table_has_its_own_columns() {
    assert_eq!(
        DecodeJob::new(&["%user"]).decode(IOSTAT).format_summary(),
        "%user=5 7"
    );
    assert_eq!(
        DecodeJob::new(&["tps"])
            .with_label("Device")
            .decode(IOSTAT)
            .get_labels(),
        ["sda", "sdb", "sda", "sdb"]
    );
    assert_eq!(
        DecodeJob::new(&["%user", "tps"])
            .decode(IOSTAT)
            .format_summary(),
        "%user=5 7; tps=10 20 30 40"
    );
    assert_eq!(
        DecodeJob::new(&[]).decode_file(IOSTAT).format_summary(),
        "%idle=95 93; %user=5 7; kB/s=100 200 300 400; tps=10 20 30 40"
    );
}

#[test]
fn tables_of_equal_width_are_not_pooled() {
    for separator in ["", "\n"] {
        let text = format!("a,b\n1,2\n3,4\n{separator}c,d\n5,6\n7,8\n{separator}a,e\n9,10\n");
        assert_eq!(
            DecodeJob::new(&[]).decode(&text).format_summary(),
            "a=1 3 9; b=2 4; c=5 7; d=6 8; e=10"
        );
        assert_eq!(
            DecodeJob::new(&["b"]).decode(&text).format_summary(),
            "b=2 4"
        );
        assert_eq!(
            DecodeJob::new(&["d"]).decode_file(&text).format_summary(),
            "d=6 8"
        );
    }
    assert!(
        DecodeJob::new(&[]).decode("a,b\n1,2\nc,d\n5,6\n").notices[0]
            .contains("header of another table")
    );
}

#[test]
fn a_message_between_rows_is_not_a_header() {
    let cases = [
        ("a,b\n1,2\nsensor,offline\n3,4\n", "a=1 3; b=2 4"),
        (
            "a,b\n1,2\nse,ns,or\n7,8,9\n3,4\n5,6\n",
            "a=1 3 5; b=2 4 6; ns=8; or=9; se=7",
        ),
        ("a b\n1 2\nRecalibrating now\n3 4\n", "a=1 3; b=2 4"),
    ];
    assert_summaries(&DecodeJob::new(&[]), cases);
}

#[test]
fn units_below_a_header_are_not_a_header() {
    let text = "TIMESTAMP,RECORD,AirT\nTS,RN,Deg C\n,,Avg\n2024-01-31 14:30:00,1,20.5\n".repeat(2);
    assert_eq!(
        DecodeJob::new(&["AirT"]).decode(&text).format_summary(),
        "AirT=20.5 20.5"
    );
    assert_eq!(
        DecodeJob::new(&[]).decode(&text).format_summary(),
        "AirT=20.5 20.5; RECORD=1 1"
    );
}

#[test]
fn instrument_settings_are_not_samples() {
    let cases = [
        (
            "X,CH1,Start,Increment,\nSequence,Volt,-1e-03,5e-06\n0,1.5,\n1,2.5,\n",
            "CH1=1.5 2.5; X=0 1",
        ),
        (
            "Record Length,2500,,0.1,1,\nSample Interval,1e-6,,0.2,2,\nSource,CH1,,0.3,3,\n,,,0.4,4,\n",
            "column 4=0.1 0.2 0.3 0.4; column 5=1 2 3 4",
        ),
    ];
    assert_summaries(&DecodeJob::new(&[]), cases);
    let beside = "t,v,,\n0,1,Gain,50\n1,2,Rate,100\n2,3,,\n3,4,,\n";
    assert_eq!(
        DecodeJob::new(&[]).decode_file(beside).format_summary(),
        "t=0 1 2 3; v=1 2 3 4"
    );
}

#[test]
fn labview_segments_are_one_table() {
    let header = "Channels\t1\nSamples\t4\nX0\t0\nDelta_X\t1\n***End_of_Header***\t\nX_Value\tVoltage\tComment\n";
    let text = format!(
        "LabVIEW Measurement\t\nWriter_Version\t2\n***End_of_Header***\t\n\t\n{header}0\t1\tstart\n1\t2\n2\t3\n3\t4\n\t\n{header}4\t5\n5\t6\n6\t7\n7\t8\n"
    );
    assert_eq!(
        DecodeJob::new(&["Voltage"]).decode(&text).format_summary(),
        "Voltage=1 2 3 4 5 6 7 8"
    );
    assert_eq!(
        DecodeJob::new(&[]).decode_file(&text).format_summary(),
        "Voltage=1 2 3 4 5 6 7 8; X_Value=0 1 2 3 4 5 6 7"
    );
}

#[test]
fn metadata_rows_below_the_header_are_skipped() {
    let outcome = DecodeJob::new(&["v"]).decode_file("t,v\nGain,50\nOffset,9\n0,1\n1,2\n2,3\n");
    assert_eq!(
        (
            outcome.get_values("v"),
            outcome.count_skipped("metadata row")
        ),
        (vec![1.0, 2.0, 3.0], 2)
    );
}

#[test]
fn a_column_that_is_mostly_a_marker_is_numeric() {
    for (marker, marker_count) in [("M", 5), ("M", 150), ("no data", 5)] {
        let text = format!(
            "site,day,t\n{}A,2024-05-02,10\nA,2024-05-03,12\n",
            format!("A,2024-05-01,{marker}\n").repeat(marker_count)
        );
        assert_eq!(
            DecodeJob::new(&[]).decode_file(text).format_summary(),
            "t=10 12",
            "{marker}"
        );
    }
}
