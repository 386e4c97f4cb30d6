//! The live view, in a pseudo-terminal whose output goes through a terminal emulator.

use crate::support::{TempDirectory, generate_normal, join_lines, wait_until};
use portable_pty::{Child, CommandBuilder, PtyPair, PtySize, native_pty_system};
use std::fs::File;
use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};

/// Runs a shell script in which `densight` is the binary, and `$ROWS` a pipe that the test writes to.
struct Session {
    pty: PtyPair,
    shell: Box<dyn Child + Send + Sync>,
    keys: Box<dyn Write + Send>,
    rows: Option<File>,
    emulator: Arc<Mutex<vt100::Parser>>,
    /// The terminal's settings before the script started.
    settings: String,
    _directory: TempDirectory,
}

fn create_pty_size(cols: u16, rows: u16) -> PtySize {
    PtySize {
        rows,
        cols,
        ..PtySize::default()
    }
}

fn to_nonzero(length: u16) -> std::num::NonZeroU16 {
    length.try_into().unwrap()
}

impl Session {
    fn start(script: &str) -> Self {
        let temp_directory = TempDirectory::new();
        let pipe = temp_directory.get_path("rows");
        assert!(
            Command::new("mkfifo")
                .arg(&pipe)
                .status()
                .unwrap()
                .success()
        );
        let rows = File::options().read(true).write(true).open(&pipe).unwrap();

        let pty = native_pty_system()
            .openpty(create_pty_size(80, 24))
            .unwrap();
        let settings = format!("{:?}", pty.master.get_termios().unwrap());
        let directory = std::path::Path::new(env!("CARGO_BIN_EXE_densight"))
            .parent()
            .unwrap();
        let mut command = CommandBuilder::new("sh");
        command.args(["-c", script]);
        command.env(
            "PATH",
            format!("{}:{}", directory.display(), std::env::var("PATH").unwrap()),
        );
        command.env("ROWS", pipe);
        command.env("TERM", "xterm-256color");
        command.env_remove("NO_COLOR");

        let emulator = Arc::new(Mutex::new(vt100::Parser::new(
            to_nonzero(24),
            to_nonzero(80),
            0,
        )));
        let (mut reader, shared) = (pty.master.try_clone_reader().unwrap(), emulator.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = reader.read(&mut bytes) {
                shared.lock().unwrap().process(&bytes[..length]);
            }
        });
        Self {
            shell: pty.slave.spawn_command(command).unwrap(),
            keys: pty.master.take_writer().unwrap(),
            rows: Some(rows),
            pty,
            emulator,
            settings,
            _directory: temp_directory,
        }
    }

    fn send_rows(&mut self, rows: &str) {
        self.rows
            .as_mut()
            .unwrap()
            .write_all(rows.as_bytes())
            .unwrap();
    }

    fn press_keys(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    fn get_screen(&self) -> vt100::Screen {
        self.emulator.lock().unwrap().screen().clone()
    }

    /// Waits until the screen contains every `expected` string, and returns its text.
    #[track_caller]
    fn wait_for_text(&self, expected: &[&str]) -> String {
        let shown = || {
            Some(self.get_screen().contents())
                .filter(|text| expected.iter().all(|expected| text.contains(expected)))
        };
        wait_until(&format!("the screen shows {expected:?}"), shown)
    }

    fn resize(&self, columns: u16, rows: u16) {
        self.emulator
            .lock()
            .unwrap()
            .screen_mut()
            .set_size(to_nonzero(rows), to_nonzero(columns));
        self.pty
            .master
            .resize(create_pty_size(columns, rows))
            .unwrap();
    }

    fn has_colour(&self) -> bool {
        let screen = self.get_screen();
        let mut cells = (0..24)
            .flat_map(|row| (0..80).map(move |column| (row, column)))
            .filter_map(|(row, column)| screen.cell(row, column));
        cells.any(|cell| {
            cell.fgcolor() != vt100::Color::Default || cell.bgcolor() != vt100::Color::Default
        })
    }

    #[track_caller]
    fn assert_restored(&self) {
        wait_until("the terminal settings are restored", || {
            let (screen, settings) = (
                self.get_screen(),
                format!("{:?}", self.pty.master.get_termios().unwrap()),
            );
            (!screen.alternate_screen() && !screen.hide_cursor() && settings == self.settings)
                .then_some(())
        });
    }

    fn wait_for_exit_code(&mut self) -> u32 {
        wait_until("the process exits", || self.shell.try_wait().unwrap()).exit_code()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.get_screen().contents());
        }
        if let Ok(None) = self.shell.try_wait() {
            let _ = self.shell.kill();
        }
    }
}

const DENSITY_SCRIPT: &str = "exec densight density < $ROWS";

fn generate_readings(count: usize) -> String {
    join_lines(
        generate_normal(20.0, 1.0, count, 1)
            .iter()
            .map(|value| format!("air={value:.3}")),
    )
}

fn start_with_rows(script: &str) -> Session {
    let mut session = Session::start(script);
    session.send_rows(&generate_readings(500));
    session.wait_for_text(&["500 rows", "█", "p50", "95% band", "q quit"]);
    assert!(session.get_screen().alternate_screen());
    session
}

#[test]
fn keys_work_while_stdin_is_the_data() {
    let mut session = start_with_rows(DENSITY_SCRIPT);
    assert!(session.has_colour());
    session.press_keys("l");
    session.wait_for_text(&["air, log scale"]);

    session.press_keys(" ");
    session.wait_for_text(&["paused"]);
    session.send_rows("air=20\nair=oops\n");
    session.wait_for_text(&["502 lines, 1 skipped", "air=oops", "500 rows"]);
    session.press_keys(" ");
    session.wait_for_text(&["501 rows"]);

    session.press_keys("q");
    session.wait_for_text(&["air: 501 rows", "█", "501 of 502 lines used"]);
    assert_eq!(session.wait_for_exit_code(), 0);
    session.assert_restored();
}

#[test]
fn series_are_listed_and_selectable() {
    let mut session = Session::start("exec densight density -f v --by group < $ROWS");
    session.send_rows(&join_lines(
        (0..400).map(|i| format!("group=g{:02} v={i}", i % 40)),
    ));
    session.wait_for_text(&["1 of 40", "v group=g00", "group=g03", "share", "p99"]);
    session.press_keys("\x1b[B");
    session.wait_for_text(&["2 of 40", "v group=g01"]);
    session.press_keys("kk");
    session.wait_for_text(&["40 of 40", "v group=g39"]);
    session.press_keys("\r");
    session.wait_for_text(&["v group=g38", "v group=g39", "enter one"]);
}

#[test]
fn series_are_ranked_and_overlaid() {
    let mut session = Session::start("exec densight density -f v --by group < $ROWS");
    let rows = (0..1200).map(|index| {
        format!(
            "group=g{} v={}",
            1 + index % 12,
            100 * (1 + index % 12) + index / 12
        )
    });
    session.send_rows(&join_lines(rows));
    let screen = session.wait_for_text(&["1,200 lines", "1 of 12", "8.3%", "group=g2"]);
    assert!(!screen.contains("group=g10"));
    session.press_keys("s");
    session.wait_for_text(&["↓p99", "╭ v group=g12 ", "group=g11"]);
    session.press_keys("mjm");
    session.wait_for_text(&[
        "2 series on one axis",
        "A: v group=g12",
        "B: v group=g11",
        "(-8%)",
    ]);
    session.press_keys("c");
    session.wait_for_text(&["╭ v group=g11 "]);
}

#[test]
fn a_key_accepts_a_new_normal() {
    let mut session = Session::start("exec densight density --learn 500 < $ROWS");
    session.send_rows(&join_lines(generate_normal(0.0, 1.0, 500, 1)));
    session.send_rows(&join_lines(generate_normal(9.0, 1.0, 300, 2)));
    session.wait_for_text(&["800 lines", "1 alerting", "a accept"]);
    session.press_keys("a");
    session.wait_for_text(&["accepted as the new normal"]);
    session.send_rows(&join_lines(generate_normal(9.0, 1.0, 600, 3)));
    assert!(
        !session
            .wait_for_text(&["1,400 lines", "● normal"])
            .contains("1 alerting")
    );
}

#[test]
fn view_renders_at_any_terminal_size() {
    let mut session = start_with_rows(DENSITY_SCRIPT);
    for (columns, rows) in [(2, 2), (24, 8), (200, 3), (5, 50), (30, 14)] {
        session.resize(columns, rows);
        session.press_keys("l");
        std::thread::sleep(std::time::Duration::from_millis(60));
    }
    session.resize(120, 40);
    wait_until("the view fills the screen", || {
        session
            .get_screen()
            .cell(38, 119)
            .filter(|cell| cell.contents() == "╯")
            .map(drop)
    });
    session.wait_for_text(&["500 rows", "█"]);
}

#[test]
fn no_color_is_respected() {
    assert!(!start_with_rows(&format!("export NO_COLOR=1; {DENSITY_SCRIPT}")).has_colour());
}

#[test]
fn the_terminal_is_restored_however_the_run_ends() {
    let end_of_input = |session: &mut Session| session.rows = None;
    let control_c = |session: &mut Session| session.press_keys("\x03");
    let terminate = |session: &mut Session| {
        let kill = format!("kill {}", session.shell.process_id().unwrap());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    };
    for end in [end_of_input, control_c, terminate] {
        let mut session = start_with_rows(DENSITY_SCRIPT);
        end(&mut session);
        session.wait_for_text(&["air: 500 rows"]);
        assert_eq!(session.wait_for_exit_code(), 0);
        session.assert_restored();
    }
}

#[test]
fn error_is_printed_on_the_restored_terminal() {
    let mut session = Session::start("exec < $ROWS; echo opened; exec densight density -f absent");
    // Opening a FIFO blocks forever if its writer has already closed.
    session.wait_for_text(&["opened"]);
    session.send_rows("a=1\n");
    session.rows = None;
    session.wait_for_text(&["densight: ", "absent"]);
    assert_eq!(session.wait_for_exit_code(), 1);
    session.assert_restored();
}

#[test]
fn control_c_also_interrupts_the_upstream_process() {
    let mut session =
        start_with_rows("trap : INT; cat $ROWS | densight density; echo the shell goes on");
    session.press_keys("\x03");
    session.wait_for_text(&["500 of 500 lines used", "the shell goes on"]);
}

#[test]
fn control_z_restores_the_terminal_until_the_job_resumes() {
    let mut session =
        start_with_rows("set -m; densight density < $ROWS; echo stopped; read line; fg");
    session.press_keys("\x1a");
    session.wait_for_text(&["stopped"]);
    session.assert_restored();
    session.press_keys("\n");
    session.wait_for_text(&["500 rows", "q quit"]);
    session.press_keys("q");
    assert_eq!(session.wait_for_exit_code(), 0);
}

#[test]
fn files_and_typed_numbers_get_a_summary_and_no_view() {
    let temp_directory = TempDirectory::new();
    let mut session = Session::start(&format!(
        "densight density {}",
        temp_directory.write_file("air.log", generate_readings(500))
    ));
    session.wait_for_text(&["air: 500 rows", "█"]);
    assert_eq!(session.wait_for_exit_code(), 0);

    let mut session = Session::start("densight density --every 50ms");
    session.press_keys("1\n2\n");
    session.wait_for_text(&["2 rows"]);
    session.assert_restored();
}

#[test]
fn control_characters_in_names_are_escaped() {
    let mut session = Session::start("exec densight density -f v --by who < $ROWS");
    session.send_rows("{\"who\": \"\\u001b[?1049l\\u0007\", \"v\": 1}\n");
    session.wait_for_text(&["who=\\u{1b}[?1049l\\u{7}"]);
    assert!(session.get_screen().alternate_screen());
}

#[test]
fn predictions_are_drawn_with_actual_values() {
    let mut session = Session::start("exec densight knn -x x -y y < $ROWS");
    session.send_rows(&join_lines(
        (0..100).map(|i| format!("x={} y={}", i % 10, i % 10 * 3)),
    ));
    session.wait_for_text(&["y from x", "100 rows", "predicted", "actual", "MAE"]);
}

#[test]
fn baseline_progress_and_alerts_are_displayed() {
    let mut session = Session::start("exec densight density --learn 1000 < $ROWS");
    session.send_rows(&join_lines(generate_normal(0.0, 1.0, 500, 1)));
    session.wait_for_text(&["learning what is normal: 50%"]);
    session.send_rows(&join_lines(generate_normal(0.0, 1.0, 500, 2)));
    session.send_rows(&join_lines(generate_normal(3.0, 1.0, 600, 3)));
    session.wait_for_text(&["1 alerting", "baseline", "shift raised"]);
}

#[test]
fn the_demo_opens_on_a_density_beside_a_regression() {
    let session = Session::start("exec densight demo");
    session.wait_for_text(&[
        "temperature (°C)",
        "temperature against load",
        "load (%)",
        "A motor's",
    ]);
}

#[test]
fn the_demo_recovers_and_stays_open() {
    let mut session = Session::start("exec densight demo --duration 2s");
    session.wait_for_text(&["8,000 lines", "● normal", "The simulation is over"]);
    session.press_keys("t");
    session.wait_for_text(&["temperature over time", "UTC", "▲"]);
    session.press_keys("q");
    assert_eq!(session.wait_for_exit_code(), 0);
}

#[test]
fn periods_are_selected_on_the_timeline() {
    let mut session = Session::start("exec densight density -f v --time ts --step 1h < $ROWS");
    let rows = (0..2880).map(|minute| {
        format!(
            "ts={} v={}",
            1_709_510_400 + 60 * minute,
            (100 + minute % 10) * (1 + minute / 1440)
        )
    });
    session.send_rows(&join_lines(rows));
    session.wait_for_text(&["2,880 rows"]);
    session.press_keys("t");
    session.wait_for_text(&[
        "v over time",
        "Mar 5",
        "2024-03-05 23:00 to 2024-03-06 00:00 UTC  60 rows",
    ]);
    session.press_keys("<<<v<v");
    session.wait_for_text(&["A: 2024-03-04 07:00 to 18:00 UTC, 660 rows"]);
    session.press_keys(">>v>v");
    session.wait_for_text(&["B: 2024-03-05 03:00 to 14:00 UTC", "(+100%)"]);
    for (columns, rows) in [(2, 2), (24, 8), (200, 3), (5, 50), (30, 14), (160, 50)] {
        session.resize(columns, rows);
        std::thread::sleep(std::time::Duration::from_millis(60));
    }
    session.press_keys("z");
    session.wait_for_text(&["05:00", "(+100%)"]);
}
