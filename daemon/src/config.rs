//! Config files. Their keys are the names of the flags, and have the same value parsers.
//!
//! ```toml
//! every = "1s"
//!
//! [[input]]
//! from = "/dev/ttyUSB0"
//!
//! [[input.density]]
//! field = "temperature"
//! ```

use crate::model::{MODEL_REGISTRY, SeriesSet};
use crate::plan::{self, CommonArgs, InputSpec, Job, JobArgs, Plan, RunMode};
use crate::types::Settings;
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::io::Read;
use std::path::Path;
use toml::Value;

/// Size limit of a config file, so that a data file passed by mistake is not read in full.
const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// Top-level keys that require another key.
const DEPENDENT_KEYS: [[&str; 2]; 3] = [
    ["retention", "history"],
    ["publish-only", "publish"],
    ["worker", "publish"],
];

/// Reads a config file. Flags given on the command line replace its top-level keys.
pub fn read_config(path: &Path, flags: Settings) -> Result<Plan> {
    let mut text = String::new();
    let file = std::fs::File::open(path)?;
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(file)
        .take(MAX_CONFIG_BYTES + 1)
        .read_to_string(&mut text)?;
    ensure!(
        text.len() as u64 <= MAX_CONFIG_BYTES,
        "a config file is at most 1 MiB"
    );
    // The error's `Display` quotes the line, which may hold a secret.
    let mut root_table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let preceding = error.span().and_then(|span| text.get(..span.start));
        let line = 1 + preceding.unwrap_or_default().matches('\n').count();
        anyhow!("TOML syntax error in line {line}: {}", error.message())
    })?;

    let inputs = take_sections(&mut root_table, "input")?;
    let mut common = convert_to_settings(root_table)?;
    common.apply_overrides(flags);
    let rules = common.0.remove("rule").unwrap_or_default();
    for [key, required_key] in DEPENDENT_KEYS {
        ensure!(
            !common.0.contains_key(key) || common.0.contains_key(required_key),
            "`{key}` requires `{required_key}`"
        );
    }
    let common: CommonArgs = common.parse_args()?;
    ensure!(!inputs.is_empty(), "the file has no [[input]] section");

    let jobs = inputs.into_iter().zip(1..).map(|(input, n)| {
        parse_job(input, &rules).with_context(|| format!("[[input]] number {n}"))
    });
    let (jobs, sources): (Vec<_>, Vec<_>) = jobs.collect::<Result<Vec<_>>>()?.into_iter().unzip();
    let stdin_readers = sources
        .iter()
        .filter(|from| from.is_empty() || from.iter().any(|name| name == "-"));
    ensure!(
        stdin_readers.count() <= 1,
        "only one [[input]] can read stdin; give the others a `from`"
    );
    Ok(common.into_plan(RunMode::Learn(jobs)))
}

/// Parses the models in TOML `text` with `[[density]]`, `[[regress]]` or `[[knn]]` sections.
pub fn parse_series_sets(text: &str) -> Result<Vec<Box<dyn SeriesSet>>> {
    take_series_sets(&mut text.parse()?, &[])
}

/// Parses an `[[input]]` section into a job and its input names.
fn parse_job(mut input: toml::Table, shared_rules: &[String]) -> Result<(Job, Vec<String>)> {
    let series_sets = take_series_sets(&mut input, shared_rules)?;
    let settings = convert_to_settings(input)?;
    let JobArgs {
        input,
        time,
        transform,
    } = settings.parse_args()?;
    ensure!(
        !series_sets.is_empty(),
        "the input has no model; add a section such as [[input.density]]"
    );
    let from = settings.0.get("from").cloned().unwrap_or_default();
    Ok((
        Job::new(
            InputSpec::Inputs(Box::new(input)),
            time,
            &transform,
            series_sets,
        )?
        .with_row_selection(&settings),
        from,
    ))
}

fn take_series_sets(
    input: &mut toml::Table,
    shared_rules: &[String],
) -> Result<Vec<Box<dyn SeriesSet>>> {
    let mut series_sets = Vec::new();
    for model in MODEL_REGISTRY {
        for (section, n) in take_sections(input, model.name)?.into_iter().zip(1..) {
            let series_set = convert_to_settings(section).and_then(|mut settings| {
                for rule in shared_rules {
                    settings
                        .0
                        .entry("rule".into())
                        .or_default()
                        .push(rule.clone());
                }
                plan::create_series_set(model, settings)
            });
            series_sets
                .push(series_set.with_context(|| format!("[[input.{}]] number {n}", model.name))?);
        }
    }
    Ok(series_sets)
}

/// Removes and returns the `[name]` section, or every `[[name]]` section.
fn take_sections(table: &mut toml::Table, name: &str) -> Result<Vec<toml::Table>> {
    let expect_section = |value| match value {
        Value::Table(section) => Ok(section),
        _ => bail!(
            "`{name}` must be a section, with its keys under a heading in [[double brackets]]"
        ),
    };
    table
        .remove(name)
        .map_or_else(Vec::new, list_items)
        .into_iter()
        .map(expect_section)
        .collect()
}

fn list_items(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        single => vec![single],
    }
}

fn convert_to_settings(table: toml::Table) -> Result<Settings> {
    let mut settings = Settings::default();
    for (key, value) in table {
        let format_value = |value| match value {
            Value::String(text) => Ok(text),
            Value::Table(_) | Value::Array(_) => {
                let models: Vec<_> = MODEL_REGISTRY
                    .iter()
                    .map(|model| format!("[[input.{}]]", model.name))
                    .collect();
                bail!(
                    "unknown section `{key}`; the sections are [[input]], and under it {}",
                    models.join(", ")
                )
            }
            other => Ok(other.to_string()),
        };
        let values = list_items(value)
            .into_iter()
            .map(format_value)
            .collect::<Result<Vec<_>>>()?;
        ensure!(
            !values.is_empty(),
            "`{key}` is an empty list; give it a value or leave it out"
        );
        settings.0.insert(key.replace('_', "-"), values);
    }
    Ok(settings)
}
