//! Pane boundaries, decay weights and expiry.

/// The arithmetic of a window or a half-life. It holds no samples, and every call takes constant time.
///
/// ```
/// use densight_core::forget::Schedule;
///
/// let schedule = Schedule::half_life(1600);
/// assert!((schedule.compute_weight(0, 3200) - 0.25).abs() < 1e-6);
/// assert!(schedule.compute_horizon(40_000) > 0, "tick 0 has expired after 25 half-lives");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Schedule {
    /// The age at which a pane is dropped.
    max_age: i64,
    pane_length: i64,
    /// Samples within one step have equal weight. A pane is a whole number of steps.
    step_length: i64,
    half_life: Option<i64>,
    tolerance: i64,
}

impl Schedule {
    /// Maximum window or half-life, in ticks. Longer spans are clamped.
    pub const MAX_SPAN: u64 = 1 << 55;

    const STEPS_PER_HALF_LIFE: u64 = 16;
    const HALF_LIVES_PER_PANE: u64 = 4;
    const RETAINED_HALF_LIVES: u64 = 20;

    /// Retains the last `span` ticks, in `pane_count` panes. Both are clamped to at least 1.
    ///
    /// A pane is dropped as soon as its first tick leaves the window, so between
    /// `span`·(1 − 1/`pane_count`) and `span` ticks are retained, and never an older one.
    pub const fn window(span: u64, pane_count: usize) -> Self {
        let span = clamp_span(span);
        let pane_length = span.div_ceil(clamp_span(pane_count as u64)) as i64;
        Self {
            max_age: span as i64,
            pane_length,
            step_length: pane_length,
            half_life: None,
            tolerance: clamp_span(span / 2) as i64,
        }
    }

    /// Weights a sample by 2^(−age/`span`), with ages quantized to `span`/16. `span` is clamped to at least 1.
    ///
    /// A pane lasts 4 half-lives and is dropped 20 after it began, so there are at most 5.
    pub const fn half_life(span: u64) -> Self {
        let span = clamp_span(span);
        let step_length = clamp_span(span / Self::STEPS_PER_HALF_LIFE);
        Self {
            max_age: (span * Self::RETAINED_HALF_LIVES) as i64,
            pane_length: (span * Self::HALF_LIVES_PER_PANE).next_multiple_of(step_length) as i64,
            step_length: step_length as i64,
            half_life: Some(span as i64),
            tolerance: 2 * span as i64,
        }
    }

    /// Whether weights decay with age.
    pub fn has_decay(&self) -> bool {
        self.half_life.is_some()
    }

    /// Returns how far a tick may be from the present without being provisional: half a window,
    /// or two half-lives.
    #[inline]
    pub fn get_tolerance(&self) -> i64 {
        self.tolerance
    }

    /// Returns the number of ticks in a pane.
    pub fn get_pane_length(&self) -> i64 {
        self.pane_length
    }

    /// Returns the first tick of the pane that contains `tick`.
    pub fn compute_pane_start(&self, tick: i64) -> i64 {
        tick.saturating_sub(tick.rem_euclid(self.pane_length))
    }

    /// Returns the first tick with the same pane and weight as `tick`.
    pub fn compute_step_start(&self, tick: i64) -> i64 {
        tick.saturating_sub(tick.rem_euclid(self.step_length))
    }

    /// Returns the last tick with the same pane and weight as `tick`.
    pub fn compute_step_end(&self, tick: i64) -> i64 {
        tick.saturating_add(self.step_length - 1 - tick.rem_euclid(self.step_length))
    }

    /// Returns the oldest tick retained at `now`. A pane that starts before it has expired.
    pub fn compute_horizon(&self, now: i64) -> i64 {
        now.saturating_sub(self.max_age - 1)
    }

    /// Returns the weight at `now` of a sample at `sample_tick`: 1 in a window, else 2^(−age/half-life).
    pub fn compute_weight(&self, sample_tick: i64, now: i64) -> f32 {
        let age = self
            .compute_step_end(now)
            .saturating_sub(self.compute_step_end(sample_tick));
        match self.half_life {
            Some(half_life) if age > 0 => {
                libm::expf(-core::f32::consts::LN_2 * (age as f32 / half_life as f32))
            }
            _ => 1.0,
        }
    }
}

/// Clamps `span` to the range from 1 to [`Schedule::MAX_SPAN`]. `Ord::clamp` is not `const`.
const fn clamp_span(span: u64) -> u64 {
    match span {
        0 => 1,
        1..Schedule::MAX_SPAN => span,
        _ => Schedule::MAX_SPAN,
    }
}
