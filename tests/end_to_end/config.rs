//! `densight run`.

use crate::support::*;

const INPUT_CSV: &str = "room,t,h\na,1,10\nb,2,20\na,6,30\n";

fn run_config(text: impl AsRef<[u8]>, flags: &[&str]) -> ProcessOutput {
    let directory = TempDirectory::new();
    run_densight(
        &[&["run", &directory.write_file("my.toml", text)], flags].concat(),
        INPUT_CSV,
    )
}

#[test]
fn config_with_several_models_matches_equivalent_flags() {
    let config = r#"
        [[input]]
        missing = -999
        [[input.density]]
        field = "t"
        by = ["room"]
        quantiles = [0.1, 0.5]
        [[input.density]]
        f = ["h"]
        half_life = 2
        at = [-1, 2.5]
    "#;
    let first = run_densight(
        &["density", "-f=t", "--by=room", "--quantiles=0.1,0.5"],
        INPUT_CSV,
    )
    .get_reports();
    let second = run_densight(
        &["density", "-f=h", "--half-life=2", "--at=-1,2.5"],
        INPUT_CSV,
    )
    .get_reports();
    assert_eq!(
        run_config(config, &[]).get_reports(),
        [first, second].concat()
    );
}

#[test]
fn several_inputs_share_one_state_and_one_input_record() {
    let directory = TempDirectory::new();
    let (file, state) = (directory.write_file("x", "5\n7\n"), directory.get_path("s"));
    let config = format!(
        "state = '{state}'\n[[input]]\nfrom = '{file}'\n[[input.density]]\n[[input]]\n[[input.density]]\nfield = 'h'\n"
    );
    assert_eq!(run_config(&config, &[]).get_input_record()["used"], 5);
    run_config(&config, &[]).get_stdout();
    let reports = run_densight(&["merge", &state], "").get_reports();
    assert_eq!([&reports[0]["count"], &reports[1]["count"]], [2, 6]);
}

#[test]
fn flags_replace_top_level_keys() {
    let config = "every = 1\nsummary = true\n[input.density]\nfield = 't'\n";
    assert!(run_config(config, &[]).get_stdout().contains("t: 2 rows"));
    assert_eq!(
        run_config(config, &["--json", "--every=2"])
            .get_records_of_type("density")
            .len(),
        2
    );
}

#[test]
fn config_with_bom_crlf_or_utf16_is_parsed() {
    let config = "\u{feff}[[input]]\r\nfollow = false\r\n[[input.density]]\r\nfield = 't'\r\n";
    let utf16: Vec<u8> = config.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [config.as_bytes(), &utf16] {
        assert_eq!(run_config(bytes, &[]).get_report()["count"], 3);
    }
}

#[test]
fn invalid_config_errors_name_the_key_and_section() {
    let cases = [
        (
            "evry = 1\n[[input]]\n[[input.density]]",
            &["`evry`", "every"][..],
        ),
        (
            "[[input]]\nbuad = 9600\n[[input.density]]",
            &["`buad`", "baud", "[[input]] number 1"],
        ),
        (
            "[[input]]\n[[input.density]]\n[[input.density]]\nwindo = 5",
            &["`windo`", "[[input.density]] number 2"],
        ),
        (
            "[[input]]\n[[input.density]]\nwindow = 'soon'",
            &["window", "soon"],
        ),
        (
            "[[input]]\n[[input.densty]]",
            &["`densty`", "[[input.density]]"],
        ),
        ("[[input]]\nfrom = 'x'", &["no model"]),
        (
            "[[input]]\n[[input.density]]\n[[input]]\n[[input.density]]",
            &["stdin"],
        ),
        (
            "[[input]]\n[[input.density]]\nwindow = [1, 2]",
            &["`window` has 2 values"],
        ),
        (
            "[[input]]\n[[input.density]]\nwindow = 1\nhalf-life = 2",
            &["`half-life` cannot be used with `window`"],
        ),
        ("worker = 'a'", &["`worker` requires `publish`"]),
        ("every = 1s", &["line 1"]),
        ("", &["[[input]]"]),
    ];
    for (config, expected_fragments) in cases {
        run_config(config, &[]).assert_rejected(&[expected_fragments, &["my.toml"]].concat());
    }
}
