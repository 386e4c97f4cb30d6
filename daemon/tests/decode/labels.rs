//! The keys of pairs in free text.

use densight::decode::DecimalMark;

use crate::assert_summaries;
use crate::harness::DecodeJob;

#[test]
fn keys_keep_their_spaces_digits_and_brackets() {
    let cases = [
        (
            "Accel X:1.5,Gyro X:900,3V3:3.31\n",
            "3V3=3.31; Accel X=1.5; Gyro X=900",
        ),
        ("Accel X=1, Gyro X=2\n", "Accel X=1; Gyro X=2"),
        ("Label 1:10,Label 2:30\n", "Label 1=10; Label 2=30"),
        ("CH 1 = 5 CH 2 = 6\n", "CH 1=5; CH 2=6"),
        (
            "Sensor 1 temp: 20\tSensor 2 temp: 30\n",
            "Sensor 1 temp=20; Sensor 2 temp=30",
        ),
        (
            "Inside (C): 21\nOutside (C): -5\nInside (C): 22\n",
            "Inside (C)=21 22; Outside (C)=-5",
        ),
        (
            "Air [deg C]: 21, Humidity %: 40\n",
            "Air [deg C]=21; Humidity %=40",
        ),
        ("5V rail: 5.1; 3V3 rail: 3.2\n", "3V3 rail=3.2; 5V rail=5.1"),
        (
            "Temperature in living room: 21, Humidity in living room: 40\n",
            "Humidity in living room=40; Temperature in living room=21",
        ),
        (
            "Accel X: 1, Y: 2\nGyro X: 3, Y: 4\n",
            "Accel X=1; Accel Y=2; Gyro X=3; Gyro Y=4",
        ),
        (
            "Accel: x=1 y=2 Gyro: x=3 y=4\n",
            "Accel x=1; Accel y=2; Gyro x=3; Gyro y=4",
        ),
        (
            "Inside temp=21 Outside temp=5\n",
            "Inside temp=21; Outside temp=5",
        ),
    ];
    assert_summaries(&DecodeJob::new(&[]), cases);
    assert_eq!(
        DecodeJob::new(&["Inside"])
            .decode("Inside (C): 21\nOutside (C): 5\n")
            .format_summary(),
        "Inside=21"
    );
}

#[test]
fn counters_and_clocks_are_not_part_of_a_key() {
    let cases = [
        ("Epoch 1 loss: 0.5\nEpoch 2 loss: 0.25\n", "loss=0.5 0.25"),
        ("Sample 1: 7\nSample 2: 8\n", "Sample=7 8"),
        ("started at 10:00 n=1\n", "n=1"),
        ("request done status=200 took=5\n", "status=200; took=5"),
    ];
    assert_summaries(&DecodeJob::new(&[]), cases);
}

#[test]
fn plotter_commas_separate_values() {
    let cases = [
        ("Min:0,Max:1023,512\n", "Max=1023; Min=0; value 3=512"),
        ("Max:1023,5,Min:0\n", "Max=1023; Min=0; value 2=5"),
        ("Max:1023,512\nMax:1023,7\n", "Max=1023 1023; value 2=512 7"),
        ("t:20,5\n", "t=20.5"),
        ("t: 20,5, h: 40,25\n", "h=40.25; t=20.5"),
    ];
    assert_summaries(&DecodeJob::new(&[]), cases);
    let mut job = DecodeJob::new(&[]);
    assert!(job.decode("Max:1023,512\n").notices[0].contains("--decimal comma"));
    job.options.decimal = Some(DecimalMark::Comma);
    assert_eq!(
        job.decode("Max:1023,512\n").format_summary(),
        "Max=1023.512"
    );
}

#[test]
fn file_label_is_optional() {
    for text in ["t,h\n1,2\n", "t=1\n"] {
        assert_eq!(
            DecodeJob::new(&["t"])
                .with_label("file")
                .decode(text)
                .get_labels(),
            [""]
        );
    }
}
