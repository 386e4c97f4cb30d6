//! Tables, their headers and their quoting.

#![no_main]

use densight::decode::Format;

libfuzzer_sys::fuzz_target!(|data: &[u8]| densight_fuzz::text::decode_text(
    &[
        Format::Csv,
        Format::Semicolons,
        Format::Spaces,
        Format::Numbers
    ],
    data
));
