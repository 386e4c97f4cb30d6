//! The default density estimator: point masses, and an adaptive log-spline for the continuous part.
//!
//! | step | module |
//! |---|---|
//! | copy the cells of the sketch | `sample_groups` |
//! | extract the atoms, and spread each rounded value over its rounding step | `ties` |
//! | detect quantization peaks and overdispersion | `quantization` |
//! | split the support at wide gaps, and estimate each component's boundaries | `support` |
//! | select knots | `mesh` |
//! | maximise a likelihood with a locally adaptive penalty | `smoother`, `newton` |
//! | add knots where the goodness of fit is poor, and refit | `refine` |
//! | average with an undersmoothed fit and two parametric fits | `model_averaging` |
//!
//! The same steps select a support and knots for the unpenalised estimators; see [`BasisMoments`].
//!
//! ```
//! use densight_core::auto::AutoDensity;
//! use densight_core::density::Bounds;
//! use densight_core::sketch::Sketch;
//!
//! // A light sensor: exactly 0 at night, and from 300 to 500 by day.
//! let mut sketch = Sketch::<f32, 256>::new();
//! for i in 0..2000 {
//!     let day = 300.0 + (i * 7919 % 2000) as f32 / 10.0;
//!     sketch.insert(if i % 2 == 0 { 0.0 } else { day })?;
//! }
//! let density = AutoDensity::fit(&sketch.view(), Bounds::NONE).unwrap();
//! assert_eq!((density.atoms()[0].x, density.atoms()[0].mass), (0.0, 0.5));
//! assert!((density.pdf(400.0) - 0.5 / 200.0).abs() < 1e-4);
//! assert_eq!(density.pdf(100.0), 0.0);
//! # Ok::<(), densight_core::sketch::InsertError>(())
//! ```

mod basis_moments;
mod density;
mod mesh;
mod model_averaging;
mod newton;
mod quantization;
mod refine;
mod sample_groups;
mod smoother;
mod support;
mod ties;

pub use basis_moments::{BasisMoments, Candidate, MAX_FUNCTIONS};
pub use density::AutoDensity;
pub use mesh::MAX_PIECES;
pub use ties::{Atom, MAX_ATOMS};
