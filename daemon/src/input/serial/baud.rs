//! Detects a wrong baud rate from the bytes of a serial port.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::input::source::{ByteSource, ReadEvent};

/// Boot ROMs use their own baud rate, so the warning is delayed by this duration.
const WARNING_DELAY: Duration = Duration::from_millis(1500);
/// Fewer bytes may be line noise from connecting the device.
const MIN_SAMPLE_BYTES: usize = 32;
/// Random bytes rarely contain this many bytes of fully printable lines.
const MIN_PRINTABLE_LINE_BYTES: usize = 12;

const WARNING: &str = "is sending unprintable bytes, so the baud rate is probably wrong; \
    try --baud 9600, 57600 or 115200, and check --framing";

/// Wraps a source, and emits one notice if its first bytes are mostly unprintable.
pub struct BaudCheck {
    source: Box<dyn ByteSource>,
    name: String,
    first_byte_time: Option<Instant>,
    byte_count: usize,
    unprintable_count: usize,
    /// The printable bytes since the last line terminator, or `None` after an unprintable byte.
    printable_length: Option<usize>,
    /// The number of bytes in fully printable lines.
    printable_line_bytes: usize,
    is_checked: bool,
}

impl BaudCheck {
    /// Wraps `source`. `name` is used in the notice.
    pub fn new(source: Box<dyn ByteSource>, name: &str) -> Self {
        Self {
            source,
            name: name.to_owned(),
            first_byte_time: None,
            byte_count: 0,
            unprintable_count: 0,
            printable_length: None,
            printable_line_bytes: 0,
            is_checked: false,
        }
    }

    fn count_byte(&mut self, byte: u8) {
        self.byte_count += 1;
        self.printable_length = match byte {
            b'\n' | b'\r' => {
                self.printable_line_bytes += self.printable_length.unwrap_or(0);
                Some(0)
            }
            b' '..=b'~' | b'\t' | 0x1b => self.printable_length.map(|length| length + 1),
            // The bytes of `°`, `µ` and `§`.
            0xc2 | 0xa7 | 0xb0 | 0xb5 => self.printable_length,
            _ => {
                self.unprintable_count += 1;
                None
            }
        };
    }
}

impl ByteSource for BaudCheck {
    fn read_event(&mut self, buffer: &mut [u8]) -> Result<ReadEvent> {
        let is_due = self
            .first_byte_time
            .is_some_and(|first| first.elapsed() > WARNING_DELAY);
        if !self.is_checked && is_due && self.byte_count >= MIN_SAMPLE_BYTES {
            self.is_checked = true;
            let has_text =
                self.printable_line_bytes >= MIN_PRINTABLE_LINE_BYTES.max(self.byte_count / 50);
            if 4 * self.unprintable_count > self.byte_count && !has_text {
                return Ok(ReadEvent::Notice(format!("{} {WARNING}", self.name)));
            }
        }
        let event = self.source.read_event(buffer)?;
        self.is_checked |= event == ReadEvent::FrameStart;
        if let (ReadEvent::Bytes(length @ 1..), false) = (&event, self.is_checked) {
            self.first_byte_time.get_or_insert_with(Instant::now);
            buffer[..*length]
                .iter()
                .for_each(|&byte| self.count_byte(byte));
        }
        Ok(event)
    }
}
