//! Access logs, StatsD, and the JSON records of Docker and journald.

#![no_main]

use densight::decode::Format;

libfuzzer_sys::fuzz_target!(|data: &[u8]| densight_fuzz::text::decode_text(
    &[Format::Access, Format::Statsd, Format::Container],
    data
));
