//! The baseline for `footprint`: start-up code, readings and the completion message, without densight.
#![no_std]
#![no_main]

use core::hint::black_box;

use cortex_m_rt::entry;
use densight_device_costs::{ReadingGenerator, signal_completion};
use panic_halt as _;

#[entry]
fn main() -> ! {
    let mut noise = ReadingGenerator::new();
    for _ in 0..10_000 {
        black_box(noise.next_normal());
    }
    signal_completion()
}
