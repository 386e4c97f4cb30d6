//! Prints `sample count|mean|worst` instructions of `Sketch` inserts for each series in `series.bin`.
//!
//! The file is in QEMU's working directory. A series is its length as a `u32`, then its samples as
//! `f32`, all little-endian. Whole numbers go through `insert_integer`.
#![no_std]
#![no_main]

#[path = "instructions/counter.rs"]
mod counter;

use core::hint::black_box;

use cortex_m_rt::entry;
use densight_core::sketch::Sketch;
use densight_device_costs::CELLS;
use panic_halt as _;
use semihosting::{fs::File, io::Read, println};

use counter::InstructionCounter;

type Insert = fn(&mut Sketch<f32, CELLS>, u32);

fn read_word(file: &mut File) -> Option<u32> {
    let mut bytes = [0; 4];
    file.read_exact(&mut bytes).ok()?;
    Some(u32::from_le_bytes(bytes))
}

#[entry]
fn main() -> ! {
    let mut counter = InstructionCounter::start(cortex_m::Peripherals::take().unwrap().SYST);
    let mut file = File::open(c"series.bin").unwrap();
    let mut count_instructions = |sketch: &mut _, insert: Insert, word| {
        counter.count_instructions(|| black_box(insert)(sketch, word))
    };
    while let Some(sample_count) = read_word(&mut file) {
        let (mut sketch, mut total, mut worst) = (Sketch::new(), 0, 0);
        let call_overhead = count_instructions(&mut sketch, |_, _| (), 0);
        for _ in 0..sample_count {
            let bits = read_word(&mut file).unwrap();
            let integer = f32::from_bits(bits) as i32;
            let (insert, word): (Insert, _) = if integer as f32 == f32::from_bits(bits) {
                (
                    |sketch, word| sketch.insert_integer(word.cast_signed()),
                    integer.cast_unsigned(),
                )
            } else {
                (|sketch, word| _ = sketch.insert(f32::from_bits(word)), bits)
            };
            let count = count_instructions(&mut sketch, insert, word) - call_overhead;
            (total, worst) = (total + u64::from(count), worst.max(count));
        }
        println!(
            "{sample_count}|{}|{worst}",
            total.div_ceil(sample_count.into())
        );
    }
    semihosting::process::exit(0)
}
