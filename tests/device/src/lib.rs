//! Constants and helpers shared by the measured programs.
#![no_std]

use densight_core::spline::{Basis, GramInverse};
use semihosting::io::Write;

/// The capacity of every sketch.
pub const CELLS: usize = 32;
/// The number of B-splines.
pub const SPLINES: usize = 8;
/// Uniform knots over the range of a 12-bit ADC.
pub static BASIS: Basis<f32, SPLINES> = Basis::fixed(&[0.0, 819.2, 1638.4, 2457.6, 3276.8, 4096.0]);
/// The inverse of its Gram matrix.
pub static GRAM: GramInverse<SPLINES> = GramInverse::new(&BASIS);

/// Prints `done` and sleeps, so that the test can inspect the RAM.
pub fn signal_completion() -> ! {
    let _ = semihosting::io::stdout().and_then(|mut stdout| stdout.write(b"done\n"));
    loop {
        cortex_m::asm::wfi();
    }
}

/// Seeded readings between 0 and 4,096.
pub struct ReadingGenerator(u32);

impl ReadingGenerator {
    /// Creates a generator with a fixed seed.
    #[expect(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(1)
    }

    /// Close to normal, with a mean of 2,048 and a standard deviation of 591.
    pub fn next_normal(&mut self) -> f32 {
        let sum: u32 = (0..4).map(|_| self.next_u32() >> 12).sum();
        sum as f32 / 1024.0
    }

    fn next_u32(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        self.0
    }
}
