//! Saving, resuming and merging.

use crate::support::*;
use std::fs;

fn create_state(flags: &[&str], input: impl AsRef<[u8]>) -> Vec<u8> {
    let output = run_densight(&[&["density", "--save", "-"], flags].concat(), input);
    assert!(output.status.success(), "{}", output.stderr);
    output.stdout
}

fn wait_until_saved(state: &str, count: u64) {
    let has_all = |report: &serde_json::Value| report["count"] == count;
    wait_until("the rows are saved", || {
        run_densight(&["merge", state], "")
            .get_reports()
            .into_iter()
            .find(has_all)
    });
}

#[test]
fn merging_in_any_order_agrees_with_one_pass() {
    let parts = [
        generate_normal(-30.0, 2.0, 20_000, 1),
        generate_normal(101_325.0, 20.0, 9000, 2),
        vec![0.0; 7],
    ];
    let mut all_values = parts.concat();
    all_values.sort_by(f64::total_cmp);
    let states = parts.map(|part| create_state(&[], join_lines(part)));
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0]] {
        let report =
            run_densight(&["merge", "-"], order.map(|i| &states[i][..]).concat()).get_report();
        assert_eq!(
            ["count", "min", "max"].map(|field| get_number(&report[field])),
            [29_007.0, all_values[0], all_values[29_006]]
        );
        assert_near(
            &report["mean"],
            all_values.iter().sum::<f64>() / 29_007.0,
            0.3,
        );
        for (p, quantile) in report["quantiles"].as_object().unwrap() {
            let rank = all_values.partition_point(|&x| x < get_number(quantile)) as f64 / 29_007.0;
            assert!(
                (rank - p.parse::<f64>().unwrap()).abs() < 1e-3,
                "{p} has rank {rank}"
            );
        }
    }
}

#[test]
fn merge_uses_saved_flags_unless_overridden() {
    let flags = [
        "--by=id",
        "--method=diff",
        "--bandwidth=2",
        "--at=-1,3",
        "--quantiles=0.3",
    ];
    let input = "id,v\na,1\nb,2\na,4\n";
    let (state, mut direct) = (
        create_state(&flags, input),
        run_densight(&[&["density"], &flags[..]].concat(), input).get_reports(),
    );
    direct
        .iter_mut()
        .for_each(|report| report["row"] = 0.into());
    assert_eq!(run_densight(&["merge", "-"], &state).get_reports(), direct);
    assert_eq!(
        get_numbers(
            &run_densight(&["merge", "-", "--grid", "-1:1:3"], &state).get_reports()[0]["x"]
        ),
        [-1.0, 0.0, 1.0]
    );
}

#[test]
fn counts_stay_exact_past_32_bits() {
    let mut state = create_state(&[], "1\n2\n3\n");
    for _ in 0..6 {
        state = run_densight(&["merge", "-", "--save", "-"], state.repeat(64)).stdout;
    }
    let directory = TempDirectory::new();
    let report = run_densight(
        &["density", "--state", &directory.write_file("s", state)],
        "2\n",
    )
    .get_report();
    assert_eq!(report["count"], (3_u64 << 36) + 1);
}

#[test]
fn killed_run_resumes_from_its_checkpoint_and_leaves_no_temporary_file() {
    let directory = TempDirectory::new();
    let state = directory.get_path("s");
    let mut process = RunningProcess::start(&["density", "--state", &state, "--checkpoint=10ms"]);
    process.write_stdin("1\n2\n3\n");
    wait_until("the state exists", || fs::metadata(&state).ok());
    wait_until_saved(&state, 3);
    drop(process);
    assert_eq!(
        run_densight(&["density", "--state", &state], "4\n").get_report()["mean"],
        2.5
    );
    assert_eq!(fs::read_dir(directory.get_path("")).unwrap().count(), 1);
}

#[test]
fn two_runs_cannot_share_a_state() {
    let directory = TempDirectory::new();
    let state = directory.get_path("shared.state");
    let mut process = RunningProcess::start(&[
        "density",
        "--state",
        &state,
        "--checkpoint=5ms",
        "--every=10ms",
    ]);
    for count in 1..4 {
        process.write_stdin("1\n");
        process.wait_for_count(count);
        for flag in ["--state", "--save"] {
            run_densight(&["density", flag, &state], "5\n")
                .assert_rejected(&["shared.state", "another densight"]);
        }
    }
    process.close_stdin().get_stdout();
    assert_eq!(
        run_densight(&["merge", &state], "").get_report()["count"],
        3
    );
}

#[test]
fn corrupt_or_foreign_file_is_rejected_and_unmodified() {
    let (directory, valid) = (TempDirectory::new(), create_state(&[], join_lines(0..100)));
    let flip_bit =
        |index: usize| [&valid[..index], &[valid[index] ^ 4], &valid[index + 1..]].concat();
    let truncated = [
        &valid[..valid.len() / 2],
        &valid[..5],
        b"my,own\ndata,file\n",
    ]
    .map(Vec::from);
    for invalid in truncated
        .into_iter()
        .chain([1, 9, 12, valid.len() / 2, valid.len() - 2].map(flip_bit))
    {
        let file = directory.write_file("precious", &invalid);
        for command in [
            &["density", "--state", &file][..],
            &["density", "--save", &file],
            &["merge", &file],
        ] {
            run_densight(command, "1\n").assert_rejected(&["precious"]);
            assert_eq!(fs::read(&file).unwrap(), invalid);
        }
    }
}

#[test]
fn settings_mismatch_is_rejected_with_the_flag_name() {
    let (directory, input) = (TempDirectory::new(), "id,a,b\n1,2,3\n");
    let bytes = create_state(&["-f=a", "--window=1m"], input);
    let file = directory.write_file("old.state", &bytes);
    let differing = [
        (["-f=a", "--window=2m", "--json"], "--window"),
        (["-f=b", "--window=1m", "--json"], "[a]"),
        (["-f=a", "--window=1m", "--by=id"], "--by"),
    ];
    for (flags, difference) in differing {
        run_densight(
            &[&["density", "--state", &file], &flags[..]].concat(),
            input,
        )
        .assert_rejected(&["old.state", difference]);
        assert_eq!(fs::read(&file).unwrap(), bytes);
    }
    run_densight(&["merge", "-", &file], create_state(&["-f=a"], input))
        .assert_rejected(&["old.state", "--window"]);
    run_densight(
        &[
            "density",
            "--state",
            &file,
            "-f=A",
            "--window=60s",
            "--quantiles=0.1",
        ],
        input,
    )
    .get_stdout();
}

#[test]
fn failed_startup_leaves_states_unmodified() {
    let (directory, bytes) = (TempDirectory::new(), create_state(&[], "1\n"));
    let file = directory.write_file("s", &bytes);
    run_densight(&["density", "-f=typo", "--save", &file], "a\n1\n").assert_rejected(&["typo"]);
    assert_eq!(fs::read(&file).unwrap(), bytes);

    let new = directory.get_path("new");
    run_densight(&["density", "-f=typo", "--state", &new], "a\n1\n").assert_rejected(&["typo"]);
    assert_eq!(
        run_densight(&["density", "-f=a", "--state", &new], "a\n1\n").get_report()["count"],
        1
    );
    run_densight(
        &["density", "--save", &directory.get_path("no/such")],
        "1\n",
    )
    .assert_rejected(&["no/such"]);
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_keeps_the_last_good_state() {
    let (directory, bytes) = (TempDirectory::new(), create_state(&[], "1\n"));
    let (state, input) = (
        directory.write_file("s", &bytes),
        directory.write_file("x", join_lines(0..2000)),
    );
    // A file size limit makes a write fail partway, as a full disk does.
    let args = ["density", &input, "--state", &state];
    run_command(
        build_command_with_setup("trap '' XFSZ && ulimit -f 2", &args),
        "",
    )
    .assert_rejected(&["cannot save"]);
    assert_eq!(fs::read(&state).unwrap(), bytes);
    assert_eq!(fs::read_dir(directory.get_path("")).unwrap().count(), 2);
}

#[cfg(unix)]
#[test]
fn save_preserves_symlinks_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let directory = TempDirectory::new();
    let (real, link) = (directory.get_path("real"), directory.get_path("link"));
    symlink("real", &link).unwrap();
    run_densight(&["density", "--state", &link], "1\n").get_stdout();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    run_densight(&["density", "--state", &link], "1\n").get_stdout();
    assert_eq!(run_densight(&["merge", &real], "").get_report()["count"], 2);
    assert_eq!(
        fs::metadata(&real).unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[test]
fn a_followed_file_is_resumed_with_each_line_counted_once() {
    let directory = TempDirectory::new();
    let (log, state) = (
        directory.write_file("log", "a,v\n0,1\n0,2\n0,"),
        directory.get_path("s"),
    );
    let flags = [
        "density",
        &log,
        "-f=v",
        "--follow",
        "--state",
        &state,
        "--checkpoint=10ms",
        "--every=10ms",
    ];
    let mut process = RunningProcess::start(&flags);
    process.wait_for_count(2);
    wait_until_saved(&state, 2);
    drop(process);

    std::io::Write::write_all(
        &mut fs::File::options().append(true).open(&log).unwrap(),
        b"3\n0,10\n",
    )
    .unwrap();
    let report = RunningProcess::start(&flags).wait_for_record(|record| record["max"] == 10.0);
    assert_eq!(
        (get_number(&report["count"]), get_number(&report["mean"])),
        (4.0, 4.0)
    );
}

#[test]
fn a_merge_can_change_the_method_of_the_models_that_have_one() {
    let state = create_state(&["--bandwidth=2"], join_lines(0..100));
    let report = |flag| run_densight(&["merge", "-", flag], &state).get_report();
    assert_eq!(report("--method=diff")["bandwidth"], 2.0);
    assert_eq!(report("--method=spline")["method"], "spline");

    let (directory, input) = (TempDirectory::new(), "a,b\n1,2\n3,4\n");
    let config = directory.write_file(
        "c",
        "[[input.density]]\nf = 'a'\n[[input.knn]]\nx = 'a'\ny = 'b'",
    );
    let both = run_densight(&["run", &config, "--save=-"], input).stdout;
    let reports = run_densight(&["merge", "-", "--quantiles=0.5"], both).get_reports();
    assert_eq!(reports[0]["quantiles"], serde_json::json!({"0.5": 2.0}));
    let knn = run_densight(&["knn", "-x=a", "-y=b", "--save=-"], input).stdout;
    run_densight(&["merge", "-", "--quantiles=0.5"], knn).assert_rejected(&["--quantiles"]);
}

#[test]
fn a_mistyped_label_does_not_constrain_a_new_state() {
    let directory = TempDirectory::new();
    let [log, state] = [
        directory.write_file("log", "route=a v=1\nroute=a v=2\n"),
        directory.get_path("state"),
    ];
    let run_with_label = |label| {
        run_densight(
            &["density", &log, "-f=v", "--state", &state, "--by", label],
            "",
        )
    };
    run_with_label("rout").assert_rejected(&["rout"]);
    assert_eq!(run_with_label("route").get_report()["count"], 2);
}
