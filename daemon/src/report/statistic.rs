//! The statistics by which series are ranked.

use super::EstimateContent;
use super::text::format_quantile_name;
use std::fmt;
use std::str::FromStr;

/// A number that describes one series.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    /// The number of rows.
    Count,
    /// The mean value.
    Mean,
    /// The smallest value.
    Min,
    /// The largest value.
    Max,
    /// The quantile at this probability.
    Quantile(f64),
}

impl Statistic {
    /// Returns its value, or `None` if the model does not define it or has no rows.
    pub fn evaluate(self, content: &dyn EstimateContent) -> Option<f64> {
        match self {
            Self::Count => Some(content.get_row_count() as f64),
            _ => content.get_statistic(self),
        }
    }
}

impl FromStr for Statistic {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "count" => Ok(Self::Count),
            "mean" => Ok(Self::Mean),
            "max" => Ok(Self::Max),
            // Parsing with an exponent gives the same `f64` as the probability in `--quantiles`.
            _ => (text.strip_prefix('p'))
                .and_then(|percent| format!("{percent}e-2").parse().ok())
                .filter(|probability| (0.0..=1.0).contains(probability))
                .map(Self::Quantile)
                .ok_or("expected count, mean, max, or a quantile from p0 to p100, such as p99"),
        }
    }
}

impl fmt::Display for Statistic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Count => f.write_str("count"),
            Self::Mean => f.write_str("mean"),
            Self::Min => f.write_str("min"),
            Self::Max => f.write_str("max"),
            Self::Quantile(probability) => f.write_str(&format_quantile_name(probability)),
        }
    }
}
