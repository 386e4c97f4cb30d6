//! Parses timestamps that share their minute with the previous one by reading only the seconds.

use super::{TimestampError, TimestampParser};
use crate::decode::scan::{CellRanges, Line, split_while};
use densight_core::simd::dispatch_closure;

/// Longer timestamps are parsed in full each time.
const MAX_CACHED_BYTES: usize = 64;
const MAX_FRACTION_DIGITS: usize = 9;

/// The shape of the previous timestamp, and the time of its minute.
#[derive(Default)]
pub struct TimestampCache {
    minute: Option<Minute>,
}

#[derive(Clone, Copy)]
struct Minute {
    length: usize,
    /// The lowest value of each byte, and how much higher it may be. Only the seconds vary.
    min_bytes: [u8; MAX_CACHED_BYTES],
    tolerances: [u8; MAX_CACHED_BYTES],
    seconds_offset: usize,
    fraction_digit_count: usize,
    /// Ten to the power of `fraction_digit_count`.
    scale: f64,
    unix_seconds: f64,
}

impl TimestampCache {
    /// Parses `text`. A hit and a miss give the same result, so it is independent of chunk boundaries.
    #[inline(always)]
    pub fn parse_timestamp(
        &mut self,
        parser: &mut TimestampParser,
        text: Line,
    ) -> Result<f64, TimestampError> {
        let cached_time = self
            .minute
            .as_ref()
            .and_then(|minute| minute.parse_timestamp(text));
        match cached_time.or_else(|| parser.parse_plain_count(text.bytes)) {
            Some(time) => Ok(time),
            None => self.parse_new_minute(parser, text),
        }
    }

    /// Fills `times` from the `cells` of `text`. Returns the number of cells before an invalid one.
    pub fn parse_column(
        &mut self,
        parser: &mut TimestampParser,
        text: &[u8],
        cells: &CellRanges,
        times: &mut [f64],
    ) -> usize {
        let get_cell = |row| {
            let range = cells.get_range(row);
            Line::within(text, range.start, range.end)
        };
        let mut row = 0;
        dispatch_closure(
            #[inline(always)]
            || {
                while row < times.len() {
                    // A copy keeps the shape in registers.
                    if let Some(minute) = self.minute {
                        while row < times.len()
                            && let Some(time) = minute.parse_timestamp(get_cell(row))
                        {
                            (times[row], row) = (time, row + 1);
                        }
                    }
                    if row < times.len() {
                        let Ok(time) = self.parse_timestamp(parser, get_cell(row)) else {
                            break;
                        };
                        (times[row], row) = (time, row + 1);
                    }
                }
            },
        );
        row
    }

    #[inline(never)]
    fn parse_new_minute(
        &mut self,
        parser: &mut TimestampParser,
        text: Line,
    ) -> Result<f64, TimestampError> {
        self.minute = Minute::new(parser, text.bytes);
        match self
            .minute
            .as_ref()
            .and_then(|minute| minute.parse_timestamp(text))
        {
            Some(time) => Ok(time),
            None => parser.parse_timestamp(text.bytes),
        }
    }
}

impl Minute {
    /// Parses `text` with zeros for its seconds, if it has `:MM:SS` or `:MM:SS.fff`.
    fn new(parser: &mut TimestampParser, text: &[u8]) -> Option<Self> {
        let seconds_offset = memchr::memrchr_iter(b':', text)
            .find(|&colon| colon >= 3 && text[colon - 3] == b':')?
            + 1;
        let (seconds, suffix) = split_while(&text[seconds_offset..], |byte| {
            matches!(byte, b'0'..=b'9' | b'.' | b',')
        });
        let fraction = match seconds {
            [b'0'..=b'5', b'0'..=b'9'] => &[],
            [b'0'..=b'5', b'0'..=b'9', b'.' | b',', fraction @ ..] => fraction,
            _ => return None,
        };
        if text.len() > MAX_CACHED_BYTES
            || fraction.len() > MAX_FRACTION_DIGITS
            || !fraction.iter().all(u8::is_ascii_digit)
            || suffix.starts_with(b":")
        {
            return None;
        }
        let (mut min_bytes, mut tolerances) = ([0; MAX_CACHED_BYTES], [u8::MAX; MAX_CACHED_BYTES]);
        min_bytes[..text.len()].copy_from_slice(text);
        tolerances[..text.len()].fill(0);
        for offset in (seconds_offset..seconds_offset + seconds.len())
            .filter(|&offset| text[offset].is_ascii_digit())
        {
            (min_bytes[offset], tolerances[offset]) =
                (b'0', if offset == seconds_offset { 5 } else { 9 });
        }
        Some(Self {
            unix_seconds: parser.parse_timestamp(&min_bytes[..text.len()]).ok()?,
            length: text.len(),
            min_bytes,
            tolerances,
            seconds_offset,
            fraction_digit_count: fraction.len(),
            scale: f64::from(10_u32.pow(fraction.len() as u32)),
        })
    }

    #[inline(always)]
    fn parse_timestamp(&self, text: Line) -> Option<f64> {
        if text.bytes.len() != self.length
            || !text.is_within_tolerances(&self.min_bytes, &self.tolerances)
        {
            return None;
        }
        let append_digit = |number: i64, digit: &u8| 10 * number + i64::from(digit & 0xf);
        let (whole, rest) = text.bytes[self.seconds_offset..].split_first_chunk::<2>()?;
        let whole = whole.iter().fold(0, append_digit);
        let count = match rest.get(1..=self.fraction_digit_count) {
            // Milliseconds are the usual case, and need no loop.
            Some(digits @ [_, _, _]) => digits.iter().fold(whole, append_digit),
            digits => digits.unwrap_or_default().iter().fold(whole, append_digit),
        };
        Some(self.unix_seconds + count as f64 / self.scale)
    }
}
