//! The flags of `densight query`.

use crate::history::parse_step;
use crate::report::text::escape_control_characters;
use crate::transform::Condition;
use crate::types::{SeriesId, parse_instant};
use anyhow::{Result, ensure};
use clap::Args;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

/// Selects and groups the steps of a history.
#[derive(Args, Clone, Debug)]
pub struct QueryArgs {
    /// A file that --history wrote
    #[arg(value_name = "HISTORY")]
    pub path: PathBuf,

    /// Start at this instant, or this long before the present, as in 1h
    #[arg(long, value_name = "TIME", value_parser = parse_instant, allow_hyphen_values = true)]
    pub since: Option<f64>,

    /// End at this instant, or this long before the present
    #[arg(long, value_name = "TIME", value_parser = parse_instant, allow_hyphen_values = true)]
    pub until: Option<f64>,

    /// Keep the series whose label matches; OP is =, !=, <, <=, >, >=, ~ or !~; repeated means all
    #[arg(long = "where", value_name = "LABEL OP VALUE")]
    pub conditions: Vec<Condition>,

    /// Keep the series of this field; may be repeated [default: every field]
    #[arg(short, long, value_name = "FIELD")]
    pub field: Vec<String>,

    /// Keep only these labels, and merge the series that differ in others; '' keeps none
    #[arg(long, value_name = "LABEL", value_delimiter = ',')]
    pub by: Option<Vec<String>>,

    /// Also write a record for each step of this length
    #[arg(long, value_name = "DURATION", value_parser = parse_step)]
    pub step: Option<Duration>,
}

impl QueryArgs {
    /// Whether the series has a selected field, and labels that meet the conditions.
    pub fn matches_series(&self, id: &SeriesId) -> bool {
        let find_label = |name: &str| {
            id.labels
                .iter()
                .find(|(label, _)| label.eq_ignore_ascii_case(name))
                .map_or("", |(_, value)| value)
        };
        (self.field.is_empty()
            || self
                .field
                .iter()
                .any(|field| field.eq_ignore_ascii_case(&id.series)))
            && self
                .conditions
                .iter()
                .all(|condition| condition.matches_label(find_label(&condition.field)))
    }

    /// Checks that `series` include every label and field that the flags name.
    pub fn check_names(&self, series: &[SeriesId]) -> Result<()> {
        let labels: BTreeSet<&str> = series
            .iter()
            .flat_map(|id| id.labels.keys().map(String::as_str))
            .collect();
        let fields: BTreeSet<&str> = series.iter().map(|id| &*id.series).collect();
        let label_names = self
            .conditions
            .iter()
            .map(|condition| &condition.field)
            .chain(self.by.iter().flatten());
        let names = label_names
            .map(|name| (name, "label", &labels))
            .chain(self.field.iter().map(|name| (name, "field", &fields)));
        for (name, noun, known_names) in
            names.filter(|(name, ..)| !name.is_empty() && !series.is_empty())
        {
            ensure!(
                known_names
                    .iter()
                    .any(|known| known.eq_ignore_ascii_case(name)),
                "{} has no {noun} `{name}`; its {noun}s are [{}]",
                self.path.display(),
                escape_control_characters(&Vec::from_iter(known_names.iter().copied()).join(", "))
            );
        }
        Ok(())
    }
}
