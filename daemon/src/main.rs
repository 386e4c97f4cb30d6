//! The `densight` command.

use anyhow::{Context, Result};
use densight::cli::{self, Action};
use densight::model::MODEL_STACK_BYTES;
use densight::output::CheckFailure;
use densight::report::text::warn;
use std::io::{self, Write};
use std::process::ExitCode;
use std::thread::{self, JoinHandle};

fn main() -> ExitCode {
    // The main thread's stack may be too small for a report: it has 1 MiB on Windows.
    let builder = thread::Builder::new().stack_size(MODEL_STACK_BYTES);
    match builder.spawn(run_command).map(JoinHandle::join) {
        Ok(outcome) => outcome.unwrap_or_else(|payload| std::panic::resume_unwind(payload)),
        Err(error) => {
            warn(format!("cannot start a thread: {error}"));
            ExitCode::FAILURE
        }
    }
}

fn run_command() -> ExitCode {
    let action = cli::resolve_action(&cli::build_command().get_matches());
    // A closed pipe ends the input early, so a check has not passed.
    let is_check = match &action {
        Ok(Action::Run(plan)) => plan.output.check.check,
        Ok(Action::Compare(plan)) => plan.output.check.check,
        _ => false,
    };
    match action.and_then(execute_action) {
        Err(error) if is_check || !is_closed_pipe(&error) => {
            warn(format!("{error:#}"));
            if error.is::<CheckFailure>() {
                CheckFailure::EXIT_STATUS.into()
            } else {
                ExitCode::FAILURE
            }
        }
        _ => ExitCode::SUCCESS,
    }
}

fn execute_action(action: Action) -> Result<()> {
    rayon::ThreadPoolBuilder::new()
        .stack_size(MODEL_STACK_BYTES)
        .build_global()?;
    match action {
        Action::Run(plan) => densight::pipeline::run_plan(*plan),
        Action::Compare(plan) => densight::pipeline::run_comparison(*plan),
        Action::Print(text) => Ok(io::stdout().write_all(&text)?),
        Action::Man(directory) => std::fs::create_dir_all(&directory)
            .and_then(|()| clap_mangen::generate_to(cli::build_command(), &directory))
            .with_context(|| format!("cannot write to {}", directory.display())),
    }
}

/// A reader that closes the pipe early, such as `head`, is not an error.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
