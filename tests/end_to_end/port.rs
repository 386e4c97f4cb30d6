//! A serial port, emulated by a pseudo-terminal.

#![cfg(target_os = "linux")]

use crate::support::wait_until;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes};
use std::fs::File;
use std::os::unix::fs::symlink;

/// Creates a port at the symlink `link`, and returns the master end.
pub fn create_port(link: &str) -> File {
    let device =
        pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&device).unwrap();
    symlink(
        pty::ptsname(&device, Vec::new()).unwrap().to_str().unwrap(),
        link,
    )
    .unwrap();
    device.into()
}

/// Opening a port sets raw mode, and both ends of a pseudo-terminal share their settings.
pub fn wait_until_opened(device: &File) {
    let is_raw = || {
        !termios::tcgetattr(device)
            .unwrap()
            .local_modes
            .contains(LocalModes::ICANON)
    };
    wait_until("the port is opened", || is_raw().then_some(()));
}
