//! The received sequence numbers or row numbers of one boot.

use crate::state::v2::devices::RangeSet;
use std::ops::RangeInclusive;

/// Above this many gaps the oldest is closed, and a late frame in it counts as a duplicate.
const MAX_GAPS: usize = 256;

impl RangeSet {
    /// Inserts `numbers` and returns true, unless any of them is present.
    pub(super) fn insert_range(&mut self, numbers: RangeInclusive<u64>) -> bool {
        let (start, end) = numbers.into_inner();
        let previous_range = self.ranges.range(..=end).next_back();
        let first = match previous_range.map(|(&first, &last)| (first, last)) {
            Some((_, last)) if start <= last => return false,
            Some((first, last)) if start - 1 == last => first,
            _ => start,
        };
        let next_range_end = end
            .checked_add(1)
            .and_then(|next| self.ranges.remove(&next));
        self.ranges.insert(first, next_range_end.unwrap_or(end));
        if self.ranges.len() > MAX_GAPS + 1
            && let Some((first, last)) = self.ranges.pop_first()
            && let Some((next_first, next_last)) = self.ranges.pop_first()
        {
            self.closed_gap_count = self
                .closed_gap_count
                .saturating_add(count_between(last, next_first));
            self.ranges.insert(first, next_last);
        }
        true
    }

    /// Counts the missing numbers below the maximum, from 0 or else from the minimum.
    pub(super) fn count_missing(&self, is_from_zero: bool) -> u64 {
        let leading_gap = self.ranges.keys().next().filter(|_| is_from_zero).copied();
        let gaps = self.ranges.values().zip(self.ranges.keys().skip(1));
        gaps.map(|(&last, &next)| count_between(last, next))
            .chain(leading_gap)
            .fold(self.closed_gap_count, u64::saturating_add)
    }
}

fn count_between(last: u64, next: u64) -> u64 {
    next.saturating_sub(last).saturating_sub(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{Rng, SeedableRng};
    use std::collections::BTreeSet;

    #[test]
    fn matches_a_btree_set() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        for offset in [0, 1000, u64::MAX - 402] {
            let (mut range_set, mut reference_set) = (RangeSet::default(), BTreeSet::new());
            for _ in 0..1500 {
                let start = offset + rng.random_range(0..400);
                let numbers = start..=start + rng.random_range(0..4);
                let is_new = reference_set.range(numbers.clone()).next().is_none();
                assert_eq!(range_set.insert_range(numbers.clone()), is_new);
                reference_set.extend(numbers.filter(|_| is_new));
                let (first, last) = (
                    reference_set.first().unwrap(),
                    reference_set.last().unwrap(),
                );
                let missing_count = last - first + 1 - reference_set.len() as u64;
                assert_eq!(range_set.count_missing(false), missing_count);
                assert_eq!(range_set.count_missing(true), missing_count + first);
            }
        }
    }

    #[test]
    fn gaps_use_bounded_memory_and_remain_counted() {
        let mut range_set = RangeSet::default();
        assert!((0..10_000).all(|index| range_set.insert_range(3 * index..=3 * index)));
        assert_eq!(
            (range_set.ranges.len(), range_set.count_missing(false)),
            (MAX_GAPS + 1, 2 * 9999)
        );
        assert!(!range_set.insert_range(3..=3));
    }
}
