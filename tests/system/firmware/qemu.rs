//! Builds programs for Cortex-M and boots them.

use crate::support::{TempDirectory, wait_until};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

const RAM_ADDRESS: u32 = 0x2000_0000;
/// The byte with which cortex-m-rt's `paint-stack` fills unused RAM.
const STACK_PAINT_BYTE: u8 = 0xcc;

/// A compilation target and the QEMU machine that runs it.
#[derive(Clone, Copy)]
pub struct Chip {
    pub target: &'static str,
    pub gcc_flags: &'static [&'static str],
    machine: &'static [&'static str],
}

pub const M4F: Chip = Chip {
    target: "thumbv7em-none-eabihf",
    gcc_flags: &[
        "-mcpu=cortex-m4",
        "-mthumb",
        "-mfloat-abi=hard",
        "-mfpu=fpv4-sp-d16",
    ],
    machine: &["netduinoplus2"],
};
pub const M0: Chip = Chip {
    target: "thumbv6m-none-eabi",
    gcc_flags: &["-mcpu=cortex-m0", "-mthumb"],
    machine: &[
        "microbit",
        "-global",
        "nrf51-soc.sram-size=65536",
        "-global",
        "nrf51-soc.flash-size=1048576",
    ],
};

pub fn get_repository_path(relative_path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("..")
        .join(relative_path)
}

/// Builds `package` with additional cargo `flags` and returns the output directory.
pub fn build_package(package: &str, chip: Chip, profile: &str, flags: &[&str]) -> PathBuf {
    let package = get_repository_path(package);
    let status = Command::new(env!("CARGO"))
        .args([
            "build",
            "--quiet",
            "--target-dir",
            "target",
            "--target",
            chip.target,
            "--profile",
            profile,
        ])
        .args(flags)
        .env_remove("RUSTFLAGS")
        .env_remove("DEVICE")
        .current_dir(&package)
        .status();
    assert!(
        status.unwrap().success(),
        "cargo build failed; the target is installed with `rustup target add {}`",
        chip.target
    );
    package.join("target").join(chip.target).join(profile)
}

/// A QEMU process, killed on drop.
pub struct Qemu {
    child: Child,
    stdout: BufReader<ChildStdout>,
    directory: TempDirectory,
}

impl Qemu {
    pub fn boot(chip: Chip, program: &Path, flags: &[&str]) -> Self {
        let directory = TempDirectory::new();
        let monitor = format!("unix:{},server=on,wait=off", directory.get_path("monitor"));
        let mut child = Command::new("qemu-system-arm")
            .arg("-machine")
            .args(chip.machine)
            .args(["-display", "none", "-semihosting", "-monitor", &monitor])
            .args(flags)
            .arg("-kernel")
            .arg(program)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("qemu-system-arm must be installed");
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Self {
            child,
            stdout,
            directory,
        }
    }

    /// The lines on QEMU's stdout.
    pub fn read_lines(&mut self) -> impl Iterator<Item = String> {
        (&mut self.stdout).lines().map(Result::unwrap)
    }

    /// Writes `text` to the serial port connected to QEMU's stdin.
    pub fn write_serial(&mut self, text: &str) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    }

    /// Resets the emulated machine.
    pub fn reset_machine(&self) {
        self.run_monitor_command("system_reset");
    }

    /// The peak stack usage in bytes, for a stack that starts at RAM offset `ram_bytes`.
    pub fn measure_stack_bytes(&self, ram_bytes: usize) -> usize {
        let path = self.directory.get_path("ram");
        self.run_monitor_command(&format!("memsave {RAM_ADDRESS} {ram_bytes} \"{path}\""));
        let ram = std::fs::read(&path).unwrap();
        let free = ram
            .windows(64)
            .position(|bytes| bytes == [STACK_PAINT_BYTE; 64]);
        let painted = &ram[free.expect("the stack has overflowed")..];
        painted
            .iter()
            .skip_while(|&&byte| byte == STACK_PAINT_BYTE)
            .count()
    }

    /// Runs a monitor command and waits for the second prompt, which marks its completion.
    fn run_monitor_command(&self, command: &str) {
        let mut monitor = wait_until("QEMU's monitor socket accepts connections", || {
            UnixStream::connect(self.directory.get_path("monitor")).ok()
        });
        writeln!(monitor, "{command}").unwrap();
        let segments = BufReader::new(monitor).split(b')').map(Result::unwrap);
        segments
            .filter(|segment| segment.ends_with(b"(qemu"))
            .nth(1)
            .unwrap();
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
