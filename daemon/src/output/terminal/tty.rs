//! Job control. In raw mode Ctrl-C and Ctrl-Z are ordinary keys, so the view sends their signals.

use std::io::{IsTerminal, stdout};

/// Whether stdout is a capable terminal and this process is its foreground job.
pub fn is_available() -> bool {
    stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
        && is_foreground() != Some(false)
}

/// Sends SIGINT to the process group, so that the shell does not wait for the upstream program.
pub fn interrupt_job() {
    #[cfg(unix)]
    signal_job(rustix::process::Signal::INT);
}

/// Sends SIGTSTP to the process group, and returns when the shell resumes it.
pub fn suspend_job() {
    #[cfg(unix)]
    if is_foreground() == Some(true) {
        signal_job(rustix::process::Signal::TSTP);
        // Another thread may receive the signal, so this thread does not stop immediately.
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}

#[cfg(unix)]
fn signal_job(signal: rustix::process::Signal) {
    if is_foreground() == Some(true) {
        let _ = rustix::process::kill_current_process_group(signal);
    }
}

/// `None` if the terminal has no job control.
fn is_foreground() -> Option<bool> {
    #[cfg(unix)]
    return rustix::termios::tcgetpgrp(stdout())
        .ok()
        .map(|group| group == rustix::process::getpgrp());
    #[cfg(not(unix))]
    None
}
