//! The sums that a cell accumulates.

use super::rounding::{Dither, Nearest, Rounding};
use crate::sealed::Sealed;
use core::fmt::Debug;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned, de::Error};

/// Maps a cell's local coordinate u to `offset + scale·u` in an enclosing cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AffineMap {
    /// The start of the inner cell, as a local coordinate of the enclosing cell.
    pub offset: f32,
    /// The ratio of the widths; 0 for a point.
    pub scale: f32,
}

impl AffineMap {
    /// The map of a cell to itself.
    pub const IDENTITY: Self = Self {
        offset: 0.0,
        scale: 1.0,
    };

    /// Transforms Σv, Σvu, Σvu² and Σvu³ to the enclosing cell, by the binomial theorem.
    #[inline(always)]
    pub fn apply(self, [s0, s1, s2, s3]: [f32; 4]) -> [f32; 4] {
        let Self {
            offset: a,
            scale: s,
        } = self;
        let (s1, s2, s3) = (s * s1, s * s * s2, s * s * s * s3);
        [
            s0,
            s1 + a * s0,
            s2 + a * (2.0 * s1 + a * s0),
            s3 + a * (3.0 * s2 + a * (3.0 * s1 + a * s0)),
        ]
    }
}

/// The sums in a cell. A density needs [`Moments`] alone; a regression adds sums of y. The trait is sealed.
pub trait Sums:
    Sealed + Copy + Debug + Send + Sync + Serialize + DeserializeOwned + 'static
{
    /// The payload of a sample, in addition to its position.
    type Extra: Copy;

    /// The sums of zero samples.
    const EMPTY: Self;

    /// Whether a sample with this payload may be added.
    #[inline(always)]
    fn accepts(_: Self::Extra) -> bool {
        true
    }

    /// Adds a sample of weight 1 at local coordinate `u`.
    #[doc(hidden)]
    fn add_rounded(&mut self, u: f32, extra: Self::Extra, rounding: impl Rounding);
    /// Adds a sample to sums of any size.
    #[doc(hidden)]
    fn add_dithered(&mut self, u: f32, extra: Self::Extra, dither: Dither);
    /// Adds the sums of a cell that lies in this one.
    #[doc(hidden)]
    fn merge_rounded(&mut self, inner: &Self, map: AffineMap, rounding: impl Rounding);
    /// The sums of the cell's halves, or `None` if its density is not smooth.
    #[doc(hidden)]
    fn split(&self) -> Option<[Self; 2]>;
    /// Multiplies every sample's weight by `factor`.
    fn scale(&mut self, factor: f32);
    /// The sums that describe the positions.
    fn get_moments(&self) -> &Moments;

    #[doc(hidden)]
    #[inline(always)]
    fn add(&mut self, u: f32, extra: Self::Extra) {
        self.add_rounded(u, extra, Nearest);
    }

    /// Like `add_dithered`, with the local coordinate in units of 2⁻¹⁶.
    #[doc(hidden)]
    #[inline(always)]
    fn add_fixed(&mut self, coordinate: u32, extra: Self::Extra, dither: Dither) {
        self.add_dithered(coordinate as f32 / 65_536.0, extra, dither);
    }

    #[doc(hidden)]
    #[inline(always)]
    fn merge_nested(&mut self, inner: &Self, map: AffineMap) {
        self.merge_rounded(inner, map, Nearest);
    }

    /// The sums of one sample at the start of a cell.
    #[doc(hidden)]
    #[inline(always)]
    fn from_point(extra: Self::Extra, weight: f32) -> Self {
        let mut sums = Self::EMPTY;
        sums.add(0.0, extra);
        sums.scale(weight);
        sums
    }
}

/// Σw, Σwu, Σwu² and Σwu³ over a cell's samples, of weight w and local coordinate u. 16 bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moments([f32; 4]);

/// The moments of each half of a cell, in the half's coordinates, as linear functions of the cell's.
/// They are those of the cubic density with the cell's moments, so the halves add up to the cell.
const HALVING_MATRICES: [[[f32; 4]; 4]; 2] = [
    [
        [0.8125, 3.75, -13.125, 8.75],
        [-0.25, 6.625, -15.0, 8.75],
        [-7.0 / 24.0, 5.0, -10.5, 35.0 / 6.0],
        [-0.25, 3.75, -7.5, 4.0],
    ],
    [
        [0.1875, -3.75, 13.125, -8.75],
        [0.0625, -0.875, 1.875, 0.0],
        [-1.0 / 48.0, 0.5, -2.375, 35.0 / 12.0],
        [-0.0625, 1.125, -4.125, 4.0],
    ],
];

/// Below this weight, the bias of rounding to nearest is negligible.
const MIN_DITHERED_WEIGHT: f32 = 4096.0;

/// u, u² and u³ in units of 2⁻³², for a `coordinate` u in units of 2⁻¹⁶. The products fit 32 bits,
/// which is all that a Cortex-M0 multiplies.
#[inline(always)]
pub(super) fn compute_fixed_powers(coordinate: u32) -> [u32; 3] {
    let square = coordinate * coordinate;
    [
        coordinate << 16,
        square,
        (square >> 16) * coordinate + (((square & 0xFFFF) * coordinate) >> 16),
    ]
}

impl Moments {
    pub(crate) const fn new(sums: [f32; 4]) -> Self {
        Self(sums)
    }

    /// The four sums.
    #[inline(always)]
    pub fn get_sums(&self) -> [f32; 4] {
        self.0
    }

    /// Σw.
    #[inline(always)]
    pub fn weight(&self) -> f32 {
        self.get_sums()[0]
    }

    /// The mean square of the cubic density around a line. A point mass with a fraction s of the
    /// weight gives at least s².
    pub(super) fn compute_roughness(&self) -> f32 {
        let [weight, s1, s2, s3] = self.0;
        // The means of the second and third Legendre polynomials, whose norms are 1/5 and 1/7.
        let [p2, p3] = [
            weight + 6.0 * (s2 - s1),
            20.0 * s3 - 30.0 * s2 + 12.0 * s1 - weight,
        ]
        .map(|sum| sum / weight);
        5.0 * p2 * p2 + 7.0 * p3 * p3
    }

    /// Whether a distribution on [0, 1] has these moments (Hausdorff's conditions).
    #[inline(always)]
    fn is_feasible(&self) -> bool {
        let [weight, s1, s2, s3] = self.0;
        s1 > 0.0
            && weight > s1
            && s1 * s3 >= s2 * s2
            && (weight - s1) * (s2 - s3) >= (s1 - s2) * (s1 - s2)
    }

    /// The mean local coordinate, and the second and third central moments.
    pub fn compute_central_moments(&self) -> [f32; 3] {
        let [weight, s1, s2, s3] = self.get_sums();
        if weight <= 0.0 {
            return [0.0; 3];
        }
        let (mean, square, cube) = (s1 / weight, s2 / weight, s3 / weight);
        let variance = square - mean * mean;
        [
            mean.clamp(0.0, 1.0),
            variance.max(0.0),
            cube - mean * (3.0 * variance + mean * mean),
        ]
    }
}

impl Sealed for Moments {}

impl Sums for Moments {
    type Extra = ();

    const EMPTY: Self = Self([0.0; 4]);

    #[inline(always)]
    fn add_rounded(&mut self, u: f32, (): (), rounding: impl Rounding) {
        let square = u * u;
        rounding.add_terms(&mut self.0, [1.0, u, square, square * u]);
    }

    #[inline(always)]
    fn add_dithered(&mut self, u: f32, (): (), dither: Dither) {
        if self.weight().to_bits() < MIN_DITHERED_WEIGHT.to_bits() {
            self.add(u, ());
        } else {
            self.add_rounded(u, (), dither);
        }
    }

    #[inline(always)]
    fn add_fixed(&mut self, coordinate: u32, (): (), dither: Dither) {
        let [weight, sums @ ..] = &mut self.0;
        *weight = dither.add_fixed_term(*weight, 1 << 23);
        if coordinate > 0 {
            for (sum, power) in sums.iter_mut().zip(compute_fixed_powers(coordinate)) {
                *sum = dither.add_fixed_term(*sum, power >> 9);
            }
        }
    }

    #[inline(always)]
    fn merge_rounded(&mut self, inner: &Self, map: AffineMap, rounding: impl Rounding) {
        // The shortcut gives the same bits, and a device saves its flash.
        let terms = if cfg!(not(target_os = "none")) && map.scale == 1.0 {
            inner.0
        } else {
            map.apply(inner.0)
        };
        rounding.add_terms(&mut self.0, terms);
    }

    #[inline]
    fn split(&self) -> Option<[Self; 2]> {
        let [s0, s1, s2, s3] = self.0;
        let mut halves = [Self::EMPTY; 2];
        for (half, matrix) in halves.iter_mut().zip(&HALVING_MATRICES) {
            for (sum, [a, b, c, d]) in half.0.iter_mut().zip(matrix) {
                *sum = a * s0 + b * s1 + c * s2 + d * s3;
            }
            if !half.is_feasible() {
                return None;
            }
        }
        halves[1].0[0] = s0 - halves[0].0[0];
        Some(halves)
    }

    #[inline(always)]
    fn from_point((): (), weight: f32) -> Self {
        Self([weight, 0.0, 0.0, 0.0])
    }

    #[inline]
    fn scale(&mut self, factor: f32) {
        self.0.iter_mut().for_each(|sum| *sum *= factor);
    }

    #[inline(always)]
    fn get_moments(&self) -> &Moments {
        self
    }
}

/// The weight, then the other three sums unless they are all zero, as they are for a point.
impl Serialize for Moments {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [weight, powers @ ..] = self.get_sums();
        (weight, Some(powers).filter(|powers| *powers != [0.0; 3])).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Moments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (weight, powers) = <(f32, Option<[f32; 3]>)>::deserialize(deserializer)?;
        let [s1, s2, s3] = powers.unwrap_or_default();
        let valid_range = 0.0..=weight * 1.001 + f32::MIN_POSITIVE;
        if !(weight.is_finite()
            && [weight, s1, s2, s3]
                .iter()
                .all(|sum| valid_range.contains(sum)))
        {
            return Err(D::Error::custom(
                "invalid sketch cell: moment sums must be from 0 to the weight",
            ));
        }
        Ok(Self::new([weight, s1, s2, s3]))
    }
}
