//! The flags of change detection.

use crate::types::RowsOrDuration;
use clap::Args;
use std::path::PathBuf;

/// What a series is compared with, and how readily it alerts.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Alerts")]
pub struct AlertArgs {
    /// Take the first N rows of each series, or the first 10m, 7d..., as normal; then alert on change
    #[arg(long, value_name = "N|DURATION")]
    pub learn: Option<RowsOrDuration>,

    /// Take what a saved state holds as normal, and alert on change
    #[arg(long, value_name = "STATE")]
    pub baseline: Option<PathBuf>,

    /// How readily to alert, from 0.1 to 10: try 0.5 for fewer alerts and 2 for more [default: 1]
    #[arg(long, value_name = "S", value_parser = parse_sensitivity)]
    pub sensitivity: Option<f32>,

    /// Accept a shift that has lasted this long as the new normal, and learn again
    #[arg(long, value_name = "N|DURATION")]
    pub accept_after: Option<RowsOrDuration>,

    /// Drop the baselines in --state and learn again; SIGUSR1 does so while running
    #[arg(long)]
    pub relearn: bool,

    /// Write an anomaly score for each row; above 1 is a spike
    #[arg(long)]
    pub scores: bool,
}

fn parse_sensitivity(text: &str) -> Result<f32, &'static str> {
    let number = text.trim().parse().ok();
    number
        .filter(|number| (0.1..=10.0).contains(number))
        .ok_or("expected a number from 0.1 to 10")
}
