//! Renders and publishes reports. Each output runs on its own thread.
//!
//! To add an output, implement [`Output`], implement [`OpenOutput`] for its flags, and list the flags in
//! `register_outputs!`.

mod chart;
mod check;
mod csv;
mod dispatcher;
mod figure;
mod heat_map;
mod http;
mod incidents;
mod json;
mod live_state;
mod publish;
mod selection;
mod stdout;
mod steps;
mod subject;
mod summary;
mod svg;
mod table;
mod terminal;
mod webhook;

pub use check::CheckFailure;
pub use dispatcher::Outputs;
pub use json::Record;
pub use publish::MessageKind;
pub use selection::Selection;

use crate::history::History;
use crate::report::{Event, Snapshot};
use anyhow::Result;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// Declares [`OutputArgs`] and [`open_outputs`] from one list of flag structs.
macro_rules! register_outputs {
    ($($name:ident: $args:ty,)*) => {
        /// Output flags.
        #[derive(clap::Args, Clone, Debug, Default)]
        #[command(next_help_heading = "Output")]
        pub struct OutputArgs {
            #[command(flatten)]
            stdout: stdout::StdoutArgs,
            /// The series that outputs present.
            #[command(flatten)]
            pub selection: Selection,
            $(
                #[doc = concat!("The flags of the `", stringify!($name), "` output.")]
                #[command(flatten)]
                pub $name: $args,
            )*
        }

        /// Starts the outputs that `args` enables.
        pub fn open_outputs(args: &OutputArgs, context: &OutputContext) -> Result<Vec<Box<dyn Output>>> {
            let mut outputs = Vec::new();
            $(outputs.extend(args.$name.open_output(context, args.selection)?);)*
            // Last, so that the terminal enters raw mode only after every other output has started.
            let page_url = outputs.iter().find_map(|output| output.get_url());
            outputs.extend(args.stdout.open_output(context, args.selection, page_url)?);
            Ok(outputs)
        }
    };
}

register_outputs! {
    plot: svg::PlotArgs,
    http: http::HttpArgs,
    publish: publish::PublishArgs,
    webhook: webhook::WebhookArgs,
    check: check::CheckArgs,
}

/// The flags of one output.
pub trait OpenOutput {
    /// Starts the output, or returns `None` if the flags do not enable it.
    fn open_output(
        &self,
        context: &OutputContext,
        selection: Selection,
    ) -> Result<Option<Box<dyn Output>>>;
}

/// Properties of the run that outputs depend on.
#[derive(Clone)]
pub struct OutputContext {
    /// Whether an input stays open, so that snapshots are produced indefinitely.
    pub is_live: bool,
    /// Whether stdout is available for reports (false with `--save -`).
    pub is_stdout_available: bool,
    /// Whether `--every` requested periodic reports.
    pub is_periodic: bool,
    /// Whether an input is the interactive terminal.
    pub is_interactive_input: bool,
    /// Requests shutdown, like Ctrl-C: a final snapshot follows.
    pub stop: Arc<dyn Fn() + Send + Sync>,
    /// When set, every series learns a new baseline, as after SIGUSR1.
    pub baseline_reset: Arc<AtomicBool>,
    /// The steps of the run, if it keeps any.
    pub history: Option<Arc<History>>,
}

/// Displays a message through the output that owns the terminal, or else on stderr.
pub type NoticeCallback = Arc<dyn Fn(String) + Send + Sync>;

/// A destination for reports. An error from any method ends the run, silently for a broken pipe.
pub trait Output: Send {
    /// Writes a snapshot. Unless the run fails, the last snapshot is final.
    fn write_snapshot(&mut self, snapshot: &Arc<Snapshot>) -> Result<()>;

    /// Writes events, in row order.
    fn write_events(&mut self, _: &[Event]) -> Result<()> {
        Ok(())
    }

    /// Displays a message about an input, such as a disconnected serial port.
    /// Only views receive it. It is also written to stderr, unless an output owns the terminal.
    fn show_notice(&mut self, _: &str) {}

    /// Receives the callback for user-visible messages. Called before any other method.
    fn set_notice_callback(&mut self, _: NoticeCallback) {}

    /// Whether a full queue blocks file and stdin inputs. If false, queued snapshots are coalesced.
    fn applies_backpressure(&self) -> bool {
        false
    }

    /// Whether it displays only the latest snapshot, so that extra snapshots do not change its result.
    fn is_view(&self) -> bool {
        false
    }

    /// Whether it draws on the terminal, and is therefore responsible for displaying notices.
    fn owns_terminal(&self) -> bool {
        false
    }

    /// The URL at which it can be viewed.
    fn get_url(&self) -> Option<String> {
        None
    }

    /// Whether snapshots must include the encoded state.
    fn needs_state(&self) -> bool {
        false
    }

    /// Whether it reads the parts of a report that its JSON record omits, such as the percentiles.
    fn needs_details(&self) -> bool {
        true
    }
}
