//! Builds and runs the C programs in `tests/device/c`.

use crate::qemu::{Chip, Qemu, build_package, get_repository_path};
use crate::support::TempDirectory;
use std::path::{Path, PathBuf};
use std::process::Command;

const WARNING_FLAGS: [&str; 4] = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"];

/// Runs `command`, asserts success and returns stdout.
pub fn run_tool(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// A C source file, compiled for a chip.
pub struct CrossBuild {
    chip: Chip,
    library: PathBuf,
    directory: TempDirectory,
}

impl CrossBuild {
    pub fn compile_source(source: &str, chip: Chip, profile: &str) -> Self {
        let library = build_package("core/c", chip, profile, &["--locked"]).join("libdensight.a");
        let build = Self {
            chip,
            library,
            directory: TempDirectory::new(),
        };
        let sources = [source, "firmware-example/c/startup.c"].map(get_repository_path);
        let includes = ["core/c/include", "firmware-example/c"]
            .map(|path| format!("-I{}", get_repository_path(path).display()));
        run_tool(
            build
                .create_gcc_command()
                .args([
                    "-std=c99",
                    "-O2",
                    "-ffunction-sections",
                    "-fdata-sections",
                    "-r",
                    "-o",
                    "all.o",
                ])
                .args(WARNING_FLAGS)
                .args(includes)
                .args(sources),
        );
        build
    }

    pub fn link_program(&self, flags: &[&str]) -> PathBuf {
        let script = get_repository_path("firmware-example/c/link.ld");
        run_tool(
            self.create_gcc_command()
                .args([
                    "-nostartfiles",
                    "--specs=nano.specs",
                    "-Wl,--gc-sections",
                    "-o",
                    "program",
                    "all.o",
                ])
                .args(flags)
                .arg(&self.library)
                .arg("-T")
                .arg(script),
        );
        self.directory.get_path("program").into()
    }

    /// Returns the lines that `program` prints.
    pub fn run_program(&self, program: &Path) -> Vec<String> {
        let flags = [
            "-serial",
            "null",
            "-icount",
            "shift=7",
            "-chardev",
            "stdio,id=console",
            "-semihosting-config",
            "chardev=console",
        ];
        Qemu::boot(self.chip, program, &flags)
            .read_lines()
            .collect()
    }

    fn create_gcc_command(&self) -> Command {
        let mut command = Command::new("arm-none-eabi-gcc");
        command
            .args(self.chip.gcc_flags)
            .current_dir(self.directory.get_path(""));
        command
    }
}

/// Compiles `source` for the host with `compiler` and `flags`, and returns the lines that it prints.
pub fn run_on_host(source: &str, compiler: &str, flags: &[&str]) -> Vec<String> {
    let package = get_repository_path("core/c");
    run_tool(
        Command::new(env!("CARGO"))
            .args([
                "build",
                "--quiet",
                "--locked",
                "--release",
                "--target-dir",
                "target",
            ])
            .current_dir(&package),
    );
    let directory = TempDirectory::new();
    let program = directory.get_path("program");
    run_tool(
        Command::new(compiler)
            .args(flags)
            .args(WARNING_FLAGS)
            .arg(get_repository_path(source))
            .args([
                "-x",
                "none",
                "-Iinclude",
                "target/release/libdensight.a",
                "-lpthread",
                "-ldl",
                "-lm",
                "-o",
                &program,
            ])
            .current_dir(package),
    );
    run_tool(&mut Command::new(program))
        .lines()
        .map(Into::into)
        .collect()
}

/// Parses the output of `print_bytes`.
pub fn parse_bytes(line: &str) -> Vec<u8> {
    let (_, hex) = line.split_once(' ').unwrap();
    let parse_byte =
        |index| u8::from_str_radix(&hex[index..index + 2], 16).unwrap_or_else(|_| panic!("{line}"));
    (0..hex.len()).step_by(2).map(parse_byte).collect()
}
