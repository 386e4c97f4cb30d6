//! JSON Lines, compared with `serde_json`.

#![no_main]

use densight::decode::Format;
use densight_fuzz::text::harness::DecodeJob;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    densight_fuzz::text::decode_text(&[Format::Json], data);

    let line = data
        .get(1..)
        .and_then(|text| text.split(|byte| b"\r\n".contains(byte)).next());
    let line = line.unwrap_or_default();
    let shallow = line.iter().filter(|byte| b"{[".contains(byte)).count() < 32;
    let object = serde_json::from_slice::<Value>(line)
        .ok()
        .filter(|_| shallow);
    if let Some(expected) = object.and_then(|object| object.get("t")?.as_f64()) {
        let mut job = DecodeJob::new(&["t"]);
        job.options.format = Some(Format::Json);
        let value = job.decode_whole_and_chunked(line, 7).rows[0].values["t"].unwrap();
        // serde_json does not round correctly by default.
        assert!((value - expected).abs() <= 1e-14 * expected.abs() + 1e-300);
    }
});
