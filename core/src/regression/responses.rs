//! The per-cell sums of y.

use super::Cluster;
use crate::Real;
use crate::sketch::{AffineMap, Cell, Dither, Moments, Node, Rounding, Sketch, Sums};
use core::array::from_fn;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A sketch of x whose cells also sum y. Add rows with [`Sketch::insert_with`] or
/// [`Sketch::extend_pairs`]. A cell is 40 bytes with `f32`. With `f64` and 2,560 cells, the sketch takes 280 KiB.
pub type PairSketch<X, const N: usize> = Sketch<X, N, Responses<X>>;

impl<X: Real, const N: usize> PairSketch<X, N> {
    /// Adds every row whose x and y are finite, with the result of [`Sketch::insert_with`].
    pub fn extend_pairs(&mut self, x: &[X], y: &[X]) {
        self.extend_with(&x[..x.len().min(y.len())], move |row| y[row]);
    }
}

/// A cell's [`Moments`], with Σv, Σvu and Σv², where u is a row's local coordinate in the cell and
/// v is its y minus a reference.
///
/// The reference tracks the cell's mean of y, so that neither an offset nor an outlier in the first
/// row costs precision. Values of y in one cell may differ by about 10¹⁵ before Σv² overflows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Responses<X> {
    moments: Moments,
    sums: [f32; 3],
    /// Unused until the first row.
    reference: X,
}

/// The terms to add to `sums` when every v increases by `shift`.
fn compute_shift_terms(moments: &Moments, sums: [f32; 3], shift: f32) -> [f32; 3] {
    let [weight, coordinate_sum, ..] = moments.get_sums();
    [
        shift * weight,
        shift * coordinate_sum,
        shift * (2.0 * sums[0] + shift * weight),
    ]
}

impl<X: Real> Responses<X> {
    #[inline(always)]
    fn is_unused(&self) -> bool {
        self.moments.weight().to_bits() == 0
    }

    fn move_reference(&mut self, to: X) {
        let shift = (self.reference - to).to_f32();
        if shift.is_finite() {
            let terms = compute_shift_terms(&self.moments, self.sums, shift);
            (self.sums, self.reference) = (from_fn(|lane| self.sums[lane] + terms[lane]), to);
        }
    }

    /// Moves the reference to the mean of y, if that is over a standard deviation away.
    #[inline]
    fn centre_reference(&mut self) {
        let mean = self.sums[0] / self.moments.weight();
        if 2.0 * mean * self.sums[0] > self.sums[2] {
            self.move_reference(self.reference + X::from(mean));
        }
    }

    /// The least-squares line of v on u.
    #[inline]
    fn fit_line(&self) -> Line {
        /// A variance of the local coordinates below this is rounding error.
        const MIN_COORDINATE_VARIANCE: f32 = 1e-6;
        let per_weight = 1.0 / self.moments.weight();
        let [mean, product, square] = self.sums.map(|sum| sum * per_weight);
        let [centre, variance, _] = self.moments.compute_central_moments();
        let covariance = product - mean * centre;
        let slope = if variance > MIN_COORDINATE_VARIANCE {
            covariance / variance
        } else {
            0.0
        };
        let residual_variance = square - mean * mean - slope * covariance;
        // An overflow stays NaN, so that no band is drawn from it.
        Line {
            intercept: mean - slope * centre,
            slope,
            residual_variance: if residual_variance < 0.0 {
                0.0
            } else {
                residual_variance
            },
        }
    }
}

struct Line {
    intercept: f32,
    slope: f32,
    residual_variance: f32,
}

impl<X> crate::sealed::Sealed for Responses<X> {}

impl<X: Real> Sums for Responses<X> {
    type Extra = X;

    const EMPTY: Self = Self {
        moments: Moments::EMPTY,
        sums: [0.0; 3],
        reference: X::ZERO,
    };

    #[inline(always)]
    fn accepts(y: X) -> bool {
        y.is_finite()
    }

    #[inline(always)]
    fn add_rounded(&mut self, u: f32, y: X, rounding: impl Rounding) {
        if self.is_unused() {
            core::hint::cold_path();
            self.reference = y;
        }
        let v = (y - self.reference).to_f32();
        self.moments.add_rounded(u, (), rounding);
        rounding.add_terms(&mut self.sums, [v, v * u, v * v]);
    }

    #[inline(always)]
    fn add_dithered(&mut self, u: f32, y: X, dither: Dither) {
        let get_exponent =
            |sums: &Self| sums.moments.weight().to_bits() >> (f32::MANTISSA_DIGITS - 1);
        let exponent = get_exponent(self);
        self.add_rounded(u, y, dither);
        if get_exponent(self) != exponent {
            self.centre_reference();
        }
    }

    #[inline]
    fn merge_rounded(&mut self, inner: &Self, map: AffineMap, rounding: impl Rounding) {
        if inner.is_unused() {
            return;
        }
        if self.is_unused() {
            self.reference = inner.reference;
        } else if inner.moments.weight() > self.moments.weight() {
            self.move_reference(inner.reference);
        }
        let sums = inner.sums;
        let terms = compute_shift_terms(
            &inner.moments,
            sums,
            (inner.reference - self.reference).to_f32(),
        );
        let [v, vu, ..] = map.apply([sums[0] + terms[0], sums[1] + terms[1], 0.0, 0.0]);
        rounding.add_terms(&mut self.sums, [v, vu, sums[2] + terms[2]]);
        self.moments.merge_rounded(&inner.moments, map, rounding);
        self.centre_reference();
    }

    /// The rows of each half lie around the cell's least-squares line.
    fn split(&self) -> Option<[Self; 2]> {
        let (halves, line) = (self.moments.split()?, self.fit_line());
        Some(from_fn(|half| {
            let [s0, s1, s2, _] = halves[half].get_sums();
            let slope = 0.5 * line.slope;
            let intercept = line.intercept + slope * half as f32;
            let (v, vu) = (intercept * s0 + slope * s1, intercept * s1 + slope * s2);
            Self {
                moments: halves[half],
                sums: [
                    v,
                    vu,
                    intercept * v + slope * vu + line.residual_variance * s0,
                ],
                ..*self
            }
        }))
    }

    fn scale(&mut self, factor: f32) {
        self.moments.scale(factor);
        self.sums.iter_mut().for_each(|sum| *sum *= factor);
    }

    #[inline(always)]
    fn get_moments(&self) -> &Moments {
        &self.moments
    }
}

impl<X: Real> Cell<X, Responses<X>> {
    /// The rows that `node` represents, with y on the cell's least-squares line.
    #[inline]
    pub(super) fn to_cluster(self, node: Node<X>) -> Cluster<X> {
        let line = self.sums.fit_line();
        let u = if line.slope == 0.0 {
            0.0
        } else {
            self.span.to_local_coordinate(node.x).to_f32()
        };
        Cluster {
            x: node.x,
            y: self.sums.reference + X::from(line.intercept + line.slope * u),
            weight: node.weight,
            variance: line.residual_variance,
        }
    }
}

/// The moments, the reference, and the sums unless they are all zero, as they are for a single row.
impl<X: Real> Serialize for Responses<X> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let sums = Some(self.sums).filter(|sums| *sums != [0.0; 3]);
        (self.moments, self.reference, sums).serialize(serializer)
    }
}

impl<'de, X: Real> Deserialize<'de> for Responses<X> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (moments, reference, sums) =
            <(Moments, X, Option<[f32; 3]>)>::deserialize(deserializer)?;
        if !reference.is_finite() {
            return Err(D::Error::custom("a cell's reference y is not finite"));
        }
        Ok(Self {
            moments,
            sums: sums.unwrap_or_default(),
            reference,
        })
    }
}

impl Responses<f32> {
    /// The same sums with an `f64` reference, so that a host can merge a device's sketch.
    pub fn to_f64(self) -> Responses<f64> {
        Responses {
            moments: self.moments,
            sums: self.sums,
            reference: self.reference.into(),
        }
    }
}
