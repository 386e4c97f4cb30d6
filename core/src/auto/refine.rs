//! Fits one support component, adding knots where the goodness of fit is poor.

use super::mesh::{self, Knots, MAX_PIECES};
use super::newton::Interval;
use super::quantization::QuantizationEstimate;
use super::sample_groups::{IntervalMoments, SampleGroup, SampleGroups};
use super::support::SupportComponent;
use super::{model_averaging, smoother};
use crate::Real;
use crate::logspline::Piece;
use crate::math::interpolate_position;
use crate::spline::cubic::Cubic;

/// The number of λ updates in the initial fit, and after each refinement round.
const INITIAL_PENALTY_UPDATES: usize = 13;
const REFINEMENT_PENALTY_UPDATES: usize = 8;
const MAX_ROUNDS: usize = 10;

/// Quantiles of χ² with four degrees of freedom, for tail probabilities 10⁻⁴ and 10⁻⁶.
const SPLIT_CHI_SQUARED: f32 = 23.5;
const FULL_SPLIT_CHI_SQUARED: f32 = 33.4;

/// Pseudo-samples distributed over the intervals, so that the likelihood always has a maximum.
const PRIOR_COUNT: f32 = 0.1;

type Intervals = heapless::Vec<Interval, MAX_PIECES>;
/// For each interval, the χ² that requires its bisection, or zero.
type SplitScores = [f32; MAX_PIECES];
pub(super) type Pieces<X> = heapless::Vec<Piece<X>, MAX_PIECES>;

/// The fit of one support component.
pub(super) struct Refiner<'a, X> {
    pub groups: &'a SampleGroups<'a, X>,
    pub component: &'a SupportComponent<X>,
    pub quantization: &'a QuantizationEstimate<X>,
    /// The effective count per sample.
    pub count_scale: f32,
    pub max_pieces: usize,
}

impl<X: Real> Refiner<'_, X> {
    /// Appends the component's pieces. Returns `None`, with `pieces` unchanged, if the fit fails.
    pub fn fit_spline(&self, pieces: &mut Pieces<X>) -> Option<()> {
        let mut knots = mesh::select_knots(
            self.get_members(),
            self.quantization,
            self.component.support,
            self.max_pieces,
        )?;
        let mut intervals = Intervals::new();
        intervals.resize_default(knots.len() - 1).ok()?;
        let mut moments = [IntervalMoments::default(); MAX_PIECES];
        self.update_observed_moments(&mut intervals, &knots, &mut moments);
        smoother::initialize_fit(&mut intervals);
        smoother::maximize_likelihood(&mut intervals, INITIAL_PENALTY_UPDATES)?;
        for _ in 0..MAX_ROUNDS {
            let Some(split_scores) = self.select_splits(&intervals, &knots, &moments) else {
                break;
            };
            bisect_intervals(&mut intervals, &mut knots, &split_scores)?;
            self.update_observed_moments(&mut intervals, &knots, &mut moments);
            smoother::maximize_likelihood(&mut intervals, REFINEMENT_PENALTY_UPDATES)?;
        }
        model_averaging::average_models(&mut intervals);

        let first = pieces.len();
        let piece = |(interval, ends): (&Interval, &[X])| {
            Piece::new(ends[0], ends[1], interval.log_count, &interval.covariance)
        };
        pieces.extend(intervals.iter().zip(knots.windows(2)).map(piece));
        let mass: f32 = pieces[first..].iter().map(|piece| piece.mass).sum();
        // Averaging logarithms loses a little mass. A larger difference means that the fit diverged.
        if !(0.7..1.1).contains(&(mass / smoother::sum_observed_counts(&intervals))) {
            pieces.truncate(first);
            return None;
        }
        pieces[first..]
            .iter_mut()
            .for_each(|piece| piece.scale(self.count_scale * self.component.count / mass));
        Some(())
    }

    /// Appends an equal-count histogram: the fallback for outliers that span many magnitudes.
    pub fn append_histogram(&self, pieces: &mut Pieces<X>) {
        let (members, mut start) = (self.get_members(), self.component.support.low);
        let per_piece = members.len().div_ceil(self.max_pieces).max(4);
        for (index, run) in members.chunks(per_piece).enumerate() {
            let next = members.get((index + 1) * per_piece);
            let end = next.map_or(self.component.support.high, |next| {
                run[run.len() - 1].find_boundary_with(next)
            });
            let count = self.count_scale * super::sample_groups::sum_counts(run);
            // A small gap after each bar makes the plot grid include its edges.
            let side = interpolate_position(start, end, 0.999);
            if (side - start).to_f32() >= f32::MIN_POSITIVE {
                let covariance = [[1.0 / count, 0.0, 0.0, 0.0], [0.0; 4], [0.0; 4], [0.0; 4]];
                pieces.extend([Piece::new(
                    start,
                    side,
                    [libm::logf(count), 0.0, 0.0, 0.0],
                    &covariance,
                )]);
                start = end;
            }
        }
    }

    fn get_members(&self) -> &[SampleGroup<X>] {
        &self.groups.all[self.component.groups.clone()]
    }

    fn update_observed_moments(
        &self,
        intervals: &mut [Interval],
        knots: &[X],
        moments: &mut [IntervalMoments],
    ) {
        self.groups
            .accumulate_moments(self.get_members(), knots, &mut moments[..intervals.len()]);
        let prior = PRIOR_COUNT * (self.count_scale * self.component.count).min(1.0)
            / intervals.len() as f32;
        let width = |j: usize| knots.get(j + 1).map(|&end| (end - knots[j]).to_f32());
        for (j, (interval, interval_moments)) in intervals.iter_mut().zip(moments).enumerate() {
            interval.observed = core::array::from_fn(|k| {
                self.count_scale * interval_moments.powers[k] + prior / (k + 1) as f32
            });
            interval.width_ratio = width(j + 1)
                .zip(width(j))
                .map_or(1.0, |(next, own)| next / own);
        }
    }

    /// Selects the intervals to bisect: those with the highest χ² within the budget, and their neighbours.
    fn select_splits(
        &self,
        intervals: &[Interval],
        knots: &[X],
        moments: &[IntervalMoments],
    ) -> Option<SplitScores> {
        let count = intervals.len();
        let can_split = |j: usize| {
            let (start, middle, end) = (
                knots[j],
                interpolate_position(knots[j], knots[j + 1], 0.5),
                knots[j + 1],
            );
            let half = (middle - start).select_min(end - middle).to_f32();
            // An interval with a few high-count groups is at the data's resolution; an empty one is not.
            let is_resolved = moments[j].compute_resolution() < 3.0 && moments[j].powers[0] > 3.0;
            half > self
                .quantization
                .get_min_knot_spacing(middle)
                .max(f32::MIN_POSITIVE)
                && !is_resolved
        };
        let mut chi_squares = [0.0; MAX_PIECES];
        for j in (0..count).filter(|&j| can_split(j)) {
            chi_squares[j] = intervals[j].compute_chi_squared().min(f32::MAX);
        }
        let mut threshold = SPLIT_CHI_SQUARED;
        loop {
            let mut split_scores = [0.0f32; MAX_PIECES];
            for j in (0..count).filter(|&j| chi_squares[j] > threshold) {
                // A peak needs knots on both sides, and widths must change gradually.
                let is_wide =
                    |inner: usize, growth: f32| growth > if inner == j { 0.77 } else { 1.67 };
                let before = (0..j).rev().take_while(|&k| {
                    is_wide(k + 1, 1.0 / intervals[k].width_ratio) && can_split(k)
                });
                let after = (j + 1..count)
                    .take_while(|&k| is_wide(k - 1, intervals[k - 1].width_ratio) && can_split(k));
                for split_score in &mut split_scores[j - before.count()..=j + after.count()] {
                    *split_score = split_score.max(chi_squares[j]);
                }
            }
            match split_scores
                .iter()
                .filter(|&&split_score| split_score > 0.0)
                .count()
            {
                0 => return None,
                added if count + added <= self.max_pieces => return Some(split_scores),
                _ => threshold *= 2.0,
            }
        }
    }
}

/// Bisects the marked intervals and reduces their penalty, without changing the curve.
fn bisect_intervals<X: Real>(
    intervals: &mut Intervals,
    knots: &mut Knots<X>,
    split_scores: &SplitScores,
) -> Option<()> {
    for j in (0..intervals.len())
        .rev()
        .filter(|&j| split_scores[j] > 0.0)
    {
        let mut half = intervals[j];
        // A χ² at the threshold leaves the penalty unchanged, so the curve is continuous in the data.
        let unchanged_penalty = 32.0 * half.penalty_weight;
        let reduced_penalty = half.penalty_weight.min(1.0 + 0.01 * half.observed[0]);
        let significance = ((split_scores[j] - SPLIT_CHI_SQUARED)
            / (FULL_SPLIT_CHI_SQUARED - SPLIT_CHI_SQUARED))
            .min(1.0);
        half.penalty_weight =
            unchanged_penalty * libm::powf(reduced_penalty / unchanged_penalty, significance);
        intervals[j] = half;
        [half.log_count, intervals[j].log_count] = bisect_cubic(&half.log_count);
        intervals.insert(j, half).ok()?;
        knots
            .insert(j + 1, interpolate_position(knots[j], knots[j + 1], 0.5))
            .ok()?;
    }
    Some(())
}

/// Re-expresses the log-counts on the two halves of their interval.
fn bisect_cubic(&[c0, c1, c2, c3]: &Cubic) -> [Cubic; 2] {
    let [c0, c1, c2, c3] = [c0 - core::f32::consts::LN_2, c1 / 2.0, c2 / 4.0, c3 / 8.0];
    [
        [c0, c1, c2, c3],
        [
            c0 + c1 + c2 + c3,
            c1 + 2.0 * c2 + 3.0 * c3,
            c2 + 3.0 * c3,
            c3,
        ],
    ]
}
