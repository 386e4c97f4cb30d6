//! Searches 64 bytes at a time, with bit masks as results.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u8x32, u8x64};

/// The number of bytes that one mask covers.
pub const BLOCK_BYTES: usize = 64;

const ESCAPE: u8 = 0x1b;

/// The maximum number of rows that are decoded together.
pub const MAX_BLOCK_ROWS: usize = 256;

/// A byte range of a text for each row of a block.
#[derive(Clone)]
pub struct CellRanges {
    pub starts: [u32; MAX_BLOCK_ROWS],
    pub lengths: [u32; MAX_BLOCK_ROWS],
}

impl Default for CellRanges {
    fn default() -> Self {
        Self {
            starts: [0; _],
            lengths: [0; _],
        }
    }
}

impl CellRanges {
    #[inline(always)]
    pub fn get_range(&self, row: usize) -> Range<usize> {
        let start = self.starts[row % MAX_BLOCK_ROWS] as usize;
        start..start + self.lengths[row % MAX_BLOCK_ROWS] as usize
    }

    /// Sets the range of `row` to `range` of the line at `line_start`.
    #[inline(always)]
    pub fn set_range(&mut self, row: usize, line_start: usize, range: Range<usize>) {
        self.starts[row % MAX_BLOCK_ROWS] = (line_start + range.start) as u32;
        self.lengths[row % MAX_BLOCK_ROWS] = (range.end - range.start) as u32;
    }
}

/// One line, without its terminator.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// The line's bytes.
    pub bytes: &'a [u8],
    /// The line and the bytes after it, which allow full-block loads.
    padded: &'a [u8],
}

impl<'a> Line<'a> {
    /// Creates a line without trailing padding.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::within(bytes, 0, bytes.len())
    }

    /// The line at `start..end` of `text`.
    #[inline(always)]
    pub fn within(text: &'a [u8], start: usize, end: usize) -> Self {
        Self {
            bytes: &text[start..end],
            padded: &text[start..],
        }
    }

    /// Returns a mask for each of `needles`, whose bit `i` is set if it occurs at `offset + i`.
    #[inline(always)]
    pub fn compute_masks<const N: usize>(self, offset: usize, needles: [u8; N]) -> [u64; N] {
        self.compute_masks_at_level(Level::baseline(), offset, needles)
    }

    /// The same with the instructions of `level`, which the caller must have been dispatched to.
    #[inline(always)]
    pub fn compute_masks_at_level<const N: usize>(
        self,
        level: Level,
        offset: usize,
        needles: [u8; N],
    ) -> [u64; N] {
        let mut masks = Self::compute_padded_masks(level, &self.padded[offset..], needles);
        let length = self.bytes.len() - offset;
        let inside = if length < BLOCK_BYTES {
            (1 << length) - 1
        } else {
            u64::MAX
        };
        for mask in &mut masks {
            *mask &= inside;
        }
        masks
    }

    /// The same for the first block of `text`, whatever its lines.
    #[inline(always)]
    pub fn compute_padded_masks<const N: usize>(
        level: Level,
        text: &[u8],
        needles: [u8; N],
    ) -> [u64; N] {
        match text.first_chunk() {
            Some(block) => compute_block_masks(level, block, needles),
            None => compute_block_masks(level, &pad_block(text), needles),
        }
    }

    /// Whether each byte exceeds that of `min_bytes` by at most that of `tolerances`. Past the end of the
    /// line, the tolerances must admit any byte.
    #[inline(always)]
    pub fn is_within_tolerances<const N: usize>(
        self,
        min_bytes: &[u8; N],
        tolerances: &[u8; N],
    ) -> bool {
        match self.padded.first_chunk::<N>() {
            Some(bytes) => is_within_tolerances(bytes, min_bytes, tolerances),
            None => is_within_tolerances(self.bytes, min_bytes, tolerances),
        }
    }

    /// Returns the line's offset in the enclosing `text`.
    #[inline(always)]
    pub fn get_offset_in(self, text: &[u8]) -> usize {
        text.len() - self.padded.len()
    }

    /// Returns the end offset of `literal`, if it occurs at `start`.
    #[inline(always)]
    pub fn match_literal(self, start: usize, literal: &Literal) -> Option<usize> {
        let end = start + literal.length;
        let found = self.bytes.get(start..end)?;
        let is_equal = match self.padded[start..].first_chunk() {
            Some(&word) if literal.length <= size_of::<u128>() => literal.starts_word(word),
            _ => literal.equals_text(found),
        };
        is_equal.then_some(end)
    }

    /// Returns the distance from `start` to the first of `needles`, or else to the end of the line.
    #[inline(always)]
    pub fn find_distance_to<const N: usize>(self, start: usize, needles: [u8; N]) -> usize {
        let length = self.bytes.len() - start;
        let mut distance = 0;
        while distance < length {
            let Some(block) = self.padded[start + distance..].first_chunk::<16>() else {
                let rest = &self.bytes[start + distance..];
                return distance + split_while(rest, |byte| !needles.contains(&byte)).0.len();
            };
            let found = dispatch!(Level::baseline(), simd => {
                let block = u8x16::from_slice(simd, block);
                let mut found = block.simd_eq(needles[0]);
                for &byte in &needles[1..] {
                    found |= block.simd_eq(byte);
                }
                found.to_bitmask()
            });
            if found != 0 {
                return length.min(distance + found.trailing_zeros() as usize);
            }
            distance += block.len();
        }
        length
    }
}

/// A byte string for repeated comparison. Up to 16 bytes are compared without a loop.
pub struct Literal {
    length: usize,
    word: u128,
    mask: u128,
    /// The text, if it does not fit in `word`.
    long_text: Box<[u8]>,
}

impl Literal {
    pub fn new(text: &[u8]) -> Self {
        let (mut word, length) = ([0; size_of::<u128>()], text.len().min(size_of::<u128>()));
        word[..length].copy_from_slice(&text[..length]);
        Self {
            length: text.len(),
            word: u128::from_le_bytes(word),
            mask: u128::MAX.unbounded_shr(u128::BITS - 8 * length as u32),
            long_text: if text.len() > length {
                text.into()
            } else {
                Box::default()
            },
        }
    }

    #[inline(always)]
    fn starts_word(&self, word: [u8; size_of::<u128>()]) -> bool {
        (u128::from_le_bytes(word) ^ self.word) & self.mask == 0
    }

    /// If `text` starts with this literal and then has one of `needles`, returns the range between them.
    /// It has no loop, so `None` may also mean that the literal or the range is long.
    #[inline(always)]
    pub fn find_short_value<const N: usize>(
        &self,
        level: Level,
        text: &[u8],
        needles: [u8; N],
    ) -> Option<Range<usize>> {
        let (word, start) = (*text.first_chunk::<48>()?.first_chunk()?, self.length);
        if start > word.len() || !self.starts_word(word) {
            return None;
        }
        let found = dispatch!(level, simd => {
            let block = u8x32::from_slice(simd, &text[start..start + 32]);
            let mut found = block.simd_eq(needles[0]);
            for &byte in &needles[1..] {
                found |= block.simd_eq(byte);
            }
            found.to_bitmask()
        });
        (found != 0).then(|| start..start + found.trailing_zeros() as usize)
    }

    #[inline(never)]
    fn equals_text(&self, text: &[u8]) -> bool {
        match self.word.to_le_bytes().get(..self.length) {
            Some(short_text) => text == short_text,
            None => *text == *self.long_text,
        }
    }
}

#[cold]
fn pad_block(bytes: &[u8]) -> [u8; BLOCK_BYTES] {
    let mut block = [0; BLOCK_BYTES];
    block[..bytes.len()].copy_from_slice(bytes);
    block
}

#[inline(always)]
fn compute_block_masks<const N: usize>(
    level: Level,
    block: &[u8; BLOCK_BYTES],
    needles: [u8; N],
) -> [u64; N] {
    dispatch!(level, simd => {
        let block = u8x64::from_slice(simd, block);
        let mut masks = [0; N];
        for (mask, byte) in masks.iter_mut().zip(needles) {
            *mask = block.simd_eq(byte).to_bitmask();
        }
        masks
    })
}

/// Whether each of `bytes` is from its minimum to its minimum plus its tolerance. There is no early
/// exit, so that the loop is vectorised.
#[inline(always)]
pub fn is_within_tolerances(bytes: &[u8], min_bytes: &[u8], tolerances: &[u8]) -> bool {
    let bounds = min_bytes.iter().zip(tolerances);
    let excesses = bytes
        .iter()
        .zip(bounds)
        .map(|(byte, (min, tolerance))| byte.wrapping_sub(*min).saturating_sub(*tolerance));
    excesses.fold(0, |any, excess| any | excess) == 0
}

/// Clears the lowest set bit of `mask` and returns its index.
#[inline(always)]
pub fn pop_lowest_bit(mask: &mut u64) -> usize {
    let bit_index = mask.trailing_zeros() as usize;
    *mask &= mask.wrapping_sub(1);
    bit_index
}

/// Returns the offsets of the bits that `mask_at` sets for each block of `bytes`.
#[inline(always)]
pub fn index_blocks(
    bytes: Range<usize>,
    index: &mut Vec<u32>,
    mut mask_at: impl FnMut(usize) -> u64,
) -> &[u32] {
    let mut count = 0;
    for offset in (0..bytes.len()).step_by(BLOCK_BYTES) {
        if index.len() < count + BLOCK_BYTES {
            index.resize(2 * count + BLOCK_BYTES, 0);
        }
        let mut mask = mask_at(offset);
        let entries = &mut index[count..count + BLOCK_BYTES];
        count += mask.count_ones() as usize;
        // Writing up to three extra entries is cheaper than a branch per entry.
        for four in entries.as_chunks_mut::<4>().0 {
            for entry in four {
                *entry = (bytes.start + offset + pop_lowest_bit(&mut mask)) as u32;
            }
            if mask == 0 {
                break;
            }
        }
    }
    &index[..count]
}

/// The lines of a text in which each ends with LF, CR or both.
#[derive(Clone)]
pub struct Lines<'a> {
    text: &'a [u8],
    /// The offset of the next line.
    start: usize,
    /// The LF offset of each remaining line.
    ends: &'a [u32],
    /// The offset of the first CR or ESC. Most texts have neither.
    first_control: Option<usize>,
}

impl<'a> Lines<'a> {
    /// Stores all line ends in `index` first, which avoids an unpredictable branch per line.
    pub fn new(text: &'a mut [u8], index: &'a mut Vec<u32>) -> Self {
        let first_control = memchr::memchr2(b'\r', ESCAPE, text);
        if let Some(offset) = first_control {
            normalize_line_ends(&mut text[offset..]);
        }
        let text = &*text;
        let ends = dispatch!(Level::new(), simd => {
            index_blocks(0..text.len(), index, #[inline(always)] |offset| {
                Line::new(text).compute_masks_at_level(simd.level(), offset, [b'\n'])[0]
            })
        });
        Self {
            text,
            start: 0,
            ends,
            first_control,
        }
    }

    /// Whether the text has an ANSI escape sequence.
    pub fn has_escapes(&self) -> bool {
        (self.first_control)
            .is_some_and(|offset| memchr::memchr(ESCAPE, &self.text[offset..]).is_some())
    }

    /// Writes the ranges of the next `max_count` lines, or of all that remain, and returns their number.
    pub fn peek_ranges(&self, max_count: usize, ranges: &mut CellRanges) -> usize {
        let (start, ends) = self.peek_line_ends(max_count);
        let CellRanges { starts, lengths } = ranges;
        starts[0] = start as u32;
        for (start, end) in starts[1..].iter_mut().zip(ends) {
            *start = end + 1;
        }
        for ((length, start), end) in lengths.iter_mut().zip(starts).zip(ends) {
            *length = end - *start;
        }
        if self.first_control.is_some() {
            for (length, &end) in lengths.iter_mut().zip(ends) {
                *length -= u32::from(self.text[..end as usize].ends_with(b"\r"));
            }
        }
        ends.len()
    }

    /// Returns the offset of the next line, and the LF offsets of the next `count` lines.
    pub fn peek_line_ends(&self, count: usize) -> (usize, &'a [u32]) {
        (self.start, &self.ends[..count.min(self.ends.len())])
    }

    /// Returns the whole text, including consumed lines.
    pub fn text(&self) -> &'a [u8] {
        self.text
    }

    /// Skips `count` lines.
    pub fn advance(&mut self, count: usize) {
        let (passed, ends) = self.ends.split_at(count);
        self.start = passed.last().map_or(self.start, |&end| end as usize + 1);
        self.ends = ends;
    }
}

impl<'a> Iterator for Lines<'a> {
    type Item = Line<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Line<'a>> {
        let end = *self.ends.split_off_first()? as usize;
        let mut line = Line::within(self.text, self.start, end);
        self.start = end + 1;
        if let [rest @ .., b'\r'] = line.bytes {
            line.bytes = rest;
        }
        Some(line)
    }
}

/// Replaces each CR that is not followed by LF with LF.
fn normalize_line_ends(text: &mut [u8]) {
    let Some(first) = memchr::memchr(b'\r', text) else {
        return;
    };
    let pairs = text[first..].iter().zip(&text[first + 1..]);
    if pairs.fold(false, |found, (&a, &b)| {
        found | ((a == b'\r') & (b != b'\n'))
    }) {
        for offset in first..text.len() - 1 {
            if text[offset] == b'\r' && text[offset + 1] != b'\n' {
                text[offset] = b'\n';
            }
        }
    }
    if let [.., last @ b'\r'] = text {
        *last = b'\n';
    }
}

/// Returns a padded copy of `line` in `plain`, without ANSI escape sequences.
pub fn strip_escapes<'a>(mut line: &[u8], plain: &'a mut Vec<u8>) -> Line<'a> {
    plain.clear();
    while let Some(offset) = memchr::memchr(ESCAPE, line) {
        plain.extend_from_slice(&line[..offset]);
        line = &line[offset + 1..];
        if let [b'[', sequence @ ..] = line {
            let parameters = sequence
                .iter()
                .take_while(|byte| (0x20..0x40).contains(*byte));
            line = sequence.get(parameters.count() + 1..).unwrap_or_default();
        }
    }
    plain.extend_from_slice(line);
    let length = plain.len();
    plain.extend([0; BLOCK_BYTES]);
    Line::within(plain, 0, length)
}

/// Splits `text` after its leading bytes that pass `test`.
#[inline(always)]
pub fn split_while(text: &[u8], predicate: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(
        text.iter()
            .position(|&byte| !predicate(byte))
            .unwrap_or(text.len()),
    )
}

/// Whether `text` is one of `words`, in any case.
pub fn is_one_of(text: &[u8], words: &[&str]) -> bool {
    words
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}
