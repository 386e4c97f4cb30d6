//! Converts the state or frames on stdin to a seed input for a fuzz target.

use std::io::{Read, Write, stdin, stdout};

fn main() -> std::io::Result<()> {
    let mut stream = Vec::new();
    stdin().read_to_end(&mut stream)?;
    stdout().write_all(&densight_fuzz::strip_envelopes(&mut stream))
}
