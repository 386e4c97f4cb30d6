//! Flags as data. A config file, a saved state and the command line all take this form, so each
//! flag is defined, documented and validated once.

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The key of the positional inputs.
const POSITIONAL_KEY: &str = "from";
/// An override of one flag in a pair also removes the other.
const MUTUALLY_EXCLUSIVE_FLAGS: [[&str; 2]; 2] = [["grid", "at"], ["json", "summary"]];

/// Unparsed flag values by name, without dashes. A switch has no value, or `true` or `false`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings(pub BTreeMap<String, Vec<String>>);

impl Settings {
    /// Extracts the `flags` that were given on the command line.
    pub fn from_matches(flags: &Command, matches: &ArgMatches) -> Self {
        let is_given = |flag: &&Arg| {
            matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
        };
        let entries = flags.get_arguments().filter(is_given).map(|flag| {
            let values = matches
                .get_raw(flag.get_id().as_str())
                .into_iter()
                .flatten();
            (
                get_flag_key(flag),
                values.map(|value| value.to_string_lossy().into()).collect(),
            )
        });
        Self(entries.collect())
    }

    /// Returns the entries that are among `flags`.
    pub fn select_flags(&self, flags: &Command) -> Self {
        let mut selected = self.clone();
        selected.0.retain(|key, _| find_flag(flags, key).is_ok());
        selected
    }

    /// Inserts `overrides`, and removes the entries that conflict with them.
    pub fn apply_overrides(&mut self, overrides: Self) {
        for pair in MUTUALLY_EXCLUSIVE_FLAGS {
            if pair.iter().any(|&key| overrides.0.contains_key(key)) {
                self.0.retain(|key, _| !pair.contains(&key.as_str()));
            }
        }
        self.0.extend(overrides.0);
    }

    /// Parses the entries as the flags of `A`.
    pub fn parse_args<A: Args>(&self) -> Result<A> {
        Ok(A::from_arg_matches(
            &self.parse_matches(build_flag_command::<A>())?,
        )?)
    }

    /// Passes each entry to the value parser of its flag, as that flag's default. No value is
    /// tokenized, so none can act as another flag. An error names the key at fault.
    pub fn parse_matches(&self, flags: Command) -> Result<ArgMatches> {
        let mut given = BTreeMap::new();
        for (key, values) in &self.0 {
            let flag = find_flag(&flags, key)?;
            let values = match (flag.get_action(), &values[..]) {
                (ArgAction::SetTrue, [value]) if value == "false" => continue,
                (ArgAction::SetTrue, []) => vec!["true".into()],
                (ArgAction::Append, [_, ..]) | (_, [_]) => values.clone(),
                _ => bail!("`{key}` has {} values; expected 1", values.len()),
            };
            let previous = given.insert(flag.get_id().clone(), (flag, values));
            ensure!(previous.is_none(), "`{key}` is given under two names");
        }
        for (flag, _) in given.values() {
            for other in flags.get_arg_conflicts_with(flag) {
                ensure!(
                    !given.contains_key(other.get_id()),
                    "`{}` cannot be used with `{}`",
                    get_flag_key(flag),
                    get_flag_key(other)
                );
            }
        }
        let flags = flags
            .clone()
            .mut_args(|flag| match given.get(flag.get_id()) {
                Some((_, values)) => flag.required(false).default_values(values),
                None => flag,
            });
        flags.try_get_matches_from(["densight"]).map_err(|error| {
            let text = error.to_string();
            let cause = text.trim_start_matches("error: ").split("\n\n").next();
            anyhow!("{}", cause.unwrap_or_default().trim_end())
        })
    }
}

/// Builds a command that has only the flags of `A`.
pub fn build_flag_command<A: Args>() -> Command {
    A::augment_args(Command::new("densight"))
}

fn get_flag_key(flag: &Arg) -> String {
    match (flag.get_long(), flag.get_short()) {
        (Some(long), _) => long.into(),
        (None, Some(short)) => short.into(),
        (None, None) => POSITIONAL_KEY.into(),
    }
}

fn find_flag<'a>(flags: &'a Command, key: &str) -> Result<&'a Arg> {
    let has_key = |flag: &&Arg| {
        get_flag_key(flag) == key
            || flag
                .get_short()
                .is_some_and(|short| key.chars().eq([short]))
    };
    flags.get_arguments().find(has_key).with_context(|| {
        let known_keys: Vec<_> = flags.get_arguments().map(get_flag_key).collect();
        format!(
            "unknown key `{key}`; the keys here are {}",
            known_keys.join(", ")
        )
    })
}
