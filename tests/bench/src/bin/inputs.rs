//! `densight density` on a file of each format, including start-up, compared with its peers.
//!
//! The arguments are the path of the binary and, for a shorter run, a fraction of the usual lines.
//! It needs `gzip` on the path, and Polars, KDEpy and DuckDB.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, process};

use densight_bench::{measure_min_seconds, run_peer, summarize_ratios};
use rand::{Rng, SeedableRng};
use rand_distr::{LogNormal, Normal};
use rand_pcg::Pcg64;

/// File name, line count in millions, header, line template and flags.
///
/// In a template, `@` is one of 20 routes, `#` one of 1,000, `~` a log-normal latency, `^` a normal
/// reading, and `%` a timestamp that advances by 10 ms a line.
type Case = (&'static str, f64, &'static str, &'static str, &'static str);

/// The number of runs of densight and of each peer. The fastest counts.
const REPEATS: usize = 5;
/// The file and the name of each peer in `dataframes.py`, in the order of its output.
const DATAFRAME_PEERS: [(&str, &str); 14] = [
    ("numbers", "Polars + KDEpy"),
    ("csv", "Polars + KDEpy"),
    ("json", "DuckDB"),
    ("json", "Polars"),
    ("json.gz", "DuckDB"),
    ("json.gz", "Polars"),
    ("access", "DuckDB"),
    ("access", "Polars"),
    ("pattern", "DuckDB"),
    ("pattern", "Polars"),
    ("1000-series", "DuckDB"),
    ("1000-series", "Polars"),
    ("time-window", "DuckDB"),
    ("time-window", "Polars"),
];
const BY_ROUTE: &str = "-f ms --by route";

#[rustfmt::skip]
const CASES: [Case; 23] = [
    ("numbers", 20.0, "", "~", ""),
    ("csv", 5.0, "a,b,c,d,e,f\n", "^,^,^,^,^,^", "-f b -f e"),
    ("json", 4.0, "", r#"{"ts":"2026-01-01T00:00:00Z","route":"/api/r@","status":200,"ms":~,"msg":"request done"}"#, BY_ROUTE),
    ("logfmt", 2.0, "", r#"ts=2026-01-01T00:00:00Z route=/api/r@ status=200 ms=~ msg="request done""#, BY_ROUTE),
    ("json-nested", 2.0, "", r#"{"req":{"route":"/api/r@","try":1},"timing":{"ms":"~"}}"#, "-f timing.ms --by req.route"),
    ("logfmt-durations", 2.0, "", "level=info route=/api/r@ took=~ms", "-f took --by route"),
    ("csv-by-group", 4.0, "route,status,ms\n", "/api/r@,200,~", BY_ROUTE),
    ("csv-quoted", 2.0, "\"route\",\"note\",\"ms\"\n", r#""/api/r@","done, fine",~"#, BY_ROUTE),
    ("csv-with-time", 2.0, "at,ms\n", "2026-01-01 00:00:00,~", "-f ms --time at --window 1h"),
    ("semicolons", 4.0, "a;b;c\n", "^;^;^", "-f b"),
    ("spaces", 4.0, "a b c\n", "^  ^  ^", "-f b"),
    ("arduino", 4.0, "", "t:^,h:^", ""),
    ("teleplot", 2.0, "", ">t:1700000000000:^", ""),
    ("esp-idf", 2.0, "", "\x1b[0;32mI (12@) env: t=^\x1b[0m", "-f t"),
    ("zephyr", 2.0, "", "[00:00:01.234,5@] \x1b[0m<inf> env: t=^\x1b[0m", "-f t"),
    ("influx", 2.0, "", "http,route=/api/r@ ms=~,status=200i 1700000000000000000", BY_ROUTE),
    ("syslog", 2.0, "", "Jan 31 14:30:05 web1 app[12]: route=/api/r@ ms=~", BY_ROUTE),
    ("statsd", 2.0, "", "api.r@:~|ms", ""),
    ("docker", 1.0, "", r#"{"log":"route=/api/r@ ms=~\n","stream":"stdout","time":"2026-01-01T00:00:00.5Z"}"#, BY_ROUTE),
    ("access", 2.0, "", r#"192.0.2.@ - - [31/Jan/2026:14:30:05 +0000] "GET /api/r@ HTTP/1.1" 200 512 "-" "Mozilla/5.0 (X11; Linux x86_64)" ~"#, "-f 11 --by path"),
    ("pattern", 2.0, "", "10.0.0.1 GET /api/r@ done in ~ ms", r"--pattern in\s(?<ms>[\d.]+)"),
    ("1000-series", 10.0, "ts,route,ms\n", "%,h#,~", BY_ROUTE),
    ("time-window", 10.0, "ts,route,ms\n", "%,h@,~", "-f ms --by route --time ts --window 1d"),
];

fn main() {
    let binary = fs::canonicalize(env::args().nth(1).expect("the path of densight")).unwrap();
    let scale: f64 = env::args().nth(2).map_or(1.0, |text| text.parse().unwrap());
    let directory = env::temp_dir().join(format!("densight-inputs-{}", process::id()));
    fs::create_dir(&directory).unwrap();
    env::set_current_dir(&directory).unwrap();

    let count_lines = |case: &Case| (case.1 * 1e6 * scale) as usize;
    CASES
        .iter()
        .for_each(|case| write_input_file(case, count_lines(case)));
    run_command(Command::new("gzip").args(["-k", "json"]));
    let peers: Vec<_> = DATAFRAME_PEERS
        .into_iter()
        .zip(run_peer("dataframes.py", &[REPEATS as f64]))
        .collect();
    let find_fastest_peer = |file: &str| {
        let timings = peers
            .iter()
            .filter(|((peer_file, _), _)| *peer_file == file);
        timings
            .map(|&((_, name), seconds)| (name, seconds))
            .min_by(|a, b| a.1.total_cmp(&b.1))
    };

    println!("| input | ns a line | MB/s | peer | its ns a line | ratio |");
    println!("|---|---|---|---|---|---|");
    let cases = CASES.iter().map(|case| (case.0, case.4, count_lines(case)));
    let ratios: Vec<_> = cases
        .chain([("json.gz", BY_ROUTE, count_lines(&CASES[2]))])
        .filter_map(|(file, flags, lines)| {
            Some((
                file,
                print_row(&binary, file, flags, lines, find_fastest_peer(file))?,
            ))
        })
        .collect();
    println!(
        "\nGeometric mean over the inputs with a peer: {}",
        summarize_ratios(&ratios)
    );
    fs::remove_dir_all(directory).unwrap();
}

fn write_input_file(&(name, _, header, pattern, _): &Case, lines: usize) {
    let mut rng = Pcg64::seed_from_u64(1);
    let (latency, reading) = (
        LogNormal::new(3.0, 1.0).unwrap(),
        Normal::new(20.0, 3.0).unwrap(),
    );
    let mut file = BufWriter::new(File::create(name).unwrap());
    file.write_all(header.as_bytes()).unwrap();
    for line_index in 0..lines {
        let mut line = String::new();
        for character in pattern.chars() {
            match character {
                '@' => line += &rng.random_range(0..20).to_string(),
                '#' => line += &rng.random_range(0..1000).to_string(),
                '%' => line += &format_timestamp(10 * line_index),
                '~' => line += &format!("{:.3}", rng.sample::<f64, _>(latency)),
                '^' => line += &format!("{:.2}", rng.sample::<f64, _>(reading)),
                _ => line.push(character),
            }
        }
        if name == "semicolons" {
            line = line.replace('.', ",");
        }
        writeln!(file, "{line}").unwrap();
    }
}

/// Formats a time in January 2026.
fn format_timestamp(milliseconds: usize) -> String {
    let [day, hour, minute, second] = [(86_400, 31), (3600, 24), (60, 60), (1, 60)]
        .map(|(unit_seconds, modulus)| milliseconds / 1000 / unit_seconds % modulus);
    format!(
        "2026-01-{:02}T{hour:02}:{minute:02}:{second:02}.{:03}Z",
        day + 1,
        milliseconds % 1000
    )
}

/// Returns the speed ratio, if there is a peer.
fn print_row(
    binary: &Path,
    file: &str,
    flags: &str,
    lines: usize,
    peer: Option<(&str, f64)>,
) -> Option<f64> {
    let seconds = measure_min_seconds(REPEATS, || {
        let records = run_command(
            Command::new(binary)
                .args(["density", file])
                .args(flags.split_whitespace()),
        );
        assert!(
            records.contains(&format!("\"used\":{lines},")),
            "{file} lost lines"
        );
    });
    let per_line = |seconds: f64| 1e9 * seconds / lines as f64;
    let rate = fs::metadata(file).unwrap().len() as f64 / 1e6 / seconds;
    let ratio = peer.map(|(_, peer_seconds)| peer_seconds / seconds);
    let peer = peer.map_or(" | | ".to_owned(), |(name, peer_seconds)| {
        format!(
            "{name} | {:.1} | {:.1}x",
            per_line(peer_seconds),
            peer_seconds / seconds
        )
    });
    println!("| {file} | {:.1} | {rate:.0} | {peer} |", per_line(seconds));
    ratio
}

fn run_command(command: &mut Command) -> String {
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .expect("the program starts");
    assert!(output.status.success(), "{command:?} failed");
    String::from_utf8(output.stdout).unwrap()
}
