//! NMEA sentences.

#![no_main]

use densight::plan::input::Format;

libfuzzer_sys::fuzz_target!(|data: &[u8]| densight_fuzz::text::read(&[Format::Nmea], data));
