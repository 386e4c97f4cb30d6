//! Cubics on the unit interval.

/// Coefficients of 1, u, u² and u³.
pub(crate) type Cubic = [f32; 4];

#[cfg_attr(not(target_os = "none"), inline(always))]
pub(crate) const fn evaluate(c: &Cubic, u: f32) -> f32 {
    c[0] + u * (c[1] + u * (c[2] + u * c[3]))
}

/// The integral from 0 to `u`.
pub(crate) fn integrate(c: &Cubic, u: f32) -> f32 {
    u * evaluate(&[c[0], c[1] * 0.5, c[2] * (1.0 / 3.0), c[3] * 0.25], u)
}

/// The two roots of the derivative, ascending and clamped to [0, `end`].
pub(crate) fn find_stationary_points(c: &Cubic, end: f32) -> [f32; 2] {
    // Normalised, so that the squares below stay in range whatever the units.
    let size = c[1].abs() + c[2].abs() + c[3].abs();
    let (a, b, c) = (3.0 * c[3] / size, c[2] / size, c[1] / size);
    let q = -(b + crate::math::sqrt(b * b - a * c).copysign(b));
    // `max` turns the NaN of a missing root into 0.
    let [first, second] = [q / a, c / q].map(|root| root.max(0.0).min(end));
    [first.min(second), first.max(second)]
}

/// The integral of the positive part from 0 to `end`.
pub(crate) fn integrate_positive_part(c: &Cubic, end: f32) -> f32 {
    let [first, second] = find_stationary_points(c, end);
    let (mut total, mut from) = (0.0, 0.0);
    for to in [first, second, end] {
        let (starts_positive, ends_positive) = (evaluate(c, from) > 0.0, evaluate(c, to) > 0.0);
        if starts_positive || ends_positive {
            let mut part = [from, to];
            if starts_positive != ends_positive {
                let root =
                    find_by_bisection(from, to, |u| (evaluate(c, u) > 0.0) == starts_positive);
                part[usize::from(starts_positive)] = root;
            }
            total += integrate(c, part[1]) - integrate(c, part[0]);
        }
        from = to;
    }
    total.max(0.0)
}

/// The point between `from` and `to` at which `is_before` becomes false, to `f32` precision.
pub(crate) fn find_by_bisection(
    mut from: f32,
    mut to: f32,
    is_before: impl Fn(f32) -> bool,
) -> f32 {
    for _ in 0..f32::MANTISSA_DIGITS {
        let middle = 0.5 * (from + to);
        if is_before(middle) {
            from = middle;
        } else {
            to = middle;
        }
    }
    0.5 * (from + to)
}
