//! The command line.

use crate::config;
use crate::model::{MODEL_REGISTRY, ModelDescriptor, build_comparison_flags};
use crate::output::OutputArgs;
use crate::plan::{
    self, CommonArgs, CompareArgs, ComparisonPlan, InputSpec, Job, JobArgs, Plan, QueryArgs,
    RunArgs, RunMode,
};
use crate::types::{Settings, build_flag_command, parse_duration};
use anyhow::{Context, Result};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, Subcommand};
use std::path::PathBuf;
use std::time::Duration;

/// Flags that affect only reports, not the stored state, so `merge` can override them.
const REPORT_FLAGS: [(&str, &str); 10] = [
    ("rule", "RULE"),
    ("quantiles", "P,P..."),
    ("grid", "LO:HI:N"),
    ("at", "X,X..."),
    ("method", "METHOD"),
    ("kernel", "KERNEL"),
    ("bandwidth", "WIDTH"),
    ("k", "N"),
    ("bounds", "LO:HI"),
    ("knots", "X,X..."),
];

const EXAMPLES: &str = "\
Examples:
  densight demo
  densight density /dev/ttyUSB0 --baud 115200
  densight density readings.csv -f temperature
  densight density app.log --follow -f took --by route --window 10m";

/// The subcommands that do not name a model.
#[derive(Subcommand)]
enum UtilityCommand {
    /// Add up saved states, and report as the command that made them
    Merge {
        /// State files; `-` reads any number of states, one after another, from stdin; mqtt://HOST/TOPIC follows the workers that publish there
        #[arg(value_name = "STATE", required = true)]
        states: Vec<PathBuf>,
        #[command(flatten)]
        common: CommonArgs,
    },
    /// Predict rows from a saved knn model, which is left unchanged
    Predict {
        /// The state, from `densight knn --save` or `--state`
        #[arg(value_name = "STATE")]
        model: PathBuf,
        #[command(flatten)]
        job: Box<JobArgs>,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Compare two inputs or states, BEFORE and AFTER, or the rows before and after --split
    Compare(Box<CompareArgs>),
    /// Report on a time range of a history file
    Query {
        #[command(flatten)]
        args: QueryArgs,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Run several inputs and models at once, from a config file
    Run {
        /// The config file; its keys are the names of the flags
        #[arg(value_name = "CONFIG.toml")]
        config: PathBuf,
        #[command(flatten)]
        common: CommonArgs,
    },
    /// Watch a simulated sensor
    Demo {
        /// How long it runs
        #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
        duration: Duration,
        #[command(flatten)]
        common: CommonArgs,
    },
    /// List the serial ports
    Ports,
    /// Print the completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages
    Man {
        /// The directory to write them to
        directory: PathBuf,
    },
}

/// The action requested by the command line.
pub enum Action {
    /// Learn or merge, and report.
    Run(Box<Plan>),
    /// Compare two sides, and report.
    Compare(Box<ComparisonPlan>),
    /// Write these bytes to stdout.
    Print(Vec<u8>),
    /// Write the man pages into this directory.
    Man(PathBuf),
}

/// Builds the definition of all subcommands and flags.
pub fn build_command() -> Command {
    let models = MODEL_REGISTRY.iter().map(|model| {
        let subcommand = JobArgs::augment_args(
            (model.build_flags)()
                .name(model.name)
                .next_help_heading(None),
        );
        CommonArgs::augment_args(subcommand)
            .about(model.about)
            .long_about(None)
    });
    UtilityCommand::augment_subcommands(Command::new("densight").subcommands(models))
        .mut_subcommand("query", |query| {
            query.args(build_query_flags().get_arguments())
        })
        .mut_subcommand("merge", |merge| {
            merge.args(build_report_flags().get_arguments())
        })
        .mut_subcommand("compare", |compare| {
            compare.args(build_comparison_flags().get_arguments())
        })
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .long_about(None)
        .version(env!("CARGO_PKG_VERSION"))
        .after_help(EXAMPLES)
        .subcommand_required(true)
        .arg_required_else_help(true)
}

/// The report flags without `--rule`, which the steps of a history do not evaluate.
fn build_query_flags() -> Command {
    let flags = build_report_flags();
    Command::new("densight").args(flags.get_arguments().filter(|flag| flag.get_id() != "rule"))
}

fn build_report_flags() -> Command {
    Command::new("densight").args(REPORT_FLAGS.map(|(name, value)| {
        let flag = match name.parse::<char>() {
            Ok(letter) => Arg::new(name).short(letter),
            Err(_) => Arg::new(name).long(name),
        };
        flag.value_name(value)
            .action(ArgAction::Append)
            .allow_hyphen_values(true)
            .help_heading("Reports, in place of the stored flags")
    }))
}

/// Validates the matches of [`build_command`] and resolves them to an action.
pub fn resolve_action(matches: &ArgMatches) -> Result<Action> {
    let (name, subcommand_matches) = matches.subcommand().context("no command was given")?;
    if let Some(model) = ModelDescriptor::find_by_name(name) {
        let series_set = plan::create_series_set(
            model,
            Settings::from_matches(&(model.build_flags)(), subcommand_matches),
        )?;
        let JobArgs {
            input,
            time,
            transform,
        } = JobArgs::from_arg_matches(subcommand_matches)?;
        let job = Job::new(
            InputSpec::Inputs(Box::new(input)),
            time,
            &transform,
            vec![series_set],
        )?
        .with_row_selection(&Settings::from_matches(
            &build_flag_command::<JobArgs>(),
            subcommand_matches,
        ));
        return Ok(Action::Run(Box::new(
            CommonArgs::from_arg_matches(subcommand_matches)?.into_plan(RunMode::Learn(vec![job])),
        )));
    }
    let plan = match UtilityCommand::from_arg_matches(matches)? {
        UtilityCommand::Merge { states, common } => common.into_plan(plan::resolve_merge_mode(
            states,
            Settings::from_matches(&build_report_flags(), subcommand_matches),
        )?),
        UtilityCommand::Predict { model, job, output } => Plan {
            mode: plan::resolve_predict_mode(model, *job)?,
            run: Default::default(),
            output,
        },
        UtilityCommand::Query { args, output } => Plan {
            mode: RunMode::Query {
                args: Box::new(args),
                settings: Settings::from_matches(&build_query_flags(), subcommand_matches),
            },
            run: RunArgs::default(),
            output,
        },
        UtilityCommand::Run { config, .. } => config::read_config(
            &config,
            Settings::from_matches(&build_flag_command::<CommonArgs>(), subcommand_matches),
        )
        .with_context(|| config.display().to_string())?,
        UtilityCommand::Demo { duration, common } => {
            let series_sets = config::parse_series_sets(crate::input::demo::MODELS)?;
            common.into_plan(RunMode::Learn(vec![Job::new(
                InputSpec::Demo(duration),
                None,
                &Default::default(),
                series_sets,
            )?]))
        }
        UtilityCommand::Compare(args) => {
            return Ok(Action::Compare(Box::new(
                args.into_plan(subcommand_matches)?,
            )));
        }
        UtilityCommand::Ports => {
            return Ok(Action::Print(crate::input::describe_ports()?.into()));
        }
        UtilityCommand::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut build_command(), "densight", &mut script);
            return Ok(Action::Print(script));
        }
        UtilityCommand::Man { directory } => return Ok(Action::Man(directory)),
    };
    Ok(Action::Run(Box::new(plan)))
}
