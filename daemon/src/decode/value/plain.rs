//! The SWAR parser for plain decimal numbers.

use densight_core::simd::dispatch_closure;

use crate::decode::scan::{CellRanges, MAX_BLOCK_ROWS};

const BYTE_BROADCAST: u64 = u64::MAX / 0xff;

/// The `mark` that accepts only integers, since no line contains it.
pub const NO_MARK: u8 = b'\n';

/// Reads an optional minus sign, digits and at most one decimal `mark`, correctly rounded.
///
/// `None` means that the text needs the general number parser.
#[inline(always)]
pub fn parse(text: &[u8], mark: u8) -> Option<f64> {
    parse_decimal(text, mark).or_else(|| parse_long(text, mark))
}

/// Like [`parse`], for at most 16 bytes without an exponent or spaces.
#[inline(always)]
pub fn parse_decimal(text: &[u8], mark: u8) -> Option<f64> {
    let length = text.len() as u64;
    let (whole, scale) = if length > 8 {
        parse_medium(
            load_word(&text[..8]),
            load_word(&text[text.len() - 8..]),
            length,
            mark,
        )
    } else {
        parse_short(load_word(text), length, mark)
    };
    (!whole.is_nan()).then(|| whole / scale)
}

/// Cells that are converted together with SIMD.
pub struct NumberBlock {
    pub cells: CellRanges,
    /// The first eight bytes from each cell's start.
    words: [u64; MAX_BLOCK_ROWS],
    values: [f64; MAX_BLOCK_ROWS],
    scales: [f64; MAX_BLOCK_ROWS],
}

impl Default for NumberBlock {
    fn default() -> Self {
        Self {
            cells: CellRanges::default(),
            words: [0; _],
            values: [0.0; _],
            scales: [0.0; _],
        }
    }
}

impl NumberBlock {
    /// Converts the first `count` cells like [`parse`], or else with `parse_other`, which also takes
    /// the cell's index. Stops at the first cell that both reject.
    pub fn convert_cells(
        &mut self,
        text: &[u8],
        count: usize,
        mark: u8,
        mut parse_other: impl FnMut(usize, &[u8]) -> Option<f64>,
    ) -> &[f64] {
        load_words(text, &self.cells.starts[..count], &mut self.words);
        let cells = self.words[..count].iter().zip(&self.cells.lengths);
        let (values, scales) = (&mut self.values[..count], &mut self.scales);
        let any_failed = dispatch_closure(
            #[inline(always)]
            || {
                // The divisions have their own loop, where their latencies overlap.
                for ((value, scale), (&word, &length)) in
                    values.iter_mut().zip(&mut *scales).zip(cells)
                {
                    (*value, *scale) = parse_short(word, length.into(), mark);
                }
                let mut failed = false;
                for (value, scale) in values.iter_mut().zip(scales) {
                    *value /= *scale;
                    failed |= value.is_nan();
                }
                failed
            },
        );
        let any_failed = any_failed && self.convert_medium(text, count, mark);
        for index in (0..count).take_while(|_| any_failed) {
            if self.values[index].is_nan() {
                let cell = &text[self.cells.get_range(index)];
                match parse_other(index, cell).or_else(|| parse_long(cell, mark)) {
                    Some(value) => self.values[index] = value,
                    None => return &self.values[..index],
                }
            }
        }
        &self.values[..count]
    }

    /// Converts the cells of 9 to 16 bytes. Returns whether any cell remains unconverted.
    fn convert_medium(&mut self, text: &[u8], count: usize, mark: u8) -> bool {
        let lengths = &self.cells.lengths[..count];
        if !lengths.iter().any(|length| (9..=16).contains(length)) {
            return true;
        }
        let mut tails = [0; MAX_BLOCK_ROWS];
        for ((tail, &start), &length) in tails.iter_mut().zip(&self.cells.starts).zip(lengths) {
            let last = text[..(start + length) as usize].last_chunk();
            *tail = last.map_or(0, |&bytes| u64::from_le_bytes(bytes));
        }
        let cells = self.words.iter().zip(&tails).zip(lengths);
        let values = &mut self.values;
        dispatch_closure(
            #[inline(always)]
            || {
                let mut failed = false;
                for (value, ((&head, &tail), &length)) in values.iter_mut().zip(cells) {
                    let (whole, scale) = parse_medium(head, tail, length.into(), mark);
                    *value = if length > 8 { whole / scale } else { *value };
                    failed |= value.is_nan();
                }
                failed
            },
        )
    }

    /// Returns the converted numbers.
    pub fn values(&self) -> &[f64] {
        &self.values
    }
}

/// Loads the eight bytes of `text` at each of `starts`, which ascend.
#[inline(always)]
pub(super) fn load_words(text: &[u8], starts: &[u32], words: &mut [u64]) {
    let mut count = 0;
    if let Some(max_start) = text.len().checked_sub(size_of::<u64>()) {
        count = starts.len();
        while starts[..count]
            .last()
            .is_some_and(|&start| start as usize > max_start)
        {
            count -= 1;
        }
        for (word, &start) in words.iter_mut().zip(&starts[..count]) {
            // Clamping replaces a branch, so that the loop is unrolled.
            let bytes = text[max_start.min(start as usize)..].first_chunk();
            *word = bytes.map_or(0, |&bytes| u64::from_le_bytes(bytes));
        }
    }
    for (word, &start) in words[count..].iter_mut().zip(&starts[count..]) {
        *word = load_word(&text[start as usize..]);
    }
}

/// Up to eight characters that should be digits and at most one mark.
struct Digits {
    /// The integer value of the digits, ignoring the mark.
    whole: f64,
    /// Ten to the power of the number of fraction digits.
    scale: f64,
    has_mark: bool,
    is_valid: bool,
}

impl Digits {
    /// The first character is the lowest byte of `word`.
    #[inline(always)]
    fn read(word: u64, length: u64, mark: u8) -> Self {
        // Each byte becomes its digit, and the last character the highest byte, after leading zeros.
        let digits = word ^ (BYTE_BROADCAST * u64::from(b'0'));
        let digits = digits << (length.wrapping_neg().wrapping_mul(8) & 63);
        let others =
            (digits.wrapping_add(BYTE_BROADCAST * 0x76) | digits) & (BYTE_BROADCAST * 0x80);
        // The lowest bit of the mark's byte, the bytes before it, and those after it.
        let (at_mark, has_mark) = (others >> 7, others != 0);
        let before = at_mark.wrapping_sub(has_mark.into());
        let after = !(others << 1).wrapping_sub(has_mark.into());
        Self {
            whole: whole((digits & before) << 8 | digits & after),
            scale: [
                (0x00ff_00ff_00ff_00ff, 1e1),
                (0x0000_ffff_0000_ffff, 1e2),
                (0xffff_ffff, 1e4),
            ]
            .map(|(bytes, factor)| if at_mark & bytes == 0 { 1.0 } else { factor })
            .iter()
            .product(),
            has_mark,
            is_valid: (others & others.wrapping_sub(1) == 0)
                & ((digits ^ (BYTE_BROADCAST * u64::from(mark ^ b'0'))) & !before & !after == 0),
        }
    }

    /// Parses the start of a number, and returns 1 for a minus sign, which becomes a leading zero.
    #[inline(always)]
    fn read_signed(word: u64, length: u64, mark: u8) -> (Self, u64) {
        let negative = u64::from(word & 0xff == u64::from(b'-'));
        let unsigned = word.wrapping_add(negative * u64::from(b'0' - b'-'));
        (Self::read(unsigned, length, mark), negative)
    }
}

/// Parses up to 8 bytes. It is branchless, so that a loop over it vectorises.
#[inline(always)]
fn parse_short(word: u64, length: u64, mark: u8) -> Fraction {
    let (digits, negative) = Digits::read_signed(word, length, mark);
    let fits = (length <= 8) & (length > negative + u64::from(digits.has_mark));
    create_fraction(digits.whole, digits.scale, negative, fits & digits.is_valid)
}

/// Parses 9 to 16 bytes, given the first 8 and the last 8.
#[inline(always)]
fn parse_medium(head: u64, tail: u64, length: u64, mark: u8) -> Fraction {
    let (head, negative) = Digits::read_signed(head, length.wrapping_sub(8), mark);
    let tail = Digits::read(tail, 8, mark);
    // Exact, except for 16 digits without a mark, which are rounded once.
    let whole = head.whole * if tail.has_mark { 1e7 } else { 1e8 } + tail.whole;
    let scale = if head.has_mark {
        head.scale * 1e8
    } else {
        tail.scale
    };
    let fits = (length <= 16) & !(head.has_mark & tail.has_mark);
    create_fraction(whole, scale, negative, fits & head.is_valid & tail.is_valid)
}

/// A numerator, or NaN, and a denominator. Both are exact, so their quotient is the nearest float.
type Fraction = (f64, f64);

#[inline(always)]
fn create_fraction(whole: f64, scale: f64, negative: u64, is_valid: bool) -> Fraction {
    let invalid_bits = if is_valid { 0 } else { u64::MAX };
    (
        f64::from_bits(whole.to_bits() | negative << 63 | invalid_bits),
        scale,
    )
}

/// Loads up to 8 bytes, little-endian, with overlapping loads instead of a loop.
#[inline(always)]
pub(super) fn load_word(text: &[u8]) -> u64 {
    let length = text.len();
    if let (Some(first), Some(last)) = (text.first_chunk(), text.last_chunk()) {
        let (first, last) = (u32::from_le_bytes(*first), u32::from_le_bytes(*last));
        return u64::from(first) | u64::from(last) << ((8 * (length - 4)) & 63);
    }
    let byte = |at: usize| u64::from(text[at]) << (8 * at);
    if length > 0 {
        byte(0) | byte(length / 2) | byte(length - 1)
    } else {
        0
    }
}

/// Eight digits, a byte each, combined in pairs, fours and eights.
#[inline(always)]
fn whole(digits: u64) -> f64 {
    // Shifts and 32-bit products vectorise, unlike 64-bit products and conversions.
    let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00ff_00ff_00ff_00ff;
    let [low, high] = [pairs as u32, (pairs >> 32) as u32]
        .map(|pairs| (u64::from(pairs) * (100 << 16 | 1)) >> 16 & 0xffff);
    const TWO_TO_52: f64 = (1_u64 << 52) as f64;
    f64::from_bits(TWO_TO_52.to_bits() | (low * 10_000 + high)) - TWO_TO_52
}

#[inline(never)]
fn parse_long(text: &[u8], mark: u8) -> Option<f64> {
    let text = text.trim_ascii();
    if !text.last()?.is_ascii_digit() || (mark != b'.' && text.contains(&b'.')) {
        return None;
    }
    fast_float2::parse(text)
        .ok()
        .filter(|value: &f64| value.is_finite())
}
