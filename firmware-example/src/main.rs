//! A sensor that sends the distribution of its readings: USART2 (PA2) carries frames at 115,200 baud.
#![no_std]
#![no_main]

#[cfg(not(feature = "qemu"))]
#[path = "board/hardware.rs"]
mod board;
#[cfg(feature = "qemu")]
#[path = "board/emulated.rs"]
mod board;
mod monitor;
#[cfg(not(feature = "uart-fed"))]
mod sampler;
mod timer;

use cortex_m_rt::entry;
use panic_halt as _;
use stm32f4xx_hal::{pac, prelude::*, serial::Tx};

use monitor::Monitor;

/// Each device needs a unique name: `DEVICE=boiler cargo build --release`.
const DEVICE: &str = match option_env!("DEVICE") {
    Some(name) => name,
    None => "stm32f405",
};

/// The board-specific resources.
struct Board<Readings> {
    readings: Readings,
    uart: Tx<pac::USART2>,
    /// Unique for each start, so that the host adds this boot's readings to those of earlier boots.
    boot: u64,
}

#[entry]
fn main() -> ! {
    let Board {
        mut readings,
        mut uart,
        boot,
    } = board::start(pac::Peripherals::take().unwrap());
    let mut transmit = |bytes: &[u8]| {
        // A transmit-only UART cannot fail.
        let _ = uart.bwrite_all(bytes);
    };

    let mut monitor = Monitor::new(DEVICE, boot);
    loop {
        monitor.process_reading(f32::from(readings()), &mut transmit);
    }
}
