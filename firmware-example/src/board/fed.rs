//! Reads readings as text from a UART, so that a test or a recording can supply them.

use cortex_m_rt::exception;
use stm32f4xx_hal::{pac::USART1, prelude::*, serial::Serial};

/// The interval between UART polls. Busy-waiting would starve QEMU's I/O thread.
const POLL_INTERVAL_CYCLES: u32 = 8000;

#[exception]
fn SysTick() {}

/// Prints `ready` and returns a function that blocks until the next integer is received.
pub fn start(mut serial: Serial<USART1>) -> impl FnMut() -> u16 {
    crate::timer::start(POLL_INTERVAL_CYCLES);
    let _ = serial.bwrite_all(b"ready\n");
    move || {
        let mut number: Option<u16> = None;
        loop {
            match (serial.read(), number) {
                (Err(_), _) => cortex_m::asm::wfi(),
                (Ok(digit @ b'0'..=b'9'), _) => {
                    let tens = number.unwrap_or(0).saturating_mul(10);
                    number = Some(tens.saturating_add((digit - b'0').into()));
                }
                (_, Some(number)) => return number,
                (_, None) => {}
            }
        }
    }
}
