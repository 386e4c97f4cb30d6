//! The overhead of `--window` and `--half-life`. The argument is the path of the binary.

use densight_bench::CsvFixture;
use rand::Rng;
use rand_distr::LogNormal;
use std::io::{Result, Write};

const BY_ROWS: [&str; 6] = [
    "--window=20000",
    "--window=1000000",
    "--window=4000000",
    "--half-life=2000",
    "--half-life=100000",
    "--half-life=1000000",
];
const BY_TIME: [&str; 4] = [
    "--window=1m",
    "--window=1h",
    "--half-life=10s",
    "--half-life=10m",
];

fn compare_flags(table: &CsvFixture, command: &str, flags: &[&str]) {
    let baseline_nanoseconds = table.measure_nanoseconds_per_row(5, command);
    for flag in flags {
        let nanoseconds = table.measure_nanoseconds_per_row(5, &format!("{command} {flag}"));
        let share = 100.0 * baseline_nanoseconds / nanoseconds;
        println!(
            "| `{flag}` | {nanoseconds:.1} ns a row, against {baseline_nanoseconds:.1} | {share:.0}% of plain |"
        );
    }
}

fn main() -> Result<()> {
    println!("| flag | time | throughput |\n|---|---|---|");
    let latency = LogNormal::new(3.0, 1.0).expect("valid");
    let numbers = CsvFixture::new("v", 10_000_000, |text, _, rng| {
        write!(text, "{:.3}", rng.sample(latency))
    })?;
    compare_flags(&numbers, "density -f v", &BY_ROWS);

    let timed = CsvFixture::new("t,v", 4_000_000, |text, row, rng| {
        let (second, milli) = (1_700_000_000 + row / 1000, row % 1000);
        write!(text, "{second}.{milli:03},{:.3}", rng.sample(latency))
    })?;
    compare_flags(&timed, "density -f v --time t", &BY_TIME);
    Ok(())
}
