//! logfmt, Serial Plotter lines and the prefixes of firmware and system logs.

#![no_main]

use densight::decode::Format;

libfuzzer_sys::fuzz_target!(|data: &[u8]| densight_fuzz::text::decode_text(
    &[Format::Pairs, Format::Plotter],
    data
));
