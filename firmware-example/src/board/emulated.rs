//! QEMU's `netduinoplus2`, which emulates neither the ADC nor the PLL.

#[cfg(feature = "uart-fed")]
mod fed;
#[cfg(not(feature = "uart-fed"))]
mod simulated;

#[cfg(not(feature = "uart-fed"))]
pub use simulated::Sensor;
use stm32f4xx_hal::{pac, prelude::*};

use crate::Board;

pub fn start(chip: pac::Peripherals) -> Board<impl FnMut() -> u16> {
    let mut rcc = chip.RCC.constrain();
    let pins = chip.GPIOA.split(&mut rcc);
    // The emulated chip has no random number generator, so the boot id comes from semihosting.
    let mut boot = [0; 8];
    semihosting::experimental::random::fill_bytes(&mut boot).unwrap();
    Board {
        uart: chip.USART2.tx(pins.pa2, 115_200.bps(), &mut rcc).unwrap(),
        boot: u64::from_le_bytes(boot),
        #[cfg(feature = "uart-fed")]
        readings: fed::start(
            chip.USART1
                .serial((pins.pa9, pins.pa10), 115_200.bps(), &mut rcc)
                .unwrap(),
        ),
        #[cfg(not(feature = "uart-fed"))]
        readings: crate::sampler::start(Sensor::new()),
    }
}
