//! The accuracy of quantiles.

/// The probabilities i/1000, for i from 1 to 999.
pub fn iter_probabilities() -> impl Iterator<Item = f64> {
    (1..1000).map(|index| f64::from(index) / 1000.0)
}

/// The maximum rank error of the `quantiles` at [`iter_probabilities`], each rounded to the nearest sample.
pub fn compute_max_rank_error(sorted: &[f64], quantiles: impl IntoIterator<Item = f64>) -> f64 {
    let compute_error = |(quantile, probability): (f64, f64)| {
        let index = sorted
            .partition_point(|&x| x < quantile)
            .clamp(1, sorted.len() - 1);
        let nearest =
            sorted[index - usize::from(quantile - sorted[index - 1] <= sorted[index] - quantile)];
        let counts = [
            sorted.partition_point(|&x| x < nearest),
            sorted.partition_point(|&x| x <= nearest),
        ];
        let [below, through] = counts.map(|count| count as f64 / sorted.len() as f64);
        (below - probability).max(probability - through)
    };
    quantiles
        .into_iter()
        .zip(iter_probabilities())
        .map(compute_error)
        .fold(0.0, f64::max)
}
