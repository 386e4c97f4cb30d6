//! A complete program with a sketch, a spline density, a kernel density, quantiles and framing.
//! Their cost is its stack usage, and its flash size minus that of `bare`.
#![no_std]
#![no_main]

use core::hint::black_box;

use cortex_m_rt::entry;
use densight_core::density::{Kernel, Ranks, kernel_density_at, rule_of_thumb_bandwidth};
use densight_core::sketch::{Binned, Sketch};
use densight_core::spline::{SplineDensity, SplineMoments};
use densight_core::wire::{Cumulative, Sender, sketch_frame_size};
use densight_device_costs::{BASIS, CELLS, GRAM, ReadingGenerator, SPLINES, signal_completion};
use panic_halt as _;

#[entry]
fn main() -> ! {
    let mut sketch = Sketch::<f32, CELLS>::new();
    let mut moments = SplineMoments::new();
    let (mut sender, mut buffer) = (Sender::new("device", 1), [0; sketch_frame_size(CELLS)]);
    let mut noise = ReadingGenerator::new();
    for _ in 0..10 {
        for _ in 0..1000 {
            let x = black_box(noise.next_normal());
            let _ = sketch.insert(x);
            moments.insert(&BASIS, x);
        }
        let (sketch, outside) = (&sketch, [0; 2]);
        black_box(compute_estimates(sketch, &moments));
        let _ = black_box(sender.frame("channel", &Cumulative { sketch, outside }, &mut buffer));
    }
    signal_completion()
}

fn compute_estimates(
    sketch: &dyn Binned<f32>,
    moments: &SplineMoments<SPLINES>,
) -> Option<[f32; 2]> {
    let x = Ranks::new(sketch)?.quantile(black_box(0.5))?;
    let bandwidth = rule_of_thumb_bandwidth(sketch, Kernel::Gaussian)?;
    let pdf = kernel_density_at(sketch, Kernel::Gaussian, bandwidth, x)?;
    let spline = SplineDensity::new(GRAM.solve(&BASIS, &moments.means()?))?;
    Some([pdf, spline.pdf(x)])
}
