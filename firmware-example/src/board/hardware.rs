//! A real STM32F405 or F407: it samples PA0 and needs no crystal.

use rand_core::RngCore;
use stm32f4xx_hal::adc::Adc;
use stm32f4xx_hal::adc::config::{AdcConfig, Clock, SampleTime};
use stm32f4xx_hal::gpio::{Analog, PA0};
use stm32f4xx_hal::{pac, prelude::*, rcc};

use crate::{Board, sampler};

/// The ADC and its input pin.
pub struct Sensor {
    adc: Adc<pac::ADC1>,
    pin: PA0<Analog>,
}

impl Sensor {
    /// One conversion, from 0 to 4,095.
    pub fn read(&mut self) -> u16 {
        self.adc.convert(&self.pin, SampleTime::Cycles_144)
    }
}

pub fn start(chip: pac::Peripherals) -> Board<impl FnMut() -> u16> {
    // The random number generator runs on the 48 MHz clock.
    let clocks = rcc::Config::hsi()
        .sysclk(sampler::CLOCK_HZ.Hz())
        .require_pll48clk();
    let mut rcc = chip.RCC.freeze(clocks);
    let pins = chip.GPIOA.split(&mut rcc);
    // A quarter of the 84 MHz bus is within the ADC's limit of 36 MHz.
    let config = AdcConfig::default().clock(Clock::Pclk2_div_4);
    let sensor = Sensor {
        adc: Adc::new(chip.ADC1, true, config, &mut rcc),
        pin: pins.pa0.into_analog(),
    };
    Board {
        uart: chip.USART2.tx(pins.pa2, 115_200.bps(), &mut rcc).unwrap(),
        boot: chip.RNG.constrain(&mut rcc).next_u64(),
        readings: sampler::start(sensor),
    }
}
