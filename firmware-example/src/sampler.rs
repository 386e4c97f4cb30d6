//! Samples in a timer interrupt, so that no reading is missed while the main loop transmits.

use core::cell::RefCell;

use cortex_m::interrupt::{self, Mutex};
use cortex_m_rt::exception;
use heapless::Deque;

use crate::{board::Sensor, timer};

/// The processor's clock.
pub const CLOCK_HZ: u32 = 168_000_000;
const READINGS_PER_SECOND: u32 = 1000;
/// The number of buffered readings. The longest report occupies the UART for 160 ms.
const QUEUE_CAPACITY: usize = 256;

struct Sampler {
    sensor: Sensor,
    queue: Deque<u16, QUEUE_CAPACITY>,
}

static SAMPLER: Mutex<RefCell<Option<Sampler>>> = Mutex::new(RefCell::new(None));

/// Starts the timer and returns a function that blocks until the next reading is available.
pub fn start(sensor: Sensor) -> impl FnMut() -> u16 {
    let queue = Deque::new();
    interrupt::free(|cs| SAMPLER.borrow(cs).replace(Some(Sampler { sensor, queue })));
    timer::start(CLOCK_HZ / READINGS_PER_SECOND);

    || loop {
        match with_sampler(|sampler| sampler.queue.pop_front()) {
            Some(reading) => return reading,
            None => cortex_m::asm::wfi(),
        }
    }
}

fn with_sampler<T>(operation: impl FnOnce(&mut Sampler) -> Option<T>) -> Option<T> {
    interrupt::free(|cs| operation(SAMPLER.borrow(cs).borrow_mut().as_mut()?))
}

#[exception]
fn SysTick() {
    with_sampler(|sampler| sampler.queue.push_back(sampler.sensor.read()).ok());
}
