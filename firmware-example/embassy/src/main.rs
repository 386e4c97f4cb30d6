//! One task inserts readings into a static sketch, and another sends it every 500 ms.
//!
//! It runs under QEMU, where `embassy-stm32` cannot start: a SysTick signal replaces
//! `embassy_time::Ticker`, and the UART is blocking.
#![no_std]
#![no_main]

#[path = "../../src/board/simulated.rs"]
mod simulated;
#[path = "../../src/timer.rs"]
mod timer;

use cortex_m_rt::exception;
use densight_core::sketch::Sketch;
use densight_core::wire::{Sender, Stream, sketch_frame_size};
use embassy_executor::Spawner;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::{mutex::Mutex, signal::Signal};
use panic_halt as _;
use stm32f4xx_hal::{pac, prelude::*};

const CELLS: usize = 32;
const CYCLES_PER_MILLISECOND: u32 = 168_000;
const READINGS_PER_REPORT: u64 = 500;

static SKETCH: Mutex<CriticalSectionRawMutex, Sketch<f32, CELLS>> = Mutex::new(Sketch::new());
static TICK: Signal<CriticalSectionRawMutex, ()> = Signal::new();
/// Carries the uptime in milliseconds.
static REPORT_DUE: Signal<CriticalSectionRawMutex, u64> = Signal::new();

#[exception]
fn SysTick() {
    TICK.signal(());
}

#[embassy_executor::task]
async fn sample_sensor() {
    let mut sensor = simulated::Sensor::new();
    for uptime_ms in 1.. {
        TICK.wait().await;
        SKETCH.lock().await.insert_integer(sensor.read().into());
        if uptime_ms % READINGS_PER_REPORT == 0 {
            REPORT_DUE.signal(uptime_ms);
        }
    }
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    let chip = pac::Peripherals::take().unwrap();
    let mut rcc = chip.RCC.constrain();
    let pins = chip.GPIOA.split(&mut rcc);
    let mut uart = chip
        .USART2
        .tx::<u8>(pins.pa2, 115_200.bps(), &mut rcc)
        .unwrap();
    let mut boot = [0; 8];
    semihosting::experimental::random::fill_bytes(&mut boot).unwrap();
    let boot = u64::from_le_bytes(boot);

    timer::start(CYCLES_PER_MILLISECOND);
    spawner.spawn(sample_sensor().unwrap());

    let (mut sender, mut stream) = (Sender::new("stm32f405", boot), Stream::new(boot));
    let mut buffer = [0; sketch_frame_size(CELLS)];
    loop {
        let uptime_ms = REPORT_DUE.wait().await;
        // Taking the sketch leaves an empty one, and releases the lock before the slow part.
        let sketch = core::mem::take(&mut *SKETCH.lock().await);
        let view = sketch.view();
        let message = stream.create_interval(&view, [0; 2], uptime_ms);
        if let Ok(frame) = sender.frame("adc", &message, &mut buffer) {
            _ = uart.bwrite_all(frame);
        }
    }
}
