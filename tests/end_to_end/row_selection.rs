//! States and histories record the flags that select rows, and refuse others.

use crate::support::{ProcessOutput, TempDirectory, run_densight};

const ROWS: &str = "ts=1709510400 g=a v=1\nts=1709510401 g=b v=2\n";

fn run_density(file_flags: &[&str], flags: &[&str]) -> ProcessOutput {
    let args = [&["density", "-f=v", "--time=ts"], file_flags, flags];
    run_densight(&args.concat(), ROWS)
}

#[test]
fn state_and_history_refuse_another_row_selection() {
    let cases: [(&[&str], &[&str], &str); 8] = [
        (
            &["--where=g=a"],
            &["--where=g=b"],
            "with --where 'g=a', this run has --where 'g=b'",
        ),
        (&["--where=g=a"], &[], "this run has no --where"),
        (
            &[],
            &["--where=g=a\n\x1b"],
            r"with no --where, this run has --where 'g=a\n\u{1b}'",
        ),
        (&["--derive=v=v*2"], &["--derive=v=v*3"], "--derive 'v=v*2'"),
        (
            &["--since=2024-01-01"],
            &["--since=2024-01-02"],
            "--since '2024-01-01'",
        ),
        (&[], &["--until=1h"], "--until '1h'"),
        (&["--missing=1"], &["--missing=2"], "--missing '1'"),
        (
            &["--fold-ids"],
            &[],
            "with --fold-ids, this run has no --fold-ids",
        ),
    ];
    for file_flag in ["--state", "--history"] {
        for (stored, given, expected_message) in cases {
            let directory = TempDirectory::new();
            let file_flags = [file_flag, &directory.get_path("file")];
            run_density(&file_flags, stored).get_stdout();
            run_density(&file_flags, given).assert_rejected(&[expected_message]);
            run_density(&file_flags, stored).get_stdout();
        }
    }
}

#[test]
fn whitespace_and_condition_order_do_not_matter() {
    let directory = TempDirectory::new();
    let [state, history] = ["state", "history"].map(|name| directory.get_path(name));
    let file_flags = ["--state", &state, "--history", &history];
    let stored = [
        "--where=g=a",
        "--where=v<9",
        "--derive=v=abs(v)*2",
        "--until=1h",
    ];
    run_density(&file_flags, &stored).get_stdout();
    let given = [
        "--where=v < 9",
        "--where= g = a",
        "--derive=v = abs (v) * 2",
        "--until=1h",
    ];
    assert_eq!(run_density(&file_flags, &given).get_report()["count"], 2);
    assert_eq!(
        run_densight(&["query", &history], "").get_report()["count"],
        2
    );
}

#[test]
fn config_file_has_the_row_selection_of_the_same_flags() {
    let directory = TempDirectory::new();
    let state = directory.get_path("state");
    run_density(&["--state", &state], &["--where=g=a"]).get_stdout();
    let run_config = |condition: &str| {
        let text = format!(
            "[[input]]\nfrom = '-'\nwhere = '{condition}'\nfold_ids = false\n[[input.density]]\nfield = 'v'\n"
        );
        let config = directory.write_file("config.toml", text);
        run_densight(&["run", &config, "--state", &state], ROWS)
    };
    run_config("g = b").assert_rejected(&["--where mismatch"]);
    assert_eq!(run_config("g = a").get_report()["count"], 2);
}

#[test]
fn merge_accepts_different_filters_and_records_the_common_flags() {
    let directory = TempDirectory::new();
    let [first, second, merged] =
        ["first", "second", "merged"].map(|name| directory.get_path(name));
    for (state, condition) in [(&first, "--where=g=a"), (&second, "--where=g=b")] {
        run_density(&["--save", state], &[condition, "--missing=9"]).get_stdout();
        run_densight(&["merge", state, "--state", &merged], "").get_stdout();
    }
    assert_eq!(
        run_densight(&["merge", &first, &second], "").get_report()["count"],
        2
    );
    run_density(&["--state", &merged], &[]).assert_rejected(&["--missing mismatch"]);
    assert_eq!(
        run_density(&["--state", &merged], &["--missing=9"]).get_report()["count"],
        4
    );
}
