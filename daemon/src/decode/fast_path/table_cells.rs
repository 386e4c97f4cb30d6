//! Locates the cells of a block of table rows.
//!
//! A short row has bit masks of the edges of its cells, so that cells which are not requested cost almost
//! nothing. A block with a longer row has an index of all its cells.

use fearless_simd::{Level, Simd, dispatch};

use crate::decode::format::{Delimiter, Table};
use crate::decode::scan::{BLOCK_BYTES, CellRanges, Line, Lines, MAX_BLOCK_ROWS, index_blocks};
use densight_core::simd::dispatch_closure;

/// A mask also has a bit for the terminator of its row.
const MAX_MASKED_ROW_BYTES: u32 = BLOCK_BYTES as u32 - 1;
/// This many masks stay in vector registers.
const MASK_GROUP_LENGTH: usize = 16;

/// The cells of consecutive rows.
pub struct TableCells {
    /// The rows, without their terminators. A row with masks starts at the text of its first cell.
    pub rows: CellRanges,
    width: usize,
    method: Method,
    /// A bit for the first byte of each cell, and one for the byte after it.
    start_masks: [u64; MAX_BLOCK_ROWS],
    end_masks: [u64; MAX_BLOCK_ROWS],
    /// The offset of the delimiter or LF after each cell.
    cell_ends: Vec<u32>,
}

#[derive(Clone, Copy)]
enum Method {
    WholeRows,
    Masks,
    Index,
}

impl Default for TableCells {
    fn default() -> Self {
        Self {
            rows: CellRanges::default(),
            width: 0,
            method: Method::WholeRows,
            start_masks: [0; _],
            end_masks: [0; _],
            cell_ends: Vec::new(),
        }
    }
}

impl TableCells {
    /// Splits at most `max_count` of `lines`. Returns their number, which ends before a line that has
    /// another width or needs the general splitter.
    pub fn split_rows(&mut self, lines: &Lines, max_count: usize, table: &Table) -> usize {
        let count = lines.peek_ranges(max_count, &mut self.rows);
        self.width = table.width;
        let delimiter = match table.delimiter {
            Delimiter::None => {
                self.method = Method::WholeRows;
                return count;
            }
            Delimiter::Byte(byte) => Some(byte),
            _ => None,
        };
        let max_length = self.rows.lengths[..count].iter().copied().max();
        if max_length.is_none_or(|length| length <= MAX_MASKED_ROW_BYTES) {
            self.method = Method::Masks;
            return match delimiter {
                Some(byte) => self.compute_masks::<false>(lines.text(), count, byte),
                None => self.compute_masks::<true>(lines.text(), count, b' '),
            };
        }
        self.method = Method::Index;
        let (start, line_ends) = lines.peek_line_ends(count);
        let text = Line::within(lines.text(), start, line_ends[count - 1] as usize + 1);
        find_cell_ends(text, start, delimiter, &mut self.cell_ends)
            .chunks_exact(table.width)
            .zip(line_ends)
            .take_while(|(cells, end)| cells.last() == Some(end))
            .count()
    }

    fn compute_masks<const IS_WHITESPACE: bool>(
        &mut self,
        text: &[u8],
        count: usize,
        delimiter: u8,
    ) -> usize {
        let (CellRanges { starts, lengths }, width) = (&mut self.rows, self.width as u32);
        let rows = starts[..count].iter_mut().zip(lengths);
        let masks = self.start_masks.iter_mut().zip(&mut self.end_masks);
        dispatch!(Level::new(), simd => {
            for (row, ((start, length), (start_mask, end_mask))) in rows.zip(masks).enumerate() {
                let end_bit = 1 << (*length % u64::BITS);
                let [delimiters, quotes, tabs] = Line::compute_padded_masks(simd.level(), &text[*start as usize..], [delimiter, b'"', b'\t']);
                let (delimiters, quotes) = (delimiters & (end_bit - 1), quotes & (end_bit - 1));
                let mut edges = [delimiters << 1 | 1, delimiters | end_bit];
                if IS_WHITESPACE || quotes != 0 {
                    edges = if IS_WHITESPACE {
                        let words = !(delimiters | tabs) & (end_bit - 1);
                        if quotes == 0 { [words & !(words << 1), (words << 1) & !words] } else { [0; 2] }
                    } else {
                        find_quoted_edges(delimiters, quotes, end_bit)
                    };
                    let offset = edges[0].trailing_zeros() % u64::BITS;
                    (*start, edges) = (*start + offset, edges.map(|mask| mask >> offset));
                }
                [*start_mask, *end_mask] = edges;
                if end_mask.count_ones() != width {
                    return row;
                }
            }
            count
        })
    }

    /// Writes the range of `column` in each of the first `count` rows.
    pub fn locate_column(&self, column: usize, count: usize, cells: &mut CellRanges) {
        let rows = &self.rows;
        match self.method {
            Method::WholeRows => {
                cells.starts[..count].copy_from_slice(&rows.starts[..count]);
                cells.lengths[..count].copy_from_slice(&rows.lengths[..count]);
            }
            Method::Masks => dispatch_closure(
                #[inline(always)]
                || {
                    let [start_groups, end_groups] = [&self.start_masks, &self.end_masks]
                        .map(|masks| masks.as_chunks::<MASK_GROUP_LENGTH>().0);
                    for index in 0..count.min(MAX_BLOCK_ROWS).div_ceil(MASK_GROUP_LENGTH) {
                        let (mut start_masks, mut end_masks) =
                            (start_groups[index], end_groups[index]);
                        for _ in 0..column {
                            for lane in 0..MASK_GROUP_LENGTH {
                                start_masks[lane] &= start_masks[lane].wrapping_sub(1);
                                end_masks[lane] &= end_masks[lane].wrapping_sub(1);
                            }
                        }
                        for lane in 0..MASK_GROUP_LENGTH {
                            let row = index * MASK_GROUP_LENGTH + lane;
                            let offset = start_masks[lane].trailing_zeros();
                            cells.starts[row] = rows.starts[row] + offset;
                            cells.lengths[row] =
                                end_masks[lane].trailing_zeros().wrapping_sub(offset);
                        }
                    }
                },
            ),
            Method::Index => {
                for (row, ends) in (0..count).zip(self.cell_ends.chunks_exact(self.width)) {
                    let start = column
                        .checked_sub(1)
                        .map_or(rows.starts[row], |before| ends[before] + 1);
                    let end = ends[column].min(rows.starts[row] + rows.lengths[row]);
                    (cells.starts[row], cells.lengths[row]) = (start, end - start);
                }
            }
        }
    }
}

/// Returns the start and end masks of a row with `quotes`, or zeros unless each pair of them encloses a whole cell.
#[inline(always)]
fn find_quoted_edges(delimiters: u64, quotes: u64, end_bit: u64) -> [u64; 2] {
    // The parity of the quotes up to each byte.
    let inside = [1, 2, 4, 8, 16, 32]
        .iter()
        .fold(quotes, |parity, shift| parity ^ (parity << shift));
    let (opening, closing, delimiters) = (quotes & inside, quotes & !inside, delimiters & !inside);
    let (starts, ends) = (delimiters << 1 | 1, delimiters | end_bit);
    if (opening & !starts) | ((closing << 1) & !ends) | (inside & end_bit) != 0 {
        return [0; 2];
    }
    [
        (starts ^ opening) | (opening << 1),
        (ends ^ (closing << 1)) | closing,
    ]
}

/// Returns the offset of each delimiter and LF in `lines`, which begin at `start`, up to the first
/// byte that needs the general splitter. Without a `delimiter`, spaces separate the cells.
fn find_cell_ends<'a>(
    lines: Line,
    start: usize,
    delimiter: Option<u8>,
    index: &'a mut Vec<u32>,
) -> &'a [u32] {
    let (byte, is_whitespace) = (delimiter.unwrap_or(b' '), delimiter.is_none());
    // All ones until the first such byte, and whether the previous byte ended a cell.
    let (mut regular_mask, mut previous_ended_cell) = (u64::MAX, 1);
    dispatch!(Level::new(), simd => index_blocks(start..start + lines.bytes.len(), index, #[inline(always)] |offset| {
        let [delimiters, feeds, mut odd] = lines.compute_masks_at_level(simd.level(), offset, [byte, b'\n', b'"']);
        let ends = delimiters | feeds;
        if is_whitespace {
            let [tabs, returns] = lines.compute_masks_at_level(simd.level(), offset, *b"\t\r");
            odd |= tabs | (ends | returns) & (ends << 1 | previous_ended_cell);
            previous_ended_cell = ends >> 63;
        }
        let before_odd = ends & regular_mask & odd.wrapping_sub(1) & !odd;
        regular_mask = if odd == 0 { regular_mask } else { 0 };
        before_odd
    }))
}
