//! Validation of the MQTT addresses in a plan.

use super::{InputSpec, Plan, RunMode};
use crate::mqtt::{self, Address};
use crate::output::MessageKind;
use crate::types::{Origin, RowsOrDuration, Settings};
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};

/// Resolves the arguments of `densight merge` to a file merge or a live merge.
pub fn resolve_merge_mode(states: Vec<PathBuf>, settings: Settings) -> Result<RunMode> {
    let names = states.iter().filter_map(|name| name.to_str());
    let topics: Vec<_> = names
        .filter(|name| Address::has_mqtt_scheme(name))
        .collect();
    if topics.is_empty() {
        return Ok(RunMode::Merge { states, settings });
    }
    ensure!(
        topics.len() == states.len(),
        "merge either files or topics; a file may hold rows that a worker has published too"
    );
    let mut filters = Vec::new();
    for topic in topics {
        let address = Address::parse_filter(topic)?;
        // The argument is either the workers' topic prefix or a filter that matches state topics.
        if !address.topic.ends_with('#') {
            let prefix = address.topic.trim_end_matches('/');
            let topic = format!("{prefix}/{}/#", MessageKind::States.get_topic_level());
            filters.push(Address {
                topic,
                ..address.clone()
            });
        }
        filters.push(address);
    }
    Ok(RunMode::Fleet { filters, settings })
}

impl Plan {
    /// Validates the broker addresses and credentials, and rejects publish/subscribe loops.
    pub fn check_brokers(&self) -> Result<()> {
        let destination = self.output.publish.resolve_destination()?;
        let filters = match &self.mode {
            RunMode::Fleet { filters, .. } => {
                ensure!(
                    self.run.state.is_none(),
                    "a live merge takes no --state, as the broker keeps every worker's; --save writes their sum"
                );
                ensure!(
                    !matches!(self.run.every, Some(RowsOrDuration::Rows(_))),
                    "a live merge has no rows to count; give --every a duration, such as 5s"
                );
                filters.clone()
            }
            _ => (self.list_input_names().iter())
                .filter(|name| Address::has_mqtt_scheme(name))
                .map(|name| Address::parse_filter(name))
                .collect::<Result<_>>()?,
        };
        let prefix = destination.as_ref().map(|destination| &destination.prefix);
        mqtt::check_credentials(filters.iter().chain(prefix))?;
        let Some(destination) = &destination else {
            return Ok(());
        };
        let is_fleet = matches!(self.mode, RunMode::Fleet { .. });
        let subscribed_kinds = (destination.message_kinds.iter())
            .filter(|&&kind| !is_fleet || kind == MessageKind::States);
        // Published topics have 0 to 3 levels below the worker name.
        let topics = subscribed_kinds
            .flat_map(|&kind| (0..4).map(move |n| destination.build_topic(kind, vec!["_"; n])));
        for topic in topics {
            ensure!(
                !filters
                    .iter()
                    .any(|filter| filter.matches_topic(&destination.prefix, &topic)),
                "what is published under {} would be read back in; choose another topic",
                destination.prefix
            );
        }
        Ok(())
    }

    /// Returns the origin of this run's states, or `None` if states are not published.
    pub fn build_origin(&self) -> Result<Option<Origin>> {
        let destination = self.output.publish.resolve_destination()?;
        let Some(destination) =
            destination.filter(|destination| destination.is_enabled(MessageKind::States))
        else {
            return Ok(None);
        };
        let resolve_file_path = |name: &String| {
            if crate::input::is_glob_pattern(name) && !name.contains("://") {
                return Some(std::path::absolute(name).ok()?.to_string_lossy().into());
            }
            let path = std::fs::canonicalize(name).ok()?;
            (name != "-" && path.is_file()).then(|| path.to_string_lossy().into())
        };
        let repeatable = match &self.mode {
            RunMode::Fleet { filters, .. } => filters.iter().map(Address::to_string).collect(),
            // Lines before the end are not read again, so an earlier state must not be replaced.
            RunMode::Learn(jobs)
                if jobs.iter().any(
                    |job| matches!(&job.input, InputSpec::Inputs(options) if options.from_end),
                ) =>
            {
                Vec::new()
            }
            _ => self
                .list_input_names()
                .iter()
                .filter_map(resolve_file_path)
                .collect(),
        };
        Ok(Some(Origin::new(destination.worker, repeatable)))
    }

    fn list_input_names(&self) -> Vec<String> {
        let format_path = |path: &Path| path.to_string_lossy().into();
        match &self.mode {
            RunMode::Learn(jobs) => (jobs.iter())
                .flat_map(|job| match &job.input {
                    InputSpec::Inputs(options) => options.inputs.clone(),
                    InputSpec::Demo(_) => Vec::new(),
                })
                .collect(),
            RunMode::Merge { states, .. } => states.iter().map(|path| format_path(path)).collect(),
            RunMode::Fleet { .. } | RunMode::Query { .. } => Vec::new(),
        }
    }
}
