//! The plan of `densight compare`.

use super::{InputSpec, Job, JobArgs, QueryArgs, create_series_set};
use crate::history::is_history_file;
use crate::input::InputOptions;
use crate::model::{ModelDescriptor, build_comparison_flags};
use crate::output::OutputArgs;
use crate::report::text::format_count_with_noun;
use crate::state::format;
use crate::types::{Settings, parse_instant};
use anyhow::{Context, Result, bail, ensure};
use clap::{ArgMatches, Args};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

/// The flags of `densight compare`, apart from those of [`build_comparison_flags`].
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct CompareArgs {
    /// Compare the rows before this time with those from it on: 2024-03-05T14:00 (UTC by default), or 30m for half an hour ago
    #[arg(long, value_name = "TIME", value_parser = parse_instant, allow_hyphen_values = true)]
    pub split: Option<f64>,

    /// The inputs and their filters.
    #[command(flatten)]
    pub job: JobArgs,

    /// The outputs.
    #[command(flatten)]
    pub output: OutputArgs,
}

/// The validated description of a comparison.
pub struct ComparisonPlan {
    /// One source for each side, or with `split` one for both.
    pub sources: Vec<ComparisonSource>,
    /// The first time of the second side, in Unix seconds.
    pub split: Option<f64>,
    /// The flags of the density model.
    pub settings: Settings,
    /// The output options.
    pub output: OutputArgs,
}

/// The data of one side, or of both.
pub enum ComparisonSource {
    /// Rows, with one series set for each side.
    Rows(Box<Job>),
    /// The selected series of a state file.
    State(QueryArgs),
    /// The selected series and steps of a history.
    History(QueryArgs),
}

impl CompareArgs {
    /// Classifies the sources. `matches` has the flags of [`build_comparison_flags`].
    pub fn into_plan(self, matches: &ArgMatches) -> Result<ComparisonPlan> {
        let settings = Settings::from_matches(&build_comparison_flags(), matches);
        let (names, transform) = (&self.job.input.inputs, &self.job.transform);
        let sources = match (self.split, &names[..]) {
            (Some(split), _) => {
                ensure!(
                    transform.since.is_none_or(|since| since < split)
                        && transform.until.is_none_or(|until| split < until),
                    "--split must be after --since and before --until"
                );
                vec![self.resolve_source(names, &settings)?]
            }
            (None, [before, after]) => {
                ensure!(
                    before != "-" || after != "-",
                    "only one side can read stdin"
                );
                names
                    .chunks(1)
                    .map(|name| self.resolve_source(name, &settings))
                    .collect::<Result<_>>()?
            }
            (None, _) => bail!(
                "compare needs two inputs, BEFORE and AFTER, or --split TIME; got {}",
                format_count_with_noun(names.len() as u64, "input")
            ),
        };
        Ok(ComparisonPlan {
            sources,
            split: self.split,
            settings,
            output: self.output,
        })
    }

    fn resolve_source(&self, names: &[String], settings: &Settings) -> Result<ComparisonSource> {
        let Some(path) = names
            .iter()
            .map(Path::new)
            .find(|path| path.is_file() && (is_history_file(path) || is_state_file(path)))
        else {
            return Ok(ComparisonSource::Rows(Box::new(
                self.build_job(names, settings)?,
            )));
        };
        let (transform, name) = (&self.job.transform, path.display());
        ensure!(
            names.len() == 1,
            "{name} is a state or a history, so it cannot be combined with other inputs"
        );
        ensure!(
            transform.derivations.is_empty(),
            "--derive needs rows, and {name} has none"
        );
        let query = QueryArgs {
            path: path.into(),
            since: transform.since,
            until: transform.until,
            conditions: transform.conditions.clone(),
            field: settings.0.get("field").cloned().unwrap_or_default(),
            by: settings.0.get("by").cloned(),
            step: None,
        };
        if is_history_file(path) {
            return Ok(ComparisonSource::History(query));
        }
        ensure!(
            self.split.or(query.since).or(query.until).is_none(),
            "--split, --since and --until need times, and the state {name} has none; use a file of --history"
        );
        Ok(ComparisonSource::State(query))
    }

    fn build_job(&self, names: &[String], settings: &Settings) -> Result<Job> {
        let model = ModelDescriptor::find_by_name("density")
            .context("the density model is not registered")?;
        let series_sets = (0..=usize::from(self.split.is_some()))
            .map(|_| create_series_set(model, settings.clone()));
        let input = InputSpec::Inputs(Box::new(InputOptions {
            inputs: names.to_vec(),
            ..self.job.input.clone()
        }));
        let mut job = Job::new(
            input,
            self.job.time.clone(),
            &self.job.transform,
            series_sets.collect::<Result<_>>()?,
        )?;
        job.request.detects_time |= self.split.is_some() && self.job.time.is_none();
        Ok(job)
    }
}

fn is_state_file(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(format::read_state(&mut BufReader::new(file)), Ok(Some(_))))
}
