//! Counts instructions under `qemu-system-arm -icount shift=7`, where each takes 128 ns.

use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cortex_m::peripheral::{SYST, syst::SystClkSource};
use cortex_m_rt::exception;

const NANOSECONDS_PER_INSTRUCTION: u64 = 128;
const TICKS_PER_MICROSECOND: u64 = if cfg!(target_abi = "eabihf") { 168 } else { 16 };
const PERIOD: u32 = 1 << 24;

static PERIODS: AtomicU32 = AtomicU32::new(0);

#[exception]
fn SysTick() {
    PERIODS.store(PERIODS.load(Relaxed) + 1, Relaxed);
}

/// Converts SysTick ticks to instruction counts.
pub struct InstructionCounter {
    timer: SYST,
    /// The instruction count of calling an empty function.
    overhead: u32,
}

impl InstructionCounter {
    /// Starts the timer.
    pub fn start(mut timer: SYST) -> Self {
        timer.set_clock_source(SystClkSource::Core);
        timer.set_reload(PERIOD - 1);
        timer.enable_interrupt();
        timer.enable_counter();
        let mut counter = Self { timer, overhead: 0 };
        counter.overhead = counter.count_instructions(|| ());
        counter
    }

    /// The instruction count of `operation`, including loading its inputs and storing its result.
    pub fn count_instructions<T>(&mut self, mut operation: impl FnMut() -> T) -> u32 {
        self.count_call(&mut || drop(black_box(operation())))
    }

    #[inline(never)]
    fn count_call(&mut self, operation: &mut dyn FnMut()) -> u32 {
        self.timer.clear_current();
        while SYST::get_current() == 0 {}
        PERIODS.store(0, Relaxed);
        let start = SYST::get_current();
        black_box(operation)();
        let (end, periods) = (SYST::get_current(), PERIODS.load(Relaxed));
        let ticks = u64::from(periods) * u64::from(PERIOD) + u64::from(start) - u64::from(end);
        let per_thousand = TICKS_PER_MICROSECOND * NANOSECONDS_PER_INSTRUCTION;
        (((ticks * 1000 + per_thousand / 2) / per_thousand) as u32).saturating_sub(self.overhead)
    }
}
