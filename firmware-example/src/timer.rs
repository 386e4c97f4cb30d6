//! The SysTick timer.

use cortex_m::peripheral::syst::SystClkSource;

/// Raises `SysTick` every `period_cycles` cycles.
pub fn start(period_cycles: u32) {
    let mut timer = cortex_m::Peripherals::take().unwrap().SYST;
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(period_cycles - 1);
    timer.clear_current();
    timer.enable_interrupt();
    timer.enable_counter();
}
