//! A window or a half-life in fixed memory.

use super::{ClockChange, Schedule, TimeCounts, Watermark};
use crate::Real;
use crate::persist::{Persist, Reader, Writer};
use crate::sketch::{InsertError, Moments, Sketch, Sums};
use crate::wire;
use core::fmt;
use core::ops::Range;

/// A windowed or decayed sketch: `P` sketches of `N` cells, one per tick range.
///
/// A sample goes to the pane of its own tick. A [`Watermark`] keeps a wrong tick from expiring the
/// panes, and after a clock reset they continue to age from where they were.
///
/// An insert costs what a [`Sketch`]'s does and a few comparisons, and under a half-life one O(N) scaling
/// every sixteenth of it. Reading merges the panes in O(P·N). The memory is that of `P` sketches.
/// If only one sketch fits in memory, call [`Sketch::scale`] periodically instead.
///
/// ```
/// use densight_core::forget::Panes;
///
/// let mut recent = Panes::<f32, 32, 4>::window(1000);
/// recent.insert(0, 4e7)?; // a spike
/// for tick in 1..2000 {
///     recent.insert(tick, 20.0 + (tick % 10) as f32)?;
/// }
/// let totals = recent.recall::<32>(1999).totals();
/// assert_eq!((totals.count, totals.max), (1000, 29.0));
/// # Ok::<(), densight_core::sketch::InsertError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Panes<X: Real, const N: usize, const P: usize, T: Sums = Moments> {
    schedule: Schedule,
    watermark: Watermark,
    panes: [Pane<X, N, T>; P],
    /// The pane of the last sample, and the ticks that have weight 1 in it.
    open_index: usize,
    open_ticks: Range<i64>,
    /// The samples of a provisional leap, which must not replace a pane yet.
    provisional_samples: [Option<Sample<X, T::Extra>>; MAX_PROVISIONAL_SAMPLES],
}

const MAX_PROVISIONAL_SAMPLES: usize = Watermark::LEAP_TICK_COUNT as usize - 1;

#[derive(Clone, Debug)]
struct Pane<X: Real, const N: usize, T: Sums> {
    /// The last tick of the step that the weights refer to; `None` before the first sample.
    step_end: Option<i64>,
    sketch: Sketch<X, N, T>,
}

#[derive(Clone, Copy)]
struct Sample<X, Extra> {
    tick: i64,
    x: X,
    extra: Extra,
}

impl<X, Extra> fmt::Debug for Sample<X, Extra> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sample")
            .field("tick", &self.tick)
            .finish_non_exhaustive()
    }
}

impl<X: Real, const N: usize, const P: usize, T: Sums> Panes<X, N, P, T> {
    /// Retains the last `span` ticks, to within `span`/`P`. See [`Schedule::window`].
    pub const fn window(span: u64) -> Self {
        const { assert!(P >= 2, "a window needs at least 2 panes") };
        Self::new(Schedule::window(span, P))
    }

    /// Halves a sample's weight every `span` ticks. `P` must be at least 5. See [`Schedule::half_life`].
    pub const fn half_life(span: u64) -> Self {
        const { assert!(P >= 5, "a half-life needs 5 panes") };
        Self::new(Schedule::half_life(span))
    }

    const fn new(schedule: Schedule) -> Self {
        Self {
            schedule,
            watermark: Watermark::new(),
            panes: [const {
                Pane {
                    step_end: None,
                    sketch: Sketch::new(),
                }
            }; P],
            open_index: 0,
            open_ticks: 0..0,
            provisional_samples: [None; MAX_PROVISIONAL_SAMPLES],
        }
    }

    /// Removes every sample, and the watermark.
    pub fn clear(&mut self) {
        self.panes.iter_mut().for_each(|pane| pane.step_end = None);
        (self.watermark, self.open_ticks) = (Watermark::new(), 0..0);
        self.provisional_samples = [None; MAX_PROVISIONAL_SAMPLES];
    }

    /// Returns the counts of late samples, outlier ticks and clock resets.
    pub fn get_time_counts(&self) -> TimeCounts {
        self.watermark.get_counts()
    }

    /// Adds a sample taken at `tick` that carries `extra`. A sample whose pane has expired is dropped.
    ///
    /// # Errors
    /// [`InsertError::NotFinite`].
    #[inline]
    pub fn insert_with(&mut self, tick: i64, x: X, extra: T::Extra) -> Result<(), InsertError> {
        let had_run = self.watermark.get_run_length() > 0;
        let change = self.watermark.observe_tick(tick, &self.schedule);
        if !had_run && change.is_none() && self.open_ticks.contains(&tick) {
            return self.panes[self.open_index].sketch.insert_with(x, extra);
        }
        self.insert_slow_path(Sample { tick, x, extra }, change)
    }

    #[cold]
    fn insert_slow_path(
        &mut self,
        sample: Sample<X, T::Extra>,
        change: Option<ClockChange>,
    ) -> Result<(), InsertError> {
        if let Some(ClockChange::Reset { shift }) = change {
            // A whole number of panes, so that they stay aligned.
            let shift = self.schedule.compute_pane_start(shift);
            let step_ends = self
                .panes
                .iter_mut()
                .filter_map(|pane| pane.step_end.as_mut());
            step_ends.for_each(|step_end| *step_end = step_end.saturating_add(shift));
        }
        self.open_ticks = 0..0;
        let run_length = self.watermark.get_run_length() as usize;
        let is_provisional = self.watermark.get_provisional_leap().is_some();
        if !is_provisional || run_length == 1 {
            for index in 0..MAX_PROVISIONAL_SAMPLES {
                if let Some(sample) = self.provisional_samples[index].take() {
                    _ = self.insert_into_pane(sample);
                }
            }
        }
        if !is_provisional {
            return self.insert_into_pane(sample);
        }
        let is_valid = sample.x.is_finite() && T::accepts(sample.extra);
        self.provisional_samples[(run_length - 1) % MAX_PROVISIONAL_SAMPLES] =
            is_valid.then_some(sample);
        is_valid.then_some(()).ok_or(InsertError::NotFinite)
    }

    fn insert_into_pane(
        &mut self,
        Sample { tick, x, extra }: Sample<X, T::Extra>,
    ) -> Result<(), InsertError> {
        let (schedule, now) = (self.schedule, self.watermark.get_now().unwrap_or(tick));
        let (pane_start, step_end) = (
            schedule.compute_pane_start(tick),
            schedule.compute_step_end(tick),
        );
        let retained_starts = schedule.compute_horizon(now)..=now;
        if tick > now || !retained_starts.contains(&pane_start) {
            return Ok(());
        }
        let starts = self
            .panes
            .each_ref()
            .map(|pane| pane.step_end.map(|tick| schedule.compute_pane_start(tick)));
        let is_free =
            |start: &Option<i64>| start.is_none_or(|start| !retained_starts.contains(&start));
        let existing_index = starts.iter().position(|&start| start == Some(pane_start));
        let Some(index) = existing_index.or_else(|| starts.iter().position(is_free)) else {
            return Ok(());
        };
        let pane = &mut self.panes[index];
        match pane.step_end.filter(|_| existing_index.is_some()) {
            Some(newer_step_end) if newer_step_end > step_end => {
                return pane.sketch.insert_weighted_with(
                    x,
                    extra,
                    schedule.compute_weight(tick, newer_step_end),
                );
            }
            // Within a pane the factor is in [1/16, 1], so scaling cannot fail.
            Some(older_step_end) if older_step_end < step_end => {
                _ = pane
                    .sketch
                    .scale(schedule.compute_weight(older_step_end, tick));
            }
            Some(_) => {}
            None => pane.sketch.clear(),
        }
        pane.step_end = Some(step_end);
        (self.open_index, self.open_ticks) = (
            index,
            schedule.compute_step_start(tick)..step_end.saturating_add(1),
        );
        pane.sketch.insert_with(x, extra)
    }

    /// Merges the samples retained at `now` into one sketch of `M` cells, which is empty if all have expired.
    /// The result is built on the stack: about 100 KiB for a host-sized sketch.
    pub fn recall<const M: usize>(&mut self, now: i64) -> Sketch<X, M, T> {
        let (schedule, mut total) = (self.schedule, Sketch::new());
        let is_retained = |tick| {
            (schedule.compute_horizon(now)..=now).contains(&schedule.compute_pane_start(tick))
        };
        for Pane { step_end, sketch } in &mut self.panes {
            if let Some(step_end) = step_end.filter(|&step_end| is_retained(step_end)) {
                // Merging fails only for weights near the limit of `f32`; such a pane is excluded.
                _ = total.merge(&sketch.view(), schedule.compute_weight(step_end, now));
            }
        }
        for Sample { tick, x, extra } in self.provisional_samples.into_iter().flatten() {
            if tick <= now && is_retained(tick) {
                _ = total.insert_weighted_with(x, extra, schedule.compute_weight(tick, now));
            }
        }
        total
    }
}

impl<X: Real, const N: usize, const P: usize> Panes<X, N, P> {
    /// Adds a sample taken at `tick`.
    ///
    /// # Errors
    /// [`InsertError::NotFinite`].
    #[inline]
    pub fn insert(&mut self, tick: i64, x: X) -> Result<(), InsertError> {
        self.insert_with(tick, x, ())
    }
}

/// The few samples of a provisional leap are not saved.
impl<X: Real, const N: usize, const P: usize, T: Sums> Persist for Panes<X, N, P, T> {
    fn write_state(&self, writer: &mut Writer) -> Result<(), wire::Error> {
        writer.write_part(b'W', &(self.schedule, self.watermark))?;
        self.panes.iter().try_for_each(|pane| {
            writer.write_part(b'w', &pane.step_end)?;
            pane.sketch.write_state(writer)
        })
    }

    fn read_state(&mut self, reader: &mut Reader) -> Result<(), wire::Error> {
        self.clear();
        if reader.read_part::<Schedule>(b'W')? != self.schedule {
            return Err(wire::Error::Invalid);
        }
        reader.read_field(&mut self.watermark)?;
        self.panes.iter_mut().try_for_each(|pane| {
            pane.step_end = reader.read_part(b'w')?;
            pane.sketch.read_state(reader)
        })
    }

    fn reset_state(&mut self) {
        self.clear();
    }
}
