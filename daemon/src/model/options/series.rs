//! Flags shared by all models: grouping into series, and retention.

use crate::types::RowsOrDuration;
use clap::Args;
use clap::builder::RangedU64ValueParser;

/// Options for grouping rows into series, and for row retention.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Series and forgetting")]
pub struct SeriesArgs {
    /// Keep a series for each value of these fields
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    pub by: Vec<String>,

    /// Past this many series, the rows of new ones go to an overflow series
    #[arg(long, value_name = "N", default_value_t = 2000)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=1_000_000))]
    pub max_series: usize,

    /// Remember only the last N rows of each series, or the last 30s, 10m, 7d...
    #[arg(long, value_name = "N|DURATION")]
    pub window: Option<RowsOrDuration>,

    /// Halve the weight of a row every N rows, or every 30s, 10m, 7d...
    #[arg(long, value_name = "N|DURATION", conflicts_with = "window")]
    pub half_life: Option<RowsOrDuration>,
}
