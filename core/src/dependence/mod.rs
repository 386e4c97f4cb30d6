//! Serial dependence: how much less a stream's samples tell than independent samples would.
//!
//! | accumulator | records | for |
//! |---|---|---|
//! | [`BlockContrasts`] | the variance of block means of ranks, at every dyadic block length | densities, quantiles and comparisons |
//! | [`RowPairs`] | a systematic sample of row pairs at dyadic lags | regression, whose residuals are known only after the fit |
//!
//! Both have a fixed size, and can be scaled, merged and serialised beside their sketch.
//!
//! ```
//! use densight_core::dependence::BlockContrasts;
//! use densight_core::sketch::Sketch;
//!
//! // Each of 1,000 pseudo-random readings is held for 16 rows.
//! let (mut sketch, mut contrasts) = (Sketch::<f32, 256>::new(), BlockContrasts::new());
//! for i in 0..1000_u32 {
//!     let reading = (i * i * 2657 % 10_007) as f32;
//!     contrasts.extend(&mut sketch, &[reading; 16]);
//! }
//! let dependence = contrasts.compute_spectrum(&sketch.view()).estimate_dependence();
//! assert!((12.0..24.0).contains(&dependence.compute_inflation()));
//! ```

mod concurrent;
mod contrasts;
mod inflation;
mod octiles;
mod pairs;
mod spectrum;

pub use contrasts::BlockContrasts;
pub use inflation::{CoarseVariance, Dependence};
pub use pairs::RowPairs;
pub use spectrum::Spectrum;

pub(crate) use {inflation::LagClass, pairs::Slot, spectrum::MAX_LEVELS};
