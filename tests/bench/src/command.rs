//! Times the binary on generated files. Its path is the benchmark's first argument.

use crate::measure_min_seconds;
use rand::SeedableRng;
use rand_pcg::Pcg64;
use std::fs::File;
use std::io::{BufWriter, Result, Write};
use std::process::{Command, Stdio};
use tempfile::NamedTempFile;

/// A temporary CSV file, deleted on drop.
pub struct CsvFixture {
    file: NamedTempFile,
    row_count: usize,
}

impl CsvFixture {
    /// `write_row` receives the row index and a seeded generator.
    pub fn new(
        header: &str,
        row_count: usize,
        mut write_row: impl FnMut(&mut BufWriter<&File>, usize, &mut Pcg64) -> Result<()>,
    ) -> Result<Self> {
        let file = NamedTempFile::new()?;
        let (mut text, mut rng) = (BufWriter::new(file.as_file()), Pcg64::seed_from_u64(1));
        writeln!(text, "{header}")?;
        for row in 0..row_count {
            write_row(&mut text, row, &mut rng)?;
            writeln!(text)?;
        }
        // Disk writeback would disturb the first measurements.
        text.into_inner()?.sync_all()?;
        // Warm the page cache.
        std::io::copy(&mut file.reopen()?, &mut std::io::sink())?;
        Ok(Self { file, row_count })
    }

    /// The minimum time of `repeats` runs of a command line such as `density -f x`, including start-up.
    pub fn measure_seconds(&self, repeats: usize, command_line: &str) -> f64 {
        let binary = std::env::args().nth(1).expect("the path of densight");
        measure_min_seconds(repeats, || {
            let mut command = Command::new(&binary);
            command.args(command_line.split_whitespace());
            let run = command.arg(self.file.path()).stdout(Stdio::null()).output();
            let run = run.expect("the binary starts");
            let stderr = String::from_utf8_lossy(&run.stderr);
            assert!(run.status.success(), "{command_line}: {stderr}");
        })
    }

    /// As [`Self::measure_seconds`], in nanoseconds per row.
    pub fn measure_nanoseconds_per_row(&self, repeats: usize, command_line: &str) -> f64 {
        1e9 * self.measure_seconds(repeats, command_line) / self.row_count as f64
    }
}
