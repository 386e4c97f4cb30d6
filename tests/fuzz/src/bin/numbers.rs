//! Numbers, units and durations, compared with the standard library's parser.

#![no_main]

use densight_fuzz::text::harness::DecodeJob;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let row = densight_fuzz::text::decode_cell(&DecodeJob::new(&["t"]), data);
    let expected = str::from_utf8(data)
        .ok()
        .and_then(|text| text.parse::<f64>().ok());
    if let Some(expected) = expected.filter(|value| value.is_finite()) {
        assert_eq!(row.unwrap().values["t"], Some(expected));
    }
});
