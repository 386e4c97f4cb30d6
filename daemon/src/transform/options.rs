//! The flags that filter rows and derive fields.

use super::{Condition, Derivation};
use crate::types::parse_instant;
use clap::Args;

/// The flags that filter rows and derive fields.
#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct TransformArgs {
    /// Keep only the rows that match, as in 'status < 500'; OP is =, !=, <, <=, >, >=, ~ or !~ (regex); may be repeated
    #[arg(
        long = "where",
        value_name = "FIELD OP VALUE",
        help_heading = "Filters and derived fields"
    )]
    pub conditions: Vec<Condition>,

    /// Keep only the rows from this time on: 2024-03-04T03:00 (UTC by default), or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = parse_instant, allow_hyphen_values = true)]
    #[arg(help_heading = "Filters and derived fields")]
    pub since: Option<f64>,

    /// Keep only the rows before this time
    #[arg(long, value_name = "TIME", value_parser = parse_instant, allow_hyphen_values = true)]
    #[arg(help_heading = "Filters and derived fields")]
    pub until: Option<f64>,

    /// Add a field, as in 'speed = sqrt(vx^2 + vy^2)' or 'rps = rate(requests)'; may be repeated
    #[arg(
        long = "derive",
        value_name = "NAME = EXPRESSION",
        help_heading = "Filters and derived fields"
    )]
    pub derivations: Vec<Derivation>,
}
