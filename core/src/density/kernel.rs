//! The smoothing kernels.

use crate::math::exp;
use core::f32::consts::FRAC_1_SQRT_2;
use serde::{Deserialize, Serialize};

/// 1/√(2π).
const NORMAL_PEAK: f32 = 0.398_942_3;

/// A symmetric density w(z), with z in bandwidths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kernel {
    /// The standard normal density.
    #[default]
    Gaussian,
    /// ½·e^−|z|.
    Laplace,
    /// ½ on [−1, 1]. The density with it is the difference quotient of the empirical cdf.
    Box,
    /// ¾·(1 − z²) on [−1, 1].
    Epanechnikov,
}

impl Kernel {
    /// w(z).
    #[inline(always)]
    pub fn pdf(self, z: f32) -> f32 {
        match self {
            Self::Gaussian => NORMAL_PEAK * exp(-0.5 * z * z),
            Self::Laplace => 0.5 * exp(-z.abs()),
            Self::Box => {
                if z.abs() <= 1.0 {
                    0.5
                } else {
                    0.0
                }
            }
            Self::Epanechnikov => 0.75 * (1.0 - z * z).max(0.0),
        }
    }

    /// The integral of w up to `z`, to within 2·10⁻⁷.
    #[inline(always)]
    pub fn cdf(self, z: f32) -> f32 {
        let near = z.abs().min(1.0);
        let tail = match self {
            Self::Gaussian => {
                // Abramowitz and Stegun, formula 7.1.26.
                let t = 1.0 / (1.0 + 0.327_591_1 * FRAC_1_SQRT_2 * z.abs());
                let series = 0.254_829_6
                    + t * (-0.284_496_72
                        + t * (1.421_413_8 + t * (-1.453_152_1 + t * 1.061_405_4)));
                0.5 * t * series * exp(-0.5 * z * z)
            }
            Self::Laplace => 0.5 * exp(-z.abs()),
            Self::Box => 0.5 - 0.5 * near,
            Self::Epanechnikov => 0.25 * (1.0 - near) * (1.0 - near) * (2.0 + near),
        };
        if z < 0.0 { tail } else { 1.0 - tail }
    }

    /// ∫w², to which the variance of an estimate is proportional.
    pub const fn roughness(self) -> f32 {
        match self {
            Self::Gaussian => NORMAL_PEAK * FRAC_1_SQRT_2,
            Self::Laplace => 0.25,
            Self::Box => 0.5,
            Self::Epanechnikov => 0.6,
        }
    }

    /// The bandwidth equivalent to a Gaussian bandwidth of 1: the ratio of (∫w² / (∫z²w)²)^⅕.
    pub const fn per_gaussian_bandwidth(self) -> f32 {
        match self {
            Self::Gaussian => 1.0,
            Self::Laplace => 0.739_770,
            Self::Box => 1.740_057,
            Self::Epanechnikov => 2.213_804,
        }
    }

    /// The distance beyond which w is below 10⁻⁷ of its peak, and is treated as 0.
    pub const fn support_radius(self) -> f32 {
        match self {
            Self::Gaussian => 6.0,
            Self::Laplace => 16.5,
            Self::Box | Self::Epanechnikov => 1.0,
        }
    }

    /// The discontinuities of w or its slope, in ascending order.
    pub const fn breakpoints(self) -> &'static [f32] {
        match self {
            Self::Gaussian => &[],
            Self::Laplace => &[0.0],
            Self::Box | Self::Epanechnikov => &[-1.0, 1.0],
        }
    }
}
