//! Validates stored states and merges them into series sets.

mod fleet;
mod schema;

pub use fleet::Fleet;
pub use schema::MergeSchema;

use crate::model::options::row_selection::check_row_selection;
use crate::model::options::stored::check_stored_settings;
use crate::model::{MergeMode, ModelDescriptor, SeriesSet, StepModel};
use crate::report::text::format_count_with_noun;
use crate::state::{State, StoredSeriesSet, format};
use crate::types::Settings;
use anyhow::{Context, Result, bail, ensure};
use std::fs::File;
use std::io::{BufRead, BufReader, stdin};
use std::path::{Path, PathBuf};

/// Flags that are specific to a method.
const METHOD_PARAMETERS: [&str; 4] = ["kernel", "bandwidth", "knots", "k"];

/// Merges states. The first state determines the models and their flags.
pub struct Merger {
    settings: Settings,
    /// The merged series sets.
    pub series_sets: Vec<Box<dyn SeriesSet>>,
}

impl Merger {
    /// Creates an empty merger. `settings` override the saved flags in reports.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            series_sets: Vec::new(),
        }
    }

    /// Adds a state.
    pub fn add_state(&mut self, state: State) -> Result<()> {
        if self.series_sets.is_empty() {
            self.series_sets = create_empty_series_sets(&state.series_sets, &self.settings)?;
        }
        merge_series_sets(
            &mut self.series_sets.iter_mut().collect::<Vec<_>>(),
            state.series_sets,
            MergeSchema::check_merge,
            MergeMode::Concurrent,
        )
    }

    /// Adds all the states in a file.
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        self.add_states(BufReader::new(File::open(path)?))
    }

    fn add_states(&mut self, mut input: impl BufRead) -> Result<()> {
        self.add_state(format::read_state(&mut input)?.context("the input is empty")?)?;
        for n in 2.. {
            let context = || format!("state number {n}");
            let Some(state) = format::read_state(&mut input).with_context(context)? else {
                break;
            };
            self.add_state(state).with_context(context)?;
        }
        Ok(())
    }
}

/// Merges all states in `paths`. The path `-` is stdin.
pub fn merge_files(paths: &[PathBuf], settings: Settings) -> Result<Vec<Box<dyn SeriesSet>>> {
    let mut merger = Merger::new(settings);
    for path in paths {
        if path == Path::new("-") {
            merger
                .add_states(stdin().lock())
                .context("cannot merge stdin")?;
        } else {
            let added = merger.add_file(path);
            added.with_context(|| format!("cannot merge {}", path.display()))?;
        }
    }
    Ok(merger.series_sets)
}

/// Loads the series that an earlier run of the same plan saved.
pub fn resume_series_sets(
    series_sets: &mut [&mut Box<dyn SeriesSet>],
    saved: Vec<StoredSeriesSet>,
) -> Result<()> {
    merge_series_sets(
        series_sets,
        saved,
        MergeSchema::check_resume,
        MergeMode::Consecutive,
    )
}

fn merge_series_sets(
    series_sets: &mut [&mut Box<dyn SeriesSet>],
    saved: Vec<StoredSeriesSet>,
    check: fn(&MergeSchema, &MergeSchema) -> Result<()>,
    mode: MergeMode,
) -> Result<()> {
    check_model_count(series_sets.len(), saved.len())?;
    for (series_set, saved) in series_sets.iter().zip(&saved) {
        check(
            series_set.get_merge_schema(),
            (find_descriptor(&saved.kind, &saved.settings)?.create_series_set)(
                saved.settings.clone(),
            )?
            .get_merge_schema(),
        )?;
    }
    series_sets
        .iter_mut()
        .zip(saved)
        .try_for_each(|(series_set, saved)| series_set.merge(saved, mode))
}

/// Returns the model `command`, after checking that its stored `settings` are safe to apply.
fn find_descriptor(command: &str, settings: &Settings) -> Result<&'static ModelDescriptor> {
    check_stored_settings(settings)?;
    ModelDescriptor::find_by_name(command)
        .with_context(|| format!("unknown model `{command}`; the data is from a newer densight"))
}

/// Creates empty series sets like `saved`.
fn create_empty_series_sets(
    saved: &[StoredSeriesSet],
    overrides: &Settings,
) -> Result<Vec<Box<dyn SeriesSet>>> {
    let models: Vec<_> = saved
        .iter()
        .map(|set| (set.kind.clone(), set.settings.clone()))
        .collect();
    create_models(&models, overrides, |descriptor| {
        descriptor.create_series_set
    })
}

/// Creates the step model of each stored command and its flags.
pub fn create_step_models(
    models: &[(String, Settings)],
    overrides: &Settings,
) -> Result<Vec<Box<dyn StepModel>>> {
    create_models(models, overrides, |descriptor| descriptor.create_step_model)
}

/// Checks that the models `current` have the same series and row selection as `saved`. Steps do not depend on retention.
pub fn check_step_models(
    current: &[(String, Settings)],
    saved: &[(String, Settings)],
) -> Result<()> {
    check_model_count(current.len(), saved.len())?;
    let create_series_sets = |models| {
        create_models(models, &Settings::default(), |descriptor| {
            descriptor.create_series_set
        })
    };
    for (current, saved) in create_series_sets(current)?
        .iter()
        .zip(create_series_sets(saved)?)
    {
        let [current, saved] = [current, &saved].map(|set| MergeSchema {
            window: None,
            half_life: None,
            ..set.get_merge_schema().clone()
        });
        current.check_resume(&saved)?;
    }
    (current.iter().zip(saved))
        .try_for_each(|((_, current), (_, saved))| check_row_selection(current, saved))
}

fn check_model_count(expected_count: usize, saved_count: usize) -> Result<()> {
    ensure!(
        expected_count == saved_count,
        "the file has {}; expected {expected_count}",
        format_count_with_noun(saved_count as u64, "model")
    );
    Ok(())
}

type Constructor<T> = fn(Settings) -> Result<T>;

/// Calls a constructor of each stored model. Each override applies to the models that have that flag.
fn create_models<T>(
    models: &[(String, Settings)],
    overrides: &Settings,
    select_constructor: fn(&ModelDescriptor) -> Constructor<T>,
) -> Result<Vec<T>> {
    let (mut created, mut unused_overrides) = (Vec::new(), overrides.clone());
    for (command, settings) in models {
        let descriptor = find_descriptor(command, settings)?;
        let overrides = overrides.select_flags(&(descriptor.build_flags)());
        unused_overrides
            .0
            .retain(|key, _| !overrides.0.contains_key(key));
        let create_model = |mut settings: Settings| {
            settings.apply_overrides(overrides.clone());
            select_constructor(descriptor)(settings)
        };
        // A new method keeps the old method's parameters only if it accepts them.
        let mut without_parameters = settings.clone();
        without_parameters
            .0
            .retain(|key, _| !METHOD_PARAMETERS.contains(&key.as_str()));
        created.push(match overrides.0.get("method") {
            None => create_model(settings.clone()),
            Some(method) if *method == ["auto"] => create_model(without_parameters),
            Some(_) => create_model(settings.clone()).or_else(|_| create_model(without_parameters)),
        }?);
    }
    if let Some(key) = unused_overrides.0.keys().next() {
        bail!("no model in the file accepts --{key}");
    }
    Ok(created)
}
