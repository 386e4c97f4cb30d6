//! Arbitrary text, with automatic format detection.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| densight_fuzz::text::decode_text(&[], data));
