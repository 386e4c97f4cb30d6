//! InfluxDB line protocol.

#![no_main]

use densight::decode::Format;

libfuzzer_sys::fuzz_target!(|data: &[u8]| densight_fuzz::text::decode_text(
    &[Format::Influx],
    data
));
