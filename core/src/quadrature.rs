//! Gauss–Legendre rules on [0, 1], as abscissas and weights. A rule of n points is exact to degree 2n − 1.

/// Abscissas only: the two weights are equal.
pub const GAUSS_2: [f32; 2] = [0.211_324_87, 0.788_675_1];

pub const GAUSS_3: [(f32, f32); 3] = [
    (0.112_701_67, 5.0 / 18.0),
    (0.5, 8.0 / 18.0),
    (0.887_298_35, 5.0 / 18.0),
];

pub const GAUSS_4: [(f32, f32); 4] = [
    (0.069_431_84, 0.173_927_42),
    (0.330_009_5, 0.326_072_58),
    (0.669_990_5, 0.326_072_58),
    (0.930_568_16, 0.173_927_42),
];

pub const GAUSS_5: [(f32, f32); 5] = [
    (0.046_910_077, 0.118_463_44),
    (0.230_765_34, 0.239_314_33),
    (0.5, 0.284_444_45),
    (0.769_234_66, 0.239_314_33),
    (0.953_089_95, 0.118_463_44),
];

/// The composite rule is the five-point rule on each of this many equal panels.
pub const PANEL_COUNT: usize = 8;

/// The abscissa and weight of one of a panel's five nodes.
#[inline(always)]
pub fn compute_composite_node(node: usize, panel: usize) -> (f32, f32) {
    let (abscissa, weight) = GAUSS_5[node];
    (
        (panel as f32 + abscissa) / PANEL_COUNT as f32,
        weight / PANEL_COUNT as f32,
    )
}

/// A two-point distribution, as distances below and above its mean.
pub struct TwoPointDistribution {
    pub below: f32,
    pub above: f32,
    pub lower_fraction: f32,
}

impl TwoPointDistribution {
    /// A variance below this, in squared interval widths, is rounding error.
    const MIN_VARIANCE: f32 = 2e-7;

    /// The two-point distribution with this `variance` and `third` central moment.
    pub fn from_moments(variance: f32, third: f32) -> Self {
        if variance < Self::MIN_VARIANCE {
            return Self {
                below: 0.0,
                above: 0.0,
                lower_fraction: 1.0,
            };
        }
        // The offsets are the roots of d² − (third / variance)·d − variance.
        let skew_offset = (0.5 * third / variance).clamp(-0.5, 0.5);
        let far = crate::math::sqrt(skew_offset * skew_offset + variance) + skew_offset.abs();
        let near = variance / far;
        let (below, above) = if skew_offset > 0.0 {
            (near, far)
        } else {
            (far, near)
        };
        Self {
            below,
            above,
            lower_fraction: above / (below + above),
        }
    }

    /// The ascending offsets from the mean, each with its share.
    pub fn list_nodes(&self) -> [(f32, f32); 2] {
        [
            (-self.below, self.lower_fraction),
            (self.above, 1.0 - self.lower_fraction),
        ]
    }
}
