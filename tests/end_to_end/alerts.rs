//! `--learn`, `--baseline` and what comes of them.

use crate::support::{
    ProcessOutput, RunningProcess, TempDirectory, assert_near, generate_normal, get_number,
    get_numbers, join_lines, run_densight, wait_until,
};
use serde_json::{Value, json};

/// Noise about 20 that lies about 23 in rows 3,001 to 4,000.
fn generate_episode() -> Vec<f64> {
    [
        generate_normal(20.0, 0.3, 3000, 1),
        generate_normal(23.0, 0.3, 1000, 2),
        generate_normal(20.0, 0.3, 1000, 3),
    ]
    .concat()
}

fn run_density(flags: &[&str], values: &[f64]) -> ProcessOutput {
    run_densight(
        &[&["density", "--method=kde"], flags].concat(),
        join_lines(values),
    )
}

/// The alerts as `spike raised` and so on.
fn list_transitions(run: &ProcessOutput) -> Vec<String> {
    let format_transition = |alert: &Value| {
        [&alert["kind"], &alert["state"]]
            .map(|word| word.as_str().unwrap())
            .join(" ")
    };
    run.get_records_of_type("alert")
        .iter()
        .map(format_transition)
        .collect()
}

fn list_alert_rows(run: &ProcessOutput) -> Vec<(f64, Value)> {
    let alerts = run.get_records_of_type("alert");
    alerts
        .iter()
        .map(|alert| (get_number(&alert["row"]), alert["message"].clone()))
        .collect()
}

const RAISED: [&str; 2] = ["spike raised", "shift raised"];
const ONE_EPISODE: [&str; 4] = [
    "spike raised",
    "shift raised",
    "spike cleared",
    "shift cleared",
];

#[test]
fn an_episode_is_raised_and_cleared_once_with_its_evidence() {
    let input = join_lines(generate_episode().iter().map(|x| format!("v={x}V")));
    let output = run_densight(&["density", "--learn=2000"], input);
    assert_eq!(list_transitions(&output), ONE_EPISODE);
    let alerts = output.get_records_of_type("alert");
    assert_eq!(alerts[0]["row"], 3001);
    assert!((3001.0..3110.0).contains(&get_number(&alerts[1]["row"])));
    assert!((4001.0..4400.0).contains(&get_number(&alerts[3]["row"])));
    let shift = &alerts[1];
    assert_eq!(
        json!([shift["aspect"], shift["normal"], shift["range"][1]]),
        json!(["share", 0.0, null])
    );
    assert_near(&shift["range"][0], 21.1, 0.3);
    assert!(get_number(&shift["distance"]) > get_number(&shift["limit"]));
    let message = shift["message"].as_str().unwrap();
    for fragment in [
        &format!("of the last {} rows above 2", shift["rows"]),
        " V, normally 0%; median 2",
    ] {
        assert!(message.contains(fragment), "{message}");
    }

    let change = &output.get_report()["change"];
    let history = ["status", "pages", "shifts", "spikes", "rows_watched"].map(|key| &change[key]);
    assert_eq!(json!(history), json!(["normal", 1, 1, 1, 3000]));
    assert_eq!(
        get_number(&change["rows_alerting"]),
        get_number(&alerts[3]["row"]) - 3001.0
    );
}

#[test]
fn scores_exceed_one_at_a_spike_and_change_no_alert() {
    let mut values = generate_normal(0.0, 1.0, 3000, 1);
    values[2500] = 12.0;
    let output = run_density(&["--learn=2000", "--scores"], &values);
    let scores = output.get_records_of_type("score");
    assert_eq!((scores.len(), &scores[0]["row"]), (1000, &json!(2001)));
    let outliers = scores
        .iter()
        .filter(|record| get_number(&record["score"]) > 1.0);
    // The step back down is as new as the spike.
    assert!(
        outliers
            .map(|record| get_number(&record["row"]))
            .eq([2501.0, 2502.0])
    );
    assert_eq!(
        list_alert_rows(&output),
        list_alert_rows(&run_density(&["--learn=2000"], &values))
    );
}

#[test]
fn a_weekly_season_is_learned_saved_and_resumed() {
    const ROWS_PER_DAY: usize = 288;
    let noise = generate_normal(0.0, 2.0, 28 * ROWS_PER_DAY, 1);
    // Weekends are idle, and so is the Wednesday of the fourth week.
    let format_row = |row: usize| {
        let (day, phase) = (row / ROWS_PER_DAY, row as f64 / ROWS_PER_DAY as f64);
        let amplitude = if day % 7 >= 5 || day == 23 { 0.0 } else { 30.0 };
        let value = 20.0 + amplitude * (1.0 - (std::f64::consts::TAU * phase).cos()) + noise[row];
        format!("{},{value}", 1_700_006_400 + 300 * row)
    };
    let directory = TempDirectory::new();
    let flags = [
        "density",
        "-f=v",
        "--time=t",
        "--learn=21d",
        "--method=kde",
        "--state",
        &directory.get_path("state"),
    ];
    let [first, second] = [0..10, 10..28].map(|days| {
        let rows = days.start * ROWS_PER_DAY..days.end * ROWS_PER_DAY;
        run_densight(&flags, format!("t,v\n{}", join_lines(rows.map(format_row))))
    });
    assert_eq!(first.get_report()["change"]["status"], "learning");
    let change = &second.get_report()["change"];
    assert_eq!(
        json!([change["season"], change["pages"]]),
        json!(["weekly", 1])
    );
    let alert = &second.get_records_of_type("alert")[0];
    assert_eq!(get_number(&alert["row"]) as usize / ROWS_PER_DAY, 23 - 10);
    assert!(
        alert["message"]
            .as_str()
            .unwrap()
            .contains("where the weekly season has"),
        "{alert}"
    );
}

#[test]
fn reports_show_learning_then_the_baseline_and_distances() {
    let output = run_density(&["--learn=2000", "--every=1000"], &generate_episode());
    let changes: Vec<_> = output
        .get_records_of_type("density")
        .iter()
        .map(|report| report["change"].clone())
        .collect();
    let statuses: Vec<_> = changes[..5]
        .iter()
        .map(|change| &change["status"])
        .collect();
    assert_eq!(
        statuses,
        ["learning", "normal", "normal", "alerting", "normal"]
    );
    assert_eq!(changes[0]["progress"], 0.5);
    assert!(changes[0]["baseline"].is_null() && changes[0]["wasserstein"].is_null());

    let alerting = &changes[3];
    assert_near(&alerting["wasserstein"], 3.0, 0.05);
    assert_near(&alerting["kolmogorov_smirnov"], 1.0, 1e-3);
    assert_near(&alerting["hellinger"], 1.0, 0.02);
    assert_eq!(alerting["baseline"]["count"], 2000);
    let peak = get_numbers(&alerting["baseline"]["pdf"])
        .into_iter()
        .fold(0.0, f64::max);
    assert!((peak - 0.3989 / 0.3).abs() < 0.15, "{peak}");
    assert!(get_number(&changes[4]["wasserstein"]) < 0.05);
}

#[test]
fn batching_does_not_change_the_result() {
    let [whole, cut] = ["--every=100000", "--every=317"]
        .map(|every| run_density(&["--learn=2000", every], &generate_episode()));
    assert_eq!(list_alert_rows(&whole), list_alert_rows(&cut));
    assert_eq!(whole.get_report()["change"], cut.get_report()["change"]);
}

#[test]
fn restarts_keep_the_baseline_and_open_alerts() {
    let (directory, values) = (TempDirectory::new(), generate_episode());
    let state = format!("--state={}", directory.get_path("state"));
    let mut alerts = Vec::new();
    for (from, to) in [(0, 700), (700, 2500), (2500, 3500), (3500, 5000)] {
        // The state remembers that it is watched.
        let flags = [&state, "--learn=2000"];
        let output = run_density(&flags[..if from < 2500 { 2 } else { 1 }], &values[from..to]);
        let locate_alert = |alert: &Value| {
            (
                get_number(&alert["row"]) + from as f64,
                alert["distance"].clone(),
            )
        };
        alerts.extend(output.get_records_of_type("alert").iter().map(locate_alert));
    }
    let unbroken = run_density(&["--learn=2000"], &values).get_records_of_type("alert");
    let unbroken: Vec<_> = unbroken
        .iter()
        .map(|alert| (get_number(&alert["row"]), alert["distance"].clone()))
        .collect();
    assert_eq!(alerts, unbroken);
    assert_eq!(
        run_densight(&["merge", &directory.get_path("state")], "").get_report()["change"]["pages"],
        1
    );
}

#[test]
fn a_saved_state_is_a_baseline_with_or_without_learning() {
    let (directory, values) = (TempDirectory::new(), generate_episode());
    let file = directory.get_path("normal");
    for learn in [&["--learn=2000"][..], &[]] {
        std::fs::remove_file(&file).ok();
        run_density(&[&["--save", &file], learn].concat(), &values[..2000]).get_report();
        assert_eq!(
            list_transitions(&run_density(&["--baseline", &file], &values[2000..])),
            ONE_EPISODE
        );
        // What is wrong from the first row on is not taken for normal.
        assert_eq!(
            list_transitions(&run_density(&["--baseline", &file], &values[3000..4000]))[..2],
            RAISED
        );
        assert_eq!(
            list_transitions(&run_density(&["--baseline", &file], &[20.0; 1000])),
            ["shift raised"]
        );
    }
}

/// The file is from version 0.1.0, which had learned 100 rows of `seq 20` over and over, and then read 100 rows of 50.
#[test]
fn a_baseline_saved_by_an_earlier_release_carries_on() {
    let directory = TempDirectory::new();
    let state = directory.write_file("state", include_bytes!("../fixtures/alerting.state"));
    let values: Vec<_> = (1..=20).cycle().take(400).map(f64::from).collect();
    let output = run_density(&["--state", &state], &values);
    assert_eq!(list_transitions(&output), ONE_EPISODE[2..]);
    assert_eq!(output.get_report()["change"]["baseline"]["mean"], 10.5);
}

#[test]
fn a_state_outlives_the_baseline_that_it_started_from() {
    let (directory, values) = (TempDirectory::new(), generate_episode());
    let (file, state) = (directory.get_path("normal"), directory.get_path("state"));
    run_density(&["--save", &file], &values[..2000]).get_report();
    run_density(
        &["--baseline", &file, "--state", &state],
        &values[2000..2200],
    )
    .get_report();
    std::fs::remove_file(&file).unwrap();
    assert_eq!(
        list_transitions(&run_density(&["--state", &state], &values[2200..])),
        ONE_EPISODE
    );
}

#[test]
fn a_state_that_names_a_file_is_rejected() {
    use densight::state::format::{encode_state, read_state};
    let directory = TempDirectory::new();
    let path = directory.get_path("state");
    run_density(&["--save", &path], &[1.0]).get_report();
    let bytes = std::fs::read(&path).unwrap();
    let mut state = read_state(&mut &bytes[..]).unwrap().unwrap();
    (state.series_sets[0].settings.0).insert("baseline".into(), vec![path.clone()]);
    directory.write_file("state", encode_state(&state).unwrap());
    for command in [
        &["merge"][..],
        &["density", "--state"],
        &["density", "--baseline"],
    ] {
        run_densight(&[command, &[&path]].concat(), "1\n")
            .assert_rejected(&["\"baseline\" is not allowed"]);
    }
}

#[test]
fn a_baseline_for_a_field_serves_each_of_its_series() {
    let directory = TempDirectory::new();
    let file = directory.get_path("normal");
    let good = format!("t\n{}", join_lines(generate_normal(20.0, 0.3, 2000, 1)));
    run_densight(&["density", "--learn=2000", "--save", &file], good).get_report();
    let rows = generate_normal(20.0, 0.3, 500, 2)
        .into_iter()
        .map(|t| format!("a,{t}\nb,{}", t + 5.0));
    let output = run_densight(
        &["density", "-f=t", "--by=unit", "--baseline", &file],
        format!("unit,t\n{}", join_lines(rows)),
    );
    let alerts = output.get_records_of_type("alert");
    assert_eq!(list_transitions(&output), ONE_EPISODE[..3]);
    assert!(
        alerts
            .iter()
            .all(|alert| alert["labels"] == json!({"unit": "b"}))
    );
    assert_eq!(alerts[0]["row"], 2);
}

#[test]
fn a_lasting_shift_is_accepted_when_asked() {
    let values = [
        generate_normal(20.0, 0.3, 1500, 1),
        generate_normal(23.0, 0.3, 3000, 2),
    ]
    .concat();
    assert_eq!(
        list_transitions(&run_density(&["--learn=1000"], &values)),
        ONE_EPISODE[..3]
    );
    let output = run_density(&["--learn=1000", "--accept-after=500"], &values);
    assert_eq!(list_transitions(&output), ONE_EPISODE);
    let alerts = output.get_records_of_type("alert");
    assert_eq!(
        get_number(&alerts[3]["row"]),
        get_number(&alerts[1]["row"]) + 501.0
    );
    assert_near(
        &output.get_report()["change"]["baseline"]["mean"],
        23.0,
        0.05,
    );

    let directory = TempDirectory::new();
    let flags = [
        "--learn=1000",
        "--state",
        &directory.get_path("state"),
        "--relearn",
    ];
    assert_eq!(
        list_transitions(&run_density(&flags[..3], &values[..2000])),
        ONE_EPISODE[..3]
    );
    let output = run_density(&flags, &values[2000..]);
    assert_eq!(list_transitions(&output), ["shift cleared"]);
    assert_eq!(output.get_report()["change"]["status"], "normal");
}

#[cfg(unix)]
#[test]
fn a_signal_accepts_a_new_normal() {
    let mut live = RunningProcess::start(&[
        "density",
        "--learn=100",
        "--every=1",
        "--method=kde",
        "--at=0",
    ]);
    live.write_stdin("5\n".repeat(100) + "6\n");
    live.wait_for_record(|record| record["change"]["status"] == "alerting");
    live.send_signal("USR1");
    let mut count = 101;
    wait_until("learning again", || {
        live.write_stdin("6\n");
        count += 1;
        (live.wait_for_count(count)["change"]["status"] == "learning").then_some(())
    });
    live.write_stdin("6\n".repeat(200));
    let change = &live.close_stdin().get_report()["change"];
    assert_eq!(
        (&change["status"], &change["baseline"]["mean"]),
        (&json!("normal"), &json!(6.0))
    );
}

#[test]
fn a_replay_learns_by_the_datas_clock_and_counts_pages() {
    // One stray time must not end the learning.
    let time = |row: u32| {
        if row == 9 {
            0
        } else {
            1_700_000_000 + 60 * row
        }
    };
    let rows = (0..)
        .zip(generate_episode())
        .map(|(row, value)| format!("{},{value}", time(row)));
    let input = format!("time,value\n{}", join_lines(rows));
    let flags = [
        "density",
        "-f=value",
        "--time=time",
        "--learn=1d",
        "--summary",
    ];
    let output = run_densight(&flags[..4], &input);
    assert_eq!(
        output.get_records_of_type("alert")[0]["time"],
        f64::from(time(3000))
    );
    let learned = get_number(&output.get_report()["change"]["baseline"]["count"]);
    assert!((1000.0..=1442.0).contains(&learned), "{learned}");
    let summary = run_densight(&flags, &input);
    for words in [
        "row 3001, 2023-11-17T00:13:20Z: value spike raised",
        "1 page in ",
        " days (1 shift, 1 spike)",
    ] {
        assert!(
            summary.get_stdout().contains(words),
            "{}",
            summary.get_stdout()
        );
    }

    let unclocked = run_densight(&["density", "-f=value", "--learn=1d"], &input);
    assert_eq!(unclocked.get_report()["change"]["status"], "learning");
    assert!(unclocked.stderr.contains("--time"), "{}", unclocked.stderr);
}

#[test]
fn knn_alerts_when_the_relation_changes_but_neither_field_does() {
    let xs: Vec<_> = generate_normal(0.0, 9.0, 4000, 1)
        .into_iter()
        .map(f64::sin)
        .collect();
    let noise = generate_normal(0.0, 0.2, 4000, 2);
    let y = |row: usize| if row < 3000 { xs[row] } else { -xs[row] } + noise[row];
    let input = format!(
        "x,y\n{}",
        join_lines((0..4000).map(|row| format!("{},{}", xs[row], y(row))))
    );
    assert_eq!(
        list_transitions(&run_densight(&["density", "--learn=2000"], &input)),
        [""; 0]
    );
    let alerts =
        run_densight(&["knn", "-x=x", "-y=y", "--learn=2000"], &input).get_records_of_type("alert");
    assert!(
        alerts
            .iter()
            .all(|alert| get_number(&alert["row"]) > 3000.0)
    );
    assert!(get_number(&alerts[0]["row"]) < 3075.0);
    assert!(
        alerts[0]["message"]
            .as_str()
            .unwrap()
            .starts_with("residual: "),
        "{}",
        alerts[0]
    );
}

#[test]
fn lower_sensitivity_lets_a_small_spike_pass() {
    let mut values = generate_normal(0.0, 1.0, 3000, 1);
    values[2500] = 8.0;
    assert_eq!(
        list_transitions(&run_density(&["--learn=2000"], &values)),
        ["spike raised", "spike cleared"]
    );
    assert_eq!(
        list_transitions(&run_density(
            &["--learn=2000", "--sensitivity=0.5"],
            &values
        )),
        [""; 0]
    );
}

#[test]
fn the_demo_alerts_when_its_second_mode_appears() {
    let alerts = run_densight(&["demo", "--duration=100ms"], "").get_records_of_type("alert");
    assert!(alerts.iter().any(|alert| alert["kind"] == "shift"));
    assert!(
        alerts
            .iter()
            .all(|alert| get_number(&alert["row"]) > 3000.0)
    );
}

#[test]
fn mistakes_are_named() {
    let directory = TempDirectory::new();
    run_density(&["--sensitivity=2"], &[1.0]).assert_rejected(&["--learn"]);
    run_density(&["--learn=100", "--sensitivity=0"], &[1.0]).assert_rejected(&["0.1 to 10"]);
    run_density(&["--baseline", &directory.get_path("absent")], &[1.0])
        .assert_rejected(&["absent", "baseline"]);
    run_density(
        &["--baseline", &directory.write_file("text", "1\n2\n")],
        &[1.0],
    )
    .assert_rejected(&["text", "baseline"]);

    let file = directory.get_path("other");
    run_densight(&["density", "--save", &file], "a\n1\n").get_report();
    run_densight(&["knn", "-x=a", "-y=b", "--baseline", &file], "a,b\n1,2\n")
        .assert_rejected(&["knn --learn"]);
    let unmatched = run_densight(&["density", "--baseline", &file], "b\n1\n");
    assert!(
        unmatched.stderr.contains("lacks `b`"),
        "{}",
        unmatched.stderr
    );
}
