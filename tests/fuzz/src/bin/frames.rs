//! Arbitrary bytes as a device stream, from deframing to the report.
#![no_main]

use densight::decode::frames::Deframer;
use densight::model::devices::{Devices, FrameClock};
use densight::model::{BatchSlice, ModelDescriptor};
use densight::types::{Batch, FieldRequest, Settings};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    process_stream(input);
    process_stream(&densight_fuzz::add_envelopes(input));
});

fn decode_stream(stream: &[u8], chunk_size: usize) -> Option<Batch> {
    let (mut deframer, mut batch) = (Deframer::default(), Batch::default());
    stream
        .chunks(chunk_size)
        .try_for_each(|bytes| deframer.push_bytes(bytes, &mut batch))
        .ok()?;
    Some(batch)
}

fn process_stream(stream: &[u8]) {
    let Some((batch, chunked_batch)) =
        decode_stream(stream, usize::MAX).zip(decode_stream(stream, 7))
    else {
        return;
    };
    assert_eq!(
        (batch.frames.len(), &batch.stats),
        (chunked_batch.frames.len(), &chunked_batch.stats)
    );
    if batch.frames.is_empty() {
        return;
    }
    let mut series_set = (ModelDescriptor::find_by_name("density")
        .unwrap()
        .create_series_set)(Settings::default())
    .unwrap();
    let (mut devices, mut request) = (Devices::default(), FieldRequest::default());
    series_set.extend_request(&mut request);
    for frame in batch.frames {
        let Ok(payload) = devices.receive_frame(&frame, &request, FrameClock::Recording) else {
            continue;
        };
        if let Some(batch) = payload.rows {
            series_set.buffer_rows(&make_full_slice(&batch, &request));
            series_set.flush_rows();
        }
        for (batch, update) in payload.updates {
            _ = series_set.apply_device_update(&make_full_slice(&batch, &request), &update);
        }
    }
    devices.build_reports();
    series_set.compute_reports();
}

fn make_full_slice<'a>(batch: &'a Batch, request: &'a FieldRequest) -> BatchSlice<'a> {
    BatchSlice {
        batch,
        request,
        rows: 0..batch.row_count,
        first_row_number: 1,
    }
}
