//! Helpers shared by the fuzz targets for text formats.

#[path = "../../../daemon/tests/decode/harness.rs"]
pub mod harness;

use densight::decode::Format;
use harness::DecodeJob;

/// Decodes `data` in one of `formats`, or with format detection if `formats` is empty.
///
/// Nothing may panic, and the rows must not depend on chunk boundaries. The first byte selects
/// the flags. The text is repeated, since the fast paths start only after several lines.
pub fn decode_text(formats: &[Format], data: &[u8]) {
    let [flags, text @ ..] = data else {
        return;
    };
    let has_flag = |bit: u8| flags >> bit & 1 == 1;
    let mut job = DecodeJob::new([&[][..], &["t"], &["t", "h"], &["2"]][usize::from(flags & 3)]);
    job.is_finite = has_flag(2);
    job.request
        .labels
        .extend(has_flag(3).then(|| "k".to_owned()));
    job.request.time = has_flag(4).then(|| "time".to_owned());
    job.request.detects_time = has_flag(5);
    job.options.fold_ids = has_flag(5);
    job.options
        .missing
        .extend(has_flag(5).then(|| "1".to_owned()));
    job.options.format = formats.iter().cycle().nth(usize::from(flags >> 6)).copied();
    job.decode_whole_and_chunked(&text.repeat(if text.len() < 40 { 8 } else { 3 }), 7);
}

/// Decodes a one-row table with `text` in column `t`.
pub fn decode_cell(job: &DecodeJob, text: &[u8]) -> Option<harness::Row> {
    let table = [b"n\tt\n1\t", text, b"\n"].concat();
    job.decode_whole_and_chunked(&table, 7).rows.pop()
}
