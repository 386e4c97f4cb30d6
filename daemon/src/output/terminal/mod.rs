//! The live terminal view. At the end of the run it is replaced by a summary.

mod layout;
mod panel;
mod style;
mod timeline;
mod tty;
mod view;

pub use tty::is_available;

use super::figure::labels::Severity;
use super::live_state::LiveViewState;
use super::summary::Summary;
use super::{Output, OutputContext, Selection};
use crate::report::text::warn;
use crate::report::{Event, Snapshot};
use anyhow::{Context, Result};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, KeyCode, KeyEvent, KeyModifiers};
use std::io::{self, IsTerminal, stdin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use view::View;

/// Minimum interval between frames.
const MIN_FRAME_INTERVAL: Duration = Duration::from_millis(50);
/// Redraw interval without snapshots or keys, so that the idle time is updated.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// Draws each snapshot, while another thread handles key events.
pub struct Terminal {
    screen: Arc<Mutex<Screen>>,
    context: OutputContext,
    summary: Summary,
}

struct Screen {
    /// `Some` while the terminal is in raw mode.
    terminal: Option<DefaultTerminal>,
    /// Whether the terminal has been restored permanently.
    is_closed: bool,
    state: LiveViewState,
    /// The state at the time of pausing.
    paused: Option<LiveViewState>,
    view: View,
    baseline_reset: Arc<AtomicBool>,
}

impl Terminal {
    /// An upstream program may prompt for a password, so with a pipe the view opens at the first line.
    pub fn start(
        context: &OutputContext,
        selection: Selection,
        page_url: Option<String>,
    ) -> Result<Self> {
        let screen = Screen {
            terminal: None,
            is_closed: false,
            state: LiveViewState::new(context, selection),
            paused: None,
            view: View::new(selection, page_url),
            baseline_reset: context.baseline_reset.clone(),
        };
        let terminal = Self {
            screen: Arc::new(Mutex::new(screen)),
            context: context.clone(),
            summary: Summary::new(context, selection),
        };
        if stdin().is_terminal() {
            terminal.open(&mut lock_screen(&terminal.screen))?;
        }
        Ok(terminal)
    }

    fn open(&self, screen: &mut Screen) -> Result<()> {
        screen.terminal =
            Some(ratatui::try_init().context("cannot draw on this terminal; try --summary")?);
        let (shared, stop) = (self.screen.clone(), self.context.stop.clone());
        std::thread::spawn(move || {
            // A disconnected terminal ends the run, like `q`.
            let _ = handle_key_events(&shared);
            lock_screen(&shared).close();
            stop();
        });
        Ok(screen.draw()?)
    }
}

impl Output for Terminal {
    fn write_snapshot(&mut self, snapshot: &Arc<Snapshot>) -> Result<()> {
        let mut screen = lock_screen(&self.screen);
        let shown = &screen.state.snapshot;
        let has_changed =
            !shown.has_same_reports(snapshot) || shown.input.lines != snapshot.input.lines;
        screen.state.update(snapshot, Instant::now());
        if snapshot.is_final() {
            screen.close();
            return self.summary.write_snapshot(snapshot);
        }
        if screen.terminal.is_some() {
            // When idle, the heartbeat redraws.
            has_changed.then(|| screen.draw()).transpose()?;
        } else if !screen.is_closed && (snapshot.input.lines > 0 || !snapshot.reports.is_empty()) {
            self.open(&mut screen)?;
        }
        drop(screen);
        std::thread::sleep(MIN_FRAME_INTERVAL);
        Ok(())
    }

    fn write_events(&mut self, events: &[Event]) -> Result<()> {
        let mut screen = lock_screen(&self.screen);
        screen.state.record_events(events);
        Ok(())
    }

    fn show_notice(&mut self, notice: &str) {
        let mut screen = lock_screen(&self.screen);
        if screen.terminal.is_some() {
            notice
                .lines()
                .for_each(|line| screen.state.add_message(Severity::Info, line));
        } else {
            warn(notice);
        }
    }

    fn owns_terminal(&self) -> bool {
        true
    }

    fn is_view(&self) -> bool {
        true
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        lock_screen(&self.screen).close();
    }
}

impl Screen {
    fn draw(&mut self) -> io::Result<()> {
        let Self {
            terminal: Some(terminal),
            state,
            paused,
            view,
            ..
        } = self
        else {
            return Ok(());
        };
        terminal
            .draw(|frame| layout::draw_screen(frame, view, state, paused.as_ref()))
            .map(drop)
    }

    /// Restores the terminal and prints the messages to its scrollback.
    fn close(&mut self) {
        self.is_closed = true;
        if self.terminal.take().is_some() {
            let _ = ratatui::try_restore();
        }
        self.state
            .messages
            .drain(..)
            .rev()
            .for_each(|message| warn(message.text));
    }

    /// Returns whether to continue.
    fn handle_key(&mut self, key: KeyEvent) -> io::Result<bool> {
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Char('q') | KeyCode::Esc, _) => return Ok(false),
            (KeyCode::Char('c'), true) => {
                self.close();
                tty::interrupt_job();
                return Ok(false);
            }
            (KeyCode::Char('z'), true) => {
                self.terminal = None;
                ratatui::try_restore()?;
                tty::suspend_job();
                self.terminal = Some(ratatui::try_init()?);
            }
            (KeyCode::Char('l'), true) => {
                if let Some(terminal) = &mut self.terminal {
                    // Forces a full repaint over other programs' output.
                    terminal.resize(terminal.size()?.into())?;
                }
            }
            (KeyCode::Char(' ' | 'p'), _) => {
                self.paused = self.paused.is_none().then(|| self.state.clone_paused())
            }
            (KeyCode::Char('a'), false) => {
                let is_monitored = self
                    .state
                    .snapshot
                    .reports
                    .iter()
                    .any(|report| report.change.is_some());
                let message = if is_monitored {
                    self.baseline_reset.store(true, Ordering::Relaxed);
                    "accepted as the new normal: every series learns its baseline again"
                } else {
                    "there is no baseline to replace without --learn or --baseline"
                };
                self.state.add_message(Severity::Info, message);
            }
            (code, _) => self
                .view
                .handle_key(code, self.paused.as_ref().unwrap_or(&self.state)),
        }
        Ok(true)
    }
}

fn handle_key_events(screen: &Mutex<Screen>) -> io::Result<()> {
    loop {
        let event = event::poll(HEARTBEAT_INTERVAL)?
            .then(event::read)
            .transpose()?;
        let mut screen = lock_screen(screen);
        if screen.terminal.is_none() {
            return Ok(());
        }
        if let Some(key) = event.and_then(|event| event.as_key_press_event())
            && !screen.handle_key(key)?
        {
            return Ok(());
        }
        screen.draw()?;
    }
}

fn lock_screen(screen: &Mutex<Screen>) -> MutexGuard<'_, Screen> {
    screen.lock().unwrap_or_else(PoisonError::into_inner)
}
