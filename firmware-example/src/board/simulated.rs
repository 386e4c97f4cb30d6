//! Simulates the current of a motor that alternates between idle and load. After 30 s the load increases.

const CYCLE_READINGS: u32 = 200;
const LOADED_READINGS: u32 = 70;
const HEALTHY_READINGS: u32 = 30_000;

/// A simulated replacement for the ADC.
pub struct Sensor {
    readings: u32,
    noise: u32,
}

impl Sensor {
    pub const fn new() -> Self {
        Self {
            readings: 0,
            noise: 1,
        }
    }

    /// One reading, from 0 to 4,095.
    pub fn read(&mut self) -> u16 {
        self.readings = self.readings.wrapping_add(1);
        // Marsaglia's xorshift; the sum of its four bytes is close to normal.
        self.noise ^= self.noise << 13;
        self.noise ^= self.noise >> 17;
        self.noise ^= self.noise << 5;
        let noise: u16 = self.noise.to_le_bytes().map(u16::from).iter().sum();
        if self.readings % CYCLE_READINGS >= LOADED_READINGS {
            700 + noise
        } else if self.readings <= HEALTHY_READINGS {
            1300 + noise * 3 / 2
        } else {
            2300 + noise * 3 / 2
        }
    }
}
