//! Dates and times.

#![no_main]

use densight_fuzz::text::harness::DecodeJob;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut job = DecodeJob::new(&["n"]);
    job.request.time = Some("t".into());
    if let Some(row) = densight_fuzz::text::decode_cell(&job, data) {
        assert!(row.time.unwrap().is_finite());
    }
});
