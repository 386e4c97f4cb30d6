//! Symmetric positive definite systems with three diagonals on either side of the main one.
//!
//! A cubic B-spline overlaps three neighbours on each side, so every matrix here has this shape.

/// One row of a band: the entries (i, i) to (i, i + 3).
pub(crate) type Row = [f32; 4];

/// Adds `weight · v vᵀ` to the factor UᵀDU, where `v` is zero outside `first..first + 4`.
///
/// A factored row holds Dᵢ and then the three entries of U beside its unit diagonal. These are
/// Givens rotations without square roots (Gentleman, 1973). The matrix itself is never formed, which
/// keeps the digits that Cholesky's method would lose. Calls must be in ascending order of `first`.
#[inline(always)]
pub(crate) const fn add_outer_product(
    factor: &mut [Row],
    first: usize,
    mut v: [f32; 4],
    mut weight: f32,
) {
    let mut i = 0;
    while i < 4 {
        let row = &mut factor[first + i];
        let lead = v[i];
        let pivot = row[0] + weight * lead * lead;
        if pivot > 0.0 {
            let (keep, take) = (row[0] / pivot, weight * lead / pivot);
            row[0] = pivot;
            weight *= keep;
            let mut k = 1;
            while i + k < 4 {
                let component = v[i + k];
                v[i + k] = component - lead * row[k];
                row[k] = keep * row[k] + take * component;
                k += 1;
            }
        }
        i += 1;
    }
}

/// Solves UᵀDU x = b in place.
pub(crate) const fn solve(factor: &[Row], b: &mut [f32]) {
    let len = factor.len();
    let mut i = 0;
    while i < len {
        let mut k = 1;
        while k < 4 && i + k < len {
            b[i + k] -= factor[i][k] * b[i];
            k += 1;
        }
        i += 1;
    }
    while i > 0 {
        i -= 1;
        b[i] /= factor[i][0];
        let mut k = 1;
        while k < 4 && i + k < len {
            b[i] -= factor[i][k] * b[i + k];
            k += 1;
        }
    }
}

/// Replaces the factor UᵀDU by the band of its inverse (Takahashi's recurrence).
pub(crate) fn invert(factor: &mut [Row]) {
    for i in (0..factor.len()).rev() {
        let row = factor[i];
        let band_width = (factor.len() - i).min(4);
        for column in (0..band_width).rev() {
            let coupled: f32 = (1..band_width)
                .map(|k| row[k] * get_entry(factor, i + k, i + column))
                .sum();
            factor[i][column] = if column == 0 { 1.0 / row[0] } else { 0.0 } - coupled;
        }
    }
}

/// The entry (i, j) of a symmetric band, for i and j at most three apart.
pub(crate) fn get_entry(band: &[Row], i: usize, j: usize) -> f32 {
    band[i.min(j)][i.abs_diff(j)]
}
