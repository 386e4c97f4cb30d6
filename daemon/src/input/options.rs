//! Flags that select the inputs and their format.

use crate::decode::DecodeOptions;
use clap::{Args, ValueEnum};
use encoding_rs::Encoding;

/// Input names and format options.
#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct InputOptions {
    /// Files (plain, gzip, zstd or xz), quoted globs, serial ports, mqtt://HOST/TOPIC, udp://PORT, tcp://PORT, or - for standard input, which is the default
    #[arg(value_name = "INPUT")]
    pub inputs: Vec<String>,

    /// How lines are decoded.
    #[command(flatten)]
    pub decode: DecodeOptions,

    /// The encoding of text that is neither UTF-8 nor marked as UTF-16, such as windows-1252
    #[arg(long, value_name = "NAME", value_parser = parse_encoding, conflicts_with = "follow")]
    #[arg(help_heading = "Input")]
    pub encoding: Option<&'static Encoding>,

    /// Keep reading files as they grow, through rotation and truncation
    #[arg(long, help_heading = "Input")]
    pub follow: bool,

    /// Skip the lines that a followed file already has, unless --state has read it before
    #[arg(long, help_heading = "Input")]
    pub from_end: bool,

    /// Learn the rows of all MQTT topics together, and not as a series for each topic
    #[arg(long, help_heading = "Input")]
    pub pool_topics: bool,

    /// The settings of serial ports.
    #[command(flatten)]
    pub serial: SerialOptions,
}

/// The line settings of serial ports.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct SerialOptions {
    /// Bits per second
    #[arg(long, value_name = "RATE", default_value_t = Self::default().baud)]
    #[arg(help_heading = "Serial ports")]
    pub baud: u32,

    /// Data bits, parity (N, E or O) and stop bits
    #[arg(long, value_name = "8N1", default_value = "8N1", value_parser = parse_framing)]
    #[arg(help_heading = "Serial ports")]
    pub framing: Framing,

    /// Flow control
    #[arg(
        long,
        value_enum,
        value_name = "KIND",
        default_value_t,
        help_heading = "Serial ports"
    )]
    pub flow_control: FlowControl,

    /// Raise or lower DTR on opening; some USB boards stay silent until it is raised
    #[arg(long, value_enum, value_name = "LEVEL", help_heading = "Serial ports")]
    pub dtr: Option<Level>,
}

impl Default for SerialOptions {
    fn default() -> Self {
        Self {
            baud: 115_200,
            framing: Framing {
                data_bits: tokio_serial::DataBits::Eight,
                parity: tokio_serial::Parity::None,
                stop_bits: tokio_serial::StopBits::One,
            },
            flow_control: FlowControl::None,
            dtr: None,
        }
    }
}

/// The character framing of a serial line.
#[derive(Clone, Copy, Debug)]
pub struct Framing {
    /// Five to eight.
    pub data_bits: tokio_serial::DataBits,
    /// None, even or odd.
    pub parity: tokio_serial::Parity,
    /// One or two.
    pub stop_bits: tokio_serial::StopBits,
}

/// Serial flow control.
#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum FlowControl {
    /// Never
    #[default]
    None,
    /// XON and XOFF
    Software,
    /// RTS and CTS
    Hardware,
}

/// The state of a control line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Level {
    /// Raised
    On,
    /// Lowered
    Off,
}

fn parse_encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("expected a name such as windows-1252, latin2 or utf-16le")
}

fn parse_framing(text: &str) -> Result<Framing, &'static str> {
    let parse = || {
        let &[data_bits, parity, stop_bits] = text.as_bytes() else {
            return None;
        };
        Some(Framing {
            data_bits: data_bits.checked_sub(b'0')?.try_into().ok()?,
            parity: match parity.to_ascii_uppercase() {
                b'N' => tokio_serial::Parity::None,
                b'E' => tokio_serial::Parity::Even,
                b'O' => tokio_serial::Parity::Odd,
                _ => return None,
            },
            stop_bits: stop_bits.checked_sub(b'0')?.try_into().ok()?,
        })
    };
    parse().ok_or("expected 5 to 8 data bits, N, E or O, and 1 or 2 stop bits, as in 8N1 or 7E2")
}
