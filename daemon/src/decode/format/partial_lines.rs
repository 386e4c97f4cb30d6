//! Joins the fragments into which a container runtime splits a long line.
//!
//! CRI tags each fragment `P` but the last, which is `F`. Docker's `json-file` driver cuts a line every
//! 16 KiB, and ends only the last fragment's `log` with a newline. Both split stdout and stderr separately.

use std::ops::Range;

use memchr::memmem;

use crate::types::MAX_LINE_BYTES;

const DOCKER_FRAGMENT_BYTES: usize = 16 << 10;
const DOCKER_PREFIX: &[u8] = br#"{"log":""#;
/// The quotes in a message are escaped, so it cannot contain this.
const DOCKER_STREAM_KEY: &[u8] = br#"","stream":""#;
/// The lengths of an RFC 3339 timestamp, from whole seconds in UTC to nanoseconds with an offset.
const CRI_TIMESTAMP_LENGTHS: Range<usize> = 20..36;

/// The result of adding a line.
pub enum FragmentOutcome {
    /// The line is no part of a split line, and was not consumed.
    Unsplit,
    Incomplete,
    Complete(Vec<u8>),
    /// The start of a line that exceeds [`MAX_LINE_BYTES`].
    TooLong(Vec<u8>),
}

/// One record of a container's log.
struct Fragment {
    /// 0 for stdout and 1 for stderr.
    stream_index: usize,
    message: Range<usize>,
    /// The offset of CRI's `P` or `F`.
    tag_offset: Option<usize>,
    is_partial: bool,
}

/// The first record of a split line, with the later messages appended to its own.
#[derive(Clone, Debug, PartialEq, Eq)]
struct PendingLine {
    text: Vec<u8>,
    /// The text of the first record after its message.
    suffix: Vec<u8>,
}

/// The unterminated line of each stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PartialLines([Option<PendingLine>; 2]);

impl PartialLines {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    /// A cheap test that is true of every line that [`Self::push_line`] would consume.
    #[inline(always)]
    pub fn may_consume(&self, line: &[u8]) -> bool {
        line.len() > DOCKER_FRAGMENT_BYTES || line.get(10) == Some(&b'T') || !self.is_empty()
    }

    #[inline(never)]
    pub fn push_line(&mut self, line: &[u8]) -> FragmentOutcome {
        let Some(fragment) = parse_cri_fragment(line).or_else(|| parse_docker_fragment(line))
        else {
            return FragmentOutcome::Unsplit;
        };
        let slot = &mut self.0[fragment.stream_index];
        match slot {
            Some(pending) if pending.text.len() > MAX_LINE_BYTES => {}
            Some(pending) => pending.text.extend_from_slice(&line[fragment.message]),
            None if fragment.is_partial => {
                let (text, suffix) = line.split_at(fragment.message.end);
                let (mut text, suffix) = (text.to_vec(), suffix.to_vec());
                // A template of the joined line must not match later fragments.
                if let Some(offset) = fragment.tag_offset {
                    text[offset] = b'F';
                }
                *slot = Some(PendingLine { text, suffix });
            }
            None => return FragmentOutcome::Unsplit,
        }
        slot.take_if(|_| !fragment.is_partial)
            .map_or(FragmentOutcome::Incomplete, PendingLine::finish_line)
    }

    /// Removes an unterminated line at the end of the input.
    pub fn pop_line(&mut self) -> Option<FragmentOutcome> {
        self.0
            .iter_mut()
            .find_map(Option::take)
            .map(PendingLine::finish_line)
    }
}

impl PendingLine {
    fn finish_line(mut self) -> FragmentOutcome {
        self.text.append(&mut self.suffix);
        if self.text.len() > MAX_LINE_BYTES {
            FragmentOutcome::TooLong(self.text)
        } else {
            FragmentOutcome::Complete(self.text)
        }
    }
}

/// Returns the index of the stream whose name starts `text`, and the remainder.
fn split_stream_name(text: &[u8]) -> Option<(usize, &[u8])> {
    let strip_name = |(index, name): (usize, &[u8; 6])| Some((index, text.strip_prefix(name)?));
    [b"stdout", b"stderr"]
        .into_iter()
        .enumerate()
        .find_map(strip_name)
}

/// `2024-01-31T14:30:05.123456789Z stdout P message`
fn parse_cri_fragment(line: &[u8]) -> Option<Fragment> {
    let time_length =
        memchr::memchr(b' ', line).filter(|length| CRI_TIMESTAMP_LENGTHS.contains(length))?;
    let (stream_index, rest) = split_stream_name(&line[time_length + 1..])?;
    let ([b' ', tag @ (b'P' | b'F'), b' ', message @ ..] | [b' ', tag @ b'F', message @ ..]) = rest
    else {
        return None;
    };
    Some(Fragment {
        stream_index,
        message: line.len() - message.len()..line.len(),
        tag_offset: Some(line.len() - rest.len() + 1),
        is_partial: *tag == b'P',
    })
}

/// `{"log":"message\n","stream":"stdout","time":"2024-01-31T14:30:05.123456789Z"}`
fn parse_docker_fragment(line: &[u8]) -> Option<Fragment> {
    let start = DOCKER_PREFIX.len();
    let end = start + memmem::rfind(line.strip_prefix(DOCKER_PREFIX)?, DOCKER_STREAM_KEY)?;
    let (stream_index, _) = split_stream_name(&line[end + DOCKER_STREAM_KEY.len()..])?;
    let message: String = serde_json::from_slice(&line[start - 1..=end]).ok()?;
    // Log shippers strip the newline of complete lines, so the length must match too. Docker writes
    // each invalid byte as a replacement character of three bytes.
    let min_length = message.len() - 2 * message.matches(char::REPLACEMENT_CHARACTER).count();
    Some(Fragment {
        stream_index,
        message: start..end,
        tag_offset: None,
        is_partial: !message.ends_with('\n')
            && (min_length..=message.len()).contains(&DOCKER_FRAGMENT_BYTES),
    })
}
