//! The labels of a batch's rows, with each combination stored once.

use std::mem;
use std::sync::Arc;

use foldhash::HashMap;

use super::plain::load_word;
use crate::decode::scan::{CellRanges, split_while};
use crate::types::Groups;

/// Labels are truncated to this many bytes, which bounds the memory of a series.
const MAX_LABEL_BYTES: usize = 1024;
/// Every known combination costs time in each batch, whether or not it has a row there.
const MIN_ROWS_PER_KEPT_LABEL: usize = 4;

/// Collects [`Groups`].
#[derive(Default)]
pub struct LabelInterner {
    fold_ids: bool,
    /// The current row's labels so far, each followed by its length.
    key: Vec<u8>,
    /// The index of each combination, by key. Short keys need no allocation and no loop.
    short: HashMap<u128, u32>,
    long: HashMap<Vec<u8>, u32>,
    text: Vec<u8>,
    groups: Groups,
}

impl LabelInterner {
    pub fn new(fold_ids: bool) -> Self {
        Self {
            fold_ids,
            ..Self::default()
        }
    }

    /// Adds `count` rows, whose only labels are at `ranges` of `text`.
    pub fn push_rows(&mut self, text: &[u8], ranges: &CellRanges, count: usize) {
        let (first_row, mut row) = (self.groups.row_group_indices.len(), 0);
        while row < count {
            let indices = &mut self.groups.row_group_indices;
            if !self.fold_ids {
                indices.resize(first_row + count, 0);
                // The table holds only trimmed labels, so a label that needs trimming is not found.
                for index in &mut indices[first_row + row..] {
                    let range = ranges.get_range(row);
                    let key = load_short_key(&text[range.start..], range.end - range.start);
                    let Some(&known_index) = key.and_then(|key| self.short.get(&key)) else {
                        break;
                    };
                    (*index, row) = (known_index, row + 1);
                }
                indices.truncate(first_row + row);
            }
            if row < count {
                self.push_row([&text[ranges.get_range(row)]].into_iter());
                row += 1;
            }
        }
    }

    /// Adds a row with these labels.
    #[inline]
    pub fn push_row<'a>(&mut self, labels: impl ExactSizeIterator<Item = &'a [u8]> + Clone) {
        let labels = labels
            .map(|label| label.trim_ascii())
            .map(|label| &label[..label.len().min(MAX_LABEL_BYTES)]);
        let fold = self.fold_ids;
        let write = |label: &[u8], out: &mut Vec<u8>| match fold {
            true => fold_ids(label, out),
            false => out.extend_from_slice(label),
        };
        let key = match labels.clone().next() {
            Some(only) if labels.len() == 1 && !fold => only,
            _ => {
                self.key.clear();
                for label in labels.clone() {
                    let start = self.key.len();
                    write(label, &mut self.key);
                    self.key
                        .extend(((self.key.len() - start) as u16).to_le_bytes());
                }
                &self.key
            }
        };
        let next = (self.short.len() + self.long.len()) as u32;
        let index = if key.len() < size_of::<u128>() {
            let (head, tail) = key.split_at(key.len().min(size_of::<u64>()));
            let bytes = u128::from(load_word(head)) | u128::from(load_word(tail)) << 64;
            *self.short.entry(pack_key(bytes, key.len())).or_insert(next)
        } else if let Some(&index) = self.long.get(key) {
            index
        } else {
            self.long.insert(key.to_vec(), next);
            next
        };
        self.groups.row_group_indices.push(index);
        if index == next {
            for label in labels {
                self.text.clear();
                write(label, &mut self.text);
                match str::from_utf8(&self.text) {
                    Ok(text) => self.groups.push_label(text),
                    // Escaping invalid UTF-8 keeps distinct labels distinct.
                    Err(_) => self
                        .groups
                        .push_label(&self.text.escape_ascii().to_string()),
                }
            }
        }
    }

    /// Returns the labels of the rows so far. Frequent combinations stay known for the next batch.
    pub fn finish_batch(&mut self, names: Vec<Arc<str>>) -> Groups {
        let row_group_indices = mem::take(&mut self.groups.row_group_indices);
        let combination_count = self.short.len() + self.long.len();
        let mut groups = if row_group_indices.len() >= MIN_ROWS_PER_KEPT_LABEL * combination_count {
            self.groups.clone()
        } else {
            mem::replace(self, Self::new(self.fold_ids)).groups
        };
        (groups.names, groups.row_group_indices) = (names, row_group_indices);
        groups
    }
}

#[inline(always)]
fn pack_key(bytes: u128, length: usize) -> u128 {
    bytes | (length as u128) << (u128::BITS - 8)
}

/// Returns the key of the first `length` bytes of `text`, if they are few and one load reads them.
#[inline(always)]
fn load_short_key(text: &[u8], length: usize) -> Option<u128> {
    const MASKS: [u128; size_of::<u128>()] = {
        let (mut masks, mut length) = ([0; _], 0);
        while length < size_of::<u128>() {
            masks[length] = (1 << (8 * length)) - 1;
            length += 1;
        }
        masks
    };
    let bytes = u128::from_le_bytes(*text.first_chunk()?) & MASKS.get(length)?;
    Some(pack_key(bytes, length))
}

/// Writes a path without its query, and with `:id` for each segment that is an id.
fn fold_ids(label: &[u8], out: &mut Vec<u8>) {
    let Some(first_slash) = memchr::memchr(b'/', label) else {
        return out.extend_from_slice(label);
    };
    out.extend_from_slice(&label[..first_slash]);
    // What follows a space is not the path, as in `GET /a/1 HTTP/1.1`.
    let (target, after) = split_while(&label[first_slash..], |byte| byte != b' ');
    let (path, _query) = split_while(target, |byte| byte != b'?');
    for segment in path.split(|&byte| byte == b'/').skip(1) {
        let (stem, extension) = split_while(segment, |byte| byte != b'.');
        out.push(b'/');
        if is_id(stem) && !extension.get(1).is_some_and(u8::is_ascii_digit) {
            out.extend_from_slice(b":id");
            out.extend_from_slice(extension);
        } else {
            out.extend_from_slice(segment);
        }
    }
    out.extend_from_slice(after);
}

/// A number, a UUID or a hash, or a long token with digits in it.
fn is_id(stem: &[u8]) -> bool {
    let digits = stem.iter().filter(|byte| byte.is_ascii_digit()).count();
    let hexadecimal = stem
        .iter()
        .all(|&byte| byte.is_ascii_hexdigit() || byte == b'-');
    let token = stem
        .iter()
        .all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    digits > 0
        && (digits == stem.len()
            || (hexadecimal && stem.len() >= 8)
            || (token && stem.len() >= 16 && digits >= 3))
}
