//! Serial ports, with reconnection after an unplug.

mod baud;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, anyhow};
use tokio::io::AsyncReadExt;
use tokio::time::{sleep, timeout};
use tokio_serial::{ErrorKind, SerialPortBuilder, SerialPortType, SerialStream};

use super::channel::{ChannelSource, ChannelWriter};
use super::registry::InputType;
use super::source::{
    ByteInput, CancellationToken, Input, InputKind, OpenContext, READ_TIMEOUT, ReadEvent,
};
use crate::input::options::{FlowControl, Level, SerialOptions};
use baud::BaudCheck;

/// The interval between attempts to reopen an unplugged port.
const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);

/// Queue capacity in reads: four seconds of USB frames, at most 16 MiB.
const QUEUE_CAPACITY_READS: usize = 4096;

pub const INPUT_TYPE: InputType = InputType {
    matches_name: |name| is_serial_port(Path::new(name)),
    open_inputs: |names, context| names.iter().map(|name| open_input(name, context)).collect(),
};

fn open_input(name: &str, context: &OpenContext) -> Result<Input> {
    let port = open_port(name, &context.options.serial, &context.cancellation)?;
    let mut input = ByteInput::new(name, InputKind::Lossy, port);
    input.source = Box::new(BaudCheck::new(input.source, name));
    Ok(Input::Bytes(input))
}

/// Whether `path` is a serial port, or has the name of one that is not plugged in.
fn is_serial_port(path: &Path) -> bool {
    let name = path.to_string_lossy();
    let has_port_prefix = [
        "/dev/tty",
        "/dev/cu.",
        "/dev/serial/",
        "/dev/rfcomm",
        r"\\.\COM",
    ]
    .iter()
    .any(|prefix| name.starts_with(prefix));
    let is_com_name = name
        .strip_prefix("COM")
        .is_some_and(|n| n.parse::<u8>().is_ok());
    has_port_prefix || (cfg!(windows) && is_com_name) || is_terminal_device(path)
}

#[cfg(unix)]
fn is_terminal_device(path: &Path) -> bool {
    use std::os::unix::fs::FileTypeExt;
    // Opening a device to probe it would reset an Arduino, so non-serial devices are listed.
    let non_serial_devices = [
        "/dev/null",
        "/dev/zero",
        "/dev/random",
        "/dev/urandom",
        "/dev/kmsg",
        "/dev/stdin",
    ];
    fs::metadata(path).is_ok_and(|metadata| metadata.file_type().is_char_device())
        && !non_serial_devices
            .iter()
            .any(|other| path == Path::new(other))
}

#[cfg(not(unix))]
fn is_terminal_device(_: &Path) -> bool {
    false
}

/// Opens a port, and reopens it after each unplug.
fn open_port(
    name: &str,
    options: &SerialOptions,
    cancellation: &CancellationToken,
) -> Result<ChannelSource> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let settings = build_settings(name, options);
    let mut port = {
        let _context = runtime.enter();
        SerialStream::open(&settings).map_err(|error| describe_open_error(name, &error))?
    };
    let (name, baud) = (name.to_owned(), options.baud);
    Ok(ChannelSource::spawn(
        QUEUE_CAPACITY_READS,
        cancellation,
        move |writer| {
            runtime.block_on(async {
                loop {
                    // This closes the port. Otherwise the device would reappear under another number.
                    read_until_unplugged(port, &name, baud, writer).await;
                    match reopen_port(&settings, &name, writer).await {
                        Some(reopened) => port = reopened,
                        None => return Ok(ReadEvent::Cancelled),
                    }
                }
            })
        },
    ))
}

fn build_settings(name: &str, options: &SerialOptions) -> SerialPortBuilder {
    let settings = tokio_serial::new(name, options.baud)
        .data_bits(options.framing.data_bits)
        .parity(options.framing.parity)
        .stop_bits(options.framing.stop_bits)
        .flow_control(match options.flow_control {
            FlowControl::None => tokio_serial::FlowControl::None,
            FlowControl::Software => tokio_serial::FlowControl::Software,
            FlowControl::Hardware => tokio_serial::FlowControl::Hardware,
        });
    match options.dtr {
        Some(level) => settings.dtr_on_open(level == Level::On),
        None => settings.preserve_dtr_on_open(),
    }
}

async fn read_until_unplugged(
    mut port: SerialStream,
    name: &str,
    baud: u32,
    writer: &ChannelWriter,
) {
    writer.send_event(ReadEvent::Gap);
    let mut buffer = [0; 4096];
    while writer.is_active() {
        match timeout(READ_TIMEOUT, port.read(&mut buffer)).await {
            Ok(Ok(0) | Err(_)) => {
                let notice = format!("{name} is disconnected; reconnecting at {baud} baud");
                return writer.send_event(ReadEvent::Notice(notice));
            }
            Ok(Ok(length)) => writer.send_bytes(&buffer[..length]),
            Err(_elapsed) => {}
        }
    }
}

async fn reopen_port(
    settings: &SerialPortBuilder,
    name: &str,
    writer: &ChannelWriter,
) -> Option<SerialStream> {
    while writer.is_active() {
        sleep(RECONNECT_INTERVAL).await;
        if let Ok(port) = SerialStream::open(settings) {
            writer.send_event(ReadEvent::Notice(format!("{name} is reconnected")));
            return Some(port);
        }
    }
    None
}

fn describe_open_error(name: &str, error: &tokio_serial::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::Io(io::ErrorKind::PermissionDenied) => anyhow!(
            "permission denied for {name}; join the group that owns it, \
             usually with `sudo usermod -aG dialout $USER`, and log in again"
        ),
        ErrorKind::Io(io::ErrorKind::NotFound) => {
            anyhow!("port {name} does not exist; `densight ports` lists the available ports")
        }
        ErrorKind::NoDevice => {
            anyhow!("{name} is busy: it is in use by another program, such as a serial monitor")
        }
        _ => anyhow!("cannot open {name} as a serial port: {error}"),
    }
}

/// Lists the serial ports, one per line, for `densight ports`.
pub fn describe_ports() -> Result<String> {
    let mut ports = tokio_serial::available_ports().context("cannot list the serial ports")?;
    ports.sort_by(|a, b| a.port_name.cmp(&b.port_name));
    let mut text = String::new();
    for port in &ports {
        let kind = match &port.port_type {
            SerialPortType::UsbPort(usb) => {
                let names = [&usb.manufacturer, &usb.product].into_iter().flatten();
                let id = format!("USB {:04x}:{:04x}", usb.vid, usb.pid);
                names.fold(id, |text, name| format!("{text} {}", name.escape_debug()))
            }
            SerialPortType::BluetoothPort => "Bluetooth".to_owned(),
            SerialPortType::PciPort | SerialPortType::Unknown => "serial port".to_owned(),
        };
        writeln!(text, "{:<16} {kind}", port.port_name)?;
        if let Some(link) = find_persistent_name(Path::new(&port.port_name)) {
            writeln!(text, "{:<16} also {}", "", link.display())?;
        }
    }
    if ports.is_empty() {
        text.push_str("No serial ports found.\n");
    }
    Ok(text)
}

/// The udev symlink of a USB port, which is stable across reconnections.
fn find_persistent_name(port: &Path) -> Option<PathBuf> {
    let links = fs::read_dir("/dev/serial/by-id").ok()?;
    (links.flatten().map(|link| link.path()))
        .find(|link| fs::canonicalize(link).is_ok_and(|target| target == port))
}
