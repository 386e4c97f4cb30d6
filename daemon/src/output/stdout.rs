//! Selects the format of stdout.

use super::{Output, OutputContext, Selection, csv, json, summary, terminal};
use anyhow::Result;
use std::io::{IsTerminal, stdout};

/// The flags that select the format of stdout.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct StdoutArgs {
    /// Write JSON Lines [default when stdout is not a terminal]
    #[arg(long)]
    json: bool,

    /// Write a readable summary [default on a terminal, where live input has a live view first]
    #[arg(long, conflicts_with = "json")]
    summary: bool,

    /// Write the curves to stdout as CSV, or with --predictions the predictions
    #[arg(long, conflicts_with_all = ["json", "summary"])]
    csv: bool,
}

impl StdoutArgs {
    /// Starts the selected output. The live view displays `page_url`.
    pub fn open_output(
        &self,
        context: &OutputContext,
        selection: Selection,
        page_url: Option<String>,
    ) -> Result<Option<Box<dyn Output>>> {
        if !context.is_stdout_available {
            return Ok(None);
        }
        let is_live_view = !self.summary && context.is_live && !context.is_interactive_input;
        Ok(Some(if self.csv {
            Box::new(csv::CsvOutput::new(context.is_periodic, selection))
        } else if self.json || !(self.summary || stdout().is_terminal()) {
            Box::new(json::JsonLines::new(selection))
        } else if is_live_view && terminal::is_available() {
            Box::new(terminal::Terminal::start(context, selection, page_url)?)
        } else {
            Box::new(summary::Summary::new(context, selection))
        }))
    }
}
