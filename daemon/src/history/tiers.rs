//! The resolutions at which steps are stored, and which of them answers a time range.
//!
//! Every row is counted in each tier. A long range is then read from few coarse steps, and old
//! steps are coarsened by deleting them from the finer tiers.

use crate::model::{MAX_STEP_TICK, compute_step_start};
use std::ops::Range;

const MINUTE_TICKS: i64 = 60_000_000;
const COARSER_LENGTHS: [i64; 3] = [MINUTE_TICKS, 60 * MINUTE_TICKS, 24 * 60 * MINUTE_TICKS];
/// Each tier but the coarsest keeps this many steps: a week of minutes.
const RETAINED_STEP_COUNT: i64 = 10_080;

/// One resolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tier {
    /// The step length in ticks, which is a multiple of that of every finer tier.
    pub length: i64,
    /// Steps that start before this tick have been deleted.
    pub first_tick: i64,
}

/// Returns the tiers of a new history, finest first.
pub fn create_tiers(step_length: i64) -> Vec<Tier> {
    let coarser_lengths = COARSER_LENGTHS
        .into_iter()
        .filter(|&length| length > step_length && length % step_length == 0);
    let lengths = std::iter::once(step_length).chain(coarser_lengths);
    lengths
        .map(|length| Tier {
            length,
            first_tick: i64::MIN,
        })
        .collect()
}

/// Advances each `first_tick` for the present `now`, but not beyond `max_tick`. Steps that end more than `retention` ticks ago expire.
pub fn advance_tiers(tiers: &mut [Tier], now: i64, retention: Option<i64>, max_tick: i64) {
    let expiry_tick = retention.map_or(i64::MIN, |retention| now.saturating_sub(retention));
    for index in 0..tiers.len() {
        let length = tiers[index].length;
        // A whole number of coarser steps is deleted, so that no range lacks a part of one.
        let (tick, alignment) = match tiers.get(index + 1) {
            Some(coarser) => (
                now.saturating_sub(length.saturating_mul(RETAINED_STEP_COUNT))
                    .max(expiry_tick),
                coarser.length,
            ),
            None => (expiry_tick, length),
        };
        if tick > -MAX_STEP_TICK {
            let first_tick = &mut tiers[index].first_tick;
            *first_tick = compute_step_start(tick.min(max_tick), alignment).max(*first_tick);
        }
    }
}

/// Extends `range` to the boundaries of the finest steps that are stored at its ends.
pub fn align_range(tiers: &[Tier], range: Range<i64>) -> Range<i64> {
    let find_length = |tick| {
        tiers
            .iter()
            .find(|tier| tier.first_tick <= tick)
            .or(tiers.last())
            .map_or(1, |tier| tier.length)
    };
    let last_tick = range.end.saturating_sub(1);
    let end_length = find_length(last_tick);
    compute_step_start(range.start, find_length(range.start))
        ..compute_step_start(last_tick, end_length) + end_length
}

/// Returns the step lengths and ranges that cover an aligned `range` once, oldest first. Steps are
/// as coarse as possible, but divide `bucket_length` wherever such steps are stored.
pub fn plan_reads(
    tiers: &[Tier],
    range: Range<i64>,
    bucket_length: Option<i64>,
) -> Vec<(i64, Range<i64>)> {
    let divides_bucket = |tier: &Tier| bucket_length.is_none_or(|length| length % tier.length == 0);
    let top_index = tiers.iter().rposition(divides_bucket).unwrap_or(0);
    let mut reads = Vec::new();
    for index in (top_index..tiers.len()).rev() {
        let end = if index == top_index {
            range.end
        } else {
            tiers[index - 1].first_tick.min(range.end)
        };
        let start = if index + 1 == tiers.len() {
            range.start
        } else {
            range.start.max(tiers[index].first_tick)
        };
        cover_range(&tiers[..=index], start..end, &mut reads);
    }
    reads
}

fn cover_range(tiers: &[Tier], range: Range<i64>, reads: &mut Vec<(i64, Range<i64>)>) {
    let Some((&Tier { length, .. }, finer_tiers)) =
        tiers.split_last().filter(|_| !range.is_empty())
    else {
        return;
    };
    let inner =
        range.start + (-range.start).rem_euclid(length)..range.end - range.end.rem_euclid(length);
    if inner.is_empty() {
        return cover_range(finer_tiers, range, reads);
    }
    cover_range(finer_tiers, range.start..inner.start, reads);
    reads.push((length, inner.clone()));
    cover_range(finer_tiers, inner.end..range.end, reads);
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{Rng, SeedableRng};

    #[test]
    fn reads_cover_any_range_once_with_stored_steps() {
        let (mut rng, day) = (rand_pcg::Pcg64::seed_from_u64(1), COARSER_LENGTHS[2]);
        for step_length in [
            1_000_000,
            7_000_000,
            MINUTE_TICKS,
            5 * MINUTE_TICKS,
            2 * day,
        ] {
            let mut tiers = create_tiers(step_length);
            advance_tiers(&mut tiers, 500 * day + 12_345, None, i64::MAX);
            for _ in 0..500 {
                let [start, length] =
                    [0; 2].map(|_| (500.0 * day as f64 * rng.random::<f64>().powi(8)) as i64 + 1);
                let requested = 500 * day - start..500 * day - start + length;
                let range = align_range(&tiers, requested.clone());
                assert!(range.start <= requested.start && requested.end <= range.end);
                let bucket_length = rng
                    .random_bool(0.5)
                    .then(|| step_length * rng.random_range(1..=60));
                let mut next_tick = range.start;
                for (length, read) in plan_reads(&tiers, range.clone(), bucket_length) {
                    let tier = tiers.iter().find(|tier| tier.length == length).unwrap();
                    assert_eq!(
                        (read.start, read.start % length, read.end % length),
                        (next_tick, 0, 0)
                    );
                    assert!(read.start >= tier.first_tick);
                    next_tick = read.end;
                }
                assert_eq!(next_tick, range.end);
            }
        }
    }
}
